"""How the table of methods fits each kind of change detector."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.gaussian import GaussianDetector
from adraster.detectors.projection import select
from adraster.detectors.svm import Cascade, SvmDetector
from adraster.scoring.settings import ChangeSettings
from adraster.scoring.stages import PixelDetector

_ROUGH_CENTRES, _ROUGH_PAIRS = 32, 8000


@dataclass(frozen=True)
class Training:
    """A pair of images, and the flat positions of its ordinary and of its valid pixels."""

    before: np.ndarray
    after: np.ndarray
    ordinary: np.ndarray
    valid: np.ndarray
    # Of the ordinary pixels.
    pair: Canonical


def fit_svm(
    form: Any, data: Training, settings: ChangeSettings, progress: Callable[[float], None]
) -> PixelDetector:
    svm = SvmDetector(form, settings.false_alarm_rate, settings.seed)
    sample = data.pair, data.before, data.after, data.ordinary, data.valid
    full = svm.fit_canonical(*sample, progress)
    if form != "budget":
        return full
    rough = replace(svm, centres=_ROUGH_CENTRES, pairs=_ROUGH_PAIRS).fit_canonical(*sample)
    few = data.ordinary[:: 1 + len(data.ordinary) // _ROUGH_PAIRS]
    return Cascade.of(rough, full, select(data.before, few), select(data.after, few))


def fit_gaussian(form: str, data: Training, *_: Any) -> PixelDetector:
    return GaussianDetector(form).fit_canonical(data.pair, data.before, data.after, data.ordinary)
