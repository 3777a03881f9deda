"""The building blocks, against SciPy, NumPy and published known answers."""

import numpy as np
import pytest
from scipy import special, stats

from discrimlab.kernels import formulas, resampling, tridiagonal
from discrimlab.kernels.engine.cpu import cpu_device
from discrimlab.kernels.formulas import Tape
from discrimlab.kernels.language import from_bits, kernel, to_bits
from discrimlab.kernels.philox import philox
from discrimlab.pipeline.folds import stratified_folds
from discrimlab.pipeline.methods.spectra import spectrum
from discrimlab.pipeline.sample import Randomness, Sample


def evaluate(record, *arrays):
    """Record a function of buffers, and run it on arrays that have replicates first."""
    tape, count = Tape(), len(arrays[0])
    inputs = [tape.empty(*array.shape[1:]) for array in arrays]
    outputs = record(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    batch = cpu_device().load(tape, [*inputs, *outputs], count)
    assert batch.capacity >= count
    for buffer, array in zip(inputs, arrays):
        batch.write(buffer, array)
    batch.run(count)
    results = [batch.read(output, count) for output in outputs]
    return results if len(results) > 1 else results[0]


def ulps(values, exact):
    return np.max(np.abs(values - exact) / np.spacing(np.abs(exact).astype(float)))


def test_exp_and_log_are_within_a_few_ulp():
    x = np.random.default_rng(1).uniform(-1, 1, (64, 500)) * np.geomspace(1e-3, 700, 500)
    assert ulps(evaluate(np.exp, x), np.exp(x)) <= 2
    assert ulps(evaluate(np.log, np.exp(x)), np.log(np.exp(x))) <= 3
    np.testing.assert_array_equal(
        evaluate(np.log, np.array([[0, -1, np.inf, np.nan, 1]])),
        [[-np.inf, np.nan, np.inf, np.nan, 0]],
    )


def test_normal_cdf_is_within_a_few_ulp_far_into_the_tail():
    # SciPy's ndtr rounds x/sqrt(2) and x^2, and loses hundreds of ulp. On this grid x^2 is exact.
    x = np.arange(37 * 256).reshape(37, -1) / 256
    tail = np.exp(-(x**2) / 2) * special.erfcx(x / np.sqrt(2)) / 2
    assert ulps(evaluate(formulas.normal_cdf, -x), tail) <= 10
    assert ulps(evaluate(formulas.normal_cdf, x), special.ndtr(x)) <= 4


def test_expit_matches_scipy():
    x = np.linspace(-36, 36, 8000).reshape(8, -1)
    np.testing.assert_allclose(evaluate(formulas.expit, x), special.expit(x), rtol=4e-15)


@kernel
def _philox_of(words, out):
    a, b, c, d = to_bits(words[0]), to_bits(words[1]), to_bits(words[2]), to_bits(words[3])
    a, b, c, d = philox(a, b, c, d, to_bits(words[4]), to_bits(words[5]))
    out[0], out[1], out[2], out[3] = from_bits(a), from_bits(b), from_bits(c), from_bits(d)


def test_philox_gives_the_known_answers_of_random123():
    digits_of_pi = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0]
    given = np.array([[0] * 6, [0xFFFFFFFF] * 6, digits_of_pi], np.uint64).view(float)
    words = evaluate(lambda x: x.tape.compute(_philox_of, x, shape=[4]), given)
    assert (words.view(np.uint64) & 0xFFFFFFFF).tolist() == [
        [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ]


def draw(kind, size, replicates=2000, address="a", purpose="x", first=0):
    numbers = np.arange(first, first + replicates, dtype=float)[:, None]
    return evaluate(lambda r: getattr(Randomness(address, r), kind)(purpose, size), numbers)


def test_normal_draws_are_normal_and_independent():
    z = draw("normal", 501)
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-3
    assert stats.binomtest(int((abs(z) > 3.5).sum()), z.size, 2 * special.ndtr(-3.5)).pvalue > 1e-3
    for power in (1, 2):
        w = stats.zscore(z**power, axis=None)
        pairs = [w[:, lag:] * w[:, :-lag] for lag in range(1, 6)] + [w[1:] * w[:-1]]
        assert max(abs(pair.mean()) for pair in pairs) < 4 / np.sqrt(z.size)


def test_uniform_draws_are_uniform():
    assert stats.kstest(draw("uniform", 101).ravel(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_a_draw_depends_on_its_address_alone(kind):
    some = draw(kind, 11, 20)
    np.testing.assert_array_equal(draw(kind, 5, 3, first=13), some[13:16, :5])
    assert not np.isin(draw(kind, 11, 20, purpose="y"), some).any()
    assert not np.isin(draw(kind, 11, 20, address="b"), some).any()


@pytest.mark.parametrize("size", [1, 2, 3, 8, 12, 41])
def test_eigendecomposition_matches_lapack(size):
    roots = np.random.default_rng(size).standard_normal((9, size, size + 2))
    roots[0, :, size // 2 + 1 :] = 0  # singular
    matrices = roots @ roots.mT
    matrices[1] = np.where(np.eye(size), 1, 0.5)  # a repeated eigenvalue
    values, vectors = evaluate(spectrum, matrices)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrices)[:, ::-1], atol=1e-11)
    np.testing.assert_allclose((vectors.mT * values[:, None]) @ vectors, matrices, atol=1e-11)
    np.testing.assert_allclose(vectors[1:] @ vectors[1:].mT, [np.eye(size)] * 8, atol=1e-9)


def test_the_head_start_leaves_rows_orthogonal_whatever_the_neighbours():
    def record(rows):
        rows.tape.launch(tridiagonal.orthogonalize, rows)
        return rows

    given = np.random.default_rng(5).standard_normal((12, 20, 20))
    given[1], given[2], given[3, :, 7:] = np.eye(20), 0, 0
    rows = evaluate(record, given)
    np.testing.assert_allclose(rows.mT @ rows, given.mT @ given, atol=1e-11)
    assert abs(np.tril(rows @ rows.mT, -1)).max() < 1e-11
    np.testing.assert_array_equal(evaluate(record, given[::-1])[::-1], rows)


@pytest.mark.parametrize("size", [4, 30])
def test_small_eigenvalues_keep_their_accuracy_when_scales_differ(size):
    correlation, scales = np.where(np.eye(size), 1, 0.5), np.resize([1e-8, 1, 1e8, 1e-3], size)
    values, _ = evaluate(spectrum, (correlation * np.outer(scales, scales))[None])
    largest_of_inverse = np.linalg.eigvalsh(np.linalg.inv(correlation) / np.outer(scales, scales))
    assert values[0, -1] * largest_of_inverse[-1] == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize("size", [1, 2, 7, 64, 101])
def test_sorting(size):
    x = np.random.default_rng(size).integers(0, 40, (30, size)).astype(float)
    np.testing.assert_array_equal(evaluate(np.sort, x), np.sort(x))


def labels(replicates, n=23):
    return (np.random.default_rng(2).random((replicates, n)) < 0.35) * 1.0


def test_folds_are_stratified_balanced_and_random():
    def record(y, replicate):
        return stratified_folds(
            Sample.of(y.reshape(23, 1), y, Randomness(1, replicate)), 5, "folds"
        )

    y = labels(1000)
    member = evaluate(record, y, np.arange(1000.0)[:, None])[..., None] == np.arange(5)
    assert (member.sum(axis=2) == 1).all()
    for cases in (y, 1 - y, np.ones_like(y)):
        assert np.ptp((member * cases[..., None]).sum(axis=1), axis=1).max() <= 1
    assert stats.chi2_contingency(member.sum(axis=0)).pvalue > 1e-3


def test_the_bootstrap_draws_within_groups():
    def record(y, counts, uniform):
        arguments = (y, counts, uniform, y.tape.empty(23))
        return y.tape.compute(resampling.bootstrap_weights, *arguments, shape=[23])

    y, uniform = labels(20), np.random.default_rng(3).random((20, 23))
    weights = evaluate(record, y, np.c_[23 - y.sum(1), y.sum(1)], uniform)
    for own, draws, found in zip(y, uniform, weights):
        members = [np.flatnonzero(own == label) for label in own]
        drawn = [rows[int(u * len(rows))] for rows, u in zip(members, draws)]
        np.testing.assert_array_equal(found, np.bincount(drawn, minlength=23))


def test_normal_pairs_lie_on_circles_of_the_radius_that_their_bits_give():
    z, u = draw("normal", 400), draw("uniform", 400)
    # The radius has 8 more bits than this uniform, and so may differ by half of its last one.
    np.testing.assert_allclose(
        np.exp(-(z[:, ::2] ** 2 + z[:, 1::2] ** 2) / 2), u[:, ::2], atol=2e-9, rtol=0
    )
