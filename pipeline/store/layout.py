"""How results are divided among files, and reading and writing one block's share of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from discrimlab.pipeline.store import shards

RESULTS = "results.zarr"
_BLOCK_BYTES = 16 << 20
_LARGEST_BLOCK = 65_536
_SMALLEST_CHUNK = 128
_MOST_CHUNKS = 64

Column = tuple[str, str]
"""A variable, which is `status` or a measure's name, and a method's name."""


class Holding(NamedTuple):
    """The first `done` replicates of a block's column, as they were recorded."""

    done: int
    fingerprint: str
    checksum: int
    file_checksum: int
    """Of all of the files that the column is in, which is much quicker to check."""


@dataclass(frozen=True)
class Layout:
    """The shape of a shard and of its inner chunks."""

    block: int
    chunk: int
    methods_per_file: int
    terms_per_file: int

    @classmethod
    def choose(cls, replicates: int, methods: int, terms: int, values_per_fit: int) -> "Layout":
        """Small chunks keep a small run small; large blocks keep its files few if it grows."""
        fitting = max(_BLOCK_BYTES // (methods * (8 * values_per_fit + 1)), _SMALLEST_CHUNK)
        block = min(_LARGEST_BLOCK, _power_of_two_below(fitting))
        chunk = min(block, _power_of_two_below(max(replicates // 8, _SMALLEST_CHUNK)))
        return cls(min(block, chunk * _MOST_CHUNKS), chunk, methods, terms)


def _power_of_two_below(number: int) -> int:
    return 1 << number.bit_length() - 1


def dtype_of(variable: str) -> str:
    return "i1" if variable == "status" else "<f8"


def fill_of(variable: str) -> float:
    return 0 if variable == "status" else np.nan


@dataclass(frozen=True)
class BlockFiles:
    """The files of one block of one cell."""

    run: Path
    layout: Layout
    methods: tuple[str, ...]
    """All that the run has ever had, in the order of its `method` axis."""
    per_term: frozenset[str]
    cell: tuple[int, ...]
    terms: int
    block: int

    @property
    def first(self) -> int:
        """The block's first replicate."""
        return self.block * self.layout.block

    @property
    def key(self) -> tuple[tuple[int, ...], int]:
        return self.cell, self.block

    def group_of(self, method: str) -> int:
        return self.methods.index(method) // self.layout.methods_per_file

    def group(self, number: int) -> tuple[str, ...]:
        """The methods that share a file."""
        return self.methods[number * self.layout.methods_per_file :][: self.layout.methods_per_file]

    def prefix(self, variable: str, group: int) -> str:
        return f"{RESULTS}/{variable}/c.{group}."

    def suffixes(self, variable: str) -> list[str]:
        """One for each file: there are several if the terms have outgrown one."""
        if variable not in self.per_term:
            return [""]
        return [f".{part}" for part in range(-(-self.terms // self.layout.terms_per_file))]

    def names(self, variable: str, group: int) -> list[str]:
        """Paths within the run."""
        stem = self.prefix(variable, group) + ".".join(map(str, (*self.cell, self.block)))
        return [stem + suffix for suffix in self.suffixes(variable)]

    def _chunk_shape(self, variable: str) -> tuple[int, ...]:
        terms = (self.layout.terms_per_file,) if variable in self.per_term else ()
        return (self.layout.chunk, *terms)

    def read(self, column: Column, holding: Holding) -> NDArray[Any]:
        """The recorded values. Raises DamagedFile unless they are exactly what was recorded."""
        (variable, method), layout = column, self.layout
        group, row = divmod(self.methods.index(method), layout.methods_per_file)
        shape, names, parts = self._chunk_shape(variable), self.names(variable, group), []
        for name in names:
            chunks = np.empty((-(-holding.done // layout.chunk), *shape), dtype_of(variable))
            slots = layout.block // layout.chunk
            shards.read_row(self.run / name, layout.methods_per_file, slots, row, chunks)
            parts.append(chunks.reshape(-1, *shape[1:])[: holding.done])
        values = np.hstack(parts)[:, : self.terms] if variable in self.per_term else parts[0]
        if shards.checksum(values) != holding.checksum:
            raise shards.DamagedFile(f"{self.run / names[0]} differs from what was recorded")
        return values

    def encode(
        self, variable: str, group: int, values: Mapping[str, NDArray[Any]]
    ) -> Iterator[tuple[str, Iterator[Any]]]:
        """The name and pieces of each file that holds these methods' values, and no others."""
        layout, rows = self.layout, [values.get(method) for method in self.group(group)]
        rows += [None] * (layout.methods_per_file - len(rows))
        for part, name in enumerate(self.names(variable, group)):
            terms = slice(part * layout.terms_per_file, (part + 1) * layout.terms_per_file)
            some = [row if row is None or row.ndim == 1 else row[:, terms] for row in rows]
            slots, chunk = layout.block // layout.chunk, self._chunk_shape(variable)
            yield name, shards.encode(some, slots, chunk, fill_of(variable))
