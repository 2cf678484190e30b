"""Choosing between the CPU and a GPU for a job."""

from dataclasses import dataclass

import dask

from adraster.kernels.backend import find_gpu, no_gpu
from adraster.options import Options
from adraster.pipeline.workers.base import Workers
from adraster.raster.scene import Scene
from adraster.scoring.methods import Method

# An allowance for loading CuPy, opening the card and trying it out.
_START_SECONDS = 3.0


@dataclass(frozen=True)
class Devices:
    """What to pass to `backend.using` in this process and in the workers' tasks."""

    fitting: str
    scoring: str
    description: str


_CPU = Devices("cpu", "cpu", "the CPU")


def choose_devices(scene: Scene, method: Method, options: Options, workers: Workers) -> Devices:
    """Under "auto" the fit stays on the CPU: it is small, and then no card changes the model."""
    device, local = options.device, workers.local
    seconds = scene.grid.size / 1e6 * method.core_seconds / workers.threads
    if device == "cpu" or (device == "auto" and seconds < _START_SECONDS):
        return _CPU
    # Started together, a task for each thread reaches every idle worker. One that is missed is
    # still safe, since `using` checks in each process.
    probes = (dask.delayed(_probe)() for _ in range(workers.threads))
    found = [_probe()] if local else list(workers.map(probes, workers.threads))
    missing = [text for usable, text in found if not usable]
    names = ", ".join(sorted({text for usable, text in found if usable}))
    if device == "gpu" and missing:
        raise no_gpu(missing[0], "" if local else " on one of the cluster's workers")
    if not names:
        return _CPU
    if not method.core_seconds:
        return Devices("cpu", "cpu", f"the CPU, as {method.name} has no GPU form")
    if device == "auto":
        elsewhere = "" if local else " of each worker that has one, else the CPU"
        return Devices("cpu", "auto", f"the GPU {names}{elsewhere}")
    # A cluster's client need not have a card.
    return Devices("gpu" if local else "auto", "gpu", f"the GPU {names}")


def _probe() -> tuple[bool, str]:
    """Whether this process can use a GPU, and its name or what is missing."""
    gpu = find_gpu()
    return (False, gpu) if isinstance(gpu, str) else (True, gpu.name)
