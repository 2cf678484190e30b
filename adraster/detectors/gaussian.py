"""The Gaussian change detectors: quadratic forms in canonical coordinates.

With qx, qy and qz the squared Mahalanobis distances of the earlier pixel, the later pixel and
the stacked pair:

    chronochrome                        qz - qx
    chronochrome-reverse                qz - qy
    covariance-equalization             distance of the difference of the whitened images, one
                                        rotated onto the other (the MAD chi-square)
    covariance-equalization-unrotated   the same without the rotation
    hyperbolic                          qz - qx - qy
    ec-hyperbolic                       the hyperbolic detector for a multivariate t

They assume that the pervasive differences are linear, and raise false alarms where they are not.
"""

from dataclasses import dataclass

import numpy as np

from adraster.detectors.canonical import Canonical, Moments
from adraster.detectors.projection import Projection, select
from adraster.errors import AdrasterError
from adraster.kernels.pixels import sum_squares


@dataclass(frozen=True)
class QuadraticModel:
    """A weighted sum of squared coordinates."""

    projection: Projection
    weights: np.ndarray

    @classmethod
    def of(
        cls, moments: Moments, rows: np.ndarray, weights: np.ndarray | None = None
    ) -> "QuadraticModel":
        weights = np.ones(len(rows)) if weights is None else weights
        return cls(moments.projection(rows), weights.astype(np.float32))

    def score(self, *images: np.ndarray) -> np.ndarray:
        return self.projection.map(lambda z: sum_squares(z, self.weights[None])[0], images)


@dataclass(frozen=True)
class EllipticalModel:
    """The sum over q in (qz, qx, qy) of factor * ln(1 + q / (nu - 2)), plus a constant."""

    projection: Projection
    weights: np.ndarray
    factors: np.ndarray
    constant: float

    def score(self, *images: np.ndarray) -> np.ndarray:
        def statistic(points: np.ndarray) -> np.ndarray:
            ratios = sum_squares(points, self.weights)
            # log is several times faster, and as good until a large nu magnifies its rounding.
            logs = np.log(1 + ratios) if self.factors[0] < 100 else np.log1p(ratios)
            terms = logs * self.factors[:, None]
            return terms[0] + terms[1] + terms[2] + np.float32(self.constant)

        return self.projection.map(statistic, images)


@dataclass(frozen=True)
class GaussianDetector:
    """`GaussianDetector("hyperbolic").fit(before, after).score(before, after)`."""

    method: str = "chronochrome"

    def fit(
        self, before: np.ndarray, after: np.ndarray, ordinary: np.ndarray | None = None
    ) -> QuadraticModel | EllipticalModel:
        """Fit to arrays (bands, ...), on all pixels or on the flat positions `ordinary`."""
        return self.fit_canonical(Canonical.of(before, after, ordinary), before, after, ordinary)

    def fit_canonical(
        self, pair: Canonical, before: np.ndarray, after: np.ndarray, ordinary: np.ndarray | None
    ) -> QuadraticModel | EllipticalModel:
        """The same, where the canonical analysis of those pixels is at hand."""
        match self.method:
            case "chronochrome":
                return QuadraticModel.of(pair.moments, pair.innovations())
            case "chronochrome-reverse":
                return QuadraticModel.of(pair.moments, pair.innovations(backwards=True))
            case "covariance-equalization":
                return QuadraticModel.of(pair.moments, pair.differences)
            case "covariance-equalization-unrotated":
                return _unrotated(pair)
            case "hyperbolic":
                return _hyperbolic(pair)
            case "ec-hyperbolic":
                pixels = [a if ordinary is None else select(a, ordinary) for a in (before, after)]
                return _elliptical(pair, pixels)
        raise ValueError(f"unknown Gaussian method {self.method!r}")


def _hyperbolic(pair: Canonical) -> QuadraticModel:
    rows = np.vstack([pair.differences, pair.sums])
    return QuadraticModel.of(pair.moments, rows, np.concatenate([pair.rho, -pair.rho]))


def _elliptical(pair: Canonical, pixels: list[np.ndarray]) -> QuadraticModel | EllipticalModel:
    dx, dy = len(pair.u), len(pair.v)
    joint = QuadraticModel.of(pair.moments, np.vstack([pair.u, pair.innovations()]))
    distance = np.sqrt(joint.score(*pixels), dtype=float)
    kappa = (distance**3).mean() / distance.mean()
    if kappa <= dx + dy + 1:  # tails no heavier than a Gaussian's: nu is infinite
        return _hyperbolic(pair)
    nu = 2 + kappa / (kappa - dx - dy - 1)
    sums = np.repeat([[1, 1, 0], [1, 0, 0], [0, 0, 1]], [dx, dy, dy], axis=1)
    return EllipticalModel(
        pair.moments.projection(joint.projection.matrix, pair.v),
        np.ascontiguousarray(sums / (nu - 2), np.float32),
        np.array([nu + dx + dy, -nu - dx, -nu - dy], np.float32),
        float(-nu * np.log(nu - 2)),
    )


def _unrotated(pair: Canonical) -> QuadraticModel:
    moments, split = pair.moments, pair.before_bands
    if 2 * split != len(moments.mean):
        raise AdrasterError(
            f"Covariance equalization without rotation needs equal band counts, not {split} and "
            f"{len(moments.mean) - split}; choose matching bands, or use covariance-equalization."
        )
    deviation = np.divide(1, moments.scale, out=np.zeros(2 * split), where=moments.scale > 0)
    whitened = []
    for white, bands in ((pair.u, np.s_[:split]), (pair.v, np.s_[split:])):
        # The bands are loadings @ white; the polar factor of that is the symmetric whitening.
        loadings = deviation[bands, None] * (moments.covariance[bands] @ white.T)
        left, _, right = np.linalg.svd(loadings, full_matrices=False)
        whitened.append(left @ right @ white)
    difference = whitened[1] - whitened[0]
    rows = np.linalg.eigh(difference @ moments.covariance @ difference.T)[1].T @ difference
    return QuadraticModel.of(moments, rows, 1 / pair.variances(rows))
