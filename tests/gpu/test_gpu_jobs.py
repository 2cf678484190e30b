"""Whole jobs under each --device, and what users are told. These need the full install."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import numpy_as_cupy
import pytest
from distributed import Client
from scenes import random_pair, read, run, write_pair

import adraster
from adraster import AdrasterError
from adraster.detectors import tile_detectors
from adraster.info import describe_machine
from adraster.jobs import run_job
from adraster.kernels import backend
from adraster.kernels.gpu import card
from adraster.options import make_options
from adraster.pipeline.progress import silent
from adraster.pipeline.workers import device
from adraster.pipeline.workers.choice import open_workers


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    images = [image.astype(np.uint16) for image in random_pair(shape=(131, 157))]
    images[0][:, :9, :20] = 0
    images[1][0, 60:66, 70:76] += 400
    return write_pair(tmp_path_factory.mktemp("pair"), images, nodata=0)


@pytest.fixture(scope="module")
def on_cpu(pair):
    """A saved model and its scores."""
    model = pair[0].with_name("cpu.adraster")
    return model, job(pair, device="cpu", save_model=model)[0]


@pytest.fixture
def large(monkeypatch):
    """Every job counts as large enough to gain."""
    monkeypatch.setattr(device, "_START_SECONDS", 1e-12)


def job(images, **given):
    command, output = ("tiles", "change")[len(images) - 1], images[0].with_name("scores.tif")
    options = make_options(command, {"chunk_size": 50, "overwrite": True} | given)
    with open_workers() as workers:
        job = run_job(images, output, options, workers, silent)
    return read(output), " ".join(job.summary())


def launches():
    """The kernels run from now on, which leaves out the trial block."""
    backend.find_gpu()
    numpy_as_cupy.usage.launches.clear()
    return numpy_as_cupy.usage.launches


def assert_same(found, expected):
    # The scale is steep between close calibration samples, so it magnifies rounding.
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert np.nanmedian(np.abs(found - expected)) < 1e-5


def test_a_model_from_the_cpu_scores_the_same_on_the_gpu(gpu, pair, on_cpu):
    scores, line = job(pair, device="gpu", model=on_cpu[0])
    assert f"on the GPU {gpu.name} (" in line
    assert_same(scores, on_cpu[1])


def test_a_whole_job_runs_on_the_gpu_and_its_model_on_the_cpu(stand_in, pair, on_cpu, tmp_path):
    counts = launches()
    scores, _ = job(pair, device="gpu", save_model=tmp_path / "gpu.adraster")
    assert counts["kernel_matrix"] and counts["svm_scores"] >= 12
    assert np.nanmedian(np.abs(scores - on_cpu[1])) < 0.02
    assert np.nanmedian(scores[60:66, 70:76]) > 2
    assert_same(job(pair, device="cpu", model=tmp_path / "gpu.adraster")[0], scores)


def test_tiles_are_fitted_and_scored_on_the_gpu(gpu, pair, tmp_path, monkeypatch):
    monkeypatch.setattr(tile_detectors, "_UPDATES", 60)
    image, model = pair[1:], tmp_path / "tiles.adraster"
    scores, line = job(image, device="gpu", save_model=model)
    assert f"on the GPU {gpu.name} (" in line and np.nanmedian(scores[61:65, 71:75]) > 2
    assert_same(job(image, device="cpu", model=model)[0], scores)


def test_auto_scores_tiles_on_the_gpu(stand_in, large, pair):
    counts = launches()
    assert "on the GPU" in job(pair[1:])[1] and set(counts) == {"rbm_layer"}


def test_a_lazy_result_keeps_its_device(stand_in, pair, on_cpu):
    counts = launches()
    lazy = adraster.change(*pair, model=on_cpu[0], device="gpu")
    assert not counts
    assert_same(lazy.values, on_cpu[1])
    assert counts["svm_scores"]


def test_auto_scores_a_large_job_on_the_gpu_with_the_cpus_model(stand_in, large, pair, on_cpu):
    counts = launches()
    scores, line = job(pair)
    assert "on the GPU Stand-in (" in line and set(counts) == {"svm_scores"}
    assert_same(scores, on_cpu[1])


def test_auto_leaves_a_small_job_alone(stand_in, pair, on_cpu):
    assert "on the CPU (" in job(pair, model=on_cpu[0])[1]
    assert not numpy_as_cupy.usage.launches


def test_a_method_without_a_gpu_form_says_so(stand_in, pair):
    assert "CPU, as hyperbolic has no GPU form" in job(pair, device="gpu", method="hyperbolic")[1]


def fail(error):
    def function(*_):
        raise error

    return function


def miscompiled(*arguments, _source=card.cuda_source, **macros):
    return _source(*arguments, **macros).replace("= total[p]", "= total[p] * 1.001f")


FAULTS = {
    "CuPy is not installed": lambda put, _: put.setitem(sys.modules, "cupy", None),
    "no NVIDIA driver": lambda put, cupy: put.setattr(cupy.cuda.runtime, "driverGetVersion", int),
    "shows no card": lambda put, cupy: put.setattr(
        cupy.cuda.runtime, "getDeviceCount", fail(numpy_as_cupy.CUDARuntimeError(100))
    ),
    "1 GiB free": lambda put, cupy: put.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (9, 99)),
    "OSError: no libnvrtc": lambda put, cupy: put.setattr(
        cupy, "RawKernel", fail(OSError("no libnvrtc.\nSearched everywhere."))
    ),
    "disagreed with the CPU": lambda put, _: put.setattr(card, "cuda_source", miscompiled),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_gpu_is_explained_and_never_used(
    stand_in, monkeypatch, large, pair, on_cpu, cause
):
    FAULTS[cause](monkeypatch, stand_in)
    with pytest.raises(AdrasterError, match=f"^No GPU is usable, .*{cause}.* --device cpu.$"):
        job(pair, device="gpu")
    assert cause in describe_machine()[-1]
    scores, line = job(pair, model=on_cpu[0])
    assert "on the CPU (" in line
    np.testing.assert_array_equal(scores, on_cpu[1])


def test_running_out_of_device_memory_is_one_sentence(stand_in, monkeypatch, pair, on_cpu):
    launches()
    with monkeypatch.context() as patch, pytest.raises(AdrasterError, match="ran out of memory"):
        patch.setattr(stand_in, "empty", fail(numpy_as_cupy.OutOfMemoryError()))
        job(pair, device="gpu", model=on_cpu[0])
    assert_same(job(pair, device="gpu", model=on_cpu[0])[0], on_cpu[1])


def test_the_benchmark_measures_every_target(stand_in):
    path = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
    rows = list(runpy.run_path(str(path))["measure"](backend.find_gpu(), None, scale=1e-4))
    assert len(rows) == 5 and all(value > 0 for _, value, _ in rows)


def test_info_names_the_card(gpu):
    assert describe_machine()[-1].startswith(f"GPU: {gpu.name}, ")


def test_the_command_line_without_a_card(pair, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run("change", *pair, "-o", tmp_path / "out.tif", "--device", "gpu")
    assert result.returncode and result.stderr.startswith("Error: No GPU is usable, because")
    assert result.stderr.count("\n") == 1 and not list(tmp_path.iterdir())


def test_each_worker_uses_the_gpu_that_it_sees(stand_in, monkeypatch, large, pair, on_cpu):
    def equip():
        import numpy_as_cupy

        numpy_as_cupy.install()

    def scored():
        import numpy_as_cupy

        counts = numpy_as_cupy.usage.launches
        return counts.pop("svm_scores", 0)

    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    layout = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(**layout, dashboard_address=None) as client:
        first, second = client.nthreads()
        client.run(equip, workers=[first])
        scores, line = job(pair, model=on_cpu[0], chunk_size=16)
        assert "GPU Stand-in of each worker that has one" in line
        assert client.run(scored)[first] > 1
        assert_same(scores, on_cpu[1])
        with pytest.raises(AdrasterError, match="No GPU is usable"):
            job(pair, model=on_cpu[0], device="gpu", chunk_size=16)

        client.run(equip, workers=[second])
        scores, line = job(pair, device="gpu")
        assert "on the GPU Stand-in (" in line and sum(client.run(scored).values()) >= 12
        assert_same(scores, on_cpu[1])


def test_the_command_for_a_gpu_host_loads_little():
    code = (
        "import sys, benchmarks.gpu, conftest, test_gpu_svm, test_gpu_rbm\n"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    here = Path(__file__).parent
    prologue = f"import sys; sys.path[:0] = {[str(here), str(here.parent.parent)]}\n"
    loaded = set(subprocess.check_output([sys.executable, "-c", prologue + code]).decode().split())
    assert "numba" in loaded
    assert not loaded & {
        "rasterio",
        "dask",
        "xarray",
        "hypothesis",
        "click",
        "threadpoolctl",
        "cupy",
    }
