"""Each population's draws against what its parameters state."""

import itertools

import numpy as np
import pytest
from scipy import linalg, stats
from scipy.special import comb, expit, ndtr
from sklearn.metrics import roc_auc_score

from discrimlab.kernels.status import FAILED, OK, ONE_CLASS, SEPARATED
from discrimlab.pipeline.measures import MEASURES
from discrimlab.pipeline.methods import METHODS
from discrimlab.pipeline.simulation import Simulation
from tests.cells import cell_of, computed, sets_of
from tests.reference import populations as reference
from tests.reference.populations import ar1, equicorrelated
from tests.runs import write_toml

GIVEN = ar1(5, -0.4) * np.outer([1, 2, 3, 0.5, 1], [1, 2, 3, 0.5, 1])
DIPILLO = np.block([[np.eye(4), np.full((4, 1), 0.25)], [np.full(4, 0.25), 0.25 + 0.01]])
COVARIANCES = [
    ({}, np.eye(5)),
    ({"collinearity": -0.2}, equicorrelated(5, -0.2)),
    ({"covariance": "ar1", "collinearity": 0.8}, ar1(5, 0.8)),
    ({"covariance": "mcdonald-galarneau", "collinearity": 0.9}, equicorrelated(5, 0.81)),
    (
        {"covariance": "block", "collinearity": 0.7, "block_size": 2},
        linalg.block_diag(*[equicorrelated(2, 0.7)] * 2, 1),
    ),
    ({"covariance": "dipillo", "collinearity": 0.01}, DIPILLO),
    ({"covariance": GIVEN.tolist()}, GIVEN),
]
AR1 = {"covariance": "ar1", "collinearity": 0.8}


def pooled(cell, replicates=1000):
    X, y = sets_of(cell, replicates)
    return X.reshape(-1, X.shape[-1]), y.ravel() == 1


def assert_mean(values, expected):
    error = values.std(axis=0) / np.sqrt(len(values))
    np.testing.assert_array_less(abs(values.mean(axis=0) - expected), 4.5 * error + 1e-12)


def assert_moments(X, mean, covariance):
    """Whitening first makes the test as sharp along the smallest eigenvector as the largest."""
    Z = np.linalg.solve(np.linalg.cholesky(covariance), (X - mean).T).T
    assert_mean(Z, 0)
    assert_mean(Z[:, :, None] * Z[:, None, :], np.eye(len(covariance)))


def assert_distributed(values, law):
    assert stats.kstest(values, law.cdf).pvalue > 1e-4


def assert_labels_follow(X, y, probability):
    assert_mean((y - probability)[:, None] * np.c_[np.ones(len(X)), X], 0)


def scaled(direction, covariance, distance):
    return direction * distance / np.sqrt(direction @ np.linalg.solve(covariance, direction))


def squared_distances(X, mean, covariance):
    return ((X - mean) * np.linalg.solve(covariance, (X - mean).T).T).sum(axis=1)


@pytest.mark.parametrize(("parameters", "covariance"), COVARIANCES)
def test_both_populations_have_the_named_covariance(parameters, covariance):
    cell = cell_of("gaussian-groups", distance=1.5, **parameters)
    (X, y), mean0 = pooled(cell), scaled(np.ones(5), covariance, 1.5)
    assert_moments(X[y], 0, covariance)
    assert_moments(X[~y], mean0, covariance)
    assert_distributed(squared_distances(X[y], 0, covariance), stats.chi2(5))
    b, densities = cell.population.true_coefficients(), (mean0, np.zeros(5))
    truth = reference.group_probability(
        X[:50], *(reference.group_density(mean, covariance) for mean in densities), 0.5
    )
    np.testing.assert_allclose(expit(b[0] + X[:50] @ b[1:]), truth, 1e-9)
    assert_moments(pooled(cell_of("logistic", **parameters))[0], 0, covariance)


def test_a_covariance_from_eigenvalues_has_them_and_equal_variances():
    eigenvalues = [0.01, 6, 0.99, 2, 1]
    cell = cell_of("logistic", eigenvalues=eigenvalues)
    factor = cell.population._covariance.cholesky
    covariance = factor @ factor.T
    np.testing.assert_allclose(np.linalg.eigvalsh(covariance), sorted(eigenvalues), 1e-10)
    np.testing.assert_allclose(np.diag(covariance), 2)
    assert_moments(pooled(cell)[0], 0, covariance)


@pytest.mark.parametrize(
    ("direction", "vector"),
    [
        ("largest", np.linalg.eigh(ar1(5, 0.8))[1][:, -1]),
        ("smallest", np.linalg.eigh(ar1(5, 0.8))[1][:, 0]),
        ([3, 0, -1, 0, 0], np.array([3, 0, -1, 0, 0])),
    ],
)
def test_means_and_slopes_lie_along_the_direction(direction, vector):
    vector = vector * np.sign(vector.sum())
    X, y = pooled(cell_of("gaussian-groups", **AR1, direction=direction, mean1=[1, 2, 3, 4, 5]))
    assert_moments(X[y], np.arange(1, 6), ar1(5, 0.8))
    assert_moments(X[~y], np.arange(1, 6) + scaled(vector, ar1(5, 0.8), 2), ar1(5, 0.8))
    b = cell_of("logistic", **AR1, slopes=direction, slope_length=2).population.true_coefficients()
    np.testing.assert_allclose(b[1:], 2 * vector / np.linalg.norm(vector), atol=1e-9)


@pytest.mark.parametrize(
    ("parameters", "pattern"),
    [
        ({}, [1, 1, 1, 1, 1]),
        ({"slopes": "alternating", "noise_predictors": 2}, [1, -1, 1, 0, 0]),
        ({"slopes": "decreasing"}, [5, 4, 3, 2, 1]),
        ({"slopes": "largest", "collinearity": 0.5}, [1, 1, 1, 1, 1]),
        ({"slopes": "smallest", "collinearity": 0.5}, [4, -1, -1, -1, -1]),
    ],
)
def test_slope_patterns_have_length_one(parameters, pattern):
    b = cell_of("logistic", **parameters).population.true_coefficients()
    np.testing.assert_allclose(b, [0, *pattern / np.linalg.norm(pattern)], atol=1e-9)


def test_unequal_groups():
    unequal = {"covariance0": "equicorrelated", "collinearity0": 0.1, "variance_ratio": 3}
    covariance0, sizes = 3 * equicorrelated(5, 0.1), {"prior": 0.1, "training_share": 0.25}
    mean0 = scaled(np.ones(5), (covariance0 + ar1(5, 0.8)) / 2, 2)
    for group_sizes in ("fixed", "random"):
        cell = cell_of("gaussian-groups", **AR1, **unequal, **sizes, group_sizes=group_sizes)
        X, y = pooled(cell)
        assert_moments(X[y], 0, ar1(5, 0.8))
        assert_moments(X[~y], mean0, covariance0)
        counts = y.reshape(-1, 200).sum(axis=1)
        assert_mean(counts, 50)
        assert_mean((counts - 50) ** 2, 0 if group_sizes == "fixed" else 200 * 0.25 * 0.75)
    assert (sets_of(cell_of("gaussian-groups", prior=0.1), 3)[1].sum(axis=1) == 20).all()


@pytest.mark.parametrize("freedom", [2.1, 9])
def test_t_groups_keep_their_covariance(freedom):
    X, y = pooled(cell_of("gaussian-groups", **AR1, degrees_of_freedom=freedom))
    scatter = ar1(5, 0.8) * (freedom - 2) / freedom
    for cases, mean in ((X[y], 0), (X[~y], scaled(np.ones(5), ar1(5, 0.8), 2))):
        assert_distributed(squared_distances(cases, mean, scatter) / 5, stats.f(5, freedom))


def test_outliers_lie_further_from_their_mean():
    X, y = pooled(cell_of("gaussian-groups", outliers=0.1, outlier_scale=4, distance=5**0.5))
    distances, law = squared_distances(X - ~y[:, None], 0, np.eye(5)), stats.chi2(5)
    assert_distributed(0.9 * law.cdf(distances) + 0.1 * law.cdf(distances / 16), stats.uniform)


def test_mislabelling_flips_labels_at_its_rate():
    X, y = pooled(cell_of("gaussian-groups", distance=100, mislabelled=0.15, prior=0.3))
    from_group1 = X.mean(axis=1) < 20
    assert from_group1.mean() == 0.3
    assert_labels_follow(X, y, np.where(from_group1, 0.85, 0.15))
    X, y = pooled(cell_of("logistic", slopes=[2, -1, 0, 0, 0], intercept=1, mislabelled=0.15))
    assert_labels_follow(X, y, 0.15 + 0.7 * expit(1 + 2 * X[:, 0] - X[:, 1]))


def test_high_leverage_cases_are_far_out_with_the_unlikely_label():
    model = {"slopes": [2, -1, 0, 0, 1], "intercept": 1, "binary_predictors": 1}
    X, y = pooled(cell_of("logistic", **model, high_leverage=0.1, leverage_scale=1000))
    far, probability = abs(X).max(axis=1) > 10, expit(1 + X @ model["slopes"])
    assert_mean(far, 0.1)
    assert_moments(X[far], [0, 0, 0, 0, 0.5], np.diag([1e6, 1e6, 1e6, 1e6, 0.25]))
    assert (y[far] == (probability[far] < 0.5)).all()
    assert_labels_follow(X[~far], y[~far], probability[~far])


@pytest.mark.parametrize(
    "parameters",
    [
        {"prevalence": 0.05, "target_auc": 0.75, "slopes": "decreasing", **AR1},
        {"prevalence": 0.7, "target_auc": 0.97, "slopes": "smallest", **AR1},
        {"prevalence": 0.2, "target_auc": 0.8, "binary_predictors": 2, "binary_share": 0.1},
        {"prevalence": 0.2, "target_auc": 0.8, "binary_predictors": 5},
        {"prevalence": 0.3, "target_auc": 0.9, "grid": [[0, 1, 5], [1, 2], *[[-1, 1]] * 3]},
        {"prevalence": 0.1, "slopes": [30, -2, 1, 0, 4], "binary_predictors": 1},
        {"intercept": -2, "target_auc": 0.65},
    ],
)
def test_logistic_draws_have_their_prevalence_and_auc(parameters):
    cell = cell_of("logistic", training_size=480, **parameters)
    (X, y), b = pooled(cell), cell.population.true_coefficients()
    scores = np.round(b[0] + X @ b[1:], 9)
    assert_labels_follow(X, y, expit(scores))
    assert b[0] == parameters.get("intercept", b[0])
    assert_mean(y, parameters.get("prevalence", cell.population.training_prevalence()))
    if auc := parameters.get("target_auc"):
        bound = np.sqrt(auc * (1 - auc) / min(y.sum(), (~y).sum()))
        assert roc_auc_score(y, scores) == pytest.approx(auc, abs=3 * bound)


def test_the_targets_are_met_far_beyond_sampling_error():
    cell = cell_of("logistic", **AR1, prevalence=0.02, target_auc=0.9)
    b, z = cell.population.true_coefficients(), np.linspace(-9, 9, 100_001)
    scores, weights = b[0] + z * np.sqrt(b[1:] @ ar1(5, 0.8) @ b[1:]), stats.norm.pdf(z)
    assert np.average(expit(scores), weights=weights) == pytest.approx(0.02, abs=1e-10)
    auc = reference.weighted_measures(scores, expit(scores), weights, 0.5)["auc"]
    assert auc == pytest.approx(0.9, abs=1e-6)


def test_binary_predictors_come_last_and_are_independent():
    X, _ = pooled(cell_of("logistic", **AR1, binary_predictors=2, binary_share=0.2))
    assert set(X[:, 3:].ravel()) == {0, 1}
    assert_moments(X, [0, 0, 0, 0.2, 0.2], linalg.block_diag(ar1(3, 0.8), 0.16, 0.16))


def test_fixed_predictors_are_drawn_once_for_a_cell():
    cell = cell_of("logistic", **AR1, fixed_predictors=True, binary_predictors=1)
    X, y = sets_of(cell, 2000)
    assert (X[0] == X).all()
    assert not np.isin(sets_of(cell, 1, seed=2)[0][0, :, 0], X[0]).any()
    probability = expit(X[0].sum(axis=1) / np.sqrt(5))
    z = (y.mean(axis=0) - probability) / np.sqrt(probability * (1 - probability) / 2000)
    assert stats.chi2(200).sf(z @ z) > 1e-4


def test_cells_of_one_size_share_the_draws_behind_their_fixed_predictors():
    def predictors(**parameters):
        return sets_of(cell_of("logistic", fixed_predictors=True, **parameters), 1)[0][0]

    independent = predictors()
    np.testing.assert_array_equal(predictors(slope_length=3), independent)
    factor = np.linalg.cholesky(np.where(np.eye(5), 1, 0.9))
    np.testing.assert_allclose(predictors(collinearity=0.9), independent @ factor.T, atol=1e-14)


def test_results_with_fixed_predictors_say_that_they_are_conditional(cli):
    population = {"kind": "logistic", "fixed_predictors": True, "training_size": 60}
    write_toml("s.toml", {"replicates": 20, "methods": ["llr"], "population": population})
    assert "conditional on one draw" in " ".join(cli("run", "s.toml").out.split())


def test_a_grid_is_every_combination_repeated():
    axes = [[0, 1, 5], [1, 2], *[[-1, 1]] * 3]
    expected = np.repeat(list(itertools.product(*axes)), 3, axis=0)
    for size in ({"repeats": 3}, {"training_size": 144}):
        assert (sets_of(cell_of("logistic", grid=axes, **size), 9)[0] == expected).all()


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("gaussian-groups", {"degrees_of_freedom": 9, "prior": 0.2, "variance_ratio": 2, **AR1}),
        ("logistic", {"binary_predictors": 2, "binary_share": 0.3, "intercept": 1, **AR1}),
        ("logistic", {"grid": [[0, 1, 5], [1, 2], *[[-1, 1]] * 3], "training_size": 192}),
        ("validity", {"eigenvalue_ratio": 0.5}),
    ],
)
def test_a_test_sample_is_like_a_training_set_but_new(kind, parameters):
    def record(draw):
        cases = cell.population.new_cases(draw, cell.training_size)
        return {"X": cases.X, "truth": cases.probability}

    def products(X, y):
        Z = np.concatenate([X, np.ones((*y.shape, 1))], axis=2)
        return np.c_[Z.swapaxes(1, 2) @ Z, Z.swapaxes(1, 2) @ y[..., None]]

    cell = cell_of(kind, **parameters)
    new, (X, y) = computed(cell, record, 800), sets_of(cell, 800)
    assert (new["X"] != X).any(axis=2).mean() > 0.9
    assert_mean(products(new["X"], new["truth"]) - products(X, y), 0)


@pytest.mark.parametrize(("ratio", "power"), [(0.5, 2), (0.95, 10), (0.1, -0.5)])
def test_validity_has_a_new_orientation_of_one_spectrum_in_each_replicate(ratio, power):
    def record(draw):
        return {"factor": draw.factor, "X": draw.sample.X, "y": draw.sample.y}

    cell = cell_of("validity", r2=0.6, eigenvalue_ratio=ratio, power=power)
    factor, X, y = computed(cell, record, 800).values()
    eigenvalues, squares = ratio ** np.arange(5), ratio ** (power * np.arange(5))
    eigenvalues *= 5 / eigenvalues.sum()
    np.testing.assert_allclose((factor**2).sum(axis=2), 1, 1e-10)
    assert abs(factor.swapaxes(1, 2) @ factor - np.diag(eigenvalues)).max() < 1e-10
    components = np.linalg.solve(factor, X.swapaxes(1, 2)).swapaxes(1, 2).reshape(-1, 5)
    assert_moments(components, 0, np.eye(5))
    validities = np.sqrt(0.6 * squares / squares.sum())
    assert_labels_follow(components, y.ravel(), ndtr(components @ validities / np.sqrt(0.4)))
    assert_mean(factor, 0)
    law = stats.random_correlation(eigenvalues, np.random.default_rng(1), tol=1e-9)
    theirs, ours = np.array([law.rvs() for _ in factor]), factor @ factor.swapaxes(1, 2)
    for i, j in ((0, 1), (1, 3), (3, 4)):
        assert stats.ks_2samp(abs(ours[:, i, j]), abs(theirs[:, i, j])).pvalue > 1e-4


@pytest.mark.parametrize("n", [12, 20])
def test_coin_labels_are_separated_as_often_as_cover_found(n):
    cell = cell_of("logistic", **AR1, slope_length=0, training_size=n)
    status = Simulation(cell, 1, {"llr": METHODS["llr"]()}, {}).run(0, 40_000)["status", "llr"]
    assert np.isin(status, [OK, SEPARATED, ONE_CLASS]).all()
    assert_mean(status != OK, comb(n - 1, range(6)).sum() / 2 ** (n - 1))


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("gaussian-groups", {"distance": 1, "degrees_of_freedom": 5, "group_sizes": "random"}),
        ("logistic", {"slope_length": 2, "mislabelled": 0.02, "fixed_predictors": True}),
        ("logistic", {"slope_length": 3, "binary_predictors": 2, "prevalence": 0.5}),
        ("logistic", {"slope_length": 2, "grid": [[-1, 1]] * 5, "repeats": 6}),
        ("validity", {}),
    ],
)
def test_every_method_learns_in_every_population(kind, parameters):
    needed = {"grl": {"k": [0.1] * 6}, "penalized": {"penalty": 1.0}}
    methods = {use: method(**needed.get(use, {})) for use, method in METHODS.items()}
    measures = {name: MEASURES[name]() for name in ("actual_error", "optimal_error")}
    results = Simulation(cell_of(kind, **parameters), 1, methods, measures).run(0, 64)
    for name in methods:
        ok = results["status", name] == OK
        if name == "pc" and "grid" in parameters:  # uncorrelated predictors have no component
            assert (results["status", name] == FAILED).all()
            continue
        assert ok.mean() > 0.9, name
        error, best = (results[measure, name][ok].mean() for measure in measures)
        assert best < error, name
        # With so little collinearity, these two can drop the component that holds the signal.
        assert error < (best + 0.5) / 2 or name in ("pclr", "pc"), name
