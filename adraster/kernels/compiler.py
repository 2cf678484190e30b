"""How every CPU kernel is compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk; dask supplies the threads.

    NaN marks invalid pixels, so the fast-math flags that assume finite values stay off.
    Where the package's folder is read-only, numba caches in the user's cache folder.
    """
    compiled = numba.njit(
        function, nogil=True, error_model="numpy", fastmath={"contract", "nsz", "arcp"}
    )
    with suppress(RuntimeError):  # no folder at all is writable, as on some cluster nodes
        compiled.enable_caching()
    return compiled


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
