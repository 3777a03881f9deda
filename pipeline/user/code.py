"""Users' code, carried by value: a worker runs what the driver read, whatever is on its disk."""

import ast
import functools
import importlib
import importlib.abc
import importlib.util
import linecache
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from discrimlab.pipeline.errors import InputError, unknown
from discrimlab.pipeline.user.confidential import holds_data, source_of
from discrimlab.pipeline.user.fingerprints import Fingerprint, relevant_source, short_digest

_FILE_BYTES = 16 << 20

files_loaded: set[str] = set()
"""Where the modules came from that this process has loaded by value."""


@dataclass(frozen=True)
class Code:
    """A function, class or estimator. Nothing of it runs until it is `loaded`."""

    key: str
    """Equal keys load the same thing."""
    name: str
    fingerprint: str = ""
    """Empty for an installed module, which has to be imported to find out."""
    module: str = field(default="", compare=False)
    """A file in `files`, or a name to import."""
    folder: Path = field(default=Path(), compare=False)
    files: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    """By path from `folder`."""
    pickled: bytes = field(default=b"", compare=False, repr=False)
    has_data: bool = field(default=False, compare=False)
    """Whether `pickled` holds more than code and settings, so that no run may keep it."""

    @contextmanager
    def loaded(self) -> Iterator[Any]:
        """The object. Within the block, `import` finds the files that came with it."""
        importer = _importer(self)
        with importer.installed():
            yield importer.target

    @property
    def pickle_name(self) -> str:
        return f"{self.name.strip('<>')}-{self.fingerprint}.pickle"

    def kept_names(self) -> dict[str, str]:
        """What each of `files` is called in a run."""
        if not self.pickled:
            return {path: path for path in self.files}
        return {path: f"{Path(path).stem.strip('<>')}.py" for path in self.files}

    def sources(self) -> dict[str, bytes]:
        texts = {name: self.files[path] for path, name in self.kept_names().items()}
        if self.pickled and not self.has_data:
            return {self.pickle_name: self.pickled, **texts}
        return texts


def is_user_code(use: Any) -> bool:
    return ":" in use if isinstance(use, str) else callable(use) or hasattr(use, "fit")


def name_of(use: Any) -> str:
    if isinstance(use, str):
        return use.rpartition(":")[2].strip()
    if isinstance(use, functools.partial):
        return name_of(use.func)
    return str(getattr(use, "__name__", type(use).__name__))


def find_code(use: Any, folder: Path) -> Code:
    """From "file.py:name", "module:name" or the object itself."""
    if not isinstance(use, str):
        return carry(use)
    module, name = use.rpartition(":")[0].strip(), name_of(use)
    if not module or not name.isidentifier():
        raise InputError(f'{use!r} names no function; write it like "my_methods.py:shrunk"')
    if module.lower().endswith(".py"):
        path = (folder / Path(module.replace("\\", "/")).expanduser()).absolute()
        folder, module, entries = path.parent, path.name, [path.name]
    elif not (entries := _files_of(module, folder)):
        return Code(use, name, module=module)
    files = _with_imports(entries, folder)
    relevant = [
        _relevant(source, path, name if path == entries[-1] else None)
        for path, source in files.items()
    ]
    key = short_digest(repr((str(folder), module, name, files)))
    return Code(key, name, short_digest(repr([name, *relevant])), module, folder.absolute(), files)


def carry(value: Any) -> Code:
    """A live object, with all that it needs of modules that are not installed."""
    import cloudpickle

    found = Fingerprint(value)
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for module in found.own_modules
        if module.__name__ not in registered and sys.modules.get(module.__name__) is module
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps(value)
    except Exception as error:
        raise InputError(
            f"{name_of(value)} cannot be sent to another process ({error}); "
            'move it to a file, and name it like "my_methods.py:shrunk"'
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return Code(
        short_digest(pickled),
        name_of(value),
        found.digest,
        files=source_of(found.functions),
        pickled=pickled,
        has_data=holds_data(value),
    )


def _files_of(module: str, folder: Path) -> list[str]:
    """The files in `folder` that importing this module would run, outermost first."""
    parts = module.split(".")
    if parts[0] in sys.stdlib_module_names or parts[0] == "discrimlab":
        return []
    stems = ["/".join(parts[: i + 1]) for i in range(len(parts))]
    paths = [path for stem in stems for path in (f"{stem}/__init__.py", f"{stem}.py")]
    return [path for path in paths if (folder / path).is_file()]


def _with_imports(paths: list[str], folder: Path) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    waiting = list(paths)
    while waiting:
        if (path := waiting.pop(0)) not in files:
            files[path] = _read(folder / path)
            modules = _imports(files[path], path)
            waiting += [found for module in modules for found in _files_of(module, folder)]
    return files


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > _FILE_BYTES:
            raise InputError(f"{path} is over {_FILE_BYTES >> 20} MB; keep data in other files")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _parse(source: bytes, path: str) -> ast.Module:
    try:
        return ast.parse(source, path)
    except (SyntaxError, ValueError) as error:
        line, message = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise InputError(f"{path}, line {line}: {message}") from None


# A study makes a population for each cell, and each from the same file.
@functools.lru_cache(64)
def _relevant(source: bytes, path: str, name: str | None) -> str:
    return relevant_source(_parse(source, path), name)


@functools.lru_cache(64)
def _imports(source: bytes, path: str) -> list[str]:
    modules = []
    for node in ast.walk(_parse(source, path)):
        if isinstance(node, ast.Import):
            modules += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = path.split("/")[: -node.level] if node.level else []
            start = [*package, node.module] if node.module else package
            modules += [".".join([*start, each.name]) for each in node.names]
    return modules


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves one `Code`'s files as modules, which it keeps apart from all others."""

    def __init__(self, code: Code) -> None:
        self._code, self._modules = code, dict[str, ModuleType]()
        self._paths: dict[str, str] = {}
        for path in () if code.pickled else code.files:
            # A script may be called anything, even what it imports.
            name = f"discrimlab_user_{code.key}" if path == code.module else _module_name(path)
            self._paths[name] = path
        self._names = {name.rsplit(".", i)[0] for name in self._paths for i in range(9)}

    @contextmanager
    def installed(self) -> Iterator[None]:
        for path, source in self._code.files.items():
            name = path if self._code.pickled else str(self._code.folder / path)
            text = source.decode(errors="replace")
            linecache.cache[name] = (len(source), None, text.splitlines(keepends=True), name)
        others = self._take_modules()
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = self._take_modules()
            sys.modules.update(others)

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self._names if name in sys.modules}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._names:
            return None
        is_package = self._paths.get(name, "__init__.py").endswith("__init__.py")
        return importlib.util.spec_from_loader(name, self, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        if path := self._paths.get(module.__name__):
            module.__file__ = str(self._code.folder / path)
            files_loaded.add(module.__file__)
            compiled = compile(self._code.files[path], module.__file__, "exec")
            exec(compiled, vars(module))

    @functools.cached_property
    def target(self) -> Any:
        code = self._code
        if code.pickled:
            return pickle.loads(code.pickled)
        by_path = {path: name for name, path in self._paths.items()}
        module = importlib.import_module(by_path.get(code.module, code.module))
        if not hasattr(module, code.name):
            names = [name for name in dir(module) if callable(getattr(module, name))]
            public = [name for name in names if not name.startswith("_")]
            raise InputError(f"{code.module}: {unknown('name', code.name, public[:40])}")
        return getattr(module, code.name)


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


_importer = functools.lru_cache(256)(_Importer)
forget_imports = _importer.cache_clear
