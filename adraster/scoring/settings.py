"""What shapes a fit."""

from dataclasses import dataclass

from adraster.scoring.methods import Method


@dataclass(frozen=True)
class ChangeSettings:
    method: Method
    # None leaves out the changed areas, however much they cover.
    trim: float | None
    context: int
    false_alarm_rate: float
    seed: int


@dataclass(frozen=True)
class TileSettings:
    method: Method
    trim: float
    tile_size: int
    training: str
    binary: bool
    gibbs_cycles: int
    seed: int

    @property
    def reach(self) -> int:
        """The side of what the method judges at once."""
        return 1 if self.method.by_pixel else self.tile_size
