"""The restricted Boltzmann machine of Manocha, Sankar and Balasubramanian (2016).

Hidden units are binary. Visible units are binary, for data from 0 to 1, or Gaussian of variance 1:

    P(h = 1 | v) = logistic(c + W'v)        E(v | h) = logistic(b + W h), or b + W h

Training raises the likelihood of ordinary examples and lowers that of a Gibbs chain's end. The
chain starts from a dissimilar example (the paper's Algorithm 1), from where it last stopped
(persistent), or from the ordinary example (plain). A point's score is its squared distance from
its reconstruction (Algorithm 2). Points are feature-major: (features, count).

Gaussian units learn only the structure that is wider than their unit noise, so scale the data.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from adraster.kernels.rbm import CPU, Loops, current_loops


def squared_lengths(points: Any, loops: Loops) -> Any:
    ones = loops.xp.ones((1, len(points)), np.float32)
    return loops.layer(ones, points * points, None, False)[0]


@dataclass(frozen=True)
class Rbm:
    # (visible, hidden)
    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    binary: bool

    def reconstruct(self, points: Any, cycles: int, rng: Any = None, loops: Loops = CPU) -> Any:
        """The points, which are on the device of `loops`, after Gibbs cycles.

        Without `rng`, units take their expected values.
        """
        down, up = loops.upload(self.weights), loops.upload(self.weights.T)
        b, c = (loops.upload(bias[:, None]) for bias in (self.visible_bias, self.hidden_bias))

        def visible(hidden: Any) -> Any:
            return loops.layer(down, hidden, b, self.binary, rng)

        hidden = loops.layer(up, points, c, True, rng)
        if rng is None and not self.binary:
            # Expected Gaussian units are linear, so a cycle can go from hidden to hidden.
            across, bias = loops.layer(up, down, None, False), loops.layer(up, b, c, False)
            for _ in range(cycles - 1):
                hidden = loops.layer(across, hidden, bias, True)
        else:
            for _ in range(cycles - 1):
                hidden = loops.layer(up, visible(hidden), c, True, rng)
        return visible(hidden)

    def error(self, points: np.ndarray, cycles: int, rng: Any = None) -> np.ndarray:
        """The squared distance of each point from its reconstruction."""
        with current_loops() as loops:
            start = loops.upload(points)
            miss = start - self.reconstruct(start, cycles, rng, loops)
            return loops.to_numpy(squared_lengths(miss, loops))


@dataclass(frozen=True)
class RbmTrainer:
    """`RbmTrainer().fit(ordinary, dissimilar).error(points, 10)`, at the paper's settings."""

    hidden: int = 500
    binary: bool = True
    training: Literal["dissimilar", "persistent", "plain"] = "dissimilar"
    cycles: int = 10
    batch: int = 20
    rate: float = 0.1
    epochs: int = 15
    # Let the rate fall to 0, which takes the last batches' noise out of the weights.
    anneal: bool = False
    seed: int = 0

    def fit(
        self,
        ordinary: np.ndarray,
        dissimilar: np.ndarray | None = None,
        progress: Callable[[float], None] = lambda done: None,
    ) -> Rbm:
        if (dissimilar is not None) != (self.training == "dissimilar"):
            raise ValueError("dissimilar training, and no other, takes dissimilar examples")
        rng = np.random.default_rng(self.seed)
        steps = self.epochs * -(-ordinary.shape[1] // self.batch)
        with current_loops() as loops:
            machine = _Machine(self._untrained(len(ordinary), rng), self, loops)
            learn = loops.repeated(machine.learn)
            examples = self._batches(ordinary, rng, loops)
            starts = examples if dissimilar is None else self._batches(dissimilar, rng, loops)
            for step in range(steps):
                progress(step / steps)
                positive = next(examples)
                if self.training == "plain":
                    machine.start_chain(positive)
                elif self.training == "dissimilar" or step == 0:
                    machine.start_chain(next(starts))
                learn(positive, self.rate * (1 - self.anneal * step / steps) / self.batch)
            return machine.trained()

    def _untrained(self, visible: int, rng: np.random.Generator) -> Rbm:
        limit = math.sqrt(6 / (visible + self.hidden))
        weights = rng.uniform(-limit, limit, (visible, self.hidden)).astype(np.float32)
        b, c = (np.zeros(units, np.float32) for units in weights.shape)
        return Rbm(weights, b, c, self.binary)

    def _batches(self, points: np.ndarray, rng: np.random.Generator, loops: Loops) -> Iterator[Any]:
        """Batches (examples, features) without end, shuffled anew for each pass."""
        rows = loops.upload(points.T)
        count = -(-len(rows) // self.batch)
        while True:
            order = np.resize(rng.permutation(len(rows)), (count, self.batch))
            yield from (rows[batch] for batch in loops.upload(order, np.intp))


class _Machine:
    """An RBM in training, with its Gibbs chain. Batches are (examples, units)."""

    def __init__(self, start: Rbm, settings: RbmTrainer, loops: Loops) -> None:
        self.loops, self.binary, self.cycles = loops, start.binary, settings.cycles
        self.rng = np.random.default_rng(settings.seed)
        # Updating both orientations is cheaper than transposing one at each step.
        self.up, self.down = loops.upload(start.weights), loops.upload(start.weights.T.copy())
        self.b, self.c = loops.upload(start.visible_bias), loops.upload(start.hidden_bias)
        # The probabilities of the chain's hidden units.
        self.chain = loops.xp.zeros((settings.batch, settings.hidden), np.float32)

    def _hidden(self, visible: Any, rng: Any = None) -> Any:
        return self.loops.layer(visible, self.up, self.c, True, rng)

    def _visible(self, hidden: Any) -> Any:
        return self.loops.layer(hidden, self.down, self.b, self.binary, self.rng)

    def start_chain(self, visible: Any) -> None:
        self.chain[...] = self._hidden(visible)

    def _run_chain(self) -> Any:
        """The visible units at the chain's end, from where it can go on."""
        visible = self._visible(self.loops.sampled(self.chain, True, self.rng))
        for _ in range(self.cycles - 1):
            visible = self._visible(self._hidden(visible, self.rng))
        self.start_chain(visible)
        return visible

    def learn(self, positive: Any, step: Any) -> None:
        """`step` is the learning rate over the size of the batch."""
        xp, negative = self.loops.xp, self._run_chain()
        visible = xp.concatenate([positive, negative])
        hidden = xp.concatenate([self._hidden(positive) * step, self.chain * -step])
        self.loops.add_product(self.up, visible.T, hidden)
        self.loops.add_product(self.down, hidden.T, visible)
        self.b += step * (positive - negative).sum(axis=0)
        self.c += hidden.sum(axis=0)

    def trained(self) -> Rbm:
        weights, b, c = map(self.loops.to_numpy, (self.up, self.b, self.c))
        return Rbm(weights, b, c, self.binary)
