"""From "odd" to "what the analyst is looking for", by examples.

A kernel machine f learns a correction to the unsupervised evidence e, from how each date looks:

    e' = min(e, most) + f(looks, e) + bias

It is a logistic regression whose log-odds are e' - edge, so a place's edge lies at even odds. Far
from all that it was shown, f fades and the unsupervised evidence stands.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from adraster.detectors.budget_svm import solve_logistic
from adraster.detectors.canonical import Moments
from adraster.detectors.machine import KernelMachine
from adraster.detectors.projection import Projection, select
from adraster.kernels.current import turn
from adraster.kernels.filters import local_max, local_mean
from adraster.scoring.bands import softened
from adraster.scoring.model import Fit
from adraster.scoring.place_rule import labels_of
from adraster.scoring.sample import Sample, thinned
from adraster.scoring.stages import Block, through

_COMPONENTS, _CENTRES, _POINTS = 3, 96, 8192
_POINT_PIXELS = 12
_LAMBDA, _SHARPNESS = 1e-3, 0.8
# Evidence this far above the edge is as good as certain, and examples can still overrule it.
_CERTAIN = 4.0
# The say of each kind of pixel. The scene as a whole counts as unwanted too, so that what is odd
# but like no "yes" loses ground. Without any "yes", the places that were found stand in for them.
_WEIGHTS = {"yes": 1.0, "no": 0.7, "ordinary": 1.0, "scene": 0.6, "places": 0.0}
_WEIGHTS_WITHOUT_YES = {"yes": 0.0, "no": 2.0, "ordinary": 1.0, "scene": 0.0, "places": 0.5}
# Examples sharpen the evidence, so a place must stand out a little more.
_STRICTER = 0.5
_PRIOR_WEIGHT, _USUAL_SHARE, _RAREST = 0.4, 0.08, 0.005


@dataclass(frozen=True)
class Looks:
    """Each image's leading components, smoothed, and the logarithm of its roughness."""

    components: tuple[Projection, ...]
    # Sigma and radius of the smoothing, of the squared detail's mean, and of the first's wide mean.
    fine: tuple[float, int] = (1.2, 3)
    coarse: tuple[float, int] = (2.5, 5)
    wide: tuple[float, int] = (4.0, 8)
    knee: float = 3.0
    flat: float = 0.003

    @classmethod
    def fit(cls, block: Block, index: np.ndarray) -> "Looks":
        moments = [Moments.of([image], index) for image in block.images]
        return cls(tuple(m.projection(m.whitener()[:_COMPONENTS]) for m in moments))

    @property
    def halo(self) -> int:
        return max(self.fine[1] + self.coarse[1], self.wide[1])

    def __call__(self, block: Block) -> list[np.ndarray]:
        planes, invalid = [], block.invalid
        for image, projection in zip(block.images, self.components, strict=True):
            own = [softened(block.zeroed(plane), self.knee) for plane in projection(image)]
            smooth = [local_mean(plane, invalid, *self.fine) for plane in own]
            detail = local_mean(block.zeroed(np.square(own[0] - smooth[0])), invalid, *self.coarse)
            planes += [
                *smooth,
                local_mean(own[0], invalid, *self.wide),
                np.log(detail + np.float32(self.flat)),
            ]
        return planes


@dataclass(frozen=True)
class Learnt:
    """Makes e' both the statistic and the evidence."""

    looks: Looks
    # From the looks and e to the machine's coordinates.
    features: Projection
    machine: KernelMachine
    most: float
    bias: float = 0.0
    # Sigma and radius of the smoothing of f.
    blur: tuple[float, int] = (2.0, 4)

    @property
    def halo(self) -> int:
        return self.looks.halo + self.blur[1]

    def __call__(self, block: Block) -> Block:
        return self.of(block, _described(self.looks, block))

    def of(self, block: Block, described: np.ndarray) -> Block:
        correction = block.zeroed(self.features.map(self.machine.decision, [described]))
        evidence = np.minimum(described[-1], np.float32(self.most)) + np.float32(self.bias)
        evidence += local_mean(correction, block.invalid, *self.blur)
        return block.with_planes(evidence, evidence)


def _described(looks: Looks, block: Block) -> np.ndarray:
    return np.array([*looks(block), block.zeroed(block.planes[1])])


def learnt(fit: Fit, sample: Sample, shown: Sample, size: int, seed: int) -> Fit:
    """The fit with a Learnt stage. `shown` holds the areas "yes" and "no" of a scene of `size`."""
    rng, rule, margin = np.random.default_rng(seed), fit.rule, Looks(()).halo
    places = rule.places(rule(fit.result).planes[1], size)
    scene = sample.core & ~sample.areas["yes"]
    ordinary = _or_else(fit.reference & scene & ~places, fit.reference)
    few = np.flatnonzero(thinned(ordinary, 30_000))
    looks = Looks.fit(fit.result, few)

    def describe(block: Block) -> np.ndarray:
        return _described(looks, block.padded(margin))[:, margin:-margin, margin:-margin].copy()

    described = marked = describe(fit.result)
    if shown is not sample:
        marked = describe(through(fit.stages, Block(shown.images, shown.valid)))
    yes = shown.areas["yes"] & shown.core
    if np.count_nonzero(yes) <= _POINT_PIXELS * (labels_of(yes).max(initial=0) + 1):
        # Points alone show too little of their objects' variety.
        yes = (local_max(yes, 1) > 0) & shown.core
    groups = {
        "yes": (marked, yes),
        "no": (marked, shown.areas["no"] & shown.core & ~yes),
        "ordinary": (described, ordinary),
        "scene": (described, scene),
        "places": (described, places & ~sample.areas["no"]),
    }
    weights = _WEIGHTS if yes.any() else _WEIGHTS_WITHOUT_YES
    weights = {name: weight * groups[name][1].any() for name, weight in weights.items()}
    parts, labels = [], []
    for name, (planes, mask) in groups.items():
        if count := int(_POINTS * weights[name] / sum(weights.values())):
            parts.append(select(planes, _drawn(mask, count, rng, by_object=name in ("yes", "no"))))
            labels += [1 if name in ("yes", "places") else -1] * count
    order = rng.permutation(len(labels))
    points, signs = np.hstack(parts)[:, order], np.array(labels, np.float32)[order]

    deviations = np.maximum(select(described, few).std(axis=1), 0.3)
    deviations[-1] = 1  # evidence has a unit of its own
    features = Projection(points.mean(axis=1), 1 / deviations, np.eye(len(points)))
    coordinates, most = features(points), rule.edge + _CERTAIN
    centres = np.ascontiguousarray(coordinates[:, :_CENTRES].T)
    sigma = float(np.sqrt(_SHARPNESS / max(coordinates.var(axis=1).sum(), 1e-6)))
    odds = np.minimum(points[-1], np.float32(most)) - np.float32(rule.edge)
    with turn():
        found = solve_logistic(coordinates, signs, centres, sigma, _LAMBDA, odds)
    stage = Learnt(looks, features, KernelMachine(centres, found, sigma), most)
    padded = np.pad(described, [(0, 0), (margin, margin), (margin, margin)])
    result = stage.of(fit.result.padded(margin), padded).inset(margin)
    if yes.any():
        # Examples are half yes, which a scene seldom is: the rarer a class, the more it must show.
        share = max(float(np.mean(result.planes[1][sample.core] > rule.edge)), _RAREST)
        bias = _PRIOR_WEIGHT * math.log(share / _USUAL_SHARE)
        stage, result = (
            replace(stage, bias=bias),
            result.with_planes(*[result.planes[1] + bias] * 2),
        )
        rule = replace(rule, least=rule.least + _STRICTER)
    rule = replace(rule, share=0.0, radius=0, bridge=min(rule.bridge, 1))
    return replace(fit, stages=(*fit.stages, stage), rule=rule, result=result)


def _or_else(mask: np.ndarray, other: np.ndarray) -> np.ndarray:
    return mask if np.count_nonzero(mask) > np.count_nonzero(other) / 10 else other


def _drawn(mask: np.ndarray, count: int, rng: np.random.Generator, by_object: bool) -> np.ndarray:
    """Flat positions. By object, a large polygon has little more say than a point."""
    index = np.flatnonzero(mask)
    if not by_object:
        return rng.choice(index, count)
    labels = labels_of(mask)
    chances = np.bincount(labels)[labels] ** -0.75
    return rng.choice(index, count, p=chances / chances.sum())
