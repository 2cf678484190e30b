"""What a finished layer says of itself."""

from adraster.raster.gdal.handles import GDAL_ERRORS, open_dataset


def read_tags(path: str) -> dict[str, str]:
    """The tags of a raster, or none if there is no such raster."""
    try:
        with open_dataset(path) as dataset:
            return dataset.tags()
    except GDAL_ERRORS:
        return {}


def add_tags(path: str, tags: dict[str, str]) -> None:
    with open_dataset(path, "r+") as dataset:
        dataset.update_tags(**tags)
