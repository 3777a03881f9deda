"""The array type that kernels index: one replicate's vector or matrix, in every lane at once.

A size may be part of the type. Loops over it then unroll, and small arrays stay in registers.
There are no bounds checks and no negative indices.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from discrimlab.kernels.engine.lanes import widen

INDEX = ir.IntType(64)


class ViewType(types.Type):  # type: ignore[misc]
    """Row-major elements, `stride` apart. A size of None in `shape` is known only when running.

    A borrowed view is read-only, and each of its lanes is a plain array of its own.
    """

    def __init__(
        self,
        element: Any,
        shape: tuple[int | None, ...],
        stride: int = 1,
        is_borrowed: bool = False,
    ) -> None:
        self.element, self.shape, self.stride, self.is_borrowed = (
            element,
            shape,
            stride,
            is_borrowed,
        )
        self.stored = types.float64 if is_borrowed else element
        name = "borrowed" if is_borrowed else "view"
        super().__init__(f"{name}_{element}_{'_'.join(map(str, shape))}_by{stride}")

    def size_type(self, axis: int) -> Any:
        size = self.shape[axis]
        return types.int64 if size is None else types.IntegerLiteral(size)


@register_model(ViewType)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: ViewType) -> None:
        sizes = [(f"size{axis}", types.int64) for axis in range(len(view.shape))]
        sizes += [("between_lanes", types.int64)] if view.is_borrowed else []
        super().__init__(manager, view, [("data", types.CPointer(view.stored)), *sizes])


def make_view(context: Any, builder: Any, kind: ViewType, data: Any, sizes: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [data, *sizes], context.get_value_type(kind))


def size_of(builder: Any, kind: ViewType, view: Any, axis: int) -> Any:
    size = kind.shape[axis]
    return builder.extract_value(view, 1 + axis) if size is None else INDEX(size)


def _index_types(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, types.BaseTuple) else (index,)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kind = signature.args[:2]
    view, index = values[:2]
    indices = (
        cgutils.unpack_tuple(builder, index) if isinstance(index_kind, types.BaseTuple) else [index]
    )
    offset = INDEX(0)
    for axis in range(len(kind.shape)):
        offset = builder.mul(offset, size_of(builder, kind, view, axis), flags=["nsw"])
        if axis < len(indices):
            step = context.cast(builder, indices[axis], _index_types(index_kind)[axis], types.int64)
            offset = builder.add(offset, step, flags=["nsw"])
    offset = builder.mul(offset, INDEX(kind.stride), flags=["nsw"])
    return builder.gep(builder.extract_value(view, 0), [offset], inbounds=True)


def _item_type(view: Any, index: Any) -> Any:
    if not isinstance(view, ViewType):
        return None
    indices = _index_types(index)
    if len(indices) > len(view.shape) or not all(isinstance(i, types.Integer) for i in indices):
        return None
    rest = view.shape[len(indices) :]
    return ViewType(view.element, rest, view.stride, view.is_borrowed) if rest else view.element


def _assignment_type(view: Any, index: Any, value: Any) -> Any:
    item = _item_type(view, index)
    fits = (
        item is not None
        and not view.is_borrowed
        and (value == item or isinstance(value, types.Number))
    )
    return types.none if fits and not isinstance(item, ViewType) else None


def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, item = _address(context, builder, signature, values), signature.return_type
    kind = signature.args[0]
    between = [builder.extract_value(values[0], 1 + len(kind.shape))] if kind.is_borrowed else []
    if isinstance(item, ViewType):
        axes = range(len(kind.shape) - len(item.shape), len(kind.shape))
        sizes = [size_of(builder, kind, values[0], axis) for axis in axes]
        return make_view(context, builder, item, address, sizes + between)
    if not kind.is_borrowed:
        return builder.load(address)
    lanes = context.get_value_type(item)(None)
    for lane in map(INDEX, range(item.width)):
        value = builder.load(builder.gep(address, [builder.mul(*between, lane)]))
        lanes = builder.insert_element(lanes, value, lane)
    return lanes


def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = widen(context, builder, values[2], signature.args[2], signature.args[0].element)
    builder.store(value, _address(context, builder, signature, values))
    return context.get_dummy_value()


def _length_type(view: Any) -> Any:
    return view.size_type(0) if isinstance(view, ViewType) else None


def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return size_of(builder, signature.args[0], values[0], 0)


type_callable(operator.getitem)(lambda _: _item_type)
type_callable(operator.setitem)(lambda _: _assignment_type)
type_callable(len)(lambda _: _length_type)
lower_builtin(len, ViewType)(_length)
for _index in (types.Integer, types.BaseTuple):
    lower_builtin(operator.getitem, ViewType, _index)(_get_item)
    lower_builtin(operator.setitem, ViewType, _index, types.Any)(_set_item)
