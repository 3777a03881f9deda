"""The two native functions that stand between Python and the kernels, on raw addresses."""

from typing import Any

from llvmlite import ir
from numba import types

from discrimlab.kernels.engine.build import copy_function
from discrimlab.kernels.engine.lowering import Primitive, lower_function
from discrimlab.kernels.engine.views import INDEX

# Copies of the functions have this replaced by the number of lanes.
lanes: Any = None


@Primitive
def call_entry(_: Any, address: Any, frame: Any, call: Any, round: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = ir.FunctionType(ir.VoidType(), [INDEX] * 3).as_pointer()
        builder.call(builder.inttoptr(values[0], pointer), values[1:])
        return context.get_dummy_value()

    return types.none(*[types.int64] * 4), lower


@Primitive
def _word_at(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], INDEX.as_pointer()))

    return types.int64(types.int64), lower


def _run_steps(steps: Any, count: int, groups: int, state: Any) -> None:
    """Take each group through a table of steps, unless `state[0]` is set to stop it.

    A row of the table is (entry, frame, 0, counter) for a launch, whose round is `state[counter]`,
    and (0, first row, rounds, counter) for the end of a loop. (1, address, stride, row) goes on to
    that row if the group's lanes at the address are all 0.
    """
    for group in range(groups):
        row = 0
        while row < count and not state[0]:
            entry, counter = steps[4 * row], steps[4 * row + 3]
            if entry == 1:
                needed = 0
                for lane in range(lanes):
                    needed |= _word_at(steps[4 * row + 1] + group * steps[4 * row + 2] + 8 * lane)
                row = row + 1 if needed else steps[4 * row + 3]
            elif entry:
                call_entry(entry, steps[4 * row + 1], group, state[counter])
                row += 1
            elif state[counter] + 1 < steps[4 * row + 2]:
                state[counter] += 1
                row = steps[4 * row + 1]
            else:
                state[counter] = 0
                row += 1


def _interleave(rows: Any, count: int, size: int, memory: Any, stride: int) -> None:
    """Put each row in a lane. Spare lanes repeat the last, and so finish no later than it."""
    for group in range(-(-count // lanes)):
        for i in range(size):
            for lane in range(lanes):
                row = min(group * lanes + lane, count - 1)
                memory[group * stride + i * lanes + lane] = rows[row * size + i]


_WHOLE, _WHOLES, _FLOATS = types.int64, types.CPointer(types.int64), types.CPointer(types.float64)
_FUNCTIONS = {
    "run_steps": (_run_steps, (_WHOLES, _WHOLE, _WHOLE, _WHOLES)),
    "interleave": (_interleave, (_FLOATS, _WHOLE, _WHOLE, _FLOATS, _WHOLE)),
}


def lower_runtime(symbol: str, name: str, width: int) -> bytes:
    """The bitcode of "run_steps" or "interleave", under this symbol."""
    function, arguments = _FUNCTIONS[name]
    return lower_function(copy_function(function, symbol, {"lanes": width}), arguments)
