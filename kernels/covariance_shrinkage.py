"""Shrink each group's covariance towards a multiple of the identity, as scikit-learn does."""

from discrimlab.kernels.elementary import larger, smaller
from discrimlab.kernels.language import Real, View, fma, kernel, matrix, real, vector, where
from discrimlab.kernels.linalg import case_weight, clear
from discrimlab.kernels.moments import CONSTANT_BUT_FOR_ROUNDING, within_scatter

LEDOIT_WOLF, OAS = range(2)


@kernel
def _fourth_moment(X: View, weights: View, mean: View, precision: View) -> Real:
    total = real(0.0)
    for i in range(len(X)):
        length = real(0.0)
        for j in range(len(mean)):
            residual = X[i, j] - mean[j]
            length = fma(residual * precision[j], residual, length)
        total = fma(weights[i] * length, length, total)
    return total


@kernel
def shrunken_covariance(
    X: View,
    y: View,
    weights: View | None,
    counts: View,
    means: View,
    total: View,
    rule: int,
    members: View,
    pooled: View,
    shrinkage: View,
) -> None:
    """The groups' shrunken covariances, and their shrinkages, averaged by group size.

    `members` (n) is workspace. Ledoit and Wolf's rule works on each group's standardised cases.
    A predictor that is constant in a group is standardised there by its `total` variance.
    """
    p = len(pooled)
    own, precision = matrix(p, p), vector(p)
    clear(pooled)
    shrinkage[0] = 0.0
    for group in range(2):
        size, share = counts[group], counts[group] / (counts[0] + counts[1])
        for i in range(len(X)):
            members[i] = where(y[i] == group, case_weight(weights, i) / size, 0.0)
        within_scatter(X, y, members, means, own)
        trace = squares = real(0.0)
        for j in range(p):
            gap = means[1, j] - means[0, j]
            rounding = CONSTANT_BUT_FOR_ROUNDING * means[group, j] * means[group, j]
            varies = own[j, j] > larger(1e-18 * gap * gap, rounding)
            for k in range(p):
                row, column = max(j, k), min(j, k)
                own[row, column] = where(varies, own[row, column], 0.0)
            variance = where(varies, own[j, j], total[j, j])
            inverse = where(variance > 0.0, 1.0 / variance, 0.0)
            precision[j] = inverse if rule == LEDOIT_WOLF else real(1.0)
            trace = fma(own[j, j], precision[j], trace)
            for k in range(j + 1):
                term = own[j, k] * precision[j] * own[j, k] * precision[k]
                squares += term if k == j else term + term
        spread = squares - trace * trace / p
        if rule == LEDOIT_WOLF:
            amount = (_fourth_moment(X, members, means[group], precision) - squares) / (
                size * spread
            )
        else:
            amount = fma(trace, trace, squares) / ((size + 1.0) * spread)
        amount = where(spread > 0.0, smaller(larger(amount, 0.0), 1.0), 1.0)
        for j in range(p):
            for k in range(j + 1):
                pooled[j, k] = fma(share * (1.0 - amount), own[j, k], pooled[j, k])
            target = where(precision[j] > 0.0, trace / (p * precision[j]), trace / p)
            pooled[j, j] = fma(share * amount, target, pooled[j, j])
        shrinkage[0] = fma(share, amount, shrinkage[0])
