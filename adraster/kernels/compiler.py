"""How every CPU kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk; dask supplies the threads.

    NaN marks invalid pixels, so the fast-math flags that assume finite values stay off.
    Where the package's folder is read-only, numba caches in the user's cache folder.
    """
    return numba.njit(
        function,
        cache=True,
        nogil=True,
        error_model="numpy",
        fastmath={"contract", "nsz", "arcp"},
    )
