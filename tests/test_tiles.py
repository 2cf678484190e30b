import json

import numpy as np
import pytest
import rasterio
from scenes import PLACE, auc, labelled, read, run, write
from scipy.ndimage import binary_dilation, gaussian_filter

import adraster
from adraster.detectors import tile_detectors
from adraster.errors import AdrasterError
from adraster.pipeline import sampling

METHODS = ["rbm", "tile-rx", "rx"]


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(tile_detectors, "_UPDATES", 200)


def ground(shape=(160, 160), bands=3, seed=0, sigma=0.8):
    noise = np.random.default_rng(seed).standard_normal((bands, *shape))
    smooth = gaussian_filter(noise, (0, sigma, sigma), mode="wrap")
    return (smooth / smooth.std()).astype("float32")


def furrows(shape, angle):
    rows, cols = np.indices(shape)
    return np.sin(1.3 * (rows * np.cos(angle) + cols * np.sin(angle))).astype("float32")


def patch(shape, top, left, side=16):
    mask = np.zeros(shape, bool)
    mask[top : top + side, left : left + side] = True
    return mask


def scores(image, **options):
    return adraster.tiles(labelled(image), **options).values


def area(mask):
    return labelled(mask[None].astype("uint8"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "tile-rx"},
        {"training": "persistent"},
        {"training": "plain", "gibbs_cycles": 1},
        {"visible": "binary"},
        {"tile_size": 7},
        {"tile_size": 17},
    ],
    ids=str,
)
def test_a_pattern_of_ordinary_values_is_found(options):
    image, odd = ground(), patch((160, 160), 50, 70, 20)
    image[:, odd] = 0.45 * image[:, odd] + 1.25 * furrows(odd.shape, 0.5)[odd]
    assert auc(scores(image, **options), odd) > 0.96
    assert auc(scores(image, method="rx"), odd) < 0.7


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [2, 3, 8])
def test_a_small_object_of_a_new_material_ranks_first_among_200_bands(method, size):
    rng = np.random.default_rng(0)
    image = np.tensordot(rng.standard_normal((200, 12)), ground((72, 72), 12), 1)
    image += 0.05 * rng.standard_normal(image.shape)
    odd = patch((72, 72), 30, 41, 3)
    image[:, odd] += 0.5 * rng.standard_normal((200, 1))
    layer = scores(image, method=method, tile_size=size)
    assert binary_dilation(odd, iterations=size // 2).ravel()[layer.argmax()]


def test_rx_is_the_mahalanobis_distance():
    image = np.tensordot([[1, 0.5, 0], [0, 2, 1], [3, 0, 1]], ground(), 1)
    pixels = image.reshape(3, -1) - image.mean(axis=(1, 2))[:, None]
    expected = (pixels * np.linalg.solve(np.cov(pixels, bias=True), pixels)).sum(axis=0)
    layer = scores(image, method="rx", trim=0, raw=True)
    np.testing.assert_allclose(layer.ravel(), expected, rtol=1e-3, atol=1e-4)


def test_the_trained_rbm_alone_finds_what_lies_between_two_grounds(monkeypatch):
    shape = (320, 320)
    dark, bright = 0.5 * ground(shape, 1) - 3, ground(shape, 1, seed=1, sigma=0) + 3
    odd = patch(shape, 40, 60, 32) | patch(shape, 200, 230, 32)
    image = np.where(odd, (dark + bright) / 2, np.where(np.arange(320) < 160, dark, bright))
    trained, gaussian = (auc(scores(image, method=method), odd) for method in METHODS[:2])
    monkeypatch.setattr(tile_detectors, "_UPDATES", 0)
    assert trained > 0.9
    assert trained > max(gaussian, auc(scores(image), odd)) + 0.1


def two_oddities():
    first, second = patch((160, 160), 20, 20, 40), patch((160, 160), 90, 100, 40)
    return (
        ground() + first * furrows(first.shape, 0) + second * furrows(first.shape, 1.6),
        first,
        second,
    )


def test_the_dissimilar_image_decides_which_oddity_ranks_first():
    image, first, second = two_oddities()
    either = first | second
    for angle, wanted in ((0, first), (1.6, second)):
        example = ground((40, 40), seed=1) + furrows((40, 40), angle)
        layer = scores(image, dissimilar=labelled(example))
        assert auc(layer[either], wanted[either]) > 0.9


def polygon(path, top, left, side):
    corners = [(0, 0), (0, side), (side, side), (side, 0), (0, 0)]
    ring = [
        rasterio.transform.xy(PLACE["transform"], top + y, left + x, offset="ul")
        for x, y in corners
    ]
    crs = {"type": "name", "properties": {"name": PLACE["crs"]}}
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": [feature]}))
    return path


def test_a_dissimilar_polygon_finds_the_rest_of_its_kind(tmp_path):
    image, first, second = two_oddities()
    example = polygon(tmp_path / "example.geojson", 24, 24, 14)
    layer = adraster.tiles(write(tmp_path / "image.tif", image), dissimilar=example).values
    rest = (first | second) & ~patch(first.shape, 20, 20, 22)
    assert auc(layer[rest], first[rest]) > 0.9


def test_dissimilar_polygons_over_everything_are_refused(tmp_path):
    everything = polygon(tmp_path / "all.geojson", 0, 0, 160)
    with pytest.raises(AdrasterError, match="draw it smaller"):
        adraster.tiles(write(tmp_path / "image.tif", ground()), dissimilar=everything)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dissimilar": labelled(ground(bands=2))}, "3 band.*gives 2"),
        ({"dissimilar": labelled(ground((2, 100)))}, "no room for a tile"),
        ({"dissimilar": labelled(ground()), "method": "rx"}, "Only --method rbm"),
        ({"dissimilar": labelled(ground()), "training": "plain"}, "Only --method rbm"),
        ({"normal": area(patch((160, 160), 0, 0, 10))}, "--normal area has too little room"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    with pytest.raises(AdrasterError, match=words):
        scores(ground(), **options)


@pytest.mark.parametrize(("shape", "size"), [((9, 9), 16), ((2, 200), 8), ((30, 30), 64)])
def test_an_image_without_room_for_tiles_is_refused(shape, size):
    with pytest.raises(AdrasterError, match="lower --tile-size"):
        scores(ground(shape), tile_size=size)


@pytest.mark.parametrize(
    ("shape", "size"), [((16, 16), 8), ((9, 9), 2), ((7, 99), 8), ((99, 99), 64)]
)
def test_a_small_image_is_scored_everywhere(shape, size):
    layer = scores(ground(shape), tile_size=size)
    assert np.isfinite(layer).all() and layer.max() > 0.8


@pytest.mark.parametrize("method", METHODS)
def test_the_one_object_on_flat_ground_ranks_first(method):
    image, odd = np.full((2, 500, 500), 7, "uint8"), patch((500, 500), 40, 52, 2)
    image[:, odd] = [[90], [200]]
    assert auc(scores(image, method=method), odd) > 0.98


@pytest.mark.parametrize("method", METHODS)
def test_gain_offset_and_idle_bands_do_not_move_the_scores(method):
    image = np.exp(np.tensordot([[1, 0.5, 0], [0, 0.6, 0.3], [0.3, 0, 0.2]], ground(), 1) / 2)
    layer = scores(image, method=method)
    moved = image * np.reshape([0.003, -40, 7], (3, 1, 1)) + 1000
    np.testing.assert_allclose(scores(moved, method=method), layer, atol=0.02)
    idle = np.vstack([image, image, np.full_like(image[:1], 5)])
    np.testing.assert_allclose(scores(idle, method=method), layer, atol=0.02)


@pytest.mark.parametrize(
    "options",
    [{}, {"tile_size": 3}, {"tile_size": 11, "method": "tile-rx"}, {"visible": "binary"}],
    ids=str,
)
def test_chunks_change_no_bit(options, tmp_path):
    image = ground((101, 133), 11)
    image[:, 30:50, 60:75] = image[:, ::17, ::13] = np.nan
    whole = scores(image, raw=True, save_model=tmp_path / "m.adraster", **options)
    assert np.array_equal(np.isnan(whole), np.isnan(image[0]))
    for side in (19, 50):
        parts = scores(image, raw=True, model=tmp_path / "m.adraster", chunk_size=side)
        assert np.array_equal(parts, whole, equal_nan=True)


@pytest.mark.parametrize("size", [3, 8])
@pytest.mark.parametrize("sigma", [0, 2])
def test_nodata_and_edges_raise_no_scores(size, sigma):
    image = ground((240, 240), sigma=sigma)
    rows, cols = np.indices((240, 240))
    speckle = np.random.default_rng(1).random((240, 240)) < np.where(cols < 120, 0.03, 0.6)
    holes = [
        speckle & (rows < 40),
        (rows % 9 == 0) & (abs(rows - 90) < 25),
        (np.hypot(rows - 180, cols - 60) < 35) | (abs(rows - 180) + abs(cols - 170) < 45),
    ]
    image[:, np.any(holes, axis=0)] = np.nan
    layer = scores(image, tile_size=size)
    assert np.array_equal(np.isnan(layer), np.isnan(image[0]))
    rim = ~patch((240, 240), 2, 2, 236)
    near = [binary_dilation(hole, iterations=2) for hole in holes] + [rim]
    far = np.quantile(layer[~np.any(near, axis=0)], 0.95)
    shares = [(layer[beside & np.isfinite(layer)] > far).mean() for beside in near]
    assert max(shares) < 0.075, shares


@pytest.mark.parametrize("size", [3, 8])
def test_objects_in_a_corner_beside_nodata_and_among_holes_are_found(size):
    image = ground((241, 243))
    places = [patch((241, 243), *at, 4) for at in ((237, 239), (100, 60), (20, 200))]
    image[:, np.any(places, axis=0)] += 12
    image[:, 80:130, 30:60] = image[:, :50:3, 170::4] = np.nan
    layer = scores(image, tile_size=size)
    ordinary = ~binary_dilation(np.any(places, axis=0), iterations=2 * size)
    means = [np.nanmean(layer[place]) for place in places]
    assert min(means) > np.nanmax(layer[ordinary]), means


@pytest.mark.parametrize("method", METHODS)
def test_a_scene_sampled_in_windows_is_flagged_at_the_rate(method, monkeypatch):
    monkeypatch.setattr(sampling, "_WHOLE_PIXELS", 0)
    layer = scores(ground((672, 672), 2), method=method)
    assert (layer >= 2).mean() == pytest.approx(0.01, rel=0.25)
    assert (layer >= 3).mean() == pytest.approx(0.001, rel=0.25)


@pytest.mark.parametrize(("method", "bands"), [("rbm", 3), ("tile-rx", 3), ("rx", 60)])
def test_a_small_normal_area_calibrates_the_ground_outside_it(method, bands):
    normal = patch((300, 300), 20, 30, 120 if bands == 3 else 50)
    layer = scores(ground((300, 300), bands), method=method, normal=area(normal))
    assert 0.05 < (layer[~normal] >= 1).mean() < 0.16


def test_a_wild_value_is_found_and_spoils_nothing():
    image, odd = ground(), patch((160, 160), 100, 70, 20)
    image += 1.5 * odd * furrows(odd.shape, 0.5)
    image[1, 20, 30] = 1e6
    layer = scores(image)
    assert np.isfinite(layer).all() and layer[20, 30] > 2 and auc(layer, odd) > 0.97


def test_the_command_line_writes_the_layer_and_regions(tmp_path):
    image = ground()
    image[:, 60:66, 90:96] += 8
    path, out = write(tmp_path / "image.tif", image), tmp_path / "tiles.tif"
    done = run("tiles", path, "-o", out, "--regions", tmp_path / "places.geojson")
    assert done.returncode == 0, done.stderr
    assert patch((160, 160), 58, 88, 10).ravel()[read(out).argmax()]
    assert json.loads((tmp_path / "places.geojson").read_text())["features"]
