"""The command on a folder or pattern of files, in one process and on a cluster."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clusters import local_cluster
from report_runs import birds, run  # noqa: F401

from widemargin import load
from widemargin._prepare import fitting, trial_fits
from widemargin._tables.reader import read_table


@pytest.fixture
def folder(run):  # noqa: F811
    """birds.csv again, in files of uneven length, format and column order, one of them empty."""
    table = pd.read_csv("birds.csv")
    Path("parts").mkdir()
    table[:50].to_parquet("parts/part1.parquet")
    table[:0].to_parquet("parts/part2.parquet")
    table[50:57][table.columns[::-1]].rename(columns=str.upper).to_csv("parts/part3.csv", index=False, sep=";")
    table[57:].to_csv("parts/part10.csv.gz", index=False)
    Path("parts/_SUCCESS").touch()
    return run


@pytest.fixture(scope="module")
def scheduler():
    with local_cluster() as cluster:
        yield f"--scheduler {cluster.scheduler_address}"


@pytest.mark.parametrize("source", ["parts", "parts/part*"])
def test_many_files_are_one_table(folder, source):
    whole, table = read_table("birds.csv"), read_table(source)
    pd.testing.assert_frame_equal(table.frame, whole.frame)
    assert (np.diff(table.lines) > 0).all() and "Read 4 files" in table.notes[0]
    folder(f"train {source} --target kind -o m.wm")
    assert folder(f"predict m.wm {source}").out == folder("predict m.wm birds.csv").out
    (voter, *_) = folder(f"explain m.wm new.csv --data {source} --json").facts["explanations"][0]["training_rows"]
    assert float(voter["cells"]["mass"]) == table.frame["mass"][table.lines.searchsorted(voter["row"])]


def test_a_column_is_typed_by_all_the_files(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z\n,1,1\n")
    (tmp_path / "b.csv").write_text("x,y,z\n2.5,high,2\n")
    assert read_table(tmp_path).kinds == {"x": "number", "y": "text", "z": "number"}


def test_one_file_resolves_anothers_ambiguity_and_a_bad_cell_names_its_file(tmp_path):
    (tmp_path / "a.csv").write_text("day,x\n" + '01/03/2020,"1,125"\n' * 30)
    (tmp_path / "b.csv").write_text('x,day\n"2,5",13/03/2020\n')
    (tmp_path / "c.csv").touch()
    assert read_table(tmp_path).frame.iloc[0].tolist() == [pd.Timestamp(2020, 3, 1), 1.125]
    (tmp_path / "c.csv").write_text("day,x\n14/03/2020,ERR\n")
    with pytest.raises(ValueError, match=r"'ERR' on line 2 of .*c\.csv"):
        read_table(tmp_path)


def test_a_first_file_without_rows_changes_no_header(folder):
    birds(9, 2)[:0].to_csv("parts/part0.csv", index=False)
    folder("train parts --target kind -o m.wm")
    assert folder("predict m.wm parts --scores").out == folder("predict m.wm birds.csv --scores").out


def test_mistakes_name_the_file(folder):
    assert "No file matches" in folder("train parts/*.tsv --target kind -o m.wm", status=1).err
    assert "overwrite an input" in folder("train parts --target kind -o parts/part3.csv", status=1).err
    birds(9, 2).drop(columns="wing").to_csv("parts/part4.csv", index=False)
    assert "part4.csv lacks the column 'wing'" in folder("train parts --target kind -o m.wm", status=1).err


@pytest.mark.parametrize(
    "flags", ["--target mass --model low-rank --rank 6 --set epsilon=0.5", "--target coast --model linear"]
)
def test_a_cluster_trains_the_same_model(folder, scheduler, flags):
    here = folder(f"train parts {flags} --set tol=1e-7 -o here.wm --json").facts
    there = folder(f"train parts {flags} --set tol=1e-7 -o there.wm --json {scheduler}").facts
    assert there["certificate"]["optimal"] and there["columns"] == here["columns"]
    assert there["certificate"]["primal"] == pytest.approx(here["certificate"]["primal"], rel=1e-6)
    assert there["score"] == pytest.approx(here["score"], abs=1e-4)
    assert load("there.wm").rows.tolist() == load("here.wm").rows.tolist()
    assert folder(f"predict there.wm parts {scheduler}").out == folder("predict there.wm parts").out
    assert "predicted" in folder("explain there.wm new.csv --data parts").out
    folder("report there.wm parts")
    assert "No training row has a vote" not in Path("there.html").read_text()


def test_only_a_sample_of_a_clusters_rows_is_gathered(folder, scheduler, monkeypatch):
    from widemargin._cluster.rows import RemoteRows

    gather, sizes = RemoteRows.gather, []
    monkeypatch.setattr(RemoteRows, "gather", lambda rows: sizes.append(rows.shape[0]) or gather(rows))
    monkeypatch.setattr(fitting, "MOST_GATHERED", 40)
    monkeypatch.setattr("widemargin._prepare.model._MOST_FINGERPRINTED", 40)
    pd.read_csv("birds.csv").rename_axis("count").to_csv("counted.csv")
    facts = folder(f"train counted.csv --target mass --rank 5 --holdout 0 -o m.wm --json {scheduler}").facts
    assert (facts["estimator"], facts["rows"], max(sizes)) == ("LowRankSVR", 120, 40)
    assert facts["columns"][0]["role"] == "ignored"


def test_a_clusters_refusals(folder, scheduler):
    assert "--model low-rank" in folder(f"train parts --target kind --model svm -o m.wm {scheduler}", status=1).err
    assert "one of them" in folder(f"train parts --target kind --workers 1 -o m.wm {scheduler}", status=1).err
    Path("parts/part4.csv").write_text("kind,wing,bill,coast,mass\ngull,1,2,east,3\ntern,1,2\ngull,1,2,east,3\n")
    error = folder(f"train parts --target kind -o m.wm {scheduler}", status=1).err
    assert "part4.csv: line 3 has only 3" in error and len(error.splitlines()) == 1


def test_workers_of_its_own_tune_an_exact_model(folder):
    pytest.importorskip("distributed", reason="the dask extra is not installed")
    # Dask's default, which the settings of this module's cluster replace while it is up.
    with pytest.importorskip("dask").config.set({"distributed.worker.multiprocessing-method": "spawn"}):
        here, there = (
            json.loads(folder(f"train parts --target kind --model svm --tune -o m.wm --json {more}").out)["tuning"]
            for more in ("", "--workers 1")
        )
    assert there["cv_results"] == here["cv_results"]


@pytest.mark.filterwarnings("always:Exact training")
def test_a_long_exact_fit_is_announced(folder, monkeypatch):
    monkeypatch.setattr(trial_fits, "FEWEST_ROWS", 100)
    assert "hours" not in folder("train birds.csv --target kind -o m.wm").err
    monkeypatch.setattr(trial_fits, "_PASSES", 1e9)
    assert folder("train birds.csv --target kind -o m.wm").err.count("--model low-rank") == 1
    assert "hours" not in folder("train birds.csv --target kind --model low-rank -o m.wm").err


def test_the_manuals_lines_run(run, scheduler):  # noqa: F811
    """On this module's cluster, in place of the one that each line names."""
    table = birds(30, 0).assign(churn=np.arange(30) % 3 == 0)
    for folder, name in (("parts", "first"), ("logs", "2026-01")):
        Path(folder).mkdir()
        table.to_parquet(f"{folder}/{name}.parquet")
    page = (Path(__file__).parents[2] / "docs/scale.md").read_text("utf-8")
    for line in re.findall(r"^\$ widemargin (.*)$", page, re.MULTILINE):
        run(re.sub(r"--(workers|scheduler) \S+", scheduler, line.replace("'", "")))
    assert len(pd.read_parquet("predictions.parquet")) == 30
