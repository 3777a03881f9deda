"""The tables of `discrimlab summary --published`."""

from typing import Any

import pandas as pd

from discrimlab.pipeline.analysis.options import read_published
from discrimlab.pipeline.analysis.published import AGREES, DIFFERS, LEVEL
from discrimlab.pipeline.analysis.source import Source
from discrimlab.workflows.layouts import wording
from discrimlab.workflows.tables import Entry, Table, estimate

_SS_NOTE = "A simulated SS is the median over runs of the paper's size."


def own_columns(source: Source, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Without the factors, whose names may clash with the others."""
    return verdicts.drop(columns=list(source.factors)).rename(columns=lambda x: x.rstrip("_"))


def verdict_sentences(source: Source, verdicts: pd.DataFrame) -> list[str]:
    found = own_columns(source, verdicts)["verdict"]
    agree, judged = int((found == AGREES).sum()), int(found.isin([AGREES, DIFFERS]).sum())
    sentences = [
        f"This run agrees with {agree:,} of {wording.counted(judged, 'published figure')}."
    ]
    if judged < len(found):
        sentences.append(f"It has no value for {len(found) - judged:,} more.")
    size = read_published(source.file).replicates
    return [
        *sentences,
        f"A figure agrees if it is within the central {LEVEL:.0%} of runs of the paper's size "
        f"({size:,} replicates) drawn from this one, allowing for its rounding. So about 1 in "
        f"{1 / (1 - LEVEL):.0f} differs by chance.",
    ]


def published_tables(source: Source, verdicts: pd.DataFrame) -> list[Table]:
    """One for each source in the paper, and last the count of those that agree."""
    own = own_columns(source, verdicts)
    tables = [
        _table(str(title), part, verdicts.loc[part.index, list(source.factors)])
        for title, part in own.groupby("source", sort=False)
    ]
    citation = " ".join(read_published(source.file).citation.split())
    first, *rest = verdict_sentences(source, verdicts)
    rest += ["That range runs from low to high. Monte Carlo errors are in parentheses."]
    notes = [*_differing(own), " ".join([*rest, wording.policy_sentence(source)]), citation]
    return [*tables, Table(first, [], [], list(filter(None, notes)))]


def _differing(own: pd.DataFrame) -> list[str]:
    places = own["method"].mask(own["statistic"] == "ss", own["source"])
    counts = places[own["verdict"] == DIFFERS].value_counts(sort=False)
    listed = wording.listed([f"{count:,} of {method}" for method, count in counts.items()])
    return [f"Those that differ: {listed}."] * bool(listed)


def _table(source: str, part: pd.DataFrame, levels: pd.DataFrame) -> Table:
    """What all rows share goes into the title."""
    labels = {
        name: ["all" if pd.isna(x) else wording.level(x) for x in column.tolist()]
        for name, column in levels.dropna(axis=1, how="all").items()
    }
    shared = {name: labels.pop(name)[0] for name in list(labels) if len(set(labels[name])) == 1}
    is_anova = (part["statistic"] == "ss").all()
    labels["part" if is_anova else "method"] = part["method"].tolist()
    figures = [_figure_name(row) for row in part.itertuples()]
    details = [wording.cell_name(shared)] * bool(shared)
    columns = list(labels.items())
    if len(set(figures)) == 1:
        details.insert(0, figures[0])
    else:
        columns.append(("figure", figures))
    stub, names = zip(*columns)
    rows = [[*label, *_entries(row)] for *label, row in zip(*names, part.itertuples())]
    notes = [note for note in dict.fromkeys(part["note"]) if note]
    notes += [_SS_NOTE] * bool((part["statistic"] == "ss").any())
    notes += [wording.HEAVY_NOTE] * bool(part["heavy_tail"].any())
    header = [*stub, "published", "simulated", "low", "high", "failed", "verdict"]
    return Table(source + f": {', '.join(details)}" * bool(details), header, rows, notes, len(stub))


def _figure_name(row: Any) -> str:
    if row.statistic == "ok_share":
        return "share of fits that succeeded"
    if row.statistic == "ss":
        return f"SS of {row.effect} in the {wording.response(row.measure, row.of, row.power)}"
    names = {"sd": "SD of", "iqr": "IQR of", "improvement": "% improvement in"}
    return f"{names.get(row.statistic, f'{row.statistic} of')} {row.measure}"


def _entries(row: Any) -> list[Any]:
    ends = ["" if pd.isna(x) else f"{x:.{row.decimals + 1}f}" for x in (row.low, row.high)]
    return [
        Entry(f"{row.published:.{row.decimals}f}", number=True),
        estimate(row.simulated, row.mcse, mark=wording.HEAVY * bool(row.heavy_tail)),
        *(Entry(end, number=True) for end in ends),
        int(row.failed),
        row.verdict,
    ]
