"""What the analyst shows a job: marks on the scene, and the imagery of --dissimilar."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from adraster.errors import AdrasterError
from adraster.options import Options, TilesOptions
from adraster.pipeline.inputs import readings
from adraster.pipeline.progress import Progress
from adraster.pipeline.sampling import draw_sample
from adraster.pipeline.workers.base import Workers
from adraster.places.regions import COLUMNS, DATES
from adraster.raster.grid import Box
from adraster.raster.inputs.vectors import is_vector, read_features
from adraster.raster.patch import Patch
from adraster.raster.scene import Scene, open_scene
from adraster.scoring.sample import Sample

if TYPE_CHECKING:  # shapely loads only for a job that needs it
    from adraster.raster.areas.marks import Marks

_LOOK = 32


def open_marks(scene: Scene, options: Options) -> "tuple[Scene, Marks | None]":
    """The marks of --examples, and of polygons given as --dissimilar, which all say yes."""
    dissimilar = getattr(options, "dissimilar", None)
    source = dissimilar if options.examples is None and is_vector(dissimilar) else options.examples
    if source is None:
        return scene, None
    if options.examples is not None and is_vector(dissimilar):
        raise AdrasterError("Polygons in --dissimilar are examples too; put them in --examples.")
    from adraster.raster.areas.marks import marks_of

    features = read_features(source, with_columns=options.examples is not None)
    marks = marks_of(features, scene.whole, scene.images[0].name)
    if not len(marks.ids):
        raise AdrasterError(f"{marks.name} marks nothing; write yes or no in its column verdict.")
    # New regions carry every mark over, so they may replace old ones that hold nothing more.
    renewed = (
        options.regions and features.alone and set(features.columns) - set(DATES) == set(COLUMNS)
    )
    files = [
        f
        for f in features.files
        if not (renewed and f.resolve() == Path(options.regions).resolve())
    ]
    return replace(scene, files=(*scene.files, *files)), marks


def protect_verdicts(scene: Scene, marks: "Marks | None", options: Options) -> None:
    """Refuse to replace a file of regions whose verdicts this job would not carry over."""
    if not (options.regions and Path(options.regions).is_file()):
        return
    import shapely

    from adraster.raster.areas.marks import marks_of, typed_verdicts

    try:
        features = read_features(options.regions, with_columns=True)
    except AdrasterError:  # whatever it is, it holds no verdicts
        return
    if not set(typed_verdicts(features) or ()) - {"", "None", "nan"}:
        return
    old = marks_of(features, scene.whole, scene.images[0].name)
    known = np.zeros(len(old.ids), bool)
    if marks and not shapely.is_empty(old.shapes).any():
        olds, news = shapely.STRtree(marks.shapes).query(old.shapes, "intersects")
        known[olds[old.verdicts[olds] == marks.verdicts[news]]] = True
    if not known.all():
        raise AdrasterError(
            f"{features.name} holds verdicts that would be lost; give the new regions another "
            "name, or that file as --examples."
        )


def with_marks(scene: Scene, marks: "Marks", workers: Workers) -> Scene:
    """The scene with the areas "yes", "no" and "marked", and notes of the marks that are no use."""
    import shapely

    from adraster.raster.areas.marks import features_named

    crop = scene.crop
    parts = shapely.clip_by_rect(marks.shapes, crop.left, crop.top, crop.right, crop.bottom)
    inside = shapely.area(parts) > 0
    middles = shapely.get_coordinates(shapely.point_on_surface(parts[inside])).astype(int)
    reaches = np.sqrt(shapely.area(parts[inside])).clip(max=_LOOK).astype(int) // 4
    boxes = (
        Box(row, col, row + 1, col + 1).moved(-crop.top, -crop.left).grown(reach)
        for (col, row), reach in zip(middles.tolist(), reaches.tolist(), strict=True)
    )
    valid = inside.copy()
    valid[inside] = list(
        workers.map((scene.map(_any_valid, b) for b in boxes), scene.boxes_together)
    )
    problems = [
        f"{features_named(marks.ids[kept])} {'lies' if kept.sum() == 1 else 'lie'} {where}"
        for kept, where in ((~inside, "off the image"), (inside & ~valid, "on nodata or a mask"))
        if kept.any()
    ]
    if not valid.any():
        raise AdrasterError(
            f"No example of {marks.name} can be used: {', and '.join(problems)}; check its CRS."
        )
    yes = int(np.count_nonzero(marks.verdicts[valid] == "yes"))
    notes = [f"Learnt from {yes:,} yes and {valid.sum() - yes:,} no of {marks.name}."]
    notes += [f"Of {marks.name}, {problem}." for problem in problems]
    areas = {"yes": marks.area("yes"), "no": marks.area("no"), "marked": marks.area("yes", "no")}
    return replace(scene, areas=scene.areas | areas).with_notes(*notes)


def _any_valid(patch: Patch) -> bool:
    return bool(patch.valid.any())


def sample_dissimilar(
    scene: Scene, options: TilesOptions, workers: Workers, progress: Progress
) -> Sample | None:
    """A sample of the other image that --dissimilar may name."""
    if options.dissimilar is None or is_vector(options.dissimilar):
        return None
    source = open_scene([options.dissimilar], readings(options, 1))
    (own,), (other,) = scene.images, source.images
    if own.count != other.count:
        raise AdrasterError(
            f"--dissimilar takes imagery with the {own.count} band(s) of {own.name}, but "
            f"{other.name} gives {other.count}; give the same bands, or polygons on the scene."
        )
    if own.band_names != other.band_names and set(own.band_names) == set(other.band_names):
        raise AdrasterError(
            f"{other.name} has the bands of {own.name} in another order; "
            "pick them by name with --bands."
        )
    return draw_sample(source, options.tile_size, options.seed, workers, progress)
