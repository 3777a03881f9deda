"""How closely two computations of the same replicates agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-8

_Results = Mapping[tuple[str, str], NDArray[Any]]


@dataclass(frozen=True)
class Agreement:
    replicates: int
    other_status: int
    """The replicates in which any fit has another status. Their measures are not compared."""
    largest_gap: float
    """Relative for values above 1, and infinite where only one of the two is a number."""
    worst: str

    def fault(self, borderline: int) -> str:
        """What is wrong, if anything, when this many replicates may differ in a status."""
        if self.other_status > borderline:
            return f"statuses differ in {self.other_status} of {self.replicates} replicates"
        if self.largest_gap > TOLERANCE:
            return f"{self.worst} differs by {self.largest_gap:.1e}"
        return ""


def compare(expected: _Results, found: _Results) -> Agreement:
    """Both map (variable, method) to values with replicates first, as a simulation gives them.

    >>> status, values = ("status", "ldf"), ("auc", "ldf")
    >>> a = {status: np.array([1, 1]), values: np.array([0.5, 0.7])}
    >>> compare(a, {status: np.array([1, 2]), values: np.array([0.75, np.nan])}).fault(1)
    'auc of ldf differs by 2.5e-01'
    """
    statuses = [column for column in expected if column[0] == "status"]
    same = np.all([expected[column] == found[column] for column in statuses], axis=0)
    gaps = {
        f"{variable} of {method}": _gap(values[same], found[variable, method][same])
        for (variable, method), values in expected.items()
    }
    worst = max(gaps, key=gaps.__getitem__)
    return Agreement(len(same), int(np.sum(~same)), gaps[worst], worst)


def _gap(expected: NDArray[Any], found: NDArray[Any]) -> float:
    differing = (expected != found) & ~(np.isnan(expected) & np.isnan(found))
    a, b = expected[differing], found[differing]
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return np.inf
    return float(np.max(np.abs(a - b) / np.maximum(np.abs(a), 1), initial=0))


def spread_of(values: NDArray[Any]) -> NDArray[Any]:
    """How far a typical replicate lies from the median. Replicates are the first axis."""
    usable = values[np.isfinite(values).reshape(len(values), -1).all(axis=1)]
    if not len(usable):
        return np.zeros(values.shape[1:])
    return np.median(np.abs(usable - np.median(usable, axis=0)), axis=0)


def gap_in_tolerances(expected: Any, found: Any, spread: Any) -> float:
    """For one replicate of users' code. Up to 1 is put down to another machine's arithmetic.

    An optimiser, or a fit in float32, turns BLAS's last bits into up to about 4e-5 of the
    spread between replicates. No conclusion of a study can rest on so little.
    """
    with np.errstate(all="ignore"):
        gaps = np.abs(expected - found) / (1e-4 * spread + 1e-6 * np.abs(expected) + 1e-13)
    same = (expected == found) | (np.isnan(expected) & np.isnan(found))
    return float(np.max(np.where(same, 0, np.nan_to_num(gaps, nan=np.inf))))
