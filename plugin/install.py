"""Building the engine's own environment with uv, from the source that the plugin carries."""

from __future__ import annotations

import os
import platform
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsSettings
from qgis.PyQt.QtCore import QLockFile

from . import child, engine, manifest

# Later versions lack wheels of some dependency on some platform.
_PYTHON = f"{manifest.PYTHON_REQUIRED},<3.14"
_UV = "uv.exe" if sys.platform == "win32" else "uv"


def install(extra: str, feedback: QgsProcessingFeedback) -> None:
    """Start afresh each time. What an earlier attempt downloaded comes from uv's cache."""
    extra = extra_for(_cards(feedback)) if extra == "auto" else extra
    home = engine.folder()
    home.mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(home / "lock"))
    lock.setStaleLockTime(0)
    if not lock.tryLock(0):
        raise QgsProcessingException("The engine is being set up already; wait for that to end.")
    try:
        with tempfile.TemporaryDirectory(prefix="adraster-") as scratch:
            _build(extra, Path(scratch), feedback)
    finally:
        lock.unlock()


def _cards(feedback: QgsProcessingFeedback) -> list[str]:
    lines: list[str] = []
    if tool := shutil.which("nvidia-smi"):
        query = [tool, "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
        child.run(
            query, child.clean_environment(), feedback, lines.append, feedback.pushConsoleInfo
        )
    return lines


def extra_for(cards: list[str]) -> str:
    """From nvidia-smi's lines. CUDA 13 needs capability 7.5 and driver 580, CUDA 12 driver 525."""
    found = [re.match(r"(\d+\.\d+), (\d+)", line) for line in cards]
    known = [(float(each[1]), int(each[2])) for each in found if each]
    if not known or known[0][1] < 525:
        raise QgsProcessingException(
            "No NVIDIA card with driver 525 or later was found; update the driver, or set up "
            "without GPU support."
        )
    return "cuda13" if all(card >= 7.5 and driver >= 580 for card, driver in known) else "cuda12"


def cause_of(log: str) -> str:
    """Why uv failed, as far as its words tell."""
    if re.search(
        r"(?i)no (usable )?wheels?|matching platform tag|building from source is disabled", log
    ):
        return (
            f"a package has no build for {platform.system()} on {platform.machine()}; "
            "Apple Silicon needs macOS 14 or later, and Windows on ARM the x64 edition of QGIS"
        )
    return "see the log, and check the internet connection and the free disk space"


def _build(extra: str, scratch: Path, feedback: QgsProcessingFeedback) -> None:
    uv = shutil.which("uv") or _fetch_uv(scratch, feedback)
    environment = _uv_defaults() | _proxy() | child.clean_environment()
    engine.receipt().unlink(missing_ok=True)
    # uv clears a whole environment, where Cancel can stop it, but refuses half of one.
    if not (engine.own_environment() / "pyvenv.cfg").exists():
        shutil.rmtree(engine.own_environment(), ignore_errors=True)
    make = [uv, "venv", "--no-project", "--python", _PYTHON, engine.own_environment()]
    _step("Making the environment", (10, 20), make, environment, feedback)

    # A copy, since building writes into the folder.
    source = shutil.copytree(manifest.FOLDER / "source", scratch / "source")
    package = f"adraster{f'[{extra}]' if extra else ''} @ {Path(source).as_uri()}"
    fill = [uv, "pip", "install", "--python", engine.own_python(), "--compile-bytecode", package]
    wheels_only = ["--only-binary", ":all:", "--no-binary", "adraster"]
    _step("Installing packages", (20, 90), fill + wheels_only, environment, feedback)

    feedback.setProgressText("Checking the engine")
    engine.run(engine.own_python(), ["info"], scratch, feedback)
    engine.receipt().write_text(manifest.DIGEST)


def _uv_defaults() -> dict[str, str]:
    return {
        "UV_CACHE_DIR": str(engine.folder() / "cache"),
        "UV_PYTHON_INSTALL_DIR": str(engine.folder() / "python"),
        # The Pythons that QGIS bundles on Windows and macOS make broken environments.
        "UV_PYTHON_PREFERENCE": "managed" if sys.platform == "linux" else "only-managed",
        "UV_VENV_CLEAR": "1",
        "UV_SYSTEM_CERTS": "1",
        "NO_COLOR": "1",
    }


def _proxy() -> dict[str, str]:
    """The proxy of Settings > Options > Network, as pip and uv read it."""
    settings = QgsSettings()
    host, port, user, password, kind = (
        str(settings.value(f"proxy/proxy{name}", ""))
        for name in ("Host", "Port", "User", "Password", "Type")
    )
    if not (settings.value("proxy/proxyEnabled", False, bool) and host and kind.startswith("Http")):
        return {}
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user else ""
    address = f"http://{login}{host}:{port}".rstrip(":")
    return {"HTTP_PROXY": address, "HTTPS_PROXY": address}


def _fetch_uv(scratch: Path, feedback: QgsProcessingFeedback) -> Path:
    """QGIS's pip only downloads uv's wheel; the program is taken out of it."""
    uv = engine.folder() / _UV
    if uv.exists():
        return uv
    own = {"PYTHONHOME": sys.base_prefix, "PATH": os.environ.get("PATH", ""), "PYTHONUTF8": "1"}
    download = [*_pip(), "download", "--only-binary", ":all:", "--no-deps", "--dest", scratch, "uv"]
    environment = _proxy() | child.clean_environment() | own
    _step("Downloading the installer", (0, 10), download, environment, feedback)
    partial = uv.with_suffix(".partial")
    with zipfile.ZipFile(next(scratch.glob("uv-*.whl"))) as wheel:
        name = next(name for name in wheel.namelist() if name.endswith(f"/scripts/{_UV}"))
        partial.write_bytes(wheel.read(name))
    partial.chmod(0o755)
    return partial.replace(uv)


def _pip() -> list[Any]:
    """QGIS's pip. `sys.executable` may be QGIS itself, so its Python has to be looked for."""
    prefix, beside = Path(sys.base_prefix), Path(sys.executable).parent
    versioned = "python{}.{}".format(*sys.version_info)
    pythons = [prefix / "python.exe", prefix / "bin" / versioned, beside / versioned]
    pythons += [beside / "bin" / "python3", beside / "python"]
    pips = [Path(folder, "pip") for folder in sys.path if Path(folder, "pip/__main__.py").exists()]
    pips += [wheel / "pip" for wheel in Path(os.__file__).parent.glob("ensurepip/*/pip-*.whl")]
    python = next(filter(Path.is_file, pythons), None)
    if not (python and pips):
        raise QgsProcessingException(
            "The set-up needs pip or uv and found neither; install your system's python3-pip "
            "package, then set up again."
        )
    return [python, "-B", pips[0]]


def _step(
    title: str,
    span: tuple[int, int],
    command: list[Any],
    environment: dict[str, str],
    feedback: QgsProcessingFeedback,
) -> None:
    start, end = span
    feedback.setProgressText(title)
    feedback.setProgress(start)

    log: list[str] = []

    def hear(line: str) -> None:
        log.append(line.strip())
        feedback.pushConsoleInfo(line)
        # uv names each download but gives no total, so each line closes part of the gap.
        feedback.setProgress(feedback.progress() + (end - feedback.progress()) / 20)

    if child.run(command, environment, feedback, hear, hear):
        raise QgsProcessingException(
            f"{title} failed: {cause_of(' '.join(log))}. Then set up again."
        )
    feedback.setProgress(end)
