"""Running the jobs of a table side by side on one set of workers."""

import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dask.system import CPU_COUNT

from adraster.batch.stamps import stamp
from adraster.batch.table import Row
from adraster.errors import AdrasterError
from adraster.jobs import run_job
from adraster.options import make_options
from adraster.pipeline.progress import Progress
from adraster.pipeline.workers.base import Workers
from adraster.raster.gdal.locations import redact

# While one job is fitted here, the chunks of another keep the workers busy.
_AT_ONCE = min(4, max(2, CPU_COUNT))


@dataclass(frozen=True)
class Outcome:
    row: Row
    state: Literal["done", "skipped", "failed"]
    detail: str


def run_batch(rows: list[Row], workers: Workers, progress: Progress) -> list[Outcome]:
    stopped = threading.Event()

    def go_on(stage: str, done: float) -> None:
        if stopped.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(_AT_ONCE, "adraster-job")
    try:
        futures = [pool.submit(_outcome, row, workers, go_on) for row in rows]
        progress("Jobs", 0)
        for done, _ in enumerate(as_completed(futures), start=1):
            progress("Jobs", done / len(rows))
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


def _outcome(row: Row, workers: Workers, progress: Progress) -> Outcome:
    if row.problem:
        return Outcome(row, "failed", row.problem)
    started = time.monotonic()
    try:
        options = make_options(row.command, row.options)
        earlier = stamp(row, options)
        if earlier.finished:
            detail = f"{earlier.answer} Finished earlier, with these inputs and settings."
            return Outcome(row, "skipped", detail)
        options = replace(options, overwrite=options.overwrite or earlier.replaceable)
        for path in (row.output, *options.outputs):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        job = run_job(row.sources, row.output, options, workers, progress, earlier.tags)
    except AdrasterError as error:
        return Outcome(row, "failed", str(error))
    except Exception as error:  # whatever befalls one job, the others go on
        return Outcome(row, "failed", redact(f"{type(error).__name__}: {error}"))
    took = time.monotonic() - started
    return Outcome(row, "done", " ".join([job.answer, f"Took {took:.1f} s.", *job.notes]))


def outcome_table(outcomes: list[Outcome]) -> str:
    cells = [("Line", "Output", "Outcome", "")]
    cells += [(str(o.row.line), o.row.label, o.state, o.detail) for o in outcomes]
    width = max(len(label) for _, label, _, _ in cells)
    lines = (f"{n:>4}  {label:{width}}  {state:7}  {detail}" for n, label, state, detail in cells)
    return "\n".join(line.rstrip() for line in lines)
