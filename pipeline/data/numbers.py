"""Cells as numbers. The decimal mark is settled once for a file, from the columns that are used."""

import re
from collections.abc import Sequence

import numpy as np

from discrimlab.kernels.engine.program import Floats
from discrimlab.pipeline.data.table import Column, CsvTable, folded

_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", ".", "?", "-", "<na>"])
_TRUTH = {"false": "0", "true": "1"}
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'"


def _pattern(mark: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+|\d+)"
    number = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(rf"[+\-\N{{MINUS SIGN}}]?{number}", re.ASCII)


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}
_HUNDREDS = re.compile(r"[+-]?[1-9]\d\d")
_TO_PLAIN = {
    mark: str.maketrans(f"{mark}\N{MINUS SIGN}", ".-", other + _SPACES)
    for mark, other in _OTHER_MARK.items()
}


def is_missing(cell: str) -> bool:
    return folded(cell) in _MISSING


def _first_needing(mark: str, columns: Sequence[Column]) -> tuple[Column, int] | None:
    """The first cell that is a number only with this decimal mark."""
    this, other = _PATTERNS[mark].fullmatch, _PATTERNS[_OTHER_MARK[mark]].fullmatch
    for column in columns:
        for index, cell in enumerate(column.cells):
            if mark in cell and this(cell) and not other(cell):
                return column, index
    return None


def decimal_mark(table: CsvTable, columns: Sequence[Column]) -> str:
    """Raises InputError where 1.234 or 1,234 could be a little over one or over a thousand."""
    shown = {mark: place for mark in ".," if (place := _first_needing(mark, columns))}
    if len(shown) == 2:
        column, index = shown["."]
        raise table.error(
            *shown[","],
            f"this has a decimal comma, but {column.cells[index]} in row {table.rows[index]}, "
            f"column {column.name} has a point; use one of them throughout",
        )
    mark = next(iter(shown), ".")
    # Between commas a point is nearly always a decimal point. Elsewhere either mark is common.
    open_marks = "" if shown else "," if table.separator == "," else ".,"
    for column in columns:
        doubtful = open_marks + mark if _may_count_thousands(column, mark) else open_marks
        for index, cell in enumerate(column.cells if doubtful else ()):
            if any(each in cell for each in doubtful) and _PATTERNS[","].fullmatch(cell):
                problem = f"{cell} could have decimals or thousands; set decimal to point or comma"
                raise table.error(column, index, problem)
    return mark


def _may_count_thousands(column: Column, mark: str) -> bool:
    """Whether it holds values like 819 and 1.013, and none that settles which the mark is."""
    has_hundreds = any(map(_HUNDREDS.fullmatch, column.cells))
    return has_hundreds and not _first_needing(mark, [column])


def number(cell: str, mark: str) -> float | None:
    return float(cell.translate(_TO_PLAIN[mark])) if _PATTERNS[mark].fullmatch(cell) else None


def read_numbers(table: CsvTable, column: Column, mark: str) -> Floats:
    cells = column.cells
    if cells[0].lower() in _TRUTH and all(cell.lower() in _TRUTH for cell in cells):
        cells = [_TRUTH[cell.lower()] for cell in cells]
    values = np.array([number(cell, mark) for cell in cells], dtype=np.float64)
    bad = np.flatnonzero(~(np.abs(values) < 1e100))
    if not len(bad):
        return values
    cell = cells[bad[0]]
    others = f" ({len(bad):,} rows have no number here)" if len(bad) > 1 else ""
    if is_missing(cell):
        problem = f"the value is missing{others}; fill it in, remove the row or drop the column"
    elif not np.isnan(values[bad[0]]):
        problem = f"{cell:.40} is too large; correct it or rescale the column"
    elif np.isnan(values).all():
        problem = f"the column holds text, such as {cell!r:.40}; drop it, or code it as numbers"
    elif number(cell, _OTHER_MARK[mark]) is not None:
        problem = f"{cell:.40} is not a number with a decimal {_MARK_NAMES[mark]}; correct it"
    else:
        problem = f"{cell!r:.40} is not a number{others}; correct it or drop the column"
    raise table.error(column, int(bad[0]), problem)
