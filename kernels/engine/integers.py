"""`range`, `min`, `max` and `int` for kernels on the CPU.

Numba's own versions check their arguments and serve every type. Compiling them took about a
quarter of the time that a kernel does.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model

from discrimlab.kernels.engine.views import INDEX


class _Count(types.SimpleIteratorType):  # type: ignore[misc]
    """A range that is looped over once. It holds the place of its next number, its end and step."""

    def __init__(self) -> None:
        super().__init__("count", types.int64)


@register_model(_Count)
class _CountModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, count: _Count) -> None:
        whole = types.int64
        members = [("next", types.CPointer(whole)), ("stop", whole), ("step", whole)]
        super().__init__(manager, count, members)


def _on_integers(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    if not all(isinstance(kind, types.Integer) for kind in kinds):
        return None
    return result(*[types.int64] * len(kinds)), lambda _, builder, __, values: emit(
        builder, *values
    )


def _range(_: Any, *kinds: Any) -> Any:
    def emit(builder: Any, *values: Any) -> Any:
        start, stop, step, *_ = (*[INDEX(0)] * (len(values) == 1), *values, INDEX(1))
        place = cgutils.alloca_once_value(builder, start)
        return cgutils.make_anonymous_struct(builder, [place, stop, step])

    return _on_integers(_Count(), kinds, emit)


def _next_and_whether_valid(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place, stop, step = cgutils.unpack_tuple(builder, values[0], 3)
    number = builder.load(place)
    builder.store(builder.add(number, step, flags=["nsw"]), place)
    below, above = (builder.icmp_signed(symbol, number, stop) for symbol in "<>")
    is_valid = builder.select(builder.icmp_signed(">", step, INDEX(0)), below, above)
    return cgutils.make_anonymous_struct(builder, [number, is_valid])


lower_builtin("getiter", _Count)(lambda context, builder, signature, values: values[0])
lower_builtin("iternext", _Count)(_next_and_whether_valid)


def _first_if(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, first: Any, second: Any) -> Any:
        return builder.select(builder.icmp_signed(symbol, first, second), first, second)

    return lambda _, *kinds: _on_integers(types.int64, kinds, emit)


def _int(_: Any, kind: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], kind, types.int64)

    return (types.int64(kind), lower) if isinstance(kind, types.Number) else None


DEFINITIONS = {"range": _range, "min": _first_if("<"), "max": _first_if(">"), "int": _int}
"""In the form that Numba's `intrinsic` takes."""
