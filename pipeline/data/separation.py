"""Whether the classes of one data set are separated, and by which predictors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.status import OK
from discrimlab.pipeline.data.collinearity import independent_columns
from discrimlab.pipeline.fitting import Fitter
from discrimlab.pipeline.methods.logistic import Llr
from discrimlab.pipeline.separation import separating_rule


@dataclass(frozen=True)
class Separation:
    kind: Literal["none", "quasi-complete", "complete"]
    predictors: list[int]
    alone: bool = False
    """Whether each of them separates by itself. If not, they do together, and all are needed."""


def _separates_completely(X: Floats, y: Floats) -> bool:
    """Whether some rule leaves no case on its boundary (Albert and Anderson 1984)."""
    from scipy.optimize import linprog

    basis = np.linalg.qr(np.column_stack([np.ones(len(X)), X - X.mean(axis=0)]))[0]
    signed, q = basis * (2 * y - 1)[:, None] * np.sqrt(len(X)), basis.shape[1]
    # The unknowns are the rule and its smallest margin.
    shortfalls = np.column_stack([-signed, np.ones(len(X))])
    best = linprog(-np.eye(q + 1)[q], A_ub=shortfalls, b_ub=np.zeros(len(X)), bounds=(-1, 1))
    return bool(best.status == 0 and -best.fun > 1e-7)


def separation(X: Floats, y: Floats, tier: Tier = Tier.GENERAL) -> Separation:
    columns = independent_columns(X)
    # A logistic fit that exists proves overlap, far sooner than a linear program.
    fitter = Fitter(Llr(), (1, len(X), len(columns)))
    fitter.tier = tier
    fit = fitter(X[None][..., columns], y[None])
    if fit["status"][0] == OK or separating_rule(X[:, columns], y) is None:
        return Separation("none", [])
    complete = _separates_completely(X[:, columns], y)
    kind: Literal["complete", "quasi-complete"] = "complete" if complete else "quasi-complete"
    ones, zeros = X[y == 1], X[y == 0]
    gaps = np.maximum(ones.min(axis=0) - zeros.max(axis=0), zeros.min(axis=0) - ones.max(axis=0))
    if alone := np.flatnonzero(gaps > 0 if complete else gaps >= 0).tolist():
        return Separation(kind, alone, alone=True)

    def still_separated(rest: list[int]) -> bool:
        if complete:
            return _separates_completely(X[:, rest], y)
        return separating_rule(X[:, rest], y) is not None

    size = len(columns)
    while size > 1:  # dropping many at a time keeps the number of programs small
        size = (size + 1) // 2
        for some in [columns[i : i + size] for i in range(0, len(columns), size)]:
            rest = [column for column in columns if column not in some]
            columns = rest if rest and still_separated(rest) else columns
    return Separation(kind, columns)
