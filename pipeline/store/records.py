"""records.jsonl: what each block holds. Only what stands here counts as done.

A line describes a whole block, and the last line for a block is the one in force. A line that was
torn or altered is passed over, so its work is done again.
"""

import json
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from discrimlab.pipeline.store.journal import Journal, encode
from discrimlab.pipeline.store.layout import Column, Holding
from discrimlab.pipeline.store.manifest import CellIndex

NAME = "records.jsonl"

BlockKey = tuple[CellIndex, int]
Holdings = dict[Column, Holding]
Contents = tuple[tuple[Column, int, str], ...]
"""A block's columns, each with its replicates done and its fingerprint."""

_CHECKSUMS = struct.Struct(">II")
# A cell and a block go into paths, so nothing but numbers may stand there.
_PLACE = re.compile(rb'\[\[[\d,]*\],\d+,"')


class Records:
    """The records as they stood when read, and what has been appended through this object."""

    def __init__(self, run: Path) -> None:
        self.journal = Journal(run / NAME)
        # Nearly all blocks have the same contents, which are parsed and kept only once.
        self._contents: dict[bytes, Contents] = {}
        self._blocks: dict[BlockKey, tuple[Contents, bytes]] = {}
        self._lines = 0
        for body in self.journal.read():
            self._take(body)

    def _take(self, body: bytes) -> None:
        head, _, tail = body.partition(b'",')
        if not _PLACE.match(head):
            self.journal.altered = True
            return
        cell, block, checksums = json.loads(head + b'"]')
        if tail not in self._contents:
            columns = json.loads(tail[:-1])
            self._contents[tail] = tuple(((v, m), done, mark) for v, m, done, mark in columns)
        self._blocks[tuple(cell), block] = self._contents[tail], bytes.fromhex(checksums)
        self._lines += 1

    def __iter__(self) -> Iterator[BlockKey]:
        return iter(list(self._blocks))

    def contents(self, key: BlockKey) -> Contents:
        return self._blocks[key][0] if key in self._blocks else ()

    def __getitem__(self, key: BlockKey) -> Holdings:
        contents, checksums = self._blocks.get(key, ((), b""))
        return {
            column: Holding(done, fingerprint, *pair)
            for (column, done, fingerprint), pair in zip(
                contents, _CHECKSUMS.iter_unpack(checksums)
            )
        }

    def file_checksum(self, key: BlockKey, position: int) -> int:
        """Of the column at this position in the block's contents."""
        return int(_CHECKSUMS.unpack_from(self._blocks[key][1], position * _CHECKSUMS.size)[1])

    def assume(self, key: BlockKey, holdings: Holdings) -> None:
        """Change a record in memory. `compact` stores it."""
        self._take(_body(key, holdings))

    def compact(self, scratch: Path) -> None:
        """Drop outdated, empty and broken lines."""
        if self.journal.needs_rewriting or self._lines > len(self._blocks):
            self._blocks = {key: record for key, record in self._blocks.items() if record[0]}
            self.journal.rewrite((_body(key, self[key]) for key in self._blocks), scratch)
            self._lines = len(self._blocks)

    def append(self, blocks: Mapping[BlockKey, Holdings]) -> None:
        bodies = [_body(key, holdings) for key, holdings in blocks.items()]
        self.journal.append(bodies)
        for body in bodies:
            self._take(body)


def _body(key: BlockKey, holdings: Holdings) -> bytes:
    columns = sorted(holdings.items())
    checksums = b"".join(_CHECKSUMS.pack(h.checksum, h.file_checksum) for _, h in columns)
    return encode([*key, checksums.hex(), [[*c, h.done, h.fingerprint] for c, h in columns]])
