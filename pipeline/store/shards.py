"""The bytes of a zarr format 3 shard: chunks, then an index, each followed by its crc32c.

Workers write shards into a staging folder and readers check them against the records, neither of
which zarr's own arrays offer. Tests read every file back with zarr.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from discrimlab.pipeline.errors import RunError

_ABSENT = np.iinfo(np.uint64).max


class DamagedFile(Exception):
    """A file is missing or does not hold what was written. The argument says which and how."""


def damage_error(damage: DamagedFile) -> RunError:
    return RunError(f"the run is damaged: {damage}; repeat the `run` command to repair it")


def checksum(values: NDArray[Any]) -> int:
    return int(google_crc32c.value(np.ascontiguousarray(values).reshape(-1).view(np.uint8)))


def with_checksum(values: NDArray[Any]) -> Iterator[Any]:
    yield values.data
    yield checksum(values).to_bytes(4, "little")


def encode(
    rows: Sequence[NDArray[Any] | None], slots: int, chunk: tuple[int, ...], fill: float
) -> Iterator[Any]:
    """The pieces of a shard with one row per method, each of up to `slots` chunks."""
    index = np.full((len(rows), slots, 2), _ABSENT, dtype="<u8")
    offset = 0
    for row, values in enumerate(rows):
        for slot, first in enumerate(range(0, 0 if values is None else len(values), chunk[0])):
            assert values is not None
            piece = np.ascontiguousarray(values[first : first + chunk[0]])
            if piece.shape != chunk:
                padded = np.full(chunk, fill, piece.dtype)
                padded[tuple(map(slice, piece.shape))] = piece
                piece = padded
            index[row, slot] = offset, piece.nbytes + 4
            offset += piece.nbytes + 4
            yield from with_checksum(piece)
    yield from with_checksum(index)


def _read_checked(descriptor: int, offset: int, target: NDArray[Any]) -> None:
    stored = bytearray(4)
    if offset < 0 or os.preadv(descriptor, [target.data, stored], offset) != target.nbytes + 4:
        raise DamagedFile("is cut short")
    if checksum(target) != int.from_bytes(stored, "little"):
        raise DamagedFile("fails its checksum")


def read_row(path: Path, rows: int, slots: int, row: int, chunks: NDArray[Any]) -> None:
    """Fill `chunks`, whose first axis counts them, from one method's row of a shard."""
    try:
        with open(path, "rb", buffering=0) as file:
            descriptor, size = file.fileno(), os.fstat(file.fileno()).st_size
            index = np.empty((rows, slots, 2), dtype="<u8")
            _read_checked(descriptor, size - index.nbytes - 4, index)
            for offset, chunk in zip(index[row, :, 0].tolist(), chunks):
                if offset > size:
                    raise DamagedFile("lacks recorded results")
                _read_checked(descriptor, offset, chunk)
    except FileNotFoundError:
        raise DamagedFile(f"{path} is missing") from None
    except DamagedFile as damage:
        raise DamagedFile(f"{path} {damage}") from None
