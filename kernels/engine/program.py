"""A program: the kernel launches that take one replicate from random numbers to results.

It is recorded once for a cell and then run for any number of replicates, on any device.
"""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Above this, unrolling gains little, and one general build serves every size.
LARGEST_FIXED_SIZE = 13


class Dimension(int):
    """A size that depends only on the number of predictors. A GPU compiles all of these in."""


class Fixed(Dimension):
    """A `Dimension` that is small enough for the CPU to gain by compiling it in."""


class Round:
    """As a kernel's argument: the count of the innermost `Program.repeat`."""


@dataclass(eq=False)
class Storage:
    """`size` floats for each replicate, or for all of them alike if `constant` is given."""

    size: int
    constant: Floats | None = None
    are_unit_weights: bool = False
    """If so, a kernel's parameter `weights` gives the same bits with None in their place."""
    is_borrowed: bool = False
    """If so, the CPU's kernels read it from the caller's array, which is not copied into lanes."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array of `shape` for each replicate. It gets memory when a device loads the program."""

    storage: Storage
    shape: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> Self:
        """Part of the first axis, sharing memory. An item of a vector is a vector of one."""
        rows, rest = range(self.shape[0])[index], self.shape[1:]
        if isinstance(rows, int):
            return replace(self, shape=rest or (1,), offset=self.offset + rows * math.prod(rest))
        if rows.step != 1:
            raise IndexError("a slice cannot have a step")
        offset = self.offset + rows.start * math.prod(rest)
        return replace(self, shape=(len(rows), *rest), offset=offset)

    def reshape(self, *shape: int) -> Self:
        """The first items under another shape, sharing memory."""
        assert math.prod(shape) <= self.size
        return replace(self, shape=shape)

    def flat(self) -> Self:
        return self.reshape(int(self.size))


class ArgumentKind(NamedTuple):
    """What a kernel is compiled for. `shape` holds the fixed sizes, and None for the others."""

    name: str
    shape: tuple[int | None, ...] = ()


Argument = Buffer | Floats | Round | float | int | None


def _kind(parameter: str, argument: Argument, fixed: type[int] | None) -> ArgumentKind:
    if isinstance(argument, Buffer):
        if fixed and parameter == "weights" and argument.storage.are_unit_weights:
            return ArgumentKind("unused", (None,) * len(argument.shape))
        shape = (int(x) if fixed and isinstance(x, fixed) else None for x in argument.shape)
        return ArgumentKind("borrowed" if argument.storage.is_borrowed else "buffer", tuple(shape))
    if isinstance(argument, np.ndarray):
        return ArgumentKind("table", (None,) * argument.ndim)
    if isinstance(argument, Round):
        return ArgumentKind("round")
    if argument is None:
        return ArgumentKind("none")
    return ArgumentKind("float" if isinstance(argument, float) else "int")


@dataclass(frozen=True, eq=False)
class Launch:
    """One call of a kernel."""

    kernel: Callable[..., None]
    arguments: tuple[Argument, ...]

    def kinds(self, fixed: type[int] | None) -> tuple[ArgumentKind, ...]:
        """The arguments' kinds, with sizes of this class compiled in and unit weights left out.

        With None they are the most general kinds, which suit every size and any weights.
        """
        named = zip(self.kernel.__code__.co_varnames, self.arguments)
        return tuple(_kind(name, argument, fixed) for name, argument in named)

    def frame(
        self, locate: Callable[[Buffer], tuple[int, int]], locate_table: Callable[[Floats], int]
    ) -> list[int]:
        """The arguments as 64-bit words. `locate` gives an address and the bytes between groups."""
        words: list[int] = []
        for argument in self.arguments:
            if isinstance(argument, Buffer):
                words += (*locate(argument), *argument.shape)
                words += [argument.storage.size] if argument.storage.is_borrowed else []
            elif isinstance(argument, np.ndarray):
                words += (locate_table(argument), *argument.shape)
            elif isinstance(argument, float):
                words += struct.unpack("q", struct.pack("d", argument))
            elif isinstance(argument, int):
                words.append(argument)
        return words


@dataclass(frozen=True, eq=False)
class HostCall:
    """Python between kernels: it maps `inputs` to `outputs`, as arrays with replicates first."""

    function: Callable[..., Sequence[ArrayLike]]
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]


@dataclass(frozen=True, eq=False)
class Repeat:
    """Steps that run `count` times. A device may skip them in replicates where `needed` is 0."""

    count: int
    steps: list["Step"]
    needed: Buffer | None = None


Action = Launch | HostCall
Step = Action | Repeat


def actions(steps: Sequence[Step]) -> Iterator[Action]:
    """Each launch and call once, however often it runs."""
    for step in steps:
        yield from actions(step.steps) if isinstance(step, Repeat) else [step]


def loops(steps: Sequence[Step]) -> Iterator[Repeat]:
    for step in steps:
        if isinstance(step, Repeat):
            yield step
            yield from loops(step.steps)


def unrolled(steps: Sequence[Step], round: int = 0) -> Iterator[tuple[Action, int]]:
    """Each launch and call as often as it runs, with the round of its innermost loop."""
    for step in steps:
        if isinstance(step, Repeat):
            for inner in range(step.count):
                yield from unrolled(step.steps, inner)
        else:
            yield step, round


def work(steps: Sequence[Step]) -> float:
    """A rough count of the multiplications in one pass of each kernel over its largest buffer."""

    def of_launch(launch: Launch) -> int:
        buffers = [each for each in launch.arguments if isinstance(each, Buffer)]
        return max(each.size * (each.shape[-1] if len(each.shape) > 1 else 1) for each in buffers)

    loops = sum(x.count * work(x.steps) for x in steps if isinstance(x, Repeat))
    return loops + sum(of_launch(step) for step in steps if isinstance(step, Launch))


class Program:
    """Records steps, and the storage that they use."""

    def __init__(self) -> None:
        self.storages: list[Storage] = []
        self.steps: list[Step] = []

    @property
    def launches(self) -> list[Launch]:
        return [action for action in actions(self.steps) if isinstance(action, Launch)]

    def size(self, size: int) -> int:
        """Mark a size that depends only on the number of predictors."""
        return Fixed(size) if size <= LARGEST_FIXED_SIZE else Dimension(size)

    def empty(self, *shape: int) -> Buffer:
        """An uninitialised buffer. With no shape it holds one number, as a vector of one."""
        self.storages.append(Storage(math.prod(shape)))
        return Buffer(self.storages[-1], shape or (1,))

    def constant(self, values: ArrayLike, *shape: int) -> Buffer:
        """A read-only buffer that holds the same values for every replicate."""
        array = np.atleast_1d(np.asarray(values, dtype=np.float64))
        self.storages.append(Storage(array.size, array.ravel()))
        return Buffer(self.storages[-1], shape or array.shape)

    def launch(self, kernel: Callable[..., None], *arguments: Any) -> None:
        """Add a kernel call. An array becomes a `Table`; a buffer becomes a `View`."""
        self.steps.append(Launch(kernel, tuple(map(_plain, arguments))))

    def call(
        self,
        function: Callable[..., Sequence[ArrayLike]],
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
    ) -> None:
        """Add a call of Python code, which sees copies of the inputs for a batch of replicates."""
        self.steps.append(HostCall(function, tuple(inputs), tuple(outputs)))

    @contextmanager
    def repeat(self, count: int, needed: Buffer | None = None) -> Iterator[Round]:
        """Run the steps that are recorded in the `with` block `count` times.

        Where `needed` is 0 they may or may not be run, so nothing that they write may be used.
        """
        first = len(self.steps)
        yield Round()
        self.steps[first:] = [Repeat(count, self.steps[first:], _plain(needed))]


def _plain(argument: Any) -> Any:
    if isinstance(argument, Buffer):  # a subclass may refer to the program, and so keep it alive
        return Buffer(argument.storage, argument.shape, argument.offset)
    if isinstance(argument, np.ndarray):
        return np.ascontiguousarray(argument, dtype=np.float64)
    return argument.item() if isinstance(argument, np.generic) else argument
