"""How results look when they are loaded."""

from __future__ import annotations

import html
import json
import math
import re
from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsFillSymbol,
    QgsPalettedRasterRenderer,
    QgsPalLayerSettings,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProperty,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsSimpleFillSymbolLayer,
    QgsSimpleLineSymbolLayer,
    QgsSingleBandPseudoColorRenderer,
    QgsSingleSymbolRenderer,
    QgsSymbolLayer,
    QgsTextFormat,
    QgsVariantUtils,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor

_COLOURS = ("#ffe600", "#ff9500", "#f01e1e", "#c000d8")
_CLEAR, _FAINT = "#00ffffff", "#90fff59b"
_LABELLED_RANKS = 10
# A layer of regions keeps the job that made it in this property, for the review.
RECIPE = "adraster/recipe"


def _tags(layer: QgsRasterLayer) -> dict[str, str]:
    found = re.findall(r"adraster_(\w+)=([^<]*)", layer.dataProvider().htmlMetadata())
    return {name: html.unescape(value) for name, value in found}


def _finds_places(tags: dict[str, str]) -> bool:
    return tags.get("flags") == "places"


def _rarity(tags: dict[str, str], score: float) -> str:
    one_in = 10**score
    return f"Top 1 in {one_in:,.{0 if one_in >= 10 else 1}f} of {tags['population']}"


def _threshold(tags: dict[str, str]) -> float:
    return -math.log10(float(tags["false_alarm_rate"]))


def _shade(layer: QgsRasterLayer, method: Any, steps: list[tuple[float, str, str]]) -> None:
    low, high = steps[0][0], max(value for value, _, _ in steps if math.isfinite(value))
    ramp = QgsColorRampShader(low, high, None, method)
    items = [ramp.ColorRampItem(value, QColor(colour), label) for value, colour, label in steps]
    ramp.setColorRampItemList(items)
    shader = QgsRasterShader(low, high)
    shader.setRasterShaderFunction(ramp)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1)
    renderer.setClassificationMin(low)
    renderer.setClassificationMax(high)
    renderer.setShader(shader)
    layer.setRenderer(renderer)


def style_scores(layer: QgsRasterLayer) -> None:
    """Faint from the edge of a place, then a colour for each factor of ten."""
    tags = _tags(layer)
    if "uncalibrated" in tags["values"]:
        return _style_statistic(layer)
    level = _threshold(tags)
    if tags.get("places") == "0" and _finds_places(tags):
        # Nothing stands out, so show only what chance would hardly give in a scene of this size.
        level = math.ceil(math.log10(layer.width() * layer.height()))
    classes = [(level + n, colour, _rarity(tags, level + n)) for n, colour in enumerate(_COLOURS)]
    if _finds_places(tags) and tags.get("places") != "0" and float(tags["level"]) < level:
        classes.insert(0, (float(tags["level"]), _FAINT, "As high as the edge of a place"))
    # A class includes its upper end, and a score on the threshold is flagged.
    ends = [start - 1e-6 for start, _, _ in classes] + [math.inf]
    looks = [(_CLEAR, "Ordinary"), *(look[1:] for look in classes)]
    steps = [(ends[n], colour, label) for n, (colour, label) in enumerate(looks)]
    _shade(layer, Qgis.ShaderInterpolationMethod.Discrete, steps)


def _style_statistic(layer: QgsRasterLayer) -> None:
    """A raw statistic has no fixed scale, so stretch it from its mean to its maximum."""
    found = layer.dataProvider().bandStatistics(1, sampleSize=250_000)
    step = (found.maximumValue - found.mean) / len(_COLOURS)
    values = [(found.mean + n * step, colour) for n, colour in enumerate((_CLEAR, *_COLOURS))]
    steps = [(value, colour, f"{value:.3g}") for value, colour in values]
    _shade(layer, Qgis.ShaderInterpolationMethod.Linear, steps)


def style_flags(layer: QgsRasterLayer) -> None:
    tags = _tags(layer)
    label = "Places that stand out" if _finds_places(tags) else _rarity(tags, _threshold(tags))
    flagged = QgsPalettedRasterRenderer.Class(1, QColor(_COLOURS[2]), label)
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, [flagged]))


def _date_colour(n: int, count: int) -> QColor:
    """From blue for the first date to red for the last."""
    return QColor.fromHsvF(0.66 * (1 - n / max(count - 1, 1)), 0.9, 1.0)


def style_onset(layer: QgsRasterLayer) -> None:
    days = _tags(layer).get("onsets", "").split()
    classes = [
        QgsPalettedRasterRenderer.Class(
            int(d), _date_colour(n, len(days)), f"{d[:4]}-{d[4:6]}-{d[6:]}"
        )
        for n, d in enumerate(days)
    ]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))


def _by_date(layer: QgsVectorLayer) -> None:
    """Filled by date. In the Temporal Controller a place appears on its date, and stays."""
    values = layer.uniqueValues(layer.fields().indexOf("first_changed"))
    days = sorted(day for day in values if not QgsVariantUtils.isNull(day))
    outline, categories = layer.renderer().symbol().symbolLayer(0), []
    for n, day in enumerate(days):
        colour = _date_colour(n, len(days))
        colour.setAlpha(170)
        fill = QgsSimpleFillSymbolLayer(colour, strokeStyle=Qt.PenStyle.NoPen)
        label = day.toString("yyyy-MM-dd")
        categories.append(QgsRendererCategory(label, QgsFillSymbol([fill, outline.clone()]), label))
    if categories:
        layer.setRenderer(
            QgsCategorizedSymbolRenderer("format_date(first_changed, 'yyyy-MM-dd')", categories)
        )
    time = layer.temporalProperties()
    time.setMode(Qgis.VectorTemporalMode.FeatureDateTimeInstantFromField)
    time.setStartField("first_changed")
    time.setAccumulateFeatures(True)
    time.setIsActive(True)


def style_regions(layer: QgsVectorLayer) -> None:
    outline = QgsSimpleLineSymbolLayer(QColor("#00e5ff"), 0.35)
    # Outside, so that a small region's colour still shows; the legend's patch has no rank.
    offset = QgsProperty.fromExpression('if("rank" > 0, -0.8, 0)')
    outline.setDataDefinedProperty(QgsSymbolLayer.Property.Offset, offset)
    dashes = QgsProperty.fromExpression("if(status = 'place' OR status = 'mark', 'solid', 'dash')")
    outline.setDataDefinedProperty(QgsSymbolLayer.Property.StrokeStyle, dashes)
    colours = "CASE verdict WHEN 'yes' THEN '#39ff14' WHEN 'no' THEN '#8c8c8c' ELSE '#00e5ff' END"
    outline.setDataDefinedProperty(
        QgsSymbolLayer.Property.StrokeColor, QgsProperty.fromExpression(colours)
    )
    layer.setRenderer(QgsSingleSymbolRenderer(QgsFillSymbol([outline])))
    if layer.fields().indexOf("first_changed") >= 0:
        _by_date(layer)
    layer.setDisplayExpression('"rank"')
    table = layer.attributeTableConfig()
    table.setSortExpression('"rank"')
    layer.setAttributeTableConfig(table)

    text, labels = QgsTextFormat(), QgsPalLayerSettings()
    text.setForcedBold(True)
    text.buffer().setEnabled(True)
    labels.setFormat(text)
    labels.fieldName, labels.isExpression = f'if("rank" <= {_LABELLED_RANKS}, "rank", NULL)', True
    labels.placement, labels.dist = Qgis.LabelPlacement.OutsidePolygons, 2
    layer.setLabeling(QgsVectorLayerSimpleLabeling(labels))
    layer.setLabelsEnabled(True)


# From the bottom of the layer tree to its top.
_STYLES = {
    "FLAGS": style_flags,
    "OUTPUT": style_scores,
    "ONSET": style_onset,
    "REGIONS": style_regions,
}


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Callable[[Any], None], recipe: dict) -> None:
        super().__init__()
        self._style, self._recipe = style, recipe

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        self._style(layer)
        if isinstance(layer, QgsVectorLayer):
            layer.setCustomProperty(RECIPE, json.dumps(self._recipe))
        layer.triggerRepaint()


def style_on_load(outputs: dict[str, str], context: QgsProcessingContext, recipe: dict) -> None:
    for height, (name, style) in enumerate(_STYLES.items()):
        if name in outputs and context.willLoadLayerOnCompletion(outputs[name]):
            details = context.layerToLoadOnCompletionDetails(outputs[name])
            styler = _Styler(style, recipe)
            details.layerSortKey = height
            details.setPostProcessor(styler)
            # `details` is a passing wrapper; the Python half must live as long as the C++ half.
            sip.transferto(styler, styler)
