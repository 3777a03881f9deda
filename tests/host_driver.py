"""A stand-in for a GPU's driver, to run the launcher and its memory layout on the CPU.

The kernels are the GPU's build in all but the compiler: one replicate per call, 32 interleaved.
Like a GPU it only queues work, and its memory starts as rubbish, so a missing wait or copy shows.
"""

import ctypes
from functools import cache

import numpy as np

from discrimlab.kernels.engine import gpu
from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import Cpu
from discrimlab.kernels.engine.gpu import WARP, Memory

_ENTRY = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)
_RUBBISH = -7.25e77


@cache
def _compiler():
    return Cpu(1, interleave=WARP)


class HostDriver:
    """With `late_copies`, a download happens as late as a GPU may make it; else as early."""

    name = "stand-in GPU"
    multiprocessors = 1

    def __init__(self, free=1 << 30, late_copies=False):
        self.free, self.late_copies = free, late_copies
        self.blocks, self.queue, self.late, self.log = [], [], [], []

    def function(self, launch):
        return _ENTRY(_compiler().entry(launch, Tier.GENERAL))

    def free_bytes(self):
        return self.free

    def allocate(self, floats):
        self.blocks.append(np.full(floats, _RUBBISH))
        return Memory(self.blocks[-1].ctypes.data)

    def pinned(self, floats):
        return np.full(floats, _RUBBISH)

    def _device(self, address, like):
        """Exactly the memory that a copy would touch, which must lie within one allocation."""
        assert like.flags.c_contiguous
        for block in self.blocks:
            first = (address - block.ctypes.data) // 8
            if 0 <= first <= block.size - like.size:
                return block[first : first + like.size].view(np.int64).reshape(like.shape)
        raise AssertionError("a copy reaches outside the device's memory")

    def upload(self, source, address):
        self.queue.append(lambda: np.copyto(self._device(address, source), source.view(np.int64)))

    def launch(self, function, frame, count, round):
        self.log.append("launch")
        self.queue.append(lambda: [function(frame, i, round) for i in reversed(range(count))])

    def download(self, address, target):
        self.log.append("download")
        queue = self.late if self.late_copies else self.queue
        queue.append(lambda: np.copyto(target.view(np.int64), self._device(address, target)))

    def wait(self):
        for work in self.queue + self.late:
            work()
        self.queue, self.late = [], []


def install_stand_ins(count):
    """Give this process so many GPUs for good. Returns the number of the one that it uses."""
    gpu.gpu_count = lambda: count
    gpu._cuda_device = cache(lambda number: gpu.Gpu(HostDriver()))
    return gpu._chosen % count
