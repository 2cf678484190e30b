"""The kinds of option, and turning what a user gave into a checked value."""

import math
import operator
from dataclasses import dataclass
from datetime import date
from typing import Any

from adraster.errors import AdrasterError


@dataclass(frozen=True)
class Spec:
    """How an option is shown and checked.

    kind is one of: choice, integer, number, flag, text, bands, numbers, words (several choices),
    date, dates, extent, area (a raster or polygons), areas (several), marks (features with
    verdicts), model (a file to read) and output (a file to write).
    """

    kind: str
    help: str
    commands: tuple[str, ...] = ("change", "tiles", "series", "compare")
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] = (-math.inf, math.inf)
    suffixes: tuple[str, ...] = ()
    # A saved model fixes the options that shape the fit.
    shapes_fit: bool = False


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(name: str, spec: Spec, value: Any) -> Any:
    try:
        return _converted(spec, value)
    except (TypeError, ValueError):
        low, high = (f"{limit:.12g}" for limit in spec.limits)
        wanted = {
            "choice": f"one of {', '.join(spec.choices)}",
            "integer": f"a whole number from {low} to {high}",
            "number": f"a number from {low} to {high}",
            "bands": "band numbers or names with commas between, such as 2,3,4 or 1-6",
            "numbers": "numbers with commas between",
            "words": f"some of {', '.join(spec.choices)}, with commas between",
            "date": "a day as YYYY-MM-DD",
            "dates": "days as YYYY-MM-DD, with commas between",
            "extent": "LEFT,BOTTOM,RIGHT,TOP, with left below right and bottom below top",
            "flag": "true or false",
        }[spec.kind]
        raise AdrasterError(f"{flag(name)} must be {wanted}, not {value!r}.") from None


def _converted(spec: Spec, value: Any) -> Any:
    match spec.kind:
        case "choice":
            acceptable = value in spec.choices
        case "flag":
            acceptable = value in (True, False)
            value = bool(value)
        case "integer" | "number":
            whole = int if isinstance(value, str) else operator.index
            value = whole(value) if spec.kind == "integer" else float(value)
            acceptable = spec.limits[0] <= value <= spec.limits[1]
        case "bands":
            value = tuple(band for item in _items(value) for band in _bands(item))
            acceptable = bool(value)
        case "numbers":
            return tuple(map(float, _items(value)))
        case "words":
            value = tuple(str(item).lower() for item in _items(value))
            acceptable = set(value) <= set(spec.choices) and (len(value) < 2 or "none" not in value)
        case "date":
            return _day(value)
        case "dates":
            return tuple(map(_day, _items(value)))
        case "extent":
            value = left, bottom, right, top = tuple(map(float, _items(value)))
            acceptable = -math.inf < left < right < math.inf and -math.inf < bottom < top < math.inf
        case "areas":
            return tuple(value) if isinstance(value, list | tuple) else (value,)
        case _:
            return value
    if not acceptable:
        raise ValueError(value)
    return value


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return list(value) if hasattr(value, "__iter__") else [value]


def _day(value: Any) -> date:
    """Of text, or of any library's kind of time."""
    return date.fromisoformat(str(value)[:10])


def _bands(item: Any) -> list[int | str]:
    if not isinstance(item, str):
        return [operator.index(item)]
    first, dash, last = item.partition("-")
    if not (first.isdecimal() and (last.isdecimal() or not dash)):
        return [item]
    if not int(first) <= int(last or first) < 10**6:
        raise ValueError(item)
    return list(range(int(first), int(last or first) + 1))
