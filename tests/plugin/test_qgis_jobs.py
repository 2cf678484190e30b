"""The algorithms give what the command line gives, and behave like QGIS's own."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from threading import Timer

import pytest
import qgis_rig as rig
from qgis.core import (
    Qgis,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsVectorLayer,
)
from qgis_rig import AFTER, BEFORE, PAIR, QUICK, QUICK_WORDS, TRUTH, np

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(scope="module")
def quick_result(tmp_path_factory):
    path = tmp_path_factory.mktemp("expected") / "quick.tif"
    rig.command_line("change", BEFORE, AFTER, "-o", path, *QUICK_WORDS)
    return path


def rows(path):
    layer = QgsVectorLayer(str(path))
    return [(each.attributes(), each.geometry().asWkt()) for each in layer.getFeatures()]


@pytest.mark.parametrize("command", ["change", "tiles", "series", "compare"])
def test_the_form_has_every_option_of_the_command_line(command):
    text = subprocess.check_output([rig.ENGINE, "-I", "-m", "adraster", command, "-h"], text=True)
    flags = set(re.findall(r"^  (?:-\w, )?--([\w-]+)", text, re.M)) - {"help", "overwrite"}
    algorithm = rig.algorithm(command)
    parameters = {each.name(): each for each in algorithm.parameterDefinitions()}
    images = {"tiles": {"INPUT"}, "series": {"IMAGES"}}.get(command, set(PAIR))
    assert parameters.keys() - images - {"SELECTED_ONLY"} == {
        flag.upper().replace("-", "_") for flag in flags
    }
    plain = {
        name
        for name, each in parameters.items()
        if not (each.isDestination() or each.flags() & Qgis.ProcessingParameterFlag.Advanced)
    }
    assert plain - {"METHOD", "EXAMPLES", "AOI", "SINCE"} == images
    assert "adraster" not in sys.modules


@pytest.mark.parametrize(("command", "images"), [("change", PAIR), ("tiles", {"INPUT": AFTER})])
def test_defaults_and_all_outputs_equal_the_command_line(command, images, tmp_path):
    scores, flags, regions = (tmp_path / name for name in ("s.tif", "f.tif", "r.gpkg"))
    rig.command_line(
        command, *images.values(), "-o", scores, "--flags", flags, "--regions", regions
    )
    extras = dict.fromkeys(["FLAGS", "REGIONS", "REPORT", "SAVE_MODEL"], "TEMPORARY_OUTPUT")
    feedback = rig.Feedback()
    result = rig.run(command, images | extras, feedback)
    rig.assert_same(result["OUTPUT"], scores)
    rig.assert_same(result["FLAGS"], flags)
    assert rows(result["REGIONS"]) == rows(regions) != []
    assert "<html" in Path(result["REPORT"]).read_text()
    assert "places stand out, covering" in feedback.textLog().splitlines()[0]
    assert {"Fitting", "Scoring"} <= set(feedback.stages)
    assert len(feedback.percents) > 3 and feedback.percents == sorted(feedback.percents)
    rig.assert_same(rig.run(command, images | {"MODEL": result["SAVE_MODEL"]})["OUTPUT"], scores)


def test_compare_equals_the_command_line(tmp_path):
    figures, words = tmp_path / "figures.json", ["--truth", TRUTH, "--bands", "3,4"]
    rig.command_line("compare", BEFORE, AFTER, "-o", tmp_path / "c.html", "--json", figures, *words)
    result = rig.run(
        "compare", PAIR | {"TRUTH": TRUTH, "BANDS": [3, 4], "JSON": "TEMPORARY_OUTPUT"}
    )

    def untimed(path):
        drop = lambda each: {k: v for k, v in each.items() if "seconds" not in k}  # noqa: E731
        return json.loads(Path(path).read_text(), object_hook=drop)

    assert untimed(result["JSON"]) == untimed(figures)
    assert "<html" in Path(result["OUTPUT"]).read_text()


def test_advanced_options_reach_the_engine(tmp_path):
    expected, output = tmp_path / "expected.tif", tmp_path / "-résultat 1 & 'x'.tif"
    rig.command_line(
        "change", BEFORE, AFTER, "-o", expected, *QUICK_WORDS, "--bands", "1,2,4",
        "--after-bands", "3,4", "--bounds", "500500,5197000,503000,5199500", "--trim", "0",
        "--context", "0", "--shift", "1", "--raw", "--mask", TRUTH, "--mask-values", "1",
    )  # fmt: skip
    values = {
        "BANDS": [1, 2, 4], "AFTER_BANDS": [3, 4], "TRIM": 0, "CONTEXT": 0, "SHIFT": 1,
        "BOUNDS": "500500,503000,5197000,5199500 [EPSG:32633]", "RAW": True, "MASK": [TRUTH],
        "MASK_VALUES": "1", "DEVICE": "cpu", "OUTPUT": output,
    }  # fmt: skip
    output.write_text("an earlier result")
    rig.run("change", QUICK | values)
    rig.assert_same(output, expected)


def test_an_extent_in_another_crs_is_transformed():
    result = rig.run("change", QUICK | {"BOUNDS": "15.01,15.03,46.93,46.94 [EPSG:4326]"})
    assert rig.pixels(result["OUTPUT"]).shape == pytest.approx((111, 152), abs=3)


def test_an_error_is_the_engines_sentence(tmp_path):
    feedback = rig.Feedback()
    with pytest.raises(QgsProcessingException, match=r"^--mask-values picks .* too\.$"):
        rig.run("change", QUICK | {"MASK_VALUES": "3", "OUTPUT": tmp_path / "o.tif"}, feedback)
    assert "--mask is 'Areas to leave out" in feedback.textLog()
    assert "Traceback" not in feedback.textLog()
    assert not list(tmp_path.iterdir())


def test_no_variable_of_qgis_leaks_into_the_engine(quick_result, tmp_path, monkeypatch):
    for name in ("proj.db", "libstdc++.so.6", "libz.so.1", "gdal_GTiff.so", "numpy.py"):
        (tmp_path / name).write_text("not what it seems")
    for name in (
        "PROJ_DATA", "PROJ_LIB", "PYTHONHOME", "PYTHONPATH", "PYTHONEXECUTABLE", "GDAL_DATA",
        "GDAL_DRIVER_PATH", "LD_LIBRARY_PATH",
    ):  # fmt: skip
        monkeypatch.setenv(name, str(tmp_path))
    result = rig.run("change", QUICK | {"REGIONS": "TEMPORARY_OUTPUT"})
    monkeypatch.undo()
    rig.assert_same(result["OUTPUT"], quick_result)
    assert QgsVectorLayer(result["REGIONS"]).crs().authid() == "EPSG:32633"


def test_cuda_stays_on_the_library_path(tmp_path, monkeypatch):
    from adraster_qgis.child import clean_environment

    (tmp_path / "libcuda.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{sys.base_prefix}/lib:{tmp_path}")
    assert clean_environment()["LD_LIBRARY_PATH"] == str(tmp_path)


@pytest.fixture(scope="module")
def large_pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    for name, path in PAIR.items():
        rig.gdal.Translate(str(folder / f"{name}.vrt"), path, width=6000, height=6000)
    return {name: folder / f"{name}.vrt" for name in PAIR}


@pytest.mark.parametrize("phase", ["Starting", "Compiling", "Fitting", "Scoring"])
def test_cancelling_leaves_no_process_and_no_file(phase, large_pair, tmp_path, monkeypatch):
    class Impatient(rig.Feedback):
        def pushInfo(self, text):
            if text.startswith(phase):
                self.cancel()

        setProgressText = pushInfo

    feedback, folder = Impatient(), tmp_path / "results"
    folder.mkdir()
    if phase == "Starting":
        Timer(0.2, feedback.cancel).start()
    if phase == "Compiling":
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty"))
    outputs = {"OUTPUT": folder / "o.tif", "REGIONS": folder / "r.gpkg"}
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        rig.run("change", QUICK | large_pair | outputs, feedback)
    assert not list(folder.iterdir())
    assert not rig.processes_naming(sys.modules["adraster_qgis"].__path__[0])


def test_cancelling_ends_a_deaf_child_and_its_children(tmp_path):
    from adraster_qgis import child

    feedback = rig.Feedback()
    script = "trap '' TERM; sh -c 'echo ready; sleep 600; :' \"$0\" & wait"
    with pytest.raises(child.Cancelled):
        child.run(
            ["/bin/sh", "-c", script, tmp_path], {}, feedback, lambda _: feedback.cancel(), id
        )
    time.sleep(0.2)
    assert not rig.processes_naming(tmp_path)


def drawn(layer):
    """Which pixels are painted."""
    block = layer.renderer().block(1, layer.extent(), layer.width(), layer.height())
    return np.frombuffer(bytes(block.data()), "uint8").reshape(layer.height(), -1, 4)[..., 3] > 0


def test_results_load_styled(project):
    outputs = dict.fromkeys(["OUTPUT", "FLAGS", "REGIONS"], "TEMPORARY_OUTPUT")
    layers = rig.load("adraster:change", QUICK | outputs)
    scores, flags, regions = (
        layers[name] for name in ("Change scores", "Places as a mask", "Ranked regions")
    )
    flagged = rig.pixels(flags.source()) == 1
    assert flagged.any() and drawn(scores)[flagged].mean() > 0.7 and (drawn(flags) == flagged).all()
    assert [label for label, _ in scores.renderer().legendSymbologyItems()][:3] == [
        "Ordinary", "As high as the edge of a place",
        "Top 1 in 1,000 of this scene's ordinary ground",
    ]  # fmt: skip
    assert [each.layerType() for each in regions.renderer().symbol().symbolLayers()] == [
        "SimpleLine"
    ]
    assert regions.attributeTableConfig().sortExpression() == '"rank"'
    assert project.layerTreeRoot().layerOrder() == [regions, scores, flags]


def test_the_legend_follows_the_rate_and_the_population():
    values = {"NORMAL": rig.scratch_layer(rig.EAST), "FALSE_ALARM_RATE": 0.02}
    (layer,) = rig.load("adraster:change", QUICK | values | {"OUTPUT": "TEMPORARY_OUTPUT"}).values()
    assert (
        layer.renderer().legendSymbologyItems()[1][0]
        == "Top 1 in 50 of the ground given as ordinary"
    )


def test_a_raw_statistic_claims_no_rarity():
    values = {"RAW": True, "OUTPUT": "TEMPORARY_OUTPUT"}
    (layer,) = rig.load("adraster:change", QUICK | values).values()
    assert not any("1 in" in label for label, _ in layer.renderer().legendSymbologyItems())
    assert drawn(layer).any() and not drawn(layer).all()


def test_in_a_saved_model(tmp_path):
    model, source = QgsProcessingModelAlgorithm("chain"), QgsProcessingModelChildParameterSource
    copy = QgsProcessingModelChildAlgorithm("gdal:translate")
    copy.setChildId("copy")
    copy.addParameterSources("INPUT", [source.fromStaticValue(AFTER)])
    change = QgsProcessingModelChildAlgorithm("adraster:change")
    change.setChildId("change")
    change.addParameterSources("AFTER", [source.fromChildOutput("copy", "OUTPUT")])
    area = QgsProcessingModelChildAlgorithm("native:extenttolayer")
    area.setChildId("area")
    area.addParameterSources("INPUT", [source.fromStaticValue(BEFORE)])
    change.addParameterSources("NORMAL", [source.fromChildOutput("area", "OUTPUT")])
    for name in ("BEFORE", "METHOD"):
        change.addParameterSources(name, [source.fromStaticValue(QUICK[name])])
    output = QgsProcessingModelOutput("scores")
    output.setChildOutputName("OUTPUT")
    change.setModelOutputs({"scores": output})
    for child in (copy, area, change):
        model.addChildAlgorithm(child)
    model.updateDestinationParameters()
    model.toFile(str(tmp_path / "chain.model3"))
    saved = QgsProcessingModelAlgorithm()
    saved.fromFile(str(tmp_path / "chain.model3"))
    (layer,) = rig.load(saved, {"change:scores": "TEMPORARY_OUTPUT"}).values()
    whole = rig.scratch_layer(layer.extent())
    rig.assert_same(layer.source(), rig.run("change", QUICK | {"NORMAL": whole})["OUTPUT"])
    assert "given as ordinary" in layer.renderer().legendSymbologyItems()[-1][0]


def test_qgis_process(archive, quick_result, tmp_path):
    how = {"env": rig.fresh_profile(tmp_path, archive), "cwd": tmp_path, "text": True}
    subprocess.run(["qgis_process", "plugins", "enable", "adraster_qgis"], check=True, **how)
    words = ["qgis_process", "run", "adraster:change", "--", "OUTPUT=o.tif"]
    words += [f"{name}={value}" for name, value in QUICK.items()]
    subprocess.run(words, check=True, **how)
    rig.assert_same(tmp_path / "o.tif", quick_result)
    failed = subprocess.run([*words, "BANDS=9"], capture_output=True, **how)
    assert failed.returncode and "has no band 9" in failed.stderr


def test_the_model_designers_untouched_fields_are_defaults(quick_result):
    from processing.modeler.ModelerParametersDialog import ModelerParametersDialog

    model, source = QgsProcessingModelAlgorithm("one"), QgsProcessingModelChildParameterSource
    algorithm = rig.algorithm("change")
    change = ModelerParametersDialog(algorithm, model).createAlgorithm()
    for name, value in QUICK.items():
        change.addParameterSources(name, [source.fromStaticValue(value)])
    output = QgsProcessingModelOutput("scores")
    output.setChildOutputName("OUTPUT")
    change.setModelOutputs({"scores": output})
    name = f"{model.addChildAlgorithm(change)}:scores"
    model.updateDestinationParameters()
    (layer,) = rig.load(model, {name: "TEMPORARY_OUTPUT"}).values()
    rig.assert_same(layer.source(), quick_result)


def test_on_a_cluster(quick_result):
    from adraster_qgis.child import clean_environment

    script = (
        "import distributed, sys\n"
        "with distributed.LocalCluster(n_workers=1, processes=False, protocol='tcp', "
        "host='127.0.0.1', dashboard_address='127.0.0.1:0') as cluster:\n"
        "    print(cluster.scheduler_address, flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([rig.ENGINE, "-c", script], env=clean_environment(), **pipes) as cluster:
        feedback, address = rig.Feedback(), cluster.stdout.readline().strip()
        result = rig.run("change", QUICK | {"SCHEDULER": address}, feedback)
    assert "local thread" not in feedback.textLog()
    rig.assert_same(result["OUTPUT"], quick_result)
