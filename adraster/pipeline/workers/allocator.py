"""Letting a dask worker reuse freed memory while it scores.

dask starts workers with MALLOC_TRIM_THRESHOLD_ set, which makes glibc return every array over
128 KiB to the system and fault it in again. Only a worker that is scoring changes that, and it
goes back by itself, so jobs that share a cluster cannot undo each other's setting.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from adraster.raster.gdal.handles import IdleTimer

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
_IDLE_SECONDS = 2
_LOCK = threading.Lock()
_running = 0


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    global _running
    if not _trims_eagerly():
        yield
        return
    with _LOCK:
        _running += 1
        _set_thresholds(32 << 20, 256 << 20)
    try:
        yield
    finally:
        with _LOCK:
            _running -= 1
            _TIMER.touch()


def _restore() -> None:
    with _LOCK:
        if not _running:
            _set_thresholds(128 << 10, int(os.environ["MALLOC_TRIM_THRESHOLD_"]))
            ctypes.CDLL(None).malloc_trim(0)


_TIMER = IdleTimer(_IDLE_SECONDS, _restore)


@cache
def _trims_eagerly() -> bool:
    set_by_dask = os.environ.get("MALLOC_TRIM_THRESHOLD_", "").isdecimal()
    tuned_by_user = "MALLOC_MMAP_THRESHOLD_" in os.environ
    return set_by_dask and not tuned_by_user and platform.libc_ver()[0] == "glibc"


def _set_thresholds(mmap: int, trim: int) -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, mmap)
    libc.mallopt(_TRIM_THRESHOLD, trim)
