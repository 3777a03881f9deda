"""Methods and statuses are chosen by name, on all that derives from a run's results."""

import numpy as np
import pytest
import xarray as xr

import discrimlab
from tests import runs
from tests.studies import small_study

DERIVED = {
    "itself": lambda results: results,
    "a variable": lambda results: results["actual_error"],
    "log": lambda results: np.log(results[["actual_error"]]),
    "where": lambda results: results.where(results["status"] == 1),
    "concat": lambda results: xr.concat([results["actual_error"]] * 2, "replicate"),
    "merge": lambda results: xr.merge(
        [results["actual_error"], results["status"]], compat="equals"
    ),
    "mean": lambda results: results["actual_error"].mean("replicate"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    study = small_study(replicates=40, methods=["ldf", "llr", {"name": "nearest", "use": "rlr"}])
    return runs.run(study, tmp_path_factory.mktemp("by_name") / "run")


@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_the_keyword_method_selects(results, derive):
    derived = derive(results)
    xr.testing.assert_identical(derived.sel(method="llr"), derived.isel(method=1))
    xr.testing.assert_identical(derived.sel(method="nearest"), derived.isel(method=2))
    xr.testing.assert_identical(derived.reindex(method=["llr"]), derived.isel(method=[1]))
    expected = derived.isel(method=[1, 0], distance=1, drop=True)
    xr.testing.assert_identical(derived.sel(method=["llr", "ldf"], distance=3, drop=True), expected)
    xr.testing.assert_identical(
        derived.sel({"distance": 3}, method=["llr", "ldf"], drop=True), expected
    )
    with pytest.raises(KeyError):
        derived.sel(method="nonsense")
    for drop in (False, True):
        with pytest.raises((KeyError, ValueError), match="method"):
            derived.sel(method="llr", drop=drop).sel(method="ldf")


def test_it_selects_in_a_replay_and_in_opened_results(results):
    path = results.attrs["path"]
    replayed = discrimlab.replay(path, {"distance": 1, "training_size": 30})
    for each in (replayed, discrimlab.open_results(path, chunked=False)):
        assert each.sel(method="ldf")["method"] == "ldf"


def test_xarrays_own_use_of_the_keyword_is_left_alone(results):
    assert results.sel(distance=2.5, method="pad")["distance"] == 1
    other = xr.DataArray([1, 2], {"x": [0.0, 1.0]})
    assert other.sel(x=0.8, method="nearest") == 2
    assert not (other == "ok").any()


def test_a_status_equals_its_name_and_its_code(results):
    status = results["status"].sel(method="llr").load()
    separated = status.values == 2
    assert 0 < separated.sum() < separated.size
    for found in (status == "separated", status != "ok", status.isin(["separated"]), status == 2):
        np.testing.assert_array_equal(found, separated)
    assert (
        results["actual_error"].where(results.status == "ok").count() == (results.status == 1).sum()
    )
    with pytest.raises(discrimlab.InputError, match="did you mean 'separated'"):
        status == "seperated"  # noqa: B015
