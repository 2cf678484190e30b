"""Examples: points and polygons that an analyst marked as wanted or not."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from adraster.errors import AdrasterError
from adraster.raster.areas.polygons import PolygonArea, in_pixels
from adraster.raster.grid import Grid
from adraster.raster.inputs.vectors import Features

MAX_MARKS = 10_000
_WORDS = dict.fromkeys(("yes", "y", "1", "1.0", "true", "t"), "yes")
_WORDS |= dict.fromkeys(("no", "n", "0", "0.0", "false", "f"), "no")
_WORDS |= dict.fromkeys(("", "none", "nan", "<na>"), "")
# A point or a line stands for the pixels within this many of it.
_REACH = {"yes": 1, "no": 2}
_NAMED = 8


@dataclass(frozen=True)
class Marks:
    """One entry for each feature that has a verdict."""

    name: str
    ids: np.ndarray
    verdicts: np.ndarray
    # Polygons in the grid's columns and rows; empty for one that cannot be placed.
    shapes: np.ndarray

    def take(self, kept: np.ndarray) -> "Marks":
        return replace(
            self, ids=self.ids[kept], verdicts=self.verdicts[kept], shapes=self.shapes[kept]
        )

    def area(self, *verdicts: str) -> PolygonArea:
        polygons = shapely.get_parts(self.shapes[np.isin(self.verdicts, verdicts)])
        shapely.prepare(polygons)
        return PolygonArea(shapely.STRtree(polygons))


def features_named(ids: Iterable[Any]) -> str:
    """Such as "features 3, 7"."""
    ids = list(map(str, ids))
    more = f" and {len(ids) - _NAMED:,} more" * (len(ids) > _NAMED)
    return f"feature{'s' * (len(ids) > 1)} {', '.join(ids[:_NAMED])}{more}"


def typed_verdicts(features: Features) -> list[str] | None:
    """As they were typed, or None if the file has no such column."""
    columns = (c for name, c in features.columns.items() if name.strip().lower() == "verdict")
    return next(([str(value).strip() for value in column] for column in columns), None)


def marks_of(features: Features, grid: Grid, reference: str) -> Marks:
    typed = typed_verdicts(features) or ["yes"] * len(features.ids)
    verdicts = np.array([_WORDS.get(text.lower(), "?") for text in typed], object)
    if len(odd := np.flatnonzero(verdicts == "?")):
        named = features_named(f"{features.ids[n]} ({typed[n][:20]!r})" for n in odd)
        raise AdrasterError(
            f"Cannot read the verdict of {named} of {features.name}; "
            "write yes or no, or leave it empty."
        )
    if np.count_nonzero(given := verdicts != "") > MAX_MARKS:
        raise AdrasterError(f"{features.name} has over {MAX_MARKS:,} verdicts, which is the limit.")
    shapes = in_pixels(features.shapes[given], features, grid, reference)
    polygons = [_covered(s, _REACH[v]) for s, v in zip(shapes, verdicts[given], strict=True)]
    return Marks(features.name, features.ids[given], verdicts[given], np.array(polygons, object))


def _covered(shape: Any, reach: int) -> Any:
    """The ground that a shape stands for. It holds a pixel's centre, however small the shape."""
    polygons = []
    for part in shapely.get_parts(shapely.get_parts(shapely.make_valid(shape))):
        if part.is_empty:
            continue
        if part.area < 0.99 or not shapely.intersects_xy(part, *_middle(part)):
            # A sliver holds no pixel for certain.
            core = shapely.Point(_middle(part)) if part.length < 4 else part
            part = core.buffer(reach + 0.5, cap_style="square", join_style="mitre")
        polygons.append(part)
    return shapely.union_all(polygons) if polygons else shapely.Polygon()


def _middle(part: Any) -> np.ndarray:
    """The centre of a pixel on the shape."""
    return np.floor(shapely.get_coordinates(part.point_on_surface())[0]) + 0.5
