"""The interface of a population."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array, where
from discrimlab.pipeline import limits
from discrimlab.pipeline.component import Component
from discrimlab.pipeline.methods.base import Fit
from discrimlab.pipeline.populations.cases import Cases, CaseScores
from discrimlab.pipeline.populations.law import ScoreLaw
from discrimlab.pipeline.sample import Randomness, Sample, shared

DEFAULT_TEST_SIZE = 2000


@dataclass(frozen=True, eq=False)
class Draw:
    """One replicate: its training set, and what is known of the population it came from."""

    population: "Population"
    sample: Sample
    true_rule: Array | None = None
    memo: dict[Any, Any] = field(default_factory=dict)


class Population(Component):
    """Where cases come from. The first line of a subclass's docstring describes it to users.

    A subclass needs `predictor_count`, `draw` and `new_cases`. The rest makes measures exact, or
    makes further ones possible.
    """

    test_size: int | None = Field(None, ge=2, le=limits.TRAINING_SIZE)
    """If it is given, even the measures that could be exact use a test sample."""

    @property
    def predictor_count(self) -> int:
        raise NotImplementedError

    def draw(self, random: Randomness, n: int) -> Draw:
        """Record the steps that draw a training set. X has shape (n, tape.size(p))."""
        raise NotImplementedError

    def new_cases(self, draw: Draw, count: int) -> Cases:
        """Record the steps that draw a test sample, with purposes of its own."""
        raise NotImplementedError

    def training_size(self, asked: int | None) -> int:
        """The number of cases in a training set. Raises ValueError if `asked` will not do."""
        if asked is None:
            raise ValueError("training_size is missing; give it in [population] or in [factors]")
        return asked

    def idle_parameters(self) -> dict[str, str]:
        """Those that have no effect given the others, each with what it would need to have one."""
        return {}

    def remarks(self) -> list[str]:
        """Sentences that a reader of the results needs. Tables and reports show them."""
        return []

    @property
    def knows_probabilities(self) -> bool:
        """Whether `new_cases` come with their true probabilities, and not just with labels."""
        return True

    def true_coefficients(self) -> Floats | None:
        """Those of the true log odds, if they are linear and the same in every replicate."""
        return None

    def training_prevalence(self) -> float | None:
        """The expected share of y = 1 in a training set before any contamination, if known."""
        return None

    def condition_number(self) -> float | None:
        """The root of the ratio of the extreme eigenvalues of the predictors' covariance."""
        return None

    def exact_law(self, draw: Draw, fit: Fit) -> ScoreLaw | None:
        """The fit's law with no sampling error, where there is a way to it."""
        return None

    def score_law(self, draw: Draw, fit: Fit) -> ScoreLaw:
        exact = self.exact_law(draw, fit) if self.test_size is None else None
        return exact or sampled_law(draw, fit)

    def best_rule(self, draw: Draw) -> Array | None:
        """The rule with the least error, if it is linear."""
        return draw.true_rule

    def optimal_error(self, draw: Draw) -> Array:
        rule = self.best_rule(draw)
        if rule is not None:
            return self.score_law(draw, Fit(rule, draw.sample.tape.empty())).error()
        probability = _test_sample(draw).probability
        return where(probability < 0.5, probability, 1 - probability).mean()


@shared
def _test_sample(draw: Draw) -> Cases:
    return draw.population.new_cases(draw, draw.population.test_size or DEFAULT_TEST_SIZE)


@shared
def sampled_law(draw: Draw, fit: Fit) -> CaseScores:
    """The fit's law on the replicate's own test sample, which all its methods share."""
    return CaseScores(_test_sample(draw), fit)
