"""Lasting changes are found whole and dated, and what passes is not."""

import json
import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import products
import pyogrio.raw
import pytest
import shapely
import xarray as xr
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import PLACE, random_pair, read, run, write
from scipy.ndimage import shift
from scipy.sparse.csgraph import connected_components

import adraster
from adraster import AdrasterError
from adraster.kernels.runs import connected_in_time
from adraster.raster.gdal.files import FileReader

SITE, TWICE, LATE = (np.s_[..., t : t + 12, t + 9 : t + 23] for t in (5, 30, 78))


def day(n):
    return date(2024, 1, 1) + timedelta(10 * n)


def number(n):
    return int(f"{day(n):%Y%m%d}")


def quiet(count=20, shape=(96, 120), seed=0):
    """(dates, 3, h, w): one ground through strong seasons."""
    rng, ground = np.random.default_rng(seed), random_pair(seed, shape, noise=0)[0] - 1000
    mixes = [np.eye(3) + 0.2 * np.sin(n / 3 + np.arange(9).reshape(3, 3)) for n in range(count)]
    dates = [np.tensordot(mix, ground, 1) + 1000 + 300 * np.sin(n) for n, mix in enumerate(mixes)]
    return rng.normal(dates, 12).astype("float32")


def cube(pixels):
    days = np.array([day(n) for n in range(len(pixels))], "datetime64[ns]")
    return xr.DataArray(pixels, {"time": days}, ("time", "band", "y", "x"))


def files(folder, pixels):
    return [write(folder / f"site_{day(n)}.tif", p, nodata=np.nan) for n, p in enumerate(pixels)]


@pytest.fixture(scope="module")
def pixels():
    pixels = quiet()
    pixels[8:, 0][SITE] += 400
    pixels[5:12, 1][TWICE] -= 400
    pixels[[6, 9, 10, 14]] += 900 * np.isin(np.arange(96), range(55, 67))[:, None]
    pixels[-2:, 2][LATE] += 600
    pixels[[2, 11], :, :, :40] = np.nan
    pixels[16] = np.random.default_rng(1).normal(5000, 300, pixels[16].shape)
    return pixels


@pytest.fixture(scope="module")
def result(pixels):
    return adraster.series(cube(pixels))


def test_changes_are_dated_and_clouds_are_not_places(result):
    found, onset = adraster.find_places(result), result.onset.values
    rows = found.table.astype({"first_changed": str, "last_ordinary": str})
    told = sorted(zip(rows.first_changed, rows.last_ordinary, rows.status, strict=True))
    assert told == [
        (str(day(first)), str(day(last)), status)
        for first, last, status in [
            (5, 4, "place"),
            (8, 7, "place"),
            (12, 11, "place"),
            (18, 17, "provisional"),
        ]
    ]
    assert (onset[SITE] == number(8)).all() and (onset[TWICE] == number(5)).all()
    assert np.count_nonzero(onset) < 1.5 * 2 * onset[SITE].size
    assert "3 places" in found.verdict and "1 change is too recent" in found.verdict
    assert f"no likeness to the other dates: {day(16)}" in result.attrs["adraster_notes"]
    assert result.values[SITE].min() > 3 and shapely.is_valid(rows.geometry).all()


@pytest.mark.parametrize("seed", range(3))
def test_nothing_stands_out_on_quiet_ground(seed):
    scores = adraster.series(cube(quiet(seed=seed)))
    assert adraster.find_places(scores).verdict == "Nothing stands out."
    assert np.mean(scores.values >= 2) == pytest.approx(0.01, rel=0.2)


def test_a_third_of_the_scene_may_change():
    pixels = quiet()
    pixels[10:, :, :, :40] = np.random.default_rng(0).normal(300, 20, pixels[10:, :, :, :40].shape)
    onset = adraster.series(cube(pixels)).onset.values
    assert np.mean(onset[:, :40] == number(10)) > 0.95 and not onset[:, 44:].any()


def test_five_dates_are_enough():
    pixels = quiet(5)
    pixels[2:, 0][SITE] += 600
    monthly = cube(pixels).assign_coords(time=np.array([day(3 * n) for n in range(5)], "M8[ns]"))
    assert (adraster.series(monthly).onset.values[SITE] == number(6)).all()
    with pytest.raises(AdrasterError, match="this has 4"):
        adraster.series(cube(pixels[:4]))


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("form", ["files", "pattern", "tiles", "dask", "zarr", "chunks", "cluster"])
def test_the_form_of_the_input_changes_nothing(pixels, result, tmp_path, form):
    paths, source, options = files(tmp_path, pixels), cube(pixels), {}
    if form == "files":
        source = paths[::-1]
    elif form in ("pattern", "cluster"):
        source = tmp_path / "*.tif"
    elif form == "tiles":
        east = PLACE["transform"] * PLACE["transform"].translation(70, 0)
        write(paths[7], pixels[7, ..., :70], nodata=np.nan)
        source = [
            *paths,
            write(
                tmp_path / f"east_{day(7)}.tif", pixels[7, ..., 70:], transform=east, nodata=np.nan
            ),
        ]
    elif form == "dask":
        source = source.chunk(time=3, x=50)
    elif form == "zarr":
        source.chunk(time=8, y=40).to_dataset("band").rename({0: "a", 1: "b", 2: "c"}).to_zarr(
            tmp_path / "c.zarr"
        )
        source = tmp_path / "c.zarr"
    else:
        options = {"chunk_size": 17}
    if form == "cluster":
        with Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
            found = adraster.series(source, chunk_size=64).compute()
    else:
        found = adraster.series(source, **options)
    np.testing.assert_allclose(found.values, result.values, atol=0.01)
    np.testing.assert_array_equal(found.onset.values, result.onset.values)
    for column in ("pixels", "stand_out", "first_changed"):
        assert (
            adraster.find_places(found)
            .table[column]
            .equals(adraster.find_places(result).table[column])
        )


def test_dates_that_lie_off_are_moved():
    pixels = quiet(shape=(200, 200))
    pixels[10:] = shift(pixels[10:], (0, 0, 2, -3), order=0, mode="nearest")
    scores = adraster.series(cube(pixels))
    assert not scores.onset.values.any() and "10 of the dates were moved" in scores.adraster_notes


def test_the_command_writes_every_output(pixels, result, tmp_path):
    names = {
        "output": "s.tif",
        "onset": "o.tif",
        "flags": "f.tif",
        "regions": "r.gpkg",
        "json": "a.json",
        "report": "r.html",
    }
    done = run(
        "series", *files(tmp_path, pixels), *(f"--{k}={tmp_path / v}" for k, v in names.items())
    )
    assert done.stdout.startswith("3 places stand out"), done.stderr
    onset = read(tmp_path / "o.tif")
    assert onset.dtype == "int32" and (onset == result.onset.values).all()
    assert (read(tmp_path / "f.tif") == (onset > 0)).all()
    meta = pyogrio.raw.read(tmp_path / "r.gpkg")[0]
    assert (
        dict(zip(meta["fields"], meta["dtypes"], strict=True))["first_changed"] == "datetime64[D]"
    )
    answer = json.loads((tmp_path / "a.json").read_text())
    assert (answer["new"], answer["places"], answer["provisional"]) == (True, 3, 1)
    assert answer["changes"][3]["confirmed"] is None and list(answer["skipped"]) == [str(day(16))]
    page = (tmp_path / "r.html").read_text("utf-8")
    assert page.count("<polyline") == 4 and f'alt="{day(8)}, region' in page


def test_since_reports_what_is_new_and_reads_a_bounded_history(tmp_path, monkeypatch):
    pixels = quiet(70, (40, 50))
    pixels[45:, 0][SITE] += 400
    pixels[62:, 1, 25:35, 30:40] += 400
    paths, opened, decode = files(tmp_path, pixels), [], FileReader._decode
    monkeypatch.setattr(
        FileReader, "_decode", lambda s, box: opened.append(s.location.file) or decode(s, box)
    )
    onset = adraster.series(paths, since=day(60)).onset.values
    assert set(np.unique(onset)) == {0, number(62)} and set(opened) & set(paths) == set(paths[20:])
    verdict = adraster.find_places(adraster.series(paths, since=str(day(66)))).verdict
    assert verdict == f"Since {day(66)}, nothing stands out."
    verdict = adraster.find_places(adraster.series(paths, since=day(75))).verdict
    assert verdict == f"No usable date since {day(75)}; the last is {day(69)}."


@pytest.mark.parametrize(
    ("name", "problem"), [("new.tif", "has no date"), ("20240101_20240601.tif", "may be of")]
)
def test_an_image_without_one_date_is_refused_by_name(tmp_path, name, problem):
    paths = files(tmp_path, quiet(5))
    with pytest.raises(AdrasterError, match=f"{name} {problem}"):
        adraster.series([*paths, shutil.copy(paths[0], tmp_path / name)])


def test_items_bring_their_dates_and_their_clouds(tmp_path):
    pixels = np.concatenate([quiet(9), quiet(9, seed=1)[:, :1]], axis=1).astype("uint16") + 1000
    pixels[4:, 3][SITE] += 900
    items = [products.item(tmp_path / f"item{n}", own, str(day(n))) for n, own in enumerate(pixels)]
    scores = adraster.series(items)
    assert (scores.onset.values[SITE] == number(4)).all() and scores[products.CLOUD].isnull().all()
    assert adraster.find_places(scores).table.bands[0].startswith("nir +")


def test_examples_rank_what_is_like_them():
    pixels, corners = quiet(), [(top, left) for top in (10, 40, 70) for left in (15, 80)]
    for top, left in corners:
        pixels[9:, left // 80, top : top + 6, left : left + 6] += 250 if left == 15 else 500
    marks = {"verdict": ["yes", "no"], "geometry": shapely.points([(18, 13), (83, 13)])}
    table = adraster.find_places(adraster.series(cube(pixels), examples=pd.DataFrame(marks))).table
    assert (table.peak_x[:3] < 30).all() and list(table.verdict[table.status == "mark"]) == ["no"]


def test_a_rate_gives_a_plain_threshold(tmp_path):
    flags = tmp_path / "flags.tif"
    scores = adraster.series(cube(quiet()), tmp_path / "s.tif", false_alarm_rate=0.01, flags=flags)
    assert (read(flags) == (scores.values >= 2)).all()
    assert np.mean((scores.onset.values > 0) != read(flags)) < 0.001


@settings(deadline=None, derandomize=True, max_examples=200)
@given(st.lists(st.tuples(*(st.integers(0, n) for n in (4, 9, 4, 6, 2))), min_size=1, max_size=25))
def test_runs_belong_together_if_they_touch_in_space_and_time(drawn):
    row, start, length, first, days = np.array(sorted(drawn), np.int32).T
    end, last = start + length + 1, first + days
    touch = (np.abs(row - row[:, None]) < 2) & (start <= end[:, None]) & (first <= last[:, None])
    expected = connected_components(touch & touch.T)[1]
    found = connected_in_time(np.column_stack([row, start, end]), np.column_stack([first, last]))
    np.testing.assert_array_equal(found, expected)
