"""What `discrimlab fit` finds in a data set, as tables."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array
from discrimlab.kernels.status import NAMES, OK
from discrimlab.pipeline.component import validate
from discrimlab.pipeline.data.cases import Data
from discrimlab.pipeline.data.collinearity import Collinearity, collinearity
from discrimlab.pipeline.data.separation import Separation, separation
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.fitting import Fitter, compile_together, log_notice
from discrimlab.pipeline.measures.of_fit import error_counts
from discrimlab.pipeline.measures.resampling import CrossValidatedError
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.methods.logistic import Llr
from discrimlab.pipeline.notices import Notices
from discrimlab.pipeline.sample import Sample
from discrimlab.pipeline.user import slips
from discrimlab.workflows.tables import DATA_FORMATS, Entry, Table, render, render_tables

_VIF_WORTH_A_NOTE = 10
_PER_TERM = {"coefficients": "coefficient", "standard_errors": "standard_error"}


def _errors(
    check: CrossValidatedError, sample: Sample, method: Method, fit: Fit
) -> dict[str, Array]:
    scores = {"scores": fit.scores(sample.X)} if fit.scores else {}
    estimate = check.estimates(sample, [(method, fit)])
    return scores | {
        "apparent_error": error_counts([fit], sample) / sample.n,
        "cross_validated_error": estimate.error,
        "failed_folds": estimate.failed_refits * check.folds,
    }


def _log_information(data: Data, scores: Floats) -> float:
    """log det(Z'VZ), which centring leaves as it is."""
    Z = np.column_stack([np.ones(len(scores)), data.X - data.X.mean(axis=0)])
    deviations = np.exp(-(np.logaddexp(0, scores) + np.logaddexp(0, -scores)) / 2)
    triangle = np.linalg.qr(Z * deviations[:, None], mode="r")
    return 2 * float(np.log(np.abs(np.diag(triangle))).sum())


def _fit(name: str, method: Method, fitter: Fitter, data: Data) -> dict[str, Any]:
    notices, n = Notices(), len(data.y)
    results = fitter(data.X[None], data.y[None], notices)
    fitter.batch = None  # frees its memory for the next method
    for notice in notices.by_key.values():
        log_notice(name, notice)
    if "scores" in results and results["status"][0] == OK:
        slips.refuse_probabilities(f"method {name}", [np.array([results["scores"][0], data.y])])
    fit = {key: values[0].tolist() for key, values in results.items()}
    fit = {key: x for key, x in fit.items() if key in _PER_TERM or not isinstance(x, list)}
    fit["status"] = NAMES[fit["status"]]
    if fit["status"] != "ok":
        return {"status": fit["status"]}
    fit["failed_folds"] = round(fit["failed_folds"])
    error = fit["cross_validated_error"]
    fit["cross_validated_error_se"] = math.sqrt(error * (1 - error) / n)
    if method.is_linear and method.gives_log_odds:
        scores = fit["coefficients"][0] + data.X @ fit["coefficients"][1:]
        fit["deviance"] = 2 * math.fsum(np.logaddexp(0, scores * (1 - 2 * data.y)))
        if method.use == "firth":
            fit["penalized_log_likelihood"] = (_log_information(data, scores) - fit["deviance"]) / 2
    return {key: x for key, x in fit.items() if key == "status" or not np.isnan(x).all()}


def examine(name: str, data: Data, methods: Mapping[str, Method], folds: int) -> "DataReport":
    check = validate(CrossValidatedError, {"folds": min(folds, len(data.y))}, "cross-validation")
    for method_name, method in methods.items():
        try:
            method.check(len(data.predictors))
        except ValueError as error:
            raise InputError(f"method {method_name}: {error}") from None
    shape, errors = (1, *data.X.shape), partial(_errors, check)
    fitters = {each: Fitter(method, shape, errors) for each, method in methods.items()}
    for_separation = Fitter(Llr(), shape)
    compile_together([*fitters.values(), for_separation], 1, Tier.QUICK)
    return DataReport(
        name,
        data,
        collinearity(data.X),
        separation(data.X, data.y, for_separation.tier),
        {each: _fit(each, method, fitters[each], data) for each, method in methods.items()},
        check.folds,
        [each for each, x in methods.items() if each == "rlr" and getattr(x, "standardize", False)],
    )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


@dataclass(frozen=True)
class DataReport:
    name: str
    data: Data
    collinearity: Collinearity
    separation: Separation
    fits: dict[str, dict[str, Any]]
    folds: int
    standardized: list[str]
    """The methods that standardise the predictors, though their names do not say so."""

    def render(self, format: str) -> str:
        if format in DATA_FORMATS:
            columns = ["method", "quantity", "term", "value"]
            return render(pd.DataFrame(self._facts(), columns=columns, dtype=object), format)
        tables = [
            self._opening(),
            self._collinearity(),
            self._separation(),
            self._per_term("coefficients", "Coefficients"),
            self._per_term("standard_errors", "Standard errors"),
            self._methods(),
        ]
        return render_tables([table for table in tables if len(table.header) != 1], format)

    @property
    def _terms(self) -> list[str]:
        return ["intercept", *self.data.predictors]

    def _facts(self) -> Iterator[tuple[str | None, str, str | None, Any]]:
        data, found = self.data, self.collinearity
        yield None, "cases", None, len(data.y)
        yield None, "positive_cases", None, int(data.y.sum())
        yield None, "positive_class", None, data.classes[1]
        yield None, "condition_number", None, found.condition_number
        yield None, "condition_index", None, found.condition_index
        for predictor, vif in zip(data.predictors, found.vif.tolist()):
            yield None, "vif", predictor, vif
        yield None, "separation", None, self.separation.kind
        for place in self.separation.predictors:
            how = "alone" if self.separation.alone else "together"
            yield None, "separates", data.predictors[place], how
        for name, fit in self.fits.items():
            for key, value in fit.items():
                if key in _PER_TERM:
                    yield from ((name, _PER_TERM[key], *each) for each in zip(self._terms, value))
                else:
                    yield name, key, None, value

    def _opening(self) -> Table:
        data, ones = self.data, int(self.data.y.sum())
        title = f"{self.name}: {len(data.y):,} cases"
        note = (
            f"The positive class is {data.label} = {data.classes[1]} ({ones:,} cases), against "
            f"{data.classes[0]} ({len(data.y) - ones:,}). A positive score predicts it."
        )
        return Table(title, [], [], [note])

    def _collinearity(self) -> Table:
        found, names = self.collinearity, self.data.predictors
        notes = [
            f"Condition number: {found.condition_number:.4g} (the correlation matrix's largest "
            "eigenvalue over its smallest).",
            f"Condition index: {found.condition_index:.4g} (Belsley's, with the intercept).",
        ]
        if exact := [name for name, vif in zip(names, found.vif) if np.isinf(vif)]:
            too_few = len(self.data.y) <= len(names)
            notes.append(
                "There are no more cases than predictors, so only penalized methods can fit."
                if too_few
                else f"{_listed(exact)} are exactly collinear; drop one of them."
            )
        elif high := [name for name, vif in zip(names, found.vif) if vif > _VIF_WORTH_A_NOTE]:
            notes.append(f"The VIF is above {_VIF_WORTH_A_NOTE} for {_listed(high)}.")
        rows = [[name, Entry(f"{vif:.2f}", number=True)] for name, vif in zip(names, found.vif)]
        return Table("Collinearity", ["predictor", "VIF"], rows, notes)

    def _separation(self) -> Table:
        found = self.separation
        if found.kind == "none":
            return Table("Separation: none", [], [], ["The classes overlap."])
        names = [self.data.predictors[place] for place in found.predictors]
        how = "together" if not found.alone else "alone" if len(names) == 1 else "each alone"
        note = (
            "Logistic regression by maximum likelihood has no finite fit. "
            "Firth's method and penalized regression have one."
        )
        return Table(f"Separation: {found.kind}, by {_listed(names)} {how}", [], [], [note])

    def _per_term(self, key: str, title: str) -> Table:
        columns = {name: fit[key] for name, fit in self.fits.items() if key in fit}
        return Table(title, ["term", *columns], list(zip(self._terms, *columns.values())))

    def _methods(self) -> Table:
        shown = {"status", "apparent_error", "failed_folds", *_PER_TERM}
        others = dict.fromkeys(
            key
            for fit in self.fits.values()
            for key in fit
            if key not in shown and not key.startswith("cross_validated")
        )
        rows = [
            [
                name,
                fit["status"],
                _rate(fit.get("cross_validated_error"), fit.get("cross_validated_error_se")),
                fit.get("failed_folds"),
                _rate(fit.get("apparent_error")),
                *(fit.get(key) for key in others),
            ]
            for name, fit in self.fits.items()
        ]
        header = ["method", "status", "CV error", "failed folds", "apparent error"]
        notes = [
            f"CV error: the share misclassified in stratified {self.folds}-fold cross-validation, "
            "with its binomial standard error."
        ]
        if any(fit.get("failed_folds") for fit in self.fits.values()):
            notes.append(
                "Failed folds: their cases count too. They are classified by llr's last iterate, "
                "as in R, and for other methods as the larger class of the fold's training cases."
            )
        notes += [f"{name} is fitted on standardised predictors." for name in self.standardized]
        if "tuning" in others:
            notes.append("Tuning: the k, penalty or shrinkage that was used.")
        return Table("Methods", header + [key.replace("_", " ") for key in others], rows, notes)


def _rate(value: float | None, error: float | None = None) -> Entry | None:
    if value is None:
        return None
    return Entry(f"{value:.3f}", "" if error is None else f"{error:.3f}", number=True)
