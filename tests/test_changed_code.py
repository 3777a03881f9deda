"""A run never mixes two versions of users' code, even where no fingerprint shows the change."""

import json
import shutil

import numpy as np
import pytest

from discrimlab import InputError, RunError
from discrimlab.cluster.sweep import Sweep
from discrimlab.pipeline.store.journal import Journal, encode
from tests.runs import FIRST, contents, fits_computed, interrupt, run, seem_slow, write_toml
from tests.studies import assert_same_bits

pytestmark = pytest.mark.usefixtures("in_process")

MINE = """
import pathlib, time
import numpy as np

def setting(name):
    return float(pathlib.Path(__file__).with_name(name).read_text())

SCALE = setting("rule")

def nearest_mean(X, y):
    m1, m0 = X[y == 1].mean(axis=0), X[y == 0].mean(axis=0)
    return np.r_[(m0 @ m0 - m1 @ m1) / 2, m1 - m0]

def method(X, y):
    return nearest_mean(X, y) + [setting("method") - 1, 0, 0, 0, 0, 0]

def model(X, y):
    b = method(X, y)
    return lambda cases: b[0] + cases @ b[1:]

def rule(eigenvalues, rotated):
    return SCALE

def metric(X):
    return X[0, 0] * setting("metric")

def population(n, rng, shift=1):
    y = np.arange(n) % 2
    return rng.normal(size=(n, 5)) + shift * setting("population") * y[:, None], y

def imports(X, y):
    import elsewhere
    return elsewhere.SIGN * nearest_mean(X, y)

def mended(X, y):
    return nearest_mean(X, y) if X[0, 0] < 1 or setting("method") > 1 else 1 / 0

def slow_at_times(X, y):
    time.sleep(60 * (setting("method") == 2 and X[0, 0] > 1))
    return nearest_mean(X, y)

def rarely(X, y):
    return nearest_mean(X, y) * (2 - setting("method") if 1 < X[0, 0] < 1.05 else 1)

def by_site(n, rng, site):
    return population(n, rng, 1 / setting("population") if site != 1 else 1)

def chaotic(X, y):
    x = abs(X[0, 0] * setting("blas")) % 1
    for _ in range(200):
        x = 3.99 * x * (1 - x)
    return nearest_mean(X, y) * setting("method") + x / 10
"""


@pytest.fixture
def change(tmp_path, monkeypatch):
    """Gives a data file that the code reads another number."""

    def write(name, value=3):
        (tmp_path / name).write_text(repr(value))

    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)
    for name in ("method", "rule", "metric", "population", "blas"):
        write(name, 1)
    return write


def with_method(function, **keys):
    method = {"name": "mine", "use": f"mine.py:{function}", **keys}
    return FIRST | {"replicates": 32, "methods": ["ldf", method]}


def test_a_change_that_touches_few_replicates_or_one_cell_is_noticed(change):
    seldom = with_method("rarely") | {"replicates": 500}
    run(seldom, "seldom")
    sites = {"population": {"kind": "mine.py:by_site", "training_size": 30, "test_size": 50}}
    sites = FIRST | sites | {"replicates": 8, "methods": ["ldf"], "factors": {"site": [*range(40)]}}
    run(sites, "sites")
    change("method")
    change("population", 2)
    with pytest.raises(InputError, match="method mine has changed"):
        run(seldom, "seldom", replicates=600)
    with pytest.raises(InputError, match="population has changed"):
        run(sites, "sites", replicates=16)


EVERYTHING = {
    "replicates": 16,
    "methods": ["ldf", "mine.py:method", "mine.py:rule"],
    "measures": ["actual_error", "mine.py:metric"],
    "population": {"kind": "mine.py:population", "training_size": 200, "test_size": 200},
    "factors": {"shift": [0.2]},
}


@pytest.mark.parametrize("name", ["method", "rule", "metric"])
def test_the_code_whose_data_file_changed_is_named_and_can_be_recomputed(tmp_path, change, name):
    run(EVERYTHING, "run")
    before = contents(tmp_path / "run")
    change(name, 30)
    for replicates in (16, 40):
        with pytest.raises(InputError, match=f"^\\w+ {name} has changed.* --recompute {name} to"):
            run(EVERYTHING, "run", replicates=replicates)
    assert contents(tmp_path / "run") == before
    grown = run(EVERYTHING, "run", replicates=40, recompute=name)
    assert_same_bits(grown, run(EVERYTHING, "fresh", replicates=40))


@pytest.mark.parametrize(
    "grown",
    [
        {"replicates": 40},
        {"factors": {"shift": [0.7]}},
        {"methods": ["llr"], "measures": ["apparent_error"]},
    ],
    ids=["more replicates", "only new cells", "only new methods and measures"],
)
def test_a_changed_population_needs_a_new_run(change, grown):
    run(EVERYTHING, "run")
    change("population")
    with pytest.raises(InputError, match=r"^the population has changed.*; use --out"):
        run(EVERYTHING | grown, "run")
    change("population", 1)
    run(EVERYTHING | grown, "run")


def test_a_module_from_another_folder(tmp_path, change, monkeypatch):
    (tmp_path / "package").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "package")
    (tmp_path / "package/elsewhere.py").write_text("SIGN = 1")
    run(with_method("imports"), "run")
    (tmp_path / "package/elsewhere.py").write_text("SIGN = -1")
    with pytest.raises(InputError, match="method mine has changed"):
        run(with_method("imports"), "run", replicates=64)


@pytest.mark.parametrize("study", [with_method("model", linear=False), with_method("mended")])
def test_a_model_or_a_mended_failure(change, study):
    run(study, "run")
    change("method")
    with pytest.raises(InputError, match="method mine has changed"):
        run(study, "run", replicates=64)


def test_results_that_are_only_in_parts(tmp_path, change, monkeypatch):
    seem_slow(monkeypatch.setattr, 0.1)
    interrupt(with_method("method"), "run", 2)
    assert not list(tmp_path.glob("run/results.zarr/*/c.*"))
    change("method")
    with pytest.raises(InputError, match="method mine has changed"):
        run(with_method("method"), "run")


def test_a_second_recompute_begins_again_only_if_the_code_changed_again(change, monkeypatch):
    study = with_method("method")
    run(study, "run")
    seem_slow(monkeypatch.setattr, 0.01)
    for first, second in ((2, 3), (4, 4)):
        change("method", first)
        interrupt(study, "run", 1, recompute="mine")
        change("method", second)
        assert_same_bits(run(study, "run", recompute="mine"), run(study, f"fresh {second}"))
    assert fits_computed("run") == [128, 32, 64, 32, 32]


def test_a_change_while_the_run_computes(change, monkeypatch):
    def commit(self, finished):
        original(self, finished)
        change("method")

    original = Sweep._commit
    seem_slow(monkeypatch.setattr, 0.01)
    monkeypatch.setattr(Sweep, "_commit", commit)
    with pytest.raises(RunError, match="method mine changed while the run was computing"):
        run(with_method("method"), "run")


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1)])
def test_a_fit_that_timed_out_then_or_now_is_no_change(change, before, after):
    study = with_method("slow_at_times", timeout=0.2) | {"replicates": 8}
    change("method", before)
    first = run(study, "run")["status"].values
    change("method", after)
    np.testing.assert_array_equal(run(study, "run")["status"], first)
    assert (first == 9).any() == (before == 2)


def test_last_bits_are_no_change(change):
    run(EVERYTHING, "run")
    for name in ("method", "rule", "metric", "population"):
        change(name, 1 + 1e-10)
    assert run(EVERYTHING, "run", replicates=40).sizes["replicate"] == 40


def test_a_fit_that_magnifies_last_bits_goes_on_on_another_machine(tmp_path, change):
    study = with_method("chaotic")
    run(study, "here")
    journal = Journal(shutil.copytree(tmp_path / "here", tmp_path / "there") / "invocations.jsonl")
    lines = [json.loads(line) for line in journal.read()]
    journal.rewrite([encode([x, facts | {"cpu": "other"}]) for x, facts in lines], tmp_path / "x")
    change("blas", 1 + 1e-15)
    with pytest.raises(InputError, match="method mine has changed"):
        run(study, "here", replicates=40)
    run(study, "there", replicates=40)
    change("method", -1)
    with pytest.raises(InputError, match="method mine has changed"):
        run(study, "there", replicates=50)


def test_a_run_of_a_method_with_its_own_generator_is_told_so(tmp_path, change, cli, monkeypatch):
    noisy = "\ndef noisy(X, y): return np.random.default_rng().normal(size=6)"
    (tmp_path / "mine.py").write_text(MINE + noisy)
    write_toml(tmp_path / "s.toml", with_method("noisy"))
    with monkeypatch.context() as patch:  # as version 0.1.0 made it
        for check in ("try_user_code", "check_unchanged"):
            patch.setattr(f"discrimlab.cluster.driver.{check}", lambda _: None, raising=False)
        cli("run", "s.toml")
    error = cli("run", "s.toml", "--replicates", 64, status=2).err
    assert "method mine gives other results each time" in error
    assert "generator of its own" in error
