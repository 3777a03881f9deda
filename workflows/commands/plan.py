"""Estimate a study's time, memory, disk, failed fits and Monte Carlo error."""

import json
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

ORDER = 5


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", metavar="STUDY", help="a built-in name or a TOML file")
    add("--replicates", metavar="N", type=int, help="replicates per cell")
    add("--seed", metavar="S", type=int, help="the seed of all random numbers")
    add("--workers", metavar="N", type=int, help="cores to reckon with (default: all usable ones)")
    add("--out", metavar="RUN", type=Path, default=Path("runs"), help="where the run will go")
    add("--json", action="store_true", help="print JSON")


def main(arguments: Namespace) -> None:
    from discrimlab.cluster.placement import Placement, given_cores
    from discrimlab.workflows.planning import describe, plan, seconds_on

    cores = Placement(arguments.workers).workers or given_cores()
    expected = plan(arguments.study, replicates=arguments.replicates, seed=arguments.seed)
    if arguments.json:
        times = {"core_hours": expected.core_hours, "seconds": seconds_on(expected, cores)}
        print(json.dumps(_without_nan(vars(expected) | times | {"cores": cores})))
    else:
        print(describe(expected, cores, arguments.out.expanduser()))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
