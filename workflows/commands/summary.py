"""Print each mean with its Monte Carlo error and its count of failed fits."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from discrimlab.pipeline.errors import InputError
from discrimlab.workflows.commands import _analysis
from discrimlab.workflows.tables import DATA_FORMATS, render, render_tables

if TYPE_CHECKING:
    from discrimlab.pipeline.analysis.source import Source
    from discrimlab.workflows.layouts.pivot import Pivot

ORDER = 30


def add_arguments(parser: ArgumentParser) -> None:
    _analysis.add_run(parser)
    _analysis.add_format(parser)
    _analysis.add_filters(parser)
    _analysis.add_averaging(parser)
    add = _analysis.add_list
    add(parser, "--rows", "FACTORS", "factors or `method` down the side; others are averaged over")
    add(parser, "--columns", "FACTORS", "factors or `method` across the top (default: method)")
    add(parser, "--statistic", "NAMES", "mean (default), sd, median, q1, q3, rmsd, bias, ...")
    parser.add_argument("--baseline", metavar="METHOD", help="what relative_precision refers to")
    parser.add_argument(
        "--published", action="store_true", help="set the study's published figures against the run"
    )


def main(arguments: Namespace) -> None:
    from discrimlab.pipeline.analysis import summary
    from discrimlab.pipeline.analysis.selection import pick
    from discrimlab.workflows.layouts.summary import SummaryLayout

    source = _analysis.open_source(arguments)
    if arguments.published:
        return _published(arguments, source)
    pivot = _pivot(arguments, source)
    statistics = arguments.statistic and pick("statistic", arguments.statistic, summary.STATISTICS)
    cells = summary.estimate_cells(source, arguments.baseline)
    if arguments.format in DATA_FORMATS:
        frame = summary.tidy(summary.with_best_sets(cells, pivot.factors))
        _analysis.print_frame(frame, source, arguments.format)
    else:
        layout = SummaryLayout(cells, pivot, baseline=arguments.baseline)
        _analysis.print_tables(layout.tables(statistics), source, arguments.format)


def _pivot(arguments: Namespace, source: "Source") -> "Pivot":
    from discrimlab.pipeline.analysis.selection import pick
    from discrimlab.workflows.layouts.pivot import METHOD, Pivot

    kept = _analysis.kept_factors(arguments, source)
    factors = list(source.factors) if kept is None else kept
    rows, columns = (
        pick("factor", given or [], [*source.factors, METHOD])
        for given in (arguments.rows, arguments.columns)
    )
    for name in [*rows, *columns]:
        if name in rows and name in columns:
            raise InputError(f"{name} is in --rows and in --columns; keep one")
        if name not in [*factors, METHOD]:
            raise InputError(f"{name} is averaged over, so it cannot be in --rows or --columns")
    if kept is not None or not rows:
        rows += [name for name in factors if name not in [*rows, *columns]]
    if METHOD not in [*rows, *columns]:
        (rows if columns else columns).append(METHOD)
    return Pivot(rows, columns)


def _published(arguments: Namespace, source: "Source") -> None:
    from discrimlab.pipeline.analysis.published import judge
    from discrimlab.workflows.layouts.published import published_tables

    for option in ("by", "average", "rows", "columns", "statistic"):
        if getattr(arguments, option):
            raise InputError(f"--published keeps the paper's own layout; remove --{option}")
    verdicts = judge(source)
    if arguments.format in DATA_FORMATS:
        print(render(verdicts, arguments.format))
    else:
        print(render_tables(published_tables(source, verdicts), arguments.format))
