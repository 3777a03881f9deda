"""`summarize` and `compare` against plain NumPy, SciPy, rsimsum and their own claims."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import discrimlab
from discrimlab import InputError
from discrimlab.kernels.status import DIVERGED, OK, PENDING, SEPARATED
from discrimlab.pipeline.analysis import source
from discrimlab.pipeline.analysis.estimates import describe
from discrimlab.pipeline.analysis.published import judge
from discrimlab.pipeline.simulation import Simulation
from discrimlab.workflows.catalogue import load_study
from discrimlab.workflows.layouts.pivot import Pivot
from discrimlab.workflows.layouts.summary import SummaryLayout
from tests.reference.validity import best_set
from tests.results import coefficients_of, results_of
from tests.studies import small_study

RATES = [0, 0.1, 0.6]


@pytest.fixture
def values():
    """(method, x, y, replicate), correlated across methods, each failing at its own rate."""
    random = np.random.default_rng(1)
    values = np.exp(random.normal(0, 0.3, (3, 2, 3, 700)) + random.normal(0, 0.3, (2, 3, 700)))
    values[random.random(values.shape) < np.reshape(RATES, (3, 1, 1, 1))] = np.nan
    return values


@pytest.fixture
def results(values):
    return results_of(values, x=[1, 2], y=["p", "q", "r"])


def by_method(frame, column):
    """A column as (method, *cells)."""
    methods = frame["method"].nunique()
    return frame[column].to_numpy().reshape(-1, methods).T


@pytest.mark.parametrize("slab", [64, 3 * 700 * 2, source.SLAB_VALUES])
@pytest.mark.parametrize("policy", ["drop-fit", "drop-replicate", "replace:b"])
def test_each_policy_gives_the_plain_figures(values, results, policy, slab, monkeypatch):
    monkeypatch.setattr(source, "SLAB_VALUES", slab * 3)
    kept = {
        "drop-fit": values,
        "drop-replicate": np.where(np.isnan(values).any(axis=0), np.nan, values),
        "replace:b": np.where(np.isnan(values), values[1], values),
    }[policy].reshape(3, 6, -1)
    used = (~np.isnan(kept)).sum(axis=-1)
    expected = {
        "mean": np.nanmean(kept, axis=-1),
        "sd": np.nanstd(kept, axis=-1, ddof=1),
        "mcse": np.nanstd(kept, axis=-1, ddof=1) / np.sqrt(used),
        "mean_log": np.nanmean(np.log(kept), axis=-1),
        "used": used,
        "failed": np.isnan(values).sum(axis=-1).reshape(3, 6),
    }
    expected |= dict(zip(["q1", "median", "q3"], np.nanquantile(kept, [0.25, 0.5, 0.75], axis=-1)))
    frame = discrimlab.summarize(results, policy)
    for column, figures in expected.items():
        np.testing.assert_allclose(by_method(frame, column), figures, rtol=1e-11, err_msg=column)
    assert (frame["separated"] == frame["failed"]).all()
    assert (frame.eval("used + failed + dropped - replaced") == 700).all()


def _shapes(random, n):
    late = random.normal(size=n)
    late[: n // 2] = np.nan
    return {
        "normal": random.normal(size=n),
        "ties": random.binomial(50, 0.1, n) / 50,
        "two values": random.integers(0, 2, n).astype(float),
        "constant": np.full(n, 0.3),
        "rising": np.sort(random.normal(size=n)),
        "falling": -np.sort(random.poisson(30, n)).astype(float),
        "sparse": np.where(random.random(n) < 0.001, random.normal(size=n), np.nan),
        "late": late,
        "large mean": 1e9 + random.normal(size=n),
    }


@pytest.mark.parametrize("slab", [4096, source.SLAB_VALUES])
@pytest.mark.parametrize("shape", _shapes(np.random.default_rng(0), 1))
def test_streamed_quartiles_are_exact(shape, slab, monkeypatch):
    monkeypatch.setattr(source, "SLAB_VALUES", slab)
    values = _shapes(np.random.default_rng(2), 50_001)[shape]
    row = discrimlab.summarize(results_of(values[None])).iloc[0]
    expected = np.nanquantile(values, [0.25, 0.5, 0.75])
    np.testing.assert_allclose(row[["q1", "median", "q3"]].tolist(), expected, rtol=1e-14)
    assert row["sd"] == pytest.approx(np.nanstd(values, ddof=1), rel=1e-6, abs=1e-15)


def test_replicates_in_random_order_are_read_once(monkeypatch):
    monkeypatch.setattr(source, "SLAB_VALUES", 1 << 15)
    results, reads = results_of(np.random.default_rng(3).gamma(2, size=(1, 1 << 18))), []
    read = source.Source._read
    monkeypatch.setattr(source.Source, "_read", lambda *x: reads.append(x[1]) or read(*x))
    discrimlab.summarize(results)
    assert reads.count("loss") == 8


def test_errors_match_the_spread_of_their_figures():
    values = np.random.default_rng(4).gamma(4, size=(1, 1500, 400))
    frame = discrimlab.summarize(results_of(values, sample=range(1500)))
    for name in ("sd", "median", "q1", "q3", "mean_log"):
        assert frame[f"{name}_mcse"].mean() == pytest.approx(frame[name].std(), rel=0.07), name


def test_intervals_cover_the_truth():
    """The truth is the mean of 1,000,000 other replicates."""
    factors = {"distance": [2], "training_size": [50]}
    methods = ["ldf", "bldf", "llr"]
    study = load_study(small_study(methods=methods, measures=["actual_error"], factors=factors))
    simulation = Simulation(study.cells[0], study.seed, study.methods, study.measures)
    drawn = simulation.run(0, 1_400_000)
    errors = np.array([drawn["actual_error", name] for name in methods])
    others = errors[:, 400_000:]
    results = results_of(errors[:, :400_000].reshape(3, 2000, 200), methods, sample=range(2000))

    frame = discrimlab.summarize(results)
    misses = abs(by_method(frame, "mean") - np.nanmean(others, axis=1)[:, None])
    shares = {"means": (misses <= 1.96 * by_method(frame, "mcse")).mean(axis=1)}
    truth = np.nanmean(others - others[0], axis=1)[:, None]
    for count in (2, 3):
        frame = discrimlab.compare(results, methods=methods[:count])
        low, high = by_method(frame, "low"), by_method(frame, "high")
        holds = (low <= truth[:count]) & (truth[:count] <= high)
        shares[f"differences of {count} methods"] = holds[1:].all(axis=0).mean()
    print(shares)
    for share in shares.values():
        assert np.all((share >= 0.93) & (share <= 0.97))


def test_averages_weigh_cells_equally(values, results):
    frame = discrimlab.summarize(results, by="x")
    errors = stats.sem(values, axis=-1, nan_policy="omit")
    np.testing.assert_allclose(by_method(frame, "mean"), np.nanmean(values, axis=-1).mean(axis=-1))
    np.testing.assert_allclose(by_method(frame, "mcse"), np.linalg.norm(errors, axis=-1) / 3)
    assert by_method(frame, "failed").tolist() == np.isnan(values).sum(axis=(2, 3)).tolist()


def test_a_cell_with_nothing_left_has_a_row_and_no_figure(values):
    values[2, 0, 0], values[:, 1, 2] = np.nan, np.nan
    results = results_of(values, x=[1, 2], y=["p", "q", "r"])
    frame = discrimlab.summarize(results)
    empty = frame[frame["used"] == 0]
    assert (len(frame), len(empty)) == (18, 4)
    assert empty[["mean", "mcse", "sd", "median"]].isna().all(axis=None)
    assert (empty["failed"] == 700).all()
    assert not empty["best"].any()
    grand = discrimlab.summarize(results, by=[])
    assert grand["mean"][0] == pytest.approx(values[0].reshape(6, -1)[:5].mean())
    assert np.isnan(grand["mean"][2])
    assert grand["empty_cells"].tolist() == [1, 1, 2]


def test_pending_fits_are_not_failures_and_are_not_replaced():
    status = np.array([[OK, OK, OK, OK], [OK, DIVERGED, SEPARATED, PENDING]])
    values = np.where(status == OK, [[1.0, 2, 3, 4]], np.nan)
    row = discrimlab.summarize(results_of(values, status=status), "replace:a").iloc[1]
    counts = row[["used", "failed", "pending", "replaced", "diverged", "separated"]].tolist()
    assert (row["mean"], counts) == (2, [3, 2, 1, 2, 1, 1])


def test_filters_change_no_figure(results):
    whole = discrimlab.summarize(results, "drop-replicate").set_index(["x", "y", "method"])
    part = discrimlab.summarize(results, "drop-replicate", where={"y": ["r", "p"]}, methods="a")
    part = part.set_index(["x", "y", "method"])
    assert len(part) == 4
    pd.testing.assert_frame_equal(part.iloc[:, :7], whole.loc[part.index].iloc[:, :7])


def test_any_part_of_a_dataset_can_be_summarised(values, results):
    part = (
        results.sel({"method": "b", "x": 2}).isel(replicate=slice(100)).transpose("replicate", ...)
    )
    frame = discrimlab.summarize(part.chunk(replicate=30))
    np.testing.assert_allclose(frame["mean"], np.nanmean(values[1, 1, :, :100], axis=-1))
    with pytest.raises(InputError, match="status"):
        discrimlab.summarize(results["loss"])


def test_differences_are_scipys_paired_t_intervals(values, results):
    frame = discrimlab.compare(results, "b", where={"x": 1, "y": "q"}).set_index("method")
    for k, name in ((0, "a"), (2, "c")):
        test = stats.ttest_rel(values[k, 0, 1], values[1, 0, 1], nan_policy="omit")
        expected = test.confidence_interval(np.sqrt(0.95))
        assert frame.loc[name, ["low", "high"]].tolist() == pytest.approx(list(expected))
        assert frame.loc[name, "used"] == test.df + 1


def test_an_average_of_two_cells_has_welchs_interval():
    gaps = np.random.default_rng(5).normal(size=(2, 6)) * [[1], [3]]
    row = discrimlab.compare(results_of(np.array([gaps * 0, gaps]), x=[1, 2]), by=[]).iloc[1]
    expected = stats.ttest_ind(gaps[0] / 2, -gaps[1] / 2, equal_var=False).confidence_interval()
    assert [row["low"], row["high"]] == pytest.approx(list(expected))


@pytest.mark.parametrize(
    ("better", "words"),
    [("lower", "better worse"), ("higher", "worse better"), ("neither", "lower higher")],
)
def test_verdicts_follow_the_direction_of_the_measure(better, words):
    base, noise = np.random.default_rng(6).normal(size=(2, 200))
    values = base + np.array([0 * noise, noise - 1, noise + 1, noise - noise.mean(), 0 * noise])
    verdicts = discrimlab.compare(results_of(values, better=better))["verdict"].tolist()
    assert verdicts == ["baseline", *words.split(), "unclear", "same"]


def test_best_sets_are_those_of_morris_and_lieberman():
    random = np.random.default_rng(7)
    spreads = random.uniform(0.002, 0.03, (6, 400, 1))
    hits = 0.7 + random.normal(0, 0.008, (6, 400, 1)) + random.normal(0, 0.02, (400, 100))
    hits += spreads * random.normal(size=hits.shape)
    hits[5, ::3, 0] = np.nan
    study = {"best_set": "morris-lieberman"}
    results = results_of(hits, better="higher", study=study, x=range(400))
    best = by_method(discrimlab.summarize(results), "best")
    for cell in range(400):
        assert set(np.flatnonzero(best[:, cell])) == set(best_set(hits[:, cell].T))
    assert set(best.sum(axis=0)) >= {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("law", "low", "high"),
    [
        (stats.norm(), 0, 0),
        (stats.chi2(1), 0, 0.02),
        (stats.bernoulli(0.001, loc=1), 0, 0),
        (stats.pareto(1), 0.95, 1),
        (stats.cauchy(), 0.95, 1),
    ],
)
def test_heavy_tails_are_told_from_mere_skewness(law, low, high):
    values = law.rvs((1, 200, 2000), random_state=8).astype(float)
    assert (
        low <= discrimlab.summarize(results_of(values, x=range(200)))["heavy_tail"].mean() <= high
    )


def test_one_late_replicate_that_decides_the_mean_is_a_heavy_tail(monkeypatch):
    monkeypatch.setattr(source, "SLAB_VALUES", 2048)
    values = np.random.default_rng(9).gamma(2, size=(2, 5000))
    values[1, -1] = 1e6
    frame = discrimlab.compare(results_of(values))
    assert frame["verdict"].tolist() == ["baseline", "heavy tail"]
    assert frame["log_ratio"][1] == pytest.approx(np.log(values[1] / values[0]).mean())


def test_an_infinite_value_of_a_measure_with_no_direction_raises_no_warning():
    values = np.array([[1.0, 2.0, np.inf], [1.0, 2.0, 3.0]])
    frame = discrimlab.summarize(results_of(values, better="neither"))
    assert frame["mean"].tolist() == [np.inf, 2]
    assert not frame["ranked"].any()


@pytest.mark.parametrize("extreme", [np.inf, 1e200])
def test_an_overflowing_value_is_shown_as_a_heavy_tail(extreme):
    values = np.random.default_rng(9).random((3, 100))
    values[1, 3], values[2, 5] = extreme, np.nan
    results = results_of(values)
    tables = SummaryLayout(describe(source.Source(results)), Pivot([])).tables()
    assert [entry.mark for entry in tables[0].rows[0][:3]] == ["", "†", ""]
    assert discrimlab.summarize(results)["median"][1] == np.median(values[1])
    assert discrimlab.compare(results)["verdict"][1] == "heavy tail"


def test_an_average_has_a_heavy_tail_only_if_it_matters_to_its_error():
    values = np.random.default_rng(9).gamma(2, size=(2, 100, 1000))
    values[:, 0, 0] = 60, 6000
    results = results_of(values, x=range(100))
    assert discrimlab.summarize(results, where={"x": 0})["heavy_tail"].all()
    assert discrimlab.summarize(results, by=[])["heavy_tail"].tolist() == [False, True]


def test_a_heavy_tail_decides_nothing_that_is_within_ten_errors():
    values = np.random.default_rng(10).gamma(2, size=(4, 2000)) + np.array([[0], [5], [6], [10]])
    values[[0, 3], [0, 1]] = 2000
    frame = discrimlab.summarize(results_of(values))
    assert frame["best"].tolist() == [True, True, False, False]
    assert frame["ranked"].tolist() == [True, True, True, False]


def test_performance_measures_follow_their_definitions():
    random, truth = np.random.default_rng(11), 0.4
    t = 0.45 + random.normal(0, 0.15, 500) + random.normal(0, [[0.1], [0.05]], (2, 500))
    se = random.uniform(0.1, 0.2, t.shape)
    t[1, :20] = se[1, :20] = np.nan
    frame = discrimlab.summarize(coefficients_of(t, se, truth, "ab"), measures="b0")
    (base, t), se, r = t[:, 20:], se[1, 20:], 480
    e, m, ratio = t.std(ddof=1), np.sqrt(np.mean(se**2)), base.var() / t.var()
    of_m, z = np.var(se**2, ddof=1) / (4 * r * m**4), stats.norm.ppf(0.975)
    of_base, of_t = stats.zscore([base, t], axis=1, ddof=1) ** 2
    expected = {
        "bias": (t.mean() - truth, e / np.sqrt(r)),
        "empirical_se": (e, stats.sem((t - t.mean()) ** 2) / (2 * e)),
        "mse": (np.mean((t - truth) ** 2), stats.sem((t - truth) ** 2)),
        "relative_precision": (100 * (ratio - 1), 100 * ratio * stats.sem(of_base - of_t)),
        "model_se": (m, m * np.sqrt(of_m)),
        "model_se_error": (100 * (m / e - 1), 50 * m / e * stats.sem((se / m) ** 2 - of_t)),
    }
    for name, hits in {
        "coverage": abs(t - truth) <= z * se,
        "bias_eliminated_coverage": abs(t - t.mean()) <= z * se,
        "rejection": abs(t) > z * se,
    }.items():
        expected[name] = hits.mean(), hits.std() / np.sqrt(r)
    for name, pair in expected.items():
        assert frame.loc[1, [name, f"{name}_mcse"]].tolist() == pytest.approx(pair), name


@pytest.mark.parametrize("law", [stats.norm(), stats.laplace(), stats.gamma(3)])
def test_errors_of_spreads_hold_whether_or_not_the_estimates_are_normal(law):
    random = np.random.default_rng(14)
    shared, own = law.rvs((2, 1000, 1000), random_state=random)
    t = np.array([shared, shared + 0.5 * own])
    results = results_of(t, x=range(1000)).drop_vars("loss").assign_coords(term=["b0"])
    dimensions = (*results["status"].dims, "term")
    results["coefficients"] = dimensions, t[..., None]
    results["standard_errors"] = dimensions, 1 + 0.2 * abs(t[..., None])
    frame = discrimlab.summarize(results, measures="b0").query("method == 'b'")
    assert frame["empirical_se_mcse"].equals(frame["sd_mcse"])
    for name in ("empirical_se", "relative_precision", "model_se_error"):
        print(name, frame[f"{name}_mcse"].mean() / frame[name].std())
        assert frame[f"{name}_mcse"].mean() == pytest.approx(frame[name].std(), rel=0.07), name


def test_performance_measures_match_rsimsum(outside_data):
    data = pd.read_csv(outside_data("data/misim.csv")).pivot(index="method", columns="dataset")
    results = coefficients_of(data["b"].to_numpy(), data["se"].to_numpy(), 0.5, data.index)
    frame = discrimlab.summarize(results, measures="b0", baseline="CC").set_index("method")
    expected = pd.read_csv(outside_data("data/expected.csv")).query("dataset == 'misim'")
    assert len(expected) == 66
    # These errors of rsimsum assume normality, and MIsim's estimates have excess kurtosis.
    assumed = [f"mcse:{x}" for x in ("empirical_se", "relative_precision", "model_se_error")]
    expected = expected[~expected["quantity"].isin(assumed)]
    assert len(expected) == 57
    for row in expected.itertuples():
        column = "_".join(reversed(row.quantity.split(":")))
        assert frame.loc[row.method, column] == pytest.approx(float(row.value), abs=5e-5), row


@pytest.mark.parametrize(
    ("statistic", "value", "verdict"),
    [
        ("mean", 5.24, "agrees"),
        ("mean", 5.33, "differs"),
        ("sd", 0.87, "agrees"),
        ("sd", 0.75, "differs"),
        ("median", 4.75, "agrees"),
        ("iqr", 1.95, "differs"),
        ("ok_share", 0.99, "differs"),
        ("ok_share", 1.0, "agrees"),
    ],
)
def test_a_published_figure_is_judged_by_the_papers_own_error(statistic, value, verdict):
    """In 100 draws from N(5, 1) the mean has an error of 0.1, and the SD of 0.07."""
    figure = {"source": "T", "measure": "loss", "statistic": statistic, "value": value}
    figures = [figure | {"method": name} for name in "az"]
    study = {"published": {"replicates": 100, "figures": figures}}
    values = np.random.default_rng(12).normal(5, 1, (1, 100_000))
    frame = judge(source.Source(results_of(values, study=study)))
    assert frame["verdict"].tolist() == [verdict, "not run"]


@pytest.mark.parametrize("replicates", [8, 1000])
def test_one_true_figure_in_a_hundred_differs(replicates):
    random, cells = np.random.default_rng(13), 500
    papers = stats.norm(0, 1 / np.sqrt(25)).ppf((np.arange(cells) + 0.5) / cells)
    rows = [[x, round(value, 4)] for x, value in enumerate(papers.tolist())]
    table = {"source": "T", "method": "a", "measure": "loss", "columns": ["x", "value"]}
    study = {"published": {"replicates": 25, "figures": [table | {"rows": rows}]}}
    results = results_of(random.normal(size=(1, cells, replicates)), study=study, x=range(cells))
    assert 1 <= (judge(source.Source(results))["verdict"] == "differs").sum() <= 13
