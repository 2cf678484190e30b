"""The Processing provider."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from . import engine, manifest, wording
from .algorithms import Job, SetUp


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "adraster"

    def name(self) -> str:
        return "adraster"

    def icon(self) -> QIcon:
        return QIcon(manifest.ICON)

    def versionInfo(self) -> str:
        return manifest.VERSION

    def load(self) -> bool:
        label = "Python that has adraster installed (empty: the plugin's own engine)"
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        setting = Setting(self.name(), engine.SETTING, label, "", valuetype=Setting.FILE)
        ProcessingConfig.addSetting(setting)
        setting.read()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(engine.SETTING)

    def loadAlgorithms(self) -> None:
        for command in wording.IMAGES:
            self.addAlgorithm(Job(command))
        self.addAlgorithm(SetUp("setup"))

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        """QGIS 4 offers every format instead, and the engine then refuses the others by name."""
        return ["tif", "tiff"]

    def defaultRasterFileFormat(self) -> str:
        return "GTiff"

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        regions = next(each for each in manifest.options("change") if each.name == "regions")
        return [suffix[1:] for suffix in regions.suffixes]

    def defaultVectorFileExtension(self, hasGeometry: bool = True) -> str:
        return self.supportedOutputVectorLayerExtensions()[0]
