"""Finding the engine, and refusing a wrong one. test_qgis_desktop.py has the real set-up."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import qgis_rig as rig
from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import QLockFile
from qgis_rig import QUICK


@pytest.fixture
def engine(project, monkeypatch):
    from adraster_qgis import engine

    monkeypatch.delenv("ADRASTER_PYTHON")
    yield engine
    shutil.rmtree(engine.folder(), ignore_errors=True)


def test_without_an_engine_it_says_what_to_click(engine):
    assert not rig.algorithm("change").canExecute()[0]
    with pytest.raises(QgsProcessingException, match="not set up yet; click Raster > adraster"):
        rig.run("change", QUICK)


def test_an_engine_from_before_an_upgrade_is_not_run(engine):
    engine.own_python().parent.mkdir(parents=True)
    engine.own_python().symlink_to(rig.ENGINE)
    engine.receipt().write_text("the digest of older source")
    with pytest.raises(QgsProcessingException, match="another version of the plugin; click"):
        rig.run("change", QUICK)


def test_the_setting_names_an_interpreter(engine):
    from processing.core.ProcessingConfig import ProcessingConfig

    ProcessingConfig.setSettingValue(engine.SETTING, rig.ENGINE)
    try:
        assert Path(rig.run("change", QUICK)["OUTPUT"]).exists()
    finally:
        ProcessingConfig.setSettingValue(engine.SETTING, "")


@pytest.mark.parametrize(
    ("python", "sentence"),
    [("/no/python", "does not exist"), (sys.executable, "has no adraster"), (rig.AFTER, "Cannot")],
)
def test_a_wrong_interpreter_is_explained(python, sentence, engine, monkeypatch):
    monkeypatch.setenv("ADRASTER_PYTHON", python)
    with pytest.raises(QgsProcessingException, match=sentence):
        rig.run("change", QUICK)


def test_a_named_engine_of_another_version_is_not_run(project, monkeypatch):
    monkeypatch.setattr("adraster_qgis.manifest.VERSION", "999.0")
    with pytest.raises(QgsProcessingException, match=r"the plugin needs 999\.0"):
        rig.run("change", QUICK)


def test_two_set_ups_do_not_run_at_once(engine):
    engine.folder().mkdir()
    lock = QLockFile(str(engine.folder() / "lock"))
    lock.lock()
    with pytest.raises(QgsProcessingException, match="being set up already"):
        rig.run("setup", {})
    lock.unlock()


def test_a_cancelled_set_up_leaves_no_engine_and_no_process(engine):
    class Impatient(rig.Feedback):
        def pushConsoleInfo(self, text):
            if "Installing packages" in self.stages:
                self.cancel()

    for _ in range(2):
        with pytest.raises(QgsProcessingException, match="run the set-up again"):
            rig.run("setup", {}, Impatient())
        assert "not set up yet" in engine.problem()
        assert not rig.processes_naming(engine.folder())


def test_a_failed_set_up_says_why(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path))
    with pytest.raises(QgsProcessingException, match=r"^Installing packages failed.*internet"):
        rig.run("setup", {})
    assert "not set up yet" in engine.problem()


def test_qgis_process_has_the_set_up(archive, tmp_path):
    how = {"env": rig.fresh_profile(tmp_path, archive), "capture_output": True, "text": True}
    del how["env"]["ADRASTER_PYTHON"]
    subprocess.run(["qgis_process", "plugins", "enable", "adraster_qgis"], check=True, **how)
    assert "cuda12" in subprocess.run(["qgis_process", "help", "adraster:setup"], **how).stdout
    words = ["run", "adraster:tiles", "--", f"INPUT={rig.AFTER}", f"OUTPUT={tmp_path}/o.tif"]
    refused = subprocess.run(["qgis_process", *words], **how)
    assert refused.returncode and "adraster:setup" in refused.stderr
