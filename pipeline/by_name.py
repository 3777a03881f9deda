"""Make xarray understand the names of methods and statuses in a run's results.

xarray takes the keyword in `results.sel(method="ldf")` for its own way of filling gaps, and so
selects nothing. It also finds no status equal to "ok", since statuses are stored as codes. Neither
raises an error. A subclass would be lost in `merge` or `concat`, so xarray's own methods are
wrapped. The wrappers change only calls that would otherwise go wrong in those two ways.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from discrimlab.kernels.status import NAMES
from discrimlab.pipeline.errors import unknown

_FILL_METHODS = ("nearest", "pad", "ffill", "backfill", "bfill")
_OWN_OPTIONS = ("tolerance", "drop", "copy", "fill_value")


def _names_methods(results: Any, value: Any) -> bool:
    is_fill = value is None or (isinstance(value, str) and value in _FILL_METHODS)
    if "method" not in results.coords:  # if it is ours, xarray is to say that it has no methods
        return not is_fill and "replicates" in results.coords
    return not is_fill or value in results["method"].values.ravel().tolist()


def _selecting_methods(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def select(results: Any, indexers: Any = None, *more: Any, **options: Any) -> Any:
        if "method" in (indexers or {}) or not _names_methods(results, options.get("method")):
            return original(results, indexers, *more, **options)
        chosen = {"method": options.pop("method")}
        if indexers:
            return original(results, {**indexers, **chosen}, *more, **options)
        own = {key: options.pop(key) for key in _OWN_OPTIONS if key in options}
        return original(results, options | chosen, *more, **own)

    return select


def _as_codes(value: Any) -> Any:
    if isinstance(value, str):
        if value not in NAMES:
            raise unknown("status", value, NAMES)
        return NAMES.index(value)
    is_text = isinstance(value, np.ndarray) and value.dtype.kind in "UO"
    if is_text or isinstance(value, list | tuple | set):
        return [_as_codes(item) for item in value]
    return value


def _comparing_statuses(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def compare(array: xr.DataArray, *others: Any, **options: Any) -> Any:
        is_ours = array.attrs.get("flag_meanings") == " ".join(NAMES) or (
            array.name == "status" and "method" in array.coords
        )
        if is_ours and array.dtype.kind in "if":
            others = tuple(map(_as_codes, others))
            options = {key: _as_codes(value) for key, value in options.items()}
        return original(array, *others, **options)

    return compare


@functools.cache
def teach_xarray() -> None:
    """Call this before handing results to a user. A second call does nothing."""
    for kind in (xr.Dataset, xr.DataArray):
        for name in ("sel", "reindex"):
            setattr(kind, name, _selecting_methods(getattr(kind, name)))
    for name in ("__eq__", "__ne__", "isin"):
        setattr(xr.DataArray, name, _comparing_statuses(getattr(xr.DataArray, name)))
