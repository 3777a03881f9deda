"""A closed pipe, a terminal that is not UTF-8, and a lack of memory."""

import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pytest

import discrimlab
from discrimlab.pipeline.simulation import Simulation
from discrimlab.pipeline.store.status import run_status
from discrimlab.workflows.cli import main
from tests.runs import FIRST, interrupt, run, seem_slow, write_toml

pytestmark = pytest.mark.usefixtures("in_process")

TALKATIVE = """
import sys, warnings

def talks(X, y):
    print("β", flush=True)
    print("β", file=sys.stderr)
    warnings.warn("β")
    return [0.0, *X[0]]

def rule(eigenvalues, rotated):
    print("β")
    return 1.0
"""
ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def with_no_reader(folder, *arguments):
    """The exit status of a command whose output goes to a pipe that `head` has left."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        words = [sys.executable, "-m", "discrimlab", *arguments]
        return subprocess.run(words, cwd=folder, stdout=pipe, stderr=pipe, timeout=600).returncode


@pytest.fixture
def talkative(tmp_path):
    (tmp_path / "mine.py").write_text(TALKATIVE, encoding="utf-8")
    methods = [{"name": "größe β", "use": "mine.py:talks"}, "mine.py:rule"]
    study = FIRST | {"replicates": 8, "methods": methods}
    write_toml(tmp_path / "s.toml", study | {"factors": {"training_size": [200]}})


@pytest.mark.usefixtures("talkative")
def test_a_run_whose_reader_has_left_finishes_with_no_failed_fit(tmp_path):
    assert with_no_reader(tmp_path, "run", "s.toml", "--workers", "1") == 0
    assert run_status(tmp_path / "runs/s").facts["complete"]
    assert np.all(discrimlab.open_results(tmp_path / "runs/s")["status"].values == 1)


def test_progress_that_nobody_reads_does_not_end_the_run(tmp_path, monkeypatch):
    seem_slow(monkeypatch.setattr)
    monkeypatch.setattr("discrimlab.cluster.progress._SECONDS_BETWEEN_LINES", 0)
    reader, writer = os.pipe()
    os.close(reader)
    study = write_toml(tmp_path / "s.toml", FIRST)
    with open(writer, "w") as pipe, redirect_stdout(pipe), redirect_stderr(pipe):
        assert main(["run", str(study), "--out", str(tmp_path / "run")]) == 0
    assert run_status(tmp_path / "run").facts["complete"]


def test_a_closed_pipe_hides_no_failure_and_makes_none(tmp_path, monkeypatch):
    seem_slow(monkeypatch.setattr)
    interrupt(FIRST, tmp_path / "run", 1)
    assert with_no_reader(tmp_path, "status", "run", "--watch") == 1
    assert with_no_reader(tmp_path, "run", "nonsense") == 2
    assert with_no_reader(tmp_path, "export", "run", "--out", "-") == 0


@pytest.mark.usefixtures("talkative")
def test_a_terminal_that_is_not_utf8(tmp_path, command):
    assert r"gr\xf6\xdfe \u03b2" in command("run", "s.toml", env=ASCII).stdout
    assert np.all(discrimlab.open_results(tmp_path / "runs/s")["status"].values == 1)
    rows = command("summary", "runs/s", "--format", "csv", env=ASCII).stdout
    assert "größe β" in rows
    write_toml(tmp_path / "s.toml", FIRST | {"methods": ["größe.py:f"]})
    assert "set PYTHONUTF8=1" in command("run", "s.toml", env=ASCII, status=1).stderr


GREEDY = """
import os, numpy as np

def greedy(X, y):
    if X[0, 0] > 2.5:
        np.empty(2**50)
    return [0.0, *X[0]]
"""


@pytest.mark.parametrize("workers", [[], ["--workers", 1]])
def test_users_code_that_runs_out_of_memory_stops_the_run(tmp_path, command, cli, workers):
    (tmp_path / "mine.py").write_text(GREEDY)
    write_toml(tmp_path / "s.toml", FIRST | {"methods": ["mine.py:greedy"]})
    error = command("run", "s.toml", *workers, status=1).stderr
    assert "error: out of memory (mine.py, line 6" in error.splitlines()[-1]
    assert "out of memory" in json.loads(cli("status", "runs/s", "--json").out)["last_error"]


@pytest.mark.parametrize(
    "arguments",
    [["run", "s.toml", "--out", "new"], ["plan", "s.toml"], ["replay", "run", "--replicate", 0]],
)
def test_running_out_of_memory_gives_one_line(tmp_path, cli, monkeypatch, arguments):
    run(write_toml(tmp_path / "s.toml", FIRST | {"factors": {"training_size": [30]}}), "run")
    monkeypatch.setattr(Simulation, "run", lambda *_: np.empty(2**50))
    (line,) = cli(*arguments, status=1).err.splitlines()
    assert line.startswith("discrimlab: error: out of memory (Unable to allocate 8.00 PiB")
