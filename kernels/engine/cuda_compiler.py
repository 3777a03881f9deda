"""Compile kernels for an NVIDIA GPU, one replicate per thread. This needs no GPU and no driver."""

# mypy: disable-error-code="import-not-found"
import hashlib
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numba_cuda
from cuda.bindings import nvjitlink
from numba import cuda, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError
from numba.cuda import compiler, dispatcher
from numba.cuda.cudadrv import nvvm
from numba.cuda.extending import intrinsic

from discrimlab.kernels.engine.build import Build, copy_function
from discrimlab.kernels.engine.cache import kernel_cache
from discrimlab.kernels.engine.gpu import WARP
from discrimlab.kernels.engine.program import ArgumentKind, Dimension, Launch

ENTRY = "entry"

# Entry points are copies of `_entry` in which these two are replaced.
body: Any = None
unpack: Any = None


def _entry(frame: int, count: int, round: int) -> None:
    replicate = cuda.grid(1)
    if replicate < count:
        body(*unpack(frame, replicate, round))


class CudaCompiler:
    """For GPUs of one compute capability, such as (9, 0)."""

    def __init__(self, capability: tuple[int, int]) -> None:
        self._capability = capability
        jit = cuda.jit(device=True, forceinline=True)
        self._build = Build("cuda", 1, WARP, jit, intrinsic, stack_grows=False)
        self._machine_code = cache(self._cached_machine_code)

    def compile(self, launch: Launch) -> bytes:
        """A module with the function `ENTRY(frame, count, round)`.

        A thread's stack cannot grow. Most kernels size theirs by the number of predictors; any
        other is compiled again for each shape of its arguments.
        """
        for fixed in (Dimension, int):
            if code := self._machine_code(launch.kernel, launch.kinds(fixed)):
                return code
        # Failures are cached as no code, so this is what raises the compiler's own error.
        return self.assemble(self.ptx(launch.kernel, launch.kinds(int)))

    def ptx(self, kernel: Callable[..., None], kinds: tuple[ArgumentKind, ...]) -> str:
        replaced = self._build.entry_globals(kernel, kinds)
        entry = copy_function(_entry, f"{kernel.__name__}_entry", replaced)
        # numba-cuda asks the driver which GPU a device function is for, even when it was told.
        target = SimpleNamespace(compute_capability=self._capability)
        with (
            global_compiler_lock,
            mock.patch.object(dispatcher, "get_current_device", return_value=target),
        ):
            # `compile_ptx` cannot stop a * b + c from being fused, which would change the bits.
            options = {"opt": 3, "fma": False}
            compiled = compiler.compile_cuda(
                entry, types.void, (types.int64,) * 3, nvvm_options=options, cc=self._capability
            )
            name = compiled.fndesc.llvm_func_name
            compiler.kernel_fixup(compiled.library.get_function(name), debug=False)
            return compiled.library.get_asm_str(cc=self._capability).replace(name, ENTRY)

    def assemble(self, ptx: str) -> bytes:
        """Machine code, so that the driver need not be as new as the compiler."""
        linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*self._capability)])
        try:
            text = ptx.encode() + b"\0"
            nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), ENTRY)
            nvjitlink.complete(linker)
            code = bytearray(nvjitlink.get_linked_cubin_size(linker))
            nvjitlink.get_linked_cubin(linker, code)
            return bytes(code)
        finally:
            nvjitlink.destroy(linker)

    def _cached_machine_code(
        self, kernel: Callable[..., None], kinds: tuple[ArgumentKind, ...]
    ) -> bytes:
        def compile() -> bytes:
            try:
                return self.assemble(self.ptx(kernel, kinds))
            except TypingError:
                return b""

        tools = numba_cuda.__version__, nvvm.NVVM().get_version(), nvjitlink.version()
        identity = kernel.__module__, kinds, self._capability, tools
        name = f"{kernel.__name__}_cuda_{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"
        # The cache knows only this package's sources, so it would miss an edit elsewhere.
        ours = kernel.__module__.startswith("discrimlab.kernels.")
        return (kernel_cache().get(f"{name}.cubin", compile) or b"") if ours else compile()
