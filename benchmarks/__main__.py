"""Time discrimlab against its fastest peers, per core and side by side, with results compared.

Rows are printed as they are measured, and each section's table is also saved as Markdown. The exit
status is 1 if any results differ.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks import (
    against_r,
    interfaces,
    methods,
    released,
    scale,
    studies,
    thesis_grid,
    timing,
    user_code,
)
from benchmarks.options import Options
from benchmarks.table import Row, header, markdown
from discrimlab.kernels.engine.cpu import native_width


class Section(NamedTuple):
    about: str
    rows: Callable[[Options], Iterator[Row]]
    on_one_core: bool = True
    table: Callable[[Sequence[Row]], str] = markdown


SECTIONS = {
    "kernels": Section("the thesis grid, against each peer", thesis_grid.kernels),
    "avx2": Section("the same without AVX-512", thesis_grid.avx2),
    "command": Section("the same as a whole command", thesis_grid.whole_command, False),
    "methods": Section("each method, by shape", methods.methods, table=methods.by_predictors),
    "random": Section("a few methods at shapes drawn at random", methods.random_shapes),
    "usual": Section("methods against statsmodels and scikit-learn", methods.usual_practice),
    "r": Section("methods against R's compiled solvers", against_r.against_r),
    "measures": Section("each measure", studies.measures),
    "studies": Section("each built-in study", studies.studies),
    "fit": Section("`fit` on one data set", interfaces.one_fit),
    "own-code": Section("a user's rule and function, and two workers", user_code.own_code, False),
    "start-up": Section("a small run", interfaces.start_up, False),
    "release": Section("first and warm commands, against 0.1.0", released.against_release, False),
    "grown": Section("reading a run that grew from a pilot", interfaces.grown_run, False),
    "analysis": Section("`discrimlab.run`, `summary` and `report`", interfaces.analysis, False),
    "plan": Section("`plan` against the run that follows", interfaces.planning, False),
    "tenfold": Section("ten times the work, and resuming 10,000 blocks", scale.tenfold, False),
    "million": Section("time and memory at 36 million replicates", scale.million, False),
    "blocks": Section("the store's and scheduler's cost per block", scale.block_costs, False),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["sections:", *(f"  {n:10}{s.about}" for n, s in SECTIONS.items())]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="default: all")
    add("--only", nargs="+", default=(), metavar="NAME", help="these methods, studies or peers")
    add("--predictors", nargs="+", default=(), type=int, metavar="P")
    add("--sizes", nargs="+", default=(), type=int, metavar="N", help="training sizes")
    add("--seconds", type=float, default=Options.seconds, help="the time behind each figure")
    add("--tiny", action="store_true", help="only compile everything and compare results")
    add("--thorough", action="store_true", help="also the cases that take minutes")
    add("--out", type=Path, default=Path("runs/benchmarks"), help="the folder for the tables")
    return parser


def _measure(section: Section, options: Options) -> list[Row]:
    rows = []
    with (
        threadpool_limits(1),
        timing.on_cores(1) if section.on_one_core else nullcontext(),
        # The peers overflow, harmlessly, on separated samples.
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
    ):
        for row in section.rows(options):
            rows.append(Row(row.what, row.case, check=row.check) if options.tiny else row)
            print(rows[-1], flush=True)
    return rows


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(arguments)
    if unknown := [name for name in given.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    chosen = [tuple(each) for each in (given.only, given.predictors, given.sizes)]
    options = Options(given.seconds, *chosen, given.tiny, given.thorough)
    # A partial table does not replace a whole one.
    suffix = "".join(f"-{word}" for each in chosen for word in each)
    print(f"{timing.cpu_name()}, {native_width()} lanes. A ratio is their time over ours.\n")
    print(header(), flush=True)
    differing = False
    for name in given.sections or SECTIONS:
        began = time.perf_counter()
        rows = _measure(SECTIONS[name], options)
        if rows and not options.tiny:
            given.out.mkdir(parents=True, exist_ok=True)
            (given.out / f"{name}{suffix}.md").write_text(
                f"{SECTIONS[name].table(rows)}\n", "utf-8"
            )
        differing |= any(row.check.faults for row in rows)
        missed, seconds = sum(not row.goal.met for row in rows), time.perf_counter() - began
        print(f"{name}: {len(rows)} rows in {seconds:.0f} s, {missed} missed", file=sys.stderr)
    return int(differing)


if __name__ == "__main__":
    sys.exit(main())
