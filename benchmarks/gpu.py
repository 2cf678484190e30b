"""Test the GPU back end on a card, then time it. From the checkout: python -m benchmarks.gpu

It needs only numpy, scipy, numba, CuPy and pytest. PyTorch is the peer, if it is installed.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from adraster.detectors.machine import KernelMachine
from adraster.detectors.paper_svm import LAMBDAS, REAL_WEIGHTS, SHARPNESSES
from adraster.detectors.projection import Projection
from adraster.detectors.svm import SvmModel
from adraster.kernels.backend import find_gpu, using
from adraster.kernels.gpu.card import STREAMS, Card
from adraster.kernels.holdout import detection_rates

FEATURES = 12
# What was measured, its value, and its target.
Row = tuple[str, float, str]


def run_card_tests() -> int:
    folder = Path(__file__).parent.parent / "tests" / "gpu"
    files = [str(folder / name) for name in ("test_gpu_svm.py",)]
    command = [sys.executable, "-m", "pytest", "-m", "card", f"--confcutdir={folder}", *files]
    return subprocess.call(command, env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """The median after a run to warm up. The work must wait for its own result."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def load_torch() -> Any:
    try:
        import torch
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def random_svm(centres: int) -> SvmModel:
    rng = np.random.default_rng(0)
    machine = KernelMachine(
        rng.standard_normal((centres, FEATURES), np.float32),
        rng.standard_normal(centres, np.float32),
        FEATURES**-0.5,
    )
    return SvmModel(
        Projection(np.zeros(FEATURES), np.ones(FEATURES), np.eye(FEATURES)), False, machine
    )


def torch_sum(torch: Any, points: Any, machine: KernelMachine) -> Callable[[], Any]:
    """The sum as a matrix product, an exponential in place and a second product, in blocks."""
    centres, weights = (torch.from_numpy(a).cuda() for a in (machine.centres, machine.weights))
    gamma = machine.sigma**2
    left = gamma * torch.hstack(
        [2 * centres, -centres.square().sum(1, keepdim=True), -torch.ones_like(centres[:, :1])]
    )

    def work() -> Any:
        right = torch.vstack([points, torch.ones_like(points[0]), points.square().sum(0)])
        sums = torch.cat([weights @ (left @ block).exp_() for block in right.split(1 << 16, 1)])
        torch.cuda.synchronize()
        return sums

    return work


def scoring(card: Card, torch: Any, scale: float) -> Iterator[Row]:
    count = int(scale * 2**23)
    points = np.random.default_rng(1).standard_normal((FEATURES, count), np.float32)
    for centres in (192, 2000):
        model, label = random_svm(centres), f"Scoring on the card, {centres} centres"
        with card.turn():
            fused, pixels = model.fused(card, [points]), card.upload(points)
            # Fetching one score waits for the kernel.
            ours = seconds(lambda f=fused, p=pixels: float(f.on_card(p)[0]))  # type: ignore[misc]
            scores = fused.on_card(pixels).get()
        yield f"{label}: kernel values a second", count * centres / ours, "1e12 or more"
        if torch:
            peer = torch_sum(torch, torch.from_numpy(points).cuda(), model.machine)
            np.testing.assert_allclose(scores, peer().cpu().numpy(), atol=1e-3)
            yield f"{label}: times PyTorch's speed", seconds(peer) / ours, "5 or more"


def transfers(scale: float) -> Iterator[Row]:
    model, count, chunks = random_svm(192), int(scale * 2**20), 4 * STREAMS
    pixels = np.random.default_rng(1).integers(0, 3, (FEATURES, count), np.uint16)

    def score(_: int) -> None:
        with using("gpu"):
            model.score(pixels)

    with ThreadPoolExecutor(2 * STREAMS) as pool:
        taken = seconds(lambda: list(pool.map(score, range(chunks))))
    yield "Scoring from and to the host, 192 centres: pixels a second", chunks * count / taken, ""


def holdout(card: Card, scale: float) -> Iterator[Row]:
    """1,000 training pairs, all of them support vectors, and 100,000 hold-out pairs."""
    rng = np.random.default_rng(2)
    real, scrambled = (
        rng.standard_normal((FEATURES, int(scale * count)), np.float32) for count in (8e4, 2e4)
    )
    centres = random_svm(1000).machine.centres
    weights = rng.standard_normal((len(LAMBDAS) * len(REAL_WEIGHTS), len(centres)))

    def grid() -> None:
        with using("gpu"), card.turn():
            pairs = card.upload(real), card.upload(scrambled)
            for sharpness in SHARPNESSES:
                detection_rates(*pairs, centres, weights, (sharpness / FEATURES) ** 0.5, 0.001)

    settings = len(SHARPNESSES) * len(weights)
    yield "Hold-out rates: ms a setting", 1e3 * seconds(grid) / settings, "0.1 or less"


def measure(card: Card, torch: Any, scale: float = 1.0) -> Iterator[Row]:
    """`scale` shrinks the work, so that this code can itself be tested without a card."""
    yield from scoring(card, torch, scale)
    yield from transfers(scale)
    yield from holdout(card, scale)


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    # PyTorch goes first, so that both libraries share the CUDA libraries that it brings.
    torch, card = load_torch(), find_gpu()
    if isinstance(card, str):
        sys.exit(f"No GPU is usable, because {card}.")
    failed = run_card_tests()
    print(f"\n{card.describe()}, {f'PyTorch {torch.__version__}' if torch else 'no PyTorch'}")
    print(f"{'':66}{'measured':>10}  target on an H100")
    for label, value, target in measure(card, torch):
        print(f"{label:66}{value:10.3g}  {target}", flush=True)
    if failed:
        print("Tests failed, so these figures may be of wrong results.")
    return failed


if __name__ == "__main__":
    sys.exit(main())
