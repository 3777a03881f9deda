"""Two normal groups, and departures from them."""

import math
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from discrimlab.kernels import draws, scores
from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array, where
from discrimlab.pipeline import portable
from discrimlab.pipeline.methods.base import Fit
from discrimlab.pipeline.populations.base import Draw
from discrimlab.pipeline.populations.cases import Cases
from discrimlab.pipeline.populations.contamination import chosen, mislabel
from discrimlab.pipeline.populations.covariances import (
    AnyCase,
    Choice,
    CorrelatedPredictors,
    Covariance,
    Vector,
    lengths,
    takes_collinearity,
    unit,
    within_float_range,
)
from discrimlab.pipeline.populations.exact import NORMAL_TAILS, GroupScores
from discrimlab.pipeline.sample import Randomness, Sample, shared


class GaussianGroups(CorrelatedPredictors):
    """Two normal groups, at a given Mahalanobis distance or with given means."""

    use = "gaussian-groups"
    distance: float = Field(2.0, ge=0, le=1e6)
    direction: Annotated[Literal["equal", "largest", "smallest"] | Vector, AnyCase] = "equal"
    mean0: Vector | None = None
    mean1: Vector | None = None
    covariance0: Choice | None = None
    collinearity0: float | None = None
    variance_ratio: float = Field(1.0, ge=1e-12, le=1e12)
    prior: float = Field(0.5, gt=0, lt=1)
    training_share: float | None = Field(None, gt=0, lt=1)
    group_sizes: Annotated[Literal["fixed", "random"], AnyCase] = "fixed"
    degrees_of_freedom: float | None = Field(None, gt=2, le=1e6)
    outliers: float = Field(0.0, ge=0, le=1)
    outlier_scale: float = Field(5.0, gt=0, le=1e6)
    mislabelled: float = Field(0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _has_groups(self) -> Self:
        with within_float_range():
            self._means, self._discriminant  # noqa: B018
        return self

    def _implied_counts(self) -> dict[str, int]:
        keys = ["covariance0", "mean1", "direction" if self.mean0 is None else "mean0"]
        return super()._implied_counts() | lengths({key: getattr(self, key) for key in keys})

    def _uses(self, name: str) -> bool:
        return name in (self._choice, self.covariance0)

    def idle_parameters(self) -> dict[str, str]:
        idle = super().idle_parameters()
        named0 = takes_collinearity(self.covariance0)
        if not takes_collinearity(self.covariance0 or self._choice):
            idle["collinearity0"] = 'a covariance that is named, such as "ar1"'
        elif self.collinearity0 is None:
            idle.pop("collinearity", None)
            if self.covariance0 == self._choice or self._lacks_collinearity(self.covariance0):
                idle["covariance0"] = "a collinearity0"
        idle |= self._idle_eigenvector("direction", self.direction)
        if self.predictor_count == 1:
            words = {"covariance0": named0, "direction": isinstance(self.direction, str)}
            idle |= self._idle_when_alone("predictors", "collinearity0", *filter(words.get, words))
        if self.mean0 is not None:
            idle |= dict.fromkeys(["distance", "direction"], "mean0 left out")
        elif self.distance == 0:
            idle["direction"] = "a distance above 0"
        if not self.outliers:
            idle["outlier_scale"] = "outliers above 0"
        return idle

    def training_prevalence(self) -> float:
        return self.training_share or self.prior

    def _size_of_group1(self, n: int) -> int:
        """The nearest whole number, or the lower of two."""
        return math.ceil(n * self.training_prevalence() - 0.5 - 1e-9)

    def training_size(self, asked: int | None) -> int:
        n = super().training_size(asked)
        if n < 4 or (self.group_sizes == "fixed" and not 2 <= self._size_of_group1(n) <= n - 2):
            raise ValueError(f"training_size = {n} leaves a group with under 2 cases; raise it")
        return n

    @cached_property
    def _covariances(self) -> tuple[Covariance, Covariance]:
        """Group 0's and group 1's. If they are equal they are one object."""
        p = self.predictor_count
        one = zero = self._make_covariance(self._choice, self.collinearity, p, "covariance")
        if self.covariance0 is not None or self.collinearity0 is not None:
            strength = self.collinearity if self.collinearity0 is None else self.collinearity0
            zero = self._make_covariance(
                self.covariance0 or self._choice, strength, p, "covariance0"
            )
        factor = zero.cholesky * math.sqrt(self.variance_ratio)
        return one if np.array_equal(factor, one.cholesky) else Covariance(factor), one

    @property
    def _factors(self) -> list[Floats]:
        return [covariance.cholesky for covariance in self._covariances]

    @cached_property
    def _average(self) -> Covariance:
        if self._covariances[0] is self._covariances[1]:
            return self._covariances[1]
        return Covariance(portable.cholesky(portable.gram(np.hstack(self._factors)) / 2))

    @cached_property
    def _means(self) -> Floats:
        p, average = self.predictor_count, self._average
        mean1 = np.array(self.mean1 or np.zeros(p))
        if self.mean0 is not None:
            return np.array([self.mean0, mean1])
        if isinstance(self.direction, list):
            if not any(self.direction):
                raise ValueError("direction is all zeros; for equal means set distance = 0")
            along = unit(np.array(self.direction))
        else:
            along = np.ones(p) if self.direction == "equal" else average.eigenvector(self.direction)
        squared_length = portable.dot(along, portable.solve(average.cholesky, along))
        return np.array([mean1 + along * (self.distance / math.sqrt(squared_length)), mean1])

    def condition_number(self) -> float:
        return self._average.condition_number()

    @cached_property
    def _discriminant(self) -> Floats | None:
        """The log odds for normal groups, if they share a covariance."""
        if self._covariances[0] is not self._covariances[1]:
            return None
        mean0, mean1 = self._means
        slopes = -portable.solve(self._average.cholesky, mean0 - mean1)
        squared_distance = self.distance * self.distance
        if self.mean0 is not None:
            squared_distance = portable.dot(slopes, mean1 - mean0)
        intercept = squared_distance / 2 - portable.dot(slopes, mean1) + portable.logit(self.prior)
        return np.append(intercept, slopes)

    def true_coefficients(self) -> Floats | None:
        return self._discriminant if self.degrees_of_freedom is None else None

    def best_rule(self, draw: Draw) -> Array | None:
        # Equally likely t groups have the boundary of normal ones, though not their log odds.
        if draw.true_rule is None and self._discriminant is not None and self.prior == 0.5:
            return draw.sample.tape.constant(self._discriminant, draw.sample.q)
        return draw.true_rule

    def _place(self, random: Randomness, prefix: str, y: Array, scales: Any) -> Array:
        """Cases with these labels, `scales` times as far from their group's mean as usual."""
        tape, n = y.tape, len(y)
        if self.degrees_of_freedom is not None:
            streams = np.array([random.stream([f"{prefix}tails", part]) for part in range(2)])
            work = (tape.empty(n + n % 2), tape.empty(n))
            arguments = (streams, random.replicate, self.degrees_of_freedom, *work)
            scales = scales * tape.compute(draws.t_scales, *arguments, shape=[n])
        X = random.normal(f"{prefix}predictors", n, tape.size(self.predictor_count))
        tape.launch(draws.place_in_groups, X, y, tape.array(scales), self._means, *self._factors)
        return X

    def draw(self, random: Randomness, n: int) -> Draw:
        tape, n1 = random.replicate.tape, self._size_of_group1(n)
        fixed = self.group_sizes == "fixed"
        if fixed:
            y = tape.constant(np.arange(n) < n1)
        else:
            y = chosen(random, "labels", n, self.training_prevalence())
        if self.outliers:
            scales = where(chosen(random, "outliers", n, self.outliers), self.outlier_scale, 1)
            X = self._place(random, "", y, scales)
        elif self.degrees_of_freedom is not None or not fixed:
            X = self._place(random, "", y, 1)
        else:
            X = random.normal("predictors", n, tape.size(self.predictor_count))
            tape.launch(draws.correlate, X, 0, n1, self._means[1], self._factors[1])
            tape.launch(draws.correlate, X, n1, n, self._means[0], self._factors[0])
        sample = Sample.of(X, mislabel(random, y, self.mislabelled), random)
        truth = self.true_coefficients()
        return Draw(self, sample, None if truth is None else tape.constant(truth, sample.q))

    def new_cases(self, draw: Draw, count: int) -> Cases:
        random = draw.sample.random
        X = self._place(random, "test ", chosen(random, "test labels", count, self.prior), 1)
        widths = np.diag(self._factors[0]) / np.diag(self._factors[1])
        offset = portable.logit(self.prior) + math.fsum(map(portable.log, widths))
        arguments = (X, self._means, *self._factors, offset, self.degrees_of_freedom or 0.0)
        return Cases(X, X.tape.compute(draws.group_probability, *arguments, shape=[count]))

    def _law(self, rule: Array, truth: Any = None) -> GroupScores:
        group0, group1 = (
            rule.tape.compute(scores.score_moments, rule, mean, factor, shape=[2])
            for mean, factor in zip(self._means, self._factors)
        )
        freedom = self.degrees_of_freedom
        tails = NORMAL_TAILS if freedom is None else _t_tails(freedom)
        return GroupScores(group0, group1, self.prior, tails, truth)

    def exact_law(self, draw: Draw, fit: Fit) -> GroupScores | None:
        if fit.rule is None:
            return None
        return self._law(fit.rule, None if draw.true_rule is None else lambda: _true_law(draw))


@shared
def _true_law(draw: Draw) -> GroupScores:
    assert isinstance(draw.population, GaussianGroups)
    assert draw.true_rule is not None
    return draw.population._law(draw.true_rule)


@lru_cache(maxsize=256)
def _t_tails(freedom: float) -> Floats:
    """A t of variance 1 as a mixture of normals, by the trapezoid rule in log chi-square."""
    x = np.arange(-120, 30) / math.sqrt(0.8 * freedom + 5)
    chi_square = portable.exp(x)
    weights = portable.exp(freedom / 2 * (1 + x - chi_square))
    multipliers = (freedom - 2) / (freedom * chi_square)
    kept = weights * (1 + np.sqrt(multipliers)) > 1e-11
    return np.array([weights[kept] / math.fsum(weights[kept]), multipliers[kept]])
