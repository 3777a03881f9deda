"""The regression methods, L2E, Firth's method, and the penalised and shrunken fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.covariance import OAS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from discrimlab import InputError, fit
from discrimlab.pipeline.fitting import Fitter
from discrimlab.pipeline.methods import penalized
from discrimlab.pipeline.methods.penalized import Penalized
from tests.reference import collinearity, modern, validity
from tests.samples import assert_close, groups


def coefficients(method, X, y, **parameters):
    return fit(method, X, y, **parameters)["coefficients"]


@pytest.mark.parametrize("method", ["ols", "ridge", "pc", "pruzek", "equal"])
def test_regression_methods_match_the_reference(method):
    rng = np.random.default_rng(1)
    cells = [(0.25, 0.95, 0.1), (0.95, 0.5, 0.1), (0.75, 0.65, 10)] * 7
    data = [validity.sample(validity.population(*cell, rng), 40, rng) for cell in cells]
    for found, (X, y) in zip(coefficients(method, *map(np.array, zip(*data))), data):
        assert_close(found, getattr(validity, method)(X, y))
    X, y = groups(2, 300, 17)
    assert_close(coefficients(method, X, y), getattr(validity, method)(X, y))


@pytest.mark.parametrize(("example", "count"), [(1, 400), (2, 100), (3, 200)])
def test_l2e_reaches_the_references_criterion(example, count):
    rng = np.random.default_rng(example)
    X, y = map(np.array, zip(*(collinearity.l2e_sample(example, rng) for _ in range(count))))
    fits, missed = fit("l2e", X, y), 0
    for found, status, data in zip(fits["coefficients"], fits["status"], zip(X, y)):
        expected = collinearity.l2e(*data)
        if status == "ok":
            ours, theirs = (collinearity.l2e_criterion(b, *data) for b in (found, expected))
            missed += ours > theirs + 1e-8
        else:
            assert status == "diverged"
            missed += np.abs(expected).max() <= 50
    assert missed <= 0.005 * count


def test_l2e_lists_its_distinct_minima():
    rng = np.random.default_rng(5)
    X, y = map(np.array, zip(*(collinearity.l2e_sample(1, rng) for _ in range(400))))
    fits = fit("l2e", X, y)
    np.testing.assert_array_equal(fits["minima"][:, 0], fits["coefficients"])
    several = np.flatnonzero(fits["local_minima"] > 1)
    assert 3 <= len(several) <= 30
    for i in several:
        minima = fits["minima"][i, : int(fits["local_minima"][i])]
        assert np.abs(minima[0] - minima[1]).max() > 0.01
        squares = [((expit(b[0] + X[i] @ b[1:]) - y[i]) ** 2).sum() for b in minima]
        np.testing.assert_allclose(fits["criteria"][i, : len(minima)], sorted(squares))
        for b in minima:
            assert_close(b, collinearity.l2e_local(X[i], y[i], b * 1.001), 1e-5)


@pytest.mark.parametrize(("n", "p", "distance"), [(20, 5, 3), (50, 5, 4), (80, 1, 1), (200, 15, 2)])
def test_firth_and_its_corrections_match_the_reference(n, p, distance):
    X, y = groups(n, n, p, distance, replicates=20)
    firth, flic, flac = (fit(method, X, y) for method in ("firth", "flic", "flac"))
    for i, data in enumerate(zip(X, y)):
        assert_close(firth["coefficients"][i], modern.firth(*data))
        if i < 5:
            assert_close(flic["coefficients"][i], modern.flic(*data))
            expected, errors = modern.flac(*data)
            assert_close(flac["coefficients"][i], expected)
            assert_close(flac["standard_errors"][i], errors)


def test_firth_closed_forms():
    x, y = np.c_[[0] * 7 + [1] * 4], [0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1]
    assert_close(coefficients("firth", x, y), [np.log(2.5 / 5.5), np.log(4.5 / 0.5 * 5.5 / 2.5)])
    nearer_mode = coefficients("firth", np.c_[[-5, -1, -1, 1, 1, 5]], [0, 0, 0, 1, 1, 1])
    assert_close(nearer_mode, [0, 0.556337])


@pytest.mark.parametrize(
    ("n", "p", "penalty"), [(60, 5, 1), (60, 5, 0.01), (20, 40, 3), (30, 1, 50)]
)
def test_penalized_matches_scikit_learn(n, p, penalty):
    X, y = groups(3, n, p, distance=3)
    model = LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-13)
    model.fit((X - X.mean(0)) / X.std(0), y)
    slopes = model.coef_[0] / X.std(0)
    expected = np.r_[model.intercept_ - slopes @ X.mean(0), slopes]
    assert_close(coefficients("penalized", X, y, penalty=penalty), expected)


def test_penalized_limits():
    X, y = groups(4)
    null = [np.log(y.sum() / (1 - y).sum()), *[0] * 5]
    assert_close(coefficients("penalized", X, y, penalty=1e12), null)
    with_constant = coefficients("penalized", np.c_[X, [0.1] * 60], y, penalty=1)
    assert_close(with_constant, [*coefficients("penalized", X, y, penalty=1), 0])


def _leave_one_out_deviance(X, y, penalty):
    rests = ~np.eye(len(y), dtype=bool)
    return sum(modern.deviance(modern.penalized(X[r], y[r], penalty), X[~r], y[~r]) for r in rests)


@pytest.mark.parametrize(
    ("parameters", "loss"),
    [
        ({"penalty": "aic"}, modern.aic),
        ({"penalty": "loo"}, modern.one_step_deviance),
        ({"penalty": "cv", "folds": 30}, _leave_one_out_deviance),  # whatever the partition
    ],
)
def test_the_penalty_is_chosen_as_a_plain_search_chooses_it(parameters, loss):
    X, y = groups(5, n=30, replicates=5)
    fits, grid = fit("penalized", X, y, **parameters), Penalized().grid
    for i, data in enumerate(zip(X, y)):
        best = min(grid[::-1], key=lambda penalty: loss(*data, penalty))
        assert (fits["tuning"][i], fits["at_grid_end"][i]) == (best, best in (grid[0], grid[-1]))
        assert_close(fits["coefficients"][i], modern.penalized(*data, best))


@pytest.mark.parametrize("criterion", ["deviance", "brier"])
@pytest.mark.parametrize(
    "shape",
    [
        {"n": 101, "p": 10},
        {"n": 40, "p": 20, "correlation": 0.999},
        {"n": 23, "p": 3, "distance": 6},
        {"n": 200, "p": 5, "share": 0.02, "distance": 0},
    ],
)
def test_screening_chooses_the_penalty_that_exact_fits_do(monkeypatch, shape, criterion):
    X, y = groups(8, replicates=150, **shape)
    X[::3] = np.exp(X[::3] / 2)
    method = Penalized(criterion=criterion)
    screened = Fitter(method, X.shape)(X, y)
    monkeypatch.setattr(penalized, "_MOST_TO_SCREEN", 0)
    exact = Fitter(method, X.shape)(X, y)
    np.testing.assert_array_equal(screened["tuning"], exact["tuning"])
    np.testing.assert_allclose(screened["coefficients"], exact["coefficients"], 1e-6, 1e-8)
    assert len(set(exact["tuning"])) > 3


@pytest.mark.parametrize(("n", "p"), [(60, 5), (20, 40), (30, 1), (500, 3)])
def test_shrinkage_lda_matches_scikit_learn(n, p):
    X, y = groups(6, n, p)
    peers = {"ledoit-wolf": {"shrinkage": "auto"}, "oas": {"covariance_estimator": OAS()}}
    for rule, options in peers.items():
        if p > 2:
            # Constant in one group, where scikit-learn takes its variance to be 1. So make it 1.
            X[y == 1, 2] = 0.3
            X[:, 2] /= X[:, 2].std()
        lda = LinearDiscriminantAnalysis(solver="lsqr", **options).fit(X, y)
        found = coefficients("shrinkage_lda", X, y, shrinkage=rule)
        assert_close(found, np.r_[lda.intercept_, lda.coef_[0]])


@pytest.mark.parametrize("variance", ["one", "residual"])
def test_each_rule_for_k(variance):
    X, y = groups(7)
    b = collinearity.llr(X, y)
    s2 = 1 if variance == "one" else ((y - expit(b[0] + X @ b[1:])) ** 2).sum() / 54
    rules = {
        "hoerl-kennard": lambda e, a: s2 / max(a**2),
        "hoerl-kennard-baldwin": lambda e, a: 6 * s2 / (b @ b),
        "schaefer": lambda e, a: s2 / (b @ b),
        "kibria-geometric": lambda e, a: s2 / np.prod(a**2) ** (1 / 6),
        "kibria-median": lambda e, a: np.median(s2 / a**2),
        "khalaf-shukur": lambda e, a: max(e) * s2 / (54 * s2 + max(e) * max(a**2)),
    }
    for name, k in rules.items():
        expected = modern.shrink(X, y, lambda e, a, k=k: e / (e + k(e, a)))
        assert_close(coefficients("rlr", X, y, rule=name, variance=variance), expected)


def test_liu():
    def best(e, a):
        return np.clip(sum((a**2 - 1) / (e + 1) ** 2) / sum((a**2 + 1 / e) / (e + 1) ** 2), 0, 1)

    X, y = groups(8, distance=2.5, n=80, correlation=0.9)
    choices = {
        "largest": lambda e, a: max(0, (max(a**2) - 1) / (1 / max(e) + max(a**2))),
        "mse": best,
        0.3: lambda e, a: 0.3,
    }
    for name, d in choices.items():
        expected = modern.shrink(X, y, lambda e, a, d=d: (e + d(e, a)) / (e + 1))
        assert_close(coefficients("liu", X, y, d=name), expected)
    assert_close(coefficients("liu", X, y, d=1), collinearity.llr(X, y))
    assert_close(coefficients("rlr", X, y, k=0), collinearity.llr(X, y))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_shrinking_standardised_predictors_or_the_slopes_alone(standardize, intercept):
    X, y = groups(9)
    mean, sd = (X.mean(0), X.std(0)) if standardize else (np.zeros(5), np.ones(5))
    b = collinearity.llr((X - mean) / sd, y)
    H, counted = collinearity.information((X - mean) / sd, b), np.r_[intercept, np.ones(5)]
    shrunk = np.linalg.solve(H + np.diag(counted * counted.sum() / (counted @ b**2)), H @ b)
    expected = np.r_[shrunk[0] - shrunk[1:] @ (mean / sd), shrunk[1:] / sd]
    assert_close(coefficients("rlr", X, y, standardize=standardize, intercept=intercept), expected)


def test_llr_can_keep_the_last_iterate_of_glm():
    X, y = groups(10, n=30, distance=3, replicates=16)
    plain, kept = fit("llr", X, y), fit("llr", X, y, keep_last_iterate=True)
    assert set(plain["status"]) == {"ok", "separated"}
    assert set(kept["status"]) == {"ok"}
    for found, data in zip(kept["coefficients"], zip(X, y)):
        assert_close(found, modern.glm(*data), 1e-5)


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("penalized", {"penalty": 1, "folds": 5}, "folds has no effect"),
        ("penalized", {"penalty": "bic"}, "penalty = 'bic' should be"),
        ("penalized", {"penalty": 0}, "greater than 0"),
        ("rlr", {"k": 1, "rule": "schaefer"}, "no effect"),
        ("bldf", {"k": 1, "step": 0.1}, "no effect"),
        ("grl", {"k": [1, 2]}, "give 6"),
        ("pclr", {"droped": 2}, "did you mean 'dropped'"),
        ("frith", {}, "did you mean 'firth'"),
    ],
)
def test_bad_parameters_are_refused(method, parameters, message):
    with pytest.raises(InputError, match=message):
        fit(method, *groups(1), **parameters)


LABELS = {"endometrial": "HG", "sex2": "case", "silvapulle": "case"}
LABELS |= {"iris": "versicolor", "remission": "remiss"}


def _quantities(table, label, method):
    name, _, detail = method.rstrip(")").partition("(")
    terms = detail.split("+") if "+" in detail else list(table.columns.drop(label))
    X, y = table[terms].to_numpy(float), table[label].to_numpy(float)
    result = fit(name, X, y, **({"penalty": 1} if detail == "lambda=1" else {}))
    if result["status"] != "ok":
        return {"separation": result["status"]}
    b, terms = result["coefficients"], ["intercept", *terms]
    return {
        "separation": "ok",
        "deviance": modern.deviance(b, X, y),
        "penalized_log_likelihood": modern.firth_criterion(b, X, y),
        **dict(zip(terms, b)),
        **{f"ratio:{term}": value / b[1] for term, value in zip(terms, b)},
        **{f"se:{term}": value for term, value in zip(terms, result.get("standard_errors", []))},
    }


@pytest.mark.parametrize("name", LABELS)
def test_real_data_give_their_known_answers(name, outside_data):
    table = pd.read_csv(outside_data(f"data/{name}.csv"))
    expected = pd.read_csv(outside_data("data/expected.csv"), dtype=str).query("dataset == @name")
    assert len(expected)
    for row in expected.itertuples():
        found = _quantities(table, LABELS[name], row.method)[row.quantity]
        if row.quantity == "separation":
            assert found == ("ok" if row.value == "none" else "separated")
        elif row.source.startswith("computed"):
            assert found == pytest.approx(float(row.value), rel=1e-6), row
        else:
            rounding = 0.5 * 10.0 ** -len(row.value.partition(".")[2])
            allowed = 1e-4 if "SAS" in row.source else 2e-4 if "Fisher" in row.source else rounding
            assert found == pytest.approx(float(row.value), abs=allowed), row
    if name == "endometrial":
        kept = fit("llr", table[["NV", "PI", "EH"]], table["HG"], keep_last_iterate=True)
        assert kept["coefficients"][1] == pytest.approx(18.19, abs=0.005)
