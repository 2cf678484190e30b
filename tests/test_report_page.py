import base64
import html
import io
import re

import numpy as np
import pytest
import rasterio
from PIL import Image
from scenes import labelled, open_scene, random_pair, read, write, write_pair

import adraster
from adraster.pipeline.workers.choice import open_workers
from adraster.raster.inputs.roles import roles_of_names
from adraster.report import views
from adraster.report.pictures import display_bands

QUICK = {"method": "chronochrome", "context": 0}


def report(folder, sources, name="report", **options):
    page = folder / f"{name}.html"
    adraster.change(*sources, folder / f"{name}.tif", report=page, **QUICK | options)
    return page.read_text("utf-8")


def pictures(page):
    found = re.findall(r'alt="([^"]*)" src="data:image/\w+;base64,([^"]*)"', page)
    opened = ((alt, Image.open(io.BytesIO(base64.b64decode(data)))) for alt, data in found)
    return {alt: np.asarray(picture.convert("RGBA")).astype(int) for alt, picture in opened}


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def planted(shape=(96, 120), bands=(3, 3), at=np.s_[40:43, 70:73]):
    before, after = random_pair(shape=shape, bands=bands)
    after[0][at] += 3000
    return before, after


def test_the_top_region_is_shown_where_it_is(tmp_path):
    page = report(tmp_path, write_pair(tmp_path, planted()), flags=tmp_path / "flags.tif")
    shown = pictures(page)
    middle = np.s_[19:22, 19:22]
    assert (shown["After, region 1"][middle][..., 0] == 255).all()
    assert (shown["Before, region 1"][middle][..., 0] < 255).any()
    assert (shown["Score, region 1"][middle][..., 0] >= 0xF0).all()
    corners = re.search(r'id="outline-1" d="M([^"]*)"', page)[1].split()
    assert set(corners) == {"18.75", "22.25"}
    left, top = map(float, re.search(r"left: ([\d.]+)%; top: ([\d.]+)%; z-", page).groups())
    assert 70 < left * 1.2 < 73 and 40 < top * 0.96 < 43
    flagged = read(tmp_path / "flags.tif") == 1
    assert np.array_equal(shown["The highest scores"][..., 3] > 0, flagged)
    for text in (
        "1 place stands out, covering 900 m² (9 pixels)",
        "brighter",
        "°N 15.009",
        "x 5007",
    ):
        assert text in words(page)


def test_a_raw_layer_gives_the_same_page(tmp_path):
    pair = write_pair(tmp_path, planted())
    calibrated, raw = (pictures(report(tmp_path, pair, str(r), raw=r)) for r in (False, True))
    assert calibrated.keys() == raw.keys()
    assert all(np.array_equal(raw[name], calibrated[name]) for name in raw)


def test_a_date_has_one_stretch_in_all_chips(tmp_path):
    before, after = planted()
    after[0, 40:43, 80:83] += 1500
    pair = write_pair(tmp_path, (before, after))
    shown = pictures(report(tmp_path, pair, false_alarm_rate=0.002))
    assert np.array_equal(shown["After, region 1"][:, 10:], shown["After, region 2"][:, :-10])


@pytest.mark.parametrize(("top", "count"), [(None, 24), (3, 3), (60, 60), (5000, 100)])
def test_top_sets_the_number_of_chips_up_to_a_cap(tmp_path, top, count):
    page = report(tmp_path, map(labelled, planted()), false_alarm_rate=0.03, top=top)
    assert page.count("<article") == page.count('href="#region-') == count


def test_no_regions(tmp_path):
    page = report(tmp_path, write_pair(tmp_path, planted()), min_area=1e9)
    assert "No regions" in page and len(pictures(page)) == 2


@pytest.mark.parametrize("bands", [(1, 1), (2, 5), (200, 3)])
def test_any_band_count_with_nodata_and_no_crs(tmp_path, bands):
    before, after = planted(bands=bands)
    after[:, :, 80:] = np.nan
    page = report(tmp_path, map(labelled, (before, after)))
    shown = pictures(page)
    assert (shown["The whole scene"][..., 3] == 255 * (np.arange(120) < 80)).all()
    assert (shown["Score, region 1"][:, -5:, 3] == 0).all()
    assert "9 pixels" in page and "m²" not in page and "°" not in page


def test_a_huge_region_is_shown_whole(tmp_path):
    images = planted((60, 1500), at=np.s_[30, 100:1400])
    images[1][0, 30, 1300] += 9000
    page = report(tmp_path, write_pair(tmp_path, images))
    chip = pictures(page)["Score, region 1"]
    assert chip.shape == (500, 500, 4) and (chip[10, 34:466, 0] >= 0xF0).all()
    assert "row 30, column 1300" in page
    assert "highest score of 2 \N{MULTIPLICATION SIGN} 2 pixels" in page


def test_a_south_up_image_is_shown_north_up(tmp_path):
    south_up = rasterio.Affine(10, 0, 500_000, 0, 10, 5_200_000)
    page = report(tmp_path, write_pair(tmp_path, planted(), transform=south_up))
    assert "scaleY(-1)" in page
    assert 53 < 0.96 * float(re.search(r"%; top: ([\d.]+)%; z-", page)[1]) < 56


def test_a_later_image_on_another_grid(tmp_path):
    before, after = planted()
    finer = {"transform": rasterio.Affine(5, 0, 500_000, 0, -5, 5_200_000)}
    later = write(tmp_path / "after.tif", after.repeat(2, 1).repeat(2, 2), **finer)
    page = report(tmp_path, [write(tmp_path / "before.tif", before), later])
    assert (pictures(page)["After, region 1"][19:22, 19:22, 0] == 255).all()
    assert f"over {later}." in words(page)


def test_a_large_scene_is_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(views, "MAX_BACKDROP_BYTES", 50_000)
    pair = write_pair(tmp_path, planted())
    assert "too large to read again" in words(report(tmp_path, pair, "plain"))
    with rasterio.open(pair[0], "r+") as file:
        file.build_overviews([2, 4])
    assert f"over {pair[0]}." in words(report(tmp_path, pair, "with-overviews"))


def test_both_kinds_of_backdrop_show_the_bounded_ground(tmp_path, monkeypatch):
    ramps = np.stack([*np.indices((1300, 1100)), np.zeros((1300, 1100))]).astype("uint16") + 1
    path = write(tmp_path / "ramps.tif", ramps, tiled=True)
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4])
    scene = open_scene([path], bounds=(500_370, 5_187_500, 510_900, 5_199_790))
    view, expected = views.View.of(scene, scene.images[0]), ramps[:, 21:1250:6, 37:1090:6]
    with open_workers() as workers:
        assert np.array_equal(view.backdrop(6, workers), expected)
        monkeypatch.setattr(views, "MAX_BACKDROP_BYTES", 1 << 20)
        assert np.abs(view.backdrop(6, workers) - expected).max() <= 6


def test_tiles_show_one_image(tmp_path):
    image, page = write(tmp_path / "image.tif", planted()[1]), tmp_path / "page.html"
    adraster.tiles(image, tmp_path / "tiles.tif", method="rx", report=page)
    shown = pictures(page.read_text("utf-8"))
    assert {"Image, region 1", "Score, region 1"} == {n for n in shown if n.endswith("region 1")}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("nir Red Green Blue", "Red Green Blue"),
        ("B01 B02 B03 B04 B8A B11", "B04 B03 B02"),
        ("SR_B2 SR_B3 SR_B4 SR_B5", "SR_B4 SR_B3 SR_B2"),
        ("B1 B2 B3 B4 B5 B7", "B3 B2 B1"),
        ("coastal_blue blue green_i green yellow red rededge nir", "red green blue"),
        ("green red nir swir16", "nir red green"),
        ("Band_1 Band_2 Band_3", "Band_1 Band_2 Band_3"),
        ("1 2 3 4", "3 2 1"),
        ("VV VH", "VV VH VV"),
    ],
)
def test_colours_follow_the_bands_roles(names, expected):
    names = names.split()
    assert [names[n] for n in display_bands(roles_of_names(names))] == expected.split()
