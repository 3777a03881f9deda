"""The collinearity study against its peers: kernels alone, AVX2 alone, and the whole command."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks import timing
from benchmarks.checks import Check, same_law
from benchmarks.jobs import Job
from benchmarks.options import Options
from benchmarks.peers import thesis
from benchmarks.peers.study import STEPS
from benchmarks.table import Row, against_fastest
from discrimlab.kernels.engine.native import processor
from discrimlab.workflows.catalogue import load_study

_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
# The replicates in a pass, for the peers that are written for this study alone.
_PLAIN_PEERS = {"numba_loop": 256, "numpy_batched": 256, "jax_vmap": 256, "statsmodels_loop": 16}
_CONTENDERS = ("numba_loop", "numpy_batched", *STEPS)


@cache
def _jobs() -> list[Job]:
    """In the order of the plain peers' cells."""
    study = load_study("collinearity")
    factors = ("training_size", "collinearity", "distance")
    cells = {tuple(cell.labels[name] for name in factors): cell for cell in study.cells}
    return [Job(cells[key], study.methods, study.measures) for key in thesis.CELLS]


def _mean_seconds(runs: list[Callable[[int], object]], count: int, options: Options) -> float:
    """Per replicate, from each cell's best time."""
    return (
        float(np.mean([timing.best(partial(r, count), options.patience()) for r in runs])) / count
    )


def _kernel_seconds(options: Options) -> float:
    runs = [partial(job.simulation.run, 0) for job in _jobs()]
    return _mean_seconds(runs, options.count(4096), options)


def _actual_errors(job: Job) -> np.ndarray:
    results = job.simulation.run(0, 512)
    table = np.column_stack([results["actual_error", name] for name in job.methods])
    return table[~np.isnan(table).any(1)]


@cache
def _peer(name: str, options: Options) -> tuple[float, Check]:
    some = slice(1 if options.tiny else None)
    if name in STEPS:
        checks = [job.check(32) for job in _jobs()[some]]
        runs, count = [job.peers[name].run for job in _jobs()[some]], options.count(512)
        runs[0](1)  # compiles its draws
    else:
        peer, count = getattr(thesis, name), _PLAIN_PEERS[name]
        runs = [partial(peer, n, thesis.population(s, d)) for n, s, d in thesis.CELLS[some]]
        checks = [
            same_law(name, _actual_errors(job), run(count)) for job, run in zip(_jobs(), runs)
        ]
    return _mean_seconds(runs, count, options), sum(checks, Check())


def _against_fastest(case: str, ours: float, options: Options, notes: str = "") -> Row:
    peers = {name: _peer(name, options)[0] for name in _CONTENDERS}
    plain = min(peers["numba_loop"], peers["numpy_batched"])
    notes = "; ".join(filter(None, [notes, f"{plain / ours:.1f} against the faster plain peer"]))
    return against_fastest("thesis grid", case, ours, peers, notes=notes)


def kernels(options: Options) -> Iterator[Row]:
    ours = _kernel_seconds(options)
    for name in filter(options.wants, [*_PLAIN_PEERS, *STEPS]):
        if name != "jax_vmap" or importlib.util.find_spec("jax"):
            seconds, check = _peer(name, options)
            row = Row("thesis grid", "kernels, per replicate", ours, name, seconds, check=check)
            yield row.at_least(500 if name == "statsmodels_loop" else 1)
    if not options.only:
        yield _against_fastest("kernels, against the fastest", ours, options)


def avx2(options: Options) -> Iterator[Row]:
    """Numba fixes its target on import, so this takes another process."""
    if "+avx2" in processor()[1]:
        code = f"import {__name__} as m; print(m._kernel_seconds(m.{options!r}))"
        words, root = [sys.executable, "-c", code], Path(__file__).parent.parent
        ours = float(subprocess.check_output(words, cwd=root, env=os.environ | _AVX2))
        notes = "the peer may use all of the processor"
        yield _against_fastest("kernels, AVX2 only", ours, options, notes)


def _per_extra_replicate(workers: int, options: Options) -> float:
    few, many = options.count(2_000), options.count(2_000 + 80_000 * workers)
    run = partial(timing.fresh_run, "collinearity")
    with timing.on_cores(workers):
        short, long = (min(run(n, "--workers", workers) for _ in range(3)) for n in (few, many))
    return max(long - short, 1e-3) / (len(thesis.CELLS) * (many - few))


def whole_command(options: Options) -> Iterator[Row]:
    one, notes = _per_extra_replicate(1, options), "driver, Dask and store on the same core"
    yield _against_fastest("whole command, per extra replicate", one, options, notes)
    if (os.cpu_count() or 1) > 1:
        two, case = _per_extra_replicate(2, options), "two workers, per extra replicate"
        yield Row("thesis grid", case, two, "one worker", one).at_least(1.8)
