"""Reviewing places in the QGIS desktop, for `qgis --code`. A second visit only looks."""

from pathlib import Path

import processing
from desktop_rig import begin, finish, layers, open_the_sample, screenshot
from qgis.core import QgsPointXY, QgsProject
from qgis.PyQt.QtCore import QPoint, Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAction, QDockWidget
from qgis.utils import iface, unloadPlugin

MISSED = QgsPointXY(502_505, 5_197_005)
seen = {}


def marks(panel):
    return sorted([each["status"], each["verdict"]] for each in panel.verdicts.marked())


def tour():
    second_visit, window = Path("seen.json").exists(), open_the_sample()
    after, before = layers()
    dialog = processing.createAlgorithmDialog("adraster:change")
    dialog.show()
    dialog.setParameters({"BEFORE": before.id(), "AFTER": after.id()})
    dialog.runButton().click()
    yield from finish(dialog)
    dialog.close()
    next(a for a in window.findChildren(QAction) if a.text() == "Review places").trigger()
    dock = window.findChild(QDockWidget, "adraster_review")
    panel, canvas = dock.widget(), iface.mapCanvas()
    window.resizeDocks([dock], [760], Qt.Orientation.Horizontal)
    yield 500
    seen["at first"] = marks(panel), panel.title.text()
    if second_visit:
        return
    outline = panel.places[0].geometry().boundingBox()
    seen["zoomed"] = [
        each.extent().contains(outline)
        and min(each.extent().height(), each.extent().width()) < 2000
        for each in (canvas, *panel.glimpse.canvases)
    ]
    for key in "ynsbyf":
        QTest.keyClick(panel, key)
    yield 900
    first, second = panel.glimpse.canvases
    seen["flickers"] = first.geometry() == second.geometry() and panel.glimpse.in_front == 1
    for key in "fa":
        QTest.keyClick(panel, key)
    canvas.setCenter(MISSED)
    yield 500
    at = canvas.getCoordinateTransform().transform(MISSED)
    QTest.mouseClick(
        canvas.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(int(at.x()), int(at.y()))
    )
    seen["marked"] = marks(panel), panel.title.text()
    for key in "bs":
        QTest.keyClick(panel, key)
    yield from screenshot("review")

    earlier = panel.verdicts.layer
    QTest.keyClick(panel, "m")
    while not panel.buttons["M"].isEnabled():
        yield 200
    yield from screenshot("next-round")
    seen["next round"] = marks(panel), panel.status.text()
    seen["is new"] = panel.verdicts.layer is not earlier
    seen["unmarked"] = (
        not panel.places[panel.at]["verdict"] if panel.at < len(panel.places) else True
    )
    seen["missed"] = [f["verdict"] for f in panel.places if f.geometry().contains(MISSED)]
    QgsProject.instance().removeMapLayer(panel.verdicts.layer)
    QTest.keyClick(panel, "y")
    seen["without regions"] = panel.title.text()
    unloadPlugin("adraster_qgis")


begin(tour(), seen)
