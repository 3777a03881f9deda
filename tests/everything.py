"""Every built-in population, method and measure, found in the registries, on 5 predictors."""

import typing
from contextlib import suppress
from pathlib import Path

from discrimlab.pipeline import registry
from discrimlab.pipeline.design import make_cells
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.measures import MEASURES
from discrimlab.pipeline.methods import METHODS
from discrimlab.pipeline.populations import POPULATIONS

# Parameters that have no default, or whose values lead to other kernels.
_PARAMETERS = {
    "grl": [{"k": [0.0, 0.0, 0.1, 0.1, 1.0, 1.0]}],
    "gaussian-groups": [
        {"collinearity": 0.5},
        {"degrees_of_freedom": 5, "outliers": 0.1, "mislabelled": 0.1, "variance_ratio": 2},
        {"test_size": 50},
    ],
    "logistic": [
        {},
        {"binary_predictors": 2, "high_leverage": 0.1, "mislabelled": 0.1},
        {"binary_predictors": 5},
        {"grid": [[0, 1]] * 5, "training_size": 64},
        {"grid": [[0, 1]] * 5, "training_size": 64, "test_size": 50},
        {"fixed_predictors": True},
        {"target_auc": 0.8, "prevalence": 0.3, "test_size": 50},
    ],
    "validity": [{}, {"test_size": 50}],
    "calibration_intercept": [{}, {"in_the_large": True}],
    "llr": [{}, {"keep_last_iterate": True}],
    "rlr": [{}, {"standardize": True, "intercept": False}],
    "penalized": [{}, {"penalty": 1.0}],
}


def _words(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [word for part in typing.get_args(annotation) for word in _words(part)]


def _variants(kinds, make):
    """Each kind as it comes, and then with each word that one of its parameters accepts."""
    made = {}
    for use, kind in kinds.items():
        given = _PARAMETERS.get(use, [{}])
        fields = kind.model_fields.items()
        words = [{key: w} for key, f in fields for w in _words(f.annotation) if w != f.default]
        for parameters in given:
            made[f"{use}{parameters}"] = make(use, parameters)
        for word in words:
            with suppress(InputError):  # it needs further parameters
                made[f"{use}{word}"] = make(use, given[0] | word)
    return made


def cells():
    def make(use, parameters):
        table = {"kind": use, "predictors": 5, "training_size": 40, **parameters}
        return make_cells(table, {}, [], Path())[0]

    return _variants(POPULATIONS, make)


def methods():
    return _variants(METHODS, lambda use, given: registry.make_method(use, given, Path(), use))


def measures(cell, method):
    """Those that have a meaning for this population and method."""
    suitable = {}
    made = _variants(MEASURES, lambda use, given: registry.make_measure(use, given, Path(), use))
    for name, measure in made.items():
        with suppress(ValueError):
            measure.check(cell.population, method)
            suitable[name] = measure
    return suitable


def combinations():
    """Named (cell, methods, measures) that between them use everything."""
    all_cells, all_methods = cells(), methods()
    first, llr = next(iter(all_cells.values())), {"llr": all_methods["llr{}"]}
    cheap = {"coefficients", "standard_errors", "tuning", "actual_error"}
    for name, method in all_methods.items():
        suitable = measures(first, method).items()
        yield name, first, {name: method}, {k: m for k, m in suitable if m.use in cheap}
    for name, cell in all_cells.items():
        suitable = measures(cell, llr["llr"])
        if cell is not first:  # resampling is the same in every population
            suitable = {k: m for k, m in suitable.items() if "resampling" not in type(m).__module__}
        yield name, cell, llr, suitable
    # A resample has weights, for which every method's kernels are compiled again.
    yield from (
        (f"resampled {name}", first, {name: method}, {"loo": MEASURES["leave_one_out_error"]()})
        for name, method in all_methods.items()
    )
