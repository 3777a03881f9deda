"""Fit a study into a run: add what is new, and refuse what would mix two definitions."""

import json
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from discrimlab.pipeline.component import Component, digest
from discrimlab.pipeline.design import Cell, read_levels
from discrimlab.pipeline.errors import InputError, unknown
from discrimlab.pipeline.precision import CHECK_VERSION, read_precision
from discrimlab.pipeline.store.layout import Layout
from discrimlab.pipeline.store.manifest import Asked, CellIndex, Manifest, StoredCell, StoredMeasure
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.user.base import UserComponent
from discrimlab.pipeline.user.code import is_user_code, name_of
from discrimlab.pipeline.user.confidential import holds_data

_AFRESH = "use --out to start a new run"
# Keys of a cell's definition that may differ where a factor sets another key.
_DECIDED_BY = {
    "kind": ("use", "version", "its code", "its runner", "its data"),
    **dict.fromkeys(["epv", "grid", "repeats"], ("training_size",)),
    **dict.fromkeys(["data", "label", "positive", "predictors", "drop"], ("its data",)),
}


def manifest_for(
    study: Study,
    old: Manifest | None = None,
    recompute: Collection[str] = (),
    unfinished: Collection[str] = (),
) -> Manifest:
    """The run's manifest once it holds `study`. `asked.cells` is in the order of `study.cells`.

    `unfinished` are names whose recomputing was interrupted: asking again resumes it.
    """
    check_precision(study)
    for name in recompute:
        if name not in study.methods and name not in study.measures:
            raise unknown("method or measure", name, [*study.methods, *study.measures])
    labels = {name: list(levels) for name, levels in study.factors.items()}
    factors = labels if old is None else _grown_factors(old.factors, labels)
    places = {name: {x: i for i, x in enumerate(levels)} for name, levels in factors.items()}
    cells = {
        tuple(places[name][cell.labels[name]] for name in factors): stored_cell(cell)
        for cell in study.cells
    }
    methods = {name: stored_definition(method) for name, method in study.methods.items()}
    measures = {
        name: StoredMeasure(stored_definition(measure), measure.per_term, measure.better)
        for name, measure in study.measures.items()
    }
    file = _stored_file(study)
    lists = [*methods], [*measures], labels, [*cells]
    again = sorted({*recompute, *unfinished})
    from_file = is_plain(dict(study.file))
    remarks = list(dict.fromkeys(x for cell in study.cells for x in cell.population.remarks()))
    about = str(study.folder), again, from_file, remarks
    asked = Asked(study.name, file, study.replicates, *lists, *about)
    if old is None:
        terms = max(cell.terms for cell in cells.values())
        values = sum(terms if measure.per_term else 1 for measure in measures.values())
        layout = Layout.choose(study.replicates, len(methods), terms, values)
        held = study.replicates, methods, measures, factors, cells
        return Manifest(layout, study.seed, *held, asked, check_version=CHECK_VERSION)
    # Version 0.1.0 wrote data out in full, and its results are tied to that spelling.
    for name, was in old.methods.items():
        if name in methods and not difference(was, methods[name]):
            methods[name] = was
    for name, before in old.measures.items():
        if name in measures and not difference(before.definition, measures[name].definition):
            measures[name] = replace(measures[name], definition=before.definition)
    grown = Manifest(
        old.layout,
        study.seed,
        max(old.replicates, study.replicates),
        old.methods | methods,
        old.measures | measures,
        factors,
        old.cells | cells,
        asked,
        old.generations
        | {name: old.generations.get(name, 0) + 1 for name in recompute if name not in unfinished},
        check_version=CHECK_VERSION,
        inputs=old.inputs,
    )
    _refuse_changed_population(old, grown, study)
    _refuse_changed_definitions(old, grown, recompute)
    return grown


def check_precision(study: Study) -> None:
    per_term = [name for name, measure in study.measures.items() if measure.per_term]
    read_precision(study.file.model_dump(), study.methods, study.measures, per_term)


def plain(value: Any) -> Any:
    """As JSON data. An object is only named, since its `str` could show all that it holds."""

    def named(x: Any) -> str:
        return str(x) if isinstance(x, PurePath) else name_of(x)

    return json.loads(json.dumps(value, default=named))


def is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | Path)


def _digest_of(value: Any) -> str:
    return f"<{digest(value).hex()[:16]}>"


def _without_data(parameters: Mapping[str, Any], spared: Collection[str] = ()) -> dict[str, Any]:
    """Parameters of users' code as JSON, with a digest in place of each that may hold cases."""

    def kept(value: Any) -> Any:
        if isinstance(value, str | list | Mapping) and holds_data(value):
            return _digest_of(plain(_with_text_keys(value)))
        return plain(value)

    return {key: plain(x) if key in spared else kept(x) for key, x in parameters.items()}


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def stored_definition(component: Component) -> dict[str, Any]:
    definition = component.definition()
    return _without_data(definition) if isinstance(component, UserComponent) else plain(definition)


def _stored_file(study: Study) -> dict[str, Any]:
    def entry(given: Any) -> Any:
        if isinstance(given, Mapping) and is_user_code(given.get("use", given.get("name"))):
            return _without_data(given, spared=["use", "name"])
        return given

    file = dict(study.file)
    for key in ("methods", "measures"):
        file[key] = list(map(entry, file[key]))
    kinds = {type(cell.population) for cell in study.cells}
    if any(issubclass(kind, UserComponent) for kind in kinds):
        built_in = (kind for kind in kinds if not issubclass(kind, UserComponent))
        spared = {"kind", *(key for kind in built_in for key in kind.model_fields)}

        def level(factor: str, given: Any) -> Any:
            if isinstance(given, Mapping):
                return _without_data(given, spared)
            return _without_data({factor: given}, spared)[factor]

        file["population"] = _without_data(file["population"], spared)
        file["factors"] = {
            name: {label: level(name, x) for label, x in levels.items()}
            if isinstance(levels, Mapping)
            else levels
            for name, levels in file["factors"].items()
        }
    return dict(plain(file))


def stored_cell(cell: Cell) -> StoredCell:
    definition = {"training_size": cell.training_size, **stored_definition(cell.population)}
    # A matrix would otherwise be written out once for every cell.
    short = {key: x if len(str(x)) < 200 else _digest_of(x) for key, x in definition.items()}
    truth = cell.population.true_coefficients()
    terms = cell.population.predictor_count + 1
    return StoredCell(short, terms, None if truth is None else truth.tolist())


def _grown_factors(old: dict[str, list[Any]], new: dict[str, list[Any]]) -> dict[str, list[Any]]:
    if set(old) != set(new):
        was, now = (", ".join(names) or "none" for names in (old, new))
        raise InputError(f"the run's factors are {was}, and the study's are {now}; {_AFRESH}")
    for name in old:
        if len({isinstance(levels[name][0], str) for levels in (old, new)}) > 1:
            raise InputError(f"factor {name} cannot mix numbers and names in a run; {_AFRESH}")
    return {name: list(dict.fromkeys([*old[name], *new[name]])) for name in old}


def difference(old: Mapping[str, Any], new: Mapping[str, Any], skip: Collection[str] = ()) -> str:
    return "; ".join(
        f"{key} was {old.get(key, 'the default')} and is now {new.get(key, 'the default')}"
        for key in dict.fromkeys([*old, *new])
        if key not in skip and not _is_same(old.get(key), new.get(key))
    )


def _is_same(old: Any, new: Any) -> bool:
    return bool(old == new or _digest_of(old) == new or old == _digest_of(new))


def _refuse_changed_population(old: Manifest, new: Manifest, study: Study) -> None:
    if old.seed != new.seed:
        raise InputError(f"the seed was {old.seed} and is now {new.seed}; {_AFRESH}")
    for was, now in _cells_to_compare(old, new):
        before, after = old.cells[was].definition, new.cells[now].definition
        other_levels = [name for name, i, j in zip(new.factors, was, now) if i != j]
        varied = {key for name in other_levels for x in study.factors[name].values() for key in x}
        varied |= {key for given in varied for key in _DECIDED_BY.get(given, ())}
        if was != now and (old_epv := _epv(old, was)) and (new_epv := _epv(new, now)):
            before, after = before | {"epv": old_epv}, after | {"epv": new_epv}
            varied.add("training_size")  # it follows from epv and from the other parameters
        if change := difference(before, after, varied):
            raise InputError(f"the population has changed: {change}; {_AFRESH}")


def _cells_to_compare(old: Manifest, new: Manifest) -> list[tuple[CellIndex, CellIndex]]:
    """Pairs of a stored and an asked cell, in which each level that both have is met."""
    pairs = [(index, index) for index in new.asked.cells if index in old.cells]
    met = {level for index, _ in pairs for level in enumerate(index)}
    stored, asked = (
        {level: index for index in cells for level in enumerate(index)}
        for cells in ([*old.cells, *old.asked.cells], new.asked.cells)
    )
    pairs += [(stored[x], asked[x]) for x in stored if x in asked and x not in met]
    return pairs or [(old.asked.cells[0], new.asked.cells[0])]


def _epv(manifest: Manifest, cell: CellIndex) -> Any:
    """The cell's `epv`, if it was given one. Its definition has only the size that this led to."""
    return given_parameters(manifest.asked.file, manifest.labels(cell)).get("epv")


def given_parameters(file: Mapping[str, Any], labels: Mapping[str, Any]) -> dict[str, Any]:
    """What a study file gives the cell with these labels. A named level may since have left it."""
    given = dict(file["population"])
    for name, label in labels.items():
        levels = file["factors"][name]
        if not isinstance(levels, Mapping):
            given[name] = label
        else:
            given |= read_levels(name, levels).get(label, {})
    return given


def _refuse_changed_definitions(old: Manifest, new: Manifest, recompute: Collection[str]) -> None:
    pairs = [("method", name, was, new.methods[name]) for name, was in old.methods.items()]
    for name, was in old.measures.items():
        if was.per_term != new.measures[name].per_term:
            raise InputError(f"measure {name} has changed its shape; give it another name")
        pairs.append(("measure", name, was.definition, new.measures[name].definition))
    changes = [
        (name, f"{what} {name} has changed: {change}")
        for what, name, before, after in pairs
        if name not in recompute and (change := difference(before, after))
    ]
    if changes:
        options = " ".join(f"--recompute {shlex.quote(name)}" for name, _ in changes)
        others = f", and {len(changes) - 1} more changed too" if len(changes) > 1 else ""
        raise InputError(
            f"{changes[0][1]}{others}; use {options} to replace the results, or {_AFRESH}"
        )
