"""adraster for QGIS: forms and styles around the command line, which runs as a child process.

QGIS 3.40 for macOS carries Python 3.9, so this package uses nothing newer.
"""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .plugin import Plugin

    return Plugin(iface)
