"""Logistic regression by Newton's method with step halving.

The kernels work on a design Z whose predictors are centred, so that an offset in the data costs no
accuracy. `to_original_scale` converts the result.
"""

import math

from discrimlab.kernels.eigen import square_root
from discrimlab.kernels.elementary import larger, log, logistic_pair, polynomial, smaller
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
    add_gram,
    add_rows,
    case_weight,
    clear,
    copy,
    design_scores,
    dot,
    factorize,
    fill,
    inverse_form,
    multiply,
    quadratic_form,
    solve,
)
from discrimlab.kernels.rules import first_failure, seal
from discrimlab.kernels.status import NOT_CONVERGED, OK, PENDING, SEPARATED, SINGULAR, UNDECIDED

# The last step moves the scores by less than this (root mean square), which leaves an error of
# about its square. Such a step also proves that the maximum exists: with residuals r and weights
# v, the positive numbers r - v (change in margin) weight the signed cases to a sum of zero.
# In float32 the aim is a start from which the first float64 step is the last.
_LAST_STEP = by_precision(3e-5, 3e-3)
_MOST_PASSES = by_precision(150, 10)
_NOISE_IN_LOSS = by_precision(1e-10, 1e-4)
# From here on, a lane's step is checked for being a direction of quasi-complete separation.
_SUSPICIOUS_PASSES = 10
_LOG_2 = math.log(2.0)  # not in a kernel, where a GPU would compute it in its own way


@kernel
def centred_design(X: View, mean: View, total: View, Z: View) -> None:
    """A predictor that has no variance becomes exactly 0, whatever rounding it holds."""
    for i in range(len(X)):
        Z[i, 0] = 1.0
        for j in range(len(mean)):
            Z[i, j + 1] = X[i, j] - mean[j]
    for j in range(len(mean)):
        if some(total[j, j] == 0.0):
            for i in range(len(X)):
                Z[i, j + 1] = where(total[j, j] == 0.0, 0.0, Z[i, j + 1])


@kernel
def design_metric(total: View, metric: View, earlier: View, status: View) -> None:
    """Z'Z/n from the predictors' covariance, and whether Z has full rank."""
    p = len(total)
    metric[0, 0] = 1.0
    for j in range(p):
        metric[j + 1, 0] = 0.0
        for k in range(j + 1):
            metric[j + 1, k + 1] = total[j, k]
    full_rank = factorize(total, 0.0, matrix(p, p))
    status[0] = first_failure(earlier[0], where(full_rank, OK, SINGULAR))


@kernel
def discriminant_start(counts: View, means: View, total: View, start: View) -> None:
    """Fisher's rule on the centred design. It is capped where the groups have no spread."""
    p = len(total)
    factor, gap, slopes = matrix(p, p), vector(p), vector(p)
    for j in range(p):
        gap[j] = means[1, j] - means[0, j]
    factorize(total, 0.0, factor)
    solve(factor, gap, slopes)
    share = counts[1] / (counts[0] + counts[1])
    distance = dot(gap, slopes)
    scale = 1.0 / larger(1.0 - share * (1.0 - share) * distance, 1e-3)
    start[0] = fma(share - 0.5, scale * distance, log(counts[1] / counts[0]))
    for j in range(p):
        start[j + 1] = scale * slopes[j]


@kernel
def evaluate(
    Z: View, y: View, weights: View | None, b: View, gradient: View, information: View
) -> tuple[Real, Mask]:
    """The negative log-likelihood at b, and whether b puts every case strictly on its own side."""
    q = len(b)
    variances, residuals, sums = vector(CHUNK), vector(CHUNK), vector(q)
    fill(sums, 0.0)
    clear(information)
    loss, separating = real(0.0), mask(True)
    for first in range(0, len(Z), CHUNK):
        count = min(CHUNK, len(Z) - first)
        design_scores(b, Z, first, count, residuals)
        likelihood = real(1.0)  # every factor is at least 1/2, so one chunk cannot underflow
        for i in range(count):
            eta, label, weight = residuals[i], y[first + i], case_weight(weights, first + i)
            small, large = logistic_pair(eta)
            positive = eta > 0.0
            misfit = label - where(positive, 1.0, 0.0)
            residuals[i] = weight * (misfit + where(positive, small, -small))
            variances[i] = weight * small * large
            loss = fma(-eta, weight * misfit, loss)
            separating &= (eta * (label - 0.5) > 0.0) | (weight == 0.0)
            if weights is None:
                likelihood *= large
            else:  # folds have only weights of 0 and 1, which need no logarithm of their own
                likelihood *= where(weight == 1.0, large, 1.0)
                other = ~((weight == 1.0) | (weight == 0.0))
                if some(other):
                    loss = where(other, fma(-weight, log(large), loss), loss)
        loss -= log(likelihood)
        add_rows(Z, first, count, residuals, sums)
        add_gram(Z, first, count, variances, True, information)
    for j in range(q):
        gradient[j] = sum_halves(sums[j])
        for k in range(j + 1):
            information[j, k] = sum_halves(information[j, k])
    return sum_halves(loss), separating & other_half(separating)


@kernel
def _recedes(Z: View, y: View, weights: View | None, direction: View) -> Mask:
    """Whether moving this way helps some cases and harms none, so that no maximum exists."""
    lowest = highest = real(0.0)
    for i in range(len(Z)):
        gain = dot(direction, Z[i]) * case_weight(weights, i)
        harm = where(y[i] == 1.0, gain, where(y[i] == 0.0, -gain, -abs(gain)))
        lowest, highest = smaller(lowest, harm), larger(highest, harm)
    return (highest > 0.0) & (lowest >= -1e-10 * highest)


@kernel
def _stretch(proposal: View, information: View, last_step: View, last_information: View) -> Real:
    """How far to follow Newton's step, if the curvature goes on changing as it did over the last.

    Near separation the curvature decays exponentially and plain steps fall short every time.
    """
    pushed = vector(len(proposal))
    multiply(information, proposal, pushed)
    along = dot(pushed, last_step) / quadratic_form(information, last_step)
    ratio = quadratic_form(last_information, proposal) / dot(pushed, proposal)
    decay = along * log(ratio)
    decay = where(decay == decay, smaller(larger(decay, -1.0), 1.0), 0.0)
    return polynomial(decay, (1 / 4, 1 / 3, 1 / 2, 1.0))  # the series of -log(1 - decay)/decay


@kernel
def climb(
    Z: View,
    y: View,
    weights: View | None,
    penalty: View | None,
    metric: View,
    start: View,
    earlier: View,
    b: View,
    last_information: View,
) -> Real:
    """Leave the best point found in b, and the last penalised information. Returns the status."""
    q = len(b)
    accepted, trial, step, proposal = vector(q), vector(q), vector(q), vector(q)
    information, factor = matrix(q, q), matrix(q, q)
    # The start counts as a step from zero, so that a poor one is halved like any other.
    fill(accepted, 0.0)
    copy(start, step)
    cases = real(len(Z) if weights is None else 0)
    if weights is not None:
        for i in range(len(Z)):
            cases += weights[i]
    best = sum_halves(cases) * _LOG_2
    outcome = first_failure(earlier[0], PENDING)
    stalled = UNDECIDED if penalty is None else NOT_CONVERGED
    for passes in range(_MOST_PASSES):
        active = outcome == PENDING
        if not some(active):
            break
        for j in range(q):
            trial[j] = where(active, accepted[j] + step[j], 0.0)
        loss, separating = evaluate(Z, y, weights, trial, proposal, information)
        if penalty is not None:
            separating = mask(False)
            for j in range(q):
                pull = penalty[j] * trial[j]
                loss = fma(0.5 * pull, trial[j], loss)
                proposal[j] -= pull
                information[j, j] += penalty[j]
        definite = factorize(information, 0.0, factor)
        solve(factor, proposal, proposal)
        better = active & (loss <= fma(best, _NOISE_IN_LOSS, best))
        advance = better & definite
        converged = advance & (quadratic_form(metric, proposal) < _LAST_STEP * _LAST_STEP)
        best = where(better, loss, best)
        length = _stretch(proposal, information, step, last_information) if passes else real(1.0)
        for j in range(q):
            accepted[j] = where(better, trial[j] + where(converged, proposal[j], 0.0), accepted[j])
            step[j] = where(better, length * proposal[j], 0.5 * step[j])
            for k in range(j + 1):
                last_information[j, k] = where(active, information[j, k], last_information[j, k])
        if penalty is None and passes >= _SUSPICIOUS_PASSES:
            separating |= advance & ~converged & _recedes(Z, y, weights, step)
        outcome = where(converged, OK, where(better & ~definite, stalled, outcome))
        outcome = where(active & separating, SEPARATED, outcome)
    copy(accepted, b)
    return where(outcome == PENDING, stalled, outcome)


@kernel
def newton(
    Z: View,
    y: View,
    weights: View | None,
    penalty: View | None,
    metric: View,
    start: View,
    earlier: View,
    b: View,
    status: View,
) -> None:
    """Maximise the log-likelihood, less sum(penalty b^2)/2. Labels may be fractions.

    `metric` is Z'Z/n. With a penalty the maximum always exists, so separation is not looked for.
    """
    information = matrix(len(b), len(b))
    seal(b, climb(Z, y, weights, penalty, metric, start, earlier, b, information), status)


@single_kernel
def approach(
    Z: View,
    y: View,
    weights: View | None,
    penalty: View | None,
    metric: View,
    start: View,
    earlier: View,
    b: View,
) -> None:
    """A start for `newton`, from its own steps on two cases at a time. It decides no status."""
    climb(Z, y, weights, penalty, metric, start, earlier, b, matrix(len(b), len(b)))


@kernel
def information_at(Z: View, weights: View | None, b: View, information: View) -> None:
    """Z'VZ at b."""
    variances = vector(CHUNK)
    clear(information)
    for first in range(0, len(Z), CHUNK):
        count = min(CHUNK, len(Z) - first)
        design_scores(b, Z, first, count, variances)
        for i in range(count):
            small, large = logistic_pair(variances[i])
            variances[i] = case_weight(weights, first + i) * small * large
        add_gram(Z, first, count, variances, True, information)


@kernel
def to_original_scale(b: View, mean: View, rule: View) -> None:
    intercept = b[0]
    for j in range(len(mean)):
        rule[j + 1] = b[j + 1]
        intercept = fma(-b[j + 1], mean[j], intercept)
    rule[0] = intercept


@kernel
def information_roots(information: View, shift: View, scales: View, roots: View) -> None:
    """A square root of the information for the design whose columns are (Z + shift)/scales.

    With one row fewer than the information, it is that of the slopes, the intercept profiled out.
    The root is shifted, not the matrix, whose small eigenvalues would drown in rounding.
    """
    q = len(information)
    full, skipped = matrix(q, q), q - len(roots)
    square_root(information, full)
    for j in range(1, q):
        full[0, j] = fma(full[0, 0], shift[j - 1], full[0, j])
    for k in range(skipped, q):
        scale = 1.0 / scales[k]
        for j in range(skipped, q):
            roots[j - skipped, k - skipped] = full[j, k] * scale


@kernel
def standard_errors(information: View, mean: View, errors: View) -> None:
    """Of the intercept and slopes on the original scale, from the centred information."""
    q = len(errors)
    factor, contrast = matrix(q, q), vector(q)
    factorize(information, 0.0, factor)
    for j in range(q):
        for k in range(1, q):
            contrast[k] = -mean[k - 1] if j == 0 else real(1.0 if k == j else 0.0)
        contrast[0] = 1.0 if j == 0 else 0.0
        errors[j] = math.sqrt(inverse_form(factor, contrast))
