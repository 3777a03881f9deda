"""What keeps a user's wait short, checked by what is compiled and imported and not by the clock."""

import subprocess
import sys

import numpy as np
import pytest

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import Cpu, native_width
from discrimlab.pipeline.measures import MEASURES
from discrimlab.pipeline.simulation import Simulation
from tests import everything
from tests.cells import cell_of
from tests.runs import FIRST, write_toml


def results_at(tier, cell, methods, measures):
    device = Cpu(native_width(), best=tier)  # or a better build in the cache would be taken
    return Simulation(cell, 1, methods, measures, device=device, tier=tier).run(0, 12)


@pytest.mark.parametrize(
    "tier", [Tier.QUICK, Tier.SPECIAL, pytest.param(None, marks=pytest.mark.stress)]
)
def test_every_tier_gives_the_same_bits(tier):
    methods = everything.methods()
    if tier == Tier.SPECIAL:  # specialising all of them is left to the slow case
        methods = {name: methods[name] for name in ("ldf{}", "rlr{}", "firth{}", "penalized{}")}
    cell = cell_of("gaussian-groups", predictors=5, training_size=31, degrees_of_freedom=3)
    measures = {use: MEASURES[use]() for use in ("coefficients", "cross_validated_error")}
    expected = results_at(Tier.GENERAL, cell, methods, measures)
    found = results_at(Tier.SPECIAL if tier is None else tier, cell, methods, measures)
    for column, values in expected.items():
        np.testing.assert_array_equal(found[column], values, str(column))


def kernels_needed(tier, **shape):
    methods = {name: x for name, x in everything.methods().items() if x.use != "grl"}
    measures = {use: MEASURES[use]() for use in ("actual_error", "cross_validated_error")}
    program = Simulation(cell_of("gaussian-groups", **shape), 1, methods, measures).program
    device = Cpu(native_width(), best=tier)
    return {device._unit(launch, tier) for launch in program.launches}


def test_another_shape_needs_no_new_kernels():
    general = kernels_needed(Tier.GENERAL, predictors=5, training_size=60)
    for predictors, size in [(3, 60), (7, 77), (12, 500)]:
        assert kernels_needed(Tier.GENERAL, predictors=predictors, training_size=size) <= general


def test_a_short_warm_run_imports_no_large_library(tmp_path, command):
    study = write_toml(tmp_path / "study.toml", FIRST)
    command("run", study)
    code = "import sys; from discrimlab.workflows.cli import main; main(); print(*sys.modules)"
    words = [sys.executable, "-c", code, "run", study, "--out", tmp_path / "again"]
    imported = set(subprocess.check_output(words, text=True).split())
    assert "llvmlite" in imported
    large = {"numba", "xarray", "pandas", "zarr", "distributed", "scipy.special", "matplotlib"}
    assert not imported & large
