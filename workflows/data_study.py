"""The methods that `discrimlab fit` is given, and the study that carries on from it."""

import csv
import io
import json
import os
import re
import shlex
import tomllib
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from discrimlab.pipeline.data.cases import Data, Selection
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.methods.base import Method
from discrimlab.pipeline.registry import default_name
from discrimlab.pipeline.store.guards import check_output
from discrimlab.pipeline.study import make_methods, make_study, read_study_file
from discrimlab.workflows.catalogue import built_in_studies

_USUAL = [
    # Plain `ldf` takes the classes to be equally likely, which in most data they are not.
    *("ldf", {"name": "ldf(prior=sample)", "use": "ldf", "prior": "sample"}, "shrinkage_lda"),
    # Plain `rlr` depends on each predictor's unit and origin.
    *("llr", {"name": "rlr", "use": "rlr", "standardize": True}, "firth", "flic", "flac"),
    *("penalized", {"name": "penalized(penalty=1)", "use": "penalized", "penalty": 1}),
]

_STUDY = """\
# Which method suits data like these, and how many cases does it need?
#     discrimlab run {path}

replicates = 2000  # training sets in each cell
seed = 1
methods = [
{methods}
]
measures = ["actual_error", "auc"]

# Two normal groups with the data's means, pooled covariance and class shares.
[population]
kind = "from-data"
{population}

[factors]
training_size = {sizes}  # the data have {n} cases
"""


@dataclass(frozen=True)
class Chosen:
    entries: list[tuple[Any, Path]]
    """As in a study file, each with the folder that its path starts from."""
    methods: dict[str, Method]


def choose_methods(written: list[str] | None, study: str | None) -> Chosen:
    groups = []
    if study is not None:
        path = built_in_studies().get(study.lower(), Path(study).expanduser())
        listed = read_study_file(path).get("methods")
        if not isinstance(listed, list) or not listed:
            raise InputError(f"{path} lists no methods; add some, above its first [table]")
        groups.append((listed, path.parent))
    if written:
        # A comma separates methods, except between a method's parameters.
        texts = re.findall(r"(?:[^,(]|\([^)]*\)?)+", ",".join(written))
        groups.append(([_entry(text.strip()) for text in texts], Path()))
    groups = groups or [(_USUAL, Path())]
    methods: dict[str, Method] = {}
    for entries, folder in groups:
        made = make_methods(entries, folder)
        if twice := made.keys() & methods.keys():
            raise InputError(f"{min(twice)} is in {study} already; take it out of --methods")
        methods |= made
    if not methods:
        raise InputError("--methods is empty; name at least one")
    return Chosen([(entry, folder) for entries, folder in groups for entry in entries], methods)


def _entry(text: str) -> Any:
    """
    >>> _entry("bldf(k=1)")
    {'name': 'bldf(k=1)', 'use': 'bldf', 'k': 1}
    """
    use, bracket, rest = text.partition("(")
    if not bracket:
        return text
    quoted = re.sub(r"=\s*(?!true\b|false\b|inf\b)([A-Za-z][\w-]*)", r'="\1"', rest)
    try:
        parameters = tomllib.loads(f"entry = {{ {quoted.removesuffix(')')} }}")["entry"]
    except tomllib.TOMLDecodeError:
        raise InputError(f"cannot read {text!r}; write it like 'bldf(k=1)'") from None
    varied = any(isinstance(value, list) for value in parameters.values())
    return {"name": default_name(use) + ("" if varied else f"({rest}"), "use": use, **parameters}


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        keys = [key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key) for key in value]
        return f"{{ {', '.join(f'{k} = {_toml(v)}' for k, v in zip(keys, value.values()))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _moved(entry: Any, old: Path, new: Path) -> Any:
    """The entry, with the path of its file starting from another folder."""
    if isinstance(entry, Mapping):
        return {**entry, "use": _moved(entry.get("use", entry.get("name")), old, new)}
    file, _, name = entry.rpartition(":")
    if not file.lower().endswith(".py"):
        return entry
    return f"{os.path.relpath(old / Path(file).expanduser(), new)}:{name}"


def save(path: Path, file: Path, selection: Selection, data: Data, chosen: Chosen) -> str:
    """Write the study, if it is a valid one. Returns what to tell the user."""
    n, folder = len(data.y), path.parent
    population = {"data": os.path.relpath(file, folder), **selection.model_dump(exclude_none=True)}
    rarer = min(data.y.sum(), n - data.y.sum())
    text = _STUDY.format(
        path=shlex.quote(" ".join(str(path).splitlines())),
        methods="\n".join(f"    {_toml(_moved(*each, folder))}," for each in chosen.entries),
        population="\n".join(f"{key} = {_toml(value)}" for key, value in population.items()),
        sizes=[n // 2, n, 2 * n, 4 * n][int(rarer < 5) :],
        n=n,
    )
    check_output(path)
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}; make it, or save the study elsewhere")
    make_study(path.stem, tomllib.loads(text), folder)
    if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == text.encode()):
        raise InputError(f"{path} exists already; run that, or save under another name")
    path.write_text(text, encoding="utf-8")
    return f"Wrote {path}"


def advice(arguments: Namespace, selection: Selection) -> str:
    words = ["discrimlab", "fit", str(arguments.data)]
    options = selection.model_dump() | {"study": arguments.study, "methods": arguments.methods}
    for option, value in options.items():
        if option in ("predictors", "drop") and value:
            csv.writer(line := io.StringIO(), lineterminator="").writerow(value)
            value = line.getvalue()
        if isinstance(value, list):
            words += [f"--{option}", *value]
        elif value is not None:
            words += [f"--{option}={value}"] if value.startswith("-") else [f"--{option}", value]
    study = f"{arguments.data.stem.lstrip('-')}-study.toml"
    return (
        "To compare these methods on simulated data like yours, at several training sizes:\n"
        f"    {shlex.join([*words, '--save-study', study])} && discrimlab run {shlex.quote(study)}"
    )
