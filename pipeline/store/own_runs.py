"""Notes, outside any run, of the study file that this user ran into each folder.

A run may be someone else's, so no code that it names is run unasked. The file in such a note was
named by the user, and `replay` can load it without a question.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from discrimlab.kernels.engine.cache import cache_root, is_private
from discrimlab.pipeline.component import digest
from discrimlab.pipeline.store.manifest import Asked


def _note(run: Path) -> Path:
    return cache_root() / "own-runs" / digest(os.path.realpath(run)).hex()[:32]


def _identity(run: Path, asked: Asked) -> str:
    return digest([os.path.realpath(run), json.dumps(asked.file)]).hex()


def remember(run: Path, asked: Asked, study_file: Path) -> None:
    note = _note(run)
    with suppress(OSError):  # `replay` then asks for the file
        for folder in (note.parent.parent, note.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.unlink(missing_ok=True)
        with open(os.open(note, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump([_identity(run, asked), str(study_file.absolute())], file)


def own_study_file(run: Path, asked: Asked) -> Path | None:
    """The file that this user last ran into the folder, if that is still the run's study."""
    with suppress(OSError, ValueError, TypeError), open(_note(run), "rb") as file:
        if is_private(os.fstat(file.fileno())):
            identity, path = json.load(file)
            return Path(path) if identity == _identity(run, asked) else None
    return None
