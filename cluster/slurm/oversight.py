"""See and end a run's jobs from outside its driver."""

from pathlib import Path
from typing import NamedTuple

from discrimlab.cluster.slurm import control, logs
from discrimlab.cluster.slurm.folder import JobFolder, Role
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.store.guards import refuse_links
from discrimlab.pipeline.store.manifest import read_manifest

_LOGS_READ = 50


class JobStatus(NamedTuple):
    id: str
    role: Role
    state: str
    elapsed: str
    node: str
    reason: str


class JobsStatus(NamedTuple):
    jobs: list[JobStatus]
    """Those that are queued or running."""
    last_error: str | None = None
    queue_error: str | None = None
    """Why SLURM could not be asked. `jobs` then says nothing."""


def jobs_status(run: Path) -> JobsStatus:
    folder = JobFolder.of(run)
    if not folder.has_had_jobs:
        return JobsStatus([])
    try:
        listed = control.list_jobs(folder.names) if control.is_installed() else []
    except control.SlurmError as error:
        return JobsStatus([], _last_error(folder, None), str(error))
    jobs = [_status(folder, job) for job in listed if not job.ended]
    states = {job.id: job.state for job in listed} if control.is_installed() else None
    return JobsStatus(jobs, _last_error(folder, states))


def _status(folder: JobFolder, job: control.QueuedJob) -> JobStatus:
    role: Role = "driver" if job.name == folder.name("driver") else "worker"
    reason = "" if job.reason == "None" else job.reason
    return JobStatus(job.id, role, job.state.lower(), job.elapsed, job.node, reason)


def _last_error(folder: JobFolder, states: dict[str, str] | None) -> str | None:
    """The driver's, which sums up its workers', or else the newest worker's."""
    newest_first = list(folder.recorded().items())[::-1]
    recorded = sorted(newest_first, key=lambda pair: pair[1] != "driver")
    for job, role in recorded[:_LOGS_READ]:
        state = states and states.get(job)
        # SLURM forgets a job after some minutes. A driver that left no log has then still failed.
        vanished = role == "driver" and states is not None and job not in states
        failed = state in ("FAILED", "OUT_OF_MEMORY")
        log = folder.log(role, job)
        if failed or logs.shows_error(log) or (vanished and not log.exists()):
            return f"{role} job {job} failed. {logs.account_of(folder, role, job)}"
    return None


def cancel(run: Path) -> set[str]:
    """End the run's jobs, and return their ids. An attached driver then stops by itself."""
    folder = JobFolder.of(run)
    if run.exists():  # the jobs of a run that has been deleted can still be cancelled
        read_manifest(run)
        if not folder.has_had_jobs:
            return set()
    control.require_slurm()
    folder.remove_private()  # first, so that the driver does not replace them
    try:
        cancelled = control.end_jobs(folder.names)
    except control.SlurmError as error:
        raise RunError(f"the jobs could not be cancelled ({error}); try again") from None
    if not cancelled and not run.exists():
        raise InputError(f"{run} is not a run; give the folder that `run` or `submit` wrote")
    if cancelled and folder.has_had_jobs:
        refuse_links(run)
        folder.forget_jobs()
    return cancelled
