"""What a device offers, and the devices by name."""

from collections.abc import Sequence
from typing import Protocol

from numpy.typing import ArrayLike

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import cpu_device
from discrimlab.kernels.engine.gpu import cuda_device
from discrimlab.kernels.engine.program import Buffer, Floats, Program


class LoadedProgram(Protocol):
    capacity: int
    nbytes: int
    """The memory of the host that it takes."""
    fewest: int
    """The fewest replicates that are worth a `run` of their own."""

    def write(self, buffer: Buffer, values: ArrayLike) -> None: ...
    def run(self, count: int) -> None: ...
    def read(self, buffer: Buffer, count: int) -> Floats: ...


class Device(Protocol):
    width: int
    """The fewest replicates that keep the device busy."""

    def load(
        self, program: Program, exposed: Sequence[Buffer], replicates: int, tier: Tier = ...
    ) -> LoadedProgram: ...


DEVICES = ("cpu", "cuda")


def find_device(name: str) -> Device:
    """Raises LookupError, with one line for the user, if this process cannot use the device."""
    if name not in DEVICES:
        raise LookupError(f"unknown device {name!r}; use {' or '.join(DEVICES)}")
    return cpu_device() if name == "cpu" else cuda_device()
