import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import labelled, random_pair

import adraster
from adraster.scoring.calibration import Scale


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(64, 50_000), st.sampled_from(["normal", "standard_cauchy", "poisson"]))
def test_the_scale_rises_and_never_overstates_rarity_by_much(count, distribution):
    values = getattr(np.random.default_rng(count), distribution)(size=count).astype("float32")
    scale = Scale.of(values)
    beyond = values.max() + np.float32([1, 10, 1e3, 1e9])
    scores = scale(np.concatenate([np.sort(values), beyond]))
    assert scores[0] == 0
    assert (np.diff(scores) >= -1e-6).all()
    assert (np.diff(scores[-4:]) > 0).all()
    for level in np.arange(0.5, scale.measured_up_to, 0.5):
        assert np.mean(scores[:count] >= level) <= 1.3 * 10**-level


def test_nan_has_no_score_and_constant_values_flag_nothing():
    scale = Scale.of(np.ones(100, "float32"))
    np.testing.assert_array_equal(scale(np.float32([np.nan, 1, 0])), [np.nan, 0, 0])


@pytest.mark.parametrize("method", ["svm", "hyperbolic"])
def test_rates_hold_on_a_scene_too_large_to_sample_whole(method):
    before, after = random_pair(shape=(1500, 1600), bands=(2, 2))
    after += np.linspace(0, 40, 1600, dtype="float32") * np.float32(np.sin(before[:1] / 50))
    result = adraster.change(labelled(before), labelled(after), method=method).values
    for level in (2, 3):
        assert np.mean(result >= level) == pytest.approx(10.0**-level, rel=0.3)


@pytest.mark.parametrize("method", ["svm", "chronochrome"])
def test_rates_hold_on_held_out_ordinary_ground_however_much_else_changed(method):
    before, after = random_pair(shape=(900, 700))
    after[:, :, 500:] = after[:, ::-1, 500:]
    ordinary = np.zeros((900, 700), bool)
    ordinary[:, :480] = True
    shown = ordinary & (np.random.default_rng(0).random(ordinary.shape) < 0.5)
    normal = xr.DataArray(shown.astype("uint8"), dims=("y", "x"))
    result = adraster.change(labelled(before), labelled(after), method=method, normal=normal).values
    for level in (2, 3):
        assert np.mean(result[ordinary & ~shown] >= level) == pytest.approx(10.0**-level, rel=0.25)
    assert np.mean(result[:, 520:] >= 3) > 0.9


def test_a_small_ordinary_area_is_found_in_a_large_scene():
    before, after = random_pair(shape=(1500, 1600), bands=(1, 1))
    shown = np.zeros((1500, 1600), "uint8")
    shown[700:760, 1500:1560] = shown[20:50, 30:70] = 1
    normal = xr.DataArray(shown, dims=("y", "x"))
    result = adraster.change(labelled(before), labelled(after), normal=normal).values
    assert np.mean(result[shown == 1] >= 2) == pytest.approx(0.01, rel=0.15)


def test_a_little_valid_ground_is_found_in_a_large_scene():
    pair = np.full((2, 1, 4000, 4000), np.nan, "float32")
    pair[..., 3010:3106, 700:820] = random_pair(bands=(1, 1))
    result = adraster.change(*map(labelled, pair)).values[3010:3106, 700:820]
    assert np.mean(result >= 2) == pytest.approx(0.01, rel=0.15)
