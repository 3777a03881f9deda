"""The interface of a measure."""

from typing import ClassVar

from discrimlab.kernels.formulas import Array
from discrimlab.pipeline.aims import AIMS, LOWER, Direction
from discrimlab.pipeline.component import Component
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.populations.base import Draw, Population


class Measure(Component):
    """Scores a fit. The first line of a subclass's docstring describes it to users."""

    per_term: ClassVar[bool] = False
    """Whether it has a value for each coefficient, instead of one in all."""

    @property
    def better(self) -> Direction:
        return AIMS.get(self.use, LOWER).better

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        """Record the steps of the measure. It is NaN where it is not defined."""
        raise NotImplementedError

    def score_together(self, draw: Draw, fits: list[tuple[Method, Fit]]) -> list[Array]:
        """Score all of a study's methods. Override it where they can share work."""
        return [self.score(draw, method, fit) for method, fit in fits]

    def check(self, population: Population, method: Method) -> None:
        """Raise ValueError if the measure has no meaning for this population and method."""


def need_linear(method: Method) -> None:
    if not method.is_linear:
        raise ValueError("the method has no coefficients; remove the measure or the method")
