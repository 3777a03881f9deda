"""Grids of panels, their legends and their axes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from discrimlab.pipeline.analysis.source import Array
from discrimlab.workflows.figures.style import GREY, WIDTH, Pen, inches, shortened, wrapped
from discrimlab.workflows.layouts import wording

_LEGEND_LINE = 0.18


class View(NamedTuple):
    """One statistic of one measure, as it is to be drawn."""

    measure: int
    name: str
    statistic: str
    pens: dict[int, Pen]
    """By each method's place in the source."""
    log: bool = False

    @property
    def stem(self) -> str:
        """For a figure's file. A measure with a target has a second view, of its RMSD."""
        return f"{self.name}-rmsd" if self.statistic == "rmsd" else self.name

    @property
    def label(self) -> str:
        statistic = {"sd": "SD", "rmsd": "RMSD", "percent": "%"}.get(
            self.statistic, spoken(self.statistic)
        )
        statistic += " of" * (self.statistic not in ("mean", "median", "mean_log"))
        return f"{statistic} {spoken(self.name)}"


def spoken(name: str) -> str:
    return name.replace("_", " ")


def level_text(level: Any, most: int = 16) -> str:
    return shortened(wording.level(level), most)


def grid(
    count: int, height: float, pens: Iterable[Pen] = (), across: int = 4, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """Panels `height` inches high in rows of equal length, below a legend of `pens`."""
    rows = math.ceil(count / across)
    columns = math.ceil(count / rows)
    width = WIDTH * (0.62 if columns == 1 < across else 1)
    handles = [
        Line2D([], [], color=x.colour, marker=x.marker, mfc="none", label=x.name) for x in pens
    ]
    lines = legend_lines(handles, width)
    figure = Figure((width, rows * height + lines * _LEGEND_LINE + 0.3), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for place in range(count, len(panels)):
        panels[place - columns].tick_params(labelbottom=True)
        panels[place].remove()
    if handles:
        add_legend(figure, handles, "outside upper center")
    return figure, panels[:count]


def legend_lines(handles: Sequence[Any], width: float) -> int:
    across = max(int(width // (inches([x.get_label() for x in handles], 8) + 0.55)), 1)
    return math.ceil(len(handles) / across)


def add_legend(figure: Figure, handles: Sequence[Any], place: Any) -> None:
    across = math.ceil(len(handles) / legend_lines(handles, figure.get_figwidth()))
    legend = figure.legend(
        handles, ["?"] * len(handles), loc=place, ncols=across, columnspacing=1.4
    )
    # Set afterwards, since matplotlib would hide a name that starts with an underscore.
    for text, handle in zip(legend.get_texts(), handles):
        text.set_text(handle.get_label())


def panel_inches(axes: Axes) -> float:
    """About how wide the panel will be once it has been laid out."""
    figure: Any = axes.figure
    spec: Any = axes.get_subplotspec()
    return (figure.get_figwidth() - 0.7) / spec.get_gridspec().ncols - 0.2


def factor_axis(axes: Axes, name: str, levels: Sequence[Any]) -> Array:
    """Label the x axis, and return each level's place on it. Numbers keep their spacing."""
    places = np.arange(len(levels), dtype=float)
    if len(levels) > 1 and not any(isinstance(level, str | bool) for level in levels):
        places = np.array(levels, float)
        if places.min() > 0 and _unevenness(np.log(places)) < _unevenness(places) / 2:
            places, name = np.log(places), f"{name} (log scale)"
    span = np.ptp(places) or 1
    margin = 0.07 * span if len(levels) > 2 else 0.25 * span
    axes.set_xlim(places.min() - margin, places.max() + margin)
    texts = [level_text(level) for level in levels]
    room = (span + 2 * margin) / panel_inches(axes)
    needed = (inches(texts) + 0.05) * room
    is_slanted = isinstance(levels[0], str) and needed > 1
    shown = spaced(places, 0.17 * room if is_slanted else needed)
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    axes.set_xticks(places[shown], [texts[i] for i in shown], **slant)  # type: ignore[arg-type]
    axes.set_xlabel(wrapped(spoken(name), int(panel_inches(axes) * 16)))
    return places


def _unevenness(places: Array) -> float:
    return float(np.ptp(places) / np.diff(np.sort(places)).min())


def spaced(places: Array, gap: float) -> list[int]:
    """As many as can be kept from the lowest up, when none may be within `gap` of another."""
    kept: list[int] = []
    for i in np.argsort(places).tolist():
        if not kept or places[i] - places[kept[-1]] >= gap:
            kept.append(i)
    return kept


def value_axis(axes: Axes, log: bool = False) -> None:
    """Call it once the values are drawn."""
    axes.grid(axis="y")
    if not log:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    axes.set_yscale("log")
    log_ticks(axes.yaxis)


def log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    if high < 5 * low:
        axis.set_major_locator(MaxNLocator(4))
    else:
        multiples = (1,) if high > 50 * low else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=multiples, numticks=5 if high > 50 * low else 9))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def say_if_empty(axes: Axes, values: Array) -> None:
    if not np.isfinite(values).any():
        axes.text(0.5, 0.5, "no values", color=GREY, ha="center", transform=axes.transAxes)
