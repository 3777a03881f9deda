"""Share independent jobs with forks of this process. Threads cannot draw side by side."""

import os
import pickle
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")
_MOST_FORKS = 7


def _spare_cores() -> int:
    """None on macOS, whose system libraries do not survive a fork."""
    return len(os.sched_getaffinity(0)) - 1 if sys.platform == "linux" else 0


def _claimed(folder: Path, count: int) -> Iterator[int]:
    """The numbers of the jobs that no other process has begun."""
    for number in range(count):
        with suppress(FileExistsError):
            (folder / f"{number}.begun").touch(exist_ok=False)
            yield number


def _work_and_exit(jobs: Sequence[Callable[[], object]], folder: Path) -> None:
    try:
        for number in _claimed(folder, len(jobs)):
            (folder / f"{number}.partial").write_bytes(pickle.dumps(jobs[number]()))
            (folder / f"{number}.partial").rename(folder / str(number))
    finally:
        os._exit(0)


@contextmanager
def begun(jobs: Sequence[Callable[[], _Result]]) -> Iterator[Callable[[], list[_Result]]]:
    """Start the jobs on the spare cores. Yields a function that helps, and returns all results.

    A job that fails in a fork is done again in this process, so that its error is raised here.
    """
    forks: list[int] = []

    def reap() -> None:
        with suppress(ChildProcessError):  # the program may ignore SIGCHLD
            os.waitpid(forks[-1], 0)
        forks.pop()

    def finish() -> list[_Result]:
        done = {number: jobs[number]() for number in _claimed(folder, len(jobs))}
        while forks:
            reap()
        for number in set(range(len(jobs))) - set(done):
            path = folder / str(number)
            done[number] = pickle.loads(path.read_bytes()) if path.exists() else jobs[number]()
        return [done[number] for number in range(len(jobs))]

    with tempfile.TemporaryDirectory(prefix="discrimlab-") as name:
        folder = Path(name)
        try:
            with suppress(OSError), warnings.catch_warnings():
                # Python warns if there are other threads. No job takes a lock that they may hold.
                warnings.simplefilter("ignore", DeprecationWarning)
                for _ in range(min(_spare_cores(), _MOST_FORKS, len(jobs) - 1)):
                    if not (fork := os.fork()):
                        _work_and_exit(jobs, folder)
                    forks.append(fork)
            yield finish
        finally:
            while forks:
                with suppress(ProcessLookupError):
                    os.kill(forks[-1], signal.SIGKILL)
                reap()
