"""Reading a table of jobs as a spreadsheet saves it."""

import csv
import difflib
import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from adraster.errors import AdrasterError
from adraster.options import MapCommand, declared
from adraster.raster.gdal.locations import is_remote
from adraster.specs import flag

MAX_ROWS, _LONGEST_ROW = 20_000, 4000
_SOURCES = {"change": ("before", "after"), "tiles": ("image",)}
_SPECS = {name: spec for command in _SOURCES for name, (spec, _) in declared(command).items()}
_FILE_KINDS = ("area", "areas", "marks", "model", "output")
_COLUMNS = ("before", "after", "image", "output", *(name for name in _SPECS if name != "scheduler"))


@dataclass(frozen=True)
class Row:
    """One job, with its options still unchecked. A row with a `problem` cannot run."""

    line: int
    label: str
    command: MapCommand
    sources: list[str]
    output: str
    options: dict[str, Any]
    problem: str = ""

    def files(self, *kinds: str) -> list[str]:
        values = (value for name, value in self.options.items() if _SPECS[name].kind in kinds)
        return [path for v in values for path in (v if isinstance(v, tuple) else [v])]


def read_jobs(path: str, shared: Mapping[str, Any]) -> list[Row]:
    """The rows, with the `shared` options. Refuses a table whose jobs would harm each other."""
    shared = {name: value for name, value in shared.items() if value not in (None, ())}
    folder = Path(path).absolute().parent
    records, foreign = _records(path)
    rows = [_row(line, cells, folder, shared, foreign) for line, cells in records]
    if not rows:
        raise AdrasterError(f"{path} lists no jobs; add a row below its header.")
    for name in shared.keys() - {name for row in rows for name in declared(row.command)}:
        raise AdrasterError(f"{flag(name)} applies to no job in {path}; leave it out.")
    _refuse_clashes(path, rows)
    return rows


def _records(path: str) -> tuple[list[tuple[int, dict[str, str]]], bool]:
    """Each row's line number and filled cells, and whether a point may mark thousands."""
    try:
        if Path(path).stat().st_size > MAX_ROWS * _LONGEST_ROW:
            raise _too_long(path)
        decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"])
    except OSError as error:
        raise AdrasterError(f"Cannot read {path} ({error.strerror}).") from None
    text = str(decoded.best() or "")
    for delimiter in ",;\t|":
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            # Anything above the header is a title.
            for cells in reader:
                names = [re.sub(r"[\s-]+", "_", cell.strip().lower().lstrip("-")) for cell in cells]
                if "output" in names and ("image" in names or {"before", "after"} <= set(names)):
                    _check_header(path, names)
                    filled = ((reader.line_num, cells) for cells in reader if any(cells))
                    if len(numbered := list(islice(filled, MAX_ROWS + 1))) > MAX_ROWS:
                        raise _too_long(path)
                    records = [(n, _cells(path, n, names, cells)) for n, cells in numbered]
                    return [(line, cells) for line, cells in records if cells], delimiter != ","
        except csv.Error:
            break
    raise AdrasterError(
        f"{path} has no header with before, after and output, or image and output; "
        "add one and save the file as CSV UTF-8."
    )


def _too_long(path: str) -> AdrasterError:
    return AdrasterError(f"{path} lists over {MAX_ROWS:,} jobs, which is the limit; split it.")


def _check_header(path: str, names: list[str]) -> None:
    for name in names:
        if name in _COLUMNS and names.count(name) > 1:
            raise AdrasterError(f"{path} has two columns named {name}; remove one.")
        if name not in _COLUMNS and (near := difflib.get_close_matches(name, _COLUMNS, 1, 0.85)):
            raise AdrasterError(
                f"{path} has a column {name}, which would be ignored; "
                f"rename it to {near[0]}, or to something unlike any option."
            )


def _cells(path: str, line: int, names: list[str], cells: list[str]) -> dict[str, str]:
    cells = [cell.strip() for cell in cells]
    if any(cells[len(names) :]):
        raise AdrasterError(
            f"Line {line} of {path} has more cells than the header; "
            "put quotes around values that hold the separator."
        )
    if any("\0" in cell for cell in cells):
        raise AdrasterError(f"Line {line} of {path} holds a NUL character; type the line again.")
    named = zip(names, cells, strict=False)
    return {name: cell for name, cell in named if cell and name in _COLUMNS}


def _row(
    line: int, cells: dict[str, str], folder: Path, shared: dict[str, Any], foreign: bool
) -> Row:
    command: MapCommand = "tiles" if "image" in cells else "change"
    sources = _SOURCES[command]
    options = {name: value for name, value in shared.items() if name in declared(command)}
    options |= {name: _value(name, cell, folder) for name, cell in cells.items() if name in _SPECS}
    problem = ""
    if missing := [name for name in (*sources, "output") if name not in cells]:
        problem = f"The row has no {' or '.join(missing)}; fill it in."
    elif command == "tiles" and cells.keys() & _SOURCES["change"]:
        problem = "The row has an image as well as before or after; keep one or the other."
    numbers = (name for name in cells if name in _SPECS and _SPECS[name].kind == "number")
    for name in (
        name for name in numbers if foreign and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cells[name])
    ):
        value = cells[name]
        problem = f"The {name} of {value} is ambiguous; write {value.replace('.', '')} or {value}0."
    *inputs, output = (_path(cells.get(name, ""), folder) for name in (*sources, "output"))
    return Row(line, cells.get("output", ""), command, inputs, output, options, problem)


def _value(name: str, cell: str, folder: Path) -> Any:
    kind = _SPECS[name].kind
    if kind in _FILE_KINDS:
        return _path(cell, folder)
    if kind == "flag":
        words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
        return words.get(cell.lower(), cell)
    if kind == "number":  # only after a lone zero can a comma not be a thousands mark
        return re.sub(r"^0,", "0.", cell)
    if kind == "integer":
        return re.sub(r"[.,]0{1,2}$", "", cell)
    return cell.lower() if kind == "choice" else cell


def _path(cell: str, folder: Path) -> str:
    if not cell or is_remote(cell) or cell.startswith("/vsi"):
        return cell
    # GDAL's name for a part of a file, such as NETCDF:"scene.nc":red.
    if part := re.fullmatch(r'([A-Za-z]\w+):"?(.+?)"?(:[^:]+)', cell):
        return f'{part[1]}:"{_path(part[2], folder)}"{part[3]}'
    return str(folder / Path(cell.replace("\\", "/")).expanduser())


def _refuse_clashes(path: str, rows: list[Row]) -> None:
    def identity(file: str) -> str:
        return os.path.normcase(os.path.realpath(file))

    writers: dict[str, int] = {}
    for row in rows:
        for output in filter(None, (row.output, *row.files("output"))):
            if (first := writers.setdefault(identity(output), row.line)) != row.line:
                raise AdrasterError(
                    f"Lines {first} and {row.line} of {path} both write {output}; "
                    "give each job its own outputs."
                )
    for row in rows:
        for source in filter(None, (*row.sources, *row.files("area", "areas", "marks", "model"))):
            if (writer := writers.get(identity(source), row.line)) != row.line:
                raise AdrasterError(
                    f"Line {writer} of {path} writes {source}, which line {row.line} reads; "
                    "give it another output, or run two batches."
                )
