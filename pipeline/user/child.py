"""The processes in which users' code runs.

The keeper runs none of it, so it always notices when its parent has gone. It forks the child that
does, and ends that child's process group when asked to or when it is orphaned. A new child costs
only a fork.
"""

import os
import pickle
import random
import signal
import socket
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from discrimlab.kernels.status import ERROR, OK
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.notices import Notice, Notices, output_is_kept
from discrimlab.pipeline.streams import ForgivingStream
from discrimlab.pipeline.user import blame
from discrimlab.pipeline.user.code import files_loaded
from discrimlab.pipeline.user.fingerprints import is_in_a_package, is_installed
from discrimlab.pipeline.user.jobs import Job, NoFit

REPORT_SECONDS = 0.05
_MOST_OPENED = 10_000
_opened: set[str] = set()


@dataclass
class Report:
    """The results for the next rows of a request."""

    values: NDArray[np.float64]
    status: NDArray[np.int8]
    notices: Notices = field(default_factory=Notices)


@dataclass(frozen=True)
class Care:
    """Precautions that would slow down a quick function, so they are taken once they are needed."""

    report_each: bool = False
    """So that a crash or a hang can be pinned on one row."""
    seed_globals: bool = False
    """For code that draws from `np.random` or `random` itself."""


def keep(control_descriptor: int) -> None:
    """The keeper's life: it is sent a socket to start a child on, and a byte to stop it."""
    control = socket.socket(fileno=control_descriptor)
    with suppress(OSError):
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            if (child := os.fork()) == 0:
                control.close()
                _serve(socket.socket(fileno=descriptors[0]))
            try:
                with suppress(OSError):  # the child does this too, and either may be first
                    os.setpgid(child, child)
                os.close(descriptors[0])
                control.recv(1)
            finally:
                for kill in (os.killpg, os.kill):
                    with suppress(OSError):
                        kill(child, signal.SIGKILL)
                code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            control.sendall(code.to_bytes(2, signed=True))


def _serve(channel: socket.socket) -> NoReturn:
    """Each request is a generator function and its arguments. What it yields is sent back."""
    try:
        os.setpgid(0, 0)
        channel.set_inheritable(False)
        if output_is_kept():  # what users' code prints may be cases
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.stdout, sys.stderr = (ForgivingStream(x, OSError) for x in (sys.stdout, sys.stderr))
        sys.addaudithook(_note_opened)
        requests, replies = channel.makefile("rb"), Connection(os.dup(channel.fileno()))
        while True:
            sys.path[:], folder, function, arguments = pickle.load(requests)
            with suppress(OSError):
                os.chdir(folder)
            for reply in function(*arguments):
                replies.send(reply)
    finally:
        os._exit(1)


def answer(function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Yields the function's result, or an InputError that points at the user's line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(*arguments)
    except BaseException as error:
        result = _for_the_parent(error, output_is_kept())
    yield result


def _for_the_parent(error: BaseException, may_be_kept: bool) -> InputError | MemoryError:
    if isinstance(error, MemoryError):
        return MemoryError(blame.at_their_line(error, may_be_kept=True).splitlines()[0])
    return InputError(blame.at_their_line(error, may_be_kept))


def _note_opened(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and len(_opened) < _MOST_OPENED:
        path, _, flags = arguments
        if isinstance(path, str | bytes | os.PathLike) and flags & os.O_ACCMODE == os.O_RDONLY:
            with suppress(OSError):
                if not is_in_a_package(path := os.path.abspath(os.fsdecode(path))):
                    _opened.add(path)


def files_read() -> set[str]:
    """The data files and modules that users' code has read, as far as Python has seen it."""
    own = [
        x for x in list(sys.modules.values()) if isinstance(x, ModuleType) and not is_installed(x)
    ]
    paths = _opened | files_loaded | {vars(module).get("__file__") or "" for module in own}
    return {path for path in paths if os.path.isfile(path) and not path.endswith(".pyc")}


def run_rows(
    job: Job, care: Care, replicates: list[int], inputs: Sequence[NDArray[Any]]
) -> Iterator[Report | Care | InputError | MemoryError | None]:
    """Yields None once the code is loaded, and then reports, or else the care that it needs."""
    try:
        with warnings.catch_warnings(action="ignore"), job.started() as work:
            yield None
            yield from _Rows(job, care, replicates).run(work, inputs)
    except GeneratorExit:
        raise
    except BaseException as error:
        yield _for_the_parent(error, may_be_kept=True)


def _global_randomness() -> Any:
    state: Any = np.random.get_state(legacy=False)
    return state["state"]["key"].tobytes(), state["state"]["pos"], state["gauss"], random.getstate()


class _Rows:
    def __init__(self, job: Job, care: Care, replicates: list[int]) -> None:
        self._job, self._care, self._replicates = job, care, replicates
        self._notices = Notices()

    def run(self, work: Callable[..., Any], inputs: Sequence[Any]) -> Iterator[Report | Care]:
        count, care, clock = len(self._replicates), self._care, time.monotonic
        values, status = np.full((count, self._job.width), np.nan), np.full(count, OK, np.int8)
        interval = 0.0 if care.report_each else REPORT_SECONDS
        warnings.simplefilter("always")
        warnings.showwarning = self._note_warning
        untouched = None if care.seed_globals else _global_randomness()
        first, due = 0, clock() + interval
        for i, row in enumerate(zip(self._replicates, *inputs)):
            if care.seed_globals:
                self._seed_globals(row[0])
            try:
                result = work(*row)
                values[i, : len(result)] = result
            except NoFit as outcome:
                status[i] = outcome.status
            except MemoryError:  # a fault of the machine, which must not count against the method
                raise
            except BaseException as error:
                status[i] = ERROR
                self._note_error(error, row[0])
            if clock() >= due or i + 1 == count:
                if untouched is not None and untouched != _global_randomness():
                    yield Care(care.report_each, seed_globals=True)
                    return
                yield Report(values[first : i + 1], status[first : i + 1], self._notices)
                first, due, self._notices = i + 1, clock() + interval, Notices()

    def _seed_globals(self, replicate: int) -> None:
        words = [*self._job.stream, replicate, self._job.phase]
        np.random.seed(words)
        random.seed(sum(word << (32 * i) for i, word in enumerate(words)))

    def _note_error(self, error: BaseException, replicate: int) -> None:
        key = blame.kind_and_place(error)
        is_known = key in self._notices.by_key
        self._note(key, Notice("") if is_known else blame.notice_of(error, replicate))

    def _note(self, key: str, notice: Notice) -> None:
        self._notices.add(key, notice.without_message() if output_is_kept() else notice)

    def _note_warning(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: Any = None,
        line: Any = None,
    ) -> None:
        key = f"{os.path.basename(filename)}, line {lineno}: {category.__name__}"
        said = f": {str(message).strip():.1000}"
        self._note(key, Notice(key + said, message=said))
