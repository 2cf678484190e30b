"""Measuring how far the later image lies off the earlier one, and putting it right."""

import math
from itertools import product

import numpy as np

from adraster.pipeline.progress import ALIGNING, Progress
from adraster.pipeline.workers.base import Workers
from adraster.raster.grid import Box
from adraster.raster.offsets import Offsets
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene
from adraster.scoring.change.matching import Match, match
from adraster.scoring.change.offset_field import NEGLIGIBLE, OffsetField, fit_offsets

# Windows have this many pixels a side, or four times the offset that is searched for.
_WINDOW = 160
# A shorter search costs as much, and has too few other offsets to judge a match against.
_LEAST_REACH = 36
# A first look of this many windows settles most pairs. Offsets that vary get a closer one.
_FEW, _SOME, _MANY = 16, 36, 256
_LARGE_PIXELS = 4_000_000
_SPACING = 96
# Windows keep inside such squares, so that each touches few stored tiles.
_TILE = 512


def registered(scene: Scene, limit: int, workers: Workers, progress: Progress) -> Scene:
    """The scene with an offset of up to `limit` pixels corrected, and a note of what was found."""
    if not limit:
        return scene
    field, offsets = measured(scene, limit, workers, progress)
    if offsets and field:
        moved, onto = scene.images[-1].name, scene.images[0].name
        return scene.corrected(offsets).with_notes(
            f"{moved} was moved onto {onto}: it lay {_described(field)}."
        )
    if field and field.negligible:
        within = math.ceil(10 * (field.largest + field.error)) / 10
        return scene.with_notes(f"The dates line up to within {within} pixels.")
    return scene.with_notes(
        "No offset between the dates could be measured with confidence, so none was corrected."
    )


def measured(
    scene: Scene, limit: int, workers: Workers, progress: Progress, first: int = 0
) -> tuple[OffsetField | None, Offsets | None]:
    """What was found, and the offsets if they are worth correcting. `first` windows begin it."""
    reach, whole = max(limit, _LEAST_REACH), scene.uncropped().revisited()
    side = max(_WINDOW, 4 * reach)
    # Small bounds borrow their surroundings.
    spare = max(0, 3 * side - min(scene.crop.shape)) // 2
    region = scene.crop.grown(spare).intersection(scene.whole.box) or scene.crop

    def look(count: int) -> OffsetField | None:
        boxes = _windows(region, side, count)
        found = workers.map((whole.map(_match, box, reach) for box in boxes), whole.boxes_together)
        places, matches, usable = [], [], 0
        for done, (box, (has_ground, matched)) in enumerate(zip(boxes, found, strict=True)):
            progress(ALIGNING, done / len(boxes))
            usable += has_ground
            if matched:
                places.append(
                    (
                        (box.top + box.bottom) / 2 - region.top,
                        (box.left + box.right) / 2 - region.left,
                    )
                )
                matches.append(matched)
        # A lone match among many windows may be chance.
        enough = matches and len(matches) >= min(3, usable / 4)
        return fit_offsets(np.array(places), matches, region.shape, side) if enough else None

    first = first or (_FEW if math.prod(region.shape) < _LARGE_PIXELS else _SOME)
    field = look(first)
    settled = field and (field.negligible or (not field.varies and field.error < NEGLIGIBLE))
    most = _MANY if field else 2 * first
    if not settled and len(_windows(region, side, most)) > len(_windows(region, side, first)):
        field = look(most)
    worthwhile = field and field.certain and not field.negligible
    return field, Offsets(region, field.nodes) if field and worthwhile else None


def _match(patch: Patch, reach: int) -> tuple[bool, Match | None]:
    before, after = patch.images
    return bool(patch.valid.mean() > 0.25), match(before, after, patch.valid, reach)


def _windows(region: Box, side: int, count: int) -> list[Box]:
    """A lattice of about `count` windows that reaches the region's edges."""
    height, width = region.shape
    rows = int(np.clip(round(math.sqrt(count * height / width)), 1, count))

    def starts(part: slice, wanted: int) -> list[int]:
        play = max(0, part.stop - part.start - side)
        wanted = min(wanted, 1 + math.ceil(play / _SPACING))
        found = (
            part.start + np.linspace(0, play, wanted).astype(int)
            if wanted > 1
            else np.array([part.start + play // 2])
        )
        if play > wanted * _TILE and side < _TILE:
            found -= np.maximum(found % _TILE + side - _TILE, 0)
        return np.maximum(found, part.start).tolist()

    corners = product(*map(starts, region.slices, (rows, max(1, count // rows))))
    return [
        Box(top, left, min(top + side, region.bottom), min(left + side, region.right))
        for top, left in corners
    ]


def _described(field: OffsetField) -> str:
    """Such as "0.5 pixels too low and 1.2 too far left"."""
    down, right = field.nodes.mean(axis=(1, 2))
    text = (
        f"{abs(down):.1f} pixels too {'high' if down < 0 else 'low'} "
        f"and {abs(right):.1f} too far {'left' if right < 0 else 'right'}"
    )
    return f"{text} on average, and up to {field.largest:.1f} off" if field.varies else text
