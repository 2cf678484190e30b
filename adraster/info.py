"""What `adraster info` says about this machine."""

import platform
from importlib.metadata import version

import rasterio
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT
from llvmlite.binding import get_host_cpu_name

from adraster._version import __version__
from adraster.kernels.backend import find_gpu

_LIBRARIES = ("numpy", "scipy", "numba", "rasterio", "xarray", "dask", "distributed")


def describe_machine() -> list[str]:
    """Versions, cores, and the GPU or what is missing for it."""
    libraries = [f"{name} {version(name)}" for name in _LIBRARIES]
    gpu = find_gpu()
    return [
        f"adraster {__version__} on Python {platform.python_version()}, {platform.platform()}",
        f"Libraries: {', '.join(libraries)}, GDAL {rasterio.__gdal_version__}",
        f"CPU: {CPU_COUNT} core{'s' * (CPU_COUNT > 1)} ({get_host_cpu_name()}), "
        f"{MEMORY_LIMIT / 2**30:.1f} GiB of memory",
        f"GPU: none usable, because {gpu}."
        if isinstance(gpu, str)
        else f"GPU: {gpu.describe()}; a trial block agrees with the CPU.",
    ]
