"""A real QGIS for the tests. Importing this skips a test module where there is none."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

if not os.environ.get("ADRASTER_REQUIRE_QGIS"):
    pytest.skip("needs a real QGIS; .ci/qgis installs one and runs this", allow_module_level=True)

import numpy as np
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsProcessingFeedback,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)

gdal.UseExceptions()

ROOT = Path(__file__).parents[2]
BEFORE, AFTER, TRUTH = (str(ROOT / f"sample_data/{n}.tif") for n in ("before", "after", "truth"))
ENGINE = os.environ["ADRASTER_PYTHON"]
PAIR = {"BEFORE": BEFORE, "AFTER": AFTER}
# The cheapest method, for tests of anything but the detector.
QUICK = PAIR | {"METHOD": "chronochrome"}
QUICK_WORDS = ("--method", "chronochrome")
WEST = QgsRectangle(500_500, 5_198_000, 501_500, 5_199_000)
EAST = QgsRectangle(502_000, 5_197_000, 503_500, 5_199_500)

_OFFLINE = """
[fonts]
downloadMissingFonts=false
[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
[app]
news-feed\\items\\httpsfeedqgisorg\\disabled=true
[plugin-manager]
automatically-check-for-updates=false
[locale]
overrideFlag=true
userLocale=en_US
"""


def fresh_profile(folder, archive=None):
    """The environment of a QGIS that keeps to `folder` and stays off the network."""
    profile = folder / "profiles" / "default"
    for organisation in ("QGIS", "qgis.org"):
        (profile / organisation).mkdir(parents=True)
        (profile / organisation / "QGIS3.ini").write_text(_OFFLINE)
    if archive:
        with zipfile.ZipFile(archive) as files:
            files.extractall(profile / "python" / "plugins")
    (folder / "run").mkdir(mode=0o700)
    return os.environ | {
        "QGIS_CUSTOM_CONFIG_PATH": str(folder),
        "XDG_RUNTIME_DIR": str(folder / "run"),
        "QT_QPA_PLATFORM": "offscreen",
        "PROJ_NETWORK": "OFF",
        "GDAL_PAM_ENABLED": "NO",  # or QGIS leaves statistics beside the sample images
        "UV_PYTHON_DOWNLOADS": "never",
    }


def start_qgis(folder, archive):
    os.environ.update(fresh_profile(folder, archive))
    application = QgsApplication([], True)
    application.initQgis()
    sys.path.append(str(folder / "profiles/default/python/plugins"))
    from adraster_qgis import classFactory
    from processing.core.Processing import Processing

    Processing.initialize()
    plugin = classFactory(None)
    plugin.initProcessing()
    return application, plugin


class Feedback(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.stages, self.percents = [], []
        self.progressChanged.connect(self.percents.append)

    def setProgressText(self, text):
        self.stages.append(text)


def algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"adraster:{name}")


def run(name, values, feedback=None):
    import processing

    values = {key: str(v) if isinstance(v, Path) else v for key, v in values.items()}
    values = {"OUTPUT": "TEMPORARY_OUTPUT"} | values
    return processing.run(f"adraster:{name}", values, feedback=feedback or Feedback())


def load(name, values):
    """The layers that a run adds to the project, by name."""
    import processing

    processing.runAndLoadResults(name, values, feedback=Feedback())
    return {layer.name(): layer for layer in QgsProject.instance().mapLayers().values()}


def command_line(*words, python=ENGINE):
    """Run the engine as from a terminal that knows nothing of QGIS."""
    own = ("PYTHONPATH", "PROJ_", "GDAL_", "CPL_", "QT_", "QGIS_")
    terminal = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    subprocess.run([python, "-I", "-m", "adraster", *map(str, words)], env=terminal, check=True)


def pixels(path):
    return gdal.Open(str(path)).ReadAsArray()


def assert_same(path, other):
    np.testing.assert_array_equal(pixels(path), pixels(other))
    assert gdal.Open(str(path)).GetGeoTransform() == gdal.Open(str(other)).GetGeoTransform()


def scratch_layer(*rectangles):
    layer = QgsVectorLayer("Polygon?crs=EPSG:32633", "drawn", "memory")
    for rectangle in rectangles:
        feature = QgsFeature()
        feature.setGeometry(QgsGeometry.fromRect(rectangle))
        layer.dataProvider().addFeature(feature)
    return layer


def processes_naming(text):
    found = []
    for listing in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [listing.parent.name] * (str(text).encode() in listing.read_bytes())
        except OSError:  # it has just ended
            continue
    return found
