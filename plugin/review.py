"""The panel that steps through the ranked places and takes a verdict on each."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateTransform,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.gui import QgsMapToolEmitPoint
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtWidgets import QGridLayout, QLabel, QPushButton, QWidget

from .glimpse import Glimpse
from .rounds import Round
from .styles import RECIPE
from .verdicts import Verdicts

# A view is at least this many pixels wide.
_LEAST_PIXELS = 40


class Review(QWidget):
    def __init__(self, iface: Any) -> None:
        super().__init__()
        self._iface = iface
        self._round: Round | None = None
        self.verdicts: Any = None
        self.places: list[QgsFeature] = []
        self._images: list[QgsRasterLayer] = []
        self.at = 0
        self.title, self.status, self.glimpse = QLabel(), QLabel(), Glimpse()
        for label in (self.title, self.status):
            label.setTextFormat(Qt.TextFormat.PlainText)
            label.setWordWrap(True)
        self._tool = QgsMapToolEmitPoint(iface.mapCanvas())
        self._tool.canvasClicked.connect(lambda point, _: self._guarded(self._add_at, point))

        grid = QGridLayout(self)
        grid.addWidget(self.title, 0, 0, 1, 4)
        grid.addWidget(self.glimpse, 1, 0, 1, 4)
        grid.addWidget(self.status, 4, 0, 1, 4)
        grid.setRowStretch(1, 1)
        actions: dict[str, Callable[[], Any]] = {
            "Yes": lambda: self._decide("yes"),
            "No": lambda: self._decide("no"),
            "Skip": lambda: self._go_to(self.at + 1),
            "Back": lambda: self._go_to(self.at - 1),
            "Flicker": lambda: self.glimpse.flicker(self.buttons["F"].isChecked()),
            "Add a missed place": self._toggle_tool,
            "Find more like these": self._find_more,
        }
        self.buttons: dict[str, QPushButton] = {}
        for n, (key, (text, action)) in enumerate(zip("YNSBFAM", actions.items())):  # noqa: B905
            self.buttons[key] = button = QPushButton(f"{text} ({key})")
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            button.setCheckable(key in "FA")
            button.clicked.connect(lambda _=False, action=action: self._guarded(action))
            grid.addWidget(button, 2 + n // 4, n % 4, 1, 2 if key == "M" else 1)
        self._tool.deactivated.connect(lambda: self.buttons["A"].setChecked(False))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def start(self) -> None:
        """With the selected layer of regions, or else the topmost."""
        layers = [self._iface.activeLayer(), *QgsProject.instance().layerTreeRoot().layerOrder()]
        self._open(
            next((x for x in layers if x and x.isValid() and x.customProperty(RECIPE)), None)
        )

    def stop(self) -> None:
        self._iface.mapCanvas().unsetMapTool(self._tool)
        if self._round:
            self._round.cancel()

    def event(self, event: Any) -> bool:
        kinds = QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress
        if event.type() in kinds and (button := self.buttons.get(event.text().upper())):
            # Accepted, a key does not reach QGIS's own shortcuts.
            event.accept()
            if event.type() == QEvent.Type.KeyPress and not event.isAutoRepeat():
                button.click()
            return True
        return super().event(event)

    def _guarded(self, action: Callable[..., Any], *values: Any) -> None:
        try:
            action(*values)
        except (QgsProcessingException, OSError) as error:
            self._iface.messageBar().pushMessage("adraster", str(error), Qgis.MessageLevel.Critical)
        self.setFocus()

    def _open(self, layer: QgsVectorLayer | None) -> None:
        self.verdicts, self.places = None, []
        for button in self.buttons.values():
            button.setEnabled(layer is not None)
        if layer is None:
            self._iface.mapCanvas().unsetMapTool(self._tool)
            return self.title.setText("Run a job that loads its ranked regions, then review them.")
        layer.willBeDeleted.connect(lambda: self._forget(layer))
        self.verdicts = Verdicts(layer)
        self.places = self.verdicts.places()
        loaded = {each.source(): each for each in QgsProject.instance().mapLayers().values()}
        # A copy has the user's colours, and outlives its original.
        self._images = [
            loaded[source].clone() if source in loaded else QgsRasterLayer(source)
            for source in self.verdicts.recipe["pictures"]
        ]
        self.glimpse.show_images(self._images, layer, layer.crs())
        self.status.setText(
            f"Marks are kept in {Path(*self.verdicts.path.parts[-2:])} of the profile."
        )
        self._go_to(self._next_unmarked(0))

    def _forget(self, layer: QgsVectorLayer) -> None:
        if self.verdicts and self.verdicts.layer is layer:
            self._open(None)

    def _next_unmarked(self, first: int) -> int:
        unmarked = (n for n, place in enumerate(self.places) if n >= first and not place["verdict"])
        return next(unmarked, len(self.places))

    def _go_to(self, at: int) -> None:
        self.at = min(max(at, 0), len(self.places))
        if self.at == len(self.places):
            text = "That was the last place." if self.places else "Nothing stands out."
            return self.title.setText(f"{text} Add any that were missed, or find more.")
        place = self.places[self.at]
        marked = place["verdict"] and f"marked {place['verdict']}"
        facts = f"{place['pixels']:,} pixels", place["description"], marked
        kind = place["status"].capitalize()
        self.title.setText(
            f"{kind} {place['rank']} of {len(self.places)}: {', '.join(filter(None, facts))}"
        )
        box = place.geometry().boundingBox()
        side = max(1.6 * box.width(), 1.6 * box.height(), _LEAST_PIXELS * self._pixel())
        extent = QgsRectangle.fromCenterAndSize(box.center(), side, side)
        self.glimpse.look_at(extent)
        canvas = self._iface.mapCanvas()
        extent = canvas.mapSettings().layerExtentToOutputExtent(self.verdicts.layer, extent)
        canvas.setExtent(extent.scaled(3))
        canvas.refresh()

    def _pixel(self) -> float:
        """The side of a pixel in the units of the regions."""
        image = QgsRasterLayer(self.verdicts.recipe["outputs"]["OUTPUT"])
        transform = QgsCoordinateTransform(
            image.crs(), self.verdicts.layer.crs(), QgsProject.instance()
        )
        return transform.transformBoundingBox(image.extent()).width() / max(image.width(), 1)

    def _decide(self, verdict: str) -> None:
        if self.at < len(self.places):
            self.verdicts.give(self.places[self.at], verdict)
            self.places[self.at]["verdict"] = verdict
            self._go_to(self._next_unmarked(self.at + 1))

    def _toggle_tool(self) -> None:
        canvas = self._iface.mapCanvas()
        (canvas.setMapTool if self.buttons["A"].isChecked() else canvas.unsetMapTool)(self._tool)

    def _add_at(self, point: Any) -> None:
        settings, side = self._iface.mapCanvas().mapSettings(), 3 * self._pixel()
        middle = settings.mapToLayerCoordinates(self.verdicts.layer, point)
        self.verdicts.add(QgsGeometry.fromRect(QgsRectangle.fromCenterAndSize(middle, side, side)))
        self.status.setText("Added a place. It gets its outline in the next round.")

    def _find_more(self) -> None:
        if not self.verdicts.marked():
            return self.status.setText("Mark at least one place first.")
        self.verdicts.keep()
        self.buttons["M"].setEnabled(False)
        self.status.setText("Learning from the marks…")
        self._round = Round(self.verdicts, self._show_round)

    def _show_round(self, regions: QgsVectorLayer | None, words: str) -> None:
        if regions:
            self._guarded(self._open, regions)
        self.buttons["M"].setEnabled(self.verdicts is not None)
        self.status.setText(words)
