"""A training set on a tape, its random numbers, and the work that methods share."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from discrimlab.kernels import philox
from discrimlab.kernels.engine.program import Floats, Round
from discrimlab.kernels.formulas import Array, Tape
from discrimlab.pipeline.component import digest

_Arguments = ParamSpec("_Arguments")
_Owner = TypeVar("_Owner")
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Randomness:
    """Draws addressed by seed, the cell's content, purpose and replicate, and by nothing else.

    A purpose is any JSON value. The same purpose gives the same numbers.
    """

    address: Any
    replicate: Array

    def for_every_cell(self, key: Any) -> "Randomness":
        """Draws that depend on the seed and `key` alone, and so are the same in every replicate."""
        seed, _ = self.address
        return Randomness([seed, key], self.replicate.tape.constant(0.0))

    def stream(self, purpose: Any) -> Floats:
        return np.frombuffer(digest([self.address, purpose])[:12], "<u4").astype(np.float64)

    def normal(self, purpose: Any, *shape: int, round: int | Round = 0) -> Array:
        size = math.prod(shape)
        return self._draw(philox.fill_normal, purpose, round, size + size % 2).reshape(*shape)

    def uniform(self, purpose: Any, *shape: int, round: int | Round = 0) -> Array:
        return self._draw(philox.fill_uniform, purpose, round, math.prod(shape)).reshape(*shape)

    def _draw(self, kernel: Any, purpose: Any, round: int | Round, size: int) -> Array:
        tape = self.replicate.tape
        return tape.compute(kernel, self.stream(purpose), self.replicate, round, shape=[int(size)])


@dataclass(frozen=True, eq=False)
class Sample:
    """Cases X (n, p) with labels y of 0 or 1.

    `weights` count how often each case is in it. A resample has a `parent` with the same cases,
    whose fits it may start from.
    """

    X: Array
    y: Array
    random: Randomness
    weights: Array
    parent: "Sample | None" = None
    memo: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Array, y: Array, random: Randomness) -> "Sample":
        """A sample that has each case once."""
        return cls(X, y, random, X.tape.unit_weights(len(X)))

    @property
    def tape(self) -> Tape:
        return self.X.tape

    @property
    def n(self) -> int:
        """The number of rows. For the number of cases in a resample, add up the group counts."""
        return self.X.shape[0]

    @property
    def p(self) -> int:
        return self.X.shape[1]

    @property
    def q(self) -> int:
        """The number of coefficients."""
        return self.tape.size(self.p + 1)

    def reweighted(self, weights: Array) -> "Sample":
        return Sample(self.X, self.y, self.random, weights, self)


def shared(
    function: Callable[Concatenate[_Owner, _Arguments], _Result],
) -> Callable[Concatenate[_Owner, _Arguments], _Result]:
    """Record the function's steps once per first argument, which keeps the result in its `memo`."""

    def once(owner: _Owner, /, *arguments: _Arguments.args, **_: _Arguments.kwargs) -> _Result:
        memo: dict[Any, _Result] = owner.memo  # type: ignore[attr-defined]
        key = (function, *arguments)
        if key not in memo:
            memo[key] = function(owner, *arguments, **_)
        return memo[key]

    return functools.update_wrapper(once, function)
