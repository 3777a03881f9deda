"""The five linear methods of Morris and Lieberman (2012). Each cuts the predicted y at one half."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from discrimlab.kernels import eigen, regression
from discrimlab.kernels.formulas import Array, where
from discrimlab.kernels.status import FAILED, OK, SINGULAR
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.methods.logistic import sealed
from discrimlab.pipeline.methods.moments import group_moments, total_moments
from discrimlab.pipeline.methods.spectra import spectrum
from discrimlab.pipeline.sample import Sample, shared

# Uncorrelated predictors have eigenvalues of 1, which rounding must not lift over Kaiser's line.
_KAISER = 1 + 1e-12


class Correlations(NamedTuple):
    among: Array
    with_label: Array
    scales: Array
    status: Array


@shared
def correlations(sample: Sample) -> Correlations:
    tape, p, groups = sample.tape, sample.p, group_moments(sample)
    found = Correlations(tape.empty(p, p), tape.empty(p), tape.empty(p), tape.empty())
    total = total_moments(sample)[1]
    tape.launch(regression.correlations, groups.counts, groups.means, total, groups.status, *found)
    return found


@shared
def _principal_components(sample: Sample) -> tuple[Array, Array]:
    return spectrum(correlations(sample).among)


def _solve(matrix: Array, ridge: Any, right: Array, earlier: Array) -> tuple[Array, Array]:
    tape = matrix.tape
    x, status = tape.empty(*right.shape), tape.empty()
    tape.launch(regression.ridge_solve, matrix, tape.array(ridge), right, earlier, x, status)
    return x, status


@shared
def _least_squares(sample: Sample) -> tuple[Array, Array]:
    among, with_label, _, status = correlations(sample)
    return _solve(among, 0.0, with_label, status)


def _rule(sample: Sample, weights: Array, status: Array, **details: Array) -> Fit:
    """From standardised weights to the original scale."""
    counts, slopes = group_moments(sample).counts, weights * correlations(sample).scales
    intercept = counts[1] / counts.sum() - 0.5 - slopes @ total_moments(sample)[0]
    rule = sample.tape.array([intercept, slopes]).reshape(sample.q)
    return Fit(*sealed(rule, status), details=details)


class _Regression(Method):
    @property
    def gives_log_odds(self) -> bool:
        return False


class Ols(_Regression):
    """Least squares on the 0/1 label."""

    use = "ols"

    def fit(self, sample: Sample) -> Fit:
        return _rule(sample, *_least_squares(sample))


class Ridge(_Regression):
    """Ridge regression on the 0/1 label, with Lawless and Wang's k unless one is given."""

    use = "ridge"
    k: float | None = Field(None, ge=0)

    def fit(self, sample: Sample) -> Fit:
        among, with_label, _, status = correlations(sample)
        if self.k is None:
            weights, status = _least_squares(sample)
            explained, spare = weights @ with_label, group_moments(sample).counts.sum() - sample.q
            k = sample.tape.array(
                np.clip(sample.p * (1 - explained) / (spare * explained), 0, 1e99)
            )
            status = where((status == OK) & (spare <= 0), SINGULAR, status)
        else:
            k = sample.tape.constant(self.k)
        return _rule(sample, *_solve(among, k, with_label, status), tuning=k)


class Pc(_Regression):
    """Regression on the principal components whose eigenvalues exceed 1."""

    use = "pc"
    version = 2

    def fit(self, sample: Sample) -> Fit:
        tape, found, p = sample.tape, correlations(sample), sample.p
        values, vectors = _principal_components(sample)
        rotated = tape.compute(eigen.rotate_into, vectors, found.with_label, shape=[p])
        kept = values > _KAISER
        weights = tape.compute(
            eigen.rotate_back, vectors, where(kept, rotated / values, 0), shape=[p]
        )
        count = kept.sum()
        status = where((found.status == OK) & (count == 0), FAILED, found.status)
        return _rule(sample, weights, status, tuning=count)


class Pruzek(_Regression):
    """Regression within a common-factor model of the predictors and the label."""

    use = "pruzek"
    iterations: int = Field(25, ge=1, le=10_000)
    cap: float = Field(0.995, gt=0, lt=1)

    def fit(self, sample: Sample) -> Fit:
        tape, found, p, q = sample.tape, correlations(sample), sample.p, sample.q
        rank = np.maximum((_principal_components(sample)[0] > _KAISER).sum(), 1)
        joint = tape.compute(regression.join_label, found.among, found.with_label, shape=(q, q))
        model, status = tape.empty(q, q), tape.empty()
        settings = (self.iterations, float(self.cap))
        tape.launch(regression.factor_model, joint, rank, *settings, found.status, model, status)
        # The predictors' part of the model is its first p rows, and the label's is its last.
        weights, status = _solve(model[:p], 0.0, model[p].reshape(p), status)
        return _rule(sample, weights, status, tuning=rank)


class Equal(_Regression):
    """Weights of plus or minus 1 on the predictors that correlate significantly with the label."""

    use = "equal"
    tail: float = Field(0.01, gt=0, lt=0.5)

    def fit(self, sample: Sample) -> Fit:
        from scipy.special import stdtrit

        found = correlations(sample)
        sizes = np.arange(sample.n if sample.parent is None else 1, sample.n + 1)
        freedom = np.maximum(sizes - 2, 1e-3)
        # Rounded, so that the last bits of SciPy's quantile cannot differ between machines.
        critical = np.round(1 / np.hypot(1, np.sqrt(freedom) / stdtrit(freedom, self.tail)), 12)
        threshold = (group_moments(sample).counts.sum() == sizes) @ critical
        strength = abs(found.with_label)
        # Of equally strong predictors, the first is the one that is always kept.
        strongest = where(strength == strength.max(), np.arange(sample.p), sample.p).min()
        chosen = (strength > threshold) | (strongest == np.arange(sample.p))
        return _rule(sample, np.sign(found.with_label) * chosen, found.status, tuning=chosen.sum())
