"""Fork a Dask worker for each core, and replace those that die.

The parent imports once, so the workers start together and share the libraries' memory. Dask's
nannies would import everything again for each, which is slow on a shared file system.
"""

import asyncio
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import dask
from distributed import Worker

import discrimlab.pipeline.task  # noqa: F401
from discrimlab.cluster.local import DASK_SETTINGS
from discrimlab.pipeline.memory import is_out_of_memory, out_of_memory_message
from discrimlab.pipeline.streams import forgiving_streams

_MOST_FAILED_STARTS = 3
_FAILED_TO_START = 3


def prepare() -> None:
    """Do once what every worker would have to."""
    dask.config.set(DASK_SETTINGS)
    gc.freeze()  # or collections would copy the pages that the workers share


def serve(address: str, joined: Callable[[], None] = lambda: None, **options: Any) -> None:
    """Be a Dask worker with these options, until it closes."""

    async def work() -> None:
        worker = await Worker(
            address,
            nthreads=1,
            memory_limit=0,
            dashboard=False,
            dashboard_address="127.0.0.1:0",
            **options,
        )
        joined()
        await worker.finished()

    # asyncio.run would wait for the task that is running.
    asyncio.new_event_loop().run_until_complete(work())


class Brood:
    """Processes that each call `work` with their index.

    `is_needed` says whether to replace one that has ended with this status.
    """

    def __init__(self, work: Callable[[int], None], is_needed: Callable[[int], bool]) -> None:
        self._work, self._is_needed = work, is_needed
        self._indexes: dict[int, int] = {}

    def run(self, count: int, on_sigterm: Callable[[], None] = lambda: None) -> bool:
        """Until none is left. Returns False if they keep failing to start."""

        def terminate(*_: Any) -> None:
            self._end()
            on_sigterm()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

        signal.signal(signal.SIGTERM, terminate)
        try:
            for index in range(count):
                self._start(index)
            return self._replace_the_dead()
        finally:
            self._end()

    def _start(self, index: int) -> None:
        # Until the fork is noted on one side and the handler dropped on the other.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        if not (pid := os.fork()):
            self._be_worker(index)
        self._indexes[pid] = index
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def _be_worker(self, index: int) -> NoReturn:
        status = 0
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
            with forgiving_streams(OSError):  # a user's rule may print
                self._work(index)
        except Exception as error:
            if self._is_needed(_FAILED_TO_START):
                status = _FAILED_TO_START
                if is_out_of_memory(error):
                    print(f"A worker is {out_of_memory_message(error)}.", file=sys.stderr)
                else:
                    traceback.print_exc()
        finally:
            os._exit(status)

    def _replace_the_dead(self) -> bool:
        failed_starts = 0
        while self._indexes:
            pid, ending = os.wait()
            if (index := self._indexes.pop(pid, None)) is None:  # left by a job's setup lines
                continue
            status = os.waitstatus_to_exitcode(ending)
            failed_starts = failed_starts + 1 if status == _FAILED_TO_START else 0
            if failed_starts == _MOST_FAILED_STARTS:
                return False
            if self._is_needed(status):
                self._start(index)
        return True

    def _end(self) -> None:
        for pid in self._indexes:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in self._indexes:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
