"""Which device the hot loops of this thread run on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEVICE = ContextVar("device", default="cpu")


@contextmanager
def using(device: str) -> Iterator[None]:
    token = _DEVICE.set(device)
    try:
        yield
    finally:
        _DEVICE.reset(token)
