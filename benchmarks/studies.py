"""Every built-in measure and study against its batched NumPy and Numba-loop peers."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean
from typing import Any

from benchmarks.checks import Check
from benchmarks.jobs import Job, gaussian, title
from benchmarks.options import Options
from benchmarks.table import Goal, Row, against_fastest
from discrimlab.pipeline.measures import MEASURES
from discrimlab.workflows.catalogue import built_in_studies, load_study

_CELLS_OF_A_STUDY = 6
_METHODS_OF_MEASURE = {
    "standard_errors": ["llr"],
    "tuning": ["bldf"],
    "at_grid_end": [{"use": "penalized", "penalty": "aic"}],
    "local_minima": ["l2e"],
} | {f"{kind}_error": ["ldf", "llr"] for kind in ("leave_one_out", "cross_validated", "bootstrap")}


def _logistic(p: int, n: int) -> dict[str, Any]:
    sizes = {"predictors": p, "training_size": n}
    return {"kind": "logistic", "collinearity": 0.3, "slopes": "equal", "intercept": -0.5, **sizes}


def _measure_jobs(use: str, p: int, n: int) -> Iterator[tuple[str, Job]]:
    populations = [gaussian(p, n)]
    if MEASURES[use].__module__.endswith("of_population"):
        populations.append(_logistic(p, n))
    for population in populations:
        for method in _METHODS_OF_MEASURE.get(use, ["ldf"]):
            case = f"of {title(method)}, {population['kind']}, p = {p}, n = {n}"
            yield case, Job.of(population, method, use)


def measures(options: Options) -> Iterator[Row]:
    """A measure is timed with the draw and the cheapest fit that it applies to."""
    for p in options.predictors or (5,):
        for n in options.sizes or (20 * p,):
            for use in filter(options.wants, MEASURES):
                for case, job in _measure_jobs(use, p, n):
                    times, check = job.measure(options.patience())
                    yield against_fastest(title(use), case, *times, check=check).at_least(1)


def _spread(cells: Sequence[Any], count: int) -> list[Any]:
    """A stride that shares no factor with the number of cells varies all the factors."""
    stride = next(s for s in range(len(cells) * 3 // 8, 1 << 30) if math.gcd(s, len(cells)) == 1)
    return [cells[i * stride % len(cells)] for i in range(min(count, len(cells)))]


def studies(options: Options) -> Iterator[Row]:
    """The times are means over the cells, so their ratio is that of a whole run."""
    for name in filter(options.wants, built_in_studies()):
        study = load_study(name)
        cells = study.cells if options.thorough else _spread(study.cells, _CELLS_OF_A_STUDY)
        jobs = (Job(cell, study.methods, study.measures) for cell in cells)
        times, checks = zip(*(job.measure(options.patience(2)) for job in jobs))
        peers = {peer: fmean(t.peers[peer] for t in times) for peer in times[0].peers}
        typical, least = geometric_mean(t.ratio for t in times), min(t.ratio for t in times)
        yield against_fastest(
            title(name),
            f"{len(cells)} of {len(study.cells)} cells, per replicate",
            fmean(t.ours for t in times),
            peers,
            goal=Goal("never slower", least >= 1),
            notes=f"by cell: geometric mean {typical:.1f}, least {least:.1f}",
            check=sum(checks, Check()),
        )
