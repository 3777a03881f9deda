"""From a study's population and factors to its cells, and what is refused on the way."""

import numpy as np
import pytest

from discrimlab import InputError
from discrimlab.pipeline.populations import POPULATIONS
from discrimlab.pipeline.simulation import record_draw
from discrimlab.workflows.catalogue import load_study
from tests.cells import cell_of

GROUPS, LOGISTIC = {"kind": "gaussian-groups"}, {"kind": "logistic"}


def cells(population, factors, **more):
    study = {"methods": ["ldf"], "population": population, "factors": factors}
    return load_study(study | more).cells


def test_epv_counts_the_rarer_label_for_each_predictor():
    factors = {"epv": [2.5, 10], "prevalence": [0.3, 0.9], "predictors": [3, 12]}
    sizes = [cell.training_size for cell in cells(LOGISTIC, factors)]
    assert sizes == [25, 100, 75, 300, 100, 400, 300, 1200]
    assert cell_of("logistic", epv=10, intercept=-np.log(6), slope_length=0).training_size == 350
    assert cell_of("logistic", epv=1, prevalence=0.3).training_size == 17
    assert cell_of("gaussian-groups", epv=4, prior=0.1, training_share=0.2).training_size == 100
    assert cell_of("validity", epv=4).training_size == 40


def test_levels_can_be_named_vary_together_and_be_excluded():
    factors = {
        "covariance": {"two": [[1, 0.5], [0.5, 1]], "three": np.eye(3).tolist()},
        "task": {
            "easy": {"distance": 3, "training_size": 100},
            "hard": {"distance": 1, "training_size": 20},
        },
        "prior": [0.3, 0.4, 0.5],
    }
    exclude = [{"covariance": "two", "task": "hard"}, {"prior": [0.3, 0.4], "task": "easy"}]
    found = [
        (*c.labels.values(), c.population.predictor_count, c.population.distance, c.training_size)
        for c in cells(GROUPS, factors, exclude=exclude)
    ]
    assert found == [
        ("two", "easy", 0.5, 2, 3, 100),
        ("three", "easy", 0.5, 3, 3, 100),
        *[("three", "hard", prior, 3, 1, 20) for prior in (0.3, 0.4, 0.5)],
    ]


def test_a_parameter_may_be_idle_in_some_cells():
    population = GROUPS | {"training_size": 50, "outlier_scale": 3, "collinearity": 0.5}
    assert len(cells(population, {"outliers": [0, 0.1], "predictors": [1, 2]})) == 4


@pytest.mark.parametrize(
    ("population", "factor", "levels", "message"),
    [
        (GROUPS, "collinearity", [0.5, -0.3], "not positive definite .* above -0.25 and below 1"),
        (GROUPS | {"covariance": "ar1"}, "collinearity", [0.5, 1], "not positive definite"),
        (GROUPS, "collinearity", [0.5, 1 - 1e-16], "not positive definite .* keep it"),
        (GROUPS, "collinearity0", [0.5, 2], "not positive definite"),
        (LOGISTIC, "covariance", {"a": [[1]], "b": [[1, 2], [2, 1]]}, "not positive definite"),
        (LOGISTIC, "covariance", {"a": [[1]], "b": [[1, 0], [0.5, 1]]}, "not symmetric"),
        (LOGISTIC, "covariance", {"a": [[1]], "b": [[1, 0], [1]]}, "each needs 2 numbers"),
        (GROUPS, "eigenvalues", {"a": [2, 1], "b": [2, 0]}, "not positive definite"),
        ({"kind": "validity"}, "eigenvalue_ratio", [0.5, 0.01], "not positive definite"),
        (LOGISTIC, "target_auc", [0.7, 0.5], "cannot be reached"),
        (LOGISTIC, "target_auc", [0.7, 1], "cannot be reached"),
        (
            LOGISTIC | {"predictors": 1, "binary_predictors": 1, "prevalence": 0.1},
            "target_auc",
            [0.7, 0.8],
            "cannot be reached .* the most is about 0.7777",
        ),
        (LOGISTIC, "prevalence", [0.1, 0], "cannot be reached"),
        (LOGISTIC, "prevalence", [0.1, 10], "cannot be reached"),
        (
            LOGISTIC | {"slopes": [1, 2]},
            "predictors",
            [2, 3],
            "predictors = 3, but slopes is for 2",
        ),
        (LOGISTIC, "binary_predictors", [5, 6], "more than the 5 predictors"),
        (LOGISTIC, "slopes", {"a": [1], "b": [1e300]}, "too large"),
        (LOGISTIC, "grid", {"a": [0, 1], "b": [0, 1, 2]}, "does not fit the grid"),
        (GROUPS, "mean0", {"a": [1], "b": [1e300]}, "too large"),
        (GROUPS, "direction", {"a": [1, 0], "b": [0, 0]}, "all zeros"),
        (GROUPS, "prior", [0.5, 0.01], "leaves a group with under 2 cases"),
    ],
)
def test_a_population_that_cannot_exist_names_its_cell(population, factor, levels, message):
    with pytest.raises(InputError, match=f"^cell {factor}={list(levels)[1]}: .*{message}"):
        cells(population | {"training_size": 50}, {factor: levels})


@pytest.mark.parametrize(
    ("factors", "exclude", "message"),
    [
        ({"epv": [5], "training_size": [50]}, [], "keep one"),
        ({"epv": [1e6]}, [], "needs over 1,000,000"),
        ({"epv": [5], "intercept": [0], "prevalence": [0.2]}, [], "intercept follows from"),
        ({"epv": [5], "slope_length": [1], "target_auc": [0.7]}, [], "slope_length follows from"),
        ({"epv": [5], "slopes": [[1, 2], [3, 4]]}, [], "needs a name"),
        ({"epv": [5, 10]}, [{"epv": 7}], "unknown epv 7"),
        ({"epv": [5, 10]}, [{"evp": 5}], "did you mean 'epv'"),
        ({"epv": [5, 10]}, [{"epv": [5, 10]}], "leaves no cell"),
    ],
)
def test_a_bad_design_is_refused(factors, exclude, message):
    with pytest.raises(InputError, match=message):
        cells(LOGISTIC, factors, exclude=exclude)


def behaviour(cell):
    """All that a population's program does, but for the addresses of its random numbers."""

    def plain(argument):
        constant = argument.storage.constant if hasattr(argument, "storage") else argument
        values = np.round(constant, 9) + 0.0 if isinstance(constant, np.ndarray) else constant
        return getattr(argument, "shape", None), np.asarray(values).tolist()

    class SameDraws(type(cell)):
        def content(self):
            return {}

    draw = record_draw(SameDraws({}, cell.population, cell.training_size), 1)
    cell.population.optimal_error(draw)
    actions = draw.sample.tape.launches
    return [(action.kernel, list(map(plain, action.arguments))) for action in actions]


EYE = np.eye(5).tolist()
NORMAL = {"predictors": 3, "covariance": "ar1", "collinearity": 0.3, "block_size": 2}
NORMAL |= {"eigenvalues": [5, 4, 3, 2, 1], "test_size": 10, "mislabelled": 0.2}
CHANGES = {
    "gaussian-groups": NORMAL
    | {"distance": 1, "direction": "smallest", "mean0": [1, 2, 3, 4, 5], "mean1": [2] * 5}
    | {"covariance0": "mcdonald-galarneau", "collinearity0": 0.2, "variance_ratio": 2}
    | {"prior": 0.3, "training_share": 0.2, "group_sizes": "random", "degrees_of_freedom": 5}
    | {"outliers": 0.2, "outlier_scale": 3},
    "logistic": NORMAL
    | {"binary_predictors": 2, "binary_share": 0.3, "fixed_predictors": True, "repeats": 3}
    | {"grid": [0, 1], "slopes": "alternating", "noise_predictors": 1, "slope_length": 2}
    | {"target_auc": 0.6, "intercept": 1, "prevalence": 0.2}
    | {"high_leverage": 0.2, "leverage_scale": 3},
    "validity": {"predictors": 3, "r2": 0.5, "eigenvalue_ratio": 0.5, "power": 2, "test_size": 10},
}
OF_NORMAL = [{}, {"predictors": 1}, {"collinearity": 0.5}, {"covariance": EYE}]
OF_NORMAL += [{"covariance": "block", "block_size": 3, "collinearity": 0.5}]
SETTINGS = {
    "gaussian-groups": [
        *OF_NORMAL,
        *({"distance": 0}, {"mean0": [1] * 5}, {"outliers": 0.1}, {"eigenvalues": [9, 1, 1, 1, 1]}),
    ],
    "logistic": [
        *OF_NORMAL,
        *({"binary_predictors": 4}, {"binary_predictors": 5}, {"grid": [[0, 1]] * 2, "repeats": 2}),
        *({"slopes": [1, 2, 3, 4, 5]}, {"slope_length": 0}, {"high_leverage": 0.1}),
    ],
    "validity": [{}, {"predictors": 1}, {"r2": 0}, {"eigenvalue_ratio": 1}],
}


@pytest.mark.parametrize("kind", CHANGES)
def test_every_parameter_has_an_effect_or_is_refused(kind):
    assert CHANGES[kind].keys() == POPULATIONS[kind].model_fields.keys()
    effective, ignored = set(), []
    for setting in SETTINGS[kind]:
        before = behaviour(cell_of(kind, **setting))
        for key, value in CHANGES[kind].items():
            try:
                changed = cell_of(kind, **setting | {key: value})
            except InputError:
                continue
            effective.add(key)
            if behaviour(changed) == before:
                ignored.append((setting, key))
    assert not ignored
    assert effective == CHANGES[kind].keys()
