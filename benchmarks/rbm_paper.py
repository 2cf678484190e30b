"""Tables 2 and 3 of Manocha, Sankar and Balasubramanian (2016), at the paper's settings.

The folder holds mnist.npz (x_train, x_test), caltech101_silhouettes_28.npz (x_test) and
cifar10_grey_28.npz (x), each with images of 28 by 28. Rectangles and triangles are drawn here.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from adraster.detectors.rbm import RbmTrainer

SIDE = 28


def rectangle(rng: np.random.Generator) -> np.ndarray:
    (top, bottom), (left, right) = rng.integers(SIDE, size=(2, 2))
    return np.array([(top, left), (top, right), (bottom, right), (bottom, left)])


def triangle(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(SIDE, size=(3, 2))


def contours(
    shape: Callable[[np.random.Generator], np.ndarray], least_area: int, count: int
) -> np.ndarray:
    """Outlines, one pixel wide, of random shapes of at least this area."""
    rng, images = np.random.default_rng(0), np.zeros((count, SIDE, SIDE), np.uint8)
    for image in images:
        area = 0
        while area < least_area:
            corners = shape(rng)
            ends = np.roll(corners, 1, axis=0)
            area = abs(corners[:, 0] @ ends[:, 1] - corners[:, 1] @ ends[:, 0]) / 2
        for start, end in zip(corners, ends, strict=True):
            line = np.linspace(start, end, np.abs(end - start).max() + 1)
            image[tuple(np.rint(line).astype(int).T)] = 1
    return images


def points(images: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(images.reshape(len(images), -1).T, np.float32) / images.max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=RbmTrainer.epochs)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    mnist = np.load(args.folder / "mnist.npz")
    digits = points(mnist["x_train"])
    cifar = points(np.load(args.folder / "cifar10_grey_28.npz")["x"])
    tests = {
        "silhouettes": points(np.load(args.folder / "caltech101_silhouettes_28.npz")["x_test"]),
        "CIFAR-10": cifar,
        "triangles": points(contours(triangle, 240, 10_000)),
        "MNIST": points(mnist["x_test"]),
    }
    unlearned = {
        "persistent": None,
        "dissimilar: rectangles": points(contours(rectangle, 300, 10_000)),
        "dissimilar: CIFAR-10": cifar,
    }
    print("Squared error summed over the pixels")
    print(f"{'training':24}{'cycles':>7}{'units':>9}", *(f"{name:>12}" for name in tests))
    for name, dissimilar in unlearned.items():
        trainer = RbmTrainer(
            training="persistent" if dissimilar is None else "dissimilar",
            epochs=args.epochs,
            seed=args.seed,
        )
        rbm = trainer.fit(digits, dissimilar)
        for units, rng in (("sampled", np.random.default_rng(args.seed)), ("expected", None)):
            for cycles in (1, 10, 20):
                errors = (rbm.error(test, cycles, rng).mean() for test in tests.values())
                print(f"{name:24}{cycles:7}{units:>9}", *(f"{e:12.1f}" for e in errors), flush=True)


if __name__ == "__main__":
    main()
