"""invocations.jsonl: when, where and with which versions each `run` worked on the run."""

import json
import platform
import shlex
import socket
import sys
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import discrimlab
from discrimlab.pipeline.store.journal import Journal, encode

NAME = "invocations.jsonl"
_PACKAGES = ("numpy", "scipy", "numba", "llvmlite", "dask", "distributed", "zarr", "xarray")


@cache
def _versions() -> dict[str, str]:
    from importlib.metadata import version

    own = {"discrimlab": discrimlab.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _PACKAGES}


def cpu_name() -> str:
    from discrimlab.kernels.engine.native import processor

    return f"{platform.machine()} {processor()[0]}"


@cache
def _blas_kernels() -> list[str]:
    from threadpoolctl import threadpool_info

    return sorted({pool["architecture"] for pool in threadpool_info() if pool.get("architecture")})


def _command() -> str:
    """Without the program that follows `python -c`, in which cases may be written out."""
    words = sys.orig_argv
    if sys.argv[:1] == ["-c"]:
        words = [*words[:1], "-c", "..."]
    return shlex.join(words)[:1000]


def is_all_from_this_machine(run: Path) -> bool:
    """Whether only this machine, with today's packages, has ever computed for the run."""
    now = this_invocation()
    return all(
        all(facts.get(key) == now[key] for key in ("host", "cpu", "blas", "versions"))
        and str(facts.get("workers")).startswith("local")
        for facts in Invocations(run).provenance()["invocations"]
        if facts.get("fits") != 0
    )


def this_invocation() -> dict[str, Any]:
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": _command(),
        "host": socket.gethostname(),
        "system": f"{platform.system()} {platform.release()}",
        "cpu": cpu_name(),
        "blas": _blas_kernels(),
        "versions": _versions(),
    }


class Invocations:
    """An invocation adds a line when it starts and, unless it is killed, one when it ends."""

    def __init__(self, run: Path) -> None:
        self.journal = Journal(run / NAME)
        self._by_id: dict[str, dict[str, Any]] = {}
        for identity, facts in map(json.loads, self.journal.read()):
            self._by_id.setdefault(identity, {}).update(facts)

    def compact(self, scratch: Path) -> None:
        if self.journal.needs_rewriting:
            self.journal.rewrite(map(encode, self._by_id.items()), scratch)

    def add(self, identity: str, facts: dict[str, Any]) -> None:
        self.journal.append([encode([identity, facts])])
        self._by_id.setdefault(identity, {}).update(facts)

    def provenance(self) -> dict[str, Any]:
        """The versions and CPU are those of the last invocation that had anything to compute."""
        invocations = [facts for facts in self._by_id.values() if "started" in facts]
        working = [facts for facts in invocations if facts.get("fits") != 0] or invocations
        last = working[-1] if working else {"versions": {}, "cpu": "unknown"}
        return {"versions": last["versions"], "cpu": last["cpu"], "invocations": invocations}
