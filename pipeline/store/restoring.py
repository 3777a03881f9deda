"""Make built-in components and cells again from the definitions that a run holds."""

import json
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from discrimlab.pipeline.component import Component, canonical, validate
from discrimlab.pipeline.data.population import FromData
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.registry import make_population
from discrimlab.pipeline.store.manifest import Manifest
from discrimlab.pipeline.user.code import is_user_code

_Kind = TypeVar("_Kind", bound=Component)

_NOT_PARAMETERS = {"use", "version", "its code", "its runner", "its data", "training_size"}


def parameters_in(definition: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in definition.items() if key not in _NOT_PARAMETERS}


def built_in(make: Callable[..., _Kind], definition: Mapping[str, Any], place: str) -> _Kind:
    """Today's version of a built-in method or measure. `make` is the registry's function."""
    if is_user_code(use := definition["use"]):
        raise InputError(f"{place}: {use!r:.60} is not built in")
    return make(use, parameters_in(definition), Path(), place)


def cell_from(
    labels: dict[str, Any], given: Mapping[str, Any], training_size: int, folder: Path
) -> Cell:
    """`given` is what a study file gives the cell. Any code that its `kind` names is run."""
    parameters = {k: x for k, x in canonical(given).items() if k not in ("training_size", "epv")}
    population = make_population(parameters.pop("kind"), parameters, folder, "the population")
    return Cell(labels, population, training_size)


def kept_estimates(run: Path, manifest: Manifest, definition: Mapping[str, Any]) -> FromData:
    """A `from-data` population, from the run's copy of its estimates. The data are not read."""
    for name in manifest.published:
        if name.endswith("/from-data.json"):
            kept = json.loads(read_published(run, manifest, name))
            values = {"names": kept.pop("predictors"), **kept, **parameters_in(definition)}
            known = {key: x for key, x in values.items() if key in FromData.model_fields}
            with suppress(InputError):  # estimates for other cells may not suit these parameters
                population = validate(FromData, known, "the population")
                if population.definition()["its data"] == definition["its data"]:
                    return population
    raise RunError(f"{run} lacks the estimates of its data; repeat the `run` command to repair it")


def read_published(run: Path, manifest: Manifest, name: str) -> bytes:
    path = run / name
    if name in manifest.published and path.is_file():
        content = path.read_bytes()
        if zlib.crc32(content) == manifest.published[name]:
            return content
    raise RunError(f"{path} is missing or altered; repeat the `run` command to repair it")
