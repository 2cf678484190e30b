"""Opening and sampling the imagery that --dissimilar names."""

from adraster.errors import AdrasterError
from adraster.options import TilesOptions
from adraster.pipeline.progress import Progress
from adraster.pipeline.sampling import draw_sample
from adraster.pipeline.workers.base import Workers
from adraster.raster.inputs.vectors import is_vector
from adraster.raster.scene import Scene, open_scene
from adraster.scoring.sample import Sample


def sample_dissimilar(
    scene: Scene, options: TilesOptions, workers: Workers, progress: Progress
) -> tuple[Scene, Sample | None]:
    """The scene, with any dissimilar polygons attached, and a sample of what is dissimilar."""
    if options.dissimilar is None:
        return scene, None
    if is_vector(options.dissimilar):
        scene = source = scene.with_area(focus := "dissimilar", options.dissimilar)
    else:
        focus = ""
        source = open_scene([options.dissimilar], bands=[options.bands], nodata=options.nodata)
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
    return scene, draw_sample(source, options.tile_size, options.seed, workers, progress, focus)
