"""How badly each date predicts the other, as evidence that keeps growing far from the data.

A Gaussian kernel fades away from its centres, so an SVM alone cannot rank a material that it has
never seen as extreme. These residuals can. They are not whitened, because whitening would give
noise as much say as the directions in which land covers differ.
"""

from dataclasses import dataclass

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.projection import Projection
from adraster.kernels.pixels import sum_squares

_MAX_DIRECTIONS = 24


@dataclass(frozen=True)
class ResidualModel:
    """The projection's first rows are the main pair; the rest square to the energy."""

    projection: Projection

    @classmethod
    def of(cls, pair: Canonical) -> "ResidualModel":
        both = [pair.band_residuals(backwards) for backwards in (False, True)]
        rows = np.vstack([rows / np.sqrt(2 * pair.variances(rows).sum()) for rows in both])
        # The same energy in as few rows as carry it; hyperspectral input loses its faintest.
        _, gains, axes = np.linalg.svd(rows, full_matrices=False)
        rows = (gains[:, None] * axes)[gains > gains[0] * 1e-7]
        if len(rows) > _MAX_DIRECTIONS:
            principal = np.linalg.eigh(rows @ pair.moments.covariance @ rows.T)[1].T
            rows = principal[-_MAX_DIRECTIONS:] @ rows
        return cls(pair.moments.projection(_main_pair(pair), rows))

    def planes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """ln(1 + energy), where ordinary energy averages 1, then each date of the main pair."""
        weights = np.ones((1, len(self.projection.matrix) - 2), np.float32)

        def measure(points: np.ndarray) -> np.ndarray:
            return np.vstack([np.log(1 + sum_squares(points[2:], weights)), points[:2]])

        return self.projection.map(measure, (before, after))


def _main_pair(pair: Canonical) -> np.ndarray:
    """The canonical pair that explains most of both images, scaled to differ by about 1."""
    count, split, covariance = len(pair.rho), pair.before_bands, pair.moments.covariance
    of_before = ((covariance[:split] @ pair.u[:count].T) ** 2).sum(axis=0)
    of_after = ((covariance[split:] @ pair.v[:count].T) ** 2).sum(axis=0)
    main = np.argmax(of_before * of_after)
    return np.array([pair.u[main], pair.v[main]]) / np.sqrt(2 - 2 * pair.rho[main])
