"""The files of a folder, an archive or a pattern."""

import glob
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import Location, check_name

MAX_ENTRIES = 200_000
_TARS = (".tar", ".tgz", ".tar.gz")
_NOT_RASTERS = {
    ".aux", ".cpg", ".csv", ".dbf", ".geojson", ".gml", ".hdr", ".html", ".j2w", ".jgw", ".json",
    ".md", ".md5", ".msk", ".ovr", ".pgw", ".prj", ".qml", ".rpb", ".safe", ".shp", ".shx", ".sta",
    ".tfw", ".txt", ".wld", ".xml", ".xsd",
}  # fmt: skip
_BROKEN = (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error)


@dataclass(frozen=True)
class Member:
    """A file. Its path goes on through any archive, so that it shows all the names around it."""

    path: PurePosixPath
    location: Location
    read: Callable[[], bytes]
    # Whether the user named it, or it only lies beside one that they did.
    picked: bool = True

    @property
    def name(self) -> str:
        return self.path.name

    def content(self) -> bytes:
        try:
            return self.read()
        except _BROKEN as error:
            raise _damaged(self.location, error) from None


def _damaged(location: Location, error: Exception) -> AdrasterError:
    remedy = "your access to it" if isinstance(error, PermissionError) else "that it is whole"
    return AdrasterError(f"Cannot read {location.name} ({error}); check {remedy}.")


def natural(name: object) -> list[int | str]:
    """A key that sorts B2, B8, B8A, B11."""
    return [int(s) if n % 2 else s for n, s in enumerate(re.split(r"(\d+)", str(name).lower()))]


def may_be_raster(name: str) -> bool:
    return Path(name).suffix.lower() not in _NOT_RASTERS


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TARS)) and path.is_file()


def on_disk(path: Path, picked: bool = True) -> Member:
    if picked and may_be_raster(path.name):
        check_name(str(path))
    file = path.absolute()
    location = Location(str(file), str(path), file)
    return Member(PurePosixPath(file.as_posix()), location, file.read_bytes, picked)


def members_of(path: Path) -> list[Member]:
    """Of a folder at any depth, or of an archive."""
    found = _in_archive(path) if is_archive(path) else map(on_disk, _walk(path))
    return _ordered(path, found)


def beside(files: list[Path]) -> list[Member]:
    """These files, picked, among the others of their folders or of the SAFE that they lie in."""
    others: set[Path] = set()
    for folder in {file.parent for file in files}:
        safe = [p for p in (folder, *folder.absolute().parents) if p.suffix.upper() == ".SAFE"]
        others.update(_walk(safe[0]) if safe else folder.iterdir())
    members = {m.path: m for m in (on_disk(file, picked=False) for file in others)}
    members |= {m.path: m for m in map(on_disk, files)}
    return _ordered(files[0].parent, members.values())


def _ordered(path: Path, members: Iterable[Member]) -> list[Member]:
    found = list(islice(members, MAX_ENTRIES + 1))
    if len(found) > MAX_ENTRIES:
        raise AdrasterError(
            f"{path} holds over {MAX_ENTRIES:,} files; give the product's own folder."
        )
    # macOS leaves a hidden twin of each file in archives and on shared disks.
    return sorted((m for m in found if not m.name.startswith(".")), key=lambda m: natural(m.path))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names)


def _in_archive(path: Path) -> Iterator[Member]:
    whole, zipped = on_disk(path), path.suffix.lower() == ".zip"
    try:
        if zipped:
            with zipfile.ZipFile(path) as archive:
                names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        else:
            with tarfile.open(path) as tape:
                names = [entry.name for entry in tape if entry.isfile()]
    except _BROKEN as error:
        raise _damaged(whole.location, error) from None

    def read(name: str) -> bytes:
        if zipped:
            with zipfile.ZipFile(path) as archive:
                return archive.read(name)
        with tarfile.open(path) as tape:
            content = tape.extractfile(name)
            return content.read() if content else b""

    for name in names:
        inner = PurePosixPath(name.lstrip("/"))
        address = f"/vsi{'zip' if zipped else 'tar'}/{whole.location.path}/{inner}"
        location = replace(whole.location, path=address, name=f"{path}/{inner}")
        yield Member(whole.path / inner, location, lambda name=name: read(name))  # type: ignore[misc]


def matching(location: Location) -> list[Path] | None:
    """What a pattern matches, in natural order; None if it is not a pattern."""
    if location.file is None or location.file.exists() or not re.search(r"[*?[]", location.name):
        return None
    # Folders that exist under their very names are no patterns, whatever brackets they hold.
    path = Path(location.name).expanduser()
    folder = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = str(Path(glob.escape(str(folder)), path.relative_to(folder)))
    found = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    return sorted(found, key=lambda match: (natural(match.name), match))
