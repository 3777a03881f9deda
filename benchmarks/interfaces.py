"""What a user waits for besides the kernels: start-up, one fit, the summary and the report."""

import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray

import discrimlab
from benchmarks import timing
from benchmarks.checks import same_values
from benchmarks.options import Options
from benchmarks.table import Goal, Row
from discrimlab.workflows.catalogue import built_in_studies
from discrimlab.workflows.planning import seconds_on

_ROWS = (20, 100, 1_000, 10_000, 100_000, 1_000_000)
_PLANNED = {"collinearity": 50_000, "validity": 2_000, "l2e-robustness": 10_000}
_PLAIN_SUMMARY = """
import sys, xarray
results = xarray.open_zarr(sys.argv[1] + "/results.zarr")
for name in ("actual_error", "apparent_error", "squared_error"):
    values = results[name].load()
    for statistic in (values.mean, values.std, values.median, values.count):
        statistic("replicate")
"""


def start_up(options: Options) -> Iterator[Row]:
    def shortest(call: partial) -> float:
        return timing.best(call, options.patience(60), time.perf_counter)

    for case, words in (("100 replicates", ()), ("the same on two workers", ("--workers", 2))):
        yield Row(
            "start-up", case, min(timing.fresh_run("collinearity", 100, *words) for _ in range(3))
        )
    yield Row("start-up", "`--help`", shortest(partial(timing.command, "--help")))


def grown_run(options: Options) -> Iterator[Row]:
    """A pilot of two methods, grown to five and to many more replicates."""
    count = 2_000 if options.tiny else 300_000
    study = {
        "methods": ["ldf", "bldf", "llr", "rlr", "pclr"],
        "measures": ["actual_error", "apparent_error", "squared_error"],
        "population": {"kind": "gaussian-groups", "training_size": 50},
        "factors": {"distance": [1, 2, 3], "collinearity": [0.1, 0.5]},
    }
    run = partial(discrimlab.run, progress=False)
    readers = {
        "`open_results`": lambda path: discrimlab.open_results(path).load(),
        "`xarray.open_zarr`": lambda path: xarray.open_zarr(path / "results.zarr").load(),
    }
    with timing.scratch() as folder:
        run(study | {"methods": ["ldf", "llr"]}, folder / "grown", replicates=777)
        paths = [folder / "grown", folder / "fresh"]
        for path in paths:
            run(study, path, replicates=count)
        for name, read in readers.items():
            turns = [
                [timing.once(partial(read, x), time.perf_counter) for x in paths] for _ in "123"
            ]
            grown, fresh = np.min(turns, axis=0)
            case = f"777 replicates grown to {count:,}"
            yield Row(name, case, grown, "a fresh run", fresh).at_least(0.5)


def one_fit(options: Options) -> Iterator[Row]:
    from benchmarks.peers.usual import llr

    for p in options.predictors or (2, 5, 20):
        for n in options.sizes or [n for n in _ROWS if n >= 4 * p][: 2 if options.tiny else None]:
            rng = np.random.default_rng([n, p])
            y = (np.arange(n) % 3 == 0).astype(float)
            X = rng.standard_normal((n, p)) + y[:, None] / np.sqrt(p)
            ours, theirs = partial(discrimlab.fit, "llr", X, y), partial(llr, X, y)
            with warnings.catch_warnings(action="ignore"):
                check = same_values("llr", ours()["coefficients"][None], theirs()[None])
                ours, theirs = (timing.best(each, options.patience(3)) for each in (ours, theirs))
            case = f"`llr`, p = {p}, n = {n:,}"
            row = Row("`fit`, one data set", case, ours, "statsmodels", theirs, check=check)
            yield row.at_least(1)


def analysis(options: Options) -> Iterator[Row]:
    count = options.count(10_000)
    case = f"collinearity, {count:,} replicates"
    with timing.scratch() as folder:
        run, path = partial(discrimlab.run, "collinearity", progress=False), folder / "run"
        run(folder / "warm", replicates=8)
        ours = timing.once(partial(run, path, replicates=count), time.perf_counter)
        command = timing.fresh_run("collinearity", count)
        yield Row("`discrimlab.run`, once imported", case, ours, "the command", command)
        ours, theirs = timing.command("summary", path), timing.python("-c", _PLAIN_SUMMARY, path)
        yield Row("`summary`", case, ours.seconds, "xarray", theirs.seconds).at_least(1)
        yield Row("`report`", case, timing.command("report", path).seconds)


def planning(options: Options) -> Iterator[Row]:
    """The forecast for the whole command on one core, start-up included."""
    for name in filter(options.wants, built_in_studies() if options.only else _PLANNED):
        count = options.count(_PLANNED.get(name, 5_000))
        with timing.scratch() as folder, timing.on_cores(1):
            expected = discrimlab.plan(name, replicates=count)
            actual = timing.command("run", name, "--out", folder / "run", "--replicates", count)
            sizes = [file.stat().st_size for file in folder.rglob("*") if file.is_file()]
        row = Row("`plan`", f"{name}, {count:,} replicates", seconds_on(expected, 1), "the run")
        row, disk = row._replace(theirs=actual.seconds), sum(sizes) / expected.disk_bytes
        met = 1 / 1.5 <= row.ratio <= 1.5 and 1 / 1.1 <= disk <= 1.1
        notes = f"{sum(sizes) / 1e6:,.0f} MB is {disk:.2f} times the forecast"
        yield row._replace(goal=Goal("within 1.5 on time and 1.1 on disk", met), notes=notes)
