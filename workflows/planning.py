"""`discrimlab.plan`."""

import math
from pathlib import Path

import psutil

from discrimlab.cluster.driver import WORTH_A_CLUSTER
from discrimlab.cluster.placement import given_cores
from discrimlab.pipeline.durations import show_seconds
from discrimlab.pipeline.forecast import Forecast, forecast
from discrimlab.pipeline.store.space import free_bytes, show_bytes
from discrimlab.pipeline.trial import try_user_code
from discrimlab.workflows.catalogue import StudySource, load_study
from discrimlab.workflows.tables import Entry, Table, render_tables

# Loading the libraries and cached kernels, and printing the closing table.
_SECONDS_TO_START = 2.0


def plan(study: StudySource, *, replicates: int | None = None, seed: int | None = None) -> Forecast:
    """Estimate a run's size, time, memory, disk, failed fits and Monte Carlo error from a pilot.

    Parameters
    ----------
    study, replicates, seed
        As for `run`.

    Returns
    -------
    Forecast
        With `cells`, `fits`, `core_hours`, `memory_bytes`, `disk_bytes` and `files`, and by method
        `failed`, `median_mcse` and `largest_mcse`. The time is for this machine's CPU.
    """
    loaded = load_study(study, replicates=replicates, seed=seed)
    try_user_code(loaded)
    return forecast(loaded, given_cores())


def seconds_on(expected: Forecast, cores: int) -> float:
    """For the whole command, once the kernels are compiled."""
    if cores == 1 or expected.core_seconds <= WORTH_A_CLUSTER:
        return _SECONDS_TO_START + expected.core_seconds
    return 1.5 * _SECONDS_TO_START + expected.core_seconds / cores


def _memory(expected: Forecast, cores: int) -> str:
    each, free = expected.memory_bytes, psutil.virtual_memory().available
    text = f"about {show_bytes(each)} for each worker ({show_bytes(free)} free"
    if each > free:
        return f"{text}; that is too little)"
    return f"{text}; use --workers {free // each})" if each * cores > free else f"{text})"


def describe(expected: Forecast, cores: int, folder: Path) -> str:
    fewest, most, free = expected.fewest_replicates, expected.most_replicates, free_bytes(folder)
    disk = f"{show_bytes(expected.disk_bytes)} in {expected.files:,} files"
    if free is not None:
        verdict = "; that is too little" if free < expected.disk_bytes else ""
        disk += f" ({show_bytes(free)} free{verdict})"
    hours = expected.core_hours
    lines = {
        "cells": f"{expected.cells:,}",
        "replicates": f"{fewest:,}{f' to {most:,}' * (most > fewest)} per cell",
        "fits": f"{expected.fits:,}",
        "core-hours": f"{hours:{',.0f' if hours >= 100 else '.2g'}} "
        f"({show_seconds(expected.core_seconds)} on one core)",
        "time here": f"about {show_seconds(seconds_on(expected, cores))} on {cores} "
        f"core{'s' * (cores > 1)}, start-up included",
        "memory": _memory(expected, cores),
        "disk": disk,
    }
    head = "\n".join(f"{name:12}{text}" for name, text in lines.items())
    return f"{head}\n\n{render_tables([_by_method(expected)])}"


def _by_method(expected: Forecast) -> Table:
    def error(value: float) -> Entry:
        return Entry("-" if math.isnan(value) else f"{value:.1e}", number=True, flush=True)

    rows = [
        [
            method,
            Entry(f"{share:.1%}", number=True),
            error(expected.median_mcse[method]),
            error(expected.largest_mcse[method]),
        ]
        for method, share in expected.failed.items()
    ]
    title = "Failed fits to expect"
    if expected.measure:
        title += f", and the Monte Carlo error of a cell's mean {expected.measure}"
    note = (
        f"From a pilot of {expected.pilot_fits:,} fits in {expected.pilot_cells:,} of the cells, "
        "on this machine's CPU."
    )
    header = ["method", "failed", "median error", "largest error"][: 4 if expected.measure else 2]
    return Table(title, header, rows, [note])
