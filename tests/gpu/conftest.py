"""Tests that take `gpu` run twice: on a stand-in for CuPy, and on a card where there is one."""

import os
import shutil
import sys

import numpy_as_cupy
import pytest

from adraster.kernels.backend import find_gpu


@pytest.fixture(scope="session")
def lacking():
    """Skips for want of a tool, except in CI, where nothing else would prove the GPU's code."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture
def stand_in(monkeypatch, lacking):
    if not shutil.which("g++"):
        lacking("g++ is needed to run the CUDA source on the host")
    numpy_as_cupy.install(monkeypatch.setitem)
    yield sys.modules["cupy"]
    numpy_as_cupy.forget_gpu()


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    numpy_as_cupy.forget_gpu()
    yield
    numpy_as_cupy.forget_gpu()


@pytest.fixture
def card():
    found = find_gpu()
    if isinstance(found, str):
        # A card that fails its trial is a finding, not an absence.
        failed = "disagreed" in found or "CuPy failed" in found
        (pytest.fail if failed else pytest.skip)(f"needs a card: {found}")
    return found


@pytest.fixture(params=["stand_in", pytest.param("card", marks=pytest.mark.card)])
def gpu(request):
    request.getfixturevalue(request.param)
    found = find_gpu()
    assert not isinstance(found, str), found
    return found
