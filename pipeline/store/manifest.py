"""run.json: everything that a run has ever held, and what its latest study asks for.

It is plain data. Reading a run needs neither the kernels nor the code of the study's methods.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from discrimlab.pipeline.component import digest
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.precision import Precision, read_precision
from discrimlab.pipeline.store.layout import RESULTS, BlockFiles, Column, Layout
from discrimlab.pipeline.store.shards import DamagedFile, damage_error

FORMAT = 1
NAME = "run.json"
COPY = "run.copy.json"
"""Nothing else in a run could replace its manifest, so it is kept twice."""
SOURCES = "sources"

_PLAIN_FIELDS = ("seed", "replicates", "methods", "factors", "generations", "published")
_LATER_FIELDS = ("check_version", "inputs")
"""Runs of version 0.1.0 lack these, and get their defaults."""

CellIndex = tuple[int, ...]
"""A cell's place along each factor's axis in the store."""


@dataclass(frozen=True)
class StoredCell:
    definition: dict[str, Any]
    terms: int
    true_coefficients: list[float] | None


@dataclass(frozen=True)
class StoredMeasure:
    definition: dict[str, Any]
    per_term: bool
    better: str


@dataclass(frozen=True)
class Asked:
    """The latest study, in its own order."""

    name: str
    file: dict[str, Any]
    replicates: int
    methods: list[str]
    measures: list[str]
    factors: dict[str, list[Any]]
    cells: list[CellIndex]
    folder: str = ""
    """Where the file's relative paths started."""
    recompute: list[str] = field(default_factory=list)
    """What `--recompute` has replaced since the run was last complete."""
    from_file: bool = True
    """False if the study had Python objects, of which `file` has only the names."""
    remarks: list[str] = field(default_factory=list)
    """What its populations have to tell a reader of the results."""

    @cached_property
    def columns(self) -> list[Column]:
        variables = ("status", *self.measures)
        return [(variable, method) for method in self.methods for variable in variables]


@dataclass(frozen=True)
class Manifest:
    """Methods and levels are in the order of the store's axes, which only ever get longer."""

    layout: Layout
    seed: int
    replicates: int
    methods: dict[str, dict[str, Any]]
    measures: dict[str, StoredMeasure]
    factors: dict[str, list[Any]]
    cells: dict[CellIndex, StoredCell]
    asked: Asked
    generations: dict[str, int] = field(default_factory=dict)
    """How often each method or measure was recomputed. It is part of their fingerprints."""
    published: dict[str, int] = field(default_factory=dict)
    """The checksums of zarr's metadata and of the copies of the user's files."""
    check_version: int = 1
    """The rule by which the precision checks that are in force were made."""
    inputs: list[str] = field(default_factory=list)
    """Digests of the paths of the files that the study was read from, which no output replaces."""

    @cached_property
    def precision(self) -> Precision | None:
        return read_precision(
            self.asked.file, self.asked.methods, self.asked.measures, self.per_term
        )

    @cached_property
    def terms(self) -> int:
        return max(cell.terms for cell in self.cells.values())

    @cached_property
    def per_term(self) -> frozenset[str]:
        return frozenset(name for name, measure in self.measures.items() if measure.per_term)

    @cached_property
    def fingerprints(self) -> dict[Column, str]:
        """Of each column's definition. Populations cannot change within a run."""
        variables = {"status": None} | {name: m.definition for name, m in self.measures.items()}
        again = self.generations.get
        return {
            (variable, method): digest(
                [self.seed, definition, measure, again(method, 0), again(variable, 0)]
            ).hex()[:12]
            for method, definition in self.methods.items()
            for variable, measure in variables.items()
        }

    def labels(self, cell: CellIndex) -> dict[str, Any]:
        return {name: levels[i] for (name, levels), i in zip(self.factors.items(), cell)}

    def blocks(self, replicates: int) -> Iterator[tuple[int, int]]:
        """The number of each block that this many replicates touch, and how many lie in it."""
        for block, first in enumerate(range(0, replicates, self.layout.block)):
            yield block, min(self.layout.block, replicates - first)

    def files(self, run: Path, cell: CellIndex, block: int) -> BlockFiles:
        terms = self.cells[cell].terms
        return BlockFiles(run, self.layout, tuple(self.methods), self.per_term, cell, terms, block)

    def to_json(self) -> bytes:
        content = {
            **{name: getattr(self, name) for name in (*_PLAIN_FIELDS, *_LATER_FIELDS)},
            "layout": asdict(self.layout),
            "measures": {name: vars(measure) for name, measure in self.measures.items()},
            "cells": [{"index": index, **vars(cell)} for index, cell in self.cells.items()],
            "asked": {name: getattr(self.asked, name) for name in Asked.__match_args__},
        }
        return json.dumps({"format": FORMAT, "checksum": _checksum(content), **content}).encode()


def _checksum(content: Any) -> str:
    return digest(json.dumps(content)).hex()[:16]


def is_run(folder: Path) -> bool:
    """Whether it is one, or was before it was damaged. Other programs write a run.json too."""
    if (folder / COPY).exists() or all((folder / x).exists() for x in (RESULTS, "records.jsonl")):
        return True
    try:
        with open(folder / NAME, "rb") as file:
            return re.match(rb'{"format": \d+, "checksum": "', file.read(40)) is not None
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return False


def read_manifest(run: Path) -> Manifest:
    try:
        return _read(run / NAME)
    except DamagedFile as damage:
        if is_run(run):
            raise damage_error(damage) from None
        raise InputError(f"{run} is not a run; give the folder that `run` wrote") from None


def recover_manifest(run: Path) -> Manifest | None:
    """From its copy if need be. None if the folder is not yet a run."""
    for name in (NAME, COPY):
        with suppress(DamagedFile):
            return _read(run / name)
    if is_run(run):
        raise RunError(
            f"{run / NAME} and {COPY} are both damaged; restore one, or use --out to start afresh"
        )
    return None


def _read(path: Path) -> Manifest:
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("format")
        if version > FORMAT and is_run(path.parent):
            raise InputError(f"{path.parent} has format {version}; upgrade discrimlab to open it")
        if content.pop("checksum") != _checksum(content):
            raise KeyError("checksum")
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedFile(f"{path} is missing") from None
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        raise DamagedFile(f"{path} fails its checksum") from None
    asked = content["asked"]
    manifest = Manifest(
        **{name: content[name] for name in _PLAIN_FIELDS},
        **{name: content[name] for name in _LATER_FIELDS if name in content},
        layout=Layout(**content["layout"]),
        measures={name: StoredMeasure(**each) for name, each in content["measures"].items()},
        cells={tuple(cell.pop("index")): StoredCell(**cell) for cell in content["cells"]},
        asked=Asked(**{**asked, "cells": list(map(tuple, asked["cells"]))}),
    )
    _refuse_odd_names(manifest, path)
    return manifest


def _refuse_odd_names(manifest: Manifest, path: Path) -> None:
    """These become parts of paths. A checksum does not help, as anyone can compute it."""
    asked = manifest.asked
    names = [*manifest.measures, *manifest.factors, *asked.measures, *asked.factors]
    numbers = [*vars(manifest.layout).values()]
    numbers += [place for index in (*manifest.cells, *asked.cells) for place in index]
    odd = [name for name in names if not re.fullmatch(r"\w+", str(name), re.ASCII)]
    odd += [number for number in numbers if not isinstance(number, int)]
    for name in manifest.published:
        parts = PurePosixPath(name).parts
        if ".." in parts or parts[:1] not in ((RESULTS,), (SOURCES,)):
            odd.append(name)
    if odd:
        raise RunError(
            f"{path} has the name {odd[0]!r:.60}, which discrimlab never writes and which could "
            "lead out of the run; do not use this run"
        )
