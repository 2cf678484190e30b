"""Runs CUDA source on the host, with the checks that a launch on a card lacks."""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

_SHIM = Path(__file__).with_suffix(".h")
# Bytes of 0xFF on both sides of each array: read, they are NaN, and written, they are noticed.
_FENCE = 1 << 13
# Parameter types as g++ spells them.
_DTYPES = {
    "signed char": "i1",
    "unsigned char": "u1",
    "short int": "i2",
    "short unsigned int": "u2",
    "int": "i4",
    "unsigned int": "u4",
    "long long int": "i8",
    "long long unsigned int": "u8",
    "float": "f4",
    "double": "f8",
}


@cache
def _build(source, name):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.so")
        flags = ["-std=c++17", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", "-xc++"]
        command = ["g++", *flags, "-include", _SHIM, "-o", path, "-"]
        subprocess.run(command, input=f"{source}\nEXPORT({name})", text=True, check=True)
        library = ctypes.CDLL(str(path))
    library.signature.restype = ctypes.c_char_p
    return library, re.search(r"\{(.*)\}", library.signature().decode())[1].split(", ")


def launch(source, name, grid, block, arguments):
    """Arrays stand for device memory, and numpy scalars are passed by value."""
    library, parameters = _build(source, name)
    (x, y), (threads,) = (*grid, 1)[:2], block
    assert 0 < x < 2**31 and 0 < y < 2**16 and f"#define THREADS {threads}\n" in source
    values, fenced = [], []
    for parameter, argument in zip(parameters, arguments, strict=True):
        dtype = _DTYPES[parameter.removeprefix("const ").rstrip("*")]
        assert isinstance(argument, np.ndarray if "*" in parameter else np.generic), parameter
        assert argument.dtype == dtype, f"{argument.dtype} given for {parameter}"
        if "*" in parameter:
            assert argument.flags.c_contiguous, "a kernel would ignore these strides"
            memory = np.full(argument.nbytes + 2 * _FENCE, 0xFF, np.uint8)
            copy = memory[_FENCE:-_FENCE].view(dtype).reshape(argument.shape)
            copy[...] = argument
            fenced.append((parameter, argument, copy, memory))
            argument = memory.ctypes.data + _FENCE
        values.append(np.array(argument))
    pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    library.launch(pointers, x, y, threads)
    for parameter, argument, copy, memory in fenced:
        assert memory[:_FENCE].min() == memory[-_FENCE:].min() == 0xFF, "written out of bounds"
        if not parameter.startswith("const"):
            argument[...] = copy
