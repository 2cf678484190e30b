"""Every option, declared once for the command line, Python and QGIS.

Only the standard library is imported here: the plugin's build and `--help` both read this file.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any, ClassVar, Literal, overload

from adraster.errors import AdrasterError
from adraster.scoring.methods import CHANGE_METHODS, METHODS, TILES_METHODS
from adraster.scoring.settings import ChangeSettings, TileSettings
from adraster.specs import Spec, checked

MapCommand = Literal["change", "tiles"]
_MAPS = ("change", "tiles")
_PLACES, _FITS = (*_MAPS, "series"), (*_MAPS, "compare")


def _option(default: Any, kind: str, help: str, **spec: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(kind, help, **spec)})


def _shift() -> Any:
    return _option(
        32,
        "integer",
        "Look this many pixels far, and at least 32, for an offset between the dates, and "
        "correct it. 0 leaves the images as they lie.",
        limits=(0, 256),
        shapes_fit=True,
    )


@dataclass(frozen=True)
class Options:
    """The options that commands share."""

    command: ClassVar[str]
    default_trim: ClassVar[float | None]

    false_alarm_rate: float | None = _option(
        None,
        "number",
        "Flag every pixel that scores as high as this share of the ordinary ones, such as 0.001, "
        "instead of finding places.",
        limits=(1e-12, 0.5),
    )
    flags: Any = _option(
        None, "output", "Write the places as a mask.", commands=_PLACES, suffixes=(".tif",)
    )
    regions: Any = _option(
        None,
        "output",
        "Write the places as ranked polygons.",
        commands=_PLACES,
        suffixes=(".gpkg", ".geojson"),
    )
    report: Any = _option(
        None,
        "output",
        "Write a page with pictures of the top places.",
        commands=_PLACES,
        suffixes=(".html",),
    )
    json: Any = _option(
        None, "output", "Write the answer and its figures as JSON.", suffixes=(".json",)
    )
    min_area: float = _option(
        0.0,
        "number",
        "Drop smaller places: square metres, or pixels for an image without a CRS.",
        commands=_PLACES,
        limits=(0, math.inf),
    )
    top: int | None = _option(
        None,
        "integer",
        "List this many regions at most, with weaker candidates if places are fewer.",
        commands=_PLACES,
        limits=(1, 10**9),
    )
    examples: Any = _option(
        None,
        "marks",
        "Points or polygons to learn from, whose column verdict says yes or no; "
        "without that column, all say yes.",
        commands=_PLACES,
        shapes_fit=True,
    )
    bands: tuple[int | str, ...] | None = _option(
        None, "bands", "Bands to read, by number or name, such as 2,3,4 or 1-6."
    )
    bounds: tuple[float, float, float, float] | None = _option(
        None, "extent", "Read only LEFT,BOTTOM,RIGHT,TOP, in the first image's coordinates."
    )
    aoi: Any = _option(None, "area", "Polygons to stay within; nothing outside them is scored.")
    nodata: tuple[float, ...] = _option(
        (), "numbers", "The value that marks missing pixels; give two if the dates differ."
    )
    mask: tuple[Any, ...] = _option(
        (),
        "areas",
        "Leave out these polygons, a quality mask's clouds, or another raster's nonzero pixels.",
    )
    mask_values: tuple[float, ...] = _option(
        (), "numbers", "Leave out only these classes of a mask raster, such as 3,8,9,10."
    )
    mask_classes: tuple[str, ...] = _option(
        ("cloud", "shadow", "cirrus"),
        "words",
        "What a product's quality mask leaves out, beside fill; none switches it off.",
        choices=("cloud", "shadow", "cirrus", "snow", "water", "none"),
    )
    dates: tuple[date, ...] = _option(
        (),
        "dates",
        "The day to take from a cube or collection, as YYYY-MM-DD; one for each image.",
        commands=_FITS,
    )
    normal: Any = _option(
        None,
        "area",
        "Raster or polygons of ground known to be ordinary: fit and calibrate there.",
        commands=_FITS,
        shapes_fit=True,
    )
    trim: float | None = _option(
        None,
        "number",
        "Share of the most suspect pixels left out of the fit; 0 fits on all. "
        "By default the changed areas for change, 0.05 for tiles, and 0 on known ordinary ground.",
        commands=_FITS,
        limits=(0, 0.5),
        shapes_fit=True,
    )
    raw: bool = _option(
        False, "flag", "Write the method's own statistic, uncalibrated.", commands=_MAPS
    )
    save_model: Any = _option(
        None, "output", "Save the fitted model.", commands=_MAPS, suffixes=(".adraster",)
    )
    model: Any = _option(
        None, "model", "Apply a saved model, with its calibration, and fit nothing.", commands=_MAPS
    )
    device: str = _option(
        "auto", "choice", "Where to compute.", choices=("auto", "cpu", "gpu"), commands=_FITS
    )
    scheduler: str | None = _option(
        None, "text", "Run on a dask cluster: its address, tcp://host:port, or scheduler file."
    )
    chunk_size: int | None = _option(
        None,
        "integer",
        "Side in pixels of the pieces scored at once. By default it follows the file's layout.",
        limits=(16, 8192),
    )
    seed: int = _option(
        0, "integer", "Seed of the sample and the fit.", limits=(0, 2**32 - 1), shapes_fit=True
    )
    overwrite: bool = _option(False, "flag", "Replace existing outputs.")
    # The options that the user named, even if at their default values.
    given: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.mask_values and not self.mask:
            raise AdrasterError("--mask-values picks classes of a mask; give the --mask too.")

    @property
    def as_published(self) -> bool:
        """Whether the method's statistic is wanted with nothing of ours around it."""
        return False

    @property
    def largest_offset(self) -> int:
        return 0

    @property
    def rate(self) -> float:
        """The false-alarm rate, wherever one is needed."""
        return self.false_alarm_rate or 0.001

    @property
    def wants_regions(self) -> bool:
        return bool(self.regions or self.report)

    @property
    def outputs(self) -> list[Any]:
        """The files that these options ask for."""
        specs = declared(self.command).items()
        paths = (getattr(self, name) for name, (spec, _) in specs if spec.kind == "output")
        return [path for path in paths if path]

    @property
    def trim_setting(self) -> float | str:
        """As tags and summaries give it."""
        return "changes" if self.share_to_trim is None else self.share_to_trim

    @property
    def share_to_trim(self) -> float | None:
        if self.trim is not None:
            return self.trim
        return self.default_trim if self.normal is None else 0.0


@dataclass(frozen=True)
class ChangeOptions(Options):
    command = "change"
    default_trim = None

    method: str = _option(
        CHANGE_METHODS[0],
        "choice",
        "Detector.",
        choices=CHANGE_METHODS,
        commands=_MAPS,
        shapes_fit=True,
    )
    context: int = _option(
        12,
        "integer",
        "Radius in pixels of the neighbourhood that counts as evidence; 0 is per pixel.",
        limits=(0, 100),
        shapes_fit=True,
    )
    shift: int = _shift()
    after_bands: tuple[int | str, ...] | None = _option(
        None, "bands", "Bands of the later image, where they differ from the earlier one's."
    )

    @property
    def as_published(self) -> bool:
        return self.raw and self.trim == 0 and self.context == 0

    @property
    def largest_offset(self) -> int:
        return 0 if self.as_published and "shift" not in self.given else self.shift

    @property
    def settings(self) -> ChangeSettings:
        return ChangeSettings(
            METHODS[self.method],
            self.share_to_trim,
            self.context,
            self.rate,
            self.seed,
        )


@dataclass(frozen=True)
class CompareOptions(ChangeOptions):
    command = "compare"

    truth: Any = _option(
        None, "area", "Known changes: polygons, or a raster with 1 for changed and 0 for unchanged."
    )


@dataclass(frozen=True)
class TilesOptions(Options):
    command = "tiles"
    default_trim = 0.05

    method: str = _option(
        TILES_METHODS[0], "choice", "Detector.", choices=TILES_METHODS, shapes_fit=True
    )
    tile_size: int = _option(
        8, "integer", "Side of a tile in pixels.", limits=(2, 64), shapes_fit=True
    )
    dissimilar: Any = _option(
        None,
        "area",
        "Imagery that the RBM should unlearn: a raster, or polygons on the scene.",
        shapes_fit=True,
    )
    training: str = _option(
        "dissimilar",
        "choice",
        "The RBM's kind of contrastive divergence.",
        choices=("dissimilar", "persistent", "plain"),
        shapes_fit=True,
    )
    visible: str = _option(
        "gaussian",
        "choice",
        "The RBM's visible units.",
        choices=("gaussian", "binary"),
        shapes_fit=True,
    )
    gibbs_cycles: int = _option(
        5,
        "integer",
        "The RBM's Gibbs cycles, in training and in scoring.",
        limits=(1, 100),
        shapes_fit=True,
    )

    @property
    def settings(self) -> TileSettings:
        return TileSettings(
            METHODS[self.method],
            self.share_to_trim or 0.0,
            self.tile_size,
            self.training,
            self.visible == "binary",
            self.gibbs_cycles,
            self.seed,
        )

    @property
    def learns_dissimilar(self) -> bool:
        return METHODS[self.method].learns_dissimilar and self.training == "dissimilar"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dissimilar is not None and not self.learns_dissimilar:
            raise AdrasterError(
                "Only --method rbm with --training dissimilar uses --dissimilar; leave one out."
            )


@dataclass(frozen=True)
class SeriesOptions(Options):
    command = "series"
    default_trim = None

    onset: Any = _option(
        None, "output", "Write the first date of each change, as YYYYMMDD.", suffixes=(".tif",)
    )
    since: date | None = _option(
        None, "date", "Report only what began on this day or later; earlier dates are history."
    )
    shift: int = _shift()


COMMANDS: dict[str, type[Options]] = {
    options.command: options
    for options in (ChangeOptions, TilesOptions, SeriesOptions, CompareOptions)
}


def declared(command: str) -> dict[str, tuple[Spec, Any]]:
    """The spec and default of each option of a command, its own options first."""
    shared = {option.name for option in fields(Options)}
    return {
        option.name: (option.metadata["spec"], option.default)
        for option in sorted(fields(COMMANDS[command]), key=lambda option: option.name in shared)
        if "spec" in option.metadata and command in option.metadata["spec"].commands
    }


@overload
def make_options(command: Literal["compare"], given: Mapping[str, Any]) -> CompareOptions: ...
@overload
def make_options(command: Literal["series"], given: Mapping[str, Any]) -> SeriesOptions: ...
@overload
def make_options(command: MapCommand, given: Mapping[str, Any]) -> ChangeOptions | TilesOptions: ...
def make_options(command: str, given: Mapping[str, Any]) -> Options:
    """Checked options from Python values or the text that a user typed; None means default."""
    known = declared(command)
    for name in given.keys() - known.keys():
        raise AdrasterError(f"{command} has no option {name!r}; it has {', '.join(known)}.")
    values = {
        name: checked(name, known[name][0], value)
        for name, value in given.items()
        if value is not None
    }
    return COMMANDS[command](**values, given=frozenset(values))
