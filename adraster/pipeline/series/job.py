"""A job on many dates, and its answer."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from adraster.pipeline.job import Job
from adraster.places.dated import DatedRegions, EventFinder
from adraster.places.regions import DATES, Regions
from adraster.places.words import counted
from adraster.raster.inputs.source import listing
from adraster.raster.scene import Scene

_IN_JSON = ("rank", "status", *DATES, "area", "stand_out", "description", "peak_x", "peak_y")
_MOST_IN_JSON = 100


@dataclass
class SeriesJob(Job):
    # A scene for each date that is used, and why the others are not.
    dates: tuple[Scene, ...] = ()
    skipped: dict[date, str] = field(default_factory=dict)
    clearest: date | None = None

    @property
    def finder(self) -> EventFinder:
        return EventFinder(**vars(super().finder), learns=self.marks is not None)

    @property
    def needs_regions(self) -> bool:
        return True

    @property
    def days(self) -> list[date]:
        return [day for scene in self.dates if (day := scene.images[0].day)]

    @property
    def provisional(self) -> int:
        return self.regions.provisional if isinstance(self.regions, DatedRegions) else 0

    @property
    def answer(self) -> str:
        since = self.model.settings.get("since")
        if since and since > str(self.days[-1]):
            return f"No usable date since {since}; the last is {self.days[-1]}."
        answer = super().answer
        answer = f"Since {since}, {answer[0].lower()}{answer[1:]}" if since else answer
        count = self.provisional
        recent = (
            f" {counted(count, 'change')} {'is' if count == 1 else 'are'} too recent to confirm."
        )
        return answer + recent * bool(count)

    @property
    def notes(self) -> list[str]:
        skipped = defaultdict(list)
        for day, reason in sorted(self.skipped.items()):
            skipped[reason].append(str(day))
        masking = next((image.masking for image in self.scene.images if image.masking), "")
        return [
            *[f"Masked {self.masked_share(0):.1%} of the looks: {masking}."] * bool(masking),
            *(f"Skipped for {reason}: {listing(days)}." for reason, days in skipped.items()),
            *self.scene.notes,
            *self._logarithm_notes(1),
        ]

    @property
    def _scored(self) -> str:
        days = self.days
        return f"{self.scene.images[0].count} bands, {len(days)} dates from {days[0]} to {days[-1]}"

    @property
    def _inputs(self) -> list[dict[str, Any]]:
        return [
            {"name": image.name, "date": str(image.day), "bands": list(image.band_names)}
            for image in self.scene.images
        ]

    def as_dict(self, regions: Regions) -> dict[str, Any]:
        assert isinstance(regions, DatedRegions)
        shown = min(regions.listed, regions.count + regions.provisional, _MOST_IN_JSON)
        columns = {name: regions.columns[name][:shown].tolist() for name in _IN_JSON}
        for name in DATES:
            columns[name] = [day and str(day) for day in columns[name]]
        latest = regions.days.confirmed[: regions.count] == self.days[-1].toordinal()
        return super().as_dict(regions) | {
            "new": regions.count > 0,
            "confirmed_by_last_date": int(latest.sum()),
            "provisional": regions.provisional,
            "masked": self.masked_share(0),
            "skipped": {str(day): reason for day, reason in self.skipped.items()},
            "changes": [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ],
        }
