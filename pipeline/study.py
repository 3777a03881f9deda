"""A study, and reading one from a TOML file or a dictionary."""

import itertools
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from discrimlab.pipeline import limits, registry
from discrimlab.pipeline.analysis.options import check_analysis_options
from discrimlab.pipeline.component import Component, Settings, canonical, validate
from discrimlab.pipeline.design import Cell, Levels, check_name, make_cells, read_levels
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.measures.base import Measure
from discrimlab.pipeline.methods.base import Method

_Kind = TypeVar("_Kind", bound=Component)


class StudyFile(Settings):
    """The top level of a study file."""

    title: str = ""
    description: str = ""
    replicates: int = Field(1000, ge=1, le=limits.REPLICATES)
    seed: int = Field(1, ge=0)
    methods: list[Any] = Field(min_length=1)
    measures: list[Any] = Field(["actual_error"], min_length=1)
    failures: str = "drop-fit"
    best_set: Literal["paired", "morris-lieberman"] = "paired"
    population: dict[str, Any]
    factors: dict[str, Any] = Field(default_factory=dict)
    exclude: list[dict[str, Any]] = Field(default_factory=list)
    precision: dict[str, Any] | None = None
    anova: dict[str, Any] | list[dict[str, Any]] | bool = False
    published: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Study:
    """A checked study file, with its names resolved."""

    name: str
    file: StudyFile
    folder: Path
    """Where the file's relative paths start."""
    methods: dict[str, Method]
    measures: dict[str, Measure]
    factors: dict[str, Levels]
    cells: list[Cell]

    @property
    def replicates(self) -> int:
        return self.file.replicates

    @property
    def seed(self) -> int:
        return self.file.seed


def read_study_file(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            content = file.read(limits.STUDY_FILE_BYTES + 1)
        if len(content) > limits.STUDY_FILE_BYTES:
            raise InputError(f"{path} is over {limits.STUDY_FILE_BYTES >> 20} MB; is it a study?")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def make_study(name: str, values: Mapping[str, Any], folder: Path) -> Study:
    """Check a study file's values, so that nothing is left to go wrong once work has started."""
    misplaced = [key for key in StudyFile.model_fields if _is_in_a_table(key, values)]
    if misplaced:
        raise InputError(f"{misplaced[0]} stands below a [table] heading; move it above the first")
    counts = {key: canonical(values[key]) for key in ("replicates", "seed") if key in values}
    file = validate(StudyFile, {**values, **counts}, name)
    methods = make_methods(file.methods, folder)
    measures = _named("measure", iter(file.measures), registry.make_measure, folder)
    factors = {factor: read_levels(factor, levels) for factor, levels in file.factors.items()}
    taken = {factor.lower() for factor in factors}
    for measure in measures:
        check_name("measure", measure)
        if measure.lower() in taken:
            raise InputError(f"measure {measure!r} has the name of another measure or a factor")
        taken.add(measure.lower())
        if re.fullmatch(r"(se_)?b\d+", measure):
            raise InputError(f"measure {measure!r}: tables call a coefficient that; choose another")
    cells = make_cells(file.population, factors, file.exclude, folder)
    _check_pairings(cells, methods, measures)
    check_analysis_options(file.model_dump(), list(methods), list(measures))
    return Study(name, file, folder, methods, measures, factors, cells)


def make_methods(entries: list[Any], folder: Path) -> dict[str, Method]:
    """The methods of a study file's `methods` list, by name."""
    expanded = (each for entry in entries for each in _expand(entry, folder))
    return _named("method", expanded, registry.make_method, folder)


def _is_in_a_table(key: str, values: Mapping[str, Any]) -> bool:
    tables = (values.get("population"), values.get("factors"))
    return any(isinstance(table, Mapping) and key in table for table in tables)


def _expand(entry: Any, folder: Path) -> Iterator[Any]:
    """A list of parameter values stands for one method each."""
    use = entry.get("use", entry.get("name")) if isinstance(entry, Mapping) else None
    varied = {
        key: values
        for key, values in (entry.items() if use is not None else ())
        if key not in ("name", "use") and isinstance(values, list) and values
        if not registry.is_list_parameter(use, key, folder) or isinstance(values[0], list)
    }
    if not varied:
        yield entry
        return
    for values in itertools.product(*varied.values()):
        chosen = dict(zip(varied, values))
        label = ",".join(f"{key}={canonical(value)}" for key, value in chosen.items())
        name = entry.get("name", registry.default_name(use))
        yield {**entry, **chosen, "use": use, "name": f"{name}({label})"}


def _named(
    what: str, entries: Iterator[Any], make: Callable[..., _Kind], folder: Path
) -> dict[str, _Kind]:
    made: dict[str, _Kind] = {}
    for entry in entries:
        parameters = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
        use = parameters.pop("use", parameters.get("name"))
        if use is None:
            raise InputError(f'{what} {entry!r:.60} does not say what it is; add use = "..."')
        name = parameters.pop("name", registry.default_name(use))
        if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200):
            raise InputError(f"{what} name {name!r:.60}: use one line of up to 200 characters")
        if name in made:
            raise InputError(f"two {what}s are named {name!r}; give one of them another name")
        if len(made) == limits.METHODS:
            raise InputError(f"there are over {limits.METHODS} {what}s; split the study")
        made[name] = make(use, parameters, folder, f"{what} {name}")
    return made


def _check_pairings(
    cells: list[Cell], methods: Mapping[str, Method], measures: Mapping[str, Measure]
) -> None:
    for cell in {id(cell.population): cell for cell in reversed(cells)}.values():
        for name, method in methods.items():
            place = f"method {name}"
            try:
                method.check(cell.population.predictor_count)
                for measure_name, measure in measures.items():
                    place = f"measure {measure_name} of method {name}"
                    measure.check(cell.population, method)
            except ValueError as error:
                where = f" in cell {cell}" if cell.labels else ""
                raise InputError(f"{place}{where}: {error}") from None
