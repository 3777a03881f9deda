"""Methods that run in Python: a function of (X, y), or a scikit-learn classifier."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array
from discrimlab.kernels.status import FAILED, OK, ONE_CLASS, OVERFLOW
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.notices import reporter
from discrimlab.pipeline.sample import Sample
from discrimlab.pipeline.user.base import UserComponent
from discrimlab.pipeline.user.jobs import LinearFit, ModelFit, ModelScores
from discrimlab.pipeline.user.process import run_job

# All share one stream, so that neither a name nor a line of code changes a draw.
_PURPOSE = "user's method"
_batches = itertools.count()


def _inputs(sample: Sample) -> list[Array]:
    weights = [] if sample.parent is None else [sample.weights]
    return [sample.random.replicate, sample.X, sample.y, *weights]


def _training_rows(X: Floats, *labels_and_counts: Floats) -> list[Any]:
    return [X, *(array.astype(np.int64) for array in labels_and_counts)]


def _class_status(y: Floats, weights: Floats | None = None) -> Any:
    ones = y.sum(axis=1) if weights is None else (y * weights).sum(axis=1)
    cases = y.shape[1] if weights is None else weights.sum(axis=1)
    return np.where((ones > 0) & (ones < cases), OK, ONE_CLASS)


class PythonMethod(UserComponent, Method):
    linear: bool = True
    log_odds: bool = True

    @property
    def is_linear(self) -> bool:
        return self.linear

    @property
    def gives_log_odds(self) -> bool:
        return self.log_odds

    def fit(self, sample: Sample) -> Fit:
        return self._fit_rule(sample) if self.linear else _Model(self, sample).fit

    def _fit_rule(self, sample: Sample) -> Fit:
        tape, q, report = sample.tape, sample.q, reporter(self)
        job = LinearFit(*self.job_fields(sample.random, _PURPOSE), 2 * int(q) + 1)

        def fit(replicates: Floats, X: Floats, *rest: Floats) -> Sequence[Any]:
            rows = _training_rows(X, *rest)
            values, status = run_job(job, replicates, rows, _class_status(*rest), report)
            status[(status == OK) & np.isnan(values[:, :q]).any(axis=1)] = FAILED
            status[(status == OK) & np.isinf(values[:, :q]).any(axis=1)] = OVERFLOW
            values[status != OK] = np.nan
            return values[:, :q], values[:, q:-1], values[:, -1], status

        rule, errors, tuning, status = tape.empty(q), tape.empty(q), tape.empty(), tape.empty()
        tape.call(fit, _inputs(sample), [rule, errors, tuning, status])
        return Fit(rule, status, standard_errors=lambda: errors, details={"tuning": tuning})


class _Model:
    """A fit with no coefficients. The fitted models stay in the child, which scores cases."""

    def __init__(self, method: PythonMethod, sample: Sample) -> None:
        self._fields = method.job_fields(sample.random, _PURPOSE)
        self._slot = method.bound.code.key, method.bound.pickled, sample.parent is None
        self._sample, self._report, self._batch = sample, reporter(method), -1
        self.fit = Fit(None, sample.tape.empty(), scores=self._record_scores)
        sample.tape.call(self._fit, _inputs(sample), [self.fit.status])

    def _fit(self, replicates: Floats, X: Floats, *rest: Floats) -> Sequence[Any]:
        self._batch = next(_batches)
        job = ModelFit(*self._fields, 0, self._slot, self._batch)
        rows = [np.arange(len(X)), *_training_rows(X, *rest)]
        return run_job(job, replicates, rows, _class_status(*rest), self._report)[1:]

    def _record_scores(self, cases: Array) -> Array:
        tape, status = self._sample.tape, self.fit.status
        scores = tape.empty(len(cases))
        tape.call(self._scores, [status, cases, *_inputs(self._sample)], [scores, status])
        return scores

    def _scores(
        self, status: Floats, cases: Floats, replicates: Floats, *training: Floats
    ) -> Sequence[Any]:
        job = ModelScores(*self._fields, cases.shape[1], self._slot, self._batch)
        rows = [cases, np.arange(len(cases)), *_training_rows(*training)]
        return run_job(job, replicates, rows, status, self._report)
