"""Every kernel compiles for a GPU. These tests need the `cuda` extra, but no GPU."""

import ctypes.util
import re

import pytest

from discrimlab.kernels.engine.program import Dimension, Launch
from discrimlab.kernels.formulas import Tape
from discrimlab.kernels.language import kernel, vector
from discrimlab.pipeline.simulation import record_draw
from discrimlab.workflows.catalogue import built_in_studies, load_study
from tests import everything
from tests.studies import small_study

pytest.importorskip("numba_cuda")


@pytest.fixture(scope="module")
def compiler():
    from discrimlab.kernels.engine.cuda_compiler import CudaCompiler

    return CudaCompiler((9, 0))


def launches(cell, methods, measures):
    draw = record_draw(cell, 1)
    for method in methods.values():
        fit = method.fit(draw.sample)
        for measure in measures.values():
            measure.score(draw, method, fit)
    actions = draw.sample.tape.launches
    return [action for action in actions if isinstance(action, Launch)]


def distinct(some):
    """One for each kernel and choice of arguments, whatever the number of predictors."""
    found = {}
    for launch in some:
        kinds = tuple((kind.name, len(kind.shape)) for kind in launch.kinds(Dimension))
        found.setdefault((launch.kernel, kinds), launch)
    return found.values()


def every_launch():
    programs = [rest for _, *rest in everything.combinations()]
    for study in map(load_study, built_in_studies()):
        programs += [
            (cell, study.methods, study.measures)
            for cell in study.cells[:: len(study.cells) // 4 + 1]
        ]
    return distinct(launch for program in programs for launch in launches(*program))


def assert_compiles_to_exact_arithmetic(compiler, launch):
    ptx = compiler.ptx(launch.kernel, launch.kinds(Dimension))
    assert ".visible .entry entry(" in ptx
    # Without a rounding mode, the assembler would be free to fuse. The others are inexact.
    assert not re.findall(r"\b(?:add|sub|mul)\.f(?:32|64)|\.(?:approx|ftz|full)\b", ptx)
    assert compiler.assemble(ptx).startswith(b"\x7fELF")


def test_drawing_fitting_and_scoring_compile(compiler):
    study = load_study(small_study(methods=["llr"], measures=["actual_error"]))
    for launch in distinct(launches(study.cells[0], study.methods, study.measures)):
        assert_compiles_to_exact_arithmetic(compiler, launch)


@pytest.mark.stress
def test_every_kernel_compiles(compiler, subtests):
    for launch in every_launch():
        with subtests.test(launch.kernel.__name__):
            assert_compiles_to_exact_arithmetic(compiler, launch)


@pytest.mark.stress
def test_many_predictors_compile_once_for_all_training_sizes(compiler):
    study = load_study(small_study(population={"kind": "gaussian-groups", "predictors": 20}))
    small, large = (launches(c, study.methods, study.measures) for c in study.cells[:2])
    newton = [launch for launch in small + large if launch.kernel.__name__ == "newton"]
    assert compiler.compile(newton[0]) is compiler.compile(newton[1])


@kernel
def reverse(x):
    spare = vector(len(x))
    for i in range(len(x)):
        spare[i] = x[i]
    for i in range(len(x)):
        x[i] = spare[len(x) - 1 - i]


def test_a_stack_of_any_other_size_is_compiled_for_that_size(compiler):
    short, long = (compiler.compile(Launch(reverse, (Tape().empty(n),))) for n in (3, 70))
    assert short != long


def test_machine_code_is_cached_and_damage_is_repaired(tmp_path, monkeypatch):
    from discrimlab.kernels.engine import cuda_compiler
    from discrimlab.kernels.engine.cache import Cache
    from discrimlab.kernels.engine.cuda_compiler import CudaCompiler

    monkeypatch.setattr(cuda_compiler, "kernel_cache", lambda: Cache(tmp_path))
    tape = Tape()
    tape.empty(3).sum()
    launch = tape.launches[0]
    code = CudaCompiler((8, 0)).compile(launch)
    loading = CudaCompiler((8, 0))
    loading.ptx = None
    assert loading.compile(launch) == code
    (file,) = tmp_path.rglob("*.cubin")
    file.write_bytes(b"")
    assert CudaCompiler((8, 0)).compile(launch).startswith(b"\x7fELF")
    assert file.stat().st_size


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="there is a driver")
def test_without_a_driver_one_line_asks_for_one(command, tmp_path):
    error = command("run", "collinearity", "--device", "cuda", status=2).stderr
    assert "needs an NVIDIA driver" in error
    assert len(error.splitlines()) == 1
    assert not list(tmp_path.iterdir())
