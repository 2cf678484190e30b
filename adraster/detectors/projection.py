"""From the bands of one or two images to a detector's own coordinates.

Pixels are arrays (bands, ...) of any real dtype, one array for each image.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from adraster.kernels.pixels import centre, project

# A run of pixels and what is derived from it stay in the processor's cache.
_RUN_VALUES = 1 << 18


@dataclass(frozen=True)
class Projection:
    """matrix @ ((bands - mean) * scale), with the bands of all images stacked."""

    mean: np.ndarray
    scale: np.ndarray
    matrix: np.ndarray

    def __call__(self, *images: np.ndarray) -> np.ndarray:
        return self.map(lambda points: points, images)

    def map(
        self, function: Callable[[np.ndarray], np.ndarray], images: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Apply `function`, from (coordinates, n) to (..., n), to a run of pixels at a time."""
        if sum(len(image) for image in images) != len(self.mean):
            raise ValueError(f"this model takes {len(self.mean)} bands in all")
        scale, matrix = (np.ascontiguousarray(a, np.float32) for a in (self.scale, self.matrix))
        # Invalid pixels hold anything, and their results are discarded.
        with np.errstate(all="ignore"):
            runs = centred_runs(images, self.mean, np.float32)
            out = np.concatenate([function(project(run, scale, matrix)) for run in runs], axis=-1)
        return out.reshape(out.shape[:-1] + images[0].shape[1:])


def centred_runs(
    images: Sequence[np.ndarray], mean: np.ndarray, dtype: type[np.floating]
) -> Iterator[np.ndarray]:
    """Runs (bands, n) of the stacked images less their mean: no float copy of the whole."""
    flat = [_compilable(image.reshape(len(image), -1)) for image in images]
    count, length = flat[0].shape[1], max(1024, _RUN_VALUES // len(mean) // 256 * 256)
    parts, row = [], 0
    for pixels in flat:
        rows, row = slice(row, row + len(pixels)), row + len(pixels)
        # Wide types are centred before they are rounded, or a large offset would eat digits.
        # Whole numbers go first, so that adding a constant to a date changes no bit.
        offset = np.round(mean[rows]) if pixels.dtype.kind in "iu" else mean[rows]
        offset = offset.astype(np.result_type(pixels.dtype, dtype))
        parts.append((pixels, rows, offset, (mean[rows] - offset).astype(dtype)))
    for start in range(0, count, length):
        run = np.empty((len(mean), min(length, count - start)), dtype)
        for pixels, rows, offset, rest in parts:
            centre(pixels, start, offset, rest, run[rows])
        yield run


def _compilable(pixels: np.ndarray) -> np.ndarray:
    """As one of the few kinds of array that a kernel is compiled for."""
    dtype = pixels.dtype.newbyteorder("=")
    pixels = np.ascontiguousarray(pixels, np.float32 if dtype.char in "e?" else dtype).view()
    pixels.flags.writeable = False
    return pixels


def select(image: np.ndarray, index: np.ndarray) -> np.ndarray:
    """The pixels (bands, n) of an image at these flat positions."""
    return image.reshape(len(image), -1).take(index, axis=1)
