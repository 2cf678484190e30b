"""Time the hinge solver against LIBSVM and, if installed, liquidSVM; one core each.

The grid is the product's own. LIBSVM's machines have an offset and ours have none, so single
settings differ; the search keeps the best one, whose detection rate is the one to compare.
"""

import itertools
import sysconfig
import time
from importlib.util import find_spec

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from timing import best_time, describe_machine, pair_parser, pair_sampler

from adraster.detectors.paper_svm import LAMBDAS, REAL_WEIGHTS, SHARPNESSES, class_costs
from adraster.kernels.hinge import solve_hinge
from adraster.kernels.holdout import detection_rates
from adraster.kernels.rbf import rbf_matrix

FALSE_ALARM_RATE = 0.001
HOLDOUT_PAIRS = 100_000


def solve_with_adraster(rows: np.ndarray, labels: np.ndarray, sigmas: list[float]) -> np.ndarray:
    """Coefficients (sigmas, other settings, n). The time includes the kernel matrices."""
    costs = [class_costs(labels, weight) for weight in REAL_WEIGHTS]
    solutions = []
    for sigma in sigmas:
        matrix = rbf_matrix(rows.T, rows, sigma)
        solutions.append(np.vstack([solve_hinge(matrix, labels, c, LAMBDAS) for c in costs]))
    return np.array(solutions)


def solve_with_libsvm(rows: np.ndarray, labels: np.ndarray, sigmas: list[float]) -> np.ndarray:
    """The same with an offset, which is dropped as it does not change the ranking."""
    grid = list(itertools.product(sigmas, REAL_WEIGHTS, LAMBDAS))
    solutions = np.zeros((len(grid), len(rows)))
    for solution, (sigma, weight, lam) in zip(solutions, grid, strict=True):
        costs = class_costs(labels, weight)
        fitted = SVC(C=1 / (2 * lam), gamma=sigma**2).fit(rows, labels, sample_weight=costs)
        solution[fitted.support_] = fitted.dual_coef_[0]
    return solutions.reshape(len(sigmas), -1, len(rows))


def time_liquidsvm(rows: np.ndarray, labels: np.ndarray, sigmas: list[float]) -> float:
    """Seconds for its training phase on one fold that holds all the pairs."""
    # Its last release reads a variable that Python has dropped.
    sysconfig.get_config_vars()["SO"] = sysconfig.get_config_var("EXT_SUFFIX")
    import liquidSVM

    model = liquidSVM.SVM(
        rows.astype(np.float64),
        labels,
        scenario="MC",
        threads=1,
        folds=1,
        gammas=[1 / sigma for sigma in sigmas],
        # It divides a weight by the count of both classes, and reads no exponent notation.
        lambdas=[f"{lam / 2:.10f}" for lam in LAMBDAS],
        weights=[round(1 - weight, 6) for weight in REAL_WEIGHTS],
    )
    start = time.perf_counter()
    model.train()
    return time.perf_counter() - start


def main() -> None:
    parser = pair_parser(__doc__)
    parser.add_argument("--pairs", type=int, default=3000, help="training pairs of both classes")
    parser.add_argument("--sharpnesses", type=float, nargs="+", default=SHARPNESSES)
    options = parser.parse_args()
    draw = pair_sampler(options.pair)
    rows = np.ascontiguousarray(np.hstack(draw(options.pairs // 2)).T)
    labels = np.repeat([-1.0, 1.0], options.pairs // 2)
    sigmas = [(sharpness / rows.shape[1]) ** 0.5 for sharpness in options.sharpnesses]
    holdout = draw(HOLDOUT_PAIRS)
    fits = len(sigmas) * len(REAL_WEIGHTS) * len(LAMBDAS)

    print(describe_machine())
    print(f"{fits} fits of {len(rows):,} pairs with {rows.shape[1]} features, on one core")
    with threadpool_limits(1):
        results = {
            "adraster": best_time(lambda: solve_with_adraster(rows, labels, sigmas)),
            "LIBSVM": best_time(lambda: solve_with_libsvm(rows, labels, sigmas), 1),
        }
    ours = results["adraster"][0]

    def timing(name: str, seconds: float) -> str:
        return f"{name:10}{1e3 * seconds / fits:7.1f} ms a fit ({seconds / ours:.1f}x)"

    for name, (seconds, solutions) in results.items():
        rates = [
            detection_rates(*holdout, rows, weights, sigma, FALSE_ALARM_RATE)
            for weights, sigma in zip(solutions, sigmas, strict=True)
        ]
        print(
            f"{timing(name, seconds)}   detected at {FALSE_ALARM_RATE}: "
            f"best setting {np.max(rates):.1%}, mean {np.mean(rates):.1%}"
        )
    if find_spec("liquidSVM"):
        print(timing("liquidSVM", time_liquidsvm(rows, labels, sigmas)))


if __name__ == "__main__":
    main()
