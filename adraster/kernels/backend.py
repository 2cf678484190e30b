"""Which device the hot loops of this thread run on.

Rules are written once, on the array module that `arrays()` gives. CuPy loads only when a GPU is
asked for.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from adraster.errors import AdrasterError
from adraster.kernels.gpu.card import Card, UnusableError, open_card

_CARD: ContextVar[Card | None] = ContextVar("card", default=None)
_SEARCH = threading.Lock()


@contextmanager
def using(device: str) -> Iterator[None]:
    """Run this thread's hot loops on the "cpu", the "gpu", or ("auto") a GPU if one is usable."""
    if device not in ("cpu", "gpu", "auto"):
        raise AdrasterError(f"There is no device {device!r}; use auto, cpu or gpu.")
    gpu = None if device == "cpu" else find_gpu()
    if isinstance(gpu, str) and device == "gpu":
        raise no_gpu(gpu)
    token = _CARD.set(gpu if isinstance(gpu, Card) else None)
    try:
        yield
    finally:
        _CARD.reset(token)


def find_gpu() -> Card | str:
    """This process's GPU, once a trial block has agreed with the CPU, or else what is missing."""
    with _SEARCH:
        return _tried_gpu()


def no_gpu(missing: str, where: str = "") -> AdrasterError:
    return AdrasterError(f"No GPU is usable{where}, because {missing}, or use --device cpu.")


@cache
def _tried_gpu() -> Card | str:
    from adraster.kernels.gpu.trial import try_out

    token = _CARD.set(None)  # The trial's reference comes from the CPU.
    try:
        card = open_card()
        try_out(card)
    except UnusableError as error:
        return str(error)
    except Exception as error:  # A half-installed CUDA fails in many ways, and none may stop a job.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return (
            f"CuPy failed ({type(error).__name__}: {cause}); update the NVIDIA driver and "
            "install the one extra that suits it, adraster[cuda12] or adraster[cuda13]"
        )
    finally:
        _CARD.reset(token)
    return card


def current_card() -> Card | None:
    return _CARD.get()


def arrays() -> Any:
    """numpy, or CuPy on a GPU. Its `asarray` brings an array to the device."""
    card = _CARD.get()
    return card.xp if card else np


def to_host(array: Any) -> np.ndarray:
    card = _CARD.get()
    return card.xp.asnumpy(array) if card else array


def turn() -> AbstractContextManager[None]:
    """Array code runs within a turn on the GPU, which bounds its memory."""
    card = _CARD.get()
    return card.turn() if card else nullcontext()
