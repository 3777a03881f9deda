"""Read a run, finished or not, as its records describe it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from discrimlab.pipeline.component import digest
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.precision import checkpoints
from discrimlab.pipeline.store import durable, manifest, swap
from discrimlab.pipeline.store.checks import CheckKey, Checks
from discrimlab.pipeline.store.lacking import Gap, filled, find_gaps, fits_in
from discrimlab.pipeline.store.layout import RESULTS, Column, Holding, dtype_of
from discrimlab.pipeline.store.manifest import Asked, CellIndex, Manifest, read_manifest
from discrimlab.pipeline.store.parts import Part, PartValues, find_parts
from discrimlab.pipeline.store.provenance import Invocations
from discrimlab.pipeline.store.records import BlockKey, Contents, Holdings, Records
from discrimlab.pipeline.store.shards import DamagedFile, checksum, damage_error


class Progress(NamedTuple):
    """Counted in fits. A fit is done when it has all the measures that the study asks for."""

    done: int
    total: int

    @property
    def complete(self) -> bool:
        return self.done == self.total


class StoredRun:
    """A snapshot: what is committed later does not show."""

    def __init__(self, path: Path, manifest: Manifest | None = None) -> None:
        self.path = path.absolute()
        while True:  # again if a live driver changed the layout meanwhile
            before = swap.state(path)
            try:
                self._load(before[0], manifest)
            except (InputError, RunError):
                if swap.state(path) == before:
                    raise
            if swap.state(path) == before:
                break

    def _load(self, folder: Path, manifest: Manifest | None) -> None:
        self._folder = folder.absolute()
        # Each is read before what it depends on, which a live driver writes first.
        self.checks = Checks(self.path)
        self.records = Records(self._folder)
        self.manifest = manifest or read_manifest(folder)
        self._shortfalls: dict[tuple[int, int], tuple[dict[Column, int], list[Gap], int]] = {}
        self._file_plans: dict[tuple[int, int], list[tuple[int, str, list[str]]]] = {}
        self._successor: StoredRun | None = None
        self.parts: dict[BlockKey, list[Part]] = {}
        """Each block's sound parts, as far as they hold anything that it lacks."""
        self.part_values: dict[str, PartValues] = {}
        """By the name of each of `parts`. A live driver may delete their files at any moment."""
        for part, values in find_parts(self._folder)[0]:
            if useful := self.useful(part):
                self.parts.setdefault(part.key, []).append(useful)
                self.part_values[part.name] = values

    @property
    def shown(self) -> Asked:
        """The cells, methods and measures that a Dataset of this run has."""
        return self.manifest.asked

    def holdings(self, key: BlockKey) -> Holdings:
        """What a block holds of today's definitions."""
        fingerprints = self.manifest.fingerprints
        return {
            column: holding
            for column, holding in self.records[key].items()
            if fingerprints.get(column) == holding.fingerprint
        }

    def read(self, key: BlockKey, column: Column, holding: Holding) -> NDArray[Any]:
        """The recorded values, also if the run has since been given another layout."""
        files = self.manifest.files(self._folder, *key)
        try:
            return files.read(column, holding)
        except DamagedFile:
            now = self._successor or StoredRun(self.path)
            if (now._folder, now.manifest.layout) == (self._folder, self.manifest.layout):
                raise
            self._successor = now
            values, held = now.gather(key[0], column, files.first, files.first + holding.done)
            if not held.all() or checksum(values) != holding.checksum:
                raise
            return values

    def gather(
        self, cell: CellIndex, column: Column, first: int, stop: int
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """A column's values for these replicates, and which of them the run holds undamaged."""
        size, variable = self.manifest.layout.block, column[0]
        terms = [self.manifest.cells[cell].terms] if variable in self.manifest.per_term else []
        values = np.empty((stop - first, *terms), dtype_of(variable))
        held = np.zeros(stop - first, bool)
        for block in range(first // size, -(-stop // size)):
            pieces = self._in_parts((cell, block), column)
            if holding := self.holdings((cell, block)).get(column):
                with suppress(DamagedFile):
                    pieces.append((0, self.read((cell, block), column, holding)))
            for offset, piece in pieces:
                start = block * size + offset - first
                low, high = max(start, 0), min(start + len(piece), len(held))
                if low < high:
                    values[low:high], held[low:high] = piece[low - start : high - start], True
        return values, held

    def _in_parts(self, key: BlockKey, column: Column) -> list[tuple[int, NDArray[Any]]]:
        found = (part for part in self.parts.get(key, ()) if column in part.fingerprints)
        return [(part.low, self.part_values[part.name][column]) for part in found]

    def useful(self, part: Part) -> Part | None:
        """The part, less its columns that are outdated or merged."""
        done, today = self._done(self.records.contents(part.key)), self.manifest.fingerprints
        columns = {
            column: fingerprint
            for column, fingerprint in part.fingerprints.items()
            if today.get(column) == fingerprint and done.get(column, 0) < part.high
        }
        return Part(part.name, part.key, part.low, part.high, columns) if columns else None

    def _done(self, contents: Contents) -> dict[Column, int]:
        today = self.manifest.fingerprints
        return {column: done for column, done, mark in contents if today.get(column) == mark}

    @cached_property
    def _checked(self) -> str:
        """The fingerprint of what a precision check reads, and of how it reads it."""
        precision = self.manifest.precision
        assert precision
        columns = [[*column, self.manifest.fingerprints[column]] for column in precision.columns]
        how: list[Any] = [sorted(precision.methods), precision.paired, precision.failures]
        if self.manifest.check_version > 1:  # the first rule's checks are stored without a number
            how.append(self.manifest.check_version)
        return digest([columns, how]).hex()[:12]

    def last_check(self, cell: CellIndex) -> CheckKey:
        """The check at which a cell stopped, or the one that it has yet to reach or pass."""
        precision = self.manifest.precision
        assert precision
        for count in checkpoints(self.manifest.asked.replicates):
            key = self._checked, cell, count
            if key not in self.checks.errors or precision.is_met(self.checks.errors[key]):
                break
        return key

    def awaits_check(self, cell: CellIndex) -> bool:
        return bool(self.manifest.precision) and self.last_check(cell) not in self.checks.errors

    def wanted(self, cell: CellIndex) -> int:
        """How many replicates the study asks of a cell, as far as is decided."""
        if self.manifest.precision:
            return self.last_check(cell)[2]
        return self.manifest.asked.replicates

    def extent(self, cell: CellIndex) -> int:
        """How many replicates of a cell a Dataset has room for."""
        return self.wanted(cell)

    def asked_blocks(self) -> Iterator[tuple[BlockKey, int]]:
        """Each block that the study needs, and how many replicates it needs of it."""
        for cell in self.manifest.asked.cells:
            for block, count in self.manifest.blocks(self.wanted(cell)):
                yield (cell, block), count

    def asked_records(self) -> Iterator[tuple[BlockKey, int]]:
        """As `asked_blocks`, but only those that hold something."""
        wanted = {cell: self.wanted(cell) for cell in self.manifest.asked.cells}
        size = self.manifest.layout.block
        for key in dict.fromkeys([*self.records, *self.parts]):
            if (count := min(wanted.get(key[0], 0) - key[1] * size, size)) > 0:
                yield key, count

    def _shortfall(self, key: BlockKey, count: int) -> tuple[dict[Column, int], list[Gap], int]:
        contents = self.records.contents(key)
        if (same := (id(contents), count)) not in self._shortfalls:
            done, columns = self._done(contents), self.manifest.asked.columns
            starts = {c: done.get(c, 0) for c in columns if done.get(c, 0) < count}
            gaps = find_gaps(starts, count)
            self._shortfalls[same] = starts, gaps, fits_in(gaps)
        return self._shortfalls[same]

    def starts(self, key: BlockKey, count: int) -> dict[Column, int]:
        """The asked columns that hold under `count` replicates, and how many each holds."""
        return self._shortfall(key, count)[0]

    def gaps(self, key: BlockKey, count: int) -> list[Gap]:
        """What is neither in the block nor in its parts."""
        starts, gaps, _ = self._shortfall(key, count)
        return find_gaps(starts, count, self.parts[key]) if key in self.parts else gaps

    def readable(self, key: BlockKey) -> dict[Column, int]:
        """How many replicates of each column show. A fit shows once it has every measure."""
        size, asked = self.manifest.layout.block, self.manifest.asked
        count = min(size, self.wanted(key[0]) - key[1] * size)
        done = dict.fromkeys(asked.methods, count)
        for (_, method), start in self.starts(key, count).items():
            done[method] = min(done[method], start)
        return {column: done[column[1]] for column in asked.columns}

    def finished(
        self, key: BlockKey, variable: str, methods: Sequence[str]
    ) -> Iterator[tuple[str, int, NDArray[Any]]]:
        """A variable's values for the fits that show, whether in the block's files or in parts.

        Each stretch comes with its method, and with its first replicate within the block.
        """
        holdings, done = self.holdings(key), self.readable(key)
        size = self.manifest.layout.block
        for method in methods:
            column = variable, method
            stored = self.read(key, column, holdings[column]) if column in holdings else None
            if stored is not None:
                yield method, 0, stored[: done.get(column, 0)]
            if key not in self.parts or column not in self.manifest.asked.columns:
                continue
            pieces = [] if stored is None else [(0, stored)]
            pieces += self._in_parts(key, column)
            count = max(min(size, self.wanted(key[0]) - key[1] * size), 0)
            for low, high in filled(self.gaps(key, count), method, count):
                for first, values in pieces:
                    start = max(low, first)
                    yield method, start, values[start - first : max(high - first, 0)]

    def progress(self) -> Progress:
        """The last fit counts only when all parts are merged and all checks are made."""
        asked = self.manifest.asked
        stored = in_parts = 0
        for key, count in self.asked_records():
            lacking = self._shortfall(key, count)[2]
            stored += count * len(asked.methods) - lacking
            if key in self.parts:
                in_parts += lacking - fits_in(self.gaps(key, count))
        total = sum(map(self.wanted, asked.cells)) * len(asked.methods)
        if stored == total and not any(map(self.awaits_check, asked.cells)):
            return Progress(total, total)
        return Progress(min(stored + in_parts, total - 1), total)

    def provenance(self) -> dict[str, Any]:
        return Invocations(self.path).provenance()

    def recorded_files(self, key: BlockKey) -> Iterator[tuple[list[str], int]]:
        """The paths of each variable's share of a block, and the checksum recorded for them."""
        contents, (cell, block) = self.records.contents(key), key
        if cell not in self.manifest.cells:
            return
        if (same := (id(contents), self.manifest.cells[cell].terms)) not in self._file_plans:
            files, current = self.manifest.files(self._folder, *key), self._done(contents)
            positions = {
                (column[0], files.group_of(column[1])): position
                for position, (column, _, _) in enumerate(contents)
                if column in current
            }
            self._file_plans[same] = [
                (position, f"{self._folder}/{files.prefix(*file)}", files.suffixes(file[0]))
                for file, position in positions.items()
            ]
        place = ".".join(map(str, (*cell, block)))
        for position, prefix, suffixes in self._file_plans[same]:
            paths = [prefix + place + suffix for suffix in suffixes]
            yield paths, self.records.file_checksum(key, position)

    def is_as_recorded(self, key: BlockKey) -> bool:
        """Whether a block's files are unchanged. If not, they may only be ahead of the records."""
        return all(durable.checksum_of(paths) == was for paths, was in self.recorded_files(key))

    def damage(self, key: BlockKey) -> dict[Column, DamagedFile]:
        """Read a block in full, and return what is wrong with each column that fails."""
        files, found = self.manifest.files(self._folder, *key), {}
        for column, holding in self.holdings(key).items():
            try:
                files.read(column, holding)
            except DamagedFile as damage:
                found[column] = damage
        return found

    def verify_records(self) -> None:
        """Lost records would otherwise pass for work that is still to be done."""
        journal = self.records.journal
        if journal.altered or (journal.missing and (self.path / RESULTS).exists()):
            how = "has a broken line" if journal.altered else "is missing"
            raise damage_error(DamagedFile(f"{journal.path} {how}"))

    def verify(self) -> None:
        """Stop with a message if any result that a Dataset would show is damaged."""
        self.verify_records()
        shown = set(self.shown.columns)
        for key in self._shown_blocks():
            if not self.is_as_recorded(key):
                try:
                    for column, holding in self.holdings(key).items():
                        if column in shown:
                            self.read(key, column, holding)
                except DamagedFile as damage:
                    raise damage_error(damage) from None

    def _shown_blocks(self) -> Iterator[BlockKey]:
        return (key for key, _ in self.asked_records() if self.records.contents(key))

    def verify_other_files(self) -> None:
        """Those that no result is read from: metadata, copies, parts and logs."""
        found = find_parts(self._folder)[1]
        invocations = Invocations(self.path)
        for journal in (self.checks.journal, invocations.journal):
            if journal.altered or journal.missing:
                found.append(DamagedFile(f"{journal.path} is missing or has a broken line"))
        copy = {manifest.COPY: durable.checksum_of([self._folder / manifest.NAME])}
        for name, recorded in (self.manifest.published | copy).items():
            path = (self.path if name.startswith(manifest.SOURCES) else self._folder) / name
            if durable.checksum_of([path]) != recorded:
                found.append(DamagedFile(f"{path} is missing or altered"))
        if found:
            raise damage_error(found[0])


class WholeRun(StoredRun):
    """Shows all that a run holds, also what its study no longer asks for."""

    @cached_property
    def _held(self) -> dict[CellIndex, int]:
        held = {cell: self.wanted(cell) for cell in self.manifest.asked.cells}
        for cell, block in self.records:
            if cell in self.manifest.cells and (done := self.readable((cell, block))):
                last = block * self.manifest.layout.block + max(done.values())
                held[cell] = max(held.get(cell, 0), last)
        return held

    @cached_property
    def shown(self) -> Asked:
        whole = self.manifest
        lists = [*whole.methods], [*whole.measures], whole.factors, [*self._held]
        return Asked(whole.asked.name, whole.asked.file, whole.replicates, *lists)

    def extent(self, cell: CellIndex) -> int:
        return self._held[cell]

    def readable(self, key: BlockKey) -> dict[Column, int]:
        return self._done(self.records.contents(key))

    def _shown_blocks(self) -> Iterator[BlockKey]:
        return (key for key in self.records if key[0] in self.manifest.cells)
