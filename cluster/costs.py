"""What the work that is left will cost, as learnt from the work that is done."""

import math
from collections import defaultdict

from discrimlab.kernels.engine.compiling import Tier
from discrimlab.pipeline.design import Cell
from discrimlab.pipeline.pilot import Kernels, kernel_kind, size_of, try_cell
from discrimlab.pipeline.store.lacking import Gap
from discrimlab.pipeline.store.layout import Column
from discrimlab.pipeline.study import Study

# Before anything is measured: the quickest methods' time for a fit, by `size_of` its cell.
_FIRST_GUESS = 5e-10
_PILOT_SECONDS = 0.005
_WEIGHT_OF_NEWS = 0.3

_Columns = tuple[Column, ...]
_Kind = tuple[_Columns, int]


def _kind(cell: Cell, gap: Gap) -> _Kind:
    """Work that shares a rate. A user's method need not follow `size_of`, hence the size class."""
    return gap.columns, round(2 * math.log2(size_of(cell)))


class Costs:
    """All times are one core's, in seconds. A rate is a replicate's time by its cell's size."""

    def __init__(self) -> None:
        self.per_block = 0.003
        """Recording its program and writing its files."""
        self._size_left: dict[_Kind, float] = defaultdict(float)
        self._rates: dict[_Kind, float] = {}
        self._latest: dict[_Columns, float] = {}
        self._per_fit = _FIRST_GUESS
        self._to_try: dict[tuple[str, int, int], Cell] = {}
        self._kernels: Kernels | None = None

    def _rate(self, kind: _Kind) -> float:
        rate = self._rates.get(kind) or self._latest.get(kind[0])
        return rate or self._per_fit * len({method for _, method in kind[0]})

    def per_replicate(self, cell: Cell, gap: Gap) -> float:
        return self._rate(_kind(cell, gap)) * size_of(cell)

    def seconds_left(self, blocks: int) -> float:
        computing = sum(self._rate(kind) * size for kind, size in self._size_left.items())
        return max(computing, 0.0) + blocks * self.per_block

    def add(self, cell: Cell, gap: Gap) -> None:
        self._size_left[_kind(cell, gap)] += gap.replicates * size_of(cell)
        self._to_try.setdefault(kernel_kind(cell), cell)

    def finish(self, cell: Cell, gap: Gap, seconds: float) -> None:
        kind, size = _kind(cell, gap), gap.replicates * size_of(cell)
        self._size_left[kind] -= size
        measured = seconds / size
        old = self._rates.get(kind, measured)
        self._rates[kind] = self._latest[gap.columns] = old + _WEIGHT_OF_NEWS * (measured - old)

    def learn_overhead(self, seconds: float) -> None:
        """From a task's time per block outside the fits. Compiling is not to be taken for it."""
        self.per_block += _WEIGHT_OF_NEWS * (min(seconds, 3 * self.per_block) - self.per_block)

    def tier(self, seconds_spent: float) -> Tier:
        """For the next task. A run to a precision shows only as it goes how long it will be."""
        seconds = seconds_spent + self.seconds_left(0)
        return self._kernels.tier_for(seconds) if self._kernels else Tier.GENERAL

    def run_pilot(self, study: Study, cores: int) -> None:
        """Compile what the work needs, on this many cores, and time it."""
        columns = list(dict.fromkeys(c for some, _ in self._size_left for c in some))
        if not columns:
            return
        self._kernels = Kernels(study, self._to_try.values(), columns)
        tier = self._kernels.compile(self.seconds_left(0), cores)
        rates = [
            try_cell(study, cell, tier, _PILOT_SECONDS, columns).seconds_per_replicate
            / size_of(cell)
            for cell in self._to_try.values()
        ]
        self._per_fit = sum(rates) / len(rates) / len({method for _, method in columns})
        self._kernels.compile(self.seconds_left(0), cores)
