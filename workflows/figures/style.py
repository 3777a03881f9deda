"""What all figures share: their type, size and colours, and the files that they are saved as."""

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from discrimlab.workflows.saving import whole_file

WIDTH = 7.0
"""In inches: the full width of a journal's page."""
SMALL = 7.0
INK, GREY, FAINT = "#222222", "#767676", "#e8e8e8"
FORMATS = ("svg", "pdf")

# Okabe and Ito's colours but black and yellow, then six of Paul Tol's muted set.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]
_COLOURS += ["#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#117733"]
_MARKERS = "os^DvP<X>ph*"
MOST_METHODS = len(_COLOURS)

_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 7),
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "discrimlab",
    "savefig.dpi": 300,
}


class Pen(NamedTuple):
    """How a method is drawn. Its marker tells it apart in a grey print."""

    name: str
    colour: str
    marker: str


NEUTRAL = Pen("all methods", INK, "o")


class Chart(NamedTuple):
    name: str
    """Of its files."""
    draw: Callable[[], Figure]
    caption: str


class Drawing(NamedTuple):
    files: dict[str, bytes]
    """By format."""
    inches: tuple[float, float]
    pdf_lacks_characters: bool


def pens_for(names: Sequence[str]) -> list[Pen]:
    """For up to MOST_METHODS. Names that are alike once shortened are numbered."""
    short = list(map(shortened, names))
    labels = [x if short.count(x) == 1 else f"{x} #{i}" for i, x in enumerate(short, 1)]
    return list(map(Pen, labels, _COLOURS, _MARKERS))


@contextmanager
def styled() -> Iterator[None]:
    """Neither takes on nor changes the settings of a program that uses matplotlib itself."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # A browser finds another font for such a character. `save` speaks for the PDF.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def shortened(label: Any, most: int = 28) -> str:
    """Keeps both ends, since related names often differ only in the last few characters.

    >>> print(shortened("penalized(penalty=0.25)", 12))
    penali…0.25)
    """
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def wrapped(label: str, width: int) -> str:
    """On up to three lines of `width` characters."""
    return textwrap.fill(label, width, max_lines=3, placeholder="…")


def inches(texts: Sequence[str], size: float = SMALL) -> float:
    """The width of the widest."""
    font, longest = FontProperties(size=size), sorted(set(texts), key=len)[-12:]
    widths = (text_to_path.get_text_width_height_descent(x, font, False)[0] for x in longest)
    return max(widths, default=0) / 72


def drawn(chart: Chart, formats: Sequence[str] = FORMATS) -> Drawing:
    figure, files, is_lacking = chart.draw(), {}, False
    if (engine := figure.get_layout_engine()) is not None:  # once, not for each file
        engine.execute(figure)
        figure.set_layout_engine(None)
        for axes in figure.axes:
            _hide_colliding_ticks(axes)
    for kind in formats:
        undated = {"CreationDate" if kind == "pdf" else "Date": None}
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph .* missing from")
            figure.savefig(buffer := io.BytesIO(), format=kind, metadata=undated)
        files[kind] = buffer.getvalue()
        is_lacking |= kind == "pdf" and any(str(x.message).startswith("Glyph") for x in caught)
    return Drawing(files, (figure.get_figwidth(), figure.get_figheight()), is_lacking)


def save(drawing: Drawing, folder: Path, name: str) -> None:
    for kind, content in drawing.files.items():
        with whole_file(folder / f"{name}.{kind}") as file:
            file.write(content)
    if drawing.pdf_lacks_characters:
        _warn_once_of_missing_characters(folder)


def _hide_colliding_ticks(axes: Axes) -> None:
    """How much room the numbers along the x axis have is known only after the layout."""
    low, high = sorted(axes.get_xlim())
    labels = [x for x in axes.get_xticklabels() if low <= x.get_position()[0] <= high]
    end = -math.inf
    for label in (x for x in labels if not x.get_rotation()):
        box = label.get_window_extent()
        if box.x0 < end + box.height / 3:
            label.set_visible(False)
        else:
            end = box.x1


@cache
def _warn_once_of_missing_characters(folder: Path) -> None:
    logging.getLogger("discrimlab").warning(
        f"The font of the PDF files in {folder} lacks some characters of the names; use the SVG."
    )
