"""Measures on new cases, against big test samples, quadrature, scikit-learn and closed forms."""

import itertools

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from scipy.special import expit, logit, ndtr, owens_t

from discrimlab import InputError
from discrimlab.kernels import bivariate, philox
from discrimlab.pipeline.measures import MEASURES
from discrimlab.pipeline.methods import METHODS
from discrimlab.pipeline.methods.base import Fit
from discrimlab.pipeline.populations.base import sampled_law
from discrimlab.pipeline.simulation import Simulation, record_draw
from discrimlab.workflows.catalogue import load_study
from tests.cells import cell_of, computed
from tests.reference import populations as reference
from tests.studies import small_study

MILLION, THRESHOLD = 1_000_000, 0.45
ON_NEW_CASES = {
    name: MEASURES[name]()
    for name in (
        *("actual_error", "hit_rate", "auc", "brier", "log_loss", "optimal_error"),
        *("calibration_slope", "calibration_intercept"),
        *("probability_absolute_error", "probability_squared_error"),
    )
} | {
    "sensitivity": MEASURES["sensitivity"](threshold=THRESHOLD),
    "specificity": MEASURES["specificity"](threshold=THRESHOLD),
    "in_the_large": MEASURES["calibration_intercept"](in_the_large=True),
}
RULE = np.array([-0.41, 0.93, 0.22, -0.35, 0.67, 0.14])
MEAN1, SLOPES = np.array([1.0, 0.5, 0.0, 0.8, -0.3]), [1.0, 0.5, -0.5, 0.3, 0.0]
AR1 = {"covariance": "ar1", "collinearity": 0.6}
GROUPS = AR1 | {"mean0": [0] * 5, "mean1": MEAN1.tolist(), "prior": 0.3}
MODEL, TRUTH = {"slopes": SLOPES, "intercept": -1}, np.array([-1, *SLOPES])


def fixed_fit(draw, rule):
    tape = draw.sample.tape
    return Fit(tape.constant(rule, draw.sample.q), tape.empty())


def scored(cell, rule, measures=ON_NEW_CASES, replicates=1, more=lambda draw, fit: {}):
    """The measures of a rule that is given instead of fitted."""

    def record(draw):
        fit = fixed_fit(draw, rule)
        return {name: m.score(draw, None, fit) for name, m in measures.items()} | more(draw, fit)

    results = computed(cell, record, replicates).items()
    return {name: np.squeeze(values) for name, values in results}


def groups(rng, covariance0, freedom=None):
    group0 = reference.group_density(np.zeros(5), covariance0, freedom)
    group1 = reference.group_density(MEAN1, reference.ar1(5, 0.6), freedom)
    return reference.group_cases(rng, MILLION, group0, group1, 0.3)


def logistic(rng, normal):
    X = rng.standard_normal((MILLION, normal))
    X = X @ np.linalg.cholesky(reference.ar1(5, 0.6)[:normal, :normal]).T
    return reference.logistic_cases(rng, np.c_[X, rng.random((MILLION, 5 - normal)) < 0.2], TRUTH)


UNEQUAL = {"covariance0": "equicorrelated", "collinearity0": 0.2, "variance_ratio": 2}
POPULATIONS = {
    "equal covariances": (
        cell_of("gaussian-groups", **GROUPS),
        lambda rng: groups(rng, reference.ar1(5, 0.6)),
    ),
    "unequal covariances": (
        cell_of("gaussian-groups", **GROUPS, **UNEQUAL),
        lambda rng: groups(rng, 2 * reference.equicorrelated(5, 0.2)),
    ),
    "t tails": (
        cell_of("gaussian-groups", **GROUPS, degrees_of_freedom=4.5, outliers=0.1, mislabelled=0.1),
        lambda rng: groups(rng, reference.ar1(5, 0.6), 4.5),
    ),
    "logistic": (
        cell_of("logistic", **MODEL, **AR1, high_leverage=0.1, mislabelled=0.1),
        lambda rng: logistic(rng, 5),
    ),
    "binary": (
        cell_of("logistic", **MODEL, binary_predictors=5, binary_share=0.2),
        lambda rng: logistic(rng, 0),
    ),
    "normal and binary": (
        cell_of("logistic", **MODEL, **AR1, binary_predictors=2, binary_share=0.2),
        lambda rng: logistic(rng, 3),
    ),
    "test sample": (
        cell_of("logistic", **MODEL, binary_predictors=4, binary_share=0.2, test_size=2000),
        lambda rng: logistic(rng, 1),
    ),
}


def linear(X):
    return RULE[0] + X @ RULE[1:]


def assert_agrees(found, cases, names=ON_NEW_CASES):
    """`found` has a value for each of some replicates, which differ if it used a test sample."""
    expected = reference.sampled_measures(linear(cases.X), cases, THRESHOLD)
    for name in names:
        (value, error), ours = expected[name], np.atleast_1d(found[name])
        z = (ours.mean() - value) / np.hypot(error, ours.std() / np.sqrt(len(ours)))
        print(f"{name} {value:.5f} z = {z:.2f}")
        assert abs(z) < 4, name


@pytest.mark.parametrize("name", POPULATIONS)
def test_measures_agree_with_a_million_cases(name):
    cell, draw_cases = POPULATIONS[name]
    found = scored(cell, RULE, replicates=400)
    sampled = {measure for measure, values in found.items() if np.ptp(values)}
    needing_truth = {"probability_absolute_error", "probability_squared_error", "optimal_error"}
    assert sampled == {
        "unequal covariances": needing_truth,
        "t tails": needing_truth,
        "test sample": set(ON_NEW_CASES),
    }.get(name, set())
    assert_agrees(found, draw_cases(np.random.default_rng(1)))


def with_factor(draw, fit):
    return {"factor": draw.factor}


def test_validity_measures_agree_with_a_million_cases():
    cell = cell_of("validity", r2=0.6, eigenvalue_ratio=0.5, power=2)
    found = scored(cell, RULE, more=with_factor)
    rng, squares = np.random.default_rng(1), 0.25 ** np.arange(5)
    components = rng.standard_normal((MILLION, 5))
    signal = components @ np.sqrt(0.6 * squares / squares.sum() / 0.4)
    y = signal + rng.standard_normal(MILLION) > 0
    cases = reference.Cases(components @ found["factor"].T, y, ndtr(signal))
    # This one alone uses a test sample, of 2,000 cases.
    name, gaps = "probability_absolute_error", abs(expit(linear(cases.X)) - cases.probability)
    assert found[name] == pytest.approx(gaps.mean(), abs=4 * gaps.std() / np.sqrt(2000))
    assert_agrees(found, cases, ON_NEW_CASES.keys() - {name})
    assert 1 - found["optimal_error"] == pytest.approx(0.5 + np.arcsin(0.6**0.5) / np.pi, abs=1e-11)


@pytest.mark.parametrize("distance", [1, 2, 3, 4])
def test_the_true_rule_has_its_closed_forms(distance):
    cell = cell_of("gaussian-groups", **AR1, distance=distance)
    expected = {
        "actual_error": ndtr(-distance / 2),
        "optimal_error": ndtr(-distance / 2),
        "sensitivity": ndtr(distance / 2 - logit(THRESHOLD) / distance),
        "specificity": ndtr(distance / 2 + logit(THRESHOLD) / distance),
        "auc": ndtr(distance / np.sqrt(2)),
        "calibration_slope": 1,
        "calibration_intercept": 0,
        "in_the_large": 0,
        "brier": [0.198986434, 0.112399877, 0.049310626, 0.017149352][distance - 1],
        "log_loss": [0.581725698, 0.356316360, 0.166369874, 0.060426987][distance - 1],
        "probability_squared_error": 0,
    }
    found = scored(cell, cell.population.true_coefficients())
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    # The spread of the gap between two scores is a square root, here of rounding error alone.
    assert found["probability_absolute_error"] < 1e-8


def normal_mean(function, *kinks):
    def integrand(z):
        return function(z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    inside = [kink for kink in kinks if abs(kink) < 9]
    return integrate.quad(integrand, -9, 9, points=inside, epsabs=1e-12, limit=200)[0]


@pytest.mark.parametrize(("b0", "b1"), [(0.3, 0.05), (-2, 1.7), (5, -3), (-9, 40), (100, 900)])
@pytest.mark.parametrize(("true0", "true1"), [(0, 1), (-4, 6)])
def test_the_logistic_population_matches_quadrature_however_steep_the_rule(b0, b1, true0, true1):
    cell = cell_of("logistic", intercept=true0, slopes=[true1, 0, 0, 0, 0])
    integrands = {
        "actual_error": lambda s, p: 1 - p if s > 0 else p,
        "brier": lambda s, p: p * expit(-s) ** 2 + (1 - p) * expit(s) ** 2,
        "log_loss": lambda s, p: np.logaddexp(0, s) - p * s,
        "probability_absolute_error": lambda s, p: abs(expit(s) - p),
        "probability_squared_error": lambda s, p: (expit(s) - p) ** 2,
    }
    kinks = [(each - b0) / b1 for each in (-30, 0, 30)] + [(true0 - b0) / (b1 - true1)]
    found = scored(cell, [b0, b1, 0, 0, 0, 0])
    for name, f in integrands.items():
        expected = normal_mean(lambda z, f=f: f(b0 + b1 * z, expit(true0 + true1 * z)), *kinks)
        assert found[name] == pytest.approx(expected, abs=1e-9), name
    line = [found["calibration_intercept"], found["calibration_slope"]]
    assert line == pytest.approx([true0 - b0 * true1 / b1, true1 / b1], rel=1e-7, abs=1e-7)


def test_bivariate_probabilities_match_scipy():
    limits, noise = [-7, -1.3, -1e-9, 0, 0.4, 1.3, 2.5], np.array([[1.0], [0.0]])
    correlations = [-1, -0.999999, -0.7, 0, 0.3, 0.707, 0.95, 1]
    cases = np.array(list(itertools.product(limits, limits, correlations)))

    def record(draw):
        tape, number = draw.sample.tape, draw.sample.random.replicate
        h, k, rho = (sum((number == i) * x for i, x in enumerate(each)) for each in cases.T)
        parts = tape.empty(1, 4), tape.empty(1, 4)
        for limit, part in zip((h, k), parts):
            tape.compute(bivariate.standardize, limit, tape.constant(1.0), noise, part)
        return {"both": tape.compute(bivariate.both_positive, *parts, rho)}

    found = computed(cell_of("logistic"), record, len(cases))["both"][:, 0]
    for (h, k, rho), value in zip(cases, found):
        if abs(rho) == 1:
            expected = ndtr(min(h, k)) if rho > 0 else max(ndtr(h) - ndtr(-k), 0)
        else:
            law = stats.multivariate_normal(cov=[[1, rho], [rho, 1]], allow_singular=True)
            expected = law.cdf([h, k])
        assert value == pytest.approx(expected, abs=1e-11), (h, k, rho)


@pytest.mark.parametrize("name", POPULATIONS)
@pytest.mark.parametrize("constant", [-0.1, 0.0, 0.5])
def test_a_rule_without_slopes(name, constant):
    cell = POPULATIONS[name][0]
    found = scored(cell, [constant, 0, 0, 0, 0, 0], replicates=16)
    share, tolerance = (
        cell.population.training_prevalence(),
        0.01 if name == "test sample" else 1e-9,
    )
    assert np.isnan([found["calibration_slope"], found["calibration_intercept"]]).all()
    assert found["auc"] == pytest.approx(0.5, abs=1e-9)
    expected = {
        "actual_error": 1 - share if constant > 0 else share,
        "sensitivity": 1,
        "specificity": 0,
        "brier": share * expit(-constant) ** 2 + (1 - share) * expit(constant) ** 2,
        "in_the_large": logit(share) - constant,
    }
    means = {measure: found[measure].mean() for measure in expected}
    assert means == pytest.approx(expected, abs=2 * tolerance)


@pytest.mark.parametrize("rule", [RULE, [0.5, 1, 1, -1, 0, 2]], ids=["distinct", "tied"])
def test_a_discrete_population_matches_scikit_learn(rule):
    axes = [[0, 1], [-1, 0, 2], [0, 1], [1, 3], [0, 1]]
    for cell, values in (
        (cell_of("logistic", **MODEL, grid=axes, repeats=2), axes),
        (POPULATIONS["binary"][0], [[0, 0, 0, 0, 1]] * 5),
    ):
        X = np.array(list(itertools.product(*values)))
        scores, truth = rule[0] + X @ rule[1:], expit(TRUTH[0] + X @ TRUTH[1:])
        expected = reference.weighted_measures(scores, truth, np.ones(len(X)), THRESHOLD)
        assert scored(cell, rule) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("rule", [RULE, [0.5, 0, 1, -1, 0, 2]], ids=["distinct", "tied"])
def test_normal_and_binary_predictors_match_a_fine_grid(rule):
    z = np.linspace(-7, 7, 2801)
    X = np.array(list(itertools.product(z, *[[0, 1]] * 4)))
    weights = stats.norm.pdf(X[:, 0]) * np.where(X[:, 1:], 0.2, 0.8).prod(axis=1)
    scores, truth = rule[0] + X @ rule[1:], expit(TRUTH[0] + X @ TRUTH[1:])
    expected = reference.weighted_measures(scores, truth, weights, THRESHOLD)
    found = scored(cell_of("logistic", **MODEL, binary_predictors=4, binary_share=0.2), rule)
    for name, value in expected.items():
        # The grid is only as good as its step where the integrand jumps.
        jumps = name in ("actual_error", "hit_rate", "sensitivity", "specificity")
        assert found[name] == pytest.approx(value, abs=1e-3 if jumps else 1e-6), name


def test_a_test_sample_matches_scikit_learn():
    def more(draw, fit):
        cases = sampled_law(draw, fit).cases
        return {"X": cases.X, "truth": cases.probability}

    found = scored(cell_of("gaussian-groups", **GROUPS, **UNEQUAL, test_size=501), RULE, more=more)
    X, truth = found.pop("X"), found.pop("truth")
    group0 = reference.group_density(np.zeros(5), 2 * reference.equicorrelated(5, 0.2))
    group1 = reference.group_density(MEAN1, reference.ar1(5, 0.6))
    np.testing.assert_allclose(truth, reference.group_probability(X, group0, group1, 0.3), 1e-9)
    expected = reference.weighted_measures(linear(X), truth, np.ones(501), THRESHOLD)
    # scikit-learn also pairs each case with itself, which would bias the AUC towards 1/2.
    pairs, alone = truth.sum() * (1 - truth).sum(), truth @ (1 - truth)
    expected["auc"] = (expected["auc"] * pairs - alone / 2) / (pairs - alone)
    assert found == pytest.approx(expected, abs=1e-9)


def test_all_methods_and_measures_share_one_test_sample():
    draw = record_draw(POPULATIONS["test sample"][0], 1)
    fits = [(None, fixed_fit(draw, RULE * scale)) for scale in (1, 2, 3)]
    for measure in ON_NEW_CASES.values():
        measure.score_together(draw, fits)
    kernels = [launch.kernel for launch in draw.sample.tape.launches]
    assert kernels.count(philox.fill_normal) == 2  # for the training set, and for the test sample


def test_coefficient_errors_and_the_condition_number():
    names = ["squared_error", "slope_squared_error", "population_condition_number"]
    found = scored(POPULATIONS["logistic"][0], RULE, {name: MEASURES[name]() for name in names})
    squares, condition = (RULE - TRUTH) ** 2, np.sqrt(np.linalg.cond(reference.ar1(5, 0.6)))
    assert list(found.values()) == pytest.approx([squares.sum(), squares[1:].sum(), condition])


def test_too_few_cases_have_no_condition_number():
    measures = {"number": MEASURES["condition_number"]()}
    for n, defined in ((6, False), (7, True)):
        found = scored(cell_of("gaussian-groups", training_size=n), RULE, measures, 50)["number"]
        assert (np.isfinite(found) == defined).all()


def test_the_validity_hit_rate_has_its_closed_form():
    cell = cell_of("validity", r2=0.95, eigenvalue_ratio=0.65, power=4)
    found = scored(cell, RULE, {"hit_rate": MEASURES["hit_rate"]()}, 20, with_factor)
    squares, loadings = 0.65 ** (4 * np.arange(5)), RULE[1:] @ found["factor"]
    spread = np.linalg.norm(loadings, axis=1)
    q = loadings @ np.sqrt(0.95 * squares / squares.sum()) / spread
    expected = 0.5 + 2 * owens_t(RULE[0] / spread, q / np.sqrt(1 - q * q))
    np.testing.assert_allclose(found["hit_rate"], expected, atol=1e-11, rtol=0)


@pytest.mark.parametrize("name", ["t tails", "logistic", "binary"])
def test_scores_do_not_depend_on_the_lane(name):
    methods = {use: METHODS[use]() for use in ("ldf", "llr")}
    simulation = Simulation(POPULATIONS[name][0], 1, methods, ON_NEW_CASES)
    together = simulation.run(0, 40)
    for column, values in simulation.run(3, 40).items():
        np.testing.assert_array_equal(values, together[column][3:], str(column))


NEEDING_LOG_ODDS = [
    *("brier", "log_loss", "calibration_slope", "calibration_intercept", "squared_error"),
    *("slope_squared_error", "probability_absolute_error", "probability_squared_error"),
    {"use": "sensitivity", "threshold": 0.2},
    {"use": "specificity", "threshold": 0.2},
]


@pytest.mark.parametrize("method", ["ols", "ridge", "pc", "pruzek", "equal"])
def test_a_score_that_is_no_log_odds_is_refused_where_one_is_needed(method):
    for measure in NEEDING_LOG_ODDS:
        with pytest.raises(InputError, match=f"of method {method} .*not a log odds"):
            load_study(small_study(methods=["llr", method], measures=[measure]))
    load_study(small_study(methods=[method], measures=["auc", "sensitivity", "specificity"]))


@pytest.mark.parametrize(
    "population",
    [
        {"kind": "validity"},
        {"kind": "gaussian-groups", "variance_ratio": 2},
        {"kind": "gaussian-groups", "degrees_of_freedom": 5},
    ],
)
def test_coefficient_errors_are_refused_where_the_log_odds_are_not_linear(population):
    values = {"population": population, "factors": {"training_size": [50]}}
    with pytest.raises(InputError, match="training_size=50: the population has no true coeff"):
        load_study(small_study(measures=["slope_squared_error"], **values))


def log_mean_expit(mean, sd):
    """By the trapezoid rule on the log scale, which loses nothing in the tails."""
    x = np.arange(-40 * sd - abs(mean), 40 * sd + abs(mean), min(sd / 4, 0.5))
    return special.logsumexp(special.log_expit(x) + stats.norm.logpdf(x, mean, sd)) + np.log(
        x[1] - x[0]
    )


@pytest.mark.parametrize("prior", [0.5, 0.1])
@pytest.mark.parametrize("distance", [1, 5, 14, 20, 100])
@pytest.mark.parametrize("stretch", [0.01, 0.4, 1, 3])
def test_calibration_in_the_large_holds_for_groups_far_apart(distance, prior, stretch):
    parameters = {"mean0": [0] * 5, "mean1": [distance, 0, 0, 0, 0], "prior": prior}
    rule = stretch * np.array([0.3 - distance**2 / 2, distance, 0.1, 0, 0, 0])
    sd, means = np.linalg.norm(rule[1:]), rule[0] + np.array([0, distance * rule[1]])

    def imbalance(a):
        return log_mean_expit(means[0] + a, sd) - log_mean_expit(-means[1] - a, sd) - logit(prior)

    def record(draw):
        return {"a": ON_NEW_CASES["in_the_large"].score(draw, None, fixed_fit(draw, rule))}

    found = computed(cell_of("gaussian-groups", **parameters), record)["a"].item()
    assert found == pytest.approx(optimize.brentq(imbalance, -100, 100), abs=1e-4)
