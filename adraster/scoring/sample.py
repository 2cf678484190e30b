"""The pixels that a model is fitted on, and ways to pick among them."""

from dataclasses import dataclass, replace

import numpy as np

MIN_PIXELS = 64


@dataclass(frozen=True)
class Sample:
    """Images (bands, h, w) and masks (h, w).

    Pixels in `core` are valid and have their whole neighbourhood. Those in `reference` also lie
    on the ground that the scores are relative to: the area in focus, or else the whole scene.
    """

    images: tuple[np.ndarray, ...]
    valid: np.ndarray
    core: np.ndarray
    reference: np.ndarray
    areas: dict[str, np.ndarray]
    whole: bool

    def with_reference(self, reference: np.ndarray) -> "Sample":
        return replace(self, reference=self.reference & reference)


def least_suspect(suspicion: np.ndarray, candidates: np.ndarray, trim: float) -> np.ndarray:
    """Flat positions of the candidate pixels, less the share `trim` that is most suspect."""
    index = np.flatnonzero(candidates)
    values = suspicion.ravel()[index]
    return index[values <= np.quantile(values, 1 - trim)]


def thinned(candidates: np.ndarray, most: int) -> np.ndarray:
    """About `most` of the candidate pixels, at positions that do not depend on the others."""
    step = np.count_nonzero(candidates) // most
    if step < 2:
        return candidates
    rows, cols = (np.arange(length) for length in candidates.shape)
    # Sheared, so that no row, column or repeating pattern is favoured.
    return candidates & ((rows * rows % step)[:, None] == cols % step)
