"""Tell settings from data among the values that users' code is given or refers to.

Data may be confidential cases, and runs are shared. So a run keeps only a digest of them.
"""

import ast
import functools
import linecache
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from discrimlab.pipeline.user.fingerprints import global_names, is_installed, pickled_parts

MOST_NUMBERS = 10
_LONGEST_TEXT = 200
_MOST_ITEMS = 200
_COLLECTIONS = (list, tuple, set, frozenset, Mapping)
# Python's own entries in a class or a module, which are collections but hold no values.
_DESCRIPTIONS = {"__doc__", "__annotations__", "__builtins__", "__spec__", "__loader__", "__path__"}
_DESCRIPTIONS |= {"__all__", "__slots__", "__slotnames__", "__match_args__"}
_DESCRIPTIONS |= {"__static_attributes__", "__dataclass_fields__", "_fields", "_field_defaults"}


def holds_data(*values: Any) -> bool:
    """Whether any of them is, or refers to, more than code and settings.

    A setting is a number, a short line of text, or a collection of a few numbers.

    >>> holds_data(0.5, "lbfgs", [10, 5], np.ones(3), lambda x: x)
    False
    >>> cases = np.ones((40, 2))
    >>> holds_data(cases), holds_data(["Ann", "Bo"]), holds_data(lambda x, cases=cases: x)
    (True, True, True)
    """
    waiting, seen = list(values), dict[int, Any]()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value  # kept alive, so that its id is not used again
        if isinstance(value, str | PurePath):
            if len(str(value)) > _LONGEST_TEXT or "\n" in str(value):
                return True
        elif isinstance(value, (*_COLLECTIONS, np.ndarray)):
            code = _code_in(value)
            if code is None:
                return True
            waiting += code
        elif isinstance(value, np.generic) or _is_number(value):
            if isinstance(value, np.void | np.bytes_):  # a whole record
                return True
        elif _is_a_table(value):
            return True
        else:
            waiting += _named_values(value)
    return False


def _is_number(value: Any) -> bool:
    return value is None or isinstance(value, numbers.Number | np.bool_)


def _is_a_table(value: Any) -> bool:
    if _is_code(value) or isinstance(value, range):
        return False
    return hasattr(type(value), "__len__") or hasattr(type(value), "__array__")


def _is_code(value: Any) -> bool:
    return callable(value) or isinstance(value, ModuleType) or hasattr(type(value), "fit")


def _code_in(collection: Any) -> list[Any] | None:
    """The code in a collection, or None if it holds anything else but a few numbers.

    Text may stand beside code, as the names of a pipeline's steps do.
    """
    waiting, code, count = [collection], list[Any](), 0
    for _ in range(_MOST_ITEMS):  # a collection may hold itself
        if not waiting:
            return code
        value = waiting.pop()
        if isinstance(value, np.ndarray):
            count += value.size if value.dtype.kind in "biuf" else MOST_NUMBERS + 1
        elif _is_number(value):
            count += 1
        elif _is_code(value):
            code.append(value)
        elif not isinstance(value, _COLLECTIONS) or len(value) > MOST_NUMBERS:
            return None
        else:
            items = [*value, *value.values()] if isinstance(value, Mapping) else list(value)
            texts = [item for item in items if isinstance(item, str)]
            if len(texts) > sum(map(_is_code, items)):
                return None
            code += texts
            waiting += [item for item in items if not isinstance(item, str)]
        if count > MOST_NUMBERS:
            return None
    return None


def _named_values(value: Any) -> Iterable[Any]:
    """All that is pickled with an object, as far as it is not imported by its name."""
    if isinstance(value, ModuleType):
        return () if is_installed(value) else _members(vars(value))
    if isinstance(value, type | FunctionType):
        module = sys.modules.get(value.__module__)
        if module and is_installed(module) and "<" not in value.__qualname__:
            return ()
        return _members(vars(value), *_of_definition(value))
    if isinstance(value, functools.partial):
        # `vars` would give it an empty dictionary, and so another fingerprint.
        attributes = pickled_parts(value)[2][3] or {}
        return _members(attributes, value.func, *value.args, *value.keywords.values())
    if isinstance(value, property):
        return value.fget, value.fset, value.fdel
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if hasattr(value, "py_func"):  # compiled by Numba
        return [value.py_func]
    if isinstance(value, BuiltinFunctionType):
        return [value.__self__]
    maker, arguments, state, *items = [*pickled_parts(value), None, None, None]
    if isinstance(maker, str):  # it is imported by this name
        return _members(getattr(value, "__dict__", {}))
    attributes = state if isinstance(state, dict) else {"state": state}
    return _members(attributes, maker, *(arguments or ()), *items)


def _of_definition(value: type | FunctionType) -> Iterator[Any]:
    if isinstance(value, type):
        yield from value.__bases__
        return
    yield from value.__defaults__ or ()
    yield from (value.__kwdefaults__ or {}).values()
    yield from (cell.cell_contents for cell in value.__closure__ or ())
    yield from (value.__globals__.get(name) for name in global_names(value.__code__))


def _members(namespace: Mapping[str, Any], *more: Any) -> list[Any]:
    return [*(value for name, value in namespace.items() if name not in _DESCRIPTIONS), *more]


def source_of(functions: Iterable[FunctionType]) -> dict[str, bytes]:
    """By file, the text of these functions alone, each on the lines where it stood.

    The rest of a script or a notebook's cell may well spell out cases.
    """
    starts: dict[str, set[int]] = {}
    for function in functions:
        code = function.__code__
        starts.setdefault(code.co_filename, set()).add(code.co_firstlineno)
    texts = {
        name: _excerpt("".join(linecache.getlines(name)), frozenset(lines))
        for name, lines in sorted(starts.items())
    }
    return {name: text.encode() for name, text in texts.items() if text}


@functools.lru_cache(64)  # every cell's population asks
def _excerpt(text: str, starts: frozenset[int]) -> str:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return ""
    lines: dict[int, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
            if first in starts:
                segment = " " * node.col_offset + (ast.get_source_segment(text, node) or "")
                for number, line in enumerate(segment.splitlines(), node.lineno):
                    lines.setdefault(number, line)
    return "".join(f"{lines.get(number, '')}\n" for number in range(1, max(lines, default=0) + 1))
