"""Firth's criterion can have several modes when predictors have heavy tails."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit

from discrimlab import fit
from tests.reference.modern import firth_criterion
from tests.samples import assert_close


def lognormal_samples(count, n=40, p=3):
    rng = np.random.default_rng(9)
    X = rng.lognormal(0, 1.25, (count, n, p))
    return X, 1.0 * (rng.random((count, n)) < expit((X - 1).sum(axis=2)))


def highest_found(X, y, starts):
    """By a general optimiser, which shares nothing with the kernels' search."""

    def loss(b):
        with np.errstate(all="ignore"):
            return -np.nan_to_num(firth_criterion(b, X, y), nan=-1e9, neginf=-1e9)

    return max(-optimize.minimize(loss, start, tol=1e-4).fun for start in starts)


def test_no_other_start_finds_a_higher_mode():
    X, y = lognormal_samples(40)
    found, rng = fit("firth", X, y), np.random.default_rng(1)
    assert (found["status"] == "ok").all()
    from_zero = 0
    for cases, labels, b in zip(X, y, found["coefficients"]):
        ours = firth_criterion(b, cases, labels)
        starts = [scale * np.r_[-3, rng.uniform(0.5, 1.5, 3)] for scale in (0.3, 1, 2, 4)]
        assert ours > highest_found(cases, labels, starts) - 1e-6
        from_zero += highest_found(cases, labels, [np.zeros(4)]) < ours - 1e-3
    assert from_zero >= 3  # so the samples do have several modes


@pytest.mark.parametrize("use", ["firth", "flac"])
def test_the_search_in_one_lane_leaves_the_others_alone(use):
    X, y = lognormal_samples(21)
    alone = [fit(use, *each)["coefficients"] for each in zip(X, y)]
    np.testing.assert_array_equal(fit(use, X, y)["coefficients"], alone)


def test_it_finds_the_mode_that_brglm2_does(outside_data):
    data = pd.read_csv(outside_data("faults/two-modes.csv"))
    found = fit("firth", data[["a", "b"]], data["y"])["coefficients"]
    assert_close(found, [-0.93126, 1.10605, 3.06693], 1e-5)
