import json

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import (
    AFTER,
    BEFORE,
    PLACE,
    TRUTH,
    auc,
    labelled,
    random_pair,
    read,
    run,
    write,
    write_pair,
)

import adraster
from adraster import AdrasterError
from adraster.pipeline import evaluation, sampling
from adraster.pipeline import truth as truth_module
from adraster.raster.outputs.vectors import write_polygons
from adraster.report.roc import roc_curve
from adraster.scoring.methods import CHANGE_METHODS

CHANGED = np.s_[40:52, 70:90]


@pytest.fixture
def quick(monkeypatch):
    """Two Gaussian methods in place of all ten, and no trimming."""
    methods = ("chronochrome", "covariance-equalization-unrotated")
    monkeypatch.setattr(evaluation, "CHANGE_METHODS", methods)
    return lambda *paths, **options: adraster.compare(*paths, **{"trim": 0} | options)


@pytest.fixture
def pair(tmp_path):
    before, after = random_pair()
    after[0][CHANGED] += 12
    return write_pair(tmp_path, (before, after))


def labels(changed=1, shape=(96, 120), at=CHANGED):
    truth = np.zeros(shape, "uint8")
    truth[at] = changed
    return truth


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 300), st.floats(0.05, 1))
def test_roc_curve_agrees_with_counting(seed, distinct, rate):
    rng = np.random.default_rng(seed)
    truth = np.arange(300) < 60
    scores = rng.integers(distinct, size=300) + truth * (distinct // 3)
    curve = roc_curve(scores, truth)
    assert curve.auc == pytest.approx(auc(scores, truth))
    cuts = [cut for cut in [*scores, -1] if (scores[~truth] > cut).mean() <= rate + 1e-9]
    assert curve.detection(rate) == (scores[truth] > min(cuts)).mean()


def test_roc_curve_leaves_out_what_is_unknown():
    scores = np.ma.array([3, 1, 2, np.nan, 9, 9], mask=[0, 0, 0, 0, 0, 1])
    curve = roc_curve(scores, [1, 0, 0, 1, 255, 0])
    assert (curve.auc, curve.positives, curve.negatives) == (1, 1, 2)
    assert curve.detection(0.5) is None
    for truth in ([1, 1], [0, 1, 0]):
        with pytest.raises(AdrasterError):
            roc_curve([1, 2], truth)


def test_each_method_matches_change(tmp_path, pair, monkeypatch):
    # The paper's machines take seconds each, and one stands for all three.
    methods = tuple(m for m in CHANGE_METHODS if m not in ("svm-weighted", "svm-least-squares"))
    monkeypatch.setattr(evaluation, "CHANGE_METHODS", methods)
    truth = labels()
    truth[:9] = 7
    normal = write(tmp_path / "normal.tif", labels(at=np.s_[:, :50]))
    options = {"shift": 1, "context": 5, "seed": 3, "normal": normal}
    found = adraster.compare(*pair, truth=write(tmp_path / "truth.tif", truth), **options)
    assert tuple(found.curves) == methods
    for method, curve in found.curves.items():
        own = roc_curve(adraster.change(*pair, method=method, **options), truth)
        assert curve.auc == own.auc and np.array_equal(curve.found, own.found), method


def test_forms_of_truth_agree(tmp_path, pair, quick):
    polygon = shapely.box(500_700, 5_199_480, 500_900, 5_199_600)
    crs = rasterio.CRS.from_string(PLACE["crs"])
    write_polygons(tmp_path / "truth.gpkg", shapely.to_wkb([polygon]), {"id": np.ones(1)}, crs)
    forms = [
        write(tmp_path / "ones.tif", labels()),
        write(tmp_path / "white.tif", labels(255)),
        write(tmp_path / "rgb.tif", np.stack([labels(255)] * 3)),
        tmp_path / "truth.gpkg",
        labelled(labels()[None] > 0),
    ]
    first, *others = (quick(*pair, truth=truth) for truth in forms)
    assert first.counts == (240, 96 * 120 - 240)
    assert all(other.figures() == first.figures() for other in others)
    assert "255 was read as changed" in others[0].notes[0]


def test_255_beside_ones_is_unlabelled_even_within_bounds(tmp_path, pair, quick):
    truth = labels()
    truth[:10] = 255
    path = write(tmp_path / "truth.tif", truth)
    assert quick(*pair, truth=path).counts == (240, 86 * 120 - 240)
    with pytest.raises(AdrasterError, match="no valid pixel as changed"):
        quick(*pair, truth=path, bounds=(500_000, 5_199_700, 501_200, 5_200_000))


@pytest.mark.parametrize(
    ("truth", "nodata", "message"),
    [
        (labels(0), None, "marks no change"),
        (labels(255), 255, "marks no change"),
        (labels(), 0, "no valid pixel as unchanged"),
        (labels() + 1, None, "no valid pixel as unchanged"),
    ],
)
def test_truth_without_a_class_is_refused(tmp_path, pair, quick, truth, nodata, message):
    path = write(tmp_path / "truth.tif", truth, nodata=nodata)
    with pytest.raises(AdrasterError, match=message):
        quick(*pair, tmp_path / "page.html", truth=path)
    assert not list(tmp_path.glob("*page*"))


def test_labels_are_reached_on_a_scene_too_large_to_sample(tmp_path, quick, monkeypatch):
    monkeypatch.setattr(sampling, "_WHOLE_PIXELS", 0)
    monkeypatch.setattr(sampling, "_WINDOWS", 8)
    monkeypatch.setattr(truth_module, "_SCORED_PIXELS", 16 * 96**2)
    shape, spot = (600, 700), np.s_[590:595, 670:680]
    before, after = random_pair(shape=shape)
    after[0][spot] += 60
    pair = write_pair(tmp_path, (before, after))
    scores = adraster.change(*pair, method="chronochrome", trim=0).values

    dense = labels(shape=shape, at=spot)
    found = quick(*pair, truth=write(tmp_path / "dense.tif", dense))
    assert found.counts[0] == 50 and found.counts[1] <= 8 * 96**2 and "estimates" in found.notes[-1]
    assert found.curves["chronochrome"].auc == pytest.approx(roc_curve(scores, dense).auc, abs=0.02)

    sparse = np.where(dense | labels(shape=shape, at=np.s_[80:130, 20:70]), dense, 9)
    found = quick(*pair, truth=write(tmp_path / "sparse.tif", sparse))
    assert found.curves["chronochrome"].auc == pytest.approx(
        roc_curve(scores, sparse).auc, abs=1e-3
    )
    assert "estimates" not in " ".join(found.notes)
    assert quick(*pair).curves["chronochrome"].auc > 0.9


def test_scrambled_pairs_are_judged_on_ground_that_the_fit_never_saw(quick):
    # With many bands and few pixels, a fit to the same ground finds a relation in pure noise.
    noise = np.random.default_rng(0).standard_normal((2, 100, 40, 40)).astype("float32")
    found = quick(*map(labelled, noise), context=9, shift=1)
    assert found.curves["chronochrome"].auc == pytest.approx(0.5, abs=0.03)
    assert found.counts == pytest.approx((800, 800), rel=0.05)
    assert (found.settings["context"], found.settings["shift"]) == (0, 1)
    assert found.figures()["chronochrome"][1:] == [None, None]


def test_too_little_ground_to_hold_out(quick):
    with pytest.raises(AdrasterError, match="hold half"):
        quick(*map(labelled, random_pair(shape=(10, 10))))


def test_command_line_with_unequal_bands(tmp_path):
    pair = write_pair(tmp_path, random_pair(bands=(2, 3)))
    page, figures = tmp_path / "page.html", tmp_path / "figures.json"
    done = run("compare", *pair, "-o", page, "--json", figures, "--false-alarm-rate", 0.05)
    assert done.returncode == 0, done.stderr
    found = json.loads(figures.read_text())
    assert list(found["refusals"]) == ["covariance-equalization-unrotated"]
    assert len(found["methods"]) == len(CHANGE_METHODS) - 1
    svm = found["methods"]["svm"]
    assert list(svm["detection"]) == ["0.05", "0.01", "0.001"] and svm["detection"]["0.001"] is None
    assert svm["auc"] > 0.9 and svm["curve"]["false_alarm_rate"][0] == 10 / found["negatives"]
    for text in (done.stdout, page.read_text("utf-8")):
        assert f"{svm['detection']['0.05']:.3f}" in text
        assert "needs equal band counts" in text and "per pixel" in text and "too few" in text


def test_files_are_not_replaced_by_accident(tmp_path, pair, quick):
    (page := tmp_path / "page.html").write_text("older")
    with pytest.raises(AdrasterError, match="--overwrite"):
        quick(*pair, page)
    with pytest.raises(AdrasterError, match=r"\.html"):
        quick(*pair, tmp_path / "page.tif")
    truth = write(tmp_path / "truth.tif", labels())
    with pytest.raises(AdrasterError, match="is an input"):
        quick(*pair, truth=truth, json=truth, overwrite=True)
    assert page.read_text() == "older"


def test_a_cluster_gives_the_same_figures(tmp_path, pair, quick):
    from distributed import Client

    cases = {}, {"truth": write(tmp_path / "truth.tif", labels())}
    local = [quick(*pair, **case).figures() for case in cases]
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        assert [quick(*pair, **case).figures() for case in cases] == local


def test_f1_is_that_of_the_flags_of_change(tmp_path, quick):
    flags, truth = tmp_path / "flags.tif", read(TRUTH)
    adraster.change(BEFORE, AFTER, tmp_path / "o.tif", method="chronochrome", flags=flags)
    flagged, changed = read(flags) == 1, truth == 1
    expected = 2 * (flagged & changed).sum() / (flagged.sum() + changed.sum())
    assert quick(BEFORE, AFTER, truth=TRUTH, trim=None).f1["chronochrome"] == pytest.approx(
        expected
    )
