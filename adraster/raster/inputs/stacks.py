"""Several one-band rasters as one image, which is how Landsat and Sentinel-2 arrive."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import Location
from adraster.raster.inputs.source import Opened, listing
from adraster.raster.inputs.survey import holds_classes

MAX_FILES = 1000

_REASON = "as they seem to be quality, class or preview layers"
_NOT_RASTERS = {
    ".aux", ".gml", ".hdr", ".html", ".j2w", ".jgw", ".json", ".md5", ".msk", ".ovr", ".pgw",
    ".prj", ".qml", ".rpb", ".sta", ".tfw", ".txt", ".wld", ".xml",
}  # fmt: skip
_BAND = re.compile(r"(?i)(?<![a-z0-9])(?:b|band_?)\d{1,3}a?(?![a-z0-9])")
_QUALITY = re.compile(
    r"(?i)(?<![a-z])(?:b?qa|qc|quality|scl|class\w*|\w*mask|msk|cld(?:prb)?|snw(?:prb)?|clouds?"
    r"|udm|aot|wvp|tci|pvi|thumb\w*|[sv][az]a|angles?|truth|labels?)(?![a-z])"
)


def _natural(path: Path) -> list[int | str]:
    return [int(s) if n % 2 else s for n, s in enumerate(re.split(r"(\d+)", path.name.lower()))]


def matching_files(location: Location) -> list[Location]:
    """The rasters that a pattern matches, in natural order; none if it is not a pattern."""
    if location.file is None or location.file.exists() or not re.search(r"[*?[]", location.name):
        return []
    # Folders that exist under their very names are no patterns, whatever brackets they hold.
    path = Path(location.name).expanduser()
    folder = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = str(Path(glob.escape(str(folder)), path.relative_to(folder)))
    found = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    paths = [path for path in found if path.is_file() and path.suffix.lower() not in _NOT_RASTERS]
    if not 0 < len(paths) <= MAX_FILES:
        raise AdrasterError(
            f"{location.name} matches {len(paths) or 'no'} raster files; "
            "give a pattern that matches one file for each band."
        )
    return [Location(str(p.absolute()), str(p), p.absolute()) for p in sorted(paths, key=_natural)]


def combine_files(pattern: str, parts: list[Opened]) -> Opened:
    if len(parts) == 1:
        parts[0].notes.insert(0, f"{pattern} matched only {parts[0].name}.")
        return parts[0]
    names = _short_names([Path(part.name) for part in parts])
    if all(_is_colour(part) for part in parts):
        raise AdrasterError(
            f"{pattern} matches {len(parts)} files of several bands each; "
            "name one of them, or build a VRT if they are tiles of a mosaic."
        )
    opened = combine(pattern, parts, names)
    kept = [name for n, name in enumerate(opened.band_names) if n not in opened.unwanted[_REASON]]
    bands = [re.sub(r"(?<!\d)0+", "", name.upper()) for name in kept]
    if len(set(bands)) < len(bands):
        raise AdrasterError(
            f"{pattern} matches the same band more than once ({listing(kept)}); "
            "narrow it to one date and one resolution of each band."
        )
    matched = listing([Path(part.name).name for part in parts])
    opened.notes.insert(0, f"{pattern} matched {len(parts)} files: {matched}.")
    return opened


def combine(name: str, parts: Sequence[Opened], names: Sequence[str]) -> Opened:
    """Stack one-band rasters. Those that are not imagery go last, so that they shift no number."""
    numbered = [bool(_BAND.fullmatch(label)) for label in names]
    other = [
        _is_colour(part) or is_quality_name(label) or (sum(numbered) > 1 and not is_band)
        for part, label, is_band in zip(parts, names, numbered, strict=True)
    ]
    # Where the names say nothing, the values decide.
    unnamed = [n for n in range(len(parts)) if not (other[n] or numbered[n])]
    classes = [n for n in unnamed if holds_classes(parts[n].sources[0])]
    if len(classes) < other.count(False):
        other = [flag or n in classes for n, flag in enumerate(other)]

    opened = Opened(name, [], unwanted={_REASON: []})
    for n in sorted(range(len(parts)), key=other.__getitem__):
        source = parts[n].sources[0]
        if source.palette is not None:  # a band shown through a colour ramp
            source = replace(source, palette=None, band_names=source.band_names[:1])
        if other[n]:
            opened.unwanted[_REASON].append(opened.count)
        opened.sources.append(replace(source.select([0]), band_names=(names[n],)))
        opened.files += parts[n].files
        opened.versions += parts[n].versions
    return opened


def is_quality_name(name: str) -> bool:
    return bool(_QUALITY.search(name))


def _is_colour(part: Opened) -> bool:
    return part.count > 1 and part.sources[0].palette is None


def _short_names(paths: list[Path]) -> list[str]:
    """B04 for a file that names its band; otherwise the words that tell it from the others."""
    words = [re.split(r"[_\-. ]", path.stem) for path in paths]
    shared = len(os.path.commonprefix(words))  # noqa: RUF071
    all_numbered = all(_BAND.search(path.stem) for path in paths)
    names = []
    for path, own in zip(paths, words, strict=True):
        distinct = "_".join(own[shared:]) or path.stem
        bands = _BAND.findall(path.stem if all_numbered else distinct)
        names.append(bands[-1] if bands and not is_quality_name(distinct) else distinct)
    return names
