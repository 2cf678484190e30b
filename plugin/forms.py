"""From the engine's options to Processing parameters, and from their values back to text."""

from __future__ import annotations

import math
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
    QgsProcessingParameterVectorLayer,
    QgsVariantUtils,
)

from . import wording
from .manifest import Option
from .sources import Sources

PLAIN = ("method", "examples", "aoi", "since")
_LARGEST_INTEGER = 2**31 - 1  # of a Qt spin box
_POLYGONS = Qgis.ProcessingSourceType.VectorPolygon


def advanced(parameter: QgsProcessingParameterDefinition) -> QgsProcessingParameterDefinition:
    parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return parameter


def image_parameter(name: str, label: str) -> QgsProcessingParameterDefinition:
    if name == "IMAGES":
        parameter = QgsProcessingParameterMultipleLayers(
            name, label, Qgis.ProcessingSourceType.Raster
        )
    else:
        parameter = QgsProcessingParameterRasterLayer(name, label)
    parameter.setHelp(wording.IMAGE_TIP)
    return parameter


def parameter_for(option: Option, images: list[str]) -> QgsProcessingParameterDefinition:
    name, label = option.name.upper(), wording.label(option.name)
    if option.kind == "output":
        parameter = destination(name, label, option.suffixes[0], optional=True)
        parameter.setCreateByDefault(option.name in ("regions", "onset"))
    else:
        parameter = _input(option, name, label, images)
    parameter.setHelp(wording.TIPS.get(option.name, option.help))
    return parameter if option.name in PLAIN or option.kind == "output" else advanced(parameter)


def destination(name: str, label: str, suffix: str, optional: bool = False) -> Any:
    if suffix == ".tif":
        return QgsProcessingParameterRasterDestination(name, label, optional=optional)
    if suffix == ".gpkg":
        return QgsProcessingParameterVectorDestination(name, label, _POLYGONS, optional=optional)
    files = f"{suffix[1:].upper()} files (*{suffix})"
    return QgsProcessingParameterFileDestination(name, label, files, optional=optional)


def _input(option: Option, name: str, label: str, images: list[str]) -> Any:
    kind, default = option.kind, option.default
    if kind == "choice":
        return QgsProcessingParameterEnum(
            name, label, option.choices, False, default, default is None, usesStaticStrings=True
        )
    if kind in ("integer", "number"):
        return _number(option, name, label)
    if kind == "flag":
        return QgsProcessingParameterBoolean(name, label, default)
    if kind == "bands" and images != ["IMAGES"]:
        image = images[-1 if option.name.startswith("after") else 0]
        return QgsProcessingParameterBand(name, label, None, image, True, allowMultiple=True)
    if kind == "extent":
        return QgsProcessingParameterExtent(name, label, optional=True)
    if kind == "area":
        types = [_POLYGONS, *[Qgis.ProcessingSourceType.Raster] * (option.name != "aoi")]
        return QgsProcessingParameterMapLayer(name, label, optional=True, types=types)
    if kind == "marks":
        any_shapes = [Qgis.ProcessingSourceType.VectorAnyGeometry]
        return QgsProcessingParameterVectorLayer(name, label, any_shapes, optional=True)
    if kind == "areas":
        any_layer = Qgis.ProcessingSourceType.MapLayer
        return QgsProcessingParameterMultipleLayers(name, label, any_layer, optional=True)
    if kind == "model":
        files = "adraster models (*.adraster);;All files (*)"
        return QgsProcessingParameterFile(name, label, optional=True, fileFilter=files)
    if kind == "words":
        return QgsProcessingParameterEnum(
            name, label, option.choices, True, default, True, usesStaticStrings=True
        )
    return QgsProcessingParameterString(name, label, default or None, optional=True)


def _number(option: Option, name: str, label: str) -> QgsProcessingParameterNumber:
    types, whole = Qgis.ProcessingNumberParameterType, option.kind == "integer"
    parameter = QgsProcessingParameterNumber(
        name,
        label,
        types.Integer if whole else types.Double,
        option.default,
        option.default is None,
    )
    low, high = option.limits
    if math.isfinite(low):
        parameter.setMinimum(low)
    if math.isfinite(high):
        parameter.setMaximum(min(high, _LARGEST_INTEGER) if whole else high)
    return parameter


def texts_for(
    option: Option,
    parameter: QgsProcessingParameterDefinition,
    values: dict,
    context: QgsProcessingContext,
    sources: Sources,
    crs: QgsCoordinateReferenceSystem | None,
) -> list[str]:
    """The command line's words for an input option; none where it is at its default."""
    read, kind, given = QgsProcessingParameters, option.kind, values.get(parameter.name())
    if given is None or QgsVariantUtils.isNull(given) or given in ("", []):
        return []
    if kind in ("area", "areas", "marks"):
        layers = read.parameterAsLayerList(parameter, values, context)
        if len(layers) < (len(given) if isinstance(given, list) else 1):
            raise QgsProcessingException(
                f"A layer of '{parameter.description()}' cannot be opened; check {given}."
            )
        return [f"{option.flag}={sources.add(layer, kind == 'marks')}" for layer in layers]
    if kind == "flag":
        return [option.flag] if read.parameterAsBoolean(parameter, values, context) else []
    if kind == "integer":
        value = read.parameterAsInt(parameter, values, context)
    elif kind == "number":
        value = read.parameterAsDouble(parameter, values, context)
    elif isinstance(parameter, QgsProcessingParameterBand):
        value = ",".join(map(str, read.parameterAsInts(parameter, values, context)))
    elif kind == "words":
        value = ",".join(read.parameterAsEnumStrings(parameter, values, context))
    elif kind == "extent" and crs is None:
        # Only the engine knows a product's coordinates, so it gets the extent as a polygon.
        own = read.parameterAsExtentCrs(parameter, values, context)
        shape = read.parameterAsExtentGeometry(parameter, values, context, own)
        return [] if values.get("AOI") else [f"--aoi={sources.add_shape(shape, own)}"]
    elif kind == "extent":
        box = read.parameterAsExtent(parameter, values, context, crs)
        value = f"{box.xMinimum()},{box.yMinimum()},{box.xMaximum()},{box.yMaximum()}"
    else:
        value = read.parameterAsString(parameter, values, context)
    return [] if value in (option.default, "") else [f"{option.flag}={value}"]
