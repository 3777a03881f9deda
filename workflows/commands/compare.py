"""Print paired differences between methods, and each cell's best set."""

from argparse import ArgumentParser, Namespace

from discrimlab.workflows.commands import _analysis
from discrimlab.workflows.tables import DATA_FORMATS

ORDER = 32


def add_arguments(parser: ArgumentParser) -> None:
    _analysis.add_run(parser)
    parser.add_argument("--baseline", metavar="METHOD", help="default: the first method")
    _analysis.add_format(parser)
    _analysis.add_filters(parser)
    _analysis.add_averaging(parser)


def main(arguments: Namespace) -> None:
    from discrimlab.pipeline.analysis.comparison import Comparison
    from discrimlab.pipeline.analysis.estimates import means
    from discrimlab.workflows.layouts.comparison import comparison_tables

    source = _analysis.open_source(arguments)
    by = _analysis.kept_factors(arguments, source)
    comparison = Comparison(means(source), arguments.baseline)
    if arguments.format in DATA_FORMATS:
        _analysis.print_frame(comparison.tidy(by), source, arguments.format)
    else:
        _analysis.print_tables(comparison_tables(comparison, by), source, arguments.format)
