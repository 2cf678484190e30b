"""Running a child process that inherits nothing of QGIS's libraries and stops when asked."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback

_LEAKS = (
    "PYTHON", "__PYVENV_LAUNCHER__", "VIRTUAL_ENV", "PROJ_DATA", "PROJ_LIB", "GDAL_DATA",
    "GDAL_DRIVER_PATH", "GDAL_PYTHON_DRIVER_PATH", "GEOTIFF_CSV", "DYLD_", "LD_LIBRARY_PATH",
)  # fmt: skip
_CUDA = ("libcuda*", "libcublas*", "libnvrtc*", "libnvidia*")
_POLL_SECONDS = 0.05
# The engine cannot answer a signal while it compiles or is inside a long kernel.
_GRACE_SECONDS = 0.5

Listener = Callable[[str], None]


class Cancelled(Exception):
    """The user pressed Cancel, and the child is gone."""


def clean_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_LEAKS)}
    libraries = _folders("LD_LIBRARY_PATH")
    if cuda := [f for f in libraries if _holds(f, *_CUDA) and not _holds(f, "libgdal*")]:
        kept["LD_LIBRARY_PATH"] = os.pathsep.join(cuda)
    if sys.platform == "win32":
        kept["PATH"] = os.pathsep.join(f for f in _folders("PATH") if not _holds(f, "gdal*.dll"))
    return kept


def _folders(variable: str) -> list[str]:
    return [folder for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def _holds(folder: str, *patterns: str) -> bool:
    with suppress(OSError):
        return any(any(Path(folder).glob(pattern)) for pattern in patterns)
    return False


def run(
    command: Sequence[Any],
    environment: dict[str, str],
    feedback: QgsProcessingFeedback,
    on_output: Listener,
    on_error: Listener,
) -> int:
    """Hand each line that the command prints to a listener, and return its exit status."""
    process = _start([str(word) for word in command], environment)
    lines: SimpleQueue[tuple[Listener, str | None]] = SimpleQueue()

    def read(stream: IO[str], listener: Listener) -> None:
        with stream:
            for line in stream:
                lines.put((listener, line.rstrip()))
        lines.put((listener, None))

    Thread(target=read, args=(process.stdout, on_output), daemon=True).start()
    Thread(target=read, args=(process.stderr, on_error), daemon=True).start()
    open_streams = 2
    try:
        while not feedback.isCanceled():
            with suppress(Empty, subprocess.TimeoutExpired):
                if not open_streams:
                    return process.wait(_POLL_SECONDS)
                listener, line = lines.get(timeout=_POLL_SECONDS)
                if line is None:
                    open_streams -= 1
                elif line:
                    listener(line)
        raise Cancelled
    finally:
        if process.returncode is None:
            _stop(process)


def _start(command: list[str], environment: dict[str, str]) -> subprocess.Popen:
    try:
        return subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(
            f"Cannot start {command[0]} ({error.strerror}); check that it is a program."
        ) from None


def _stop(process: subprocess.Popen) -> None:
    """End the process and all that it started."""
    if sys.platform == "win32":
        taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run(
            [str(taskkill), "/F", "/T", "/PID", str(process.pid)],
            capture_output=True,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
    else:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(_GRACE_SECONDS)
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
