"""Recognise output of users' code that has the right shape, and would give wrong results."""

from collections.abc import Iterator, Sequence

import numpy as np

from discrimlab.kernels.engine.program import Floats
from discrimlab.pipeline.errors import InputError

# Chance gives a ratio of about 1, and cases that come in clusters a few times that.
_VARIANCE_RATIO = 10


def are_classes(fits: Sequence[Floats]) -> bool:
    """Each fit has two rows: its scores for the training cases, and their labels."""
    return bool(fits) and all(np.isin(scores, [-1, 0, 1]).all() for scores, _ in fits)


def refuse_probabilities(place: str, fits: Sequence[Floats]) -> None:
    if are_probabilities(fits):
        raise InputError(
            f"{place} gives probabilities as its scores, so nothing was run. A positive score "
            "predicts y = 1, so every case would be put in that class. Return the log odds, "
            "np.log(p / (1 - p)), or the fitted classifier itself"
        )
    if _end_at_zero(fits):
        raise InputError(
            f"{place} gives scores of one sign, as percentages, odds or log probabilities are, so "
            "nothing was run. A positive score predicts y = 1, so every case would be put in one "
            "class. Return the log odds, np.log(p / (1 - p)), or the fitted classifier itself"
        )


def refuse_least_squares(place: str, fits: Sequence[Floats]) -> None:
    if _are_fitted_labels(fits):
        raise InputError(
            f"{place} fits the labels 0 and 1 themselves, so nothing was run. A positive score "
            "predicts y = 1, so nearly every case would be put in that class. Subtract 0.5 from "
            "the intercept, or use the built-in `ols`"
        )


def _are_fitted_labels(fits: Sequence[Floats]) -> bool:
    """A least-squares fit strays beyond 0 and 1, but its scores have exactly the labels' mean."""
    return bool(fits) and all(np.ptp(x) and abs(x.mean() - y.mean()) < 1e-6 for x, y in fits)


def _end_at_zero(fits: Sequence[Floats]) -> bool:
    """Log odds can all have one sign too, where one class is rare, but do not crowd against 0."""
    scores = np.hstack(fits)[0] if fits else np.zeros(1)
    if (scores.min() < 0 < scores.max()) or np.mean(scores == 0) > 0.05:
        return False
    nearest, lower, upper = np.quantile(np.abs(scores), [0.05, 0.25, 0.75])
    return bool(nearest < 0.3 * (upper - lower))


def are_probabilities(fits: Sequence[Floats]) -> bool:
    """Each fit has two rows: its scores for the training cases, and their labels.

    Log odds can stay between 0 and 1 too, if they hardly vary and most cases have y = 1. They then
    match the labels better as log odds than as probabilities.
    """
    if not fits or are_classes(fits):
        return False
    if _are_fitted_labels(fits):
        return True
    scores, y = np.hstack(fits)
    if scores.min() < 0 or scores.max() > 1:
        return False
    as_log_odds = np.mean((1 / (1 + np.exp(-scores)) - y) ** 2)
    widest = max(np.ptp(fit[0]) for fit in fits)
    return bool(widest > 0.5 or np.mean((scores - y) ** 2) < as_log_odds)


def are_all_the_same(samples: Iterator[tuple[Floats, Floats]]) -> bool:
    """Whether there are several samples (X, y), and all are equal. It stops at one that is not."""
    first, count = next(samples, ()), 1
    for other in samples:
        if not all(map(np.array_equal, first, other)):
            return False
        count += 1
    return count > 1


def relation_varies(samples: Sequence[tuple[Floats, Floats]]) -> bool:
    """Whether X's covariances with y differ between samples (X, y) by far more than chance."""
    if len(samples) < 3:
        return False
    means, variances = [], []
    for X, y in samples:
        products = (X - X.mean(axis=0)) * (y - y.mean())[:, None]
        means.append(products.mean(axis=0))
        variances.append(products.var(axis=0) / len(y))
    between, within = np.var(means, axis=0, ddof=1), np.mean(variances, axis=0)
    varied = within > 0
    return bool(varied.any() and np.mean(between[varied] / within[varied]) > _VARIANCE_RATIO)
