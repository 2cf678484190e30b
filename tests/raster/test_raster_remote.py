"""A job on a distant server asks for little, tries again, and can be ended."""

import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import rasterio
from scenes import command_line, open_scene, random_pair, write_pair

import adraster
from adraster import AdrasterError

QUICK = {"method": "chronochrome"}


@pytest.fixture
def pair(tmp_path):
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512}
    return write_pair(tmp_path, random_pair(shape=(1500, 1500), bands=(1, 1)), **layout)


def addresses(served, pair, query=""):
    return [f"http://{served}/public/{path.name}{query}" for path in pair]


def test_each_block_is_fetched_once_and_few_sidecars_are_asked_for(served, pair, tmp_path):
    found = adraster.change(*addresses(served, pair), tmp_path / "out.tif", **QUICK)
    assert found.equals(adraster.change(*pair, **QUICK))
    log = (tmp_path / "requests.log").read_text()
    assert sum(map(int, re.findall(r"GET 206 (\d+)", log))) < 1.25 * 2 * pair[0].stat().st_size
    assert log.count(" 404 ") == 4


def test_a_mask_in_a_sidecar_counts(served, pair):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(pair[0], "r+") as file:
        file.write_mask(np.arange(1500 * 1500).reshape(1500, 1500) % 1500 >= 100)
    scene = open_scene(addresses(served, pair)[:1])
    assert scene.read(scene.grid.box).valid.sum() == 1500 * 1400


def test_a_response_that_is_cut_short_is_asked_for_again(served, pair):
    found = adraster.change(*addresses(served, pair, "?cut_once"), **QUICK)
    assert found.equals(adraster.change(*pair, **QUICK))


@pytest.mark.parametrize(
    ("fault", "told"), [("cut", "206, but .* cut short"), ("deny", "status 403")]
)
def test_a_lasting_failure_names_the_file_and_the_status(served, pair, fault, told):
    with pytest.raises(AdrasterError, match=rf"\.tif \(HTTP.*{told}"):
        adraster.change(*addresses(served, pair, f"?{fault}"), **QUICK)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("stall", ["stall_blocks", "stall_all"])
def test_ctrl_c_ends_a_job_while_the_server_stalls(served, pair, tmp_path, stall):
    words = command_line(
        "change", *addresses(served, pair, f"?{stall}"), "-o", tmp_path / "out.tif"
    )
    log = tmp_path / "requests.log"
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as job:
        while job.poll() is None and not (log.exists() and "stalled" in log.read_text()):
            time.sleep(0.05)
        job.send_signal(signal.SIGINT)
        # Far less than the minute after which a stall is an error.
        assert job.communicate(timeout=15)[1].strip() == "Aborted!"
    assert not list(tmp_path.glob("*out.tif*"))
