"""Eigenvalues, largest first, and eigenvectors as rows."""

from discrimlab.kernels import eigen, tridiagonal
from discrimlab.kernels.formulas import Array


def spectrum(matrix: Array) -> tuple[Array, Array]:
    """Of a positive semidefinite matrix."""
    return spectrum_of_roots(matrix.tape.compute(eigen.square_root, matrix, shape=matrix.shape))


def spectrum_of_roots(roots: Array) -> tuple[Array, Array]:
    """Of the sum of the rows' outer products. The rows are overwritten."""
    roots.tape.launch(tridiagonal.orthogonalize, roots)
    return roots.tape.compute(eigen.diagonalize, roots, shape=roots.shape[:1]), roots
