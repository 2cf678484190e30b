"""Several rasters as one image: the bands of a stack, the tiles of a mosaic, or both."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from adraster.errors import AdrasterError
from adraster.raster.inputs.bands import NOT_IMAGERY_REASON
from adraster.raster.inputs.quality import LEGENDS, bands_needed, known_mask
from adraster.raster.inputs.source import Opened, Quality, listing
from adraster.raster.inputs.survey import holds_classes
from adraster.raster.placement import footprint

MAX_FILES = 1000

_BAND = re.compile(r"(?i)(?<![a-z0-9])(?:b|band_?)\d{1,3}a?(?![a-z0-9])")
_QUALITY = re.compile(
    r"(?i)(?<![a-z])(?:b?qa|qc|quality|scl|class\w*|\w*mask|msk|cld(?:prb)?|snw(?:prb)?|clouds?"
    r"|udm|aot|wvp|tci|pvi|thumb\w*|[sv][az]a|angles?|truth|labels?)(?![a-z])"
)


def combine_files(pattern: str, parts: list[Opened]) -> list[Opened]:
    """The tiles of the image, which are mostly one."""
    if len(parts) == 1:
        parts[0].notes.insert(0, f"{pattern} matched only {parts[0].name}.")
        return parts
    tiles = [_stack(pattern, group) for group in _side_by_side(parts)]
    matched = listing([Path(part.name).name for part in parts])
    tiles[0].notes.insert(0, f"{pattern} matched {len(parts)} files: {matched}.")
    return tiles


def _side_by_side(parts: list[Opened]) -> list[list[Opened]]:
    """Groups of files that mostly cover the same ground."""
    grids = [part.sources[0].grid for part in parts]
    if not all(grid.georeferenced for grid in grids):
        return [parts]
    boxes = [footprint(grid, grids[0]) for grid in grids]
    groups: dict[int, list[Opened]] = {}
    for n, (part, box) in enumerate(zip(parts, boxes, strict=True)):
        shared = ((m, box.intersection(boxes[m])) for m in groups)
        same = (m for m, both in shared if both and 2 * both.size > min(box.size, boxes[m].size))
        groups.setdefault(next(same, n), []).append(part)
    return list(groups.values())


def _stack(pattern: str, parts: list[Opened]) -> Opened:
    images = [part for part in parts if not known_mask(part.name)]
    if len(images) == 1 and (len(parts) == 1 or _is_colour(images[0])):
        opened = replace(images[0], name=pattern)
    elif all(_is_colour(part) for part in images) and images:
        raise AdrasterError(
            f"{pattern} matches {len(images)} files of several bands each that cover the same "
            f"ground; name one of them, such as '{images[0].name}'."
        )
    else:
        opened = combine(pattern, parts, _short_names([Path(part.name) for part in parts]))
        others = opened.unwanted[NOT_IMAGERY_REASON]
        kept = [name for n, name in enumerate(opened.band_names) if n not in others]
        if len({re.sub(r"(?<!\d)0+", "", name.upper()) for name in kept}) < len(kept):
            raise AdrasterError(
                f"{pattern} matches the same band more than once ({listing(kept)}); "
                "narrow it to one date and one resolution of each band."
            )
    for part in parts:
        name, source = known_mask(part.name), part.sources[0].as_classes()
        if name and source.count >= bands_needed(LEGENDS[name]):
            opened.quality.append(Quality(name, source, LEGENDS[name]))
            opened.rests_on(part)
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

    opened = Opened(name, [], day=parts[0].day, unwanted={NOT_IMAGERY_REASON: []})
    for n in sorted(range(len(parts)), key=other.__getitem__):
        source = parts[n].sources[0]
        if source.palette is not None:  # a band shown through a colour ramp
            source = source.as_classes()
        if other[n]:
            opened.unwanted[NOT_IMAGERY_REASON].append(opened.count)
        opened.sources.append(replace(source.select([0]), band_names=(names[n],)))
        opened.rests_on(parts[n])
    return opened


def is_quality_name(name: str) -> bool:
    return bool(_QUALITY.search(name) or known_mask(name))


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
