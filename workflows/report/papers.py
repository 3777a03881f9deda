"""The sections that a study file asks for: its ANOVAs, and its paper's figures."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from discrimlab.pipeline.analysis.options import Plot, read_anovas, read_plots
from discrimlab.pipeline.analysis.selection import find_level
from discrimlab.pipeline.analysis.variance import analyse
from discrimlab.pipeline.errors import InputError
from discrimlab.workflows.figures import interactions as lines
from discrimlab.workflows.figures.checks import anova_checks
from discrimlab.workflows.figures.distributions import histograms
from discrimlab.workflows.figures.panels import View
from discrimlab.workflows.figures.published import agreement
from discrimlab.workflows.figures.style import Chart
from discrimlab.workflows.layouts.pivot import averaged_over
from discrimlab.workflows.layouts.published import own_columns, published_tables, verdict_sentences
from discrimlab.workflows.layouts.variance import anova_tables, response
from discrimlab.workflows.layouts.wording import cell_name, listed
from discrimlab.workflows.report.blocks import Block, Folded, Paragraph
from discrimlab.workflows.report.design import citation
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.report.replicates import axes_note, sampled

_MOST_OPEN_ROWS = 32
_MOST_PANELS = 12


def anovas(evidence: Evidence) -> Iterator[Block]:
    """The first in full, and the tables of the others folded."""
    for number, options in enumerate(read_anovas(evidence.source.file.get("anova")), 1):
        try:
            result = analyse(evidence.source, options, evidence.own)
        except InputError as reason:
            yield Paragraph(f"ANOVA {number} cannot be made: {reason}.")
            continue
        tables = anova_tables(result)
        shown = tables[:1] if number == 1 and len(tables[0].rows) <= _MOST_OPEN_ROWS else []
        yield from shown
        title = "Further tables for" if shown else "ANOVA of"
        yield Folded(f"{title} the {response(result)}", tables[len(shown) :])
        yield anova_checks(result, number)


def published(evidence: Evidence) -> Iterator[Block]:
    source, verdicts = evidence.source, evidence.verdicts
    plots = read_plots(source.file)
    if citation(source) and (plots or verdicts is not None):
        yield Paragraph(citation(source), "Source")
    if verdicts is not None:
        yield Paragraph(" ".join(verdict_sentences(source, verdicts)))
        own = own_columns(source, verdicts)
        pens = {source.methods[k]: pen for k, pen in evidence.pens.items()}
        own = own[np.isfinite(own["simulated"]) & own["method"].isin(pens)]
        if len(own):
            text = (
                "Published figures against this run's, with the line of equality. A ring marks one "
                "that differs. A bar, where there is room, is the range of runs of that size."
            )
            yield Chart("published", partial(agreement, own, pens), text)
        for table in published_tables(source, verdicts)[:-1]:
            yield table if len(table.rows) <= _MOST_OPEN_ROWS else Folded(table.title, [table])
    for number, plot in enumerate(plots, 1):
        name = "-".join(["redrawn", str(number), *re.findall("[a-z0-9]+", plot.source.lower())])
        try:
            yield _redrawn(evidence, plot, name[:60])
        except InputError as reason:
            yield Paragraph(f"{plot.source} is not redrawn: {reason}.")


def _redrawn(evidence: Evidence, plot: Plot, name: str) -> Chart:
    source, views = evidence.source, _views(evidence, plot)
    axes = [x for x in (plot.x, plot.panels) if x is not None and plot.kind == "interaction"]
    if missing := [x for x in (*axes, *plot.where) if x not in source.factors]:
        raise InputError(f"this report has no factor {listed(missing)}")
    kept = list(dict.fromkeys([*axes, *plot.where]))
    estimates = evidence.margin(kept, evidence.own) if axes else evidence.own
    chosen = np.ones(estimates.groups.size, bool)
    for factor, level in plot.where.items():
        column = estimates.groups.places[:, estimates.groups.by.index(factor)]
        chosen &= column == find_level(source.factors[factor], level)
    groups = np.intersect1d(np.flatnonzero(chosen), lines.with_values(estimates, views[0]))
    if not len(groups):
        raise InputError(f"this report has no values at {cell_name(plot.where)}")
    text = (
        f"{plot.source} of the source, redrawn from this run. "
        + f"{plot.title.rstrip('.')}. " * bool(plot.title)
    )
    if plot.kind == "histogram":
        if len(groups) > 1:
            raise InputError("a histogram is of one cell; choose it with `where`")
        samples = [sampled(evidence, view, int(groups[0])) for view in views]
        return Chart(name, partial(histograms, samples), text + axes_note(evidence, samples))
    if plot.panels is None:
        draw = partial(lines.by_measure, estimates, groups, views)
    elif len(views) > 1 or len(source.factors[plot.panels]) > _MOST_PANELS:
        raise InputError(f"`panels` needs one measure, and at most {_MOST_PANELS} levels")
    else:
        draw = partial(lines.within_panels, estimates, groups, views[0], [plot.panels])
    at = f" at {cell_name(plot.where)}" * bool(plot.where)
    shown = listed([view.label for view in views])
    text += f"It shows the {shown}{at}{averaged_over(estimates)}. {lines.BANDS}"
    if any(evidence.is_narrowed(view.measure) for view in views):
        text += " Each method is drawn from its own fits, as the study's policy has it."
    if plot.statistic in ("mean", "sd") and any(evidence.is_heavy(x.measure) for x in views):
        text += " A heavy tail makes some of these figures and their bands unreliable."
    return Chart(name, draw, text)


def _views(evidence: Evidence, plot: Plot) -> list[View]:
    source, views = evidence.source, []
    for j, measure in enumerate(source.measures):
        if {measure.name, measure.variable} & set(plot.measures):
            view = evidence.view(j, plot.statistic, own=True)
            wanted = plot.methods or source.methods
            pens = {k: pen for k, pen in view.pens.items() if source.methods[k] in wanted}
            is_positive = not (evidence.own[plot.statistic][:, j] <= 0).any()
            views += [view._replace(pens=pens, log=plot.log_y and is_positive)] * bool(pens)
    if not views:
        raise InputError(f"this report has no values of {listed(plot.measures)} for its methods")
    return views[:_MOST_PANELS]
