"""How a job says where it is."""

from collections.abc import Callable

# Called with a stage's name and the share of it that is done. It may raise to cancel the job.
Progress = Callable[[str, float], None]

ALIGNING, SAMPLING, FITTING, CALIBRATING, SCORING, REGIONS, REPORT = STAGES = (
    "Aligning",
    "Sampling",
    "Fitting",
    "Calibrating",
    "Scoring",
    "Finding regions",
    "Making the report",
)


def silent(stage: str, done: float) -> None:
    """Report nothing."""
