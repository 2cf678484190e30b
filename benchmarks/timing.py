"""What the benchmarks share: a stopwatch, the machine's name, and pixel pairs of a real scene."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import rasterio
from dask.system import CPU_COUNT
from llvmlite.binding import get_host_cpu_name
from numba import config

Result = TypeVar("Result")


def best_time(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The shortest of several runs in seconds, which leaves out compilation, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def describe_machine() -> str:
    host, target = get_host_cpu_name(), vars(config)["CPU_NAME"]
    return f"{CPU_COUNT} cores of {host}, kernels compiled for {target or host}"


def pair_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("pair", type=Path, help="a folder with before.tif and after.tif")
    return parser


def pair_sampler(folder: Path) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
    """A seeded draw(n) of n real and n scrambled pairs, (features, n), in white coordinates."""
    with (
        rasterio.open(folder / "before.tif") as before,
        rasterio.open(folder / "after.tif") as after,
    ):
        valid = (before.dataset_mask() > 0) & (after.dataset_mask() > 0)
        pairs = np.vstack([before.read()[:, valid], after.read()[:, valid]]).astype(np.float64)
        split = before.count
    pairs -= pairs.mean(axis=1, keepdims=True)
    whitener = np.linalg.inv(np.linalg.cholesky(np.cov(pairs)))
    random = np.random.default_rng(0)

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        here, first, second = random.integers(pairs.shape[1], size=(3, count))
        real = whitener @ pairs[:, here]
        scrambled = whitener @ np.vstack([pairs[:split, first], pairs[split:, second]])
        return real.astype(np.float32), scrambled.astype(np.float32)

    return draw
