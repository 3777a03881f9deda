"""Put the sections on one page, and save their figures beside it."""

import base64
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from discrimlab.workflows.figures.side_by_side import begun
from discrimlab.workflows.figures.style import (
    FORMATS,
    MOST_METHODS,
    Chart,
    Drawing,
    drawn,
    save,
    styled,
)
from discrimlab.workflows.layouts import wording
from discrimlab.workflows.report import papers, performance
from discrimlab.workflows.report.blocks import Block, Paragraph
from discrimlab.workflows.report.design import design, replicates
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.report.failures import failures
from discrimlab.workflows.report.findings import findings
from discrimlab.workflows.report.replicates import distributions
from discrimlab.workflows.saving import whole_file
from discrimlab.workflows.tables import html

_TEMPLATES = Path(__file__).parent.parent / "templates" / "report"
_PIXELS_PER_INCH = 122


def _design(evidence: Evidence) -> Iterator[Block]:
    return (Paragraph(text, heading) for heading, text in design(evidence.source).items())


_Sections = dict[str, Callable[[Evidence], Iterable[Block]]]
_FIRST_SECTIONS: _Sections = {
    "Findings": performance.overall,
    "Design": _design,
    "Best method": performance.best_method,
    "Interactions": performance.interactions,
    "Paired differences": performance.differences,
    "Nested-loop plot": performance.nested_loops,
    "Distributions": distributions,
    "Failed fits": failures,
}
# These take long to compute, which is done while other cores draw the figures of the first.
_LAST_SECTIONS: _Sections = {
    "ANOVA": papers.anovas,
    "Published against reproduced": papers.published,
    "Tables": performance.tables,
}


def _sections(
    evidence: Evidence, formats: Sequence[str]
) -> tuple[dict[str, list[Block]], dict[Chart, Drawing]]:
    """The blocks of each section, and the drawing of each chart among them."""
    sections, every, drawings = dict[str, list[Block]](), [], []
    with styled(), ExitStack() as stack:
        for some in (_FIRST_SECTIONS, _LAST_SECTIONS):
            sections |= {title: list(blocks(evidence)) for title, blocks in some.items()}
            charts = [x for title in some for x in sections[title] if isinstance(x, Chart)]
            every += charts
            drawings.append(
                stack.enter_context(begun([partial(drawn, x, formats) for x in charts]))
            )
        return sections, dict(zip(every, (x for finish in drawings for x in finish())))


def write_page(evidence: Evidence, page: Path, formats: Sequence[str]) -> list[str]:
    """Returns the findings. A section with nothing to show is left out."""
    source, folder = evidence.source, page.with_name(f"{page.stem}-figures")
    earlier, numbers = _figure_names(page), itertools.count(1)
    blocks, drawings = _sections(evidence, formats)
    found = findings(evidence)
    for chart, drawing in drawings.items():
        save(drawing, folder, chart.name)
    sections = {
        title: [_figure(x, drawings[x], next(numbers)) if isinstance(x, Chart) else x for x in some]
        for title, some in blocks.items()
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("page.html").render(
        title=source.file.get("title") or source.whole.attrs["name"],
        size=_size(evidence),
        findings=found,
        sections={title: x for title, x in sections.items() if x or title == "Findings"},
        folder=folder.name,
        formats=formats,
        table=html.fragment,
    )
    with whole_file(page) as file:
        file.write(text.encode())
    written = set(itertools.product((chart.name for chart in drawings), formats))
    for name, kind in set(itertools.product(earlier, FORMATS)) - written:
        (folder / f"{name}.{kind}").unlink(missing_ok=True)
    return found


def _figure_names(page: Path) -> set[str]:
    """Those that the report at this place saved. Nothing else is ours to remove."""
    content = page.read_bytes() if page.is_file() else b""
    return {name.decode() for name in re.findall(rb'<figure id="([\w-]+)">', content)}


def _figure(chart: Chart, drawing: Drawing, number: int) -> dict[str, Any]:
    width, height = (round(x * _PIXELS_PER_INCH) for x in drawing.inches)
    image = {
        "image": base64.b64encode(drawing.files["svg"]).decode(),
        "width": width,
        "height": height,
    }
    return image | {"name": chart.name, "caption": chart.caption, "number": number}


def _size(evidence: Evidence) -> str:
    source = evidence.source
    counts = [(len(source.methods), "method"), (len(source.asked), "cell")]
    text = " in ".join(wording.counted(*count) for count in counts)
    text += f" of {replicates(source)}."
    if len(source.methods) > MOST_METHODS:
        text += f" Figures show {MOST_METHODS}: the baseline and those that lead most cells."
    return text
