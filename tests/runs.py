"""Help for the tests of the store and the driver."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import discrimlab
from discrimlab.cluster.costs import Costs
from discrimlab.cluster.sweep import Sweep
from discrimlab.pipeline.simulation import Simulation
from discrimlab.pipeline.store import layout, relayout
from discrimlab.pipeline.store.reader import StoredRun
from discrimlab.pipeline.store.status import run_status
from discrimlab.workflows.catalogue import load_study
from tests.studies import small_study

FIRST = small_study(
    replicates=200,
    methods=["ldf", "llr"],
    measures=["actual_error"],
    factors={"distance": [3], "training_size": [30, 50]},
)
# More replicates (with `small_blocks`, a second block), levels, methods and measures.
GROWN = small_study(
    replicates=8300,
    methods=["rlr", "llr", "ldf"],
    measures=["apparent_error", "actual_error"],
    factors={"training_size": [50, 30], "distance": [1, 3]},
)


def seem_slow(setattr, seconds=0.005):
    """Have the driver cut blocks into parts, as if a replicate took this long."""
    setattr(Costs, "per_replicate", lambda *_: seconds)


def small_blocks(setattr):
    setattr(layout, "_LARGEST_BLOCK", 8192)


def keep_layouts(setattr):
    """As when the disk has no room for a copy. Added methods then start a second file."""
    setattr(relayout, "has_room_for_a_copy", lambda *_: False)


def run(study, out, **options):
    return discrimlab.run(study, out, progress=False, **options)


def interrupt(study, out, commits, **options):
    """Run, with a Ctrl-C just after this many commits."""
    original, counted = Sweep._commit, []

    def commit(self, finished):
        original(self, finished)
        counted.append(finished)
        if len(counted) == commits:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sweep, "_commit", commit)
        patch.setattr("discrimlab.cluster.sweep._LONGEST_TASK", 0)  # whatever the machine's speed
        with pytest.raises(KeyboardInterrupt):
            run(study, out, **options)


def contents(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def fits_computed(path):
    """By each invocation."""
    return [each.get("fits") for each in StoredRun(Path(path)).provenance()["invocations"]]


def simulated(source):
    """A study's results by (labels, variable, method), with neither driver nor store."""
    study = load_study(source)
    return [
        (cell.labels, Simulation(cell, study.seed, study.methods, study.measures).run(0, count))
        for cell in study.cells
        for count in [study.replicates]
    ]


def assert_holds(path, expected):
    """The run is complete and sound, and plain xarray reads exactly the `simulated` values."""
    assert run_status(Path(path), verify=True).facts["complete"]
    assert not {"parts", "run.lock", "run.staging", "run.swap"} & {
        x.name for x in Path(path).iterdir()
    }
    plain = xr.open_zarr(Path(path, "results.zarr"), chunks=None).load()
    for results in (plain, discrimlab.open_results(path, chunked=False).load()):
        for labels, columns in expected:
            for (variable, method), values in columns.items():
                stored = results[variable].sel({"method": method, **labels}).values
                assert stored[tuple(map(slice, values.shape))].tobytes() == values.tobytes()
    assert np.count_nonzero(results["status"]) == results.attrs["fits_total"]


def write_toml(path, study):
    def value(x):
        if isinstance(x, dict):
            return "{" + ", ".join(f"{key} = {value(item)}" for key, item in x.items()) + "}"
        return f"[{', '.join(map(value, x))}]" if isinstance(x, list) else json.dumps(x)

    Path(path).write_text("".join(f"{key} = {value(item)}\n" for key, item in study.items()))
    return path


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
