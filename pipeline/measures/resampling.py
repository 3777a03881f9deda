"""Estimates of the error rate that refit the method on resamples of its training set."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from discrimlab.kernels import resampling
from discrimlab.kernels.formulas import Array, where
from discrimlab.kernels.status import OK
from discrimlab.pipeline.folds import hold_out, stratified_folds
from discrimlab.pipeline.measures.base import Measure
from discrimlab.pipeline.measures.of_fit import error_counts
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.methods.moments import group_moments
from discrimlab.pipeline.populations.base import Draw
from discrimlab.pipeline.sample import Sample


class Estimates(NamedTuple):
    """Each has an item for every method."""

    error: Array
    failed_refits: Array
    """Their share of all refits."""


class _Tally:
    """For each method, its errors and its failures over all refits.

    No held-out case is ever dropped, since a method tends to fail on the resamples whose held-out
    cases it would get wrong. A failed refit scores them by its last iterate if it has one, and
    otherwise puts them all in the class that is larger in the resample.
    """

    def __init__(self, sample: Sample, fits: list[tuple[Method, Fit]]) -> None:
        self._methods, sums = [method for method, _ in fits], sample.tape.empty(2, len(fits))
        sample.tape.assign(sums, 0)
        self._errors, self._failures = sums

    def add(self, resample: Sample, held_out: Array, scored: Array) -> None:
        """`scored` weights the errors of a refit's rule, and `held_out` those of a guess."""
        refits, tape = [method.fit(resample) for method in self._methods], resample.tape
        final = [refit.last_iterate() if refit.last_iterate else refit for refit in refits]
        errors = error_counts(final, resample, scored)  # first, as a user's model may fail in it
        counts = group_moments(resample).counts
        guessed = tape.compute(resampling.errors_of_majority, resample.y, held_out, counts)
        has_rule = tape.array([fit.status for fit in final]) == OK
        is_fitted = tape.array([refit.status for refit in refits]) == OK
        tape.assign(self._errors, self._errors + where(has_rule, errors, guessed))
        tape.assign(self._failures, self._failures + (1 - is_fitted))

    def shares(self, cases: int, refits: int) -> Estimates:
        return Estimates(self._errors / cases, self._failures / refits)


def _cross_validate(
    sample: Sample, fits: list[tuple[Method, Fit]], fold: Array, folds: int
) -> Estimates:
    tally = _Tally(sample, fits)
    with sample.tape.repeat(folds) as number:
        training, held = hold_out(sample, fold, number)
        tally.add(training, held, held)
    return tally.shares(sample.n, folds)


class _Refitting(Measure):
    """All methods are refitted in one loop, so that they share the work on each resample."""

    version = 2
    value: Literal["error", "failed_refits"] = "error"

    def estimates(self, sample: Sample, fits: list[tuple[Method, Fit]]) -> Estimates:
        """The methods must have been fitted to the sample already: refits start from those fits."""
        raise NotImplementedError

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return self.score_together(draw, [(method, fit)])[0]

    def score_together(self, draw: Draw, fits: list[tuple[Method, Fit]]) -> list[Array]:
        key = (self.use, repr(self.model_dump(exclude={"value"})), *(fit for _, fit in fits))
        if key not in draw.memo:
            draw.memo[key] = self.estimates(draw.sample, fits)
        return list(getattr(draw.memo[key], self.value))


class LeaveOneOutError(_Refitting):
    """The share of cases misclassified by the fit to the others."""

    use = "leave_one_out_error"

    def estimates(self, sample: Sample, fits: list[tuple[Method, Fit]]) -> Estimates:
        return _cross_validate(sample, fits, sample.tape.constant(np.arange(sample.n)), sample.n)


class CrossValidatedError(_Refitting):
    """The error rate in stratified k-fold cross-validation."""

    use = "cross_validated_error"
    folds: int = Field(10, ge=2, le=1000)

    def estimates(self, sample: Sample, fits: list[tuple[Method, Fit]]) -> Estimates:
        folds = min(self.folds, sample.n)
        return _cross_validate(sample, fits, stratified_folds(sample, folds, "folds"), folds)


class BootstrapError(_Refitting):
    """The apparent error plus Efron's bootstrap estimate of its bias, resampling within groups."""

    use = "bootstrap_error"
    resamples: int = Field(100, ge=1, le=100_000)

    def estimates(self, sample: Sample, fits: list[tuple[Method, Fit]]) -> Estimates:
        tape, n, counts = sample.tape, sample.n, group_moments(sample).counts
        tally = _Tally(sample, fits)
        with tape.repeat(self.resamples) as number:
            uniform = sample.random.uniform("bootstrap", n, round=number)
            arguments = (sample.y, counts, uniform, tape.empty(n))
            weights = tape.compute(resampling.bootstrap_weights, *arguments, shape=[n])
            # The errors on the sample less those on the resample are one weighted count.
            tally.add(sample.reweighted(weights), weights == 0, 1 - weights)
        apparent = error_counts([fit for _, fit in fits], sample) / n
        bias, failed = tally.shares(n * self.resamples, self.resamples)
        return Estimates(apparent + bias, failed)


MEASURES: tuple[type[Measure], ...] = (LeaveOneOutError, CrossValidatedError, BootstrapError)
