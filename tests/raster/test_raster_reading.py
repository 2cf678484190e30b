"""Tasks, caches, clusters and remote files."""

import logging
import pickle
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
import rasterio
import rasterio.shutil
from distributed import Client
from scenes import open_scene

import adraster
from adraster.errors import AdrasterError
from adraster.jobs import run_job
from adraster.options import make_options
from adraster.pipeline.workers.choice import open_workers
from adraster.raster.dataarrays import open_image
from adraster.raster.gdal import cache, files, handles
from adraster.raster.grid import Box

TILES = {"tiled": True, "blockxsize": 256, "blockysize": 256}


@pytest.fixture
def large():
    return np.random.default_rng(0).integers(1, 999, (2, 1200, 1500), dtype="uint16")


@pytest.fixture
def decoded(monkeypatch):
    """Counts how often each block is decoded, under a cache far smaller than `large`."""
    counts, decode = Counter(), files.FileReader._decode

    def counting(reader, cell):
        counts[cell] += 1
        return decode(reader, cell)

    monkeypatch.setattr(files.FileReader, "_decode", counting)
    monkeypatch.setattr(cache, "WAITING_BYTES", 2_800_000)
    monkeypatch.setattr(cache, "SPENT_BYTES", 800_000)
    monkeypatch.setattr(files, "BLOCKS", cache.BlockCache())
    return counts


@pytest.mark.parametrize("layout", [TILES, {}])
@pytest.mark.parametrize("shift", [0, 100])
def test_chunks_with_margins_decode_each_block_once(save, large, decoded, layout, shift):
    scene = open_scene([save("a.tif", large, **layout)], bands=[[1, 2]], nodata=[0])
    rows, cols = (256, 256) if layout else (128, 1500)
    for _, box in Box(0, 0, 1200 - shift, 1500 - shift).cells(rows, cols):
        scene.read(box.moved(shift, shift).grown(6))
    assert set(decoded.values()) == {1}


@pytest.mark.parametrize("disk_bytes", [0, 900_000, 1 << 30])
def test_threads_agree_when_blocks_wait_on_disk(save, large, decoded, monkeypatch, disk_bytes):
    monkeypatch.setattr(files, "HUGE_BLOCK_BYTES", 1000)
    monkeypatch.setattr(cache, "DISK_BYTES", disk_bytes)
    scene = open_scene([save("a.tif", large, **TILES)], nodata=[0])
    boxes = [box for _, box in scene.grid.box.cells(300, 200)]
    with ThreadPoolExecutor(4) as pool:
        for box, patch in zip(boxes, pool.map(scene.read, boxes), strict=True):
            assert (patch.images[0] == large[:, *box.slices]).all()
    assert (max(decoded.values()) == 1) == (disk_bytes > large.nbytes)


@pytest.mark.parametrize(
    ("bands", "width", "layout", "expected"),
    [
        (4, 11_000, TILES, (512, 512)),
        (4, 11_000, {"tiled": True, "blockxsize": 1024, "blockysize": 1024}, (1024, 1024)),
        (4, 11_000, {}, (64, 11_000)),
        (200, 11_000, TILES, (128, 256)),
        (13, 100_000, {}, (16, 50_000)),
    ],
)
def test_chunks_follow_the_blocks_within_memory(tmp_path, bands, width, layout, expected):
    path = str(tmp_path / "a.tif")
    shape = {"count": bands, "height": 2000, "width": width, "dtype": "uint16", "nodata": 0}
    handles.open_dataset(path, "w", sparse_ok=True, compress="deflate", **shape, **layout).close()
    scene = open_scene([path, path], bands=[range(1, bands + 1)] * 2)
    assert scene.chunk_shape() == expected and scene.chunk_shape(99) == (99, 99)
    assert expected[1] <= scene.panel_width(expected[1]) <= width


def test_map_is_one_small_task_that_leaves_its_arguments_alone(save, pixels):
    scene = open_scene([save("a.tif", pixels)])
    argument = [(len, "looks like a task")]
    task = scene.map(lambda patch, own: own, Box(0, 0, 9, 9), argument)
    assert len(task.dask) == 1 and task.compute() is argument
    assert len(pickle.dumps(scene.map(id, Box(0, 0, 9, 9)))) < 5000
    later = dask.delayed(abs)(-3)
    assert scene.map(lambda p, n: p.valid.sum() * n, Box(-2, -2, 2, 2), later).compute() == 12


def test_a_replaced_file_is_never_read_stale(save, read, pixels):
    path = save("a.tif", pixels)
    before = open_scene([path], nodata=[0])
    assert (read(path).images[0] == pixels).all()
    save("b.tif", pixels + 1, compress="deflate").replace(path)
    assert (read(path).images[0] == pixels + 1).all()
    files.BLOCKS.clear()
    with pytest.raises(AdrasterError, match="no longer the file"):
        before.read(before.grid.box)


def test_handles_do_not_pile_up(save, read, pixels, monkeypatch, tmp_path):
    monkeypatch.setattr(handles, "MAX_IDLE_HANDLES", 4)
    handles.HANDLES.close()
    for n in range(12):
        read(save(f"{n}.tif", pixels))
    assert sum(Path(file.path).parent == tmp_path for file in psutil.Process().open_files()) <= 4


def test_a_signed_url_is_read_afresh_and_its_secret_shows_nowhere(save, large, served, caplog):
    caplog.set_level(logging.DEBUG)
    path, url = save("a.tif", large, **TILES), f"http://{served}/a.tif?sig=hunter2"
    for offset in (0, 1):
        save("a.tif", large + offset, **TILES)
        scene = open_scene([url])
        assert (scene.read(Box(0, 0, 9, 9)).images[0] == large[:, :9, :9] + offset).all()
    assert scene.images[0].name == f"http://{served}/a.tif" and scene.files == ()
    image = open_image(url)
    shown = [
        repr(scene),
        repr(scene.map(id, scene.grid.box).dask),
        repr(image),
        str(image.encoding),
    ]

    path.write_bytes(b"not a raster")
    files.BLOCKS.clear()
    attempts = [lambda: scene.read(scene.grid.box)]
    names = (
        url,
        Path(url),
        f"/vsicurl/{url}",
        url.replace("//", "//me:hunter2@"),
        url[:-1] + "2&x=1",
    )
    attempts += [lambda name=name: open_scene([name]) for name in names]
    attempts += [lambda: open_scene([save("b.tif", large)], masks=[url])]
    for attempt in attempts:
        with pytest.raises(AdrasterError, match=r"a\.tif") as caught:
            attempt()
        shown += traceback.format_exception(caught.value, limit=0)
    assert "hunter2" not in "".join([*shown, caplog.text])


def test_credentials_stay_home_for_a_local_file(save, pixels, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    assert b"hunter2" not in pickle.dumps(open_scene([save("a.tif", pixels)]))


def test_on_a_cluster(save, pixels, served, monkeypatch, tmp_path):
    path, box = save("a.tif", pixels), Box(10, 10, 50, 60)
    with Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as client:
        # The worker has started, so it has neither this folder nor these settings.
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "DUMMYKEY")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        with rasterio.Env(AWS_S3_ENDPOINT=served, AWS_HTTPS="NO", AWS_VIRTUAL_HOSTING="FALSE"):
            remote = open_scene(["a.tif", "s3://bucket/a.tif"])
        persisted = open_scene([path, open_image(path, chunks=32).persist()])
        gain = client.scatter(2, hash=False)
        for scene in (remote, persisted):
            task = scene.map(lambda patch, gain: gain * patch.images[1], box, gain)
            assert (client.compute(task).result() == 2 * pixels[:, *box.slices]).all()

        unseen = open_scene([path])
        path.unlink()
        with pytest.raises(AdrasterError, match=r"a\.tif cannot be seen"):
            unseen.map(id, box).compute()


@pytest.mark.parametrize("kind", ["member of a VRT", "ETag", "no ETag", "mask"])
def test_an_input_that_is_replaced_under_a_job_gives_no_layer(save, large, served, tmp_path, kind):
    path, options = save("a.tif", large[:1], **TILES), {"method": "rx", "chunk_size": 256}
    rasterio.shutil.copy(path, tmp_path / "a.vrt", driver="VRT")
    url = f"http://{served}/a.tif?sig=hunter2"
    source = {"ETag": f"{url}&etag", "no ETag": url, "member of a VRT": tmp_path / "a.vrt"}.get(
        kind
    )
    if kind == "mask":
        source, options = (
            save("b.tif", large),
            options | {"mask": tmp_path / "a.vrt", "mask_values": 500},
        )
    lazy = adraster.tiles(source, **options)

    def replace_once(stage, done):
        if stage == "Scoring" and not done:
            save("new.tif", large[1:], **TILES).replace(path)

    with open_workers() as workers, pytest.raises(AdrasterError, match=r"a\.tif is no longer"):
        run_job(
            [source], tmp_path / "out.tif", make_options("tiles", options), workers, replace_once
        )
    assert not (tmp_path / "out.tif").exists()
    with pytest.raises(AdrasterError, match="no longer"):
        lazy.compute()
