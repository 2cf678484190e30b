"""The verdicts on a layer of regions.

That layer is often temporary, so every verdict is also kept in a file of the QGIS profile that
belongs to the images. It is what the next round learns from, and what a later visit starts with.
"""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)

from .sources import write_features
from .styles import RECIPE


class Verdicts:
    def __init__(self, layer: QgsVectorLayer) -> None:
        self.layer, self.recipe = layer, json.loads(layer.customProperty(RECIPE))
        images = self.recipe["images"]
        digest = hashlib.sha256(repr(images).encode()).hexdigest()[:10]
        name = "".join(c if c.isalnum() else "_" for c in Path(images[-1]).stem)[:40]
        folder = Path(QgsApplication.qgisSettingsDirPath(), "adraster_marks")
        self.path = folder / f"{name}-{digest}.gpkg"
        if self.path.exists():
            self._restore()

    def places(self) -> list[QgsFeature]:
        """By rank, without the marks that no region stands for."""
        request = QgsFeatureRequest().setFilterExpression("status != 'mark'").addOrderBy("rank")
        return list(self.layer.getFeatures(request))

    def marked(self) -> list[QgsFeature]:
        return list(self.layer.getFeatures("verdict != ''"))

    def give(self, feature: QgsFeature, verdict: str) -> None:
        self._set(feature, verdict)
        self.keep()

    def add(self, shape: QgsGeometry) -> None:
        self._add(shape, "yes")
        self.keep()

    def keep(self) -> None:
        self.path.parent.mkdir(exist_ok=True)
        fresh = self.path.with_suffix(".new.gpkg")
        features = QgsVectorLayerFeatureSource(self.layer)
        request = QgsFeatureRequest().setFilterExpression("verdict != ''")
        crs, feedback = self.layer.crs(), QgsProcessingFeedback()
        write_features(features, request, crs, ["verdict"], str(fresh), feedback)
        fresh.replace(self.path)
        self.layer.triggerRepaint()

    def _restore(self) -> None:
        request = QgsFeatureRequest()
        request.setDestinationCrs(self.layer.crs(), QgsProject.instance().transformContext())
        kept = QgsVectorLayer(f"{self.path}|geometrytype=Polygon")
        for mark in list(kept.getFeatures(request)):
            shape, verdict = mark.geometry(), mark["verdict"]
            near = [f for f in self.layer.getFeatures(shape.boundingBox()) if _share(shape, f) > 0]
            if same := [f for f in near if _share(shape, f) > 0.9]:
                self._set(same[0], verdict)
            elif all(f["verdict"] != verdict for f in near):
                self._add(shape, verdict)
        self.layer.triggerRepaint()

    def _set(self, feature: QgsFeature, verdict: str) -> None:
        change = {feature.id(): {self.layer.fields().indexOf("verdict"): verdict}}
        self._check(self.layer.dataProvider().changeAttributeValues(change))

    def _add(self, shape: QgsGeometry, verdict: str) -> None:
        feature = QgsFeature(self.layer.fields())
        shape.convertToMultiType()
        feature.setGeometry(shape)
        feature["status"], feature["verdict"] = "mark", verdict
        self._check(self.layer.dataProvider().addFeatures([feature])[0])

    def _check(self, written: bool) -> None:
        if not written:
            raise QgsProcessingException(
                f"Cannot write the verdict to '{self.layer.name()}'; make its file writable."
            )


def _share(shape: QgsGeometry, feature: QgsFeature) -> float:
    """Their overlap, as a share of the larger."""
    other = feature.geometry()
    return shape.intersection(other).area() / max(shape.area(), other.area())
