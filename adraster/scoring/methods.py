"""The table of methods. Nothing else knows one by its name.

Only the standard library is imported here, since `--help` and the plugin's build read the table.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Method:
    name: str
    command: str
    title: str
    # Methods of one family share a colour in `compare`.
    family: str
    # "module:function" in adraster.scoring that fits the detector, and the form that it is to take.
    fitter: str
    form: str = ""
    # What one core spends on a megapixel in the loops that a GPU takes over; 0 if there are none.
    core_seconds: float = 0.0
    # Whether the energy of the dates' differences is evidence beside the detector.
    with_energy: bool = False
    # Whether it judges single pixels, where the command's other methods judge tiles.
    by_pixel: bool = False
    learns_dissimilar: bool = False

    def fit(self, *data: Any) -> Any:
        return resolve_name(f"adraster.scoring.{self.fitter}")(self.form, *data)


def _svm(name: str, title: str, form: str, seconds: float, with_energy: bool = False) -> Method:
    fitter = "change.detectors:fit_svm"
    return Method(name, "change", title, "svm", fitter, form, seconds, with_energy)


def _gaussian(name: str, title: str, family: str) -> Method:
    return Method(name, "change", title, family, "change.detectors:fit_gaussian", name)


def _tiles(name: str, title: str, fitter: str, **traits: Any) -> Method:
    return Method(name, "tiles", title, name, f"tiles.detectors:{fitter}", **traits)


# A command's first method is its default.
METHODS = {
    method.name: method
    for method in (
        _svm("svm", "Support vector machine", "budget", 0.02, with_energy=True),
        _gaussian("chronochrome", "Chronochrome", "chronochrome"),
        _gaussian("chronochrome-reverse", "Chronochrome, backwards in time", "chronochrome"),
        _gaussian("covariance-equalization", "Covariance equalization", "equalization"),
        _gaussian(
            "covariance-equalization-unrotated",
            "Covariance equalization without rotation",
            "equalization",
        ),
        _gaussian("hyperbolic", "Hyperbolic detector", "hyperbolic"),
        _gaussian("ec-hyperbolic", "Elliptically contoured hyperbolic detector", "hyperbolic"),
        _svm("svm-weighted", "The paper's SVM with class weights", "weighted", 0.2),
        _svm("svm-equal", "The paper's SVM with equal weights", "equal", 0.2),
        _svm("svm-least-squares", "The paper's least-squares SVM", "least-squares", 0.45),
        _tiles(
            "rbm",
            "Restricted Boltzmann machine",
            "fit_rbm",
            core_seconds=0.04,
            learns_dissimilar=True,
        ),
        _tiles("rx", "Mahalanobis distance of pixels", "fit_pixel_distance", by_pixel=True),
        _tiles("tile-rx", "Mahalanobis distance of tiles", "fit_tile_distance"),
        Method("history", "series", "Each pixel against its past and the scene", "history", ""),
    )
}
CHANGE_METHODS = tuple(name for name, method in METHODS.items() if method.command == "change")
TILES_METHODS = tuple(name for name, method in METHODS.items() if method.command == "tiles")
