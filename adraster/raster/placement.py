"""Where the pixels of one grid fall on another. No pixels are read here."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer

from adraster.errors import AdrasterError
from adraster.kernels.resample import LATTICE
from adraster.raster.grid import Box, Grid, apply
from adraster.raster.offsets import Glide, Offsets

SAME_PIXEL = 1e-3  # grids that agree to this share of a pixel everywhere are one grid
# An offset this close to whole pixels is not worth resampling for.
_NEARLY_WHOLE = 0.05

Points = tuple[np.ndarray, np.ndarray]


def map_crs(grid: Grid) -> CRS | None:
    return grid.gcp_crs if grid.gcps else grid.crs


def to_map(grid: Grid, cols: np.ndarray, rows: np.ndarray) -> Points:
    if not grid.gcps:
        return apply(grid.transform, cols, rows)
    with GCPTransformer(grid.rasterio_gcps, tps=True) as transformer:
        x, y = transformer.xy(rows, cols, offset="ul")
    return np.asarray(x), np.asarray(y)


def to_pixels(grid: Grid, x: np.ndarray, y: np.ndarray, crs: CRS | None, wrap: bool) -> Points:
    """Columns and rows of map points; NaN where the grid's CRS cannot show them."""
    own = map_crs(grid)
    if crs and own and crs != own:
        x, y = reproject_points(crs, own, x, y)
    if own and own.is_geographic and wrap:
        # Longitudes may run from 0 to 360, or across 180.
        centre = grid.gcps[0].x if grid.gcps else apply(grid.transform, grid.width / 2, 0)[0]
        x = x - 360 * np.round((x - centre) / 360)
    if not grid.gcps:
        return apply(~grid.transform, x, y)
    with GCPTransformer(grid.rasterio_gcps, tps=True) as transformer:
        rows, cols = transformer.rowcol(x, y, op=np.positive)
    return np.asarray(cols), np.asarray(rows)


def reproject_points(source: CRS, target: CRS, x: np.ndarray, y: np.ndarray) -> Points:
    """NaN for a point outside a projection's domain."""
    points = np.array(_transformer(source.to_wkt(), target.to_wkt()).transform(x, y))
    points[~np.isfinite(points)] = np.nan
    return points[0], points[1]


@lru_cache(16)
def _transformer(source: str, target: str) -> Any:
    import pyproj

    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise AdrasterError(
            "No transformation is known between the coordinate systems of the inputs; "
            "give them the same one."
        ) from None


def _between(first: Grid, second: Grid, cols: np.ndarray, rows: np.ndarray) -> Points:
    x, y = to_map(first, cols.ravel(), rows.ravel())
    u, v = to_pixels(second, x, y, map_crs(first), wrap=True)
    return u.reshape(cols.shape), v.reshape(cols.shape)


def spread(box: Box, count: int) -> Points:
    cols, rows = np.meshgrid(
        np.linspace(box.left, box.right, count), np.linspace(box.top, box.bottom, count)
    )
    return cols, rows


def enclosing(cols: np.ndarray, rows: np.ndarray, margin: float = 0.0) -> Box | None:
    known = np.isfinite(cols) & np.isfinite(rows)
    if not known.any():
        return None
    cols, rows = cols[known], rows[known]
    return Box(
        math.floor(rows.min() - margin),
        math.floor(cols.min() - margin),
        math.ceil(rows.max() + margin),
        math.ceil(cols.max() + margin),
    )


@dataclass(frozen=True)
class Shift:
    """The source has the target's pixels, this many rows and columns further on."""

    rows: int = 0
    cols: int = 0

    def window(self, box: Box) -> Box | None:
        return box.moved(self.rows, self.cols)


@dataclass(frozen=True)
class Warp:
    """The source has other pixels. One target pixel spans `scale` of its (rows, columns)."""

    target: Grid
    source: Grid
    scale: tuple[float, float]
    offsets: Offsets | None = None

    @property
    def tear(self) -> float:
        """Neighbouring nodes further apart lie on either side of a seam, like the antimeridian."""
        far = 50 * LATTICE * max(self.scale)
        if self.source.crs and self.source.crs.is_geographic:
            return min(far, 180 / abs(self.source.transform.determinant) ** 0.5)
        return far

    def nodes(self, box: Box) -> tuple[Box, np.ndarray, np.ndarray]:
        """Source columns and rows of the pixel centres on a lattice around `box`.

        The lattice is fixed to the grid, so a pixel gets the same position from every box.
        """
        top, left = box.top // LATTICE, box.left // LATTICE
        span = Box(top, left, (box.bottom - 1) // LATTICE + 2, (box.right - 1) // LATTICE + 2)
        rows, cols = np.mgrid[span.slices] * LATTICE + 0.5
        if self.offsets:
            rows, cols = self.offsets.at(rows[:, 0], cols[0]) + np.array([rows, cols])
        return span, *_between(self.target, self.source, cols, rows)

    def window(self, box: Box) -> Box | None:
        _, cols, rows = self.nodes(box)
        return enclosing(cols, rows, max(*self.scale, 1) / 2 + 1)


class NoOverlapError(AdrasterError):
    pass


def footprint(source: Grid, target: Grid) -> Box:
    """The box of the target's pixels, within it or beyond, that holds the source."""
    found = enclosing(*_between(source, target, *spread(source.box, 9)), margin=-SAME_PIXEL)
    return found or Box(0, 0, 0, 0)


def place(source: Grid, target: Grid, name: str, reference: str) -> Shift | Warp:
    """How to bring `source`, called `name`, onto `target`, called `reference`."""
    located = [grid.georeferenced or bool(grid.gcps) for grid in (source, target)]
    if source.shape == target.shape and source.gcps and source.gcps == target.gcps:
        return Shift()
    if not all(located):
        if source.rpcs and target.rpcs and source.rpcs != target.rpcs:
            raise AdrasterError(
                f"{name} and {reference} have different RPCs, so their pixels do not match; "
                "orthorectify both first."
            )
        if source.shape != target.shape:
            raise AdrasterError(
                f"{name} is {source.width} x {source.height} pixels, {reference} is "
                f"{target.width} x {target.height}, and {reference if located[0] else name} has "
                "no georeferencing to align them by; georeference it or make the sizes equal."
            )
        return Shift()

    cols, rows = spread(target.box, 33)
    u, v = _between(target, source, cols, rows)
    shared = _shared_box(source, target, u, v)
    if shared is None:
        hint = "" if map_crs(source) and map_crs(target) else ", and that each has a CRS"
        raise NoOverlapError(
            f"{name} does not overlap {reference}; check that they show the same place{hint}."
        )
    shift = np.round([v[0, 0], u[0, 0]])
    if np.abs([v - rows - shift[0], u - cols - shift[1]]).max() < SAME_PIXEL:
        return Shift(int(shift[0]), int(shift[1]))

    # One scale for the scene, from the middle of the shared ground.
    col, row = (shared.left + shared.right) / 2, (shared.top + shared.bottom) / 2
    u, v = _between(target, source, col + np.array([0, 1, 0]), row + np.array([0, 0, 1]))
    height, width = (round(float(np.hypot(*(axis[1:] - axis[0]))), 6) for axis in (v, u))
    return Warp(target, source, (height, width))


def corrected(placement: Shift | Warp, offsets: Offsets, flags: bool) -> Shift | Glide | Warp:
    """The placement with measured offsets added, so that a pixel is still resampled only once."""
    if isinstance(placement, Shift):
        base = np.array([placement.rows, placement.cols], float)
    else:
        cols, rows = spread(placement.target.box, 33)
        u, v = _between(placement.target, placement.source, cols, rows)
        base = np.array([v[0, 0], u[0, 0]])
        if flags or not np.abs([v - rows - base[0], u - cols - base[1]]).max() < SAME_PIXEL:
            return replace(placement, offsets=offsets)
    total = offsets.nodes.reshape(2, -1) + base[:, None]
    whole = np.rint(total[:, :1])
    if np.abs(total - whole).max() < (0.5 if flags else _NEARLY_WHOLE):
        return Shift(int(whole[0, 0]), int(whole[1, 0]))
    return Glide((base[0], base[1]), offsets, flags)


def _shared_box(source: Grid, target: Grid, u: np.ndarray, v: np.ndarray) -> Box | None:
    """Roughly where in the target the source lies. Either may be tiny beside the other."""
    cols, rows = spread(target.box, len(u))
    back_cols, back_rows = _between(source, target, *spread(source.box, len(u)))
    seen, seen_back = _inside(source, u, v), _inside(target, back_cols, back_rows)
    return enclosing(
        np.concatenate([cols[seen], back_cols[seen_back]]),
        np.concatenate([rows[seen], back_rows[seen_back]]),
    )


def _inside(grid: Grid, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Points on the grid, the sides included, as long as some are strictly between each pair."""
    inside = np.ones(cols.shape, bool)
    for axis, size in ((cols, grid.width), (rows, grid.height)):
        inside &= (axis > -SAME_PIXEL) & (axis < size + SAME_PIXEL)
    for axis, size in ((cols, grid.width), (rows, grid.height)):
        inside &= ((axis[inside] > SAME_PIXEL) & (axis[inside] < size - SAME_PIXEL)).any()
    return inside


def box_of_bounds(grid: Grid, bounds: tuple[float, float, float, float], name: str) -> Box:
    """The pixels that (left, bottom, right, top) touches."""
    left, bottom, right, top = bounds
    if not (np.isfinite(bounds).all() and left < right and bottom != top):
        raise AdrasterError("The bounds enclose no area; give them as left, bottom, right, top.")
    x, y = np.array([left, right, left, right]), np.array([top, top, bottom, bottom])
    box = enclosing(*apply(~grid.transform, x, y), margin=-SAME_PIXEL)
    if box is None or (box := box.intersection(grid.box)) is None:
        x, y = apply(grid.transform, *spread(grid.box, 2))
        extent = " ".join(f"{value:.10g}" for value in (x.min(), y.min(), x.max(), y.max()))
        raise AdrasterError(
            f"The bounds lie outside {name}; give them in its own coordinates, within {extent}."
        )
    return box


def pixel_areas(grid: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Square metres of ground in each of these pixels, or 1 where the grid has no CRS."""
    if not (grid.crs and grid.georeferenced and len(rows)):
        return np.ones(len(rows))
    import pyproj

    crs = pyproj.CRS(grid.crs)
    on_map = abs(grid.transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2
    if crs.geodetic_crs is None:
        return np.full(len(rows), on_map)
    to_degrees = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    corner, beside, below = (
        to_degrees.transform(*apply(grid.transform, cols + right, rows + down))
        for right, down in ((0.0, 0.0), (1.0, 0.0), (0.0, 1.0))
    )
    geod: Any = crs.get_geod()
    (along, _, width), (across, _, height) = (geod.inv(*corner, *end) for end in (beside, below))
    on_ground = width * height * np.abs(np.sin(np.radians(along - across)))
    # UTM and its like keep the round figure that a GIS shows; Mercator and degrees do not.
    return np.where(np.abs(on_ground / on_map - 1) > 0.01, on_ground, on_map)
