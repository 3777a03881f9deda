"""Run programs on a GPU: one thread per replicate, and one launch per step.

Memory is laid out as (group, item, replicate of the group), with a warp's 32 replicates in a group,
so that a warp reads or writes each item in one piece.
"""

import importlib.util
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import Batch, cpu_device
from discrimlab.kernels.engine.program import (
    Buffer,
    Floats,
    HostCall,
    Launch,
    Program,
    Storage,
    actions,
    unrolled,
)

WARP = 32
_BUSY_THREADS = 128  # on each multiprocessor: a warp for each of its four schedulers
_LARGEST_BATCH = 1 << 18
_HOST_BYTES = 256 << 20

_chosen = 0


class GpuError(RuntimeError):
    """The GPU or its driver failed."""


@dataclass(frozen=True, eq=False)
class Memory:
    """On the device. It is freed with this object."""

    address: int


class Driver(Protocol):
    """What the launcher needs of a GPU. Uploads and launches are queued, and run in order."""

    name: str
    multiprocessors: int

    def function(self, launch: Launch) -> Any:
        """The compiled kernel, or None if its stack is too large for the GPU."""

    def free_bytes(self) -> int: ...
    def allocate(self, floats: int) -> Memory: ...
    def pinned(self, floats: int) -> Floats:
        """Host memory that the GPU can copy to and from on its own."""

    def upload(self, source: Floats, address: int) -> None: ...
    def launch(self, function: Any, frame: int, count: int, round: int) -> None: ...
    def download(self, address: int, target: Floats) -> None:
        """Copy once all that is queued has run, alongside whatever is queued later."""

    def wait(self) -> None:
        """Until everything that was queued or is being copied is done."""


def gpu_count() -> int:
    """Raises LookupError, saying what is needed, unless this process can use a GPU."""
    if importlib.util.find_spec("numba_cuda") is None:
        raise LookupError('device cuda needs discrimlab[cuda]; in a clone, pip install ".[cuda]"')
    try:
        from discrimlab.kernels.engine import cuda_driver
    except ImportError as error:
        cause = str(error).partition("\n")[0]
        raise LookupError(f'cannot load CUDA ({cause}); reinstall "discrimlab[cuda]"') from None
    return cuda_driver.gpu_count()


def choose_gpu(number: int) -> None:
    """Say which GPU this process uses. The number wraps around those that it can see."""
    global _chosen
    _chosen = number


def cuda_device() -> "Gpu":
    return _cuda_device(_chosen % gpu_count())


@cache
def _cuda_device(number: int) -> "Gpu":
    from discrimlab.kernels.engine.cuda_driver import CudaDriver

    return Gpu(CudaDriver(number))


class Gpu:
    """Loads programs on a driver's GPU. `left_to_cpu` gathers the reasons why any work was not."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.width = driver.multiprocessors * _BUSY_THREADS
        self.left_to_cpu: set[str] = set()

    def load(
        self,
        program: Program,
        exposed: Sequence[Buffer],
        replicates: int,
        tier: Tier = Tier.GENERAL,
    ) -> "GpuBatch | Batch":
        """As `Cpu.load`. A program that the GPU has no room for is loaded on the CPU."""
        functions = {launch: self.driver.function(launch) for launch in program.launches}
        calls = [action for action in actions(program.steps) if isinstance(action, HostCall)]
        if calls:
            self.left_to_cpu.add("methods, measures or populations written in plain Python")
        seen = [*exposed, *(buffer for call in calls for buffer in (*call.inputs, *call.outputs))]
        mirrored = list(dict.fromkeys(buffer.storage for buffer in seen))
        # Half of the free memory stays free for the threads' stacks.
        room = self.driver.free_bytes() // 2 // _group_bytes(program.storages)
        if not room or None in functions.values():
            self.left_to_cpu.add("cells with more predictors or cases than the GPU has room for")
            return cpu_device().load(program, exposed, replicates, tier)
        wanted = -(-min(replicates, _LARGEST_BATCH) // WARP)
        groups = max(min(wanted, room, _HOST_BYTES // _group_bytes(mirrored)), 1)
        return GpuBatch(self.driver, program, functions, mirrored, groups)


def _group_bytes(storages: Sequence[Storage]) -> int:
    return 8 * WARP * max(sum(storage.size for storage in storages), 1)


def _places(sizes: Sequence[int]) -> list[int]:
    """Where each of these starts if they are packed, and where the last ends."""
    return list(itertools.accumulate(sizes, initial=0))


class GpuBatch:
    """A program in a GPU's memory. The `mirrored` storages, which Python uses, have a host copy."""

    def __init__(
        self,
        driver: Driver,
        program: Program,
        functions: dict[Launch, Any],
        mirrored: list[Storage],
        groups: int,
    ) -> None:
        self._driver, self._functions = driver, functions
        self._steps = list(unrolled(program.steps))
        self.capacity = groups * WARP
        in_kernels = all(isinstance(action, Launch) for action in actions(program.steps))
        self.fewest = (
            min(driver.multiprocessors * _BUSY_THREADS, self.capacity) if in_kernels else 1
        )
        self._memory: list[Memory] = []
        self._addresses: dict[Storage, int] = {}
        self._frames = self._place(program.storages)
        mirrored = [storage for storage in mirrored if storage.constant is None]
        places = _places([self.capacity * storage.size for storage in mirrored])
        host = driver.pinned(max(places[-1], 1))
        self.nbytes = host.nbytes
        self._mirrors = {
            storage: host[first:stop].reshape(groups, storage.size, WARP)
            for storage, first, stop in zip(mirrored, places, places[1:])
        }
        self._inputs: set[Storage] = set()
        self._copied: set[Storage] = set()
        # A result is copied as soon as the last launch that sees it is done, while others compute.
        self._last_seen = {
            argument.storage: number
            for number, (action, _) in enumerate(self._steps)
            if isinstance(action, Launch)
            for argument in action.arguments
            if isinstance(argument, Buffer) and argument.storage in self._mirrors
        }

    def _allocate(self, sizes: Sequence[int]) -> list[int]:
        places = _places(sizes)
        self._memory.append(self._driver.allocate(max(places[-1], 1)))
        return [self._memory[-1].address + 8 * place for place in places[:-1]]

    def _upload_all(self, arrays: Sequence[Floats]) -> list[int]:
        addresses = self._allocate([array.size for array in arrays])
        if arrays:
            joined = np.concatenate([array.ravel() for array in arrays])
            self._driver.upload(joined, addresses[0])
            self._driver.wait()
        return addresses

    def _place(self, storages: list[Storage]) -> dict[Launch, int]:
        """Give everything an address on the device, and return those of the launches' frames."""
        varying = [storage for storage in storages if storage.constant is None]
        sizes = [self.capacity * storage.size for storage in varying]
        self._addresses |= zip(varying, self._allocate(sizes))
        constants = {s: np.repeat(s.constant, WARP) for s in storages if s.constant is not None}
        tables = {
            id(argument): argument
            for launch in self._functions
            for argument in launch.arguments
            if isinstance(argument, np.ndarray)
        }
        addresses = self._upload_all([*constants.values(), *tables.values()])
        self._addresses |= zip(constants, addresses)
        table_at = dict(zip(tables, addresses[len(constants) :]))
        frames = [
            np.array(launch.frame(self._locate, lambda t: table_at[id(t)]), np.int64).view(float)
            for launch in self._functions
        ]
        return dict(zip(self._functions, self._upload_all(frames)))

    def _locate(self, buffer: Buffer) -> tuple[int, int]:
        storage = buffer.storage
        between_groups = 8 * WARP * storage.size if storage.constant is None else 0
        return self._addresses[storage] + 8 * WARP * buffer.offset, between_groups

    def _copy_back(self, storage: Storage, count: int) -> None:
        if storage not in self._copied:
            self._copied.add(storage)
            mirror = self._mirrors[storage][: -(-count // WARP)]
            self._driver.download(self._addresses[storage], mirror)

    def _lanes(self, buffer: Buffer, count: int) -> Floats:
        """The host's copy of the buffer as (group, replicate, item)."""
        items = slice(buffer.offset, buffer.offset + buffer.size)
        return self._mirrors[buffer.storage][: -(-count // WARP), items].swapaxes(1, 2)

    def write(self, buffer: Buffer, values: ArrayLike) -> None:
        """Set a buffer from an array with replicates first."""
        rows, storage = np.reshape(values, (-1, buffer.size)), buffer.storage
        if buffer.size < storage.size:  # the rest of the storage goes back as it was
            self._copy_back(storage, len(rows))
        self._driver.wait()
        lanes = self._lanes(buffer, len(rows))
        whole, rest = divmod(len(rows), WARP)
        lanes[:whole] = rows[: len(rows) - rest].reshape(whole, WARP, buffer.size)
        lanes[whole:, :rest] = rows[len(rows) - rest :]
        self._driver.upload(self._mirrors[storage][: len(lanes)], self._addresses[storage])
        self._inputs.add(storage)

    def run(self, count: int) -> None:
        """Run every step on the first `count` replicates."""
        finished: dict[int, list[Storage]] = {}
        for storage, number in self._last_seen.items():
            if storage not in self._inputs:
                finished.setdefault(number, []).append(storage)
        self._copied.clear()
        for number, (action, round) in enumerate(self._steps):
            if isinstance(action, Launch):
                function, frame = self._functions[action], self._frames[action]
                self._driver.launch(function, frame, count, round)
                for storage in finished.get(number, ()):
                    self._copy_back(storage, count)
            else:
                self._run_host(action, count)
                # What later launches may change has to be copied again.
                self._copied -= {s for s, last in self._last_seen.items() if last > number}
        self._driver.wait()

    def _run_host(self, call: HostCall, count: int) -> None:
        results = call.function(*(self.read(buffer, count) for buffer in call.inputs))
        for buffer, values in zip(call.outputs, results, strict=True):
            self.write(buffer, values)

    def read(self, buffer: Buffer, count: int) -> Floats:
        """A copy of the buffer, with replicates first."""
        if (constant := buffer.storage.constant) is not None:
            row = constant[buffer.offset : buffer.offset + buffer.size]
            return np.tile(row, (count, 1)).reshape(count, *buffer.shape)
        self._copy_back(buffer.storage, count)
        self._driver.wait()
        return self._lanes(buffer, count).copy().reshape(-1, *buffer.shape)[:count]
