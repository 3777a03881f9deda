"""The keys of a study file that steer its analysis: `failures`, `anova` and `published`."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field

from discrimlab.pipeline.component import Settings, validate
from discrimlab.pipeline.errors import InputError, unknown

DROP_FIT, DROP_REPLICATE, REPLACE = "drop-fit", "drop-replicate", "replace:"
WHOLE, REMAINDER = "whole effect", "remainder"
POWERS = {"none": 1.0, "sqrt": 0.5, "log": 0.0, "reciprocal": -1.0}
PUBLISHED_STATISTICS = ("mean", "sd", "median", "iqr", "ok_share", "improvement", "ss")

# A term of a measure that has one for each coefficient: b1, se_b1.
_TERM = re.compile(r"(\w+_)?b\d+")


def check_policy(policy: str, methods: Sequence[str]) -> None:
    if policy.startswith(REPLACE):
        check_names(f"failures = {policy!r}", "method", [policy.removeprefix(REPLACE)], methods)
    elif policy not in (DROP_FIT, DROP_REPLICATE):
        raise unknown("failures policy", policy, (DROP_FIT, DROP_REPLICATE, f"{REPLACE}METHOD"))


def check_names(place: str, what: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{place}: {unknown(what, name, known)}")


class AnovaOptions(Settings):
    measure: str | None = None
    statistic: Literal["mean", "sd"] = "mean"
    transform: str | float = "none"
    contrasts: list[str] = Field(default_factory=list)
    test: Literal["corrected", "pooled"] = "corrected"


def read_power(transform: str | float) -> float | None:
    """The power of a transformation; None leaves it to the Box-Cox likelihood."""
    if transform == "auto":
        return None
    try:
        power = float(POWERS.get(str(transform), transform))
    except ValueError:
        raise unknown("transform", transform, [*POWERS, "auto"]) from None
    if not -5 <= power <= 5:
        raise InputError(f"transform {transform}: give a power from -5 to 5")
    return power


def read_contrast(text: str, methods: Sequence[str]) -> tuple[list[str], list[str]]:
    """The two sides of "a b vs c d". Without "vs", the other side is every other method."""
    try:
        words = [text] if text in methods else shlex.split(text)
    except ValueError:
        raise InputError(f"contrast {text!r} has an open quotation; close it") from None
    names = [x for word in words for x in ([word] if word in methods else word.split(",")) if x]
    split = names.index("vs") if "vs" in names else len(names)
    these, those = names[:split], names[split + 1 :]
    if those in ([], ["others"]) and "others" not in methods:
        those = [method for method in methods if method not in these]
    check_names(f"contrast {text!r}", "method", these + those, methods)
    if not these or not those or len({*these, *those}) < len(these + those):
        raise InputError(f'contrast {text!r} needs two sides with no method twice, as in "a vs b"')
    return these, those


def contrast_label(text: str, methods: Sequence[str]) -> str:
    these, those = read_contrast(text, methods)
    is_rest = len(these) == 1 and len(those) == len(methods) - 1 > 1
    return f"{', '.join(these)} vs {'others' if is_rest else ', '.join(those)}"


def read_anovas(given: Any) -> list[AnovaOptions]:
    entries = [] if not given else [{}] if given is True else given
    tables = [entries] if isinstance(entries, Mapping) else entries
    return [validate(AnovaOptions, table, "anova") for table in tables]


class SumOfSquares(Settings):
    """A line of a paper's ANOVA table."""

    effect: list[str]
    """The factors that interact with the method."""
    methods: list[str] = Field(min_length=2)
    of: Literal["mean", "sd"] = "mean"
    transform: str | float = "none"
    contrasts: list[str] = Field(default_factory=list)
    """All those of its table."""
    part: str = WHOLE
    """The whole effect, one of the contrasts, or what they leave."""

    @property
    def label(self) -> str:
        is_contrast = self.part not in (WHOLE, REMAINDER)
        return contrast_label(self.part, self.methods) if is_contrast else self.part


class PublishedFigure(NamedTuple):
    source: str
    note: str
    statistic: str
    method: str
    measure: str | None
    where: dict[str, Any]
    """Factors that are not here are averaged over."""
    value: float
    decimals: int
    """As printed: the most that any value of its table has."""
    baseline: str | None
    floor: str | None
    ss: SumOfSquares | None


class Plot(Settings):
    """One of a paper's own figures."""

    source: str
    title: str = ""
    kind: Literal["interaction", "histogram"] = "interaction"
    measures: list[str] = Field(min_length=1)
    statistic: Literal["mean", "sd", "median", "mean_log"] = "mean"
    x: str | None = None
    panels: str | None = None
    methods: list[str] | None = None
    where: dict[str, Any] = Field(default_factory=dict)
    log_y: bool = False


class Published(Settings):
    citation: str = ""
    replicates: int = Field(100, ge=1, le=1_000_000)
    figures: list[dict[str, Any]] = Field(default_factory=list)
    plots: list[dict[str, Any]] = Field(default_factory=list)


def read_published(file: Mapping[str, Any]) -> Published:
    return validate(Published, file.get("published") or {}, "published")


def read_plots(file: Mapping[str, Any]) -> list[Plot]:
    return [validate(Plot, table, "published.plots") for table in read_published(file).plots]


def read_figures(file: Mapping[str, Any]) -> list[PublishedFigure]:
    """Every row of every [[published.figures]].

    A method, level or factor that the study lacks is no error, so that a copy of a study can be
    changed freely: such a figure is reported as not run.
    """
    return [figure for table in read_published(file).figures for figure in _read_table(table)]


def _read_table(table: Mapping[str, Any]) -> list[PublishedFigure]:
    shared = dict(table)
    columns, rows = shared.pop("columns", []), shared.pop("rows", [[]])
    place = f"published figures of {shared.get('source', 'an unnamed source')}"
    if not (isinstance(columns, list) and all(isinstance(name, str) for name in columns)):
        raise InputError(f"{place}: columns should be a list of names")
    if not isinstance(rows, list) or any(
        not isinstance(row, list) or len(row) != len(columns) for row in rows
    ):
        raise InputError(f"{place}: each row should be a list with a value for each column")
    entries = [shared | dict(zip(columns, row)) for row in rows]
    contrasts = [x["part"] for x in entries if x.get("part", WHOLE) not in (WHOLE, REMAINDER)]
    figures = [_read_figure(keys, contrasts, place) for keys in entries]
    decimals = max((figure.decimals for figure in figures), default=0)
    return [figure._replace(decimals=decimals) for figure in figures]


def _read_figure(keys: dict[str, Any], contrasts: list[Any], place: str) -> PublishedFigure:
    statistic = keys.pop("statistic", "mean")
    check_names(place, "statistic", [statistic], PUBLISHED_STATISTICS)
    ss = _read_ss(keys, contrasts, place) if statistic == "ss" else None
    keys |= {"method": ss.label} if ss else {}
    needed = ["source", "method", "value", *["measure"] * (statistic != "ok_share")]
    for key in needed + ["baseline", "floor"] * (statistic == "improvement"):
        if key not in keys:
            raise InputError(f"{place}: {key} is missing; add it as a key or a column")
    value = keys.pop("value")
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{place}: value = {value!r:.60} should be a number")
    names = ("source", "note", "method", "measure", "baseline", "floor")
    text = {name: str(keys.pop(name)) for name in names if name in keys}
    return PublishedFigure(
        source=text["source"],
        note=" ".join(text.get("note", "").split()),
        statistic=statistic,
        method=text["method"],
        measure=text.get("measure"),
        where=keys,
        value=float(value),
        decimals=len(f"{value:.12f}".rstrip("0").partition(".")[2]),
        baseline=text.get("baseline"),
        floor=text.get("floor"),
        ss=ss,
    )


def _read_ss(keys: dict[str, Any], contrasts: list[Any], place: str) -> SumOfSquares:
    """Takes its keys out of `keys`."""
    given = {name: keys.pop(name) for name in SumOfSquares.model_fields if name in keys}
    ss = validate(SumOfSquares, given | {"contrasts": contrasts}, place)
    for contrast in ss.contrasts:
        read_contrast(contrast, ss.methods)
    if read_power(ss.transform) is None:
        raise InputError(f"{place}: give the paper's own transform, not auto")
    return ss


def check_analysis_options(
    file: Mapping[str, Any], methods: Sequence[str], measures: Sequence[str]
) -> None:
    """Refuse now what would otherwise fail after the run."""
    check_policy(file["failures"], methods)
    for options in read_anovas(file["anova"]):
        if options.measure is not None and not _TERM.fullmatch(options.measure):
            check_names("anova", "measure", [options.measure], measures)
        read_power(options.transform)
        for contrast in options.contrasts:
            read_contrast(contrast, methods)
    read_figures(file)
    for plot in read_plots(file):
        if plot.kind == "interaction" and plot.x is None:
            raise InputError(f"published plot {plot.source}: x is missing; name a factor")
