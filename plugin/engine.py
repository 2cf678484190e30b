"""Where the engine is, and running one of its commands."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingException, QgsProcessingFeedback, QgsSettings

from . import child, manifest

SETTING = "ADRASTER_PYTHON"
_CLICK = "click Raster > adraster > Set up the engine (or run adraster:setup)"
# Rough shares of a job's time. A stage that is not listed gets 1.
_STAGE_WEIGHTS = {"Fitting": 2, "Scoring": 6}
_ERROR = "Error: "


def folder() -> Path:
    """In the profile but outside the plugin, whose folder an upgrade deletes."""
    return Path(QgsApplication.qgisSettingsDirPath(), "adraster")


def own_environment() -> Path:
    return folder() / "environment"


def own_python() -> Path:
    return own_environment() / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def receipt() -> Path:
    """Written last by the set-up; it holds the digest of the source that was installed."""
    return folder() / "installed"


def named_python() -> str:
    """The interpreter that the user chose instead of the plugin's own, if any."""
    return os.environ.get(SETTING) or QgsSettings().value(f"Processing/Configuration/{SETTING}", "")


def python() -> Path:
    return Path(named_python()).expanduser() if named_python() else own_python()


def problem() -> str:
    """Why no job can run, or nothing."""
    if named_python():
        if python().is_file():
            return ""
        return (
            f"The engine's Python, {python()}, does not exist; correct or clear {SETTING} and "
            "Settings > Options > Processing > Providers > adraster."
        )
    if not (receipt().exists() and python().exists()):
        return f"adraster's engine is not set up yet; {_CLICK}."
    if receipt().read_text() != manifest.DIGEST:
        return f"adraster's engine belongs to another version of the plugin; {_CLICK}."
    return ""


class _Log:
    """Turns what the engine prints into progress and log lines."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self.feedback, self.stage, self.pid = feedback, "", None
        self.errors: list[str] = []

    def hear(self, line: str) -> None:
        if not line.startswith('{"'):
            self.feedback.pushInfo(line)
        elif "pid" in (message := json.loads(line)):
            self.pid = message["pid"]
        else:
            self._advance(message["stage"], message["done"])

    def _advance(self, stage: str, done: float) -> None:
        if stage != self.stage:
            self.stage = stage
            self.feedback.setProgressText(stage)
        if stage in manifest.STAGES:
            weights = [_STAGE_WEIGHTS.get(name, 1) for name in manifest.STAGES]
            place = manifest.STAGES.index(stage)
            done = (sum(weights[:place]) + done * weights[place]) / sum(weights)
        self.feedback.setProgress(max(self.feedback.progress(), 100 * done))


def run(
    python: Path,
    arguments: Sequence[str],
    scratch: Path,
    feedback: QgsProcessingFeedback,
    views: Sequence[dict] = (),
    outputs: Sequence[str] = (),
    pictures: dict | None = None,
) -> None:
    """Run `adraster ARGUMENTS`. The launcher first writes `views`: rasters as QGIS shows them."""
    job, log = scratch / "job.json", _Log(feedback)
    orders = {"arguments": arguments, "views": views, "pictures": pictures}
    job.write_text(json.dumps({"version": manifest.VERSION, **orders}))
    command = [python, "-I", "-X", "utf8", manifest.FOLDER / "launcher" / "launch.py", job]
    try:
        status = child.run(
            command, child.clean_environment(), feedback, log.hear, log.errors.append
        )
    finally:
        # A killed engine cannot remove its work folders; see adraster/raster/outputs/staging.py.
        for output in outputs:
            for partial in Path(output).resolve().parent.glob(f".*.partial-{log.pid}-*"):
                shutil.rmtree(partial, ignore_errors=True)
    sentences = [line.removeprefix(_ERROR) for line in log.errors if line.startswith(_ERROR)]
    if status and sentences:
        raise QgsProcessingException(sentences[-1])
    for line in log.errors:
        feedback.pushConsoleInfo(line)
    if status:
        last = f": {log.errors[-1]}" if log.errors else ", perhaps for lack of memory"
        raise QgsProcessingException(
            f"The engine stopped unexpectedly (status {status}{last}); see the log above."
        )
