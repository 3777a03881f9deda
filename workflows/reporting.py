"""`discrimlab.report`."""

import os
from pathlib import Path

from discrimlab.pipeline.analysis.selection import Names, Results, Where
from discrimlab.pipeline.analysis.source import Source
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.store.guards import check_output
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.report.page import write_page

_Place = str | os.PathLike[str] | None


def report(
    results: Results,
    out: _Place = None,
    *,
    failures: str | None = None,
    baseline: str | None = None,
    where: Where = None,
    methods: Names = None,
    measures: Names = None,
    pdf: bool = False,
) -> Path:
    """Write one HTML page that needs no network, and its figures as SVG beside it.

    Parameters
    ----------
    results, failures, where, methods, measures
        As for `summarize`. The findings are about the first measure that ranks the methods.
    out
        The page, or a folder for it. The default is report.html in the run's folder. The figures
        of NAME.html go to the folder NAME-figures.
    baseline
        The method that paired differences refer to. The default is the first.
    pdf
        Whether to save the figures as PDF too.

    Returns
    -------
    pathlib.Path
        The page.
    """
    source = Source(results, failures, where, methods, measures)
    return write_report(source, out, baseline, pdf)[0]


def write_report(
    source: Source, out: _Place, baseline: str | None, pdf: bool
) -> tuple[Path, list[str]]:
    """Returns the page and its findings."""
    page = _page(source, out)
    return page, write_page(Evidence(source, baseline), page, ["svg", "pdf"] if pdf else ["svg"])


def _page(source: Source, out: _Place) -> Path:
    if "path" not in source.whole.attrs:
        raise InputError("give the run's folder, or a Dataset from `run` or `open_results`")
    page = Path(source.whole.attrs["path"] if out is None else out).expanduser()
    if page.is_dir() or not page.suffix:
        page /= "report.html"
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"the report is a web page, and {page} is not; give a name ending in .html"
        )
    nearest = next(folder for folder in page.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"cannot write in {nearest}; choose another place with --out")
    for place in (page, page.with_name(f"{page.stem}-figures")):
        check_output(place, Path(source.whole.attrs["path"]))
    return page
