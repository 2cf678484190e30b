"""Pixel boxes and grids: plain values, so that geometry needs no file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from adraster.errors import AdrasterError

# The whole Earth at 30 m just fits.
MAX_PIXELS, MAX_SIDE = 10**12, 4_000_000


class Box(NamedTuple):
    """Rows top to bottom and columns left to right, half-open."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def size(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, n: int) -> "Box":
        return Box(self.top - n, self.left - n, self.bottom + n, self.right + n)

    def moved(self, rows: int, cols: int) -> "Box":
        return Box(self.top + rows, self.left + cols, self.bottom + rows, self.right + cols)

    def intersection(self, other: "Box") -> "Box | None":
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Box(top, left, bottom, right) if top < bottom and left < right else None

    def union(self, other: "Box") -> "Box":
        top, left = min(self.top, other.top), min(self.left, other.left)
        return Box(top, left, max(self.bottom, other.bottom), max(self.right, other.right))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Where this box lies in an array that holds `outer`."""
        return self.moved(-outer.top, -outer.left).slices

    def cells(self, rows: int, cols: int) -> Iterator[tuple["Box", "Box"]]:
        """Each cell of a lattice from (0, 0) that this box touches, with the part they share."""
        for top in range(self.top // rows * rows, self.bottom, rows):
            for left in range(self.left // cols * cols, self.right, cols):
                cell = Box(top, left, top + rows, left + cols)
                if part := self.intersection(cell):
                    yield cell, part


class ControlPoint(NamedTuple):
    """A ground control point that, unlike rasterio's, compares by value."""

    row: float
    col: float
    x: float
    y: float
    z: float = 0.0


@dataclass(frozen=True)
class Grid:
    """Where the pixels of a raster lie. `crs` belongs to `transform`, `gcp_crs` to `gcps`."""

    height: int
    width: int
    transform: Affine = field(default_factory=Affine.identity)
    crs: CRS | None = None
    gcps: tuple[ControlPoint, ...] = ()
    gcp_crs: CRS | None = None
    rpcs: RPC | None = field(default=None, hash=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def box(self) -> Box:
        return Box(0, 0, self.height, self.width)

    @property
    def size(self) -> int:
        return self.height * self.width

    @property
    def in_metres(self) -> bool:
        """Whether areas on it can be given in square metres."""
        return bool(self.crs and self.georeferenced)

    @property
    def georeferenced(self) -> bool:
        """Whether `transform` gives map coordinates. GCPs or RPCs alone do not count."""
        return self.transform != Affine.identity()

    @property
    def rasterio_gcps(self) -> list[GroundControlPoint]:
        return [GroundControlPoint(*point, id=str(n)) for n, point in enumerate(self.gcps, 1)]

    def cropped(self, box: Box) -> "Grid":
        """The grid of `box`. A bare image gains an offset, so the crop still overlays it."""
        transform, rpcs = self.transform, self.rpcs
        if self.georeferenced or not (self.gcps or rpcs):
            a, b, _, d, e, _ = transform[:6]
            x, y = apply(transform, box.left, box.top)
            transform = Affine(a, b, x, d, e, y)
        if rpcs:
            moved = {"line_off": rpcs.line_off - box.top, "samp_off": rpcs.samp_off - box.left}
            rpcs = RPC(**rpcs.to_dict() | moved)
        gcps = tuple(p._replace(row=p.row - box.top, col=p.col - box.left) for p in self.gcps)
        height, width = box.shape
        return replace(self, height=height, width=width, transform=transform, gcps=gcps, rpcs=rpcs)


def check_size(name: str, shape: tuple[int, int]) -> None:
    if shape[0] * shape[1] > MAX_PIXELS or max(shape) > MAX_SIDE:
        raise AdrasterError(
            f"{name} has {shape[1]:,} x {shape[0]:,} pixels, and the limit is {MAX_PIXELS:,} with "
            f"{MAX_SIDE:,} on a side; cut a part out with gdal_translate -of VRT."
        )


def apply(transform: Affine, x: Any, y: Any) -> tuple[Any, Any]:
    """Transform numbers or arrays. The operator for this differs between releases of affine."""
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f


def make_grid(
    shape: tuple[int, int],
    transform: Affine,
    crs: CRS | None,
    gcps: Sequence[GroundControlPoint] = (),
    gcp_crs: CRS | None = None,
    rpcs: RPC | None = None,
) -> Grid:
    """A grid from what rasterio or rioxarray report. A usable transform wins over GCPs."""
    if transform.is_degenerate:
        transform = Affine.identity()
    if transform != Affine.identity() or not gcps:
        return Grid(*shape, transform, crs or None, rpcs=rpcs)
    points = tuple(ControlPoint(p.row, p.col, p.x, p.y, p.z or 0.0) for p in gcps)
    return Grid(*shape, gcps=points, gcp_crs=gcp_crs or crs or None, rpcs=rpcs)
