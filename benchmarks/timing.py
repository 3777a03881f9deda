"""Time calls, by the processor time that they take, and commands, by the time that passes."""

import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

Clock = Callable[[], float]


def cpu_name() -> str:
    with suppress(OSError, KeyError), open("/proc/cpuinfo") as lines:
        facts = dict(map(str.strip, line.partition(":")[::2]) for line in lines)
        return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
    return platform.processor() or platform.machine()


def once(call: Callable[[], Any], clock: Clock = time.process_time) -> float:
    began = clock()
    call()
    return clock() - began


def best(call: Callable[[], Any], seconds: float, clock: Clock = time.process_time) -> float:
    """The shortest of as many calls as fit in `seconds`, and of at least one."""
    shortest = total = once(call, clock)
    while total < seconds:
        latest = once(call, clock)
        shortest, total = min(shortest, latest), total + latest
    return shortest


def per_replicate(run: Callable[[int], Any], seconds: float, step: int, batch: int) -> float:
    """The time of `run(count)` over a count that is a multiple of `step`. It must be warm.

    `run` works in batches, and each costs something whatever its size. Where a whole batch would
    take too long, that cost is subtracted instead of being spread over it.
    """
    count = step
    least = elapsed = best(partial(run, count), seconds / 20)
    while elapsed < seconds / 3 or (count < batch and elapsed < 3 * least):
        count *= min(max(math.ceil(0.4 * seconds / elapsed), 2 if count > step else 4), 100)
        elapsed = once(partial(run, count))
    if elapsed < seconds:
        elapsed = min(elapsed, best(partial(run, count), seconds - elapsed))
    if count >= batch or elapsed < 2 * least:
        return elapsed / count
    return (elapsed - least) / (count - step)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keep this thread, and the threads and processes that it starts, on so many cores."""
    if not hasattr(os, "sched_setaffinity"):  # only Linux can
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder beside real runs, since the temporary one may be in memory and never sync."""
    Path("runs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir="runs") as folder:
        yield Path(folder).absolute()


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    """Resident in all of its processes together, so pages that they share count more than once."""

    @property
    def memory(self) -> str:
        return f"{self.peak_bytes / 1e6:,.0f} MB"


def _resident_bytes(pid: int) -> int:
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        return sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)])
    return 0


def python(
    *arguments: Any, watch_memory: bool = False, environment: Mapping[str, str] | None = None
) -> Cost:
    """Run Python in a new process. Watching its memory takes a little of a core."""
    with tempfile.TemporaryFile("w+") as errors, ThreadPoolExecutor(1) as waiter:
        began, peak = time.perf_counter(), 0
        words = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(
            words,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env={**os.environ, **(environment or {})},
        )
        ended = waiter.submit(lambda: (process.wait(), time.perf_counter()))
        while watch_memory and not wait([ended], 0.2).done:
            peak = max(peak, _resident_bytes(process.pid))
        status, finished = ended.result()
        if status:
            errors.seek(0)
            raise RuntimeError(f"{' '.join(words)} failed:\n{errors.read()}")
    return Cost(finished - began, peak)


command = partial(python, "-m", "discrimlab")


def fresh_run(study: Any, replicates: int, *options: Any) -> float:
    """The time of `discrimlab run`, into a folder that is then removed."""
    with scratch() as folder:
        words = (study, "--out", folder / "run", "--replicates", replicates, *options)
        return command("run", *words).seconds
