"""Jobs on real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import shapely
from distributed import Client
from rasterio.io import MemoryFile
from scenes import AFTER, BEFORE, command_line, labelled, random_pair, read, run, write_pair

import adraster
from adraster.pipeline.workers import cluster as cluster_module
from adraster.raster.outputs.vectors import write_polygons


class Processes:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.file = folder, stack, folder / "scheduler.json"
        self.scheduler = self.start(
            "scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"
        )
        for _ in range(600):
            if self.file.exists() and self.file.read_text().endswith("}"):
                break
            time.sleep(0.1)
        self.address = json.loads(self.file.read_text())["address"]

    def start(self, *words, env=None):
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", self.file]
        command = [sys.executable, "-m", "dask", *words, *shared]
        process = subprocess.Popen(
            command, cwd=self.folder, env=os.environ | (env or {}), stderr=subprocess.DEVNULL
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def workers(self, count, env=None):
        words = "worker", "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0"
        started = [self.start(*words, env=env) for _ in range(count)]
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=60)
        return started


@contextmanager
def started(folder):
    with ExitStack() as stack:
        yield Processes(folder, stack)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("elsewhere")) as processes:
        processes.workers(2)
        yield processes


@pytest.fixture
def own_cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("elsewhere")) as processes:
        yield processes


@contextmanager
def scoring(address, output):
    """A job of many chunks that has just finished its first."""
    words = "--scheduler", address, "--chunk-size", 32, "--progress-lines"
    command = command_line("change", BEFORE, AFTER, "-o", output, *words)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        next(line for line in job.stdout if "Scoring" in line and json.loads(line)["done"] > 0)
        yield job


def test_relative_paths_and_a_scheduler_file_give_the_local_result(cluster, tmp_path):
    write_pair(tmp_path, random_pair())
    words = "before.tif", "after.tif", "-o", "out.tif", "--regions", "r.gpkg", "--chunk-size", 50
    done = run("change", *words, "--scheduler", cluster.file, cwd=tmp_path)
    assert "2 threads of the cluster" in done.stdout, done.stderr
    local = adraster.change(tmp_path / "before.tif", tmp_path / "after.tif")
    np.testing.assert_array_equal(read(tmp_path / "out.tif"), local)


def test_python_uses_the_active_client_and_sends_the_model_once(cluster, tmp_path):
    images = [labelled(image) for image in random_pair()]
    local = adraster.change(*images).values
    with Client(cluster.address) as client:
        held = [image.chunk(y=40, x=70).persist() for image in images]
        np.testing.assert_array_equal(adraster.change(*held), local)
        client.get_task_stream()
        since = time.time()
        result = adraster.change(*held, tmp_path / "out.tif", chunk_size=32)
        names = [str(task["key"]).split("-")[0] for task in client.get_task_stream(start=since)]
        np.testing.assert_array_equal(result, local)
    assert names.count("score_and_find") == 12
    assert names.count("shared") == 1


def test_a_batch_of_both_commands(cluster, tmp_path):
    before, after = write_pair(tmp_path, random_pair())
    (tmp_path / "jobs.csv").write_text(
        "before,after,image,output\nbefore.tif,after.tif,,a.tif\n,,after.tif,b.tif\n"
    )
    done = run("batch", tmp_path / "jobs.csv", "--scheduler", cluster.address)
    assert done.returncode == 0, done.stdout
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), adraster.change(before, after))
    np.testing.assert_array_equal(read(tmp_path / "b.tif"), adraster.tiles(after))


def test_an_input_that_workers_cannot_see_is_named(cluster, tmp_path):
    with (
        MemoryFile(AFTER.read_bytes(), filename="only_here.tif") as memory,
        pytest.raises(adraster.AdrasterError, match=r"only_here\.tif"),
    ):
        adraster.change(BEFORE, memory.name, tmp_path / "out.tif", scheduler=cluster.address)


def test_a_killed_worker_costs_nothing_but_time_and_a_lost_scheduler_is_an_error(
    own_cluster, tmp_path
):
    first, _ = own_cluster.workers(2)
    with scoring(own_cluster.address, tmp_path / "out.tif") as job:
        first.kill()
        job.communicate(timeout=120)
    np.testing.assert_array_equal(read(tmp_path / "out.tif"), adraster.change(BEFORE, AFTER))

    with scoring(own_cluster.address, tmp_path / "lost.tif") as job:
        own_cluster.scheduler.kill()
        _, errors = job.communicate(timeout=60)
    assert errors.startswith("Error: Lost the scheduler")
    assert [path.name for path in tmp_path.iterdir()] == ["out.tif"]

    done = run(
        "change", BEFORE, AFTER, "-o", tmp_path / "x.tif", "--scheduler", own_cluster.address
    )
    assert done.stderr.startswith("Error: No dask scheduler answers")


def test_clusters_that_cannot_do_the_work_are_refused(own_cluster, tmp_path, monkeypatch):
    def attempt(complaint):
        with pytest.raises(adraster.AdrasterError, match=complaint):
            adraster.change(BEFORE, AFTER, tmp_path / "out.tif", scheduler=own_cluster.address)

    with monkeypatch.context() as patch:
        patch.setattr(cluster_module, "_WORKER_SECONDS", 1)
        attempt("no workers")
    (shadow := tmp_path / "shadow" / "adraster").mkdir(parents=True)
    (shadow / "__init__.py").write_text("raise ImportError")
    own_cluster.workers(1, {"PYTHONPATH": str(shadow.parent), "PYTHONDONTWRITEBYTECODE": "1"})
    attempt(r"worker tcp://127\.0\.0\.1:\d+ lacks adraster")
    (shadow / "__init__.py").write_text("")
    (shadow / "_version.py").write_text("__version__ = '0.0.1'")
    attempt(r"has adraster 0\.0\.1")


def test_examples_on_a_cluster(cluster, tmp_path):
    before, after = random_pair()
    after[0, 20:30, 20:30] += 400
    pair, examples = write_pair(tmp_path, (before, after)), tmp_path / "marks.gpkg"
    write_polygons(
        examples, shapely.to_wkb([shapely.box(500_220, 5_199_720, 500_280, 5_199_780)]), {}, None
    )
    found = [
        adraster.find_places(adraster.change(*pair, examples=examples, scheduler=address)).table
        for address in (None, cluster.address)
    ]
    assert found[0].verdict.tolist() == ["yes"] and found[0].equals(found[1])
