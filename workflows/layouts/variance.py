"""The tables of `discrimlab anova`."""

import math
from typing import Any

from discrimlab.pipeline.analysis.variance import Anova
from discrimlab.workflows.layouts import wording
from discrimlab.workflows.layouts.wording import HEAVY
from discrimlab.workflows.tables import Entry, Table, estimate

_FORMS = {"df": "d", "ss": ".4g", "ms": ".4g", "F": ".2f", "p": ".3f"}
_FORMS |= {"eta2": ".4f", "partial_eta2": ".3f", "lsd": ".2g", "epsilon": ".2f", "error_df": "d"}
_HEADINGS = {"ss": "SS", "ms": "MS", "partial_eta2": "partial eta2", "lsd": "LSD"}
_HEADINGS |= {"error_df": "error df"}
_TEST_NOTES = {
    "corrected": (
        "Both degrees of freedom of a test with the method are multiplied by Greenhouse and "
        "Geisser's epsilon. LSD is the least significant difference (5%) between two methods at "
        "one level of the effect. Each pair of methods has its own, and the largest is shown."
    ),
    "pooled": (
        "LSD is the least significant difference (5%) between two methods at one level of the "
        "effect. The pooled test was asked for. It assumes sphericity, without which its p-values "
        "with the method can be far too small; `discrimlab anova --test corrected` does not."
    ),
}


def response(result: Anova) -> str:
    return wording.response(result.measure, result.statistic, result.power)


def _column(name: str, values: list[Any]) -> list[Any]:
    if name not in _FORMS:
        return values
    form, largest = _FORMS[name], max((x for x in values if x > 0), default=1)
    # Sums of squares share their decimals, so that their sizes can be seen at a glance.
    if name in ("ss", "ms", "lsd") and 1e-4 < largest < 1e6:
        smallest = min((x for x in values if x > largest * 1e-7), default=1)
        form = f".{max(1 - math.floor(math.log10(smallest)), 2)}f"
    texts = ["" if math.isnan(x) else f"{x:{form}}" for x in values]
    texts = ["<0.001" if name == "p" and x < 0.001 else text for x, text in zip(values, texts)]
    return [Entry(text, number=True) for text in texts]


def _table(title: str, frame: Any, notes: list[str], stub: int = 1) -> Table:
    rows = list(zip(*(_column(name, column.tolist()) for name, column in frame.items())))
    return Table(title, [_HEADINGS.get(name, name) for name in frame.columns], rows, notes, stub)


def _checks(result: Anova) -> list[str]:
    notes, found = [], result.normality
    if likely := result.likely_powers():
        power, low, high = likely
        is_at_end = power in result.box_cox["power"].iloc[[0, -1]].tolist()
        detail = "or beyond" if is_at_end else f"(95% interval {low:g} to {high:g})"
        notes.append(f"Box-Cox: the most likely power is {power:g} {detail}.")
    if not math.isnan(found["skewness"]):
        p = {x: found[f"{x}_p"] for x in ("skewness", "kurtosis")}
        tests = {
            name: "" if math.isnan(x) else " (p < 0.001)" if x < 0.001 else f" (p = {x:.3f})"
            for name, x in p.items()
        }
        notes.append(
            f"Residuals: skewness {found['skewness']:z.2f}{tests['skewness']}, "
            f"excess kurtosis {found['kurtosis']:z.2f}{tests['kurtosis']}."
        )
    if result.is_on_common_replicates:
        notes.append("Figures are on the replicates in which every method has a value.")
    if result.heavy_tail:
        notes.append(f"{HEAVY} The measure has a heavy tail, so these figures are unstable.")
    return notes


def anova_tables(result: Anova) -> list[Table]:
    note = (
        "The whole-plot error is the interaction of all factors, and tests the effects above it. "
        "The subplot error is that with the method too, and tests the rest. eta2 is an effect's "
        f"share of the total SS. {_TEST_NOTES[result.test]}"
    )
    title = f"Split-plot ANOVA of the {response(result)}"
    is_pooled = result.test == "pooled"
    effects = result.table.drop(columns=["stratum", "epsilon"] if is_pooled else "stratum")
    errors = result.table["stratum"].str.replace(" ", "-") + " error"
    effects["effect"] = effects["effect"].mask(effects["effect"].str.endswith("(error)"), errors)
    tables = [_table(title, effects, [note, *_checks(result)])]
    if len(result.contrasts):
        title = f"Contrasts of methods, within each effect, in the {response(result)}"
        if is_pooled:
            contrasts = result.contrasts.drop(columns=["error_df", "epsilon"])
            note = "Each is tested against the pooled subplot error."
        else:
            contrasts = result.contrasts
            note = "Each is tested against its own part of the subplot error."
        tables.append(_table(title, contrasts, [note], stub=2))
    mark = HEAVY * result.heavy_tail
    rows = [
        [row.method, estimate(row.mean, row.mcse, mark=mark), int(row.failed), row.group]
        for row in result.means.itertuples()
    ]
    lsd = f"the LSD, {result.lsd:.2g}" if is_pooled else "the LSD of that pair"
    note = (
        f"Methods that share a letter differ by less than {lsd}, which rests on variation among "
        "cells. Monte Carlo errors are in parentheses."
    )
    header = ["method", "mean", "failed", "group"]
    return [*tables, Table(f"Methods by the {response(result)}", header, rows, [note])]
