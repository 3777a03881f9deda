"""A replicate's numbers: right, and the same however they are computed."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import ndtr

from discrimlab import fit
from discrimlab.kernels import resampling
from discrimlab.kernels.engine.cpu import cpu_device
from discrimlab.kernels.status import OK
from discrimlab.pipeline.folds import stratified_folds
from discrimlab.pipeline.simulation import Simulation, record_draw, training_sets
from discrimlab.workflows.catalogue import load_study
from tests.reference import collinearity as reference
from tests.reference import modern
from tests.studies import small_study

THESIS = ["ldf", "bldf", "llr", "rlr", "pclr"]


def one_cell(methods, measures, distance=2, size=40):
    factors = {"distance": [distance], "training_size": [size]}
    return load_study(small_study(methods=methods, measures=measures, factors=factors))


def simulate(study, start, stop, **options):
    arguments = (study.cells[0], study.seed, study.methods, study.measures)
    return Simulation(*arguments, **options).run(start, stop)


def cases(study, count):
    return training_sets(study.cells[0], study.seed, range(count))


def errors(b, X, y):
    return (b[0] + X @ b[1:] > 0) != (y == 1)


def test_measures_match_the_reference():
    measures = ["actual_error", "apparent_error", "squared_error", "coefficients"]
    study = one_cell(THESIS, [*measures, "plug_in_error", "condition_number"])
    results, population = simulate(study, 0, 20), reference.population(0.01, 2)
    assert (results["status", "llr"] == OK).sum() > 15
    for name in THESIS:
        for i, (X, y) in enumerate(zip(*cases(study, 20))):
            if results["status", name][i] != OK:
                assert all(np.isnan(results[measure, name][i]).all() for measure in measures)
                continue
            b, (mean1, mean0, pooled) = getattr(reference, name)(X, y), reference._moments(X, y)
            expected = {
                "coefficients": b,
                "actual_error": reference.actual_error(b, population),
                "apparent_error": reference.apparent_error(b, X, y),
                "squared_error": reference.squared_error(b, population),
                "plug_in_error": reference.actual_error(
                    b, reference.Population(mean1, mean0, pooled, b)
                ),
                "condition_number": np.sqrt(np.linalg.cond(pooled)),
            }
            for measure, value in expected.items():
                assert results[measure, name][i] == pytest.approx(value, rel=1e-6, abs=1e-8)


def test_ldf_has_its_known_expectation():
    study, n = one_cell(["ldf"], ["coefficients", "actual_error"]), 40
    results = simulate(study, 0, 40_000)
    slopes = results["coefficients", "ldf"][:, 1:]
    expected = n / (n - 5 - 3) * reference.population(0.01, 2).beta[1:]
    assert (abs(slopes.mean(0) - expected) < 4 * slopes.std(0) / 200).all()
    assert results["actual_error", "ldf"].min() > ndtr(-1)


ITERATIVE = [*THESIS, "pruzek", "l2e", "firth", "flic", "flac", "penalized"]


def test_bits_do_not_depend_on_lane_or_on_other_methods():
    study = one_cell(ITERATIVE, ["coefficients", "actual_error"], distance=2.5)
    together = simulate(study, 0, 90)
    for start in (1, 3, 6):
        for column, values in simulate(study, start, 90).items():
            np.testing.assert_array_equal(values, together[column][start:], str(column))
    for name in ITERATIVE:
        alone = simulate(study, 0, 90, columns=[("coefficients", name)])["coefficients", name]
        np.testing.assert_array_equal(alone, together["coefficients", name])
        # `fit` compiles for any number of predictors, and the study for exactly five.
        if name != "penalized":  # whose folds are drawn by replicate
            np.testing.assert_array_equal(fit(name, *cases(study, 90))["coefficients"], alone)


_ON_AVX2 = """
import sys, numpy as np
from tests.test_simulation import *
assert cpu_device().width == 4
np.save(sys.argv[1], thesis_numbers())
"""


def thesis_numbers():
    study = one_cell(THESIS, ["actual_error", "apparent_error", "squared_error"], distance=3)
    return np.array([values for _, values in sorted(simulate(study, 0, 500).items())])


@pytest.mark.skipif(cpu_device().width != 8, reason="needs a processor with AVX-512")
def test_bits_are_the_same_with_avx2_and_avx512(tmp_path):
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    command = [sys.executable, "-c", _ON_AVX2, tmp_path / "numbers.npy"]
    subprocess.run(command, env=os.environ | target, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "numbers.npy"), thesis_numbers())


def test_draws_follow_the_cells_content_not_its_spelling():
    def first_cases(seed=1, **population):
        values = small_study(seed=seed, factors={"training_size": [10]})
        values["population"] |= population
        return cases(load_study(values), 1)[0]

    np.testing.assert_array_equal(first_cases(distance=1), first_cases(distance=1.0, predictors=5))
    assert not np.isin(first_cases(seed=2**32 + 1), first_cases()).any()
    assert not np.isin(first_cases(test_size=50), first_cases(test_size=60)).any()


REFITTED = [
    *THESIS,
    *("ols", "ridge", "pc", "pruzek", "equal", "firth", "flic", "flac", "shrinkage_lda", "l2e"),
    {"name": "penalized", "penalty": "aic"},
    {"name": "liu", "standardize": True},
]


def refit_errors(study, name, X, y, training, scored):
    """For each set of training rows, the errors on the scored weights, and whether it failed.

    A failed `llr` is scored as R's glm leaves it. Any other gives the held-out cases to the class
    that is larger among the training rows.
    """
    method = study.methods[name]
    fits = fit(method.use, X[training], y[training], **method.parameters())
    wrong = []
    for b, status, rows, weights in zip(fits["coefficients"], fits["status"], training, scored):
        if name == "llr" and status == "separated":
            b = modern.glm(X[rows], y[rows])
        guessed = (y != (y[rows].mean() > 0.5)) @ (1.0 * (weights == 1))
        wrong.append(guessed if np.isnan(b[0]) else errors(b, X, y) @ weights)
    return np.array(wrong), fits["status"] != "ok"


def test_leave_one_out_equals_a_loop_of_refits():
    failed = {"name": "failed_share", "use": "leave_one_out_error", "value": "failed_refits"}
    study, n = one_cell(REFITTED, ["leave_one_out_error", failed], size=30), 30
    results, others = simulate(study, 0, 12), np.array([np.delete(range(n), i) for i in range(n)])
    assert np.nanmax(results["failed_share", "llr"]) > 0
    for name in study.methods:
        for i, (X, y) in enumerate(zip(*cases(study, 12))):
            if results["status", name][i] == OK:
                wrong, has_failed = refit_errors(study, name, X, y, others, np.eye(n))
                assert results["failed_share", name][i] == has_failed.mean(), name
                assert results["leave_one_out_error", name][i] == wrong.mean(), name


def drawn(study, count, record):
    sample = record_draw(study.cells[0], study.seed).sample
    output = record(sample)
    batch = cpu_device().load(sample.tape, [sample.random.replicate, output], count)
    batch.write(sample.random.replicate, np.arange(count))
    batch.run(count)
    return batch.read(output, count)


def test_cross_validation_equals_a_loop_over_its_folds():
    study = one_cell(REFITTED, [{"use": "cross_validated_error", "folds": 5}])
    results = simulate(study, 0, 8)
    folds = drawn(study, 8, lambda sample: stratified_folds(sample, 5, "folds"))
    for name in study.methods:
        for i, (X, y) in enumerate(zip(*cases(study, 8))):
            held = folds[i] == np.arange(5)[:, None]
            training = np.nonzero(~held)[1].reshape(5, -1)
            wrong, _ = refit_errors(study, name, X, y, training, held * 1.0)
            if results["status", name][i] == OK:
                expected = wrong.sum() / 40
                assert results["cross_validated_error", name][i] == pytest.approx(expected), name


def test_cross_validation_does_not_flatter_a_method_that_often_fails():
    """Dropping the separated folds put llr's estimate a third below its actual error."""
    failed = {"name": "failed_share", "use": "cross_validated_error", "value": "failed_refits"}
    study = one_cell(["llr", "rlr"], ["actual_error", "cross_validated_error", failed], 3, 40)
    results = simulate(study, 0, 4000)
    for name in study.methods:
        assert np.nanmean(results["failed_share", name]) > 0.1
        bias = results["cross_validated_error", name] - results["actual_error", name]
        assert np.nanmean(bias) > 0, name


def test_the_bootstrap_equals_a_loop_over_its_resamples():
    def weights(sample):
        tape = sample.tape
        fixed = (sample.y, tape.constant([20, 20]))
        uniforms = (sample.random.uniform("bootstrap", 40, round=number) for number in range(6))
        kernel = resampling.bootstrap_weights
        return tape.array(
            [tape.compute(kernel, *fixed, u, tape.empty(40), shape=[40]) for u in uniforms]
        )

    measures = [{"use": "bootstrap_error", "resamples": 6}, "apparent_error"]
    study = one_cell(REFITTED, measures, distance=1)
    results, counts = simulate(study, 0, 4), drawn(study, 4, weights).reshape(4, 6, 40).astype(int)
    for name in study.methods:
        for i, (X, y) in enumerate(zip(*cases(study, 4))):
            rows = np.array([np.repeat(range(40), each) for each in counts[i]])
            optimism, _ = refit_errors(study, name, X, y, rows, 1.0 - counts[i])
            if results["status", name][i] == OK:
                expected = results["apparent_error", name][i] + optimism.mean() / 40
                assert results["bootstrap_error", name][i] == pytest.approx(expected)
