"""A change to the numbers for a given seed must come with a new `version`.

Otherwise a stored run would be resumed with the new code, and mix two definitions. After raising
the versions, record the new numbers with `python -m tests.test_fingerprints`.
"""

import functools
import hashlib
import importlib
import json
import pkgutil
import sys
from pathlib import Path

import numpy as np
import pytest

from discrimlab import kernels
from discrimlab.kernels.engine.program import Program
from discrimlab.pipeline.component import digest
from discrimlab.pipeline.measures import MEASURES
from discrimlab.pipeline.simulation import Simulation, training_sets
from tests import everything
from tests.cells import cell_of

RECORDED = Path(__file__).with_name("fingerprints.json")
REPLICATES = 16
OF_A_FIT = ("coefficients", "standard_errors", "tuning")
RESAMPLING = ("leave_one_out_error", "cross_validated_error", "bootstrap_error")


def entry(components, *arrays):
    """The versions of all that the numbers rest on, and a checksum of them and the definitions."""
    values = np.nan_to_num(np.concatenate([np.ravel(array) for array in arrays]), nan=-1.5)
    definitions = digest([component.definition() for component in components])
    versions = ".".join(str(component.version) for component in components)
    return f"{versions} {hashlib.sha256(values.tobytes() + definitions).hexdigest()[:12]}"


def simulated(cell, method, measures):
    results = Simulation(cell, 1, {"method": method}, measures).run(0, REPLICATES)
    return {variable: values for (variable, _), values in results.items()}


def of_populations(cells, llr):
    for name, cell in cells.items():
        yield name, entry([cell.population], *training_sets(cell, 1, range(REPLICATES)))
        measures = everything.measures(cell, llr)
        if cell is not next(iter(cells.values())):  # resampling is the same in every population
            measures = {key: x for key, x in measures.items() if x.use not in RESAMPLING}
        results = simulated(cell, llr, measures)
        for key, measure in measures.items():
            yield f"{key} in {name}", entry([cell.population, llr, measure], results[key])


def of_methods(methods, plain):
    samples = {
        "": plain,
        # An odd size, the general build, and eigenvalues by way of a tridiagonal matrix.
        " on 14 predictors": cell_of("gaussian-groups", predictors=14, training_size=81),
        " on awkward samples": cell_of(
            "gaussian-groups", predictors=5, training_size=24, degrees_of_freedom=2.5, distance=3
        ),
    }
    measures = {use: MEASURES[use]() for use in OF_A_FIT}
    folds = MEASURES["cross_validated_error"](folds=4)
    for name, method in methods.items():
        for where, cell in samples.items():
            if method.use != "grl" or cell.population.predictor_count == 5:
                results = simulated(cell, method, measures).values()
                yield name + where, entry([cell.population, method], *results)
        results = simulated(plain, method, {"folds": folds})
        yield f"{name} refitted", entry([plain.population, method, folds], results["folds"])


@functools.cache
def current():
    """Each entry by name, and the kernels that were launched for them."""
    cells, methods = everything.cells(), everything.methods()
    launched, launch = set(), Program.launch

    def noted(program, kernel, *arguments):
        launched.add(kernel)
        launch(program, kernel, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Program, "launch", noted)
        found = dict(of_populations(cells, methods["llr{}"]))
        return found | dict(of_methods(methods, next(iter(cells.values())))), launched


def changed_under_one_version(recorded, found):
    return [
        name
        for name in recorded.keys() & found.keys()
        if recorded[name] != found[name] and recorded[name].split()[0] == found[name].split()[0]
    ]


def test_the_numbers_are_those_recorded_for_these_versions():
    assert current()[0] == json.loads(RECORDED.read_text())


def test_every_kernel_has_a_part_in_the_recorded_numbers():
    def is_kernel(value):
        return getattr(value, "is_kernel", False) is True

    reached, waiting = set(), list(current()[1])
    while waiting:
        reached.add(kernel := waiting.pop())
        called = map(kernel.__globals__.get, kernel.__code__.co_names)
        waiting += [each for each in called if is_kernel(each) and each not in reached]
    names = [x.name for x in pkgutil.walk_packages(kernels.__path__, "discrimlab.kernels.")]
    modules = [importlib.import_module(name) for name in names if ".engine" not in name]
    assert {x for module in modules for x in vars(module).values() if is_kernel(x)} <= reached


def test_the_recorder_refuses_new_numbers_under_an_old_version():
    recorded = {"same": "1.1 aa", "raised": "1.1 aa", "forgotten": "1.1 aa"}
    found = {"same": "1.1 aa", "raised": "1.2 bb", "forgotten": "1.1 bb", "new": "1 cc"}
    assert changed_under_one_version(recorded, found) == ["forgotten"]


if __name__ == "__main__":
    if names := changed_under_one_version(json.loads(RECORDED.read_text()), current()[0]):
        sys.exit("Raise the version of what changed these numbers:\n" + "\n".join(sorted(names)))
    RECORDED.write_text(json.dumps(current()[0], indent=1) + "\n")
