"""Draw, fit and score any replicates of one cell, in this process."""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.devices import Device, LoadedProgram, find_device
from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array, Tape
from discrimlab.kernels.status import OK, UNDECIDED
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.measures.base import Measure
from discrimlab.pipeline.methods.base import Method
from discrimlab.pipeline.notices import Notices, reporting_to
from discrimlab.pipeline.populations.base import Draw
from discrimlab.pipeline.sample import Randomness
from discrimlab.pipeline.separation import settle
from discrimlab.pipeline.store.layout import Column
from discrimlab.pipeline.user.populations import final_status

Results = dict[Column, NDArray[Any]]

# A GPU cannot be interrupted, so each call is kept about this short.
_SECONDS_PER_CALL = 0.2


def record_draw(cell: Cell, seed: int) -> Draw:
    random = Randomness([seed, cell.content()], Tape().empty())
    return cell.population.draw(random, cell.training_size)


def training_sets(
    cell: Cell, seed: int, replicates: Sequence[int], tier: Tier = Tier.GENERAL
) -> tuple[Floats, Floats]:
    """X (replicates, n, p) and y (replicates, n), exactly as a run draws them."""
    sample = record_draw(cell, seed).sample
    exposed = [sample.random.replicate, sample.X, sample.y]
    batch = find_device("cpu").load(sample.tape, exposed, len(replicates), tier)
    X, y = np.empty((len(replicates), *sample.X.shape)), np.empty((len(replicates), sample.n))
    for first in range(0, len(replicates), batch.capacity):
        some = replicates[first : first + batch.capacity]
        batch.write(sample.random.replicate, some)
        batch.run(len(some))
        X[first : first + len(some)] = batch.read(sample.X, len(some))
        y[first : first + len(some)] = batch.read(sample.y, len(some))
    return X, y


def _record_columns(
    draw: Draw,
    methods: Mapping[str, Method],
    measures: Mapping[str, Measure],
    columns: Sequence[Column],
) -> dict[Column, Array]:
    names = dict.fromkeys(name for _, name in columns)
    fits = {name: methods[name].fit(draw.sample) for name in names}
    scores: dict[Column, Array] = {}
    for variable, measure in measures.items():
        if asked := [name for each, name in columns if each == variable]:
            together = measure.score_together(draw, [(methods[name], fits[name]) for name in asked])
            scores |= {(variable, name): score for name, score in zip(asked, together)}
    # Statuses come last, as drawing or scoring a test sample in Python can still fail.
    return {("status", name): final_status(draw, fit) for name, fit in fits.items()} | scores


class Simulation:
    """The program for one cell. It computes the given columns, or else all of them.

    It is compiled and given memory when it is first run, so that several can be compiled together.
    """

    def __init__(
        self,
        cell: Cell,
        seed: int,
        methods: Mapping[str, Method],
        measures: Mapping[str, Measure],
        columns: Iterable[Column] | None = None,
        device: Device | None = None,
        replicates: int = 1 << 30,
        tier: Tier = Tier.GENERAL,
    ) -> None:
        if columns is None:
            columns = [(variable, name) for name in methods for variable in ("status", *measures)]
        self._cell, self._seed = cell, seed
        self.notices = Notices()
        with reporting_to(self.notices, methods, str(cell)):
            draw = record_draw(cell, seed)
            self._outputs = _record_columns(draw, methods, measures, list(columns))
        self._replicate = draw.sample.random.replicate
        self._per_term = {name for name, measure in measures.items() if measure.per_term}
        self.program = draw.sample.tape
        self._device, self._replicates, self.tier = device or find_device("cpu"), replicates, tier
        self._step = 0

    @cached_property
    def batch(self) -> LoadedProgram:
        exposed = [self._replicate, *self._outputs.values()]
        return self._device.load(self.program, exposed, self._replicates, self.tier)

    @property
    def fewest(self) -> int:
        return self.batch.fewest

    @property
    def _least_step(self) -> int:
        return max(self.fewest, find_device("cpu").width)

    def run(self, start: int, stop: int) -> Results:
        """Each column for these replicates, with the status of every method among them."""
        results: Results = {
            column: np.empty(
                (stop - start, output.size), np.int8 if column[0] == "status" else float
            )
            for column, output in self._outputs.items()
        }
        first = start
        while first < stop:
            count = min(self._step or self._least_step, self.batch.capacity, stop - first)
            self._run_batch(first, count)
            for column, output in self._outputs.items():
                results[column][first - start :][:count] = self.batch.read(output, count)
            first += count
        results = {
            column: values if column[0] in self._per_term else values[:, 0]
            for column, values in results.items()
        }
        self._finish(results, start)
        return results

    def _run_batch(self, first: int, count: int) -> None:
        self.batch.write(self._replicate, np.arange(first, first + count))
        began = time.perf_counter()
        self.batch.run(count)
        affordable = int(count * _SECONDS_PER_CALL / max(time.perf_counter() - began, 1e-9))
        self._step = max(affordable // self._least_step, 1) * self._least_step

    def _finish(self, results: Results, start: int) -> None:
        """Settle the undecided fits, and blank the measures of all that failed."""
        statuses = {name: values for (kind, name), values in results.items() if kind == "status"}
        undecided = np.flatnonzero(np.any([s == UNDECIDED for s in statuses.values()], axis=0))
        for first in range(0, len(undecided), 64):
            some = undecided[first : first + 64]
            verdicts = settle(*training_sets(self._cell, self._seed, list(start + some), self.tier))
            for status in statuses.values():
                status[some] = np.where(status[some] == UNDECIDED, verdicts, status[some])
        failed = {name: np.flatnonzero(status != OK) for name, status in statuses.items()}
        for (variable, name), values in results.items():
            if variable != "status":
                values[failed[name]] = np.nan
