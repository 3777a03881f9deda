"""Get machine code from the cache, and compile what it lacks on all cores.

The processes that compile share the work through the cache: each goes through the same list,
and passes over whatever another has locked. Dask's workers on one file system do the same.
"""

import enum
import hashlib
import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from discrimlab.kernels.engine import native
from discrimlab.kernels.engine.cache import Cache, kernel_cache
from discrimlab.kernels.engine.program import ArgumentKind

_MOST_PROCESSES = 8
_BYTECODE_PER_SECOND = 6_000
_SECONDS_TO_LOAD_NUMBA = 1.0
_SECONDS_BETWEEN_LINES = 10


class Tier(enum.IntEnum):
    """How much compiling is spent on a kernel. All tiers give the same bits."""

    QUICK = 0
    """Not optimised, for a few small fits."""
    GENERAL = 1
    """Optimised, for any number of predictors."""
    SPECIAL = 2
    """Optimised for one small number of predictors, and for cases that have no weights."""

    @property
    def slowness(self) -> float:
        """Roughly how long its kernels take, relative to the general ones."""
        return (20.0, 1.0, 0.7)[self]


@dataclass(frozen=True)
class Unit:
    """One native function: a kernel for these kinds of argument, or a function of `runtime`."""

    source: Callable[..., None] | str
    kinds: tuple[ArgumentKind, ...]
    width: int
    interleave: int
    optimise: bool

    @cached_property
    def symbol(self) -> str:
        home = getattr(self.source, "__module__", "") if self.is_ours else id(self.source)
        identity = repr((home, self.kinds, self.width, self.interleave))
        return f"{self._name}_{hashlib.sha256(identity.encode()).hexdigest()[:12]}"

    @property
    def _name(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.__name__

    @property
    def file(self) -> str:
        return f"{self.symbol}.{'optimised' if self.optimise else 'quick'}"

    @property
    def bitcode_file(self) -> str:
        return f"{self.symbol}.bitcode"

    @property
    def is_ours(self) -> bool:
        """The cache knows only this package's sources, so it would miss an edit elsewhere."""
        source = self.source
        return isinstance(source, str) or source.__module__.startswith("discrimlab.kernels.")

    def code(self, cache: Cache, wait: bool = True) -> bytes | None:
        """Its machine code. Without `wait`, None if another process is compiling it."""
        if not self.is_ours:
            return native.machine_code(self._bitcode(), self.optimise)

        def compile() -> bytes:
            # The bitcode is kept too, so that optimising a quick build later needs no Numba.
            bitcode = cache.get(self.bitcode_file, self._bitcode)
            assert bitcode
            return native.machine_code(bitcode, self.optimise)

        return cache.get(self.file, compile, wait)

    def _bitcode(self) -> bytes:
        from discrimlab.kernels.engine import lowering, runtime

        if isinstance(self.source, str):
            return runtime.lower_runtime(self.symbol, self.source, self.width)
        lanes = self.width, self.interleave
        return lowering.lower_kernel(self.symbol, self.source, self.kinds, *lanes)


def _bytecode_size(unit: Unit) -> int:
    """Of the kernel and all that it calls. Compiling takes time in proportion."""
    found: set[Any] = set()
    waiting: list[Any] = [] if isinstance(unit.source, str) else [unit.source]
    while waiting:
        if (kernel := waiting.pop()) not in found:
            found.add(kernel)
            called = map(kernel.__globals__.get, kernel.__code__.co_names)
            waiting += [each for each in called if getattr(each, "is_kernel", False) is True]
    return sum(len(kernel.__code__.co_code) for kernel in found)


def _missing(units: Iterable[Unit]) -> list[Unit]:
    cache = kernel_cache()
    return [unit for unit in dict.fromkeys(units) if unit.is_ours and not cache.has(unit.file)]


def seconds_to_compile(units: Iterable[Unit]) -> float:
    def seconds(unit: Unit) -> float:
        lowering = 0 if kernel_cache().has(unit.bitcode_file) else 0.7
        return _bytecode_size(unit) * (lowering + (0.3 if unit.optimise else 0.1))

    return sum(map(seconds, _missing(units))) / _BYTECODE_PER_SECOND


def usable_cores() -> int:
    """Those in this process's affinity, where the system has such a thing."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def compile_all(units: Iterable[Unit], cores: int | None) -> None:
    """Put these in the cache, with the help of other processes if there are cores for them."""
    if not (wanted := _missing(units)):
        return
    # A process lowers a callee once for all its kernels. The large float64 kernels share theirs,
    # and so do the float32 ones, so the two kinds stand at opposite ends of the list.
    wanted.sort(key=lambda x: _bytecode_size(x) * (1 if hasattr(x.source, "is_single") else -1))
    cache, worthwhile = kernel_cache(), int(seconds_to_compile(wanted) / _SECONDS_TO_LOAD_NUMBA)
    count = min(cores or usable_cores(), _MOST_PROCESSES, len(wanted), worthwhile)
    orders = [wanted[::-1] if number % 2 else wanted for number in range(1, count)]
    with _helpers(cache, orders), _progress(cache, wanted) as show:
        for wait in (False, True):
            for unit in wanted:
                if not cache.has(unit.file):
                    unit.code(cache, wait)
                    show()


@contextmanager
def _helpers(cache: Cache, orders: Sequence[Sequence[Unit]]) -> Iterator[None]:
    """A process for each list. One that fails or never starts only leaves more for this one."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    start = f"from {__name__} import help_compile; help_compile()"
    with ExitStack() as stack:
        for units in orders:
            with suppress(OSError):
                helper = subprocess.Popen(
                    [sys.executable, "-P", "-c", start],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=environment | {"OPENBLAS_NUM_THREADS": "1"},
                )
                stack.enter_context(helper)
                stack.callback(helper.kill)
                assert helper.stdin
                helper.stdin.write(pickle.dumps((cache, units)))
        yield


def help_compile() -> None:
    cache, units = pickle.load(sys.stdin.buffer)
    for unit in units:
        if not cache.has(unit.file):
            unit.code(cache, wait=False)


@contextmanager
def _progress(cache: Cache, units: Sequence[Unit]) -> Iterator[Callable[[], None]]:
    """A count that is redrawn on a terminal, and elsewhere a line now and then."""
    log, shown = logging.getLogger("discrimlab"), time.monotonic()
    redraws = sys.stderr.isatty() and log.isEnabledFor(logging.WARNING)
    reuse = " Later commands reuse them." if cache.is_lasting else ""
    if len(units) > 1:
        log.warning(f"Compiling {len(units)} kernels for this processor.{reuse}")

    def show() -> None:
        nonlocal shown
        line = f"{sum(cache.has(unit.file) for unit in units)} of {len(units)} are compiled."
        if redraws:
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            log.warning(line)

    try:
        yield show
    finally:
        if redraws:
            print(f"\r{'':40}\r", end="", file=sys.stderr, flush=True)
