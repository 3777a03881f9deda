"""What a study will cost and give, judged from a short pilot of some of its cells."""

import math
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.status import OK
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.pilot import Kernels, Pilot, kernel_kind, size_of, try_cell
from discrimlab.pipeline.precision import FEWEST_GOOD_FITS, Precision, checkpoints
from discrimlab.pipeline.store import space
from discrimlab.pipeline.store.growth import manifest_for
from discrimlab.pipeline.store.manifest import Manifest
from discrimlab.pipeline.store.staging import stage
from discrimlab.pipeline.study import Study

_MOST_CELLS = 100
_PILOT_SECONDS = 1.0
_FEWEST_REPLICATES = 64
# With slow methods, further cells are left out once this has gone by.
_LONGEST_PILOT = 30.0
_BYTES_OF_LIBRARIES = 200_000_000
# A worker holds the block that it computes, and the last one both in pieces and merged.
_COPIES_OF_A_BLOCK = 3


@dataclass(frozen=True)
class Forecast:
    cells: int
    fewest_replicates: int
    most_replicates: int
    """In a cell. They differ only in a run to a precision, where they are estimates."""
    fits: int
    core_seconds: float
    disk_bytes: int
    files: int
    memory_bytes: int
    """For each worker, in the largest cell. Users' own code takes more."""
    measure: str | None
    """The one that the errors are for: the precision's, or the first with one value to a fit."""
    failed: dict[str, float]
    """Each method's share of failed fits."""
    median_mcse: dict[str, float]
    largest_mcse: dict[str, float]
    """Of a cell's mean, over the cells. NaN where the pilot had too few good fits."""
    pilot_cells: int
    pilot_fits: int

    @property
    def core_hours(self) -> float:
        return self.core_seconds / 3600


def forecast(study: Study, cores: int | None = None) -> Forecast:
    """Where the run would specialise its kernels, so does this, and the run then finds them."""
    largest = list({kernel_kind(x): x for x in sorted(study.cells, key=size_of)}.values())
    kernels = Kernels(study, largest)
    tier = kernels.compile(0, cores)
    expected = _forecast(study, _run_pilots(study, largest, tier))
    if (better := kernels.compile(expected.core_seconds, cores)) == tier:
        return expected
    return _forecast(study, _run_pilots(study, largest, better))


def _forecast(study: Study, pilots: dict[Cell, Pilot]) -> Forecast:
    manifest = manifest_for(study)
    stand_ins = _stand_ins(study.cells, list(pilots))
    needs = {cell: _replicates_needed(manifest, pilot) for cell, pilot in pilots.items()}
    replicates = np.array([needs[other] for other in stand_ins])
    by_index = dict(zip(manifest.asked.cells, replicates.tolist()))
    blocks = int(np.ceil(replicates / manifest.layout.block).sum())
    if manifest.precision:  # each check rewrites a block
        blocks += sum(len(list(checkpoints(count))) - 1 for count in by_index.values())
    computing = sum(
        count * pilots[other].seconds_per_replicate * size_of(cell) / size_of(other)
        for cell, other, count in zip(study.cells, stand_ins, by_index.values())
    )
    recording = blocks * np.median([pilot.seconds_to_record for pilot in pilots.values()])
    storing = replicates.sum() * _seconds_to_store_a_replicate(manifest, pilots[stand_ins[0]])
    measure = _measure(manifest)
    weights = dict.fromkeys(pilots, 0.0)
    for other in stand_ins:
        weights[other] += needs[other] / replicates.sum()
    failed, errors = {}, {}
    for method in study.methods:
        shares = {c: np.mean(pilot.results["status", method] != OK) for c, pilot in pilots.items()}
        failed[method] = float(sum(weights[cell] * share for cell, share in shares.items()))
        errors[method] = _errors(manifest, measure, method, pilots, needs)
    return Forecast(
        len(study.cells),
        int(replicates.min()),
        int(replicates.max()),
        int(replicates.sum()) * len(study.methods),
        float(computing + recording + storing),
        space.results_bytes(manifest, by_index) + space.description_bytes(manifest),
        space.result_files(manifest, by_index),
        _memory_bytes(manifest, pilots.values()),
        measure,
        failed,
        {method: float(np.median(x)) for method, x in errors.items()},
        {method: max(x) for method, x in errors.items()},
        len(pilots),
        sum(pilot.replicates for pilot in pilots.values()) * len(study.methods),
    )


def _memory_bytes(manifest: Manifest, pilots: Iterable[Pilot]) -> int:
    count = min(manifest.layout.block, manifest.asked.replicates)

    def of_cell(pilot: Pilot) -> int:
        block = count * sum(values[0].nbytes for values in pilot.results.values())
        return pilot.memory_bytes + _COPIES_OF_A_BLOCK * block

    return _BYTES_OF_LIBRARIES + max(map(of_cell, pilots))


def _run_pilots(study: Study, largest: list[Cell], tier: Tier) -> dict[Cell, Pilot]:
    """Of the largest cell of each kind, and of others at random."""
    by_size = sorted(study.cells, key=size_of)
    shuffled = [by_size[i] for i in np.random.default_rng(0).permutation(len(by_size))]
    chosen = list(dict.fromkeys([*largest, *shuffled]))[: max(_MOST_CELLS, len(largest))]
    pilots, began = dict[Cell, Pilot](), time.monotonic()
    for cell in chosen:
        pilots[cell] = try_cell(
            study, cell, tier, _PILOT_SECONDS / len(chosen), fewest=_FEWEST_REPLICATES
        )
        if len(pilots) >= len(largest) and time.monotonic() - began > _LONGEST_PILOT:
            break
    return pilots


def _stand_ins(cells: list[Cell], tried: list[Cell]) -> list[Cell]:
    """Each cell itself if it was tried. If not, those nearest to it in size take turns."""
    nearest: dict[tuple[tuple[str, int, int], float], list[Cell]] = {}
    found, known = [], set(tried)
    for turn, cell in enumerate(cells):
        kind, size = key = kernel_kind(cell), size_of(cell)
        if key not in nearest:
            gaps = {x: abs(math.log(size_of(x) / size)) for x in tried if kernel_kind(x) == kind}
            least = min(gaps.values())
            nearest[key] = [other for other, gap in gaps.items() if gap == least]
        found.append(cell if cell in known else nearest[key][turn % len(nearest[key])])
    return found


def _measure(manifest: Manifest) -> str | None:
    if manifest.precision:
        return manifest.precision.measure
    return next((name for name in manifest.asked.measures if name not in manifest.per_term), None)


def _error_at(precision: Precision, pilot: Pilot, replicates: int) -> tuple[float, float]:
    """The largest Monte Carlo error, and the fewest good fits, to expect of this many."""
    series, scale = precision.series(pilot.results), replicates / pilot.replicates
    good = min(map(len, series))
    if good < 2:
        return math.nan, good * scale
    with np.errstate(all="ignore"):
        return max(math.sqrt(x.var(ddof=1) / (len(x) * scale)) for x in series), good * scale


def _replicates_needed(manifest: Manifest, pilot: Pilot) -> int:
    if precision := manifest.precision:
        for count in checkpoints(manifest.asked.replicates):
            error, good = _error_at(precision, pilot, count)
            if good >= FEWEST_GOOD_FITS and precision.is_met(error):
                return count
    return manifest.asked.replicates


def _errors(
    manifest: Manifest,
    measure: str | None,
    method: str,
    pilots: dict[Cell, Pilot],
    needs: dict[Cell, int],
) -> list[float]:
    if measure is None:
        return [math.nan]
    asked = manifest.asked
    reading = Precision(measure, 0.0, (method,), False, asked.file["failures"], (*asked.methods,))
    errors = [_error_at(reading, pilot, needs[cell])[0] for cell, pilot in pilots.items()]
    return [error for error in errors if not math.isnan(error)] or [math.nan]


def _seconds_to_store_a_replicate(manifest: Manifest, pilot: Pilot) -> float:
    """The processor's share. Workers compute while they wait for the disk."""
    count = min(manifest.layout.block, manifest.asked.replicates)
    values = {c: np.resize(x, (count, *x.shape[1:])) for c, x in pilot.results.items()}
    with tempfile.TemporaryDirectory(prefix="discrimlab-") as folder:
        files = manifest.files(Path(folder), manifest.asked.cells[0], 0)
        began = time.thread_time()
        stage(Path(folder), files, {}, values, manifest.fingerprints)
        return (time.thread_time() - began) / count
