"""Choosing the device for this thread's hot loops. CuPy loads only when a GPU is asked for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from adraster.errors import AdrasterError
from adraster.kernels.current import CARD
from adraster.kernels.gpu.card import EXTRAS, Card, UnusableError, open_card

_SEARCH = threading.Lock()


@contextmanager
def using(device: str) -> Iterator[None]:
    """Run this thread's hot loops on the "cpu", the "gpu", or ("auto") a GPU if one is usable."""
    if device not in ("cpu", "gpu", "auto"):
        raise AdrasterError(f"There is no device {device!r}; use auto, cpu or gpu.")
    gpu = None if device == "cpu" else find_gpu()
    if isinstance(gpu, str) and device == "gpu":
        raise no_gpu(gpu)
    token = CARD.set(gpu if isinstance(gpu, Card) else None)
    try:
        yield
    finally:
        CARD.reset(token)


def find_gpu() -> Card | str:
    """This process's GPU, once a trial block has agreed with the CPU, or else what is missing."""
    with _SEARCH:
        return _tried_gpu()


def no_gpu(missing: str, where: str = "") -> AdrasterError:
    return AdrasterError(f"No GPU is usable{where}, because {missing}, or use --device cpu.")


@cache
def _tried_gpu() -> Card | str:
    from adraster.kernels.gpu.trial import try_out

    token = CARD.set(None)  # The trial's reference comes from the CPU.
    try:
        card = open_card()
        try_out(card)
    except UnusableError as error:
        return str(error)
    except Exception as error:  # A half-installed CUDA fails in many ways, and none may stop a job.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return (
            f"CuPy failed ({type(error).__name__}: {cause}); update the NVIDIA driver and "
            f"install only {EXTRAS}"
        )
    finally:
        CARD.reset(token)
    return card
