"""The images around one place, side by side or flickering."""

from __future__ import annotations

from qgis.core import QgsCoordinateReferenceSystem, QgsMapLayer, QgsRectangle
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QGridLayout, QLabel, QWidget

_FLICKER_MS = 600


class Glimpse(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.canvases = [QgsMapCanvas(self), QgsMapCanvas(self)]
        self._titles = [QLabel(canvas) for canvas in self.canvases]
        self._grid, self._timer, self.in_front = QGridLayout(self), QTimer(self), 0
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._timer.timeout.connect(self._swap)
        for canvas, title in zip(self.canvases, self._titles):  # noqa: B905
            canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            canvas.setMinimumSize(180, 180)
            title.setStyleSheet("background: black; color: white; padding: 2px")
        self.flicker(False)

    def show_images(
        self, images: list[QgsMapLayer], regions: QgsMapLayer, crs: QgsCoordinateReferenceSystem
    ) -> None:
        for n, canvas in enumerate(self.canvases):
            canvas.setVisible(n < len(images))
            canvas.setDestinationCrs(crs)
            canvas.setLayers([regions, *images[n : n + 1]])
            self._titles[n].setText(("Before", "After")[n] if len(images) > 1 else "Image")
            self._titles[n].adjustSize()

    def look_at(self, extent: QgsRectangle) -> None:
        for canvas in self.canvases:
            canvas.setExtent(extent)
            canvas.refresh()

    def flicker(self, on: bool) -> None:
        """One lies on the other then, so that neither is drawn again."""
        for n, canvas in enumerate(self.canvases):
            self._grid.addWidget(canvas, 0, 0 if on else n)
        self._timer.start(_FLICKER_MS) if on else self._timer.stop()

    def _swap(self) -> None:
        self.in_front = 1 - self.in_front
        self.canvases[self.in_front].raise_()
