"""Parts: some replicates of a block that takes too long for one task, kept until they are merged.

A part is one file that describes itself, so renaming it into the run commits it.
"""

import json
import os
import uuid
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discrimlab.pipeline.store import durable
from discrimlab.pipeline.store.layout import Column, dtype_of
from discrimlab.pipeline.store.records import BlockKey
from discrimlab.pipeline.store.shards import DamagedFile

FOLDER = "parts"

PartValues = dict[Column, NDArray[Any]]


@dataclass(frozen=True)
class Part:
    name: str
    key: BlockKey
    low: int
    high: int
    """It holds the block's replicates from `low` up to `high`."""
    fingerprints: dict[Column, str]


def stage_part(
    staging: Path,
    key: BlockKey,
    low: int,
    values: Mapping[Column, NDArray[Any]],
    fingerprints: Mapping[Column, str],
) -> Part:
    high = low + len(next(iter(values.values())))
    columns = [[*column, fingerprints[column], array.shape] for column, array in values.items()]
    arrays = (np.asarray(array, dtype_of(name)).tobytes() for (name, _), array in values.items())
    content = b"".join([json.dumps([*key, low, high, columns]).encode(), b"\n", *arrays])
    name = f"{uuid.uuid4().hex}.part"
    durable.write(staging / name, [content, zlib.crc32(content).to_bytes(4, "little")])
    return Part(name, key, low, high, {column: fingerprints[column] for column in values})


def read_part(path: Path) -> tuple[Part, PartValues]:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise DamagedFile(f"{path} is missing") from None
    if len(content) <= 4 or zlib.crc32(content[:-4]) != int.from_bytes(content[-4:], "little"):
        raise DamagedFile(f"{path} fails its checksum")
    offset = content.index(b"\n") + 1
    cell, block, low, high, columns = json.loads(content[:offset])
    values, fingerprints = {}, {}
    for variable, method, fingerprint, shape in columns:
        array = np.ndarray(shape, dtype_of(variable), content, offset)
        values[variable, method], fingerprints[variable, method] = array, fingerprint
        offset += array.nbytes
    return Part(path.name, (tuple(cell), block), low, high, fingerprints), values


def find_parts(run: Path) -> tuple[list[tuple[Part, PartValues]], list[DamagedFile]]:
    """The sound parts with their values, and what is wrong with the others."""
    sound, damaged = [], []
    for name in sorted(os.listdir(run / FOLDER)) if (run / FOLDER).is_dir() else ():
        try:
            if name.endswith(".part"):
                sound.append(read_part(run / FOLDER / name))
        except DamagedFile as damage:
            if (run / FOLDER / name).exists():  # or else the driver has just merged it
                damaged.append(damage)
    return sound, damaged
