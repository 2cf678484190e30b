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

from adraster.kernels.rbm import add_product


@dataclass(frozen=True)
class Loops:
    """Where the arithmetic runs. The rules below use nothing else."""

    xp: Any = np
    # out += left @ right
    add_product: Callable[[Any, Any, Any], None] = add_product
    to_numpy: Callable[[Any], np.ndarray] = np.asarray

    def layer(self, left: Any, right: Any, bias: Any, binary: bool) -> Any:
        """Expected values of a layer of units, whose input is left @ right + bias."""
        out = self.xp.empty((len(left), right.shape[1]), np.float32)
        out[...] = bias
        self.add_product(out, left, right)
        if binary:
            # The logistic function, in a form that cannot overflow.
            out *= 0.5
            self.xp.tanh(out, out=out)
            out *= 0.5
            out += 0.5
        return out

    def squared_lengths(self, points: Any) -> Any:
        return self.layer(self.xp.ones((1, len(points)), np.float32), points * points, 0, False)[0]


CPU = Loops()


def _sampled(expected: Any, binary: bool, rng: Any) -> Any:
    if rng is None:
        return expected
    if binary:
        return (rng.random(expected.shape, dtype=np.float32) < expected).astype(np.float32)
    return expected + rng.standard_normal(expected.shape, dtype=np.float32)


@dataclass(frozen=True)
class Rbm:
    # (visible, hidden)
    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    binary: bool

    def reconstruct(self, points: Any, cycles: int, rng: Any = None, loops: Loops = CPU) -> Any:
        """The points after Gibbs cycles. Without `rng`, units take their expected values."""
        xp = loops.xp
        down = xp.asarray(self.weights)
        up = xp.ascontiguousarray(down.T)
        b, c = (xp.asarray(bias)[:, None] for bias in (self.visible_bias, self.hidden_bias))

        def visible(hidden: Any) -> Any:
            return _sampled(loops.layer(down, hidden, b, self.binary), self.binary, rng)

        hidden = _sampled(loops.layer(up, points, c, True), True, rng)
        if rng is None and not self.binary:
            # Expected Gaussian units are linear, so a cycle can go from hidden to hidden.
            across, bias = loops.layer(up, down, 0, False), loops.layer(up, b, c, False)
            for _ in range(cycles - 1):
                hidden = loops.layer(across, hidden, bias, True)
        else:
            for _ in range(cycles - 1):
                hidden = _sampled(loops.layer(up, visible(hidden), c, True), True, rng)
        return visible(hidden)

    def error(self, points: Any, cycles: int, rng: Any = None, loops: Loops = CPU) -> Any:
        """The squared distance of each point from its reconstruction."""
        return loops.squared_lengths(points - self.reconstruct(points, cycles, rng, loops))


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
        loops: Loops = CPU,
    ) -> Rbm:
        if (dissimilar is not None) != (self.training == "dissimilar"):
            raise ValueError("dissimilar training, and no other, takes dissimilar examples")
        xp, rng = loops.xp, np.random.default_rng(self.seed)
        machine = _Machine(self._untrained(len(ordinary), rng), loops, self.seed)
        steps = self.epochs * -(-ordinary.shape[1] // self.batch)
        examples = self._batches(ordinary, rng, xp)
        starts = examples if dissimilar is None else self._batches(dissimilar, rng, xp)
        for step in range(steps):
            progress(step / steps)
            positive = next(examples)
            if self.training == "plain":
                machine.start_chain(positive)
            elif self.training == "dissimilar" or step == 0:
                machine.start_chain(next(starts))
            rate = self.rate * (1 - self.anneal * step / steps)
            machine.learn(positive, machine.run_chain(self.cycles), rate)
        return machine.trained()

    def _untrained(self, visible: int, rng: np.random.Generator) -> Rbm:
        limit = math.sqrt(6 / (visible + self.hidden))
        weights = rng.uniform(-limit, limit, (visible, self.hidden)).astype(np.float32)
        b, c = (np.zeros(units, np.float32) for units in weights.shape)
        return Rbm(weights, b, c, self.binary)

    def _batches(self, points: np.ndarray, rng: np.random.Generator, xp: Any) -> Iterator[Any]:
        """Batches (examples, features) without end, shuffled anew for each pass."""
        rows = xp.ascontiguousarray(xp.asarray(points.T, np.float32))
        count = -(-len(rows) // self.batch)
        while True:
            order = xp.asarray(np.resize(rng.permutation(len(rows)), (count, self.batch)))
            yield from (rows[batch] for batch in order)


class _Machine:
    """An RBM in training, with its Gibbs chain. Batches are (examples, units)."""

    def __init__(self, start: Rbm, loops: Loops, seed: int) -> None:
        xp = loops.xp
        self.loops, self.binary, self.rng = loops, start.binary, xp.random.default_rng(seed)
        # Updating both orientations is cheaper than transposing one at each step.
        self.up, self.down = xp.array(start.weights), xp.array(start.weights.T, order="C")
        self.b, self.c = xp.array(start.visible_bias), xp.array(start.hidden_bias)

    def _hidden(self, visible: Any) -> Any:
        return self.loops.layer(visible, self.up, self.c, True)

    def start_chain(self, visible: Any) -> None:
        self.chain = self._hidden(visible)

    def run_chain(self, cycles: int) -> Any:
        """The visible units at the chain's end; `chain` keeps the hidden probabilities."""
        for _ in range(cycles):
            hidden = _sampled(self.chain, True, self.rng)
            expected = self.loops.layer(hidden, self.down, self.b, self.binary)
            visible = _sampled(expected, self.binary, self.rng)
            self.chain = self._hidden(visible)
        return visible

    def learn(self, positive: Any, negative: Any, rate: float) -> None:
        xp, step = self.loops.xp, rate / len(positive)
        visible = xp.concatenate([positive, negative])
        hidden = xp.concatenate([self._hidden(positive) * step, self.chain * -step])
        self.loops.add_product(self.up, visible.T, hidden)
        self.loops.add_product(self.down, hidden.T, visible)
        self.b += step * (positive - negative).sum(axis=0)
        self.c += hidden.sum(axis=0)

    def trained(self) -> Rbm:
        weights, b, c = map(self.loops.to_numpy, (self.up, self.b, self.c))
        return Rbm(weights, b, c, self.binary)
