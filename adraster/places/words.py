"""Saying what is odd about regions, from the means (bands, regions) of their bands."""

from collections.abc import Sequence

import numpy as np

from adraster.raster.image import Image

_NAMED_BANDS = 3
# In deviations from what was expected.
_CLEAR = 1.5
# A normalised difference must move this far, and lie above the other figure where it is higher.
_LEAST_MOVE, _VEGETATED, _WET = 0.15, 0.25, 0.0


def band_labels(surprises: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Such as "nir -6.2, red +3.0": the bands furthest from what was expected, in deviations."""
    furthest = np.argsort(-np.abs(surprises.T), axis=1)[:, :_NAMED_BANDS]
    names = [f"band {name}" if name.isdecimal() else name for name in names]
    labels = [
        ", ".join(f"{names[band]} {values[band]:+.1f}" for band in bands)
        for values, bands in zip(surprises.T.tolist(), furthest.tolist(), strict=True)
    ]
    return np.array(labels, object)


def plain_words(
    surprises: np.ndarray, means: Sequence[np.ndarray], images: Sequence[Image]
) -> np.ndarray:
    """Such as "vegetation lost, darker". `means` has the bands of each image."""
    roles, found = images[-1].roles, {}
    for name, high, low, least in (
        ("water", "green", "nir", _WET),
        ("vegetation", "nir", "red", _VEGETATED),
    ):
        if len(images) < 2 or not all({high, low} <= set(image.roles) for image in images):
            continue
        before, after = (
            _normalised_difference(*(bands[image.roles.index(role)] for role in (high, low)))
            for bands, image in zip(means, images, strict=True)
        )
        # The season may have done as much everywhere.
        unexpected = surprises[roles.index(high)] - surprises[roles.index(low)]
        for word, sign in (("gained", 1), ("lost", -1)):
            higher, lower = (after, before)[::sign]
            moved = (higher - lower > _LEAST_MOVE) & (sign * unexpected > 0) & (higher > least)
            found[f"{name} {word}"] = moved & (lower < least if name == "water" else True)
    visible = [n for n, role in enumerate(roles) if role in ("blue", "green", "red")]
    brightness = surprises[visible or slice(None)].mean(axis=0)
    found |= {"brighter": brightness > _CLEAR, "darker": brightness < -_CLEAR}
    rows = np.transpose(list(found.values())).tolist()
    return np.array(
        [", ".join(word for word, holds in zip(found, row, strict=True) if holds) for row in rows],
        object,
    )


def _normalised_difference(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """NDVI of near infrared and red; NDWI of green and near infrared."""
    return (high - low) / np.maximum(np.abs(high) + np.abs(low), 1e-30)


def area_text(square_metres: float) -> str:
    size, unit = next(
        (size, unit)
        for size, unit, most in ((1, "m²", 1e4), (1e4, "ha", 1e8), (1e6, "km²", np.inf))
        if square_metres < most
    )
    value = square_metres / size
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"
