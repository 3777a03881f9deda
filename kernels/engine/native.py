"""Turn LLVM code into machine code, and load that. Neither step needs Numba."""

import os
import threading
from functools import cache
from typing import Any

from llvmlite import binding as llvm

_loading = threading.Lock()


@cache
def processor() -> tuple[str, str]:
    """The name and features of the processor to compile for. Numba's variables can change them."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), features


def _machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(
        *processor(), opt=level, reloc=relocation, codemodel="jitdefault", jit=True
    )


def machine_code(bitcode: bytes, optimise: bool) -> bytes:
    """An object file. The code has no fast-math flags, so optimising it changes no result."""
    module, machine = llvm.parse_bitcode(bitcode), _machine(3 if optimise else 0)

    def passes(level: int) -> Any:
        options = llvm.create_pipeline_tuning_options(level)
        options.loop_vectorization = options.slp_vectorization = False  # the lanes are the vectors
        return llvm.create_pass_builder(machine, options)

    if optimise:
        # A callee that is inlined before it is simplified keeps its sums in memory, and takes 70%
        # longer.
        for function in module.functions:
            if not function.is_declaration:
                builder = passes(3)
                builder.getFunctionPassManager().run(function, builder)
        builder = passes(2)
        builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


@cache
def _linker(optimised: bool) -> Any:
    """There are two, since a kernel has the same symbol whether or not it was optimised."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(0))


def load(code: bytes, symbol: str, optimised: bool) -> int:
    """The address of an object file's function."""
    with _loading:
        linker = _linker(optimised)
        linker.add_object_file(llvm.ObjectFileRef.from_data(code))
        linker.finalize_object()
        return int(linker.get_function_address(symbol))
