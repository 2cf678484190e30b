"""The day on which an image was taken, from metadata or from a name."""

import re
from contextlib import suppress
from datetime import date, datetime
from pathlib import PurePath

_YEAR = r"((?:19|20)\d\d)"
_FORMS = (
    (re.compile(rf"(?<!\d){_YEAR}([-_.]?)(\d\d)\2(\d\d)(?=(?:\d{{4}}|\d{{6}})?(?!\d))"), "%Y%m%d"),
    # The day of the year, as NASA's products and AppEEARS write it.
    (re.compile(rf"(?:\.A?|doy){_YEAR}()(\d{{3}})()(?!\d)"), "%Y%j"),
)
# These makers put the day of processing after the day of the pass.
_PASS_FIRST = re.compile(r"S[12][A-D]_|L[COTEM]0\d_|OPERA_|M[OYC]D\d\d|HLS\.")


def days_in(text: str) -> list[date]:
    """The distinct days that a text holds with the year first."""
    days = []
    for pattern, form in _FORMS:
        for year, _, first, second in pattern.findall(text):
            with suppress(ValueError):
                days.append(datetime.strptime(year + first + second, form).date())
        if days:
            break
    return list(dict.fromkeys(days))


def day_of_text(text: str) -> date | None:
    """Of a time in metadata."""
    return next(iter(days_in(text)), None)


def days_of_name(name: str) -> list[date]:
    """Of a file's name, or else of one of its two nearest folders. Several leave it open."""
    for part in PurePath(name).parts[:-4:-1]:
        if days := days_in(part):
            return days[:1] if _PASS_FIRST.search(part) else days
    return []


def day_of_name(name: str) -> date | None:
    days = days_of_name(name)
    return days[0] if len(days) == 1 else None
