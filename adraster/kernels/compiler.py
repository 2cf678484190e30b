"""How every CPU kernel is compiled, and where the result is kept."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.misc.appdirs import user_cache_dir

_NUMBA: Any = numba.config  # its settings are made at run time


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk; dask supplies the threads.

    NaN marks invalid pixels, so the fast-math flags that assume finite values stay off.
    """
    compiled = numba.njit(
        function, nogil=True, error_model="numpy", fastmath={"contract", "nsz", "arcp"}
    )
    if folder := _cache_folder():
        # numba reads the setting here and keeps the path, so other code's kernels are not moved.
        usual, _NUMBA.CACHE_DIR = _NUMBA.CACHE_DIR, str(folder)
        try:
            compiled.enable_caching()
        finally:
            _NUMBA.CACHE_DIR = usual
    return compiled


@cache
def _cache_folder() -> Path | None:
    """A folder of the user's for these very sources, or None if it cannot be written.

    numba's own choice is the install folder, which pip then fails to remove. It also watches only
    a kernel's own file, and would miss an edit of the helpers that the kernel inlines.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = _NUMBA.CACHE_DIR or user_cache_dir("adraster", appauthor=False)
    folder = Path(root, f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # as on some cluster nodes
        return None
    return folder


@contextmanager
def on_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` whenever a kernel is not in the cache and has to be compiled."""

    class Announcer(event.Listener):
        def on_start(self, _: event.Event) -> None:
            announce()

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
