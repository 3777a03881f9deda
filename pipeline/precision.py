"""Running to a precision: the study file's `precision` table, and the check of one cell."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from discrimlab.kernels.status import OK
from discrimlab.pipeline.analysis.moments import Moments
from discrimlab.pipeline.analysis.tails import Tails
from discrimlab.pipeline.component import Settings, validate
from discrimlab.pipeline.errors import InputError, unknown
from discrimlab.pipeline.store.layout import Column

FIRST_CHECK = 1024
FEWEST_GOOD_FITS = 100
CHECK_VERSION = 2
"""Raise it when a check's rule changes: runs that are resumed then make their checks again."""
HEAVY_TAIL = math.inf
"""The error of a mean whose tail is so heavy that the usual formula cannot be trusted."""

# A sample that has met only the start of a long tail passes `Tails`, and would be stopped just
# when its error looks smallest. So the error must itself be known to within this share.
_DOUBT_OF_THE_ERROR = 0.05
_SLAB = 65_536


class _Table(Settings):
    measure: str
    mcse: float = Field(gt=0)
    difference: list[str] | None = None


@dataclass(frozen=True)
class Precision:
    """The Monte Carlo error to reach for each method's mean, or for one paired difference."""

    measure: str
    mcse: float
    methods: tuple[str, ...]
    paired: bool
    failures: str
    """The study's policy, so that the error which is checked is the one that a summary shows."""
    all_methods: tuple[str, ...]

    @property
    def _fallback(self) -> str | None:
        kind, _, method = self.failures.partition(":")
        return method.strip() if kind == "replace" else None

    @property
    def columns(self) -> list[Column]:
        """Those that a check reads."""
        scored = {*self.methods, *filter(None, [self._fallback])}
        judged = self.all_methods if self.failures == "drop-replicate" else ()
        return sorted({*((self.measure, m) for m in scored), *(("status", m) for m in judged)})

    def is_met(self, error: float | None) -> bool:
        return error is not None and error <= self.mcse

    def _rows(self, values: Mapping[Column, NDArray[Any]]) -> NDArray[np.float64]:
        """A row for each quantity whose mean must reach the precision, with NaN where unused."""
        rows = np.array([values[self.measure, method] for method in self.methods])
        if self._fallback:
            rows = np.where(np.isnan(rows), values[self.measure, self._fallback], rows)
        if self.failures == "drop-replicate":
            common = np.all([values["status", m] == OK for m in self.all_methods], axis=0)
            rows = np.where(common, rows, np.nan)
        with np.errstate(invalid="ignore"):
            return rows[:1] - rows[1:] if self.paired else rows

    def series(self, values: Mapping[Column, NDArray[Any]]) -> list[NDArray[np.float64]]:
        """The finite values of each quantity whose mean must reach the precision."""
        return [row[np.isfinite(row)] for row in self._rows(values)]

    def error(self, blocks: Iterable[Mapping[Column, NDArray[Any]]]) -> float | None:
        """The largest Monte Carlo error over a cell's blocks.

        It is None with too few good fits, and HEAVY_TAIL if any of the errors cannot be trusted.
        """
        moments, squares, tails = Moments(), Moments(), Tails()
        are_rates: Any = True  # which have no tail, and nor have their differences
        with np.errstate(all="ignore"):
            for rows in _in_slabs(map(self._rows, blocks)):
                moments.add(rows)
                squares.add((rows - moments.mean[:, None]) ** 2)
                tails.add(rows)
                are_rates &= ~(np.abs(rows) > 1).any(axis=1)
            if moments.count.min() < FEWEST_GOOD_FITS:
                return None
            # Half the relative error of the variance. A small ceiling alone is no heavy tail.
            doubt = squares.sd / squares.mean / np.sqrt(np.maximum(moments.count, FIRST_CHECK)) / 2
            if np.any(tails.are_heavy(moments) | (~are_rates & (doubt > _DOUBT_OF_THE_ERROR))):
                return HEAVY_TAIL
            return float(moments.mcse.max())


def _in_slabs(blocks: Iterable[NDArray[np.float64]]) -> Iterator[NDArray[np.float64]]:
    """Join small blocks, so that a verdict does not depend on how a run divides its replicates."""
    waiting: list[NDArray[np.float64]] = []
    for block in blocks:
        waiting.append(block)
        if sum(each.shape[1] for each in waiting) >= _SLAB:
            yield np.hstack(waiting)
            waiting = []
    if waiting:
        yield np.hstack(waiting)


def checkpoints(ceiling: int) -> Iterator[int]:
    """The numbers of replicates at which a cell is checked.

    >>> list(checkpoints(5000))
    [1024, 2048, 4096, 5000]
    """
    count = FIRST_CHECK
    while count < ceiling:
        yield count
        count *= 2
    yield ceiling


def read_precision(
    file: Mapping[str, Any],
    methods: Collection[str],
    measures: Collection[str],
    per_term: Collection[str],
) -> Precision | None:
    """Check a study file's `precision`. `per_term` are the measures with a value for each term."""
    if file.get("precision") is None:
        return None
    table = validate(_Table, file["precision"], "precision")
    if table.measure not in measures:
        raise InputError(f"precision: {unknown('measure', table.measure, measures)}")
    if table.measure in per_term:
        raise InputError(f"precision: {table.measure} has a value for each term; choose another")
    pair = table.difference
    if pair is not None and (len(pair) != 2 or pair[0] == pair[1]):
        raise InputError('precision: difference takes two methods, as in ["ldf", "llr"]')
    for name in pair or ():
        if name not in methods:
            raise InputError(f"precision: {unknown('method', name, methods)}")
    chosen = tuple(pair or methods)
    return Precision(table.measure, table.mcse, chosen, bool(pair), file["failures"], (*methods,))
