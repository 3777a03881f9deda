"""Fit a method to data that the caller brings."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from discrimlab.kernels import status as statuses
from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import Batch, cpu_device
from discrimlab.kernels.engine.program import Floats, actions
from discrimlab.kernels.formulas import Array, Tape
from discrimlab.pipeline import limits
from discrimlab.pipeline.component import as_toml
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.notices import Notice, Notices, reporting_to
from discrimlab.pipeline.registry import default_name, make_method
from discrimlab.pipeline.sample import Randomness, Sample
from discrimlab.pipeline.separation import settle
from discrimlab.pipeline.user.code import is_user_code

More = Callable[[Sample, Method, Fit], dict[str, Array]]
"""Records further results of a fit, such as its errors."""

# Data sets are copied in a few at a time, so that the kernels find them in the cache.
_VALUES_AT_ONCE = 120_000
# A larger group of lanes would leave the cache as it is copied, and is read where it is.
_VALUES_IN_CACHE = 250_000
_BYTES_KEPT = 200 << 20
_PROGRAMS_KEPT = 16
_ROUNDING_STEPS = 4
_STATUS_NAMES = np.array(statuses.NAMES)
_recent = threading.local()


def fit(method: Any, X: ArrayLike, y: ArrayLike, /, **parameters: Any) -> dict[str, Any]:
    """Fit a method to one data set, or to many of one shape.

    Parameters
    ----------
    method
        A method's name, such as "rlr"; a function, shrinkage rule or scikit-learn classifier; or
        "file.py:function" or "module:Class".
    X
        Predictors, (n, p) or (replicates, n, p), with no column of ones.
    y
        Labels 0 and 1, (n,) or (replicates, n). One X or one y serves every replicate of the other.
        A pandas Series is matched to a DataFrame by its index.
    **parameters
        The method's parameters.

    Returns
    -------
    dict
        "coefficients" has the intercept first, and a positive score means y = 1. "status" is "ok"
        or the reason why there is no fit; the numbers are then NaN. Some methods add
        "standard_errors", "tuning" (the k or penalty chosen) and more. With many data sets, each
        value has them as its first axis.

    Examples
    --------
    >>> fit("ldf", [[0.0], [2.0], [3.0], [5.0]], [0, 0, 1, 1])["coefficients"]
    array([-7.5,  3. ])
    >>> print(fit("llr", [[0.0], [2.0], [3.0], [5.0]], [0, 0, 1, 1])["status"])
    separated
    """
    # A user's own code gets its tuples and arrays as they are: `2 * list` would not fail.
    intact = (tuple, np.ndarray) if is_user_code(method) else ()
    given = {k: v if isinstance(v, intact) else as_toml(v) for k, v in parameters.items()}
    made = make_method(method, given, Path(), f"method {default_name(method)}")
    cases, labels, single = _check_data(X, _in_order_of(X, y))
    try:
        made.check(cases.shape[2])
    except ValueError as error:
        raise InputError(f"method {default_name(method)}: {error}") from None
    notices = Notices()
    if is_user_code(method):
        _refuse_non_finite(cases, range(len(cases)), single)
    results = fit_arrays(made, cases, labels, notices)
    # The kernels fail on such values, so the data sets that were fitted need no second reading.
    unread = (results["status"] == statuses.OVERFLOW) | (results["status"] == statuses.ONE_CLASS)
    _refuse_non_finite(cases, np.flatnonzero(unread), single)
    never_works = np.all(results["status"] == statuses.ERROR)
    for notice in notices.by_key.values():
        if never_works and notice.replicate is not None:
            raise InputError(f"method {default_name(method)}: {notice.text}")
        log_notice(default_name(method), notice)
    results["status"] = _STATUS_NAMES[results["status"]]
    return {name: values[0] for name, values in results.items()} if single else results


def log_notice(method: str, notice: Notice) -> None:
    times = f" ({notice.count:,} times)" if notice.count > 1 else ""
    logging.getLogger("discrimlab").warning(f"method {method}{times}: {notice.text}")


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asanyarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError
        return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of real numbers") from None


def _without_float32_rounding(given: Any, cases: Floats) -> Floats:
    """Make constant each float32 column that varies only by its own rounding."""
    kinds = getattr(given, "dtypes", [getattr(given, "dtype", None)])
    steps = np.array([np.finfo(x).eps if x == np.float32 else 0 for x in kinds])
    if not steps.any():
        return cases
    low, high = cases.min(axis=-2, keepdims=True), cases.max(axis=-2, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.where(high - low < _ROUNDING_STEPS * steps * np.abs(low), low, cases)


def _in_order_of(X: Any, y: Any) -> Any:
    """Match a pandas Series of labels to a DataFrame's rows by their index, as pandas would."""
    if not (hasattr(X, "iloc") and hasattr(y, "iloc") and y.ndim == 1) or X.index.equals(y.index):
        return y
    if len(X) != len(y) or not (X.index.is_unique and X.index.isin(y.index).all()):
        raise InputError(
            "X and y have different indexes, so their rows cannot be matched; "
            "give them the same index, or pass y.to_numpy() if they are in the same order"
        )
    return y.reindex(X.index)


def _check_data(X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats, bool]:
    cases, labels = _numbers("X", X), _numbers("y", y)
    if cases.ndim not in (2, 3) or 0 in cases.shape:
        raise InputError(f"X has shape {cases.shape}; give (n, p) or (replicates, n, p)")
    cases, (n, p) = _without_float32_rounding(X, cases), cases.shape[-2:]
    replicates = cases.shape[:-2] or labels.shape[:1]
    if labels.shape not in ((n,), (*replicates, n)) or not labels.size:
        raise InputError(f"y has shape {labels.shape}, but X has {cases.shape}; give a label a row")
    if p > limits.PREDICTORS:
        raise InputError(f"X has {p} predictors; the limit is {limits.PREDICTORS}")
    counts = [np.count_nonzero(labels == label) for label in (0, 1)]
    if sum(counts) < labels.size:
        other = labels[(labels != 0) & (labels != 1)][0]
        raise InputError(f"y holds {other:g}; code the two classes as 0 and 1")
    # In a batch, one data set with a single class gets a status and leaves the others alone.
    if 0 in counts:
        raise InputError(f"every label is {labels.flat[0]:g}; y needs cases of both 0 and 1")
    single = (cases.ndim, labels.ndim) == (2, 1)
    shape = (1 if single else replicates[0], n)
    return np.broadcast_to(cases, (*shape, p)), np.broadcast_to(labels, shape), single


def _refuse_non_finite(cases: Floats, data_sets: Iterable[int], single: bool) -> None:
    for data_set in data_sets:
        if not np.isfinite(X := cases[data_set]).all():
            row, column = map(int, np.argwhere(~np.isfinite(X))[0])
            place = [row, column] if single else [int(data_set), row, column]
            raise InputError(f"X{place} is {X[row, column]}; remove that case or fill it in")


class Fitter:
    """Fits a method to data sets of one shape. Its program is loaded when it is first called."""

    def __init__(self, method: Method, shape: tuple[int, ...], more: More | None = None) -> None:
        """`shape` is that of X: (replicates, n, p)."""
        tape, (replicates, n, p) = Tape(), shape
        self.device = cpu_device(1 if replicates == 1 else None)
        self.program, self.tier = tape, Tier.GENERAL
        self._at_once = _at_once(shape)
        # Every data set counts as replicate 0, so its folds do not depend on its place in a batch.
        random = Randomness("fit", tape.constant(0))
        self._sample = Sample.of(tape.empty(n, tape.size(p)), tape.empty(n), random)
        self._notices = Notices()
        with reporting_to(self._notices, {}):
            self._outputs = _record_fit(method, more, self._sample)
        is_large = replicates > 1 and n * p * self.device.width > _VALUES_IN_CACHE
        only_kernels = len(tape.launches) == len(list(actions(tape.steps)))
        self._sample.X.storage.is_borrowed = is_large and only_kernels
        self.batch: Batch | None = None

    def __call__(
        self, X: Floats, y: Floats, notices: Notices | None = None
    ) -> dict[str, NDArray[Any]]:
        """As `fit`, for checked data with replicates first. The status is given as its code."""
        self._notices.by_key = notices.by_key if notices else {}
        results = self._run(X, y)
        status = results.pop("status").astype(np.int8)
        undecided = status == statuses.UNDECIDED
        if undecided.any():
            status[undecided] = settle(X[undecided], y[undecided])
        failed = np.flatnonzero(status != statuses.OK)
        for values in results.values():
            values[failed] = np.nan
        return {**results, "status": status}

    def _run(self, X: Floats, y: Floats) -> dict[str, NDArray[Any]]:
        sample, outputs = self._sample, self._outputs
        if self.batch is None:
            exposed = [sample.X, sample.y, *outputs.values()]
            self.batch = self.device.load(self.program, exposed, self._at_once, self.tier)
        results = {name: np.empty((len(X), *out.shape)) for name, out in outputs.items()}
        for first in range(0, len(X), self.batch.capacity):
            some = slice(first, first + self.batch.capacity)
            count = len(X[some])
            self.batch.write(sample.X, X[some])
            self.batch.write(sample.y, y[some])
            self.batch.run(count)
            for name, output in outputs.items():
                results[name][some] = self.batch.read(output, count)
        return {name: v[:, 0] if v.shape[1:] == (1,) else v for name, v in results.items()}


def _at_once(shape: tuple[int, ...]) -> int:
    replicates, n, p = shape
    return 1 if replicates == 1 else max(min(replicates, _VALUES_AT_ONCE // (n * p)), 2)


def _record_fit(method: Method, more: More | None, sample: Sample) -> dict[str, Array]:
    fit = method.fit(sample)
    rule = sample.tape.constant([np.nan] * sample.q) if fit.rule is None else fit.rule
    outputs = {"coefficients": rule, "status": fit.status, **fit.details}
    if fit.standard_errors is not None:
        outputs["standard_errors"] = fit.standard_errors()
    return outputs | (more(sample, method, fit) if more else {})


def compile_together(fitters: Sequence[Fitter], replicates: int, least: Tier) -> None:
    """Compile fitters of one shape on all cores, as far as so many data sets make it worthwhile."""
    device, programs = fitters[0].device, [fitter.program for fitter in fitters]
    device.compile(programs, tier := device.cheapest_tier(programs, replicates, least))
    for fitter in fitters:
        if fitter.tier != tier:
            fitter.tier, fitter.batch = tier, None


@dataclass
class _Kept:
    fitter: Fitter
    data_sets: int = 0
    reviewed: int = 0
    """How many data sets it had been given when its tier was last chosen."""


def fit_arrays(
    method: Method, X: Floats, y: Floats, notices: Notices | None = None
) -> dict[str, NDArray[Any]]:
    """As a new `Fitter` would. Making one costs more than a small fit, so the latest are kept."""
    recent: OrderedDict[Any, _Kept] = vars(_recent).setdefault("kept", OrderedDict())
    key = repr(method.definition()), X.shape[1:], _at_once(X.shape)
    is_new = key not in recent
    recent[key] = kept = _Kept(Fitter(method, X.shape)) if is_new else recent.pop(key)
    kept.data_sets += len(X)
    if kept.data_sets > 2 * kept.reviewed:  # a loop of small calls can come to repay specialising
        compile_together([kept.fitter], kept.data_sets, kept.fitter.tier)
        kept.reviewed = kept.data_sets
    results = kept.fitter(X, y, notices)
    while is_new and (len(recent) > _PROGRAMS_KEPT or _bytes(recent.values()) > _BYTES_KEPT):
        recent.popitem(last=False)
    return results


def _bytes(kept: Iterable[_Kept]) -> int:
    return sum(each.fitter.batch.nbytes for each in kept if each.fitter.batch)
