"""A measure that is a Python function. It names what it needs as its parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array
from discrimlab.pipeline.aims import Direction
from discrimlab.pipeline.measures.base import Measure, need_linear
from discrimlab.pipeline.measures.of_fit import StandardErrors, Tuning
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.notices import reporter
from discrimlab.pipeline.populations.base import Draw, Population, sampled_law
from discrimlab.pipeline.populations.cases import Cases, CaseScores
from discrimlab.pipeline.user.base import UserComponent
from discrimlab.pipeline.user.jobs import Measuring
from discrimlab.pipeline.user.populations import final_status
from discrimlab.pipeline.user.process import run_job


def _test_labels(draw: Draw, method: Method, fit: Fit) -> Any:
    probability = sampled_law(draw, fit).cases.probability
    return draw.sample.random.uniform("test labels for users", len(probability)) < probability


SUPPLIED: dict[str, Callable[[Draw, Method, Fit], Any]] = {
    "coefficients": lambda draw, method, fit: fit.rule,
    "standard_errors": lambda *given: StandardErrors().score(*given),
    "tuning": lambda *given: Tuning().score(*given),
    "true_coefficients": lambda draw, method, fit: draw.true_rule,
    "X": lambda draw, method, fit: draw.sample.X,
    "y": lambda draw, method, fit: draw.sample.y,
    "scores": lambda draw, method, fit: (
        CaseScores(Cases(draw.sample.X, draw.sample.y), fit)._scores
    ),
    "test_X": lambda draw, method, fit: sampled_law(draw, fit).cases.X,
    "test_y": _test_labels,
    "test_scores": lambda draw, method, fit: sampled_law(draw, fit)._scores,
}
_CONVERTED: dict[str, Callable[[Floats], Any]] = {
    "y": lambda values: values.astype(np.int64),
    "test_y": lambda values: values.astype(np.int64),
    "tuning": np.ravel,
}


class UserMeasure(UserComponent, Measure):
    direction: Direction = "neither"

    @property
    def better(self) -> Direction:
        return self.direction

    @property
    def _needs(self) -> tuple[str, ...]:
        return tuple(name for name in self.bound.profile.named if name in SUPPLIED)

    def check(self, population: Population, method: Method) -> None:
        if "coefficients" in self._needs:
            need_linear(method)
        if "true_coefficients" in self._needs and population.true_coefficients() is None:
            raise ValueError("the population has no true coefficients; remove the measure")

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        random, names, report = draw.sample.random, self._needs, reporter(method)
        job = Measuring(*self.job_fields(random, "user's measure"), 1, names)

        def measure(replicates: Floats, status: Floats, *given: Floats) -> Sequence[Any]:
            rows = [_CONVERTED.get(name, np.asarray)(x) for name, x in zip(names, given)]
            return run_job(job, replicates, rows, status, report)[:1]

        inputs = [SUPPLIED[name](draw, method, fit) for name in names]
        value = draw.sample.tape.empty()
        value.tape.call(measure, [random.replicate, final_status(draw, fit), *inputs], [value])
        return value
