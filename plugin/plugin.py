"""What QGIS loads: the provider, a menu, and a notice that leads through the set-up."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMessageLog,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QDockWidget, QPushButton

from . import engine, manifest, wording
from .provider import Provider


class Plugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider: Any = None
        self._menu: Any = None
        self._notice: Any = None
        self._dock: Any = None
        self._running: Any = None
        self._dialogs: list[Any] = []

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        self._menu = self._iface.rasterMenu().addMenu(QIcon(manifest.ICON), "adraster")
        for command, title in wording.TITLES.items():
            action = self._menu.addAction(f"{title}…")
            action.triggered.connect(lambda _=False, command=command: self._open(command))
        self._menu.addAction(wording.REVIEW).triggered.connect(lambda _=False: self.review())
        if engine.problem():
            self._ask_for_set_up()

    def review(self) -> None:
        from .review import Review

        if self._dock is None:
            self._dock = QDockWidget(wording.REVIEW)
            self._dock.setObjectName("adraster_review")
            self._dock.setWidget(Review(self._iface))
            self._iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self._dock)
        self._dock.show()
        self._dock.widget().start()
        self._dock.widget().setFocus()

    def unload(self) -> None:
        if self._dock is not None:
            self._dock.widget().stop()
            self._iface.removeDockWidget(self._dock)
            self._dock.deleteLater()
            self._dock = None
        self._dismiss_notice()
        if self._menu is not None:
            self._iface.rasterMenu().removeAction(self._menu.menuAction())
            self._menu.deleteLater()
        QgsApplication.processingRegistry().removeProvider(self._provider)
        self._provider = self._menu = None

    def _open(self, command: str) -> Any:
        import processing

        if command != "setup" and engine.problem():
            return self._ask_for_set_up()
        if not engine.problem():
            self._dismiss_notice()
        dialog = processing.createAlgorithmDialog(f"adraster:{command}")
        self._dialogs = [each for each in self._dialogs if not sip.isdeleted(each)] + [dialog]
        dialog.show()
        return dialog

    def _ask_for_set_up(self) -> None:
        if engine.named_python():
            return self._notify(engine.problem(), Qgis.MessageLevel.Warning)
        text = "One step is left: the engine that does the computing must be downloaded."
        self._notify(text, Qgis.MessageLevel.Info, wording.TITLES["setup"], self._set_up)

    def _set_up(self) -> None:
        """As a task, since what lies inside an algorithm's dialog differs between releases."""
        algorithm = QgsApplication.processingRegistry().createAlgorithmById("adraster:setup")
        # The task does not keep these alive.
        self._running = algorithm, context, feedback = (
            algorithm,
            QgsProcessingContext(),
            QgsProcessingFeedback(),
        )
        task = QgsProcessingAlgRunnerTask(algorithm, {}, context, feedback)
        task.executed.connect(lambda *_: self._after_set_up(feedback.textLog()))
        self._notify(
            "Setting up the engine; the status bar shows how far it is.", Qgis.MessageLevel.Info
        )
        QgsApplication.taskManager().addTask(task)

    def _after_set_up(self, log: str) -> None:
        if engine.problem():
            QgsMessageLog.logMessage(log, "adraster")
            last = log.strip().rpartition("\n")[2]
            self._notify(
                last, Qgis.MessageLevel.Warning, "Open the set-up", lambda: self._open("setup")
            )
        else:
            text = "The engine is ready. The tools are under Raster > adraster."
            title = wording.TITLES["change"]
            self._notify(text, Qgis.MessageLevel.Success, title, lambda: self._open("change"))

    def _notify(
        self, text: str, level: Any, button: str = "", action: Callable[[], Any] | None = None
    ) -> None:
        self._dismiss_notice()
        bar = self._iface.messageBar()
        self._notice = bar.createMessage("adraster", text)
        if action:
            widget = QPushButton(button)
            widget.clicked.connect(lambda _=False: action())
            self._notice.layout().addWidget(widget)
        bar.pushWidget(self._notice, level, 0)

    def _dismiss_notice(self) -> None:
        if self._notice is not None and not sip.isdeleted(self._notice):
            self._iface.messageBar().popWidget(self._notice)
        self._notice = None
