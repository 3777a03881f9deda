"""Every built-in measure. Each takes the `Fits` of all methods and the measure's parameters.

Values are (replicates, methods), with a further axis for those that have one for each term.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr

from benchmarks.peers import methods as method_peers
from benchmarks.peers.sample import Sample, diagonal


@dataclass
class Fits:
    population: Any
    sample: Sample
    methods: list
    memo: dict = field(default_factory=dict)

    def __post_init__(self):
        rules, self.details = zip(*(method_peers.fit(self.sample, m) for m in self.methods))
        self.rules = np.stack(rules, 1)
        self.ok = np.isfinite(self.rules).all(2)

    @cached_property
    def law(self):
        return self.population.law(self.rules)

    @cached_property
    def mistakes(self):
        return (self.rules @ self.sample.Z > 0) != (self.sample.y[:, None] > 0.5)

    def refit(self, resample):
        return Fits(self.population, resample, self.methods)

    def once(self, key, compute):
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]


def _plug_in_error(fits, m):
    (_, means, within), share = fits.sample.groups, fits.sample.share[:, None]
    intercepts, slopes = fits.rules[..., :1], fits.rules[..., 1:]
    z = (intercepts + slopes @ means.mT) / np.sqrt(((slopes @ within) * slopes).sum(2))[..., None]
    return (1 - share) * ndtr(z[..., 0]) + share * ndtr(-z[..., 1])


def _last_iterate(Z, y, w):
    """What R's glm leaves on one separated sample. Z has a column for each case."""
    eta, last = np.log(3.0) * (2 * y - 1), np.inf
    for _ in range(25):
        p = expit(eta)
        b = np.linalg.solve((Z * (v := w * p * (1 - p))) @ Z.T, Z @ (v * eta + w * (y - p)))
        deviance = 2 * w @ np.logaddexp(0, (eta := b @ Z) * (1 - 2 * y))
        if abs(deviance - last) < 1e-8 * (deviance + 0.1):
            break
        last = deviance
    return b


def _errors(fits, refits, training, scored):
    """The errors of each refit. One that failed has its last iterate, or else guesses."""
    Z, y, rules = fits.sample.Z, fits.sample.y, refits.rules
    for r, k in np.argwhere(~refits.ok & fits.ok):
        if fits.methods[k].use == "llr":
            with suppress(np.linalg.LinAlgError):
                rules[r, k] = _last_iterate(Z[r], y[r], training[r])
    used = np.flatnonzero(scored.any(0))
    wrong = (rules @ Z[:, :, used] > 0) != (y[:, None, used] > 0.5)
    errors, lacking = (wrong @ scored[:, used, None])[..., 0], np.isnan(rules[..., 0])
    if lacking.any():
        majority = 2 * (training * y).sum(1, keepdims=True) > training.sum(1, keepdims=True)
        guessed = ((y != majority) * (training == 0)).sum(1, keepdims=True)
        errors = np.where(lacking, guessed, errors)
    return errors


def _leave_one_out(fits, m):
    sample, errors, failed = fits.sample, 0.0, 0.0
    for case in range(n := sample.y.shape[1]):
        refits = fits.refit(sample.without(case))
        held = np.broadcast_to(1.0 * (np.arange(n) == case), sample.y.shape)
        errors, failed = errors + _errors(fits, refits, 1 - held, held), failed + ~refits.ok
    return errors / n, failed / n


def _tally(fits, resamples):
    """Over (weights to fit with, weights to score with, cases): the mean error and failures."""
    errors = cases = failed = count = 0.0
    for training, scored, size in resamples:
        refits = fits.refit(fits.sample.reweighted(training))
        errors += _errors(fits, refits, training, scored)
        cases, failed, count = cases + size, failed + ~refits.ok, count + 1
    return errors / cases, failed / count


def _cross_validate(fits, m):
    fold = fits.sample.folds(m.folds, "folds")
    held = ((fold == number) * 1.0 for number in range(min(m.folds, fold.shape[1])))
    return _tally(fits, ((1 - each, each, each.sum(1)[:, None]) for each in held))


def _bootstrap(fits, m):
    y = fits.sample.y
    (R, n), ones = y.shape, y.sum(1, keepdims=True)
    by_label = np.argsort(-y, 1) + n * np.arange(R)[:, None]
    first, size = (1 - y) * ones + n * np.arange(R)[:, None], np.where(y, ones, n - ones)

    def resample():
        drawn = by_label.take((first + size * fits.sample.rng.random(y.shape)).astype(int))
        weights = np.bincount(drawn.ravel(), minlength=R * n).reshape(R, n) * 1.0
        return weights, 1 - weights, n

    optimism, failed = _tally(fits, (resample() for _ in range(m.resamples)))
    return fits.mistakes.mean(2) + optimism, failed


def _refitting(estimate):
    def measure(fits, m):
        key = repr(m.model_dump(exclude={"value"})), m.use
        return fits.once(key, lambda: estimate(fits, m))[m.value == "failed_refits"]

    return measure


def _detail(fits, m):
    shape = fits.ok.shape[:1]
    return np.stack([np.broadcast_to(d.get(m.use, np.nan), shape) for d in fits.details], 1)


def _standard_errors(fits, m):
    if any(method.use != "llr" for method in fits.methods):
        raise NotImplementedError("standard errors of methods other than llr")
    return np.sqrt(diagonal(np.linalg.inv(fits.sample.likelihood[1])))[:, None]


def _squared_error(fits, m):
    return ((fits.rules - fits.population.truth)[..., m.first_term :] ** 2).sum(2)


def _calibration(fits, free_slope):
    return fits.once(("calibration", free_slope), lambda: fits.law.calibration(free_slope))


def _condition_number(fits, m):
    known = vars(fits.sample).get("within_components")  # a method may have needed them
    eigenvalues = known[0] if known else np.linalg.eigvalsh(fits.sample.groups[2])
    return np.sqrt(eigenvalues[:, -1:] / eigenvalues[:, :1])


MEASURES = {
    "actual_error": lambda fits, m: fits.law.error(),
    "hit_rate": lambda fits, m: 1 - fits.law.error(),
    "sensitivity": lambda fits, m: fits.law.rates(logit(m.threshold))[0],
    "specificity": lambda fits, m: fits.law.rates(logit(m.threshold))[1],
    "auc": lambda fits, m: fits.law.auc(),
    "brier": lambda fits, m: fits.law.brier(),
    "log_loss": lambda fits, m: fits.law.log_loss(),
    "calibration_slope": lambda fits, m: _calibration(fits, True)[1],
    "calibration_intercept": lambda fits, m: _calibration(fits, not m.in_the_large)[0],
    "probability_absolute_error": lambda fits, m: fits.law.absolute_error(),
    "probability_squared_error": lambda fits, m: fits.law.squared_error(),
    "squared_error": _squared_error,
    "slope_squared_error": _squared_error,
    "optimal_error": lambda fits, m: fits.population.law(fits.population.truth[None, None]).error(),
    "population_condition_number": lambda fits, m: fits.population.condition_number,
    "apparent_error": lambda fits, m: fits.mistakes.mean(2),
    "plug_in_error": _plug_in_error,
    "coefficients": lambda fits, m: fits.rules,
    "standard_errors": _standard_errors,
    "tuning": _detail,
    "at_grid_end": _detail,
    "local_minima": _detail,
    "condition_number": _condition_number,
    "leave_one_out_error": _refitting(_leave_one_out),
    "cross_validated_error": _refitting(_cross_validate),
    "bootstrap_error": _refitting(_bootstrap),
}


def score(fits, measure):
    """NaN where the fit failed."""
    values = MEASURES[measure.use](fits, measure)
    return np.where(fits.ok[..., None] if measure.per_term else fits.ok, values, np.nan)
