"""From a fresh profile and the ZIP, through the real set-up, to a map on the screen."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import qgis_rig as rig


def path_without_uv(folder):
    """Few users have uv, so the set-up should fetch it."""
    folder.mkdir()
    for entry in map(Path, os.environ["PATH"].split(os.pathsep)):
        for program in entry.glob("*"):
            if program.name != "uv" and not (folder / program.name).is_symlink():
                (folder / program.name).symlink_to(program)
    return str(folder)


def visit(script, archive, folder, environment):
    """What a script saw in the desktop."""
    for file in (archive, rig.BEFORE, rig.AFTER):
        shutil.copy(file, folder)
    here = Path(__file__).parent
    environment = {name: value for name, value in environment.items() if name != "QT_QPA_PLATFORM"}
    environment["PYTHONPATH"] = os.pathsep.join([environment.get("PYTHONPATH", ""), str(here)])
    screen = ["timeout", "400", "xvfb-run", "-a", "-s", "-screen 0 1600x800x24 -nolisten tcp"]
    qgis = [shutil.which("qgis"), "--nologo", "--noversioncheck", "--profiles-path", folder]
    subprocess.run(
        [*screen, *qgis, "--code", here / script], env=environment, cwd=folder, check=True
    )
    seen = json.loads((folder / "seen.json").read_text())
    assert "error" not in seen, seen["error"]
    return seen


def test_review(archive, tmp_path):
    environment = rig.fresh_profile(tmp_path)
    seen = visit("review_tour.py", archive, tmp_path, environment)
    assert seen["at first"][0] == [] and seen["at first"][1].startswith("Place 1 of")
    assert all(seen["zoomed"]) and seen["flickers"]
    marks, title = seen["marked"]
    assert marks == [["mark", "yes"], ["place", "no"], ["place", "yes"], ["place", "yes"]]
    assert title.startswith("Place 4 of")
    marks, answer = seen["next round"]
    assert marks == [["mark", "no"]] + [["place", "yes"]] * 3 and "places stand out" in answer
    assert seen["is new"] and seen["unmarked"] and seen["missed"] == ["yes"]
    assert seen["without regions"].startswith("Run a job")

    marks, title = visit("review_tour.py", archive, tmp_path, environment)["at first"]
    assert marks == seen["marked"][0] and title.startswith("Place 4 of")


def test_first_use(archive, tmp_path):
    environment = rig.fresh_profile(tmp_path) | {"PATH": path_without_uv(tmp_path / "bin")}
    del environment["ADRASTER_PYTHON"]
    seen = visit("desktop_tour.py", archive, tmp_path, environment)
    assert set(list(seen["layers"])[:2]) == {"Ranked regions", "Change scores"}
    assert "Top 1 in 1,000 of this scene's ordinary ground" in seen["legend"]
    assert seen["unloaded"]
    engine, expected = tmp_path / "profiles/default/adraster", tmp_path / "expected.tif"
    python = engine / "environment/bin/python"
    rig.command_line("change", rig.BEFORE, rig.AFTER, "-o", expected, python=python)
    rig.assert_same(seen["layers"]["Change scores"], expected)
    assert seen["batch"]["batch0"] == seen["batch"]["batch1"] == "singlebandpseudocolor"
    rig.assert_same(tmp_path / "batch0.tif", tmp_path / "batch1.tif")

    # As after an upgrade, and this time without a desktop.
    (engine / "installed").write_text("the digest of older source")
    how = {"env": environment | {"QT_QPA_PLATFORM": "offscreen"}, "cwd": tmp_path}
    pair = [f"{name}={path}" for name, path in rig.PAIR.items()]
    change = ["qgis_process", "run", "adraster:change", "--", *pair, "OUTPUT=again.tif"]
    subprocess.run(["qgis_process", "plugins", "enable", "adraster_qgis"], **how)
    assert b"another version" in subprocess.run(change, capture_output=True, **how).stderr
    subprocess.run(["qgis_process", "run", "adraster:setup"], check=True, **how)
    subprocess.run(change, check=True, **how)
    rig.assert_same(tmp_path / "again.tif", expected)
