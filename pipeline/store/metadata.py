"""The zarr metadata and coordinates, which let any zarr or xarray open the results."""

import json
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discrimlab.kernels.status import NAMES
from discrimlab.pipeline.aims import AIMS
from discrimlab.pipeline.store.layout import dtype_of, fill_of
from discrimlab.pipeline.store.manifest import FORMAT, Manifest

# The same for every length, so that the old metadata can still read a coordinate that has grown.
_LABELS_PER_CHUNK = 256

STATUS_ATTRIBUTES: dict[str, Any] = {
    "flag_values": list(range(len(NAMES))),
    "flag_meanings": " ".join(NAMES),
}


def term_names(count: int) -> list[str]:
    return [f"b{j}" for j in range(count)]


def label_array(labels: list[Any]) -> NDArray[Any]:
    return np.array(labels, dtype=object if isinstance(labels[0], str) else None)


def run_attributes(manifest: Manifest) -> dict[str, Any]:
    asked = manifest.asked
    return {
        "format": FORMAT,
        "name": asked.name,
        "seed": manifest.seed,
        "failures": asked.file["failures"],
        "study": json.dumps(asked.file),
        "remarks": "\n".join(asked.remarks),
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
    """By path within the zarr group."""
    import zarr
    from zarr.codecs import Crc32cCodec

    files: dict[str, Any] = {}
    group = zarr.create_group(files, attributes=run_attributes(manifest))
    coordinates: dict[str, list[Any]] = {"method": list(manifest.methods), **manifest.factors}
    sizes = {name: len(labels) for name, labels in coordinates.items()}
    if manifest.per_term:
        coordinates["term"] = term_names(manifest.terms)
    for name, labels in coordinates.items():
        values = label_array(labels)
        group.create_array(
            name,
            shape=values.shape,
            dtype=str if values.dtype == object else values.dtype,
            chunks=(_LABELS_PER_CHUNK,),
            compressors=[Crc32cCodec()],
            dimension_names=[name],
            config={"write_empty_chunks": True},
        )[:] = values
    layout, ones = manifest.layout, [1] * len(manifest.factors)
    for variable in ("status", *manifest.measures):
        terms = {"term": manifest.terms} if variable in manifest.per_term else {}
        dimensions = {**sizes, "replicate": manifest.replicates, **terms}
        last = [layout.terms_per_file] if terms else []
        group.create_array(
            variable,
            shape=tuple(dimensions.values()),
            dtype=dtype_of(variable),
            fill_value=fill_of(variable),
            chunks=(1, *ones, layout.chunk, *last),
            shards=(layout.methods_per_file, *ones, layout.block, *last),
            compressors=[Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=list(dimensions),
            attributes=variable_attributes(manifest, variable),
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(files)
    return {name: content.to_bytes() for name, content in files.items()}
