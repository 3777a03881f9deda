"""The zarr metadata and coordinates, which let any zarr or xarray open the results.

They are written here and not by zarr, as importing it would take a sixth of a short run.
"""

import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discrimlab.kernels.status import NAMES
from discrimlab.pipeline.aims import AIMS
from discrimlab.pipeline.store.layout import dtype_of, fill_of
from discrimlab.pipeline.store.manifest import FORMAT, Manifest
from discrimlab.pipeline.store.shards import with_checksum

# The same for every length, so that the old metadata can still read a coordinate that has grown.
_LABELS_PER_CHUNK = 256
_DROPPED_CASES_AT_FIRST = ("leave_one_out_error", "cross_validated_error", "bootstrap_error")

STATUS_ATTRIBUTES: dict[str, Any] = {
    "flag_values": list(range(len(NAMES))),
    "flag_meanings": " ".join(NAMES),
}


def term_names(count: int) -> list[str]:
    return [f"b{j}" for j in range(count)]


def label_array(labels: list[Any]) -> NDArray[Any]:
    return np.array(labels, dtype=object if isinstance(labels[0], str) else None)


def _outdated(manifest: Manifest) -> Iterator[str]:
    for name in manifest.asked.measures:
        definition = manifest.measures[name].definition
        if definition["use"] in _DROPPED_CASES_AT_FIRST and definition.get("version") == 1:
            yield (
                f"Version 0.1.0 computed {name} without the cases whose refit failed, which "
                f"flatters a method that fails. Repeat `run` with `--recompute {name}`."
            )


def run_attributes(manifest: Manifest) -> dict[str, Any]:
    asked = manifest.asked
    return {
        "format": FORMAT,
        "name": asked.name,
        "seed": manifest.seed,
        "failures": asked.file["failures"],
        "study": json.dumps(asked.file),
        "remarks": "\n".join([*asked.remarks, *_outdated(manifest)]),
    }


def variable_attributes(manifest: Manifest, variable: str) -> dict[str, Any]:
    if variable == "status":
        return STATUS_ATTRIBUTES
    measure = manifest.measures[variable]
    use = measure.definition["use"]
    if use in AIMS:
        better, target = str(AIMS[use].better), AIMS[use].target
    else:
        better, target = measure.better, _target_in_study_file(manifest, variable)
    attributes = {"use": use, "better": better}
    return attributes if target is None else attributes | {"target": target, "target_of": variable}


def _target_in_study_file(manifest: Manifest, variable: str) -> float | None:
    """The `target` of a user's measure, unless that key is a parameter of their function."""
    entry = dict(zip(manifest.asked.measures, manifest.asked.file["measures"])).get(variable)
    is_parameter = "target" in manifest.measures[variable].definition
    if isinstance(entry, dict) and "target" in entry and not is_parameter:
        return float(entry["target"])
    return None


def metadata_files(manifest: Manifest) -> dict[str, bytes]:
    """By path within the zarr group. A test checks that zarr itself would write the same."""
    coordinates: dict[str, list[Any]] = {"method": list(manifest.methods), **manifest.factors}
    sizes = {name: len(labels) for name, labels in coordinates.items()}
    if manifest.per_term:
        coordinates["term"] = term_names(manifest.terms)
    files, arrays = {}, {}
    for name, labels in coordinates.items():
        values = label_array(labels)
        arrays[name] = _coordinate(name, values)
        for number, first in enumerate(range(0, len(values), _LABELS_PER_CHUNK)):
            files[f"{name}/c/{number}"] = _label_chunk(values[first : first + _LABELS_PER_CHUNK])
    for variable in ("status", *manifest.measures):
        arrays[variable] = _variable(manifest, variable, sizes)
    consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
    group = {
        "attributes": run_attributes(manifest),
        "zarr_format": 3,
        "consolidated_metadata": consolidated,
        "node_type": "group",
    }
    documents = {f"{name}/zarr.json": array for name, array in arrays.items()} | {
        "zarr.json": group
    }
    return files | {name: json.dumps(x, indent=2).encode() for name, x in documents.items()}


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def _codecs(dtype: np.dtype[Any]) -> list[dict[str, Any]]:
    if dtype.hasobject:
        return [_named("vlen-utf8"), {"name": "crc32c"}]
    plain = _named("bytes", endian="little") if dtype.itemsize > 1 else {"name": "bytes"}
    return [plain, {"name": "crc32c"}]


def _array(sizes: dict[str, int], per_file: list[int], separator: str, **rest: Any) -> Any:
    return rest | {
        "shape": list(sizes.values()),
        "dimension_names": list(sizes),
        "chunk_grid": _named("regular", chunk_shape=per_file),
        "chunk_key_encoding": _named("default", separator=separator),
        "zarr_format": 3,
        "node_type": "array",
        "storage_transformers": [],
    }


def _coordinate(name: str, values: NDArray[Any]) -> Any:
    is_text = values.dtype.hasobject
    return _array(
        {name: len(values)},
        [_LABELS_PER_CHUNK],
        "/",
        data_type="string" if is_text else values.dtype.name,
        fill_value="" if is_text else values.dtype.type(0).item(),
        codecs=_codecs(values.dtype),
        attributes={},
    )


def _label_chunk(values: NDArray[Any]) -> bytes:
    spare = _LABELS_PER_CHUNK - len(values)
    if not values.dtype.hasobject:
        return b"".join(with_checksum(np.pad(values, (0, spare))))
    texts = [str(label).encode() for label in values] + [b""] * spare
    pieces = [struct.pack("<I", len(texts)), *(struct.pack("<I", len(x)) + x for x in texts)]
    return b"".join(with_checksum(np.frombuffer(b"".join(pieces), np.uint8)))


def _variable(manifest: Manifest, variable: str, sizes: dict[str, int]) -> Any:
    layout, ones, dtype = manifest.layout, [1] * len(manifest.factors), np.dtype(dtype_of(variable))
    terms = {"term": manifest.terms} if variable in manifest.per_term else {}
    last = [layout.terms_per_file] if terms else []
    sharding = _named(
        "sharding_indexed",
        chunk_shape=[1, *ones, layout.chunk, *last],
        codecs=_codecs(dtype),
        index_codecs=_codecs(np.dtype("<u8")),
        index_location="end",
    )
    return _array(
        {**sizes, "replicate": manifest.replicates, **terms},
        [layout.methods_per_file, *ones, layout.block, *last],
        ".",
        data_type=dtype.name,
        fill_value="NaN" if np.isnan(fill_of(variable)) else fill_of(variable),
        codecs=[sharding],
        attributes=variable_attributes(manifest, variable),
    )
