"""A few marked places turn "odd" into "what I am looking for"."""

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from scenes import PLACE, random_pair, read, run, write, write_pair

import adraster
from adraster import AdrasterError
from adraster.pipeline import sampling

# Two kinds of change, as odd as each other, at six places each.
WANTED = [(30, 30 + 40 * n) for n in range(6)]
OTHER = [(130, 30 + 40 * n) for n in range(6)]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    before, after = random_pair(shape=(200, 270))
    for places, step in ((WANTED, [400, 0, -300]), (OTHER, [-400, 300, 0])):
        for row, col in places:
            after[:, row - 5 : row + 5, col - 5 : col + 5] += np.reshape(step, (3, 1, 1))
    before[:, 190:, :20] = np.nan
    return write_pair(tmp_path_factory.mktemp("pair"), (before, after))


def point(row, col):
    return shapely.Point(PLACE["transform"] @ (col + 0.5, row + 0.5))


def marks(path, shapes, verdicts=None, crs=PLACE["crs"], column="verdict"):
    shapes = [point(*shape) if isinstance(shape, tuple) else shape for shape in shapes]
    to = pyproj.Transformer.from_crs(PLACE["crs"], crs, always_xy=True)
    shapes = shapely.transform(shapes, lambda at: np.column_stack(to.transform(*at.T)))
    fields = ([], []) if verdicts is None else ([np.array(verdicts)], [column])
    pyogrio.raw.write(path, shapely.to_wkb(shapes), *fields, geometry_type="Unknown", crs=crs)
    return path


def flagged(images, folder, examples, **options):
    """The share of each kind of place that is flagged, and the flags."""
    verb = adraster.change if len(images) == 2 else adraster.tiles
    flags = folder / "flags.tif"
    verb(*images, folder / "o.tif", examples=examples, flags=flags, overwrite=True, **options)
    found = read(flags) == 1
    return [np.mean([found[at] for at in places]) for places in (WANTED, OTHER)], found


def rows(path):
    meta, _, shapes, columns = pyogrio.raw.read(path)
    return shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


@pytest.mark.parametrize(
    ("shapes", "verdicts"),
    [
        (WANTED[:2] + OTHER[:2], ["Yes", " y", "NO", "n"]),
        (WANTED[:2] + OTHER[:2], [1, 1, 0, 0]),
        (WANTED[:2] + OTHER[:3], [1.0, 1.0, 0.0, 0.0, np.nan]),
        (WANTED[:2] + OTHER[:2], [True, True, False, False]),
        (OTHER[:2] + WANTED[:1], ["false", "False", ""]),
        ([point(*at).buffer(45) for at in WANTED[:1] + OTHER[:1]], ["true", "no"]),
    ],
)
def test_marks_find_more_of_their_kind_and_drop_look_alikes(pair, tmp_path, shapes, verdicts):
    examples = marks(tmp_path / "marks.gpkg", shapes, verdicts, "EPSG:4326", "Verdict")
    assert flagged(pair, tmp_path, examples)[0] == [1, 0]


@pytest.mark.parametrize(("kind", "row"), [(WANTED, 30), (OTHER, 130)])
def test_yes_alone_puts_its_kind_first(pair, tmp_path, kind, row):
    result = adraster.change(*pair, examples=marks(tmp_path / "marks.gpkg", kind[:2]))
    first = adraster.find_places(result).table.peak_y[:6]
    np.testing.assert_allclose(first, point(row, 0).y, atol=60)


@pytest.mark.parametrize("method", ["rbm", "tile-rx", "rx"])
def test_tiles_learn_too(pair, tmp_path, method):
    examples = marks(tmp_path / "marks.gpkg", WANTED[:2] + OTHER[:2], list("yynn"))
    wanted, other = flagged(pair[1:], tmp_path, examples, method=method)[0]
    assert wanted > 0.8 and other == 0


def test_dissimilar_polygons_are_examples_that_say_yes(pair, tmp_path):
    polygons = marks(tmp_path / "a.gpkg", [point(*at).buffer(45) for at in (WANTED[0], (80, 80))])
    shares, found = flagged(pair[1:], tmp_path, None, dissimilar=polygons)
    assert shares[0] == 1 and found[80, 80]
    np.testing.assert_array_equal(flagged(pair[1:], tmp_path, polygons)[1], found)


def test_a_yes_is_always_a_place_a_no_never_is_and_wrong_marks_ruin_nothing(pair, tmp_path):
    shapes = [*WANTED[:4], (80, 100), *OTHER[:4], WANTED[5]]
    examples = marks(tmp_path / "marks.gpkg", shapes, list("yyyyynnnnn"))
    _, found = flagged(pair, tmp_path, examples, min_area=5000, chunk_size=31)
    assert found[80, 100] and found[WANTED[4]] and not found[20:40, 220:240].any()
    assert found[45:].sum() < 60
    np.testing.assert_array_equal(flagged(pair, tmp_path, examples, min_area=5000)[1], found)


def test_marks_are_found_in_a_scene_too_large_to_sample(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_WHOLE_PIXELS", 0)
    monkeypatch.setattr(sampling, "_WINDOWS", 6)
    examples = marks(tmp_path / "marks.gpkg", WANTED[:2] + OTHER[:2], list("yynn"))
    assert flagged(pair, tmp_path, examples)[0] == [1, 0]


def test_what_was_learnt_is_saved(pair, tmp_path):
    examples = marks(tmp_path / "m.gpkg", WANTED[:2] + OTHER[:2], list("yynn"))
    model = tmp_path / "a.adraster"
    learnt = adraster.change(*pair, examples=examples, save_model=model)
    np.testing.assert_array_equal(adraster.change(*pair, model=model, chunk_size=50), learnt)
    assert flagged(pair, tmp_path, None, model=model)[0] == [1, 0]
    with pytest.raises(AdrasterError, match="--examples cannot apply"):
        adraster.change(*pair, model=model, examples=examples)


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_marking_goes_on_in_rounds_in_one_file(pair, tmp_path, suffix):
    path, out = tmp_path / f"regions.{suffix}", tmp_path / "o.tif"
    examples = marks(tmp_path / "first.gpkg", [WANTED[0], WANTED[1], OTHER[0]], list("yyn"))
    for source in (examples, path, path):
        adraster.change(*pair, out, examples=source, regions=path, top=1, overwrite=True)
        _, columns = rows(path)
        assert sorted(filter(None, columns["verdict"])) == ["no", "yes", "yes"]
        assert columns["status"][columns["verdict"] == "no"] == "mark"
    kept = path.read_bytes()
    for options in ({}, {"examples": marks(tmp_path / "few.gpkg", WANTED[:1])}):
        with pytest.raises(AdrasterError, match="verdicts that would be lost"):
            adraster.change(*pair, out, regions=path, overwrite=True, **options)
    with pytest.raises(AdrasterError, match="is an input of this job"):
        adraster.change(*pair, out, examples=examples, regions=examples, overwrite=True)
    assert path.read_bytes() == kept


def test_marks_of_no_use_are_named(pair, tmp_path):
    examples = marks(tmp_path / "marks.gpkg", [WANTED[0], (-50, 9), (195, 5), (9, 900)])
    done = run("change", *pair, "-o", tmp_path / "o.tif", "--examples", examples)
    assert "features 2, 4 lie off the image" in done.stdout
    assert "feature 3 lies on nodata" in done.stdout and "1 yes and 0 no" in done.stdout


@pytest.mark.parametrize(
    ("shapes", "verdicts", "complaint"),
    [
        (WANTED[:3], ["yes", "maybe", "no"], r"feature 2 \('maybe'\)"),
        (WANTED[:2], ["", ""], "marks nothing"),
        ([(-50, 9), (195, 5)], None, "1 lies off the image, and feature 2 lies on nodata"),
    ],
)
def test_useless_files_are_refused(pair, tmp_path, shapes, verdicts, complaint):
    with pytest.raises(AdrasterError, match=complaint):
        adraster.change(*pair, examples=marks(tmp_path / "marks.gpkg", shapes, verdicts))


def test_a_batch_runs_again_when_the_marks_change(pair, tmp_path):
    write(tmp_path / "image.tif", read(pair[1]))
    (tmp_path / "jobs.csv").write_text("image,output,examples,method\nimage.tif,o.tif,m.gpkg,rx\n")
    for shapes, state in ((WANTED[:2], "done"), (None, "skipped"), (OTHER[:1], "done")):
        if shapes:
            (tmp_path / "m.gpkg").unlink(missing_ok=True)
            marks(tmp_path / "m.gpkg", shapes)
        assert state in run("batch", tmp_path / "jobs.csv").stdout
