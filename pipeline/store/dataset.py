"""Convert between a run's results and an xarray Dataset."""

import uuid
from collections.abc import Mapping
from typing import Any

import xarray as xr
from xarray.core import indexing

from discrimlab.pipeline.by_name import teach_xarray
from discrimlab.pipeline.store.cube import Cube, Variable, cube_of
from discrimlab.pipeline.store.reader import StoredRun

_VALUES_PER_CHUNK = 2_000_000


class _Lazy(xr.backends.BackendArray):
    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support, read = indexing.IndexingSupport.BASIC, self._array.__getitem__
        return indexing.explicit_indexing_adapter(key, self.shape, support, read)


def to_dataset(run: StoredRun, chunked: bool = True) -> xr.Dataset:
    """Without `chunked` there is no Dask graph, and reading cell by cell is quicker."""
    teach_xarray()
    cube, token, variables = cube_of(run), uuid.uuid4().hex, {}
    chunks = _chunks(run, cube.sizes)
    for name, (dims, array, attrs) in cube.variables.items():
        variables[name] = xr.Variable(dims, indexing.LazilyIndexedArray(_Lazy(array)), attrs)
        if chunked:
            own = {dim: size for dim, size in chunks.items() if dim in dims}
            variables[name] = variables[name].chunk(own, name=f"{name}-{token}")
    return xr.Dataset(variables, {name: (*x,) for name, x in cube.coords.items()}, cube.attrs)


def from_dataset(results: xr.Dataset) -> Cube:
    def converted(arrays: Mapping[Any, xr.DataArray]) -> dict[str, Variable]:
        return {
            str(name): Variable(tuple(map(str, x.dims)), x.variable, x.attrs)
            for name, x in arrays.items()
        }

    sizes = {str(name): size for name, size in results.sizes.items()}
    return Cube(converted(results.data_vars), converted(results.coords), sizes, results.attrs)


def _chunks(run: StoredRun, sizes: Mapping[str, int]) -> dict[str, int]:
    """Whole blocks, and several cells where they are small."""
    block, width = run.manifest.layout.block, sizes["method"] * sizes.get("term", 1)
    replicates = min(max(_VALUES_PER_CHUNK // width // block, 1) * block, sizes["replicate"])
    chunks, room = {"replicate": replicates}, _VALUES_PER_CHUNK // (width * replicates)
    for name in reversed(run.shown.factors):
        chunks[name] = max(min(sizes[name], room), 1)
        room //= sizes[name]
    return chunks
