"""Connected detections as ranked polygons, whole across chunk borders."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from rasterio.features import shapes
from scipy import ndimage, sparse

from adraster.raster.grid import Box, Grid, apply
from adraster.raster.placement import pixel_areas
from adraster.raster.scene import Patch, Scene
from adraster.scoring.model import Model

_NAMED_BANDS = 3


@dataclass(frozen=True)
class Regions:
    """Polygons in pixel coordinates and their columns, by falling peak score."""

    grid: Grid
    outlines: np.ndarray
    columns: dict[str, np.ndarray]
    # How many there were before --min-area and --top.
    found: int

    def __len__(self) -> int:
        return len(self.outlines)

    def on_map(self) -> np.ndarray:
        transform = self.grid.transform
        return shapely.transform(self.outlines, lambda at: np.column_stack(apply(transform, *at.T)))


@dataclass(frozen=True)
class Pieces:
    """The parts of regions in one chunk. `sums` has pixels, score, then each band's surprise."""

    outlines: np.ndarray
    on_border: np.ndarray
    sums: np.ndarray
    peaks: np.ndarray
    peak_positions: np.ndarray


def find_regions(scene: Scene, parts: list[Pieces], min_area: float, top: int | None) -> Regions:
    """Join the chunks' pieces. Pixels that touch, at a corner too, are one region."""
    pieces = _concatenated(parts, scene.images[-1].count)
    owner = _owners(pieces)
    count = int(owner.max(initial=-1)) + 1
    sums = np.zeros((count, pieces.sums.shape[1]))
    np.add.at(sums, owner, pieces.sums)
    # Equal peaks go by position, so that the order never depends on the chunks.
    by_peak = np.lexsort((*pieces.peak_positions.T[::-1], -pieces.peaks))
    best = by_peak[np.sort(np.unique(owner[by_peak], return_index=True)[1])]
    rows, cols = pieces.peak_positions[best].T
    area = sums[owner[best], 0] * pixel_areas(scene.grid, rows, cols)
    keep = np.flatnonzero(area >= min_area * (1 - 1e-9))[:top]
    best, sums = best[keep], sums[owner[best[keep]]]

    outlines = pieces.outlines[best]
    members = ndimage.value_indices(owner) if count else {}
    for place in np.flatnonzero(np.bincount(owner)[owner[best]] > 1):
        whole = shapely.union_all(pieces.outlines[members[owner[best[place]]]])
        outlines[place] = shapely.multipolygons(shapely.get_parts(shapely.simplify(whole, 0)))
    peak_x, peak_y = apply(scene.grid.transform, cols[keep] + 0.5, rows[keep] + 0.5)
    columns = {
        "rank": np.arange(1, len(keep) + 1),
        "peak_score": pieces.peaks[best].astype(float),
        "mean_score": sums[:, 1] / sums[:, 0],
        "area": area[keep],
        "pixels": sums[:, 0].astype(np.int64),
        "bands": _band_labels(sums[:, 2:] / sums[:, :1], scene.images[-1].band_names),
        "peak_x": peak_x,
        "peak_y": peak_y,
    }
    return Regions(scene.grid, outlines, columns, count)


def find_pieces(
    level: float, patch: Patch, model: Model, box: Box, block: np.ndarray
) -> Pieces | None:
    """Outline what scores `level` or more in a chunk. The patch has the model's margin."""
    mask, halo = block >= level, model.halo
    rows, cols = np.nonzero(mask)
    if not len(rows):
        return None
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    owner, scores = labels[rows, cols] - 1, block[rows, cols]
    bands = model.surprise(*(image[:, rows + halo, cols + halo] for image in patch.images))
    values = np.ones(len(rows)), scores, *bands
    sums = np.column_stack([np.bincount(owner, weights, count) for weights in values])
    by_score = np.argsort(-scores, kind="stable")
    peak = by_score[np.unique(owner[by_score], return_index=True)[1]]
    corner = np.array([box.top, box.left])
    positions = np.column_stack([rows[peak], cols[peak]]) + corner
    outlines = _outlines(labels, mask, corner[::-1])
    on_border = (shapely.bounds(outlines) == (box.left, box.top, box.right, box.bottom)).any(axis=1)
    return Pieces(outlines, on_border, sums, scores[peak], positions)


def _outlines(labels: np.ndarray, mask: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """A multipolygon for each label. Parts that meet at a corner stay apart, to be valid."""
    found = sorted(shapes(labels, mask, connectivity=4), key=lambda shape: shape[1])
    polygons = [shape["coordinates"] for shape, _ in found]
    rings = [ring for polygon in polygons for ring in polygon]
    points = np.array([point for ring in rings for point in ring]) + corner
    per_label = np.bincount([int(label) - 1 for _, label in found])
    sizes: Iterable[Any] = ([len(r) for r in rings], [len(p) for p in polygons], per_label)
    offsets = tuple(np.concatenate([[0], np.cumsum(size)]) for size in sizes)
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets)


def _concatenated(parts: list[Pieces], bands: int) -> Pieces:
    none = Pieces(
        np.empty(0, object),
        np.empty(0, bool),
        np.empty((0, 2 + bands)),
        np.empty(0, np.float32),
        np.empty((0, 2), int),
    )
    columns = zip(*(vars(part).values() for part in (none, *parts)), strict=True)
    return Pieces(*map(np.concatenate, columns))


def _owners(pieces: Pieces) -> np.ndarray:
    """The region that each piece belongs to."""
    count, border = len(pieces.outlines), np.flatnonzero(pieces.on_border)
    outlines = pieces.outlines[border]
    touching = border[shapely.STRtree(outlines).query(outlines, predicate="intersects")]
    graph = sparse.coo_array((np.ones(touching.shape[1]), tuple(touching)), shape=(count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _band_labels(surprises: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """Such as "nir -6.2, red +3.0": the bands furthest from what was expected, in deviations."""
    furthest = np.argsort(-np.abs(surprises), axis=1)[:, :_NAMED_BANDS]
    names = tuple(f"band {name}" if name.isdecimal() else name for name in names)
    labels = [
        ", ".join(f"{names[band]} {values[band]:+.1f}" for band in bands)
        for values, bands in zip(surprises.tolist(), furthest.tolist(), strict=True)
    ]
    return np.array(labels, object)
