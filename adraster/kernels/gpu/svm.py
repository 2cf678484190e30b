"""The host's side of svm.cu."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adraster.kernels.centres import DOT_PRODUCT_LIMIT, LOWEST_EXPONENT, scaled_centres
from adraster.kernels.gpu.card import THREADS, Card, blocks
from adraster.kernels.pixels import LIMIT

# Pixels go up in runs of at most this size, whatever the chunk's.
_RUN_BYTES = 16 << 20
_CENTRES_A_THREAD = 32
C_TYPES = {
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}


def macros(features: int, dtype: np.dtype) -> dict[str, Any]:
    return {
        "FEATURES": features,
        # As many as keep a thread's points within about a hundred registers.
        "POINTS": max(1, min(8, 104 // features)),
        "PIXEL": C_TYPES[dtype.name],
        "WIDE": C_TYPES[_centred_in(dtype).name],
        "LIMIT": f"{LIMIT:e}f",
        "LOWEST_EXPONENT": LOWEST_EXPONENT,
    }


class FusedSvm:
    """A projection and a kernel machine on the card, for images of these types and band counts.

    Make and use it within one turn.
    """

    def __init__(
        self,
        card: Card,
        images: Sequence[np.ndarray],
        projection: tuple[np.ndarray, np.ndarray, np.ndarray],
        compressed: bool,
        machine: tuple[np.ndarray, np.ndarray, float],
    ) -> None:
        (mean, scale, matrix), (centres, weights, sigma) = projection, machine
        bands = sum(map(len, images))
        if not mean.shape == scale.shape == matrix.shape[1:] == (bands,):
            raise ValueError(f"this model takes {len(mean)} bands in all")
        centres, stretch = scaled_centres(centres, sigma, len(matrix))
        table, near = _weighted_table(centres, np.asarray(weights))
        self._card, self._dtype = card, _travelling_type(images)
        # The mean goes in two parts, or its rounding would eat digits beside a large offset.
        offset = mean.astype(_centred_in(self._dtype))
        settings = macros(len(matrix), self._dtype)
        self._kernel = card.kernel("svm.cu", "svm_scores", **settings)
        self._block = THREADS * settings["POINTS"]
        self._model = (
            card.upload(offset, offset.dtype),
            card.upload(mean - offset),
            card.upload(scale),
            card.upload(matrix.T),
            np.int32(compressed),
            stretch,
            card.upload(table),
            np.int32(near),
            np.int32(len(table)),
        )

    def on_card(self, pixels: Any) -> Any:
        """The scores (n) of stacked pixels (bands, n) that are on the card, and stay there."""
        bands, count = pixels.shape
        scores = self._card.xp.empty(count, np.float32)
        arguments = (pixels, np.int32(bands), np.int32(count), *self._model, scores)
        self._kernel((blocks(count, self._block),), (THREADS,), arguments)
        return scores

    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """The scores of images on the host.

        Pinned memory lets this thread's transfers run beside other threads' kernels and reading.
        """
        card, flat = self._card, [image.reshape(len(image), -1) for image in images]
        bands, count = sum(map(len, flat)), flat[0].shape[1]
        length = max(1, _RUN_BYTES // (bands * self._dtype.itemsize + 4))
        scores = np.empty(count, np.float32)
        for start in range(0, count, length):
            run, size = slice(start, start + length), min(length, count - start)
            up = card.empty_pinned((bands, size), self._dtype)
            down = card.empty_pinned((size,), np.float32)
            np.concatenate([pixels[:, run] for pixels in flat], out=up)
            scores[run] = self.on_card(card.upload(up, self._dtype)).get(out=down)
        return scores.reshape(images[0].shape[1:])


def kernel_matrix(card: Card, points: Any, centres: np.ndarray, sigma: float) -> Any:
    """Kernel values (m, n) on the card, from points (d, n) on either side and centres (m, d)."""
    features, count = points.shape
    centres, stretch = scaled_centres(centres, sigma, features)
    matrix = card.xp.empty((len(centres), count), np.float32)
    kernel = card.kernel("svm.cu", "kernel_matrix", **macros(features, np.dtype(np.float32)))
    points, table = card.upload(points), card.upload(_table(centres, 1.0))
    grid = blocks(count), blocks(len(centres), _CENTRES_A_THREAD)
    if matrix.size:
        arguments = (points, np.int32(count), stretch, table, np.int32(len(centres)), matrix)
        kernel(grid, (THREADS,), arguments)
    return matrix


def _weighted_table(centres: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Rows for svm_scores, and how many of the first are for its dot products."""
    norms = np.square(centres, dtype=np.float64).sum(axis=1)
    near = norms <= DOT_PRODUCT_LIMIT
    first = _table(2 * centres[near], weights[near] * np.exp2(-norms[near]))
    return np.vstack([first, _table(centres[~near], weights[~near])]), len(first)


def _table(coordinates: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
    """Rows laid out as the struct Centre."""
    count, features = coordinates.shape
    table = np.zeros((count, 4 * blocks(features + 1, 4)), np.float32)
    table[:, :features], table[:, features] = coordinates, weights
    return table


def _centred_in(dtype: np.dtype) -> np.dtype:
    return np.result_type(dtype, np.float32)


def _travelling_type(images: Sequence[np.ndarray]) -> np.dtype:
    common = np.result_type(*(image.dtype for image in images))
    if common.name in C_TYPES:
        return common
    return np.dtype(np.float32 if common.itemsize < 4 else np.float64)
