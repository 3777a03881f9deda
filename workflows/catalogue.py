"""Find a study by name or path."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from discrimlab.pipeline.component import as_toml
from discrimlab.pipeline.errors import InputError, unknown
from discrimlab.pipeline.study import Study, make_study, read_study_file
from discrimlab.pipeline.user.process import forget_loaded_code

StudySource = str | os.PathLike[str] | Mapping[str, Any]


def built_in_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("studies").glob("*.toml"))}


def find_study_file(source: StudySource) -> Path | None:
    """The file of a built-in name or a path, or None for a dictionary."""
    if isinstance(source, Mapping):
        return None
    path, built_in = Path(source).expanduser(), built_in_studies()
    if str(source).lower() in built_in:
        return built_in[str(source).lower()]
    if path.exists():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"there is no study file {path}; check the path")
    raise unknown("study", str(source), [*built_in, *map(str, Path().glob("*.toml"))])


def load_study(source: StudySource, **overrides: Any) -> Study:
    """A built-in name, a TOML file or a dictionary like one. An override of None is left out."""
    forget_loaded_code()  # a notebook may have run an earlier version of it
    given = {key: value for key, value in overrides.items() if value is not None}
    if isinstance(source, Mapping):
        return make_study("study", as_toml({**source, **given}), Path.cwd())
    path = find_study_file(source)
    assert path
    values = as_toml({**read_study_file(path), **given})
    return make_study(path.stem, values, path.absolute().parent)


def default_folder(study: Study) -> Path:
    return Path("runs", study.name)
