"""Hand out what a run lacks, a few tasks at a time, and commit what comes back."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from discrimlab.cluster.backlog import Backlog
from discrimlab.cluster.progress import ProgressDisplay
from discrimlab.cluster.telling import Teller
from discrimlab.cluster.workers import Workers
from discrimlab.pipeline.errors import RunError
from discrimlab.pipeline.store.writer import RunWriter
from discrimlab.pipeline.task import Done, Task, run_task

_SHORTEST_TASK, _USUAL_TASK, _LONGEST_TASK = 0.05, 1.0, 15.0
# Tasks lengthen with the run's age, and with the workers that the driver has to keep up with.
_SHARE_AT_RISK = 0.05
_SECONDS_PER_WORKER = 0.02
_OVERRUN = 3
_ATTEMPTS = 3


class Sweep:
    def __init__(
        self, run: RunWriter, backlog: Backlog, device: str, display: ProgressDisplay
    ) -> None:
        self._run, self._backlog, self._device, self._display = run, backlog, device, display
        self.teller = Teller(run, display)
        self._began, self._tended, self._note = time.monotonic(), -math.inf, ""
        self._out: dict[Future[Done], tuple[Task, int]] = {}

    def run(self, workers: Workers, until: Callable[[], bool] = lambda: False) -> None:
        """Until nothing is left, or `until` holds while no task is out."""
        self._tended = -math.inf
        while self._backlog and (self._out or not until()):
            self.tend(workers)
            while len(self._out) < workers.queue_length() and (task := self._next(workers)):
                self._out[workers.submit(run_task, task)] = task, 1
            if self._out:
                self._collect(workers, wait(self._out, 0.1, FIRST_COMPLETED).done)
            else:
                time.sleep(0.1)
        self._show(workers, "")

    def tend(self, workers: Workers) -> None:
        """Look after the workers, if that is due, and show the progress."""
        settled = workers.slots() and time.monotonic() - self._began > 10
        if time.monotonic() - self._tended > (1.0 if settled else 0.1):
            self._run.lock.check()
            self._note = workers.tend(self._backlog.most_jobs, self._backlog.seconds_left)
            self._tended = time.monotonic()
        self._show(workers, self._note)

    def _show(self, workers: Workers, note: str) -> None:
        slots, backlog = min(workers.slots(), self._backlog.most_jobs), self._backlog
        seconds_left = backlog.seconds_left / slots if slots else None
        rate = self._display.update(self._run.fits, backlog.fits_left, seconds_left, note)
        self._run.lock.report(fits_per_second=rate, seconds_left=seconds_left, note=note)

    def _next(self, workers: Workers) -> Task | None:
        age, slots = time.monotonic() - self._began, workers.slots()
        seconds = max(_USUAL_TASK, _SHARE_AT_RISK * age, _SECONDS_PER_WORKER * slots)
        # Tasks shrink towards the end, so that the workers finish together.
        share = self._backlog.seconds_left / (2 * workers.queue_length())
        seconds = max(min(seconds, share, _LONGEST_TASK), _SHORTEST_TASK)
        # A GPU takes as long for a few replicates as for thousands, so parts would ever shrink.
        jobs, checks = self._backlog.take(seconds, in_parts=self._device == "cpu")
        if not (jobs or checks):
            return None
        run, study = self._run, self._run.study
        shared = (study.seed, study.methods, study.measures, run.manifest.fingerprints)
        most_seconds = _OVERRUN * max(seconds, _USUAL_TASK / 2)
        tier = self._backlog.costs.tier(run.core_seconds)
        return Task(*shared, self._device, tier, run.staging, jobs, checks, most_seconds)

    def _collect(self, workers: Workers, futures: set[Future[Done]]) -> None:
        """Commit all that succeeded together, which shares the fsyncs, before raising any error."""
        failed = {future for future in futures if future.cancelled() or future.exception()}
        self._commit([(self._out.pop(future)[0], future.result()) for future in futures - failed])
        for future in failed:
            task, attempts = self._out.pop(future)
            if not workers.was_lost(future):
                future.result()
            workers.tend(self._backlog.most_jobs, self._backlog.seconds_left)
            if attempts == _ATTEMPTS:
                where = f" in cell {task.jobs[0].cell}" if task.jobs else ""
                raise RunError(
                    f"workers keep dying{where}, perhaps for lack of memory; "
                    "finished work is kept, so repeat the command with fewer workers or more memory"
                )
            self._out[workers.submit(run_task, task)] = task, attempts + 1

    def _commit(self, finished: list[tuple[Task, Done]]) -> None:
        outcomes = [outcome for _, done in finished for outcome in done.outcomes]
        self._run.commit_parts([part for outcome in outcomes for part in outcome.parts])
        self._run.commit([outcome.staged for outcome in outcomes if outcome.staged])
        self._run.commit_checks({k: x for _, done in finished for k, x in done.errors.items()})
        for task, done in finished:
            computing = 0.0
            for job, outcome in zip(task.jobs, done.outcomes, strict=True):
                self._backlog.job_committed(job, outcome)
                self._run.fits += sum(gap.fits for gap, _ in outcome.computed)
                computing += sum(seconds for _, seconds in outcome.computed)
            for check in task.checks:
                self._backlog.check_committed(check)
            if task.jobs:
                self._backlog.costs.learn_overhead((done.seconds - computing) / len(task.jobs))
            self._run.core_seconds += done.seconds
            self.teller.hear(done.notices)
