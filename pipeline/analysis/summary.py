"""`discrimlab.summarize`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from discrimlab.pipeline.analysis.best_sets import best_sets
from discrimlab.pipeline.analysis.estimates import Estimates, describe, status_column
from discrimlab.pipeline.analysis.performance import PERFORMANCE_MEASURES, performance
from discrimlab.pipeline.analysis.selection import (
    Names,
    Results,
    Where,
    pick,
    pick_one,
    with_baseline,
)
from discrimlab.pipeline.analysis.source import Source

STATISTICS = ("mean", "sd", "median", "q1", "q3", "mean_log", "rmsd", *PERFORMANCE_MEASURES)


def summarize(
    results: Results,
    failures: str | None = None,
    *,
    by: Names = None,
    where: Where = None,
    methods: Names = None,
    measures: Names = None,
    baseline: str | None = None,
) -> pd.DataFrame:
    """Estimate every measure, with Monte Carlo errors and counts of failed fits.

    Parameters
    ----------
    results
        A run's folder, or its Dataset or any part of it that keeps `status`.
    failures
        "drop-fit", "drop-replicate" or "replace:METHOD". The default is the study's.
    by
        The factors to keep; the others are averaged over. The default is all, and [] gives grand
        means.
    where
        A level, or a list of levels, to keep of some factors.
    methods, measures
        Those to show. The policy for failures still sees all methods.
    baseline
        The method that `relative_precision` refers to. The default is the first.

    Returns
    -------
    pandas.DataFrame
        One row per cell, method and measure: the factors, then `method, measure, mean, mcse, sd,
        median, used, failed`, then the further columns that docs/analysis.md lists.
    """
    source = Source(results, failures, where, with_baseline(methods, baseline), measures)
    factors = pick("factor", by, list(source.factors))
    return tidy(with_best_sets(estimate_cells(source, baseline), factors))


def estimate_cells(source: Source, baseline: str | None = None) -> Estimates:
    reference = pick_one("method", baseline, source.methods)
    cells = describe(source)
    cells.values |= performance(cells, reference)
    return cells


def with_best_sets(cells: Estimates, by: Sequence[str] | None) -> Estimates:
    averages = cells.by(by)
    averages.values |= best_sets(cells, averages)
    averages.values["failed_share"] = averages["failed"] / np.maximum(averages["done"], 1)
    return averages


def tidy(estimates: Estimates) -> pd.DataFrame:
    first = ["mean", "mcse", "sd", "median", "used", "failed"]
    counts = ["dropped", "replaced", "undefined", "pending", "cells", "empty_cells"]
    counts += map(status_column, estimates.source.statuses)
    rest = [name for x in STATISTICS[1:] for name in (x, f"{x}_mcse") if name not in first]
    rest.insert(rest.index("bias"), "true")
    last = ["rmsd_heavy_tail", "floored", "constant", "failed_share"]
    return estimates.frame([*first, "best", "ranked", "heavy_tail", *counts, *rest, *last])
