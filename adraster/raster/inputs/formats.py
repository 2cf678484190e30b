"""Looks at a file once, and works out how to read it."""

import glob
import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from uuid import uuid4

import numpy as np
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.io import DatasetReader

from adraster.errors import AdrasterError
from adraster.raster.gdal import web
from adraster.raster.gdal.fetching import FETCHER, result_of
from adraster.raster.gdal.files import FileReader
from adraster.raster.gdal.handles import GDAL_ERRORS, HANDLES, Settings, at_once, open_dataset
from adraster.raster.gdal.locations import Location, is_remote, locate
from adraster.raster.gdal.versions import versions_of
from adraster.raster.grid import check_size, make_grid
from adraster.raster.inputs.dates import day_of_text
from adraster.raster.inputs.failures import cannot_open
from adraster.raster.inputs.roles import roles_of_wavelengths
from adraster.raster.inputs.source import Opened, Source, nodata_values, units_of
from adraster.raster.inputs.survey import is_transparency

MAX_BLOCK_BYTES = 2 << 30

# Those that change which pixels of a georeferenced file are valid, or what they mean.
_SIDECARS = (".msk", ".aux.xml")
_ENVI_DATA = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")
# Tags that hold the time of the pass. TIFFTAG_DATETIME is when the file was written.
_TIME_TAGS = re.compile(r"(?i)acquisition_?(date|time|datetime)|date_acquired|sensing_time")


def open_file(location: Location) -> Opened:
    if location.path.lower().endswith(".hdr") and location.file and location.file.is_file():
        location = _envi_data_file(location, location.file)
    HANDLES.close(location)  # some drivers would answer from an older open copy
    settings = Settings.capture()
    if not is_remote(location.path):
        return _open(location, settings)
    url = web.address(location.path)
    if url and location.name.lower().endswith((".tif", ".tiff", ".jp2")):
        base, mark, query = url.partition("?")
        asked = [
            FETCHER.start(object(), partial(web.answer, f"{base}{end}{mark}{query}"))
            for end in _SIDECARS
        ]
        with suppress(AdrasterError):
            opened: Opened = FETCHER.run(partial(_open, location, settings.without_sidecars()))
            # A server may refuse us and yet answer GDAL, which has the user's keys.
            absent = (404, 403, 400) if opened.versions[0].marks.get("etag") or query else (404,)
            if opened.sources[0].grid.georeferenced and all(
                result_of(a).status in absent for a in asked
            ):
                return opened
    return FETCHER.run(partial(_open, location, settings))


def open_files(locations: list[Location]) -> list[Opened]:
    """Remote ones all at once."""
    return (
        at_once(open_file, locations)
        if any(is_remote(at.path) for at in locations)
        else list(map(open_file, locations))
    )


def _open(location: Location, settings: Settings) -> Opened:
    try:
        with settings.applied(), open_dataset(location.path) as dataset:
            if dataset.count:
                return _describe(dataset, location, settings)
            return _only_part(dataset, location)
    except GDAL_ERRORS as error:
        reason = location.explain(error)
    # Raised out here, so that no chained error carries a signed URL into a log.
    raise cannot_open(location, reason)


def _envi_data_file(location: Location, header: Path) -> Location:
    found = [
        path
        for path in header.parent.glob(f"{glob.escape(header.stem)}*")
        if path.name.removeprefix(header.stem).lower() in _ENVI_DATA and path.is_file()
    ]
    if len(found) != 1:
        raise AdrasterError(
            f"{location.name} is a header with {len(found) or 'no'} data files beside it; "
            "give the data file itself."
        )
    return Location(str(found[0]), location.name, found[0])


def _only_part(dataset: DatasetReader, location: Location) -> Opened:
    listed = dataset.tags(ns="SUBDATASETS")
    paths = [path for key, path in listed.items() if key.endswith("_NAME")]
    if not paths:
        raise AdrasterError(f"{location.name} holds no raster; give an image.")
    if len(paths) == 1:
        return open_file(replace(location, path=paths[0]))
    example = locate(paths[0]).name if is_remote(paths[0]) else paths[0]
    raise AdrasterError(
        f"{location.name} holds {len(paths)} rasters that are not the bands of one image; "
        f"name one, as in '{example}'."
    )


def _describe(dataset: DatasetReader, location: Location, settings: Settings) -> Opened:
    check_size(location.name, dataset.shape)
    members, block_shape, slow = _storage(dataset)
    far = any(is_remote(path) for path in (location.path, *members))
    if not far and dataset.driver != "GTI":
        settings = settings.offline()
    elif len(members) == 1 and dataset.driver == "GTiff":
        settings = settings.without_sidecars()
    _check_length(dataset, location)
    files = [file for path in members if (file := locate(path).file)]
    opened = Opened(location.name, [], [location.file, *files] if location.file else files)
    opened.versions = versions_of(
        [location, *(locate(m) for m in members if web.address(m) != location.path)], settings
    )

    dtypes = [_dtype(name) for name in dataset.dtypes]
    together = dataset.count if dataset.interleaving != Interleaving.band else 1
    stored_bytes = together * dtypes[0].itemsize
    if math.prod(block_shape) * stored_bytes > MAX_BLOCK_BYTES:
        raise AdrasterError(
            f"{location.name} is stored in blocks of over {MAX_BLOCK_BYTES >> 30} GiB; "
            "rewrite it with gdal_translate -co TILED=YES."
        )
    reader = FileReader(
        location=location,
        settings=settings,
        token=uuid4().hex,
        version=opened.versions[0] if location.file else None,
        shape=dataset.shape,
        indexes=dataset.indexes,
        dtype=dtypes[0],
        block_shape=block_shape,
        stored_pixel_bytes=stored_bytes,
        slow=slow,
        far=far,
        compressed=bool(dataset.compression) or dataset.driver == "VRT",
    )
    alpha = dataset.count > 1 and dataset.colorinterp[-1] == ColorInterp.alpha
    if alpha and not is_transparency(reader, dataset.shape):
        alpha = False
        opened.notes.append(
            f"Band {dataset.count} of {location.name} is tagged as alpha but holds imagery, "
            "so it is read as data."
        )

    gcps, gcp_crs = dataset.gcps
    grid = make_grid(dataset.shape, dataset.transform, dataset.crs, gcps, gcp_crs, dataset.rpcs)
    names, declared = _band_names(dataset), dataset.nodatavals
    scales, offsets = dataset.scales, dataset.offsets
    mask, roles = _mask_reader(dataset, reader), _roles(dataset)
    # rasterio reads only bands of one type together.
    for dtype, run in groupby(range(dataset.count - alpha), key=dtypes.__getitem__):
        bands = list(run)
        own = replace(reader.select([*bands, -1] if alpha else bands), dtype=dtype)
        labels = tuple(names[n] for n in bands)
        nodata = tuple(nodata_values(dtype, declared[n]) for n in bands)
        units = tuple(units_of(scales[n], offsets[n]) for n in bands)
        declares = any(declared[n] is not None for n in bands)
        source = Source(location.name, grid, own, labels, nodata, units, declares, alpha, mask)
        opened.sources.append(replace(source, roles=tuple(roles[n] for n in bands)))
    if (
        opened.count == 1
        and dataset.colorinterp[0] == ColorInterp.palette
        and dtypes[0].kind == "u"
    ):
        opened.sources = [_with_palette(opened.sources[0], dataset)]
    tags = dataset.tags() | dataset.tags(ns="IMAGERY") | dataset.tags(ns="ENVI")
    opened.day = day_of_text(" ".join(v for k, v in tags.items() if _TIME_TAGS.fullmatch(k)))
    if dataset.driver == "ENVI":
        good = re.findall(r"[^{},\s]+", dataset.tags(ns="ENVI").get("bbl", ""))[: opened.count]
        bad = [n for n, flag in enumerate(good) if re.fullmatch(r"[0.]+([eE][-+]?\d+)?", flag)]
        opened.unwanted["as its header marks them bad"] = bad
    return opened


def _storage(dataset: DatasetReader, depth: int = 0) -> tuple[list[str], tuple[int, int], bool]:
    """The files behind a dataset, the shape of their blocks, and whether those decode slowly."""
    files, block_shape = list(dataset.files), dataset.block_shapes[0]
    if dataset.driver != "VRT" or depth > 8:
        return files, block_shape, dataset.driver.startswith("JP2")
    slow = False
    members = [path for path in files if path != dataset.name]
    for n, path in enumerate(members):
        if n and not path.lower().endswith(".vrt"):
            continue
        with suppress(*GDAL_ERRORS), open_dataset(path) as member:  # reading will report it
            if member.count:
                inner, shape, inner_slow = _storage(member, depth + 1)
                files += inner
                # A VRT's own 128-pixel blocks say nothing of what reading them costs.
                if n == 0:
                    block_shape, slow = (
                        (min(shape[0], 2048), min(shape[1], dataset.width)),
                        inner_slow,
                    )
    return files, block_shape, slow


def _check_length(dataset: DatasetReader, location: Location) -> None:
    """GDAL reads the missing end of an ENVI file as zeros, without a word."""
    if dataset.driver != "ENVI" or location.file is None or location.path.startswith("/vsi"):
        return
    size = dataset.count * dataset.height * dataset.width * _dtype(dataset.dtypes[0]).itemsize
    header = dataset.tags(ns="ENVI")
    size += int(header.get("header_offset", 0))
    if header.get("file_compression", "0") == "0" and location.file.stat().st_size < size:
        raise AdrasterError(f"{location.name} is shorter than its header says; get a whole copy.")


def _dtype(name: str) -> np.dtype:
    return np.dtype("complex64" if "complex_int" in name else name)


def _band_names(dataset: DatasetReader) -> list[str]:
    names = dataset.descriptions
    if dataset.driver == "ENVI":  # GDAL appends the wavelength
        names = [re.sub(r" \([\d.]+ ?\w*\)$", "", name or "") for name in names]
    return [name or str(n) for n, name in enumerate(names, 1)]


def _roles(dataset: DatasetReader) -> tuple[str, ...]:
    with suppress(KeyError, ValueError):
        return roles_of_wavelengths([float(dataset.tags(n)["wavelength"]) for n in dataset.indexes])
    # Writers tag any first three bands as colours, which holds only for photographs.
    photograph = dataset.dtypes[0] == "uint8" and not any(dataset.descriptions)
    colours = (kind.name for kind in dataset.colorinterp)
    return tuple(c if photograph and c in ("red", "green", "blue") else "" for c in colours)


def _mask_reader(dataset: DatasetReader, reader: FileReader) -> FileReader | None:
    """An internal or sidecar mask. Nodata and alpha are judged from pixels already decoded."""
    every = [set(flags) for flags in dataset.mask_flag_enums]
    if MaskFlags.per_dataset in every[0] and MaskFlags.alpha not in every[0]:
        bands = [0]
    else:
        bands = [n for n, flags in enumerate(every) if not flags]
    masks = replace(reader.select(bands), dtype=np.dtype("uint8"), stored_pixel_bytes=1, masks=True)
    return masks if bands else None


def _with_palette(source: Source, dataset: DatasetReader) -> Source:
    """Indices into a table of colours are not brightness, so look the colours up."""
    try:
        table = dataset.colormap(1)
    except ValueError:
        return source
    colours = np.array([table[n][:3] for n in range(len(table))], "uint8").T
    if (colours == colours[0]).all():
        return replace(source, palette=colours[:1])
    return replace(source, palette=colours, band_names=("red", "green", "blue"), roles=())
