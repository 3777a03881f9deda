"""Which replicates of which columns a block still lacks."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from discrimlab.pipeline.store.layout import Column
from discrimlab.pipeline.store.parts import Part


class Gap(NamedTuple):
    """These columns lack the block's replicates from `low` up to `high`."""

    low: int
    high: int
    columns: tuple[Column, ...]

    @property
    def replicates(self) -> int:
        return self.high - self.low

    @property
    def fits(self) -> int:
        return self.replicates * len({method for _, method in self.columns})


def find_gaps(starts: Mapping[Column, int], count: int, parts: Sequence[Part] = ()) -> list[Gap]:
    """`starts` gives how many replicates each column holds, and `count` how many it should."""
    edges = {count, *starts.values(), *(edge for part in parts for edge in (part.low, part.high))}
    gaps: list[Gap] = []
    for low, high in itertools.pairwise(sorted(edge for edge in edges if edge <= count)):
        held = {c for part in parts if part.low <= low < part.high for c in part.fingerprints}
        columns = tuple(c for c, start in starts.items() if start <= low and c not in held)
        if gaps and (gaps[-1].high, gaps[-1].columns) == (low, columns):
            low = gaps.pop().low
        if columns:
            gaps.append(Gap(low, high, columns))
    return gaps


def fits_in(gaps: Iterable[Gap]) -> int:
    return sum(gap.fits for gap in gaps)


def filled(gaps: Sequence[Gap], method: str, count: int) -> list[tuple[int, int]]:
    """The stretches of a block's `count` replicates in which a method lacks nothing."""
    own = [gap for gap in gaps if any(name == method for _, name in gap.columns)]
    starts, stops = [0, *(gap.high for gap in own)], [*(gap.low for gap in own), count]
    return [(low, high) for low, high in zip(starts, stops) if low < high]
