"""Every built-in method, at many shapes, against its peers."""

import math
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

import discrimlab
from benchmarks import timing
from benchmarks.checks import Check, same_values
from benchmarks.jobs import Job, Times, gaussian, title, worth_checking
from benchmarks.options import Options
from benchmarks.peers.study import Peer
from benchmarks.table import Goal, Row, against_fastest, header, line
from discrimlab.kernels.engine.cpu import native_width
from discrimlab.pipeline.methods import METHODS

_PREDICTORS = (2, 5, 10, 20, 50)
_SIZES = (20, 60, 250, 1_000, 10_000)
_LARGEST_IN_MEAN = 1_000
_BATCH_VALUES = 2_000_000
_LONGEST_CALL = 0.15
_VARIANTS = {"penalized": [{"penalty": penalty} for penalty in (1.0, "aic", "loo", "cv")]}
_IN_STUDY, _IN_FIT = "draw and fit", "`fit` on a batch"


def _entries(p: int, options: Options) -> Iterator[dict[str, Any]]:
    for use in filter(options.wants, METHODS):
        required = {"k": np.linspace(0, 1, p + 1).tolist()} if use == "grl" else {}
        for parameters in _VARIANTS.get(use, [required]):
            yield {"use": use, **parameters}


class _Shape:
    """Training sets of one shape, which all methods share, and what a peer takes to draw one."""

    def __init__(self, population: dict[str, Any], options: Options) -> None:
        self._population, self._seconds = population, options.patience()
        job = Job.of(population, "ldf", "coefficients")
        values = population["predictors"] * population["training_size"]
        count = max(math.ceil(options.count(_BATCH_VALUES) / values), native_width())
        self.X, self.y = job.data(count)
        self._by_column = self.X.mT.copy()  # the peers' layout, which they get for nothing
        self._drawing = {name: self._drawing_seconds(peer) for name, peer in job.peers.items()}

    def _drawing_seconds(self, peer: Peer) -> float:
        def draw(count: int) -> None:
            deque(peer.draws(count), 0)

        draw(1)
        return timing.per_replicate(draw, self._seconds, 1, peer.batch)

    def _peer_fits(self, peer: Peer, count: int) -> None:
        done = 0
        while done < count:
            first = done % len(self.y)
            some = slice(first, first + min(peer.batch, count - done))
            peer.score(self._by_column[some], self.y[some])
            done += len(self.y[some])

    def fit_seconds(self, entry: dict[str, Any], count: int) -> float:
        parameters = {key: value for key, value in entry.items() if key != "use"}
        X, y = self.X[:count], self.y[:count]
        fit = partial(discrimlab.fit, entry["use"], X, y, **parameters)
        return min(timing.once(fit), timing.best(fit, self._seconds)) / len(X)

    def measure(self, entry: dict[str, Any]) -> tuple[dict[str, Times], Check]:
        job, seconds = Job.of(self._population, entry, "coefficients"), self._seconds
        in_study, width = job.our_seconds(seconds), native_width()
        check = job.check(worth_checking(in_study, seconds))
        in_fit = self.fit_seconds(entry, math.ceil(_LONGEST_CALL / 3 / in_study / width) * width)
        peers = {
            name: timing.per_replicate(partial(self._peer_fits, peer), seconds, 1, peer.batch)
            for name, peer in job.peers.items()
        }
        with_draws = {name: time + self._drawing[name] for name, time in peers.items()}
        return {_IN_STUDY: Times(in_study, with_draws), _IN_FIT: Times(in_fit, peers)}, check


def _over_sizes(what: str, case: str, times: dict[int, Times]) -> Row:
    """The geometric mean over training sizes up to 1,000, against the fastest peer at each."""
    counted = [t for n, t in times.items() if n <= _LARGEST_IN_MEAN] or list(times.values())
    ours, theirs = (geometric_mean(each) for each in zip(*((t.ours, t.theirs) for t in counted)))
    winners = " or ".join(sorted({min(t.peers, key=t.peers.__getitem__) for t in counted}))
    by_size = ", ".join(f"{t.ratio:.1f} at {n:,}" for n, t in times.items())
    goal = Goal("never slower", all(t.ratio >= 1 for t in times.values()))
    return Row(what, case, ours, winners, theirs, goal, by_size)


def methods(options: Options) -> Iterator[Row]:
    for p in options.predictors or _PREDICTORS:
        sizes = options.sizes or [n for n in _SIZES if n >= 3 * p][: 1 if options.tiny else None]
        shapes = {n: _Shape(gaussian(p, n), options) for n in sizes}
        for entry in _entries(p, options):
            times, check, per_case = {}, Check(), 0.0
            for n, shape in shapes.items():
                too_long = n > _LARGEST_IN_MEAN and per_case * n * native_width() > _LONGEST_CALL
                if not too_long or options.thorough or options.sizes:
                    times[n], each = shape.measure(entry)
                    check, per_case = check + each, times[n][_IN_STUDY].ours / n
            for way in (_IN_STUDY, _IN_FIT):
                by_size = {n: each[way] for n, each in times.items()}
                row = _over_sizes(title(entry), f"p = {p}, {way}", by_size)
                yield row._replace(check=check) if way == _IN_STUDY else row


def by_predictors(rows: Sequence[Row]) -> str:
    """The rows of `methods`, as a line for each method and a column for each number."""

    def cell(pair: Iterable[Row]) -> str:
        return " / ".join(f"{row.ratio:.1f}{'' if row.goal.met else '†'}" for row in pair)

    cells: dict[str, dict[str, list[Row]]] = {}
    for row in rows:
        cells.setdefault(row.what, {}).setdefault(row.case.partition(",")[0], []).append(row)
    columns = ["Method", *next(iter(cells.values()))]
    lines = [line([name, *map(cell, each.values())]) for name, each in cells.items()]
    key = (
        f"Each cell is {_IN_STUDY} / {_IN_FIT}. † is slower than its peer at some training size. "
        f"Fits checked: {sum((row.check for row in rows), Check())}."
    )
    return "\n".join([header(columns), *lines, "", key])


def random_shapes(options: Options) -> Iterator[Row]:
    rng = np.random.default_rng()
    for _ in range(1 if options.tiny else 3):
        p = int(rng.choice(options.predictors or [round(2 * 20 ** rng.random())]))
        n, share = round(6 * p * 10 ** rng.random()) + 10, round(rng.uniform(0.2, 0.5), 2)
        shape, entries = _Shape(gaussian(p, n, share), options), list(_entries(p, options))
        for place in rng.permutation(len(entries))[:3]:
            times, check = shape.measure(entries[place])
            what, case = title(entries[place]), f"p = {p}, n = {n}, {share:.0%} ones, {_IN_STUDY}"
            yield against_fastest(what, case, *times[_IN_STUDY], check=check).at_least(1)


def usual_practice(options: Options) -> Iterator[Row]:
    from benchmarks.peers.usual import USUAL

    for p in options.predictors or (5,):
        shape = _Shape(gaussian(p, n := 20 * p), options)
        X, y = shape.X[:40], shape.y[:40]
        for use, parameters, library, function in (u for u in USUAL if options.wants(u[0])):

            def loop(function: Any = function, X: Any = X, y: Any = y) -> np.ndarray:
                with warnings.catch_warnings(action="ignore"):
                    return np.array(list(map(function, X, y)))

            entry = {"use": use, **parameters}
            check = same_values(
                use, discrimlab.fit(use, X, y, **parameters)["coefficients"], loop()
            )
            ours = shape.fit_seconds(entry, len(shape.y))
            theirs = timing.best(loop, options.patience(3)) / len(X)
            case = f"p = {p}, n = {n}, {_IN_FIT}"
            yield Row(title(entry), case, ours, f"{library} loop", theirs, check=check).at_least(1)
