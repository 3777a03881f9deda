"""sources/: the copy of users' code that a run keeps, and making components of it again.

`code.json` says which files and parameters make each of the study's components. It names none of
this package's modules, so it outlives their renaming.
"""

import functools
import hashlib
import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from discrimlab.pipeline.component import Component, digest, validate
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.store.growth import is_plain
from discrimlab.pipeline.store.manifest import SOURCES, CellIndex, Manifest
from discrimlab.pipeline.store.restoring import read_published
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.user.base import Bound, UserComponent, profile_of
from discrimlab.pipeline.user.code import Code
from discrimlab.pipeline.user.confidential import holds_data
from discrimlab.pipeline.user.fingerprints import short_digest
from discrimlab.pipeline.user.measures import UserMeasure
from discrimlab.pipeline.user.methods import PythonMethod
from discrimlab.pipeline.user.populations import UserPopulation, probe
from discrimlab.pipeline.user.rules import UserRule

INDEX = f"{SOURCES}/code.json"
PICKLED_STUDY = f"{SOURCES}/study.pickle"
"""What version 0.1.0 kept instead of the index."""

_KINDS: dict[str, type[UserComponent]] = {
    "method": PythonMethod,
    "rule": UserRule,
    "measure": UserMeasure,
    "population": UserPopulation,
}


def source_files(study: Study) -> dict[str, bytes]:
    """By path within the run. Each version has its own folder, so none is ever overwritten."""
    populations = {id(cell.population): cell.population for cell in study.cells}
    files: dict[str, bytes] = {}
    entries: dict[int, dict[str, Any]] = {}
    for component in (*study.methods.values(), *study.measures.values(), *populations.values()):
        sources = component.sources()
        folder = f"{SOURCES}/{_folder_for(tuple(sorted(sources.items())))}"
        files |= {f"{folder}/{name}": content for name, content in sources.items()}
        if isinstance(component, UserComponent):
            entries[id(component)] = _entry(component, folder, files)
    if entries:
        places = {key: place for place, key in enumerate(entries)}
        index = {
            "components": list(entries.values()),
            "method": {name: places.get(id(x)) for name, x in study.methods.items()},
            "measure": {name: places.get(id(x)) for name, x in study.measures.items()},
            "population": [places.get(id(cell.population)) for cell in study.cells],
        }
        files[INDEX] = json.dumps(index).encode()
    return files


@functools.lru_cache(64)  # every cell's population may have the same large file
def _folder_for(sources: tuple[tuple[str, bytes], ...]) -> str:
    digests = [(name, hashlib.sha256(content).hexdigest()) for name, content in sources]
    return digest(digests).hex()[:12]


def _entry(component: UserComponent, folder: str, files: dict[str, bytes]) -> dict[str, Any]:
    """Parameters that are objects are added to `files`."""
    bound, code = component.bound, component.bound.code
    parameters = pickle.loads(bound.pickled)  # which this process has made
    if code.has_data or holds_data(*parameters.values()):
        return {"name": code.name, "has_data": True}
    if not (is_plain(parameters) and json.loads(json.dumps(parameters, default=str)) == parameters):
        parameters = f"{folder}/parameters-{short_digest(bound.pickled)}.pickle"
        files[parameters] = bound.pickled
    return {
        "kind": next(name for name, kind in _KINDS.items() if isinstance(component, kind)),
        "name": code.name,
        "fingerprint": code.fingerprint,
        "module": code.module,
        "folder": str(code.folder),
        "files": {path: f"{folder}/{name}" for path, name in code.kept_names().items()},
        "pickle": f"{folder}/{code.pickle_name}" if code.pickled else None,
        "settings": component.model_dump(exclude_defaults=True, exclude={"bound", "found"}),
        "parameters": parameters,
    }


class KeptCode:
    """Components from a run's copy of users' code. Asking for one runs that code."""

    def __init__(self, run: Path, manifest: Manifest) -> None:
        self._run, self._manifest = run, manifest

    def component(self, kind: str, key: str | CellIndex) -> Any:
        """A method or a measure by its name, or the population of a cell."""
        place: Any = key if isinstance(key, str) else self._manifest.asked.cells.index(key)
        if PICKLED_STUDY in self._manifest.published:
            return self._from_pickled_study(kind, place)
        index = json.loads(self._read(INDEX))
        entry = index["components"][index[kind][place]]
        if entry.get("has_data"):
            raise InputError(
                f"{entry['name']} uses data, of which the run keeps only a digest; give the study "
                "itself, with --study FILE or with study= in Python"
            )
        bound = self._bound(entry)
        found = {"found": probe(bound)} if kind == "population" else {}
        return _made(_KINDS[entry["kind"]], {**entry["settings"], **found, "bound": bound})

    def _bound(self, entry: Mapping[str, Any]) -> Bound:
        files = {path: self._read(name) for path, name in entry["files"].items()}
        pickled = self._read(entry["pickle"]) if entry["pickle"] else b""
        named = entry["name"], entry["fingerprint"], entry["module"], Path(entry["folder"])
        code = Code(short_digest(repr((named, files, pickled))), *named, files, pickled)
        profile_of(code)  # the first to load it is the child, where a crash does no harm
        parameters = entry["parameters"]
        return Bound.of(code, self._load(parameters) if isinstance(parameters, str) else parameters)

    def _from_pickled_study(self, kind: str, place: Any) -> Component:
        study: Study = self._load(PICKLED_STUDY)
        if kind == "population":
            old: Component = study.cells[place].population
        else:
            old = (study.methods if kind == "method" else study.measures)[place]
        return _made(type(old), vars(old))  # which gives later fields their defaults

    def _load(self, name: str) -> Any:
        try:
            return pickle.loads(self._read(name))
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise RunError(
                f"{self._run / name} cannot be loaded ({error}); "
                "use the versions in the run's invocations.jsonl"
            ) from None

    def _read(self, name: str) -> bytes:
        return read_published(self._run, self._manifest, name)


def _made(kind: type[Component], values: Mapping[str, Any]) -> Component:
    return validate(kind, values, "the run's copy of the code")
