"""Choosing among an image's bands."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from adraster.errors import AdrasterError
from adraster.raster.inputs.roles import plain
from adraster.raster.inputs.source import Choice, Source, listing

MAX_BANDS = 1000
NOT_GROUND_REASON = "as they show the air, heat or all colours at once"
NOT_IMAGERY_REASON = "as they seem to be quality, class or preview layers"


@dataclass(frozen=True)
class Offer:
    """The bands of an image."""

    image: str
    names: Sequence[str]
    # For each band, its role and any other words that it answers to.
    aliases: Sequence[Collection[str]]
    # Positions that are left out unless asked for, under the reason why.
    unwanted: Mapping[str, Sequence[int]]

    def chosen(self, choice: Choice, notes: list[str]) -> list[int]:
        check_count(self.image, len(choice.bands or self.names))
        if choice.bands:
            return [self._position(band) for band in choice.bands]
        left_out: set[int] = set()
        for reason, positions in self.unwanted.items():
            if fresh := [
                n for n in positions if n not in left_out and self.names[n] not in choice.kept
            ]:
                left_out.update(fresh)
                shown = listing([self.names[n] for n in fresh])
                notes.append(f"Left out of {self.image}, {reason}: {shown}.")
        if len(left_out) == len(self.names):
            raise AdrasterError(
                f"No band of {self.image} looks like imagery; name the ones to use with --bands."
            )
        return [n for n in range(len(self.names)) if n not in left_out]

    def _position(self, band: int | str) -> int:
        names = self.names
        if isinstance(band, str) and not band.isdecimal():
            word, positions = band.casefold(), range(len(names))
            matches = (
                [n for n in positions if names[n] == band]
                or [n for n in positions if names[n].casefold() == word]
                or [n for n in positions if plain(names[n]) == plain(band)]
                or [n for n in positions if word in map(str.casefold, self.aliases[n])]
                or [n for n in positions if word == "nir" and "nir08" in self.aliases[n]]
            )
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise AdrasterError(
                    f"{self.image} has several bands named {band}; choose by number."
                )
        elif 1 <= int(band) <= len(names):
            return int(band) - 1
        named = [name for name in names if not name.isdecimal()]
        raise AdrasterError(
            f"{self.image} has no band {band}; give a number from 1 to {len(names)}"
            + (f" or one of {listing(named)}." if named else ".")
        )


def check_count(image: str, count: int) -> None:
    if count > MAX_BANDS:
        raise AdrasterError(
            f"{image} has {count:,} bands and the limit is {MAX_BANDS:,}; choose some with --bands."
        )


def runs_of(sources: Sequence[Source], chosen: Sequence[int]) -> list[tuple[int, Source]]:
    """The chosen bands among all of these sources, each run with the position of its source."""
    owners = [(n, band) for n, part in enumerate(sources) for band in range(part.count)]
    runs = groupby((owners[position] for position in chosen), key=lambda owner: owner[0])
    return [(n, sources[n].select([band for _, band in run])) for n, run in runs]
