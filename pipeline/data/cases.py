"""Predictors and labels from a CSV file. Nothing is dropped or coerced without being asked."""

import functools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from discrimlab.kernels.engine.program import Floats
from discrimlab.pipeline import limits
from discrimlab.pipeline.component import Settings
from discrimlab.pipeline.data.numbers import decimal_mark, is_missing, number, read_numbers
from discrimlab.pipeline.data.table import Column, CsvTable, folded, read_bytes, read_table
from discrimlab.pipeline.errors import InputError, unknown

_ROUNDING = 1e-12
# With other labels the later one is positive, in numerical or alphabetical order, as in R.
_POSITIVE_WORDS = frozenset(["case", "event", "yes", "ja", "oui", "positive", "present", "+"])


class Selection(Settings):
    """What to take from a file."""

    label: str
    positive: str | int | float | None = None
    predictors: list[str] | None = None
    drop: list[str] | None = None
    decimal: Literal["point", "comma"] | None = None


@dataclass(frozen=True, eq=False)
class Data:
    X: Floats
    y: Floats
    predictors: list[str]
    label: str
    classes: tuple[str, str]
    """The labels that stand for y = 0 and y = 1."""


def read_data(path: Path, selection: Selection) -> Data:
    return _parse(path, read_bytes(path), selection.model_dump_json())


@functools.lru_cache(4)  # each cell of a study asks again
def _parse(path: Path, content: bytes, selection_json: str) -> Data:
    selection = Selection.model_validate_json(selection_json)
    table = read_table(path, content, selection.label)
    label = table.column(selection.label)
    y, classes = _read_labels(table, label, selection.positive)
    columns = _choose_predictors(table, label, selection)
    marks = {"point": ".", "comma": ","}
    mark = marks[selection.decimal] if selection.decimal else decimal_mark(table, columns)
    values = [read_numbers(table, column, mark) + 0.0 for column in columns]
    _refuse_useless_columns(path, columns, values)
    names = [column.name for column in columns]
    return Data(np.column_stack(values), y, names, label.name, classes)


def _choose_predictors(table: CsvTable, label: Column, selection: Selection) -> list[Column]:
    dropped = {folded(table.column(name).name) for name in selection.drop or ()}
    others = [column.name for column in table.columns if column is not label]
    names = others if selection.predictors is None else selection.predictors
    names = [name for name in names if folded(name) not in dropped]
    if len(names) > limits.PREDICTORS:
        raise InputError(
            f"{table.path} has {len(names):,} predictors; choose up to {limits.PREDICTORS}"
        )
    columns = [table.column(name) for name in names]
    for place, column in enumerate(columns):
        if column is label or any(column is earlier for earlier in columns[:place]):
            role = "is the label" if column is label else "is listed twice"
            raise InputError(f"{column.name} {role}; take it out of the predictors")
        if selection.predictors is None and column.name[0] == "#" and column.name[1:].isdigit():
            raise InputError(
                f"{table.path}: column {column.name[1:]} has no name, and may hold row numbers; "
                f"name it, or drop it as '{column.name}'"
            )
    if not columns:
        raise InputError(f"{table.path} has no predictors beside {label.name}; keep at least one")
    return columns


def _constant_value(x: Floats) -> float | None:
    """The value that every case has, if they differ by no more than rounding errors."""
    largest = np.abs(x).max()
    if np.ptp(x) <= _ROUNDING * largest:
        return float(x[0])
    # What is left of a difference that should be 0 is tiny, and a small multiple of a power of 2.
    multiples = np.frexp(x)[0] * 256
    return 0.0 if largest < 1e-12 and np.abs(multiples - multiples.round()).max() < 1e-9 else None


def _refuse_useless_columns(path: Path, columns: list[Column], values: list[Floats]) -> None:
    seen: dict[bytes, Column] = {}
    for column, x in zip(columns, values):
        if (value := _constant_value(x)) is not None:
            but = ", but for rounding" if x.min() < x.max() else ""
            raise InputError(
                f"{path}: column {column.name} is {value:g} in every row{but}; drop it"
            )
        if (first := seen.setdefault(x.tobytes(), column)) is not column:
            raise InputError(f"{path}: column {column.name} repeats {first.name}; drop one of them")


def _class_of(cell: str) -> str | float:
    value = number(cell, ".")
    value = number(cell, ",") if value is None else value
    return folded(cell) if value is None else value


def _read_labels(
    table: CsvTable, label: Column, positive: str | float | None
) -> tuple[Floats, tuple[str, str]]:
    classes = {cell: _class_of(cell) for cell in dict.fromkeys(label.cells)}
    spelling: dict[str | float, str] = {}
    for cell, value in classes.items():
        if is_missing(cell) and not (cell == "-" and "+" in classes):
            problem = "the label is missing; fill it in or remove the row"
            raise table.error(label, label.cells.index(cell), problem)
        spelling.setdefault(value, f"{value:.15g}" if isinstance(value, float) else cell)
    values = [classes[cell] for cell in label.cells]
    common = [value for value, _ in Counter(values).most_common()]
    if len(common) == 1:
        only = spelling[common[0]]
        raise InputError(f"{table.path}: {label.name} is {only} in every row; it needs two classes")
    if len(common) > 2:
        first, second, third = (f"{spelling[value]!r:.40}" for value in common[:3])
        problem = (
            f"{third} is a third class beside {first} and {second} ({len(common):,} in all); "
            "correct or remove such rows, or choose another label column"
        )
        raise table.error(label, values.index(common[2]), problem)
    order = sorted(common, key=lambda x: (x in _POSITIVE_WORDS, isinstance(x, str), x))
    if positive is not None:
        if _class_of(str(positive)) not in order:
            raise InputError(f"{label.name}: {unknown('class', positive, spelling.values())}")
        order.sort(key=lambda value: value == _class_of(str(positive)))
    y = np.array([value == order[1] for value in values], dtype=np.float64)
    return y, (spelling[order[0]], spelling[order[1]])
