"""Small symmetric systems. Only the lower triangle of a symmetric matrix is read or written."""

from discrimlab.kernels.language import (
    Mask,
    Real,
    View,
    by_precision,
    fma,
    kernel,
    mask,
    matrix,
    real,
    tile_size,
    vector,
)

# A column is dependent when the ones before it explain all but this share of its variance.
SINGULAR_PIVOT = by_precision(1e-12, 1e-6)
# Rows are taken this many at a time, so that several sweeps over them stay in the nearest cache.
CHUNK = 32
_SHORT_ROW = 7


@kernel
def case_weight(weights: View | None, i: int) -> Real:
    if weights is None:
        return real(1.0)
    return weights[i]


@kernel
def fill(x: View, value: Real) -> None:
    for j in range(len(x)):
        x[j] = value


@kernel
def copy(source: View, target: View) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@kernel
def clear(A: View) -> None:
    for j in range(len(A)):
        for k in range(j + 1):
            A[j, k] = 0.0


@kernel
def dot(x: View, y: View) -> Real:
    total = x[0] * y[0]
    for j in range(1, len(x)):
        total = fma(x[j], y[j], total)
    return total


@kernel
def design_score(b: View, z: View) -> Real:
    """b'z for a row z of a design, which starts with 1."""
    total = b[0]
    for j in range(1, len(b)):
        total = fma(b[j], z[j], total)
    return total


@kernel
def design_scores(b: View, Z: View, first: int, count: int, scores: View) -> None:
    """`design_score` of `count` rows. Long rows go four at a time, so that their sums overlap."""
    blocked = count - count % 4 if len(b) > _SHORT_ROW else 0
    for i in range(0, blocked, 4):
        s0 = s1 = s2 = s3 = b[0]
        z0, z1, z2, z3 = Z[first + i], Z[first + i + 1], Z[first + i + 2], Z[first + i + 3]
        for j in range(1, len(b)):
            s0, s1 = fma(b[j], z0[j], s0), fma(b[j], z1[j], s1)
            s2, s3 = fma(b[j], z2[j], s2), fma(b[j], z3[j], s3)
        scores[i], scores[i + 1], scores[i + 2], scores[i + 3] = s0, s1, s2, s3
    for i in range(blocked, count):
        scores[i] = design_score(b, Z[first + i])


@kernel
def add_rows(Z: View, first: int, count: int, weights: View, sums: View) -> None:
    """Add `count` weighted rows of a design to `sums`, in their order.

    Long rows go four at a time, so that each sum is loaded and stored less often.
    """
    blocked = count - count % 4 if len(sums) > _SHORT_ROW else 0
    for i in range(0, blocked, 4):
        w0, w1, w2, w3 = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        z0, z1, z2, z3 = Z[first + i], Z[first + i + 1], Z[first + i + 2], Z[first + i + 3]
        for j in range(len(sums)):
            sums[j] = fma(w3, z3[j], fma(w2, z2[j], fma(w1, z1[j], fma(w0, z0[j], sums[j]))))
    for i in range(blocked, count):
        sums[0] += weights[i]
        for j in range(1, len(sums)):
            sums[j] = fma(weights[i], Z[first + i, j], sums[j])


@kernel
def multiply(A: View, x: View, product: View) -> None:
    for j in range(len(x)):
        total = real(0.0)
        for k in range(len(x)):
            total = fma(A[max(j, k), min(j, k)], x[k], total)
        product[j] = total


@kernel
def quadratic_form(A: View, x: View) -> Real:
    total = real(0.0)
    for j in range(len(x)):
        row = real(0.0)
        for k in range(j):
            row = fma(x[k], A[j, k], row)
        total = fma(fma(x[j], A[j, j], row + row), x[j], total)
    return total


@kernel
def add_gram(rows: View, first: int, count: int, weights: View | None, ones: bool, G: View) -> None:
    """Add weights[i] x x' to G for the `count` rows x from `first` on, at most CHUNK of them.

    `ones` promises that the first column is 1, which spares multiplications. Every entry is summed
    in row order, so neither that nor the tiling changes its bits.
    """
    size, tile = len(G), tile_size(G)
    last = size - 1
    ones = ones and size == tile
    sums, scaled = matrix(tile, tile), matrix(CHUNK, tile)
    for top in range(0, size, tile):
        for a in range(tile):
            for b in range(a + 1):
                sums[a, b] = G[min(top + a, last), min(top + b, last)]
        for i in range(count):
            x, weight = rows[first + i], case_weight(weights, i)
            for a in range(tile):
                weighted = weight if ones and a == 0 else weight * x[min(top + a, last)]
                if top > 0:
                    scaled[i, a] = weighted
                for b in range(tile):
                    if ones and b == 0:
                        sums[a, b] += weighted
                    elif b <= a:
                        sums[a, b] = fma(weighted, x[min(top + b, last)], sums[a, b])
        for a in range(tile):
            for b in range(a + 1):
                if top + a < size:
                    G[top + a, top + b] = sums[a, b]
        for left in range(0, top, tile):
            _add_gram_tile(rows, first, count, scaled, G, top, left)


@kernel
def _add_gram_tile(
    rows: View, first: int, count: int, scaled: View, G: View, top: int, left: int
) -> None:
    last, tile = len(G) - 1, tile_size(G)
    sums = matrix(tile, tile)
    for a in range(tile):
        for b in range(tile):
            sums[a, b] = G[min(top + a, last), left + b]
    for i in range(count):
        x = rows[first + i]
        for a in range(tile):
            for b in range(tile):
                sums[a, b] = fma(scaled[i, a], x[left + b], sums[a, b])
    for a in range(tile):
        for b in range(tile):
            if top + a <= last:
                G[top + a, left + b] = sums[a, b]


@kernel
def factorize(A: View, shift: Real, L: View) -> Mask:
    """Factor A + shift I as L D L', and say where it is positive definite.

    L gets the unit triangle below its diagonal and 1/D on it. Above it is workspace.
    """
    definite = mask(True)
    for j in range(len(A)):
        pivot = diagonal = A[j, j] + shift
        for k in range(j):
            entry = A[j, k]
            for m in range(k):
                entry = fma(-L[m, j], L[k, m], entry)
            L[k, j] = entry
            L[j, k] = entry * L[k, k]
            pivot = fma(-entry, L[j, k], pivot)
        definite &= (pivot > SINGULAR_PIVOT * diagonal) & (pivot > 0.0)
        L[j, j] = 1.0 / pivot
    return definite


@kernel
def forward(L: View, right: View, x: View) -> None:
    """Solve with the unit triangle of `factorize`. x may be `right`."""
    for j in range(len(L)):
        total = right[j]
        for k in range(j):
            total = fma(-L[j, k], x[k], total)
        x[j] = total


@kernel
def solve(L: View, right: View, x: View) -> None:
    """Solve the system that `factorize` factored. x may be `right`."""
    size = len(L)
    forward(L, right, x)
    for j in range(size - 1, -1, -1):
        total = x[j] * L[j, j]
        for k in range(size - 1, j, -1):
            total = fma(-L[k, j], x[k], total)
        x[j] = total


@kernel
def inverse_form(L: View, x: View) -> Real:
    """x' A^-1 x for the matrix A that `factorize` factored."""
    reduced = vector(len(L))
    forward(L, x, reduced)
    total = real(0.0)
    for j in range(len(L)):
        total = fma(reduced[j] * L[j, j], reduced[j], total)
    return total


@kernel
def inverse_forms(L: View, rows: View, first: int, count: int, forms: View) -> None:
    """`inverse_form` of many rows, four at a time so that each entry of L is loaded less often."""
    size, last = len(L), first + count - 1
    reduced, totals, entries = matrix(size, 4), vector(4), vector(4)
    for top in range(first, first + count, 4):
        fill(totals, 0.0)
        for j in range(size):
            for r in range(4):
                entries[r] = rows[min(top + r, last), j]
            for k in range(j):
                for r in range(4):
                    entries[r] = fma(-L[j, k], reduced[k, r], entries[r])
            for r in range(4):
                reduced[j, r] = entries[r]
                totals[r] = fma(entries[r] * L[j, j], entries[r], totals[r])
        for r in range(4):
            forms[min(top + r, last) - first] = totals[r]
