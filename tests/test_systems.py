"""What differs between systems: patterns, names, locks, and jobs past the limits."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import command_line, labelled, random_pair, read, run, write, write_pair

import adraster
from adraster import AdrasterError
from adraster.batch.table import MAX_ROWS, read_jobs
from adraster.pipeline import fitting

QUICK = ("--method", "chronochrome", "--shift", "0")


@pytest.fixture
def pair(tmp_path):
    return write_pair(tmp_path, random_pair())


def test_a_pattern_is_one_image_and_a_name_with_brackets_is_itself(tmp_path, pair):
    for n, band in enumerate(read(pair[0]), 1):
        write(tmp_path / f"may_B{n}.tif", band)
    shutil.copy(pair[1], tmp_path / "scene[1].tif")
    write(tmp_path / "scene1.tif", np.ones((2, 2), "uint8"))
    done = run("change", "may_B*.tif", "scene[1].tif", "-o", "out.tif", *QUICK, cwd=tmp_path)
    assert "(3 and 3 bands)" in done.stdout, done.stderr


def test_a_series_expands_its_own_pattern(tmp_path):
    for n in range(4):
        write(tmp_path / f"2024-0{n + 1}-01.tif", random_pair()[0])
    assert "this has 4" in run("series", "*.tif", "-o", "out.tif", cwd=tmp_path).stderr


def test_a_name_that_the_pipe_cannot_spell(tmp_path, pair):
    words, env = (
        command_line("change", *pair, "-o", "Łódź.tif", *QUICK),
        {"PYTHONIOENCODING": "cp1252"},
    )
    done = subprocess.run(words, cwd=tmp_path, env=os.environ | env, capture_output=True)
    assert done.returncode == 0 and (tmp_path / "Łódź.tif").exists(), done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems hold names as text")
def test_a_name_in_latin_1_is_refused_by_name(tmp_path, pair):
    odd = os.fsdecode(b"caf\xe9.tif")
    shutil.copy(pair[0], tmp_path / odd)
    for words in ((odd, pair[1], "-o", "out.tif"), (*pair, "-o", f"new {odd}")):
        done = run("change", *words, cwd=tmp_path)
        assert done.stderr.startswith("Error: The name") and "rename it" in done.stderr


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks an open file")
def test_an_open_output_is_found_before_the_work(tmp_path, pair, monkeypatch):
    layer, regions = tmp_path / "out.tif", tmp_path / "out.gpkg"
    for path in (layer, regions):
        path.write_text("older")
    monkeypatch.setattr(fitting, "draw_sample", pytest.fail)
    with regions.open(), pytest.raises(AdrasterError, match=r"out\.gpkg is open in another"):
        adraster.change(*pair, layer, regions=regions, overwrite=True)
    assert layer.read_text() == "older"


@pytest.mark.parametrize("failing", [".older-0", "out.json"])
def test_half_a_result_is_never_published(tmp_path, pair, monkeypatch, failing):
    layer, answer = tmp_path / "out.tif", tmp_path / "out.json"
    for path in (layer, answer):
        path.write_text("older")
    replace, failures = Path.replace, []

    def locked(source, target):
        if target.name == failing and "out.json" in f"{source}" and not failures:
            failures.append(source)
            raise PermissionError(13, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(AdrasterError, match=r"out\.json"):
        adraster.change(*pair, layer, json=answer, overwrite=True, method="chronochrome")
    assert layer.read_text() == answer.read_text() == "older"


def test_inputs_are_free_once_the_job_is_over(tmp_path, pair):
    import psutil

    adraster.change(*pair, tmp_path / "out.tif", method="chronochrome")
    if sys.platform == "linux":
        assert not {file.path for file in psutil.Process().open_files()} & set(map(str, pair))
    cubes = [path.with_suffix(".nc") for path in pair]
    for path, cube in zip(pair, cubes, strict=True):
        labelled(read(path)).to_netcdf(cube, engine="h5netcdf")
    adraster.change(*cubes, tmp_path / "cubes.tif", method="chronochrome")
    for path in (*pair, *cubes):
        path.unlink()


@pytest.mark.parametrize(
    ("side", "problem"), [(2_000_000_000, "the limit is"), (900_000, "may take")]
)
def test_an_oversize_scene_is_refused_before_any_work(tmp_path, monkeypatch, side, problem):
    path = tmp_path / "huge.vrt"
    band = '<VRTRasterBand dataType="Byte" band="1"/>'
    path.write_text(f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{band}</VRTDataset>')
    monkeypatch.setattr(fitting, "draw_sample", pytest.fail)
    with pytest.raises(AdrasterError, match=problem):
        adraster.tiles(path, tmp_path / "out.tif")


def test_an_oversize_batch_and_an_ambiguous_number_are_refused(tmp_path):
    table = tmp_path / "jobs.csv"
    table.write_text("image,output\n" + "a.tif,b.tif\n" * (MAX_ROWS + 1))
    with pytest.raises(AdrasterError, match="which is the limit"):
        read_jobs(table, {})
    table.write_text("image;output;min_area\na.tif;b.tif;1.500\na.tif;c.tif;1.5\n")
    first, second = read_jobs(table, {})
    assert "1.500 is ambiguous" in first.problem and not second.problem
    table.write_text("image,output\na.tif,b\0.tif\n")
    with pytest.raises(AdrasterError, match=r"Line 2 .* NUL"):
        read_jobs(table, {})
