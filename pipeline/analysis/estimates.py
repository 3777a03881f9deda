"""Statistics by cell, their averages over factors, and their tidy form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from discrimlab.pipeline.analysis.moments import Moments
from discrimlab.pipeline.analysis.quantiles import Quartiles
from discrimlab.pipeline.analysis.source import Array, Batch, Source, Statistics
from discrimlab.pipeline.analysis.tails import Tails
from discrimlab.pipeline.analysis.targets import Distances, floored

if TYPE_CHECKING:
    import pandas as pd

FEW = 30
"""With fewer values than this, a sample says too little about its own distribution."""


def error_name(statistic: str) -> str:
    return "mcse" if statistic in ("mean", "difference") else f"{statistic}_mcse"


def tail_name(statistic: str) -> str:
    """The flag that says whether a heavy tail hurts a statistic."""
    return "rmsd_heavy_tail" if statistic == "rmsd" else "heavy_tail"


class Groups:
    """The cells that share the levels of some factors. With all factors, each is a group."""

    def __init__(self, source: Source, by: Sequence[str] | None = None) -> None:
        self.by = list(source.factors if by is None else by)
        places = source.places[:, [list(source.factors).index(name) for name in self.by]]
        self.places, self.of_cell = np.unique(places, axis=0, return_inverse=True)
        self.of_cell = self.of_cell.reshape(-1)
        self.size = len(self.places)
        self.are_cells = self.size == len(self.of_cell)
        self.labels = {
            name: [source.factors[name][i] for i in self.places[:, j]]
            for j, name in enumerate(self.by)
        }

    def labels_of(self, group: int) -> dict[str, Any]:
        return {name: labels[group] for name, labels in self.labels.items()}

    def total(self, values: Array) -> Array:
        totals = np.zeros((self.size, *values.shape[1:]), np.result_type(values, np.int64))
        np.add.at(totals, self.of_cell, values)
        return totals

    def average(self, cells: Mapping[str, Array]) -> Statistics:
        """Cells weigh equally and are independent. Counts are added, and a flag is any cell's.

        All methods are averaged over the same cells, those where any has a value. A method that has
        none in one of them has no average. `empty_cells` counts the cells where it has none.
        """
        empty = (cells["used"] == 0) & cells["exists"]
        occupied = cells["used"].max(axis=2, keepdims=True) > 0
        count, averages = self.total(occupied), {}
        with np.errstate(all="ignore"):
            for name, values in cells.items():
                if values.dtype.kind != "f":
                    averages[name] = self.total(values).astype(values.dtype)
                elif name.endswith("mcse"):
                    averages[name] = np.sqrt(self.total(np.where(occupied, values**2, 0))) / count
                else:
                    averages[name] = self.total(np.where(occupied, values, 0)) / count
            for flag, error in ((tail_name(x), error_name(x)) for x in ("mean", "rmsd")):
                if flag in cells:
                    # Among many cells one is often marked by chance, and then it matters little.
                    in_tails = self.total(np.where(cells[flag], cells[error] ** 2, 0))
                    averages[flag] &= ~(in_tails < (averages[error] * count) ** 2 / 10)
        counts = {"cells": self.total(cells["used"] > 0), "empty_cells": self.total(empty)}
        return averages | counts


@dataclass
class Estimates:
    """Arrays over (group, measure, method)."""

    source: Source
    groups: Groups
    values: Statistics

    def __getitem__(self, statistic: str) -> Array:
        return self.values[statistic]

    @property
    def loss(self) -> Array:
        """The figure that ranks the methods of each measure, signed so that lower is better."""
        measures = enumerate(self.source.measures)
        return np.stack([(x.sign or 1) * self[x.ranked_by][:, j] for j, x in measures], axis=1)

    @property
    def loss_is_heavy(self) -> Array:
        measures = enumerate(self.source.measures)
        return np.stack([self[tail_name(x.ranked_by)][:, j] for j, x in measures], axis=1)

    def only(self, measure: int) -> "Estimates":
        """Those of one measure, which has the place 0 in the result."""
        source = self.source.only(self.source.measures[measure].name)
        return Estimates(source, self.groups, {k: x[:, [measure]] for k, x in self.values.items()})

    def by(self, factors: Sequence[str] | None) -> "Estimates":
        """These estimates by cell, averaged over all other factors."""
        groups = Groups(self.source, factors)
        if groups.by == self.groups.by:
            return Estimates(self.source, groups, dict(self.values))
        return Estimates(self.source, groups, groups.average(self.values))

    def frame(self, columns: Sequence[str]) -> "pd.DataFrame":
        """One row per group, method and measure, with those of `columns` that it has."""
        import pandas as pd

        exists = self["exists"].transpose(0, 2, 1)
        group, method, measure = np.nonzero(exists)
        table: dict[str, Any] = {
            name: pd.Series(labels).array[group] for name, labels in self.groups.labels.items()
        }
        table["method"] = np.array(self.source.methods, object)[method]
        table["measure"] = np.array([x.name for x in self.source.measures], object)[measure]
        for name in (name for name in columns if name in self.values):
            # A factor may have any of the less common names.
            table[name + "_" * (name in table)] = self[name][group, measure, method]
        return pd.DataFrame(table)


def with_counts(source: Source, values: Statistics) -> Estimates:
    """Add what became of the fits that `values["used"]` does not count."""
    used, counts = values["used"], source.counts
    names = {"failed": "failures", "pending": "pending", "replaced": "replaced"}
    names |= {status_column(name): name for name in source.statuses}
    added = {key: np.broadcast_to(counts[x][:, None], used.shape) for key, x in names.items()}
    added["done"] = np.broadcast_to(counts["done"][:, None], used.shape)
    added["undefined"] = counts["kept"][:, None] - used
    added["dropped"] = np.broadcast_to(
        (counts["ok"] + counts["replaced"] - counts["kept"])[:, None], used.shape
    )
    added["exists"] = np.broadcast_to(_terms_that_exist(source, used)[..., None], used.shape)
    return Estimates(source, Groups(source), added | values)


def status_column(status: str) -> str:
    """The column `failed` is the total, so the status of that name has another."""
    return "declined" if status == "failed" else status


def _terms_that_exist(source: Source, used: Array) -> Array:
    """A cell with fewer predictors than others is padded with terms that it does not have."""
    known = (used > 0).any(axis=2) | ~np.isnan(source.truth)
    exists = np.ones_like(known)
    for variable in {x.variable for x in source.measures if x.term is not None}:
        terms = [j for j, x in enumerate(source.measures) if x.variable == variable]
        exists[:, terms] = known[:, terms] | ~known[:, terms].any(axis=1, keepdims=True)
    return exists


def means(source: Source) -> Estimates:
    """The mean, the SD and the distance from any target, which need no sorting."""
    return with_counts(source, source.collect(_means))


def _means(batch: Batch) -> Statistics:
    moments, tails, distances = Moments(), Tails(), Distances(batch.aim)
    for values in batch.slabs():
        moments.add(values)
        tails.add(values)
        distances.add(values)
    return _of_moments(moments, tails) | distances.finish()


def _of_moments(moments: Moments, tails: Tails) -> Statistics:
    found = {"mean": moments.mean, "mcse": moments.mcse, "sd": moments.sd, "used": moments.count}
    return found | {"heavy_tail": tails.are_heavy(moments)}


def describe(source: Source) -> Estimates:
    """As `means`, with quartiles, the mean log and the error of each."""
    return with_counts(source, source.collect(_describe))


def error_of_spread(from_fourth_moments: Array, if_normal: Array, count: Array) -> Array:
    """The Monte Carlo error of a figure that is made of variances.

    Fourth moments give it without assuming normality. With a handful of values they say too little,
    and the normal formula is the floor.
    """
    return np.where(count < FEW, np.maximum(from_fourth_moments, if_normal), from_fourth_moments)


def _describe(batch: Batch) -> Statistics:
    moments, squares, logs, tails = Moments(), Moments(), Moments(), Tails()
    quartiles, distances = Quartiles(batch.ranges[-1].stop), Distances(batch.aim)
    for values in batch.slabs():
        moments.add(values)
        # The mean so far is near enough to the final one for the error of an SD.
        deviations = values - moments.mean[..., None]
        squares.add(np.square(deviations, out=deviations))
        tails.add(values)
        distances.add(values)
        raised = floored(values, batch.aim)
        logs.add(np.log(raised, out=deviations))
        quartiles.add(raised)
    positive = (logs.count == moments.count) & np.isfinite(logs.mean)
    normal = moments.sd / np.sqrt(2 * np.maximum(moments.count - 1, 1))
    sd_error = np.where(moments.sd == 0, 0, squares.mcse / (2 * moments.sd))
    return {
        **_of_moments(moments, tails),
        **distances.finish(),
        **quartiles.finish(moments.count, lambda: (floored(x, batch.aim) for x in batch.slabs())),
        "sd_mcse": error_of_spread(sd_error, normal, moments.count),
        "mean_log": np.where(positive, logs.mean, np.nan),
        "mean_log_mcse": np.where(positive, logs.mcse, np.nan),
    }
