"""The Gaussian detectors against their textbook formulas, in float64."""

import subprocess
import sys

import numpy as np
import pytest
from scenes import labelled, random_pair
from scipy.linalg import fractional_matrix_power, orthogonal_procrustes

import adraster
from adraster.detectors.gaussian import GaussianDetector


def distance(*images):
    pixels = np.vstack(images)
    pixels = pixels - pixels.mean(axis=1, keepdims=True)
    precision = np.linalg.inv(np.atleast_2d(np.cov(pixels, bias=True)))
    return np.einsum("in,ij,jn->n", pixels, precision, pixels)


def white(pixels):
    root = fractional_matrix_power(np.atleast_2d(np.cov(pixels, bias=True)), -0.5)
    return root @ (pixels - pixels.mean(axis=1, keepdims=True))


def rotated_difference(x, y):
    x, y = sorted((white(x), white(y)), key=len)
    padded = np.pad(x, ((0, len(y) - len(x)), (0, 0)))
    rotation = orthogonal_procrustes(y.T, padded.T)[0]
    return distance(x - (rotation.T @ y)[: len(x)])


def elliptical(x, y):
    qz, bands = distance(x, y), len(x) + len(y)
    kappa = np.mean(qz**1.5) / np.mean(qz**0.5)
    nu = 2 + kappa / (kappa - bands - 1)
    assert nu > 2
    single = sum((nu + len(a)) * np.log(nu - 2 + distance(a)) for a in (x, y))
    return (nu + bands) * np.log(nu - 2 + qz) - single


FORMULAS = {
    "chronochrome": lambda x, y: distance(x, y) - distance(x),
    "chronochrome-reverse": lambda x, y: distance(x, y) - distance(y),
    "covariance-equalization": rotated_difference,
    "covariance-equalization-unrotated": lambda x, y: distance(white(y) - white(x)),
    "hyperbolic": lambda x, y: distance(x, y) - distance(x) - distance(y),
    "ec-hyperbolic": elliptical,
}


@pytest.mark.parametrize("bands", [(3, 3), (1, 1), (2, 5), (6, 1)])
@pytest.mark.parametrize("method", FORMULAS)
def test_raw_output_is_the_published_statistic(method, bands):
    heavy_tails = np.random.default_rng(1).lognormal(0, 0.4, (96, 120)).astype("float32")
    images = [1000 + (image - 1000) * heavy_tails for image in random_pair(bands=bands)]
    images[1] *= np.arange(1, bands[1] + 1, dtype="float32")[:, None, None]
    published = {"method": method, "trim": 0, "context": 0, "raw": True}
    if method.endswith("unrotated") and bands[0] != bands[1]:
        with pytest.raises(adraster.AdrasterError, match="equal band counts"):
            adraster.change(*map(labelled, images), **published)
        return
    result = adraster.change(*map(labelled, images), **published).values
    expected = FORMULAS[method](*(image.reshape(len(image), -1).astype(float) for image in images))
    np.testing.assert_allclose(result.ravel(), expected, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("method", [name for name in FORMULAS if "unrotated" not in name])
def test_constant_and_duplicated_bands_change_nothing(method):
    before, after = random_pair()
    padded = np.vstack([before, before[:1], np.full_like(before[:1], 7)]), after[[0, 1, 2, 2]]
    detector = GaussianDetector(method)
    expected = detector.fit(before, after).score(before, after)
    np.testing.assert_allclose(detector.fit(*padded).score(*padded), expected, rtol=1e-3, atol=1e-3)


def test_a_huge_offset_costs_no_digits():
    before, after = (image.astype(float) for image in random_pair())
    expected = GaussianDetector().fit(before, after).score(before, after)
    scores = GaussianDetector().fit(before + 1e9, after).score(before + 1e9, after)
    np.testing.assert_allclose(scores, expected, rtol=1e-3, atol=1e-3)


def test_detectors_import_without_the_geospatial_stack():
    code = (
        "import sys, adraster.detectors.svm, adraster.detectors.gaussian;"
        "print({'rasterio', 'xarray', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
