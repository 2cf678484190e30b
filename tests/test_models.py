"""Saved models: the round trip, and refusals."""

import json
import zipfile
from dataclasses import fields

import numpy as np
import pytest
from scenes import AFTER, BEFORE, TRUTH, labelled, random_pair, run, write_pair

import adraster
from adraster.scoring import model_file


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "pair.adraster"
    return path, adraster.change(BEFORE, AFTER, save_model=path).values


def test_a_model_gives_the_scores_of_its_fit_also_on_a_part(saved):
    path, fitted = saved
    np.testing.assert_array_equal(adraster.change(BEFORE, AFTER, model=path), fitted)
    part = adraster.change(
        BEFORE, AFTER, model=path, bounds=(500_000, 5_198_000, 502_000, 5_200_000)
    )
    np.testing.assert_array_equal(part[:170, :170], fitted[:170, :170])
    assert "the model was calibrated on" in part.attrs["adraster_population"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"bands": [1, 2, 3]}, r"4 bands \(blue, green, red, nir\).*3 bands \(blue, green, red\)"),
        ({"bands": [3, 2, 1, 4]}, "same order"),
        ({"method": "hyperbolic"}, "--method cannot apply"),
        ({"normal": TRUTH}, "--normal cannot apply"),
    ],
)
def test_a_model_that_does_not_fit_the_job_is_refused(saved, options, complaint):
    with pytest.raises(adraster.AdrasterError, match=complaint):
        adraster.change(BEFORE, AFTER, model=saved[0], **options)


def test_a_model_of_the_other_command_is_refused(saved):
    with pytest.raises(adraster.AdrasterError, match="model for `change`"):
        adraster.tiles(BEFORE, model=saved[0])


def test_a_model_is_never_overwritten_by_its_own_job(saved):
    with pytest.raises(adraster.AdrasterError, match="input"):
        adraster.change(BEFORE, AFTER, model=saved[0], save_model=saved[0], overwrite=True)


def test_unnamed_bands_may_be_picked_at_other_positions(tmp_path):
    before, after = random_pair()
    fitted = adraster.change(labelled(before), labelled(after), save_model=tmp_path / "m.adraster")
    stacks = write_pair(tmp_path, [image[[2, 0, 1, 2]] for image in (before, after)])
    applied = adraster.change(*stacks, model=tmp_path / "m.adraster", bands="2-4")
    np.testing.assert_array_equal(applied, fitted)


def test_bad_files_are_refused(saved, tmp_path):
    def refused(complaint):
        with pytest.raises(adraster.AdrasterError, match=complaint):
            model_file.load_model(tmp_path / "bad.npz")

    refused("Cannot read")
    (tmp_path / "bad.npz").write_bytes(saved[0].read_bytes()[:-200])
    refused("damaged")
    np.savez(tmp_path / "bad.npz", header=np.array([print], object))
    refused("damaged")
    np.savez(tmp_path / "bad.npz", header=json.dumps({"format": 99, "version": "9.0"}))
    refused("newer format")
    with zipfile.ZipFile(tmp_path / "bad.npz", "w") as archive:
        archive.writestr("header.npy", b"")
        archive.infolist()[0].file_size = model_file.MAX_BYTES + 1
    refused("over the limit")


def test_a_default_value_counts_as_given(tmp_path):
    path = tmp_path / "other.adraster"
    adraster.change(BEFORE, AFTER, method="chronochrome", context=3, seed=1, save_model=path)
    for option in ({"method": "svm"}, {"context": 12}, {"seed": 0}):
        with pytest.raises(adraster.AdrasterError, match="cannot apply"):
            adraster.change(BEFORE, AFTER, model=path, **option)
    done = run(
        "change", BEFORE, AFTER, "-o", tmp_path / "o.tif", "--model", path, "--method", "svm"
    )
    assert "--method cannot apply" in done.stderr
    agreeing = adraster.change(BEFORE, AFTER, model=path, method="chronochrome")
    assert agreeing.attrs["adraster_method"] == "chronochrome"


def test_the_format_lists_every_field_and_a_file_must_hold_them_all(saved, tmp_path):
    for kind, keys in model_file.KINDS.values():
        assert len(keys.split()) == len(fields(kind))
    with np.load(saved[0]) as archive:
        header = json.loads(archive["header"].item())
        del header["model"]["significant_bits"]
        np.savez(tmp_path / "bad.npz", **dict(archive) | {"header": json.dumps(header)})
    with pytest.raises(adraster.AdrasterError, match="damaged"):
        model_file.load_model(tmp_path / "bad.npz")
