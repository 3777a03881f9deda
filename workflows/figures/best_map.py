"""A tile for each cell, coloured by its best method. Everything here is measured in inches."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from discrimlab.pipeline.analysis.estimates import Estimates
from discrimlab.pipeline.analysis.source import Array
from discrimlab.workflows.figures.panels import add_legend, legend_lines, level_text, spoken
from discrimlab.workflows.figures.style import GREY, INK, SMALL, WIDTH, Pen, inches, shortened

_LINE, _PAD = 0.13, 0.07
_MOST_NAMED_TILES = 300
_OTHER = Pen("another method", "#999999", "")
_NO_VALUE = Pen("no result", "#eeeeee", "")


class _Factor(NamedTuple):
    name: str
    texts: list[str]
    span: int
    """The tiles that one of its levels covers."""
    place: int
    """Among the factors of the estimates."""


def best_map(best: Estimates, measure: int, pens: Mapping[int, Pen]) -> Figure:
    """The leader fills a tile, and the rest of the best set share a strip along its foot."""
    down, across = _sides(best)
    rows, columns = (math.prod(len(x.texts) for x in side) for side in (down, across))
    sets = list(_best_sets(best, measure, pens))
    known = [*pens.values(), _OTHER, _NO_VALUE]
    handles = [Patch(color=x.colour, label=x.name) for x in known if any(x in y for y in sets)]
    names = [x.name for x in (*across, *down[:1])]
    left = max(sum(map(_column_width, down)), inches(names) + _PAD) + _PAD
    width = min((WIDTH - left - 0.2) / columns, 1.0)
    height = min(max(5.5 / rows, 0.02), 0.34)
    headings = [_heading_height(x, width) for x in across]
    total = max(left + columns * width + 0.2, 3.5)
    top = sum(headings) + 0.18 * legend_lines(handles, total) + 0.2
    bottom = _foot_height(down)
    figure = Figure((total, top + rows * height + bottom))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-left, total - left), frameon=False)
    axes.set(ylim=(rows * height + bottom, -top), xticks=[], yticks=[])
    corners = [
        (width * _tile(across, levels), height * _tile(down, levels))
        for levels in best.groups.places
    ]
    _draw_tiles(axes, corners, sets, width, height)
    marked = np.array(corners)[outdone(best, measure)] + min(width, height, 0.24) / 4
    size = min(72 * min(width, height) / 3.5, 3.5)
    axes.plot(*marked.T, "o", color="white", mec=INK, mew=size / 7, markersize=size)
    _label_columns(axes, across, headings, columns, width)
    _label_rows(axes, down, rows, height)
    _part_blocks(axes, down, across, rows * height, columns * width)
    add_legend(figure, handles, "upper center")
    return figure


def outdone(best: Estimates, measure: int) -> Array:
    """For each group, whether a method that is not ranked is ahead of the leader."""
    behind = best["behind"][:, measure]
    leading = np.where(best["best"][:, measure], behind, np.inf).min(axis=1, keepdims=True)
    is_ahead = (behind < leading) & ~best["ranked"][:, measure]
    return is_ahead.any(axis=1) & np.isfinite(leading[:, 0])


def _sides(best: Estimates) -> tuple[list[_Factor], list[_Factor]]:
    """The first factors run down and the rest across, split so that the map is nearly square."""
    levels = [best.source.factors[name] for name in best.groups.by]
    sizes = list(map(len, levels))
    split = min(
        range(len(sizes) + 1),
        key=lambda i: max(math.prod(sizes[:i]), 0.9 * math.prod(sizes[i:])),
    )

    def side(places: range) -> list[_Factor]:
        return [
            _Factor(
                shortened(spoken(best.groups.by[j]), 24),
                [level_text(level, 14) for level in levels[j]],
                math.prod(sizes[j + 1 : places.stop]),
                j,
            )
            for j in places
        ]

    return side(range(split)), side(range(split, len(sizes)))


def _tile(side: Sequence[_Factor], levels: Any) -> int:
    return sum(int(levels[factor.place]) * factor.span for factor in side)


def _best_sets(best: Estimates, measure: int, pens: Mapping[int, Pen]) -> Iterator[list[Pen]]:
    for behind, chosen in zip(best["behind"][:, measure], best["best"][:, measure]):
        order = [k for k in np.argsort(behind, kind="stable").tolist() if chosen[k]]
        yield list(dict.fromkeys(pens.get(k, _OTHER) for k in order)) or [_NO_VALUE]


def _draw_tiles(
    axes: Axes,
    corners: list[tuple[float, float]],
    sets: list[list[Pen]],
    width: float,
    height: float,
) -> None:
    boxes, colours = [], []
    leaders = [chosen[0].name for chosen in sets if chosen[0] not in (_OTHER, _NO_VALUE)]
    is_named = len(sets) <= _MOST_NAMED_TILES and height > 0.2 and inches(leaders) < width - 0.04
    gap = min(width, height, 0.25) * 0.04
    for (x, y), (leader, *rest) in zip(corners, sets):
        x, y, inner, tall = x + gap, y + gap, width - 2 * gap, height - 2 * gap
        main = tall * (0.7 if rest else 1)
        boxes.append(_box(x, y, inner, main))
        for i in range(len(rest)):
            boxes.append(_box(x + i * inner / len(rest), y + main, inner / len(rest), tall - main))
        colours += [pen.colour for pen in (leader, *rest)]
        if is_named and leader not in (_OTHER, _NO_VALUE):
            is_dark = np.dot(to_rgb(leader.colour), (0.3, 0.59, 0.11)) < 0.52
            _write(
                axes, x + inner / 2, y + main / 2, leader.name, color="white" if is_dark else INK
            )
    axes.add_collection(PolyCollection(boxes, facecolors=colours, linewidths=0), autolim=False)


def _box(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def _write(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    style = {"size": SMALL, "ha": "center", "va": "center", **style}
    axes.text(x, y, text, **style)


def _column_width(factor: _Factor) -> float:
    return max(inches(factor.texts), _LINE) + 2 * _PAD


def _is_upright(factor: _Factor, width: float) -> bool:
    return inches(factor.texts) + 0.04 > factor.span * width


def _heading_height(factor: _Factor, width: float) -> float:
    return max(inches(factor.texts) * _is_upright(factor, width), _LINE) + 0.05


def _foot_height(down: Sequence[_Factor]) -> float:
    return 0.1 + (
        inches([x.name for x in down]) * 0.6 + _LINE if len(down) > 1 else _LINE * len(down)
    )


def _labels(factor: _Factor, tiles: int, size: float) -> Iterator[tuple[float, str]]:
    """The middle and text of each run of a level, or of every few where they would collide."""
    step, count = math.ceil(0.11 / (factor.span * size)), len(factor.texts)
    for run in range(tiles // factor.span):
        if run % count % step == 0 and count - run % count >= step:
            yield (run + 0.5) * factor.span * size, factor.texts[run % count]


def _label_columns(
    axes: Axes, across: Sequence[_Factor], headings: Sequence[float], columns: int, width: float
) -> None:
    y = -sum(headings)
    for factor, heading in zip(across, headings):
        _write(axes, -_PAD, y + heading / 2, factor.name, ha="right", color=GREY)
        for x, text in _labels(factor, columns, width):
            _write(axes, x, y + heading / 2, text, rotation=90 * _is_upright(factor, width))
        y += heading


def _label_rows(axes: Axes, down: Sequence[_Factor], rows: int, height: float) -> None:
    x = -sum(map(_column_width, down))
    for factor in down:
        x += _column_width(factor)
        for y, text in _labels(factor, rows, height):
            _write(axes, x - _PAD, y, text, ha="right")
        # Several names would collide, so they slant away under the tiles.
        slanted = {"ha": "left", "rotation": -35, "rotation_mode": "anchor"}
        at, style = (x - 2 * _PAD, slanted) if len(down) > 1 else (x - _PAD, {"ha": "right"})
        _write(axes, at, rows * height + 0.1, factor.name, color=GREY, **style)


def _part_blocks(
    axes: Axes, down: Sequence[_Factor], across: Sequence[_Factor], tall: float, wide: float
) -> None:
    """White gaps between the levels of the outer factors, widest for the outermost."""
    for side, rule, size, length in (
        (down, axes.hlines, tall, wide),
        (across, axes.vlines, wide, tall),
    ):
        runs = 1
        for factor, thickness in zip(side[:-1], (3.5, 1.8)):
            runs *= len(factor.texts)
            rule(np.arange(1, runs) * size / runs, 0, length, color="white", linewidth=thickness)
