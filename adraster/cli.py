"""The command line. It only translates options; heavy imports wait until a command runs."""

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click

from adraster._version import __version__
from adraster.errors import AdrasterError
from adraster.options import MapCommand, declared, make_options
from adraster.specs import Spec, flag

_PLACEHOLDERS = {
    "integer": "N",
    "number": "X",
    "text": "ADDRESS",
    "bands": "LIST",
    "numbers": "LIST",
    "words": "LIST",
    "date": "DAY",
    "dates": "DAYS",
    "extent": "L,B,R,T",
    "choice": "NAME",
}


def _option(name: str, spec: Spec, default: Any) -> click.Option:
    """Values stay text here and unset options stay None; `make_options` checks them."""
    if spec.kind == "flag":
        return click.Option([flag(name)], is_flag=True, default=None, help=spec.help)
    text = spec.help
    if spec.choices:
        text += f" {'One' if spec.kind == 'choice' else 'Some'} of: {', '.join(spec.choices)}."
    if default not in (None, ()):
        text += f"  [default: {','.join(default) if spec.kind == 'words' else default}]"
    placeholder = _PLACEHOLDERS.get(spec.kind, "FILE" + "|".join(spec.suffixes))
    return click.Option([flag(name)], metavar=placeholder, multiple=spec.kind == "areas", help=text)


def _with_options(*commands: str) -> Callable[[click.Command], click.Command]:
    def add(command: click.Command) -> click.Command:
        specs = declared(commands[0]) if len(commands) == 1 else _shared_by(commands)
        command.params += [_option(name, *spec) for name, spec in specs.items()]
        command.params.append(click.Option(["--progress-lines"], is_flag=True, hidden=True))
        return command

    return add


def _shared_by(commands: tuple[str, ...]) -> dict[str, tuple[Spec, Any]]:
    """The options that jobs of a batch can share. Files to write belong to one job."""
    specs: dict[str, tuple[Spec, Any]] = {}
    for command in commands:
        for name, (spec, default) in declared(command).items():
            if name in specs and spec != specs[name][0]:
                spec, default = replace(spec, choices=specs[name][0].choices + spec.choices), None
            specs[name] = spec, default
    return {name: entry for name, entry in specs.items() if entry[0].kind != "output"}


def _output(what: str) -> Any:
    return click.option("-o", "--output", required=True, metavar="FILE", help=what)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="adraster")
def adraster() -> None:
    """Find what is odd in satellite and aerial imagery."""


@_with_options("change")
@adraster.command()
@click.argument("before")
@click.argument("after")
@_output("The score layer to write, a GeoTIFF.")
def change(before: str, after: str, **given: Any) -> None:
    """Find the changes between two dates that are unlike the rest.

    The answer is the places that stand out, if any, and a layer in which a score of 3 marks the top
    1 in 1,000 of the ordinary ground. An image is a raster, a product as it was delivered (its
    folder, archive or metadata file), a STAC item, a cube, or a quoted pattern of bands or tiles.
    """
    _score("change", [before, after], **given)


@_with_options("tiles")
@adraster.command()
@click.argument("image")
@_output("The score layer to write, a GeoTIFF.")
def tiles(image: str, **given: Any) -> None:
    """Find the tiles of one image that look like nothing else in it.

    The answer is the places that stand out, if any, and a layer in which a score of 3 marks the top
    1 in 1,000 of the ordinary ground.
    """
    _score("tiles", [image], **given)


@_with_options("series")
@adraster.command()
@click.argument("images", nargs=-1, required=True)
@_output("The score layer to write, a GeoTIFF.")
def series(images: tuple[str, ...], output: str, progress_lines: bool, **given: Any) -> None:
    """Find and date the lasting changes in many dates of one place.

    Give five dates or more in any order: files with their dates in their names, products, a STAC
    item collection or a cube. A change counts once it has lasted for three or four clear looks.
    """
    options = make_options("series", given)

    from adraster.series_job import run_series

    with _running(options.scheduler, progress_lines) as (workers, progress):
        job = run_series(images, output, options, workers, progress)
    click.echo("\n".join(job.summary()))


@_with_options("compare")
@adraster.command()
@click.argument("before")
@click.argument("after")
@_output("The HTML page to write.")
def compare(before: str, after: str, output: str, progress_lines: bool, **given: Any) -> None:
    """Draw the ROC curves of all change methods on this scene.

    They are measured against --truth, or else against scrambled pairs on held-out ground.
    """
    options = make_options("compare", given)

    from adraster.comparison import run_comparison

    with _running(options.scheduler, progress_lines) as (workers, progress):
        comparison = run_comparison([before, after], output, options, workers, progress)
    click.echo("\n".join(comparison.lines()))


@_with_options("change", "tiles")
@adraster.command()
@click.argument("jobs")
def batch(jobs: str, progress_lines: bool, **shared: Any) -> None:
    """Run the jobs of a CSV file, skipping those that are finished.

    Its columns are before, after and output, or image and output; paths are relative to it.
    The options here hold for every job. A column named after an option sets it for one row.
    """
    from adraster.batch.runner import outcome_table, run_batch
    from adraster.batch.table import read_jobs

    rows = read_jobs(jobs, shared)
    with _running(shared["scheduler"], progress_lines) as (workers, progress):
        outcomes = run_batch(rows, workers, progress)
    click.echo(outcome_table(outcomes))
    if failed := sum(outcome.state == "failed" for outcome in outcomes):
        raise AdrasterError(f"{failed} of {len(rows)} jobs failed; mend them and run this again.")


@adraster.command()
def info() -> None:
    """Show versions, cores, the GPU, and what is missing for it."""
    from adraster.info import describe_machine

    click.echo("\n".join(describe_machine()))


def _score(
    command: MapCommand, sources: list[str], output: str, progress_lines: bool, **given: Any
) -> None:
    options = make_options(command, given)

    from adraster.jobs import run_job

    with _running(options.scheduler, progress_lines) as (workers, progress):
        job = run_job(sources, output, options, workers, progress)
    click.echo("\n".join(job.summary()))


@contextmanager
def _running(scheduler: str | None, progress_lines: bool) -> Iterator[tuple[Any, Any]]:
    from adraster.pipeline.workers.choice import open_workers
    from adraster.terminal import show_progress

    with show_progress(progress_lines) as progress, open_workers(scheduler) as workers:
        yield workers, progress


def main() -> None:
    # A polite kill cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Libraries log tracebacks of the very failures that reach the user as one sentence, and print
    # them unless the program has a handler of its own.
    logging.basicConfig(handlers=[logging.NullHandler()])
    # A name need not fit the terminal's encoding, nor be text at all.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        # Patterns are ours to expand: click would do so on Windows, even within quotes.
        adraster(prog_name="adraster", windows_expand_args=False)
    except AdrasterError as error:
        _leave(1, f"Error: {error}")
    except MemoryError:
        _leave(1, "Error: Out of memory; use a smaller --chunk-size or fewer bands.")
    except SystemExit as end:
        _leave(end.code if isinstance(end.code, int) else 0)


def _leave(status: int, message: str = "") -> None:
    """At once, after a failure: GDAL would wait at exit for a server that has stalled."""
    print(message, file=sys.stderr, end="\n" * bool(message), flush=True)
    sys.stdout.flush()
    if status and any(thread.name == "adraster-fetch" for thread in threading.enumerate()):
        os._exit(status)
    sys.exit(status)
