"""The files that describe a run beside its manifest: zarr's metadata, and the user's own code."""

import zlib
from pathlib import Path

from discrimlab.pipeline.store import durable
from discrimlab.pipeline.store.kept_code import source_files
from discrimlab.pipeline.store.layout import RESULTS
from discrimlab.pipeline.store.manifest import Manifest
from discrimlab.pipeline.store.metadata import metadata_files
from discrimlab.pipeline.study import Study


def files_to_publish(
    run: Path, study: Study, new: Manifest, old: Manifest | None
) -> tuple[dict[str, int], dict[str, bytes]]:
    """The checksums of all of them, and the content of those to write, in the order to write it."""
    files = source_files(study)
    checksums = {name: zlib.crc32(content) for name, content in files.items()}
    if old and old.asked == new.asked and old.measures == new.measures:
        metadata = {name: was for name, was in old.published.items() if name.startswith(RESULTS)}
        if all(durable.checksum_of([run / name]) == was for name, was in metadata.items()):
            return checksums | metadata, files
    # Labels come first and the consolidated root last, so that a reader never sees half a change.
    made = metadata_files(new)
    for name in sorted(made, key=lambda x: (x == "zarr.json", x.endswith("zarr.json"), x)):
        files[f"{RESULTS}/{name}"] = made[name]
    return {name: zlib.crc32(content) for name, content in files.items()}, files
