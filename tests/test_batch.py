import numpy as np
import pytest
from scenes import random_pair, read, run, write, write_pair

import adraster
from adraster.batch.runner import run_batch
from adraster.batch.table import read_jobs
from adraster.pipeline.progress import silent
from adraster.pipeline.workers.choice import open_workers

HEADER = "before,after,output"


@pytest.fixture
def folder(tmp_path):
    write_pair(tmp_path, random_pair())
    write(tmp_path / "été 2.tif", random_pair(noise=0.3)[1])
    return tmp_path


def states(folder, *lines, **shared):
    (folder / "jobs.csv").write_text("\n".join(lines), "utf-8")
    rows = read_jobs(str(folder / "jobs.csv"), shared)
    with open_workers() as workers:
        return [outcome.state for outcome in run_batch(rows, workers, silent)]


def test_one_bad_job_does_not_stop_the_rest(folder):
    (folder / "jobs.csv").write_text(
        "before,after,image,output,regions\n"
        "before.tif,gone.tif,,a.tif\n"
        "before.tif,after.tif,,out/b.tif,out/b.gpkg\n"
        ",,after.tif,c.tif\n"
        "before.tif,,,d.tif\n"
    )
    done = run("batch", folder / "jobs.csv", "--context", 3)
    assert done.returncode == 1
    table = [line.split()[:3] for line in done.stdout.splitlines()[1:]]
    assert [state for _, _, state in table] == ["failed", "done", "done", "failed"]
    assert "gone.tif" in done.stdout
    assert "2 of 4 jobs failed" in done.stderr
    alone = adraster.change(folder / "before.tif", folder / "after.tif", context=3)
    np.testing.assert_array_equal(read(folder / "out/b.tif"), alone)
    assert (folder / "out/b.gpkg").exists()


def test_a_rerun_redoes_only_what_changed(folder):
    lines = f"{HEADER},flags", "before.tif,after.tif,a.tif,f.tif", "before.tif,été 2.tif,b.tif"
    assert states(folder, *lines) == ["done", "done"]
    assert states(folder, *lines, chunk_size="64") == ["skipped", "skipped"]
    write(folder / "été 2.tif", random_pair(noise=0.4)[1])
    assert states(folder, *lines) == ["skipped", "done"]
    (folder / "f.tif").unlink()
    assert states(folder, *lines) == ["done", "skipped"]
    assert states(folder, *lines, method="hyperbolic") == ["done", "done"]


def test_a_shared_model_is_applied_and_its_change_noticed(folder):
    pair, model = (folder / "before.tif", folder / "after.tif"), folder / "m.adraster"
    lines = HEADER, "before.tif,été 2.tif,a.tif"
    for seed in (0, 1):
        adraster.change(*pair, save_model=model, seed=seed, overwrite=True)
        assert states(folder, *lines, model=str(model)) == ["done"]
    expected = adraster.change(pair[0], folder / "été 2.tif", model=model)
    np.testing.assert_array_equal(read(folder / "a.tif"), expected)


def test_files_that_no_batch_wrote_need_overwrite(folder):
    assert states(folder, HEADER, "before.tif,after.tif,a.tif") == ["done"]
    precious = write(folder / "mine.tif", np.ones((4, 4), "uint8")).read_bytes()
    lines = f"{HEADER},flags", "before.tif,after.tif,a.tif,mine.tif"
    assert states(folder, *lines) == ["failed"]
    assert (folder / "mine.tif").read_bytes() == precious
    assert states(folder, *lines, overwrite=True) == ["done"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "before,after,output,false_alarm_rate\nin/a.tif,été 2.tif,o.tif,0.01",
        "sep=;\r\nBefore;After;Output;False alarm rate;\r\nin\\a.tif;été 2.tif;o.tif;0,01;"
        "\r\n;;;;\r\n",
        "My jobs\t\t\n\noutput\tnote\t before \tafter\t--false-alarm-rate\n"
        'o.tif\t"a\nb"\tin/a.tif \tété 2.tif\t1E-02\n',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text, encoding):
    (tmp_path / "jobs.csv").write_bytes(text.encode(encoding))
    (row,) = read_jobs(str(tmp_path / "jobs.csv"), {})
    assert row.sources == [str(tmp_path / "in/a.tif"), str(tmp_path / "été 2.tif")]
    assert row.output == str(tmp_path / "o.tif")
    assert float(row.options["false_alarm_rate"]) == 0.01


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ([HEADER, "before.tif,after.tif,a.tif", "after.tif,before.tif,./a.tif"], "Lines 2 and 3"),
        ([HEADER, "before.tif,after.tif,a.tif", "x.tif,y.tif,after.tif"], "which line 2 reads"),
        ([HEADER, "before.tif,after.tif,a,b.tif"], "more cells"),
        ([f"{HEADER},contxt", "before.tif,after.tif,a.tif,3"], "rename it to context"),
        (["before.tif,after.tif,a.tif"], "no header"),
        ([HEADER], "no jobs"),
    ],
)
def test_a_faulty_table_is_refused_before_anything_starts(folder, lines, complaint):
    with pytest.raises(adraster.AdrasterError, match=complaint):
        states(folder, *lines)
    assert not (folder / "a.tif").exists()
