"""The `from-data` population."""

import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field

from discrimlab.pipeline import portable
from discrimlab.pipeline.component import digest, validate
from discrimlab.pipeline.data.cases import Data, Selection, read_data
from discrimlab.pipeline.data.collinearity import collinearity
from discrimlab.pipeline.errors import InputError, unknown
from discrimlab.pipeline.populations.gaussian import GaussianGroups

_ESTIMATED = ("covariance", "mean0", "mean1", "direction")
_ADJUSTABLE = (
    *("distance", "prior", "training_share", "group_sizes", "variance_ratio", "test_size"),
    *("degrees_of_freedom", "outliers", "outlier_scale", "mislabelled"),
)


class _Source(Selection):
    model_config = ConfigDict(extra="ignore")
    data: str = Field(exclude=True)


KEYS = ("data", *Selection.model_fields, *_ADJUSTABLE)
"""What a study file may give. `FromData`'s other fields are estimated."""


class FromData(GaussianGroups):
    """Two normal groups with the means, pooled covariance and class shares of a CSV file."""

    use = "from-data"
    names: list[str] = Field(exclude=True)
    classes: str = Field("", exclude=True)
    """Which class is positive, in words."""

    def remarks(self) -> list[str]:
        return [self.classes] if self.classes else []

    def parameters(self) -> dict[str, Any]:
        """The estimates stand for the file, so that renaming or saving it again changes nothing."""
        given = super().parameters()
        estimates = {key: given.pop(key) for key in _ESTIMATED if key in given}
        return given | {"its data": digest(estimates).hex()[:16]}

    def sources(self) -> dict[str, bytes]:
        """The estimates and not the cases, which may be confidential while a run is shared."""
        estimates = self.model_dump(include=set(_ESTIMATED), exclude_defaults=True)
        return {"from-data.json": json.dumps({"predictors": self.names, **estimates}).encode()}


@functools.lru_cache(4)
def _estimates(data: Data) -> dict[str, Any]:
    """Summed exactly, so that they depend on neither the machine nor the order of the rows."""
    n, p = data.X.shape
    groups = [data.X[data.y == label] for label in (0, 1)]
    means = [[math.fsum(column) / len(column) for column in group.T] for group in groups]
    within = np.vstack([group - mean for group, mean in zip(groups, means)]).T.copy()
    if n < p + 2:
        raise InputError(f"{n} cases are too few for the covariance of {p} predictors; drop some")
    flat = [np.ptp(groups[0][:, j]) == np.ptp(groups[1][:, j]) == 0 for j in range(p)]
    tied = flat if any(flat) else np.isinf(collinearity(within.T).vif)
    if names := [name for name, is_tied in zip(data.predictors, tied) if is_tied]:
        raise InputError(
            f"the covariance within the classes is singular, through {', '.join(names)}; drop one"
        )
    covariance = np.empty((p, p))
    for i, j in zip(*np.triu_indices(p)):
        covariance[i, j] = covariance[j, i] = portable.dot(within[i], within[j]) / (n - 2)
    prior = len(groups[1]) / n
    return {"covariance": covariance.tolist(), "mean0": means[0], "mean1": means[1], "prior": prior}


def from_data(parameters: Mapping[str, Any], folder: Path, place: str) -> FromData:
    for key in parameters.keys() - KEYS:
        raise InputError(f"{place}: {unknown('key', key, KEYS)}")
    path = parameters.get("data")
    source = validate(_Source, {**parameters, **({"data": str(path)} if path else {})}, place)
    file = folder / Path(source.data.replace("\\", "/")).expanduser()
    data = read_data(file, source)
    try:
        estimates = dict(_estimates(data))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if "distance" in parameters:
        estimates["direction"] = np.subtract(estimates.pop("mean0"), estimates["mean1"]).tolist()
    given = {key: value for key, value in parameters.items() if key in _ADJUSTABLE}
    classes = (
        f"The positive class (y = 1) is {data.label} = {data.classes[1]}, against "
        f"{data.classes[0]}. Sensitivity, probabilities and coefficients are for it."
    )
    described = {"names": data.predictors, "classes": classes}
    return validate(FromData, estimates | given | described, place)
