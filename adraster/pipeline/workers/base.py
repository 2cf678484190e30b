"""Running tasks in order, and doing so on local threads."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import dask
from dask.delayed import Delayed

from adraster.raster.gdal.fetching import FETCHER, fetching_ahead, result_of

_AHEAD = 32


class Workers:
    """Runs tasks in order, with a bounded number in flight. Several jobs may share one."""

    threads: int
    description: str
    # Whether tasks run in this process, and so share its cache of decoded blocks.
    local = True

    def share(self, value: Any) -> Any:
        """What to pass to tasks so that `value` travels only once."""
        return value

    def map(self, tasks: Iterable[Delayed], together: int = 1) -> Iterator[Any]:
        """The tasks' results. Each `together` of them compute their common inputs only once."""
        tasks = _made_ahead(iter(tasks)) if self.local and FETCHER.used else iter(tasks)
        in_flight: deque[Any] = deque()
        try:
            while group := list(islice(tasks, together)):
                in_flight.append(self._start(group))
                if len(in_flight) > max(1, 2 * self.threads // together):
                    yield from self._results(in_flight.popleft())
            while in_flight:
                yield from self._results(in_flight.popleft())
        finally:
            for started in in_flight:
                self._cancel(started)

    def _start(self, group: list[Delayed]) -> Any:
        raise NotImplementedError

    def _results(self, started: Any) -> Iterable[Any]:
        raise NotImplementedError

    def _cancel(self, started: Any) -> None:
        raise NotImplementedError


def _made_ahead(tasks: Iterator[Delayed]) -> Iterator[Delayed]:
    """Making a task starts to fetch its remote blocks, however few threads there are to run it."""
    made: deque[Delayed] = deque()
    while True:
        with fetching_ahead():
            made.extend(islice(tasks, _AHEAD - len(made)))
        if not made:
            return
        yield made.popleft()


class Here(Workers):
    """The calling thread, as within a task."""

    threads, description = 1, "one thread"

    def _start(self, group: list[Delayed]) -> Any:
        return dask.compute(*group, scheduler="synchronous")

    def _results(self, started: Any) -> Iterable[Any]:
        return started

    def _cancel(self, started: Any) -> None:
        pass


class Threads(Workers):
    def __init__(self, pool: ThreadPoolExecutor, threads: int) -> None:
        self._pool, self.threads = pool, threads
        self.description = f"{threads} local thread{'s' * (threads > 1)}"

    def _start(self, group: list[Delayed]) -> Any:
        scheduler = "threads" if len(group) > 1 else "synchronous"
        return self._pool.submit(dask.compute, *group, scheduler=scheduler)

    def _results(self, started: Any) -> Iterable[Any]:
        return result_of(started)

    def _cancel(self, started: Any) -> None:
        started.cancel()
