"""The checks of an ANOVA's assumptions: a normal plot of its residuals, and the Box-Cox curve."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discrimlab.pipeline.analysis.variance import Anova
from discrimlab.workflows.figures.style import FAINT, GREY, INK, WIDTH, Chart, drawn, save, styled
from discrimlab.workflows.layouts.variance import response

_MOST_POINTS = 400


def save_anova_checks(results: Sequence[Anova], folder: Path) -> None:
    with styled():
        for number, result in enumerate(results, 1):
            chart = anova_checks(result, number)
            save(drawn(chart), folder, chart.name)


def anova_checks(result: Anova, number: int) -> Chart:
    caption = f"Normal plot of the residuals of the {response(result)}."
    if result.likely_powers():
        caption += (
            " Right: the Box-Cox log likelihood of each power of the untransformed figures. The "
            "band is the 95% interval, and the dashed line is the power used."
        )
    name = f"anova-{number}-{result.statistic}-{result.measure}"
    return Chart(name, partial(_checks, result), caption)


def _checks(result: Anova) -> Figure:
    likely = result.likely_powers()
    figure = Figure((WIDTH if likely else WIDTH / 2, 2.4), layout="constrained")
    panels = figure.subplots(1, 2 if likely else 1, squeeze=False)[0]
    _normal_plot(panels[0], result)
    if likely:
        _box_cox_curve(panels[1], result, *likely[1:])
    return figure


def _normal_plot(axes: Axes, result: Anova) -> None:
    quantiles, ordered = scipy.stats.probplot(result.residuals, fit=False)
    # Evenly spaced in the normal quantile, so that thinning spares the tails.
    shown = np.arange(len(ordered))
    if len(ordered) > _MOST_POINTS:
        even = np.linspace(quantiles[0], quantiles[-1], _MOST_POINTS)
        shown = np.unique(np.searchsorted(quantiles, even))
    ends = quantiles[[0, -1]]
    axes.plot(ends, ends * result.residuals.std(), color=GREY, linewidth=0.7)
    axes.plot(quantiles[shown], ordered[shown], "o", color=INK, markersize=2.2, markeredgewidth=0)
    axes.set(xlabel="normal quantile", ylabel="residual")


def _box_cox_curve(axes: Axes, result: Anova, low: float, high: float) -> None:
    powers, likelihood = result.box_cox["power"], result.box_cox["log_likelihood"]
    half_step = np.diff(powers).min(initial=1) / 2
    axes.axvspan(low - half_step, high + half_step, color=FAINT, linewidth=0)
    axes.axvline(result.power, color=GREY, linewidth=0.7, linestyle="--")
    axes.plot(powers, likelihood - likelihood.max(), color=INK)
    axes.set(xlabel="power", ylabel="log likelihood, less its maximum")
