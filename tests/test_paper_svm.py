import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import solve
from scipy.optimize import Bounds, minimize

from adraster.detectors.paper_svm import LAMBDAS, class_costs, fit_paper_svm
from adraster.kernels.hinge import solve_hinge
from adraster.kernels.holdout import detection_rates
from adraster.kernels.least_squares import solve_least_squares
from adraster.kernels.rbf import rbf_matrix, rbf_sum

VARIANTS = ["weighted", "equal", "least-squares"]


def parabola(seed=0):
    """A draw of pairs whose dates are uncorrelated, yet one nearly determines the other."""
    random = np.random.default_rng(seed)

    def draw(count):
        x = random.uniform(-1.7, 1.7, count)
        y = x**2 - 1 + 0.05 * random.standard_normal(count)
        return np.float32([x, y]), np.float32([x, random.permutation(y)])

    return draw


def problem(per_class, sigma=1.0, seed=0):
    points = np.hstack(parabola(seed)(per_class))
    return rbf_matrix(points, points.T, sigma), np.repeat([-1.0, 1.0], per_class)


def hinge_objective(matrix, labels, costs, lam, coefficients):
    f = matrix @ coefficients
    return lam * coefficients @ f + costs @ np.maximum(0, 1 - labels * f)


def hinge_lower_bound(matrix, labels, costs, lam):
    """The dual's optimum according to scipy, in the units of the objective."""
    q = matrix * np.outer(labels, labels)

    def negative_dual(alpha):
        product = q @ alpha
        return alpha @ product / 2 - alpha.sum(), product - 1

    box, options = Bounds(0, costs / (2 * lam)), {"ftol": 1e-15, "gtol": 1e-9}
    found = minimize(negative_dual, 0 * costs, jac=True, bounds=box, options=options)
    return -2 * lam * found.fun


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(1, 40), st.floats(0.3, 3), st.floats(0.1, 0.99), st.integers(0, 99))
def test_the_hinge_optimum_is_scipys(per_class, sigma, weight, seed):
    matrix, labels = problem(per_class, sigma, seed)
    costs, lambdas = class_costs(labels, weight), (1e-1, 1e-2, 1e-3)
    solutions = solve_hinge(matrix, labels, costs, lambdas, tolerance=1e-5)
    for lam, solution in zip(lambdas, solutions, strict=True):
        reached = hinge_objective(matrix, labels, costs, lam, solution)
        # The costs sum to 1, so margins within the tolerance leave a gap of as much.
        bound = hinge_lower_bound(matrix, labels, costs, lam)
        assert reached == pytest.approx(bound, rel=1e-4, abs=1e-5)


def test_the_hinge_optimum_is_scipys_beyond_one_working_set():
    matrix, labels = problem(300, sigma=3.0)
    costs = class_costs(labels, 0.8)
    (solution,) = solve_hinge(matrix, labels, costs, [1e-3], tolerance=1e-5)
    reached = hinge_objective(matrix, labels, costs, 1e-3, solution)
    assert reached == pytest.approx(hinge_lower_bound(matrix, labels, costs, 1e-3), rel=1e-4)


@pytest.mark.parametrize("levels", [2, 1000])
@pytest.mark.parametrize("sigma", [0.25, 1.5])
def test_the_whole_path_is_feasible_and_within_tolerance_even_with_duplicates(levels, sigma):
    points = np.round(np.hstack(parabola()(600)) * levels) / levels
    matrix, labels = rbf_matrix(points, points.T, sigma), np.repeat([-1.0, 1.0], 600)
    costs = class_costs(labels, 0.95)
    for lam, solution in zip(LAMBDAS, solve_hinge(matrix, labels, costs, LAMBDAS), strict=True):
        alpha = labels * solution
        assert np.all((alpha >= 0) & (alpha <= costs / (2 * lam) * (1 + 1e-9)))
        dual = lam * (2 * alpha.sum() - solution @ matrix @ solution)
        assert dual >= 0.989 * hinge_objective(matrix, labels, costs, lam, solution)


@pytest.mark.parametrize("per_class", [1, 7, 200])
@pytest.mark.parametrize("sigma", [0.25, 1.0, 4.0])
def test_the_least_squares_optimum_is_scipys(per_class, sigma):
    matrix, labels = problem(per_class, sigma)
    solutions = solve_least_squares(matrix, labels, LAMBDAS)
    for lam, solution in zip(LAMBDAS, solutions, strict=True):
        exact = solve(matrix + len(labels) * lam * np.eye(len(labels)), labels)
        np.testing.assert_allclose(matrix @ solution, matrix @ exact, atol=5e-3)


def test_holdout_rates_are_those_of_each_machine_alone():
    draw = parabola()
    centres, (real, scrambled) = np.hstack(draw(150)).T, draw(5000)
    weights = np.random.default_rng(0).standard_normal((3, 300))
    weights[:, ::10] = weights[1, ::2] = 0
    rates = detection_rates(real, scrambled, centres, weights, 1.0, 0.01)
    for rate, row in zip(rates, weights, strict=True):
        threshold = np.sort(rbf_sum(real, centres, row, 1.0))[-51]
        expected = np.mean(rbf_sum(scrambled, centres, row, 1.0) > threshold)
        assert rate == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_learns_a_relation_that_no_covariance_shows(variant):
    steps = []
    machine = fit_paper_svm(
        variant,
        parabola(),
        false_alarm_rate=0.01,
        training_pairs=600,
        holdout_pairs=5000,
        progress=steps.append,
    )
    real, scrambled = map(machine.decision, parabola(seed=1)(20_000))
    assert np.mean(scrambled > np.quantile(real, 0.99)) > 0.7
    assert steps == sorted(steps) and steps[-1] == 1


@pytest.mark.parametrize("variant", VARIANTS)
def test_classes_that_cannot_be_told_apart_give_finite_scores(variant):
    def draw(count):
        return np.zeros((2, count), np.float32), np.zeros((2, count), np.float32)

    machine = fit_paper_svm(
        variant, draw, false_alarm_rate=1e-6, training_pairs=500, holdout_pairs=100
    )
    assert np.isfinite(machine.decision(draw(5)[0])).all()
