"""The makers' quality masks: which values mean cloud, shadow and the like."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adraster.kernels.filters import local_max
from adraster.raster.grid import Grid

CLOUDS = ("cloud", "shadow", "cirrus")
# A mask stops where a cloud turns thin, and the rim that it leaves would be a change.
MARGIN_METRES = 60
_LARGEST_MARGIN, _METRES_A_DEGREE = 20, 111_000


class Code(NamedTuple):
    """A pixel is of this kind where `bits` of its `band` hold `value`."""

    kind: str
    value: int
    bits: int = -1
    band: int = 0


Legend = tuple[Code, ...]


def _classes(**kinds: Sequence[int]) -> Legend:
    return tuple(Code(kind, value) for kind, values in kinds.items() for value in values)


def _bits(**kinds: Sequence[int]) -> Legend:
    return tuple(Code(kind, 1 << n, 1 << n) for kind, bits in kinds.items() for n in bits)


def _bands(**kinds: Sequence[int]) -> Legend:
    return tuple(Code(kind, 1, 1, n - 1) for kind, bands in kinds.items() for n in bands)


_SCL = _classes(fill=[0, 1], shadow=[3], water=[6], cloud=[8, 9], cirrus=[10], snow=[11])
_UDM2 = _bands(snow=[2], shadow=[3], cirrus=[4], cloud=[5, 6], fill=[8])
# By the end of the name of a file or a band.
LEGENDS = {
    "SCL": _SCL,
    "scene_classification": _SCL,
    "MSK_CLASSI_B00": _bands(cloud=[1], cirrus=[2], snow=[3]),
    "QA60": _bits(cloud=[10], cirrus=[11]),
    "QA_PIXEL": _bits(fill=[0], cloud=[1, 3], cirrus=[2], shadow=[4], snow=[5], water=[7]),
    "Fmask": _bits(cirrus=[0], cloud=[1, 2], shadow=[3], snow=[4], water=[5])
    + _classes(fill=[255]),
    "udm2": _UDM2,
}
_NAMED = re.compile(
    rf"(?i)(?<![a-z])({'|'.join(LEGENDS)})(?:_\d+m|_clip|_reproject|_file_format)*(?:\.\w+)?$"
)
_WORDS = {
    "fill": r"\bfill|no ?data|defective",
    "": r"\b(no|not|non|clear|free|low|cast|topographic|terrain|dark)\b",
    "shadow": "shadow",
    "cirrus": "cirrus|haze",
    "cloud": "cloud",
    "snow": "snow",
    "water": "water",
}


def known_mask(name: str) -> str:
    """The key in LEGENDS of a file or a band of this name, or nothing."""
    found = _NAMED.search(name)
    return next((key for key in LEGENDS if found and key.lower() == found[1].lower()), "")


def described(meanings: Iterable[tuple[str, int, int]]) -> Legend:
    """From the meaning, value and bits of each class, if any of them is about clouds."""
    codes = []
    for meaning, value, bits in meanings:
        words = re.sub(r"[\W_]", " ", meaning.lower())
        if kind := next((kind for kind, word in _WORDS.items() if re.search(word, words)), ""):
            codes.append(Code(kind, int(value), int(bits)))
    return tuple(codes) if any(code.kind in CLOUDS for code in codes) else ()


@dataclass(frozen=True)
class Classifier:
    """Flags these kinds with a margin of pixels, and fill without one."""

    legend: Legend
    kinds: tuple[str, ...]
    margin: int = 0

    def __call__(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        # Cubes hold their masks as floats.
        whole = np.nan_to_num(values).astype(np.int32) if values.dtype.kind == "f" else values
        fill = self._holds(whole, ("fill",)) | ~valid
        flagged = self._holds(whole, self.kinds) & ~fill
        if self.margin and flagged.any():
            flagged = local_max(flagged, self.margin) > 0
        return np.asarray(flagged | fill)

    def _holds(self, values: np.ndarray, kinds: Sequence[str]) -> np.ndarray:
        found = np.zeros(values.shape[1:], bool)
        for kind, value, bits, band in self.legend:
            if kind in kinds:
                found |= (values[band] if bits < 0 else values[band] & np.int32(bits)) == value
        return found


def bands_needed(legend: Legend) -> int:
    return 1 + max(code.band for code in legend)


def margin_on(grid: Grid) -> int:
    if not grid.in_metres:
        return 2
    size = abs(grid.transform.determinant) ** 0.5
    size *= _METRES_A_DEGREE if grid.crs and grid.crs.is_geographic else 1
    return min(math.ceil(MARGIN_METRES / size - 1e-6), _LARGEST_MARGIN)
