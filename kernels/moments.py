"""Group sizes, means and covariances of a training set. Weights count cases; None means 1."""

import math

from discrimlab.kernels.language import (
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
from discrimlab.kernels.linalg import CHUNK, add_gram, case_weight, clear, fill
from discrimlab.kernels.status import OK, ONE_CLASS, OVERFLOW

# Spread this far below the gap between the groups is only the rounding error of their means.
_ROUNDING_NOISE = 1e-18
# A variance below this share of the squared mean leaves the values equal to 13 digits.
CONSTANT_BUT_FOR_ROUNDING = 1e-26


@kernel
def _group_means(X: View, y: View, weights: View | None, counts: View, means: View) -> None:
    # Measured from the first case, a constant column sums to exactly 0 and an offset costs nothing.
    p = len(X[0])
    sums, origin, placed = matrix(2, p), vector(p), mask(False)
    for i in range(len(X)):
        for j in range(p):
            origin[j] = where(placed, origin[j], X[i, j])
        placed |= case_weight(weights, i) > 0.0
        if not some(~placed):
            break
    fill(sums[0], 0.0)
    fill(sums[1], 0.0)
    n0 = n1 = real(0.0)
    for i in range(len(X)):
        weight = case_weight(weights, i)
        in1 = weight * y[i]
        in0 = weight - in1
        n0, n1 = n0 + in0, n1 + in1
        for j in range(p):
            x = X[i, j] - origin[j]
            sums[0, j], sums[1, j] = fma(in0, x, sums[0, j]), fma(in1, x, sums[1, j])
    counts[0], counts[1] = n0, n1
    for group in range(2):
        for j in range(p):
            means[group, j] = fma(sums[group, j], 1.0 / counts[group], origin[j])


@kernel
def within_scatter(X: View, y: View, weights: View | None, means: View, total: View) -> None:
    """The sums of squares and products about each case's group mean."""
    p = len(total)
    residuals, chunk_weights = matrix(CHUNK, p), vector(CHUNK)
    clear(total)
    for first in range(0, len(X), CHUNK):
        count = min(CHUNK, len(X) - first)
        for i in range(count):
            in1 = y[first + i] > 0.5
            chunk_weights[i] = case_weight(weights, first + i)
            for j in range(p):
                residuals[i, j] = X[first + i, j] - where(in1, means[1, j], means[0, j])
        add_gram(residuals, 0, count, None if weights is None else chunk_weights, False, total)


@kernel
def _forget_rounding(means: View, within: View) -> None:
    """Make a predictor exactly constant, within groups or in all, where only rounding varies."""
    for j in range(len(within)):
        noise = CONSTANT_BUT_FOR_ROUNDING * means[0, j] * means[0, j]
        flat = within[j, j] < noise
        if some(flat):
            gap = means[1, j] - means[0, j]
            means[1, j] = where(flat & (gap * gap < noise), means[0, j], means[1, j])
            for k in range(len(within)):
                row, column = max(j, k), min(j, k)
                within[row, column] = where(flat, 0.0, within[row, column])


@kernel
def group_moments(
    X: View, y: View, weights: View | None, counts: View, means: View, within: View, status: View
) -> None:
    """Counts and means by label, and the pooled covariance with divisor n."""
    p = len(within)
    _group_means(X, y, weights, counts, means)
    within_scatter(X, y, weights, means, within)
    scale = 1.0 / (counts[0] + counts[1])
    finite = mask(True)
    for j in range(p):
        for k in range(j + 1):
            within[j, k] *= scale
        gap = means[1, j] - means[0, j]
        finite &= fma(gap, gap, within[j, j]) < math.inf
        within[j, j] = where(within[j, j] > _ROUNDING_NOISE * gap * gap, within[j, j], 0.0)
    _forget_rounding(means, within)
    both = (counts[0] > 0.0) & (counts[1] > 0.0)
    status[0] = where(both, where(finite, OK, OVERFLOW), ONE_CLASS)


@kernel
def total_moments(counts: View, means: View, within: View, mean: View, total: View) -> None:
    """The mean and covariance (divisor n) of all cases together."""
    share = counts[1] / (counts[0] + counts[1])
    for j in range(len(mean)):
        gap = means[1, j] - means[0, j]
        mean[j] = fma(share, gap, means[0, j])
        gap *= share * (1.0 - share)
        for k in range(j + 1):
            total[j, k] = fma(gap, means[1, k] - means[0, k], within[j, k])
