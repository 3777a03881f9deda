"""Turn kernel source into LLVM code. This is the one module that uses Numba's compiler passes.

Left to itself, Numba would optimise each callee and make machine code for it, only to inline it.
Here it stops at LLVM's code, and `native` optimises each entry point once. Only a process that has
to compile imports this module, and with it Numba.
"""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, cpu, typed_passes, typing, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.typing import mathdecl, templates
from numba.extending import models, register_model, typeof_impl

from discrimlab.kernels.engine import integers
from discrimlab.kernels.engine.build import Build, copy_function
from discrimlab.kernels.engine.program import ArgumentKind

# Entry points are copies of `_entry` in which these two are replaced.
body: Any = None
unpack: Any = None

# Kernels cannot use closures, arrays, generators or `with`, so the passes for those are left out.
# So is the one that ends each variable's life, as no value has a reference count.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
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


class Primitive(types.Dummy, types.Callable):  # type: ignore[misc]
    """What Numba's `intrinsic` makes, without its search of all registries at every use."""

    def __init__(self, define: Callable[..., Any]) -> None:
        self.define, self._found = define, dict[Any, Any]()
        self.lowerings: dict[Any, Any] = {}
        super().__init__(f"{define.__name__}_{id(define):x}")

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if arguments not in self._found:
            signature, lower = self.define(context, *arguments, **keywords) or (None, None)
            self._found[arguments] = signature
            self.lowerings[signature and signature.args] = lower
        return self._found[arguments]

    def get_call_signatures(self) -> Any:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self


typeof_impl.register(Primitive)(lambda primitive, _: primitive)
register_model(Primitive)(models.OpaqueModel)


_BUILTINS = {f"{name}()": Primitive(define) for name, define in integers.DEFINITIONS.items()}


class _Typing(typing.Context):  # type: ignore[misc]
    def load_additional_registries(self) -> None:
        self.install_registry(mathdecl.registry)

    def install_registry(self, registry: Any) -> None:
        """Without the methods of types, the first of which would load all the rest of Numba."""
        loader = self._registries.setdefault(registry, templates.RegistryLoader(registry))
        list(loader.new_registrations("attributes"))
        super().install_registry(registry)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return self._resolve(function, tuple(arguments), tuple(dict(keywords).items()))

    @cache  # noqa: B019 (there is one context)
    def _resolve(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return super().resolve_function_type(function, arguments, dict(keywords))


class _Target(cpu.CPUContext):  # type: ignore[misc]
    """Knows only numbers, ranges and tuples. Loading the rest of Numba takes most of a second."""

    def load_additional_registries(self) -> None:
        from numba.cpython import builtins, iterators, mathimpl, numbers, tupleobj  # noqa: F401

        self.install_registry(mathimpl.registry)

    def get_function(self, function: Any, signature: Any, *rest: Any, **options: Any) -> Any:
        if not isinstance(function, Primitive):
            return super().get_function(function, signature, *rest, **options)
        lower = function.lowerings[signature.args]
        return lambda builder, values, place=None: lower(self, builder, signature, values)

    def get_abi_sizeof(self, kind: Any) -> int:
        return 0  # it is asked for only to write debugging information

    def post_lowering(self, module: Any, library: Any) -> None:
        """Kernels allocate nothing, and so need no link to Numba's runtime."""


@cache
def _target() -> Any:
    return _Target(_Typing())


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = PassManager("kernel")
        for each in _PASSES:
            passes.add_pass(each, each.name())
        passes.finalize()
        return [passes]


@cache
def _compile(function: Any, arguments: tuple[Any, ...]) -> Any:
    flags, context = compiler.Flags(), _target()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model, flags.nrt = "numpy", False
    function = copy_function(function, function.__name__, _BUILTINS)
    # Numba refuses a global of the name `range` that is not Python's own.
    names = (f"{x}()" if x in integers.DEFINITIONS else x for x in function.__code__.co_names)
    function.__code__ = function.__code__.replace(co_names=tuple(names))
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

    define.__name__ = function.__name__
    return Primitive(define)


@cache
def _build(width: int, interleave: int) -> Build:
    return Build(f"x{width}_in{interleave}", width, interleave, _jit, Primitive)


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
