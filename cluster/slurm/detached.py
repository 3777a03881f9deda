"""Submit the driver as a job, and what that job runs."""

import os
import pickle
import shlex
import signal
import sys
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
from cryptography.fernet import Fernet, InvalidToken

from discrimlab.cluster.driver import drive
from discrimlab.cluster.placement import Placement
from discrimlab.cluster.slurm import control
from discrimlab.cluster.slurm.folder import JobFolder, write_private
from discrimlab.cluster.slurm.profile import Profile
from discrimlab.cluster.slurm.scripts import job_script, refuse_second_driver
from discrimlab.pipeline.errors import RunError
from discrimlab.pipeline.recheck import open_checked
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.trial import try_user_code


@dataclass(frozen=True)
class Submission:
    """The study travels whole, with its code and data, so later edits to files do not reach it."""

    study: Study
    profile: Profile
    folder: JobFolder
    device: str


def submit(
    study: Study,
    path: Path,
    profile: Profile,
    device: str,
    recompute: Collection[str] = (),
    study_file: Path | None = None,
) -> str | None:
    """Make or grow the run, and return its driver's job id, or None if it is complete."""
    folder = JobFolder.of(path)
    with open_checked(path, study, recompute) as run:
        refuse_second_driver(folder)  # again, now that no other `submit` can get in between
        if run.progress().complete:
            run.begin(study_file)
            return None
        try_user_code(study)
        run.begin(study_file, workers="submitted to SLURM")
        folder.begin()
        content = cloudpickle.dumps(Submission(study, profile, folder, device))
        # Only the job's script has the key. SLURM deletes that when the job ends, also if the job
        # never starts or is killed, and so cannot remove the file.
        key = Fernet.generate_key()
        write_private(folder.submission, Fernet(key).encrypt(content))
        try:
            job = job_script("driver", profile, folder, folder.submission, key.decode()).submit()
        except control.SlurmError as refusal:
            folder.remove_private()
            raise RunError(f"SLURM refuses the driver's job ({refusal}); try again") from None
        folder.record("driver", job)
    return job


def _read_submission(path: Path, key: str) -> Submission:
    try:
        # Unpickling runs code, so it matters that only the key's holder can have written this.
        return pickle.loads(Fernet(key).decrypt(path.read_bytes()))
    except InvalidToken:
        raise RunError(f"{path} is not what was submitted; submit again") from None
    except FileNotFoundError:
        raise RunError(f"{path} is missing: the run was cancelled or moved; submit again") from None


def _timed_out(folder: JobFolder, job: str) -> bool:
    return any(j.id == job and j.reason == "TimeLimit" for j in control.list_jobs(folder.names))


def drive_submission(path: Path, key: str) -> bool:
    """Returns whether the job has gone back into the queue."""
    from discrimlab.cluster.slurm.own_job import OwnJob, TimeIsUp  # Dask is slow to import

    submission = _read_submission(path, key)
    folder = submission.folder
    own = OwnJob(os.environ["SLURM_JOB_ID"], submission.profile, folder)
    print(f"{time.strftime('%F %T')} driving {folder.run} in job {own.id}", file=sys.stderr)
    try:
        drive(submission.study, folder.run, Placement(own_job=own, device=submission.device))
    except KeyboardInterrupt as interrupt:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # requeueing sends one
        if not (isinstance(interrupt, TimeIsUp) or _timed_out(folder, own.id)):
            raise
        if not own.progressed:
            raise RunError(
                "the job reached its time limit with no work done; raise the profile's walltime"
            ) from None
        print("The time limit is near, so the job goes back into the queue.", file=sys.stderr)
        try:
            control.call("scontrol", "requeue", own.id)
        except control.SlurmError as error:
            raise RunError(f"the job cannot be requeued ({error}); submit again") from None
        return True
    print(f"Complete: discrimlab summary {shlex.quote(str(folder.run))}", file=sys.stderr)
    return False
