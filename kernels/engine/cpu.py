"""Run programs on the CPU.

One group of lanes passes through all the steps before the next group starts, so its working set
stays in cache and every group reuses the same memory.
"""

import ctypes
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from discrimlab.kernels.engine import compiling, native
from discrimlab.kernels.engine.cache import kernel_cache
from discrimlab.kernels.engine.compiling import Tier, Unit
from discrimlab.kernels.engine.program import (
    Buffer,
    Dimension,
    Fixed,
    Floats,
    HostCall,
    Launch,
    Program,
    Repeat,
    Step,
    Storage,
    actions,
    loops,
    work,
)

_BATCH_BYTES = 8 << 20
_LARGEST_BATCH = 4096
# Kernels keep their matrices on the stack. Beyond this many columns they get a thread with room.
_COLUMNS_ON_ANY_STACK = 32
_STACK_BYTES_PER_ENTRY = 1 << 10
# A call of more `work` than this may last long enough to keep a user waiting after Ctrl-C.
_WORK_WORTH_A_THREAD = 3e7
# The seconds that a unit of `work` takes at the general tier, with a usual number of passes.
_PER_WORK = 5e-9
# Whoever runs a program once is likely to run it, or one like it, a few more times.
_USES = 3
_MOST_NESTED_LOOPS = 16

_addresses: dict[Unit, int] = {}


def _address(unit: Unit) -> int:
    if unit not in _addresses:
        code = unit.code(kernel_cache())
        assert code
        _addresses[unit] = native.load(code, unit.symbol, unit.optimise)
    return _addresses[unit]


def native_width() -> int:
    """Lanes per group: one register with AVX-512 or AVX2, two with NEON."""
    return 8 if "+avx512f" in native.processor()[1] else 4


@cache
def cpu_device(width: int | None = None) -> "Cpu":
    """The CPU at its native width, or at another: 1 runs plain floats."""
    return cpu_device(native_width()) if width is None else Cpu(width)


class Cpu:
    """Compiles and loads programs for `width` lanes.

    A kernel is taken from a higher tier than was asked for, up to `best`, if the cache has it.
    With `interleave`, the entries suit a GPU's memory instead of a `Batch`'s, and can test it.
    """

    def __init__(self, width: int, interleave: int = 0, best: Tier = Tier.SPECIAL) -> None:
        self.width, self._interleave, self._best = width, interleave or width, best
        self._chosen: dict[tuple[Any, ...], Unit] = {}
        self._runtime = {x: Unit(x, (), width, width, True) for x in ("run_steps", "interleave")}

    def load(
        self,
        program: Program,
        exposed: Sequence[Buffer],
        replicates: int,
        tier: Tier = Tier.GENERAL,
    ) -> "Batch":
        """Give the program memory for up to `replicates` at once.

        Only the `exposed` buffers may be written before a run or read after it.
        """
        self.compile([program], tier, cores=1)
        return Batch(self, program, exposed, replicates, tier)

    def compile(self, programs: Iterable[Program], tier: Tier, cores: int | None = None) -> None:
        """Compile all that these programs lack in one go, on this many cores or else on all."""
        compiling.compile_all(self._unloaded(programs, tier), cores)

    def seconds_to_compile(self, programs: Iterable[Program], tier: Tier) -> float:
        """Roughly, on one core."""
        return compiling.seconds_to_compile(self._unloaded(programs, tier))

    def cheapest_tier(self, programs: Sequence[Program], replicates: int, least: Tier) -> Tier:
        """The tier at which compiling these programs and running them takes the least time."""
        seconds = sum(work(x.steps) for x in programs) * -(-replicates // self.width) * _PER_WORK

        def cost(tier: Tier) -> float:
            return self.seconds_to_compile(programs, tier) + _USES * seconds * tier.slowness

        return min((tier for tier in Tier if tier >= least), key=cost)

    def entry(self, launch: Launch, tier: Tier) -> int:
        """The address of the launch's compiled kernel."""
        return _address(self._unit(launch, tier))

    def runtime(self, name: str, arguments: int) -> Callable[..., None]:
        """A function of the module `runtime`. Other threads run while it is being called."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arguments)(_address(self._runtime[name]))

    def _unloaded(self, programs: Iterable[Program], tier: Tier) -> list[Unit]:
        units = [self._unit(launch, tier) for program in programs for launch in program.launches]
        return [unit for unit in (*units, *self._runtime.values()) if unit not in _addresses]

    def _unit(self, launch: Launch, tier: Tier) -> Unit:
        key = launch.kernel, launch.kinds(Fixed), tier
        if key not in self._chosen:
            lanes = self.width, self._interleave
            *better, asked = (
                Unit(
                    launch.kernel,
                    launch.kinds(Fixed if each == Tier.SPECIAL else None),
                    *lanes,
                    optimise=each > Tier.QUICK,
                )
                for each in range(max(self._best, tier), tier - 1, -1)
            )
            self._chosen[key] = next((x for x in better if kernel_cache().has(x.file)), asked)
        return self._chosen[key]


def _aligned(groups: int, size: int, width: int) -> Floats:
    count = groups * size * width
    spare = np.zeros(count + 8)
    first = -spare.ctypes.data % 64 // 8
    return spare[first : first + count].reshape(groups, size, width)


def _bytes(storages: Iterable[Storage]) -> int:
    return 8 * sum(storage.size for storage in storages)


class _Table:
    """Steps that are all native, as the table that `runtime` runs.

    `calls` has the entry and frame of each launch, and the place of each loop's `needed`.
    """

    def __init__(
        self, steps: Sequence[Step], depth: int, calls: dict[Any, tuple[int, int]]
    ) -> None:
        rows: list[tuple[int, ...]] = []

        def add(steps: Sequence[Any], depth: int) -> None:
            for step in steps:
                if not isinstance(step, Repeat):
                    rows.append((*calls[step], 0, depth))
                elif step.count:
                    rows.extend([()] if step.needed else [])
                    first = len(rows)
                    add(step.steps, depth + 1)
                    rows.append((0, first, step.count, depth + 1))
                    if step.needed:
                        rows[first - 1] = (1, *calls[step], len(rows))

        add(steps, depth)
        self.rows: NDArray[np.int64] = np.array(rows, dtype=np.int64)
        self.work = work(steps)


_Stage = _Table | HostCall | tuple[int, list["_Stage"]]
"""The last is a loop that Python must run, as it has a call of Python inside."""


def _is_native(step: Step) -> bool:
    return all(isinstance(action, Launch) for action in actions([step]))


def _stages(steps: Sequence[Any], depth: int, calls: dict[Any, Any]) -> Iterator[_Stage]:
    for is_native, run in itertools.groupby(steps, _is_native):
        if is_native:
            yield _Table(list(run), depth, calls)
            continue
        for step in run:
            is_loop = isinstance(step, Repeat)
            yield (step.count, list(_stages(step.steps, depth + 1, calls))) if is_loop else step


class Batch:
    """A loaded program: write its inputs, `run` it on up to `capacity` replicates, read results."""

    fewest = 1

    def __init__(
        self, device: Cpu, program: Program, exposed: Sequence[Buffer], replicates: int, tier: Tier
    ) -> None:
        self._width = width = device.width
        # Python needs a whole batch at once, and whatever it interrupts has to last until later.
        kept = {buffer.storage for buffer in exposed}
        if not all(map(_is_native, program.steps)):
            kept = set(program.storages)
        kept = {storage for storage in kept if storage.constant is None}
        fitting = _BATCH_BYTES // max(_bytes(kept), 1)
        groups = -(-max(min(replicates, fitting, _LARGEST_BATCH), 1) // width)
        self.capacity = groups * width
        self.nbytes = width * (_bytes(program.storages) + (groups - 1) * _bytes(kept))
        self._memory: dict[Storage, Floats] = {}
        for storage in program.storages:
            self._memory[storage] = _aligned(groups if storage in kept else 1, storage.size, width)
            if storage.constant is not None:
                self._memory[storage][0] = storage.constant[:, None]
        self._borrowed = [storage for storage in program.storages if storage.is_borrowed]
        self._frames = {launch: self._frame(launch) for launch in program.launches}
        calls = {x: (device.entry(x, tier), frame.ctypes.data) for x, frame in self._frames.items()}
        places = {x: self._locate(x.needed) for x in loops(program.steps) if x.needed}
        self._stages = list(_stages(program.steps, 1, {**calls, **places}))
        self._run_steps = device.runtime("run_steps", 4)
        self._interleave = device.runtime("interleave", 5)
        self._columns = max(
            (
                argument.shape[-1]
                for launch in self._frames
                for argument in launch.arguments
                if isinstance(argument, Buffer) and isinstance(argument.shape[-1], Dimension)
            ),
            default=0,
        )
        self._state = np.zeros(2 + _MOST_NESTED_LOOPS, np.int64)
        """Whether to stop, and then the round of the loop at each depth."""
        self._abandoned: threading.Thread | None = None

    def _frame(self, launch: Launch) -> NDArray[np.int64]:
        """The launch owns the tables that this points to."""
        return np.array(launch.frame(self._locate, lambda table: table.ctypes.data), np.int64)

    def _locate(self, buffer: Buffer) -> tuple[int, int]:
        memory = self._memory[buffer.storage]
        address = memory.ctypes.data + 8 * buffer.offset * (
            1 if buffer.storage.is_borrowed else self._width
        )
        return address, memory.strides[0] if len(memory) > 1 else 0

    def _run_stages(self, stages: Sequence[_Stage], depth: int, count: int) -> None:
        for stage in stages:
            if isinstance(stage, _Table):
                self._run_table(stage, -(-count // self._width))
            elif isinstance(stage, HostCall):
                results = stage.function(*(self.read(buffer, count) for buffer in stage.inputs))
                for buffer, values in zip(stage.outputs, results, strict=True):
                    self.write(buffer, values)
            else:
                for round in range(stage[0]):
                    self._state[depth + 1] = round
                    self._run_stages(stage[1], depth + 1, count)
                self._state[depth + 1] = 0

    def _run_table(self, table: _Table, groups: int) -> None:
        def run() -> None:
            rows = table.rows
            self._run_steps(rows.ctypes.data, len(rows), groups, self._state.ctypes.data)

        if self._columns <= _COLUMNS_ON_ANY_STACK and table.work * groups < _WORK_WORTH_A_THREAD:
            run()
            return
        # Python handles a signal only between calls, so a long call is left to another thread.
        thread = threading.Thread(target=run, daemon=True)
        usual = threading.stack_size(_STACK_BYTES_PER_ENTRY * max(self._columns, 64) ** 2)
        try:
            thread.start()
            threading.stack_size(usual)
            thread.join()
        except BaseException:
            threading.stack_size(usual)
            self._state[0], self._abandoned = 1, thread
            raise

    def _recover(self) -> None:
        """After an interruption, wait until the last kernel has let go of the memory."""
        if self._abandoned and self._abandoned.ident:
            self._abandoned.join()
        self._abandoned, self._state[:] = None, 0

    def write(self, buffer: Buffer, values: ArrayLike) -> None:
        """Set a buffer from an array with replicates first."""
        rows = np.ascontiguousarray(values, np.float64).reshape(-1, buffer.size)
        memory = self._memory[buffer.storage]
        if self._abandoned:
            self._recover()
        if buffer.storage.is_borrowed:
            self._borrow(buffer.storage, rows)
            return
        assert len(rows) <= len(memory) * self._width  # the compiled copy checks no bounds
        address, stride = self._locate(buffer)
        self._interleave(rows.ctypes.data, *rows.shape, address, stride // 8)

    def _borrow(self, storage: Storage, rows: Floats) -> None:
        if spare := -len(rows) % self._width:
            rows = np.pad(rows, ((0, spare), (0, 0)), "edge")
        self._memory[storage] = rows.reshape(-1, self._width, storage.size)
        for launch, frame in self._frames.items():
            if any(isinstance(x, Buffer) and x.storage is storage for x in launch.arguments):
                frame[:] = self._frame(launch)

    def run(self, count: int) -> None:
        """Run every step on the first `count` replicates."""
        self._recover()
        self._run_stages(self._stages, 1, count)
        for storage in self._borrowed:  # or the caller's whole array would be kept alive
            self._memory[storage] = np.empty((0, 0, 0))

    def read(self, buffer: Buffer, count: int) -> Floats:
        """A copy of the buffer, with replicates first."""
        groups = -(-count // self._width)
        values = np.empty((groups, self._width, buffer.size))
        stored = self._memory[buffer.storage][:groups, buffer.offset : buffer.offset + buffer.size]
        values[:] = stored.swapaxes(1, 2)  # a constant has one group, which is repeated
        return values.reshape(-1, *buffer.shape)[:count]
