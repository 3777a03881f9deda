"""Write a run's report: one HTML page, and its figures as SVG."""

from argparse import ArgumentParser, Namespace

from discrimlab.workflows.commands import _analysis

ORDER = 36


def add_arguments(parser: ArgumentParser) -> None:
    _analysis.add_run(parser)
    parser.add_argument("--out", metavar="PAGE.html", help="default: RUN/report.html")
    parser.add_argument("--baseline", metavar="METHOD", help="default: the first method")
    parser.add_argument("--pdf", action="store_true", help="save the figures as PDF too")
    _analysis.add_filters(parser)


def main(arguments: Namespace) -> None:
    import textwrap

    from discrimlab.workflows.reporting import write_report

    if arguments.method and arguments.baseline:
        arguments.method.append(arguments.baseline)
    page, findings = write_report(
        _analysis.open_source(arguments), arguments.out, arguments.baseline, arguments.pdf
    )
    for finding in findings:
        print(textwrap.fill(finding, 96, initial_indent="- ", subsequent_indent="  "))
    print(f"\nThe report is {page}")
