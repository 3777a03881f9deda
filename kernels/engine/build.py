"""Bind kernel source to one back end, and give each kernel a uniform entry point.

Kernel source is plain functions. A build copies each one with its globals replaced by that build's
primitives and kernels, so several builds of one source coexist in a process.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types

from discrimlab.kernels import language
from discrimlab.kernels.engine.lanes import lanes_of
from discrimlab.kernels.engine.primitives import definitions
from discrimlab.kernels.engine.program import ArgumentKind
from discrimlab.kernels.engine.views import INDEX, ViewType, make_view


def copy_function(function: Any, name: str, replaced: dict[str, Any]) -> Any:
    """A copy under a new name, with some globals replaced. Numba names its symbols after it."""
    copy = FunctionType(function.__code__, {**function.__globals__, **replaced}, name)
    copy.__qualname__ = name
    return copy


class Build:
    """Kernels for `width` lanes per call, on memory that interleaves `interleave` replicates.

    Without `stack_grows`, stack space whose size is not compiled in is a typing error.
    """

    def __init__(
        self,
        name: str,
        width: int,
        interleave: int,
        jit: Callable[..., Any],
        intrinsic: Callable[..., Any],
        stack_grows: bool = True,
        single: bool = False,
    ) -> None:
        self.name, self.width, self.interleave = name, width, interleave
        self._jit, self._intrinsic = jit, intrinsic
        self._element = (
            lanes_of(types.float32, 2 * width) if single else lanes_of(types.float64, width)
        )
        self._single = (
            self
            if single
            else Build(f"{name}s", width, interleave, jit, intrinsic, stack_grows, True)
        )
        self._bound: dict[Any, Any] = {
            getattr(language, primitive): intrinsic(definition)
            for primitive, definition in definitions(self._element, stack_grows).items()
        }

    def entry_globals(self, kernel: Any, kinds: tuple[ArgumentKind, ...]) -> dict[str, Any]:
        """`body` and `unpack`, for an entry point that is `body(*unpack(frame, call, round))`."""
        build = self._single if hasattr(kernel, "is_single") else self
        return {"body": build._bind(kernel), "unpack": build._unpacker(kinds)}

    def _bind(self, function: Any) -> Any:
        """This build's version of a kernel or primitive."""
        if function not in self._bound:
            used = {name: function.__globals__.get(name) for name in function.__code__.co_names}
            replaced = {
                name: self._bind(value)
                for name, value in used.items()
                if isinstance(value, FunctionType)
                and (value in self._bound or hasattr(value, "is_kernel"))
            }
            replaced |= {
                name: value.single if self._single is self else value.double
                for name, value in used.items()
                if isinstance(value, language.ByPrecision)
            }
            name = f"{function.__name__}_{self.name}"
            self._bound[function] = self._jit(copy_function(function, name, replaced))
        return self._bound[function]

    def _unpacker(self, kinds: tuple[ArgumentKind, ...]) -> Any:
        """An intrinsic `(frame, call, round)` that reads a kernel's arguments from its frame.

        `call` counts in units of `width` replicates. `program.Launch.frame` writes the frame.
        """
        arguments = types.Tuple([self._argument_type(kind) for kind in kinds])

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            frame = builder.inttoptr(values[0], INDEX.as_pointer())
            slots = (builder.load(builder.gep(frame, [INDEX(i)])) for i in range(1 << 16))
            unpacked = [
                self._argument(context, builder, kind, slots, *values[1:]) for kind in kinds
            ]
            return context.make_tuple(builder, arguments, unpacked)

        def unpack(_: Any, frame: Any, call: Any, round: Any) -> Any:
            return arguments(types.int64, types.int64, types.int64), lower

        return self._intrinsic(unpack)

    def _argument_type(self, kind: ArgumentKind) -> Any:
        if kind.name == "buffer":
            return ViewType(self._element, kind.shape, self.interleave // self.width)
        if kind.name == "borrowed":
            return ViewType(self._element, kind.shape, is_borrowed=True)
        if kind.name == "table":
            return ViewType(types.float64, kind.shape)
        plain = {"none": types.none, "unused": types.none, "float": types.float64}
        return plain.get(kind.name, types.int64)

    def _argument(
        self, context: Any, builder: Any, kind: ArgumentKind, slots: Any, call: Any, round: Any
    ) -> Any:
        match kind.name:
            case "none":
                return context.get_dummy_value()
            case "unused":
                for _ in range(2 + len(kind.shape)):
                    next(slots)
                return context.get_dummy_value()
            case "round":
                return round
            case "int":
                return next(slots)
            case "float":
                return builder.bitcast(next(slots), ir.DoubleType())
        address = next(slots)
        if kind.name != "table":
            calls_per_group = INDEX(self.interleave // self.width)
            group = builder.mul(builder.udiv(call, calls_per_group), next(slots))
            lane = builder.mul(builder.urem(call, calls_per_group), INDEX(8 * self.width))
            address = builder.add(address, builder.add(group, lane))
        view = self._argument_type(kind)
        data = builder.inttoptr(address, context.get_value_type(view.stored).as_pointer())
        sizes = [next(slots) for _ in range(len(kind.shape) + view.is_borrowed)]
        return make_view(context, builder, view, data, sizes)
