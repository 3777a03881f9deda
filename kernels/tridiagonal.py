"""A head start for Jacobi's rotations on large matrices, for a third of their arithmetic.

The rows of a square root R are mixed as the QR algorithm mixes those of RR' (Golub and Van Loan,
section 8.3). Any orthogonal mix leaves R'R as it is, so this need not converge: Jacobi's rotations
still decide the result, and its accuracy.
"""

import math

from discrimlab.kernels.eigen import turn
from discrimlab.kernels.language import (
    Mask,
    Real,
    View,
    fma,
    kernel,
    matrix,
    real,
    some,
    vector,
    where,
)
from discrimlab.kernels.linalg import CHUNK, add_gram, clear, fill

_LARGEST_FOR_JACOBI_ALONE = 6
_NEGLIGIBLE = 1e-15
_MOST_SWEEPS = 6  # for each eigenvalue


@kernel
def _in_range(square: Real) -> Mask:
    return (square > 1e-290) & (square < 1e290)


@kernel
def _reflect(G: View, rows: View, column: int) -> Real:
    """Clear a column of G below its subdiagonal, by a reflection, and return what is left."""
    size, first = len(G), column + 1
    v, w, mixed = vector(size), vector(size), vector(size)
    square = real(0.0)
    for i in range(first, size):
        v[i], w[i] = G[i, column], 0.0
        square = fma(v[i], v[i], square)
    usable = _in_range(square)
    norm = where(v[first] < 0.0, -math.sqrt(square), math.sqrt(square))
    v[first] += norm
    for i in range(first, size):
        v[i] = where(usable, v[i], 0.0)
    scale = where(usable, 1.0 / (norm * v[first]), 0.0)
    fill(mixed, 0.0)
    for i in range(first, size):
        pull, total = scale * v[i], G[i, i] * v[i]
        for k in range(first, i):
            total, w[k] = fma(G[i, k], v[k], total), fma(G[i, k], pull, w[k])
        w[i] = scale * total
        for k in range(size):
            mixed[k] = fma(pull, rows[i, k], mixed[k])
    overlap = real(0.0)
    for i in range(first, size):
        overlap = fma(w[i], v[i], overlap)
    for i in range(first, size):
        w[i] = fma(-0.5 * scale * overlap, v[i], w[i])
        along, across = -v[i], -w[i]
        for k in range(first, i + 1):
            G[i, k] = fma(along, w[k], fma(across, v[k], G[i, k]))
        for k in range(size):
            rows[i, k] = fma(along, mixed[k], rows[i, k])
    return -norm


@kernel
def _sweep(diagonal: View, beside: View, rows: View, last: int, active: Mask) -> None:
    """One implicit QR step with Wilkinson's shift, on the rows up to `last`."""
    half, corner = 0.5 * (diagonal[last - 1] - diagonal[last]), beside[last - 1] * beside[last - 1]
    root = math.sqrt(fma(half, half, corner))
    x = diagonal[0] - diagonal[last] + corner / (half + where(half < 0.0, -root, root))
    bulge = beside[0]
    for k in range(last):
        square = fma(x, x, bulge * bulge)
        turning, scale = active & _in_range(square), 1.0 / math.sqrt(square)
        cosine, sine = where(turning, x * scale, 1.0), where(turning, bulge * scale, 0.0)
        if k > 0:
            beside[k - 1] = where(turning, square * scale, x)
        tilt = fma(sine, diagonal[k + 1] - diagonal[k], 2.0 * cosine * beside[k])
        moved = where(turning, sine * tilt, 0.0)
        diagonal[k], diagonal[k + 1] = diagonal[k] + moved, diagonal[k + 1] - moved
        x = beside[k] = where(turning, fma(cosine, tilt, -beside[k]), beside[k])
        if k + 1 < last:
            bulge, beside[k + 1] = sine * beside[k + 1], cosine * beside[k + 1]
        turn(rows[k], rows[k + 1], cosine, sine)


@kernel
def orthogonalize(rows: View) -> None:
    """Mix the rows of a square matrix until they are nearly orthogonal, unless it is small.

    The size is tested here, so that a study with more predictors needs no further kernel.
    """
    size = len(rows)
    if size <= _LARGEST_FOR_JACOBI_ALONE:
        return
    G, transposed = matrix(size, size), matrix(CHUNK, size)
    diagonal, beside = vector(size), vector(size)
    clear(G)
    for first in range(0, size, CHUNK):
        count = min(CHUNK, size - first)
        for i in range(size):
            for k in range(count):
                transposed[k, i] = rows[i, first + k]
        add_gram(transposed, 0, count, None, False, G)
    for j in range(size):
        diagonal[j] = G[j, j]
        beside[j] = _reflect(G, rows, j) if j + 2 < size else G[size - 1, j]
    for last in range(size - 1, 0, -1):
        for _ in range(_MOST_SWEEPS):
            active = abs(beside[last - 1]) > _NEGLIGIBLE * abs(diagonal[last - 1] + diagonal[last])
            if not some(active):
                break
            _sweep(diagonal, beside, rows, last, active)
