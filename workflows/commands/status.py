"""Show how far a run has got, and its SLURM jobs."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from discrimlab.pipeline.errors import RunError

if TYPE_CHECKING:
    from discrimlab.cluster.slurm.oversight import JobStatus

ORDER = 20

_JOBS_LISTED = 12
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="the run's folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--verify", action="store_true", help="check every checksum")
    parser.add_argument(
        "--watch", action="store_true", help="repeat until the run is complete or has stopped"
    )


def main(arguments: Namespace) -> None:
    if not arguments.watch:
        facts, lines = _look(arguments.run, arguments.verify)
        print(json.dumps(facts) if arguments.json else "\n".join(lines))
        return
    try:
        _watch(arguments)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The run goes on.")
        raise


def _watch(arguments: Namespace) -> None:
    pause, was_idle = _FIRST_PAUSE, False
    while True:
        facts = _show_afresh(arguments, verify=False)
        # A driver that is clearing up would still refuse the user's next command.
        busy = facts["running"] or any(job["state"] != "pending" for job in facts["jobs"])
        if facts["complete"] and not busy:
            break
        if getattr(sys.stdout, "is_lost", False):
            raise RunError("the output was closed, so the run is no longer watched")
        idle = not (busy or facts["jobs"] or facts["queue_error"])
        if idle and was_idle:  # one look may fall between a driver's end and its requeueing
            raise RunError("the run has stopped; repeat the `run` or `submit` command to resume")
        was_idle = idle
        time.sleep(_FIRST_PAUSE if idle or facts["complete"] else pause)
        pause = min(1.2 * pause, _LONGEST_PAUSE)
    if arguments.verify:
        _show_afresh(arguments, verify=True)


def _show_afresh(arguments: Namespace, verify: bool) -> dict[str, Any]:
    facts, lines = _look(arguments.run, verify)
    if arguments.json:
        print(json.dumps(facts), flush=True)
    else:
        clear = "\033[H\033[J" if sys.stdout.isatty() else ""
        print(clear + "\n".join([time.strftime("%T"), *lines]), flush=True)
    return facts


def _look(run: Path, verify: bool) -> tuple[dict[str, Any], list[str]]:
    from discrimlab.cluster.slurm.oversight import jobs_status
    from discrimlab.pipeline.store.status import run_status

    slurm = jobs_status(run)
    queued = any(job.role == "driver" for job in slurm.jobs)
    status = run_status(run, verify, queued, slurm.last_error)
    lines = [*status.lines, *_job_lines(slurm.jobs)]
    if slurm.queue_error:
        lines.append(f"SLURM did not list the jobs: {slurm.queue_error}")
    jobs = [job._asdict() for job in slurm.jobs]
    return status.facts | {"jobs": jobs, "queue_error": slurm.queue_error}, lines


def _job_lines(jobs: list["JobStatus"]) -> list[str]:
    if not jobs:
        return []
    counts = Counter(job.state for job in jobs)
    lines = ["Jobs: " + ", ".join(f"{count} {state}" for state, count in counts.items())]
    for job in jobs[:_JOBS_LISTED]:
        detail = f"{job.elapsed} on {job.node}" if job.node else job.reason
        lines.append(f"  {job.id}  {job.role}  {job.state:10} {detail}".rstrip())
    if len(jobs) > _JOBS_LISTED:
        lines.append(f"  and {len(jobs) - _JOBS_LISTED} more; --json lists them all")
    return lines
