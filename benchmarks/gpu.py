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
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from adraster.detectors.machine import KernelMachine
from adraster.detectors.paper_svm import LAMBDAS, REAL_WEIGHTS, SHARPNESSES
from adraster.detectors.projection import Projection
from adraster.detectors.rbm import RbmTrainer
from adraster.detectors.svm import SvmModel
from adraster.kernels.backend import find_gpu, using
from adraster.kernels.gpu.card import STREAMS, Card
from adraster.kernels.gpu.svm import FusedSvm
from adraster.kernels.holdout import detection_rates

FEATURES = 12
# What was measured, its value, and its target.
Row = tuple[str, float, str]


def run_card_tests() -> int:
    folder = Path(__file__).parent.parent / "tests" / "gpu"
    files = [str(folder / name) for name in ("test_gpu_svm.py", "test_gpu_rbm.py")]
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


def first_score(fused: FusedSvm, pixels: Any) -> float:
    """Fetching one score waits for the whole kernel."""
    return float(fused.on_card(pixels)[0])


def scoring(card: Card, torch: Any, scale: float) -> Iterator[Row]:
    count = int(scale * 2**23)
    points = np.random.default_rng(1).standard_normal((FEATURES, count), np.float32)
    for centres in (192, 2000):
        model, label = random_svm(centres), f"Scoring on the card, {centres} centres"
        with card.turn():
            fused, pixels = model.fused(card, [points]), card.upload(points)
            ours = seconds(partial(first_score, fused, pixels))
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


def torch_training(torch: Any, trainer: RbmTrainer, *examples: np.ndarray) -> Any:
    """RbmTrainer's loop for binary units and dissimilar examples, in eager PyTorch."""
    ordinary, dissimilar = (torch.from_numpy(points.T).cuda() for points in examples)
    visible, step = ordinary.shape[1], trainer.rate / trainer.batch
    limit = (6 / (visible + trainer.hidden)) ** 0.5
    w = ordinary.new_empty(visible, trainer.hidden).uniform_(-limit, limit)
    b, c, down = w.new_zeros(visible), w.new_zeros(trainer.hidden), w.T
    orders = (torch.randperm(len(ordinary), device=w.device).split(trainer.batch) for _ in range(2))
    for batch, starts in zip(*orders, strict=True):
        positive, chain = ordinary[batch], torch.addmm(c, dissimilar[starts], w).sigmoid_()
        for _ in range(trainer.cycles):
            negative = torch.addmm(b, chain.bernoulli(), down).sigmoid_().bernoulli()
            chain = torch.addmm(c, negative, w).sigmoid_()
        hidden = torch.addmm(c, positive, w).sigmoid_()
        w.addmm_(positive.T, hidden, alpha=step).addmm_(negative.T, chain, alpha=-step)
        b.add_((positive - negative).sum(0), alpha=step)
        c.add_((hidden - chain).sum(0), alpha=step)
    return w.cpu()


def training(torch: Any, scale: float) -> Iterator[Row]:
    """One epoch at the paper's shape, with the examples' upload."""
    trainer, steps = RbmTrainer(epochs=1), max(2, int(scale * 3000))
    rng = np.random.default_rng(3)
    examples = [(rng.random((steps * trainer.batch, 784)) < 0.15).astype("f4").T for _ in range(2)]
    with using("gpu"):
        ours = seconds(lambda: trainer.fit(examples[0], examples[1]), 3)
    yield "RBM training: steps a second", steps / ours, ""
    if torch:
        peer = seconds(lambda: torch_training(torch, trainer, *examples), 3)
        yield "RBM training: times PyTorch's speed", peer / ours, "2 or more"


def measure(card: Card, torch: Any, scale: float = 1.0) -> Iterator[Row]:
    """`scale` shrinks the work, so that this code can itself be tested without a card."""
    yield from scoring(card, torch, scale)
    yield from transfers(scale)
    yield from holdout(card, scale)
    yield from training(torch, scale)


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
