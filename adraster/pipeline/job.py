"""A fitted job, and its answer for the terminal, QGIS, the report and JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from adraster._version import __version__
from adraster.options import Options
from adraster.places.regions import Finder, Regions
from adraster.places.words import area_text, counted
from adraster.raster.inputs.source import listing
from adraster.raster.scene import Scene
from adraster.scoring.calibration import threshold
from adraster.scoring.model import Model

if TYPE_CHECKING:
    from adraster.raster.areas.marks import Marks


def finder_for(model: Model, scene: Scene, options: Options) -> Finder:
    """Places, unless a rate is given or the model knows only a plain threshold."""
    if model.rule and options.false_alarm_rate is None:
        return Finder(None, model.rule.enough(scene.grid.size), options.min_area, options.top)
    return Finder(threshold(options.rate), 0.0, options.min_area, options.top)


@dataclass
class Job:
    scene: Scene
    model: Model
    options: Options
    device: str
    ran_on: str
    extra_tags: dict[str, str]
    marks: "Marks | None" = None
    valid: int = 0
    flagged: int = 0
    # By the position of an image: its pixels with data, and those that its quality mask hid.
    masked: dict[int, Any] = field(default_factory=dict)
    regions: Regions | None = None
    written: list[str] = field(default_factory=list)

    @property
    def finder(self) -> Finder:
        return finder_for(self.model, self.scene, self.options)

    @property
    def finds_places(self) -> bool:
        """As against flagging by a plain threshold."""
        return self.finder.level is None

    @property
    def needs_regions(self) -> bool:
        return bool(self.finds_places or self.options.wants_regions or self.options.json)

    @property
    def level(self) -> float:
        """The score at which flags, or places, begin."""
        rule = self.model.rule
        return (
            self.model.scale.at(rule.edge)
            if rule and self.finds_places
            else threshold(self.options.rate)
        )

    @property
    def population(self) -> str:
        """What the scores are relative to."""
        if self.options.model is not None:
            return "the ground that the model was calibrated on"
        if self.options.normal is not None:
            return "the ground given as ordinary"
        return "this scene's ordinary ground"

    @property
    def operating_point(self) -> str:
        if self.finds_places:
            return "places that stand out"
        one_in = 1 / self.options.rate
        return f"top 1 in {one_in:,.{0 if one_in >= 10 else 1}f} of {self.population}"

    @property
    def answer(self) -> str:
        share = f"{100 * self.flagged / max(self.valid, 1):.3g}%"
        if not (self.finds_places and self.regions):
            return (
                f"Flagged {counted(self.flagged, 'pixel')} ({share}): "
                f"{'calibrated ' * self.options.raw}score {self.level:.3g} or more, "
                f"the {self.operating_point}."
            )
        count, size = self.regions.count, counted(self.flagged, "pixel")
        if not count:
            return f"Nothing {'as large as --min-area ' * bool(self.regions.too_small)}stands out."
        if self.scene.grid.in_metres:
            size = f"{area_text(self.regions.area)} ({size})"
        verb = "stands" if count == 1 else "stand"
        return (
            f"{counted(count, 'place')} {verb} out, covering {size}, {share} of the scored ground."
        )

    def masked_share(self, position: int) -> float:
        with_data, hidden = self.masked.get(position, (0, 0))
        return float(hidden / max(with_data, 1))

    @property
    def notes(self) -> list[str]:
        """What was decided for the user."""
        masks = [
            f"Masked {f'{self.masked_share(n):.1%}' if self.valid else 'part'} of {image.name}: "
            f"{image.masking}."
            for n, image in enumerate(self.scene.images)
            if image.masking
        ]
        return [*masks, *self.scene.notes, *self._logarithm_notes(2)]

    @property
    def _scored(self) -> str:
        return " and ".join(str(image.count) for image in self.scene.images) + " bands"

    def summary(self) -> list[str]:
        grid = self.scene.grid
        return [
            self.answer,
            *self._caveats(),
            f"Scored {self.valid:,} of {grid.width:,} x {grid.height:,} pixels ({self._scored}) "
            f"with {self.model.settings['method']}, on {self.ran_on}.",
            *self.notes,
            *([f"Wrote {', '.join(self.written)}."] if self.written else []),
        ]

    def _caveats(self) -> list[str]:
        regions, lines = self.regions, []
        if not self.finds_places:
            if self.options.model is None and self.options.normal is None:
                lines.append("At least that share is flagged whether or not anything happened.")
            if self.level > (measured := self.model.scale.measured_up_to):
                lines.append(
                    f"Scores above {measured:.1f} are extrapolated, so that rate is a guess."
                )
            if regions:
                lines.append(
                    f"Kept {regions.listed:,} of {regions.count + regions.too_small:,} regions."
                )
        elif regions:
            if regions.too_small:
                lines.append(f"Left out {counted(regions.too_small, 'place')} below --min-area.")
            if (more := regions.weaker) > 0:
                lines.append(f"The list goes on with {counted(more, 'weaker candidate')}.")
            elif more:
                lines.append(f"The list has the first {regions.listed:,}.")
        return lines

    def logged_bands(self, position: int) -> list[str]:
        """The names of an image's bands whose logarithm is taken."""
        floors = self.model.logarithms.floors[position] if self.model.logarithms else ()
        names = self.scene.images[position].band_names
        return [name for name, floor in zip(names, floors, strict=False) if floor]

    def _logarithm_notes(self, count: int) -> Iterator[str]:
        for n, image in enumerate(self.scene.images[:count]):
            if names := self.logged_bands(n):
                what = (
                    image.name if len(names) == image.count else f"{listing(names)} of {image.name}"
                )
                yield f"Took the logarithm of {what}, whose noise grows with its values."

    @property
    def _inputs(self) -> list[dict[str, Any]]:
        return [
            {
                "name": image.name,
                "date": image.day and str(image.day),
                "bands": list(image.band_names),
                "logarithms": self.logged_bands(n),
                "masked": self.masked_share(n),
            }
            for n, image in enumerate(self.scene.images)
        ]

    def as_dict(self, regions: Regions) -> dict[str, Any]:
        """What `--json` writes."""
        scene = self.scene
        return {
            "verdict": self.answer,
            "places": regions.count,
            "area": regions.area,
            "area_unit": "m2" if scene.grid.in_metres else "pixels",
            "flagged_pixels": self.flagged,
            "scored_pixels": self.valid,
            "candidates": max(0, regions.weaker),
            "least_stand_out": self.finder.enough if self.finds_places else None,
            "threshold": self.finder.level,
            "command": self.model.command,
            "version": __version__,
            "inputs": self._inputs,
            "settings": self.model.settings,
            "offset": {"rows": round(scene.offset[0], 2), "columns": round(scene.offset[1], 2)},
            "relative_to": self.population,
            "ran_on": self.ran_on,
            "notes": self.notes,
        }
