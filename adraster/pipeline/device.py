"""Choosing between the CPU and a GPU for a job."""

from dataclasses import dataclass

from adraster.errors import AdrasterError
from adraster.options import Options
from adraster.pipeline.workers import Workers
from adraster.raster.scene import Scene


@dataclass(frozen=True)
class Devices:
    """What to pass to `backend.using` in this process and in the workers' tasks."""

    fitting: str
    scoring: str
    description: str


def choose_devices(scene: Scene, method: str, options: Options, workers: Workers) -> Devices:
    if options.device == "gpu":
        raise AdrasterError("No GPU back end is available; use --device cpu.")
    return Devices("cpu", "cpu", "the CPU")
