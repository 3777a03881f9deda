"""Measures that need only the fit and its training set."""

import math
from collections.abc import Sequence

import numpy as np

from discrimlab.kernels import fisher, scores
from discrimlab.kernels.formulas import Array, where
from discrimlab.pipeline.measures.base import Measure, need_linear
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.methods.moments import group_moments, within_components
from discrimlab.pipeline.populations.base import Draw, Population
from discrimlab.pipeline.sample import Sample


def error_counts(fits: Sequence[Fit], sample: Sample, weights: Array | None = None) -> Array:
    """For each fit, the weight of the sample's cases that it puts in the wrong group."""
    tape, X, y = sample.tape, sample.X, sample.y
    # Scores that are not linear are counted below; here they get a rule that is never read.
    rules = [tape.constant(np.zeros(sample.q)) if fit.scores else fit.rule for fit in fits]
    stacked = tape.array(rules).reshape(len(fits), sample.q)
    weights = sample.weights if weights is None else weights
    counts = tape.compute(scores.error_counts, stacked, X, y, weights, shape=[len(fits)])
    for count, fit in zip(counts, fits):
        if fit.scores:
            wrong = where(fit.scores(X) > 0, 1 - y, y)
            tape.assign(count, wrong @ weights)
    return counts


class ApparentError(Measure):
    """The share of the training cases that are misclassified."""

    use = "apparent_error"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return self.score_together(draw, [(method, fit)])[0]

    def score_together(self, draw: Draw, fits: list[tuple[Method, Fit]]) -> list[Array]:
        return list(error_counts([fit for _, fit in fits], draw.sample) / draw.sample.n)


class Coefficients(Measure):
    """The intercept and slopes."""

    use = "coefficients"
    per_term = True

    def check(self, population: Population, method: Method) -> None:
        need_linear(method)

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        assert fit.rule is not None
        return fit.rule


class StandardErrors(Measure):
    """The model's standard errors of the coefficients, for methods that have them."""

    use = "standard_errors"
    per_term = True

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        if fit.standard_errors is None:
            return draw.sample.tape.constant([math.nan] * draw.sample.q)
        return fit.standard_errors()


class _Detail(Measure):
    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return draw.sample.tape.array(fit.details.get(self.use, math.nan))


class Tuning(_Detail):
    """The k, d, penalty, shrinkage or number of components, for methods that choose one."""

    use = "tuning"


class AtGridEnd(_Detail):
    """Whether the penalty that `penalized` chose is the first or last of its grid."""

    use = "at_grid_end"


class LocalMinima(_Detail):
    """The number of distinct local minima that `l2e` found."""

    use = "local_minima"


class PlugInError(Measure):
    """The error rate if the groups were normal with the sample's means, covariance and shares."""

    use = "plug_in_error"

    def check(self, population: Population, method: Method) -> None:
        need_linear(method)

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        counts, means, within, _ = group_moments(draw.sample)
        return draw.sample.tape.compute(fisher.plug_in_error, fit.rule, counts, means, within)


class ConditionNumber(Measure):
    """The root of the largest over the smallest eigenvalue of the pooled sample covariance."""

    use = "condition_number"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        if draw.sample.p > draw.sample.n - 2:  # the smallest is 0, but for rounding
            return draw.sample.tape.array(math.nan)
        eigenvalues = within_components(draw.sample)[0]
        return np.sqrt(eigenvalues[0] / eigenvalues[-1])


MEASURES: tuple[type[Measure], ...] = (
    ApparentError,
    PlugInError,
    Coefficients,
    StandardErrors,
    Tuning,
    AtGridEnd,
    LocalMinima,
    ConditionNumber,
)
