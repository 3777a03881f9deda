"""Paired differences between methods, on the replicates in which both have a value."""

from functools import partial

import numpy as np

from discrimlab.pipeline.analysis.moments import Moments
from discrimlab.pipeline.analysis.source import Array, Batch, Source, Statistics
from discrimlab.pipeline.analysis.targets import squared_distances


def paired(values: Array, reference: Array) -> tuple[Array, Array]:
    """Each of the two, with NaN wherever either is NaN."""
    lacking = np.isnan(values) | np.isnan(reference)
    return np.where(lacking, np.nan, values), np.where(lacking, np.nan, reference)


def differences(source: Source, reference: Array, logs: Array | None = None) -> Statistics:
    """Each method's mean, or its RMSD from a target, minus the reference's of its (cell, measure).

    A reference of -1 asks for nothing. `logs` marks the measures to compare on the log scale too.
    """
    logs = np.zeros(len(source.measures), bool) if logs is None else logs
    return source.collect(partial(_differences, reference, logs))


def with_freedom(gaps: Statistics) -> Statistics:
    """The cells' differences, with what `freedom` needs from an average of them."""
    with np.errstate(all="ignore"):
        return gaps | {"unsteadiness": gaps["mcse"] ** 4 / (gaps["used"] - 1)}


def freedom(gaps: Statistics) -> Array:
    """Satterthwaite's degrees of freedom. For one cell they are its pairs less one."""
    with np.errstate(all="ignore"):
        estimate = gaps["mcse"] ** 4 * gaps.get("cells", 1) ** 3 / gaps["unsteadiness"]
    # A difference that never varies gives 0 / 0.
    return np.where(np.isfinite(estimate), estimate, gaps["used"] - 1)


def _differences(reference: Array, logs: Array, batch: Batch) -> Statistics:
    chosen, gaps, ratios = reference[batch.index], Moments(), Moments()
    with_logs = logs[batch.columns].any()
    if (chosen < 0).all():
        nothing = np.full((*chosen.shape, len(batch.source.methods)), np.nan)
        return {"difference": nothing, "mcse": nothing, "used": np.zeros(nothing.shape, np.int64)}
    if batch.aim.target is not None:
        return _differences_in_rmsd(chosen, batch)
    for values in batch.slabs():
        gaps.add(values - _of_reference(values, chosen))
        if with_logs:
            logged = np.log(values)
            ratios.add(logged - _of_reference(logged, chosen))
    found = {"difference": gaps.mean, "mcse": gaps.mcse, "used": gaps.count}
    if with_logs:
        positive = (ratios.count == gaps.count) & np.isfinite(ratios.mean)
        found["log_ratio"] = np.where(positive, ratios.mean, np.nan)
        found["log_ratio_mcse"] = np.where(positive, ratios.mcse, np.nan)
    return found


def _of_reference(values: Array, chosen: Array) -> Array:
    cell, measure = np.indices(chosen.shape)
    return values[cell, measure, chosen][:, :, None]


def _differences_in_rmsd(chosen: Array, batch: Batch) -> Statistics:
    """The error is the delta method's, for the difference of the roots of two paired means."""
    own, base, gaps = Moments(), Moments(), Moments()
    for values in batch.slabs():
        squares = squared_distances(values, batch.aim)
        squares, reference = paired(squares, _of_reference(squares, chosen))
        own.add(squares)
        base.add(reference)
        gaps.add(squares - reference)
    roots = np.sqrt([own.mean, base.mean])
    by_own, by_base = np.where(roots == 0, 0, 1 / (2 * roots))
    # In this form no digits are lost where the two methods nearly agree.
    variance = by_own * by_base * gaps.variance
    variance += (by_own - by_base) * (by_own * own.variance - by_base * base.variance)
    error = np.sqrt(np.maximum(variance, 0) / gaps.count)
    return {"difference": roots[0] - roots[1], "mcse": error, "used": gaps.count}
