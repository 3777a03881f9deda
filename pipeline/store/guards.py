"""Keep writing from harming a run, a study's inputs, or what a run's links point at."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from discrimlab.pipeline.component import digest
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.store.layout import RESULTS
from discrimlab.pipeline.store.manifest import COPY, NAME, SOURCES, Manifest, is_run, read_manifest

_OWN_NAMES = {NAME, COPY, RESULTS, SOURCES, "parts", "logs", "run.staging", "run.slurm"}
_OWN_NAMES |= {"run.swap", "records.jsonl", "checks.jsonl", "invocations.jsonl"}


def _is_own(name: str) -> bool:
    """Whether an entry of a run's folder is the run's, and not a report or the user's notes."""
    return name.lower() in _OWN_NAMES or name.lower().startswith("run.lock")


def refuse_links(run: Path) -> None:
    """Before writing to a run. It may be someone else's, and its links may lead anywhere."""
    folders = [str(run)]
    while folders:
        folder = folders.pop()
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            for entry in entries:
                if folder == str(run) and not _is_own(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not entry.is_file(follow_symlinks=False):
                    raise _not_a_plain_file(Path(entry.path))


def _not_a_plain_file(path: Path) -> InputError:
    kind = "a symbolic link" if path.is_symlink() else "a pipe or a device"
    return InputError(
        f"{path} is {kind} inside a run, so nothing is written through it; "
        "replace it with a plain file or folder, or write elsewhere"
    )


def _run_around(real: Path) -> Iterator[Path]:
    for folder in real.parents:
        with suppress(OSError):
            if is_run(folder):
                yield folder


def _links_on_the_way(path: Path, met: set[Path]) -> Iterator[Path]:
    """Each link that opening `path` would follow, under the real name of its folder."""
    current = Path(path.absolute().anchor)
    for part in path.absolute().parts[1:]:
        step = current / part
        if os.path.islink(step) and step not in met:
            met.add(step)
            yield step
            yield from _links_on_the_way(current / os.readlink(step), met)
        current = Path(os.path.realpath(step))


def check_output(path: Path, run: Path | None = None) -> None:
    """Refuse a place for a report, an export or the like. `run` is the one that it is made from.

    Links that lie outside any run are the user's own, and are followed.
    """
    for link in _links_on_the_way(path, set()):
        if any(_run_around(link)):
            raise _not_a_plain_file(link)
    real = Path(os.path.realpath(path))
    for folder in _run_around(real):
        if _is_own(real.relative_to(folder).parts[0]):
            raise InputError(f"{path} is among the files of the run {folder}; choose another name")
        if os.path.exists(real) and not (real.is_file() or real.is_dir()):
            raise _not_a_plain_file(real)
    if run is not None and os.path.isfile(real) and is_run(run):
        manifest = read_manifest(run)
        inputs = {*manifest.inputs, *marks_of(named_inputs(manifest), run)}
        if not inputs.isdisjoint(marks_of([real], run)):
            raise InputError(f"{path} is an input of the study; choose another name")


def marks_of(paths: Iterable[str | Path], run: Path) -> list[str]:
    """Digests by which files are known again, also after they have moved along with the run."""
    real = {os.path.realpath(path) for path in paths}
    names = real | {os.path.relpath(path, os.path.realpath(run)) for path in real}
    return sorted(digest(name).hex()[:16] for name in names)


def named_inputs(manifest: Manifest) -> Iterator[Path]:
    """The study file, the files that it names, and the code of which the run has a copy."""
    asked = manifest.asked
    copied = [name.split("/", 2)[-1] for name in manifest.published if name.startswith(SOURCES)]
    tables = [asked.file.get(key) for key in ("methods", "measures", "population", "factors")]
    for text in {f"{asked.name}.toml", *copied, *_texts(tables)}:
        for name in {text, text.rpartition(":")[0]}:
            path = Path(asked.folder, os.path.expanduser(name.replace("\\", "/")))
            if os.path.isfile(path):
                yield path


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value
