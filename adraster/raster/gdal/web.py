"""Asking a web server what rasterio does not pass on."""

import urllib.request
from http.client import HTTPException, IncompleteRead
from typing import NamedTuple
from urllib.error import HTTPError

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import Location

_TIMEOUT_SECONDS = 20
_FAILURES = (OSError, HTTPException, ValueError)


class Answer(NamedTuple):
    # 0 if there was none.
    status: int = 0
    problem: str = ""
    etag: str = ""


def address(path: str) -> str:
    """The URL behind a path, or nothing where only GDAL can sign in."""
    url = path.removeprefix("/vsicurl/")
    return url if url.startswith(("http://", "https://")) else ""


def answer(path: str, start: int = 0, length: int = 1) -> Answer:
    """To a request for these bytes. A signed URL may allow GET but not HEAD."""
    if not (url := address(path)):
        return Answer()
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-{start + length - 1}"})
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            if response.status == 206:
                response.read()
            return Answer(response.status, "", response.headers.get("ETag", "").removeprefix("W/"))
    except HTTPError as error:
        return Answer(error.code, f"HTTP status {error.code}, {error.reason}")
    except IncompleteRead:
        return Answer(206, "HTTP status 206, but the response was cut short")
    except _FAILURES:
        return Answer(0, "the server does not answer")


def fetch(location: Location) -> bytes:
    """A small document."""
    try:
        with urllib.request.urlopen(location.path, timeout=_TIMEOUT_SECONDS) as response:
            return bytes(response.read())
    except _FAILURES as error:
        reason = location.explain(error)
    raise AdrasterError(
        f"Cannot fetch {location.name} ({reason}); check the address and your access to it."
    )
