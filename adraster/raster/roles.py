"""What a band shows, where its name leaves no doubt."""

import re
from collections.abc import Sequence

_WORDS = {"blue": "blue", "green": "green", "red": "red", "nir": "nir", "nir08": "nir"}
_SENTINEL_2 = {"b2": "blue", "b3": "green", "b4": "red", "b8": "nir", "b8a": "nir"}
_LANDSAT_4_TO_7 = {"b1": "blue", "b2": "green", "b3": "red", "b4": "nir"}


def roles_of(names: Sequence[str]) -> tuple[str, ...]:
    """For each band "blue", "green", "red", "nir" or nothing."""
    plain = [re.sub(r"^.*_(?=b\d)", "", name.lower()) for name in names]
    words = [re.sub(r"^b0+", "b", name) for name in plain]
    numbered = {}
    if {"b8a", "b12", "b08"} & set(plain):
        numbered = _SENTINEL_2
    elif {"b5", "b7"} <= set(words) and not {"b6", "b9", "b10"} & set(words) and "b1" in words:
        numbered = _LANDSAT_4_TO_7  # known by the gap that their thermal band leaves
    return tuple((_WORDS | numbered).get(word, "") for word in words)
