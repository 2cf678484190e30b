"""Products as they are delivered give their date, bands, units and clouds."""

import json
import shutil
from datetime import date

import numpy as np
import products
import pystac
import pytest
from products import CLOUD, at, classes, ground
from scenes import labelled, open_scene, read, run, write

import adraster
from adraster import AdrasterError
from adraster.raster.gdal.handles import HANDLES
from adraster.raster.inputs.dates import days_of_name

DAY = date(2024, 5, 3)


def opened(source, **options):
    scene = open_scene([source], **options)
    patch = scene.read(scene.grid.box)
    return scene.images[0], patch.images[0], patch.valid


def assert_cloud_is_out(valid, margin):
    expected = np.ones_like(valid)
    expected[tuple(slice(max(0, s.start - margin), s.stop + margin) for s in CLOUD)] = False
    np.testing.assert_array_equal(valid, expected)


def packed(folder, kind):
    return shutil.make_archive(folder.parent / "packed", kind, folder.parent, folder.name)


DOORS = {
    "folder": lambda root: root,
    "outer folder": lambda root: root.parent,
    "zip": lambda root: packed(root, "zip"),
    "metadata": lambda root: next(root.glob("MTD_*")),
    "pattern": lambda root: root / "**/*.jp2",
}


@pytest.mark.parametrize("door", DOORS)
def test_a_safe_through_each_door(tmp_path, door):
    pixels = ground(12)
    image, values, valid = opened(DOORS[door](products.safe(tmp_path / "x [2024]", pixels)))
    assert " ".join(image.band_names) == "B02 B03 B04 B05 B06 B07 B08 B8A B11 B12"
    assert image.day == DAY and image.roles[:3] == ("blue", "green", "red")
    np.testing.assert_allclose(values[:3], (pixels[1:4] - 1000) / 10_000, rtol=1e-6)
    assert_cloud_is_out(valid, 6)


@pytest.mark.parametrize(("baseline", "offset"), [("03.01", 0), ("05.00", 1000)])
def test_level_1c_has_another_mask_and_offset_since_baseline_4(tmp_path, baseline, offset):
    pixels = ground(12)
    _, values, valid = opened(products.safe(tmp_path, pixels, level="1C", baseline=baseline))
    np.testing.assert_allclose(values[0], (pixels[1] - offset) / 10_000, rtol=1e-6)
    assert_cloud_is_out(valid, 6)


def test_a_pattern_or_a_layer_of_qgis_picks_the_bands_and_the_product_gives_the_rest(tmp_path):
    root = products.safe(tmp_path, ground(12))
    image, _, valid = opened(root / "**/R10m/*_B*.jp2")
    assert image.band_names == ("B02", "B03", "B04", "B08") and not valid[CLOUD].any()
    layer = f"SENTINEL2_L2A:{root}/MTD_MSIL2A.xml:10m:EPSG_32633"
    assert opened(layer)[0].band_names == ("B04", "B03", "B02", "B08")
    assert opened(layer, bands=[[4, 1]])[0].band_names == ("B08", "B04")
    assert opened(root, bands=[["nir", "B4", "B01"]])[0].band_names == ("B08", "B04", "B01")


@pytest.mark.parametrize("door", ["folder", "tar", "metadata", "pattern"])
@pytest.mark.parametrize(("satellite", "level"), [(5, 2), (7, 1), (8, 2), (9, 1)])
def test_landsat_gives_its_reflective_bands_at_30_m(tmp_path, satellite, level, door):
    metadata, pixels = products.landsat(folder := tmp_path / "scene", satellite, level)
    doors = {"folder": folder, "metadata": metadata, "pattern": folder / "*_B*.TIF"}
    image, values, valid = opened(doors.get(door) or packed(folder, door))
    numbers = [n for n in range(1, 8) if satellite > 7 or n != 6]
    assert image.band_names == tuple(f"B{n}" for n in numbers) and image.day == DAY
    assert image.roles.index("red") == (3 if satellite > 7 else 2)
    scale, offset = (2.75e-5, -0.2) if level == 2 else (2e-5, -0.1)
    np.testing.assert_allclose(values, pixels[np.subtract(numbers, 1)] * scale + offset, atol=1e-6)
    assert_cloud_is_out(valid, 2)


@pytest.mark.parametrize(("kind", "names"), [("S30", "B02 B04 B8A"), ("L30", "B02 B04 B05")])
def test_hls(tmp_path, kind, names):
    stem, pixels = f"HLS.{kind}.T33TWM.2024124T101031.v2.0", ground(4).astype("int16")
    pixels[0, 0, 0] = -9999
    for name, band in zip([*names.split(), "B10"], pixels, strict=True):
        write(tmp_path / f"{stem}.{name}.tif", band, transform=at(30))
    write(tmp_path / f"{stem}.Fmask.tif", classes(64 + 32, 64 + 8), transform=at(30), nodata=255)
    image, values, valid = opened(tmp_path)
    assert (image.day, image.roles) == (DAY, ("blue", "red", "nir")) and not valid[0, 0]
    np.testing.assert_allclose(values, pixels[:3] / 10_000, rtol=1e-6)
    valid[0, 0] = True
    assert_cloud_is_out(valid, 2)


def test_a_superdove_file_finds_its_mask(tmp_path):
    stem, pixels = "20240503_093015_42_24a8_3B", ground(8)
    path = write(tmp_path / f"{stem}_AnalyticMS_SR_8b_clip.tif", pixels, transform=at(3))
    udm = np.zeros((8, 72, 96), "uint8")
    udm[0], udm[5], udm[6] = classes(1, 0), classes(0, 1), 99
    write(tmp_path / f"{stem}_udm2_clip.tif", udm, transform=at(3))
    for source in (path, tmp_path):
        image, values, valid = opened(source)
        assert [image.roles.index(role) for role in ("red", "green", "blue")] == [5, 3, 1]
        assert image.day == DAY and len(image.layers) == 1
        np.testing.assert_allclose(values, pixels / 10_000, rtol=1e-6)
        assert_cloud_is_out(valid, 20)


def test_snap(tmp_path):
    (tmp_path / "a.data").mkdir()
    pixels, text = ground(3).astype("float32"), ""
    pixels[0, :9] = 0
    for n, name in enumerate(["Sigma0_VV", "Sigma0_VH", "localIncidenceAngle"]):
        write(tmp_path / f"a.data/{name}.img", pixels[n], driver="ENVI")
        index = f"<BAND_INDEX>{n}</BAND_INDEX>"
        text += f'<Data_File><DATA_FILE_PATH href="a.data/{name}.hdr"/>{index}</Data_File>'
        text += f"<Spectral_Band_Info>{index}<BAND_NAME>{name}</BAND_NAME>"
        text += "<NO_DATA_VALUE_USED>true</NO_DATA_VALUE_USED><NO_DATA_VALUE>0.0</NO_DATA_VALUE>"
        text += "</Spectral_Band_Info>"
    start = "PRODUCT_SCENE_RASTER_START_TIME"
    text += f"<{start}>03-MAY-2024 05:10:11.123456</{start}>"
    (tmp_path / "a.dim").write_text(f"<Dimap_Document>{text}</Dimap_Document>")
    image, values, valid = opened(tmp_path / "a.dim")
    assert (image.band_names, image.day) == (("Sigma0_VV", "Sigma0_VH"), DAY)
    assert (values == pixels[:2]).all() and (valid == (pixels[0] > 0)).all()
    HANDLES.close_all()
    (tmp_path / "a.data/Sigma0_VH.img").unlink()
    with pytest.raises(AdrasterError, match=r"needs a\.data/Sigma0_VH"):
        opened(tmp_path / "a.dim")


@pytest.mark.parametrize("door", ["object", "collection", "file", "folder", "address"])
def test_a_stac_item(tmp_path, served, door):
    item = products.item(folder := tmp_path / "one", pixels := ground(4))
    doors = {
        "object": item,
        "collection": pystac.ItemCollection([item]),
        "file": products.saved(item, folder),
        "folder": folder,
        "address": f"http://{served}/public/one/item.json",
    }
    image, values, valid = opened(doors[door])
    assert (image.day, image.roles) == (DAY, ("blue", "green", "red", "nir"))
    np.testing.assert_allclose(values, (pixels - 1000) / 10_000, rtol=1e-6)
    assert_cloud_is_out(valid, 6)


def test_an_item_explains_its_own_classes_and_offset(tmp_path):
    item = products.item(tmp_path, pixels := ground(4), **{"earthsearch:boa_offset_applied": True})
    mask = item.assets["state"] = item.assets.pop("scl")
    mask.href = str(write(tmp_path / "state.tif", classes(1, 7)))
    names = {1: "not_cloud", 7: "thick cloud"}
    mask.extra_fields["classification:classes"] = [
        {"value": v, "name": n} for v, n in names.items()
    ]
    item.assets["swir16"] = item.assets["red"].clone()
    item.assets["swir16"].href = "http://127.0.0.1:9/B11.tif"
    image, values, valid = opened(products.saved(item, tmp_path))
    assert image.count == 4
    np.testing.assert_allclose(values, pixels / 10_000, rtol=1e-6)
    assert_cloud_is_out(valid, 6)


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("T33_SCL_20m.tif", classes(5, 3)),
        ("a_QA_PIXEL.TIF", classes(21952, 23888, "uint16")),
        ("a.Fmask.tif", classes(192, 194)),
        ("a_udm2.tif", np.stack([classes(0, n == 2) for n in range(8)])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mask_understands_quality_files(tmp_path, name, mask):
    image = write(tmp_path / "image.tif", ground(2))
    assert_cloud_is_out(opened(image, masks=[write(tmp_path / name, mask)])[2], 0)


def test_a_band_of_classes_in_a_stack_or_an_array_masks_the_others():
    stack = np.concatenate([ground(2), classes(4, 8)[None]]).astype(float)
    image, _, valid = opened(labelled(stack).assign_coords(band=["red", "nir", "SCL"]))
    assert image.band_names == ("red", "nir")
    assert_cloud_is_out(valid, 2)


def test_the_summary_says_how_much_was_masked_and_the_user_chooses(tmp_path):
    noise = np.random.default_rng(1).integers(0, 300, (12, 72, 96), dtype="uint16")
    pair = (
        products.safe(tmp_path, ground(12), cloud=11),
        products.safe(tmp_path, ground(12) + noise, "20240712"),
    )
    layer, answer = tmp_path / "out.tif", tmp_path / "out.json"
    done = run("change", *pair, "-o", layer, "--json", answer, "--chunk-size", 20)
    assert f"Masked 8.3% of {pair[1].name}: cloud, shadow, cirrus, fill in its SCL" in done.stdout
    inputs = json.loads(answer.read_text())["inputs"]
    assert [(i["date"], i["masked"]) for i in inputs] == [("2024-05-03", 0), ("2024-07-12", 1 / 12)]
    assert_cloud_is_out(np.isfinite(read(layer)), 6)
    assert adraster.change(*pair, mask_classes="none").notnull().all()
    assert adraster.change(*pair, mask_classes=["shadow"]).notnull().all()
    assert_cloud_is_out(adraster.change(*pair, mask_classes="snow").notnull().values, 6)
    with pytest.raises(AdrasterError, match="2 dates; choose with --dates"):
        adraster.change(tmp_path, tmp_path)
    assert adraster.change(tmp_path, tmp_path, dates=[DAY, "2024-07-12"]).equals(
        adraster.change(*pair)
    )


def test_a_saved_model_keeps_bands_that_are_no_default(tmp_path):
    products.landsat(folder := tmp_path / "scene", 8, 2)
    model, bands = tmp_path / "m.adraster", "1-7,B10"
    first = adraster.tiles(folder, method="rx", bands=bands, save_model=model)
    assert adraster.tiles(folder, model=model).equals(first)


@pytest.mark.parametrize("by_band", [False, True])
def test_tiles_side_by_side_are_a_mosaic(tmp_path, by_band):
    pixels = ground(3)
    for top, left in [(40, 0), (0, 0), (0, 50)]:
        tile, place = (
            pixels[:, top : top + 42, left : left + 50],
            at(10) * at(1).translation(left, top),
        )
        for end, values in enumerate(tile) if by_band else [("", tile)]:
            write(tmp_path / f"export-{9 - top}-{left}_B{end}.tif", values, transform=place)
    scene = open_scene([tmp_path / "export-*.tif", write(tmp_path / "whole.tif", pixels)])
    patch = scene.read(scene.grid.box)
    assert scene.grid.transform == at(10) and (~patch.valid).sum() == 30 * 46
    assert (patch.images[0] == pixels)[:, patch.valid].all()
    lazy = adraster.open_image(tmp_path / "export-*.tif", chunks=32).values
    np.testing.assert_array_equal(lazy, np.where(patch.valid, pixels, np.nan))


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("2024-05-03.tif", [DAY]),
        ("site_20240503T101031_B02.tif", [DAY]),
        ("20240503101031.tif", [DAY]),
        ("2024_05_03/red.tif", [DAY]),
        ("LC08_L2SP_190028_20240503_20240511_02_T1.tif", [DAY]),
        ("MOD09.A2024124.h18v04.tif", [DAY]),
        ("mean_20240503_20240603.tif", [DAY, date(2024, 6, 3)]),
        ("03-05-2024.tif", []),
        ("tile-0000020240-0000000503.tif", []),
    ],
)
def test_days_in_names(name, days):
    assert days_of_name(name) == days
