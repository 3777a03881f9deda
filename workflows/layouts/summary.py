"""The tables of `discrimlab summary`."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from discrimlab.pipeline.analysis.estimates import Estimates, means, status_column
from discrimlab.pipeline.analysis.policies import (
    on_common_replicates,
    samples_differ,
    under_another_policy,
)
from discrimlab.pipeline.analysis.selection import pick_one
from discrimlab.pipeline.analysis.source import Array
from discrimlab.pipeline.analysis.summary import estimate_cells, with_best_sets
from discrimlab.pipeline.errors import InputError
from discrimlab.workflows.layouts import rankings, wording
from discrimlab.workflows.layouts.pivot import Pivot, averaged_over, by_variable
from discrimlab.workflows.layouts.wording import HEAVY, HEAVY_NOTE, REVERSED, Place
from discrimlab.workflows.tables import Entry, Table

_NAMES = {
    "sd": "SD",
    "q1": "Lower quartile",
    "q3": "Upper quartile",
    "empirical_se": "Empirical SE",
    "mse": "MSE",
    "rmsd": "RMSD",
    "relative_precision": "Percentage gain in precision",
    "model_se": "Model SE",
    "model_se_error": "Percentage error in the model SE",
    "coverage": "Coverage of the 95% Wald interval",
    "rejection": "Rejection rate of the 5% Wald test",
}
_OF_COEFFICIENTS = ("bias", "empirical_se", "mse", "coverage")
_ERRORS_NOTE = "Monte Carlo standard errors are in parentheses."
_OWN_NOTE = "The methods have different replicates here, so compare them in the table before."


def statistic_name(statistic: str) -> str:
    return _NAMES.get(statistic, statistic.replace("_", " ").capitalize())


class SummaryLayout:
    def __init__(
        self,
        cells: Estimates,
        pivot: Pivot,
        common: Estimates | None = None,
        baseline: str | None = None,
    ) -> None:
        """`common` are the cells' figures on common replicates, if they are known already."""
        self.cells, self.pivot, self.source = cells, pivot, cells.source
        self.shown = with_best_sets(cells, pivot.factors)
        self._baseline = self.source.methods[pick_one("method", baseline, self.source.methods)]
        self._common_cells = common or on_common_replicates(
            cells, lambda source: estimate_cells(source, baseline)
        )

    @cached_property
    def common(self) -> Estimates:
        """The figures that are set against each other. `shown` has each method's own."""
        return self._common_cells.by(self.pivot.factors)

    def tables(self, statistics: Sequence[str] | None = None) -> list[Table]:
        tables = [
            table
            for variable, measures in by_variable(self.shown).items()
            for table in self.of_variable(variable, measures, statistics)
        ]
        if not tables:
            raise InputError(
                f"no measure here has {wording.listed(statistics or [])}; mean_log needs positive "
                "values, rmsd a measure with a target, and performance measures `coefficients` "
                "(some also `standard_errors`)"
            )
        return [*tables, *self.failures()]

    def of_variable(
        self, variable: str, measures: list[int], statistics: Sequence[str] | None = None
    ) -> Iterator[Table]:
        heavy = any(x["heavy_tail"][:, measures].any() for x in (self.shown, self.common))
        wanted = list(statistics or ["rmsd", "mean", *_OF_COEFFICIENTS])
        robust = {"mean": ["median", "mean_log"]} if heavy else {}
        for statistic in dict.fromkeys(y for x in wanted for y in (x, *robust.get(x, ()))):
            values = self.shown.values.get(statistic)
            ranked_by = self.source.measures[measures[0]].ranked_by
            is_general = statistic in (ranked_by, "mean", "sd", "median", "q1", "q3")
            if values is None or not (is_general or np.isfinite(values[:, measures]).any()):
                continue
            is_optional = statistic == "mean_log" and statistic not in wanted
            if is_optional and self.source.measures[measures[0]].use == "coefficients":
                continue
            title = f"{statistic_name(statistic)} of {variable}"
            title += f" over {self._baseline}" * (statistic == "relative_precision")
            # The relative precision is on the replicates of each pair already.
            is_paired = statistic == "relative_precision"
            if is_paired or not samples_differ(self.cells, self._common_cells, measures):
                yield self._first_table(title, self.shown, measures, statistic)
                continue
            common = f"{title} on common replicates"
            yield self._first_table(common, self.common, measures, statistic, wording.COMMON_NOTE)
            if statistic in wanted:
                own = f"{title} on each method's own fits"
                yield self._table(own, self.shown, measures, statistic, [_OWN_NOTE])

    def _first_table(
        self, title: str, shown: Estimates, measures: list[int], statistic: str, *notes: str
    ) -> Table:
        """The one in which to compare the methods. It has the verdicts, if the statistic ranks."""
        j, measure, said = measures[0], self.source.measures[measures[0]], list(notes)
        if statistic == "rmsd":
            said.append(" ".join(rankings.target_sentences(self.cells, j)))
        if statistic != measure.ranked_by or not measure.sign or len(self.source.methods) == 1:
            return self._table(title, shown, measures, statistic, said)
        common, other = self._common_cells.only(j), under_another_policy(self.cells.only(j), means)
        swapped = rankings.swaps(common, other, statistic, self.pivot.factors)
        said.append(f"Bold marks the best set: {rankings.best_set_rule(self.source)}.")
        said += rankings.unranked_notes(self.shown, shown, measures)
        what = f"{_NAMES.get(statistic, statistic)} of {measure.name}"
        said.append(rankings.policy_effect(common, other, statistic, what))
        if swapped.any():
            sample = rankings.other_sample(self.source)
            said.append(f"{REVERSED} Swaps places with another method on {sample}.")
        return self._table(title, shown, measures, statistic, said, swapped)

    def _table(
        self,
        title: str,
        shown: Estimates,
        measures: list[int],
        statistic: str,
        notes: list[str],
        swapped: Array | None = None,
    ) -> Table:
        """With `swapped`, over (group, method), it marks those methods and the best sets."""

        def entry(place: Place) -> Entry:
            if swapped is None:
                return wording.figure(shown, statistic, place)
            figure = wording.figure(shown, statistic, place, bool(self.shown["best"][place]))
            return figure._replace(mark=figure.mark + REVERSED) if swapped[place[::2]] else figure

        title += averaged_over(shown)
        title += wording.direction(self.source.measures[measures[0]], statistic)
        truth = statistic in ("mean", "median") and "true" in shown.values
        truth = truth and bool(np.isfinite(shown["true"][:, measures]).any())
        last = None
        if swapped is not None and (self.shown["best"] * self.shown["failed"])[:, measures].any():
            last = ("best set failed", self._failures_of_the_best)
        table = self.pivot.table(title, shown, measures, entry, truth=truth, last=last)
        said = [_ERRORS_NOTE, *notes]
        if any(isinstance(x, Entry) and HEAVY in x.mark for row in table.rows for x in row):
            said.append(f"{HEAVY_NOTE} Compare the medians." if statistic == "mean" else HEAVY_NOTE)
        table.notes = [*filter(None, said), *wording.gap_notes(shown, measures, statistic)]
        return table

    def _failures_of_the_best(self, places: list[Place]) -> str:
        """The share of failed fits of each method of a row's best sets that has any."""
        shares: dict[str, list[float]] = {}
        for place in (x for x in places if self.shown["best"][x]):
            name = self.source.methods[place[2]]
            shares.setdefault(name, []).append(wording.failed_share(self.shown, place))
        names: dict[str, list[str]] = {}
        for name, each in ((name, each) for name, each in shares.items() if any(each)):
            share = ("up to " if len(set(each)) > 1 else "") + wording.percent(max(each))
            names.setdefault(share, []).append(name)
        return "; ".join(f"{', '.join(each)} {share}" for share, each in names.items())

    def failures(self) -> list[Table]:
        """A table of counts for each way in which fits were lost."""
        shown, counts = self._of_fits(), self.source.counts
        failed, done = int(counts["failures"].sum()), int(counts["done"].sum())
        titles = {
            status_column(name): f"Failed fits ({name}): {counts[name].sum():,} of {done:,}"
            for name in self.source.statuses
        }
        titles["replaced"] = f"Fits replaced: {counts['replaced'].sum():,}"
        titles["pending"] = f"Fits pending: {counts['pending'].sum():,}"
        tables = [self._counts(x, shown, [0], y) for y, x in titles.items() if shown[y].any()]
        if failed:
            tables[0].notes = [wording.policy_sentence(self.source)]
        else:
            tables.insert(0, Table(f"Failed fits: 0 of {done:,}.", [], []))
        for variable, measures in by_variable(self.shown).items():
            undefined = (self.shown["undefined"] * self.shown["exists"])[:, measures]
            undefined[..., wording.methods_without(self.shown, measures)] = 0
            if undefined.any():
                title = f"Fits that succeeded but have no value of {variable}"
                tables.append(self._counts(title, self.shown, measures, "undefined"))
        return tables

    def _counts(self, title: str, shown: Estimates, measures: list[int], name: str) -> Table:
        return self.pivot.table(title, shown, measures, lambda x: int(shown[name][x]), used=False)

    def _of_fits(self) -> Estimates:
        """The estimates under a measure that has no terms, since a status has none."""
        source = self.source.only(None)
        source.measures = [self.source.measures[0]._replace(term=None)]
        exists = {"exists": np.ones_like(self.shown["exists"])}
        return Estimates(source, self.shown.groups, self.shown.values | exists)
