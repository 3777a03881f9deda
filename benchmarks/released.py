"""Whole commands and single replicates, side by side with version 0.1.0 from git."""

import compileall
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import timing
from benchmarks.options import Options
from benchmarks.table import Goal, Row
from discrimlab.kernels.engine.cpu import native_width

_COMMIT = "feb5d4d"
_ROOT = Path(__file__).parent.parent
_FOLDERS = ("src", "kernels", "pipeline", "cluster", "workflows")
_TUNED = ((10, 100), (10, 334), (20, 400), (30, 1000))
_PER_REPLICATE = """
import json, sys, time
from discrimlab.kernels.engine import cpu
from discrimlab.pipeline.simulation import Simulation
from discrimlab.workflows.catalogue import load_study
study, count, times = load_study(json.loads(sys.argv[1])), int(sys.argv[2]), []
as_in_a_long_run = {"tier": cpu.Tier.SPECIAL} if hasattr(cpu, "Tier") else {}
for cell in study.cells:
    simulation, turns = Simulation(cell, 1, study.methods, study.measures, **as_in_a_long_run), []
    for _ in range(6):
        began = time.process_time()
        simulation.run(0, count)
        turns.append(time.process_time() - began)
    times.append(min(turns))
print(sum(times) / len(times) / count)
"""


class _Version:
    """A copy of the source with its bytecode, as pip leaves it, and a kernel cache of its own."""

    def __init__(self, folder: Path) -> None:
        compileall.compile_dir(folder, quiet=2)
        self._folder, self._cache = folder, folder / "cache"
        self._environment = {
            "PYTHONPATH": str(folder / "src"),
            "DISCRIMLAB_CACHE": str(self._cache),
        }

    def command(self, *words: Any, is_first: bool = False) -> float:
        if is_first:
            shutil.rmtree(self._cache, ignore_errors=True)
        return timing.command(*words, environment=self._environment).seconds

    def run(self, *words: Any, is_first: bool = False) -> float:
        shutil.rmtree(self._folder / "run", ignore_errors=True)
        return self.command("run", *words, "--out", self._folder / "run", is_first=is_first)

    def report(self) -> float:
        self.run("collinearity")
        return self.command("report", self._folder / "run")

    def at_other_predictors(self) -> tuple[float, float]:
        """The first and the second short run at 7 predictors and an odd size, after another."""
        study, seconds = self._folder / "study.toml", []
        for p, n in ((5, 60), (7, 77), (7, 77)):
            population = f'{{ kind = "gaussian-groups", predictors = {p}, training_size = {n} }}'
            study.write_text(f'methods = ["ldf", "llr", "firth"]\npopulation = {population}\n')
            seconds.append(self.run(study, "--replicates", 1000))
        return seconds[1], seconds[2]

    def per_replicate(self, study: Any, count: int) -> float:
        words = [sys.executable, "-c", _PER_REPLICATE, json.dumps(study), str(count)]
        environment = os.environ | self._environment
        return float(subprocess.check_output(words, env=environment, stderr=subprocess.DEVNULL))


@contextmanager
def _versions() -> Iterator[tuple[_Version, _Version]]:
    with timing.scratch() as now, timing.scratch() as before:
        for name in _FOLDERS:
            shutil.copytree(_ROOT / name, now / name, symlinks=True)
        archive = subprocess.check_output(["git", "archive", _COMMIT, *_FOLDERS], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", before], input=archive, check=True)
        yield _Version(now), _Version(before)


def _share(case: str, most: float, ours: float, theirs: float, against: str = "0.1.0") -> Row:
    goal = Goal(f"at most {most:g} of its time", ours <= most * theirs)
    return Row("release", case, ours, against, theirs, goal, f"{ours / theirs:.2f} of its time")


def _tuned_study(p: int, n: int) -> dict[str, Any]:
    model = {"collinearity": 0.3, "slopes": "decreasing", "target_auc": 0.75, "prevalence": 0.3}
    return {
        "methods": ["firth", "flac", "penalized"],
        "measures": ["auc", "brier", "calibration_slope"],
        "population": {"kind": "logistic", "predictors": p, "training_size": n, **model},
    }


def against_release(options: Options) -> Iterator[Row]:
    """It needs a clone that has the release's commit."""
    with _versions() as versions, timing.on_cores(2):

        def row(case: str, most: float, call: Callable[[_Version], float], turns: int = 1) -> Row:
            seconds = [[call(version) for version in versions] for _ in range(turns)]
            return _share(case, most, *map(min, zip(*seconds)))

        short = ("collinearity", "--replicates", 100)
        yield row("first run, 100 replicates", 0.4, lambda x: x.run(*short, is_first=True), 2)
        yield row("the same, warm", 0.6, lambda x: x.run(*short), 5)
        if options.tiny:
            return
        yield row("`report` of `collinearity`", 0.4, _Version.report, 2)
        first, warm = versions[0].at_other_predictors()
        yield _share("first run at other predictors", 1.3, first, warm, "a warm one")
        fit = ("fit", _ROOT / "workflows/templates/init/data/patients.csv", "--label", "outcome")
        yield row("first `fit`", 0.2, lambda x: x.command(*fit, is_first=True), 2)
        study = "events-per-variable"
        yield row(f"first `run {study}`", 0.3, lambda x: x.run(study, is_first=True))
        most = 0.5 if native_width() == 8 else 0.33
        for p, n in _TUNED:
            count = max(200_000 // (n * p) // 8 * 8, 16)
            call = partial(_Version.per_replicate, study=_tuned_study(p, n), count=count)
            yield row(f"a replicate with ridge, Firth and FLAC, p = {p}, n = {n:,}", most, call, 2)
        call = partial(_Version.per_replicate, study="collinearity", count=2048)
        yield row("a replicate of the thesis grid", 0.85, call, 2)
