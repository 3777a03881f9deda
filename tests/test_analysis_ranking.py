"""Who is called best: the best set, the headlines, and measures with a target or no direction."""

import itertools
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import discrimlab
from discrimlab import InputError
from discrimlab.kernels.status import OK
from discrimlab.pipeline.analysis.source import Source
from discrimlab.workflows.catalogue import load_study
from discrimlab.workflows.overview import overview
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.report.findings import findings
from tests.results import results_of
from tests.studies import small_study


def best_of(results, **options):
    """(method, cell)"""
    frame = discrimlab.summarize(results, **options)
    return frame["best"].to_numpy().reshape(-1, results.sizes["method"]).T


def test_a_method_that_lacks_some_fits_is_best_if_it_wins_its_pairs(cli, tmp_path):
    population = {"kind": "gaussian-groups", "predictors": 5, "collinearity": 0.9}
    study = small_study(methods=["llr", "rlr", "firth"], measures=["actual_error"])
    study |= {"population": population, "factors": {"training_size": [40]}}
    results = discrimlab.run(study, tmp_path / "run", progress=False)
    assert best_of(results).ravel().tolist() == [False, True, False]
    share = (results["status"][1] != OK).mean().compute().item()
    assert share > 0.05
    assert discrimlab.compare(results)["failed_share"][1] == pytest.approx(share)
    assert re.search(rf"\)\* .* rlr {100 * share:.3g}%\n", cli("summary", "run").out)
    assert f"rlr ({100 * share:.3g}% failed)" in cli("compare", "run").out


def test_the_best_set_is_the_methods_that_no_paired_t_test_beats():
    random, shape = np.random.default_rng(1), (5, 200, 1)
    values = random.normal(0, 0.3, shape) + random.normal(size=(200, 150))
    values += random.uniform(0.05, 2, shape) * random.normal(size=values.shape)
    values[random.random(values.shape) < random.choice([0, 0.1, 0.6], shape)] = np.nan
    beaten = np.zeros(shape[:2], bool)
    for k, other in itertools.permutations(range(5), 2):
        gaps = values[k] - values[other]
        m = np.isfinite(gaps).sum(axis=-1)
        t = np.nanmean(gaps, axis=-1) / np.nanstd(gaps, axis=-1, ddof=1) * np.sqrt(m)
        beaten[k] |= t > np.sqrt(4 * (m - 1) / (m - 4) * stats.f.ppf(0.99, 4, m - 4))
    best = best_of(results_of(values, x=range(200)))
    np.testing.assert_array_equal(best, ~beaten)
    assert set(best.sum(axis=0)) >= {1, 2, 3, 4, 5}


def test_the_true_best_is_kept_and_a_flattered_method_is_not():
    """a, b and c are equally good. d is worse, but fails on the hardest third of the samples."""
    random = np.random.default_rng(2)
    hardness = random.normal(size=(2000, 200))
    values = hardness + random.normal([[[0]], [[0]], [[0]], [[0.3]]], 0.2, (4, *hardness.shape))
    values[1, hardness < -1] = values[3, hardness > 0.4] = np.nan
    best = best_of(results_of(values, x=range(2000)))
    print("all three kept", best[:3].all(axis=0).mean())
    assert best[:3].all(axis=0).mean() >= 0.99
    assert not best[3].any()


def test_a_handful_of_fits_puts_a_method_in_the_set_only_if_they_beat_the_rest():
    random = np.random.default_rng(3)
    values = random.normal(0, 0.1, (2, 2, 500)) + np.array([[0, 0], [0, -1]])[..., None]
    values[1, :, 8:] = np.nan
    assert best_of(results_of(values, x=[1, 2])).T.tolist() == [[True, False], [False, True]]


def test_a_heavy_tail_keeps_no_method_in_the_set_that_is_far_behind():
    values = stats.pareto(1.3).rvs((3, 2, 2000), random_state=4)
    values[:, :, 0] = 2000
    values[1], values[2, 0] = values[1] + 100, 100 + np.arange(2000) % 2
    values[2, 1] += 1
    assert best_of(results_of(values, x=[1, 2])).T.tolist() == [[True, False, False]] * 2


def test_validity_asks_for_the_rule_of_its_paper():
    assert load_study("validity").file.best_set == "morris-lieberman"
    with pytest.raises(InputError, match="best_set"):
        load_study(small_study(best_set="hotelling"))


def test_every_headline_is_on_common_replicates(cli, tmp_path):
    """`llr` fails on the samples that are easy to classify, where the others' errors are least."""
    study = small_study(methods=["ldf", "llr"], measures=["apparent_error", "actual_error"])
    study |= {"factors": {"distance": [2, 3], "training_size": [30]}}
    results = discrimlab.run(study, tmp_path / "run", progress=False).load()
    own = results["apparent_error"]
    common = own.where(own.notnull().all("method"))
    own, common = (x.mean("replicate").values.reshape(2, 2) for x in (own, common))
    assert own[0].mean() < own[1].mean() == common[1].mean() < common[0].mean()

    def first(pattern, text):
        return pytest.approx(float(re.search(pattern, text)[1]), abs=5e-4)

    ending, summary = overview(tmp_path / "run"), cli("summary", "run").out
    assert common[0].mean() == first(r"grand mean +([\d.]+)", ending)
    assert common[0, 1] == first(r"\n  3 +([\d.]+)", ending)
    assert own[0].mean() == first(r"own fits +([\d.]+)", ending)
    assert common[0, 1] == first(r"\n3 +30 +([\d.]+)", summary)
    assert own[0, 1] == first(r"(?s)own fits.*?\n3 +30 +([\d.]+)", summary)
    ranking = findings(Evidence(Source(results, measures="apparent_error")))[0]
    assert common[0].mean() == first(r"is ([\d.]+)", ranking)
    table = discrimlab.anova(results).means.set_index("method")
    assert table["mean"]["ldf"] == pytest.approx(common[0].mean())


def test_a_method_that_often_fails_does_not_reverse_two_that_never_do(tmp_path):
    study = small_study(methods=["ldf", "llr", "firth"], measures=["calibration_slope"])
    study |= {"population": {"kind": "gaussian-groups", "distance": 3}, "replicates": 2000}
    results = discrimlab.run(study | {"factors": {"training_size": [30, 50]}}, tmp_path).load()
    squares = np.log(results["calibration_slope"].clip(0.01)) ** 2
    narrowed = squares.where(results["status"].sel(method="llr") == "ok")
    whole, narrowed = (np.sqrt(x.mean("replicate")).mean(axis=1) for x in (squares, narrowed))
    assert whole[2] < whole[0]
    assert narrowed[0] < narrowed[2]
    found = findings(Evidence(Source(results)))
    assert f"firth has the lowest RMSD of calibration slope, {whole[2].item():.3f}" in found[0]
    assert not any("firth breaks down" in finding for finding in found)


def test_values_that_are_undefined_narrow_the_common_replicates_too():
    values = np.random.default_rng(5).normal(size=200) + np.array([[0], [0.1]])
    values[1, values[0] > 0] = np.nan
    results = results_of(values, status=np.full(values.shape, OK))
    assert "a has the lowest mean loss" in findings(Evidence(Source(results)))[0]


def slopes_of(values, use="calibration_slope", **factors):
    """With the attributes that version 0.1.0 stored."""
    results = results_of(values, status=np.full(values.shape, OK), better="neither", **factors)
    results["loss"].attrs["use"] = use
    return results


def test_a_slope_is_ranked_by_its_log_and_no_constant_score_drops_out():
    """`a` has the mean nearest to 1, and `c` is perfect but for its constant scores."""
    slopes = np.random.default_rng(6).lognormal(
        [[-0.3], [-0.1], [0]], [[0.8], [0.2], [0.01]], (3, 500)
    )
    slopes[0, :3], slopes[2, :260] = [-0.4, 0, 0.005], np.nan
    frame = discrimlab.summarize(slopes_of(slopes))
    settled = np.maximum(np.nan_to_num(slopes, nan=1000), 0.01)
    squares = np.log(settled) ** 2
    rmsd = np.sqrt(squares.mean(axis=1))
    assert frame["best"].tolist() == [False, True, False]
    np.testing.assert_allclose(frame["rmsd"], rmsd)
    np.testing.assert_allclose(frame["rmsd_mcse"], stats.sem(squares, axis=1) / (2 * rmsd))
    np.testing.assert_allclose(frame["median"], np.median(settled, axis=1))
    assert (frame["floored"].tolist(), frame["constant"].tolist()) == ([3, 0, 0], [0, 0, 260])
    text = findings(Evidence(Source(slopes_of(slopes))))[0]
    assert text.startswith("b has the lowest RMSD")
    assert "raised to 0.01: 3 of a. Slopes set to 1,000 for a constant score: 260 of c." in text


def test_intervals_for_a_distance_from_the_target_cover_the_truth():
    random = np.random.default_rng(7)
    shared = random.normal(size=(2000, 400))
    intercepts = np.array(
        [0.3 + 0.4 * shared, 0.6 * shared + 0.8 * random.normal(size=shared.shape)]
    )
    results = slopes_of(intercepts, "calibration_intercept", x=range(2000))
    gaps = discrimlab.compare(results).query("method == 'b'")
    assert set(gaps["verdict"]) == {"worse"}
    frame = discrimlab.summarize(results)
    misses = abs(frame["rmsd"] - frame["method"].map({"a": 0.5, "b": 1}))
    shares = [(misses < 1.96 * frame["rmsd_mcse"]).mean(), gaps.eval("low < 0.5 < high").mean()]
    print(shares)
    assert shares == pytest.approx([0.95, 0.95], abs=0.015)


def test_what_is_computed_from_a_measure_does_not_inherit_its_target(tmp_path):
    study = small_study(replicates=20, methods=["ldf", "bldf"], measures=["calibration_slope"])
    results = discrimlab.run(study, tmp_path, progress=False)
    assert results["calibration_slope"].attrs["target"] == 1
    results["logged"] = results["calibration_slope"].copy(data=np.zeros(results["status"].shape))
    ranked = discrimlab.summarize(results).groupby("measure")["ranked"].any()
    assert ranked.to_dict() == {"calibration_slope": True, "logged": False}


@pytest.mark.parametrize("use", ["apparent_error", "plug_in_error"])
def test_an_error_on_the_training_set_has_no_direction_even_in_an_old_run(use):
    results = results_of(np.random.default_rng(8).normal([[0.1], [0.2]], 0.01, (2, 100)))
    results["loss"].attrs["use"] = use
    assert discrimlab.compare(results)["verdict"][1] == "higher"
    assert not best_of(results).any()


def gap(coefficients):
    return coefficients[1]


def gap_from(coefficients, target=0.0):
    return coefficients[1] - target


def test_a_users_measure_takes_a_target_that_is_no_part_of_its_fingerprint(tmp_path):
    def run(**keys):
        measures = [{"use": gap, **keys}, {"use": gap_from, "target": 5}]
        methods = [{"name": str(k), "use": "bldf", "k": k} for k in (0.01, 100)]
        study = small_study(replicates=50, methods=methods, measures=measures)
        study["factors"] = {"distance": [3], "training_size": [50]}
        results = discrimlab.run(study, tmp_path, progress=False)
        stored = json.loads((tmp_path / "run.json").read_text())["measures"]
        return results, stored, (tmp_path / "records.jsonl").read_bytes()

    plain, *before = run()
    largest = plain["gap"][0].mean().compute().item()
    for target, best in ((2 * largest, [True, False]), (0, [False, True])):
        results, *after = run(target=target)
        assert after == before
        for opened in (results, xr.open_zarr(tmp_path / "results.zarr")):
            assert best_of(opened, measures="gap").ravel().tolist() == best
    # A function that takes `target` gets it, as it did before the key had a meaning.
    np.testing.assert_allclose(results["gap_from"], results["gap"] - 5)
    assert not best_of(results, measures="gap_from").any()
    for keys, message in (
        ({"target": "1"}, "a number"),
        ({"target": 1, "better": "lower"}, "remove"),
    ):
        with pytest.raises(InputError, match=message):
            run(**keys)


def test_ranking_a_run_imports_no_numba(tmp_path):
    discrimlab.run(
        small_study(replicates=20, measures=["calibration_slope"]), tmp_path, progress=False
    )
    code = "import sys, discrimlab; discrimlab.summarize(sys.argv[1])['rmsd']"
    code += "; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
