import subprocess
import sys
from pathlib import Path

import pytest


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
    yield application
    plugin.unload()
    application.exitQgis()


@pytest.fixture
def project(application):
    """QGIS in this process, with the plugin loaded from the ZIP and an empty project."""
    from qgis.core import QgsProject

    yield QgsProject.instance()
    QgsProject.instance().clear()
