"""Refusing --mask-values that a mask cannot hold, which would silently mask nothing.

A class that is merely absent, like cloud on a clear day, is no mistake.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from adraster.errors import AdrasterError
from adraster.raster.inputs.source import Source, listing
from adraster.raster.inputs.survey import probes

# Class numbers below this may be meant as the numbers of bits.
_BITS = 16
# A mask whose every value is at least this packs bits, or at any rate has no such small classes.
_PACKED = 64
_SCL_CLASSES = 12


def check_classes(mask: Source, classes: Sequence[float], name: str) -> None:
    dtype, listed = mask.dtype, ",".join(f"{value:g}" for value in classes)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if _is_named(name, "SCL") and dtype == np.uint8:
            high = _SCL_CLASSES - 1
        if not any(low <= value <= high and value == int(value) for value in classes):
            raise AdrasterError(
                f"{name} holds whole numbers from {low} to {high}, so --mask-values {listed} "
                "can match nothing; give classes that it uses."
            )
    # 0 and 1 stand for fill in masks of bits, so they prove nothing either way.
    telling = [value for value in classes if value not in (0, 1)] or list(classes)
    if not all(0 < value < _BITS for value in telling):
        return
    seen = np.unique(
        np.concatenate([window[0].ravel() for window in probes(mask.reader, mask.grid.shape)])
    )
    seen = seen[np.isfinite(seen) & ~np.isin(seen, (0, *mask.nodata[0]))]
    if dtype.itemsize > 1 and len(seen) > 1:
        seen = seen[seen != 1]
    # Undeclared fill of a mask of bytes looks like its only class.
    only_fill = seen.tolist() == [255] and telling != [1]
    if len(seen) and seen.min() >= _PACKED and not only_fill:
        raise AdrasterError(
            f"{name} holds values such as {listing([f'{value:g}' for value in seen], 4)}, so "
            f"--mask-values {listed} would match nothing; they are whole values, not the numbers "
            "of bits, so list the values to leave out. A maker's own mask needs none."
        )


def _is_named(name: str, word: str) -> bool:
    return word in re.split(r"[^A-Z0-9]+", Path(name).name.upper())
