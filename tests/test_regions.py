import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from rasterio.features import rasterize
from scenes import PLACE, random_pair, read, write_pair
from scipy import ndimage

import adraster


def find(folder, images, profile=None, suffix="gpkg", **options):
    path = folder / f"regions.{suffix}"
    pair = write_pair(folder, images, **profile or {})
    options = {"method": "chronochrome", "flags": folder / "flags.tif"} | options
    result = adraster.change(*pair, folder / "out.tif", regions=path, overwrite=True, **options)
    meta, _, outlines, columns = pyogrio.raw.read(path)
    return (
        result.values,
        shapely.from_wkb(outlines),
        dict(zip(meta["fields"], columns, strict=True)),
    )


@pytest.mark.parametrize("context", [0, 12])
def test_regions_are_the_connected_flags_whatever_the_chunks(tmp_path, context):
    options = {"false_alarm_rate": 0.3, "context": context}
    scores, outlines, columns = find(tmp_path, random_pair(), chunk_size=16, **options)
    flagged = read(tmp_path / "flags.tif") == 1
    np.testing.assert_array_equal(flagged, scores >= -np.log10(0.3))
    labels, count = ndimage.label(flagged, np.ones((3, 3)))
    ranks = zip(outlines, columns["rank"], strict=True)
    drawn = rasterize(ranks, flagged.shape, transform=PLACE["transform"])
    assert len(outlines) == count == len(set(zip(labels[flagged], drawn[flagged], strict=True)))
    assert ((drawn > 0) == flagged).all()
    assert shapely.is_valid(outlines).all()
    np.testing.assert_allclose(columns["area"], shapely.area(outlines))
    np.testing.assert_allclose(
        columns["peak_score"], ndimage.maximum(scores, drawn, columns["rank"])
    )
    np.testing.assert_allclose(columns["mean_score"], ndimage.mean(scores, drawn, columns["rank"]))
    assert (np.diff(columns["peak_score"]) <= 0).all()

    _, whole, same = find(tmp_path, random_pair(), **options)
    assert shapely.equals(outlines, whole).all()
    assert list(columns["bands"]) == list(same["bands"])


def test_the_band_that_changed_is_named_and_small_regions_can_be_dropped(tmp_path):
    before, after = random_pair()
    after[1, 40:48, 40:48] -= 400
    _, _, every = find(tmp_path, (before, after), false_alarm_rate=0.05)
    _, _, large = find(tmp_path, (before, after), false_alarm_rate=0.05, min_area=5000)
    _, _, top = find(tmp_path, (before, after), false_alarm_rate=0.05, top=2, suffix="geojson")
    assert len(every["rank"]) > 2
    assert list(large["rank"]) == [1]
    assert large["bands"][0].split(",")[0].rpartition(" ")[0].endswith("2")
    assert float(large["bands"][0].split(",")[0].split()[-1]) < -2
    np.testing.assert_allclose(top["peak_score"], every["peak_score"][:2])


@pytest.mark.parametrize(
    ("crs", "transform", "pixel_area"),
    [
        ("EPSG:4326", rasterio.Affine(1e-4, 0, 10, 0, -1e-4, 60), 11.141 * 5.580),
        ("EPSG:3857", rasterio.Affine(10, 0, 0, 0, -10, 8_399_738), 25.1),
        ("EPSG:2263", rasterio.Affine(10, 0, 1e6, 0, -10, 2e5), 9.29),
    ],
)
def test_areas_are_square_metres_of_ground(tmp_path, crs, transform, pixel_area):
    _, _, columns = find(
        tmp_path, random_pair(), {"crs": crs, "transform": transform}, false_alarm_rate=0.01
    )
    assert len(columns["area"])
    np.testing.assert_allclose(columns["area"] / columns["pixels"], pixel_area, rtol=0.005)


def test_no_detections_give_an_empty_layer(tmp_path):
    _, outlines, _ = find(tmp_path, random_pair(), false_alarm_rate=1e-12)
    assert len(outlines) == 0


def test_raw_layers_are_flagged_at_the_same_rate(tmp_path):
    find(tmp_path, random_pair(), false_alarm_rate=0.01)
    calibrated = read(tmp_path / "flags.tif")
    find(tmp_path, random_pair(), false_alarm_rate=0.01, raw=True)
    np.testing.assert_array_equal(read(tmp_path / "flags.tif"), calibrated)
