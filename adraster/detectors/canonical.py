"""Means, covariances and the canonical correlation analysis that all change detectors share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adraster.detectors.projection import Projection, centred_runs, select
from adraster.errors import AdrasterError

_NULL_VARIANCE = 1e-10
_PIXELS_PER_DIRECTION = 10
# Ground that agrees exactly between the dates (an edited copy) still needs a unit of difference.
MAX_CORRELATION = 1 - 1e-7


@dataclass(frozen=True)
class Moments:
    """Mean and covariance of stacked bands; the covariance is of (bands - mean) * scale."""

    mean: np.ndarray
    scale: np.ndarray
    covariance: np.ndarray
    count: int

    @classmethod
    def of(cls, images: Sequence[np.ndarray], index: np.ndarray | None = None) -> "Moments":
        """Moments of the pixels at these flat positions, or of all. Constant bands get scale 0."""
        if index is None:
            index = np.arange(images[0][0].size)
        # Shifted by one of the pixels, a constant band sums to exactly zero.
        origin = np.concatenate([select(image, index[:1])[:, 0] for image in images]).astype(float)
        sums, products = np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
        for part in np.array_split(index, 1 + len(index) * len(origin) // (1 << 22)):
            for run in centred_runs([select(image, part) for image in images], origin, np.float64):
                sums += run.sum(axis=1)
                products += run @ run.T
        shift = sums / len(index)
        covariance = products / len(index) - np.outer(shift, shift)
        deviation = np.sqrt(np.maximum(np.diag(covariance), 0))
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
        return cls(origin + shift, scale, covariance * np.outer(scale, scale), len(index))

    def whitener(self, bands: slice = slice(None)) -> np.ndarray:
        """Rows that whiten these bands, largest principal component first.

        Null directions are dropped, and so are those that too few pixels cannot support.
        """
        variances, axes = np.linalg.eigh(self.covariance[bands, bands])
        rank = np.count_nonzero(variances > max(variances[-1], 1) * _NULL_VARIANCE)
        if rank == 0:
            raise AdrasterError(
                "An image has the same value at every pixel that the fit can use; "
                "check the bands, the masks and the nodata value."
            )
        keep = np.s_[: min(rank, max(1, self.count // _PIXELS_PER_DIRECTION))]
        rows = np.zeros((len(variances[keep]), len(self.mean)))
        rows[:, bands] = axes.T[::-1][keep] / np.sqrt(variances[::-1][keep])[:, None]
        return rows

    def projection(self, *rows: np.ndarray) -> Projection:
        return Projection(self.mean, self.scale, np.vstack(rows))


@dataclass(frozen=True)
class Canonical:
    """Rows that give white coordinates u of the earlier image and v of the later one.

    The first len(rho) of each are paired, with correlation rho; the rest correlate with nothing.
    """

    moments: Moments
    before_bands: int
    u: np.ndarray
    v: np.ndarray
    rho: np.ndarray

    @classmethod
    def of(
        cls, before: np.ndarray, after: np.ndarray, index: np.ndarray | None = None
    ) -> "Canonical":
        moments, split = Moments.of([before, after], index), len(before)
        x, y = moments.whitener(np.s_[:split]), moments.whitener(np.s_[split:])
        left, rho, right = np.linalg.svd(x @ moments.covariance @ y.T)
        return cls(moments, split, left.T @ x, right @ y, np.minimum(rho, MAX_CORRELATION))

    @property
    def differences(self) -> np.ndarray:
        """(u - v) at unit variance: the variates of multivariate alteration detection."""
        pairs = len(self.rho)
        return (self.u[:pairs] - self.v[:pairs]) / np.sqrt(2 - 2 * self.rho)[:, None]

    @property
    def sums(self) -> np.ndarray:
        """(u + v) at unit variance."""
        pairs = len(self.rho)
        return (self.u[:pairs] + self.v[:pairs]) / np.sqrt(2 + 2 * self.rho)[:, None]

    @property
    def unpaired(self) -> np.ndarray:
        return np.vstack([self.u[len(self.rho) :], self.v[len(self.rho) :]])

    def innovations(self, backwards: bool = False) -> np.ndarray:
        """White coordinates of what the earlier image fails to predict of the later one."""
        known, target = (self.v, self.u) if backwards else (self.u, self.v)
        pairs, rho = len(self.rho), self.rho[:, None]
        paired = (target[:pairs] - rho * known[:pairs]) / np.sqrt(1 - rho**2)
        return np.vstack([paired, target[pairs:]])

    def band_residuals(self) -> np.ndarray:
        """The same prediction error band by band, in each band's standard deviations."""
        bands = np.s_[self.before_bands :]
        predicted = self.moments.covariance[bands] @ self.u.T @ self.u
        return np.eye(len(self.moments.mean))[bands] - predicted

    def variances(self, rows: np.ndarray) -> np.ndarray:
        """Variances of these coordinates on the fitted pixels, kept above rounding noise."""
        variances = ((rows @ self.moments.covariance) * rows).sum(axis=1)
        return np.maximum(variances, 1 - MAX_CORRELATION)
