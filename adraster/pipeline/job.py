"""A fitted job, and the summary that it gives in the terminal, in QGIS and in the report."""

from dataclasses import dataclass, field

from adraster.options import Options
from adraster.raster.scene import Scene
from adraster.scoring.calibration import threshold
from adraster.scoring.model import Model


@dataclass
class Job:
    scene: Scene
    model: Model
    options: Options
    device: str
    ran_on: str
    extra_tags: dict[str, str]
    valid: int = 0
    flagged: int = 0
    regions: str = ""
    written: list[str] = field(default_factory=list)

    @property
    def population(self) -> str:
        """What the scores are relative to."""
        if self.options.model is not None:
            return "the ground that the model was calibrated on"
        return "this scene" if self.options.normal is None else "the ground given as ordinary"

    @property
    def operating_point(self) -> str:
        one_in = 1 / self.options.false_alarm_rate
        return f"top 1 in {one_in:,.{0 if one_in >= 10 else 1}f} of {self.population}"

    def summary(self) -> list[str]:
        grid, level = self.scene.grid, threshold(self.options.false_alarm_rate)
        bands = " and ".join(str(image.count) for image in self.scene.images)
        lines = [
            f"Scored {self.valid:,} of {grid.width:,} x {grid.height:,} pixels ({bands} bands) "
            f"with {self.model.settings['method']}, on {self.ran_on}.",
            *self.scene.notes,
            f"Flagged {self.flagged:,} pixels ({100 * self.flagged / self.valid:.3g}%): "
            f"{'calibrated ' * self.options.raw}score {level:.3g} or more, "
            f"the {self.operating_point}.",
        ]
        if self.options.model is None and self.options.normal is None:
            lines.append("About that share is flagged whether or not anything happened.")
        if level > (measured := self.model.scale.measured_up_to):
            lines.append(f"Scores above {measured:.1f} are extrapolated, so that rate is a guess.")
        if self.regions:
            lines.append(self.regions)
        if self.written:
            lines.append(f"Wrote {', '.join(self.written)}.")
        return lines
