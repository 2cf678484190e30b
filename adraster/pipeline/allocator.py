"""Letting a dask worker reuse freed memory for the length of a job.

dask starts workers with MALLOC_TRIM_THRESHOLD_ set, which makes glibc return every array over
128 KiB to the system and fault it in again. That doubles the time that a chunk takes.
"""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def reuse_freed_memory(reuse: bool) -> None:
    usual = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    tuned_by_user = "MALLOC_MMAP_THRESHOLD_" in os.environ
    if usual.isdecimal() and not tuned_by_user and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20 if reuse else 128 << 10)
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20 if reuse else int(usual))
        libc.malloc_trim(0)
