"""The best set: the methods that no other method clearly beats."""

import numpy as np
import scipy  # loads `special` on first use, which the table that ends a run does not need

from discrimlab.pipeline.analysis.estimates import Estimates
from discrimlab.pipeline.analysis.moments import ROUNDING
from discrimlab.pipeline.analysis.pairs import differences, freedom, with_freedom
from discrimlab.pipeline.analysis.policies import has_too_few
from discrimlab.pipeline.analysis.source import Array, Source, Statistics

BEST_SET_LEVEL = 0.99
# Morris and Lieberman leave out a method that failed in one of their 100 replicates.
_MOST_MISSING = 0.01
# Under a heavy tail the t distribution fails. This is Chebyshev's bound at the same level.
_ERRORS_UNDER_A_HEAVY_TAIL = 10


def follows_morris_and_lieberman(source: Source) -> bool:
    return source.file.get("best_set") == "morris-lieberman"


def best_sets(cells: Estimates, averages: Estimates) -> Statistics:
    """For each group of `averages`: which methods are `ranked`, and which are in the `best` set.

    `behind` puts them in order, best first. It is a paired difference from one method of the group.
    """
    source, groups, loss = cells.source, averages.groups, averages.loss
    eligible = np.isfinite(loss) & np.array([[x.sign != 0] for x in source.measures])
    if follows_morris_and_lieberman(source):
        most = cells["used"].max(axis=2, keepdims=True)
        eligible &= groups.total((most - cells["used"] >= _MOST_MISSING * most) & (most > 0)) == 0
    tests, is_sound = _PairedTests(cells, averages, eligible), ~averages.loss_is_heavy
    if follows_morris_and_lieberman(source):
        # The first method that is clearly behind the best one ends the set.
        behind, is_clear = tests.against(_least(loss, _preferring(eligible, is_sound)))
        end = np.where(is_clear & (behind > 0), behind, np.inf).min(axis=2, keepdims=True)
        beaten = eligible & (behind >= end)
    else:
        # The method with the most values shares the most replicates with each of the others.
        counts = np.where(eligible, averages["used"], -1)
        fullest = eligible & (counts == counts.max(axis=2, keepdims=True))
        behind, beaten = tests.against_every_survivor(_least(loss, fullest))
    behind = np.where(np.isnan(behind), np.inf, behind)
    # With a handful of fits or a heavy tail, a method may be unbeaten only for want of evidence.
    # The first is in the set only if the others are all beaten, and the second only if it leads.
    best = _preferring(eligible & ~beaten, groups.total(has_too_few(cells["used"])) == 0)
    best &= is_sound | (behind == np.where(best, behind, np.inf).min(axis=2, keepdims=True))
    return {"ranked": best | beaten, "best": best, "behind": behind}


def _preferring(methods: Array, preferred: Array) -> Array:
    """Those of `methods` that are preferred, or all of them where none is."""
    return methods & (preferred | ~(methods & preferred).any(axis=2, keepdims=True))


def _least(loss: Array, among: Array) -> Array:
    """The method with the least loss in each (group, measure), or -1 if there is none to choose."""
    ordered = np.where(among, np.nan_to_num(loss, nan=np.finfo(float).max), np.inf)
    return np.where(among.any(axis=2), ordered.argmin(axis=2), -1)


class _PairedTests:
    """Tests of pairs of methods under Hotelling's bound, which holds for all pairs together."""

    def __init__(self, cells: Estimates, averages: Estimates, tested: Array) -> None:
        self._cells, self._groups, self._tested = cells, averages.groups, tested
        # Methods that agree but for rounding are tied, however steady the rounding is.
        self._noise, self._heavy = ROUNDING * np.abs(averages.loss), averages.loss_is_heavy

    def against(self, reference: Array) -> tuple[Array, Array]:
        """How far each method is behind the reference of its group, and whether that is clear."""
        source, k = self._cells.source, self._tested.sum(axis=2, keepdims=True)
        if len(source.methods) == 1:
            return np.zeros(self._tested.shape), np.zeros_like(self._tested)
        by_cell = with_freedom(differences(source, reference[self._groups.of_cell]))
        gaps = self._groups.average(by_cell | {"exists": self._cells["exists"]})
        with np.errstate(all="ignore"):
            behind = np.array([[x.sign] for x in source.measures]) * gaps["difference"]
            m = freedom(gaps) + 1
            critical = scipy.special.fdtri(k - 1, m - k + 1, BEST_SET_LEVEL)
            is_clear = behind**2 > (k - 1) * (m - 1) / (m - k + 1) * critical * gaps["mcse"] ** 2
            heavy = self._heavy | np.take_along_axis(self._heavy, reference[..., None], axis=2)
            is_clear &= ~heavy | (np.abs(behind) > _ERRORS_UNDER_A_HEAVY_TAIL * gaps["mcse"])
        is_clear &= self._tested & (np.abs(behind) > self._noise) & (reference >= 0)[..., None]
        return behind, is_clear

    def against_every_survivor(self, first: Array) -> tuple[Array, Array]:
        """How far each method is behind `first`, and whether any method clearly beats it.

        A pass over the values tests one method against all the others. A method that is beaten
        already needs no pass of its own, so there are about as many as the best set has members.
        """
        methods = np.arange(self._tested.shape[2])
        beaten, waiting, reference = np.zeros_like(self._tested), self._tested.copy(), first
        behind, is_clear = self.against(first)
        behind_first = behind
        while True:
            is_reference = methods == reference[..., None]
            beaten |= is_clear & (behind > 0)
            beaten |= is_reference & (is_clear & (behind < 0)).any(axis=2, keepdims=True)
            waiting &= ~is_reference & ~beaten
            if not waiting.any():
                return behind_first, beaten
            reference = _least(behind_first, waiting)
            behind, is_clear = self.against(reference)
