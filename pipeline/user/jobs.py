"""What the child does with users' code: call it on one replicate, and check what it returns."""

import functools
import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from discrimlab.kernels import status
from discrimlab.kernels.engine.program import Floats
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.user import blame, estimators
from discrimlab.pipeline.user.code import Code

Labels = NDArray[np.int64]

_REASONS = {name: code for code, name in enumerate(status.NAMES) if code > status.OK}
_KEYS = ("coefficients", "standard_errors", "tuning", "status")
_FLOAT = np.dtype(np.float64)

# The latest batch of fits that have no coefficients, kept until their scores have been asked for.
_kept: dict[Any, tuple[int, dict[int, Callable[[Floats], Any]]]] = {}


class NoFit(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class Call:
    """The user's function with its parameters, and generators that are rewound for each row."""

    def __init__(self, job: "Job", target: Any) -> None:
        self.target, parameters = target, pickle.loads(job.parameters)
        self._generators: list[tuple[np.random.Philox, Any]] = []
        if estimators.is_estimator(target):
            self.function: Callable[..., Any] = estimators.fitter(target, parameters)
            return
        for name in job.streams.keys() & inspect.signature(target).parameters.keys():
            key = sum(word << (32 * i) for i, word in enumerate(job.streams[name]))
            bits = np.random.Philox(key=key)
            self._generators.append((bits, bits.state))
            parameters[name] = np.random.Generator(bits)
        self.function = functools.partial(target, **parameters) if parameters else target

    def rewind(self, replicate: int, phase: int = 0) -> None:
        for bits, start in self._generators:
            start["state"]["counter"][2:] = phase, replicate
            bits.state = start

    def wrong(self, problem: str) -> InputError:
        return InputError(f"{blame.where_defined(self.target, returning=True)} {problem}")

    def numbers(self, value: Any, shape: tuple[int, ...], what: str, wanted: str) -> Floats:
        """`value` as floats of this shape. Axes of length 1 may be added or left out."""
        try:
            array = np.asanyarray(value)
            if array.dtype.kind not in "biuf":
                raise TypeError
        except (TypeError, ValueError):
            # Its content may be cases, and this message goes into the run's log.
            given = "None" if value is None else f"a {type(value).__name__} that is not all numbers"
            raise self.wrong(f"returned {given} as {what}; return {wanted}") from None
        if array.squeeze().shape != tuple(size for size in shape if size != 1):
            raise self.wrong(f"returned {what} of shape {array.shape}; return {wanted}")
        return np.ma.filled(array.astype(np.float64), np.nan).reshape(shape)


@dataclass(frozen=True)
class Job:
    code: Code
    parameters: bytes
    stream: tuple[int, ...]
    timeout: float
    width: int
    """The most values that a row gives."""

    phase: ClassVar[int] = 0
    """Tells apart the random numbers of two jobs on one stream."""

    @property
    def streams(self) -> dict[str, tuple[int, ...]]:
        """Of the generators that the code may ask for, by the name of its parameter."""
        return {"rng": self.stream}

    @contextmanager
    def started(self) -> Iterator[Callable[..., Floats]]:
        """A function of a replicate's number and its row of each input."""
        with self.code.loaded() as target:
            yield functools.partial(self.work, Call(self, target))

    def work(self, call: Call, replicate: int, *row: Any) -> Floats:
        raise NotImplementedError


def _fit(call: Call, replicate: int, X: Floats, y: Labels, counts: Labels | None = None) -> Any:
    if counts is not None:
        X, y = X.repeat(counts, axis=0), y.repeat(counts)
    call.rewind(replicate)
    return call.function(X, y)


def _refuse_failure(call: Call, result: Any) -> None:
    if result is None:
        raise NoFit(status.FAILED)
    if isinstance(result, str):
        if result not in _REASONS:
            raise call.wrong(f"gave the status {result!r:.60}; use one of {', '.join(_REASONS)}")
        raise NoFit(_REASONS[result])


class LinearFit(Job):
    """Gives the coefficients, then their standard errors, and then the tuning constant."""

    def work(self, call: Call, replicate: int, *row: Any) -> Floats:
        result, q = _fit(call, replicate, *row), self.width // 2
        if type(result) is np.ndarray and result.shape == (q,) and result.dtype is _FLOAT:
            return result
        if estimators.is_estimator(call.target):
            result = estimators.coefficients(result)
        _refuse_failure(call, result)
        parts = self._parts(call, result, q)
        if parts.get("status", "ok") != "ok":
            _refuse_failure(call, str(parts["status"]))
        _refuse_failure(call, parts.get("coefficients"))
        values, wanted = np.full(self.width, np.nan), f"{q} numbers, the intercept first"
        values[:q] = call.numbers(parts["coefficients"], (q,), "coefficients", wanted)
        if parts.get("standard_errors") is not None:
            values[q:-1] = call.numbers(parts["standard_errors"], (q,), "standard errors", wanted)
        if parts.get("tuning") is not None:
            values[-1] = call.numbers(parts["tuning"], (), "tuning", "one number")
        return values

    def _parts(self, call: Call, result: Any, q: int) -> Mapping[str, Any]:
        if isinstance(result, Mapping):
            if odd := [key for key in result if key not in _KEYS]:
                raise call.wrong(f"returned the key {odd[0]!r}; use {', '.join(_KEYS)}")
            return result
        if callable(result) or hasattr(result, "predict"):
            raise call.wrong("returned a model; give the method `linear = false`")
        if isinstance(result, tuple) and len(result) == 2 and np.size(result[0]) == q:
            return dict(zip(_KEYS, result))
        if isinstance(result, float) and np.isnan(result):
            return {}
        return {"coefficients": result}


@dataclass(frozen=True)
class ModelFit(Job):
    """Fits a model that has no coefficients, and keeps it. A row starts with its place."""

    slot: Any
    batch: int

    def work(self, call: Call, replicate: int, *row: Any) -> Floats:
        # A row comes twice if its first fit turned out to draw from NumPy's unseeded generator.
        _kept.get(self.slot, (0, {}))[1].pop(row[0], None)
        self.model(call, replicate, *row)
        return np.empty(0)

    def model(self, call: Call, replicate: int, place: int, *row: Any) -> Callable[[Floats], Any]:
        if _kept.get(self.slot, (None,))[0] != self.batch:
            _kept[self.slot] = self.batch, {}
        models = _kept[self.slot][1]
        if place not in models:  # not yet fitted, or lost with an earlier child
            result = _fit(call, replicate, *row)
            _refuse_failure(call, result)
            if not (callable(result) or estimators.is_estimator(result)):
                raise call.wrong("has `linear = false`; return a function from cases to scores")
            models[place] = estimators.scorer(result) if hasattr(result, "fit") else result
        return models[place]


class ModelScores(ModelFit):
    """Scores the cases that start the row. The rest of it is as for the fit."""

    phase = 1

    def work(self, call: Call, replicate: int, *row: Any) -> Floats:
        scores = self.model(call, replicate, *row[1:])(row[0])
        wanted = f"a function that gives {self.width} scores for {self.width} cases"
        values = call.numbers(scores, (self.width,), "scores", wanted)
        if np.asarray(scores).dtype == bool:
            return 2 * values - 1
        if np.isnan(values).any():
            raise NoFit(status.FAILED)
        return values


@dataclass(frozen=True)
class Drawing(Job):
    """Gives X and then y."""

    n: int
    shared_stream: tuple[int, ...] = (1,)
    """The same for a training set and its test sample."""

    @property
    def streams(self) -> dict[str, tuple[int, ...]]:
        return super().streams | {"shared_rng": self.shared_stream}

    def work(self, call: Call, replicate: int, *row: Any) -> Floats:
        X, y, _ = self.cases(call, replicate, self.width // self.n - 1)
        return np.concatenate([X.ravel(), y])

    def cases(self, call: Call, replicate: int, p: int | None) -> tuple[Floats, Floats, Any]:
        call.rewind(replicate)
        result, n = call.function(self.n), self.n
        if not isinstance(result, tuple | list) or len(result) not in (2, 3):
            raise call.wrong(f"returned {type(result).__name__}; return X, y")
        if p is None:
            p = max(np.shape(result[0])[-1], 1) if np.ndim(result[0]) > 1 else 1
        X = call.numbers(result[0], (n, p), "X", f"n = {n} rows, with the same columns each time")
        y = call.numbers(result[1], (n,), "y", f"n = {n} labels")
        if not np.isfinite(X).all():
            raise call.wrong("returned NaN or infinity in X; return finite numbers")
        if (odd := y[(y != 0) & (y != 1)]).size:
            raise call.wrong(f"returned the label {odd[0]:g}; code the classes as 0 and 1")
        return X, y, result[2] if len(result) == 3 else None


def describe_population(job: Drawing) -> tuple[int, list[float] | None]:
    """The number of predictors and the true coefficients, from the first draws that work."""
    with job.code.loaded() as target:
        call, found, failure = Call(job, target), [], None
        for replicate in range(8):
            np.random.seed(replicate)
            try:
                found.append(job.cases(call, replicate, None))
            except Exception as error:
                failure = error
            if len(found) == 2:
                break
    if failure is not None and not found:
        raise failure
    p, truths = found[0][0].shape[1], [truth for _, _, truth in found if truth is not None]
    wanted = f"{p + 1} numbers, the intercept first"
    truths = [call.numbers(each, (p + 1,), "true coefficients", wanted).tolist() for each in truths]
    if truths and (truths[0] != truths[-1] or not np.isfinite(truths).all()):
        raise call.wrong("must return the same finite true coefficients each time, or none")
    return p, truths[0] if truths else None


@dataclass(frozen=True)
class Measuring(Job):
    names: tuple[str, ...]
    """Of the function's parameters that the inputs go to."""

    def work(self, call: Call, replicate: int, *row: Any) -> Floats:
        call.rewind(replicate)
        result = call.function(**dict(zip(self.names, row)))
        return call.numbers(np.nan if result is None else result, (1,), "a value", "one number")
