"""Paired differences from a baseline, as a forest plot."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discrimlab.pipeline.analysis.comparison import Comparison
from discrimlab.pipeline.analysis.estimates import Estimates
from discrimlab.pipeline.analysis.source import Array
from discrimlab.workflows.figures.panels import grid, level_text, say_if_empty, spoken
from discrimlab.workflows.figures.style import GREY, INK, Pen, inches, shortened

_MOST_ROWS = 24
MOST_CELLS_MARKED = 200
_ROW = 0.16


class _Row(NamedTuple):
    label: str
    place: float
    figures: Array
    """(estimate or low or high, method)"""
    cells: Array


def forest(
    comparison: Comparison, measure: int, pens: Mapping[int, Pen], factors: Sequence[str]
) -> Figure:
    """A panel for each method, with a row for all cells and one for each level of each factor."""
    source = comparison.source
    rows = list(_rows(comparison, measure, factors))
    by_cell = _figures(comparison.by(None), measure)[0]
    name, baseline = source.measures[measure].name, shortened(source.methods[comparison.baseline])
    if factors:
        is_wordy = (
            inches([row.label for row in rows]) > 1.6 or inches([x.name for x in pens.values()]) > 1
        )
        height = 0.45 + _ROW * (rows[-1].place + 1)
        figure, panels = grid(len(pens), height, (), 3 if is_wordy else 4, sharey=True)
        for axes, (k, pen) in zip(panels, pens.items()):
            _panel(axes, [(row, k, pen) for row in rows], by_cell)
            axes.set_title(pen.name, size=7 if is_wordy else 8)
    else:
        figure, (axes,) = grid(1, 0.3 + 0.24 * max(len(pens), 2))
        each = [rows[0]._replace(label=x.name, place=i) for i, x in enumerate(pens.values())]
        _panel(axes, list(zip(each, pens, pens.values())), by_cell)
    what = "RMSD of " if source.measures[measure].ranked_by == "rmsd" else ""
    figure.supxlabel(
        f"{'log ' if comparison.log else what}{shortened(spoken(name))}, less that of {baseline}"
    )
    return figure


def _figures(gaps: Estimates, measure: int) -> Array:
    return np.array([gaps[name][:, measure] for name in ("difference", "low", "high")])


def _rows(comparison: Comparison, measure: int, factors: Sequence[str]) -> Iterator[_Row]:
    place = 0.0
    for by in [[], *([name] for name in factors)]:
        gaps = comparison.by(by)
        groups, figures = gaps.groups, _figures(gaps, measure)
        count = min(groups.size, max(_MOST_ROWS // max(len(factors), 1), 3))
        for group in np.linspace(0, groups.size - 1, count).round().astype(int).tolist():
            labels = groups.labels_of(group).items()
            named = [f"{shortened(spoken(x), 20)} = {level_text(y)}" for x, y in labels]
            cells = np.flatnonzero(groups.of_cell == group)
            yield _Row((named or ["all cells"])[0], place, figures[:, group], cells)
            place += 1
        place += 0.5


def _panel(axes: Axes, points: Sequence[tuple[_Row, int, Pen]], by_cell: Array) -> None:
    axes.axvline(0, color=GREY, linewidth=0.7)
    for pen in dict.fromkeys(pen for _, _, pen in points):
        own = [(row, k) for row, k, each in points if each == pen]
        places = [row.place for row, _ in own]
        value, low, high = np.array([row.figures[:, k] for row, k in own]).T
        if 1 < len(by_cell) <= MOST_CELLS_MARKED:
            x = np.concatenate([by_cell[row.cells, k] for row, k in own]).repeat(3)
            y = np.concatenate([np.full(len(row.cells), row.place) for row, _ in own])
            # One broken line makes a far smaller file than a marker for each.
            ticks = (y[:, None] + [-0.2, 0.2, np.nan]).ravel()
            axes.plot(x, ticks, color=pen.colour, alpha=0.35, linewidth=0.6)
        axes.hlines(places, low, high, color=pen.colour, linewidth=1.4)
        axes.plot(value, places, pen.marker, color=pen.colour, markersize=4.8, mec=INK, mew=0.4)
    rows = [row for row, _, _ in points]
    say_if_empty(axes, np.array([row.figures[0, k] for row, k, _ in points]))
    axes.set_yticks([row.place for row in rows], [row.label for row in rows])
    axes.set_ylim(rows[-1].place + 0.7, -0.7)
    axes.locator_params(axis="x", nbins=3, steps=[1, 2, 5, 10], min_n_ticks=2)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_facecolor("#f6f6f6")
    axes.grid(axis="x", color="white", linewidth=0.8)
