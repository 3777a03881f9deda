"""The sections that compare the methods: where each is best, by how much, and how steadily."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from discrimlab.pipeline.analysis.comparison import LEVEL, Comparison
from discrimlab.pipeline.analysis.estimates import Estimates
from discrimlab.workflows.figures import interactions as lines
from discrimlab.workflows.figures.best_map import best_map, outdone
from discrimlab.workflows.figures.differences import MOST_CELLS_MARKED, forest
from discrimlab.workflows.figures.nested_loop import nested_loop
from discrimlab.workflows.figures.panels import View, spoken
from discrimlab.workflows.figures.style import Chart
from discrimlab.workflows.layouts import rankings, wording
from discrimlab.workflows.layouts.comparison import best_set_table, difference_tables
from discrimlab.workflows.layouts.pivot import METHOD, Pivot, averaged_over, by_variable
from discrimlab.workflows.layouts.summary import SummaryLayout
from discrimlab.workflows.report.blocks import Block, Folded, Paragraph
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.tables import Entry, Table

MOST_ROWS = 200
"""Of a table by cell. A larger study is averaged over its least influential factors."""
_MOST_TILES, _MOST_STEPS = 4000, 1200
_MOST_VIEWS = 9
_MOST_PANELS_ACROSS = 4


def caption(view: View, what: str = "") -> str:
    label = view.label[0].upper() + view.label[1:]
    is_robust = view.statistic == "median"
    return f"{label}{what}." + " The median is shown because of a heavy tail." * is_robust


def _gaps(margins: Sequence[Estimates], view: View) -> str:
    values = (x[view.statistic][:, view.measure][:, list(view.pens)] for x in margins)
    is_broken = any(np.isnan(each).any() for each in values)
    return " A point is missing where one of its cells has too few values." * is_broken


def _margin_notes(evidence: Evidence, margins: Sequence[Estimates], view: View) -> str:
    balance = (
        " The cells are not fully crossed, so an average is over the combinations that all its "
        "levels have, if there are any."
    )
    is_averaged = len(margins[0].groups.by) < len(evidence.varied)
    balance *= is_averaged and evidence.is_unbalanced(view.measure)
    return f"{lines.BANDS}{balance}{_common_note(evidence, [view])}{_gaps(margins, view)}"


def _common_note(evidence: Evidence, views: Sequence[View]) -> str:
    if any(evidence.is_narrowed(view.measure) for view in views):
        return " Figures are on the replicates that the methods have in common."
    return ""


def best_method(evidence: Evidence) -> Iterator[Block]:
    factors = evidence.kept(_MOST_TILES)
    for view in evidence.ranked:
        best = evidence.layout(factors).shown
        if not factors:
            yield best_set_table(best, view.measure)
        elif best["best"][:, view.measure].any():
            ranked_by = view._replace(statistic=best.source.measures[view.measure].ranked_by)
            sentences = [
                f"The best method by {ranked_by.label}{averaged_over(best)}. A strip along the "
                "foot of a tile holds the rest of its best set: "
                f"{rankings.best_set_rule(best.source)}.",
                *rankings.failures_of_the_best(best, view.measure),
                *rankings.unranked_notes(best, best, [view.measure]),
            ]
            text = " ".join(sentences)
            if outdone(best, view.measure).any():
                text += " A dot marks a tile where such a method is ahead of the leader."
            if best.groups.size < math.prod(len(evidence.source.factors[x]) for x in factors):
                text += " Excluded cells are blank."
            yield Chart(
                f"best-{view.name}", partial(best_map, best, view.measure, evidence.pens), text
            )


def interactions(evidence: Evidence) -> Iterator[Block]:
    views = evidence.views[:_MOST_VIEWS]
    if not evidence.varied or not views:
        return
    if len(evidence.varied) == 1:
        averages = evidence.cells.by(evidence.varied)
        draw = partial(lines.by_measure, averages, np.arange(averages.groups.size), views)
        medians = " A median stands in for a mean that has a heavy tail."
        medians *= any(view.statistic == "median" for view in views)
        text = f"The measures against {spoken(evidence.varied[0])}.{medians} {lines.BANDS}"
        text += _common_note(evidence, views)
        yield Chart("interaction", draw, text)
        return
    for view in views:
        margins = [evidence.margin([name]) for name in evidence.varied]
        text = caption(view, " against each factor, averaged over the others")
        text += f" {_margin_notes(evidence, margins, view)}"
        yield Chart(f"interaction-{view.stem}", partial(lines.by_each_factor, margins, view), text)
        if view == (evidence.ranked or views)[0]:
            yield from _joint_interaction(evidence, view)


def _joint_interaction(evidence: Evidence, view: View) -> Iterator[Block]:
    """The factor with most levels across, and panels for the two most influential others."""
    sizes = {name: len(evidence.source.factors[name]) for name in evidence.by_influence}
    across = max(list(sizes)[:3], key=sizes.__getitem__)
    named = [name for name in sizes if name != across and sizes[name] <= _MOST_PANELS_ACROSS][:2]
    named.sort(key=sizes.__getitem__)
    averages = evidence.margin([across, *named])
    if named and len(groups := lines.with_values(averages, view)):
        factors = wording.listed([spoken(name) for name in (across, *named)])
        text = caption(view, f" by {factors}{averaged_over(averages)}")
        text += f" {_margin_notes(evidence, [averages], view)}"
        yield Chart(
            f"joint-{view.stem}", partial(lines.within_panels, averages, groups, view, named), text
        )


def overall(evidence: Evidence) -> Iterator[Block]:
    """The grand means that the findings quote. A study of one cell has them drawn too."""
    if not evidence.views:
        return
    if not evidence.varied:
        text = f"Each method's figures, with bars of {lines.Z} Monte Carlo errors each way."
        if np.isfinite(evidence.source.truth).any():
            text += " A dashed line marks the true value, or no bias."
        text += _common_note(evidence, evidence.views[:_MOST_VIEWS])
        yield Chart(
            "overall", partial(lines.by_method, evidence.grand, evidence.views[:_MOST_VIEWS]), text
        )
    view = (evidence.ranked or evidence.views)[0]
    yield _grand_table(evidence, view)


def _grand_table(evidence: Evidence, view: View) -> Table:
    grand, source = evidence.grand, evidence.source
    views = evidence.views[:6]
    rows = [
        [
            name,
            *(wording.figure(grand, x.statistic, (0, x.measure, k)) for x in views),
            int(grand["used"][0, view.measure, k]),
            wording.failed_entry(grand, (0, view.measure, k)),
        ]
        for k, name in enumerate(source.methods)
    ]
    header = ["method", *(x.label for x in views), "fits used", "failed"]
    notes = [f"Monte Carlo standard errors are in parentheses.{_common_note(evidence, views)}"]
    if any(wording.HEAVY in x.mark for row in rows for x in row if isinstance(x, Entry)):
        notes.append(wording.HEAVY_NOTE)
    notes += wording.gap_notes(grand, [x.measure for x in views])
    return Table("Averages over all cells" if evidence.varied else "Results", header, rows, notes)


def differences(evidence: Evidence) -> Iterator[Block]:
    source, baseline = evidence.source, evidence.baseline
    scalars = [x for x in evidence.views if len(x.pens) > 1][:3]
    for view in evidence.ranked or scalars:
        pens = {k: pen for k, pen in view.pens.items() if k != baseline}
        if not pens or baseline not in view.pens:
            yield Paragraph(
                f"No method shares a value of {view.name} with {source.methods[baseline]}."
            )
            continue
        comparison = evidence.comparison(view, baseline)
        draw = partial(forest, comparison, 0, pens, evidence.varied)
        yield Chart(f"difference-{view.name}", draw, _forest_caption(evidence, view, comparison))
        factors = evidence.kept(max(3 * MOST_ROWS // len(comparison.others), 1))
        tables = list(difference_tables(comparison, comparison.by(factors), [0]))
        yield Folded(f"Differences in {spoken(view.name)}, as a table", tables)


def _forest_caption(evidence: Evidence, view: View, comparison: Comparison) -> str:
    source = evidence.source
    text = f"Paired differences from {source.methods[evidence.baseline]} in "
    if comparison.log:
        text += f"the log of the {spoken(view.name)}, which has a heavy tail"
    elif source.measures[view.measure].ranked_by == "rmsd":
        text += f"the RMSD of {spoken(view.name)}"
    else:
        text += spoken(view.name)
    side = {1: " Left of zero is better.", -1: " Right of zero is better.", 0: ""}
    text += f".{side[source.measures[view.measure].sign]}"
    text += f" Bars are simultaneous {LEVEL:.0%} intervals, and may be shorter than the markers."
    if comparison.by(None)["heavy_tail"].any():
        text += " A heavy tail makes some of them unreliable."
    if 1 < len(source.asked) <= MOST_CELLS_MARKED:
        text += " Faint ticks are single cells."
    return text + " Each panel has its own scale." * bool(evidence.varied and len(view.pens) > 2)


def nested_loops(evidence: Evidence) -> Iterator[Block]:
    factors = evidence.kept(_MOST_STEPS)
    for view in (evidence.ranked or evidence.views)[:1] if len(factors) > 1 else ():
        averages = evidence.cells.by(factors)
        text = caption(view, f" in every cell{averaged_over(averages)}")
        text += " The grey steps give each factor's level, in the order listed."
        text += _common_note(evidence, [view])
        text += " A line breaks where it has too few values." * bool(_gaps([averages], view))
        yield Chart(f"nested-loop-{view.stem}", partial(nested_loop, averages, view), text)


def tables(evidence: Evidence) -> Iterator[Block]:
    """What `summary` prints, for each measure."""
    source, baseline = evidence.source, evidence.source.methods[evidence.baseline]
    for variable, measures in by_variable(evidence.grand).items():
        factors = evidence.kept(max(MOST_ROWS // len(measures), 1))
        layout = evidence.layout(factors)
        if len(source.methods) > 8 and not factors:
            layout = SummaryLayout(evidence.own, Pivot([METHOD], []), evidence.cells, baseline)
        yield Folded(spoken(variable).capitalize(), list(layout.of_variable(variable, measures)))
    yield Paragraph("The command discrimlab summary writes these as LaTeX, Markdown and CSV.")
