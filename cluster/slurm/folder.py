"""What SLURM's jobs keep in a run's folder, and the names that tie them to it."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from discrimlab.pipeline.errors import InputError

Role = Literal["driver", "worker"]
ROLES: tuple[Role, ...] = ("driver", "worker")


@dataclass(frozen=True)
class JobFolder:
    run: Path
    """As resolved where the user gave the command. Another node might resolve it differently."""

    @classmethod
    def of(cls, run: Path) -> "JobFolder":
        return cls(run.resolve())

    def check(self) -> None:
        if "\\" in str(self.run) or not str(self.run).isprintable():
            raise InputError(
                f"SLURM cannot write logs in {str(self.run)!r}, which has a backslash or a control "
                "character; choose another folder with --out"
            )

    def name(self, role: Role) -> str:
        """It depends on the path, so that a copy of a run has no hold on the original's jobs."""
        label = re.sub(r"[^A-Za-z0-9_.-]+", "_", self.run.name)[:24]
        return f"{label}-{role}-{hashlib.sha256(os.fsencode(self.run)).hexdigest()[:12]}"

    @property
    def names(self) -> list[str]:
        return [self.name(role) for role in ROLES]

    @property
    def logs(self) -> Path:
        return self.run / "logs"

    def log(self, role: Role, job: str) -> Path:
        return self.logs / f"{role}-{job}.log"

    @property
    def private(self) -> Path:
        """For the user's eyes alone. Jobs go on only while it holds their files."""
        return self.run / "run.slurm"

    @property
    def submission(self) -> Path:
        return self.private / "submission"

    @property
    def _list(self) -> Path:
        return self.logs / "jobs.txt"

    @property
    def has_had_jobs(self) -> bool:
        return self._list.exists()

    def begin(self) -> None:
        """Clear away what the last `run` or `submit` left, but for its logs."""
        self.remove_private()
        self.private.mkdir(mode=0o700)
        self.logs.mkdir(exist_ok=True)
        self.forget_jobs()

    def remove_private(self) -> None:
        shutil.rmtree(self.private, ignore_errors=True)

    def forget_jobs(self) -> None:
        self._list.unlink(missing_ok=True)  # in case it is a link
        self._list.touch()

    def record(self, role: Role, job: str) -> None:
        with open(self._list, "a") as file:
            print(role, job, file=file)

    def recorded(self) -> dict[str, Role]:
        """The jobs of the latest `run` or `submit`, oldest first."""
        lines = self._list.read_text(errors="replace").splitlines() if self.has_had_jobs else []
        pairs = [line.partition(" ")[::2] for line in lines]
        return {
            job: role for word, job in pairs for role in ROLES if word == role and job.isdecimal()
        }


def write_private(path: Path, content: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
