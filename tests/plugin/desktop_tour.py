"""A first use of the QGIS desktop, for `qgis --code`: install, set up, run, then a batch.

It saves a screenshot of each step and `seen.json` in the working directory, which holds the ZIP
and the two images.
"""

from pathlib import Path

import processing
from desktop_rig import begin, finish, layers, open_the_sample, screenshot
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from qgis.core import QgsApplication, QgsProject
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import (
    QApplication,
    QDockWidget,
    QGroupBox,
    QPushButton,
    QScrollArea,
)
from qgis.utils import iface, unloadPlugin

seen = {}


def click_notice(text):
    (button,) = (b for item in iface.messageBar().items() for b in item.findChildren(QPushButton))
    assert button.text() == text, button.text()
    button.click()
    windows = QApplication.topLevelWidgets()
    dialogs = (w for w in windows if isinstance(w, QgsProcessingAlgorithmDialogBase))
    return next((dialog for dialog in dialogs if dialog.isVisible()), None)


def tour():
    window = open_the_sample()
    yield from screenshot("1-installed")

    click_notice("Set up the engine")
    yield from screenshot("2-setting-up")
    while QgsApplication.taskManager().countActiveTasks():
        yield 200
    yield 500
    yield from screenshot("3-set-up")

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

    for name in ("tiles", "series", "compare"):
        dialog = processing.createAlgorithmDialog(f"adraster:{name}")
        dialog.show()
        yield from screenshot(f"9-{name}")
        dialog.close()
    unloadPlugin("adraster_qgis")
    seen["unloaded"] = QgsApplication.processingRegistry().providerById("adraster") is None


begin(tour(), seen)
