"""A fitted support vector machine, however it was trained."""

from dataclasses import dataclass

import numpy as np

from adraster.kernels.rbf import rbf_sum


@dataclass(frozen=True)
class KernelMachine:
    """f(z) = sum of weights[i] * exp(-sigma^2 |z - centres[i]|^2), with no offset.

    It returns to zero far from every centre, whatever lies there.
    """

    centres: np.ndarray
    weights: np.ndarray
    sigma: float

    def decision(self, points: np.ndarray) -> np.ndarray:
        """f at each of the points (features, count); higher is more like a scrambled pair."""
        return rbf_sum(points, self.centres, self.weights, self.sigma)
