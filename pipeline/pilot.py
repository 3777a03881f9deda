"""A trial of a cell measures what a replicate costs, and so what is worth compiling."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import cpu_device
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.simulation import Results, Simulation
from discrimlab.pipeline.store.layout import Column
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.task import slices

_PATIENCE = 2.0
"""Seconds after which slow methods are let off the fewest replicates."""


class Pilot(NamedTuple):
    replicates: int
    results: Results
    seconds_per_replicate: float
    seconds_to_record: float
    """The time to record and load its program, which a run spends again for every block."""
    memory_bytes: int
    """What the loaded program takes."""


def size_of(cell: Cell) -> float:
    """Roughly proportional to the time of a fit."""
    q = cell.population.predictor_count + 1
    return (cell.training_size + 5.0 * q) * q * (1 + q / 16)


def kernel_kind(cell: Cell) -> tuple[str, int, int]:
    """Cells of one kind share their compiled kernels, also when those are specialised."""
    return cell.population.use, cell.population.predictor_count, cell.training_size % 2


class Kernels:
    """The kernels that these cells need for these columns, and how far to compile them."""

    def __init__(
        self, study: Study, cells: Iterable[Cell], columns: Sequence[Column] | None = None
    ) -> None:
        given = study.seed, study.methods, study.measures, columns
        self._programs = [Simulation(cell, *given).program for cell in cells]
        self._to_specialise = cpu_device().seconds_to_compile(self._programs, Tier.SPECIAL)

    def tier_for(self, core_seconds: float) -> Tier:
        """Kernels are specialised if this much work repays the compiling."""
        saved = core_seconds * (1 - Tier.SPECIAL.slowness)
        return Tier.SPECIAL if saved >= self._to_specialise else Tier.GENERAL

    def compile(self, core_seconds: float, cores: int | None = None) -> Tier:
        """Compile them for this much work, at the tier that is returned."""
        cpu_device().compile(self._programs, tier := self.tier_for(core_seconds), cores)
        return tier


def try_cell(
    study: Study,
    cell: Cell,
    tier: Tier,
    seconds: float,
    columns: Iterable[Column] | None = None,
    fewest: int = 2,
) -> Pilot:
    """Run a cell's first replicates on the CPU, for this long and at least the `fewest`."""
    count, pieces, rates, began = 0, [], [], time.perf_counter()
    simulation = Simulation(
        cell, study.seed, study.methods, study.measures, columns, None, study.replicates, tier
    )
    memory_bytes = simulation.batch.nbytes
    recorded = time.perf_counter()
    # The first slice also pays for loading, which is why one replicate is not enough.
    for replicates, results, elapsed in slices(simulation, 0, study.replicates, 1):
        count += replicates
        pieces.append(results)
        rates.append(elapsed / replicates)
        if time.perf_counter() - recorded > (seconds if count >= fewest else _PATIENCE):
            break
    joined = {column: np.concatenate([piece[column] for piece in pieces]) for column in pieces[0]}
    return Pilot(count, joined, min(rates[-2:]), recorded - began, memory_bytes)
