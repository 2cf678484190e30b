"""How the table of methods fits each kind of change detector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adraster.detectors.canonical import Canonical
from adraster.detectors.gaussian import GaussianDetector
from adraster.detectors.svm import SvmDetector
from adraster.scoring.settings import ChangeSettings
from adraster.scoring.stages import PixelDetector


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
    return svm.fit_canonical(
        data.pair, data.before, data.after, data.ordinary, data.valid, progress
    )


def fit_gaussian(form: str, data: Training, *_: Any) -> PixelDetector:
    return GaussianDetector(form).fit_canonical(data.pair, data.before, data.after, data.ordinary)
