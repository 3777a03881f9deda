"""A cell of the thesis grid, recorded from the kernels alone.

The pipeline records the same steps, but needs packages that a borrowed GPU machine may lack.
"""

import numpy as np

from discrimlab.kernels import draws, eigen, fisher, irls, moments, philox, rules, scores
from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.devices import Device
from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array, Tape
from discrimlab.kernels.pairs import doubled, paired, unpaired


def _fisher_fits(tape: Tape, means: Array, within: Array, status: Array) -> dict:
    p, q, zero = len(within), tape.size(len(within) + 1), tape.constant(0)
    ldf, bldf = ((tape.empty(q), tape.empty()) for _ in range(2))
    tape.launch(fisher.discriminant, means, within, zero, zero, status, *ldf)
    vectors = tape.compute(eigen.square_root, within, shape=within.shape)
    values = tape.compute(eigen.diagonalize, vectors, shape=[tape.size(p)])
    gap = tape.compute(eigen.rotate_into, vectors, means[1] - means[0], shape=values.shape)
    k = tape.compute(fisher.distance_matching_ridge, values, gap, 1)
    tape.launch(fisher.discriminant, means, within, k, zero, ldf[1], *bldf)
    return {"ldf": ldf, "bldf": bldf}


def _logistic_fits(tape: Tape, X: Array, y: Array, groups: list[Array]) -> dict:
    (n, p), q = X.shape, tape.size(X.shape[1] + 1)
    mean, total, metric, ranked = tape.empty(p), tape.empty(p, p), tape.empty(q, q), tape.empty()
    tape.launch(moments.total_moments, *groups[:3], mean, total)
    tape.launch(irls.design_metric, total, metric, groups[3], ranked)
    Z = tape.compute(irls.centred_design, X, mean, total, shape=(n, q))
    start = tape.compute(irls.discriminant_start, *groups[:2], total, shape=[q])
    given = (paired(Z), paired(y), None, None, *map(doubled, (metric, start, ranked)))
    start = unpaired(tape.compute(irls.approach, *given, shape=[q]))
    b = tape.empty(q)
    status = tape.compute(irls.newton, Z, y, None, None, metric, start, ranked, b)
    fits = {"llr": (tape.compute(irls.to_original_scale, b, mean, shape=[q]), status)}
    H = tape.compute(irls.information_at, Z, None, b, shape=(q, q))
    U = tape.compute(irls.information_roots, H, mean, tape.constant(np.ones(q), q), shape=(q, q))
    e = tape.compute(eigen.diagonalize, U, shape=[q])
    a = tape.compute(eigen.rotate_into, U, fits["llr"][0], shape=[q])
    for name, kept in {"rlr": e / (e + q / np.sum(a**2)), "pclr": np.arange(q) < p}.items():
        rule = tape.compute(eigen.rotate_back, U, a * kept, shape=[q])
        fits[name] = rule, tape.compute(rules.seal_rule, rule, status)
    return fits


class BareCell:
    """`means` has a row for y = 0 and one for y = 1, and `stream` is Philox's key and salt."""

    def __init__(
        self, n: int, means: Floats, cholesky: Floats, truth: Floats, stream: Floats
    ) -> None:
        self._tape = tape = Tape()
        p, self._replicate = tape.size(len(cholesky)), tape.empty()
        X = tape.compute(philox.fill_normal, stream, self._replicate, 0, shape=[n * p])
        X, y = X.reshape(n, p), tape.constant(np.arange(n) < n // 2)
        tape.launch(draws.correlate, X, 0, n // 2, means[1], cholesky)
        tape.launch(draws.correlate, X, n // 2, n, means[0], cholesky)
        groups = [tape.empty(2), tape.empty(2, p), tape.empty(p, p), tape.empty()]
        tape.launch(moments.group_moments, X, y, None, *groups)
        fits = _fisher_fits(tape, *groups[1:]) | _logistic_fits(tape, X, y, groups)
        self._outputs, true_rule = {}, tape.constant(truth, tape.size(p + 1))
        for name, (rule, status) in fits.items():
            laws = [tape.compute(scores.score_moments, rule, m, cholesky, shape=[2]) for m in means]
            wrong = tape.compute(scores.error_counts, rule.reshape(1, *rule.shape), X, y, None)
            measures = {
                "status": status,
                "actual_error": tape.compute(scores.normal_error, *laws, 0.5),
                "apparent_error": wrong / n,
                "squared_error": tape.compute(scores.squared_distance, rule, true_rule, 0),
            }
            self._outputs |= {(measure, name): value for measure, value in measures.items()}

    def run(self, device: Device, replicates: int) -> dict[tuple[str, str], Floats]:
        """Loading and copying the results back are part of the job."""
        exposed = [self._replicate, *self._outputs.values()]
        batch = device.load(self._tape, exposed, replicates, Tier.SPECIAL)
        pieces: dict = {column: [] for column in self._outputs}
        for first in range(0, replicates, batch.capacity):
            count = min(batch.capacity, replicates - first)
            batch.write(self._replicate, np.arange(first, first + count))
            batch.run(count)
            for column, output in self._outputs.items():
                pieces[column].append(batch.read(output, count)[:, 0])
        return {column: np.concatenate(values) for column, values in pieces.items()}
