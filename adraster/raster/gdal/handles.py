"""Open datasets, lent to one thread at a time, and the GDAL settings they are read under."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import rasterio
import rasterio.env
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from adraster.raster.gdal.fetching import FETCHER, result_of
from adraster.raster.gdal.locations import Location, redact

GDAL_ERRORS = (RasterioError, OSError)
GDAL_CACHE_BYTES = 48 << 20
MAX_IDLE_HANDLES = 96
_OPENERS = 10

_NETWORK = ("AWS_", "AZURE_", "GS_", "GOOGLE_", "OSS_", "SWIFT_", "GDAL_HTTP_", "CPL_AWS", "CPL_GS")
_GENERAL = ("GDAL_", "CPL_", "VSI_", "GTIFF_", "VRT_")
# These describe the machine, not the data, so each worker keeps its own.
_LOCAL = {"GDAL_DATA", "GDAL_DRIVER_PATH", "GDAL_CACHEMAX", "GDAL_CURL_CA_BUNDLE", "CPL_TMPDIR"}
_DEFAULTS = {
    "VRT_SHARED_SOURCE": "0",  # shared members are not safe across threads
    "CPL_VSIL_CURL_NON_CACHED": "/vsi",  # forget a remote file on closing: it may be replaced
    "GDAL_HTTP_MAX_RETRY": "3",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_CONNECTTIMEOUT": "20",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",  # a stalled server is an error, not a hang
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # or a truncated JPEG reads as grey
}


@dataclass(frozen=True)
class Settings:
    """The client's GDAL configuration, to be applied wherever a file is read."""

    options: dict[str, Any] = field(repr=False)

    @classmethod
    def capture(cls) -> "Settings":
        options = {k: v for k, v in os.environ.items() if k.startswith(_NETWORK + _GENERAL)}
        if rasterio.env.hasenv():
            options |= rasterio.env.getenv()
        return cls(_DEFAULTS | {k: v for k, v in options.items() if k not in _LOCAL})

    def without_sidecars(self) -> "Settings":
        """For a remote file that has none. GDAL would ask for some sixty each time it opens it."""
        return Settings(self.options | {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"})

    def offline(self) -> "Settings":
        """Without credentials, which a local file has no reason to carry to a cluster."""
        return Settings({k: v for k, v in self.options.items() if not k.startswith(_NETWORK)})

    @contextmanager
    def applied(self) -> Iterator[None]:
        _prepare_process()
        with rasterio.Env():
            rasterio.env.setenv(**self.options)  # Env itself refuses AWS keys
            yield


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


@cache
def _prepare_process() -> None:
    # Decoded blocks live in our own cache, which threads share; GDAL's is per handle.
    if "GDAL_CACHEMAX" not in os.environ:
        rasterio.env.set_gdal_config("GDAL_CACHEMAX", GDAL_CACHE_BYTES)
    for name in ("", ".env", "._env", "._err", "._base", "._io"):
        logging.getLogger(f"rasterio{name}").addFilter(_redact_record)


def allow_bare_images() -> None:
    """Silence rasterio's warning about images without georeferencing, which are welcome here."""
    # Not catch_warnings, which restores the filters under the feet of other threads.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def open_dataset(path: str, *args: Any, **options: Any) -> Any:
    allow_bare_images()
    return rasterio.open(path, *args, **options)


def at_once(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """For work that mostly waits for a disk or a server, under this thread's GDAL settings."""
    options = rasterio.env.getenv() if rasterio.env.hasenv() else {}

    def work(item: Any) -> Any:
        with Settings(options).applied():
            return function(item)

    pool = ThreadPoolExecutor(_OPENERS)
    try:
        return [result_of(future) for future in [pool.submit(work, item) for item in items]]
    except KeyboardInterrupt:
        FETCHER.abandon()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class IdleTimer:
    """Calls `release` once `touch` has not been called for some seconds."""

    def __init__(self, seconds: float, release: Callable[[], None]) -> None:
        self._seconds, self._release = seconds, release
        self._deadline = 0.0
        self._thread: threading.Thread | None = None

    def touch(self) -> None:
        self._deadline = time.monotonic() + self._seconds
        if self._thread is None or not self._thread.is_alive():
            thread = threading.Thread(target=self._wait, daemon=True, name="adraster-idle")
            thread.start()
            self._thread = thread

    def _wait(self) -> None:
        while (left := self._deadline - time.monotonic()) > 0:
            time.sleep(left)
        self._release()


class HandlePool:
    """Idle handles, oldest first. A token is new each time a user's input is opened."""

    def __init__(self) -> None:
        self._idle: list[tuple[str, Location, DatasetReader]] = []
        # How to close files that other libraries hold, and open again when they need them.
        self.others: list[Callable[[], None]] = []
        self._lock = threading.Lock()
        self._timer = IdleTimer(3, self.close)  # for lazy results, which no job closes

    @contextmanager
    def lend(self, token: str, location: Location, keep: bool) -> Iterator[DatasetReader]:
        with self._lock:
            found = [n for n, entry in enumerate(self._idle) if entry[0] == token]
            dataset = self._idle.pop(found[-1])[2] if found else None
        if dataset is None:
            dataset = open_dataset(location.path)
        try:
            yield dataset
        except BaseException:
            dataset.close()
            raise
        with self._lock:
            self._idle.append((token, location, dataset))
            if not keep or len(self._idle) > MAX_IDLE_HANDLES:
                self._idle.pop(0 if keep else -1)[2].close()
            self._timer.touch()

    def close_all(self) -> None:
        self.close()
        while self.others:
            self.others.pop()()

    def close(self, location: Location | None = None) -> None:
        """Close the idle handles of one file, or of all."""
        with self._lock:
            for entry in [e for e in self._idle if not location or e[1].same_file(location)]:
                self._idle.remove(entry)
                entry[2].close()


HANDLES = HandlePool()
