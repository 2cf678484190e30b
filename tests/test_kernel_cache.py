import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import adraster

SCRIPT = """
import numpy as np
from adraster.kernels import rbf

for features in (2, 26):
    points = np.zeros((features, 100), np.float32)
    points.flags.writeable = features == 2
    assert rbf.rbf_sum(points, np.zeros((3, features)), np.ones(3), 1.0)[0] == 3
print(sum(rbf._sum.stats.cache_misses.values()), sum(rbf._sum.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="The user's cache folder cannot be redirected")
@pytest.mark.parametrize("writable", [True, False])
def test_one_compilation_serves_every_band_count_and_later_runs(tmp_path, writable):
    install, home = tmp_path / "site" / "adraster", tmp_path / "home"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(adraster.__file__).parent, install, ignore=ignore)
    if not writable:
        # A file in the cache folder's place stops root too, which permissions would not.
        (install / "kernels" / "__pycache__").touch()
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    environment.pop("NUMBA_CACHE_DIR", None)

    def compiled_and_loaded():
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, cwd=install.parent, env=environment).split()

    assert compiled_and_loaded() == [b"1", b"0"]
    assert compiled_and_loaded() == [b"0", b"1"]
    assert list((install if writable else home).rglob("rbf._sum*.nbc"))
