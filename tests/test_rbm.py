import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import auc
from scipy.special import expit, logsumexp

from adraster.detectors.rbm import Rbm, RbmTrainer
from adraster.kernels.rbm import add_product

TRAININGS = ["dissimilar", "persistent", "plain"]


def noisy_copies(rng, prototypes, count=600):
    chosen = prototypes[:, rng.integers(prototypes.shape[1], size=count)]
    return (chosen ^ (rng.random(chosen.shape) < 0.03)).astype("float32")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 11), st.integers(1, 40), st.integers(1, 200), st.data())
def test_a_product_is_right_and_a_column_has_the_same_bits_anywhere(rows, depth, count, data):
    rng = np.random.default_rng(count)
    shapes = (rows, count), (rows, depth), (depth, count)
    start, left, right = (rng.standard_normal(shape, "float32") for shape in shapes)
    out = start.copy()
    add_product(out, left, right)
    np.testing.assert_allclose(out, start + left @ right, atol=1e-4)
    first = data.draw(st.integers(0, count - 1))
    part = start[:, first:].copy()
    add_product(part, left, right[:, first:])
    assert np.array_equal(part, out[:, first:])


def test_a_product_of_mismatched_shapes_is_refused():
    with pytest.raises(ValueError, match="Cannot add"):
        add_product(*(np.zeros((3, 70), "float32") for _ in range(3)))


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("cycles", [1, 4])
def test_the_error_is_that_of_the_papers_algorithm(binary, cycles):
    rng = np.random.default_rng(0)
    w, b, c, points = (rng.standard_normal(s, "float32") for s in ((9, 5), 9, 5, (9, 100)))
    visible = points.T
    for _ in range(cycles):
        visible = expit(visible @ w + c) @ w.T + b
        visible = expit(visible) if binary else visible
    expected = np.square(visible - points.T).sum(axis=1)
    np.testing.assert_allclose(Rbm(w, b, c, binary).error(points, cycles), expected, rtol=1e-3)


def test_sampled_reconstructions_follow_the_machines_own_distribution():
    rng = np.random.default_rng(0)
    w, b, c = (rng.standard_normal(shape, "float32") for shape in ((3, 2), 3, 2))
    states = np.array(list(itertools.product([0, 1], repeat=3)))
    weights = states @ b + np.logaddexp(0, states @ w + c).sum(axis=1)
    drawn = Rbm(w, b, c, True).reconstruct(np.zeros((3, 20_000), "float32"), 20, rng)
    shares = np.bincount(([4, 2, 1] @ drawn).astype(int), minlength=8) / 20_000
    np.testing.assert_allclose(shares, np.exp(weights - logsumexp(weights)), atol=0.01)


@pytest.mark.parametrize("training", TRAININGS)
def test_binary_units_learn_to_draw_only_the_ordinary_patterns(training):
    rng = np.random.default_rng(0)
    known, unlearned, new = (noisy_copies(rng, rng.random((40, 3)) < 0.5) for _ in range(3))
    trainer = RbmTrainer(hidden=20, training=training, cycles=3, epochs=10)
    dissimilar = unlearned if training == "dissimilar" else None
    trained, untrained = (replace(trainer, epochs=n).fit(known, dissimilar) for n in (10, 0))
    assert trained.error(known, 3).mean() < untrained.error(known, 3).mean() / 4
    assert trained.error(new, 3).min() > np.quantile(trained.error(known, 3), 0.99)


@pytest.mark.parametrize("training", TRAININGS)
def test_gaussian_units_find_the_gap_between_two_clusters(training):
    rng = np.random.default_rng(0)
    centres = np.repeat([-4, 4, 0], [500, 500, 100])
    points = (centres + rng.standard_normal((4, 1100))).astype("float32")
    dissimilar = 4 * rng.standard_normal((4, 300)) if training == "dissimilar" else None
    trainer = RbmTrainer(16, False, training, cycles=3, rate=0.02, anneal=True)
    assert auc(trainer.fit(points[:, :1000], dissimilar).error(points, 10), centres == 0) > 0.97


def test_the_chain_unlearns_the_dissimilar_examples():
    rng = np.random.default_rng(0)
    prototypes = rng.random((40, 3)) < 0.5
    ordinary, first = noisy_copies(rng, prototypes), noisy_copies(rng, prototypes[:, :1])
    trainer = RbmTrainer(hidden=20, cycles=2, epochs=10)
    unlearned, plain = (
        trainer.fit(ordinary, first),
        replace(trainer, training="plain").fit(ordinary),
    )
    assert unlearned.error(first, 5).mean() > 3 * plain.error(first, 5).mean()


def test_training_is_seeded():
    points = np.random.default_rng(0).standard_normal((70, 50), "float32")
    trainer = RbmTrainer(hidden=8, binary=False, training="persistent", rate=0.01, epochs=2)
    assert np.array_equal(trainer.fit(points).weights, trainer.fit(points).weights)


def test_dissimilar_examples_go_with_dissimilar_training_only():
    points = np.zeros((4, 10), "float32")
    for training, dissimilar in (("dissimilar", None), ("plain", points)):
        with pytest.raises(ValueError, match="dissimilar"):
            RbmTrainer(training=training).fit(points, dissimilar)
