"""Run users' code in a child process, so that a hang or a crash costs only the fit it was in."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.status import ERROR, OK, TIMEOUT
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.notices import Notice, Reporter
from discrimlab.pipeline.user import child
from discrimlab.pipeline.user.child import Care, Report
from discrimlab.pipeline.user.code import forget_imports
from discrimlab.pipeline.user.jobs import Job

_Answer = TypeVar("_Answer")

# Importing from a busy shared file system can take minutes.
_LOADING_SECONDS = 300.0
_POLL_SECONDS = 0.25
_THREAD_COUNTS = [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "BLIS", "NUMBA")]
_THREAD_COUNTS += ["VECLIB_MAXIMUM_THREADS"]
_local = threading.local()


class _Lost(Exception):
    """The child ended, or had to be ended."""

    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = status, text


def _end_keeper(control: socket.socket, keeper: subprocess.Popen[bytes], owner: int) -> None:
    control.close()
    if os.getpid() == owner:
        # It can stay only while a fork of this process holds a copy of the socket.
        with suppress(subprocess.TimeoutExpired):
            keeper.wait(5)


class _Child:
    """This thread's child. It is started when needed, and again after it is lost."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        self.care: dict[str, Care] = {}
        self._replies: Connection | None = None
        self._control, theirs = socket.socketpair()
        with theirs:
            start = f"from {child.__name__} import keep; keep({theirs.fileno()})"
            environment = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            self.keeper = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", start],
                stdin=subprocess.DEVNULL,
                stdout=2,  # a stray print must not end up in a table
                pass_fds=[theirs.fileno()],
                env=os.environ | environment | dict.fromkeys(_THREAD_COUNTS, "1"),
                start_new_session=True,  # Ctrl-C is for the parent to answer
            )
        weakref.finalize(self, _end_keeper, self._control, self.keeper, self.owner)

    @contextmanager
    def request(self, function: Callable[..., Iterator[Any]], *arguments: Any) -> Iterator[None]:
        """The block must `receive` every reply. If it raises instead, the child is ended."""
        try:
            if self._replies is not None and self._replies.poll():  # it died while idle
                self.stop()
            self._send((sys.path, os.getcwd(), function, arguments))
            yield
        except BaseException:
            self.stop()
            raise

    def _send(self, request: Any) -> None:
        try:
            if self._replies is None:
                ours, theirs = socket.socketpair()
                with ours, theirs:
                    socket.send_fds(self._control, [b"+"], [theirs.fileno()])
                    ours.setblocking(True)
                    self._replies = Connection(ours.detach())
            # Pickled straight into the socket, the arrays are not copied on the way.
            with open(self._replies.fileno(), "wb", closefd=False) as requests:
                pickle.dump(request, requests, protocol=5)
        except ConnectionError:
            raise RunError("the process for your code did not start or was killed") from None

    def receive(self, seconds: float) -> Any:
        assert self._replies is not None
        waited = 0.0
        while waited < seconds + child.REPORT_SECONDS:
            began = time.monotonic()
            if self._replies.poll(min(_POLL_SECONDS, seconds)):
                try:
                    return self._replies.recv()
                except (EOFError, OSError):
                    raise _Lost(ERROR, f"ended its process ({self.stop()})") from None
            # Time for which the whole job was suspended does not count.
            waited += min(time.monotonic() - began, 2 * _POLL_SECONDS)
        raise _Lost(TIMEOUT, f"was stopped after {seconds:g} s")

    def stop(self) -> str:
        """Returns how the child ended."""
        if self._replies is None:
            return ""
        replies, self._replies = self._replies, None
        with replies, suppress(ConnectionError):
            self._control.sendall(b"-")
            code = int.from_bytes(self._control.recv(2, socket.MSG_WAITALL), signed=True)
            return f"exit status {code}" if code >= 0 else str(signal.strsignal(-code))
        return "killed"


def _child() -> _Child:
    found: _Child | None = getattr(_local, "child", None)
    if found is None or found.owner != os.getpid() or found.keeper.poll() is not None:
        found = _local.child = _Child()
    return found


def forget_loaded_code() -> None:
    """Have modules and data files read anew, as a worker that starts now would read them."""
    forget_imports()
    found: _Child | None = getattr(_local, "child", None)
    if found is not None and found.owner == os.getpid():
        found.stop()


def ask(name: str, function: Callable[..., _Answer], *arguments: Any) -> _Answer:
    """Call a function in the child. Whatever goes wrong there is an InputError."""
    process = _child()
    try:
        with process.request(child.answer, function, *arguments):
            result: _Answer = process.receive(_LOADING_SECONDS)
    except _Lost as lost:
        raise InputError(f"{name} {lost.text} while it was being loaded") from None
    if isinstance(result, InputError | MemoryError):
        raise result
    return result


def run_job(
    job: Job,
    replicates: Floats,
    inputs: Sequence[NDArray[Any]],
    earlier: NDArray[Any],
    report: Reporter,
) -> tuple[Floats, NDArray[np.int8]]:
    """The job's values and status for each row of the inputs whose `earlier` status is OK."""
    status = earlier.ravel().astype(np.int8)
    values = np.full((len(status), job.width), np.nan)
    numbers, process = replicates.ravel().astype(np.int64), _child()
    waiting = np.flatnonzero(status == OK)
    while len(waiting):
        care = process.care.get(job.code.key, Care())
        # After a loss only a few rows are sent, as the next loss would waste the rest.
        rows = waiting[:64] if care.report_each else waiting
        chosen = slice(None) if len(rows) == len(status) else rows
        arguments = (job, care, numbers[chosen].tolist(), [array[chosen] for array in inputs])
        done = 0
        try:
            with process.request(child.run_rows, *arguments):
                for reply in _replies(process, job, len(rows)):
                    some = rows[done : done + len(reply.status)]
                    values[some], status[some], done = reply.values, reply.status, done + len(some)
                    for key, notice in reply.notices.by_key.items():
                        report(key, notice)
        except _Lost as lost:
            process.care[job.code.key] = replace(care, report_each=True)
            if care.report_each or done + 1 == len(rows):
                status[rows[done]] = lost.status
                report(lost.text, _notice(job, lost, int(numbers[rows[done]])))
                done += 1
        waiting = waiting[done:]
    return values, status


def _replies(process: _Child, job: Job, count: int) -> Iterator[Report]:
    try:
        reply = process.receive(_LOADING_SECONDS)
    except _Lost as lost:
        reply = InputError(f"it {lost.text}")
    while count and not isinstance(reply, InputError | MemoryError):
        reply = process.receive(job.timeout)
        if isinstance(reply, Care):
            process.care[job.code.key] = reply
            return
        if isinstance(reply, Report):
            count -= len(reply.status)
            yield reply
    if isinstance(reply, MemoryError):
        raise reply
    if count:
        raise RunError(f"cannot load {job.code.name} on {socket.gethostname()}: {reply}")


def _notice(job: Job, lost: _Lost, replicate: int) -> Notice:
    is_timeout = lost.status == TIMEOUT
    remedy = "; if it needs longer, raise its `timeout`" if is_timeout else ""
    return Notice(
        f"{job.code.name} {lost.text}{remedy}", replicate=replicate, is_timeout=is_timeout
    )
