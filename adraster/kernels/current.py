"""The device that this thread's hot loops run on. `backend.using` sets it.

Rules are written once, on the array module that `arrays()` gives.
"""

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np

from adraster.kernels.gpu.card import Card

CARD: ContextVar[Card | None] = ContextVar("card", default=None)


def current_card() -> Card | None:
    return CARD.get()


def arrays() -> Any:
    """numpy, or CuPy on a GPU. Its `asarray` brings an array to the device."""
    card = CARD.get()
    return card.xp if card else np


def to_host(array: Any) -> np.ndarray:
    card = CARD.get()
    return card.xp.asnumpy(array) if card else array


def turn() -> AbstractContextManager[None]:
    """Array code runs within a turn on the GPU, which bounds its memory."""
    card = CARD.get()
    return card.turn() if card else nullcontext()
