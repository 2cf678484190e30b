"""The CUDA source under NVIDIA's own compiler, which needs no card."""

import ctypes
import re
from importlib.metadata import PackageNotFoundError, files

import numpy as np
import numpy_as_cupy
import pytest

from adraster.kernels.gpu import rbm, svm
from adraster.kernels.gpu.card import cuda_source

# CuPy's own options, and ptxas's report.
OPTIONS = ("--std=c++17", "-ftz=true", "--ptxas-options=-v")
ARCHITECTURES = ("sm_75", "sm_90")


@pytest.fixture(scope="module")
def nvrtc(lacking):
    try:
        paths = {file.name: file.locate() for file in files("nvidia-cuda-nvrtc")}
    except PackageNotFoundError:
        lacking("NVRTC is needed to compile the CUDA source: install the extra nvrtc")
    # The compiler opens its library of built-ins by name alone, so that has to be loaded already.
    for start in ("libnvrtc-builtins.so", "libnvrtc.so"):
        library = ctypes.CDLL(str(next(p for name, p in paths.items() if name.startswith(start))))
    return library


def compile_cleanly(nvrtc, source, architecture, kernels):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)
    options = [option.encode() for option in (*OPTIONS, f"-arch={architecture}")]
    failed = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    report = log.value.decode()
    assert not failed and "warning" not in report, report
    assert set(re.findall(rf"entry function '(\w+)' for '{architecture}'", report)) == kernels
    # An array that left the registers would cost most of the speed.
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("features", "dtype"), [(2, "uint8"), (8, "int64"), (12, "uint16"), (26, "float64")]
)
def test_the_svm_compiles_and_stays_in_registers(nvrtc, architecture, features, dtype):
    source = cuda_source("svm.cu", **svm.macros(features, np.dtype(dtype)))
    compile_cleanly(nvrtc, source, architecture, {"svm_scores", "kernel_matrix"})


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_rbm_compiles_and_stays_in_registers(nvrtc, architecture):
    source = cuda_source("rbm.cu", **rbm.MACROS)
    compile_cleanly(nvrtc, source, architecture, {"rbm_layer", "rbm_sample"})


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    cupy = pytest.importorskip("cupy", reason="needs CuPy, though no card")
    offered = {}
    numpy_as_cupy.install(lambda _, name, module: offered.update({name: module}))

    def lacking(ours, theirs):
        for name, part in vars(ours).items():
            if not name.startswith("_") and not hasattr(theirs, name):
                yield name
            elif name in ("cuda", "runtime", "memory", "ndarray", "Stream"):
                yield from lacking(part, getattr(theirs, name))

    assert not list(lacking(offered["cupy"], cupy))
    assert not list(lacking(offered["cupyx"], pytest.importorskip("cupyx")))
