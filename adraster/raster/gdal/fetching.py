"""Threads that wait for servers, so that the few which compute do not.

They are daemons, and nobody waits for them but through a future. So Ctrl-C ends a job at once,
though nothing can interrupt GDAL's wait for a server that has stalled.
"""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any

THREADS = 32
# While this is set, making a task starts to fetch what it will read.
_AHEAD: ContextVar[bool] = ContextVar("ahead", default=False)


class Fetcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: dict[Hashable, Future[Any]] = {}
        self._queue: SimpleQueue[tuple[Hashable, Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._threads, self._own = 0, threading.local()
        self.used = False

    def start(self, key: Hashable, work: Callable[[], Any]) -> Future[Any]:
        """Work with the same key is done once for all who ask meanwhile."""
        with self._lock:
            self.used = True
            if key not in self._pending:
                self._pending[key] = Future()
                self._queue.put((key, self._pending[key], work))
            if self._threads < min(THREADS, len(self._pending)):
                self._threads += 1
                threading.Thread(target=self._serve, daemon=True, name="adraster-fetch").start()
            return self._pending[key]

    def run(self, work: Callable[[], Any]) -> Any:
        return work() if self.serving else result_of(self.start(object(), work))

    @property
    def serving(self) -> bool:
        """Whether this is one of its own threads, which must not wait for one another."""
        return hasattr(self._own, "serving")

    def abandon(self) -> None:
        """Wake all who wait, and drop what has not begun."""
        with self._lock:
            pending, self._pending = self._pending, {}
        for future in pending.values():
            with suppress(InvalidStateError):
                future.set_exception(KeyboardInterrupt())

    def _serve(self) -> None:
        self._own.serving = True
        while True:
            key, future, work = self._queue.get()
            with suppress(InvalidStateError):
                try:
                    future.set_result(None if future.done() else work())
                except Exception as error:
                    future.set_exception(error)
            with self._lock:
                if self._pending.get(key) is future:
                    del self._pending[key]


def result_of(future: Future[Any]) -> Any:
    while not wait([future], 0.25).done:  # on Windows, Ctrl-C does not end a wait
        pass
    return future.result()


FETCHER = Fetcher()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: Fetcher.__init__(FETCHER))


@contextmanager
def fetching_ahead() -> Iterator[None]:
    token = _AHEAD.set(True)
    try:
        yield
    finally:
        _AHEAD.reset(token)


def is_fetching_ahead() -> bool:
    return _AHEAD.get()
