import atexit
import os
import subprocess
import sys
from pathlib import Path

import pytest

# The application must outlive its fixture, for the reason below.
_ALIVE = []


def pytest_sessionfinish(exitstatus):
    """Leave with pytest's verdict before Python frees what is left of QGIS.

    QGIS keeps the traceback of every algorithm that raised, and with it the layers. Freed at the
    interpreter's exit, after GDAL's drivers, they crash the process.
    """

    def leave():
        sys.stdout.flush()
        os._exit(int(exitstatus))

    if "qgis.core" in sys.modules:
        atexit.register(leave)


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("dist") / "adraster_qgis.zip"
    script = Path(__file__).parents[2] / "plugin" / "build_zip.py"
    subprocess.run([sys.executable, script, "-o", path], check=True)
    return path


@pytest.fixture(scope="session")
def application(archive, tmp_path_factory):
    from qgis_rig import start_qgis

    application, plugin = start_qgis(tmp_path_factory.mktemp("qgis"), archive)
    _ALIVE.append(application)
    yield application
    plugin.unload()


@pytest.fixture
def project(application):
    """QGIS in this process, with the plugin loaded from the ZIP and an empty project."""
    from qgis.core import QgsProject

    yield QgsProject.instance()
    QgsProject.instance().clear()
