"""The short table that ends a run.

It is serial time in every run, so it reads only what it shows and imports little.
"""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from discrimlab.pipeline.analysis.estimates import Estimates, describe, means
from discrimlab.pipeline.analysis.options import PublishedFigure, read_figures
from discrimlab.pipeline.analysis.policies import (
    on_common_replicates,
    samples_differ,
    under_another_policy,
)
from discrimlab.pipeline.analysis.source import Source
from discrimlab.workflows.layouts import rankings, wording
from discrimlab.workflows.tables import Entry, Table, render_tables

_MOST_LEVELS = 16
_MOST_TERMS = 8
_MOST_METHODS_ACROSS = 8


def overview(path: Path) -> str:
    """The first measure's grand means, by factor too where that is short, and the failed fits."""
    source = Source(path)
    source = source.only(source.measures[0].variable)
    source = source.only([measure.name for measure in source.measures[:_MOST_TERMS]])
    own = means(source)
    common = on_common_replicates(own, means)
    if common.by([])["heavy_tail"].any():
        common = describe(source) if common is own else on_common_replicates(own, describe)
    grand, own_grand = common.by([]), own.by([])
    differ = samples_differ(common, own, list(range(len(source.measures))))
    rows = list(_grand_means(grand, own_grand if differ else None))
    is_wide = len(source.methods) > _MOST_METHODS_ACROSS
    if len(source.measures) == 1 and not is_wide:
        rows += _by_level(common)
    rows += _beside_an_rmsd(grand)
    grid = [["", *source.methods], *rows, *_counts(own_grand, grand if differ else None)]
    if is_wide:
        grid = [list(line) for line in zip(*([row[0].strip(), *row[1:]] for row in grid))]
    measure = source.measures[0]
    title = (
        f"{'Mean' if measure.ranked_by == 'mean' else 'RMSD of'} {measure.variable} "
        f"in {wording.counted(len(source.asked), 'cell')} "
        f"of {wording.span(source.asked)} replicate{'s' * int(source.asked.max() > 1)}"
        f"{wording.direction(measure)}"
    )
    notes = list(filter(None, _notes(own, common, differ)))
    if any(wording.HEAVY in x.mark for row in rows for x in row if isinstance(x, Entry)):
        notes.append(wording.HEAVY_NOTE)
    table = render_tables([Table(title, grid[0], grid[1:], notes)])
    run = shlex.quote(str(path))
    return f"{table}\n\nMore: discrimlab summary {run}\n      discrimlab report {run}"


def _row(
    label: str, estimates: Estimates, group: int, measure: int, statistic: str = "mean"
) -> list[Any]:
    places = [(group, measure, k) for k in range(len(estimates.source.methods))]
    return [label, *(wording.figure(estimates, statistic, place).concise() for place in places)]


def _grand_means(grand: Estimates, own: Estimates | None) -> Iterator[list[Any]]:
    """`grand` is on common replicates, and `own` on each method's own fits if those differ."""
    source = grand.source
    figures = [x for x in read_figures(source.file) if x.statistic == "mean" and not x.where]
    for j, measure in enumerate(source.measures):
        truths = {f"{x:z.4g}" for x in source.truth[:, j]}
        truth = f" = {min(truths)}" * (len(truths) == 1 and "nan" not in truths)
        label = "grand mean" if measure.term is None else measure.name + truth
        label = label if measure.ranked_by == "mean" else "RMSD"
        yield _row(label, grand, 0, j, measure.ranked_by)
        if own is not None:
            yield _row("  own fits", own, 0, j, measure.ranked_by)
        if measure.ranked_by == "rmsd":
            continue
        yield from _published([x for x in figures if x.measure == measure.name], source.methods)
        if grand["heavy_tail"][0, j].any():
            indent = "" if measure.term is None else "  "
            yield _row(f"{indent}median", grand, 0, j, "median")
            if measure.term is None and np.isfinite(grand["mean_log"][0, j]).any():
                yield _row("mean log", grand, 0, j, "mean_log")


def _beside_an_rmsd(grand: Estimates) -> Iterator[list[Any]]:
    """The measure's own mean or median, which shows on which side of its target it lies."""
    if grand.source.measures[0].ranked_by == "rmsd":
        statistic = "median" if grand["heavy_tail"].any() else "mean"
        yield _row(f"{statistic} value", grand, 0, 0, statistic)


def _published(figures: Sequence[PublishedFigure], methods: Sequence[str]) -> Iterator[list[Any]]:
    printed = {figure.method: f"{figure.value:.{figure.decimals}f}" for figure in figures}
    if printed.keys() & set(methods):
        yield ["  published", *(Entry(printed.get(x, ""), number=True) for x in methods)]


def _by_level(cells: Estimates) -> Iterator[list[Any]]:
    varied = {name: levels for name, levels in cells.source.factors.items() if len(levels) > 1}
    statistic = cells.source.measures[0].ranked_by
    if sum(map(len, varied.values())) <= _MOST_LEVELS:
        for name in varied:
            averages = cells.by([name])
            yield [name, *[""] * len(cells.source.methods)]
            for group, label in enumerate(averages.groups.labels[name]):
                yield _row(f"  {wording.level(label)}", averages, group, 0, statistic)


def _counts(grand: Estimates, common: Estimates | None) -> Iterator[list[Any]]:
    def row(label: str, counts: Any) -> list[Any]:
        return [label, *(Entry(f"{count:,}", number=True, flush=True) for count in counts)]

    if common is None:
        yield row("fits used", grand["used"][0, 0])
    else:
        yield row("fits in common", common["used"][0, 0])
        yield row("own fits", grand["used"][0, 0])
    yield row("fits failed", grand["failed"][0, 0])
    losses = [wording.losses(grand, (0, 0, k)) for k in range(len(grand.source.methods))]
    for name in losses[0]:
        if any(counts := [loss[name] for loss in losses]):
            yield row(f"  {name}" if name in grand.source.statuses else f"fits {name}", counts)


def _notes(own: Estimates, common: Estimates, differ: bool) -> Iterator[str]:
    source, measure, grand = own.source, own.source.measures[0], common.by([])
    yield "Monte Carlo errors are in parentheses: 0.1507(4) has an error of 0.0004."
    if measure.ranked_by == "rmsd":
        yield " ".join(rankings.target_sentences(own, 0))
    yield from wording.remarks(source)
    if own["failed"].any():
        yield wording.policy_sentence(source)
    if differ:
        yield (
            'Figures are on the replicates that the methods have in common. "own fits" is on all '
            "the fits of each method, so compare the methods in the other rows."
        )
    if measure.sign and len(source.methods) > 1:
        what = "mean" if measure.ranked_by == "mean" else "RMSD"
        other = under_another_policy(own, means)
        yield rankings.policy_effect(common, other, measure.ranked_by, f"{what} of {measure.name}")
    if grand["heavy_tail"].any() and own.groups.size > 1:
        yield "Medians are averaged over the cells."
    yield from wording.gap_notes(grand, range(len(source.measures)), measure.ranked_by)
