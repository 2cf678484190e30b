"""The SVM on a GPU against the CPU. This file must load on a bare GPU host."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import numpy_as_cupy
import pytest

from adraster.detectors.machine import KernelMachine
from adraster.detectors.paper_svm import fit_paper_svm
from adraster.detectors.projection import Projection
from adraster.detectors.svm import SvmDetector, SvmModel
from adraster.kernels import holdout
from adraster.kernels.backend import using
from adraster.kernels.current import to_host, turn
from adraster.kernels.gpu import svm as gpu_svm
from adraster.kernels.gpu.card import STREAMS
from adraster.kernels.rbf import rbf_matrix


def problem(features=12, bands=(6, 6), shape=(37, 61), centres=50, dtypes=("uint16",) * 2):
    """A model and its images. Long tails give some centres dot products and others differences."""
    rng, total = np.random.default_rng(0), sum(bands)
    images = [
        rng.integers(0, 120, (count, *shape)).astype(dtype)
        for count, dtype in zip(bands, dtypes, strict=True)
    ]
    projection = Projection(
        rng.uniform(55, 65, total),
        rng.uniform(0.02, 0.04, total),
        rng.standard_normal((features, total)) / total**0.5,
    )
    machine = KernelMachine(
        rng.standard_t(1.5, (centres, features)).astype(np.float32),
        rng.standard_normal(centres).astype(np.float32),
        features**-0.5,
    )
    return SvmModel(projection, True, machine), images


def on_gpu(function, *arguments):
    with using("gpu"):
        return function(*arguments)


def assert_scores_agree(model, images):
    found, expected = on_gpu(model.score, *images), model.score(*images)
    assert found.dtype == np.float32 and found.shape == expected.shape
    assert np.nanmax(np.abs(expected)) > 0.01
    rounding = 2e-6 * np.linalg.norm(model.machine.weights)
    np.testing.assert_allclose(found, expected, rtol=0, atol=rounding)


def related_pair(count, seed=0):
    rng = np.random.default_rng(seed)
    before = rng.standard_normal((3, count), np.float32)
    return before, before + np.tanh(before[::-1]) + 0.3 * rng.standard_normal((3, count), "f4")


@pytest.mark.parametrize("count", [1, 127, 129, 1023, 1024, 1025, 2177])
def test_scores_agree_at_any_number_of_pixels(gpu, count):
    assert_scores_agree(*problem(shape=(count,)))


@pytest.mark.parametrize(
    ("features", "bands", "centres"),
    [(2, (1, 1), 3), (7, (3, 4), 33), (12, (224, 198), 192), (26, (13, 13), 3001)],
)
def test_scores_agree_at_any_size_of_model(gpu, features, bands, centres):
    assert_scores_agree(*problem(features, bands, (1031,), centres))


@pytest.mark.parametrize(
    "dtypes",
    [*((name, name) for name in gpu_svm.C_TYPES), ("u1", "f4"), ("f2", "?"), (">u2", "i2")],
    ids="-".join,
)
def test_scores_agree_for_any_type_of_pixel(gpu, dtypes):
    model, images = problem(2, (1, 2), dtypes=dtypes)
    if images[0].dtype.kind in "if":
        images[0] -= 30
    assert_scores_agree(model, images)


@pytest.mark.parametrize(
    ("dtypes", "offset"), [(("f8", "i8"), 10**12), (("f4", "i4"), 10**7), (("f4", "u2"), 60_000)]
)
def test_a_large_offset_eats_no_digits(gpu, dtypes, offset):
    model, images = problem(2, (1, 2), dtypes=dtypes)
    model.projection.mean[:] += offset
    assert_scores_agree(model, [image + offset for image in images])


@pytest.mark.parametrize("compressed", [True, False])
def test_points_beside_far_centres_agree(gpu, compressed):
    model, images = problem(2, (1, 2), dtypes=("f4", "f4"))
    images[0] *= 400
    points = model.projection(*images).reshape(2, -1)
    points = points / (1 + np.square(points).mean(axis=0)) ** 0.25 if compressed else points / 10
    scale = model.projection.scale / (1 if compressed else 10)
    projection = Projection(model.projection.mean, scale, model.projection.matrix)
    machine = KernelMachine(points.T[:50], model.machine.weights, 0.7)
    assert np.square(machine.centres).sum(axis=1).max() > 200
    assert_scores_agree(SvmModel(projection, compressed, machine), images)


def test_wild_pixels_score_as_on_the_cpu_and_touch_no_other(gpu):
    model, images = problem(2, (1, 2), dtypes=("f4", "f4"))
    images[0][0, 0, :5] = np.nan, np.inf, -np.inf, 3e38, -3e38
    assert_scores_agree(model, images)


def test_a_pixel_gets_the_same_bits_in_any_chunk_or_run(gpu, monkeypatch):
    model, images = problem()
    whole = on_gpu(model.score, *images)
    monkeypatch.setattr(gpu_svm, "_RUN_BYTES", 10_000)
    part = on_gpu(model.score, *(image[:, 3:, 1:-7:2] for image in images))
    np.testing.assert_array_equal(part, whole[3:, 1:-7:2])


def test_the_wrong_number_of_bands_reaches_no_kernel(gpu):
    model, images = problem()
    with pytest.raises(ValueError, match="12 bands"):
        on_gpu(model.score, images[0], images[1][1:])


def test_many_threads_get_their_own_scores(gpu):
    model, images = problem(shape=(48, 3000))
    rows = [[image[:, row] for image in images] for row in range(48)]
    with ThreadPoolExecutor(3 * STREAMS) as pool:
        found = list(pool.map(lambda row: on_gpu(model.score, *row), rows))
    np.testing.assert_array_equal(found, on_gpu(model.score, *images))


def test_pixels_go_up_raw_and_memory_grows_with_neither_threads_nor_chunks(stand_in, monkeypatch):
    model, images = problem(shape=(20_000,))
    on_gpu(model.score, *images)
    monkeypatch.setattr(gpu_svm, "_RUN_BYTES", 100_000)
    monkeypatch.setattr(numpy_as_cupy, "usage", usage := numpy_as_cupy.Usage())
    with ThreadPoolExecutor(40) as pool:
        list(pool.map(lambda _: on_gpu(model.score, *images), range(40)))
    assert usage.uploaded == pytest.approx(40 * 2 * images[0].nbytes, rel=0.02)
    assert 100_000 < usage.peak < STREAMS * 110_000 and usage.held == 0


@pytest.mark.card
def test_the_card_holds_little_memory_under_many_threads(card):
    model, images = problem(shape=(2048, 2048), centres=192)
    pool = card.xp.get_default_memory_pool()
    before = pool.total_bytes()
    with ThreadPoolExecutor(64) as threads:
        found = list(threads.map(lambda _: on_gpu(model.score, *images).sum(), range(128)))
    assert len(set(found)) == 1 and pool.total_bytes() - before < 512 << 20
    assert_scores_agree(model, images)


@pytest.mark.parametrize(("count", "centres"), [(0, 3), (1, 1), (129, 33), (1001, 70)])
def test_kernel_matrices_agree(gpu, count, centres):
    points = np.random.default_rng(0).standard_t(2, (1001, 12)).astype(np.float32)
    arguments = points[:count].T, points[:centres], 0.3
    with using("gpu"), turn():
        found = to_host(rbf_matrix(*arguments))
    np.testing.assert_allclose(found, rbf_matrix(*arguments), rtol=2e-5, atol=2e-15)
    assert (found.diagonal() == 1).all() and not ((found > 0) & (found < 1e-16)).any()


@pytest.mark.parametrize("rate", [1e-5, 0.002, 0.3])
def test_holdout_rates_agree(gpu, monkeypatch, rate):
    monkeypatch.setattr(holdout, "_GPU_BLOCK", (40, 3000))
    rng = np.random.default_rng(0)
    real, scrambled = rng.standard_normal((12, 9001)), 1.2 * rng.standard_normal((12, 2003))
    weights = rng.standard_normal((5, 97)) * (rng.random((5, 97)) < 0.3)
    arguments = real, scrambled, scrambled.T[:97], weights, 0.3, rate
    with using("gpu"), turn():
        found = holdout.detection_rates(*arguments)
    expected = holdout.detection_rates(*arguments)
    assert expected.max() > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=1.5 / 2003)


def test_the_budget_fit_agrees_and_its_model_scores_the_same_on_both(gpu):
    pair, detector = related_pair(20_000), SvmDetector(centres=40, pairs=9001)
    fitted, expected = on_gpu(detector.fit, *pair), detector.fit(*pair).score(*pair)
    np.testing.assert_allclose(fitted.score(*pair), expected, atol=0.005 * np.ptp(expected))
    assert_scores_agree(fitted, pair)


@pytest.mark.parametrize("variant", ["weighted", "least-squares"])
def test_the_papers_search_does_as_well(gpu, variant):
    def draw(count):
        before, after = related_pair(count, seed=count)
        return np.vstack([before, after]), np.vstack([before, after[:, ::-1]])

    def detected(device):
        with using(device), turn():
            machine = fit_paper_svm(
                variant, draw, false_alarm_rate=0.01, training_pairs=300, holdout_pairs=4001
            )
        real, scrambled = map(machine.decision, draw(20_000))
        return (scrambled > np.quantile(real, 0.99)).mean()

    assert 0.3 < detected("gpu") == pytest.approx(detected("cpu"), abs=0.03)
