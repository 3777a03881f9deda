"""Take a study to a complete run, on the workers that the user chose."""

import logging
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path

from discrimlab.cluster.backlog import Backlog
from discrimlab.cluster.gpu import check_gpus
from discrimlab.cluster.local import local_workers
from discrimlab.cluster.placement import Placement, given_cores, requested_workers
from discrimlab.cluster.progress import ProgressDisplay
from discrimlab.cluster.sweep import Sweep
from discrimlab.cluster.workers import Workers
from discrimlab.pipeline.recheck import check_unchanged, open_checked
from discrimlab.pipeline.store.writer import RunWriter
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.trial import try_user_code

WORTH_A_CLUSTER = 3.0
"""Less work than this, in seconds, is done before a cluster could have started and helped."""


def drive(
    study: Study,
    path: Path,
    placement: Placement,
    recompute: Collection[str] = (),
    show_progress: bool = True,
    study_file: Path | None = None,
) -> None:
    with open_checked(path, study, recompute) as run:
        if backlog := Backlog(run):
            try_user_code(study)
            _compute(run, backlog, placement, show_progress, study_file)
            check_unchanged(run)
        else:
            run.begin(study_file)


def _compute(
    run: RunWriter,
    backlog: Backlog,
    placement: Placement,
    show_progress: bool,
    study_file: Path | None,
) -> None:
    cores = given_cores()
    with ExitStack() as stack:
        # Workers that are sure to be needed start while the pilot compiles.
        chosen = requested_workers(placement, run.path)
        if not chosen and cores > 1 and backlog.seconds_left > WORTH_A_CLUSTER:
            chosen = local_workers(cores)
        workers = chosen and stack.enter_context(chosen)
        run.begin(study_file, device=placement.device, workers=placement.describe())
        backlog.costs.run_pilot(run.study, min(placement.workers or cores, cores))
        done_before = run.progress().total - backlog.fits_left
        display = stack.enter_context(closing(ProgressDisplay(done_before, show_progress)))
        sweep = Sweep(run, backlog, placement.device, display)
        if workers and placement.device == "cuda":
            verdict = check_gpus(run.study, workers, lambda: sweep.tend(workers))
            display.clear()
            logging.getLogger("discrimlab").warning(verdict)
        if not workers:
            sweep.run(Workers(), lambda: cores > 1 and backlog.seconds_left > WORTH_A_CLUSTER)
        if backlog:
            sweep.run(workers or stack.enter_context(local_workers(cores)))
        sweep.teller.sum_up()
