"""The cache of compiled kernels, and what a loaded program does with memory and with Ctrl-C."""

import gc
import os
import signal
import subprocess
import sys
import weakref

import numpy as np
import pytest

from discrimlab.kernels.engine.cpu import cpu_device
from discrimlab.kernels.formulas import Tape
from discrimlab.pipeline import fitting
from discrimlab.pipeline.simulation import Simulation
from discrimlab.workflows.catalogue import load_study
from tests import everything
from tests.runs import write_toml
from tests.samples import groups
from tests.studies import small_study

_FIT = "import discrimlab; print(discrimlab.fit('ldf', [[0], [2], [3], [5]], [0, 0, 1, 1]))"


def fit_with_cache(folder):
    """What a new process says on stderr while it gets the right fit."""
    environment = os.environ | {"DISCRIMLAB_CACHE": str(folder)}
    done = subprocess.run(
        [sys.executable, "-c", _FIT], env=environment, capture_output=True, text=True, check=True
    )
    assert "-7.5,  3." in done.stdout
    return done.stderr


def test_a_cache_is_used_only_while_it_is_sound_and_private(tmp_path):
    def files():
        return {x: x.read_bytes() for x in tmp_path.rglob("*") if x.is_file() and x.stat().st_size}

    assert "Later commands reuse them" in fit_with_cache(tmp_path)
    assert fit_with_cache(tmp_path) == ""
    for path, content in files().items():  # a zeroed sector
        path.write_bytes(content[:512] + bytes(min(512, len(content[512:]))) + content[1024:])
    damaged = files()
    fit_with_cache(tmp_path)
    assert files() != damaged
    assert fit_with_cache(tmp_path) == ""

    (folder,) = tmp_path.iterdir()
    folder.chmod(0o777)
    said = fit_with_cache(tmp_path)
    assert "other users can write to it" in said
    assert "Compiling" in said
    assert "reuse" not in said


def test_a_file_that_others_can_write_to_or_that_has_been_renamed_is_not_loaded(tmp_path):
    from discrimlab.kernels.engine.cache import Cache

    cache = Cache(tmp_path)
    assert cache.get("a", lambda: b"first") == cache.get("a", lambda: b"other") == b"first"
    (tmp_path / "a").chmod(0o666)
    assert cache.get("a", lambda: b"second") == cache.read("a") == b"second"
    (tmp_path / "a").rename(tmp_path / "b")
    assert cache.read("b") is None


def test_a_cache_that_cannot_be_kept_is_not_promised(tmp_path):
    (tmp_path / "file").touch()
    said = fit_with_cache(tmp_path / "file")
    assert "cannot be kept" in said
    assert "reuse" not in said


def test_a_programs_memory_is_freed_without_a_collection():
    study = load_study(small_study(measures=["actual_error", "cross_validated_error"]))
    gc.disable()
    try:
        simulation = Simulation(study.cells[0], 1, study.methods, study.measures)
        simulation.run(0, 4)
        (batch,) = (x for x in vars(simulation).values() if type(x).__name__ == "Batch")
        alive = weakref.ref(batch)
        del simulation, batch
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("with_python", [False, True])
def test_loops_may_be_nested_and_may_call_python(with_python):
    from discrimlab.kernels import resampling

    tape = Tape()
    total, folds = tape.constant(np.zeros(4)).copy(), tape.constant(np.arange(4))

    def add(number, weight):
        held = tape.compute(resampling.hold_out, folds, None, number, tape.empty(4), shape=[4])
        tape.assign(total, total + weight * held)

    with tape.repeat(2) as outer:
        with tape.repeat(3) as inner:
            add(inner, 1)
        if with_python:
            tape.call(lambda x: [x], [total], [total])
        add(outer, 10)
    batch = cpu_device().load(tape, [total], 9)
    batch.run(9)
    assert batch.read(total, 9).tolist() == [[12, 12, 2, 0]] * 9


def test_a_loop_runs_wherever_it_is_needed():
    tape = Tape()
    needed, total = tape.empty(), tape.constant(0).copy()
    with tape.repeat(3, needed):
        tape.assign(total, total + 1)
    wanted = np.zeros(40)
    wanted[[0, 15, 39]] = 1
    batch = cpu_device().load(tape, [needed, total], 40)
    batch.write(needed, wanted)
    batch.run(40)
    rounds = batch.read(total, 40)[:, 0]
    assert (rounds[wanted == 1] == 3).all()
    assert not rounds[16:32].any()  # whole groups of lanes that do not need it


def test_data_that_are_read_in_place_give_the_same_bits_and_are_let_go(monkeypatch):
    X, y = groups(1, n=41, replicates=11)
    for name, method in everything.methods().items():
        expected = fitting.Fitter(method, X.shape)(X, y)
        with monkeypatch.context() as patch:
            patch.setattr(fitting, "_VALUES_IN_CACHE", 0)
            patch.setattr(fitting, "_VALUES_AT_ONCE", 8 * X[0].size)
            fitter, given = fitting.Fitter(method, X.shape), X.copy()
        np.testing.assert_equal(fitter(given, y), expected, name)
        assert fitter._sample.X.storage.is_borrowed
        assert (given == X).all()
        given = weakref.ref(given)
        assert given() is None


# It announces the slow replicate just before it starts, so that the signal comes during it.
_ANNOUNCING = """
import sys
from discrimlab.kernels.engine.cpu import Batch
from discrimlab.workflows.cli import main
run = Batch.run
Batch.run = lambda *given: (print("running", flush=True), run(*given))
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize(("command", "ending"), [("run", signal.SIGINT), ("plan", signal.SIGTERM)])
def test_a_signal_ends_a_replicate_that_would_take_hours(tmp_path, command, ending):
    factors = {"distance": [1], "training_size": [300_000]}
    write_toml(tmp_path / "s.toml", small_study(measures=["leave_one_out_error"], factors=factors))
    words = [sys.executable, "-c", _ANNOUNCING, command, "s.toml"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(ending)
            assert process.wait(120) == 130
        finally:
            process.kill()
