"""What every product comes down to: bands in files, and a quality mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

from adraster.errors import AdrasterError
from adraster.raster.gdal.locations import Location
from adraster.raster.inputs.bands import NOT_GROUND_REASON, Offer, runs_of
from adraster.raster.inputs.dates import days_in
from adraster.raster.inputs.folders import Member
from adraster.raster.inputs.formats import open_file, open_files
from adraster.raster.inputs.quality import LEGENDS, Legend, bands_needed, known_mask
from adraster.raster.inputs.roles import NOT_GROUND
from adraster.raster.inputs.source import (
    Acquisition,
    Choice,
    Opened,
    Quality,
    Source,
    listing,
    nodata_values,
)

Units = tuple[float, float]
# Given the product's bands, it opens a quality mask and adds it to them.
MaskOpener = Callable[[Opened], None]


@dataclass(frozen=True)
class Band:
    name: str
    location: Location
    role: str = ""
    units: Units | None = None
    nodata: float | None = None
    position: int = 0  # in its file
    aliases: tuple[str, ...] = ()
    # Why it is left out unless asked for.
    unwanted: str = ""


@dataclass(frozen=True)
class Product:
    kind: str
    bands: Sequence[Band]
    masks: Sequence[MaskOpener] = ()
    metadata: Sequence[Path | None] = field(default_factory=list)
    optical: bool = True


def acquisition(name: str, day: date | None, describe: Callable[[], Product]) -> Acquisition:
    """`describe` may read metadata, and waits until the image is wanted."""
    last = Path(name).name
    short = last if days_in(last) else name  # an identifier says enough, and is long enough
    return Acquisition(name, day, lambda choice: [_opened(describe(), short, day, choice)])


def _opened(product: Product, name: str, day: date | None, choice: Choice) -> Opened:
    bands = product.bands
    opened = Opened(name, [], [file for file in product.metadata if file], day=day, product=True)
    unwanted: dict[str, list[int]] = {}
    any_ground = any(not band.unwanted and band.role not in NOT_GROUND for band in bands)
    for n, band in enumerate(bands):
        if reason := band.unwanted or NOT_GROUND_REASON * (any_ground and band.role in NOT_GROUND):
            unwanted.setdefault(reason, []).append(n)
    aliases = [(band.role, *band.aliases) for band in bands]
    offer = Offer(name, [band.name for band in bands], aliases, unwanted)
    chosen = [bands[n] for n in offer.chosen(choice, opened.notes)]
    files = {band.location: None for band in chosen}
    own = dict(zip(files, open_files(list(files)), strict=True))
    for file in own.values():
        opened.rests_on(file)
    opened.sources = _joined([_source(own[band.location], band) for band in chosen])
    when, names = f" of {day}" if day else "", listing([band.name for band in chosen])
    opened.notes.insert(0, f"{name} is {product.kind}{when}, read as {names}.")
    if choice.with_quality:
        for add_mask in product.masks:
            add_mask(opened)
        if product.optical and not opened.quality:
            opened.notes.append(f"{name} came without a quality mask, so its clouds stay in.")
    return opened


def _source(file: Opened, band: Band) -> Source:
    sources = [s if s.palette is None else s.as_classes() for s in file.sources]
    if band.position >= sum(source.count for source in sources):
        raise AdrasterError(f"{file.name} lacks the band {band.name} that its metadata lists.")
    ((_, source),) = runs_of(sources, [band.position])
    dtype = source.reader.dtype
    # A file that was converted since it left its maker knows its own units best.
    converted = source.scaled or (dtype.kind == "f" and band.role)
    return replace(
        source,
        band_names=(band.name,),
        roles=(band.role,),
        units=source.units if converted or not band.units else (band.units,),
        nodata=(nodata_values(dtype, band.nodata, *source.nodata[0]),),
        declares=source.declares or band.nodata is not None,
    )


def _joined(bands: list[Source]) -> list[Source]:
    """Neighbours from one file as one source, which decodes its blocks once."""
    sources = bands[:1]
    for band in bands[1:]:
        last = sources[-1]
        first, second = vars(last.reader), vars(band.reader)
        if last.alpha or first | {"indexes": ()} != second | {"indexes": ()}:
            sources.append(band)
            continue
        sources[-1] = replace(
            last,
            reader=replace(last.reader, indexes=first["indexes"] + second["indexes"]),  # type: ignore[type-var]
            band_names=last.band_names + band.band_names,
            roles=last.roles + band.roles,
            units=last.units + band.units,
            nodata=last.nodata + band.nodata,
        )
    return sources


def mask_file(location: Location, name: str, legend: Legend = ()) -> MaskOpener:
    """`name` is a key of LEGENDS, unless a legend is given."""

    def add(opened: Opened) -> None:
        file, codes = open_file(location), legend or LEGENDS[name]
        source = file.sources[0].as_classes()
        if source.count < bands_needed(codes):
            raise AdrasterError(
                f"{file.name} has too few bands for a {name} mask; get the maker's own file, "
                "or give --mask-classes none."
            )
        opened.quality.append(Quality(name, source, codes))
        opened.rests_on(file)

    return add


def masks_among(members: Sequence[Member], name: str) -> list[MaskOpener]:
    """The first of these files that is a mask of this name."""
    return [mask_file(m.location, name) for m in members if known_mask(m.name) == name][:1]


def xml_of(member: Member) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(member.content())
    except ElementTree.ParseError as error:
        raise AdrasterError(
            f"Cannot read {member.location.name} ({error}); check that it is whole."
        ) from None


def label(member: Member, identifier: str) -> str:
    """A product's name: its identifier, where the file lies."""
    parent = Path(member.location.name).parent
    return str(parent if parent.name.startswith(identifier) else parent / identifier)
