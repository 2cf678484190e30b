"""The RBM on a GPU against the CPU. This file must load on a bare GPU host."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from adraster.detectors.projection import Projection
from adraster.detectors.rbm import Rbm, RbmTrainer
from adraster.detectors.tile_detectors import TileRbm
from adraster.kernels.backend import using
from adraster.kernels.gpu import rbm as gpu_rbm
from adraster.kernels.rbm import CPU, current_loops


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def patterns(count, seed=0):
    """Noisy copies (37, count) of four binary patterns, which the seed picks."""
    clean = normal(37, 4, seed=seed)[:, np.arange(count) % 4] > 0
    return (clean ^ (normal(37, count) > 2)).astype(np.float32)


@pytest.fixture
def loops(gpu):
    with using("gpu"), current_loops() as loops:
        yield loops


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 33, 31), (3, 64, 65), (21, 784, 500), (2, 3, 0)])
def test_a_layer_agrees_at_any_size_and_with_any_bias(loops, shape, binary):
    rows, depth, columns = shape
    left, right = normal(depth, rows).T, normal(depth, columns, seed=1) / depth**0.5
    for bias in (None, normal(columns), 200 * normal(rows, 1), normal(rows, columns)):
        given = (None if a is None else loops.xp.asarray(a) for a in (left, right, bias))
        found = loops.to_numpy(loops.layer(*given, binary))
        expected = CPU.layer(left, right, bias, binary)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)


def test_a_product_is_added_in_place_and_only_where_it_fits(loops):
    out, left, right = normal(7, 45), normal(40, 7), normal(40, 45)
    there = loops.upload(out)
    loops.add_product(there, loops.upload(left).T, loops.upload(right))
    np.testing.assert_allclose(loops.to_numpy(there), out + left.T @ right, atol=1e-4)
    with pytest.raises(ValueError, match="Cannot add"):
        loops.add_product(there, loops.upload(left), loops.upload(right))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_units_are_drawn_independently_from_their_distribution(loops, binary, fused):
    inputs, rng = np.array([[-200], [-2], [0], [1], [200]], "f4"), np.random.default_rng(0)
    layer = loops.upload(inputs), loops.upload(np.ones((1, 40_001))), None, binary

    def draw():
        if fused:
            return loops.to_numpy(loops.layer(*layer, rng))
        return loops.to_numpy(loops.sampled(loops.layer(*layer), binary, rng))

    first, second = draw(), draw()
    if binary:
        np.testing.assert_allclose(first.mean(axis=1), special.expit(inputs[:, 0]), atol=0.01)
        assert set(np.unique(first)) == {0, 1} and not first[0].any() and first[-1].all()
    else:
        assert stats.kstest((first - inputs).ravel(), "norm").pvalue > 0.001
    series = [first[2, 1:], first[2, :-1], first[3, 1:], second[2, 1:]]
    np.testing.assert_allclose(np.corrcoef(series), np.eye(4), atol=0.02)


def test_a_repeated_step_takes_new_arguments_and_new_random_numbers(loops):
    state, rng, seen = loops.upload(np.zeros((3, 3001))), np.random.default_rng(0), []

    def step(means, gain):
        state[...] = loops.sampled(means * gain, False, rng)

    repeated = loops.repeated(step)
    for turn in range(4):
        repeated(loops.upload(np.full((3, 3001), turn)), 2.0 + turn)
        seen.append(loops.to_numpy(state).ravel())
    np.testing.assert_allclose(np.mean(seen, axis=1), [0, 3, 8, 15], atol=0.05)
    np.testing.assert_allclose(np.cov(seen), np.eye(4), atol=0.06)


@pytest.mark.parametrize("binary", [False, True])
def test_a_model_scores_the_same_on_both_and_in_any_chunk(gpu, binary):
    rbm = Rbm(normal(37, 21) / 4, normal(37), normal(21), binary)
    visible = Projection(normal(39), np.full(39, 0.2), normal(37, 39))
    model, features = TileRbm(visible, rbm, 5, normal(1, 37)), normal(39, 1001)
    with using("gpu"):
        scores, part = model.score(features), model.score(features[:, 333:-5])
        errors = rbm.error(features[2:], 3)
    np.testing.assert_allclose(scores, model.score(features), rtol=1e-4)
    np.testing.assert_allclose(errors, rbm.error(features[2:], 3), rtol=1e-4)
    np.testing.assert_array_equal(part, scores[333:-5])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("training", ["dissimilar", "persistent", "plain"])
def test_without_chance_both_devices_train_the_same_machine(gpu, monkeypatch, training, binary):
    def expected(self, values, binary, rng):
        return values

    for kind in (type(CPU), gpu_rbm.GpuLoops):
        monkeypatch.setattr(kind, "sampled", expected)
    monkeypatch.setattr(gpu_rbm, "_key", lambda rng: np.uint64(0))
    trainer = RbmTrainer(19, binary, training, cycles=2, batch=7, rate=0.02, epochs=2, anneal=True)
    examples = patterns(45), patterns(30, seed=1) if training == "dissimilar" else None
    with using("gpu"):
        found = trainer.fit(*examples)
    wanted, untrained = trainer.fit(*examples), replace(trainer, rate=0).fit(*examples)
    for name in ("weights", "visible_bias", "hidden_bias"):
        np.testing.assert_allclose(getattr(found, name), getattr(wanted, name), atol=1e-5)
        assert np.abs(getattr(wanted, name) - getattr(untrained, name)).max() > 0.005


def test_training_is_seeded_and_learns_as_well_as_on_the_cpu(gpu):
    trainer = RbmTrainer(hidden=19, training="persistent", cycles=2, epochs=15)
    known, new = patterns(400), patterns(100, seed=1)
    with using("gpu"):
        rbm, again = trainer.fit(known), trainer.fit(known)
    np.testing.assert_array_equal(rbm.weights, again.weights)
    assert rbm.error(known, 3).mean() == pytest.approx(
        trainer.fit(known).error(known, 3).mean(), 0.2
    )
    assert rbm.error(new, 3).min() > np.quantile(rbm.error(known, 3), 0.99)
