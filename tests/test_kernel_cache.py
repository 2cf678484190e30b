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


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="redirects the user's cache")


@pytest.fixture
def install(tmp_path):
    folder = tmp_path / "site" / "adraster"
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(adraster.__file__).parent, folder, ignore=ignore)


def compiled_and_loaded(install, cache):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=install.parent, env=environment
    )
    assert not list(install.rglob("*.nb?"))
    return tuple(map(int, printed.split()))


def test_one_compilation_serves_later_runs_until_any_kernel_file_is_edited(install, tmp_path):
    assert compiled_and_loaded(install, tmp_path / "cache") == (1, 0)
    assert compiled_and_loaded(install, tmp_path / "cache") == (0, 1)
    with (install / "kernels" / "lanes.py").open("a") as inlined:
        inlined.write("# edited\n")
    assert compiled_and_loaded(install, tmp_path / "cache") == (1, 0)


def test_kernels_run_where_no_cache_can_be_written(install, tmp_path):
    # A file in the folder's place stops root too, which permissions would not.
    (tmp_path / "cache").touch()
    assert compiled_and_loaded(install, tmp_path / "cache") == (1, 0)
