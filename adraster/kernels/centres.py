"""The form in which the CPU and the GPU both take a Gaussian kernel's centres."""

import numpy as np

LOWEST_EXPONENT = -50
# Expanding |p - c|^2 into a dot product halves the work but loses about 1e-7 |c|^2 of the value.
# Centres whose scaled |c|^2 is larger than this take differences instead.
DOT_PRODUCT_LIMIT = 64.0


def scaled_centres(
    centres: np.ndarray, sigma: float, features: int
) -> tuple[np.ndarray, np.float32]:
    """The centres in the coordinates where the kernel is 2^t, and the scale that leads there."""
    if centres.ndim != 2 or not 0 < features == centres.shape[1]:
        raise ValueError(
            f"Points ({features}, n) and centres {centres.shape} are not (d, n), (m, d)"
        )
    scale = np.float32(sigma * np.sqrt(np.log2(np.e)))
    return centres.astype(np.float32) * scale, scale
