"""How far a measure is from its target: the root mean squared distance (RMSD).

A calibration slope follows Van Calster and others (2020). Its distance is log(slope), so that half
the ideal slope is as bad as twice. A slope below the floor, which may have no logarithm, is raised
to it. A constant score has no slope and gets a huge one, since leaving it out would flatter a
method that shrinks everything away.
"""

import numpy as np

from discrimlab.pipeline.aims import Aim
from discrimlab.pipeline.analysis.moments import Array, Moments, Statistics, count_true
from discrimlab.pipeline.analysis.tails import Tails

SLOPE_FLOOR = 0.01
CONSTANT_SLOPE = 1000.0


def floored(values: Array, aim: Aim) -> Array:
    return np.maximum(values, SLOPE_FLOOR) if aim.is_slope else values


def squared_distances(values: Array, aim: Aim) -> Array:
    assert aim.target is not None
    gaps = np.log(floored(values, aim) / aim.target) if aim.is_slope else values - aim.target
    return np.square(gaps)


class Distances:
    """The RMSD of the slabs that `add` is given. It gives nothing for a measure with no target."""

    def __init__(self, aim: Aim) -> None:
        self._aim, self._squares, self._tails = aim, Moments(), Tails()
        self._counts: Statistics = {}

    def add(self, values: Array) -> None:
        if self._aim.target is None:
            return
        squares = squared_distances(values, self._aim)
        self._squares.add(squares)
        if not self._aim.is_slope:
            self._tails.add(squares)
        else:
            marks = {"floored": values < SLOPE_FLOOR, "constant": values == CONSTANT_SLOPE}
            self._counts = {k: self._counts.get(k, 0) + count_true(x) for k, x in marks.items()}

    def finish(self) -> Statistics:
        if self._aim.target is None:
            return {}
        rmsd, error = np.sqrt(self._squares.mean), self._squares.mcse
        # The log of a slope has no heavy tail. Its rare extremes are those that are counted.
        is_slope = self._aim.is_slope
        heavy = np.zeros(rmsd.shape, bool) if is_slope else self._tails.are_heavy(self._squares)
        return self._counts | {
            "rmsd": rmsd,
            "rmsd_mcse": np.where(error == 0, 0, error / (2 * rmsd)),
            "rmsd_heavy_tail": heavy,
        }
