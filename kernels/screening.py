"""Rank ridge penalties by cross-validated loss without fitting any fold exactly.

Choosing a penalty needs each loss only as exactly as it takes to tell the least from the rest. One
pass at the whole sample's fit gives every fold's share of the information. Taking that share out
leaves nearly the information of the fold's own fit, so a step towards that fit needs only a
gradient, which costs p multiplications for a case instead of p^2/2. Steps are repeated at the
penalties that may still have the least loss.

The cases are sorted by fold: Z is (folds, cases, q), and padding has no weight.
"""

import math

from discrimlab.kernels.elementary import expit, larger, smaller
from discrimlab.kernels.irls import evaluate
from discrimlab.kernels.language import (
    Mask,
    Real,
    Table,
    View,
    columns,
    fma,
    kernel,
    mask,
    matrix,
    real,
    single_kernel,
    some,
    sum_halves,
    vector,
    where,
)
from discrimlab.kernels.linalg import (
    CHUNK,
    add_rows,
    clear,
    copy,
    design_score,
    design_scores,
    dot,
    factorize,
    fill,
    quadratic_form,
    solve,
)
from discrimlab.kernels.penalties import DEVIANCE, case_loss
from discrimlab.kernels.status import OK

_MOST_SWEEPS = 6
_MOST_FIRST_STEPS = 15
_ROUNDING = 2e-6  # in one case's deviance
# Distances are mean squared changes in the scores, weighted by the cases' variances. A loss says
# nothing while the step from the anchor, or a fold's last step, is longer than these.
_LONGEST_ANCHOR_STEP, _LONGEST_FOLD_STEP = 0.01, 0.05
# Beyond this distance from the anchor, a fold's information is too different for its steps to work.
_OUT_OF_REACH = 2.0


@kernel
def _column_sums(Z: View, y: View, weights: View, j: int) -> tuple[Real, Real, Real]:
    """The weighted sums of 1, x and x^2, where x is column j, or the label in place of column 0."""
    count = total = squares = real(0.0)
    for i in range(len(Z)):
        x = Z[i, j] if j else y[i]
        count, total = count + weights[i], fma(weights[i], x, total)
        squares = fma(weights[i] * x, x, squares)
    return sum_halves(count), sum_halves(total), sum_halves(squares)


@kernel
def _standardise(Z: View, y: View, weights: View, units: View) -> Mask:
    """Fill each row of `units` with the variances without that fold, and the last with all folds.

    The first item of a row is 0, for the intercept. Returns where every fold leaves enough of the
    variance of the labels and of each predictor for float32.
    """
    folds, regular = len(Z), mask(True)
    for j in range(columns(Z)):
        count = total = squares = real(0.0)
        for k in range(folds):
            own = _column_sums(Z[k], y[k], weights[k], j)
            count, total, squares = count + own[0], total + own[1], squares + own[2]
        whole = fma(-total / count, total, squares) / count
        units[folds, j] = whole if j else real(0.0)
        for k in range(folds):
            own = _column_sums(Z[k], y[k], weights[k], j)
            rest, cases = total - own[1], count - own[0]
            variance = fma(-rest / cases, rest, squares - own[2]) / cases
            regular &= (variance > 0.01 * whole) & (variance > 1e-25)
            units[k, j] = variance if j else real(0.0)
    return regular


@kernel
def _factor(information: View, penalty: float, unit: View, factor: View) -> Mask:
    """Factor the penalised information, which is left on the diagonal of `information`."""
    for j in range(len(unit)):
        information[j, j] = fma(penalty, unit[j], information[j, j])
    return factorize(information, 0.0, factor)


@kernel
def _step(factor: View, gradient: View, penalty: float, unit: View, b: View, after: View) -> Real:
    """One step from b, given the likelihood's gradient there. Returns twice its expected gain."""
    step = vector(len(b))
    for j in range(len(b)):
        gradient[j] = fma(-penalty * unit[j], b[j], gradient[j])
    solve(factor, gradient, step)
    for j in range(len(b)):
        after[j] = b[j] + step[j]
    return dot(gradient, step)


@kernel
def _gradient(
    Z: View, y: View, weights: View, skipped: int, size: int, b: View, sums: View
) -> None:
    """Of the log-likelihood of all rows but the `size` from `skipped` on."""
    residuals = vector(CHUNK)
    fill(sums, 0.0)
    for part in range(2):
        start, stop = (skipped + size, len(Z)) if part else (0, skipped)
        for first in range(start, stop, CHUNK):
            count = min(CHUNK, stop - first)
            design_scores(b, Z, first, count, residuals)
            for i in range(count):
                residuals[i] = weights[first + i] * (y[first + i] - expit(residuals[i]))
            add_rows(Z, first, count, residuals, sums)
    for j in range(len(b)):
        sums[j] = sum_halves(sums[j])


@kernel
def _held_out(
    Z: View, y: View, weights: View, before: View, after: View, criterion: int, base: View
) -> tuple[Real, Real, Real]:
    """The loss after a step, and the sum of the cases' changes in it and of their squares.

    Each case's loss is measured from its `base`, which is set where it is NaN. In float32 the whole
    loss of many cases would drown the differences between penalties.
    """
    loss = change = squares = real(0.0)
    for i in range(len(Z)):
        new = weights[i] * case_loss(design_score(after, Z[i]), y[i], criterion)
        gap = fma(-weights[i], case_loss(design_score(before, Z[i]), y[i], criterion), new)
        base[i] = where(base[i] == base[i], base[i], new)
        loss, change, squares = loss + (new - base[i]), change + gap, fma(gap, gap, squares)
    return sum_halves(loss), sum_halves(change), sum_halves(squares)


@kernel
def _first_anchor(
    Z: View, y: View, weights: View, penalty: float, unit: View, active: Mask, b: View
) -> None:
    """Plain Newton steps from zero, until they are short."""
    q = len(b)
    gradient, after, information, factor = vector(q), vector(q), matrix(q, q), matrix(q, q)
    fill(b, 0.0)
    for _ in range(_MOST_FIRST_STEPS):
        if not some(active):
            break
        evaluate(Z, y, weights, b, gradient, information)
        _factor(information, penalty, unit, factor)
        gain = _step(factor, gradient, penalty, unit, b, after)
        for j in range(q):
            b[j] = where(active, after[j], b[j])
        active &= gain > _LONGEST_ANCHOR_STEP * information[0, 0]


@kernel
def _forecast(
    information: View, unit: View, last: float, penalty: float, fit: View, forecast: View
) -> None:
    """The fit at the next penalty, from the fit and the penalised information at the last."""
    q = len(unit)
    gradient, factor = vector(q), matrix(q, q)
    for j in range(q):
        information[j, j] = fma(-last, unit[j], information[j, j])
        gradient[j] = last * unit[j] * fit[j]
    _factor(information, penalty, unit, factor)
    _step(factor, gradient, penalty, unit, fit, forecast)


@kernel
def _contest(losses: View, doubts: View, distances: View, tie: Real) -> tuple[Real, Mask, Mask]:
    """A loss that the least is surely below, where further steps may yet change which is least,
    and where one of the rivals is out of reach. Rivals that differ by under `tie` are tied.
    """
    ceiling, rivals = real(math.inf), real(0.0)
    inexact = hopeless = mask(False)
    for g in range(len(losses)):
        ceiling = smaller(ceiling, losses[g] + doubts[g])
    for g in range(len(losses)):
        rival = ~(losses[g] - doubts[g] > ceiling)
        rivals += where(rival, 1.0, 0.0)
        inexact |= rival & ~(doubts[g] < tie)
        hopeless |= rival & ~(distances[g] < _OUT_OF_REACH)
    return ceiling, inexact & (rivals > 1.0), hopeless


@single_kernel
def screen_penalties(
    Z: View,
    y: View,
    weights: View,
    rows: View,
    labels: View,
    counts: View,
    grid: Table,
    criterion: int,
    earlier: View,
    units: View,
    gradients: View,
    informations: View,
    leftovers: View,
    base: View,
    fits: View,
    distances: View,
    path: View,
    losses: View,
    doubts: View,
    undecided: View,
) -> None:
    """Find `losses` whose least is at the right penalty, or else set `undecided` to 1.

    `rows`, `labels` and `counts` are Z, y and the weights without their axis of folds. `path` gets
    nearly the whole sample's fit at each penalty, and `doubts` how far each loss may be out, which
    is taken to be as far as its last step moved it. The arguments between are workspace, with a
    row for each fold.

    At each penalty the folds are evaluated at an anchor, which is near the whole sample's fit. In
    the first sweep a fold starts from a Newton step away from the anchor, plus what that step has
    missed at the last two penalties, which `leftovers` keeps. Later sweeps go on from `fits`.
    """
    folds, size, q = len(Z), len(Z[0]), columns(Z)
    anchor, total, gradient = vector(q), vector(q), vector(q)
    first, start, after = vector(q), vector(q), vector(q)
    whole, information, factor = matrix(q, q), matrix(q, q), matrix(q, q)
    fitted = earlier[0] == OK
    active = fitted & _standardise(Z, y, weights, units)
    unsure = fitted & ~active
    for k in range(folds):
        fill(base[k], math.nan)
    cases = _column_sums(rows, labels, counts, 0)[0]
    rounding = math.sqrt(cases) * (_ROUNDING if criterion == DEVIANCE else _ROUNDING / 8)
    ceiling = real(math.inf)
    for sweep in range(_MOST_SWEEPS):
        for g in range(len(grid)):
            wanted = active & ~(losses[g] - doubts[g] > ceiling) if sweep else active
            if not some(wanted):
                continue
            if sweep:
                copy(path[g], anchor)
            elif g == 0:
                _first_anchor(rows, labels, counts, grid[0], units[folds], active, anchor)
            else:
                _forecast(whole, units[folds], grid[g - 1], grid[g], path[g - 1], anchor)
            fill(total, 0.0)
            clear(whole)
            for k in range(folds):
                evaluate(Z[k], y[k], weights[k], anchor, gradients[k], informations[k])
                for j in range(q):
                    total[j] += gradients[k, j]
                    for m in range(j + 1):
                        whole[j, m] += informations[k, j, m]
            loss = change = squares = distance = real(0.0)
            sound = mask(True)
            for k in range(folds):
                for j in range(q):
                    gradient[j] = total[j] - gradients[k, j]
                    for m in range(j + 1):
                        information[j, m] = whole[j, m] - informations[k, j, m]
                sound &= _factor(information, grid[g], units[k], factor)
                copy(fits[g, k], start)
                last, earlier_one = leftovers[k, 0], leftovers[k, 1]
                if not sweep:
                    _step(factor, gradient, grid[g], units[k], anchor, first)
                    for j in range(q):
                        trend = last[j] - earlier_one[j] if g > 2 else real(0.0)
                        start[j] = first[j] + last[j] + trend if g > 1 else first[j]
                _gradient(rows, labels, counts, k * size, size, start, gradient)
                gain = _step(factor, gradient, grid[g], units[k], start, after)
                sound &= gain < _LONGEST_FOLD_STEP * information[0, 0]
                held = _held_out(Z[k], y[k], weights[k], start, after, criterion, base[k])
                loss, change, squares = loss + held[0], change + held[1], squares + held[2]
                for j in range(q):
                    fits[g, k, j] = where(wanted, after[j], fits[g, k, j])
                    last[j], earlier_one[j] = after[j] - first[j], last[j]
                    after[j] -= anchor[j]
                distance = larger(distance, quadratic_form(information, after) / information[0, 0])
            sound &= _factor(whole, grid[g], units[folds], factor)
            gain = _step(factor, total, grid[g], units[folds], anchor, after)
            sound &= gain < _LONGEST_ANCHOR_STEP * whole[0, 0]
            doubt = (abs(change) + math.sqrt(squares)) * fma(4.0, distance, 1.0)
            doubt = where(sound, doubt, math.inf)
            distances[g] = where(wanted, distance, distances[g])
            losses[g], doubts[g] = where(wanted, loss, losses[g]), where(wanted, doubt, doubts[g])
            for j in range(q):
                path[g, j] = where(wanted, after[j], path[g, j])
        ceiling, is_open, hopeless = _contest(losses, doubts, distances, rounding)
        unsure |= active & is_open & hopeless
        active &= is_open & ~hopeless
    undecided[0] = where(unsure | active, 1.0, 0.0)
