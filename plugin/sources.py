"""Turning QGIS layers into sources that the engine can open."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsMapLayer,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRasterRange,
    QgsRectangle,
    QgsVariantUtils,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QMetaType

from .child import Cancelled

_DELIVERED = re.compile(r"(?i)\.(zip|tar|tgz|gz|xml|txt|(geo)?json|dim|safe|zarr|nc|h5)$|/items\b")


def is_delivery(value: object) -> bool:
    """Whether a value names a product, a pattern or a cube, which goes to the engine as it is."""
    if not isinstance(value, str) or not value or QgsProject.instance().mapLayersByName(value):
        return False
    pattern = "*" in value and "://" not in value
    return pattern or bool(_DELIVERED.search(value.partition("?")[0])) or os.path.isdir(value)  # noqa: PTH112


class Sources:
    """Layers may be touched only on their own thread, so slow exports wait for `export`."""

    def __init__(
        self, scratch: Path, images: list[QgsRasterLayer | str], selected_only: bool
    ) -> None:
        self._scratch, self._selected_only = scratch, selected_only
        self._exports: list[Callable[[QgsProcessingFeedback], None]] = []
        self._layer_by_file: dict[Path, str] = {}
        self.views: list[dict] = []
        self.used_selection = False
        self._all_unplaced = all(not isinstance(i, str) and _is_unplaced(i) for i in images)
        self.images = [image if isinstance(image, str) else self.add(image) for image in images]

    def add(self, layer: QgsMapLayer, marks: bool = False) -> str:
        """A layer of `marks` keeps its points and its verdicts."""
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        if parts.get("path"):
            self._layer_by_file[Path(parts["path"]).resolve()] = layer.name()
        if isinstance(layer, QgsVectorLayer):
            return self._features(layer, parts, marks)
        if layer.providerType() != "gdal" or "/vsimem/" in layer.source():
            raise QgsProcessingException(
                f"The layer '{layer.name()}' is not a file that GDAL can read (its provider is "
                f"{layer.providerType()}); export it as a GeoTIFF and use that."
            )
        return self._raster(layer)

    def add_shape(self, shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> str:
        layer, feature = QgsVectorLayer("Polygon", "extent", "memory"), QgsFeature()
        layer.setCrs(crs)
        feature.setGeometry(shape)
        layer.dataProvider().addFeature(feature)
        return self.add(layer)

    def protect_from(self, output: str) -> None:
        """The engine guards its inputs too, but does not know where an export came from."""
        if name := self._layer_by_file.get(Path(output).resolve()):
            raise QgsProcessingException(
                f"{output} holds the input layer '{name}'; give the output another name."
            )

    def export(self, feedback: QgsProcessingFeedback) -> None:
        for write in self._exports:
            write(feedback)

    def _path(self, layer: QgsMapLayer, suffix: str) -> str:
        """Named after the layer, since the engine's messages name its files."""
        name = "".join(c if c.isalnum() else "_" for c in layer.name())[:40]
        return str(self._scratch / f"{len(self.views) + len(self._exports) + 1}_{name}{suffix}")

    def _raster(self, layer: QgsRasterLayer) -> str:
        provider, registry = layer.dataProvider(), QgsProviderRegistry.instance()
        source = provider.dataSourceUri(True)
        parts = registry.decodeUri("gdal", source)
        open_options = dict(each.split("=", 1) for each in parts.pop("openOptions", []))
        if open_options:
            source = registry.encodeUri("gdal", parts)
        bands = [
            {
                "keep_own": provider.useSourceNoDataValue(n)
                or not provider.sourceHasNoDataValue(n),
                "ranges": [_closed(each) for each in provider.userNoDataValues(n)],
            }
            for n in range(1, layer.bandCount() + 1)
        ]
        crs = layer.crs().toWkt(Qgis.CrsWktVariant.PreferredGdal) if _crs_was_set(layer) else ""
        flip = self._all_unplaced and _is_unplaced(layer)
        nodata_was_set = any(band["ranges"] or not band["keep_own"] for band in bands)
        if not (crs or flip or open_options or nodata_was_set):
            return source
        view = {"source": source, "options": open_options, "crs": crs, "flip": flip, "bands": bands}
        self.views.append({"path": self._path(layer, ".vrt"), "name": layer.name(), **view})
        return self.views[-1]["path"]

    def _features(self, layer: QgsVectorLayer, parts: dict, marks: bool) -> str:
        if layer.geometryType() != Qgis.GeometryType.Polygon and not marks:
            raise QgsProcessingException(
                f"The layer '{layer.name()}' holds no polygons; buffer points and lines first."
            )
        request = QgsFeatureRequest()
        if self._selected_only and layer.selectedFeatureCount():
            self.used_selection = True
            request.setFilterFids(layer.selectedFeatureIds())
        elif _is_as_on_disk(layer, parts):
            name = parts.get("layerName")
            return parts["path"] + (f"|layername={name}" if name else "")
        path, features = self._path(layer, ".gpkg"), QgsVectorLayerFeatureSource(layer)
        names = [name for name in layer.fields().names() if marks and name.lower() == "verdict"]
        self._exports.append(partial(write_features, features, request, layer.crs(), names, path))
        return path


def _closed(nodata: QgsRasterRange) -> tuple[float, float]:
    """QGIS marks an open end with NaN. Its dialog makes only ranges that include their ends."""
    low, high = nodata.min(), nodata.max()
    return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high


def _is_unplaced(layer: QgsRasterLayer) -> bool:
    """QGIS draws an image without georeferencing below the origin; GDAL counts y upwards."""
    return layer.extent() == QgsRectangle(0, -layer.height(), layer.width(), 0)


def _crs_was_set(layer: QgsMapLayer) -> bool:
    return layer.crs().isValid() and layer.crs() != layer.dataProvider().crs()


def _is_as_on_disk(layer: QgsVectorLayer, parts: dict) -> bool:
    plain_name = {key for key, value in parts.items() if value} <= {"path", "layerName"}
    return (
        layer.providerType() == "ogr"
        and plain_name
        and Path(parts["path"]).suffix.lower() in (".gpkg", ".shp", ".geojson")
        and not (layer.subsetString() or layer.isModified() or _crs_was_set(layer))
        and not QgsWkbTypes.isCurvedType(layer.wkbType())
    )


def write_features(
    features: QgsVectorLayerFeatureSource,
    request: QgsFeatureRequest,
    crs: QgsCoordinateReferenceSystem,
    columns: list[str],
    path: str,
    feedback: QgsProcessingFeedback,
) -> None:
    """A GeoPackage of straight-edged shapes, with these columns as text."""
    options, fields = QgsVectorFileWriter.SaveVectorOptions(), QgsFields()
    options.driverName, options.layerOptions = "GPKG", ["SPATIAL_INDEX=NO"]
    for name in columns:
        fields.append(QgsField(name, QMetaType.Type.QString))
    kind, context = Qgis.WkbType.Unknown, QgsCoordinateTransformContext()
    writer = QgsVectorFileWriter.create(path, fields, kind, crs, context, options)
    try:
        for feature in features.getFeatures(request):
            if feedback.isCanceled():
                raise Cancelled
            plain, shape = QgsFeature(fields), feature.geometry()
            shape.convertToStraightSegment()
            plain.setGeometry(shape)
            for name in columns:
                plain[name] = "" if QgsVariantUtils.isNull(feature[name]) else str(feature[name])
            if not writer.addFeature(plain):
                raise QgsProcessingException(
                    f"Cannot write {path} ({writer.errorMessage()}); free some disk space."
                )
    finally:
        del writer  # only this closes the file
