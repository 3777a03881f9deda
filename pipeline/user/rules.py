"""A user's shrinkage rule. It is called once, on `Array`s, which turn it into kernel launches."""

import functools
import io
import pickle
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import numpy as np

from discrimlab.kernels import penalties
from discrimlab.kernels.formulas import Array, Tape
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.methods import logistic
from discrimlab.pipeline.methods.moments import group_moments
from discrimlab.pipeline.methods.shrinkage import Shrinkage
from discrimlab.pipeline.notices import output_is_kept
from discrimlab.pipeline.sample import Sample
from discrimlab.pipeline.user import blame
from discrimlab.pipeline.user.base import Bound, UserComponent
from discrimlab.pipeline.user.process import ask


def _case_count(sample: Sample) -> Array:
    return group_moments(sample).counts.sum()


def _residual_variance(sample: Sample) -> Any:
    Z, b = logistic.design(sample).Z, logistic.maximum_likelihood(sample)[0]
    squares = sample.tape.compute(penalties.squared_residuals, Z, sample.y, sample.weights, b)
    return squares / (_case_count(sample) - sample.q)


SUPPLIED = {"n": _case_count, "residual_variance": _residual_variance}


def _trace(
    bound: Bound, eigenvalues: Array, rotated: Array, supply: Callable[[str], Array]
) -> tuple[Array, Any]:
    """The multipliers, and the number that the rule chose."""
    tape, q = eigenvalues.tape, len(eigenvalues)
    supplied = {name: supply(name) for name in SUPPLIED if name in bound.profile.named}
    with bound.code.loaded() as rule:
        # Other methods share the originals.
        result = rule(eigenvalues.copy(), rotated.copy(), **supplied, **pickle.loads(bound.pickled))
    is_pair = isinstance(result, tuple) and len(result) == 2 and np.size(result[0]) == q
    result, tuning = result if is_pair else (result, None)
    try:
        value = None if result is None else tape.array(result).flat()
        tuning = None if tuning is None else tape.array(tuning)
    except (TypeError, ValueError):
        value = None
    if value is None or value.size not in (1, q) or (tuning is not None and tuning.size != 1):
        given = f"{result!r:.60}" if value is None else f"{value.size} numbers"
        given += "" if tuning is None else f" and then {tuning.size}"
        raise InputError(
            f"{blame.where_defined(rule, returning=True)} returned {given}; "
            f"return one ridge constant, or {q} multipliers, one for each eigenvalue"
        )
    return (eigenvalues / (eigenvalues + value), value) if value.size == 1 else (value, tuning)


def _try_rule(bound: Bound, count: int) -> None:
    tape = Tape()
    _trace(bound, tape.empty(count), tape.empty(count), lambda name: tape.empty())


@functools.lru_cache(256)  # every cell asks
def _check_rule(bound: Bound, count: int) -> None:
    """The first call is in the child, where a rule that hangs or exits does no harm."""
    ask(bound.code.name, _try_rule, bound, count)


class UserRule(UserComponent, Shrinkage):
    def check(self, predictors: int) -> None:
        if self.component_count(predictors) < 2:
            raise ValueError("a rule needs two components or more; keep the intercept")
        _check_rule(self.bound, self.component_count(predictors))

    def multipliers(self, sample: Sample, eigenvalues: Array, rotated: Array) -> tuple[Any, Any]:
        printed = io.StringIO() if output_is_kept() else sys.stderr
        quietly = warnings.catch_warnings(action="ignore")
        with redirect_stdout(printed), redirect_stderr(printed), quietly:
            return _trace(self.bound, eigenvalues, rotated, lambda name: SUPPLIED[name](sample))
