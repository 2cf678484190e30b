"""Showing a job's progress: bars on a terminal, or lines for another program to read."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from adraster.kernels.compiler import on_compile
from adraster.pipeline.progress import Progress, silent

_COMPILING = "Compiling kernels for this machine; later runs will start faster."


@contextmanager
def show_progress(as_lines: bool) -> Iterator[Progress]:
    announced = False

    def announce() -> None:
        nonlocal announced
        if not announced:
            announced = True
            print(_COMPILING, file=sys.stdout if as_lines else sys.stderr, flush=True)

    with on_compile(announce):
        if as_lines:
            yield _print_line
        elif sys.stderr.isatty():
            with _bars() as progress:
                yield progress
        else:
            yield silent


def _print_line(stage: str, done: float) -> None:
    print(json.dumps({"stage": stage, "done": round(done, 3)}), flush=True)


@contextmanager
def _bars() -> Iterator[Progress]:
    import rich.progress
    from rich.console import Console

    with rich.progress.Progress(console=Console(stderr=True), transient=True) as bars:
        bar, shown = bars.add_task("Opening", total=None), ""

        def update(stage: str, done: float) -> None:
            nonlocal shown
            if stage != shown:
                shown = stage
                bars.reset(bar, total=1, description=stage)
            bars.update(bar, completed=done)

        yield update
