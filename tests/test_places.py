"""The answer under default settings: whole places, or that nothing stands out."""

import copy
import json
import pickle

import numpy as np
import pyogrio.raw
import pytest
import shapely
from scenes import AFTER, BEFORE, PLACE, TRUTH, labelled, random_pair, read, run, write, write_pair
from scipy import ndimage

import adraster
from adraster.scoring.methods import CHANGE_METHODS, TILES_METHODS


def answer(*images, **options):
    verb = adraster.change if len(images) == 2 else adraster.tiles
    return adraster.find_places(verb(*map(labelled, images), **options))


def disc(shape, row, col, radius):
    rows, cols = np.indices(shape)
    return np.hypot(rows - row, cols - col) < radius


def overlap(outline, mask):
    rows, cols = np.indices(mask.shape) + 0.5
    inside = shapely.contains_xy(outline, cols, rows)
    return (inside & mask).sum() / (inside | mask).sum()


@pytest.mark.parametrize("noise", [5, 60, 300])
@pytest.mark.parametrize("bands", [[3], [0, 1, 2, 3]])
def test_two_noisy_copies_have_no_place_not_even_a_white_roof(noise, bands):
    image = read(BEFORE)[bands, :, :330].astype("f4")
    image[0, 100:106, 100:108] = 9000
    found = answer(*np.random.default_rng(noise).normal(image, noise, (2, *image.shape)))
    assert (found.verdict, len(found), len(found.table)) == ("Nothing stands out.", 0, 0)


def test_a_large_quiet_scene_has_no_place():
    assert not answer(*random_pair(shape=(1700, 1800), bands=(1, 1)))


@pytest.mark.parametrize("method", TILES_METHODS)
def test_plain_ground_has_no_odd_place(method):
    assert not answer(random_pair(shape=(300, 300))[0], method=method)


@pytest.mark.parametrize("method", CHANGE_METHODS)
def test_every_method_gives_a_change_as_one_whole_place(method):
    before, after = random_pair(shape=(160, 160))
    changed = disc((160, 160), 70, 90, 20)
    after[:, changed] = after[:, ::-1, ::-1][:, changed] + [[150], [-150], [100]]
    found = answer(before, after, method=method)
    assert len(found) == 1 and overlap(found.table.geometry[0], changed) > 0.75


@pytest.mark.parametrize("kind", ["flooded", "burnt", "rebuilt"])
def test_a_third_of_the_scene_is_shown_whole_and_scores_high_throughout(kind):
    before, after = (read(path)[..., :330].astype("f4") for path in (BEFORE, AFTER))
    changed = disc(before.shape[1:], 150, 200, 116)
    water = np.random.default_rng(0).normal([[[700]], [[850]], [[600]], [[500]]], 14, after.shape)
    later = {"flooded": water, "burnt": 0.55 * after, "rebuilt": after[::-1, ::-1]}[kind]
    after[:, changed] = later[:, changed]
    result = adraster.change(labelled(before), labelled(after))
    assert overlap(adraster.find_places(result).table.geometry[0], changed) > 0.85
    assert np.median(result.values[changed]) > 3


def test_the_sample_changes_lead_the_list_and_the_town_and_crops_are_spared():
    table = adraster.find_places(adraster.change(BEFORE, AFTER)).table
    truth, _ = ndimage.label(read(TRUTH) == 1)
    cols, rows = ~PLACE["transform"] @ (table.peak_x.values, table.peak_y.values)
    sites = truth[rows.astype(int), cols.astype(int)]
    assert len(set(sites[:7]) - {0}) >= 6 and table.pixels.sum() < 400
    assert table.description[0] == "vegetation lost, brighter"
    assert (table.verdict == "").all() and (np.diff(table.stand_out) <= 0).all()


@pytest.mark.parametrize("side", [1, 2, 3, 20])
def test_a_certain_change_is_a_place_of_its_own_size(side):
    before, after = random_pair(shape=(200, 200))
    after[1, 50 : 50 + side, 70 : 70 + side] += 900
    assert answer(before, after).table.pixels.tolist() == [pytest.approx(side**2, rel=0.25)]


def test_ships_that_all_sailed_are_places():
    before, after = random_pair(shape=(300, 300))
    for row in range(30, 280, 40):
        before[:, row : row + 8, 100:130] += 1200
    assert answer(before, after).table.pixels.tolist() == pytest.approx([240] * 7, rel=0.15)


def test_places_and_flags_do_not_depend_on_the_chunks(tmp_path):
    before, after = random_pair(shape=(150, 170))
    ring = disc((150, 170), 70, 80, 50) & ~disc((150, 170), 70, 80, 35)
    after[0, ring] += 130
    after[1, 140:, :30] -= 200
    before[:, 60:64] = np.nan
    pair, results = write_pair(tmp_path, (before, after)), []
    for size in (16, 37, None):
        flags, options = tmp_path / "flags.tif", {"chunk_size": size, "top": 5, "overwrite": True}
        scores = adraster.change(*pair, tmp_path / "out.tif", flags=flags, **options)
        results.append((adraster.find_places(scores), read(flags)))
    (first, flags), *others = results
    assert (flags == 1).sum() == first.table.pixels[: len(first)].sum() > ring.sum() / 2
    np.testing.assert_array_equal(flags == 255, np.isnan(before[0]))
    for other, own_flags in others:
        assert other.table.equals(first.table)
        np.testing.assert_array_equal(own_flags, flags)


def test_top_adds_marked_candidates_and_min_area_drops_places(tmp_path):
    listed = adraster.find_places(adraster.change(BEFORE, AFTER, top=10))
    assert listed.table.status.tolist() == ["place"] * len(listed) + ["candidate"] * (
        10 - len(listed)
    )
    flags = tmp_path / "flags.tif"
    result = adraster.change(BEFORE, AFTER, tmp_path / "o.tif", min_area=4000, top=1, flags=flags)
    large = adraster.find_places(result)
    assert len(large) == 1 and (read(flags) == 1).sum() * 100 == large.area >= 4000
    assert len(adraster.find_places(adraster.change(BEFORE, AFTER, top=2))) == len(listed)


def test_summary_json_regions_and_batch_give_one_answer(tmp_path):
    files = {"output": "o.tif", "json": "a.json", "regions": "r.gpkg"}
    done = run("change", BEFORE, AFTER, *(f"--{k}={tmp_path / v}" for k, v in files.items()))
    said = json.loads((tmp_path / "a.json").read_text())
    meta, _, _, columns = pyogrio.raw.read(tmp_path / "r.gpkg")
    areas = dict(zip(meta["fields"], columns, strict=True))["area"]
    assert done.stdout.splitlines()[0] == said["verdict"]
    assert (said["places"], said["area"], said["area_unit"]) == (len(areas), areas.sum(), "m2")
    assert said["offset"] == {"rows": 0, "columns": 0} and said["settings"]["method"] == "svm"

    write_pair(tmp_path, random_pair())
    table = f"before,after,output\n{BEFORE},{AFTER},a.tif\nbefore.tif,after.tif,b.tif\n"
    (tmp_path / "jobs.csv").write_text(table)
    for state in ("done", "skipped"):
        _, first, second = run("batch", tmp_path / "jobs.csv").stdout.splitlines()
        assert state in first and said["verdict"] in first and "Nothing stands out." in second


def test_a_saved_model_finds_places_in_another_scene(tmp_path):
    before, after = random_pair(shape=(200, 200))
    answer(before, after, save_model=(model := tmp_path / "m.adraster"))
    assert not answer(before[:, :150], after[:, :150], model=model)
    after[0, 20:150, 20:150] += 300
    assert answer(before, after, model=model).area == pytest.approx(130**2, rel=0.05)


@pytest.mark.parametrize(
    ("earlier", "later", "words"),
    [
        ((300, 500, 350, 3500), (400, 500, 300, 150), "water gained, vegetation lost"),
        ((400, 500, 300, 150), (1500, 1700, 1900, 2200), "water lost, brighter"),
        ((900, 1100, 1300, 1600), (200, 300, 200, 4000), "vegetation gained, darker"),
    ],
)
def test_named_bands_give_plain_words(earlier, later, words):
    images, rng = random_pair(shape=(160, 160), bands=(4, 4)), np.random.default_rng(0)
    for image, values in zip(images, (earlier, later), strict=True):
        image[:, 60:80, 60:80] = rng.normal(np.reshape(values, (4, 1, 1)), 15, (4, 20, 20))
    named = (labelled(a).assign_attrs(long_name=("B02", "B03", "B04", "B08")) for a in images)
    assert adraster.find_places(adraster.change(*named)).table.description[0].startswith(words)
    assert answer(*images).table.description[0] in ("", "brighter", "darker")


def test_a_ship_is_odd_for_its_surroundings_and_a_roof_is_not():
    rng = np.random.default_rng(0)
    image = rng.normal(200, 4, (3, 400, 400))
    roofs = rng.uniform(300, 2000, (40, 20)) * rng.uniform(0.9, 1.1, (3, 40, 20))
    image[:, :, :200] += np.kron(roofs, np.ones((10, 10)))
    ships = [(60, 280), (200, 340), (330, 270)]
    for row, col in ships:
        image[:, row - 18 : row + 18, col - 4 : col + 4] = image[:, row - 18 : row + 18, 50:58]
    leading = answer(image).table.geometry[:3]
    assert sorted(
        np.argmax([g.contains(shapely.Point(c, r)) for r, c in ships]) for g in leading
    ) == [0, 1, 2]
    assert (shapely.area(leading) < 1200).all()


def test_only_a_result_as_it_was_returned_has_places(tmp_path):
    result = adraster.tiles(write(tmp_path / "a.tif", random_pair()[0]), method="rx")
    assert adraster.find_places(copy.deepcopy(result.compute())).__geo_interface__["features"] == []
    for other in (result[:50], result + 1, pickle.loads(pickle.dumps(result)), None):
        with pytest.raises(adraster.AdrasterError, match="as it was returned"):
            adraster.find_places(other)


def test_what_is_flagged_beside_a_cloud_does_not_hang_on_the_seed():
    before, after = random_pair(shape=(2400, 2400), bands=(2, 2))
    cloud = disc(before.shape[1:], 900, 1500, 80)
    after[:, cloud] += 1500
    for seed in range(3):
        options = {"method": "chronochrome", "seed": seed, "shift": 0}
        flagged = adraster.change(labelled(before), labelled(after), **options).values >= 3
        assert flagged[cloud].all() and flagged[~cloud].mean() == pytest.approx(0.001, rel=0.25)
