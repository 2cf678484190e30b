"""Units, the scale of a band and stray values leave a map alone, or get a refusal."""

import numpy as np
import pytest
import rasterio
import rioxarray
from scenes import AFTER, BEFORE, PLACE, labelled, random_pair, read, write

import adraster
from adraster.scoring.methods import METHODS


def agreement(first, second):
    both = np.isfinite(first + second)
    return np.corrcoef(first[both], second[both])[0, 1]


def radar_pair():
    """Power, with 4 looks, of two polarisations. A field floods."""
    rng = np.random.default_rng(0)
    power = np.exp((np.array(random_pair(shape=(140, 140), bands=(2, 2))) - 1200) / 120)
    power[1, :, 40:70, 50:90] = 0.004
    return (power * rng.gamma(4, 1 / 4, power.shape)).astype("f4")


@pytest.mark.parametrize("command", ["change", "tiles"])
def test_power_amplitude_and_decibels_give_one_map_and_a_model_keeps_its_scale(command, tmp_path):
    def run(form, **options):
        images = form(radar_pair())[command == "tiles" :]
        return getattr(adraster, command)(*map(labelled, images), **options)

    decibels, amplitude = run(lambda p: 10 * np.log10(p)), run(np.sqrt)
    power = run(np.asarray, save_model=tmp_path / "m.adraster")
    assert "logarithm" in power.attrs["adraster_notes"]
    assert "logarithm" not in decibels.attrs["adraster_notes"]
    assert min(agreement(decibels.values, other.values) for other in (power, amplitude)) > 0.98
    np.testing.assert_array_equal(run(np.asarray, model=tmp_path / "m.adraster"), power)


def test_optical_bands_keep_their_values():
    assert (
        "logarithm"
        not in adraster.change(BEFORE, AFTER, method="chronochrome").attrs["adraster_notes"]
    )


@pytest.mark.parametrize("value", [1e6, 1e30])
@pytest.mark.parametrize("name", ["svm", "chronochrome", "ec-hyperbolic", "rbm", "rx", "tile-rx"])
def test_a_handful_of_wild_pixels_does_not_move_the_fit(name, value):
    def run(wild):
        images = random_pair()
        for image in images:
            image[:, [5, 6, 7, 8, 9, 10], [5, 9, 6, 8, 10, 7]] = wild
        command = METHODS[name].command
        images = map(labelled, images[command == "tiles" :])
        return getattr(adraster, command)(
            *images, method=name, raw=True, trim=0, nodata=np.nan
        ).values

    assert agreement(run(value)[40:], run(np.nan)[40:]) > 0.999


def save(path, image, names=(), scale=1, offset=0, **profile):
    with rasterio.open(write(path, image, **profile), "r+") as file:
        file.scales, file.offsets = [scale] * len(image), [offset] * len(image)
        file.descriptions = names or [""] * len(image)
    return path


NAMES = ("B02", "B03", "B04", "B08")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The sample's counts, a model fitted to them as tagged reflectance, and its scores."""
    folder = tmp_path_factory.mktemp("units")
    counts = [read(path)[:, :300, :300] for path in (BEFORE, AFTER)]
    pair = [save(folder / f"{n}.tif", image, NAMES, 1e-4) for n, image in enumerate(counts)]
    scores = adraster.change(*pair, method="chronochrome", save_model=folder / "m.adraster")
    return counts, folder / "m.adraster", scores.values


@pytest.mark.parametrize("opened", [str, adraster.open_image, rioxarray.open_rasterio])
@pytest.mark.parametrize("form", ["floats", "offset"])
def test_a_model_reads_physical_units(fitted, tmp_path, form, opened):
    counts, model, scores = fitted
    paths = [tmp_path / "a.tif", tmp_path / "b.tif"]
    for path, image in zip(paths, counts, strict=True):
        if form == "floats":
            save(path, image / np.float32(1e4), ("SR_B2", "b3", "red", ""))
        else:
            save(path, image + 1000, NAMES, 1e-4, -0.1)
    np.testing.assert_allclose(adraster.change(*map(opened, paths), model=model), scores, atol=0.01)


@pytest.mark.parametrize(
    ("alter", "how", "complaint"),
    [
        (lambda a: a, {}, "typical values of 0.0"),
        (lambda a: a + 1000, {"scale": 1e-4}, "typical values"),
        (lambda a: a * 2, {"scale": 1e-4}, "typical values"),
        (lambda a: a, {"scale": 1e-4, "names": ("B05", "B06", "B11", "B12")}, "B05, B06"),
        (
            lambda a: a,
            {"scale": 1e-4, "transform": PLACE["transform"] @ rasterio.Affine.scale(3)},
            "of 10 m, but .* of 30 m",
        ),
    ],
)
def test_a_scene_that_is_plainly_not_the_models_is_refused(fitted, tmp_path, alter, how, complaint):
    counts, model, _ = fitted
    pair = [save(tmp_path / f"{n}.tif", alter(image), **how) for n, image in enumerate(counts)]
    with pytest.raises(adraster.AdrasterError, match=complaint):
        adraster.change(*pair, model=model)


def test_another_season_or_a_flood_is_not_refused(fitted, tmp_path):
    (before, after), model, _ = fitted
    flooded = after.copy()
    flooded[:, :200] = after[:, 85:86, 265:266] + after[:, :200] % 9
    for images in ((after, before), (before, flooded)):
        pair = [save(tmp_path / f"{n}.tif", image, NAMES, 1e-4) for n, image in enumerate(images)]
        assert np.mean(adraster.change(*pair, model=model, shift=0).values >= 3) > 0.1
