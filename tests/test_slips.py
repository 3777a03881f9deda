"""Slips in users' code that would give a finished run of wrong numbers are named by the trial."""

import numpy as np
import pytest

from discrimlab import InputError
from discrimlab.pipeline.trial import try_user_code
from tests.runs import FIRST, write_toml
from tests.test_user_code import simulate, study_of

pytestmark = pytest.mark.usefixtures("in_process")

START = """
import itertools, random
import numpy as np
from scipy.special import expit, logit
OWN, COUNT = np.random.default_rng(1), itertools.count()

def score(X, y):
    m1, m0 = X[y == 1].mean(axis=0), X[y == 0].mean(axis=0)
    return lambda cases: (cases - (m0 + m1) / 2) @ (m1 - m0)

def cases(n, rng, slopes=(1, 0, 0, 0, 0), intercept=0):
    X = rng.normal(size=(n, 5))
    return X, rng.random(n) < expit(intercept + X @ slopes)

class Regression:
    def fit(self, X, y): self.score = score(X, y)
    def predict(self, X): return expit(self.score(X))
"""
MODEL = {"use": "mine.py:f", "linear": False}
OWN_POPULATION = {"population": {"kind": "mine.py:f", "training_size": 50}, "factors": {}}


@pytest.fixture
def study(tmp_path):
    def make(source, methods=("ldf",), measures=("actual_error",), **changes):
        (tmp_path / "mine.py").write_text(START + source)
        return study_of(list(methods), measures, tmp_path, **changes)

    return make


@pytest.mark.parametrize(
    ("method", "body", "message"),
    [
        ("mine.py:f", "pass", "method f returned nothing"),
        ("mine.py:f", "return np.full(6, np.nan)", "method f returned nothing"),
        ("mine.py:f", "X[0, 0] > 0 or 1 / 0", "(?s)failed or returned nothing.*ZeroDivision"),
        (MODEL, "pass", "method f returned nothing"),
        (MODEL, "return lambda Z: expit(score(X, y)(Z))", "method f gives probabilities"),
        (MODEL, "return lambda Z: expit(-score(X, y)(Z))", "gives probabilities"),
        (MODEL, "return lambda Z: np.full(len(Z), y.mean())", "gives probabilities"),
        (MODEL | {"log_odds": False}, "return lambda Z: expit(Z[:, 0])", "gives probabilities"),
        (MODEL, "return lambda Z: 100 * expit(score(X, y)(Z))", "scores of one sign"),
        (MODEL, "return lambda Z: np.exp(score(X, y)(Z))", "scores of one sign"),
        (MODEL, "return lambda Z: np.log(expit(score(X, y)(Z)))", "scores of one sign"),
        (MODEL, "return lambda Z: y.mean() + (Z - X.mean(axis=0))[:, 0]", "gives probabilities"),
        ("mine.py:f", "return [y.mean() - X[:, 0].mean(), 1, 0, 0, 0, 0]", "fits the labels"),
        ("mine.py:Regression", "pass", "Regression.predict gives probabilities"),
        ("mine.py:f", "return OWN.normal(size=6)", "method f .* generator of its own"),
        ("mine.py:f", "return np.random.default_rng().normal(size=6)", "generator of its own"),
        ("mine.py:f", "return np.full(6, next(COUNT))", "keeps something between calls"),
        (MODEL, "return lambda Z: OWN.normal(size=len(Z))", "generator of its own"),
    ],
)
def test_a_slip_in_a_method(study, method, body, message):
    with pytest.raises(InputError, match=message):
        try_user_code(study(f"def f(X, y): {body}", [method]))


def test_a_rule_that_draws(study):
    with pytest.raises(InputError, match="generator of its own"):
        try_user_code(study("def f(eigenvalues, rotated): return OWN.random()", ["mine.py:f"]))


def test_classes_are_scores_but_not_log_odds(study):
    source = "def f(X, y): return lambda Z: (score(X, y)(Z) > 0) * 1"
    try_user_code(study(source, [MODEL]))
    with pytest.raises(InputError, match=r"gives classes .* measure brier needs log odds"):
        try_user_code(study(source, [MODEL], ["brier"]))


@pytest.mark.parametrize(
    ("body", "message"), [("X.sum()", "returned nothing"), ("return OWN.random()", "of its own")]
)
def test_a_slip_in_a_measure(study, body, message):
    with pytest.raises(InputError, match=f"measure f .*{message}"):
        try_user_code(study(f"def f(X): {body}", measures=["mine.py:f"]))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(n): return cases(n, OWN)", "generator of its own"),
        ("def f(n): return cases(n, np.random.default_rng())", "generator of its own"),
        ("def f(n, rng): return cases(n, np.random.default_rng(1))", "seed of its own"),
        ("def f(n): np.random.seed(1); return cases(n, np.random)", "seed of its own"),
        ("def f(n, rng): return cases(n, rng, rng.normal(size=5))", "`shared_rng`"),
        ("def f(n, shared_rng): return cases(n, shared_rng)", "`shared_rng` alone"),
        ("def f(n, rng): return cases(min(n, 100), rng)", "all 48 draws of 2,000 test cases"),
        ("def f(n, rng): return cases(100, rng)", "all 48 draws of 50 cases"),
    ],
)
def test_a_slip_in_a_population(study, source, message):
    with pytest.raises(InputError, match=f"population f .*{message}"):
        try_user_code(study(source, **OWN_POPULATION))


@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("mine.py:f", "return [0, *X[0]] if X[0, 0] > 2.9 else None"),
        ("mine.py:f", "return 'separated'"),
        (MODEL, "return lambda Z: Z[:, 0] / 2 - 3"),  # corrected to a rare class
        ("mine.py:f", "return np.random.normal(size=6) + random.random()"),
        ("mine.py:f", "return np.random.default_rng(0).normal(size=6)"),
        (MODEL, "return score(X, y)"),
        (MODEL, "return lambda Z: np.full(len(Z), logit(y.mean()))"),
    ],
)
def test_an_honest_method_passes(study, method, body):
    population = {"kind": "gaussian-groups", "prior": 0.6, "group_sizes": "fixed"}
    try_user_code(study(f"def f(X, y): {body}", [method], population=population))


@pytest.mark.parametrize(
    "body",
    [
        "return cases(n, np.random)",
        "X = np.random.default_rng(0).normal(size=(n, 5)); return X, rng.normal(size=n) < X[:, 0]",
        "return cases(n, rng, np.random.default_rng(0).normal(size=5))",
        "return cases(n, rng, intercept=np.resize(rng.normal(size=20), n))",
        "X, y = cases(n, rng); return X / rng.normal(size=(n, 1)), y",
    ],
    ids=["NumPy's generator", "a fixed design", "fixed slopes", "clusters", "Cauchy"],
)
def test_an_honest_population_passes(study, body):
    try_user_code(study(f"def f(n, rng): {body}", **OWN_POPULATION))


def test_a_model_that_draws_from_numpys_generator_is_seeded_from_its_first_fit(study):
    made = study("def f(X, y): b = np.random.normal(size=5); return lambda Z: Z @ b", [MODEL])
    first, second = (simulate(made)[0]["actual_error", "f"] for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_training_set_and_its_test_sample_share_what_comes_from_shared_rng(study):
    source = """
def f(n, rng, shared_rng):
    y = np.arange(n) % 2
    return rng.normal(size=(n, 5)) + shared_rng.choice([-3, 3], 5) * y[:, None], y
"""
    made = study(source, measures=["actual_error", "coefficients"], **OWN_POPULATION)
    try_user_code(made)
    results = simulate(made)[0]
    assert results["actual_error", "ldf"].max() < 0.02
    assert len(np.unique(np.sign(results["coefficients", "ldf"]), axis=0)) > 10


def test_a_slip_is_bad_input_and_leaves_no_run(tmp_path, cli):
    (tmp_path / "mine.py").write_text("def f(X, y): pass")
    write_toml(tmp_path / "s.toml", FIRST | {"methods": ["mine.py:f"]})
    for command in ("run", "plan"):
        assert "method f returned nothing" in cli(command, "s.toml", status=2).err
    assert not (tmp_path / "runs").exists()
