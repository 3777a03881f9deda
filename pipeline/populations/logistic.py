"""Labels drawn from a logistic model of the predictors."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from discrimlab.kernels import draws, scores
from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array, where
from discrimlab.pipeline import limits, portable
from discrimlab.pipeline.methods.base import Fit
from discrimlab.pipeline.populations import log_odds
from discrimlab.pipeline.populations.base import Draw
from discrimlab.pipeline.populations.cases import Cases, CaseScores
from discrimlab.pipeline.populations.contamination import chosen, mislabel
from discrimlab.pipeline.populations.covariances import (
    AnyCase,
    CorrelatedPredictors,
    Covariance,
    Vector,
    lengths,
    unit,
    within_float_range,
)
from discrimlab.pipeline.populations.exact import LOGISTIC, Latent, LatentScores, Normal, Stratum
from discrimlab.pipeline.populations.law import ScoreLaw
from discrimlab.pipeline.sample import Randomness, Sample, shared

Pattern = Literal["equal", "alternating", "decreasing", "largest", "smallest"]

# Up to this many, summing over every combination of binary predictors beats a test sample.
_MOST_BINARY_ALONE, _MOST_BINARY_WITH_NORMAL = 11, 4
_RAREST = 1e-6
_OF_NORMAL_PREDICTORS = ("covariance", "collinearity", "block_size", "eigenvalues")


class Logistic(CorrelatedPredictors):
    """A logistic model of normal and binary predictors, or of a fixed grid."""

    use = "logistic"
    binary_predictors: int = Field(0, ge=0, le=limits.PREDICTORS)
    binary_share: float = Field(0.5, gt=0, lt=1)
    fixed_predictors: bool = False
    grid: list[float] | list[list[float]] | None = None
    repeats: int | None = Field(None, ge=1, le=limits.TRAINING_SIZE)
    slopes: Annotated[Pattern | Vector, AnyCase] = "equal"
    noise_predictors: int = Field(0, ge=0)
    slope_length: float | None = Field(None, ge=0, le=1e6)
    target_auc: float | None = None
    intercept: float = 0.0
    prevalence: float | None = None
    mislabelled: float = Field(0.0, ge=0, le=1)
    high_leverage: float = Field(0.0, ge=0, le=1)
    leverage_scale: float = Field(5.0, gt=0, le=1e6)

    @property
    def version(self) -> int:  # type: ignore[override]
        return 2 if self.fixed_predictors else 1

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        for first, second in (("intercept", "prevalence"), ("slope_length", "target_auc")):
            if {first, second} <= self.model_fields_set:
                raise ValueError(f"{first} follows from {second}; keep one of them")
        for key, low, high in (("target_auc", 0.5, 1), ("prevalence", _RAREST, 1 - _RAREST)):
            value = getattr(self, key)
            if value is not None and not low < value < high:
                raise ValueError(
                    f"{key} = {value:g} cannot be reached; keep it above {low:g} and below {high:g}"
                )
        if self.grid is not None:
            self._check_grid()
        if self._binary > self.predictor_count:
            raise ValueError(
                f"binary_predictors = {self._binary} is more than the {self.predictor_count} "
                "predictors in all; lower it, or raise predictors"
            )
        if self.high_leverage and self._binary == self.predictor_count:
            raise ValueError("binary predictors cannot move out; set high_leverage = 0")
        with within_float_range():
            self._signal(self._coefficients[1:])
            self._covariance_with_signal  # noqa: B018
        return self

    def _check_grid(self) -> None:
        if not self._axes or any(len(set(axis)) < 2 for axis in self._axes):
            raise ValueError("grid needs a list of 2 or more different values for each predictor")
        if math.prod(map(len, self._axes)) > limits.TRAINING_SIZE:
            raise ValueError(f"grid has over {limits.TRAINING_SIZE:,} points; use fewer values")

    @property
    def _axes(self) -> list[Any]:
        """The grid's values for each predictor."""
        grid = self.grid or []
        return [grid] if grid and not isinstance(grid[0], list) else grid

    @property
    def _binary(self) -> int:
        return 0 if self.grid else self.binary_predictors

    @property
    def _normal(self) -> int:
        return 0 if self.grid else self.predictor_count - self._binary

    def _implied_counts(self) -> dict[str, int]:
        if self.grid:
            return lengths({"grid": self._axes, "slopes": self.slopes})
        with_binary = f" with {self._binary} binary" if self._binary else ""
        normal = super()._implied_counts().items()
        counts = {key + with_binary: count + self._binary for key, count in normal}
        return counts | lengths({"slopes": self.slopes})

    def idle_parameters(self) -> dict[str, str]:
        idle = super().idle_parameters() | self._idle_eigenvector("slopes", self.slopes)
        if self._normal == 0:
            idle |= dict.fromkeys(_OF_NORMAL_PREDICTORS, "normal predictors")
        elif self._normal == 1:
            idle |= self._idle_when_alone("normal predictors")
        if not self._binary:
            idle["binary_share"] = "binary_predictors above 0"
        if self.grid:
            drawn = ["binary_predictors", "binary_share", "fixed_predictors"]
            idle |= dict.fromkeys(drawn, "predictors that are drawn, in place of the grid")
        else:
            idle["repeats"] = "a grid"
        if isinstance(self.slopes, list) or self.slopes in ("largest", "smallest"):
            idle["noise_predictors"] = 'slopes = "equal", "alternating" or "decreasing"'
        if self.predictor_count == 1 and isinstance(self.slopes, str):
            idle["slopes"] = "2 or more predictors"
        if self.slope_length == 0:
            idle |= dict.fromkeys(["slopes", "noise_predictors"], "a slope_length above 0")
        if not self.high_leverage:
            idle["leverage_scale"] = "high_leverage above 0"
        return idle

    def remarks(self) -> list[str]:
        remark = (
            "With fixed predictors, results and their Monte Carlo errors are conditional on one "
            "draw of the predictors, which cells of one size share."
        )
        return [remark] if self.fixed_predictors and not self.grid else []

    def training_size(self, asked: int | None) -> int:
        if not self.grid:
            return super().training_size(asked)
        points = math.prod(map(len, self._axes))
        n = points * (self.repeats or max((asked or 0) // points, 1))
        if asked not in (None, n):
            raise ValueError(
                f"a training set of {asked} cases does not fit the grid, whose {points} points "
                f"make {n} with {n // points} repeats; give repeats alone"
            )
        if n > limits.TRAINING_SIZE:
            raise ValueError(f"repeats makes over {limits.TRAINING_SIZE:,} cases; lower it")
        return n

    @cached_property
    def _discrete(self) -> list[tuple[Floats, Floats]]:
        """The values of each predictor after the normal ones, and their probabilities."""
        binary = np.array([0.0, 1.0]), np.array([1 - self.binary_share, self.binary_share])
        on_grid = [
            (np.array(axis, float), np.full(len(axis), 1 / len(axis))) for axis in self._axes
        ]
        return on_grid or [binary] * self._binary

    @cached_property
    def _centre(self) -> Floats:
        return np.array([0.0] * self._normal + [portable.dot(*each) for each in self._discrete])

    @cached_property
    def _covariance(self) -> Covariance:
        """Of all the predictors."""
        k, factor = self._normal, np.zeros((self.predictor_count,) * 2)
        if k:
            normal = self._make_covariance(self._choice, self.collinearity, k, "covariance")
            if not self._discrete:
                return normal
            factor[:k, :k] = normal.cholesky
        for j, (values, weights) in enumerate(self._discrete, k):
            factor[j, j] = math.sqrt(portable.dot(np.square(values - self._centre[j]), weights))
        return Covariance(factor)

    def condition_number(self) -> float:
        return self._covariance.condition_number()

    def _unscaled_slopes(self) -> Floats:
        if isinstance(self.slopes, list):
            slopes = np.array(self.slopes, float)
            if self.slope_length is None and self.target_auc is None:
                return slopes
            if not slopes.any():
                raise ValueError("slopes that are all 0 cannot be scaled; give others")
            return unit(slopes)
        if self.slopes in ("largest", "smallest"):
            return self._covariance.eigenvector(self.slopes)
        count = self.predictor_count - self.noise_predictors
        if count < 1:
            raise ValueError("noise_predictors leaves no predictor with a slope; lower it")
        index = np.arange(count)
        patterns = {
            "equal": index * 0 + 1,
            "alternating": 1 - index % 2 * 2,
            "decreasing": count - index,
        }
        return unit(np.append(patterns[self.slopes], np.zeros(self.noise_predictors)))

    def _signal(self, slopes: Floats) -> log_odds.Signal:
        k = self._normal
        loadings = portable.multiply(self._covariance.cholesky[:k, :k].T, slopes[:k])
        terms = (
            (tuple(values * slope), tuple(weights))
            for (values, weights), slope in zip(self._discrete, slopes[k:])
            if slope
        )
        return log_odds.Signal(math.sqrt(portable.dot(loadings, loadings)), tuple(terms))

    @cached_property
    def _coefficients(self) -> Floats:
        slopes = self._unscaled_slopes() * (1 if self.slope_length is None else self.slope_length)
        if self.target_auc is None and self.prevalence is None:
            return np.append(self.intercept, slopes)
        signal = self._signal(slopes)
        if self.target_auc is not None and signal.sd and not signal.terms:
            # All normal signals then pose one problem, which is solved once.
            slopes, signal = slopes / signal.sd, log_odds.Signal(1.0, ())
        scale, intercept = log_odds.solve(signal, self.target_auc, self.prevalence, self.intercept)
        return np.append(intercept, scale * slopes)

    def true_coefficients(self) -> Floats:
        return self._coefficients

    def training_prevalence(self) -> float:
        intercept, slopes = self._coefficients[0], self._coefficients[1:]
        return self.prevalence or log_odds.mean_probability(self._signal(slopes), intercept)

    def _points(self) -> tuple[Floats, Floats]:
        """Every combination of the discrete predictors' values, and its probability."""
        if not self._discrete:
            return np.empty((1, 0)), np.ones(1)
        values, weights = (np.meshgrid(*each, indexing="ij") for each in zip(*self._discrete))
        return np.stack(values, -1).reshape(-1, len(values)), np.prod(weights, axis=0).ravel()

    def _predictors(self, random: Randomness, prefix: str, n: int) -> Array:
        tape, p = random.replicate.tape, self.predictor_count
        if self._normal:
            X = random.normal(f"{prefix}predictors", n, tape.size(p))
            tape.launch(draws.correlate, X, 0, n, np.zeros(p), self._covariance.cholesky)
        else:
            X = tape.empty(n, tape.size(p))
        if self._binary:
            uniforms = random.uniform(f"{prefix}binary", n, self._binary)
            tape.launch(draws.set_binary, X, uniforms, self.binary_share)
        for j, axis in enumerate(self._axes):
            tape.launch(draws.pick, X, j, random.uniform([f"{prefix}grid", j], n), np.array(axis))
        return X

    def draw(self, random: Randomness, n: int) -> Draw:
        tape, p = random.replicate.tape, self.predictor_count
        if self.grid:
            points = self._points()[0]
            X = tape.constant(np.repeat(points, n // len(points), axis=0), n, tape.size(p))
        elif self.fixed_predictors:
            X = self._predictors(random.for_every_cell(["fixed predictors", n]), "", n)
        else:
            X = self._predictors(random, "", n)
        if self.high_leverage:
            moved = chosen(random, "high leverage", n, self.high_leverage)
            stretch = np.where(np.arange(p) < p - self._binary, self.leverage_scale, 1.0)
            X = tape.compute(draws.move_out, X, moved, self._centre, stretch, shape=X.shape)
        rule = tape.constant(self._coefficients, tape.size(p + 1))
        probability = _probability(rule, X)
        y = random.uniform("labels", n) < probability
        if self.high_leverage:
            y = where(moved, probability < 0.5, y)
        return Draw(self, Sample.of(X, mislabel(random, y, self.mislabelled), random), rule)

    def new_cases(self, draw: Draw, count: int) -> Cases:
        X = self._predictors(draw.sample.random, "test ", count)
        return Cases(X, _probability(draw.true_rule, X))

    @cached_property
    def _factor_within_strata(self) -> Floats:
        """The Cholesky factor of the covariance, given the discrete predictors."""
        return self._covariance.cholesky * (np.arange(self.predictor_count) < self._normal)

    @cached_property
    def _covariance_with_signal(self) -> Floats:
        factor = self._factor_within_strata
        return portable.multiply(factor, portable.multiply(factor.T, self._coefficients[1:]))

    def exact_law(self, draw: Draw, fit: Fit) -> ScoreLaw | None:
        if not self._normal and self._binary <= _MOST_BINARY_ALONE:
            return CaseScores(_every_point(draw), fit)
        if self._binary > _MOST_BINARY_WITH_NORMAL or fit.rule is None:
            return None
        parts = zip(self._points()[1], _latents(draw), self._normal_scores(fit.rule))
        strata = [Stratum(*part) for part in parts]
        return LatentScores(strata, fit.rule[1:] @ self._covariance_with_signal)

    def _normal_scores(self, rule: Any) -> list[Normal]:
        """The rule's score at each of `_points`."""
        means = np.pad(self._points()[0], ((0, 0), (self._normal, 0)))
        factor = self._factor_within_strata
        return [
            Normal(*rule.tape.compute(scores.score_moments, rule, mean, factor, shape=[2]))
            for mean in means
        ]


def _probability(rule: Array | None, X: Array) -> Array:
    return X.tape.compute(draws.logistic_probability, rule, X, shape=[len(X)])


@shared
def _every_point(draw: Draw) -> Cases:
    assert isinstance(draw.population, Logistic)
    tape, (points, weights) = draw.sample.tape, draw.population._points()
    X = tape.constant(points, len(points), draw.sample.p)
    return Cases(X, _probability(draw.true_rule, X), tape.constant(weights))


@shared
def _latents(draw: Draw) -> list[Latent]:
    assert isinstance(draw.population, Logistic)
    return [Latent(signal, LOGISTIC) for signal in draw.population._normal_scores(draw.true_rule)]
