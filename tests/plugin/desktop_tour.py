"""A first session in the QGIS desktop, for `qgis --code`: install, set up, run, then a batch.

It saves a screenshot of each step and `seen.json` in the working directory, which holds the ZIP
and the two images.
"""

import json
import os
import traceback
from pathlib import Path

import processing
import pyplugin_installer
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from qgis.core import QgsApplication, QgsProject
from qgis.gui import QgsCollapsibleGroupBox, QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QApplication, QDockWidget, QPushButton, QToolBar
from qgis.utils import iface, unloadPlugin

seen = {}


def screenshot(name):
    yield 1500
    QApplication.primaryScreen().grabWindow(0).save(f"{name}.png")


def click_notice(text):
    (button,) = iface.messageBar().currentItem().findChildren(QPushButton)
    assert button.text() == text, button.text()
    button.click()
    windows = QApplication.topLevelWidgets()
    return next(
        w for w in windows if isinstance(w, QgsProcessingAlgorithmDialogBase) and w.isVisible()
    )


def finish(dialog):
    yield 500
    while not dialog.runButton().isEnabled() and dialog.cancelButton().isEnabled():
        yield 200
    yield 500
    assert dialog.results(), "the algorithm failed; see error.png"


def layers():
    return QgsProject.instance().layerTreeRoot().layerOrder()


def tour():
    window = iface.mainWindow()
    window.setGeometry(QApplication.primaryScreen().geometry())
    for bar in window.findChildren(QToolBar):
        if bar.parent() is window:
            bar.setVisible(bar.objectName() in ("mFileToolBar", "mMapNavToolBar"))
    for dock in window.findChildren(QDockWidget):
        dock.setVisible(dock.objectName() == "Layers")
    for name in ("before", "after"):
        renderer = iface.addRasterLayer(str(Path(f"{name}.tif").absolute()), name).renderer()
        red, blue = renderer.blueContrastEnhancement(), renderer.redContrastEnhancement()
        red, blue = type(red)(red), type(blue)(blue)
        renderer.setRedBand(3)
        renderer.setBlueBand(1)
        renderer.setRedContrastEnhancement(red)
        renderer.setBlueContrastEnhancement(blue)
    iface.layerTreeView().collapseAllNodes()
    pyplugin_installer.instance().installFromZipFile(str(Path("adraster_qgis.zip").absolute()))
    yield from screenshot("1-installed")

    dialog = click_notice("Set up the engine")
    yield from screenshot("2-setting-up")
    yield from finish(dialog)
    yield from screenshot("3-set-up")
    dialog.close()

    dialog = click_notice("Find unusual changes")
    after, before = layers()
    dialog.setParameters({"BEFORE": before.id(), "AFTER": after.id()})
    yield from screenshot("4-form")
    dialog.runButton().click()
    yield from finish(dialog)
    yield from screenshot("5-log")
    seen["layers"] = {layer.name(): layer.source() for layer in layers()}
    seen["legend"] = [label for label, _ in layers()[1].legendSymbologyItems()]

    dialog.showParameters()
    dialog.setGeometry(window.width() - 640, 90, 630, window.height() - 130)
    window.resizeDocks([window.findChild(QDockWidget, "Layers")], [280], Qt.Orientation.Horizontal)
    yield 500
    canvas, view = iface.mapCanvas(), after.extent()
    view.setXMaximum(view.xMinimum() + view.height() * canvas.width() / canvas.height())
    canvas.setExtent(view)
    canvas.refresh()
    yield from screenshot("6-result")
    for box in dialog.findChildren(QgsCollapsibleGroupBox):
        box.setCollapsed(False)
    yield from screenshot("7-advanced")
    dialog.close()

    algorithm = QgsApplication.processingRegistry().createAlgorithmById("adraster:change")
    batch = BatchAlgorithmDialog(algorithm, window)
    batch.show()
    pair = {"BEFORE": before.source(), "AFTER": after.source(), "METHOD": "chronochrome"}
    batch.mainWidget().checkLoadLayersOnCompletion.setChecked(True)
    batch.execute([pair | {"OUTPUT": str(Path(f"batch{n}.tif").absolute())} for n in (1, 2)])
    yield from screenshot("8-batch")
    batch.close()

    for name in ("tiles", "compare"):
        dialog = processing.createAlgorithmDialog(f"adraster:{name}")
        dialog.show()
        yield from screenshot(f"9-{name}")
        dialog.close()
    unloadPlugin("adraster_qgis")
    seen["unloaded"] = QgsApplication.processingRegistry().providerById("adraster") is None


def advance(steps):
    """Each step yields the milliseconds to leave to QGIS before the next."""
    try:
        return QTimer.singleShot(next(steps), lambda: advance(steps))
    except StopIteration:
        pass
    except Exception:
        seen["error"] = traceback.format_exc()
        QApplication.primaryScreen().grabWindow(0).save("error.png")
    Path("seen.json").write_text(json.dumps(seen))
    os._exit(0)


QTimer.singleShot(1000, lambda: advance(tour()))
