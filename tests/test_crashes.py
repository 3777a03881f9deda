"""Whatever stops a run, the same command finishes it with the same bits."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

import discrimlab
from discrimlab import RunError
from discrimlab.pipeline.store import durable
from discrimlab.pipeline.store.status import run_status
from tests.conftest import ROOT
from tests.runs import FIRST, GROWN, assert_holds, contents, run, seem_slow, simulated, small_blocks
from tests.studies import small_study

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.mark.parametrize("kills", [5, pytest.param(200, marks=pytest.mark.stress)])
def test_kills_at_random_moments_change_nothing(tmp_path, kills):
    expected = simulated(GROWN)
    words = [sys.executable, "-m", "tests.crashing", tmp_path, str(kills), "1"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(
        words, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600 + 30 * kills
    )
    assert (done.returncode, done.stderr) == (0, "")
    made = Counter(json.loads(line)[0] for line in (tmp_path / "kills").read_text().splitlines())
    runs = list(tmp_path.glob("run-*"))
    print(f"{made.total()} kills, {dict(made)}, in {len(runs)} runs")
    assert made.total() >= kills
    for path in runs:
        assert_holds(path, expected)


class Faults:
    """Makes one write, rename or fsync fail as on a full disk. A write gets half way."""

    def __init__(self, patch, which):
        self.kind, self._which, self._counter = None, which, itertools.count()
        for name in ("fsync", "rename", "replace"):
            patch.setattr(os, name, self._guarded(name, getattr(os, name)))
        patch.setattr(durable, "open", self._open, raising=False)

    def _check(self, kind):
        if next(self._counter) == self._which:
            self.kind = kind
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _guarded(self, kind, function):
        return lambda *arguments, **options: self._check(kind) or function(*arguments, **options)

    @contextmanager
    def _open(self, path, mode, **options):
        with open(path, mode, **options) as file:
            start = file.tell()
            yield file
            if mode != "rb":
                try:
                    self._check("write")
                except OSError:
                    file.truncate((start + file.tell()) // 2)
                    raise


TINY = small_study(
    replicates=100, methods=["ldf"], measures=["actual_error"], factors={"training_size": [30]}
)
TINY["population"] = TINY["population"] | {"distance": 3}
TINY_GROWN = TINY | {
    "replicates": 140,
    "methods": ["llr", "ldf"],
    "measures": ["actual_error", "apparent_error"],
    "factors": {"training_size": [30, 50]},
    "precision": {"measure": "actual_error", "mcse": 1e-9},
}
STRESS = pytest.mark.stress


@pytest.mark.parametrize(
    ("before", "study", "options"),
    [
        pytest.param(None, TINY, {}, id="making"),
        pytest.param(TINY, TINY_GROWN, {}, id="growing"),
        pytest.param(TINY, TINY | {"replicates": 4096}, {}, id="laying out again"),
        pytest.param(TINY_GROWN, TINY_GROWN, {"recompute": "ldf"}, id="recomputing", marks=STRESS),
        pytest.param(FIRST, GROWN, {}, id="growing by blocks", marks=STRESS),
    ],
)
def test_a_failure_of_each_write_rename_and_fsync_changes_nothing(
    tmp_path, monkeypatch, before, study, options
):
    failed = Counter()
    small_blocks(monkeypatch.setattr)
    seem_slow(monkeypatch.setattr, 0.6 / study["replicates"])
    if before:
        run(before, tmp_path / "before")
        shutil.copytree(tmp_path / "before", tmp_path / "undisturbed")
    run(study, tmp_path / "undisturbed", **options)
    assert_holds(tmp_path / "undisturbed", simulated(study))
    for which in itertools.count():
        path, error = tmp_path / str(which), ""
        if before:
            shutil.copytree(tmp_path / "before", path)
        with monkeypatch.context() as patch:
            faults = Faults(patch, which)
            try:
                run(study, path, **options)
            except RunError as stopped:
                error = str(stopped)
        if not faults.kind:
            break
        failed[faults.kind] += 1
        if error:  # only the closing line of the provenance may fail without one
            assert "No space left on device. Finished work is kept; make room" in error
            if before and not options:  # every stored fit can still be read
                held = discrimlab.open_results(path, everything=True, chunked=False)
                assert (
                    np.count_nonzero(held["status"])
                    >= run_status(tmp_path / "before").facts["done"]
                )
            run(study, path, **options)
        assert contents(path / "results.zarr") == contents(tmp_path / "undisturbed/results.zarr")
        assert run_status(path, verify=True).facts["complete"]
        shutil.rmtree(path)
    assert set(failed) == {"write", "rename", "replace", "fsync"}
    assert failed.total() > 30
