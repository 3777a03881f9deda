"""Sentences on how methods are ranked, which the tables and the report share."""

import numpy as np

from discrimlab.pipeline.analysis.best_sets import BEST_SET_LEVEL, follows_morris_and_lieberman
from discrimlab.pipeline.analysis.estimates import Estimates
from discrimlab.pipeline.analysis.policies import changes_place, samples_differ
from discrimlab.pipeline.analysis.source import Array, Source
from discrimlab.pipeline.analysis.targets import CONSTANT_SLOPE, SLOPE_FLOOR
from discrimlab.workflows.layouts.wording import counted, listed, names_of, percent


def best_set_rule(source: Source) -> str:
    """What a best set holds, as a phrase."""
    level = f"{1 - BEST_SET_LEVEL:.0%} level"
    if follows_morris_and_lieberman(source):
        return (
            f"the methods ahead of the first that is clearly worse than the best ({level}), by "
            "Morris and Lieberman's rule, which leaves out a method that lacks 1% of the replicates"
        )
    return f"the methods that no other clearly beats in their paired differences ({level})"


def unranked_notes(best: Estimates, figures: Estimates, measures: list[int]) -> list[str]:
    """Name the methods that have a figure and no verdict, and say why."""
    left_out = (~best["ranked"] & np.isfinite(figures.loss))[:, measures]
    heavy = best.loss_is_heavy[:, measures]
    is_papers = follows_morris_and_lieberman(best.source)
    other = "lacking 1% or more of the replicates" if is_papers else "too few fits"
    where = " in some places" if best.groups.size > 1 else ""
    return [
        f"Not ranked{where}, for {reason}: {names}."
        for reason, applies in {"a heavy tail": heavy, other: ~heavy}.items()
        if (names := names_of(best.source, (left_out & applies).any(axis=(0, 1))))
    ]


def failures_of_the_best(best: Estimates, measure: int) -> list[str]:
    """The largest share of failed fits with which each method is in a best set."""
    shares = np.where(best["best"], best["failed_share"], 0)[:, measure].max(axis=0)
    each = [f"{percent(x)} for {name}" for name, x in zip(best.source.methods, shares) if x]
    return [f"Within a best set, the share of failed fits reaches {listed(each)}."] if each else []


def target_sentences(own: Estimates, measure: int) -> list[str]:
    """What the RMSD of a measure is, and for a slope, how many values were set to compute it."""
    aim = own.source.measures[measure].aim
    if not aim.is_slope:
        return [f"RMSD is the root mean squared distance from the target, {aim.target:zg}."]

    def of_each(name: str) -> str:
        totals = zip(own[name][:, measure].sum(axis=0), own.source.methods)
        return listed([f"{count:,} of {method}" for count, method in totals if count]) or "none"

    return [
        "RMSD is the root mean squared distance of log(slope) from 0, which is a slope of 1.",
        f"Slopes raised to {SLOPE_FLOOR:g}: {of_each('floored')}.",
        f"Slopes set to {CONSTANT_SLOPE:,g} for a constant score: {of_each('constant')}.",
    ]


def other_sample(source: Source) -> str:
    """What `under_another_policy` computes its figures on."""
    is_replacing = source.counts["replaced"].any()
    return "the replicates that needed no replacement" if is_replacing else "each method's own fits"


def swaps(common: Estimates, other: Estimates, statistic: str, by: list[str] | None) -> Array:
    """(group, method): whether it swaps places with another between two sets of one measure."""
    return changes_place(common.by(by)[statistic][:, 0], other.by(by)[statistic][:, 0])


def policy_effect(common: Estimates, other: Estimates, statistic: str, what: str) -> str:
    """Whether a ranking depends on the policy for failed fits. It is "" if no fit is lacking.

    `common` and `other` hold one measure, on common replicates and `under_another_policy`. `what`
    is the statistic and the measure, in words.
    """
    source, count = common.source, common.groups.size
    is_different = samples_differ(common, other, [0])
    if not (is_different or source.counts["failures"].any()):
        return ""
    ours, theirs = (np.isfinite(x[statistic][:, 0]) for x in (common, other))
    if not ((ours & theirs).sum(axis=1) > 1).any():
        return f"Too few fits are left to tell whether the ranking by {what} depends on the policy."
    if not is_different:
        return f"The methods that can be ranked by {what} have fits in the same replicates."
    places = ["overall"] if swaps(common, other, statistic, []).any() else []
    changed = int(swaps(common, other, statistic, None).any(axis=1).sum())
    if changed and count > 1:
        places.append(f"in {changed:,} of the {count:,} cells")
    if places:
        where = f" {listed(places)}" if count > 1 else ""
        return (
            f"The ranking by {what} depends on the policy for failed fits: "
            f"on {other_sample(source)} it changes{where}."
        )
    same = f"On {other_sample(source)} the ranking by {what} is the same"
    if (unchecked := ours != theirs).any():
        cells, names = int(unchecked.any(axis=1).sum()), names_of(source, unchecked.any(axis=0))
        where = f" in {counted(cells, 'cell')}" if count > 1 else ""
        return f"{same}, but it cannot be checked for {names}{where}."
    return f"{same}, overall and in every cell." if count > 1 else f"{same}."
