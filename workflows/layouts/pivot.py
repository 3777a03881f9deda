"""Arrange estimates in rows and columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from discrimlab.pipeline.analysis.estimates import Estimates
from discrimlab.workflows.layouts.wording import (
    Place,
    cell_name,
    level,
    methods_without,
    span,
    too_few,
)
from discrimlab.workflows.tables import Entry, Table

METHOD, TERM = "method", "term"


@dataclass(frozen=True)
class Pivot:
    """Factors and METHOD, each among the rows or among the columns."""

    rows: Sequence[str]
    columns: Sequence[str] = (METHOD,)

    @property
    def factors(self) -> list[str]:
        return [name for name in (*self.rows, *self.columns) if name != METHOD]

    def table(
        self,
        title: str,
        estimates: Estimates,
        measures: Sequence[int],
        entry: Callable[[Place], Any],
        methods: Sequence[int] | None = None,
        used: bool = True,
        truth: bool = False,
        last: tuple[str, Callable[[list[Place]], str]] | None = None,
    ) -> Table:
        """`measures` are one measure, or the terms of one, which then label the rows too.

        `last` is the heading of a further column, and what it says of a row's places.
        """
        source, groups = estimates.source, estimates.groups
        rows = [*self.rows, *[TERM] * (source.measures[measures[0]].term is not None)]
        labels = source.factors | {METHOD: source.methods, TERM: [x.name for x in source.measures]}
        body: dict[tuple[int, ...], dict[tuple[int, ...], Place]] = {}
        for group, levels in enumerate(groups.places.tolist()):
            at = dict(zip(groups.by, levels))
            for at[TERM] in (j for j in measures if estimates["exists"][group, j, 0]):
                for at[METHOD] in range(len(source.methods)) if methods is None else methods:
                    row, column = (tuple(at[x] for x in names) for names in (rows, self.columns))
                    body.setdefault(row, {})[column] = (group, at[TERM], at[METHOD])

        def heading(column: tuple[int, ...]) -> str:
            named = {name: labels[name][i] for name, i in zip(self.columns, column)}
            method = [named.pop(METHOD)] if METHOD in named else []
            return ", ".join(method + [cell_name(named)] * bool(named)) or "value"

        columns, lines = sorted({column for row in body.values() for column in row}), []
        has_figures = ~too_few(estimates)
        has_figures[..., methods_without(estimates, measures)] = False
        for row, places in sorted(body.items()):
            line: list[Any] = [level(labels[name][i]) for name, i in zip(rows, row)]
            line += [_truth(estimates, places.values())] if truth else []
            line += [entry(places[x]) if x in places else Entry("-", number=True) for x in columns]
            if used:
                counts = [estimates["used"][x] for x in places.values() if has_figures[x]]
                line.append(Entry(span(counts or [0]), number=True, flush=True))
            if last:
                line.append(last[1](list(places.values())))
            lines.append(line)
        header = [*rows, *["true"] * truth, *map(heading, columns), *["fits used"] * used]
        if last:
            header.append(last[0])
        return Table(title, header, lines, stub=len(rows))


def _truth(estimates: Estimates, places: Iterable[Place]) -> Entry:
    """The true value of a row's coefficient, if its columns agree on one."""
    values = {f"{estimates['true'][place]:z.4g}" for place in places}
    return Entry(values.pop() if len(values) == 1 and "nan" not in values else "-", number=True)


def by_variable(estimates: Estimates) -> dict[str, list[int]]:
    """The places of each variable's measures."""
    found: dict[str, list[int]] = {}
    for j, measure in enumerate(estimates.source.measures):
        found.setdefault(measure.variable, []).append(j)
    return found


def averaged_over(estimates: Estimates) -> str:
    factors = estimates.source.factors
    others = [x for x in factors if x not in estimates.groups.by and len(factors[x]) > 1]
    return f", averaged over {', '.join(others)}" * bool(others)
