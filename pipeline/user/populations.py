"""A population that is a Python function of the number of cases."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import InstanceOf

from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array, where
from discrimlab.kernels.status import OK
from discrimlab.pipeline import limits
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.methods.base import Fit
from discrimlab.pipeline.notices import Reporter, reporter
from discrimlab.pipeline.populations.base import Draw, Population
from discrimlab.pipeline.populations.cases import Cases
from discrimlab.pipeline.sample import Randomness, Sample
from discrimlab.pipeline.user.base import Bound, UserComponent
from discrimlab.pipeline.user.jobs import Drawing, describe_population
from discrimlab.pipeline.user.process import ask, run_job

_PROBE_SIZE = 100
_STATUS = "status of the draw"
TEST_SIZE = "size of the test sample"
"""A key of a draw's memo, which it has once a measure has asked for a test sample."""


class Found(NamedTuple):
    predictors: int
    true_coefficients: list[float] | None


def probe(bound: Bound) -> Found:
    job = Drawing(bound.code, bound.pickled, (0,), 0.0, 0, _PROBE_SIZE)
    found = Found(*ask(bound.code.name, describe_population, job))
    if found.predictors > limits.PREDICTORS:
        raise InputError(f"X has {found.predictors} columns; the limit is {limits.PREDICTORS}")
    return found


def final_status(draw: Draw, fit: Fit) -> Array:
    """The fit's own, unless the replicate could not be drawn."""
    drawn = draw.memo.get(_STATUS)
    return fit.status if drawn is None else where(drawn == OK, fit.status, drawn)


class UserPopulation(UserComponent, Population):
    found: InstanceOf[Found]

    @property
    def predictor_count(self) -> int:
        return self.found.predictors

    @property
    def knows_probabilities(self) -> bool:
        return False

    def true_coefficients(self) -> Floats | None:
        truth = self.found.true_coefficients
        return None if truth is None else np.array(truth)

    def draw(self, random: Randomness, n: int) -> Draw:
        tape, truth = random.replicate.tape, self.true_coefficients()
        status = tape.constant(OK).copy()
        sample = Sample.of(*self._record(random, "training", n, status), random)
        true_rule = None if truth is None else tape.constant(truth, sample.q)
        return Draw(self, sample, true_rule, memo={_STATUS: status})

    def new_cases(self, draw: Draw, count: int) -> Cases:
        draw.memo[TEST_SIZE] = count
        return Cases(*self._record(draw.sample.random, "test", count, draw.memo[_STATUS]))

    def draw_outside_a_run(
        self, n: int, number: int, report: Reporter, stream: int = 0
    ) -> tuple[Floats, Any]:
        """One row that holds X and then y, and one with the status of the call.

        Another `stream` gives another `rng`, and the same `shared_rng`.
        """
        bound, width = self.bound, n * (self.predictor_count + 1)
        job = Drawing(bound.code, bound.pickled, (stream,), self.timeout, width, n)
        return run_job(job, np.array([float(number)]), [], np.array([OK]), report)

    def _record(
        self, random: Randomness, purpose: str, n: int, status: Array
    ) -> tuple[Array, Array]:
        tape, p, report = random.replicate.tape, self.predictor_count, reporter()
        shared = tuple(map(int, random.stream("shared by training and test")))
        job = Drawing(*self.job_fields(random, purpose), n * (p + 1), n, shared)

        def draw(replicates: Floats, earlier: Floats) -> Sequence[Any]:
            values, outcome = run_job(job, replicates, [], earlier, report)
            values[outcome != OK] = 0  # a single class, on which every method gives up at once
            return values[:, :-n], values[:, -n:], outcome

        X, y = tape.empty(n, tape.size(p)), tape.empty(n)
        tape.call(draw, [random.replicate, status], [X, y, status])
        return X, y
