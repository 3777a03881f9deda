"""Digests of users' code that change when it does, and not with its folder or the process."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_LOOKS_NAMES_UP = {"globals", "vars", "eval", "exec"}
_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_BOOKKEEPING = {"__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "_abc_impl"}
_BOOKKEEPING |= {"__slotnames__"}  # pickling an instance adds it


def short_digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:16]


def relevant_source(tree: ast.Module, name: str | None = None) -> str:
    """A file without comments and layout, and without definitions that `name` cannot reach.

    So a second method can be added to a file, and the first keeps its results.

    >>> print(relevant_source(ast.parse("K = 2\\nJ = 3\\ndef f(x): return K*x  # why"), "f"))
    K = 2
    def f(x):
        return K * x
    """
    statements = [each for each in tree.body if not _is_inert(each)]
    needed = {name}
    kept: set[ast.stmt] = set()
    while new := [
        each
        for each in statements
        if each not in kept
        if name is None or needed & _LOOKS_NAMES_UP or not _bound(each) or _bound(each) & needed
    ]:
        kept.update(new)
        needed |= {node.id for each in new for node in ast.walk(each) if isinstance(node, ast.Name)}
    return "\n".join(ast.unparse(each) for each in statements if each in kept)


def _is_inert(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If) and not statement.orelse:
        return ast.unparse(statement.test) == "__name__ == '__main__'"
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _bound(statement: ast.stmt) -> set[str]:
    """The names that a statement defines, if that is all it does."""
    match statement:
        case ast.FunctionDef(decorator_list=[]) | ast.ClassDef(decorator_list=[]):
            return {statement.name}
        case ast.Import() | ast.ImportFrom() if statement.names[0].name != "*":
            return {(each.asname or each.name).partition(".")[0] for each in statement.names}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
    return set()


def is_installed(module: ModuleType) -> bool:
    """Whether workers can be expected to import it."""
    if module.__name__.partition(".")[0] == "discrimlab":
        return True
    # A folder with no __init__.py has only a path, and a module that is built in has neither.
    file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    if file is None or module.__name__ == "__main__":
        return module.__name__ != "__main__"
    return is_in_a_package(file)


def is_in_a_package(file: str) -> bool:
    """Whether a file belongs to an installed package or to Python itself."""
    path = Path(file)
    packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return packaged or path.is_relative_to(_STANDARD_LIBRARY)


class Fingerprint:
    """Of a live object and all that it refers to, down to installed packages and their versions.

    A pickle will not do: it holds file names, line numbers and sets in this process's order.
    """

    def __init__(self, value: Any) -> None:
        self.own_modules: set[ModuleType] = set()
        """Those that were met and are not installed."""
        self.functions: list[FunctionType] = []
        self._seen: dict[int, tuple[Any, str]] = {}
        self.digest = short_digest(self._describe(value))

    def _describe(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            parts = [self._describe(part) for part in self._parts(value)]
            ordered = sorted(parts) if isinstance(value, set | frozenset) else parts
            self._seen[id(value)] = value, short_digest(f"{type(value).__name__}{ordered}")
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, list | tuple | set | frozenset):
            return value
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return str(value.dtype), value.shape, short_digest(value.tobytes())
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
        if isinstance(value, ModuleType):
            if self._is_installed(value):
                return [value.__name__]
            return [item for item in vars(value).items() if not item[0].startswith("__")]
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, property):
            return value.fget, value.fset
        if hasattr(value, "__wrapped__"):  # cached, compiled by Numba, or a static method
            return [value.__wrapped__]
        return pickled_parts(value)

    def _is_installed(self, module: ModuleType) -> bool:
        if not (installed := is_installed(module)):
            self.own_modules.add(module)
        return installed

    def _definition(self, value: Any) -> Any:
        module = sys.modules.get(value.__module__)
        if module and self._is_installed(module) and "<" not in value.__qualname__:
            package = sys.modules.get(value.__module__.partition(".")[0])
            return value.__module__, value.__qualname__, str(getattr(package, "__version__", ""))
        if isinstance(value, type):
            members = {k: v for k, v in sorted(vars(value).items()) if k not in _BOOKKEEPING}
            return value.__bases__, members
        self.functions.append(value)
        names = [name for name in global_names(value.__code__) if name in value.__globals__]
        return (
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            [cell.cell_contents for cell in value.__closure__ or ()],
            {name: value.__globals__[name] for name in names},
        )


def global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def pickled_parts(value: Any) -> list[Any]:
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # a lock or descriptor, which has no state that could matter
        return []
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
