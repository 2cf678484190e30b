"""The Processing algorithms: one for each of the engine's commands, and the set-up."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFile,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProcessingUtils,
    QgsVariantUtils,
)
from qgis.PyQt.QtGui import QIcon

from . import engine, forms, manifest, wording
from .child import Cancelled
from .install import install
from .sources import Sources, is_delivery
from .styles import style_on_load


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class _Algorithm(QgsProcessingAlgorithm):
    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = command

    def createInstance(self) -> _Algorithm:
        return type(self)(self._command)

    def name(self) -> str:
        return self._command

    def displayName(self) -> str:
        return wording.TITLES[self._command]

    def shortHelpString(self) -> str:
        # QGIS starts a paragraph at each line break.
        return wording.HELP[self._command].replace("\n", " ")

    def tags(self) -> list[str]:
        return ["adraster", "anomaly", "detection", self._command]

    def icon(self) -> QIcon:
        return QIcon(manifest.ICON)


class Job(_Algorithm):
    def initAlgorithm(self, configuration: Any = None) -> None:
        images, options = wording.IMAGES[self._command], manifest.options(self._command)
        for name, label in images.items():
            self.addParameter(forms.image_parameter(name, label))
        for option in options:
            if option.kind != "output":
                self.addParameter(forms.parameter_for(option, list(images)))
            if option.name == "mask_values":
                label = "Use only the selected polygons, in layers that have a selection"
                selected = QgsProcessingParameterBoolean("SELECTED_ONLY", label, False)
                self.addParameter(forms.advanced(selected))
        suffix = ".html" if self._command == "compare" else ".tif"
        self.addParameter(forms.destination("OUTPUT", wording.RESULTS[self._command], suffix))
        for option in options:
            if option.kind == "output":
                self.addParameter(forms.parameter_for(option, list(images)))

    def canExecute(self) -> tuple[bool, str]:
        problem = engine.problem()
        return not problem, problem

    def checkParameterValues(self, values: dict, context: QgsProcessingContext) -> tuple[bool, str]:
        """QGIS would refuse an image that it cannot open as a layer."""
        for parameter in self.parameterDefinitions():
            value = values.get(parameter.name())
            if parameter.name() in wording.IMAGES[self._command] and any(
                map(is_delivery, _listed(value))
            ):
                continue
            if not parameter.checkValueIsAcceptable(value, context):
                return False, f"Incorrect parameter value for {parameter.name()}"
        return True, ""

    def prepareAlgorithm(
        self, values: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """Reads the layers, on the thread that owns them."""
        self._scratch = tempfile.TemporaryDirectory(prefix="adraster-")
        self._python, self._refusal = engine.python(), engine.problem()
        try:
            if not self._refusal:
                self._read(values, context)
        except QgsProcessingException as error:
            # Raised from here, it would reach the user as a traceback or not at all.
            self._refusal = str(error)
        return True

    def _read(self, values: dict, context: QgsProcessingContext) -> None:
        images: list[Any] = []
        for name in wording.IMAGES[self._command]:
            for value in _listed(values.get(name)):
                single = QgsProcessingParameterRasterLayer(name)
                read = QgsProcessingParameters.parameterAsRasterLayer
                images.append(value if is_delivery(value) else read(single, value, context))
                if images[-1] is None:
                    raise QgsProcessingException(self.invalidRasterError({name: value}, name))
        if not images:
            raise QgsProcessingException("Give the images.")
        layers = [image for image in images if not isinstance(image, str)]
        named = [image if isinstance(image, str) else image.source() for image in images]
        series, self._pictures = self._command == "series", {}
        if series or len(layers) < len(images):
            paths = [
                QgsProcessingUtils.generateTempFilename(f"{n}.vrt") for n in ("before", "after")
            ]
            self._pictures = {"series": series, "paths": paths[: 2 if series else len(images)]}
        inputs = self.asMap(values, context)["inputs"]
        given = {name: value for name, value in inputs.items() if not QgsVariantUtils.isNull(value)}
        self._recipe = {
            "command": self._command,
            "images": named,
            "pictures": self._pictures.get("paths", named),
            "values": {n: v for n, v in given.items() if not self._is_output(n)},
        }
        selected_only = self.parameterAsBoolean(values, "SELECTED_ONLY", context)
        self._sources = sources = Sources(Path(self._scratch.name), images, selected_only)
        self._words = []
        for option in manifest.options(self._command):
            if option.kind != "output":
                parameter = self.parameterDefinition(option.name.upper())
                crs = None if series or isinstance(images[0], str) else images[0].crs()
                self._words += forms.texts_for(option, parameter, values, context, sources, crs)
        if selected_only and not sources.used_selection:
            raise QgsProcessingException(
                "No polygon is selected in the layers given; select some, or untick "
                "'Use only the selected polygons'."
            )
        self._unload_outputs(values, context)

    def _unload_outputs(self, values: dict, context: QgsProcessingContext) -> None:
        """A loaded layer locks its file on Windows, and elsewhere goes on showing the old one."""
        given = (values.get(each.name(), "") for each in self.destinationParameterDefinitions())
        texts = (v.sink.staticValue() if hasattr(v, "sink") else v for v in given)
        paths = {Path(text).resolve() for text in texts if isinstance(text, str) and text}
        for path in paths:
            self._sources.protect_from(str(path))
        project = context.project()
        for layer in list(project.mapLayers().values()) if project else ():
            if Path(layer.source().partition("|")[0]).resolve() in paths:
                if layer.isEditable():
                    raise QgsProcessingException(
                        f"The layer '{layer.name()}' is being edited; "
                        "stop that, or give the output another name."
                    )
                project.removeMapLayer(layer)

    def processAlgorithm(
        self, values: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict:
        feedback = feedback or QgsProcessingFeedback()
        with self._scratch as scratch:
            if self._refusal:
                raise QgsProcessingException(self._refusal)
            outputs = self._outputs(values, context)
            words = [f"{self._flag(name)}={path}" for name, path in outputs.items()]
            words += [*self._words, "--overwrite", "--progress-lines", "--", *self._sources.images]
            views, paths = self._sources.views, list(outputs.values())
            try:
                self._sources.export(feedback)
                pictures = self._pictures and self._pictures | {"sources": self._sources.images}
                arguments = [self._command, *words]
                engine.run(self._python, arguments, Path(scratch), feedback, views, paths, pictures)
            except Cancelled:
                raise QgsProcessingException("Cancelled.") from None
            except QgsProcessingException as error:
                self._explain_flags(str(error), feedback)
                raise
        feedback.setProgress(100)
        style_on_load(outputs, context, self._recipe | {"outputs": outputs})
        return outputs

    def _outputs(self, values: dict, context: QgsProcessingContext) -> dict[str, str]:
        """Not in `prepareAlgorithm`: a background task forgets the layers to load named there."""
        outputs = {}
        for parameter in self.destinationParameterDefinitions():
            if path := self.parameterAsOutputLayer(values, parameter.name(), context):
                self._sources.protect_from(path)
                outputs[parameter.name()] = path
        return outputs

    def _is_output(self, name: str) -> bool:
        return any(each.name() == name for each in self.destinationParameterDefinitions())

    def _flag(self, output: str) -> str:
        flags = {option.name.upper(): option.flag for option in manifest.options(self._command)}
        return flags.get(output, "--output")

    def _explain_flags(self, sentence: str, feedback: QgsProcessingFeedback) -> None:
        named = re.findall(r"--[a-z-]+", sentence)
        for option in manifest.options(self._command):
            if option.flag in named:
                feedback.pushInfo(f"In this form, {option.flag} is '{wording.label(option.name)}'.")


class SetUp(_Algorithm):
    def initAlgorithm(self, configuration: Any = None) -> None:
        choices = ["none", "auto", *manifest.GPU_EXTRAS]
        self.addParameter(
            QgsProcessingParameterEnum(
                "GPU", "GPU support", choices, defaultValue="none", usesStaticStrings=True
            )
        )
        self.addOutput(QgsProcessingOutputFile("PYTHON", "The engine's Python"))

    def processAlgorithm(
        self, values: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict:
        feedback = feedback or QgsProcessingFeedback()
        gpu = self.parameterAsEnumString(values, "GPU", context)
        try:
            install({"none": ""}.get(gpu, gpu), feedback)
        except Cancelled:
            raise QgsProcessingException("Cancelled; run the set-up again to finish it.") from None
        except OSError as error:
            raise QgsProcessingException(
                f"Cannot set up the engine ({error}); end any adraster job, check the free disk "
                "space, and set up again."
            ) from None
        feedback.setProgress(100)
        if gpu == "none":
            feedback.pushInfo("A GPU is optional. To use one, set up again and choose GPU support.")
        feedback.pushInfo("The engine is ready. The tools are under Raster > adraster.")
        if named := engine.named_python():
            feedback.pushWarning(f"Jobs will use {named} instead, for as long as that is set.")
        return {"PYTHON": str(engine.own_python())}
