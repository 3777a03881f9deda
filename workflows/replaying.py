"""`discrimlab.replay`."""

import logging
import numbers
import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import cpu_device
from discrimlab.kernels.status import NAMES, PENDING
from discrimlab.pipeline import registry
from discrimlab.pipeline.analysis.selection import Names, find_level, pick, pick_one
from discrimlab.pipeline.data.population import FromData
from discrimlab.pipeline.design import Cell, describe
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.measures.base import Measure
from discrimlab.pipeline.measures.of_fit import Coefficients
from discrimlab.pipeline.methods.base import Method
from discrimlab.pipeline.simulation import Results, Simulation, training_sets
from discrimlab.pipeline.store.dataset import to_dataset
from discrimlab.pipeline.store.growth import (
    difference,
    given_parameters,
    stored_cell,
    stored_definition,
)
from discrimlab.pipeline.store.kept_code import KeptCode
from discrimlab.pipeline.store.manifest import CellIndex, Manifest
from discrimlab.pipeline.store.metadata import term_names
from discrimlab.pipeline.store.own_runs import own_study_file
from discrimlab.pipeline.store.reader import StoredRun
from discrimlab.pipeline.store.restoring import built_in, cell_from, kept_estimates
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.user.base import UserComponent
from discrimlab.pipeline.user.code import is_user_code
from discrimlab.workflows.catalogue import StudySource, load_study

_log = logging.getLogger("discrimlab")
_POPULATION = "the population"
_OTHER_WAYS = (
    "give your study with --study FILE, or if you trust the run, use its copy of the code with "
    "--stored-code (in Python, study= or stored_code=True)"
)


def replay(
    run: str | os.PathLike[str],
    cell: Mapping[str, Any] | str | None = None,
    replicate: int = 0,
    methods: Names = None,
    *,
    study: StudySource | None = None,
    stored_code: bool = False,
) -> xr.Dataset:
    """Draw one replicate's training set again, and fit it here, with no cluster.

    If you ran the study into this folder from a file, its code is run as it is now, so that a fix
    can be tried. Otherwise users' code runs only if `study` or `stored_code` says which.

    Parameters
    ----------
    run
        The run's folder. It need not have reached the replicate.
    cell
        A level of each factor that has several, as {"distance": 4, ...} or "distance=4,...".
    replicate
        Counted from 0.
    methods
        The default is all of the study's.
    study
        A TOML file or a dictionary, as for `run`, whose code is to be run as it is now.
    stored_code
        Run the copy of the code that the run holds. Use it only for a run that you trust.

    Returns
    -------
    xarray.Dataset
        `X` and `y`, and for each method `status` (its name), the measures, `coefficients`,
        `message` (tracebacks and warnings), `changed` and `stored`. `changed` names the components
        that are no longer as they were in the run. `stored` says whether the run holds the `same`
        result, a `different` one, or none yet (`pending`). It is `changed` for equal numbers from
        a method or population that has changed.
    """
    if study is not None and stored_code:
        raise InputError("--study and --stored-code each say which code to run; give only one")
    stored = StoredRun(Path(run).expanduser())
    asked = stored.manifest.asked
    index, names = _find_cell(stored.manifest, cell or {}), pick("method", methods, asked.methods)
    if not (isinstance(replicate, numbers.Integral) and 0 <= replicate < asked.replicates):
        raise InputError(f"there is no replicate {replicate!r}; give 0 to {asked.replicates - 1}")
    made, seed = _Components(stored, study, stored_code), stored.manifest.seed
    chosen, fitted = made.cell(index), {name: made.method(name) for name in names}
    measures = {name: made.measure(name) for name in asked.measures}
    changes = _changes(stored.manifest, index, chosen, fitted, measures)
    results, messages = _fit(chosen, seed, fitted, measures, int(replicate))
    X, y = training_sets(chosen, seed, [int(replicate)], Tier.QUICK)
    verdicts, changed = _compared(stored, chosen, names, replicate, results), []
    for k, name in enumerate(names):
        own = [x for x in changes if x in (_POPULATION, f"method {name}")]
        changed.append("; ".join([*own, *(x for x in changes if x.startswith("measure "))]))
        if own and verdicts[k] == "same":
            verdicts[k] = "changed"
    variables: dict[str, Any] = {
        "X": (("case", "predictor"), X[0]),
        "y": ("case", y[0].astype(np.int64)),
        "status": ("method", [NAMES[results["status", name][0]] for name in names]),
        **_measures(results, names),
        "stored": ("method", verdicts),
        "changed": ("method", changed),
        "message": ("method", messages),
    }
    predictors = [f"x{j + 1}" for j in range(X.shape[2])]
    labels = {"method": names, "predictor": predictors, "term": term_names(X.shape[2] + 1)}
    return xr.Dataset(variables, labels, {"cell": str(chosen), "replicate": int(replicate)})


def _read_levels(text: str, factors: list[str]) -> dict[str, str]:
    """A level's name may hold commas, so only one that comes before NAME= separates."""
    levels = {}
    for item in re.split(r",(?=\s*\w+\s*=)", text.strip(" ,")):
        name, equals, level = (part.strip() for part in item.partition("="))
        if not equals or name in levels:
            example = ",".join(f"{factor}=LEVEL" for factor in factors)
            raise InputError(f"cell {text!r}: write {example}, with each factor once")
        levels[name] = level
    return levels


def _find_cell(manifest: Manifest, cell: Mapping[str, Any] | str) -> CellIndex:
    factors = manifest.asked.factors
    names = list(factors)
    if cell and not factors:
        raise InputError("the study has no factors, so only one cell; leave the cell out")
    given = _read_levels(cell, names) if isinstance(cell, str) else cell
    wanted = {names[pick_one("factor", name, names)]: level for name, level in given.items()}
    labels = {}
    for name, levels in factors.items():
        place = find_level(levels, wanted.get(name, levels[0] if len(levels) == 1 else ...))
        if place is None:
            fault = f"has no level {wanted[name]!r}" if name in wanted else "needs a level"
            raise InputError(f"{name} {fault}; choose from {', '.join(map(str, levels))}")
        labels[name] = levels[place]
    index = tuple(levels.index(labels[name]) for name, levels in manifest.factors.items())
    if index not in manifest.asked.cells:
        raise InputError(f"the study excludes the cell {describe(labels)}; choose another")
    return index


class _Components:
    """Built-in ones are made from their definitions, and users' from code that the user chose."""

    def __init__(self, stored: StoredRun, study: StudySource | None, stored_code: bool) -> None:
        self._path, self._manifest, self._source = stored.path, stored.manifest, study
        self._kept = KeptCode(stored.path, stored.manifest) if stored_code else None

    def method(self, name: str) -> Method:
        return self._made("method", name, self._manifest.methods[name], registry.make_method)

    def measure(self, name: str) -> Measure:
        definition = self._manifest.measures[name].definition
        return self._made("measure", name, definition, registry.make_measure)

    def _made(self, kind: str, name: str, definition: Mapping[str, Any], make: Any) -> Any:
        if not _is_users(definition):
            return built_in(make, definition, f"{kind} {name}")
        if self._kept:
            return self._kept.component(kind, name)
        known = self._study.methods if kind == "method" else self._study.measures
        if name not in known:
            raise InputError(f"the study no longer has the {kind} {name}; {_OTHER_WAYS}")
        return known[name]

    def cell(self, index: CellIndex) -> Cell:
        manifest = self._manifest
        definition, labels = manifest.cells[index].definition, manifest.labels(index)
        size = definition["training_size"]
        if not _is_users(definition):
            if definition["use"] == FromData.use:
                return Cell(labels, kept_estimates(self._path, manifest, definition), size)
            given = given_parameters(manifest.asked.file, labels) | {"kind": definition["use"]}
            return cell_from(labels, given, size, Path())
        if self._kept:
            return Cell(labels, self._kept.component("population", index), size)
        for cell in self._study.cells:
            if cell.labels == labels:
                return cell
        raise InputError(f"the study no longer has the cell {describe(labels)}; {_OTHER_WAYS}")

    @cached_property
    def _study(self) -> Study:
        if self._source is not None:
            return load_study(self._source)
        own = own_study_file(self._path, self._manifest.asked)
        if own is None:
            raise InputError(f"the run has users' code, which is never run unasked; {_OTHER_WAYS}")
        try:
            return load_study(own)
        except InputError as error:
            raise InputError(f"{error}\nPut that right, or {_OTHER_WAYS}") from None


def _is_users(definition: Mapping[str, Any]) -> bool:
    return bool(definition["use"] == UserComponent.use or is_user_code(definition["use"]))


def _changes(
    manifest: Manifest,
    index: CellIndex,
    cell: Cell,
    methods: Mapping[str, Method],
    measures: Mapping[str, Measure],
) -> list[str]:
    """Warn of each component that is no longer as it was in the run, and return their names."""
    pairs = {_POPULATION: (manifest.cells[index].definition, stored_cell(cell).definition)}
    for name, method in methods.items():
        pairs[f"method {name}"] = manifest.methods[name], stored_definition(method)
    for name, measure in measures.items():
        pairs[f"measure {name}"] = manifest.measures[name].definition, stored_definition(measure)
    changes = {what: text for what, pair in pairs.items() if (text := difference(*pair))}
    for what, text in changes.items():
        _log.warning(f"{what[0].upper()}{what[1:]} has changed since the run: {text}.")
    return list(changes)


def _fit(
    cell: Cell,
    seed: int,
    methods: Mapping[str, Method],
    measures: Mapping[str, Measure],
    replicate: int,
) -> tuple[Results, list[str]]:
    """One method at a time, so that each has its own messages."""
    simulations = []
    for name, method in methods.items():
        shown = dict(measures)
        if method.is_linear:
            shown.setdefault("coefficients", Coefficients())
        simulations.append(Simulation(cell, seed, {name: method}, shown, replicates=1))
    programs = [simulation.program for simulation in simulations]
    cpu_device().compile(programs, tier := cpu_device().cheapest_tier(programs, 1, Tier.QUICK))
    results: Results = {}
    messages = []
    while simulations:  # each gives up its memory before the next takes any
        simulation = simulations.pop(0)
        simulation.tier = tier
        results |= simulation.run(replicate, replicate + 1)
        messages.append("\n".join(notice.text for notice in simulation.notices.by_key.values()))
    return results, messages


def _measures(results: Results, names: list[str]) -> dict[str, Any]:
    shapes = {variable: values.shape[1:] for (variable, _), values in results.items()}
    variables = {}
    for variable, shape in shapes.items():
        if variable != "status":
            rows = [results.get((variable, name), np.full((1, *shape), np.nan)) for name in names]
            variables[variable] = ("method", "term")[: 1 + len(shape)], np.concatenate(rows)
    return variables


def _compared(
    stored: StoredRun, cell: Cell, names: list[str], replicate: int, results: Results
) -> list[str]:
    held = to_dataset(stored, chunked=False).sel(cell.labels)

    def compare(name: str) -> str:
        if replicate >= held.sizes["replicate"]:
            return "pending"
        fit = held.sel({"method": name}).isel(replicate=replicate)
        if fit["status"] == PENDING:
            return "pending"
        for variable, was in fit.data_vars.items():
            now = results[str(variable), name].ravel()
            if not np.array_equal(was.values.ravel()[: len(now)], now, equal_nan=True):
                return "different"
        return "same"

    return [compare(name) for name in names]
