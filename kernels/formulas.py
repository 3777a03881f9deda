"""NumPy's notation for per-replicate vectors. A formula records kernel launches as it is evaluated.

>>> tape = Tape()
>>> eigenvalues = tape.constant([4.0, 1.0])
>>> (eigenvalues / (eigenvalues + np.min(eigenvalues))).shape
(2,)
"""

import itertools
import math
import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from discrimlab.kernels import algebra
from discrimlab.kernels.engine.program import Buffer, Program

_NOT_A_NUMBER = (
    "this value differs between replicates, so it cannot become a plain number or array; "
    "use NumPy's functions, not math's, and start vectors with np.ones_like or np.concatenate"
)


class Tape(Program):
    """A program whose buffers are `Array`s."""

    def empty(self, *shape: int) -> "Array":
        buffer = super().empty(*shape)
        return Array(buffer.storage, buffer.shape, 0, self)

    def constant(self, values: ArrayLike, *shape: int) -> "Array":
        buffer = super().constant(values, *shape)
        return Array(buffer.storage, buffer.shape, 0, self)

    def unit_weights(self, count: int, paired: bool = False) -> "Array":
        """Weights that are all 1, as float64 or as pairs of float32."""
        ones = np.ones(2 * count, np.float32).view(np.float64) if paired else np.ones(count)
        weights = self.constant(ones)
        weights.storage.are_unit_weights = True
        return weights

    def array(self, value: Any) -> "Array":
        """`value` itself if it is an `Array`; otherwise a constant, or a list joined up."""
        if isinstance(value, Array):
            return value
        if isinstance(value, list | tuple) and any(isinstance(item, Array) for item in value):
            return _concatenate(self, value)
        return self.constant(value)

    def compute(self, kernel: Callable[..., None], *arguments: Any, shape: Any = (1,)) -> "Array":
        """Launch a kernel whose last argument is its only result."""
        result = self.empty(*shape)
        self.launch(kernel, *arguments, result)
        return result

    def assign(self, target: "Array", value: Any) -> None:
        """Overwrite `target`. This is how a result is carried from one round to the next."""
        self.launch(algebra.unary, algebra.COPY, self.array(value).flat(), target.flat())


@dataclass(frozen=True, eq=False)
class Array(Buffer, NDArrayOperatorsMixin):
    """A buffer that NumPy's operators and common functions accept. Truth values are 1 and 0."""

    tape: Tape = None  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __iter__(self) -> Iterator["Array"]:
        return (self[j] for j in range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError(
            "this value differs between replicates, so Python cannot branch on it; "
            "use np.where, np.maximum, np.minimum, np.max or np.min"
        )

    def __float__(self) -> float:
        raise TypeError(_NOT_A_NUMBER)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError(_NOT_A_NUMBER)

    def __getitem__(self, index: Any) -> "Array":
        if isinstance(index, Array):
            raise TypeError("the items to take would differ between replicates; use np.where")
        if isinstance(index, list | np.ndarray) or getattr(index, "step", None) not in (None, 1):
            return _concatenate(self.tape, [self[int(j)] for j in np.arange(len(self))[index]])
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.storage.constant is not None:
            raise TypeError("a constant cannot be changed; change its .copy()")
        if isinstance(index, Array):
            self.tape.assign(self, where(index, value, self))
            return
        places = np.atleast_1d(np.arange(len(self))[index])
        values = self.tape.array(value).copy()  # it may overlap the target
        if len(values) not in (1, len(places)):
            raise ValueError(f"{len(values)} values cannot be put in {len(places)} places")
        for j, place in enumerate(places):
            self.tape.assign(self[int(place)], values[j % len(values)])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # `x += 1` rebinds x, and leaves the shared buffer alone
        return _apply(self.tape, ufunc if method == "__call__" else method, inputs, options)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return _apply(self.tape, function, inputs, options)

    def copy(self) -> "Array":
        return _unary(algebra.COPY)(self.tape, self)

    def dot(self, other: Any) -> "Array":
        return _binary(algebra.MULTIPLY)(self.tape, self, other).sum()

    def sum(self) -> "Array":
        return _fold(algebra.ADD)(self.tape, self)

    def mean(self) -> "Array":
        return _binary(algebra.DIVIDE)(self.tape, self.sum(), self.size)

    def prod(self) -> "Array":
        return _fold(algebra.MULTIPLY)(self.tape, self)

    def max(self) -> "Array":
        return _fold(algebra.MAXIMUM)(self.tape, self)

    def min(self) -> "Array":
        return _fold(algebra.MINIMUM)(self.tape, self)


def _apply(tape: Tape, function: Any, inputs: Any, options: Any) -> Any:
    name = getattr(function, "__name__", function)
    if function not in _FUNCTIONS or options:
        known = ", ".join(sorted(each.__name__ for each in _FUNCTIONS))
        raise TypeError(f"np.{name} cannot be compiled as called here; these can: {known}")
    return _FUNCTIONS[function](tape, *inputs)


def _itemwise(tape: Tape, kernel: Any, leading: tuple[int, ...], *values: Any) -> Array:
    arrays = [tape.array(value) for value in values]
    largest = max(arrays, key=lambda array: array.size)
    if any(array.size not in (1, largest.size) for array in arrays):
        sizes = " and ".join(str(array.size) for array in arrays)
        raise ValueError(f"vectors of lengths {sizes} cannot be combined")
    result = tape.empty(*largest.shape)
    tape.launch(kernel, *leading, *(array.flat() for array in (*arrays, result)))
    return result


def _binary(operation: int) -> Callable[..., Array]:
    return lambda tape, a, b: _itemwise(tape, algebra.binary, (operation,), a, b)


def _unary(operation: int) -> Callable[..., Array]:
    return lambda tape, x: _itemwise(tape, algebra.unary, (operation,), x)


def _fold(operation: int) -> Callable[..., Array]:
    return lambda tape, x: tape.compute(algebra.fold, operation, x.flat())


def expit(x: Array) -> Array:
    return _unary(algebra.EXPIT)(x.tape, x)


def normal_cdf(x: Array) -> Array:
    return _unary(algebra.NORMAL_CDF)(x.tape, x)


def where(condition: Any, yes: Any, no: Any) -> Array:
    """`np.where`, typed for arrays."""
    return _itemwise(condition.tape, algebra.select, (), condition, yes, no)


def _power(tape: Tape, base: Any, exponent: Any) -> Any:
    if isinstance(exponent, numbers.Real) and float(exponent).is_integer():
        times = abs(int(float(exponent)))
        if times < 2:
            product = base.copy() if times else np.ones_like(base)
        else:
            product = base * base if times < 4 else _power(tape, base * base, times // 2)
            product = product * base if times % 2 else product
        return 1 / product if exponent < 0 else product
    if isinstance(exponent, float) and exponent == 0.5:
        return np.sqrt(base)
    return np.exp(exponent * np.log(tape.array(base)))


def _sort(tape: Tape, x: Array) -> Array:
    keys = _unary(algebra.COPY)(tape, x.flat())
    tape.launch(algebra.sort_by, keys, tape.empty(*keys.shape))
    return keys


def _median(tape: Tape, x: Array) -> Array:
    return _sort(tape, x)[(x.size - 1) // 2 : x.size // 2 + 1].mean()


def _variance(tape: Tape, x: Array) -> Any:
    return np.mean(np.square(x - x.mean()))


def _concatenate(tape: Tape, parts: Any) -> Array:
    arrays = [tape.array(part).flat() for part in parts]
    joined, first = tape.empty(sum(array.size for array in arrays)), 0
    for array in arrays:
        tape.assign(joined[first : first + array.size], array)
        first += array.size
    return joined


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.add: _binary(algebra.ADD),
    np.subtract: _binary(algebra.SUBTRACT),
    np.multiply: _binary(algebra.MULTIPLY),
    np.divide: _binary(algebra.DIVIDE),
    np.maximum: _binary(algebra.MAXIMUM),
    np.minimum: _binary(algebra.MINIMUM),
    np.less: _binary(algebra.LESS),
    np.less_equal: _binary(algebra.LESS_EQUAL),
    np.equal: _binary(algebra.EQUAL),
    np.greater: lambda tape, a, b: _binary(algebra.LESS)(tape, b, a),
    np.greater_equal: lambda tape, a, b: _binary(algebra.LESS_EQUAL)(tape, b, a),
    np.not_equal: lambda tape, a, b: 1 - (a == b),
    np.bitwise_and: _binary(algebra.MINIMUM),
    np.bitwise_or: _binary(algebra.MAXIMUM),
    np.invert: lambda tape, x: 1 - x,
    np.negative: lambda tape, x: x * -1,
    np.absolute: _unary(algebra.ABSOLUTE),
    np.sqrt: _unary(algebra.SQRT),
    np.exp: _unary(algebra.EXP),
    np.log: _unary(algebra.LOG),
    np.log10: lambda tape, x: np.log(x) / math.log(10),
    np.reciprocal: lambda tape, x: 1 / x,
    np.floor: _unary(algebra.FLOOR),
    np.ceil: lambda tape, x: 0 - np.floor(-x),
    np.sign: lambda tape, x: (x > 0) - (x < 0),
    np.square: lambda tape, x: x * x,
    np.power: _power,
    np.clip: lambda tape, x, low, high: np.minimum(np.maximum(x, low), high),
    np.where: lambda tape, *values: _itemwise(tape, algebra.select, (), *values),
    np.sum: lambda tape, x: x.sum(),
    np.mean: lambda tape, x: x.mean(),
    np.prod: lambda tape, x: x.prod(),
    np.max: lambda tape, x: x.max(),
    np.min: lambda tape, x: x.min(),
    np.amax: lambda tape, x: x.max(),
    np.amin: lambda tape, x: x.min(),
    np.median: _median,
    np.sort: _sort,
    np.dot: lambda tape, a, b: (a * b).sum(),
    np.matmul: lambda tape, a, b: (a * b).sum(),
    np.concatenate: _concatenate,
    np.append: lambda tape, *parts: _concatenate(tape, parts),
    np.cumsum: lambda tape, x: _concatenate(tape, list(itertools.accumulate(x))),
    np.flip: lambda tape, x: x[::-1],
    np.var: _variance,
    np.std: lambda tape, x: np.sqrt(_variance(tape, x)),
    np.linalg.norm: lambda tape, x: np.sqrt(x.dot(x)),
    np.any: lambda tape, x: (x != 0).max(),
    np.all: lambda tape, x: (x != 0).min(),
    np.copy: lambda tape, x: x.copy(),
    np.size: lambda tape, x: x.size,
    np.ones_like: lambda tape, x: tape.constant(np.ones(x.shape)).copy(),
    np.zeros_like: lambda tape, x: tape.constant(np.zeros(x.shape)).copy(),
    np.full_like: lambda tape, x, value: np.zeros_like(x) + value,
}
