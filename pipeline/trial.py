"""Try a study's own code on a few replicates, before anything is written."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from discrimlab.kernels.engine.program import Floats
from discrimlab.kernels.formulas import Array
from discrimlab.kernels.status import ERROR, FAILED, OK, ONE_CLASS, TIMEOUT
from discrimlab.pipeline.agreement import compare
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.measures.base import Measure
from discrimlab.pipeline.measures.of_fit import Coefficients
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.notices import Notice, Notices
from discrimlab.pipeline.populations.base import Draw
from discrimlab.pipeline.simulation import Results, Simulation, record_draw
from discrimlab.pipeline.study import Study
from discrimlab.pipeline.user import slips
from discrimlab.pipeline.user.base import UserComponent
from discrimlab.pipeline.user.methods import PythonMethod
from discrimlab.pipeline.user.populations import TEST_SIZE, UserPopulation

_Item = TypeVar("_Item")

_CELLS = 8
_FITS = 48
# Code may honestly have nothing to give on most samples, so it gets many more chances.
_CELLS_IF_EMPTY = 200
_FITS_IF_EMPTY = 2000
_GOOD_FITS = 8
_SECONDS_ONCE_IT_WORKS = 0.5
_SECONDS_FOR_MORE_POPULATIONS = 5
# Each of these takes a whole timeout, so the trial has less patience with them.
_TIMEOUTS = 10
_WAITING_SECONDS = 100
_CASES_TO_SHOW_A_RELATION = 2000

_OWN_RANDOMNESS = (
    "gives other results each time that it is called on one replicate, so nothing was run. It has "
    "a random generator of its own, or keeps something between calls. Give it a parameter `rng`, "
    "and draw from that or seed your generator from it"
)


class _Attempt(NamedTuple):
    """One call of the code under trial."""

    results: Results
    failure: Notice | None
    is_empty: bool
    """Whether the code returned None or NaN."""
    again: Callable[[], "_Attempt"]


class _ScoresAndLabels(Measure):
    use = "scores and labels"
    per_term = True

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        X, y, tape = draw.sample.X, draw.sample.y, draw.sample.tape
        if fit.scores is not None:
            return tape.array([fit.scores(X), y]).flat()
        assert fit.rule is not None
        scores = tape.empty(len(y))
        tape.call(_linear_scores, [X, fit.rule], [scores])
        return tape.array([scores, y]).flat()


def _linear_scores(X: Floats, rules: Floats) -> list[Floats]:
    with np.errstate(all="ignore"):
        return [rules[:, :1] + np.einsum("rnp,rp->rn", X, rules[:, 1:])]


def try_user_code(study: Study) -> None:
    """Raises InputError if some of it never works, or has a slip that would spoil the results."""
    began, tried = time.monotonic(), set[str]()
    for cell in varied_cells(study.cells, _CELLS):
        if isinstance(population := cell.population, UserPopulation):
            in_time = time.monotonic() - began < _SECONDS_FOR_MORE_POPULATIONS
            if in_time or population.bound.code.key not in tried:
                _try_population(study, cell, population)
                tried.add(population.bound.code.key)
    for name, method in study.methods.items():
        if isinstance(method, UserComponent):
            _try_method(study, name, method)
    for name, measure in study.measures.items():
        if isinstance(measure, UserComponent):
            _try_measure(study, name, measure)


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """Up to `count` of them, evenly spaced from the first to the last."""
    places = np.unique(np.linspace(0, len(items) - 1, min(count, len(items))).round())
    return [items[int(place)] for place in places]


def varied_cells(cells: Sequence[Cell], count: int) -> list[Cell]:
    """An even spread, and a cell for each function that draws a population."""
    by_code = {
        cell.population.bound.code.key: cell
        for cell in reversed(cells)
        if isinstance(cell.population, UserPopulation)
    }
    return list(dict.fromkeys([*spread(cells, count), *by_code.values()]))


def _try_method(study: Study, name: str, method: Method) -> None:
    # A model that is not linear can also fail when it is asked for scores.
    outputs: dict[str, Measure] = {"coefficients": Coefficients()} if method.is_linear else {}
    outputs["scores"] = _ScoresAndLabels()
    place = f"method {name}"
    attempts = _fits(study, [name], outputs, of_measure=False)
    empty = 'Return the fit. If it truly has none, return the reason, such as "separated"'
    good = _until_it_works(place, attempts, empty, _hint(method))
    fitted = [each.results for each in good if each.results["status", name][0] == OK]
    scored = [results["scores", name].reshape(2, -1) for results in fitted]
    if method.is_linear:
        slips.refuse_least_squares(place, scored)
        return
    slips.refuse_probabilities(place, scored)
    if slips.are_classes(scored) and (needy := _measure_of_log_odds(study, method)):
        raise InputError(
            f"{place} gives classes as its scores, and measure {needy} needs log odds; "
            "return those, or remove the measure"
        )


def _measure_of_log_odds(study: Study, method: Method) -> str | None:
    without = method.model_copy(update={"log_odds": False})
    for name, measure in study.measures.items():
        try:
            measure.check(study.cells[0].population, without)
        except ValueError:
            return name
    return None


def _try_measure(study: Study, name: str, measure: Measure) -> None:
    attempts = _fits(study, list(study.methods), {name: measure}, of_measure=True)
    _until_it_works(f"measure {name}", attempts, "Return a number, or remove the measure")


def _hint(method: Method) -> str:
    if not isinstance(method, PythonMethod):
        return ""
    profile = method.bound.profile
    if profile.is_estimator or "y" in map(str.lower, profile.positional):
        return ""
    return (
        "\nIt was given X and y. If it is a shrinkage rule, name its first parameter eigenvalues."
    )


def _fits(
    study: Study, methods: list[str], measures: Mapping[str, Measure], of_measure: bool
) -> Iterator[_Attempt]:
    """The fits that reach the code under trial, from each cell and method in turn."""
    simulations: dict[tuple[Cell, str, bool], Simulation] = {}

    def attempt(cell: Cell, name: str, replicate: int, is_repeat: bool = False) -> _Attempt:
        # A repeat has a program of its own, because a rule is called when that is recorded.
        if (key := (cell, name, is_repeat)) not in simulations:
            method = {name: study.methods[name]}
            simulations[key] = Simulation(cell, study.seed, method, measures, replicates=1)
        simulation = simulations[key]
        simulation.notices.by_key.clear()
        results = simulation.run(replicate, replicate + 1)
        notices = simulation.notices.by_key.values()
        failure = next((n for n in notices if n.replicate is not None and n.method), None)
        values, status = results[next(iter(measures)), name], results["status", name][0]
        is_empty = bool(np.isnan(values).all() if of_measure else status == FAILED)
        return _Attempt(results, failure, is_empty, partial(attempt, cell, name, replicate, True))

    few, many = (varied_cells(study.cells, count) for count in (_CELLS, _CELLS_IF_EMPTY))
    reached = 0
    for turn in range(_FITS_IF_EMPTY):
        number, method = divmod(turn, len(methods))
        if number >= _FITS and not reached:
            return
        cells = few if number < _FITS else many
        made = attempt(cells[number % len(cells)], methods[method], number)
        status = made.results["status", methods[method]][0]
        was_called = made.failure or status not in (ERROR, TIMEOUT, ONE_CLASS)
        if status == OK if of_measure else was_called:
            reached += 1
            yield made


def _until_it_works(
    place: str, attempts: Iterator[_Attempt], if_empty: str = "", hint: str = "", what: str = "fits"
) -> list[_Attempt]:
    """Returns a few attempts that worked, each of which gave the same results when repeated."""
    good, failures, empty = list[_Attempt](), list[Notice](), 0
    began = time.monotonic()
    for attempt in attempts:
        if attempt.failure:
            failures.append(attempt.failure)
        elif attempt.is_empty:
            empty += 1
        else:
            good.append(attempt)
            again = attempt.again()
            if not again.failure and compare(attempt.results, again.results).fault(borderline=0):
                raise InputError(f"{place} {_OWN_RANDOMNESS}")
        seconds, bad = time.monotonic() - began, len(failures) + empty
        if good:
            if len(good) == _GOOD_FITS or bad >= _FITS or seconds > _SECONDS_ONCE_IT_WORKS:
                break
        elif (
            len(failures) == _FITS
            or sum(failure.is_timeout for failure in failures) == _TIMEOUTS
            or (bad > 1 and seconds > _WAITING_SECONDS)
        ):
            break
    if good or not (failures or empty):
        return good
    every = f"all {len(failures) + empty:,} {what} of a trial, so nothing was run"
    if not failures:
        raise InputError(f"{place} returned nothing (None or NaN) on {every}. {if_empty}")
    text = failures[0].text.removeprefix("Traceback (most recent call last):\n")
    how = "failed or returned nothing" if empty else "failed"
    raise InputError(f"{place} {how} on {every}:\n{text}{hint}")


def _try_population(study: Study, cell: Cell, population: UserPopulation) -> None:
    place = f"population {population.bound.code.name}"
    place += f" in cell {cell}" if cell.labels else ""
    p = population.predictor_count

    def draw(n: int, replicate: int, stream: int = 0) -> _Attempt:
        notices = Notices()
        values, status = population.draw_outside_a_run(n, replicate, notices.add, stream)
        failure = next((x for x in notices.by_key.values() if x.replicate is not None), None)
        results = {("status", ""): status, ("cases", ""): values}
        return _Attempt(results, failure, False, partial(draw, n, replicate))

    def draws(n: int, count: int) -> Iterator[_Attempt]:
        return (draw(n, replicate) for replicate in range(count))

    def cases(attempt: _Attempt, n: int) -> tuple[Floats, Floats]:
        values = attempt.results["cases", ""][0]
        return values[:-n].reshape(n, p), values[-n:]

    n, test_size = cell.training_size, _test_size(study, cell)
    good = _until_it_works(place, draws(n, _FITS), what=f"draws of {n:,} cases")
    later = (draw(n, _FITS + replicate) for replicate in range(_GOOD_FITS))
    worked = (cases(each, n) for each in itertools.chain(good, later) if not each.failure)
    if slips.are_all_the_same(worked):
        raise InputError(
            f"{place} draws the same cases in every replicate, so nothing was run. It has a seed "
            "of its own, or draws nothing at random. Give it a parameter `rng`, and draw from that"
        )
    if test_size is None:
        return
    _until_it_works(place, draws(test_size, _FITS), what=f"draws of {test_size:,} test cases")
    if "shared_rng" in population.bound.profile.named:
        twins = (draw(n, 0, stream) for stream in range(_GOOD_FITS))
        if slips.are_all_the_same(cases(each, n) for each in twins if not each.failure):
            raise InputError(
                f"{place} draws from `shared_rng` alone, so nothing was run: its test sample would "
                "repeat the training cases. Give it a parameter `rng`, and draw the cases from that"
            )
    else:
        n = _CASES_TO_SHOW_A_RELATION
        large = itertools.takewhile(lambda each: not each.failure, draws(n, _GOOD_FITS))
        if slips.relation_varies([cases(each, n) for each in large]):
            raise InputError(
                f"{place} relates y to X differently in each call, so nothing was run: a training "
                "set and its test sample would come from different populations. Give it a "
                "parameter `shared_rng`, and draw from that whatever the two must share"
            )


def _test_size(study: Study, cell: Cell) -> int | None:
    """The size of the cell's test sample, if any measure needs one."""
    draw, method = record_draw(cell, study.seed), next(iter(study.methods.values()))
    fit = method.fit(draw.sample)
    for measure in study.measures.values():
        measure.score_together(draw, [(method, fit)])
    return draw.memo.get(TEST_SIZE)
