"""The analyses behind a report, each made once, and the choice of what to show."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from discrimlab.pipeline.analysis.comparison import Comparison
from discrimlab.pipeline.analysis.estimates import Estimates, Groups, describe, means, tail_name
from discrimlab.pipeline.analysis.policies import (
    on_common_replicates,
    samples_differ,
    under_another_policy,
)
from discrimlab.pipeline.analysis.published import judge
from discrimlab.pipeline.analysis.selection import pick_one
from discrimlab.pipeline.analysis.source import Array, Source
from discrimlab.pipeline.analysis.summary import estimate_cells
from discrimlab.pipeline.errors import InputError
from discrimlab.workflows.figures.panels import View
from discrimlab.workflows.figures.style import MOST_METHODS, NEUTRAL, Pen, pens_for
from discrimlab.workflows.layouts.pivot import Pivot
from discrimlab.workflows.layouts.summary import SummaryLayout

MOST_TERMS = 6
MOST_RANKED = 3


class Evidence:
    def __init__(self, source: Source, baseline: str | None = None) -> None:
        self.source = source
        self.baseline = pick_one("method", baseline, source.methods)
        self.own = estimate_cells(source, baseline)
        """The figures on each method's own fits, which are what a paper would have printed."""
        self.cells = on_common_replicates(self.own, lambda x: estimate_cells(x, baseline))
        """The figures on common replicates. Only these are set against each other."""
        self.grand = self.cells.by([])
        self.varied = [name for name, levels in source.factors.items() if len(levels) > 1]
        self._layouts: dict[tuple[str, ...], SummaryLayout] = {}
        self._comparisons: dict[tuple[int, int, bool], Comparison] = {}
        self._alternatives: dict[int, Estimates] = {}

    def is_narrowed(self, measure: int) -> bool:
        """Whether the common replicates leave out some of a method's own fits."""
        return samples_differ(self.cells, self.own, [measure])

    def under_another_policy(self, view: View) -> Estimates:
        """Of that measure alone, which therefore has the place 0 in it."""
        if view.measure not in self._alternatives:
            estimate = describe if view.statistic == "median" else means
            own = self.own.only(view.measure)
            self._alternatives[view.measure] = under_another_policy(own, estimate)
        return self._alternatives[view.measure]

    def layout(self, factors: Sequence[str]) -> SummaryLayout:
        """Averages over the other factors, with their best sets."""
        key, baseline = tuple(factors), self.source.methods[self.baseline]
        if key not in self._layouts:
            self._layouts[key] = SummaryLayout(self.own, Pivot(key), self.cells, baseline)
        return self._layouts[key]

    def margin(self, factors: Sequence[str], cells: Estimates | None = None) -> Estimates:
        """Averages whose groups can be compared, even if cells are excluded or have no value yet.

        They are over the combinations of the other factors that all groups have, if there are any.
        """
        cells = cells or self.cells
        groups = Groups(self.source, factors)
        others = Groups(self.source, [x for x in self.source.factors if x not in factors])
        has_value = cells["used"].max(axis=2) > 0
        is_shared = others.total(has_value) == (groups.total(has_value) > 0).sum(axis=0)
        kept = (is_shared | ~is_shared.any(axis=0))[others.of_cell][..., None]
        values = cells.values | {"used": cells["used"] * kept}
        return Estimates(self.source, cells.groups, values).by(factors)

    def is_unbalanced(self, measure: int) -> bool:
        filled = (self.cells["used"][:, measure] > 0).any(axis=1).sum()
        return bool(filled < math.prod(self.source.shape))

    def comparison(self, view: View, baseline: int) -> Comparison:
        """Of that measure alone. Where medians are shown, it pairs the logs, if there are any."""

        def compared(log: bool) -> Comparison:
            key = view.measure, baseline, log
            if key not in self._comparisons:
                name = self.source.methods[baseline]
                self._comparisons[key] = Comparison(self.own.only(view.measure), name, log)
            return self._comparisons[key]

        has_logs = np.isfinite(self.own["mean_log"]) | (self.own["used"] == 0)
        is_robust = (
            view.statistic == "median" and self.source.measures[view.measure].aim.target is None
        )
        return compared(is_robust and bool(has_logs[:, view.measure].all()))

    @cached_property
    def verdicts(self) -> pd.DataFrame | None:
        try:
            return judge(self.source)
        except InputError:  # the study lists no published figure, or the filters leave none
            return None

    @cached_property
    def pens(self) -> dict[int, Pen]:
        """The methods that figures show. Where there are too many, those that lead most cells."""
        methods = self.source.methods
        everyone = self.source.whole.labels("method")
        if len(everyone) <= MOST_METHODS:  # so that a report on fewer keeps their colours
            return {k: pens_for(everyone)[everyone.index(x)] for k, x in enumerate(methods)}
        j = next((j for j, measure in enumerate(self.source.measures) if measure.sign), 0)
        loss = np.nan_to_num(self.cells.loss[:, j], nan=np.inf)
        ranks = loss.argsort(axis=1, kind="stable").argsort(axis=1)
        order = np.lexsort([ranks.mean(axis=0), -(ranks == 0).sum(axis=0)]).tolist()
        kept = sorted(list(dict.fromkeys([self.baseline, *order]))[:MOST_METHODS])
        return dict(zip(kept, pens_for([methods[k] for k in kept])))

    def view(self, measure: int, statistic: str | None = None, own: bool = False) -> View:
        """By default the mean, or a coefficient's bias, or under a heavy tail the median."""
        cells, about = self.own if own else self.cells, self.source.measures[measure]
        if statistic is None:
            has_truth = np.isfinite(self.source.truth[:, measure]).any()
            terms = [j for j, x in enumerate(self.source.measures) if x.variable == about.variable]
            is_heavy = any(map(self.is_heavy, terms))
            statistic = "median" if is_heavy else "bias" if has_truth else "mean"
        values = cells[statistic][:, measure]
        pens = {k: x for k, x in self.pens.items() if np.isfinite(values[:, k]).any()}
        if about.sign == 0 and len(pens) > 1 and _are_alike(values[:, list(pens)]):
            pens = {next(iter(pens)): NEUTRAL}
        finite = values[np.isfinite(values)]
        is_wide = about.term is None and len(finite) > 0 and 0 < 30 * finite.min() < finite.max()
        return View(measure, about.name, statistic, pens, bool(is_wide and finite.max() > 1))

    def is_heavy(self, measure: int) -> bool:
        return bool(self.heavy_cells(measure).any())

    def heavy_cells(self, measure: int, statistic: str = "mean") -> Array:
        """(cell, method): whether it has a heavy tail, on its own fits or on common replicates."""
        return np.asarray(
            (self.own[tail_name(statistic)] | self.cells[tail_name(statistic)])[:, measure]
        )

    @cached_property
    def views(self) -> list[View]:
        """What is drawn: each measure that has values, and the first terms of coefficients."""
        return [view for view in self._views() if view.pens]

    def _views(self) -> Iterator[View]:
        uses = {measure.use for measure in self.source.measures}
        for j, measure in enumerate(self.source.measures):
            if (measure.term or 0) >= MOST_TERMS and len(self.source.measures) > MOST_TERMS:
                continue
            if measure.ranked_by == "rmsd":
                yield self.view(j, "rmsd")
            if not (measure.use == "standard_errors" and "coefficients" in uses):
                yield self.view(j)

    @cached_property
    def ranked(self) -> list[View]:
        """The first few views in which one method can be better than another."""
        measures = self.source.measures
        signed = [
            view
            for view in self.views
            if measures[view.measure].sign
            and (view.statistic == "rmsd") == (measures[view.measure].ranked_by == "rmsd")
        ]
        return signed[:MOST_RANKED] if len(self.source.methods) > 1 else []

    @cached_property
    def by_influence(self) -> list[str]:
        """The varied factors, first those that most change the gaps between the methods."""
        if not self.views:
            return self.varied
        view = (self.ranked or self.views)[0]

        def influence(factor: str) -> float:
            values = pd.DataFrame(self.margin([factor])[view.statistic][:, view.measure])
            gaps = values.sub(values.mean(axis=1), axis=0) if len(view.pens) > 1 else values
            return float(gaps.where(np.isfinite(gaps)).std().sum())

        return sorted(self.varied, key=influence, reverse=True)

    def kept(self, most: int) -> list[str]:
        """The most influential factors that make no more than `most` groups, in their own order."""
        chosen: list[str] = []
        for name in self.by_influence:
            if math.prod(len(self.source.factors[x]) for x in (*chosen, name)) <= most:
                chosen.append(name)
        return [name for name in self.varied if name in chosen]


def _are_alike(values: Array) -> bool:
    """Whether (cell, method) has one figure in each cell, as a measure of the population has."""
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    return bool(np.allclose(low, high, rtol=1e-9, atol=0, equal_nan=True))
