"""What build_zip.py recorded about the engine that this plugin carries."""

from __future__ import annotations

import json
from pathlib import Path
from types import SimpleNamespace as Option

FOLDER = Path(__file__).parent
ICON = str(FOLDER / "icon.svg")

_RECORDED = json.loads((FOLDER / "manifest.json").read_text(encoding="utf-8"))
VERSION: str = _RECORDED["version"]
DIGEST: str = _RECORDED["digest"]
PYTHON_REQUIRED: str = _RECORDED["python"]
GPU_EXTRAS: list[str] = _RECORDED["gpu_extras"]
STAGES: list[str] = _RECORDED["stages"]


def options(command: str) -> list[Option]:
    """Each has a name, a flag, a default and the fields of adraster.options.Spec."""
    # Processing always replaces outputs; its file dialog asks first.
    return [
        Option(**each) for each in _RECORDED["commands"][command] if each["name"] != "overwrite"
    ]
