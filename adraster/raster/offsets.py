"""Where an image's ground really lies, beside where its georeferencing puts it."""

from dataclasses import dataclass

import numpy as np

from adraster.kernels.displace import CELL, REACH, displace
from adraster.raster.grid import Box

# Offsets are rounded to this fraction of a pixel.
_STEPS = 256


@dataclass(frozen=True, eq=False)
class Offsets:
    """Rows and columns (2, m, n) at nodes that are evenly spread from corner to corner of `box`."""

    box: Box
    nodes: np.ndarray

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The offsets (2, rows, columns) on a lattice, held level outside the box."""
        values = self.nodes
        for axis, places, part in zip((1, 2), (rows, cols), self.box.slices, strict=True):
            last = values.shape[axis] - 1
            index = np.interp(places, (part.start, part.stop), (0, last))
            below = index.astype(int)
            low, high = (values.take(np.minimum(n, last), axis) for n in (below, below + 1))
            values = low + (high - low) * np.expand_dims(index - below, 2 - axis)
        return values


@dataclass(frozen=True)
class Glide:
    """The source has the target's pixels, moved by `base` and by offsets that vary slowly."""

    base: tuple[float, float]
    offsets: Offsets
    # Flags move by whole pixels.
    whole: bool = False

    def cells(self, box: Box) -> np.ndarray:
        """The offset of each cell that `box` touches. Cells are fixed to the grid."""
        middles = (
            (np.arange(s.start // CELL, (s.stop - 1) // CELL + 1) + 0.5) * CELL for s in box.slices
        )
        offsets = self.offsets.at(*middles) + np.reshape(self.base, (2, 1, 1))
        return np.rint(offsets) if self.whole else np.rint(offsets * _STEPS) / _STEPS

    def window(self, box: Box) -> Box:
        offsets = np.rint(self.cells(box)).astype(int)
        (up, left), (down, right) = (
            offsets.min(axis=(1, 2)).tolist(),
            offsets.max(axis=(1, 2)).tolist(),
        )
        return Box(box.top + up, box.left + left, box.bottom + down, box.right + right).grown(REACH)

    def apply(
        self, values: np.ndarray, valid: np.ndarray, box: Box
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pixels of `box`, from those of its window."""
        window = self.window(box)
        first, phase = (
            (box.top - window.top, box.left - window.left),
            (box.top % CELL, box.left % CELL),
        )
        return displace(values, valid, self.cells(box), first, box.shape, phase)
