"""A run's results as labelled arrays that are read on demand, and checked against the records.

This is the part of an xarray Dataset that an analysis needs. Commands use it directly, as
importing xarray, and with it pandas and Dask, would take longer than a short run.
"""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from discrimlab.pipeline.store import metadata
from discrimlab.pipeline.store.layout import dtype_of, fill_of
from discrimlab.pipeline.store.manifest import CellIndex
from discrimlab.pipeline.store.reader import StoredRun
from discrimlab.pipeline.store.shards import DamagedFile, damage_error


class Variable(NamedTuple):
    dims: tuple[str, ...]
    array: Any
    """Anything that a tuple of slices can index, and that NumPy can then convert."""
    attrs: Mapping[str, Any]

    def read(self, places: Mapping[str, Sequence[int]]) -> NDArray[Any]:
        """The values at these rising places, with one axis for each key, in the keys' order.

        A dimension that the variable lacks has length 1.
        """
        wanted = [places[dim] for dim in self.dims]
        values = np.asarray(self.array[tuple(slice(x[0], x[-1] + 1) for x in wanted)])
        for axis, kept in enumerate(wanted):
            if len(kept) < values.shape[axis]:
                values = values.take(np.subtract(kept, kept[0]), axis)
        values = values.transpose([self.dims.index(dim) for dim in places if dim in self.dims])
        return np.expand_dims(values, [i for i, dim in enumerate(places) if dim not in self.dims])


@dataclass(frozen=True)
class Cube:
    """`variables` are the measures and `status`."""

    variables: dict[str, Variable]
    coords: dict[str, Variable]
    sizes: dict[str, int]
    attrs: Mapping[str, Any]

    def labels(self, name: str) -> list[Any]:
        if name not in self.coords:
            return list(range(self.sizes[name]))
        return list(np.atleast_1d(np.asarray(self.coords[name].array)).tolist())


class _Grid:
    """The latest study's axes, and where each of its cells lies in the store."""

    def __init__(self, run: StoredRun) -> None:
        manifest, asked = run.manifest, run.shown
        places = {name: {x: i for i, x in enumerate(xs)} for name, xs in asked.factors.items()}
        self.cells: dict[tuple[int, ...], CellIndex] = {}
        for cell in asked.cells:
            labels = manifest.labels(cell)
            self.cells[tuple(places[name][labels[name]] for name in places)] = cell
        self.shape = tuple(map(len, asked.factors.values()))
        self.replicates = max(map(run.extent, asked.cells))
        self.terms = max(manifest.cells[cell].terms for cell in asked.cells)


class _StoredArray:
    def __init__(self, run: StoredRun, grid: _Grid, name: str) -> None:
        self._run, self._grid, self._name = run, grid, name
        terms = (grid.terms,) if name in run.manifest.per_term else ()
        self.shape = (len(run.shown.methods), *grid.shape, grid.replicates, *terms)
        self.dtype = np.dtype(dtype_of(name))

    def __getitem__(self, key: tuple[int | slice, ...]) -> NDArray[Any]:
        picked = [range(size)[part] for size, part in zip(self.shape, key)]
        ranges = [range(part, part + 1) if isinstance(part, int) else part for part in picked]
        axis = 1 + len(self._grid.shape)
        first, stop = ranges[axis].start, max(ranges[axis].stop, ranges[axis].start)
        shape = (*map(len, ranges[:axis]), stop - first, *self.shape[axis + 1 :])
        values = np.empty(shape, self.dtype)
        methods = [self._run.shown.methods[i] for i in ranges[0]]
        for place in itertools.product(*map(enumerate, ranges[1:axis])):
            cell = self._grid.cells.get(tuple(level for _, level in place))
            target: Any = (slice(None), *(i for i, _ in place))
            self._fill(values[target], methods, cell, first)
        values = values[(*[slice(None)] * axis, slice(None, None, ranges[axis].step))]
        if len(ranges) > axis + 1:
            values = values[..., ranges[-1].start : ranges[-1].stop : ranges[-1].step]
        return values.reshape([len(part) for part in picked if isinstance(part, range)])

    def _fill(
        self, target: NDArray[Any], methods: list[str], cell: CellIndex | None, first: int
    ) -> None:
        """Write a cell's values from replicate `first` on into `target` (method, replicate)."""
        run, size, stop = self._run, self._run.manifest.layout.block, first + target.shape[1]
        target[...] = fill_of(self._name)
        if cell is None:
            return
        for block in range(first // size, -(-min(stop, run.extent(cell)) // size)):
            try:
                shown = list(run.finished((cell, block), self._name, methods))
            except DamagedFile as damage:
                raise damage_error(damage) from None
            for method, offset, values in shown:
                start = block * size + offset
                low, high = max(first, start), min(stop, start + len(values))
                if low < high:
                    place = (slice(low - first, high - first), *map(slice, values.shape[1:]))
                    target[methods.index(method)][place] = values[low - start : high - start]


def cube_of(run: StoredRun) -> Cube:
    """What the run's latest study asks for, in that study's order.

    It has two coordinates over the cells: `replicates`, the number asked for (0 in an excluded
    cell), and, with per-term measures, `true_coefficients`.
    """
    run.verify_records()
    manifest, asked, grid = run.manifest, run.shown, _Grid(run)
    factors, variables, sizes = tuple(asked.factors), {}, dict[str, int]()
    for name in (*asked.measures, "status"):
        array = _StoredArray(run, grid, name)
        dims = ("method", *factors, "replicate", "term")[: len(array.shape)]
        variables[name] = Variable(dims, array, metadata.variable_attributes(manifest, name))
        sizes |= dict(zip(dims, array.shape))
    labels = {"method": asked.methods, **asked.factors}
    coords = {name: Variable((name,), metadata.label_array(x), {}) for name, x in labels.items()}
    wanted, truth = np.zeros(grid.shape, int), np.full((*grid.shape, grid.terms), np.nan)
    for place, cell in grid.cells.items():
        wanted[place], known = run.extent(cell), manifest.cells[cell].true_coefficients or []
        truth[place][: len(known)] = known
    coords["replicates"] = Variable(factors, wanted, {})
    if "term" in sizes:
        coords["term"] = Variable(("term",), np.array(metadata.term_names(grid.terms)), {})
        coords["true_coefficients"] = Variable((*factors, "term"), truth, {})
    done, total = run.progress()
    attrs = {"path": str(run.path), "fits_done": done, "fits_total": total}
    attrs["provenance"] = json.dumps(run.provenance())
    return Cube(variables, coords, sizes, metadata.run_attributes(manifest) | attrs)
