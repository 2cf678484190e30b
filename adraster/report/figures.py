"""What `compare` found, as a table, as JSON and as Python values."""

from dataclasses import dataclass, field
from typing import Any

from adraster._version import __version__
from adraster.report.roc import LEAST_FALSE_ALARMS, Curve


@dataclass
class Comparison:
    """`curves` has each method that ran, and `refusals` the reason for each that could not."""

    inputs: list[str]
    against: str  # "truth" or "scrambled"
    curves: dict[str, Curve]
    refusals: dict[str, str]
    false_alarm_rate: float
    settings: dict[str, float | str]
    notes: list[str]
    # Of what `change` flags with each method. Scrambled pairs have none.
    f1: dict[str, float] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)

    @property
    def rates(self) -> list[float]:
        """The false-alarm rates at which detection is reported."""
        return sorted({0.01, 0.001, self.false_alarm_rate}, reverse=True)

    @property
    def counts(self) -> tuple[int, int]:
        """The positives and negatives, which are the same for every method."""
        curve = next(iter(self.curves.values()))
        return curve.positives, curve.negatives

    def figures(self) -> dict[str, list[float | None]]:
        """Each method's AUC, its detection at each of `rates`, and any F1, by falling AUC."""
        ranked = sorted(self.curves.items(), key=lambda entry: -entry[1].auc)
        return {
            method: [c.auc, *map(c.detection, self.rates), *([self.f1[method]] if self.f1 else [])]
            for method, c in ranked
        }

    @property
    def titles(self) -> list[str]:
        return ["AUC", *(f"at {rate:g}" for rate in self.rates), *["F1"] * bool(self.f1)]

    def headline(self) -> str:
        positives, negatives = self.counts
        if self.against == "truth":
            pixels = f"{positives:,} changed and {negatives:,} unchanged pixels of the truth"
        else:
            pixels = f"{positives:,} scrambled and as many real pairs, held out from the fit"
        settings = ", ".join(f"{name} {value}" for name, value in self.settings.items())
        return f"Compared {len(self.curves)} methods on {pixels} ({settings})."

    def footnotes(self) -> list[str]:
        notes = ["The columns after AUC give the share detected at that false-alarm rate."]
        if self.f1:
            notes.append("F1 judges the map of what `change` flags with each method.")
        if any(None in row for row in self.figures().values()):
            notes.append(
                f"A dash means that {self.counts[1]:,} negatives are too few for that rate, "
                f"which must allow {LEAST_FALSE_ALARMS} false alarms."
            )
        return notes + [f"{method} did not run: {why}" for method, why in self.refusals.items()]

    def lines(self) -> list[str]:
        rows = [["method", *self.titles]]
        rows += [[method, *map(shown, row)] for method, row in self.figures().items()]
        first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
        table = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]) for row in rows]
        written = [f"Wrote {', '.join(self.written)}."] if self.written else []
        return [self.headline(), *self.notes, "", *table, "", *self.footnotes(), *written]

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def as_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        methods = {}
        for method, curve in self.curves.items():
            false_alarms, detections = (rates.tolist() for rates in curve.thinned())
            methods[method] = {
                "auc": curve.auc,
                "f1": self.f1.get(method),
                "detection": {f"{rate:g}": curve.detection(rate) for rate in self.rates},
                "curve": {"false_alarm_rate": false_alarms, "detection_rate": detections},
            }
        return {
            "version": __version__,
            "inputs": self.inputs,
            "against": self.against,
            **dict(zip(("positives", "negatives"), self.counts, strict=True)),
            "settings": self.settings | {"false_alarm_rate": self.false_alarm_rate},
            "notes": self.notes,
            "methods": methods,
            "refusals": self.refusals,
        }


def shown(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:.3f}"
