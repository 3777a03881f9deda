"""Arguments that the commands of analysis share."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from discrimlab.pipeline.errors import InputError
from discrimlab.workflows.tables import FORMATS, Table, render, render_tables

if TYPE_CHECKING:
    import pandas as pd

    from discrimlab.pipeline.analysis.source import Source


def add_run(parser: ArgumentParser, failures: bool = True) -> None:
    parser.add_argument("run", metavar="RUN", help="the run's folder")
    if failures:
        parser.add_argument(
            "--failures",
            metavar="POLICY",
            help="drop-fit, drop-replicate or replace:METHOD (default: the study's)",
        )


def add_format(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="table", type=str.lower)


def add_list(parser: ArgumentParser, option: str, metavar: str, help: str) -> None:
    """An option that can be repeated, or given a list with commas."""
    parser.add_argument(option, metavar=metavar, action="append", help=help)


def add_filters(parser: ArgumentParser) -> None:
    add_list(parser, "--where", "FACTOR=LEVELS", "keep these levels, as in distance=1,2")
    add_list(parser, "--method", "NAMES", "keep these methods")
    add_list(parser, "--measure", "NAMES", "keep these measures")


def add_averaging(parser: ArgumentParser) -> None:
    add_list(parser, "--by", "FACTORS", "keep these factors, and average over the others")
    add_list(parser, "--average", "FACTORS", "average over these factors, or over `all`")


def where(arguments: Namespace) -> dict[str, str]:
    kept: dict[str, str] = {}
    for condition in arguments.where or ():
        factor, equals, levels = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"--where {condition}: write FACTOR=LEVELS, as in distance=1,2")
        kept[factor] = f"{kept[factor]},{levels}" if factor in kept else levels
    return kept


def open_source(arguments: Namespace) -> "Source":
    from discrimlab.pipeline.analysis.selection import with_baseline
    from discrimlab.pipeline.analysis.source import Source

    failures = getattr(arguments, "failures", None)
    methods = with_baseline(arguments.method, getattr(arguments, "baseline", None))
    return Source(arguments.run, failures, where(arguments), methods, arguments.measure)


def print_tables(tables: Sequence[Table], source: "Source", format: str) -> None:
    from discrimlab.workflows.layouts.wording import remarks

    if notes := remarks(source):
        tables = [replace(tables[0], notes=[*tables[0].notes, *notes]), *tables[1:]]
    print(render_tables(tables, format))


def print_frame(frame: "pd.DataFrame", source: "Source", format: str) -> None:
    """The remarks go to stderr, where they cannot upset a program that reads the output."""
    from discrimlab.workflows.layouts.wording import remarks

    print(render(frame, format))
    for remark in remarks(source):
        print(remark, file=sys.stderr)


def kept_factors(arguments: Namespace, source: "Source") -> list[str] | None:
    """None if the command line does not say."""
    from discrimlab.pipeline.analysis.selection import pick

    factors = list(source.factors)
    if arguments.by and arguments.average:
        raise InputError("--by and --average are two ways to say one thing; give one")
    if arguments.average:
        averaged = pick("factor", arguments.average, [*factors, "all"])
        return [] if "all" in averaged else [name for name in factors if name not in averaged]
    return pick("factor", arguments.by, factors) if arguments.by else None
