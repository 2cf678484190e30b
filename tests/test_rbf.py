import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from adraster.detectors.machine import KernelMachine
from adraster.kernels.rbf import rbf_matrix, rbf_sum

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def exact_matrix(points, centres, sigma):
    return np.exp(-(sigma**2) * cdist(centres, points.T, "sqeuclidean"))


def problem(features=12, count=300, centres=37, seed=0):
    """Heavy tails, so that some centres take dot products and others differences."""
    random = np.random.default_rng(seed)
    centres = random.standard_t(2, (centres, features)).astype(np.float32)
    points = random.standard_normal((features, count)).astype(np.float32)
    points += centres[random.integers(len(centres), size=count)].T
    return points, centres, random.standard_normal(len(centres)), features**-0.5


@seeded
@given(st.integers(1, 30), st.integers(0, 200), st.integers(1, 40), st.floats(0.1, 5))
def test_both_kernels_follow_the_formula_at_any_size(features, count, centres, sharpness):
    points, centres, weights, sigma = problem(features, count, centres)
    exact = exact_matrix(points, centres, sigma * sharpness)
    matrix = rbf_matrix(points, centres, sigma * sharpness)
    sums = rbf_sum(points, centres, weights, sigma * sharpness)
    assert matrix.dtype == sums.dtype == np.float32
    np.testing.assert_allclose(matrix, exact, atol=2e-5)
    np.testing.assert_allclose(sums, weights @ exact, atol=1e-4)


@pytest.mark.parametrize("count", [2047, 2048, 2049, 4200])
def test_the_matrix_is_whole_across_its_blocks(count):
    points, centres, _, sigma = problem(count=count)
    exact = exact_matrix(points, centres, sigma)
    np.testing.assert_allclose(rbf_matrix(points, centres, sigma), exact, atol=1e-5)


def test_a_training_matrix_is_symmetric_with_ones_on_its_diagonal():
    points, _, _, sigma = problem()
    matrix = rbf_matrix(points, points.T, sigma)
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_array_equal(matrix.diagonal(), 1)


def test_small_values_keep_their_relative_precision():
    points = np.linspace(0, 5.5, 1000, dtype=np.float32)[None]
    sums = rbf_sum(points, np.zeros((1, 1)), np.ones(1), 1.0)
    np.testing.assert_allclose(sums, np.exp(-np.square(points[0], dtype=float)), rtol=1e-5)


def test_centres_far_from_the_origin_lose_nothing_to_cancellation():
    points, centres, weights, sigma = problem()
    points, centres = points + 300, centres + 300
    exact = weights @ exact_matrix(points, centres, sigma)
    np.testing.assert_allclose(rbf_sum(points, centres, weights, sigma), exact, atol=1e-4)


@seeded
@given(st.integers(0, 299), st.integers(1, 300), st.sampled_from([1, 2, -1, -3]))
def test_a_score_does_not_depend_on_its_place(start, length, stride):
    points, *model = problem()
    part = np.arange(300)[start : start + length][::stride]
    np.testing.assert_array_equal(rbf_sum(points[:, part], *model), rbf_sum(points, *model)[part])


@pytest.mark.parametrize("distance", [1e4, -1e6, 1e12])
def test_far_points_score_exactly_zero(distance):
    points, centres, weights, sigma = problem()
    points[3] = distance
    assert not rbf_sum(points, centres, weights, sigma).any()
    assert not rbf_matrix(points, centres, sigma).any()


def test_no_value_is_denormal():
    points = np.linspace(0, 20, 5000, dtype=np.float32)[None]
    values = rbf_matrix(points, np.zeros((1, 1)), 1.0)
    assert values[values > 0].min() ** 2 > np.finfo(np.float32).tiny


def test_a_nan_point_scores_nan_and_disturbs_no_other():
    points, *model = problem()
    expected = rbf_sum(points, *model)
    points[5, 70] = expected[70] = np.nan
    np.testing.assert_array_equal(rbf_sum(points, *model), expected)


def test_a_machine_takes_any_layout_and_precision():
    points, centres, weights, sigma = problem()
    decision = KernelMachine(centres, weights, sigma).decision(np.asfortranarray(points, float))
    np.testing.assert_array_equal(decision, rbf_sum(points, centres, weights, sigma))


def test_a_machine_without_centres_scores_zero():
    points, centres, weights, sigma = problem()
    assert not rbf_sum(points, centres[:0], weights[:0], sigma).any()


def test_mismatched_features_are_refused_before_memory_is_read():
    points, *model = problem()
    with pytest.raises(ValueError, match="are not"):
        rbf_sum(points[:5], *model)


def test_a_processor_without_wide_vectors_gives_the_same_scores(tmp_path):
    points, centres, weights, sigma = problem()
    np.savez(tmp_path / "problem.npz", points=points, centres=centres, weights=weights)
    script = (
        "import numpy as np; from adraster.kernels.rbf import rbf_sum;"
        f"np.save('sums.npy', rbf_sum(**np.load('problem.npz'), sigma={sigma}))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    expected = rbf_sum(points, centres, weights, sigma)
    np.testing.assert_allclose(np.load(tmp_path / "sums.npy"), expected, atol=1e-4)
