"""Turn kernel source into LLVM code. This is the one module that uses Numba's compiler passes.

Left to itself, Numba would optimise each callee and make machine code for it, only to inline it.
Here it stops at LLVM's code, and `native` optimises each entry point once. Only a process that has
to compile imports this module, and with it Numba.
"""

import gc
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from discrimlab.kernels.engine.build import Build, copy_function
from discrimlab.kernels.engine.program import ArgumentKind

# Entry points are copies of `_entry` in which these two are replaced.
body: Any = None
unpack: Any = None

# Kernels cannot use closures, arrays, generators or `with`, so the passes for those are left out.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


def _entry(frame: int, call: int, round: int) -> None:
    body(*unpack(frame, call, round))


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Holds one function's LLVM code as Numba wrote it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self, found: dict[Any, None]) -> dict[Any, None]:
        found[self] = None
        for library in self._linking_libraries:
            if isinstance(library, _Unoptimised) and library not in found:
                library.with_callees(found)
            found.setdefault(library)
        return found


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = PassManager("kernel")
        for each in _PASSES:
            passes.add_pass(each, each.name())
        passes.finalize()
        return [passes]


@cache
def _compile(function: Any, arguments: tuple[Any, ...]) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model, flags.nrt = "numpy", False
    library = _Unoptimised(context.codegen(), function.__name__)
    return compiler.compile_extra(
        context.typing_context, context, function, arguments, None, flags, {}, library, _Compiler
    )


def _jit(function: Any) -> Any:
    """Make a function callable from kernels. It is compiled once for each set of argument types."""

    def define(_: Any, *arguments: Any) -> Any:
        compiled = _compile(function, tuple(map(types.unliteral, arguments)))

        def call(context: Any, builder: Any, *signature_and_values: Any) -> Any:
            context.add_linking_libs([compiled.library])
            described = compiled.fndesc
            return context.call_internal_no_propagate(builder, described, *signature_and_values)[1]

        return compiled.signature, call

    context = inspect.Parameter("typing", inspect.Parameter.POSITIONAL_ONLY)
    parameters = inspect.signature(function).parameters.values()
    define.__signature__ = inspect.Signature([context, *parameters])  # type: ignore[attr-defined]
    return intrinsic(define)


@cache
def _build(width: int, interleave: int) -> Build:
    return Build(f"x{width}_in{interleave}", width, interleave, _jit, intrinsic)


def lower_kernel(
    symbol: str,
    kernel: Callable[..., None],
    kinds: tuple[ArgumentKind, ...],
    width: int,
    interleave: int,
) -> bytes:
    """The bitcode of a module with the function `void symbol(frame, call, round)`."""
    with global_compiler_lock:
        replaced = _build(width, interleave).entry_globals(kernel, kinds)
    return lower_function(copy_function(_entry, symbol, replaced), (types.int64,) * 3)


@global_compiler_lock  # type: ignore[untyped-decorator]
def lower_function(entry: Any, arguments: tuple[Any, ...]) -> bytes:
    """The bitcode of a module whose only visible symbol is this function, with C's convention."""
    symbol, was_collecting = entry.__name__, gc.isenabled()
    gc.disable()  # Numba makes millions of objects, and keeps them
    try:
        compiled = _compile(entry, arguments)
    finally:
        if was_collecting:
            gc.enable()
    wrapper, context = compiled.library.create_ir_module(symbol), compiled.target_context
    kind = ir.FunctionType(ir.VoidType(), list(map(context.get_value_type, arguments)))
    function = ir.Function(wrapper, kind, symbol)
    builder = ir.IRBuilder(function.append_basic_block())
    context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, function.args)
    builder.ret_void()
    module = llvm.parse_assembly(str(wrapper))
    for library in compiled.library.with_callees({}):
        is_ours = isinstance(library, _Unoptimised)
        module.link_in(
            library._final_module if is_ours else library._get_module_for_linking(), True
        )
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != symbol:
            each.linkage = "internal"
    return bytes(module.as_bitcode())
