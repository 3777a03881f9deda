"""The driver's side of a run: make or grow it, repair it, and commit what workers have staged."""

import errno
import itertools
import logging
import os
import shutil
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.memory import is_out_of_memory, out_of_memory_message
from discrimlab.pipeline.store import (
    durable,
    guards,
    lock,
    manifest,
    own_runs,
    parts,
    relayout,
    swap,
)
from discrimlab.pipeline.store.checks import CheckKey
from discrimlab.pipeline.store.growth import manifest_for
from discrimlab.pipeline.store.kept_code import PICKLED_STUDY
from discrimlab.pipeline.store.layout import RESULTS, Column
from discrimlab.pipeline.store.provenance import Invocations, this_invocation
from discrimlab.pipeline.store.publishing import files_to_publish
from discrimlab.pipeline.store.reader import StoredRun
from discrimlab.pipeline.store.records import BlockKey
from discrimlab.pipeline.store.space import check_room
from discrimlab.pipeline.store.staging import Staged, stage
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.user.base import UserComponent
from discrimlab.pipeline.user.child import files_read
from discrimlab.pipeline.user.process import ask

_STAGING = "run.staging"
_LOGS = "logs"
_BEFORE_THE_MANIFEST = {lock.NAME, _STAGING, "run.slurm", _LOGS, ".DS_Store"}
_REMEDIES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "make room"),
    **dict.fromkeys([errno.EROFS, errno.EACCES, errno.EPERM], "make the folder writable"),
    **dict.fromkeys([errno.EIO, errno.ESTALE], "check the disk"),
}
_BYTES_WORTH_THREADS = 1 << 18


def check_folder(path: Path) -> None:
    """Refuse a path that is neither a run, nor the start of one, nor free to become one."""
    if path.is_dir():
        names = {name for name in os.listdir(path) if not name.startswith(lock.NAME)}
        if names <= _BEFORE_THE_MANIFEST or manifest.is_run(path):
            return
    elif not any(os.path.lexists(each) and not each.is_dir() for each in (path, *path.parents)):
        return
    raise InputError(f"{path} holds something that is not a run; choose another folder with --out")


class RunWriter(StoredRun):
    """A run that this process holds the lock of, as it will be once `begin` has made it so.

    Until then no result or definition is changed on disk, so a start that fails loses nothing.
    """

    def __init__(
        self,
        path: Path,
        study: Study,
        held: lock.Lock,
        recompute: Collection[str],
        afresh: Collection[str],
    ) -> None:
        self.study, self.lock, self.given_path = study, held, path
        self._recompute, self._afresh = recompute, afresh
        self.fits, self.core_seconds = 0, 0.0
        """What this invocation has committed, and the workers' time for it."""
        self._invocations: Invocations | None = None
        self._began = time.monotonic()
        self._fit_study_in()
        self.staging = self.path / _STAGING / held.token

    def _fit_study_in(self) -> None:
        path = self.given_path
        swap.finish(path)
        self._old = manifest.recover_manifest(path)
        unfinished = [name for name in self._unfinished(path) if name not in self._afresh]
        super().__init__(path, manifest_for(self.study, self._old, self._recompute, unfinished))
        self.cells = dict(zip(self.manifest.asked.cells, self.study.cells, strict=True))
        self._to_rewrite: dict[BlockKey, tuple[Column, ...]] = {}
        self._set_aside_unusable()

    def suit_layout(self) -> None:
        """If the study has outgrown the run's layout, copy what the run holds into a new one."""
        if not self._old or not (layout := relayout.better_layout(self.manifest)):
            return
        stored = StoredRun(self.path, self._old)
        if relayout.has_room_for_a_copy(stored, layout):
            self._clear_staging()
            relayout.copy_into(stored, layout, self.staging / swap.FOLDER)
            self.lock.check()
            swap.begin(self.path, self.staging / swap.FOLDER)
            self._fit_study_in()

    def _clear_staging(self) -> None:
        self.lock.check()
        shutil.rmtree(self.path / _STAGING, ignore_errors=True)
        self.staging.mkdir(parents=True)

    def _unfinished(self, path: Path) -> list[str]:
        """What an interrupted `--recompute` had begun to replace."""
        names = self._old.asked.recompute if self._old else []
        return names if names and not StoredRun(path, self._old).progress().complete else []

    def _set_aside_unusable(self) -> None:
        """Forget whatever is damaged or outdated, and note which files need rewriting."""
        known, repaired = self._old.cells if self._old else {}, 0
        self.parts = {key: some for key, some in self.parts.items() if key[0] in known}
        self.part_values.clear()  # the workers read what they merge
        for key, intact in self._checked_blocks():
            contents, today = self.records.contents(key), self.manifest.fingerprints
            if key[0] not in known:  # only after run.json was replaced with an older one
                self.records.assume(key, {})
            elif not intact or any(today.get(column) != mark for column, _, mark in contents):
                damaged = {} if intact else self.damage(key)
                kept = {c: held for c, held in self.holdings(key).items() if c not in damaged}
                unusable = [c for c, _, _ in contents if c in today and c not in kept]
                self._to_rewrite[key] = (*unusable, *(() if intact else kept))
                self.records.assume(key, kept)
                repaired += bool(damaged)
        if repaired:
            blocks = "1 damaged block" if repaired == 1 else f"{repaired:,} damaged blocks"
            logging.getLogger("discrimlab").warning(f"Found {blocks}, to be computed again.")

    def _checked_blocks(self) -> Iterator[tuple[BlockKey, bool]]:
        keys, asked = list(self.records), self.manifest.asked
        block = min(self.manifest.layout.block, self.manifest.replicates)
        if 8 * block * len(asked.columns) < _BYTES_WORTH_THREADS:
            yield from zip(keys, map(self.is_as_recorded, keys))
            return
        with ThreadPoolExecutor(8) as pool:
            for first in range(0, len(keys), 64):  # in batches, so that Ctrl-C is answered
                some = keys[first : first + 64]
                yield from zip(some, list(pool.map(self.is_as_recorded, some)))

    @property
    def has_users_code(self) -> bool:
        study = self.study
        populations = (cell.population for cell in study.cells)
        components = itertools.chain(study.methods.values(), study.measures.values(), populations)
        return any(isinstance(component, UserComponent) for component in components)

    def begin(self, study_file: Path | None = None, **facts: Any) -> None:
        """Make the folder a run of the study. Every step can be repeated after a crash.

        `study_file` is the one that the user named, and `facts` are logged with the invocation.
        """
        self._clear_staging()
        scratch, invocations = self.staging / "scratch", Invocations(self.path)
        checksums, files = files_to_publish(self.path, self.study, self.manifest, self._old)
        self.manifest = replace(self.manifest, published=checksums)
        self.manifest = replace(self.manifest, inputs=self._inputs(study_file))
        content = self.manifest.to_json()
        durable.write(self.staging / "copy", [content])  # on a full disk, fail before any change
        durable.replace(self.path / manifest.NAME, content, scratch)
        os.replace(self.staging / "copy", self.path / manifest.COPY)
        for log in (self.records, self.checks, invocations):
            log.compact(scratch)
        for name, content in files.items():
            durable.replace(self.path / name, content, scratch)
        self._rewrite_files()
        self._remove_strays()
        self._remove_old_pickles()
        asked = self.manifest.asked
        if study_file and self.has_users_code:
            own_runs.remember(self.path, asked, study_file)
        scope = {name: getattr(asked, name) for name in ("replicates", "methods", "measures")}
        scope["cells"] = len(asked.cells)
        invocations.add(self.lock.token, this_invocation() | scope | facts)
        self._invocations = invocations

    def _inputs(self, study_file: Path | None) -> list[str]:
        paths: list[str | Path] = [*guards.named_inputs(self.manifest)]
        paths += [study_file] if study_file else []
        if self.has_users_code:
            paths += ask("your code", files_read)
        return sorted({*self.manifest.inputs, *guards.marks_of(paths, self.path)})

    def _remove_old_pickles(self) -> None:
        """Those of version 0.1.0 may hold cases."""
        if (self.path / PICKLED_STUDY).exists():
            for path in (self.path / manifest.SOURCES).glob("*/*.pickle"):
                if path.relative_to(self.path).as_posix() not in self.manifest.published:
                    path.unlink()
            (self.path / PICKLED_STUDY).unlink()

    def _rewrite_files(self) -> None:
        """Take out of the files what was set aside, so that plain zarr no longer shows it."""
        staged = []
        for key, columns in self._to_rewrite.items():
            files = self.manifest.files(self.path, *key)
            staged.append(stage(self.staging, files, self.holdings(key), {}, {}, columns))
            if len(staged) == 16:
                self.commit(staged)
                staged = []
        self.commit(staged)

    def _remove_strays(self) -> None:
        """Delete the shards and parts that no record vouches for."""
        recorded = {
            hash(path)  # at a third of the memory
            for key in self.records
            for paths, _ in self.recorded_files(key)
            for path in paths
        }
        for variable in ("status", *self.manifest.measures):
            with os.scandir(self.path / RESULTS / variable) as entries:
                for entry in entries:
                    if entry.name.startswith("c.") and hash(entry.path) not in recorded:
                        os.unlink(entry.path)
        useful = {part.name for some in self.parts.values() for part in some}
        for path in (self.path / parts.FOLDER).glob("*.part"):
            if path.name not in useful:
                path.unlink()

    def commit(self, blocks: Sequence[Staged]) -> None:
        """Move files into place, record them, and delete the parts that they were merged from.

        A new file starts with all that the old one held, so the old records stay true in between.
        """
        if not blocks:
            return
        self._move({name: staged for block in blocks for name, staged in block.files.items()})
        self.records.append({block.key: block.holdings for block in blocks})
        for block in blocks:
            for part in self.parts.pop(block.key, ()):
                if useful := self.useful(part):
                    self.parts.setdefault(block.key, []).append(useful)
                else:
                    (self.path / parts.FOLDER / part.name).unlink(missing_ok=True)

    def commit_parts(self, new: Sequence[parts.Part]) -> None:
        if new:
            for part in new:  # before the files are there, or they would be found twice
                self.parts.setdefault(part.key, []).append(part)
            durable.make_folder(self.path / parts.FOLDER)
            self._move({f"{parts.FOLDER}/{part.name}": part.name for part in new})

    def commit_checks(self, errors: dict[CheckKey, float | None]) -> None:
        if errors:
            self.lock.check()
            self.checks.append(errors)

    def _move(self, files: dict[str, str]) -> None:
        self.lock.check()
        for name, staged in files.items():
            os.replace(f"{self.staging}/{staged}", f"{self.path}/{name}")
        for folder in {os.path.dirname(name) for name in files}:
            durable.sync_folder(self.path / folder)

    def log(self, message: str) -> None:
        """Keep a message that the user may have missed."""
        path = self.path / _LOGS / "messages.txt"
        path.parent.mkdir(exist_ok=True)
        if path.exists() and path.stat().st_nlink > 1:  # or its other name would grow too
            shutil.copyfile(path, self.staging / "messages").replace(path)
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
            print(time.strftime("%F %T"), message, end="\n\n", file=file)

    def end(self, **facts: Any) -> None:
        """`facts` are logged with the invocation."""
        shutil.rmtree(self.staging, ignore_errors=True)
        with suppress(OSError, RunError):  # what went wrong before matters more
            self.lock.check()
            for folder in (_STAGING, parts.FOLDER):
                with suppress(OSError):
                    (self.path / folder).rmdir()
            if self._invocations:
                facts["seconds"] = round(time.monotonic() - self._began, 2)
                facts |= {"fits": self.fits, "core_seconds": round(self.core_seconds, 2)}
                self._invocations.add(self.lock.token, facts)


def _for_the_record(error: Exception) -> str:
    """Only this package's own messages are known to quote no cases."""
    if is_out_of_memory(error):
        return out_of_memory_message(error)
    return str(error)[:10_000] if isinstance(error, RunError | OSError) else type(error).__name__


@contextmanager
def _disk_errors_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _REMEDIES:
            raise
        raise RunError(
            f"cannot write to {path}: {os.strerror(error.errno)}. Finished work is kept; "
            f"{_REMEDIES[error.errno]}, or move the run, and repeat the command"
        ) from None


@contextmanager
def _folder_made(path: Path) -> Iterator[None]:
    """It is removed again if nothing was put in it."""
    made = [each for each in (path, *path.parents) if not each.exists()]
    try:
        durable.make_folder(path)
        yield
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


@contextmanager
def open_writer(
    path: Path, study: Study, recompute: Collection[str] = (), afresh: Collection[str] = ()
) -> Iterator[RunWriter]:
    """Lock `path` and fit `study` into it, keeping all that it holds already.

    An unfinished recomputing of a name in `recompute` is resumed, unless it is also in `afresh`.
    """
    with _disk_errors_explained(path):
        check_folder(path)
        guards.refuse_links(path)
        with _folder_made(path.absolute()), lock.hold(path) as held:
            run = RunWriter(path, study, held, recompute, afresh)
            ending = {"outcome": "interrupted"}
            try:
                check_room(run)
                yield run
                ending = {"outcome": "complete"}
            except Exception as error:
                ending = {"outcome": "failed", "error": _for_the_record(error)}
                held.check()  # losing the lock takes the staging folder with it
                raise
            finally:
                run.end(**ending)
