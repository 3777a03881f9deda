"""Where a study's kernel time goes: `python -m benchmarks.profile collinearity`."""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.table import header, line
from discrimlab.kernels.engine import runtime
from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import cpu_device, native_width
from discrimlab.kernels.engine.program import unrolled
from discrimlab.pipeline.simulation import Simulation
from discrimlab.workflows.catalogue import load_study

call_entry = intrinsic(runtime.call_entry.define)


@intrinsic
def _ticks(_: Any) -> Any:
    def lower(context: Any, builder: Any, *_: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [])
        clock = cgutils.get_or_insert_function(builder.module, kind, "llvm.readcyclecounter")
        return builder.call(clock, [])

    return numba.int64(), lower


@numba.njit
def _ticks_by_step(steps: np.ndarray, groups: int) -> np.ndarray:
    ticks = np.zeros(len(steps))
    for group in range(groups):
        for i in range(len(steps)):
            before = _ticks()
            call_entry(steps[i, 0], steps[i, 1], group, steps[i, 2])
            ticks[i] += _ticks() - before
    return ticks


def ticks_by_kernel(simulations: Iterable[Simulation], groups: int = 32) -> Counter[str]:
    """Of the processor's clock, per replicate. Reading it adds a few dozen to each launch."""
    totals = Counter[str]()
    for simulation in simulations:
        batch, device = simulation.batch, cpu_device()
        groups = min(groups, batch.capacity // native_width())
        simulation._run_batch(0, count := groups * native_width())
        steps = list(
            unrolled([x for x in simulation.program.steps if not getattr(x, "needed", None)])
        )
        entries = {x: device.entry(x, simulation.tier) for x in simulation.program.launches}
        table = np.array([(entries[x], batch._frames[x].ctypes.data, round) for x, round in steps])
        ticks = np.min([_ticks_by_step(table, groups) for _ in range(3)], axis=0)
        for (launch, _), spent in zip(steps, ticks):
            module = launch.kernel.__module__.rpartition(".")[2]
            totals[f"{module}.{launch.kernel.__name__.lstrip('_')}"] += spent / count
    return totals


if __name__ == "__main__":
    study = load_study(sys.argv[1])
    totals = ticks_by_kernel(
        Simulation(cell, study.seed, study.methods, study.measures, tier=Tier.SPECIAL)
        for cell in study.cells
    )
    print(header(["Kernel", "Share"]))
    for name, ticks in totals.most_common(14):
        print(line([f"`{name}`", f"{ticks / totals.total():.1%}"]))
