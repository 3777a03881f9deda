"""Copy a run's results into the larger chunks and fewer files that suit what it has grown to."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from discrimlab.pipeline.store import durable, manifest, parts
from discrimlab.pipeline.store.layout import RESULTS, Layout
from discrimlab.pipeline.store.manifest import Manifest
from discrimlab.pipeline.store.metadata import metadata_files
from discrimlab.pipeline.store.reader import StoredRun
from discrimlab.pipeline.store.records import BlockKey, Holdings, Records
from discrimlab.pipeline.store.space import free_bytes, results_bytes
from discrimlab.pipeline.store.staging import stage

# Reading takes time by the chunk and by the file, and a file costs about as much as this many.
_CHUNKS_PER_FILE = 3
# Below this loss a run is left as it is, so that each small addition does not copy all of it.
_TOLERATED_SLOWDOWN = 1.5


def _reading_cost(run: Manifest, layout: Layout) -> int:
    groups, blocks = (
        -(-len(run.methods) // layout.methods_per_file),
        -(-run.replicates // layout.block),
    )
    chunks = len(run.methods) * -(-run.replicates // layout.chunk)
    pieces = 1 + len(run.measures) + len(run.per_term) * ((run.terms - 1) // layout.terms_per_file)
    return pieces * (chunks + _CHUNKS_PER_FILE * groups * blocks)


def better_layout(grown: Manifest) -> Layout | None:
    """That of a fresh run of this size, if the run has outgrown its own."""
    values = len(grown.measures) + len(grown.per_term) * (grown.terms - 1)
    fresh = Layout.choose(grown.replicates, len(grown.methods), grown.terms, values)
    slowdown = _reading_cost(grown, grown.layout) / _reading_cost(grown, fresh)
    return fresh if slowdown > _TOLERATED_SLOWDOWN else None


def has_room_for_a_copy(run: StoredRun, layout: Layout) -> bool:
    whole, ends = run.manifest, {}
    for cell, block in sorted(run.records):
        done = max((done for _, done, _ in run.records.contents((cell, block))), default=0)
        ends[cell] = block * whole.layout.block + done
    everything = replace(whole.asked, methods=[*whole.methods], measures=[*whole.measures])
    copy = replace(whole, layout=layout, asked=everything)
    needed = results_bytes(copy, {cell: end for cell, end in ends.items() if cell in whole.cells})
    free = free_bytes(run.path)
    return free is None or needed < free


def copy_into(run: StoredRun, layout: Layout, folder: Path) -> None:
    """Write all that depends on the layout into a new folder. Damaged results are left behind."""
    new = replace(run.manifest, layout=layout)
    metadata = {f"{RESULTS}/{name}": content for name, content in metadata_files(new).items()}
    checksums = {name: zlib.crc32(content) for name, content in metadata.items()}
    described = replace(new, published=new.published | checksums).to_json()
    for name, content in (metadata | {manifest.NAME: described, manifest.COPY: described}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        durable.write(folder / name, [content])
    (folder / parts.FOLDER).mkdir()
    records = Records(folder)
    for key in _new_blocks(run, layout.block):
        records.assume(key, _copy_block(run, new, key, folder))
    records.compact(folder / "scratch")


def _new_blocks(run: StoredRun, size: int) -> list[BlockKey]:
    """Those that overlap a block of the run in which something is stored."""
    old_size, end = run.manifest.layout.block, run.manifest.replicates
    keys = {
        (cell, first // size)
        for cell, block in (*run.records, *run.parts)
        if cell in run.manifest.cells
        for first in range(block * old_size, min((block + 1) * old_size, end), size)
    }
    return sorted(keys)


def _copy_block(run: StoredRun, new: Manifest, key: BlockKey, folder: Path) -> Holdings:
    """A block's files hold its replicates up to the first gap. Any beyond it become parts."""
    files = new.files(folder, *key)
    stop = min(files.first + new.layout.block, new.replicates)
    leading: parts.PartValues = {}
    later: dict[tuple[int, int], parts.PartValues] = defaultdict(dict)
    for column in new.fingerprints:
        values, held = run.gather(key[0], column, files.first, stop)
        for low, high in _stretches(held):
            (later[low, high] if low else leading)[column] = values[low:high]
    for (low, _), columns in later.items():
        parts.stage_part(folder / parts.FOLDER, key, low, columns, new.fingerprints)
    staged = stage(folder, files, {}, leading, new.fingerprints)
    for name, temporary in staged.files.items():
        os.rename(folder / temporary, folder / name)
    return staged.holdings


def _stretches(held: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(held, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2])
