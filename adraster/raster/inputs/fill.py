"""Undeclared fill: one exact value in every band, over an area with an abrupt edge.

Dark water and saturated roofs also hold one value, but the ground around them fades into it.
"""

from dataclasses import dataclass

import numpy as np

from adraster.kernels.filters import blur
from adraster.raster.grid import Box

# Fill lies in straight runs of this many pixels, as even a thin stripe does. Specks do not.
_RUN = 5
# The edge within this distance speaks for a pixel.
_REACH = 40
# So many sides of it do not overturn the rule for places with no edge near.
_FEW_VOTES = 6
MARGIN = _REACH + _RUN + 4


@dataclass(frozen=True)
class Fill:
    value: float
    # A pixel this far from the value, summed over its bands, is not fading into it.
    far: float
    # The value is fill where at least this share of the edge nearby is abrupt.
    least_abrupt: float = 0.0
    # Whether it is fill where no edge is near.
    deep: bool = True

    def pixels(self, stored: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Where `stored` is fill. That is final for pixels at least MARGIN inside the array."""
        flat = holding(stored, self.value)
        solid = in_runs(flat)
        if not self.least_abrupt or not solid.any():
            return solid
        edge, abrupt = self.edge(stored, flat, solid, valid)
        mean = blur(abrupt - np.float32(self.least_abrupt) * edge, 10 * _REACH, _REACH)
        return solid & (mean * (2 * _REACH + 1) ** 2 > (-_FEW_VOTES if self.deep else _FEW_VOTES))

    def edge(
        self, stored: np.ndarray, flat: np.ndarray, solid: np.ndarray, valid: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many sides each pixel of ground shares with the solid area, and how many abruptly.

        A side is abrupt if the jump to the value is `far`, or twice the next step outwards. A speck
        of the value close by counts as two sides that are not: clipping scatters them, fill never.
        """
        specks = flat & valid & ~solid & (blur(solid, 3, 3) > 0)
        edge, ground = np.float32(2) * specks, valid & ~flat
        abrupt = np.zeros_like(edge)
        # Whole numbers fade in steps of one.
        least = self.far / 10 + len(stored) * (stored.dtype.kind in "iu")
        for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            rows, cols = np.nonzero(
                ground & _moved(solid, down, right) & _moved(valid, -down, -right)
            )
            first, second = (
                stored[:, rows + n * down, cols + n * right].astype(float) for n in (0, 1)
            )
            jump, step = (np.abs(first - other).sum(axis=0) for other in (self.value, second))
            edge[rows, cols] += 1
            abrupt[rows, cols] += jump > least + np.minimum(0.9 * self.far, 2 * step)
        return edge, abrupt


def holding(stored: np.ndarray, value: float) -> np.ndarray:
    """Where every band has the value."""
    flat = stored[0] == value
    for band in stored[1:] if flat.any() else ():
        flat &= band == value
    return flat


def in_runs(flat: np.ndarray) -> np.ndarray:
    """The pixels in a run along a row, a column or a diagonal."""
    solid = np.zeros_like(flat)
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)) if flat.any() else ():
        ends = np.logical_and.reduce([_moved(flat, n * down, n * right) for n in range(_RUN)])
        for n in range(_RUN):
            solid |= _moved(ends, -n * down, -n * right)
    return solid


def _moved(flags: np.ndarray, down: int, right: int) -> np.ndarray:
    box, out = Box(0, 0, *flags.shape), np.zeros_like(flags)
    if part := box.intersection(box.moved(down, right)):
        out[part.slices] = flags[part.moved(-down, -right).slices]
    return out
