"""Names of inputs: what GDAL opens, and what is safe to print."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from adraster.errors import AdrasterError

_REMOTE = re.compile(
    r"(?i)\b(?!file|zip|tar|gzip|vrt)[a-z][a-z0-9]+://|/vsi(curl|s3|gs|az|adls|oss|swift)"
)
_SECRETS = (
    (re.compile(r"/vsicurl\?[^\s'\"]*"), "/vsicurl"),
    (re.compile(r"(://)[^/\s]*@"), r"\1"),
    (re.compile(r"((?:://|/vsi)[^\s?]*)\?[^\s'\"]*"), r"\1"),
    (re.compile(r"(\.\w+)\?[^\s'\"]+"), r"\1"),  # GDAL also quotes a URL's last part alone
)
# The file inside GDAL's and rasterio's compound names.
_WRAPPED = (
    re.compile(r"(?i)(?:/vsi(?:zip|tar|7z|rar)/\{?|(?:zip|tar)(?:\+file)?://)(.+?\.(?:zip|tar|tgz|tar\.gz|7z|rar))(?=[/!}]|$)"),
    re.compile(r"(?:/vsigzip/|gzip://|file://|vrt://)([^?]+)"),
    re.compile(r'\w{2,}:(?:\d+:)?"([^"]+)"'),
    re.compile(r"\w{2,}:(?!//)(?:\d+:)?((?:[A-Za-z]:[\\/])?[^:]+)"),
)  # fmt: skip


def redact(text: str) -> str:
    """Text without the passwords and query strings of any URL in it."""
    for pattern, replacement in _SECRETS:
        text = pattern.sub(replacement, text)
    return text


def is_remote(path: str) -> bool:
    return bool(_REMOTE.search(path))


@dataclass(frozen=True)
class Location:
    """`path` opens from any working directory and may hold a secret; `name` never does."""

    path: str = field(repr=False)
    name: str
    file: Path | None  # the local file behind it, if there is one

    def same_file(self, other: "Location") -> bool:
        return (self.file or self.name) == (other.file or other.name)

    def explain(self, error: BaseException) -> str:
        """GDAL's first complaint, as a clause that is safe to print."""
        while error.__cause__ is not None:
            error = error.__cause__
        text = str(error).replace(self.path, self.name)
        if query := is_remote(self.path) and self.path.partition("?")[2]:
            text = text.replace(f"?{query}", "")
        return " ".join(redact(text).split()).rstrip(".")


def check_name(path: str) -> None:
    """GDAL takes only names in UTF-8."""
    if re.search(
        "[\udc80-\udcff]", shown := path if is_remote(path) else str(Path(path).absolute())
    ):
        name = os.fsencode(redact(shown)).decode(errors="replace")
        raise AdrasterError(f"The name {name} is not in UTF-8; rename it.")


def locate(source: str | os.PathLike[str]) -> Location:
    # pathlib drops a slash from a URL.
    text = re.sub(r"^((?:/vsicurl/)?(?:https?|ftp|s3|gs|az):/)(?!/)", r"\1/", os.fspath(source))
    check_name(text)
    if is_remote(text):
        inner = re.match(r"/vsicurl\?(?:.*&)?url=([^&]*)", text)
        name = unquote(inner[1]) if inner else text
        return Location(text, redact(name.partition("?")[0]), None)
    if not os.path.lexists(text):
        for pattern in _WRAPPED:
            if (found := pattern.match(text)) and os.path.lexists(found[1]):
                file = Path(found[1]).absolute()
                return Location(f"{text[: found.start(1)]}{file}{text[found.end(1) :]}", text, file)
        if re.match(r"/vsi|\w{2,}:|<", text):
            return Location(text, redact(text), None)
    file = Path(text).expanduser().absolute()
    return Location(str(file), text, file)
