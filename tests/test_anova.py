"""The split-plot ANOVA against statsmodels."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from scipy import special, stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

import discrimlab
from discrimlab import InputError
from discrimlab.pipeline.analysis.published import judge
from discrimlab.pipeline.analysis.source import Source
from discrimlab.pipeline.simulation import Simulation
from discrimlab.workflows.catalogue import load_study
from tests.results import results_of

FACTORS = {"x": [1, 2, 3], "y": ["p", "q"], "z": [0.1, 0.2, 0.3, 0.4]}
MODEL = "(C(x) + C(y) + C(z) + C(method)) ** 3"


@pytest.fixture(scope="module")
def results():
    """Its effects multiply, so that the logarithm is the right scale."""
    random, shape = np.random.default_rng(1), (4, 3, 2, 4)
    logs = sum(random.normal(0, 1, np.where(np.arange(4) == j, shape, 1)) for j in range(4))
    return results_of(np.exp(logs[..., None] + random.normal(0, 0.3, (*shape, 30))), **FACTORS)


def cell_figures(results, statistic="mean"):
    loss = results["loss"]
    figures = loss.mean("replicate") if statistic == "mean" else loss.std("replicate", ddof=1)
    return figures.to_dataframe().reset_index()


def by_terms(table):
    terms = (frozenset(name.replace("C(", "").replace(")", "").split(":")) for name in table.index)
    return dict(zip(terms, table.to_dict("records")))


@pytest.mark.parametrize(
    ("statistic", "transform", "function"),
    [("mean", "none", np.positive), ("mean", "sqrt", np.sqrt), ("sd", "log", np.log)],
)
def test_the_table_matches_statsmodels(results, statistic, transform, function):
    data = cell_figures(results, statistic)
    data["loss"] = function(data["loss"])
    fitted = ols(f"loss ~ {MODEL}", data).fit()
    theirs = by_terms(anova_lm(fitted))
    whole = data.groupby(list(FACTORS), as_index=False)["loss"].mean()
    tests = theirs | by_terms(anova_lm(ols("loss ~ (C(x) + C(y) + C(z)) ** 2", whole).fit()))
    ours = discrimlab.anova(results, statistic=statistic, transform=transform, test="pooled")
    assert len(ours.table) == 15
    for row in ours.table.itertuples():
        terms = frozenset(row.effect.removesuffix(" (error)").split(" x "))
        sums = theirs[terms if len(terms) < 4 else frozenset(["Residual"])]
        assert (row.df, row.ss) == pytest.approx((sums["df"], sums["sum_sq"]))
        assert row.eta2 == pytest.approx(row.ss / fitted.centered_tss)
        if not row.effect.endswith("(error)"):
            assert (row.F, row.p) == pytest.approx((tests[terms]["F"], tests[terms]["PR(>F)"]))
    np.testing.assert_allclose(np.sort(ours.residuals), np.sort(fitted.resid), atol=1e-9)
    assert ours.lsd == pytest.approx(stats.t.ppf(0.975, 18) * np.sqrt(2 * fitted.scale / 24))


def test_contrasts_match_a_regression_on_their_codes(results):
    data = cell_figures(results)
    data["first"] = data["method"].map({"a": -1, "b": -1, "c": -1, "d": 3})
    data["second"] = data["method"].map({"a": 1, "b": 1, "c": -2, "d": 0})
    theirs = anova_lm(ols("loss ~ C(x) * (first + second)", data).fit())["sum_sq"]
    ours = discrimlab.anova(results, contrasts=["d", "a b vs c"])
    parts = ours.contrasts.query("effect == 'x x method'")
    assert parts["contrast"].tolist() == ["d vs others", "a, b vs c", "remainder"]
    assert parts["ss"][:2].tolist() == pytest.approx(theirs[["C(x):first", "C(x):second"]].tolist())
    whole = ours.table.set_index("effect").loc["x x method"]
    assert (parts["ss"].sum(), parts["df"].sum()) == pytest.approx((whole["ss"], whole["df"]))


def test_a_published_sum_of_squares_is_set_against_that_of_the_anova(results):
    ours = discrimlab.anova(results, transform="log", contrasts=["d"])
    sums = ours.contrasts.query("effect == 'x x z x method'")["ss"].tolist()
    table = {"source": "T", "statistic": "ss", "measure": "loss", "transform": "log"}
    table |= {"methods": list("abcd"), "effect": ["z", "x"], "columns": ["part", "value"]}
    table["rows"] = [["whole effect", sum(sums)], ["d", sums[0]], ["remainder", 2 * sums[1]]]
    # With no spread within cells, every drawn run has these sums.
    steady = results["loss"].mean("replicate").values[..., None].repeat(200, axis=-1)
    frame = judge(Source(results_of(steady, study={"published": {"figures": [table]}}, **FACTORS)))
    assert frame["simulated"].tolist() == pytest.approx([sum(sums), *sums])
    assert frame["verdict"].tolist() == ["agrees", "agrees", "differs"]


def test_box_cox_is_the_profile_likelihood_and_finds_the_logarithm(results):
    ours, data = discrimlab.anova(results, transform="auto"), cell_figures(results)
    assert ours.power == 0

    def likelihood(power):
        fitted = ols(f"loss ~ {MODEL}", data.assign(loss=special.boxcox(data["loss"], power))).fit()
        return fitted.llf + (power - 1) * np.log(data["loss"]).sum()

    profile = ours.box_cox.set_index("power")["log_likelihood"]
    assert profile[0.5] - profile[-1] == pytest.approx(likelihood(0.5) - likelihood(-1))


def test_methods_within_the_lsd_share_a_letter(results):
    ours = discrimlab.anova(results, test="pooled")
    for one in ours.means.itertuples():
        for other in ours.means.itertuples():
            assert bool({*one.group} & {*other.group}) == (abs(one.mean - other.mean) <= ours.lsd)


def test_a_corrected_contrast_is_an_anova_of_its_own_scores(results):
    wide = cell_figures(results).pivot(index=list(FACTORS), columns="method", values="loss")
    scores = (3 * wide["d"] - wide[["a", "b", "c"]].sum(axis=1)).rename("score").reset_index()
    theirs = by_terms(anova_lm(ols("score ~ (C(x) + C(y) + C(z)) ** 2", scores).fit()))
    ours = discrimlab.anova(results, contrasts=["d"]).contrasts
    rows = ours.query("contrast == 'd vs others' and effect != 'method'")
    assert len(rows) == 6
    for row in rows.itertuples():
        test = theirs[frozenset(row.effect.split(" x ")[:-1])]
        assert (row.F, row.p) == pytest.approx((test["F"], test["PR(>F)"]))


def test_the_correction_is_that_of_greenhouse_and_geisser(results):
    data = cell_figures(results)
    data["residual"] = ols(f"loss ~ {MODEL}", data).fit().resid
    residuals = data.pivot(index=list(FACTORS), columns="method", values="residual")
    eigenvalues = np.linalg.eigvalsh(residuals.cov())
    epsilon = eigenvalues.sum() ** 2 / (3 * np.square(eigenvalues).sum())
    row = discrimlab.anova(results).table.set_index("effect").loc["z x method"]
    assert row["epsilon"] == pytest.approx(epsilon)
    assert row["p"] == pytest.approx(stats.f.sf(row["F"], 9 * epsilon, 18 * epsilon))


def test_with_no_effects_few_p_values_are_small():
    """One cell's replicates of the thesis's methods are dealt into a 3 x 4 x 2 design."""
    study = load_study("collinearity")
    cell = next(x for x in study.cells if tuple(x.labels.values()) == (0.01, 3, 100))
    drawn = Simulation(cell, study.seed, study.methods, study.measures).run(0, 150 * 24 * 100)
    errors = np.array([drawn["actual_error", name] for name in study.methods])
    errors[:, np.isnan(errors).any(axis=0)] = np.nan
    # With their means taken out, the methods do not differ either.
    errors -= np.nanmean(errors, axis=1, keepdims=True)
    factors, small = {"x": [1, 2, 3], "y": [1, 2, 3, 4], "z": [1, 2]}, defaultdict(list)
    for values in errors.reshape(5, 150, 3, 4, 2, 100).swapaxes(0, 1):
        ours = discrimlab.anova(results_of(values, study.methods, **factors), contrasts=["pclr"])
        small["effects"] += (ours.table.query("stratum == 'subplot'")["p"].dropna() < 0.05).tolist()
        for row in ours.contrasts.itertuples():
            small[row.contrast].append(row.p < 0.05)
        groups = ours.means["group"]
        small["letters"] += [not {*x} & {*y} for x, y in itertools.combinations(groups, 2)]
    shares = {name: np.mean(each) for name, each in small.items()}
    print(shares)
    assert max(shares.values()) <= 0.1


def test_by_default_methods_share_a_letter_unless_their_own_difference_is_steady():
    """b is steadily a little above a. c is between them on average, and far less steady."""
    random = np.random.default_rng(2)
    values = random.normal(0, [[[1e-3]], [[1e-3]], [[1]]], (3, 12, 1))
    values += np.array([0, 0.1, 0.05])[:, None, None] - values.mean(axis=1, keepdims=True)
    ours = discrimlab.anova(results_of(values.repeat(2, axis=2), x=range(12)))
    assert dict(zip(ours.means["method"], ours.means["group"])) == {"a": "a", "c": "ab", "b": "b"}


def test_the_thesis_asks_for_its_pooled_test():
    assert {entry["test"] for entry in load_study("collinearity").file.anova} == {"pooled"}


def test_the_error_of_an_sd_is_that_of_the_summary():
    results = results_of(np.random.default_rng(3).laplace(size=(2, 3, 500)), x=[1, 2, 3])
    ours = discrimlab.anova(results, statistic="sd").means.sort_values("method")
    np.testing.assert_allclose(ours["mcse"], discrimlab.summarize(results, by=[])["sd_mcse"])


def test_rounding_is_not_tested_as_an_effect():
    values = np.array([0.1, 0.7, 0.3])[:, None, None] + np.array([0.01, 0.37])[:, None]
    ours = discrimlab.anova(results_of(np.tile(values, (3, 1, 1, 7)), x=[1, 2, 3], y=[1, 2]))
    assert ours.table["F"].isna().all()
    assert ours.means["group"].tolist() == ["a"] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "a"}, "two methods"),
        ({"transform": "cube"}, "unknown transform"),
        ({"contrasts": "a vs a"}, "no method twice"),
        ({"contrasts": "a vs e"}, "unknown method"),
        ({"statistic": "median"}, "statistic"),
        ({"test": "exact"}, "corrected"),
    ],
)
def test_bad_options_are_refused(results, options, message):
    with pytest.raises(InputError, match=message):
        discrimlab.anova(results, **options)


def test_an_empty_cell_is_named(results):
    values = results["loss"].values.copy()
    values[1, 2, 0, 3] = np.nan
    with pytest.raises(InputError, match=r"b has no finite mean of loss at x=3, y=p, z=0\.4"):
        discrimlab.anova(results_of(values, **FACTORS))
