"""Predictors whose validity is concentrated in their leading components."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from discrimlab.kernels import eigen, orientation
from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array, normal_cdf
from discrimlab.pipeline import limits, portable
from discrimlab.pipeline.methods.base import Fit
from discrimlab.pipeline.populations.base import Draw, Population
from discrimlab.pipeline.populations.cases import Cases
from discrimlab.pipeline.populations.exact import Latent, LatentScores, Normal, Stratum
from discrimlab.pipeline.sample import Randomness, Sample


@dataclass(frozen=True, eq=False, kw_only=True)
class _OrientedDraw(Draw):
    factor: Array
    """The predictors are this matrix times independent standard normal components."""
    latent: Latent


class Validity(Population):
    """Normal predictors in a new orientation each replicate, and a normal criterion cut at 0."""

    use = "validity"
    predictors: int = Field(10, ge=1, le=limits.PREDICTORS)
    r2: float = Field(0.75, ge=0, lt=1)
    eigenvalue_ratio: float = Field(0.8, gt=0, le=1)
    power: float = Field(1.0, ge=-1000, le=1000)

    @model_validator(mode="after")
    def _has_a_covariance(self) -> Self:
        if self._log_eigenvalues[-1] < math.log(1e-13):
            raise ValueError(
                "the covariance is not positive definite to working precision; "
                "raise eigenvalue_ratio or use fewer predictors"
            )
        return self

    @property
    def predictor_count(self) -> int:
        return self.predictors

    def idle_parameters(self) -> dict[str, str]:
        if self.predictors == 1:
            return dict.fromkeys(["eigenvalue_ratio", "power"], "2 or more predictors")
        if self.eigenvalue_ratio == 1 or self.r2 == 0:
            return {"power": "an eigenvalue_ratio below 1 and an r2 above 0"}
        return {}

    def training_prevalence(self) -> float:
        return 0.5

    def condition_number(self) -> float:
        return float(portable.exp(-self._log_eigenvalues[-1] / 2))

    @cached_property
    def _log_eigenvalues(self) -> Floats:
        return np.arange(self.predictors, dtype=np.float64) * portable.log(self.eigenvalue_ratio)

    def _roots_of_shares(self, power: float, total: float) -> Floats:
        """Their squares sum to `total`, in proportion to this power of the eigenvalues."""
        logs = power * self._log_eigenvalues
        shares = portable.exp(np.maximum(logs - logs.max(), -400))
        return np.sqrt(shares * (total / math.fsum(shares)))

    @cached_property
    def _validities(self) -> Floats:
        """The components' correlations with the criterion."""
        return self._roots_of_shares(self.power, self.r2)

    def _cases(self, random: Randomness, purpose: str, n: int, factor: Array) -> tuple[Array, Any]:
        """Predictors, and the mean of the criterion given them, in its standard deviations."""
        X = random.normal(purpose, n, factor.shape[0])
        scaled = self._validities / math.sqrt(1 - self.r2)
        return X, X.tape.compute(orientation.mix, X, factor, scaled, shape=[n])

    def draw(self, random: Randomness, n: int) -> Draw:
        tape = random.replicate.tape
        p = tape.size(self.predictors)
        factor = random.normal("orientation", p, p)
        tape.launch(orientation.orient, factor, self._roots_of_shares(1, self.predictors))
        X, signal = self._cases(random, "predictors", n, factor)
        sample = Sample.of(X, random.normal("criterion", n) < signal, random)
        law = Normal(tape.constant(0.0), tape.constant(math.sqrt(self.r2)))
        latent = Latent(law, np.array([[1.0], [1 - self.r2]]))
        return _OrientedDraw(self, sample, factor=factor, latent=latent)

    def new_cases(self, draw: Draw, count: int) -> Cases:
        assert isinstance(draw, _OrientedDraw)
        X, signal = self._cases(draw.sample.random, "test predictors", count, draw.factor)
        return Cases(X, normal_cdf(signal))

    def exact_law(self, draw: Draw, fit: Fit) -> LatentScores | None:
        assert isinstance(draw, _OrientedDraw)
        if fit.rule is None:
            return None
        p = draw.sample.p
        slopes = fit.rule[1:].reshape(p)
        loadings = slopes.tape.compute(eigen.rotate_back, draw.factor, slopes, shape=[p])
        score = Normal(fit.rule[0], np.sqrt(loadings @ loadings))
        return LatentScores([Stratum(1.0, draw.latent, score)], loadings @ self._validities)

    def optimal_error(self, draw: Draw) -> Array:
        assert isinstance(draw, _OrientedDraw)
        if self.test_size is not None:
            return super().optimal_error(draw)
        signal = draw.latent.signal
        return LatentScores([Stratum(1.0, draw.latent, signal)], signal.variance).error()
