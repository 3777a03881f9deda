"""L2E binary regression: least squares on the fitted probabilities, from several starts."""

import math

from discrimlab.kernels.elementary import larger, logistic_pair
from discrimlab.kernels.irls import to_original_scale
from discrimlab.kernels.language import (
    Mask,
    Real,
    Table,
    View,
    fma,
    kernel,
    mask,
    matrix,
    real,
    some,
    vector,
    where,
)
from discrimlab.kernels.linalg import (
    CHUNK,
    add_gram,
    case_weight,
    clear,
    copy,
    design_score,
    dot,
    factorize,
    fill,
    inverse_form,
    quadratic_form,
    solve,
)
from discrimlab.kernels.rules import first_failure, seal
from discrimlab.kernels.status import DIVERGED, OK

# Lengths are root mean square changes in the scores.
_LAST_STEP = 1e-5
_SAME_MINIMUM = 1e-3
# A search that gains no more than this with a long step is on a plateau that reaches to infinity.
_FLAT = 1e-10
_MOST_PASSES = 300


@kernel
def _evaluate(
    Z: View, y: View, weights: View | None, b: View, descent: View, hessian: View
) -> Real:
    """The sum of squared residuals, with minus the gradient and the Hessian of half of it."""
    q = len(b)
    pulls, curvatures, sums = vector(CHUNK), vector(CHUNK), vector(q)
    fill(sums, 0.0)
    clear(hessian)
    total = real(0.0)
    for first in range(0, len(Z), CHUNK):
        count = min(CHUNK, len(Z) - first)
        for i in range(count):
            # Beyond 200 a case adds nothing, and its squares would be slow subnormal numbers.
            eta = design_score(b, Z[first + i])
            small, large = logistic_pair(larger(-abs(eta), -200.0))
            positive, weight = eta > 0.0, case_weight(weights, first + i)
            residual = where(positive, (y[first + i] - 1.0) + small, y[first + i] - small)
            variance, skew = small * large, where(positive, large - small, small - large)
            total = fma(weight * residual, residual, total)
            pulls[i] = weight * variance * residual
            curvatures[i] = weight * variance * fma(residual, skew, variance)
        for i in range(count):
            sums[0] += pulls[i]
            for j in range(1, q):
                sums[j] = fma(pulls[i], Z[first + i, j], sums[j])
        add_gram(Z, first, count, curvatures, True, hessian)
    copy(sums, descent)
    return total


@kernel
def _damped_step(
    hessian: View, descent: View, metric: View, damping: Real, active: Mask, step: View
) -> Mask:
    """Solve with hessian + damping x metric, and say where that damping had not to be raised."""
    q = len(step)
    damped, factor = matrix(q, q), matrix(q, q)
    sufficed = mask(True)
    for attempt in range(60):
        for j in range(q):
            for k in range(j + 1):
                damped[j, k] = fma(damping, metric[j, k], hessian[j, k])
        definite = factorize(damped, 0.0, factor)
        if attempt == 0:
            sufficed = definite
        if not some(active & ~definite):
            break
        damping = where(definite, damping, 4.0 * damping)
    solve(factor, descent, step)
    return sufficed


@kernel
def _search(
    Z: View, y: View, weights: View | None, metric: View, active: Mask, b: View
) -> tuple[Real, Mask]:
    """Descend from b. Returns the criterion, and where b has become a strict minimum."""
    q = len(b)
    trial, step, descent, new_descent = vector(q), vector(q), vector(q), vector(q)
    hessian, new_hessian, metric_factor = matrix(q, q), matrix(q, q), matrix(q, q)
    factorize(metric, 0.0, metric_factor)
    fill(step, 0.0)
    best, length, strict = real(math.inf), real(0.0), mask(False)
    reach = fma(0.25, math.sqrt(quadratic_form(metric, b)), 1.0)
    for passes in range(_MOST_PASSES):
        for j in range(q):
            trial[j] = where(active, b[j] + step[j], 0.0)
        criterion = _evaluate(Z, y, weights, trial, new_descent, new_hessian)
        better = active & (criterion <= fma(best, 1e-14, best))
        flat = better & (best - criterion < _FLAT) & (length > 0.1)
        for j in range(q):
            b[j] = where(better, trial[j], b[j])
            descent[j] = where(better, new_descent[j], descent[j])
            for k in range(j + 1):
                hessian[j, k] = where(better, new_hessian[j, k], hessian[j, k])
        best = where(better, criterion, best)
        if passes > 0:
            reach = where(better, larger(reach, 4.0 * length), 0.25 * length)
        # This damping keeps a step within reach, and vanishes with the gradient.
        damping = math.sqrt(inverse_form(metric_factor, descent)) / reach
        convex = _damped_step(hessian, descent, metric, damping, active, step)
        length = math.sqrt(quadratic_form(metric, step))
        arrived = active & convex & (length < _LAST_STEP) & (length < 0.01 * reach)
        for j in range(q):
            b[j] += where(arrived, step[j], 0.0)
        best -= where(arrived, dot(descent, step), 0.0)
        strict |= arrived
        active &= ~arrived & ~flat & (length > 0.0)
        if not some(active):
            break
    return best, strict


@kernel
def _insert(rule: View, criterion: Real, wanted: Mask, minima: View, criteria: View) -> None:
    """Put a minimum in its place in a list that is sorted by criterion and ends in NaN."""
    for place in range(len(criteria)):
        here = wanted & ~(criteria[place] <= criterion)
        criterion, criteria[place] = (
            where(here, criteria[place], criterion),
            where(here, criterion, criteria[place]),
        )
        for j in range(len(rule)):
            held = minima[place, j]
            rule[j], minima[place, j] = where(here, held, rule[j]), where(here, rule[j], held)


@kernel
def l2e(
    Z: View,
    y: View,
    weights: View | None,
    centre: View,
    metric: View,
    likeliest: View,
    earlier: View,
    starts: Table,
    limit: float,
    ends: View,
    minima: View,
    criteria: View,
    rule: View,
    status: View,
) -> None:
    """Search from each multiple of the likelihood fit. `ends` (starts, q) is workspace.

    The fit has diverged if a search that found no minimum within the limit got lowest. The limit
    is on the root mean square of the scores, which does not depend on the predictors' units.
    """
    q = len(rule)
    b, gap, found = vector(q), vector(q), vector(q)
    fill(criteria, math.nan)
    runaway = real(math.inf)
    for s in range(len(starts)):
        fill(minima[s], math.nan)
    for s in range(len(starts)):
        for j in range(q):
            b[j] = starts[s] * likeliest[j]
        criterion, finite = _search(Z, y, weights, metric, earlier[0] == OK, b)
        to_original_scale(b, centre, found)
        finite &= quadratic_form(metric, b) <= limit * limit
        runaway = where(~finite & (criterion < runaway), criterion, runaway)
        for j in range(q):
            ends[s, j] = where(finite, b[j], math.nan)
        for other in range(s):
            for j in range(q):
                gap[j] = b[j] - ends[other, j]
            finite &= ~(quadratic_form(metric, gap) < _SAME_MINIMUM * _SAME_MINIMUM)
        _insert(found, criterion, finite, minima, criteria)
    copy(minima[0], rule)
    seal(rule, first_failure(earlier[0], where(criteria[0] <= runaway, OK, DIVERGED)), status)
