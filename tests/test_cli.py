import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from scenes import AFTER, BEFORE, TRUTH, command_line, random_pair, read, run, write_pair

import adraster


def test_the_layer_is_as_documented_and_equals_pythons(tmp_path):
    done = run("change", BEFORE, AFTER, "-o", tmp_path / "out.tif", "--flags", tmp_path / "f.tif")
    assert done.returncode == 0, done.stderr
    assert re.match(r"[67] places stand out, covering 1\.\d+ ha", done.stdout)
    with rasterio.open(tmp_path / "out.tif") as layer, rasterio.open(BEFORE) as before:
        assert (layer.crs, layer.transform, layer.shape) == (
            before.crs,
            before.transform,
            (384,) * 2,
        )
        assert layer.dtypes == ("float32",)
        assert np.isnan(layer.nodata)
        assert layer.profile["tiled"]
        assert layer.compression
        assert layer.tags()["adraster_method"] == "svm"
        assert layer.tags()["adraster_version"] == adraster.__version__
        np.testing.assert_array_equal(layer.read(1), adraster.change(BEFORE, AFTER))
    np.testing.assert_array_equal(read(tmp_path / "f.tif") == 255, read(TRUTH) == 255)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["missing.tif", AFTER], "missing.tif"),
        ([BEFORE, __file__], "test_cli.py"),
        ([BEFORE, BEFORE], "identical"),
        ([BEFORE, AFTER, "--method", "magic"], "--method must be one of svm"),
        ([BEFORE, AFTER, "--context", "5000"], "from 0 to 100"),
        ([BEFORE, AFTER, "--false-alarm-rate", "nan"], "--false-alarm-rate must be"),
        ([BEFORE, AFTER, "--bands", "9"], "9"),
        ([BEFORE, AFTER, "--bounds", "1,2,3"], "LEFT,BOTTOM,RIGHT,TOP"),
        ([BEFORE, AFTER, "--regions", "r.shp"], ".gpkg"),
        ([BEFORE, AFTER, "--flags", "no/such/f.tif"], "no/such"),
        ([BEFORE, AFTER, "--flags", BEFORE, "--overwrite"], "input"),
        ([BEFORE, AFTER, "--model", BEFORE], "not an adraster model"),
    ],
)
def test_a_mistake_gets_one_sentence_and_leaves_nothing(tmp_path, words, complaint):
    done = run("change", *words, "-o", "out.tif", cwd=tmp_path)
    lines = [line for line in done.stderr.splitlines() if not line.startswith("Compiling")]
    assert done.returncode == 1
    assert len(lines) == 1
    assert complaint in lines[0]
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_job_leaves_the_older_result(tmp_path, stop):
    pair = write_pair(tmp_path, random_pair(shape=(700, 700), bands=(1, 1)))
    output = tmp_path / "out.tif"
    output.write_bytes(b"older")
    words = ["change", *pair, "-o", output, "--overwrite", "--chunk-size", 16, "--progress-lines"]
    with subprocess.Popen(command_line(*words), stdout=subprocess.PIPE, text=True) as job:
        next(line for line in job.stdout if "Scoring" in line)
        job.send_signal(getattr(signal, stop))
        job.stdout.read()
    assert job.returncode != 0
    assert output.read_bytes() == b"older"
    if stop != "SIGKILL":
        assert len(list(tmp_path.iterdir())) == 3


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "adraster", "change", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--false-alarm-rate" in done.stdout
    assert "numpy" not in done.stderr


def test_python_names_an_unknown_option():
    with pytest.raises(adraster.AdrasterError, match="no option 'contxt'"):
        adraster.change(BEFORE, AFTER, contxt=3)
