"""numpy in CuPy's place: only the calls that adraster makes, and as strict as CuPy is.

Device arrays are a type of their own, so mixing them with host arrays fails as on a card. Kernels
are the real CUDA source, run on the host. Work outside a stream's turn is refused.
"""

import operator
import sys
import threading
import weakref
from collections import Counter
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import host_cuda
import numpy as np

from adraster.kernels import backend

NAME = "Stand-in"
FUNCTIONS = ("zeros", "partition", "logaddexp", "expm1", "sqrt")
_thread = threading.local()


class Usage:
    """What has been asked of the device since `install`."""

    def __init__(self):
        self.launches, self.uploaded, self.held, self.peak = Counter(), 0, 0, 0
        self.lock = threading.RLock()

    def hold(self, size):
        with self.lock:
            self.held += size
            self.peak = max(self.peak, self.held)


usage = Usage()


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values):
        assert getattr(_thread, "stream", None), "device work outside a turn"
        self._values = values = np.asarray(values)
        self.shape, self.dtype, self.size = values.shape, values.dtype, values.size
        if values.base is None:
            usage.hold(values.nbytes)
            weakref.finalize(self, usage.hold, -values.nbytes)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._values)

    def __float__(self):
        return float(self._values)

    def __getitem__(self, key):
        keys = key if isinstance(key, tuple) else (key,)
        return ndarray(self._values[tuple(map(_on_device, keys))])

    def get(self, *, out=None):
        if out is None:
            return self._values.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._values
        return out


def _on_device(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray")
    return value._values if isinstance(value, ndarray) else value


def _lifted(function):
    return lambda *args, **kwargs: ndarray(function(*map(_on_device, args), **kwargs))


def _in_place(function):
    def method(self, other):
        function(self._values, _on_device(other))
        return self

    return method


for _name in ("add", "sub", "mul", "truediv", "matmul"):
    _function = getattr(operator, _name)
    setattr(ndarray, f"__{_name}__", _lifted(_function))
    setattr(ndarray, f"__r{_name}__", _lifted(lambda a, b, f=_function: f(b, a)))
    setattr(ndarray, f"__i{_name}__", _in_place(getattr(operator, f"i{_name}")))
ndarray.__neg__, ndarray.__gt__ = _lifted(operator.neg), _lifted(operator.gt)
ndarray.sum, ndarray.mean = _lifted(np.sum), _lifted(np.mean)
ndarray.T = property(_lifted(np.transpose))


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        values = np.asarray(a._values, dtype, order)
        return a if values is a._values else ndarray(values)
    uploaded = ndarray(np.array(a, dtype, order=order))
    usage.uploaded += uploaded._values.nbytes
    return uploaded


def _poisoned(shape, dtype):
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8).fill(0xFF)
    return values


class RawKernel:
    def __init__(self, code, name):
        self._code, self._name = code, name

    def __call__(self, grid, block, args):
        assert type(grid) is type(block) is tuple
        usage.launches[self._name] += 1
        host_cuda.launch(self._code, self._name, grid, block, list(map(_on_device, args)))


class Stream:
    def __init__(self, non_blocking):
        self._user = threading.Lock()

    def __enter__(self):
        assert not getattr(_thread, "stream", None), "nested turns could deadlock"
        assert self._user.acquire(blocking=False), "two threads on one stream"
        _thread.stream = self

    def __exit__(self, *_):
        _thread.stream = None
        self._user.release()


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"error {status}")
        self.status = status


class OutOfMemoryError(MemoryError):
    pass


def install(put=operator.setitem):
    """Make `import cupy` give the stand-in, and forget what this process knew of its GPU."""
    global usage
    usage = Usage()
    cupy, cupyx = ModuleType("cupy"), ModuleType("cupyx")
    cupyx.empty_pinned = _poisoned
    vars(cupy).update({name: _lifted(getattr(np, name)) for name in FUNCTIONS})
    cupy.__version__, cupy.RawKernel, cupy.ndarray = "0", RawKernel, ndarray
    cupy.asarray, cupy.empty = asarray, _lifted(_poisoned)
    cupy.asnumpy = lambda a: a.get()
    cupy.cuda = SimpleNamespace(
        Device=nullcontext,
        Stream=Stream,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            driverGetVersion=lambda: 13000,
            getDeviceCount=lambda: 1,
            getDeviceProperties=lambda _: {"name": NAME.encode(), "totalGlobalMem": 8 << 30},
            memGetInfo=lambda: (7 << 30, 8 << 30),
        ),
    )
    put(sys.modules, "cupy", cupy)
    put(sys.modules, "cupyx", cupyx)
    forget_gpu()


def forget_gpu():
    backend._tried_gpu.cache_clear()
