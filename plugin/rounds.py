"""Running a job again, in the background, with the verdicts as its examples."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
)

from .verdicts import Verdicts

# Examples cannot go with these. Polygons given as dissimilar are among the verdicts by now.
_REPLACED = ("MODEL", "DISSIMILAR", "FALSE_ALARM_RATE", "SELECTED_ONLY")
_MORE = 10


class Round(QgsProcessingFeedback):
    """Calls `done` with the new regions, or None, and with the answer or the error."""

    def __init__(
        self, verdicts: Verdicts, done: Callable[[QgsVectorLayer | None, str], None]
    ) -> None:
        from processing.tools.dataobjects import createContext

        super().__init__()
        self._done, self._earlier = done, verdicts.recipe["outputs"].values()
        self._lines: list[str] = []
        self._error = "Cancelled."
        values = {n: v for n, v in verdicts.recipe["values"].items() if n not in _REPLACED}
        values["EXAMPLES"] = f"{verdicts.path}|geometrytype=Polygon"
        # Weaker candidates fill the list, so that there is something to look at next.
        values["TOP"] = max(values.get("TOP") or 0, verdicts.layer.featureCount() + _MORE)
        for name in ("OUTPUT", "REGIONS"):
            values[name] = QgsProcessingOutputLayerDefinition(
                "TEMPORARY_OUTPUT", QgsProject.instance()
            )
        registry, self._context = QgsApplication.processingRegistry(), createContext(self)
        self._algorithm = registry.createAlgorithmById(f"adraster:{verdicts.recipe['command']}")
        self._task = QgsProcessingAlgRunnerTask(self._algorithm, values, self._context, self)
        self._task.executed.connect(self._finish)
        QgsApplication.taskManager().addTask(self._task)

    def pushInfo(self, text: str) -> None:
        self._lines.append(text)

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self._error = error

    def _finish(self, succeeded: bool, results: dict) -> None:
        from processing.gui.Postprocessing import handleAlgorithmResults

        if self.isCanceled() or not succeeded:
            return self._done(None, self._error)
        project = QgsProject.instance()
        for node in project.layerTreeRoot().findLayers():
            if node.layer() and node.layer().source().partition("|")[0] in self._earlier:
                node.setItemVisibilityChecked(False)
        handleAlgorithmResults(self._algorithm, self._context, self)
        layers = project.mapLayers().values()
        regions = next(each for each in layers if each.source().startswith(results["REGIONS"]))
        self._done(regions, next((line for line in self._lines if " out" in line), ""))
