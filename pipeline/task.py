"""What a worker does: compute what some blocks lack and stage their files, or check a precision."""

import socket
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import discrimlab
from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.devices import find_device
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.errors import RunError
from discrimlab.pipeline.measures.base import Measure
from discrimlab.pipeline.methods.base import Method
from discrimlab.pipeline.notices import Notices
from discrimlab.pipeline.precision import Precision
from discrimlab.pipeline.simulation import Results, Simulation
from discrimlab.pipeline.store import parts
from discrimlab.pipeline.store.checks import CheckKey
from discrimlab.pipeline.store.lacking import Gap
from discrimlab.pipeline.store.layout import BlockFiles, Column, dtype_of
from discrimlab.pipeline.store.records import Holdings
from discrimlab.pipeline.store.shards import DamagedFile, damage_error
from discrimlab.pipeline.store.staging import Staged, stage

_SECONDS_PER_SLICE = 0.5
_FASTEST_GROWTH = 8

_Piece = tuple[int, Results]
"""Values of some columns, and the first of the block's replicates that they are for."""


@dataclass(frozen=True)
class Merge:
    """What a block has so far. With a job's gaps, it makes `count` replicates of each column."""

    count: int
    columns: tuple[Column, ...]
    holdings: Holdings
    parts: tuple[parts.Part, ...]


@dataclass(frozen=True)
class BlockJob:
    """Compute these gaps. The result is the whole block if there is a `merge`, or else parts."""

    cell: Cell
    files: BlockFiles
    gaps: list[Gap]
    seconds_per_replicate: float
    """A guess, which may be far out."""
    merge: Merge | None


@dataclass(frozen=True)
class CheckJob:
    """Find the Monte Carlo error of a cell's first replicates."""

    key: CheckKey
    precision: Precision
    blocks: list[tuple[BlockFiles, Holdings, int]]


@dataclass(frozen=True)
class Task:
    seed: int
    methods: Mapping[str, Method]
    measures: Mapping[str, Measure]
    fingerprints: Mapping[Column, str]
    device: str
    tier: Tier
    staging: Path
    jobs: list[BlockJob]
    checks: list[CheckJob]
    most_seconds: float
    """After computing for this long it hands in what it has, and leaves the rest."""
    version: str = field(default_factory=lambda: discrimlab.__version__)


class Outcome(NamedTuple):
    """Of one job."""

    computed: list[tuple[Gap, float]]
    """Each with the seconds that it took."""
    left: list[Gap]
    staged: Staged | None
    parts: list[parts.Part]


@dataclass(frozen=True)
class Done:
    outcomes: list[Outcome]
    errors: dict[CheckKey, float | None]
    notices: Notices
    seconds: float


def run_task(task: Task) -> Done:
    _check_this_worker(task)
    began, work, outcomes = time.perf_counter(), _Work(task), list[Future[Outcome]]()
    try:
        errors = {job.key: job.precision.error(_checked_values(job)) for job in task.checks}
        # A block is written while the next is computed, so that the core never waits for the disk.
        with ThreadPoolExecutor(1) as disk:
            for job in task.jobs:
                pieces, outcome = work.compute(job)
                if outcomes:
                    outcomes[-1].result()
                outcomes.append(disk.submit(_store, task, job, pieces, outcome))
        stored = [future.result() for future in outcomes]
    except DamagedFile as damage:
        raise damage_error(damage) from None
    return Done(stored, errors, work.notices, time.perf_counter() - began)


def _check_this_worker(task: Task) -> None:
    worker = f"a worker on {socket.gethostname()}"
    if task.version != discrimlab.__version__:
        raise RunError(
            f"{worker} has discrimlab {discrimlab.__version__}; install {task.version} there"
        )
    if not task.staging.is_dir():
        raise RunError(
            f"{worker} cannot see {task.staging.parents[1]}; "
            "use --out to put the run on a file system that the workers share"
        )


def _checked_values(job: CheckJob) -> Iterator[Results]:
    for files, holdings, count in job.blocks:
        yield {column: files.read(column, held)[:count] for column, held in holdings.items()}


def slices(
    simulation: Simulation, start: int, stop: int, first: int
) -> Iterator[tuple[int, Results, float]]:
    """Run replicates a few at a time: how many, their results and their seconds.

    A slice grows only as fast as the last one has shown to be safe, so a caller can stop in time.
    """
    count = first
    while start < stop:
        count, began = min(max(count, simulation.fewest), stop - start), time.perf_counter()
        results = simulation.run(start, start + count)
        seconds = max(time.perf_counter() - began, 1e-9)
        yield count, results, seconds
        start += count
        count = whole_groups(count * min(_FASTEST_GROWTH, _SECONDS_PER_SLICE / seconds))


def whole_groups(replicates: float) -> int:
    """At least one replicate, and where there are several, a number that leaves no lane idle."""
    return int(replicates) // 8 * 8 or max(int(replicates), 1)


class _Work:
    """A task's computing, within its time."""

    def __init__(self, task: Task) -> None:
        self._task, self._seconds_left = task, task.most_seconds
        self.notices = Notices()

    def compute(self, job: BlockJob) -> tuple[list[_Piece], Outcome]:
        pieces, outcome = list[_Piece](), Outcome([], [], None, [])
        for gap in job.gaps:
            reached, seconds = gap.low, 0.0
            for count, results, elapsed in self._slices(job, gap):
                pieces.append((reached, {column: results[column] for column in gap.columns}))
                reached, seconds = reached + count, seconds + elapsed
            if reached > gap.low:
                outcome.computed.append((gap._replace(high=reached), seconds))
            if reached < gap.high:
                outcome.left.append(gap._replace(low=reached))
        return pieces, outcome

    def _slices(self, job: BlockJob, gap: Gap) -> Iterator[tuple[int, Results, float]]:
        if self._seconds_left <= 0:
            return
        task, device, offset = self._task, find_device(self._task.device), job.files.first
        study = job.cell, task.seed, task.methods, task.measures
        simulation = Simulation(*study, gap.columns, device, gap.replicates, task.tier)
        first = min(whole_groups(_SECONDS_PER_SLICE / job.seconds_per_replicate), device.width)
        for each in slices(simulation, offset + gap.low, offset + gap.high, first):
            yield each
            self._seconds_left -= each[2]
            if self._seconds_left <= 0:
                break
        for key, notice in simulation.notices.by_key.items():
            self.notices.add(key, notice)


def _store(task: Task, job: BlockJob, pieces: list[_Piece], outcome: Outcome) -> Outcome:
    if job.merge and not outcome.left:
        values = _merged(job.files, job.merge, pieces)
        staged = stage(task.staging, job.files, job.merge.holdings, values, task.fingerprints)
        return outcome._replace(staged=staged)
    for gap, _ in outcome.computed:
        own = [results for low, results in pieces if gap.low <= low < gap.high]
        values = {column: np.concatenate([x[column] for x in own]) for column in gap.columns}
        part = parts.stage_part(task.staging, job.files.key, gap.low, values, task.fingerprints)
        outcome.parts.append(part)
    return outcome


def _merged(files: BlockFiles, merge: Merge, new: list[_Piece]) -> Results:
    values: dict[Column, NDArray[Any]] = {}
    for column in merge.columns:
        terms = (files.terms,) if column[0] in files.per_term else ()
        values[column] = np.empty((merge.count, *terms), dtype_of(column[0]))

    def place(low: int, results: Results) -> None:
        for column in results.keys() & values.keys():
            target = values[column][low : low + len(results[column])]
            target[:] = results[column][: len(target)]

    for part in merge.parts:
        stored = parts.read_part(files.run / parts.FOLDER / part.name)[1]
        place(part.low, {column: stored[column] for column in part.fingerprints})
    for low, results in new:
        place(low, results)
    # Last, so that the new file begins with exactly what the old one's record vouches for.
    for column in values.keys() & merge.holdings.keys():
        place(0, {column: files.read(column, merge.holdings[column])})
    return values
