"""What scripts for `qgis --code` share. They work in a folder that holds the ZIP and the images."""

import json
import os
import sys
import traceback
from pathlib import Path

import pyplugin_installer
from qgis.core import QgsProject
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QApplication, QDockWidget, QToolBar
from qgis.utils import iface


def screenshot(name):
    yield 1500
    QApplication.primaryScreen().grabWindow(0).save(f"{name}.png")


def finish(dialog):
    yield 500
    while dialog.cancelButton().isEnabled():
        yield 200
    yield 500


def layers():
    return QgsProject.instance().layerTreeRoot().layerOrder()


def show_in_true_colour(layer):
    renderer = layer.renderer()
    renderer.setRedBand(3)
    renderer.setBlueBand(1)
    for colour in ("red", "green", "blue"):
        stretch = getattr(renderer, f"{colour}ContrastEnhancement")()
        stretch.setMinimumValue(0)
        stretch.setMaximumValue(2400)


def open_the_sample():
    window = iface.mainWindow()
    window.setGeometry(QApplication.primaryScreen().geometry())
    for bar in window.findChildren(QToolBar):
        if bar.parent() is window:
            bar.setVisible(bar.objectName() in ("mFileToolBar", "mMapNavToolBar"))
    for dock in window.findChildren(QDockWidget):
        dock.setVisible(dock.objectName() == "Layers")
    for name in ("before", "after"):
        show_in_true_colour(iface.addRasterLayer(str(Path(f"{name}.tif").absolute()), name))
    iface.layerTreeView().collapseAllNodes()
    pyplugin_installer.instance().installFromZipFile(str(Path("adraster_qgis.zip").absolute()))
    return window


def advance(steps, seen):
    """Each step yields the milliseconds to leave to QGIS before the next."""
    try:
        return QTimer.singleShot(next(steps), lambda: advance(steps, seen))
    except StopIteration:
        pass
    except Exception:
        seen["error"] = traceback.format_exc()
        QApplication.primaryScreen().grabWindow(0).save("error.png")
    Path("seen.json").write_text(json.dumps(seen))
    os._exit(0)


def begin(steps, seen):
    # QGIS would show an error of the plugin in a window, and go on.
    sys.excepthook = lambda *error: seen.update(error="".join(traceback.format_exception(*error)))
    QTimer.singleShot(1000, lambda: advance(steps, seen))
