"""Print a split-plot analysis of variance of the cells' means or SDs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from discrimlab.workflows.commands import _analysis
from discrimlab.workflows.tables import DATA_FORMATS

if TYPE_CHECKING:
    import pandas as pd

    from discrimlab.pipeline.analysis.options import AnovaOptions
    from discrimlab.pipeline.analysis.source import Source
    from discrimlab.pipeline.analysis.variance import Anova

ORDER = 34


def add_arguments(parser: ArgumentParser) -> None:
    _analysis.add_run(parser)
    _analysis.add_format(parser)
    _analysis.add_filters(parser)
    add = parser.add_argument
    add("--statistic", choices=["mean", "sd"], type=str.lower, help="of each cell (default: mean)")
    add("--transform", help="none (default), sqrt, log, reciprocal, a power, or auto for Box-Cox")
    add(
        "--contrast",
        metavar="'A B vs C D'",
        action="append",
        help="a contrast of methods; one name alone is set against the others",
    )
    add(
        "--test",
        choices=["corrected", "pooled"],
        type=str.lower,
        help="of effects with the method (default: corrected, which does not assume sphericity)",
    )
    add("--plots", metavar="FOLDER", type=Path, help="save the normal and Box-Cox plots there")


def main(arguments: Namespace) -> None:
    import pandas as pd

    from discrimlab.pipeline.analysis.variance import analyse
    from discrimlab.workflows.layouts.variance import anova_tables

    source = _analysis.open_source(arguments)
    analyses = _analyses(arguments, source)
    if arguments.test:
        analyses = [options.model_copy(update={"test": arguments.test}) for options in analyses]
    results = [analyse(source, options) for options in analyses]
    if arguments.format in DATA_FORMATS:
        _analysis.print_frame(pd.concat(map(_tidy, results)), source, arguments.format)
    else:
        tables = [table for result in results for table in anova_tables(result)]
        _analysis.print_tables(tables, source, arguments.format)
    if arguments.plots:
        from discrimlab.workflows.figures.checks import save_anova_checks

        save_anova_checks(results, arguments.plots)


def _analyses(arguments: Namespace, source: "Source") -> list["AnovaOptions"]:
    """The study file's, unless the command line describes its own."""
    from discrimlab.pipeline.analysis.options import AnovaOptions, read_anovas

    given = {"statistic": arguments.statistic, "transform": arguments.transform}
    given = {key: x for key, x in (given | {"contrasts": arguments.contrast}).items() if x}
    declared = read_anovas(source.file.get("anova"))
    if declared and not (given or arguments.measure or arguments.method):
        return declared
    measures = source.measures if arguments.measure else source.measures[:1]
    return [AnovaOptions(measure=measure.name, **given) for measure in measures]


def _tidy(result: "Anova") -> "pd.DataFrame":
    import pandas as pd

    rows = pd.concat([result.table, result.contrasts.assign(stratum="subplot")])
    labels = {"measure": result.measure, "statistic": result.statistic, "power": result.power}
    first = [*labels, "stratum", "effect", "contrast"]
    rows = rows.assign(**labels)[[*first, *rows.columns.drop(first[3:])]]
    return rows.assign(test=result.test).infer_objects()
