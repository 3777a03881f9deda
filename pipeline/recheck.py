"""Compute a few stored replicates of users' code again, to notice what no fingerprint can see.

Code may depend on a package, on a module from another folder or on a data file. If one of those
has changed, adding to the run would mix the results of two versions.
"""

import itertools
import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from discrimlab.kernels.status import OK, PENDING, TIMEOUT
from discrimlab.pipeline import registry
from discrimlab.pipeline.agreement import gap_in_tolerances, spread_of
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.measures.base import Measure
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.sample import Sample
from discrimlab.pipeline.simulation import Results, Simulation
from discrimlab.pipeline.store import parts
from discrimlab.pipeline.store.growth import difference, given_parameters, stored_cell
from discrimlab.pipeline.store.layout import Column, dtype_of, fill_of
from discrimlab.pipeline.store.manifest import CellIndex
from discrimlab.pipeline.store.provenance import is_all_from_this_machine
from discrimlab.pipeline.store.records import BlockKey
from discrimlab.pipeline.store.restoring import built_in, cell_from, parameters_in
from discrimlab.pipeline.store.writer import RunWriter, open_writer
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.trial import spread, try_user_code
from discrimlab.pipeline.user.base import UserComponent
from discrimlab.pipeline.user.methods import PythonMethod


class _Effort(NamedTuple):
    """How many stored fits of a method are computed again."""

    blocks: int
    fits: int
    seconds: float
    """For all methods together. Slow code is let off once it has had its share of them."""


_BRIEF = _Effort(16, 64, 2.0)
# A change may touch only one cell, or one replicate in a hundred.
_BEFORE_ADDING = _Effort(1000, 2000, 10.0)
# However slow the code, it gets the first number of fits, or the second if they take this long.
_FEWEST_FITS, _FEWEST_SLOW_FITS, _SLOW_SECONDS = 8, 3, 30.0
# A rarer way to fail may have been an accident, such as a process that was killed.
_USUAL_SHARE = 0.01


class Suspect(NamedTuple):
    """A piece of users' code that stored results depend on."""

    kind: str
    name: str


_POPULATION = Suspect("population", "")


@contextmanager
def open_checked(path: Path, study: Study, recompute: Collection[str] = ()) -> Iterator[RunWriter]:
    """As `open_writer`, but refuses if users' code no longer gives the results that are stored."""
    with open_writer(path, study, recompute) as run:
        changed = _Recheck(run).changed()
        # Results of a name under --recompute are left from an unfinished one, so begin it again.
        afresh = {suspect.name for suspect in changed} & set(recompute)
        if not afresh:
            _refuse(study, changed)
            run.suit_layout()
            yield run
            return
    with open_writer(path, study, recompute, afresh) as run:
        _refuse(study, _Recheck(run).changed())
        run.suit_layout()
        yield run


def check_unchanged(run: RunWriter) -> None:
    """After computing: a data file or a module may also have changed while that went on."""
    if changed := _Recheck(run).changed():
        raise RunError(
            f"{_listed(changed)} changed while the run was computing, so it may mix two versions; "
            f"{_remedy(changed)}"
        )


def _refuse(study: Study, changed: list[Suspect]) -> None:
    if changed:
        try_user_code(study)  # which names code that fails, or that never repeats itself
        raise InputError(
            f"{_listed(changed)} has changed: stored replicates differ when they are computed "
            f"again. Its own code is as it was, so a package, module or data file that it uses "
            f"may differ; {_remedy(changed)}"
        )


def _listed(changed: list[Suspect]) -> str:
    return " or ".join(f"{kind} {name}" if name else f"the {kind}" for kind, name in changed)


def _remedy(changed: list[Suspect]) -> str:
    options = " ".join(f"--recompute {shlex.quote(name)}" for _, name in changed if name)
    afresh = "use --out to start a new run"
    return f"use {options} to replace the results, or {afresh}" if options else afresh


class _StoredFit(NamedTuple):
    cell: Cell
    replicate: int
    values: dict[str, Any]
    """By variable. Those that the run does not hold yet are missing."""
    spreads: dict[str, Any]


class _Nudged(PythonMethod):
    """The method on predictors whose last bits differ, as another machine's arithmetic would."""

    def fit(self, sample: Sample) -> Fit:
        return super().fit(replace(sample, X=sample.X * (1 + 2**-51), memo={}))


class _Recheck:
    def __init__(self, run: RunWriter) -> None:
        self._run, self._study = run, run.study
        self._cells: dict[CellIndex, Cell | None] = dict(run.cells)
        self._methods: dict[str, Method] = dict(run.study.methods)
        self._measures: dict[str, Measure] = dict(run.study.measures)

    def changed(self) -> list[Suspect]:
        if not self._run.has_users_code:
            return []
        self._add_hidden_built_ins()
        effort = _BRIEF if self._run.progress().complete else _BEFORE_ADDING
        differing, agreeing = list[set[Suspect]](), list[set[Suspect]]()
        for name, keys in self._blocks_by_method().items():
            fits = self._stored_fits(name, keys, effort)
            for variable, (suspects, differs) in self._verdicts(name, fits, effort).items():
                if differs:
                    differing.append(suspects)
                elif variable != "status":  # most changes leave that alone
                    agreeing.append(suspects)
        return _blamed(differing, agreeing)

    def _add_hidden_built_ins(self) -> None:
        """Those that the study has dropped may be all that the run has to compare with."""
        manifest = self._run.manifest
        measures = {name: measure.definition for name, measure in manifest.measures.items()}
        kinds: list[tuple[Any, Any, Any]] = [
            (manifest.methods, self._methods, registry.make_method),
            (measures, self._measures, registry.make_measure),
        ]
        for definitions, made, make in kinds:
            for name in definitions.keys() - made.keys():
                with suppress(InputError):
                    component = built_in(make, definitions[name], name)
                    if not difference(definitions[name], component.definition()):
                        made[name] = component

    def _blocks_by_method(self) -> dict[str, list[BlockKey]]:
        run, found = self._run, defaultdict[str, list[BlockKey]](list)
        alike = defaultdict[int, list[BlockKey]](list)  # equal contents are one object
        for key in run.records:
            alike[id(run.records.contents(key))].append(key)
        for keys in alike.values():
            for method in {method for _, method in run.holdings(keys[0])}:
                found[method] += keys
        for key, some in run.parts.items():
            for method in {method for part in some for _, method in part.fingerprints}:
                found[method].append(key)
        return {name: sorted(set(found[name])) for name in self._methods if name in found}

    def _cell(self, index: CellIndex) -> Cell | None:
        """One that the study has dropped is made again, with the study's own population."""
        if index not in self._cells:
            manifest, file = self._run.manifest, dict(self._study.file)
            stored, labels = manifest.cells[index].definition, manifest.labels(index)
            given = parameters_in(stored) | given_parameters(file, labels)
            # A label could name any code, and the run may be someone else's.
            given["kind"] = given_parameters(file, self._study.cells[0].labels)["kind"]
            self._cells[index] = None
            with suppress(InputError):
                cell = cell_from(labels, given, stored["training_size"], self._study.folder)
                if not difference(stored, stored_cell(cell).definition):
                    self._cells[index] = cell
        return self._cells[index]

    def _suspects(self, cell: Cell, column: Column) -> set[Suspect]:
        variable, method = column
        components = {
            _POPULATION: cell.population,
            Suspect("method", method): self._methods[method],
            Suspect("measure", variable): self._measures.get(variable),
        }
        return {suspect for suspect, x in components.items() if isinstance(x, UserComponent)}

    def _stored_fits(self, name: str, keys: list[BlockKey], effort: _Effort) -> list[_StoredFit]:
        """A few from each of several blocks, taking turns."""
        asked = [key for key in keys if key[0] in self._run.cells]
        by_code = {
            population.bound.code.key: key
            for key in asked
            if isinstance(population := self._run.cells[key[0]].population, UserComponent)
        }
        count, blocks = effort.fits, spread(asked or keys, effort.blocks)
        blocks = list(dict.fromkeys([blocks[-1], *blocks, *by_code.values()]))
        by_block = [self._fits_of_block(name, key, max(count // len(blocks), 2)) for key in blocks]
        return [fit for fits in itertools.zip_longest(*by_block) for fit in fits if fit]

    def _fits_of_block(self, name: str, key: BlockKey, count: int) -> list[_StoredFit]:
        cell = self._cell(key[0])
        if cell is None:
            return []
        variables = [x for x in self._measures if self._suspects(cell, (x, name))]
        if not variables:
            return []
        stored = _read_block(self._run, key, [(x, name) for x in ("status", *variables)])
        status, first = stored.pop(("status", name)), key[1] * self._run.manifest.layout.block
        spreads = {variable: spread_of(values) for (variable, _), values in stored.items()}
        fits = []
        for i in _telling_places(status, count):
            # NaN in a good fit is also what a measure leaves that ran out of time.
            held = {x: row[i] for (x, _), row in stored.items() if not np.isnan(row[i]).all()}
            fits.append(_StoredFit(cell, first + i, {"status": status[i], **held}, spreads))
        return fits

    def _computed(self, method: Method, fits: list[_StoredFit]) -> Iterator[dict[str, Any] | None]:
        """Each fit's values as they are now, or None if any of its code ran out of time."""
        simulations: dict[tuple[Any, ...], Simulation] = {}
        for fit in fits:
            if (key := (fit.cell, *fit.values)) not in simulations:
                measures = {x: self._measures[x] for x in fit.values if x != "status"}
                arguments = fit.cell, self._study.seed, {"method": method}, measures
                simulations[key] = Simulation(*arguments, replicates=1)
            simulation = simulations[key]
            simulation.notices.by_key.clear()
            results = simulation.run(fit.replicate, fit.replicate + 1)
            if any(notice.is_timeout for notice in simulation.notices.by_key.values()):
                yield None
            else:
                yield {variable: values[0] for (variable, _), values in results.items()}

    def _verdicts(
        self, name: str, fits: list[_StoredFit], effort: _Effort
    ) -> dict[str, tuple[set[Suspect], bool]]:
        """For each variable, the code that it depends on, and whether its results have changed."""
        method, began, now = self._methods[name], time.monotonic(), list[_StoredFit]()
        gaps, suspects = defaultdict[str, list[float]](list), defaultdict[str, set[Suspect]](set)
        for count, (fit, values) in enumerate(zip(fits, self._computed(method, fits)), 1):
            if values is not None:
                now.append(fit._replace(values=values))
                for variable, gap in _gaps(fit, values).items():
                    gaps[variable].append(gap)
                    suspects[variable] |= self._suspects(fit.cell, (variable, name))
            seconds = time.monotonic() - began
            if (count >= _FEWEST_FITS and seconds > effort.seconds / len(self._methods)) or (
                count >= _FEWEST_SLOW_FITS and seconds > _SLOW_SECONDS
            ):
                break
        # One replicate may lie on an edge, where a last bit decides a status or a class.
        wide = {variable: [gap for gap in each if gap > 1] for variable, each in gaps.items()}
        differing = {x for x in gaps if len(wide[x]) > 1 or len(wide[x]) == len(now)}
        is_python = isinstance(method, PythonMethod)
        if differing and is_python and not is_all_from_this_machine(self._run.path):
            noise = self._gaps_from_last_bits(method, now)
            differing = {x for x in differing if not _is_like(wide[x], noise[x])}
        return {x: (suspects[x], x in differing) for x in gaps if suspects[x]}

    def _gaps_from_last_bits(
        self, method: Method, fits: list[_StoredFit]
    ) -> Mapping[str, list[float]]:
        """Some fits, such as a neural network's, grow a last bit into a visible difference."""
        wide = defaultdict[str, list[float]](list)
        for fit, values in zip(fits, self._computed(_Nudged(**dict(method)), fits)):
            for variable, gap in _gaps(fit, values).items() if values else ():
                if gap > 1:
                    wide[variable].append(gap)
        return wide


def _blamed(differing: list[set[Suspect]], agreeing: list[set[Suspect]]) -> list[Suspect]:
    """From the code behind each column that differs, and behind each that does not."""

    def alone(columns: list[set[Suspect]]) -> set[Suspect]:
        return {suspect for suspects in columns if len(suspects) == 1 for suspect in suspects}

    proven, blamed = alone(differing), set[Suspect]()
    for suspects in differing:
        if not suspects & proven:
            for cleared in (alone(agreeing), set[Suspect]().union(*agreeing)):
                suspects = suspects - cleared or suspects
            blamed |= suspects
    return sorted(proven | blamed)


def _is_like(gaps: list[float], noise: list[float]) -> bool:
    """Whether the noise alone makes about as many gaps, and about as wide."""
    return 3 * len(noise) >= len(gaps) and bool(np.median(gaps) <= 5 * np.median(noise))


def _gaps(fit: _StoredFit, now: Mapping[str, Any]) -> dict[str, float]:
    """In tolerances. Measures are compared only where the status is the same."""
    if fit.values["status"] != now["status"]:
        return {"status": np.inf}
    measures = (variable for variable in fit.values if variable != "status")
    gaps = {x: gap_in_tolerances(fit.values[x], now[x], fit.spreads[x]) for x in measures}
    return {"status": 0.0, **gaps}


def _read_block(run: RunWriter, key: BlockKey, columns: list[Column]) -> Results:
    """All that the block and its parts hold of these columns, and elsewhere their fill values."""
    files, holdings = run.manifest.files(run.path, *key), run.holdings(key)
    values: Results = {}
    for column in columns:
        variable = column[0]
        shape = (files.layout.block, *([files.terms] if variable in files.per_term else []))
        values[column] = np.full(shape, fill_of(variable), dtype_of(variable))
        if column in holdings:
            values[column][: holdings[column].done] = files.read(column, holdings[column])
    for part in run.parts.get(key, ()):
        if shared := values.keys() & part.fingerprints.keys():
            held = parts.read_part(run.path / parts.FOLDER / part.name)[1]
            for column in shared:
                values[column][part.low : part.high] = held[column]
    return values


def _telling_places(status: NDArray[Any], count: int) -> list[int]:
    """The first and last fits with each usual status. A timeout depends on the machine."""
    done = np.count_nonzero(status != PENDING)
    by_status = []
    for code in np.setdiff1d(status, [PENDING, TIMEOUT]):
        places = np.flatnonzero(status == code)
        if code == OK or len(places) >= _USUAL_SHARE * done:
            ends = np.column_stack([places[:count], places[::-1][:count]]).ravel().tolist()
            by_status.append(list(dict.fromkeys(ends)))
    turns = itertools.chain(*itertools.zip_longest(*by_status))
    return [place for place in turns if place is not None][:count]
