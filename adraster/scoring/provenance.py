"""Whether a scene is plainly not of the kind that a model was fitted to.

A model would call such a scene ordinary throughout, or anomalous throughout.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A band's low, middle and high value are these quantiles.
QUANTILES = (0.05, 0.5, 0.95)
_OTHER_PIXELS = 1.5
_OTHER_MAGNITUDE = 4.0
_COLOURS = ("coastal", "blue", "green", "rededge", "red", "nir", "swir", "thermal")

Typical = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Provenance:
    # Metres a side, or 0 where that is not known.
    pixel_size: float
    # For each image and band, its QUANTILES.
    typical: tuple[Typical, ...]


def other_bands(fitted: Sequence[str], own: Sequence[str]) -> bool:
    """Sensors name their bands freely, so names only disagree within one way of naming."""
    named = {name for name in fitted if not name.isdecimal()}
    if len(fitted) != len(own) or any(
        name in named and name != at for name, at in zip(own, fitted, strict=True)
    ):
        return True
    pairs = zip(map(_identities, fitted), map(_identities, own), strict=True)
    return any(
        first[way] != second[way] for first, second in pairs for way in first.keys() & second.keys()
    )


def _identities(name: str) -> dict[str, str]:
    name, found = name.lower(), {}
    if number := re.search(r"(?<![a-z0-9])b0*(\d{1,3}a?)(?![a-z0-9])", name):
        found["number"] = number[1]
    if polarisation := re.search(r"(?<![a-z])[hv]{2}(?![a-z])", name):
        found["polarisation"] = polarisation[0]
    letters = (
        re.sub("[^a-z]", "", name)
        .replace("nearinfrared", "nir")
        .replace("shortwaveinfrared", "swir")
    )
    if colour := next((colour for colour in _COLOURS if letters.startswith(colour)), None):
        found["colour"] = colour
    return found


def other_pixel_size(fitted: float, own: float) -> bool:
    return bool(fitted and own) and max(fitted / own, own / fitted) > _OTHER_PIXELS


def other_values(fitted: Typical, own: Typical, measured: bool = True) -> bool:
    """Whether the bands differ as another gain or offset makes them, and as no ground does.

    Another season or land cover moves each band in its own way. Unless `measured`, the fitted
    figures are only estimates, and only a gross difference counts.
    """
    old, new = np.array(fitted), np.array(own)
    varied = (old[:, 2] > old[:, 0]) & (new[:, 2] > new[:, 0])
    if not varied.any():
        return False
    old, new = old[varied], new[varied]
    spread, own_spread = old[:, 2] - old[:, 0], new[:, 2] - new[:, 0]
    magnitudes = np.log(np.abs(new).max(axis=1) / np.abs(old).max(axis=1))
    apart = np.maximum(new[:, 0] - old[:, 2], old[:, 0] - new[:, 2]) > spread
    if abs(np.median(magnitudes)) > np.log(_OTHER_MAGNITUDE) or apart.all():
        return True
    if not measured or len(old) < 2:
        return False
    # One offset moves the dark end and the middle of every band alike.
    shifts = (new - old)[:, :2]
    shift = np.median(shifts)
    offset = abs(shift) > np.median(spread) / 2 and np.abs(shifts - shift).mean() < abs(shift) / 4
    # One gain stretches their sizes and their spreads alike.
    gains = np.array([magnitudes, np.log(own_spread / spread)])
    gain = np.median(gains)
    return bool(offset or (abs(gain) > np.log(1.8) and np.abs(gains - gain).mean() < abs(gain) / 5))
