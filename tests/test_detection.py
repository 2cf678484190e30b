"""The change pipeline recovers known truths."""

import numpy as np
import pytest
from scenes import AFTER, BEFORE, TRUTH, auc, labelled, random_pair, read
from scipy import ndimage, optimize

import adraster
from adraster.detectors.budget_svm import penalty_matrix, solve_logistic
from adraster.detectors.svm import SvmDetector
from adraster.scoring.methods import CHANGE_METHODS


def scores(before, after, **options):
    return adraster.change(labelled(before), labelled(after), **options).values


@pytest.mark.parametrize("method", CHANGE_METHODS)
def test_every_method_finds_the_sample_changes_at_an_honest_rate(method, tmp_path):
    flags, truth = tmp_path / "flags.tif", read(TRUTH)
    result = adraster.change(BEFORE, AFTER, tmp_path / "o.tif", method=method, flags=flags).values
    valid = truth != 255
    assert (np.isfinite(result) == valid).all()
    assert auc(result[valid], truth[valid] == 1) > 0.97
    for level in (2, 3):
        assert np.mean(result[read(flags) == 0] >= level) == pytest.approx(10.0**-level, rel=0.15)


def test_default_flags_each_sample_change_and_spares_the_unchanged_town():
    result, truth = adraster.change(BEFORE, AFTER).values, read(TRUTH)
    places, count = ndimage.label(truth == 1)
    assert count == 7
    assert min(ndimage.maximum(result, places, range(1, count + 1))) >= 2.5
    assert np.mean(result[225:275, 105:155] >= 3) < 0.01


def test_svm_learns_a_relation_that_no_line_follows():
    rng = np.random.default_rng(0)
    before = rng.uniform(-1, 1, (1, 20_000))
    after = np.cos(3 * before) + rng.normal(0, 0.03, before.shape)
    model = SvmDetector().fit(before, after)
    on_curve, off_curve = model.score(before, after), model.score(before, after[:, ::-1])
    assert np.mean(off_curve > np.quantile(on_curve, 0.99)) > 0.6


def test_budget_solver_reaches_the_optimum_of_an_independent_solver():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((2, 3000)).astype("float32")
    labels = np.sign(points[0] * points[1] + rng.normal(0, 0.5, 3000)).astype("float32")
    centres, sigma = points[:, :12].T.copy(), 0.8
    kernel = np.exp(-(sigma**2) * ((centres[:, :, None] - points) ** 2).sum(axis=1, dtype=float))
    penalty = penalty_matrix(centres, sigma)

    def objective(weights):
        return np.logaddexp(0, -labels * (weights @ kernel)).mean() + weights @ penalty @ weights

    best = optimize.minimize(objective, np.zeros(12), tol=1e-9).fun
    assert objective(solve_logistic(points, labels, centres, sigma)) == pytest.approx(best, 1e-5)


def test_trimming_keeps_a_large_change_from_hiding_itself():
    before, after = random_pair(shape=(160, 160))
    changed = np.zeros((160, 160), bool)
    changed[40:90, 30:100] = True
    after[0, changed] += 110
    per_pixel = {"method": "chronochrome", "context": 0, "raw": True}
    trimmed, contaminated = (scores(before, after, trim=f, **per_pixel) for f in (None, 0))
    assert np.median(trimmed[changed]) > 2 * np.median(contaminated[changed])
    assert auc(scores(before, after), changed) > 0.99


@pytest.mark.parametrize("method", ["svm", "chronochrome"])
def test_context_shows_a_faint_field_and_still_a_single_pixel(method):
    before, after = random_pair(shape=(200, 200))
    field = np.zeros((200, 200), bool)
    field[120:145, 120:145] = True
    after[:, field] += 22
    after[:, 50, 50] += 250 * np.array([1, -1, 1])
    with_context, per_pixel = (scores(before, after, method=method, context=n) for n in (12, 0))
    assert auc(with_context, field) > max(0.95, auc(per_pixel, field) + 0.05)
    assert with_context[50, 50] >= 3


@pytest.mark.parametrize("method", ["svm", "chronochrome", "covariance-equalization", "hyperbolic"])
@pytest.mark.parametrize("side", [2, 20])
@pytest.mark.parametrize("edit", ["paint", "paste", "brighten"])
def test_an_edited_copy_ranks_the_patch_first(method, side, edit):
    before = read(BEFORE)[:, :200, :200]
    after, patch = before.copy(), np.s_[..., 61 : 61 + side, 81 : 81 + side]
    pasted = read(BEFORE)[:, 240 : 240 + side, 120 : 120 + side]
    after[patch] = {"paint": 4000, "paste": pasted, "brighten": before[patch] + 200}[edit]
    result = scores(before, after, method=method)
    assert result[patch].max() == result.max()
    assert np.median(result[patch]) > np.quantile(result, 0.98)


def test_an_edit_that_the_sample_misses_is_still_found():
    before = np.tile(read(BEFORE)[:2], (1, 5, 5))
    after = before.copy()
    after[:, 1:3, 1:3] += 500
    result = scores(before, after)
    assert max(np.unravel_index(result.argmax(), result.shape)) < 4


def test_a_material_never_seen_before_ranks_as_extreme():
    before, after = random_pair(shape=(160, 160))
    after[:, 30:34, 30:34] = [[[9000]], [[-5000]], [[9000]]]
    for context in (0, 12):
        assert scores(before, after, context=context)[30:34, 30:34].min() >= 2.5


def test_a_band_shared_by_both_dates_does_not_blind_the_svm():
    before, after = random_pair()
    changed = np.zeros(before.shape[1:], bool)
    changed[20:30, 20:30] = True
    after[:, changed] = after[:, 60:70, 60:70].reshape(3, -1)
    terrain = random_pair(5)[0][:1]
    result = scores(np.vstack([before, terrain]), np.vstack([after, terrain]), context=0)
    assert auc(result, changed) > 0.95


@pytest.mark.parametrize("method", ["svm", "chronochrome"])
def test_more_bands_than_the_scene_supports(method):
    rng = np.random.default_rng(0)
    ground = rng.standard_normal((4, 14, 14))
    mixes = rng.standard_normal((2, 200, 4))
    before, after = (rng.normal(np.tensordot(mix, ground, 1), 0.05) for mix in mixes)
    after[:, 5:7, 5:7] = after[:, 10:12, 10:12]
    result = scores(before, after, method=method)
    assert np.isfinite(result).all()
    assert result[5:7, 5:7].max() == result.max()


@pytest.mark.parametrize(
    ("alter", "complaint"),
    [
        (lambda before, after: (before, before.copy()), "identical"),
        (lambda before, after: (before, 2 * before + 1000), "identical"),
        (lambda before, after: (before, np.full_like(after, np.nan)), "no valid pixels"),
        (lambda before, after: (before[:, :5, :5], after[:, :5, :5]), "at least 64"),
        (lambda before, after: (before, np.full_like(after, 5)), "same value at every pixel"),
    ],
)
def test_hopeless_pairs_are_refused(alter, complaint):
    with pytest.raises(adraster.AdrasterError, match=complaint):
        scores(*alter(*random_pair()))


def test_the_svm_fit_survives_features_that_are_nearly_collinear():
    rng = np.random.default_rng(0)
    before = np.log(rng.integers(20, 26, (1, 60_000)) + 150.0 * (rng.random(60_000) < 0.02))
    after = np.log(np.exp(before) + rng.integers(-1, 2, before.shape))
    for seed in range(5):
        assert np.abs(SvmDetector(seed=seed).fit(before, after).score(before, after)).max() < 20
