"""Figures on the replicates that the methods have in common, and what failed fits change."""

from collections.abc import Callable

import numpy as np

from discrimlab.pipeline.analysis.estimates import FEW, Estimates
from discrimlab.pipeline.analysis.moments import ROUNDING
from discrimlab.pipeline.analysis.options import DROP_FIT, DROP_REPLICATE
from discrimlab.pipeline.analysis.source import Array, Source

Estimator = Callable[[Source], Estimates]
MOST_LACKING = 0.1
"""The share of two other methods' values that a method may lack and still stand beside them."""


def has_too_few(used: Array) -> Array:
    """(cell, measure, method): whether it has under FEW values, and under half of another's."""
    return (used < FEW) & (2 * used < used.max(axis=2, keepdims=True))


def _would_distort_the_others(used: Array) -> Array:
    """The samples that a method can fit are not typical, and may reverse two other methods."""
    second_most = np.sort(used, axis=2)[..., -2:-1]
    return used < (1 - MOST_LACKING) * second_most


def on_common_replicates(own: Estimates, estimate: Estimator, of_all: bool = False) -> Estimates:
    """The cells' figures on the same replicates for every method, so that they can be compared.

    A method that would cost the others too many of a cell's replicates has no figure there, and is
    marked `too_few`. With `of_all`, only one that has no value is left out. The result is `own`
    itself where the samples are the same already. `estimate` is the function that made `own`.
    """
    used, source = own["used"], own.source
    is_complete = used == source.asked[:, None, None]
    if source.policy == DROP_REPLICATE:
        is_complete |= own["undefined"] == 0
    if len(source.methods) == 1 or (is_complete | (used == 0)).all():
        return own
    left_out = used == 0 if of_all else has_too_few(used) | _would_distort_the_others(used)
    common = estimate(source.in_common(~left_out))
    if (common["used"] == used).all():
        return own
    common.values |= {"undefined": own["undefined"], "exists": own["exists"]}
    common.values |= {"too_few": left_out & (used > 0), "unshared": used - common["used"]}
    return common


def samples_differ(one: Estimates, other: Estimates, measures: list[int]) -> bool:
    """Whether two sets of figures, one of which has some of the other's fits, are not the same."""
    return bool((one["used"] != other["used"])[:, measures].any())


def under_another_policy(own: Estimates, estimate: Estimator) -> Estimates:
    """The figures that show whether a ranking on common replicates is owed to failed fits.

    They are on each method's own fits. Where the policy replaces fits, they are on the replicates
    that needed no replacement.
    """
    source = own.source
    if source.policy == DROP_FIT or not (own["dropped"].any() or own["replaced"].any()):
        return own
    plain = estimate(source.with_policy(DROP_FIT))
    return plain if source.policy == DROP_REPLICATE else on_common_replicates(plain, estimate)


def changes_place(one: Array, other: Array) -> Array:
    """Whether a method swaps places with another between two arrays of (group, method)."""
    changed, noise = np.zeros(one.shape, bool), ROUNDING * np.abs(one)
    with np.errstate(all="ignore"):
        for k in range(one.shape[1]):
            before, after = one - one[:, [k]], other - other[:, [k]]
            changed |= (before * after < 0) & (np.fmin(abs(before), abs(after)) > noise)
    return changed
