"""Time one machine's scores in adraster, scikit-learn and scikit-learn-intelex, on all cores."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
from sklearn.svm import SVC
from timing import best_time, describe_machine, pair_parser, pair_sampler

from adraster.detectors.machine import KernelMachine

try:
    from sklearnex.svm import SVC as IntelSVC
except ImportError:  # It exists only for x86.
    IntelSVC = None

FEATURE_COUNTS = (2, 8, 12, 26)
BLOCK = 65536
BLOCKS = 32
# scikit-learn is too slow to wait for on every block; its rate is taken on one in so many points.
THINNING = 16
# So small that every training point becomes a centre at its bound: all libraries fit one model.
COST = 1e-3


def through_dask(score: Callable[[np.ndarray], np.ndarray], blocks: list[np.ndarray]) -> np.ndarray:
    tasks = [dask.delayed(partial(score, block), pure=False)() for block in blocks]
    return np.concatenate(dask.compute(*tasks, scheduler="threads"))


def peer_rate(peer: Any, rows: np.ndarray, expected: np.ndarray) -> float:
    """Points a second, through dask or with the peer's own threads, whichever is quicker."""
    blocks = np.array_split(rows, BLOCKS)
    seconds, scores = best_time(lambda: through_dask(peer.decision_function, blocks), 2)
    alone, _ = best_time(lambda: peer.decision_function(rows), 1)
    error = np.abs(scores - peer.intercept_ - expected).max() / np.abs(expected).max()
    if not error < 1e-4:
        raise SystemExit(f"{type(peer).__module__} disagrees by {error:.1e} of the largest score")
    return len(rows) / min(seconds, alone)


def compare(training: np.ndarray, points: np.ndarray) -> dict[str, float]:
    """Kernel values a second for each library. Each is given the memory layout that it prefers."""
    features, centres = training.shape
    examples = np.ascontiguousarray(training.T), np.repeat([-1, 1], centres // 2)
    stock = SVC(C=COST, gamma=1 / features).fit(*examples)
    machine = KernelMachine(stock.support_vectors_, stock.dual_coef_[0], features**-0.5)

    blocks = [np.ascontiguousarray(block) for block in np.hsplit(points, BLOCKS)]
    seconds, scores = best_time(lambda: through_dask(machine.decision, blocks), 4)
    rates = {"adraster": len(scores) / seconds}
    rows = np.ascontiguousarray(points.T)
    rates["scikit-learn"] = peer_rate(stock, rows[::THINNING].copy(), scores[::THINNING])
    if IntelSVC:
        intel = IntelSVC(C=COST, gamma=1 / features).fit(*examples)
        rates["intelex"] = peer_rate(intel, rows, scores)
    return {name: rate * len(machine.centres) for name, rate in rates.items()}


def main() -> None:
    parser = pair_parser(__doc__)
    parser.add_argument("--centres", type=int, default=256)
    parser.add_argument("--features", type=int, nargs="+", default=FEATURE_COUNTS)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "'Threading' parallel backend")  # intelex, on every block
    draw = pair_sampler(options.pair)
    training, points = np.hstack(draw(options.centres // 2)), draw(BLOCK * BLOCKS)[0]

    print(describe_machine())
    print(f"{options.centres} centres, {points.shape[1]:,} points; million kernel values a second")
    for features in options.features:
        # Random directions turn the scene's own features into as many as are wanted.
        mix = np.random.default_rng(0).standard_normal((features, len(points)), np.float32)
        mix /= np.linalg.norm(mix, axis=1, keepdims=True)
        rates = compare(mix @ training, mix @ points)
        ours = rates.pop("adraster")
        peers = (f"{name} {rate / 1e6:,.0f} ({ours / rate:.1f}x)" for name, rate in rates.items())
        print(f"{features:3} features: adraster {ours / 1e6:,.0f}", *peers, sep="   ")


if __name__ == "__main__":
    main()
