"""`discrimlab.anova`: the split-plot analysis of a balanced study's cell means or SDs.

A balanced layout needs no design matrix: each effect is a table of centred means. So 10,000 cells
take no time, where a regression on them would not fit in memory.

The textbook analysis pools one error for all comparisons of methods, as if every pair of methods
differed as unsteadily as every other (sphericity). Methods that see the same samples do not, so by
default each comparison is tested against its own part of that error.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # loads its modules on first use; most reports need none of them

from discrimlab.pipeline.analysis.estimates import Estimates, describe, error_name, means
from discrimlab.pipeline.analysis.moments import ROUNDING
from discrimlab.pipeline.analysis.options import (
    REMAINDER,
    AnovaOptions,
    contrast_label,
    read_contrast,
    read_power,
)
from discrimlab.pipeline.analysis.policies import on_common_replicates
from discrimlab.pipeline.analysis.selection import Names, Results, Where, pick
from discrimlab.pipeline.analysis.source import Array, Source
from discrimlab.pipeline.component import validate
from discrimlab.pipeline.errors import InputError

_POWERS = np.linspace(-2, 2, 81)
_ROUND_POWERS = np.array([-2, -1, -0.5, 0, 0.5, 1, 2])


@dataclass(frozen=True, repr=False)
class Anova:
    measure: str
    statistic: str
    power: float
    """The figures were raised to it; 0 is the logarithm."""
    table: pd.DataFrame
    """stratum, effect, df, ss, ms, F, p, eta2, partial_eta2, lsd, epsilon."""
    contrasts: pd.DataFrame
    """effect, contrast, df, ss, ms, F, p, error_df, epsilon, for each effect that has `method`."""
    means: pd.DataFrame
    """method, mean, mcse, failed, group. Two that share a letter are within their LSD."""
    lsd: float
    """The least significant difference of two methods; the largest, where each pair has its own."""
    box_cox: pd.DataFrame
    """power, log_likelihood. It is empty unless every figure is positive."""
    residuals: Array
    normality: dict[str, float]
    """The residuals' skewness and excess kurtosis, and with 20 or more their p-values."""
    heavy_tail: bool
    test: str
    """How effects with the method were tested: corrected or pooled."""
    is_on_common_replicates: bool
    """Whether fits were left out so that all methods have the same replicates."""

    def __repr__(self) -> str:
        return f"ANOVA of the {self.statistic} of {self.measure}\n{self.table.to_string()}"

    def likely_powers(self) -> tuple[float, float, float] | None:
        """The most likely power, and the ends of its 95% interval."""
        return _likely_powers(self.box_cox)


def anova(
    results: Results,
    measure: str | None = None,
    *,
    statistic: str = "mean",
    transform: str | float = "none",
    contrasts: Sequence[str] = (),
    test: str = "corrected",
    failures: str | None = None,
    where: Where = None,
    methods: Names = None,
) -> Anova:
    """Analyse each cell's mean or SD of a measure, with the method as the subplot factor.

    Parameters
    ----------
    results, failures, where, methods
        As for `summarize`. Every method must have a figure in every cell.
    measure
        The default is the first.
    statistic
        "mean" or "sd".
    transform
        "none", "sqrt", "log", "reciprocal", a power, or "auto" for the choice of Box and Cox.
    contrasts
        Such as "ldf bldf vs llr rlr", or "pclr" for that method against the others.
    test
        "corrected" uses Greenhouse and Geisser's epsilon, and each contrast's own error. "pooled"
        is the textbook test, which assumes sphericity.
    """
    listed = [contrasts] if isinstance(contrasts, str) else list(contrasts)
    given = {"statistic": statistic, "transform": transform, "contrasts": listed, "test": test}
    options = validate(AnovaOptions, given | {"measure": measure}, "anova")
    return analyse(Source(results, failures, where, methods), options)


def chosen_measure(source: Source, options: AnovaOptions) -> str:
    names = [measure.name for measure in source.measures]
    picked = [x.name for x in source.only(options.measure or names[0]).measures]
    if len(picked) > 1:
        raise InputError(f"the ANOVA is of one measure; choose from {', '.join(picked[:8])}")
    return pick("measure", picked, names)[0]


def analyse(source: Source, options: AnovaOptions, known: Estimates | None = None) -> Anova:
    """`known` are the cells' estimates of all the source's measures, if they have been made."""
    name, estimate = chosen_measure(source, options), means
    if options.statistic == "sd":
        estimate = describe
    j = [measure.name for measure in source.measures].index(name)
    own = estimate(source.only(name)) if known is None else known.only(j)
    cells = on_common_replicates(own, estimate, of_all=True)
    factors = {x: levels for x, levels in source.factors.items() if len(levels) > 1}
    figures, what = cells[options.statistic][:, 0], f"{options.statistic} of {name}"
    _check_balance(source, factors, own[options.statistic][:, 0], what)
    _check_balance(source, factors, figures, f"{what} on common replicates")
    figures = figures.reshape(*map(len, factors.values()), -1)
    box_cox, power = _box_cox(figures), read_power(options.transform)
    if power is None:
        likely = _likely_powers(box_cox)
        power = 1.0 if likely is None else _ROUND_POWERS[np.abs(_ROUND_POWERS - likely[0]).argmin()]
    y = _transform(figures, power)
    residuals = _centre(y)
    error = _SubplotError(residuals, is_pooled=options.test == "pooled")
    table = _table(y, dict(_effects(y, list(factors))), error)
    lsds, errors = error.lsds(len(source.asked)), cells[error_name(options.statistic)][:, 0]
    with np.errstate(all="ignore"):
        slopes = np.abs(power or 1) * figures.reshape(errors.shape) ** (power - 1)
    by_method = y.reshape(errors.shape).mean(axis=0)
    summary = {
        "method": source.methods,
        "mean": by_method,
        "mcse": np.sqrt(np.square(slopes * errors).sum(axis=0)) / len(errors),
        "failed": cells["failed"][:, 0].sum(axis=0),
        "group": _letters(by_method, lsds),
    }
    return Anova(
        measure=name,
        statistic=options.statistic,
        power=float(power),
        table=table,
        contrasts=_contrasts(y, factors, contrast_bases(options.contrasts, source.methods), error),
        means=pd.DataFrame(summary).sort_values("mean", kind="stable", ignore_index=True),
        lsd=float(lsds.max()),
        box_cox=box_cox,
        residuals=residuals.reshape(-1),
        normality=_normality(residuals.reshape(-1)),
        heavy_tail=bool(cells["heavy_tail"].any()),
        test=options.test,
        is_on_common_replicates=cells is not own,
    )


def _check_balance(source: Source, factors: dict[str, Any], figures: Array, what: str) -> None:
    if not factors or len(source.methods) < 2:
        raise InputError(
            "the ANOVA needs two methods and a factor with two levels; use `compare` or `summary`"
        )
    if len(figures) < math.prod(source.shape):
        raise InputError(
            "the study excludes cells, so it is not balanced; choose levels that cross with --where"
        )
    for cell, method in np.argwhere(~np.isfinite(figures))[:1]:
        levels = zip(source.factors.items(), source.places[cell])
        place = ", ".join(f"{name}={labels[i]}" for (name, labels), i in levels)
        raise InputError(
            f"{source.methods[method]} has no finite {what} at {place}, so the design is not "
            "balanced; run more replicates, or narrow it with --where or --method"
        )


def _transform(figures: Array, power: float) -> Array:
    if power == 1:
        return figures
    if (figures < 0).any() or (power <= 0 and (figures == 0).any()):
        raise InputError("the transformation needs positive figures; use the transform `none`")
    return figures**power if power else np.log(figures)


def _centre(table: Array) -> Array:
    """What is left when every lower-order effect is taken out. Mere rounding is no effect."""
    noise = ROUNDING * np.abs(table).max()
    for axis in range(table.ndim):
        table = table - table.mean(axis=axis, keepdims=True)
    return np.zeros_like(table) if np.abs(table).max() <= noise else table


def _effects(y: Array, factors: list[str]) -> Iterator[tuple[tuple[str, ...], Array]]:
    """The whole plot's effects, then the subplot's, whose last axis is the method."""
    for table, method in ((y.mean(axis=-1), ()), (y, ("method",))):
        for order in range(not method, len(factors) + 1):
            for axes in itertools.combinations(range(len(factors)), order):
                others = tuple(axis for axis in range(len(factors)) if axis not in axes)
                yield (*(factors[axis] for axis in axes), *method), _centre(table.mean(axis=others))


def _freedom(shape: Sequence[int]) -> int:
    return math.prod(size - 1 for size in shape)


class _Error(NamedTuple):
    """What an effect is tested against."""

    ss: float
    df: int
    epsilon: float = math.nan
    """The factor on both degrees of freedom of the F test, if it is corrected."""


class _SubplotError:
    """The interaction of all factors with the method, split among comparisons of the methods."""

    def __init__(self, residuals: Array, is_pooled: bool) -> None:
        self._is_pooled, self._df = is_pooled, _freedom(residuals.shape[:-1])
        self._residuals = residuals.reshape(-1, residuals.shape[-1])
        self._noise = ROUNDING * np.abs(residuals).max()
        self._all = scipy.linalg.null_space(np.ones((1, residuals.shape[-1])))

    def of(self, basis: Array | None = None) -> _Error:
        """The error of the comparisons in some orthonormal columns; by default, of all."""
        basis = self._all if basis is None or self._is_pooled else basis
        scores, dimensions = self._residuals @ basis, basis.shape[1]
        ss, df = float(np.square(scores).sum()), self._df * dimensions
        if np.abs(scores).max() <= self._noise:
            return _Error(0.0, df)
        if self._is_pooled:
            return _Error(ss, df)
        # Greenhouse and Geisser's estimate, which is 1 for a single contrast.
        return _Error(ss, df, 1 / (dimensions * np.square(scores.T @ scores / ss).sum()))

    def lsds(self, figures_in_a_mean: float) -> Array:
        """(method, method): the least significant difference, at 5%, between two means."""
        columns = self._residuals.T
        if self._is_pooled:
            ss, df, _ = self.of()
            squares = np.full((len(columns), len(columns)), 2 * ss)
        else:
            df, squares = self._df, np.array([np.square(columns - x).sum(axis=1) for x in columns])
        return scipy.special.stdtrit(df, 0.975) * np.sqrt(squares / df / figures_in_a_mean)


def _test(ss: float, df: int, error: _Error | None) -> dict[str, float]:
    """None leaves the row untested."""
    row = {"df": df, "ss": ss, "ms": ss / df, "F": np.nan, "p": np.nan}
    row |= {"error_df": np.nan if error is None else error.df, "epsilon": np.nan}
    if error is not None and error.ss > 0:
        factor = 1 if math.isnan(error.epsilon) else error.epsilon
        row["F"], row["epsilon"] = row["ms"] / (error.ss / error.df), error.epsilon
        row["p"] = scipy.special.fdtrc(factor * df, factor * error.df, row["F"])
    return row


def _table(y: Array, effects: dict[tuple[str, ...], Array], subplot: _SubplotError) -> pd.DataFrame:
    """Each stratum's highest interaction is its error."""
    total, rows = sum(np.square(effect).mean() * y.size for effect in effects.values()), []
    lsd_of_one_figure = subplot.lsds(1).max()
    for stratum, is_subplot in (("whole plot", False), ("subplot", True)):
        sums = {
            names: (np.square(effect).mean() * y.size, _freedom(effect.shape))
            for names, effect in effects.items()
            if (names[-1] == "method") == is_subplot
        }
        last = list(sums)[-1]
        error = subplot.of() if is_subplot else _Error(*sums[last])
        for names, (ss, df) in sums.items():
            is_error = names == last
            label = " x ".join(names) + (" (error)" if is_error and len(sums) > 1 else "")
            row: dict[str, Any] = {"stratum": stratum, "effect": label}
            row |= _test(ss, df, None if is_error else error)
            row["eta2"] = ss / total if total else np.nan
            row["partial_eta2"] = ss / (ss + error.ss) if row["F"] >= 0 else np.nan
            size = y.size / effects[names].size
            has_lsd = is_subplot and not is_error
            row["lsd"] = lsd_of_one_figure / math.sqrt(size) if has_lsd else np.nan
            rows.append(row)
    columns = ["stratum", "effect", "df", "ss", "ms", "F", "p", "eta2", "partial_eta2", "lsd"]
    return pd.DataFrame(rows, columns=[*columns, "epsilon"])


def contrast_bases(texts: Sequence[str], methods: Sequence[str]) -> dict[str, Array]:
    """Orthonormal columns over the methods, for each contrast and for the remainder.

    That is what the contrasts together leave, so they need not be orthogonal.
    """
    vectors = {}
    for text in texts:
        these, those = read_contrast(text, methods)
        vectors[contrast_label(text, methods)] = np.array(
            [(x in these) / len(these) - (x in those) / len(those) for x in methods]
        )
    bases = {label: (x / np.linalg.norm(x))[:, None] for label, x in vectors.items()}
    return bases | {REMAINDER: scipy.linalg.null_space([np.ones(len(methods)), *vectors.values()])}


def sum_of_squares(y: Array, factors: Sequence[str], effect: Sequence[str], basis: Array) -> Array:
    """Of an effect's interaction with contrasts of methods. `y` is (..., *factors, method)."""
    axes = {name: j - len(factors) - 1 for j, name in enumerate(factors)}
    table = y.mean(axis=tuple(axes[x] for x in factors if x not in effect), keepdims=True)
    for name in effect:
        table = table - table.mean(axis=axes[name], keepdims=True)
    return np.square(table @ basis).sum(axis=(*axes.values(), -1)) * (y.size / table.size)


def _contrasts(
    y: Array, factors: dict[str, Any], bases: dict[str, Array], error: _SubplotError
) -> pd.DataFrame:
    rows, errors = [], {label: error.of(basis) for label, basis in bases.items() if basis.size}
    for order in range(len(factors) if len(bases) > 1 else 0):
        for effect in itertools.combinations(factors, order):
            df = _freedom([len(factors[name]) for name in effect])
            for label, basis in bases.items():
                if basis.size:
                    ss = float(sum_of_squares(y, list(factors), effect, basis))
                    labels = {"effect": " x ".join([*effect, "method"]), "contrast": label}
                    rows.append(labels | _test(ss, df * basis.shape[1], errors[label]))
    columns = ["effect", "contrast", "df", "ss", "ms", "F", "p", "error_df", "epsilon"]
    return pd.DataFrame(rows, columns=columns)


def _box_cox(figures: Array) -> pd.DataFrame:
    """The profile log likelihood. Dividing by the geometric mean takes care of the Jacobian."""
    rows = []
    if (figures > 0).all() and _centre(figures).any():
        scaled = figures / scipy.stats.gmean(figures, axis=None)
        with np.errstate(all="ignore"):
            for power in _POWERS.round(2):
                squares = np.square(_centre(scipy.special.boxcox(scaled, power))).mean()
                rows.append((power, -figures.size / 2 * np.log(squares)))
    finite = [row for row in rows if np.isfinite(row[1])]
    return pd.DataFrame(finite, columns=["power", "log_likelihood"])


def _likely_powers(box_cox: pd.DataFrame) -> tuple[float, float, float] | None:
    if box_cox.empty:
        return None
    powers, likelihood = box_cox["power"], box_cox["log_likelihood"]
    inside = powers[likelihood >= likelihood.max() - scipy.special.chdtri(1, 0.05) / 2]
    return float(powers[likelihood.idxmax()]), float(inside.min()), float(inside.max())


def _normality(residuals: Array) -> dict[str, float]:
    found = dict.fromkeys(["skewness", "skewness_p", "kurtosis", "kurtosis_p"], math.nan)
    if residuals.any():
        found |= {
            "skewness": scipy.stats.skew(residuals),
            "kurtosis": scipy.stats.kurtosis(residuals),
        }
        if len(residuals) >= 20:
            found["skewness_p"] = scipy.stats.skewtest(residuals).pvalue
            found["kurtosis_p"] = scipy.stats.kurtosistest(residuals).pvalue
    return {name: float(value) for name, value in found.items()}


def _letters(values: Array, lsds: Array) -> list[str]:
    """Two methods share a letter if and only if they differ by no more than their LSD."""
    order = np.argsort(values, kind="stable")
    alike = np.abs(values - values[:, None]) <= lsds + ROUNDING * np.abs(values).max()
    unlettered, letters, number = alike.copy(), [""] * len(values), 0
    for first, second in itertools.combinations_with_replacement(order.tolist(), 2):
        if not unlettered[first, second]:
            continue
        # Grow the pair into a group in which all are alike.
        fitting = alike[first] & alike[second]
        for k in order:
            if fitting[k]:
                fitting &= alike[k]
                letters[k] += chr(ord("a") + number % 26) + str(number // 26 or "")
        unlettered &= ~np.outer(fitting, fitting)
        number += 1
    return letters
