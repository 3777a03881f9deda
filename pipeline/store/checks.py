"""checks.jsonl: the Monte Carlo error that each cell had at each check of a run to a precision."""

import json
from pathlib import Path

from discrimlab.pipeline.store.journal import Journal, encode
from discrimlab.pipeline.store.manifest import CellIndex

NAME = "checks.jsonl"

CheckKey = tuple[str, CellIndex, int]
"""The fingerprint of what was checked, the cell, and its replicates at the time."""


class Checks:
    def __init__(self, run: Path) -> None:
        self.journal = Journal(run / NAME)
        self.errors: dict[CheckKey, float | None] = {
            (fingerprint, tuple(cell), replicates): error
            for fingerprint, cell, replicates, error in map(json.loads, self.journal.read())
        }
        """None where there were too few good fits to tell, and infinite for a heavy tail."""

    def compact(self, scratch: Path) -> None:
        if self.journal.needs_rewriting:
            self.journal.rewrite((encode([*k, error]) for k, error in self.errors.items()), scratch)

    def append(self, errors: dict[CheckKey, float | None]) -> None:
        self.journal.append(encode([*key, error]) for key, error in errors.items())
        self.errors |= errors
