"""Outputs that appear whole or not at all.

Work for `NAME` goes on in a folder `.NAME.partial-PID-XXXXXXXX` beside it. A run that was killed
leaves that folder behind; it is safe to delete, and the next run to the same output does so.
"""

import errno
import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import HANDLES
from adraster.raster.gdal.locations import check_name, is_remote, locate

PathLike = str | os.PathLike[str]

_SIDECARS = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr", "-wal", "-shm", "-journal")
# These replace the suffix, so they may belong to a namesake with another one.
_TIFF_SIDECARS = (".tfw", ".tifw", ".rpb", ".RPB", "_rpc.txt", "_RPC.TXT")
_IMAGES = (".tif", ".tiff", ".TIF", ".TIFF", ".jp2", ".JP2", ".ntf", ".NTF")
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_error(path: PathLike, error: OSError) -> AdrasterError:
    remedy = "free some space" if error.errno in _DISK_FULL else "check the folder's permissions"
    return AdrasterError(f"Cannot write {path} ({error.strerror}); {remedy} or write elsewhere.")


def _target(path: PathLike) -> Path:
    """The file that is replaced: a link to an older result stays a link."""
    return Path(os.path.realpath(Path(path).expanduser()))


def _identity(path: Path) -> tuple[int, int] | Path:
    try:
        status = path.stat()
    except OSError:
        return _target(path)
    return (status.st_dev, status.st_ino) if status.st_ino else _target(path)


def _check_not_open(path: PathLike, target: Path) -> None:
    """Windows renames no file that a program has open, not even to its own name."""
    try:
        target.rename(target)
    except PermissionError:
        raise _locked(path) from None


def _locked(path: PathLike) -> AdrasterError:
    return AdrasterError(
        f"{path} is open in another program; close it there, or give the output another name."
    )


def _prefix(target: Path) -> str:
    name = os.fsencode(target.name)
    short = target.name if len(name) <= 200 else hashlib.sha256(name).hexdigest()
    return f".{short}.partial-"


class Outputs:
    """Checks the paths on entry, and moves the finished files into place on a clean exit."""

    def __init__(
        self, paths: Sequence[PathLike], *, inputs: Sequence[Path], overwrite: bool
    ) -> None:
        self._paths, self._overwrite = list(paths), overwrite
        self._inputs = {_identity(Path(path)) for path in inputs}
        self._folders: dict[Path, Path] = {}
        self._reserved: dict[Path, int] = {}

    def __enter__(self) -> "Outputs":
        try:
            for path in self._paths:
                self._claim(path)
        except BaseException:
            self._clean_up()
            raise
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._publish()
            elif isinstance(error, OSError) and error.errno in _DISK_FULL:
                raise write_error(" or ".join(map(str, self._paths)), error) from None
        finally:
            self._clean_up()

    def staged(self, path: PathLike) -> Path:
        """Where to write what will become `path`."""
        return self._folders[_target(path)] / Path(path).name

    def require_space(self, path: PathLike, nbytes: int) -> None:
        """Refuse unless `nbytes` fit beside what other outputs are still to write there."""
        target = _target(path)
        self._reserved[target] = nbytes
        device = target.parent.stat().st_dev
        needed = sum(
            max(0, size - self._written(other))
            for other, size in self._reserved.items()
            if other.parent.stat().st_dev == device
        )
        if needed > (free := shutil.disk_usage(target.parent).free):
            raise AdrasterError(
                f"Writing {path} may take {needed / 1e6:,.0f} MB and its disk has "
                f"{free / 1e6:,.0f} MB free; make room, write elsewhere, or narrow --bounds."
            )

    def _written(self, target: Path) -> int:
        return sum(file.stat().st_size for file in self._folders[target].iterdir())

    def _claim(self, path: PathLike) -> None:
        if is_remote(text := os.fspath(path)) or text.startswith("/vsi"):
            name = locate(text).name
            raise AdrasterError(f"Cannot write to {name}; write a local file and upload it.")
        check_name(text)
        try:
            target = _target(path)
            self._check(path, target)
            self._sweep(target)
            prefix = f"{_prefix(target)}{os.getpid()}-"
            self._folders[target] = Path(tempfile.mkdtemp(prefix=prefix, dir=target.parent))
            # Windows objects to a name only once a file is given it.
            self.staged(path).touch()
            self.staged(path).unlink()
        except OSError as error:
            raise write_error(path, error) from None

    def _check(self, path: PathLike, target: Path) -> None:
        if _identity(target) in self._inputs:
            raise AdrasterError(f"{path} is an input of this job; give the output another name.")
        if _identity(target) in map(_identity, self._folders):
            raise AdrasterError(f"{path} is named for two outputs; give each its own name.")
        if not target.parent.is_dir():
            raise AdrasterError(f"The folder of {path} does not exist; create it first.")
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise AdrasterError(f"{path} is a folder; give the name of a file.")
        if target.exists():
            if not target.is_file():
                raise AdrasterError(f"{path} is not an ordinary file; give the name of one.")
            if not self._overwrite:
                raise AdrasterError(f"{path} already exists; use --overwrite to replace it.")
            if not os.access(target, os.W_OK):
                raise AdrasterError(f"{path} is read-only; make it writable or use another name.")
            HANDLES.close()
            _check_not_open(path, target)

    @staticmethod
    def _sweep(target: Path) -> None:
        import psutil

        prefix = _prefix(target)
        for folder in target.parent.glob(f"{glob.escape(prefix)}*-*"):
            owner = folder.name.removeprefix(prefix).partition("-")[0]
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                shutil.rmtree(folder, ignore_errors=True)

    def _publish(self) -> None:
        # Everything that can fail slowly comes before the first rename.
        try:
            for path in self._paths:
                with self.staged(path).open("r+b") as file:
                    os.fsync(file.fileno())
                if _target(path).exists() and not self._overwrite:
                    raise AdrasterError(
                        f"{path} appeared while this job ran; use --overwrite to replace it."
                    )
        except OSError as error:
            raise write_error(path, error) from None
        HANDLES.close()  # Windows does not rename an open file
        self._swap()

    def _swap(self) -> None:
        """All of the results take their places, or none does."""
        moves: list[tuple[PathLike, Path, Path]] = []
        for path in self._paths:
            target, staged = _target(path), self.staged(path)
            stale = {file for name in {Path(path), target} for file in self._sidecars(name)}
            # With a single output nothing is left to undo, and the name never stands empty.
            older = [target] * (target.exists() and len(self._paths) > 1) + sorted(stale)
            moves += [(path, file, staged.with_name(f".older-{n}")) for n, file in enumerate(older)]
        moves += [(path, self.staged(path), _target(path)) for path in self._paths]
        done: list[tuple[Path, Path]] = []
        try:
            for path, source, destination in moves:  # noqa: B007
                source.replace(destination)
                done.append((destination, source))
        except BaseException as error:
            for destination, source in reversed(done):
                destination.replace(source)
            if isinstance(error, PermissionError) and os.name == "nt":
                raise _locked(path) from None
            raise write_error(path, error) if isinstance(error, OSError) else error from None

    def _sidecars(self, target: Path) -> list[Path]:
        found = [target.with_name(target.name + end) for end in _SIDECARS]
        if target.suffix.lower() in (".tif", ".tiff") and target.exists():
            others = [target.with_name(target.stem + end) for end in _TIFF_SIDECARS]
            namesakes = set(target.parent.glob(f"{glob.escape(target.stem)}.*"))
            if not {p for p in namesakes - {target, *found, *others} if p.suffix in _IMAGES}:
                found += others
        kept = self._inputs | set(map(_identity, self._folders))
        return [path for path in found if os.path.lexists(path) and _identity(path) not in kept]

    def _clean_up(self) -> None:
        for folder in self._folders.values():
            shutil.rmtree(folder, ignore_errors=True)
