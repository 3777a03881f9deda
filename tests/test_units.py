"""What must not change a fit: a predictor's units and origin, rounding errors, and row order."""

import numpy as np
import pandas as pd
import pytest

from discrimlab import InputError, fit
from tests.samples import assert_close, groups

# The others are defined on the predictors as they are given.
FREE_OF_UNITS = [
    *((use, {}) for use in "ldf shrinkage_lda llr firth flic flac penalized l2e".split()),  # noqa: SIM905
    *((use, {}) for use in ("ols", "ridge", "pc", "pruzek", "equal")),
    *((use, {"standardize": True}) for use in ("rlr", "liu", "pclr")),
    ("penalized", {"penalty": 1.0}),
]


def scores(found, X):
    return found["coefficients"][:, :1] + np.einsum("rij,rj->ri", X, found["coefficients"][:, 1:])


@pytest.mark.parametrize(("use", "parameters"), FREE_OF_UNITS)
@pytest.mark.parametrize(("scale", "shift"), [(0.01, 0), (1, 273.15), (1e-100, 0), (-1e50, 1e51)])
def test_units_and_origin_change_no_score_and_no_status(use, parameters, scale, shift):
    X, y = groups(1, n=80, distance=1, replicates=16)
    X[:4, :, 1] = np.where(y[:4] == 1, 0.3, X[:4, :, 1])  # constant in one group
    X[4:6, :, 1] = np.arange(80) == 0  # and in a tuning fold
    other = X * [1, scale, 1, 1, 1] + [0, shift, 0, 0, 0]
    before, after = fit(use, X, y, **parameters), fit(use, other, y, **parameters)
    assert after["status"].tolist() == before["status"].tolist()
    ok = before["status"] == "ok"
    assert ok.sum() >= 6
    assert_close(scores(after, other)[ok], scores(before, X)[ok])


@pytest.mark.parametrize(
    ("use", "parameters"), [*FREE_OF_UNITS, ("bldf", {"k": 1.0}), ("rlr", {}), ("bldf", {})]
)
@pytest.mark.parametrize("value", [1.0, -3e20])
def test_a_predictor_that_is_constant_but_for_rounding_is_constant(use, parameters, value):
    X, y = groups(2, replicates=4)
    X[..., 2] = value
    rounded = X.copy()
    rounded[..., 2] *= X[..., 0] + X[..., 1] + (1 - X[..., 0] - X[..., 1])
    assert (rounded != X).any(axis=(1, 2)).all()
    exact, found = fit(use, X, y, **parameters), fit(use, rounded, y, **parameters)
    assert found["status"].tolist() == exact["status"].tolist()
    ok = exact["status"] == "ok"
    assert not found["coefficients"][ok, 3].any()
    np.testing.assert_allclose(found["coefficients"], exact["coefficients"], atol=1e-9)


def test_a_float32_column_is_constant_within_its_own_rounding():
    X, y = groups(2)
    X = X.astype(np.float32)
    X[:, 2] = X[:, 0] + (1 - X[:, 0])
    assert len(set(X[:, 2])) > 1
    for given in (X, pd.DataFrame(X).astype({0: float})):
        assert fit("llr", given, y)["status"] == "singular"
        assert fit("penalized", given, y, penalty=1)["coefficients"][3] == 0


def test_pc_has_no_fit_without_a_component():
    X, y = groups(3, p=1)
    assert fit("pc", X, y)["status"] == "failed"


def test_pandas_labels_are_matched_to_the_rows_by_index():
    X, y = groups(4)
    frame, labels = pd.DataFrame(X), pd.Series(y)
    found = fit("ldf", frame, labels.sort_values())["coefficients"]
    np.testing.assert_array_equal(found, fit("ldf", X, y)["coefficients"])
    for unmatched in (labels.set_axis(labels.index + 1), labels.set_axis([0] * len(y))):
        with pytest.raises(InputError, match="different indexes"):
            fit("ldf", frame, unmatched)
