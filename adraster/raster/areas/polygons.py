"""Polygons as an area on a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import shapely
from affine import Affine
from dask.task_spec import Task
from rasterio.crs import CRS
from rasterio.features import rasterize

from adraster.errors import AdrasterError
from adraster.raster.gdal.handles import allow_bare_images
from adraster.raster.gdal.versions import Version
from adraster.raster.grid import Box, Grid
from adraster.raster.inputs.vectors import Features, read_features
from adraster.raster.layer import Graphs, Layer
from adraster.raster.placement import map_crs, reproject_points, spread, to_map, to_pixels

# An edge through a pixel's very centre would be decided by rounding, and so by the chunk.
_TIE_BREAK = np.array([3.1e-6, 1.3e-6])


@dataclass(frozen=True, repr=False, eq=False)
class PolygonArea:
    tree: shapely.STRtree  # in pixel coordinates
    versions: ClassVar[tuple[Version, ...]] = ()

    def task(self, box: Box, graphs: Graphs) -> Task:
        """Only the pieces inside the box travel with the task."""
        outer = box.grown(1)
        rectangle = outer.left, outer.top, outer.right, outer.bottom
        near = self.tree.geometries[self.tree.query(shapely.box(*rectangle))]
        return Task(None, _burn, shapely.clip_by_rect(near, *rectangle), box)

    def with_layers(self, change: Callable[[Layer], Layer]) -> "PolygonArea":
        return self

    def touches(self, box: Box) -> bool:
        rectangle = shapely.box(box.left, box.top, box.right, box.bottom)
        return bool(len(self.tree.query(rectangle, "intersects")))

    def hull(self, within: Box) -> Box | None:
        """The smallest box that holds all of the area that lies `within`."""
        frame = within.left, within.top, within.right, within.bottom
        parts = shapely.clip_by_rect(self.tree.geometries, *frame)
        if not len(parts := parts[shapely.area(parts) > 0]):
            return None
        # As far as the outermost pixel centres.
        left, top, right, bottom = np.rint(shapely.total_bounds(parts)).astype(int).tolist()
        return within.intersection(Box(top, left, bottom, right))

    def coverage(self, box: Box, cell: int) -> np.ndarray:
        lefts = np.arange(box.left, box.right, cell)
        tops = range(box.top, box.bottom, cell)
        covered = np.zeros((len(tops), len(lefts)), bool)
        rights = np.minimum(lefts + cell, box.right)
        for row, top in zip(covered, tops, strict=True):
            # Each cell as far as its outermost pixel centres.
            bottom = min(top + cell, box.bottom)
            cells = shapely.box(lefts + 0.499, top + 0.499, rights - 0.499, bottom - 0.499)
            near, polygons = self.tree.query(cells)
            row[near[shapely.intersects(self.tree.geometries[polygons], cells[near])]] = True
        return covered


def _burn(polygons: np.ndarray, box: Box) -> np.ndarray:
    polygons = polygons[shapely.area(polygons) > 0]
    if not len(polygons):
        return np.zeros(box.shape, bool)
    allow_bare_images()
    corner = Affine.translation(box.left, box.top)
    return rasterize(polygons, box.shape, transform=corner, dtype="uint8").view(bool)


def in_pixels(shapes: np.ndarray, features: Features, grid: Grid, reference: str) -> np.ndarray:
    """Some of the features' shapes in the grid's columns and rows; None where one has no place."""
    crs = features.crs
    if grid.rpcs and not (grid.georeferenced or grid.gcps) and crs:
        raise AdrasterError(
            f"{reference} has only RPCs, which cannot place the shapes of {features.name}; "
            "orthorectify it, or give a raster of the same size."
        )
    curved = bool(crs and map_crs(grid) and crs != grid.crs)
    if curved:
        shapes = _densified(_near(shapes, grid, crs))

    def project(points: np.ndarray) -> np.ndarray:
        places = to_pixels(grid, points[:, 0], points[:, 1], crs, wrap=curved)
        return np.column_stack(places) + _TIE_BREAK

    if shapely.get_num_coordinates(shapes).any():
        shapes = shapely.transform(shapes, project)
    with np.errstate(invalid="ignore"):
        placed = np.isfinite(shapely.length(shapes) + shapely.bounds(shapes).sum(axis=1))
    return np.where(placed, shapes, np.array(None))


def open_polygons(source: Any, grid: Grid, reference: str) -> tuple[PolygonArea, list[Path]]:
    features = read_features(source)
    name, crs, files = features.name, features.crs, features.files
    polygons = shapely.get_parts(shapely.get_parts(features.shapes))
    polygons = polygons[~shapely.is_empty(polygons)]
    if (shapely.get_dimensions(polygons) < 2).any():
        raise AdrasterError(f"{name} holds points or lines, which have no area; buffer them first.")
    any_given = len(polygons) > 0
    polygons = in_pixels(polygons, features, grid, reference)
    polygons = shapely.get_parts(shapely.get_parts(shapely.make_valid(polygons)))
    polygons = polygons[shapely.area(polygons) > 0]
    shapely.prepare(polygons)
    tree = shapely.STRtree(polygons)
    if any_given and not len(tree.query(shapely.box(0, 0, grid.width, grid.height))):
        raise AdrasterError(
            f"No polygon of {name} lies on {reference}; check its CRS, or leave it out."
        )
    # GeoJSON always claims degrees; real ones, taken for the image's units, cover next to nothing.
    if (
        any_given
        and crs
        and crs.is_geographic
        and not map_crs(grid)
        and shapely.area(polygons).sum() < 1
    ):
        raise AdrasterError(
            f"{reference} has no CRS, so the degrees of {name} cannot be placed on it; "
            "give it one, or draw the polygons in its own coordinates."
        )
    return PolygonArea(tree), files


def _densified(polygons: np.ndarray) -> np.ndarray:
    """With extra vertices on long edges, which another projection bends."""
    if not shapely.get_num_coordinates(polygons).any():
        return polygons
    left, bottom, right, top = shapely.total_bounds(polygons)
    return shapely.segmentize(polygons, max(right - left, top - bottom) / 256 or 1)


def _near(polygons: np.ndarray, grid: Grid, crs: CRS) -> np.ndarray:
    """Cut polygons down to the grid's surroundings: far away, its projection may not hold."""
    x, y = reproject_points(
        map_crs(grid), crs, *to_map(grid, *(a.ravel() for a in spread(grid.box, 17)))
    )
    if not np.isfinite(x).any():
        return np.full(len(polygons), None)
    low, high = np.nanmin([x, y], axis=1), np.nanmax([x, y], axis=1)
    margin = (high - low) / 10
    frame = shapely.box(*(low - margin), *(high + margin))
    polygons = np.where(
        shapely.intersects(shapely.envelope(polygons), frame), polygons, np.array(None)
    )
    return shapely.intersection(shapely.make_valid(polygons), frame)
