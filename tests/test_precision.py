"""Running each cell until its Monte Carlo error is small enough."""

import json

import numpy as np
import pytest
from scipy import stats

import discrimlab
from discrimlab import InputError
from discrimlab.pipeline.precision import Precision, checkpoints
from tests.runs import fits_computed, interrupt, run, seem_slow
from tests.studies import assert_same_bits, small_study

pytestmark = pytest.mark.usefixtures("in_process")

CEILING = 5000
CHECKS = [1024, 2048, 4096, CEILING]
PLAIN = small_study(
    replicates=CEILING,
    methods=["ldf", "llr"],
    measures=["actual_error"],
    factors={"distance": [1, 2, 5], "training_size": [30, 100]},
)


def aiming_at(mcse, failures="drop-fit", **precision):
    precision = {"measure": "actual_error", "mcse": mcse, **precision}
    return PLAIN | {"precision": precision, "failures": failures}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return run(PLAIN, tmp_path_factory.mktemp("full")).load()


def stopping_points(full, study):
    """Worked out from a run that did not stop."""
    precision, counts = study["precision"], np.zeros((3, 2), int)
    for cell in np.ndindex(counts.shape):
        rows = full["actual_error"].values[:, *cell]
        if study["failures"] == "drop-replicate":
            rows = np.where(np.isnan(rows).any(axis=0), np.nan, rows)
        if study["failures"] == "replace:ldf":
            rows = np.where(np.isnan(rows), rows[0], rows)
        for counts[cell] in CHECKS:
            series = [rows[0] - rows[1]] if "difference" in precision else rows
            good = [x[: counts[cell]][~np.isnan(x[: counts[cell]])] for x in series]
            if all(
                len(x) >= 100 and x.std(ddof=1) / len(x) ** 0.5 <= precision["mcse"] for x in good
            ):
                break
    return counts


def assert_stops_as_it_should(results, full, study):
    counts = stopping_points(full, study)
    np.testing.assert_array_equal(results["replicates"], counts)
    expected = full.isel(replicate=slice(counts.max()))
    wanted = expected["replicate"] < results["replicates"]
    assert_same_bits(results[["actual_error"]], expected.where(wanted))
    return counts


@pytest.mark.parametrize(
    "study",
    [
        aiming_at(6e-4),
        aiming_at(6e-4, "drop-replicate"),
        aiming_at(5e-4, "replace:ldf"),
        aiming_at(1.5e-4, difference=["ldf", "llr"]),
    ],
)
def test_each_cell_stops_at_its_first_good_check_and_nothing_runs_past_it(tmp_path, full, study):
    counts = assert_stops_as_it_should(run(study, tmp_path), full, study)
    assert counts.min() < counts.max()
    assert fits_computed(tmp_path) == [2 * counts.sum()]


def test_interruptions_and_a_tighter_precision_change_nothing(tmp_path, full, monkeypatch):
    seem_slow(monkeypatch.setattr, 5e-4)
    run(aiming_at(2e-3), tmp_path)
    for _ in range(3):
        interrupt(aiming_at(6e-4), tmp_path, 2)
    counts = assert_stops_as_it_should(run(aiming_at(6e-4), tmp_path), full, aiming_at(6e-4))
    assert sum(fits_computed(tmp_path)) == 2 * counts.sum()


def test_status_names_the_cells_at_the_ceiling(tmp_path, cli):
    summary = discrimlab.summarize(run(aiming_at(6e-4), tmp_path / "run"))
    short = summary[~(summary["mcse"] <= 6e-4) | (summary["used"] < 100)]
    expected = set(zip(short["distance"], short["training_size"]))
    facts = json.loads(cli("status", "run", "--json").out)
    assert facts["complete"]
    assert {tuple(each["cell"].values()) for each in facts["at_ceiling"]} == expected
    shown = cli("status", "run").out
    assert f"{len(expected)} hit the ceiling of 5,000 replicates" in shown
    assert "distance=5, training_size=30: too few good fits" in shown


@pytest.mark.parametrize(
    ("precision", "message"),
    [
        ({"measure": "actual_eror"}, "did you mean 'actual_error'"),
        ({"measure": "coefficients"}, "a value for each term"),
        ({"mcse": 0}, "greater than 0"),
        ({"difference": ["ldf"]}, "takes two methods"),
        ({"difference": ["ldf", "lr"]}, "did you mean 'llr'"),
        ({"mse": 1}, "did you mean 'mcse'"),
    ],
)
def test_a_bad_precision_is_refused_before_a_run_is_made(tmp_path, precision, message):
    study = aiming_at(1e-3) | {"measures": ["actual_error", "coefficients"]}
    study["precision"] |= precision
    with pytest.raises(InputError, match=message):
        run(study, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def heavy(methods, mcse, replicates=2048):
    return {
        "replicates": replicates,
        "methods": methods,
        "measures": ["slope_squared_error"],
        "precision": {"measure": "slope_squared_error", "mcse": mcse},
        "population": {"kind": "gaussian-groups", "distance": 2, "training_size": 50},
    }


def test_a_heavy_tail_never_counts_as_reached(tmp_path, cli):
    assert run(heavy(["ldf"], 100, 10**5), tmp_path / "light").sizes["replicate"] <= 8192
    assert run(heavy(["ldf", "llr"], 100), tmp_path / "run").sizes["replicate"] == 2048
    (cell,) = json.loads(cli("status", "run", "--json").out)["at_ceiling"]
    assert cell == {"cell": {}, "mcse": None, "heavy_tail": True}
    shown = cli("status", "run").out
    assert "0 of 1 cells have reached" in shown
    assert "a heavy tail" in shown


@pytest.mark.parametrize(
    ("law", "fewest_claims"),
    [
        (stats.expon(), 400),
        (stats.lognorm(0.75), 380),
        (stats.norm(10), 400),
        (stats.lognorm(2), 0),
        (stats.pareto(1.2), 0),
        (stats.pareto(1.7), 0),
    ],
)
def test_a_claimed_precision_seldom_misses_the_true_mean(law, fewest_claims):
    rng, claims, misses = np.random.default_rng(1), 0, 0
    precision = Precision("x", law.mean() / 4, ("a",), False, "drop-fit", ("a",))
    for _ in range(400):
        values = law.rvs(8192, random_state=rng).astype(float)
        for count in checkpoints(len(values)):
            if precision.is_met(error := precision.error([{("x", "a"): values[:count]}])):
                claims += 1
                misses += abs(values[:count].mean() - law.mean()) > 1.96 * error
                break
    assert claims >= fewest_claims
    assert misses <= 400 * 0.08  # 5%, and three standard errors


def test_a_check_does_not_depend_on_the_size_of_the_blocks():
    precision = Precision("x", 1, ("a",), False, "drop-fit", ("a",))
    values = np.random.default_rng(0).lognormal(size=2**17)
    errors = {precision.error({("x", "a"): x} for x in np.split(values, k)) for k in (2, 16, 1024)}
    (error,) = errors
    assert error == pytest.approx(stats.sem(values))
    values[5] = np.inf
    assert not precision.is_met(precision.error([{("x", "a"): values}]))


def test_checks_of_the_first_release_stand_until_the_run_is_resumed(tmp_path, cli, monkeypatch):
    def plain_error(self, blocks):
        return max(stats.sem(x) for block in blocks for x in self.series(block))

    with monkeypatch.context() as patch:
        patch.setattr("discrimlab.pipeline.store.growth.CHECK_VERSION", 1, raising=False)
        patch.setattr(Precision, "error", plain_error)
        run(heavy(["llr"], 100), tmp_path / "run")
    shown = cli("status", "run").out
    assert "complete, 1,024 of 1,024" in shown
    assert run(heavy(["llr"], 100), tmp_path / "run").sizes["replicate"] == 2048
    assert "did not look for heavy tails" in shown
