"""The tables of `discrimlab compare`."""

from collections.abc import Iterator, Sequence

import numpy as np

from discrimlab.pipeline.analysis.comparison import LEVEL, Comparison
from discrimlab.pipeline.analysis.estimates import Estimates
from discrimlab.pipeline.analysis.summary import with_best_sets
from discrimlab.workflows.layouts import rankings, wording
from discrimlab.workflows.layouts.pivot import Pivot, averaged_over, by_variable
from discrimlab.workflows.tables import Entry, Table, estimate

_LOG_NOTE = (
    "The mean of log(method / baseline), which a heavy tail does not hurt. Monte Carlo errors are "
    "in parentheses."
)


def comparison_tables(comparison: Comparison, by: Sequence[str] | None = None) -> list[Table]:
    """By cell and by each factor, or only by the factors given."""
    source, tables = comparison.source, list[Table]()
    gaps, best = comparison.by(by), with_best_sets(comparison.cells, by)
    for measures in by_variable(gaps).values():
        if comparison.baseline in wording.methods_without(comparison.cells, measures):
            title = f"{_title(comparison, measures)}: none, since the baseline has no value."
            tables.append(Table(title, [], []))
        else:
            tables += difference_tables(comparison, gaps, measures)
            if by is None and len(source.asked) > 1:
                tables.append(averages_table(comparison, measures))
        if source.measures[measures[0]].sign:
            tables += [best_set_table(best, j) for j in measures]
    return tables


def _title(comparison: Comparison, measures: Sequence[int]) -> str:
    source = comparison.source
    baseline = source.methods[comparison.baseline]
    measure = source.measures[measures[0]]
    what = (
        "the RMSD of " if measure.ranked_by == "rmsd" else "the log of " if comparison.log else ""
    )
    return f"Difference from {baseline} in {what}{measure.variable}"


def _interval(gaps: Estimates, place: wording.Place) -> list[Entry]:
    """Its ends, to the digits of the difference. A heavy tail leaves none worth showing."""
    error, low, high = (float(gaps[name][place]) for name in ("mcse", "low", "high"))
    if gaps["heavy_tail"][place] or not np.isfinite(high - low):
        return [Entry("", number=True)] * 2
    return [estimate(end, error)._replace(error="") for end in (low, high)]


def _lines(
    comparison: Comparison, gaps: Estimates, group: int, measures: Sequence[int]
) -> Iterator[list[object]]:
    source = comparison.source
    for j in (j for j in measures if gaps["exists"][group, j, 0]):
        term = [source.measures[j].name] * (source.measures[j].term is not None)
        for k in comparison.others:
            place = (group, j, k)
            yield [
                *term,
                source.methods[k],
                wording.figure(gaps, "difference", place),
                *_interval(gaps, place),
                str(gaps["verdict"][place]),
                int(gaps["used"][place]),
                wording.failed_entry(gaps, place),
            ]


def _table(
    comparison: Comparison,
    title: str,
    labels: Sequence[str],
    rows: list[list[object]],
    gaps: Estimates,
    measures: Sequence[int],
) -> Table:
    source = comparison.source
    measure, baseline = source.measures[measures[0]], comparison.baseline
    stub = [*labels, *["term"] * (measure.term is not None), "method"]
    header = [*stub, "difference", "low", "high", "verdict", "pairs", "failed"]
    failed = wording.failed_entry(comparison.cells.by([]), (0, 0, baseline))
    notes = [
        "Differences are paired, on the replicates in which both methods have a value. Monte Carlo "
        f"errors are in parentheses. From low to high is a {LEVEL:.0%} interval, simultaneous for "
        "the methods of one place. "
        f"{wording.policy_sentence(source)} Failed fits of {source.methods[baseline]}: {failed}."
    ]
    if measure.ranked_by == "rmsd":
        notes.append(" ".join(rankings.target_sentences(comparison.cells, measures[0])))
    if gaps["heavy_tail"][:, measures].any():
        notes.append(wording.HEAVY_NOTE)
    notes += wording.gap_notes(gaps, measures, "difference")
    return Table(title + wording.direction(measure), header, rows, notes, len(stub))


def difference_tables(
    comparison: Comparison, gaps: Estimates, measures: Sequence[int]
) -> Iterator[Table]:
    groups, title = gaps.groups, _title(comparison, measures)
    rows = [
        [*map(wording.level, groups.labels_of(group).values()), *line]
        for group in range(groups.size)
        for line in _lines(comparison, gaps, group, measures)
    ]
    yield _table(comparison, title + averaged_over(gaps), groups.by, rows, gaps, measures)
    heavy = gaps["heavy_tail"][:, measures].any() and "log_ratio" in gaps.values
    if heavy and np.isfinite(gaps["log_ratio"][:, measures][..., comparison.others]).any():
        table = Pivot(groups.by).table(
            f"{title} on the log scale{averaged_over(gaps)}",
            gaps,
            measures,
            lambda place: wording.figure(gaps, "log_ratio", place),
            comparison.others,
        )
        table.notes = [_LOG_NOTE, *wording.gap_notes(gaps, measures, "log_ratio")]
        yield table


def averages_table(comparison: Comparison, measures: Sequence[int]) -> Table:
    varied = [name for name, levels in comparison.source.factors.items() if len(levels) > 1]
    rows = []
    for by in [*([name] for name in varied if len(varied) > 1), []]:
        gaps = comparison.by(by)
        for group in range(gaps.groups.size):
            label = wording.cell_name(gaps.groups.labels_of(group))
            rows += [[label, *line] for line in _lines(comparison, gaps, group, measures)]
    title = f"{_title(comparison, measures)}, averaged over cells"
    return _table(comparison, title, ["cells"], rows, gaps, measures)


def best_set_table(best: Estimates, measure: int) -> Table:
    source, groups, rows = best.source, best.groups, []
    order = np.argsort(best["behind"][:, measure], kind="stable")

    def named(group: int, k: int) -> str:
        share = wording.failed_share(best, (group, measure, k))
        return source.methods[k] + (f" ({wording.percent(share)} failed)" if share else "")

    for group in range(groups.size):
        chosen, ranked = best["best"][group, measure], best["ranked"][group, measure]
        names = ", ".join(named(group, k) for k in order[group] if chosen[k])
        empty = "pending" if best["pending"][group, measure].any() else "none"
        others = ", ".join(named(group, k) for k in range(len(ranked)) if not ranked[k])
        rows.append([*map(wording.level, groups.labels_of(group).values()), names or empty, others])
    header = [*groups.by, "best set", "not ranked"]
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    title = f"Best set for {source.measures[measure].name}{averaged_over(best)}"
    notes = [f"The best set holds {rankings.best_set_rule(source)}. The best comes first."]
    notes += rankings.unranked_notes(best, best, [measure])
    return Table(title, header, rows, notes, len(groups.by))
