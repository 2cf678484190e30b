"""The small block on which a card has to agree with the CPU before it is trusted."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from adraster.kernels.gpu.card import Card, UnusableError
from adraster.kernels.gpu.rbm import GpuLoops
from adraster.kernels.gpu.svm import FusedSvm, kernel_matrix
from adraster.kernels.pixels import compress, project
from adraster.kernels.rbf import rbf_matrix, rbf_sum
from adraster.kernels.rbm import CPU, Loops

_TOLERANCE = 1e-4


def try_out(card: Card) -> None:
    with card.turn():
        for found, expected in chain(_svm_results(card), _rbm_results(card)):
            if not np.abs(found - expected).max() <= _TOLERANCE * np.abs(expected).max():
                raise UnusableError(
                    f"the {card.name} disagreed with the CPU on a trial block; "
                    "check the card and its driver"
                )


def _svm_results(card: Card) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    bands, features, count, sigma = 13, 12, 2501, 2.0
    pixels = rng.integers(0, 1000, (bands, count), np.uint16)
    mean, scale = np.full(bands, 500, np.float32), np.full(bands, 1e-3, np.float32)
    matrix = rng.standard_normal((features, bands), np.float32)
    points = compress(project(pixels - mean[:, None], scale, matrix))
    # At this sigma some centres take dot products and others differences.
    centres, weights = points.T[:101], rng.standard_normal(101, np.float32)
    fused = FusedSvm(card, [pixels], (mean, scale, matrix), True, (centres, weights, sigma))
    yield fused([pixels]), rbf_sum(points, centres, weights, sigma)
    values = card.xp.asnumpy(kernel_matrix(card, points, centres, sigma))
    yield values, rbf_matrix(points, centres, sigma)


def _rbm_results(card: Card) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    left, right, bias = (rng.standard_normal(shape) for shape in [(9, 70), (70, 101), (9, 1)])

    def result(loops: Loops) -> np.ndarray:
        units = loops.layer(loops.upload(left), loops.upload(right), loops.upload(bias), True)
        # CuPy's own kernels need CUDA's headers, which ours do not.
        return loops.to_numpy(units * units)

    yield result(GpuLoops(card)), result(CPU)
