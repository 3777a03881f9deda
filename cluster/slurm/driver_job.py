"""The program of the job that `submit` starts. It clears up even if its imports fail."""

import os
import shutil
import signal
import sys
from pathlib import Path

from discrimlab.cluster.slurm import control
from discrimlab.cluster.slurm.logs import OWN_ERROR
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.memory import is_out_of_memory, out_of_memory_message


def _may_start_again() -> bool:
    """After a signal: whether SLURM has requeued or pre-empted this job, or does not say."""
    fields = "--Format=RestartCnt,PreemptTime"
    try:
        answer = control.call(
            "squeue", "--noheader", f"--jobs={os.environ['SLURM_JOB_ID']}", fields
        )
    except control.SlurmError:
        return True
    return answer.split() != [os.environ.get("SLURM_RESTART_COUNT", "0"), "N/A"]


def main(submission: Path, key: str) -> int | str:
    """Returns the exit status, or an error's message."""
    is_needed_again = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from discrimlab.cluster.slurm.detached import drive_submission

        is_needed_again = drive_submission(submission, key)
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        is_needed_again = _may_start_again()
        print("Interrupted. Finished work is kept.", file=sys.stderr)
        return 130
    except Exception as error:
        if is_out_of_memory(error):
            return f"{OWN_ERROR}{out_of_memory_message(error)}"
        if not isinstance(error, InputError | RunError | OSError):
            raise
        return f"{OWN_ERROR}{error}"
    finally:
        if not is_needed_again:
            shutil.rmtree(submission.parent, ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.stdin.read().strip()))
