"""Fisher's linear discriminant function and its biased form."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from discrimlab.kernels import covariance_shrinkage, eigen, fisher
from discrimlab.kernels.formulas import Array
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.methods.moments import group_moments, total_moments, within_components
from discrimlab.pipeline.sample import Sample, shared

_Prior = Annotated[float, Field(gt=0, lt=1)] | Literal["sample"]


def discriminant(
    sample: Sample, covariance: Array, ridge: Array | float, log_odds: Array | float, status: Array
) -> Fit:
    """Fisher's rule with this covariance. It fails wherever `status` has failed already."""
    tape, means = sample.tape, group_moments(sample).means
    fit = Fit(tape.empty(sample.q), tape.empty())
    ridge, log_odds = tape.array(ridge), tape.array(log_odds)
    tape.launch(
        fisher.discriminant, means, covariance, ridge, log_odds, status, fit.rule, fit.status
    )
    return fit


@shared
def _plain_discriminant(sample: Sample) -> Fit:
    groups = group_moments(sample)
    return discriminant(sample, groups.within, 0.0, 0.0, groups.status)


def _log_odds(sample: Sample, prior: float | str) -> Array | float:
    if isinstance(prior, str):
        counts = group_moments(sample).counts
        return np.log(counts[1] / counts[0])
    return math.log(prior / (1 - prior))


class Ldf(Method):
    """Fisher's linear discriminant function. The prior of y = 1 is a number or "sample"."""

    use = "ldf"
    prior: _Prior = 0.5

    def fit(self, sample: Sample) -> Fit:
        if self.prior == 0.5:
            return _plain_discriminant(sample)
        groups, log_odds = group_moments(sample), _log_odds(sample, self.prior)
        return discriminant(sample, groups.within, 0.0, log_odds, groups.status)


class ShrinkageLda(Method):
    """Linear discriminant analysis with Ledoit-Wolf or OAS covariances, as in scikit-learn."""

    use = "shrinkage_lda"
    version = 2
    shrinkage: Literal["ledoit-wolf", "oas"] = "ledoit-wolf"
    prior: _Prior = "sample"

    def fit(self, sample: Sample) -> Fit:
        tape, groups = sample.tape, group_moments(sample)
        rule = (
            covariance_shrinkage.OAS
            if self.shrinkage == "oas"
            else covariance_shrinkage.LEDOIT_WOLF
        )
        pooled, amount = tape.empty(sample.p, sample.p), tape.empty()
        data = (sample.X, sample.y, sample.weights, groups.counts, groups.means)
        tape.launch(
            covariance_shrinkage.shrunken_covariance,
            *data,
            total_moments(sample)[1],
            rule,
            tape.empty(sample.n),
            pooled,
            amount,
        )
        fit = discriminant(sample, pooled, 0.0, _log_odds(sample, self.prior), groups.status)
        return Fit(fit.rule, fit.status, details={"tuning": amount})


class Bldf(Method):
    """Biased LDF: k is added to the diagonal of the pooled covariance."""

    use = "bldf"
    k: float | None = Field(None, ge=0)
    dropped: int = Field(1, ge=1)
    step: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_way_to_choose(self) -> Self:
        if self.k is not None and self.model_fields_set & {"dropped", "step"}:
            raise ValueError("dropped and step have no effect when k is given; remove one or other")
        return self

    def check(self, predictors: int) -> None:
        if self.k is None and self.dropped >= predictors:
            raise ValueError(
                f"dropping {self.dropped} of {predictors} components leaves none; "
                "use more predictors, drop fewer or give k"
            )

    def fit(self, sample: Sample) -> Fit:
        tape, groups = sample.tape, group_moments(sample)
        if self.k is not None:
            k, status = tape.constant(self.k), groups.status
        else:
            (values, vectors), gap = within_components(sample), groups.means[1] - groups.means[0]
            rotated = tape.compute(eigen.rotate_into, vectors, gap, shape=[sample.p])
            k = tape.compute(fisher.distance_matching_ridge, values, rotated, self.dropped)
            status = _plain_discriminant(sample).status
            if self.step is not None:
                k = self.step * np.ceil(k / self.step)
        fit = discriminant(sample, groups.within, k, 0.0, status)
        return Fit(fit.rule, fit.status, details={"tuning": k})
