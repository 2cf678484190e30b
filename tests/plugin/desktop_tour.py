"""A first use of the QGIS desktop, for `qgis --code`: install, set up, run, then a batch.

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
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import (
    QApplication,
    QDockWidget,
    QGroupBox,
    QPushButton,
    QScrollArea,
    QToolBar,
)
from qgis.utils import iface, unloadPlugin

seen = {}


def screenshot(name):
    yield 1500
    QApplication.primaryScreen().grabWindow(0).save(f"{name}.png")


def click_notice(text):
    (button,) = (b for item in iface.messageBar().items() for b in item.findChildren(QPushButton))
    assert button.text() == text, button.text()
    button.click()
    windows = QApplication.topLevelWidgets()
    return next(
        w for w in windows if isinstance(w, QgsProcessingAlgorithmDialogBase) and w.isVisible()
    )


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


def tour():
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
    (scores,) = QgsProject.instance().mapLayersByName("Change scores")
    seen["legend"] = [label for label, _ in scores.renderer().legendSymbologyItems()]

    dialog.showParameters()
    dialog.setGeometry(window.width() - 640, 90, 630, window.height() - 130)
    window.resizeDocks([window.findChild(QDockWidget, "Layers")], [280], Qt.Orientation.Horizontal)
    yield 500
    canvas, view = iface.mapCanvas(), after.extent()
    view.setXMaximum(view.xMinimum() + view.height() * canvas.width() / canvas.height())
    canvas.setExtent(view)
    canvas.refresh()
    yield from screenshot("6-result")
    dialog.findChild(QGroupBox, "grpAdvanced").setProperty("collapsed", False)
    dialog.setGeometry(window.geometry())
    yield from screenshot("7-advanced")
    for area in dialog.findChildren(QScrollArea):
        area.verticalScrollBar().setValue(640)
    yield from screenshot("7-advanced-scrolled")
    dialog.close()

    algorithm = QgsApplication.processingRegistry().createAlgorithmById("adraster:change")
    batch = BatchAlgorithmDialog(algorithm, window)
    batch.show()
    table = batch.mainWidget()
    pair = {"BEFORE": before.id(), "AFTER": after.id(), "METHOD": "chronochrome"}
    table.addRow()
    for row in range(2):
        values = pair | {"OUTPUT": str(Path(f"batch{row}.tif").absolute())}
        for name, value in values.items():
            column = table.parameter_to_column[name]
            if name == "OUTPUT":
                table.tblParameters.cellWidget(row + 1, column).setValue(value)
            else:
                table.wrappers[row][column].setParameterValue(value, batch.processingContext())
    table.checkLoadLayersOnCompletion.setChecked(True)
    yield from screenshot("8-batch")
    batch.runButton().click()
    yield from finish(batch)
    seen["batch"] = {Path(each.source()).stem: each.renderer().type() for each in layers()}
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
