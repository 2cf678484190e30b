import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine
from scenes import open_scene

from adraster.raster.gdal.handles import open_dataset

UTM = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 5_000_000)}


@pytest.fixture
def pixels():
    """Three bands of 70 by 90 with no zero."""
    return np.random.default_rng(0).integers(1, 4000, (3, 70, 90), dtype="uint16")


@pytest.fixture
def save(tmp_path):
    """Write an array as a raster, on 10 m pixels in UTM unless told otherwise."""

    def write(name, data, edit=None, **profile):
        data = data[None] if data.ndim == 2 else data
        count, height, width = data.shape
        profile = {"driver": "GTiff", "dtype": data.dtype, **UTM, **profile}
        path = tmp_path / name
        with open_dataset(
            str(path), "w", count=count, height=height, width=width, **profile
        ) as out:
            out.write(data)
            if edit:
                edit(out)
        return path

    return write


@pytest.fixture
def save_shapes(tmp_path):
    def write(name, shapes, crs=UTM["crs"], **options):
        wkb = shapely.to_wkb(np.array(shapes, dtype=object))
        pyogrio.raw.write(tmp_path / name, wkb, [], [], geometry_type="Unknown", crs=crs, **options)
        return tmp_path / name

    return write


@pytest.fixture
def read():
    """The whole of a scene, as one patch."""

    def whole(*sources, **options):
        scene = open_scene(sources, **options)
        return scene.read(scene.grid.box)

    return whole


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The host and port of a loopback server for tmp_path.

    It has its own process, because rasterio holds the GIL during some requests.
    """
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("CPL_AWS_AUTODETECT_EC2", "NO")
    script = Path(__file__).with_name("range_server.py")
    with subprocess.Popen([sys.executable, script, tmp_path], stdout=subprocess.PIPE) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"
        server.terminate()
