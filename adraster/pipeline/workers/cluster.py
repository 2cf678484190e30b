"""Running tasks on a dask.distributed cluster, and noticing when it cannot."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from dask.delayed import Delayed
from distributed import Client, KilledWorker, get_client

from adraster._version import __version__
from adraster.errors import AdrasterError
from adraster.pipeline.workers.base import Workers

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 30


class Cluster(Workers):
    local = False

    def __init__(self, client: Client) -> None:
        self._client, self._address = client, client.scheduler.address
        self.threads = self._wait_for_workers()
        self._check_versions()
        self.description = f"{self.threads} threads of the cluster at {self._address}"

    def share(self, value: Any) -> Any:
        # A task, unlike scattered data, is run again when the worker that holds it dies.
        return self._client.submit(lambda: value, key=f"shared-{uuid4().hex}")

    def _start(self, group: list[Delayed]) -> Any:
        with self._explained():
            return self._client.compute(group)

    def _results(self, started: Any) -> Iterable[Any]:
        for future in started:
            with self._explained():
                result = self._wait(future)
            yield result

    def _cancel(self, started: Any) -> None:
        for future in started:
            future.release()

    def _wait(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                if future.status == "error":
                    raise
                self._wait_for_workers()

    def _wait_for_workers(self) -> int:
        """The cluster's thread count, once it has any."""
        deadline = time.monotonic() + _WORKER_SECONDS
        while True:
            with self._explained():
                client = self._client
                threads = client.sync(client.scheduler.ncores, callback_timeout=_WORKER_SECONDS)
            if threads:
                return sum(threads.values())
            if time.monotonic() > deadline:
                raise AdrasterError(
                    f"The cluster at {self._address} has had no workers for {_WORKER_SECONDS} "
                    "seconds; start some with `dask worker` and run the job again."
                )
            time.sleep(0.2)

    def _check_versions(self) -> None:
        # Nested, so that it travels by value to a process that lacks this package.
        def installed() -> str | None:
            from importlib import import_module

            try:
                return str(import_module("adraster._version").__version__)
            except ImportError:
                return None

        with self._explained():
            found = {"scheduler": self._client.run_on_scheduler(installed)}
            found |= {
                f"worker {at}": version for at, version in self._client.run(installed).items()
            }
        for where, version in found.items():
            if version != __version__:
                has = f"has adraster {version}" if version else "lacks adraster"
                raise AdrasterError(
                    f"The cluster's {where} {has}; install adraster {__version__} there."
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            raise AdrasterError(
                "Several workers died on the same chunk; check that they have this version of "
                "adraster, and give them more memory or use a smaller --chunk-size."
            ) from None
        except (Exception, CancelledError) as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise AdrasterError(
                f"Lost the scheduler at {self._address}; restart it and run the job again."
            ) from None


@contextmanager
def open_cluster(scheduler: str | None) -> Iterator[Cluster | None]:
    """The cluster at this address or scheduler file, else the active client's, if there is one."""
    with ExitStack() as stack:
        client = stack.enter_context(closing(_connect(str(scheduler)))) if scheduler else _active()
        yield None if client is None else Cluster(client)


def _active() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


def _connect(scheduler: str) -> Client:
    is_file = Path(scheduler).is_file()
    try:
        return Client(
            **{"scheduler_file" if is_file else "address": scheduler},
            timeout=_CONNECT_SECONDS,
            set_as_default=False,
        )
    except (OSError, ValueError, KeyError):
        raise AdrasterError(
            f"No dask scheduler answers at {scheduler}; give the address of a running one, "
            "as tcp://host:port, or its scheduler file."
        ) from None
