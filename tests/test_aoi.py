"""Areas of interest, and areas that Python holds in memory."""

import geopandas
import numpy as np
import pyogrio.raw
import pytest
import shapely
from scenes import PLACE, random_pair, read, run, write, write_pair

import adraster
from adraster.raster.gdal.files import FileReader


def on_map(shape):
    return shapely.transform(shape, lambda at: np.column_stack(PLACE["transform"] @ tuple(at.T)))


TRIANGLE = on_map(shapely.Polygon([(20, 10), (110, 10), (20, 90)]))


@pytest.fixture
def pair(tmp_path):
    before, after = random_pair()
    after[0, 20:30, 30:40] += 400
    after[0, 75:85, 90:100] += 400
    return write_pair(tmp_path, (before, after))


def test_the_result_is_cropped_to_the_area_and_has_no_place_outside_it(pair, tmp_path):
    frame = geopandas.GeoDataFrame(geometry=[TRIANGLE], crs=PLACE["crs"]).to_crs(4326)
    frame.to_file(tmp_path / "aoi.gpkg")
    files = "-o", tmp_path / "o.tif", "--regions", tmp_path / "r.gpkg"
    assert run("change", *pair, *files, "--aoi", tmp_path / "aoi.gpkg").stdout.startswith(
        "1 place "
    )
    scores, (outline,) = read(tmp_path / "o.tif"), pyogrio.raw.read(tmp_path / "r.gpkg")[2]
    assert scores.shape == (80, 90) and np.isfinite(scores).sum() == pytest.approx(3600, rel=0.01)
    assert shapely.from_wkb(outline).bounds == on_map(shapely.box(30, 20, 40, 30)).bounds
    for aoi in (TRIANGLE, frame, frame.geometry):
        np.testing.assert_array_equal(adraster.change(*pair, aoi=aoi, chunk_size=16), scores)


def test_ground_between_distant_parts_is_not_read(tmp_path, monkeypatch):
    image = write(tmp_path / "a.tif", random_pair(shape=(2048, 2048), bands=(1, 1))[0], tiled=True)
    corners = on_map(shapely.box(0, 0, 200, 200) | shapely.box(1850, 1850, 2048, 2048))
    windows, original = [], FileReader.read
    result = adraster.tiles(image, aoi=corners, method="rx", chunk_size=256)
    monkeypatch.setattr(FileReader, "read", lambda s, box: windows.append(box) or original(s, box))
    assert np.isfinite(result.values).sum() == 200**2 + 198**2
    assert len(windows) == 2


def test_every_area_may_be_in_memory(pair):
    first = on_map(shapely.box(25, 15, 45, 35))
    assert len(adraster.find_places(adraster.change(*pair, mask=first))) == 1
    normal = geopandas.GeoSeries([on_map(shapely.box(0, 40, 80, 96))], crs=PLACE["crs"])
    table = adraster.find_places(adraster.change(*pair, normal=normal)).table
    assert len(table) == 2
    table["verdict"] = ["yes", "no"]
    again = adraster.find_places(adraster.change(*pair, examples=table)).table
    assert again.status.tolist() == ["place", "mark"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"aoi": shapely.box(0, 0, 10, 10)}, "No polygon of the Polygon lies on"),
        ({"aoi": TRIANGLE.centroid}, "points or lines"),
        ({"aoi": "missing.gpkg"}, "--aoi takes polygons"),
        ({"aoi": TRIANGLE, "bounds": (501_000, 5_199_040, 501_200, 5_199_200)}, "holds no pixel"),
        ({"examples": np.zeros(3)}, "holds no shapes"),
    ],
)
def test_useless_areas_are_refused(pair, options, complaint):
    with pytest.raises(adraster.AdrasterError, match=complaint):
        adraster.change(*pair, **options)
