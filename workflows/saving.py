"""Write a file that is either whole or not there."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from discrimlab.pipeline.store.guards import check_output


@contextmanager
def whole_file(path: Path, run: Path | None = None) -> Iterator[IO[bytes]]:
    """An older file of that name stays as it was if the writing fails or is interrupted.

    `run` is the one that the content comes from, whose study's inputs are not to be replaced.
    """
    check_output(path, run)
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with open(path, "wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
