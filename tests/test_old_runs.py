"""Runs that version 0.1.0 stored, which must open in every later one. They are never made again.

`files` has a method, rule, measure and population from a file, `objects` has a function from a
script, `data` has the `from-data` population, and `precision` ran to a precision. `studies` has
the files that they were made from, apart from the runs, so that no run finds its sources.
"""

import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import discrimlab
from discrimlab.pipeline.study import read_study_file
from tests.studies import assert_same_bits


@pytest.fixture
def old_runs(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("format-1-own-code.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["files", "objects", "data", "precision"])
def test_it_opens_whole_and_summarises(old_runs, cli, name):
    assert ": complete" in cli("status", name, "--verify").out
    plain = xr.open_zarr(old_runs / name / "results.zarr")
    results = discrimlab.open_results(name)
    assert_same_bits(results, plain.isel(replicate=slice(results.sizes["replicate"])))
    summary = discrimlab.summarize(name, by=[])
    assert len(summary) == results.sizes["method"] * (len(results.data_vars) - 1)
    for row in summary.itertuples():
        stored = plain[row.measure].sel({"method": row.method})
        assert row.mean == pytest.approx(np.nanmean(stored.mean("replicate")), rel=1e-12)


@pytest.mark.parametrize(
    ("name", "cell", "methods"),
    [
        ("files", {"shift": 0.5}, ["ldf", "nearest_mean", "halved"]),
        ("objects", None, ["llr", "weighted"]),
        ("data", None, ["ldf"]),
    ],
)
def test_it_replays_from_its_stored_code(old_runs, name, cell, methods):
    if name == "objects" and sys.version_info[:2] != (3, 11):
        pytest.skip("a function from a script is kept as the bytecode of one Python version")
    replayed = discrimlab.replay(name, cell, 7, methods, stored_code=True)
    assert list(replayed["stored"].values) == ["same"] * len(methods)


@pytest.mark.parametrize(("name", "cell"), [("files", {"shift": 0.5}), ("objects", None)])
def test_its_pickle_is_not_loaded_unasked(old_runs, monkeypatch, name, cell):
    monkeypatch.setattr("pickle.loads", lambda _: pytest.fail("the pickle was loaded"))
    with pytest.raises(discrimlab.InputError, match="--stored-code"):
        discrimlab.replay(name, cell, 7)


def test_it_grows_with_its_own_code_and_then_holds_no_pickle(old_runs):
    study = read_study_file(old_runs / "studies/files.toml")
    study["methods"] = study["methods"][2:]  # the built-in ones may have new versions
    before = discrimlab.open_results("files").load()
    shutil.copy("studies/own.py", old_runs)
    grown = discrimlab.run(study, "files", replicates=30, progress=False)
    assert_same_bits(grown.isel(replicate=slice(20)), before)
    assert not list(old_runs.glob("files/**/*.pickle"))
    replayed = discrimlab.replay("files", {"shift": 0.5}, 25, stored_code=True)
    assert list(replayed["stored"].values) == ["same", "same"]
