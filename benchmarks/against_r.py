"""`fit` on a batch against a loop over R's solvers. It needs Rscript, with glmnet and logistf."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import discrimlab
from benchmarks import timing
from benchmarks.checks import same_law, same_values
from benchmarks.jobs import Job, gaussian, title
from benchmarks.options import Options
from benchmarks.table import Row
from discrimlab.pipeline.methods.penalized import Penalized

_SOLVERS = {"llr": "glm.fit", "firth": "logistf", "penalized": "cv.glmnet"}
# Predictors, cases, and the ratio that is aimed at.
_SHAPES = ((5, 100, 100), (10, 200, 100), (20, 1000, 20))
_SCRIPT = Path(__file__).with_name("peers") / "fits.R"


def _in_r(solver: str, X: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    count, n, p = X.shape
    with timing.scratch() as folder:
        grid = np.sort(Penalized().grid)[::-1]
        for name, values in {"X": X.mT, "y": y, "grid": grid}.items():
            values.astype(float).tofile(folder / name)
        words = ["Rscript", _SCRIPT, solver, folder, *map(str, (n, p, count))]
        seconds = subprocess.check_output(words, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        return float(seconds), np.fromfile(folder / "coefficients").reshape(count, p + 1)


def against_r(options: Options) -> Iterator[Row]:
    if not shutil.which("Rscript"):
        print("r: Rscript is not on the PATH", file=sys.stderr)
        return
    for p, n, least in _SHAPES[: 1 if options.tiny else None]:
        for use in filter(options.wants, _SOLVERS):
            job = Job.of(gaussian(p, n), use, "coefficients")
            job.our_seconds(0)  # compiles the kernels that a long study would
            X, y = job.data(count := 24 if options.tiny else 400_000 // (n * p) * 2)
            fit, some = (
                partial(discrimlab.fit, use, X, y),
                slice(48 if use == "penalized" else None),
            )
            theirs, found = _in_r(_SOLVERS[use], X[some], y[some])
            compare = same_law if use == "penalized" else same_values  # R draws other folds
            check = compare(use, fit()["coefficients"][some], found)
            ours, case = timing.best(fit, options.patience(20)) / count, f"p = {p}, n = {n:,}"
            yield Row(title(use), case, ours, _SOLVERS[use], theirs, check=check).at_least(least)
