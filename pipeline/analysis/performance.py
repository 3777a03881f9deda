"""Performance measures of coefficients, as in Morris, White and Crowther (2019) and rsimsum."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from discrimlab.pipeline.analysis.estimates import Estimates, error_of_spread
from discrimlab.pipeline.analysis.moments import Z95, Moments
from discrimlab.pipeline.analysis.pairs import paired
from discrimlab.pipeline.analysis.source import Array, Batch, Statistics

PERFORMANCE_MEASURES = (
    "bias",
    "relative_bias",
    "empirical_se",
    "mse",
    "relative_precision",
    "model_se",
    "model_se_error",
    "coverage",
    "bias_eliminated_coverage",
    "rejection",
)


def performance(cells: Estimates, baseline: int) -> Statistics:
    """Each measure and its error, NaN for what is not a coefficient. Empty if there is none."""
    return cells.source.collect(partial(_performance, cells, baseline))


def _performance(cells: Estimates, baseline: int, batch: Batch) -> Statistics:
    source = batch.source
    if source.measures[batch.columns[0]].use != "coefficients":
        return {}
    mean, mcse, sd, used = (cells[name][batch.index] for name in ("mean", "mcse", "sd", "used"))
    truth = source.truth[batch.index][..., None]
    sd_error, errors = cells["sd_mcse"][batch.index], Moments()
    for values in batch.slabs():
        errors.add(np.square(values - truth[..., None]))
    nonzero = np.where(truth == 0, np.nan, truth)
    found = {
        "bias": (mean - truth, np.where(np.isnan(truth), np.nan, mcse)),
        "relative_bias": ((mean - truth) / nonzero, mcse / np.abs(nonzero)),
        "empirical_se": (sd, sd_error),
        "mse": (errors.mean, errors.mcse),
        "relative_precision": _relative_precision(batch, baseline),
    }
    variable = next((x.variable for x in source.all_measures if x.use == "standard_errors"), None)
    if variable is not None:
        found |= _of_standard_errors(batch, variable, truth, mean, sd, used)
    statistics = {"true": np.broadcast_to(truth, mean.shape)}
    for name, (value, error) in found.items():
        statistics |= {name: value, f"{name}_mcse": error}
    return statistics


def _squared_scores(values: Array, mean: Array, sd: Array) -> Array:
    """Each value's influence on the log of the variance, but for a constant."""
    return np.square((values - mean[..., None]) / sd[..., None])


def _relative_precision(batch: Batch, baseline: int) -> tuple[Array, Array]:
    """The percentage by which the baseline's variance exceeds a method's, and its error."""

    def pairs() -> Iterator[tuple[Array, Array]]:
        for values in batch.slabs():
            yield paired(values, values[:, :, [baseline]])

    own, base, gaps, influence = Moments(), Moments(), Moments(), Moments()
    for values, reference in pairs():
        own.add(values)
        base.add(reference)
        gaps.add(values - reference)
    for values, reference in pairs():
        of_base = _squared_scores(reference, base.mean, base.sd)
        influence.add(of_base - _squared_scores(values, own.mean, own.sd))
    ratio = base.variance / own.variance
    correlation = (own.variance + base.variance - gaps.variance) / (2 * own.sd * base.sd)
    unexplained = np.where(gaps.variance == 0, 0, np.maximum(1 - correlation**2, 0))
    if_normal = 2 * np.sqrt(unexplained / (gaps.count - 1))
    return 100 * (ratio - 1), 100 * ratio * error_of_spread(influence.mcse, if_normal, gaps.count)


def _of_standard_errors(
    batch: Batch, variable: str, truth: Array, mean: Array, sd: Array, used: Array
) -> dict[str, tuple[Array, Array]]:
    """Over the fits that have a standard error; its own rows count those that do not."""
    centres = {"coverage": truth, "bias_eliminated_coverage": mean, "rejection": np.zeros(1)}
    variances, covered = Moments(), {name: Moments() for name in centres}

    def slabs() -> Iterator[tuple[Array, Array]]:
        for values, errors in zip(batch.slabs(), batch.slabs(variable)):
            yield values, np.where(np.isnan(values), np.nan, errors)

    for values, errors in slabs():
        variances.add(np.square(errors))
        for name, centre in centres.items():
            covered[name].add(np.heaviside(Z95 * errors - np.abs(values - centre[..., None]), 1))
    model, influence = np.sqrt(variances.mean), Moments()
    for values, errors in slabs():
        influence.add(np.square(errors / model[..., None]) - _squared_scores(values, mean, sd))
    error = variances.mcse / (2 * model)
    if_normal = np.sqrt((error / model) ** 2 + 1 / (2 * (used - 1)))
    relative_error = error_of_spread(influence.mcse / 2, if_normal, used)
    found = {
        "model_se": (model, error),
        "model_se_error": (100 * (model / sd - 1), 100 * model / sd * relative_error),
    }
    for name, moments in covered.items():
        share = 1 - moments.mean if name == "rejection" else moments.mean
        found[name] = share, np.sqrt(share * (1 - share) / moments.count)
    return found
