"""Find what is odd in satellite and aerial imagery."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from adraster._version import __version__
from adraster.errors import AdrasterError

if TYPE_CHECKING:
    from adraster.api import change, compare, find_places, open_image, roc_curve, series, tiles

__all__ = [
    "AdrasterError",
    "__version__",
    "change",
    "compare",
    "find_places",
    "open_image",
    "roc_curve",
    "series",
    "tiles",
]


def __getattr__(name: str) -> Any:
    # Loaded late, so that `--help` is instant and the detectors import without GDAL.
    if name not in __all__:
        raise AttributeError(f"module 'adraster' has no attribute {name!r}")
    return getattr(import_module("adraster.api"), name)


def __dir__() -> list[str]:
    return __all__
