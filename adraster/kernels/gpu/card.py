"""The GPU of this process: its kernels, and the streams that threads take turns on."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import LifoQueue
from typing import Any

from adraster.errors import AdrasterError

THREADS = 128
# This many threads use the card at once, however many there are. CuPy keeps a pool of memory for
# each stream, so a stream for each thread would let device memory grow with the thread count.
STREAMS = 8
_LEAST_FREE_BYTES = 1 << 30
EXTRAS = (
    "adraster[cuda13] for compute capability 7.5 or more with driver 580 or later, "
    "and else adraster[cuda12]"
)


class UnusableError(Exception):
    """Its text reads "<what is missing>; <remedy>"."""


class Card:
    """The first device that this process sees; CUDA_VISIBLE_DEVICES chooses it."""

    def __init__(self, cupy: Any, cupyx: Any) -> None:
        self.xp, self.empty_pinned = cupy, cupyx.empty_pinned
        self._properties = cupy.cuda.runtime.getDeviceProperties(0)
        self.name: str = self._properties["name"].decode()
        self._kernels: dict[tuple[Any, ...], Any] = {}
        self._thread = threading.local()
        self._streams: LifoQueue[Any] = LifoQueue()
        for _ in range(STREAMS):
            self._streams.put(cupy.cuda.Stream(non_blocking=True))

    def describe(self) -> str:
        cuda = self.xp.cuda.runtime.driverGetVersion()
        return (
            f"{self.name}, {self._properties['totalGlobalMem'] / 2**30:.0f} GiB, "
            f"driver for CUDA {cuda // 1000}.{cuda % 1000 // 10}, CuPy {self.xp.__version__}"
        )

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for a free stream, and make it this thread's, unless it has one."""
        if getattr(self._thread, "has_stream", False):
            yield
            return
        stream, self._thread.has_stream = self._streams.get(), True
        try:
            with self.xp.cuda.Device(0), stream:
                yield
        except self.xp.cuda.memory.OutOfMemoryError:
            raise AdrasterError(
                f"The {self.name} ran out of memory; stop other work on it, or use --device cpu."
            ) from None
        finally:
            self._thread.has_stream = False
            self._streams.put(stream)

    def upload(self, array: Any, dtype: Any = "float32") -> Any:
        """A host or device array as kernels need it: they know nothing of strides."""
        return self.xp.asarray(array, dtype=dtype, order="C")

    def kernel(self, file: str, name: str, **macros: Any) -> Any:
        """A kernel, compiled at its first launch and cached on disk by CuPy."""
        key = (file, name, *macros.items())
        if key not in self._kernels:
            self._kernels[key] = self.xp.RawKernel(cuda_source(file, **macros), name)
        return self._kernels[key]


def cuda_source(file: str, **macros: Any) -> str:
    lines = [f"#define {name} {value}\n" for name, value in {"THREADS": THREADS, **macros}.items()]
    return "".join(lines) + Path(__file__).with_name(file).read_text("utf-8")


def blocks(count: int, each: int = THREADS) -> int:
    return -(-count // each)


def open_card() -> Card:
    try:
        import cupy
        import cupyx
    except ModuleNotFoundError as error:
        if error.name != "cupy":
            raise
        raise UnusableError(f"CuPy is not installed; install {EXTRAS}") from None
    runtime = cupy.cuda.runtime
    if not runtime.driverGetVersion():
        raise UnusableError("there is no NVIDIA driver; install one")
    try:
        runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status != 100:  # cudaErrorNoDevice
            raise
        raise UnusableError("the driver shows no card; check CUDA_VISIBLE_DEVICES") from None
    with cupy.cuda.Device(0):
        if runtime.memGetInfo()[0] < _LEAST_FREE_BYTES:
            raise UnusableError("the card has less than 1 GiB free; stop other work on it")
        return Card(cupy, cupyx)
