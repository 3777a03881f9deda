"""The section on distributions, from the first replicates of a few cells."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from discrimlab.pipeline.analysis.source import Source
from discrimlab.workflows.figures.distributions import TAIL, Sampled, histograms, ridges
from discrimlab.workflows.figures.panels import View, level_text, spoken
from discrimlab.workflows.figures.style import NEUTRAL, Chart, shortened
from discrimlab.workflows.report.blocks import Block
from discrimlab.workflows.report.evidence import Evidence

_MOST_REPLICATES = 20_000
_MOST_VIEWS = 4
_MOST_OVERLAID = 3


def sampled(evidence: Evidence, view: View, cell: int, title: str = "") -> Sampled:
    whole, source = evidence.source.whole, evidence.source
    first = replace(
        whole, sizes=whole.sizes | {"replicate": min(whole.sizes["replicate"], _MOST_REPLICATES)}
    )
    labels = {name: [level] for name, level in evidence.cells.groups.labels_of(cell).items()}
    one = Source(first, source.policy, labels, source.methods, view.name)
    values = np.concatenate(list(next(one.batches()).slabs()), axis=-1)[0, 0]
    return Sampled(view, values, title, float(source.truth[cell, view.measure]))


def axes_note(evidence: Evidence, samples: Sequence[Sampled]) -> str:
    note = f"An axis leaves out at most {TAIL:.0%} of a method's values at each end."
    if any(np.isfinite(sample.truth) for sample in samples):
        note += " The dashed line is the true value."
    if any(evidence.is_narrowed(sample.view.measure) for sample in samples):
        note += " Each method is drawn from its own fits."
    if evidence.source.asked.max() > _MOST_REPLICATES:
        note += f" The first {_MOST_REPLICATES:,} replicates are shown."
    return note


def distributions(evidence: Evidence) -> Iterator[Block]:
    varies = evidence.own["sd"] > 1e-12 * np.abs(evidence.own["mean"])
    views = [x for x in evidence.views if x.statistic != "rmsd" and varies[:, x.measure].any()]
    if not views:
        return
    cells = _typical_cells(evidence, views[0])
    if len(cells) == 1 and len(evidence.pens) <= _MOST_OVERLAID:
        samples = [sampled(evidence, view, cells[0]) for view in views[:9]]
        draw, text = partial(histograms, samples), "Each measure over the replicates."
    else:
        views = [view for view in views if NEUTRAL not in view.pens.values()] or views[:1]
        views = views[: _MOST_VIEWS if len(evidence.pens) <= 6 else _MOST_VIEWS // 2]
        samples = [
            sampled(evidence, view, cell, _title(evidence, cell) * (view == views[0]))
            for view in views
            for cell in cells
        ]
        draw, text = (
            partial(ridges, samples, max(len(cells), 2)),
            "Each measure over the replicates",
        )
        if len(cells) > 1:
            ranks = "lowest, the middle" if len(cells) > 2 else "lowest"
            text += f" of the cells with the {ranks} and the highest {spoken(views[0].name)}"
        text += ". Each line spans the quartiles, and its dot is the median."
    yield Chart("distributions", draw, f"{text} {axes_note(evidence, samples)}")


def _typical_cells(evidence: Evidence, view: View) -> list[int]:
    """The lowest, middle and highest by the methods' mean median, of cells with most methods."""
    medians = evidence.cells["median"][:, view.measure][:, list(view.pens)]
    present = np.isfinite(medians).sum(axis=1)
    cells = np.flatnonzero(present == present.max())
    order = cells[np.argsort(np.nansum(medians[cells], axis=1), kind="stable")]
    return list(dict.fromkeys(order[[0, len(order) // 2, -1]].tolist()))


def _title(evidence: Evidence, cell: int) -> str:
    labels = evidence.cells.groups.labels_of(cell)
    return "\n".join(
        shortened(f"{spoken(x)} = {level_text(labels[x])}", 30) for x in evidence.varied
    )
