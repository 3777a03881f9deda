"""`discrimlab fit`."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor

from discrimlab.pipeline.data.separation import Separation, separation
from discrimlab.workflows.catalogue import load_study
from discrimlab.workflows.tables import FORMATS
from tests.csv_files import SAVED, as_csv
from tests.reference import collinearity as reference
from tests.samples import groups

X, Y = groups(1, correlation=0.95)
TEXT = as_csv(X, Y, ["well", "ill"])
TERMS = ["intercept", "x1", "x2", "x3", "x4", "x5"]
LABELS = {
    "endometrial": "HG",
    "iris": "versicolor",
    "remission": "remiss",
    "sex2": "case",
    "silvapulle": "case",
}
MINE = """\
def first(X, y, cut=0):
    return [-cut, 1] + [0] * (X.shape[1] - 1)
"""


@pytest.fixture
def fit(cli, tmp_path):
    def fit(*options, text=TEXT, label="y", status=0):
        (tmp_path / "d.csv").write_bytes(text.encode())
        return cli("fit", "d.csv", "--label", label, *options, status=status)

    return fit


@pytest.fixture
def facts(fit):
    """The JSON output, by the method, quantity and term that are not null."""

    def facts(*options, **others):
        rows = json.loads(fit(*options, "--format", "json", **others).out)
        keys = ("method", "quantity", "term")
        return {" ".join(filter(None, map(row.get, keys))): row["value"] for row in rows}

    return facts


def test_the_figures_are_those_of_statsmodels_and_a_plain_loop(facts):
    found = facts("--positive", "ill", "--methods", "llr,rlr", "--folds", 1000)
    Z = sm.add_constant(X)
    theirs = sm.Logit(Y, Z).fit(disp=0)
    assert [found[f"llr coefficient {term}"] for term in TERMS] == pytest.approx(theirs.params)
    assert [found[f"llr standard_error {term}"] for term in TERMS] == pytest.approx(theirs.bse)
    assert found["llr deviance"] == pytest.approx(-2 * theirs.llf)
    vif = [variance_inflation_factor(Z, j) for j in range(1, 6)]
    assert [found[f"vif {term}"] for term in TERMS[1:]] == pytest.approx(vif)
    assert found["condition_number"] == pytest.approx(np.linalg.cond(np.corrcoef(X.T)))
    assert found["rlr tuning"] == pytest.approx(6 / np.sum(theirs.params**2))
    for method in ("llr", "rlr"):
        refit = getattr(reference, method)
        scores = [Z[i] @ refit(np.delete(X, i, 0), np.delete(Y, i)) for i in range(len(Y))]
        error = np.mean((np.array(scores) > 0) != Y)
        assert found[f"{method} cross_validated_error"] == pytest.approx(error)
        assert error > found[f"{method} apparent_error"]


def test_the_cases_of_a_separated_fold_count_as_in_cv_glm(facts):
    """R's cv.glm gives 1/6 for these twelve cases: it gets both of the overlapping ones wrong."""
    x = np.array([1.0, 2, 3, 4, 5, 7, 6, 8, 9, 10, 11, 12])
    text = as_csv(x[:, None], np.arange(12) >= 6)
    found = facts("--methods", "llr", "rlr", "--folds", 12, text=text)
    for method in ("llr", "rlr"):
        assert found[f"{method} cross_validated_error"] == pytest.approx(1 / 6)
        assert found[f"{method} failed_folds"] == 2


def test_no_default_method_depends_on_the_units_or_origin_of_a_column(facts):
    first, second = (facts(text=as_csv(each, Y)) for each in (X, X * [1, 100, 1, 1, 1] + 273.15))
    for key in (key for key in first if key.endswith(("deviance", "cross_validated_error"))):
        assert second[key] == pytest.approx(first[key], rel=1e-6), key
    assert "rlr deviance" in first


def test_each_format_names_the_positive_class_and_is_followed_by_the_next_step(fit):
    for format in FORMATS:
        out, err = fit("--methods", "llr", "--format", format)
        assert "well" in out
        assert "discrimlab run" in (out if format in ("table", "markdown") else err)
    assert "The positive class is y = well (36 cases), against ill (24)" in fit("--methods=llr").out


def test_exactly_collinear_predictors_are_named_and_get_no_numbers(fit):
    tied = np.c_[X[:, :4], X[:, 0] - 2 * X[:, 2]]
    out = fit("--methods", "llr", text=as_csv(tied, Y)).out
    assert "x1, x3 and x5 are exactly collinear" in out
    assert "singular" in out
    assert "Coefficients" not in out


def test_separation_names_the_predictors_that_cause_it():
    assert separation(X, Y) == Separation("none", [])
    X0 = groups(2, n=200, correlation=0, distance=0)[0]
    y = 1.0 * (X0[:, 1] + X0[:, 3] > np.median(X0[:, 1] + X0[:, 3]))
    assert separation(X0, y) == Separation("complete", [1, 3])
    assert separation(np.c_[X0, X0[:, 0] + 20 * y], y) == Separation("complete", [5], alone=True)
    rare = np.c_[X, Y * (Y.cumsum() <= 3)]
    assert separation(rare, Y) == Separation("quasi-complete", [5], alone=True)


def test_the_last_command_writes_a_study_of_the_same_columns_and_methods(fit, cli, tmp_path):
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code" / "mine.py").write_text(MINE)
    (tmp_path / "my code" / "s.toml").write_text(
        'methods = [{use = "mine.py:first", cut = [0, 1]}]'
    )
    text = as_csv(X, Y).replace("x1", '"it\'s, ""x"""')
    options = ["--study", "my code/s.toml", "--methods", "rlr(k=1)", "--positive", "0"]
    out = fit(*options, "--predictors", '"it\'s, ""x""",x3', text=text).out
    assert "first(cut=1)" in out
    saving, running = (shlex.split(part)[1:] for part in out.splitlines()[-1].split("&&"))
    cli(*saving)
    study = load_study(running[1])
    assert list(study.methods) == ["first(cut=0)", "first(cut=1)", "rlr(k=1)"]
    assert [cell.training_size for cell in study.cells] == [30, 60, 120, 240]
    assert study.cells[0].population.mean1 == pytest.approx(X[Y == 0].mean(axis=0)[[0, 2]])
    assert "exists already" in cli(*saving, "--methods", "ldf", status=2).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--methods", "frith"], "did you mean 'firth'"),
        (["--methods", "rlr(k=)"], "write it like 'bldf(k=1)'"),
        (["--methods", "pclr(dropped=6)"], "leaves none"),
        (["--predictors", "x1,x7"], "unknown column 'x7'"),
        (["--positive", "dead"], "unknown class 'dead'"),
        (["--folds", "1"], "folds = 1 should be"),
        (["--study", "none.toml"], "cannot read none.toml"),
    ],
)
def test_bad_options_get_one_line(fit, options, message):
    out, err = fit(*options, status=2)
    assert message in err
    assert (out, err.count("\n")) == ("", 1)


def _expected_figure(found, method, quantity):
    kind, _, term = quantity.rpartition(":")
    if kind == "ratio":
        return found[f"{method} coefficient {term}"] / found[f"{method} coefficient sepal_length"]
    if kind == "se":
        return found[f"{method} standard_error {term}"]
    return found.get(f"{method} {term}") or found[f"{method} coefficient {term}"]


@pytest.mark.parametrize("name", LABELS)
def test_real_data_print_their_known_answers_however_they_are_saved(facts, outside_data, name):
    text, label = outside_data(f"data/{name}.csv").read_text(), LABELS[name]
    expected = pd.read_csv(outside_data("data/expected.csv"), dtype=str).query("dataset == @name")
    usual = facts(text=text, label=label)
    assert len(expected)
    for row in expected.itertuples():
        found, method = usual, row.method.replace("lambda", "penalty")
        if method == "llr(cell+li+temp)":
            options = ("--methods", method := "llr", "--predictors", "cell,li,temp")
            found = facts(*options, text=text, label=label)
        if row.quantity == "separation":
            assert found["separation"] == row.value
            continue
        rounding = 0.5 * 10.0 ** -len(row.value.partition(".")[2])
        allowed = 1e-4 if "SAS" in row.source else 2e-4 if "Fisher" in row.source else rounding
        tolerance = {"rel": 1e-6} if row.source.startswith("computed") else {"abs": allowed}
        figure = _expected_figure(found, method, row.quantity)
        assert figure == pytest.approx(float(row.value), **tolerance), row
    clean = facts("--methods", "firth", text=text, label=label)
    for save in SAVED.values():
        found = facts("--methods", "firth", text=save(text), label=label)
        assert list(found.values()) == list(clean.values())


def test_probabilities_are_not_taken_for_scores(fit, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def chances(X, y):\n"
        "    gap = X[y == 1].mean(0) - X[y == 0].mean(0)\n"
        "    return lambda new: 1 / (1 + np.exp(-(new - X.mean(0)) @ gap))\n"
    )
    said = fit("--methods", "mine.py:chances(linear=false)", status=2).err
    assert "gives probabilities as its scores" in said
