"""What a band shows. Roles are the common names of STAC's extension for electro-optical data."""

import re
from collections.abc import Sequence

# These show the air or heat, or have pixels of their own size, so they are no default.
NOT_GROUND = ("aerosol", "nir09", "cirrus", "pan", "lwir")
_GROUND = (
    "coastal",
    "blue",
    "green",
    "yellow",
    "red",
    "rededge",
    "nir",
    "nir08",
    "swir16",
    "swir22",
)
_OTHER_WORDS = {"r": "red", "g": "green", "b": "blue", "coastal_blue": "coastal"}


def _numbered(roles: str) -> dict[str, str]:
    return {f"b{n}": role for n, role in enumerate(roles.split(), 1)}


MSI = {"b8a": "nir08"} | _numbered(
    "aerosol blue green red rededge rededge rededge nir nir09 cirrus swir16 swir22"
)
OLI = _numbered("coastal blue green red nir08 swir16 swir22 pan cirrus lwir lwir")
TM = _numbered("blue green red nir08 swir16 lwir swir22 pan")
MSS = _numbered("green red rededge nir08")
# The middle and the half width of a colour, in nanometres.
_WAVELENGTHS = {"blue": (480, 30), "green": (555, 25), "red": (660, 35), "nir": (845, 65)}


def plain(name: str) -> str:
    """ "b2" for B2, B02 and SR_B2."""
    return re.sub(r"^(?:.*_)?b0*(?=\d)", "b", name.casefold())


def role_of_word(word: str) -> str:
    word = re.sub(r"^(lwir|rededge)\d*$", r"\1", word.casefold())
    word = "lwir" if re.fullmatch(r"st_b\d+", word) else _OTHER_WORDS.get(word, word)
    return word if word in _GROUND + NOT_GROUND else ""


def roles_of_names(names: Sequence[str]) -> tuple[str, ...]:
    """For bands that no product describes. Numbers count where only one sensor has that set."""
    numbers, sensor = set(map(plain, names)), {}
    if {"b8a", "b12"} & numbers or {"b2", "b3", "b4", "b8"} == {n for n in numbers if n in MSI}:
        sensor = MSI
    elif {"b1", "b5", "b7"} <= numbers and not {"b6", "b9", "b10"} & numbers:
        sensor = TM  # known by the gap that its thermal band leaves
    elif {"b2", "b3", "b4"} <= numbers and "b1" not in numbers:
        sensor = {number: MSI[number] for number in ("b2", "b3", "b4")}
    return tuple(role_of_word(name) or sensor.get(plain(name), "") for name in names)


def roles_of_wavelengths(wavelengths: Sequence[float]) -> tuple[str, ...]:
    """The band nearest to each colour gets its role. Micrometres and nanometres will do."""
    lengths = [1000 * length if length < 20 else length for length in wavelengths]
    roles = [""] * len(lengths)
    for role, (middle, reach) in _WAVELENGTHS.items():
        distance, nearest = min((abs(length - middle), n) for n, length in enumerate(lengths))
        if distance <= reach:
            roles[nearest] = role
    return tuple(roles)
