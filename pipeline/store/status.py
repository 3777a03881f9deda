"""How far a run has got, for people and for scripts."""

from pathlib import Path
from typing import Any, NamedTuple

from discrimlab.pipeline.durations import show_seconds
from discrimlab.pipeline.precision import CHECK_VERSION, HEAVY_TAIL
from discrimlab.pipeline.store import lock, manifest
from discrimlab.pipeline.store.reader import StoredRun, WholeRun

_CELLS_NAMED = 10


class RunStatus(NamedTuple):
    facts: dict[str, Any]
    """Plain data. It has "complete", and "done" and "total" in fits."""
    lines: list[str]


def run_status(
    path: Path, verify: bool = False, queued: bool = False, logged_error: str | None = None
) -> RunStatus:
    """`queued` says that a job will drive the run, and `logged_error` is the last of its jobs'."""
    holder = lock.holder(path)  # first, so that a run which ends meanwhile does not look stopped
    if holder and not manifest.is_run(path):
        facts = {"complete": False, "done": 0, "total": 0} | _holder_facts(holder)
        return RunStatus(facts | {"last_error": None}, [f"starting: {holder}"])
    run = WholeRun(path)
    if verify:
        run.verify()
        run.verify_other_files()
    done, total = progress = run.progress()
    idle = "queued" if queued else "stopped"
    state = "complete" if progress.complete else "running" if holder else idle
    share = "" if progress.complete else f" ({100 * done // total}%)"
    lines = [f"{run.manifest.asked.name}: {state}, {done:,} of {total:,} fits{share}"]
    facts = {"complete": progress.complete, "done": done, "total": total} | _holder_facts(holder)
    if holder:
        lines += [f"Written by {holder}.", *_pace(holder)]
    # An error that the run has outlived is of no interest.
    error = None if progress.complete else logged_error
    if state == "stopped":
        error = (run.provenance()["invocations"] or [{}])[-1].get("error", error)
        lines += [f"It ended with: {error}"] if error else []
        lines += ["Repeat the command that started it to resume."]
    elif error:
        lines += [f"Last error: {error}"]
    facts["last_error"] = error
    if run.manifest.precision:
        facts["at_ceiling"] = cells_at_ceiling(run)
        lines += precision_lines(run)
    return RunStatus(facts, lines + ["Every checksum is right."] * verify)


def _holder_facts(holder: lock.Holder | None) -> dict[str, Any]:
    return {
        "running": holder is not None,
        "holder": holder and {"host": holder.host, "pid": holder.pid, "job": holder.job or None},
        "fits_per_second": holder and holder.fits_per_second,
        "seconds_left": holder and holder.seconds_left,
    }


def _pace(holder: lock.Holder) -> list[str]:
    lines = [f"It reports: {holder.note}"] if holder.note else []
    if (rate := holder.fits_per_second) and holder.seconds_left is not None:
        shown = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
        lines.insert(0, f"{shown} fits/s, about {show_seconds(holder.seconds_left)} left.")
    return lines


def cells_at_ceiling(run: StoredRun) -> list[dict[str, Any]]:
    """Those that used all their replicates and still fall short of the precision."""
    precision = run.manifest.precision
    assert precision
    decided = (cell for cell in run.manifest.asked.cells if not run.awaits_check(cell))
    errors = {cell: run.checks.errors[run.last_check(cell)] for cell in decided}
    return [
        {
            "cell": run.manifest.labels(cell),
            "mcse": None if error == HEAVY_TAIL else error,
            "heavy_tail": error == HEAVY_TAIL,
        }
        for cell, error in errors.items()
        if not precision.is_met(error)
    ]


def precision_lines(run: StoredRun) -> list[str]:
    precision = run.manifest.precision
    assert precision
    asked, short = run.manifest.asked, cells_at_ceiling(run)
    reached = len(asked.cells) - sum(map(run.awaits_check, asked.cells)) - len(short)
    lines = [
        f"{reached:,} of {len(asked.cells):,} cells have reached a Monte Carlo error of "
        f"{precision.mcse:g} in {precision.measure}."
    ]
    if run.manifest.check_version < CHECK_VERSION:
        lines = [
            f"{reached:,} of {len(asked.cells):,} cells were stopped by checks that did not look "
            f"for heavy tails in {precision.measure}; repeat the `run` command to check them."
        ]
    if short:
        lines.append(f"{len(short):,} hit the ceiling of {asked.replicates:,} replicates:")
    for each in short[:_CELLS_NAMED]:
        labels = ", ".join(f"{name}={label}" for name, label in each["cell"].items())
        error = "too few good fits" if each["mcse"] is None else f"{each['mcse']:.2g}"
        if each["heavy_tail"]:
            error = "a heavy tail, whose error this many replicates do not show"
        lines.append(f"  {labels or 'the only cell'}: {error}")
    if len(short) > _CELLS_NAMED:
        lines.append(f"  and {len(short) - _CELLS_NAMED:,} more, which `status --json` lists")
    return lines
