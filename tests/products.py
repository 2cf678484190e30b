"""Small products, laid out and named as their makers do. Each has one cloud, at CLOUD."""

import json
from datetime import datetime

import numpy as np
import pystac
from rasterio import Affine
from scenes import PLACE, write

CLOUD = np.s_[24:36, 48:60]
JP2 = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
S2_METRES = {"B01": 60, "B09": 60} | dict.fromkeys(["B02", "B03", "B04", "B08"], 10)
S2_BANDS = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B11", "B12"]


def at(metres):
    return Affine(metres, 0, PLACE["transform"].c, 0, -metres, PLACE["transform"].f)


def ground(bands, seed=0):
    return np.random.default_rng(seed).integers(8000, 12_000, (bands, 72, 96), dtype="uint16")


def classes(clear, cloud, dtype="uint8", shape=(72, 96)):
    mask = np.full(shape, clear, dtype)
    mask[CLOUD] = cloud
    return mask


def safe(folder, pixels, day="20240503", level="2A", baseline="05.10", cloud=9):
    """`pixels` has the bands S2_BANDS at 10 m."""
    name = f"S2A_MSIL{level}_{day}T101031_N{baseline.replace('.', '')}_R022_T33TWM_20250101T000000"
    root = folder / f"{name}.SAFE"
    granule = root / f"GRANULE/L{level}_T33TWM_A046295_{day}T101028"
    (granule / "QI_DATA").mkdir(parents=True)

    def put(band, values, metres):
        inner = (
            f"R{metres}m/T33TWM_{day}T101031_{band}_{metres}m"
            if level == "2A"
            else f"T33TWM_{day}T101031_{band}"
        )
        path = granule / f"IMG_DATA/{inner}.jp2"
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, values[..., :: metres // 10, :: metres // 10], transform=at(metres), **JP2)

    for band, values in zip(S2_BANDS, pixels, strict=True):
        put(band, values, S2_METRES.get(band, 20))
    write(granule / "QI_DATA/MSK_DETFOO_B02.jp2", classes(1, 1), **JP2)
    if level == "2A":
        put("B02", pixels[1], 60)
        put("AOT", pixels[0], 10)
        put("SCL", classes(4, cloud, shape=pixels.shape[1:]), 20)
        put("SCL", classes(9, 9, shape=pixels.shape[1:]), 60)
    elif baseline >= "04":
        planes = np.stack([classes(0, 1), classes(0, 0), classes(1, 1)])[:, ::6, ::6]
        write(granule / "QI_DATA/MSK_CLASSI_B00.jp2", planes, transform=at(60), **JP2)
    else:
        ring = " ".join(
            f"{x} {y}"
            for x, y in (at(10) * p for p in [(48, 24), (60, 24), (60, 36), (48, 36), (48, 24)])
        )
        (granule / "QI_DATA/MSK_CLOUDS_B00.gml").write_text(
            '<e:Mask xmlns:e="eop" xmlns:g="gml"><e:MaskFeature><e:maskType>OPAQUE</e:maskType>'
            f'<g:posList srsDimension="2">{ring}</g:posList></e:MaskFeature></e:Mask>'
        )
    scale, offset = (
        ("BOA_QUANTIFICATION_VALUE", "BOA") if level == "2A" else ("QUANTIFICATION_VALUE", "RADIO")
    )
    offsets = [f'<{offset}_ADD_OFFSET band_id="{n}">-1000</{offset}_ADD_OFFSET>' for n in range(13)]
    text = f"<{scale}>10000</{scale}>{''.join(offsets) * (baseline >= '04')}"
    (root / f"MTD_MSIL{level}.xml").write_text(f"<Product>{text}</Product>")
    return root


def landsat(folder, satellite, level, day="20240503"):
    """The files, and the pixels by the number of their band less one."""
    sensor, kind = {5: "T", 7: "E"}.get(satellite, "C"), "L2SP" if level == 2 else "L1TP"
    scene = f"L{sensor}0{satellite}_{kind}_190028_{day}_20250101_02_T1"
    folder.mkdir(exist_ok=True)
    pixels, thermal = ground(11), [10, 11] if satellite > 7 else [6]
    numbers = range(1, {5: 8, 7: 9}.get(satellite, 12))
    for n in (n for n in numbers if level == 1 or n not in (8, 9, 11)):
        ends = [f"{'ST' if n in thermal else 'SR'}_B{n}" if level == 2 else f"B{n}"]
        ends = ["B6_VCID_1", "B6_VCID_2"] if (satellite, level, n) == (7, 1, 6) else ends
        values = pixels[n - 1].repeat(2, 0).repeat(2, 1) if n == 8 else pixels[n - 1]
        values = values * (np.arange(values.shape[1]) > 9) if n in thermal else values
        for end in ends:
            write(folder / f"{scene}_{end}.TIF", values, transform=at(15 if n == 8 else 30))
    write(folder / f"{scene}_QA_PIXEL.TIF", classes(21824, 22280, "uint16"), transform=at(30))
    lines = [
        f"REFLECTANCE_MULT_BAND_{n} = 2.0E-05\nREFLECTANCE_ADD_BAND_{n} = -0.1\n"
        for n in range(1, 10)
    ]
    (folder / f"{scene}_MTL.txt").write_text("".join(lines))
    return folder / f"{scene}_MTL.txt", pixels


def item(folder, pixels, day="2024-05-03", **properties):
    """A STAC item with the bands blue, green, red and nir, and Sentinel-2's classes."""
    folder.mkdir(exist_ok=True)
    outline = [[14.9, 46.9], [15.1, 46.9], [15.1, 47.0], [14.9, 47.0], [14.9, 46.9]]
    place = {"proj:epsg": 32633, "proj:shape": pixels.shape[1:], "proj:transform": at(10)[:6]}
    found = pystac.Item(
        folder.name,
        {"type": "Polygon", "coordinates": [outline]},
        [14.9, 46.9, 15.1, 47.0],
        datetime.fromisoformat(f"{day}T10:00:00Z"),
        properties,
        stac_extensions=[
            f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json"
            for name in ("projection", "raster", "eo")
        ],
    )
    for key, values in zip(
        ("blue", "green", "red", "nir", "scl"),
        [*pixels, classes(4, 9, shape=pixels.shape[1:])],
        strict=True,
    ):
        units = {"scale": 1e-4, "offset": -0.1} if key != "scl" else {}
        fields = place | {"raster:bands": [{"nodata": 0, "data_type": str(values.dtype)} | units]}
        fields |= {"eo:bands": [{"name": key, "common_name": key}]} if units else {}
        path = write(folder / f"{key}.tif", values, nodata=0)
        found.add_asset(
            key, pystac.Asset(str(path), None, None, pystac.MediaType.COG, ["data"], fields)
        )
    return found


def saved(found, folder):
    """As a file beside its assets."""
    document = found.to_dict()
    for asset in document["assets"].values():
        asset["href"] = asset["href"].replace(f"{folder}/", "./")
    (folder / "item.json").write_text(json.dumps(document))
    return folder / "item.json"
