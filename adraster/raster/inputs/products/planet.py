"""PlanetScope scenes and composites with their usable data mask, after Planet's specification."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from adraster.raster.inputs.dates import day_of_name
from adraster.raster.inputs.folders import Member
from adraster.raster.inputs.formats import open_file
from adraster.raster.inputs.products.product import Band, Product, acquisition, masks_among
from adraster.raster.inputs.roles import role_of_word
from adraster.raster.inputs.source import Acquisition

FILE = re.compile(r"(.+?(?=_[13]B_(?:Analytic|Visual|udm2))|.*composite)(\w*)\.(tif|xml)")
_BANDS = {
    3: ("red", "green", "blue"),
    4: ("blue", "green", "red", "nir"),
    8: ("coastal_blue", "blue", "green_i", "green", "yellow", "red", "rededge", "nir"),
}


def find(members: list[Member]) -> Iterator[Acquisition]:
    scenes: dict[object, list[Member]] = defaultdict(list)
    for member in members:
        if found := FILE.fullmatch(member.name):
            scenes[member.path.parent, found[1]].append(member)
    for files in scenes.values():
        images = [m for m in files if m.picked and m.name.endswith(".tif") and "udm" not in m.name]
        # Anyone may call a file a composite.
        if images and ("composite" not in images[0].name or masks_among(files, "udm2")):
            best = max(images, key=lambda m: [w in m.name for w in ("_SR", "Analytic", "_8b")])
            name = best.location.name
            yield acquisition(name, day_of_name(str(best.path)), partial(_describe, best, files))


def _describe(image: Member, files: list[Member]) -> Product:
    file = open_file(image.location)
    analytic = file.sources[0].reader.dtype.itemsize > 1
    names = _BANDS.get(file.count, file.band_names) if analytic else file.band_names
    metadata = [m for m in files if m.name.endswith(".xml") and "_SR" not in image.name][:1]
    text = "".join(member.content().decode("latin-1") for member in metadata)
    scales = re.findall(r"<ps:reflectanceCoefficient>([^<]+)", text)
    if "_SR" in image.name or len(scales) != len(names) or "composite" in image.name:
        scales = [1e-4 if "_SR" in image.name else 1] * len(names)
    roles = list(map(role_of_word, names)) if analytic else file.roles
    bands = [
        Band(name, image.location, role, (float(scale), 0), 0 if analytic else None, n)
        for n, (name, role, scale) in enumerate(zip(names, roles, scales, strict=True))
    ]
    masks = masks_among(files, "udm2")
    return Product("PlanetScope", bands, masks, [member.location.file for member in metadata])
