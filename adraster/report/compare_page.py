"""The page of `adraster compare`: ROC curves as inline SVG, and their table."""

import math
from pathlib import Path

import numpy as np

from adraster.report.figures import Comparison, shown
from adraster.report.pages import write_page
from adraster.report.roc import LEAST_FALSE_ALARMS
from adraster.scoring.methods import METHODS

# A family of methods shares a hue and its variants differ by dashes, which need no colour vision.
_HUES = {
    "svm": "#d55e00",
    "chronochrome": "#2f86d6",
    "equalization": "#009e73",
    "hyperbolic": "#bd6fc4",
}
_DASHES = ("none", "8 4", "2 3", "10 3 2 3")


def write_comparison(page: Path, comparison: Comparison) -> None:
    decades = max(1, math.log10(comparison.counts[1] / LEAST_FALSE_ALARMS))

    def across(rates: np.ndarray | float) -> np.ndarray:
        return (100 + 100 * np.log10(rates) / decades).round(2)

    def line(rates: np.ndarray, detections: np.ndarray) -> str:
        down = 100 - 100 * detections
        return " ".join(f"{x:.2f},{y:.2f}" for x, y in zip(across(rates), down, strict=True))

    figures = {method: list(map(shown, row)) for method, row in comparison.figures().items()}
    chance = np.logspace(-decades, 0, 80)
    write_page(
        page,
        "compare.html",
        comparison=comparison,
        methods=[
            {"name": name, "figures": row, "points": line(*comparison.curves[name].thinned())}
            | _stroke(name)
            for name, row in figures.items()
        ],
        best=[max(column) for column in zip(*figures.values(), strict=True)],
        ticks=[(across(10.0**-n), f"{10.0**-n:.{n}f}") for n in range(int(decades) + 1)],
        asked=across(comparison.false_alarm_rate),
        chance=line(chance, chance),
    )


def _stroke(name: str) -> dict[str, str]:
    method = METHODS[name]
    variant = [other for other in METHODS.values() if other.family == method.family].index(method)
    return {"colour": _HUES[method.family], "dashes": _DASHES[variant % len(_DASHES)]}
