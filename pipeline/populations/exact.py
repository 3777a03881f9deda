"""Exact measures of a linear score that is normal, or a mixture of normals.

A logistic variable is a normal one with a random variance. Ten variances stand for them all (the
idea is Monahan and Stefanski's), so that every mean is a short sum of normal probabilities, however
steep the score.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from discrimlab.kernels import bivariate, calibration, scores
from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array, normal_cdf, where
from discrimlab.pipeline import portable
from discrimlab.pipeline.sample import shared

# Weights and variances, fitted by least squares to expit, which they match within 1e-10.
LOGISTIC = np.array(
    [
        (0.0005678554679092502, 0.44402578648952723),
        (0.013594347536203066, 0.6922005597821962),
        (0.07786506133051224, 1.0515388840002722),
        (0.19379454421676554, 1.592324875102433),
        (0.2720304241594065, 2.420354129492264),
        (0.24400760423372805, 3.6978985608450152),
        (0.1422456626096995, 5.665890794944263),
        (0.04831752811973718, 8.685544080305833),
        (0.00731002948559511, 13.373954035937306),
        (0.0002669428404433859, 21.136369700459536),
    ]
).T
NORMAL_TAILS = np.ones((2, 1))
# With this for its spread, a constant score wins half of its ties.
_TINY = 1e-150
_NO_NOISE = np.array([[1.0], [0.0]])


class Event(NamedTuple):
    """That a normal variable plus independent noise is positive."""

    parts: Array
    probability: Array

    def and_also(self, other: "Event", covariance: Array) -> Array:
        """The probability of both, given the covariance of the two variables."""
        return covariance.tape.compute(bivariate.both_positive, self.parts, other.parts, covariance)


class Normal(NamedTuple):
    mean: Array
    sd: Any

    @property
    def variance(self) -> Array:
        return self.sd * self.sd

    def positive(self, noise: Floats = _NO_NOISE) -> Event:
        """With `LOGISTIC` noise, its probability is the mean of expit of the variable."""
        tape = self.mean.tape
        parts = tape.empty(noise.shape[1], 4)
        return Event(parts, tape.compute(bivariate.standardize, *self, noise, parts))


def _logistic_means(means: Array, variances: Any, weights: Any, link: Floats = LOGISTIC) -> Array:
    """Of log(1 + exp(score)), of expit(score) and of its slope."""
    tape = means.tape
    arguments = (means, variances, tape.array(weights), link)
    return tape.compute(calibration.logistic_means, *arguments, shape=[3])


class _LogOdds:
    """A normal log odds, and the event that it predicts."""

    def __init__(self, law: Normal, noise: Floats = LOGISTIC) -> None:
        self.mean, self.variance, self.event = law.mean, law.variance, law.positive(noise)

    def absolute_error(self, truth: "_LogOdds", covariance: Array) -> Any:
        """The mean of |expit(self) - expit(truth)|, split by which of the two is larger."""
        own_part, true_part = self.variance - covariance, covariance - truth.variance
        gap = Normal(self.mean - truth.mean, np.sqrt(np.maximum(own_part - true_part, 0)))
        higher = gap.positive()
        excess = self.event.and_also(higher, own_part) - truth.event.and_also(higher, true_part)
        return np.maximum(2 * excess - (self.event.probability - truth.event.probability), 0)


class _MixtureScores:
    """The measures that need only the score's own distribution and a few joint means."""

    @property
    def _parts(self) -> tuple[Array, Array, Array]:
        """The means, variances and weights of the normals that the score is a mixture of."""
        raise NotImplementedError

    @property
    def _labels(self) -> Array:
        """The means of y and of y times the score."""
        raise NotImplementedError

    def _agreement(self) -> Array:
        """The mean of y expit(score)."""
        raise NotImplementedError

    @cached_property
    def _means(self) -> Array:
        return _logistic_means(*self._parts)

    @cached_property
    def _brier(self) -> Any:
        mean_square = self._means[1] - self._means[2]
        return np.maximum(self._labels[0] - 2 * self._agreement() + mean_square, 0)

    def brier(self) -> Array:
        return self._brier

    def log_loss(self) -> Any:
        return np.maximum(self._means[0] - self._labels[1], 0)

    def calibration(self, free_slope: bool) -> Array:
        arguments = (*self._parts, LOGISTIC, self._labels, int(free_slope))
        return self._labels.tape.compute(calibration.calibrate, *arguments, shape=[2])


@dataclass(frozen=True, eq=False)
class GroupScores(_MixtureScores):
    """A `ScoreLaw` from the score's mean and standard deviation in each group."""

    group0: Array
    group1: Array
    prior: float
    tails: Floats
    """Weights, and the multipliers of a case's variance that they go with."""
    truth: Callable[[], "GroupScores"] | None = None
    """Records the law of the true log odds, if the groups are normal with one covariance."""

    def _above(self, group: Array, cut: float) -> Array:
        gap, spreads = group[0] - cut, group[1] * np.sqrt(self.tails[1])
        return normal_cdf(where(abs(gap) + group[1] > 0, gap / spreads, -math.inf)) @ self.tails[0]

    def error(self) -> Array:
        if self.tails is NORMAL_TAILS:
            tape = self.group0.tape
            return tape.compute(scores.normal_error, self.group0, self.group1, self.prior)
        return 1 - self.prior * self.sensitivity(0.0) - (1 - self.prior) * self.specificity(0.0)

    def sensitivity(self, cut: float) -> Array:
        return self._above(self.group1, cut)

    def specificity(self, cut: float) -> Array:
        return 1 - self._above(self.group0, cut)

    def auc(self) -> Array:
        return self.group0.tape.compute(scores.normal_auc, self.group0, self.group1, self.tails)

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        tape, (weights, multipliers) = self.group0.tape, self.tails
        groups = (self.group0, self.group1)
        return (
            tape.array([group[0] * np.ones(len(weights)) for group in groups]),
            tape.array([group[1] * group[1] * multipliers for group in groups]),
            tape.constant(np.append((1 - self.prior) * weights, self.prior * weights)),
        )

    @cached_property
    def _labels(self) -> Array:
        return self.group0.tape.array([self.prior, self.prior * self.group1[0]])

    def _agreement(self) -> Array:
        means, variances, weights = (part[len(part) // 2 :] for part in self._parts)
        return _logistic_means(means, variances, weights)[1]

    def calibration(self, free_slope: bool) -> Array:
        if not free_slope:
            tape = self.group0.tape
            return tape.compute(calibration.calibrate_groups, *self._parts, LOGISTIC, shape=[2])
        if self.truth is None:
            return super().calibration(free_slope)
        slope = (self.group1[0] - self.group0[0]) / (self.group1[1] * self.group1[1])
        intercept = portable.logit(self.prior) - slope * (self.group1[0] + self.group0[0]) / 2
        return slope.tape.array([intercept, slope])

    @cached_property
    def _log_odds(self) -> list[_LogOdds]:
        return [_LogOdds(Normal(*group)) for group in (self.group0, self.group1)]

    def probability_error(self, squared: bool) -> Any:
        if self.truth is None:
            return None
        truth = self.truth()
        if squared:
            return np.maximum(self.brier() - truth.brier(), 0)
        covariance = self.group1[0] - self.group0[0]
        error0, error1 = (
            own.absolute_error(true, covariance)
            for own, true in zip(self._log_odds, truth._log_odds)
        )
        return (1 - self.prior) * error0 + self.prior * error1


class Latent(_LogOdds):
    """A population in which y = 1 when a normal signal plus independent noise is positive.

    The noise has a row of weights, and a row with the variances of the normals that they go with.
    """

    def __init__(self, signal: Normal, noise: Floats) -> None:
        super().__init__(signal, noise)
        self.signal, self.noise, self.prevalence = signal, noise, self.event.probability

    @cached_property
    def density(self) -> Array:
        """Of signal plus noise, at 0. It is cov(y, score)/cov(signal, score), by Stein's lemma."""
        return _logistic_means(self.mean, self.variance, 1, self.noise)[2]

    @cached_property
    def least_brier(self) -> Array:
        return self.prevalence - self.event.and_also(self.event, self.variance)


@dataclass(frozen=True, eq=False)
class Stratum:
    """A share of a population, in which the score is jointly normal with a `Latent` signal."""

    share: float
    latent: Latent
    score: Normal

    @cached_property
    def log_odds(self) -> _LogOdds:
        return _LogOdds(self.score)


@dataclass(frozen=True, eq=False)
class LatentScores(_MixtureScores):
    """A `ScoreLaw` from strata, in which the score and the signal differ only by their means."""

    strata: list[Stratum]
    covariance: Array
    """Of the score and the signal, within a stratum."""
    memo: dict[Any, Any] = field(default_factory=dict)

    def _mean(self, values: Iterable[Array]) -> Array:
        """Of a value for each stratum."""
        each = list(values)
        shares = np.array([stratum.share for stratum in self.strata])
        return each[0] if len(each) == 1 else each[0].tape.array(each) @ shares

    @cached_property
    def _prevalence(self) -> Array:
        return self._mean(s.latent.prevalence for s in self.strata)

    @shared
    def _rates(self, cut: float) -> tuple[Array, Array]:
        """The probabilities of a true and of a false positive."""
        above = [Normal(s.score.mean - cut, s.score.sd).positive() for s in self.strata]
        true = self._mean(
            s.latent.event.and_also(event, self.covariance) for s, event in zip(self.strata, above)
        )
        return true, self._mean(event.probability for event in above) - true

    def error(self) -> Array:
        true, false = self._rates(0.0)
        return self._prevalence - true + false

    def sensitivity(self, cut: float) -> Any:
        return np.clip(self._rates(cut)[0] / self._prevalence, 0, 1)

    def specificity(self, cut: float) -> Any:
        return np.clip(1 - self._rates(cut)[1] / (1 - self._prevalence), 0, 1)

    def auc(self) -> Array:
        spread = np.maximum(self.strata[0].score.sd, _TINY) * math.sqrt(2)

        def ahead(first: Stratum, second: Stratum) -> Array:
            """P(a case of `first` has y = 1, and a higher score than a case of `second`)."""
            lead = Normal(first.score.mean - second.score.mean, spread)
            return first.latent.event.and_also(lead.positive(), self.covariance)

        pairs = self._mean(self._mean(ahead(a, b) for b in self.strata) for a in self.strata)
        share = self._prevalence
        # Half of the pairs in which both have y = 1 were counted too.
        return (pairs - share * share / 2) / (share * (1 - share))

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        rows = [(s.score.mean, s.score.variance, s.share) for s in self.strata]
        means, variances, shares = map(self.covariance.tape.array, zip(*rows))
        return means, variances, shares

    @cached_property
    def _labels(self) -> Array:
        product = self._mean(
            s.latent.prevalence * s.score.mean + s.latent.density * self.covariance
            for s in self.strata
        )
        return product.tape.array([self._prevalence, product])

    def _agreement(self) -> Array:
        return self._mean(
            s.latent.event.and_also(s.log_odds.event, self.covariance) for s in self.strata
        )

    def probability_error(self, squared: bool) -> Any:
        if squared:
            least = self._mean(s.latent.least_brier for s in self.strata)
            return np.maximum(self.brier() - least, 0)
        if self.strata[0].latent.noise is not LOGISTIC:
            return None
        return self._mean(s.log_odds.absolute_error(s.latent, self.covariance) for s in self.strata)
