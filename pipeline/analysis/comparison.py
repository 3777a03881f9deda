"""`discrimlab.compare`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from discrimlab.pipeline.analysis.estimates import Estimates, means
from discrimlab.pipeline.analysis.moments import ROUNDING
from discrimlab.pipeline.analysis.pairs import differences, freedom, with_freedom
from discrimlab.pipeline.analysis.selection import (
    Names,
    Results,
    Where,
    pick,
    pick_one,
    with_baseline,
)
from discrimlab.pipeline.analysis.source import Source
from discrimlab.pipeline.analysis.summary import with_best_sets
from discrimlab.pipeline.errors import InputError

LEVEL = 0.95


def compare(
    results: Results,
    baseline: str | None = None,
    failures: str | None = None,
    *,
    by: Names = None,
    where: Where = None,
    methods: Names = None,
    measures: Names = None,
) -> pd.DataFrame:
    """Each method minus a baseline, on the replicates in which both have a value.

    Parameters
    ----------
    results, failures, by, where, methods, measures
        As for `summarize`.
    baseline
        The default is the first method.

    Returns
    -------
    pandas.DataFrame
        One row per cell, method and measure: the factors, then `method, measure, baseline,
        difference, mcse, low, high, verdict, best, used, failed` and more. The intervals of a
        cell's methods hold together with probability 95%. The baseline has a row, for `best`.
        For a measure with a target, the difference is in the root mean squared distance from it.
    """
    source = Source(results, failures, where, with_baseline(methods, baseline), measures)
    return Comparison(means(source), baseline).tidy(pick("factor", by, list(source.factors)))


class Comparison:
    """Paired differences from a baseline: in the mean, or in the RMSD from a measure's target."""

    def __init__(self, cells: Estimates, baseline: str | None = None, log: bool = False) -> None:
        """With `log`, the differences are those of the values' logarithms."""
        self.cells, self.source, self.log = cells, cells.source, log
        if len(self.source.methods) < 2:
            raise InputError("there is only one method, so nothing to compare; use `summary`")
        self.baseline = pick_one("method", baseline, self.source.methods)
        self.others = [k for k in range(len(self.source.methods)) if k != self.baseline]
        heavy = cells.loss_is_heavy | cells.loss_is_heavy[..., [self.baseline]]
        reference = np.full(heavy.shape[:2], self.baseline)
        gaps = differences(self.source, reference, logs=np.asarray(heavy.any(axis=(0, 2))) | log)
        if log:
            gaps |= {"difference": gaps["log_ratio"], "mcse": gaps["log_ratio_mcse"]}
            heavy = np.zeros_like(heavy)
        size = np.ones(heavy.shape) if log else np.abs(cells.loss)
        counts = {name: x for name, x in cells.values.items() if x.dtype.kind == "i"}
        gaps = with_freedom(gaps) | {"size": size, "heavy_tail": heavy, "exists": cells["exists"]}
        self._gaps = Estimates(self.source, cells.groups, counts | gaps)

    def by(self, factors: Sequence[str] | None) -> Estimates:
        """The differences, with `low`, `high` and a `verdict`."""
        gaps = self._gaps.by(factors)
        # Sidak's bound holds whatever the correlation that a common baseline brings.
        each = LEVEL ** (1 / len(self.others))
        difference = gaps["difference"]
        with np.errstate(all="ignore"):
            reach = special.stdtrit(np.fmax(freedom(gaps.values), 1), (1 + each) / 2) * gaps["mcse"]
            low, high = difference - reach, difference + reach
            noise = ROUNDING * gaps["size"]
        sign = np.array([measure.sign for measure in self.source.measures])[:, None]
        words = np.array([["lower", "higher"], ["better", "worse"], ["worse", "better"]])[sign]
        verdicts = {
            "baseline": np.arange(len(self.source.methods)) == self.baseline,
            "none": np.isnan(difference),
            "heavy tail": gaps["heavy_tail"],
            "same": (np.abs(difference) <= noise) & (reach <= noise),
        }
        verdict = np.select(
            np.broadcast_arrays(*verdicts.values(), high < 0, low > 0),
            [*verdicts, words[..., 0], words[..., 1]],
            "unclear",
        )
        gaps.values |= {"low": low, "high": high, "verdict": verdict}
        return gaps

    def tidy(self, factors: Sequence[str] | None) -> pd.DataFrame:
        gaps, best = self.by(factors), with_best_sets(self.cells, factors)
        name = np.array(self.source.methods[self.baseline], object)
        gaps.values |= {column: best[column] for column in ("best", "ranked", "failed_share")}
        statistics = np.array([[x.ranked_by] for x in self.source.measures], object)
        gaps.values["statistic"] = np.broadcast_to(statistics, best["best"].shape)
        gaps.values["baseline"] = np.broadcast_to(name, best["best"].shape)
        first = ["baseline", "difference", "mcse", "low", "high", "verdict", "best", "used"]
        rest = ["failed", "ranked", "heavy_tail", "log_ratio", "log_ratio_mcse", "pending"]
        return gaps.frame([*first, *rest, "cells", "empty_cells", "failed_share", "statistic"])
