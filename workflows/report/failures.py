"""The section on failed fits, and on what the policy for them changes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from discrimlab.pipeline.analysis.estimates import Estimates
from discrimlab.pipeline.analysis.policies import samples_differ
from discrimlab.workflows.figures.interactions import by_each_factor
from discrimlab.workflows.figures.panels import View, spoken
from discrimlab.workflows.figures.style import Chart, Pen, shortened
from discrimlab.workflows.layouts import rankings, wording
from discrimlab.workflows.report.blocks import Block, Folded, Paragraph
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.report.performance import MOST_ROWS
from discrimlab.workflows.tables import Entry, Table

_MOST_OPEN_ROWS = 8


def failures(evidence: Evidence) -> Iterator[Block]:
    yield _by_status(evidence)
    if evidence.varied and (pens := _failing(evidence)):
        view = View(0, "fits that failed", "percent", pens)
        text = "Failed fits against each factor, for the methods that have any."
        margins = [evidence.margin([name], _shares(evidence)) for name in evidence.varied]
        yield Chart("failures", partial(by_each_factor, margins, view), text)
    for view in evidence.ranked or [x for x in evidence.views if len(x.pens) > 1][:3]:
        yield from _under_two_policies(evidence, view)
    tables = [x for x in evidence.layout(evidence.kept(MOST_ROWS)).failures() if x.header]
    if tables and (evidence.varied or len(tables) > 1):
        yield Folded("Failed fits and missing values, by cell", tables)


def _failing(evidence: Evidence) -> dict[int, Pen]:
    """Methods that fail equally often in every cell share the pen of the first."""
    failed, alike = evidence.source.counts["failures"], dict[bytes, list[int]]()
    for k in (k for k in evidence.pens if failed[:, k].any()):
        alike.setdefault(failed[:, k].tobytes(), []).append(k)
    names = {each[0]: [evidence.pens[k].name for k in each] for each in alike.values()}
    return {
        k: evidence.pens[k]._replace(name=shortened(wording.listed(x, most=3), 56))
        for k, x in names.items()
    }


def _by_status(evidence: Evidence) -> Table:
    source = evidence.source
    totals = {name: counts.sum(axis=0) for name, counts in source.counts.items()}
    columns = {"fits done": totals["done"], "ok": totals["ok"], "failed in all": totals["failures"]}
    optional = [*source.statuses, "replaced", "pending"]
    columns |= {spoken(name): totals[name] for name in optional if totals[name].any()}
    columns["fits used"] = totals["kept"]
    columns["cells with none left"] = (
        (source.counts["kept"] == 0) & (source.counts["done"] > 0)
    ).sum(axis=0)
    rows = [
        [x, *(int(column[k]) for column in columns.values())] for k, x in enumerate(source.methods)
    ]
    return Table("Fits by status", ["method", *columns], rows, [wording.policy_sentence(source)])


def _shares(evidence: Evidence) -> Estimates:
    counts = evidence.source.counts
    done = counts["done"][:, None]
    with np.errstate(invalid="ignore"):
        share = counts["failures"][:, None] / done
        values = {"percent": 100 * share, "percent_mcse": 100 * np.sqrt(share * (1 - share) / done)}
    return Estimates(
        evidence.source, evidence.cells.groups, values | {"used": done, "exists": done >= 0}
    )


def _under_two_policies(evidence: Evidence, view: View) -> Iterator[Block]:
    """A view's figures on common replicates, beside those that another policy gives."""
    source, sample = evidence.source, rankings.other_sample(evidence.source)
    common, other = evidence.cells.only(view.measure), evidence.under_another_policy(view)
    if not samples_differ(common, other, [0]):
        return
    view = view if view.statistic in other.values else view._replace(statistic="mean")
    both, rows = (common.by([]), other.by([])), []
    for k, name in enumerate(source.methods):
        pairs = [
            (wording.figure(x, view.statistic, (0, 0, k)), int(x["used"][0, 0, k])) for x in both
        ]
        rows.append([name, *pairs[0], *pairs[1]])
    header = ["method", "on common replicates", "fits used", f"on {sample}", "fits used"]
    notes = list(dict.fromkeys(y for x in both for y in wording.gap_notes(x, [0], view.statistic)))
    if any(wording.HEAVY in x.mark for row in rows for x in row if isinstance(x, Entry)):
        notes.append(wording.HEAVY_NOTE)
    yield Table(f"The {view.label} on common replicates and on {sample}", header, rows, notes)
    if view in evidence.ranked:
        yield Paragraph(rankings.policy_effect(common, other, view.statistic, view.label))
        if evidence.varied:
            yield from _changes_of_ranking(evidence, common, other, view)


def _changes_of_ranking(
    evidence: Evidence, common: Estimates, other: Estimates, view: View
) -> Iterator[Block]:
    source = common.source
    changed = np.flatnonzero(rankings.swaps(common, other, view.statistic, None).any(axis=1))
    if not len(changed):
        return

    def ranking(cells: Estimates, cell: int) -> str:
        loss = source.measures[0].sign * cells[view.statistic][cell, 0]
        return ", ".join(source.methods[k] for k in np.argsort(loss) if np.isfinite(loss[k]))

    rows = [
        [wording.level(common.groups.labels[name][cell]) for name in evidence.varied]
        + [ranking(common, cell), ranking(other, cell)]
        for cell in changed[:MOST_ROWS]
    ]
    title = f"The cells whose ranking by {view.label} depends on the policy"
    header = [*evidence.varied, "on common replicates", f"on {rankings.other_sample(source)}"]
    notes = ["Best first. A change of place may be within Monte Carlo error."]
    if len(changed) > MOST_ROWS:
        notes.append(f"The first {MOST_ROWS} cells are listed.")
    table = Table(title, header, rows, notes)
    yield table if len(rows) <= _MOST_OPEN_ROWS else Folded(title, [table])
