"""Stream a run's values in pieces of bounded size, with a policy for failed fits applied.

Small cells are read many at a time, and a large one in slabs of replicates. Every array here and in
the statistics built on it has the axes (cell, measure, method), and then replicate.
"""

import copy
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from discrimlab.kernels.status import NAMES, OK, PENDING
from discrimlab.pipeline.aims import Aim
from discrimlab.pipeline.analysis import selection
from discrimlab.pipeline.analysis.moments import Array as Array
from discrimlab.pipeline.analysis.moments import Statistics as Statistics
from discrimlab.pipeline.analysis.moments import count_true
from discrimlab.pipeline.analysis.options import DROP_FIT, DROP_REPLICATE, REPLACE, check_policy
from discrimlab.pipeline.analysis.selection import Names, Results, Where
from discrimlab.pipeline.analysis.targets import CONSTANT_SLOPE
from discrimlab.pipeline.errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

SLAB_VALUES = 1 << 21
# A run this small is read once, however many passes are made over it.
_REMEMBERED_BYTES = 128 << 20
_THREADS = 4
# Multiplying by these has no branch to mispredict, so it is far quicker than `where`.
_ONE_IF_KEPT = np.array([np.nan, 1.0])


class Box(NamedTuple):
    """Neighbouring cells that are read together."""

    levels: tuple[range, ...]
    included: Array
    """Which of them the study has not excluded."""
    cells: slice


class _Kept(NamedTuple):
    status: Array
    kept: Array
    """Its axis of methods has length 1 if it is the same for all."""
    replaced: Array | None


class Source:
    """The chosen cells, methods and measures of a run.

    The policy sees every method of the results, so that choosing fewer changes no figure.
    """

    def __init__(
        self,
        results: Results,
        failures: str | None = None,
        where: Where = None,
        methods: Names = None,
        measures: Names = None,
    ) -> None:
        self.whole = selection.load(results)
        self.file = selection.study_file(self.whole)
        self._levels = selection.restrict(self.whole, where)
        self.factors = {
            name: [levels[i] for i in self._levels[name]]
            for name, levels in selection.factors_of(self.whole).items()
        }
        self._all_methods = self.whole.labels("method")
        self.methods = selection.pick("method", methods, self._all_methods)
        self._shown = [self._all_methods.index(method) for method in self.methods]
        self._compared: dict[str, Array] | None = None
        self.policy = failures or self.whole.attrs.get("failures", DROP_FIT)
        check_policy(self.policy, self._all_methods)
        self.all_measures = selection.measures_of(self.whole)
        self.measures = self._pick_measures(measures)
        self.shape = tuple(map(len, self.factors.values()))
        self._replicates = self.whole.sizes["replicate"]
        asked = self._by_cell("replicates", self._replicates).reshape(-1)
        self._included = (asked > 0).reshape(self.shape)
        self.asked = np.minimum(asked[asked > 0], self._replicates)
        self.places = np.argwhere(self._included)
        if not len(self.asked):
            raise InputError("the study excludes all of these cells; choose other levels")
        self._remembered: dict[tuple[Any, ...], Array] = {}
        fit_bytes = 1 + 8 * len(self.all_measures)
        fits = self._included.size * len(self._all_methods) * self._replicates
        self._is_small = fits * fit_bytes <= _REMEMBERED_BYTES

    def _pick_measures(self, names: Names) -> list[selection.Measure]:
        known = dict.fromkeys(x for m in self.all_measures for x in (m.variable, m.name))
        if not known:
            raise InputError("the results have no measure; keep one beside `status`")
        picked = selection.pick("measure", names, list(known))
        found = (m for name in picked for m in self.all_measures if name in (m.name, m.variable))
        return list(dict.fromkeys(found))

    def _by_cell(self, name: str, default: float, *last: str) -> Array:
        """A coordinate over the chosen grid. Plain zarr may lack it."""
        places = {**self._levels, **{x: range(self.whole.sizes.get(x, 1)) for x in last}}
        values = self.whole.coords[name].read(places) if name in self.whole.coords else default
        return np.broadcast_to(values, tuple(map(len, places.values())))

    def _variant(self) -> "Source":
        other = copy.copy(self)
        vars(other).pop("truth", None)
        return other

    def only(self, measures: Names) -> "Source":
        other = self._variant()
        other.measures = self._pick_measures(measures)
        return other

    def with_policy(self, policy: str) -> "Source":
        other = self._variant()
        vars(other).pop("counts", None)
        other.policy = policy
        return other

    def in_common(self, compared: Array) -> "Source":
        """Only the replicates in which all the `compared` methods of a cell have a value.

        `compared` is over (cell, measure, method). The other methods get no values.
        """
        other = self._variant()
        other._compared = {x.name: compared[:, j] for j, x in enumerate(self.measures)}
        return other

    @cached_property
    def truth(self) -> Array:
        """(cell, measure): the true value of each coefficient, and otherwise NaN."""
        known = self._by_cell("true_coefficients", np.nan, "term")[self._included]
        unknown = np.full(len(known), np.nan)
        columns = [known[:, m.term] if m.use == "coefficients" else unknown for m in self.measures]
        return np.stack(columns, axis=1)

    @cached_property
    def statuses(self) -> dict[str, int]:
        """The code of each way to fail."""
        attributes = self.whole.variables["status"].attrs
        names = attributes.get("flag_meanings", " ".join(NAMES)).split()
        codes = attributes.get("flag_values", range(len(names)))
        return {name: int(x) for name, x in zip(names, codes) if x not in (OK, PENDING)}

    @cached_property
    def counts(self) -> Statistics:
        """(cell, method): fits by status, and how many the policy keeps and replaces."""
        parts = self._map(self._count, list(self._boxes(1)))
        counts = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        counts["pending"] = np.maximum(self.asked[:, None] - counts["done"], 0)
        counts["failures"] = counts["done"] - counts["ok"]
        return counts

    def _count(self, box: Box) -> Statistics:
        shape = (box.cells.stop - box.cells.start, len(self.methods))
        names = ("done", "ok", "kept", "replaced", *self.statuses)
        counts = {name: np.zeros(shape, np.int64) for name in names}
        for replicates in self._ranges(1):
            status, kept, replaced = self._apply_policy(box, replicates)
            marks = {"done": status != PENDING, "ok": status == OK, "kept": kept}
            marks |= {} if replaced is None else {"replaced": replaced}
            highest = status.max()
            marks |= {x: status == code for x, code in self.statuses.items() if code <= highest}
            for name, marked in marks.items():
                counted = np.broadcast_to(count_true(marked), status.shape[:3])
                counts[name] += counted[:, 0, self._shown]
        return counts

    def collect(self, compute: Callable[["Batch"], Mapping[str, Array]]) -> Statistics:
        """One pass: `compute` for every batch, put together over (cell, measure, method)."""
        batches = list(self.batches())
        collected: Statistics = {}
        for batch, part in zip(batches, self._map(compute, batches)):
            for name, values in part.items():
                if name not in collected:
                    shape = (len(self.asked), len(self.measures), len(self.methods))
                    fill = np.nan if values.dtype.kind == "f" else 0
                    collected[name] = np.full(shape, fill, values.dtype)
                collected[name][batch.index] = values
        return collected

    def batches(self) -> Iterator["Batch"]:
        for variable in dict.fromkeys(measure.variable for measure in self.measures):
            columns = [j for j, x in enumerate(self.measures) if x.variable == variable]
            width = sum(measure.variable == variable for measure in self.all_measures)
            for box in self._boxes(width):
                yield Batch(self, box, variable, columns, self._ranges(width))

    def fits(self) -> Iterator[tuple[slice, range, Array, list[Array]]]:
        """Cells, replicates, and their stored statuses and measures: (cell, method, replicate)."""
        width = len(self.all_measures) + len(self.factors) + 3
        for box, replicates in itertools.product(self._boxes(width), self._ranges(width)):
            names = {"status", *(measure.variable for measure in self.measures)}
            read = {name: self._read(name, box, replicates)[:, :, self._shown] for name in names}
            values = [read[x.variable][:, x.term or 0] for x in self.measures]
            yield box.cells, replicates, read["status"][:, 0], values

    def _map(self, work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        def quietly(item: _Item) -> _Result:
            with np.errstate(all="ignore"):  # an empty cell's figures are NaN by design
                return work(item)

        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _THREADS
        # With few replicates the time goes to Python, where threads only hinder each other.
        pool = ThreadPoolExecutor(min(cores, _THREADS) if self._replicates > 20_000 else 1)
        try:
            return list(pool.map(quietly, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _ranges(self, width: int) -> list[range]:
        """A power of two long, as the store's blocks are, so that no block is read twice."""
        size = 1 << max(SLAB_VALUES // (width * len(self._all_methods)), 1).bit_length() - 1
        return [range(self._replicates)[i : i + size] for i in range(0, self._replicates, size)]

    def _boxes(self, width: int) -> Iterator[Box]:
        room = SLAB_VALUES // (width * len(self._all_methods) * self._replicates)
        runs: list[list[range]] = []
        for kept in reversed(self._levels.values()):
            # The store reads whatever lies between two levels, so those count against the room.
            spanned = kept[-1] - kept[0] + 1
            step = max(min(spanned, room), 1)
            parts = [(place - kept[0]) // step for place in kept]
            starts = [i for i, part in enumerate(parts) if i == 0 or part != parts[i - 1]]
            runs.insert(0, [range(*ends) for ends in itertools.pairwise([*starts, len(kept)])])
            room //= spanned
        first = 0
        for levels in itertools.product(*runs):
            included = self._included[tuple(slice(x.start, x.stop) for x in levels)].reshape(-1)
            if count := int(included.sum()):
                yield Box(levels, included, slice(first, first + count))
                first += count

    def _read(self, name: str, box: Box, replicates: range) -> Array:
        """(cell, term, method, replicate), for all methods. It is not to be written to."""
        key = (name, box.levels, replicates)
        if key in self._remembered:
            return self._remembered[key]
        places: dict[str, Sequence[int]] = {
            factor: kept[part.start : part.stop]
            for (factor, kept), part in zip(self._levels.items(), box.levels)
        }
        places |= {x: range(self.whole.sizes.get(x, 1)) for x in ("term", "method")}
        stored = self.whole.variables[name].read(places | {"replicate": replicates})
        shape = (math.prod(map(len, box.levels)), -1, len(self._all_methods), len(replicates))
        values = np.ascontiguousarray(stored).reshape(shape)
        values = values if box.included.all() else values[box.included]
        if self._is_small:
            self._remembered[key] = values
        return values

    def _apply_policy(self, box: Box, replicates: range) -> _Kept:
        status = self._read("status", box, replicates)
        ok = status == OK
        if self.policy == DROP_FIT:
            return _Kept(status, ok, None)
        if self.policy == DROP_REPLICATE:
            return _Kept(status, ok.all(axis=2, keepdims=True), None)
        replaced = ~ok & (status != PENDING) & ok[:, :, self._fallback]
        return _Kept(status, ok | replaced, replaced)

    @property
    def _fallback(self) -> list[int]:
        return [self._all_methods.index(self.policy.removeprefix(REPLACE))]

    def _slab(self, name: str, box: Box, replicates: range, terms: list[int]) -> Array:
        _, kept, replaced = self._apply_policy(box, replicates)
        values = self._read(name, box, replicates)
        if any(x.variable == name and x.aim.is_slope for x in self.all_measures):
            values = np.where(np.isfinite(values), values, CONSTANT_SLOPE)
        if terms != list(range(values.shape[1])):
            values = values[:, terms]
        if replaced is not None:
            values = np.where(replaced, values[:, :, self._fallback], values)
        if not kept.all():
            values = values * _ONE_IF_KEPT.take(kept.view(np.uint8))
        is_all = self.methods == self._all_methods
        return np.asarray(values if is_all else values[:, :, self._shown], float)


@dataclass
class Batch:
    """Some cells' values of one variable. It can be read any number of times."""

    source: Source
    box: Box
    variable: str
    columns: list[int]
    """Its places among the source's measures."""
    ranges: list[range]

    @property
    def aim(self) -> Aim:
        return self.source.measures[self.columns[0]].aim

    @property
    def index(self) -> tuple[slice, list[int]]:
        """Its part of an array over (cell, measure)."""
        return self.box.cells, self.columns

    def slabs(self, variable: str | None = None) -> Iterator[Array]:
        """The values, which are NaN where not used, or another variable's for the same terms."""
        measures = [self.source.measures[j] for j in self.columns]
        terms, compared = [x.term or 0 for x in measures], self.source._compared
        for replicates in self.ranges:
            values = self.source._slab(variable or self.variable, self.box, replicates, terms)
            if compared is not None and variable is None:
                chosen = np.stack([compared[x.name][self.box.cells] for x in measures], axis=1)
                is_common = ~(np.isnan(values) & chosen[..., None]).any(axis=2, keepdims=True)
                values = values * _ONE_IF_KEPT.take((is_common & chosen[..., None]).view(np.uint8))
            yield values

    def finished(self) -> Iterator[Array]:
        """For each slab, (cell, replicate): whether no method's fit is pending."""
        for replicates in self.ranges:
            status = self.source._read("status", self.box, replicates)[:, 0, self.source._shown]
            yield (status != PENDING).all(axis=1)
