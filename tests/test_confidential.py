"""A run keeps users' code, and of their data only a digest."""

import dataclasses
import functools
import os
import pickletools
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import discrimlab
from discrimlab import InputError
from tests.runs import FIRST, contents, fits_computed, run, write_toml

pytestmark = pytest.mark.usefixtures("in_process")

X = np.random.default_rng(3).normal(size=(40, 5))
Y = np.arange(40) % 2
NAMES = [f"Patient{chr(90)}{i}" for i in range(40)]
FRAME = pd.DataFrame(X).assign(y=Y, name=NAMES)


def assert_keeps_no_case(folder):
    kept = b"".join(contents(folder).values())
    assert b"PatientZ" not in kept
    for value in X[:3].ravel().tolist():
        forms = [
            f"{value:.15f}"[:8].encode(),
            *(np.array(value, x).tobytes() for x in ("<d", ">d")),
        ]
        assert not any(form in kept for form in forms)


def resample(n, rng, table):
    rows = np.asarray(table)[rng.integers(len(table), size=n), :5].astype(float)
    return rows + rng.normal(size=rows.shape), np.arange(n) % 2


def of_a_global(n, rng):
    return resample(n, rng, FRAME)


def closure(table):
    return lambda n, rng: resample(n, rng, table)


def with_default(n, rng, table=X):
    return resample(n, rng, table)


def with_attribute(n, rng):
    return plain(n, rng)


with_attribute.names = NAMES[:2]


@dataclasses.dataclass
class Sampler:
    table: object

    def __call__(self, n, rng):
        return plain(n, rng)


class WithClassAttribute:
    row = tuple(zip("abcde", X[0].tolist()))

    def draw(self, n, rng):
        return plain(n, rng)


def plain(n, rng, extra=None):
    return rng.normal(size=(n, 5)), np.arange(n) % 2


def borrows(X, y, extra: list = ()):
    return [0.0, *X[0]]


def first_label(y, k):
    return y[0]


def population(kind, factors=None, **parameters):
    table = {"kind": kind, "training_size": 30, "test_size": 30, **parameters}
    return {"population": table, "factors": factors or {}}


def fitted_estimator():
    neighbours = pytest.importorskip("sklearn.neighbors")
    return {"methods": [neighbours.KNeighborsClassifier().fit(X, Y)]}


WAYS = {
    "global": lambda: population(of_a_global),
    "closure": lambda: population(closure(X.tolist())),
    "default": lambda: population(with_default),
    "function's attribute": lambda: population(with_attribute),
    "partial": lambda: population(functools.partial(resample, table=FRAME)),
    "instance": lambda: population(Sampler(NAMES[:3])),
    "a few records": lambda: population(Sampler([Sampler(NAMES[0])])),
    "class": lambda: population(WithClassAttribute().draw),
    "frame as parameter": lambda: population(resample, table=FRAME),
    "array as parameter": lambda: population(resample, table=X),
    "names as parameter": lambda: population(plain, extra=NAMES[:3]),
    "text as parameter": lambda: population(plain, extra=FRAME.head(1).to_csv()),
    "level": lambda: population(plain, {"extra": {"a": NAMES[:2], "b": {"extra": X[:, 0]}}}),
    "method's parameter": lambda: {"methods": [{"use": borrows, "extra": X[:, 0]}]},
    "measure's parameter": lambda: {"measures": [{"use": first_label, "k": FRAME["name"]}]},
    "fitted estimator": fitted_estimator,
}


@pytest.mark.parametrize("way", WAYS)
def test_no_case_reaches_a_run_which_still_grows_and_replays(tmp_path, way):
    study = FIRST | {"replicates": 4, "methods": ["ldf"]} | WAYS[way]()
    results = run(study, tmp_path)
    assert_keeps_no_case(tmp_path)
    run(study, tmp_path, replicates=8)
    assert fits_computed(tmp_path) == [results["status"].size] * 2
    cell = {name: list(levels)[0] for name, levels in study["factors"].items()}  # noqa: RUF015
    assert discrimlab.replay(tmp_path, cell, 3, study=study)["stored"].item() == "same"
    with pytest.raises(InputError, match="uses data, of which the run keeps only a digest"):
        discrimlab.replay(tmp_path, cell, 3, stored_code=True)


def test_the_digest_tells_other_data_apart(tmp_path):
    run(FIRST | population(resample, table=X), tmp_path, replicates=4)
    with pytest.raises(InputError, match="population has changed: table was <"):
        run(FIRST | population(resample, table=X + 1), tmp_path, replicates=4)


SCRIPT = """
import discrimlab
names = {names}
def first_case(X, y):
    return [0.0, *X[0]]
study = {{"methods": [first_case, lambda X, y: X[:6, 0]], "factors": {{}} if {names} else None}}
discrimlab.run({study} | study | {{"factors": {{"training_size": [30]}}}}, "run", replicates=4)
"""


@pytest.mark.parametrize("how", ["file", "-c"])
def test_of_a_script_only_the_functions_are_kept(tmp_path, how):
    script = SCRIPT.format(names=NAMES[:2], study=FIRST)
    (tmp_path / "script.py").write_text(script)
    words = ["script.py"] if how == "file" else ["-c", script]
    subprocess.run([sys.executable, *words], cwd=tmp_path, env=os.environ, check=True)
    assert_keeps_no_case(tmp_path / "run")
    if how == "file":
        assert any("return [0.0, *X[0]]" in x.read_text() for x in tmp_path.glob("run/**/*.py"))


def test_messages_from_users_code_are_shown_and_not_kept(tmp_path, caplog):
    def careless(X, y, prefix="Patient"):
        warnings.warn(f"{prefix}Z1 is odd", stacklevel=1)
        return [float(f"{prefix}Z2") if X[0, 0] > 1 else 0, *X[0]]

    run(FIRST | {"methods": [careless]}, tmp_path, replicates=40)
    assert "PatientZ1 is odd" in caplog.text
    assert "could not convert string to float: 'PatientZ2'" in caplog.text
    logged = (tmp_path / "logs/messages.txt").read_text()
    assert all(word in logged for word in ("in careless", "ValueError", "UserWarning"))
    assert_keeps_no_case(tmp_path)


def test_code_with_settings_is_kept_whole_and_names_no_module_of_ours(tmp_path):
    pytest.importorskip("sklearn")
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    weights = np.arange(5.0)

    def weighted(X, y, average=np.mean, scale=(1, 2.0)):
        return [scale[1], *average(X, axis=0) * weights]

    methods = [make_pipeline(StandardScaler(), LogisticRegression()), LogisticRegression(C=2.0)]
    methods += [{"use": weighted, "average": np.median, "scale": [3, 4.0]}]
    study = FIRST | {"methods": methods} | population(plain, {"extra": ["a", "b"]})
    run(study, tmp_path, replicates=4)
    replayed = discrimlab.replay(tmp_path, "extra=b", 2, stored_code=True)
    assert replayed["stored"].values.tolist() == ["same"] * 3
    pickles = list(tmp_path.rglob("*.pickle"))
    assert len(pickles) == 5
    for path in pickles:
        texts = [str(value) for _, value, _ in pickletools.genops(path.read_bytes())]
        assert not any(text.startswith("discrimlab.") for text in texts)


def test_a_long_list_in_a_study_file_replays_for_its_owner(tmp_path, cli):
    (tmp_path / "mine.py").write_text("def f(X, y, ages: list): return [ages[0], *X[0]]")
    method = {"use": "mine.py:f", "ages": X[:, 0].tolist()}
    write_toml(tmp_path / "s.toml", FIRST | {"replicates": 4, "methods": [method]})
    cli("run", "s.toml")
    assert_keeps_no_case(tmp_path / "runs")
    assert "same" in cli("replay", "runs/s", "--cell", "training_size=30", "--replicate", 1).out
