"""Firth's logistic regression, which maximises the log-likelihood plus log det(Z'VZ)/2."""

import math

from discrimlab.kernels.elementary import expit, larger, log, logistic_pair, smaller
from discrimlab.kernels.irls import evaluate
from discrimlab.kernels.language import (
    Mask,
    Real,
    View,
    by_precision,
    fma,
    kernel,
    mask,
    matrix,
    other_half,
    real,
    single_kernel,
    some,
    sum_halves,
    vector,
    where,
)
from discrimlab.kernels.linalg import (
    CHUNK,
    case_weight,
    copy,
    design_score,
    dot,
    factorize,
    fill,
    forward,
    inverse_forms,
    multiply,
    solve,
)
from discrimlab.kernels.rules import first_failure, seal
from discrimlab.kernels.status import NOT_CONVERGED, OK, PENDING

_LONGEST_MOVE = 5.0
_LAST_MOVE = by_precision(1e-7, 5e-5)
_NOISE_IN_LOSS = by_precision(1e-12, 1e-5)
# The penalty's curvature is taken into account only once no score moves further than this.
_SETTLED_MOVE = 1.0
_MOST_PASSES = by_precision(1000, 30)
# See `_may_have_other_modes`. In trials, 99% of the fits that were at a lower mode were above this.
_SUSPICIOUS = 80.0
# A round of the search leaves out this many cases, one more at a time, and tries these multiples.
_LEFT_OUT = 6
_MULTIPLES = (3.0, 10.0, 0.4)
_STARTS = 2 * _LEFT_OUT + len(_MULTIPLES)
_MOST_ROUNDS = 4
LEVERAGE, SCORE = range(2)
"""The rows of `cases`, which describes each case at the last point that was tried."""


@kernel
def whiten(Z: View, metric: View, white: View) -> None:
    """A design with orthonormal columns. Collinearity then adds no noise to log det(Z'VZ)."""
    q = len(metric)
    factor, scales = matrix(q, q), vector(q)
    factorize(metric, 0.0, factor)
    for j in range(q):
        scales[j] = math.sqrt(factor[j, j])
    for i in range(len(Z)):
        forward(factor, Z[i], white[i])
        for j in range(q):
            white[i, j] *= scales[j]


@kernel
def unwhiten(white_b: View, metric: View, b: View) -> None:
    q = len(metric)
    factor = matrix(q, q)
    factorize(metric, 0.0, factor)
    for j in range(q - 1, -1, -1):
        total = white_b[j] * math.sqrt(factor[j, j])
        for k in range(j + 1, q):
            total = fma(-factor[k, j], b[k], total)
        b[j] = total


@kernel
def _penalty_gradient(
    Z: View, weights: View | None, b: View, factor: View, cases: View, gradient: View
) -> None:
    q = len(b)
    forms, sums = vector(CHUNK), vector(q)
    fill(sums, 0.0)
    for first in range(0, len(Z), CHUNK):
        count = min(CHUNK, len(Z) - first)
        inverse_forms(factor, Z, first, count, forms)
        for i in range(count):
            eta = design_score(b, Z[first + i])
            small, large = logistic_pair(eta)
            hat = case_weight(weights, first + i) * small * large * forms[i]
            cases[LEVERAGE, first + i], cases[SCORE, first + i] = hat, eta
            forms[i] = hat * (0.5 - where(eta > 0.0, large, small))
        for i in range(count):
            for j in range(q):
                sums[j] = fma(forms[i], Z[first + i, j], sums[j])
    for j in range(q):
        gradient[j] = sum_halves(sums[j])


@kernel
def _largest_move(Z: View, weights: View | None, scores: View, step: View) -> Real:
    """The change in a score counts for less the further out the score is, so that it can double."""
    move = real(0.0)
    for i in range(len(Z)):
        present = case_weight(weights, i) > 0.0
        change = abs(design_score(step, Z[i])) / larger(abs(scores[i]) * (1 / _LONGEST_MOVE), 1.0)
        move = larger(move, where(present, change, 0.0))
    return larger(move, other_half(move))


@kernel
def _learn_curvature(curvature: View, step: View, change: View, wanted: Mask) -> None:
    """A symmetric rank-one update, after which the curvature maps `step` to `change`."""
    q = len(step)
    miss = vector(q)
    multiply(curvature, step, miss)
    for j in range(q):
        miss[j] = change[j] - miss[j]
    overlap = dot(miss, step)
    wanted &= overlap * overlap > 1e-4 * dot(miss, miss) * dot(step, step)
    for j in range(q):
        scaled = miss[j] / overlap
        for k in range(j + 1):
            curvature[j, k] = where(wanted, fma(scaled, miss[k], curvature[j, k]), curvature[j, k])


@kernel
def _quasi_newton_step(
    information: View, curvature: View, factor: View, active: Mask, gradient: View
) -> None:
    """Overwrite the gradient with the step. A curvature that is of no use is forgotten."""
    q = len(gradient)
    plain, combined = vector(q), matrix(q, q)
    solve(factor, gradient, plain)
    for j in range(q):
        for k in range(j + 1):
            combined[j, k] = information[j, k] + curvature[j, k]
    usable = factorize(combined, 0.0, factor)
    solve(factor, gradient, gradient)
    for j in range(q):
        gradient[j] = where(usable, gradient[j], plain[j])
        for k in range(j + 1):
            curvature[j, k] = where(usable | ~active, curvature[j, k], 0.0)


@kernel
def _climb(
    Z: View, y: View, weights: View | None, earlier: View, b: View, curvature: View, cases: View
) -> tuple[Real, Real]:
    """Go on from b and from what is known of the penalty's curvature.

    Returns the status, and the criterion with its sign changed.
    """
    q = len(b)
    trial, step, proposal = vector(q), vector(q), vector(q)
    pull, last_pull, change = vector(q), vector(q), vector(q)
    information, factor = matrix(q, q), matrix(q, q)
    copy(b, trial)
    fill(step, 0.0)
    fill(last_pull, 0.0)
    best = move = real(math.inf)
    outcome = first_failure(earlier[0], PENDING)
    for _ in range(_MOST_PASSES):
        active = outcome == PENDING
        if not some(active):
            break
        for j in range(q):  # a finished lane stays at its last point, and so keeps its leverages
            trial[j] = where(active, b[j] + step[j], trial[j])
        loss = evaluate(Z, y, weights, trial, proposal, information)[0]
        definite = factorize(information, 0.0, factor)
        for j in range(q):
            loss = fma(0.5, log(factor[j, j]), loss)
        better = active & definite & (loss <= fma(_NOISE_IN_LOSS, abs(best) + 1.0, best))
        _penalty_gradient(Z, weights, trial, factor, cases, pull)
        for j in range(q):
            proposal[j] += pull[j]
            change[j] = last_pull[j] - pull[j]
        _learn_curvature(curvature, step, change, active & definite & (move < _SETTLED_MOVE))
        _quasi_newton_step(information, curvature, factor, active, proposal)
        proposed = _largest_move(Z, weights, cases[SCORE], proposal)
        length = smaller(real(1.0), _LONGEST_MOVE / proposed)
        converged = better & (proposed < _LAST_MOVE)
        for j in range(q):
            b[j] = where(better, trial[j] + where(converged, proposal[j], 0.0), b[j])
            step[j] = where(better, length * proposal[j], 0.5 * step[j])
            last_pull[j] = where(better, pull[j], last_pull[j])
        best, move = where(better, loss, best), where(better, length * proposed, 0.5 * move)
        hopeless = active & ~better & (best == math.inf)  # the start itself has no criterion
        outcome = where(converged, OK, where(hopeless, NOT_CONVERGED, outcome))
    return where(outcome == PENDING, NOT_CONVERGED, outcome), best


@single_kernel
def approach(
    Z: View, y: View, weights: View | None, earlier: View, cases: View, curvature: View, b: View
) -> None:
    """Climb from zero on a whitened design, as far as float32 can. `cases` is workspace."""
    fill(b, 0.0)
    for j in range(len(b)):
        fill(curvature[j], 0.0)
    _climb(Z, y, weights, earlier, b, curvature, cases)


@kernel
def _may_have_other_modes(Z: View, weights: View, cases: View) -> Mask:
    """Whether some case both lies far from the others and has a score that they leave open.

    The penalty rewards keeping the score of such a case near 0, and the likelihood rewards letting
    it go, so each choice can make a mode. The test is on the product of the case's squared
    Mahalanobis distance per coefficient and the variance of its score given the other cases.
    """
    n, q, largest = len(Z), len(Z[0]), real(0.0)
    for i in range(n):
        small, large = logistic_pair(cases[SCORE, i])
        hat, length = cases[LEVERAGE, i], dot(Z[i], Z[i])
        room = weights[i] * small * large * (1.0 - hat) * (n - length) * q
        largest = larger(largest, hat * length * (n - q) - _SUSPICIOUS * room)
    return largest > 0.0


@kernel
def _leave_out_highest(leverage: View, kept: View) -> None:
    highest = real(0.0)
    for i in range(len(kept)):
        highest = larger(highest, leverage[i])
    for i in range(len(kept)):
        kept[i] = where(leverage[i] == highest, 0.0, kept[i])


@kernel
def firth(
    Z: View,
    y: View,
    weights: View | None,
    earlier: View,
    curvature: View,
    work: View,
    b: View,
    leverage: View,
    status: View,
) -> None:
    """Finish what `approach` began, and where there may be other modes, look for a higher one.

    A round of the search leaves out the case of highest leverage, fits the rest, climbs from there
    with all cases, and does so again for further cases. It ends with climbs from multiples of the
    best fit. Rounds go on while they find a higher mode.

    `leverage` gets the diagonal of the hat matrix at the fit. `work` (3, 2, n) is workspace.
    """
    q, all_cases, kept, of_all, of_kept = len(b), work[0, 0], work[0, 1], work[1], work[2]
    trial, without, wanted = vector(q), vector(q), vector(1)
    for i in range(len(Z)):
        all_cases[i], leverage[i] = case_weight(weights, i), 0.0
    copy(b, trial)
    wanted[0] = first_outcome = earlier[0]
    least, searching, gained = real(math.inf), mask(False), mask(False)
    # One loop makes every climb, the first (-1) too, so that `_climb` is compiled in only once.
    for number in range(-1, _MOST_ROUNDS * _STARTS):
        start = number % _STARTS
        leaves_out = start < 2 * _LEFT_OUT and start % 2 == 0
        if start == 0:
            searching, gained = searching & gained, mask(False)
            if not some(searching):
                break
            copy(b, without)
            copy(all_cases, kept)
            copy(leverage, of_kept[LEVERAGE])
        if leaves_out:
            _leave_out_highest(of_kept[LEVERAGE], kept)
        if number >= 0:
            wanted[0] = where(searching, OK, NOT_CONVERGED)
            multiple = start - 2 * _LEFT_OUT
            for j in range(q):
                trial[j] = without[j] if multiple < 0 else _MULTIPLES[multiple] * b[j]
                fill(curvature[j], 0.0)
        used, cases = kept if leaves_out else all_cases, of_kept if leaves_out else of_all
        outcome, loss = _climb(Z, y, used, wanted, trial, curvature, cases)
        if leaves_out:
            copy(trial, without)
            continue
        higher = (outcome == OK) & (loss < least - 1e-6)
        least, gained = where(higher, loss, least), gained | higher
        for j in range(q):
            b[j] = where(higher, trial[j], b[j])
        for i in range(len(Z)):
            leverage[i] = where(higher, cases[LEVERAGE, i], leverage[i])
        if number < 0:
            first_outcome, searching = outcome, higher & _may_have_other_modes(Z, all_cases, cases)
    seal(b, first_outcome, status)


@kernel
def refit_intercept(Z: View, y: View, weights: View | None, b: View, refitted: View) -> None:
    """Keep the slopes, and make the mean fitted probability the share of events."""
    copy(b, refitted)
    active = b[0] == b[0]
    for _ in range(200):
        if not some(active):
            break
        gap = slope = real(0.0)
        for i in range(len(Z)):
            fitted, weight = expit(design_score(refitted, Z[i])), case_weight(weights, i)
            gap, slope = fma(weight, y[i] - fitted, gap), fma(weight * fitted, 1.0 - fitted, slope)
        step = smaller(larger(gap / slope, -1.0), 1.0)  # a step up to 1 always lowers the loss
        refitted[0] = where(active, refitted[0] + step, refitted[0])
        active &= abs(step) > 1e-6


@kernel
def augment(rows: View, augmented: View) -> None:
    """The rows, and then a copy of them, with a last column that is 1 for the copies."""
    n, q = len(rows), len(rows[0])
    for i in range(2 * n):
        for j in range(q):
            augmented[i, j] = rows[i if i < n else i - n, j]
        augmented[i, q] = 0.0 if i < n else 1.0
