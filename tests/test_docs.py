"""The manual's commands run as they stand, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import products
import pyogrio.raw
import pytest
import rasterio
import shapely
from scenes import AFTER, BEFORE, PLACE, SAMPLE, read

ROOT = SAMPLE.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="the commands are for bash")


def blocks(page, language, holding=""):
    text = (ROOT / "docs" / page).read_text("utf-8")
    found = [b for b in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL) if holding in b]
    assert found
    return "\n".join(found)


def execute(folder, *command):
    shutil.copytree(SAMPLE, folder / "sample_data", dirs_exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_bash
@pytest.mark.parametrize("page", ["tutorial.md", "reports.md", "clusters.md"])
def test_commands_on_the_sample(tmp_path, page):
    script = blocks(page, "sh", "sample_data")
    execute(tmp_path, "bash", "-ec", script)
    named = set(re.findall(r"[\w/]+\.(?:tif|gpkg|html|adraster)\b", script))
    assert all((tmp_path / name).exists() for name in named)


@needs_bash
def test_the_sentinel_2_recipe_finds_the_change_and_not_the_cloud(tmp_path):
    for month, path, day in (("may", BEFORE, "20240503"), ("june", AFTER, "20240612")):
        bands = read(path)[[0, 0, 1, 2, 2, 3, 3, 3, 3, 3, 2, 1]]
        if month == "june":
            bands[:, *products.CLOUD] = 9000
        products.safe(tmp_path, bands, day).rename(tmp_path / f"{month}.SAFE")
    shutil.make_archive(tmp_path / "june", "zip", tmp_path, "june.SAFE")
    district = shapely.box(*rasterio.transform.array_bounds(384, 384, PLACE["transform"]))
    shapes, place = shapely.to_wkb([district]), {"geometry_type": "Polygon", "crs": PLACE["crs"]}
    pyogrio.raw.write(tmp_path / "district.gpkg", shapes, [], [], **place)
    execute(tmp_path, "bash", "-ec", blocks("tutorial.md", "sh", "SAFE"))
    assert np.isnan(read(tmp_path / "sites.tif")[products.CLOUD]).all()
    first = shapely.from_wkb(pyogrio.raw.read(tmp_path / "sites.gpkg")[2][0]).centroid
    row, col = rasterio.transform.rowcol(PLACE["transform"], first.x, first.y)
    assert read(SAMPLE / "truth.tif")[row, col] == 1


def test_the_python_page(tmp_path):
    printed = execute(tmp_path, sys.executable, "-c", blocks("python.md", "python"))
    assert float(printed.split()[0]) > 0.99


def test_the_rbm_example(tmp_path):
    check = "\nprint(errors.mean() / rbm.error(ordinary, cycles=10).mean())"
    assert float(execute(tmp_path, sys.executable, "-c", blocks("tiles.md", "python") + check)) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert "://" in target or linked.exists(), target
        if anchor and "://" not in target:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
