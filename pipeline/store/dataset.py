"""A run as a lazy xarray Dataset, whose every read is checked against the records."""

import itertools
import json
import uuid
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.core import indexing

from discrimlab.pipeline.by_name import teach_xarray
from discrimlab.pipeline.store import metadata
from discrimlab.pipeline.store.layout import dtype_of, fill_of
from discrimlab.pipeline.store.manifest import CellIndex
from discrimlab.pipeline.store.reader import StoredRun
from discrimlab.pipeline.store.shards import DamagedFile, damage_error

_VALUES_PER_CHUNK = 2_000_000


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


class _Variable(xr.backends.BackendArray):
    def __init__(self, run: StoredRun, grid: _Grid, name: str) -> None:
        self._run, self._grid, self._name = run, grid, name
        terms = (grid.terms,) if name in run.manifest.per_term else ()
        self.shape = (len(run.shown.methods), *grid.shape, grid.replicates, *terms)
        self.dtype = np.dtype(dtype_of(name))

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> NDArray[Any]:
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


def to_dataset(run: StoredRun, chunked: bool = True) -> xr.Dataset:
    """What the run's latest study asks for, in that study's order.

    Beside the measures and `status` it has two coordinates over the cells: `replicates`, the number
    asked for (0 in an excluded cell), and, with per-term measures, `true_coefficients`.
    Without `chunked`, values are read on indexing with no Dask graph, which is quicker by cell.
    """
    teach_xarray()
    run.verify_records()
    manifest, asked, grid = run.manifest, run.shown, _Grid(run)
    factors, variables = list(asked.factors), {}
    for name in (*asked.measures, "status"):
        array = _Variable(run, grid, name)
        dimensions = ("method", *factors, "replicate", "term")[: len(array.shape)]
        attributes = metadata.variable_attributes(manifest, name)
        variables[name] = xr.Variable(dimensions, indexing.LazilyIndexedArray(array), attributes)
    labels = {"method": asked.methods, **asked.factors}
    coordinates: dict[str, Any] = {name: metadata.label_array(x) for name, x in labels.items()}
    wanted, truth = np.zeros(grid.shape, int), np.full((*grid.shape, grid.terms), np.nan)
    for place, cell in grid.cells.items():
        wanted[place], known = run.extent(cell), manifest.cells[cell].true_coefficients or []
        truth[place][: len(known)] = known
    coordinates["replicates"] = (factors, wanted)
    if manifest.per_term & set(asked.measures):
        coordinates["term"] = metadata.term_names(grid.terms)
        coordinates["true_coefficients"] = ((*factors, "term"), truth)
    done, total = run.progress()
    attributes = {"path": str(run.path), "fits_done": done, "fits_total": total}
    attributes["provenance"] = json.dumps(run.provenance())
    results = xr.Dataset(variables, coordinates, metadata.run_attributes(manifest) | attributes)
    if not chunked:
        return results
    chunks, token = _chunks(run, grid), uuid.uuid4().hex
    lazy = {name: results[name].variable for name in variables}
    return results.assign(
        {
            name: variable.chunk(
                {key: size for key, size in chunks.items() if key in variable.dims},
                name=f"{name}-{token}",
            )
            for name, variable in lazy.items()
        }
    )


def _chunks(run: StoredRun, grid: _Grid) -> dict[str, int]:
    """Whole blocks, and several cells where they are small."""
    asked, block = run.shown, run.manifest.layout.block
    width = len(asked.methods) * (grid.terms if run.manifest.per_term else 1)
    chunks = {
        "replicate": min(max(_VALUES_PER_CHUNK // width // block, 1) * block, grid.replicates)
    }
    room = _VALUES_PER_CHUNK // (width * chunks["replicate"])
    for name, size in reversed(list(zip(asked.factors, grid.shape))):
        chunks[name] = max(min(size, room), 1)
        room //= size
    return chunks
