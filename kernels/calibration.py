"""The logistic regression of the label on a score, over a whole population.

The score is a mixture of parts with given `means` and `weights`. Without `variances` the parts are
single cases. With them they are normal, and the logistic distribution is taken as the mixture of
normals in `link` (a row of weights and a row of variances), which puts every mean in closed form.
"""

import math

from discrimlab.kernels.elementary import (
    exp,
    larger,
    log,
    logistic_pair,
    normal_cdf,
    scaled_normal_tail,
    smaller,
)
from discrimlab.kernels.language import (
    Real,
    Table,
    View,
    fma,
    kernel,
    mask,
    real,
    some,
    vector,
    where,
)
from discrimlab.kernels.linalg import case_weight, fill

_DENSITY_AT_0 = 1 / math.sqrt(2 * math.pi)
_LAST_STEP = 1e-6
_MOST_PASSES = 100


@kernel
def _add_case(weight: Real, x: Real, a: Real, c: Real, sums: View) -> None:
    """Add to the mean of log(1 + exp(a + c x)) and to its derivatives by a, c, aa, ac and cc."""
    eta = fma(c, x, a)
    small, large = logistic_pair(eta)
    mass, density = weight * where(eta < 0.0, small, large), weight * small * large
    sums[0] = fma(weight, larger(eta, 0.0) - log(large), sums[0])
    sums[1], sums[2] = sums[1] + mass, fma(mass, x, sums[2])
    sums[3], sums[4] = sums[3] + density, fma(density, x, sums[4])
    sums[5] = fma(density * x, x, sums[5])


@kernel
def _add_normal(
    weight: Real, mean: Real, variance: Real, link: Table, a: Real, c: Real, sums: View
) -> None:
    """As `_add_case`, for a normal x."""
    centre, pull = fma(c, mean, a), c * variance
    for k in range(len(link[0])):
        whole = fma(c, pull, link[1, k])
        scale = 1.0 / math.sqrt(whole)
        z, share = centre * scale, weight * link[0, k]
        mass, density = share * normal_cdf(z), share * scale * _DENSITY_AT_0 * exp(-0.5 * z * z)
        x = fma(-z * scale, pull, mean)
        sums[0] = fma(centre, mass, fma(whole, density, sums[0]))
        sums[1], sums[2] = sums[1] + mass, fma(mass, mean, fma(density, pull, sums[2]))
        sums[3], sums[4] = sums[3] + density, fma(density, x, sums[4])
        sums[5] = fma(density, fma(x, x, variance * link[1, k] * scale * scale), sums[5])


@kernel
def logistic_means(means: View, variances: View, weights: View, link: Table, out: View) -> None:
    """The weighted sums of the means of log(1 + exp(score)), of expit(score) and of its slope."""
    sums = vector(6)
    fill(sums, 0.0)
    for i in range(len(means)):
        _add_normal(weights[i], means[i], variances[i], link, real(0.0), real(1.0), sums)
    out[0], out[1], out[2] = sums[0], sums[1], sums[3]


@kernel
def _moments(means: View, variances: View | None, weights: View | None) -> tuple[Real, Real, Real]:
    """The total weight, and the score's mean and variance. A constant score gets exactly 0."""
    total = first = second = real(0.0)
    for i in range(len(means)):
        weight, x = case_weight(weights, i), means[i] - means[0]
        total, first = total + weight, fma(weight, x, first)
        second = fma(weight * x, x, second)
        if variances is not None:
            second = fma(weight, variances[i], second)
    first /= total
    return total, means[0] + first, fma(-first, first, second / total)


@kernel
def calibrate(
    means: View,
    variances: View | None,
    weights: View | None,
    link: Table | None,
    labels: View,
    free_slope: int,
    line: View,
) -> None:
    """The intercept and slope, by Newton's method with step halving; NaN where there are none.

    `labels` holds the means of y and of y times the score. Unless it is free, the slope is 1.
    """
    total, centre, variance = _moments(means, variances, weights)
    share, covariance = labels[0], fma(-labels[0], centre, labels[1])
    spread, sums = math.sqrt(variance), vector(6)
    # The start is a step to the discriminant's slope from the best constant, halved like any other.
    gap = covariance / (share * (1.0 - share))
    a, c = log(share / (1.0 - share)), real(0.0 if free_slope else 1.0)
    step_c = gap / larger(fma(-gap, covariance, variance), 0.05 * variance)
    step_c = step_c if free_slope else real(0.0)
    step_a = step_c * gap * (share - 0.5)
    best = -fma(share, a, log(1.0 - share)) if free_slope else real(math.inf)
    active = (share > 0.0) & (share < 1.0) & ((spread > 0.0) if free_slope else (spread >= 0.0))
    found = mask(False)
    for _ in range(_MOST_PASSES):
        if not some(active):
            break
        trial_a, trial_c = a + step_a, c + step_c
        fill(sums, 0.0)
        for i in range(len(means)):
            weight, x = case_weight(weights, i), means[i] - centre
            if variances is None:
                _add_case(weight, x, trial_a, trial_c, sums)
            else:
                _add_normal(weight, x, variances[i], link, trial_a, trial_c, sums)
        loss = fma(-trial_a, share, fma(-trial_c, covariance, sums[0] / total))
        better = active & (loss <= fma(1e-12, fma(abs(trial_c), spread, 1.0), best))
        by_a, by_c = fma(share, total, -sums[1]), fma(covariance, total, -sums[2])
        pivot = sums[5] - sums[4] * sums[4] / sums[3]
        move_c = (by_c - by_a * sums[4] / sums[3]) / pivot if free_slope else real(0.0)
        move_a = fma(-move_c, sums[4], by_a) / sums[3]
        # Where the curvature has all but vanished, a whole step would take many halvings to undo.
        size = fma(abs(move_c), spread, abs(move_a))
        reach = fma(abs(trial_c), spread, 5.0)
        length = reach / larger(size, reach)
        done = better & (size < _LAST_STEP * reach)
        a = where(better, trial_a + where(done, move_a, 0.0), a)
        c = where(better, trial_c + where(done, move_c, 0.0), c)
        step_a = where(better, length * move_a, 0.5 * step_a)
        step_c = where(better, length * move_c, 0.5 * step_c)
        best = where(better, loss, best)
        # A score that separates the labels has no best slope.
        separated = better & ((loss < 1e-9) | ~(pivot > 1e-12 * total * variance))
        # Nor can an intercept be found where all but rounding is predicted with certainty.
        certain = done & ~(sums[3] > 1e-12 * total)
        separated = separated if free_slope else certain
        found |= done & ~separated
        active &= ~(done | separated)
    line[0], line[1] = where(found, fma(-c, centre, a), math.nan), where(found, c, math.nan)


@kernel
def _log_mean_expit(mean: Real, variance: Real, link: Table) -> tuple[Real, Real]:
    """The log of the mean of expit(x) for a normal x, and its derivative by the mean of x.

    The mixture in `link` has the wrong tail. So far out, the problem is reflected to one nearer 0:
    the mean of expit(x) is exp(mean + variance/2) times that of expit(-x - variance).
    """
    reflected = mean < -0.5 * variance
    centre = where(reflected, -mean - variance, mean)
    below = smaller(centre, 0.0)
    top = -0.5 * below * below / (variance + link[1, len(link[0]) - 1])  # of the widest normal
    mass = density = real(0.0)
    for k in range(len(link[0])):
        scale = 1.0 / math.sqrt(variance + link[1, k])
        z = centre * scale
        height = link[0, k] * exp(fma(-0.5 * z, z, -top))
        tail = height * scaled_normal_tail(abs(z))
        mass += where(z < 0.0, tail, link[0, k] - tail)
        density = fma(height, scale * _DENSITY_AT_0, density)
    value = top + log(mass) + where(reflected, fma(0.5, variance, mean), 0.0)
    return value, where(reflected, 1.0 - density / mass, density / mass)


@kernel
def _log_share_misjudged(
    means: View, variances: View, weights: View, link: Table, group: int, intercept: Real
) -> tuple[Real, Real]:
    """The log of the probability that a group's cases are given for the other, and its slope."""
    parts, sign = len(means) // 2, 1.0 - 2.0 * group
    top, total, slope = real(-math.inf), real(0.0), real(0.0)
    for i in range(group * parts, (group + 1) * parts):
        value, rise = _log_mean_expit(sign * (means[i] + intercept), variances[i], link)
        highest = larger(top, value)
        earlier, share = exp(larger(top - highest, -750.0)), weights[i] * exp(value - highest)
        total, slope, top = fma(total, earlier, share), fma(slope, earlier, share * rise), highest
    return top + log(total), slope / total


@kernel
def calibrate_groups(means: View, variances: View, weights: View, link: Table, line: View) -> None:
    """As `calibrate` with a slope of 1, where the first half of the parts is the group y = 0.

    It balances the logs of the probabilities that each group is given for the other. Those keep
    their digits however far apart the groups are, which the mean probability of y = 1 does not.
    """
    intercept = -0.5 * (means[0] + means[len(means) - 1])
    low, high, reach = real(-math.inf), real(math.inf), real(4.0)
    active, found = intercept == intercept, mask(False)
    for _ in range(_MOST_PASSES):
        if not some(active):
            break
        excess = slope = real(0.0)
        for group in range(2):
            value, rise = _log_share_misjudged(means, variances, weights, link, group, intercept)
            excess, slope = fma(1.0 - 2.0 * group, value, excess), slope + rise
        low, high = where(excess < 0.0, intercept, low), where(excess > 0.0, intercept, high)
        step = larger(smaller(-excess / slope, reach), -reach)
        trial, reach = intercept + step, larger(reach, 4.0 * abs(step))
        done = active & (abs(step) < _LAST_STEP * fma(1e-6, abs(intercept), 1.0))
        inside = done | ((trial > low) & (trial < high))
        intercept = where(active, where(inside, trial, 0.5 * (low + high)), intercept)
        found |= done & (slope > 1e-9)
        active &= ~done
    line[0], line[1] = where(found, intercept, math.nan), 1.0
