"""Phrases and entries that several tables share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from discrimlab.pipeline.analysis.estimates import (
    FEW,
    Estimates,
    error_name,
    status_column,
    tail_name,
)
from discrimlab.pipeline.analysis.options import DROP_FIT, DROP_REPLICATE, REPLACE
from discrimlab.pipeline.analysis.policies import MOST_LACKING
from discrimlab.pipeline.analysis.selection import Measure
from discrimlab.pipeline.analysis.source import Array, Source
from discrimlab.workflows.tables import Entry, estimate

HEAVY, REVERSED = "\N{DAGGER}", "\N{DOUBLE DAGGER}"
HEAVY_NOTE = f"{HEAVY} Heavy tail: a few replicates decide this figure, and its error is unusable."
_HURT_BY_A_TAIL = {"mean", "sd", "difference", "bias", "relative_bias", "empirical_se", "mse"}
_HURT_BY_A_TAIL |= {"relative_precision", "model_se", "model_se_error", "rmsd"}
COMMON_NOTE = "Common replicates are those in which all the methods compared have a value."

Place = tuple[int, int, int]
"""A group, a measure and a method."""


def listed(items: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """
    >>> listed(["a", "b", "c"]), listed(["a", "b", "c", "d"], most=2)
    ('a, b and c', 'a, b and 2 more')
    """
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    last = " and " if separator == ", " else f"{separator}and "
    return last.join(filter(None, [separator.join(shown[:-1]), *shown[-1:]]))


def names_of(source: Source, chosen: Any, most: int = 8) -> str:
    return listed([name for name, is_chosen in zip(source.methods, chosen) if is_chosen], most)


def percent(share: float) -> str:
    """
    >>> percent(0.20202), percent(0.00004), percent(0.99996), percent(1)
    ('20.2%', '0.004%', 'over 99.9%', '100%')
    """
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return np.format_float_positional(100 * share, 3, fractional=False, trim="-") + "%"


def failed_share(estimates: Estimates, place: Place) -> float:
    return float(estimates["failed"][place] / max(estimates["done"][place], 1))


def failed_entry(estimates: Estimates, place: Place) -> Entry:
    """A method's count of failed fits, with their share if there are any."""
    count = int(estimates["failed"][place])
    text = f"{count:,} ({percent(failed_share(estimates, place))})" if count else "0"
    return Entry(text, number=True, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def span(counts: Any) -> str:
    low, high = int(np.min(counts)), int(np.max(counts))
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def level(label: Any) -> str:
    """As a study file has it, though an array of levels has turned 1 into 1.0.

    >>> [level(label) for label in (0.5, 1.0, True, "small")]
    ['0.5', '1', 'true', 'small']
    """
    if isinstance(label, bool):
        return str(label).lower()
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def cell_name(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {level(label)}" for name, label in labels.items()) or "all cells"


def direction(measure: Measure, statistic: str | None = None) -> str:
    """For a title. The default statistic is the one that ranks the methods."""
    if measure.aim.target is not None and statistic in ("mean", "median"):
        return f"; the target is {measure.aim.target:zg}"
    if statistic not in (None, measure.ranked_by):
        return ""
    return {1: "; lower is better", -1: "; higher is better", 0: ""}[measure.sign]


def response(measure: str, statistic: str, power: float) -> str:
    """What an ANOVA is of."""
    figure = f"{'SD' if statistic == 'sd' else 'mean'} of {measure}"
    names = {1: figure, 0: f"log of the {figure}", 0.5: f"square root of the {figure}"}
    return names.get(power, f"{figure} to the power {power:g}")


def remarks(source: Source) -> list[str]:
    """What the populations have to tell a reader, such as which class is positive."""
    return str(source.whole.attrs.get("remarks", "")).splitlines()


def policy_sentence(source: Source) -> str:
    if source.policy == DROP_FIT:
        rule = "A failed fit is left out for its own method only"
    elif source.policy == DROP_REPLICATE:
        rule = "A replicate in which any method failed is left out for all methods"
    else:
        rule = f"A failed fit is replaced by that of {source.policy.removeprefix(REPLACE)}"
    return f"{rule} ({source.policy})."


def figure(estimates: Estimates, statistic: str, place: Place, bold: bool = False) -> Entry:
    """A statistic with its error, or why there is none."""
    value, error = (float(estimates[x][place]) for x in (statistic, error_name(statistic)))
    if np.isnan(value):
        reason = "pending" if _is_awaited(estimates, place) else "none"
        return Entry("few" if too_few(estimates)[place] else reason, number=True, flush=True)
    heavy = statistic in _HURT_BY_A_TAIL and estimates[tail_name(statistic)][place]
    return estimate(value, error, bold, HEAVY * bool(heavy))


def too_few(estimates: Estimates) -> Array:
    """Where a method is left out of the common replicates, for having too few values."""
    return estimates.values.get("too_few", np.broadcast_to(False, estimates["used"].shape))


def _is_awaited(estimates: Estimates, place: Place) -> bool:
    """Whether a missing figure lacks fits that are yet to come."""
    values = estimates.values
    has_gap = values["used"][place] == 0 or (
        "empty_cells" in values and values["empty_cells"][place]
    )
    # Where replicates are shared, another method's fit is as much needed as its own.
    is_shared = estimates.source.policy == DROP_REPLICATE or "difference" in values
    return bool(has_gap and values["pending"][place[:2] if is_shared else place].any())


def methods_without(estimates: Estimates, measures: Sequence[int]) -> list[int]:
    """The methods for which a variable is not defined: they have fits, but never a value."""
    used, undefined = (estimates[x][:, measures].any(axis=(0, 1)) for x in ("used", "undefined"))
    used |= estimates.values.get("unshared", estimates["used"])[:, measures].any(axis=(0, 1))
    return list(np.flatnonzero(undefined & ~used).tolist())


def losses(estimates: Estimates, place: Place) -> dict[str, int]:
    """What kept a method's fits out of a figure, but for other methods' failures."""
    names = {name: status_column(name) for name in estimates.source.statuses}
    names |= {name: name for name in ("undefined", "pending", "replaced")}
    return {name: int(estimates[key][place]) for name, key in names.items()}


def gap_notes(estimates: Estimates, measures: Sequence[int], statistic: str = "mean") -> list[str]:
    """Notes on the figures and errors that do not exist, and on cells that averages leave out."""
    source, notes = estimates.source, []
    values, errors = (estimates[x][:, measures] for x in (statistic, error_name(statistic)))
    missing = np.isnan(values) & estimates["exists"][:, measures]
    in_a_cell = " in a cell of the average" * ("empty_cells" in estimates.values)
    if lacking := methods_without(estimates, measures):
        missing[..., lacking] = False
        variable = source.measures[measures[0]].variable
        notes.append(
            f"{variable} is not defined for {listed([source.methods[k] for k in lacking])}."
        )
    if (missing & too_few(estimates)[:, measures]).any():
        missing &= ~too_few(estimates)[:, measures]
        notes.append(
            f"few: it has under {FEW} values{in_a_cell}, or lacks over {MOST_LACKING:.0%} of those "
            "of two other methods. They are compared without it; `compare` pairs it with one."
        )
    if any(not _is_awaited(estimates, (g, measures[j], k)) for g, j, k in np.argwhere(missing)):
        notes.append(f"none: no fit is left{in_a_cell}, or the figure is not defined.")
    if (np.isfinite(values) & np.isnan(errors)).any():
        notes.append(f"?: too few fits are left{in_a_cell} to give an error.")
    if (left_out := cells_left_out(estimates, measures)) and np.isfinite(values).any():
        notes.append(f"Averages leave out {counted(left_out, 'cell')} with no value at all.")
    return notes


def cells_left_out(averages: Estimates, measures: Sequence[int]) -> int:
    """None are where nothing was averaged, as in a study of one cell."""
    if "empty_cells" not in averages.values:
        return 0
    return int(averages["empty_cells"][:, measures].min(axis=2).sum(axis=0).max())
