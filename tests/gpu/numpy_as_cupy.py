"""numpy in CuPy's place: only the calls that adraster makes, and as strict as CuPy is.

Device arrays are a type of their own, so mixing them with host arrays fails as on a card. Kernels
are the real CUDA source, run on the host. Work outside a stream's turn is refused. A stream that
is being captured runs nothing, and its graph replays the work on the very same arrays.
"""

import operator
import sys
import threading
import weakref
from collections import Counter
from contextlib import contextmanager, nullcontext
from types import ModuleType, SimpleNamespace

import host_cuda
import numpy as np

from adraster.kernels import backend

FUNCTIONS = (
    *("zeros", "ones", "concatenate", "partition"),
    *("logaddexp", "expm1", "sqrt", "square", "maximum"),
)


class _Thread(threading.local):
    stream = captured = allocator = None


_thread = _Thread()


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


def _enqueue(work):
    assert _thread.stream, "device work outside a turn"
    work() if _thread.captured is None else _thread.captured.append(work)


def _transfer():
    assert _thread.stream and _thread.captured is None, "a transfer outside a turn or in a capture"


def _on_device(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray")
    if isinstance(value, list | tuple):
        return type(value)(map(_on_device, value))
    return value._values if isinstance(value, ndarray) else value


def _poisoned(shape, dtype):
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8).fill(0xFF)
    return values


def _allocated(values):
    assert _thread.captured is None or _thread.allocator, "a graph's memory from the shared pool"
    array = ndarray(values)
    usage.hold(values.nbytes)
    weakref.finalize(array, usage.hold, -values.nbytes)
    return array


def _lifted(function):
    """A numpy function that makes a new array, as device work."""

    def lifted(*args, **kwargs):
        args = _on_device(args)
        with np.errstate(all="ignore"):
            out = np.array(function(*args, **kwargs))
        if _thread.captured is None:
            assert _thread.stream, "device work outside a turn"
        else:
            out = _poisoned(out.shape, out.dtype)
            _enqueue(lambda: np.copyto(out, function(*args, **kwargs)))
        return _allocated(out)

    return lifted


def _in_place(function):
    def method(self, *args):
        args = _on_device((self, *args))
        _enqueue(lambda: function(*args))
        return self

    return method


class ndarray:
    __array_ufunc__ = None
    __neg__, __gt__ = _lifted(operator.neg), _lifted(operator.gt)
    __setitem__ = _in_place(operator.setitem)
    sum, mean = _lifted(np.sum), _lifted(np.mean)

    def __init__(self, values, base=None):
        self._values, self._base = values, base
        self.shape, self.dtype, self.size = values.shape, values.dtype, values.size

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._values)

    def __float__(self):
        return float(self.get())

    def __getitem__(self, key):
        if isinstance(key, ndarray):
            return _lifted(operator.getitem)(self, key)
        return ndarray(np.asarray(self._values[_on_device(key)]), self)

    @property
    def T(self):
        return ndarray(self._values.T, self)

    def get(self, *, out=None):
        _transfer()
        if out is None:
            return self._values.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._values
        return out


for _name in ("add", "sub", "mul", "truediv", "matmul"):
    _function = getattr(operator, _name)
    setattr(ndarray, f"__{_name}__", _lifted(_function))
    setattr(ndarray, f"__r{_name}__", _lifted(lambda a, b, f=_function: f(b, a)))
    setattr(ndarray, f"__i{_name}__", _in_place(getattr(operator, f"i{_name}")))


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        same = np.asarray(a._values, dtype, order) is a._values
        return a if same else _lifted(np.asarray)(a, dtype, order)
    _transfer()
    values = np.array(a, dtype, order=order)
    with usage.lock:
        usage.uploaded += values.nbytes
    return _allocated(values)


class RawKernel:
    def __init__(self, code, name):
        self._code, self._name = code, name

    def __call__(self, grid, block, args):
        assert type(grid) is type(block) is tuple
        args = _on_device(args)
        usage.launches[self._name] += 1
        _enqueue(lambda: host_cuda.launch(self._code, self._name, grid, block, args))


class Stream:
    def __init__(self, non_blocking):
        self._user = threading.Lock()

    def __enter__(self):
        assert not _thread.stream, "a thread that waits for a second stream could deadlock"
        assert self._user.acquire(blocking=False), "two threads on one stream"
        _thread.stream = self

    def __exit__(self, *_):
        _thread.stream = None
        self._user.release()

    def begin_capture(self):
        _thread.captured = []

    def end_capture(self):
        captured, _thread.captured = _thread.captured, None
        return SimpleNamespace(launch=lambda: list(map(_enqueue, captured)))


@contextmanager
def using_allocator(allocator):
    _thread.allocator = allocator
    try:
        yield
    finally:
        _thread.allocator = None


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
    cupy.asarray, cupy.asnumpy = asarray, ndarray.get
    cupy.empty = lambda shape, dtype: _allocated(_poisoned(shape, dtype))
    cupy.cuda = SimpleNamespace(
        Device=nullcontext,
        Stream=Stream,
        get_current_stream=lambda: _thread.stream,
        MemoryPool=lambda: SimpleNamespace(malloc=object()),
        using_allocator=using_allocator,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            driverGetVersion=lambda: 13000,
            getDeviceCount=lambda: 1,
            getDeviceProperties=lambda _: {"name": b"Stand-in", "totalGlobalMem": 8 << 30},
            memGetInfo=lambda: (7 << 30, 8 << 30),
        ),
    )
    put(sys.modules, "cupy", cupy)
    put(sys.modules, "cupyx", cupyx)
    forget_gpu()


def forget_gpu():
    backend._tried_gpu.cache_clear()
