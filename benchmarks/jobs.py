"""One cell's job, for discrimlab and for its peers: their times, and whether they agree."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import timing
from benchmarks.checks import Check, same_law, same_values
from benchmarks.peers.study import STEPS, Peer
from discrimlab.kernels.engine.compiling import Tier
from discrimlab.kernels.engine.cpu import cpu_device
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.folds import stratified_folds
from discrimlab.pipeline.simulation import Simulation, record_draw, training_sets
from discrimlab.workflows.catalogue import load_study

_SEED = 1
_MOST_CHECKED = 200


def gaussian(p: int, n: int, share: float = 0.35) -> dict[str, Any]:
    """Unequal groups, close enough that most samples are not separated."""
    correlation = {"covariance": "ar1", "collinearity": 0.6} if p > 1 else {}
    sizes = {"predictors": p, "training_size": n, "training_share": share}
    return {"kind": "gaussian-groups", "distance": 1.5, **correlation, **sizes}


def title(entry: str | dict[str, Any]) -> str:
    """Of a method, as a study file gives it."""
    if isinstance(entry, str):
        return f"`{entry}`"
    words = (f"{k} = {v}" for k, v in entry.items() if k != "use" and not isinstance(v, list))
    return ", ".join([title(entry["use"]), *words])


class Times(NamedTuple):
    """Per replicate."""

    ours: float
    peers: dict[str, float]

    @property
    def theirs(self) -> float:
        return min(self.peers.values())

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


@dataclass
class Job:
    cell: Cell
    methods: dict[str, Any]
    measures: dict[str, Any]

    @classmethod
    def of(cls, population: dict[str, Any], method: Any, measure: Any) -> "Job":
        study = load_study({"population": population, "methods": [method], "measures": [measure]})
        return cls(study.cells[0], study.methods, study.measures)

    @cached_property
    def simulation(self) -> Simulation:
        return Simulation(self.cell, _SEED, self.methods, self.measures, tier=Tier.SPECIAL)

    @cached_property
    def peers(self) -> dict[str, Peer]:
        return {n: Peer(self.cell, self.methods, self.measures, s) for n, s in STEPS.items()}

    def our_seconds(self, seconds: float) -> float:
        width = cpu_device().width
        self.simulation.run(0, 1)  # touches its memory
        return timing.per_replicate(partial(self.simulation.run, 0), seconds, width, width)

    def their_seconds(self, seconds: float) -> dict[str, float]:
        """`check` must come first, as it compiles the Numba loops."""
        for peer in self.peers.values():
            next(peer.draws(1))
        return {n: timing.per_replicate(p.run, seconds, 1, p.batch) for n, p in self.peers.items()}

    def measure(self, seconds: float) -> tuple[Times, Check]:
        ours = self.our_seconds(seconds)
        check = self.check(worth_checking(ours, seconds))
        return Times(ours, self.their_seconds(seconds)), check

    def data(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return training_sets(self.cell, _SEED, range(count))

    def _our_folds(self, count: int, folds: int, purpose: str) -> np.ndarray:
        sample = record_draw(self.cell, _SEED).sample
        fold, replicate = stratified_folds(sample, folds, purpose), sample.random.replicate
        batch = cpu_device().load(sample.tape, [replicate, fold], count)
        batch.write(replicate, np.arange(count))
        batch.run(count)
        return batch.read(fold, count)

    def check(self, count: int) -> Check:
        """Fit by fit on our training sets, or by distribution where random numbers must differ."""
        ours, (X, y), check = self.simulation.run(0, count), self.data(count), Check()
        for peer in self.peers.values():
            if fixed := peer.population.is_fixed:
                theirs = peer.score(X.mT.copy(), y, given_folds=partial(self._our_folds, count))
            else:
                theirs = peer.run(count)
            for measure, values in theirs.items():
                exact = fixed and self.measures[measure].use != "bootstrap_error"
                for place, name in enumerate(self.methods):
                    compare = same_values if exact else same_law
                    check += compare(f"{measure} of {name}", ours[measure, name], values[:, place])
        return check


def worth_checking(seconds_each: float, seconds: float) -> int:
    """As many replicates as the peers can check in about the time that timing them takes."""
    return int(np.clip(max(seconds, 0.02) / (20 * seconds_each), 2, _MOST_CHECKED))
