"""Looking ahead to a run, and back at one of its replicates."""

import io
import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import discrimlab
from tests.runs import FIRST, run, write_toml
from tests.studies import small_study

pytestmark = pytest.mark.usefixtures("in_process")


def test_plan_foresees_the_size_failures_and_error_of_a_run(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("discrimlab.pipeline.forecast._FEWEST_REPLICATES", 4000)  # however busy
    study = small_study(replicates=20_000, measures=["coefficients", "actual_error"])
    write_toml(tmp_path / "study.toml", study)
    expected = json.loads(cli("plan", "study.toml", "--json").out)
    assert list(tmp_path.iterdir()) == [tmp_path / "study.toml"]
    results = run(study, tmp_path / "run")
    assert (expected["cells"], expected["fits"]) == (4, results["status"].size)
    assert expected["files"] == len(list(tmp_path.rglob("c.*")))
    size = sum(path.stat().st_size for path in tmp_path.rglob("*"))
    assert expected["disk_bytes"] == pytest.approx(size, rel=0.05)
    assert expected["core_hours"] > 0
    summary = discrimlab.summarize(results).query("measure == 'actual_error'").groupby("method")
    for method, rows in summary:
        assert expected["failed"][method] == pytest.approx(rows["failed"].mean() / 20_000, abs=0.02)
        assert expected["largest_mcse"][method] == pytest.approx(rows["mcse"].max(), rel=0.2)


def test_plan_reckons_with_a_precision_and_with_cells_that_it_does_not_try(tmp_path, cli):
    factors = {"distance": np.linspace(1, 2, 60).tolist(), "training_size": [30, 40]}
    precision = {"measure": "actual_error", "mcse": 0.01}
    study = FIRST | {"replicates": 10**6, "factors": factors, "precision": precision}
    write_toml(tmp_path / "study.toml", study)
    shown = cli("plan", "study.toml").out
    assert "1,024 per cell" in shown
    assert f"{120 * 2 * 1024:,}" in shown
    assert "in 100 of the cells" in shown


@pytest.fixture
def stored(tmp_path):
    study = small_study(measures=["actual_error", "coefficients"], replicates=40)
    return run(study | {"exclude": [{"distance": 1, "training_size": 30}]}, tmp_path / "run")


def test_replay_draws_the_training_set_that_gave_the_stored_fits(stored, cli):
    arguments = ["--cell", "training_size = 50, distance=3.0", "--replicate", 17]
    shown = cli("replay", "run", *arguments, "--csv", "set.csv", "--format", "csv").out
    fits = pd.read_csv(io.StringIO(shown), index_col="method")
    cases = pd.read_csv("set.csv")
    held = stored.sel(distance=3, training_size=50).isel(replicate=17)
    np.testing.assert_array_equal(fits["actual_error"], held["actual_error"])
    assert list(fits["stored"]) == ["same"] * 3
    again = discrimlab.fit("ldf", cases.drop(columns="y").to_numpy(), cases["y"].to_numpy())
    np.testing.assert_allclose(again["coefficients"], held["coefficients"][0], rtol=1e-9)
    assert "Replicate 17 of distance=3, training_size=50" in cli("replay", "run", *arguments).out


@pytest.mark.parametrize(
    ("cell", "replicate", "message"),
    [
        ("distance=3", 0, "training_size needs a level; choose from 30, 50"),
        ("distance=2,training_size=30", 0, "distance has no level '2'; choose from 1, 3"),
        ("distanse=3,training_size=30", 0, "did you mean 'distance'"),
        ("3,30", 0, "write distance=LEVEL,training_size=LEVEL"),
        ("distance=1,training_size=30", 0, "excludes the cell"),
        ("distance=3,training_size=30", 40, "give 0 to 39"),
    ],
)
def test_replay_refuses_what_the_run_does_not_have(stored, cli, cell, replicate, message):
    assert message in cli("replay", "run", "--cell", cell, "--replicate", replicate, status=2).err


MINE = """
def mine(X, y):
    return [1 / int(X[0, 0] < 1), *X[0]]
"""


def test_a_traceback_is_shown_once_and_its_replay_follows_the_code(tmp_path, cli, caplog):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/code.py").write_text(MINE)
    write_toml(tmp_path / "study/a.toml", FIRST | {"methods": ["ldf", "code.py:mine"]})
    cli("run", "study/a.toml", "--replicates", 40)
    assert caplog.text.count("ZeroDivisionError") == 1
    assert "ZeroDivisionError" in (tmp_path / "runs/a/logs/messages.txt").read_text()
    words = shlex.split(caplog.text.partition("    discrimlab ")[2].splitlines()[0])
    assert "ZeroDivisionError" in cli(*words).err

    (tmp_path / "study/code.py").write_text(MINE.replace("1 /", "1 +"))
    assert "different" in cli(*words).out
    assert "mine has changed since the run" in caplog.text
    assert "--recompute mine" in cli("run", "study/a.toml", status=2).err

    shutil.rmtree(tmp_path / "study")
    assert "--stored-code" in cli(*words, status=2).err
    assert "ZeroDivisionError" in cli(*words, "--stored-code").err
    assert [path.read_text() for path in tmp_path.rglob("code.py")] == [MINE]


def test_a_function_from_a_notebook_can_be_replayed(tmp_path):
    def first_case(X, y):
        return [0.0, *X[0]]

    run(FIRST | {"methods": [first_case]}, tmp_path, replicates=5)
    replayed = discrimlab.replay(tmp_path, {"training_size": 30}, 4, stored_code=True)
    np.testing.assert_array_equal(replayed["coefficients"][0, 1:], replayed["X"][0])
    assert replayed["stored"].item() == "same"
