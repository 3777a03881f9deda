"""What a Dataset of results holds, however it was opened or subset."""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from discrimlab.pipeline.aims import AIMS, Aim
from discrimlab.pipeline.errors import InputError, unknown
from discrimlab.pipeline.store.cube import Cube, cube_of
from discrimlab.pipeline.store.reader import StoredRun

if TYPE_CHECKING:
    import xarray as xr

Results: TypeAlias = "xr.Dataset | Cube | str | os.PathLike[str]"
Names = str | Iterable[str] | None
Where = Mapping[str, Any] | None

_TERM_PREFIXES = {"coefficients": "", "standard_errors": "se_"}


class Measure(NamedTuple):
    """A variable of the results, or one term of it."""

    name: str
    variable: str
    term: int | None
    use: str
    aim: Aim

    @property
    def ranked_by(self) -> str:
        """The statistic that says which of two methods is the better."""
        return "mean" if self.aim.target is None else "rmsd"

    @property
    def sign(self) -> int:
        """1 if a lower `ranked_by` is better, -1 if a higher one is, 0 if neither."""
        if self.aim.target is not None:
            return 1
        return {"lower": 1, "higher": -1}.get(self.aim.better, 0)


def load(results: Results) -> Cube:
    """A run's results, or those given if they still have what an analysis needs."""
    if isinstance(results, Cube):
        return results
    if isinstance(results, str | os.PathLike):
        # Each read is checked against the records, so nothing need be verified beforehand.
        cube = cube_of(StoredRun(Path(results).expanduser()))
        done, total = cube.attrs["fits_done"], cube.attrs["fits_total"]
        if done < total:
            logging.getLogger("discrimlab").warning(
                f"The results are partial: {done:,} of {total:,} fits are done."
            )
        return cube
    import xarray as xr

    from discrimlab.pipeline.store.dataset import from_dataset

    if not isinstance(results, xr.Dataset) or "status" not in results.data_vars:
        raise InputError(
            "give a run's folder, or a Dataset that has `status` beside the measures, "
            'such as results[["actual_error", "status"]]'
        )
    if "replicate" not in results["status"].dims or "method" not in results.coords:
        raise InputError("the results have lost `replicate` or `method`; select with lists")
    if 0 in results.sizes.values():
        raise InputError("the selection is empty; widen it")
    return from_dataset(results)


def study_file(results: Cube) -> dict[str, Any]:
    return dict(json.loads(results.attrs.get("study", "{}")))


def factors_of(results: Cube) -> dict[str, list[Any]]:
    varied = [x for x in results.variables["status"].dims if x not in ("method", "replicate")]
    declared = [name for name in study_file(results).get("factors", ()) if name in results.coords]
    names = dict.fromkeys([*declared, *varied] if set(declared) - set(varied) else varied)
    return {name: results.labels(name) for name in names}


def measures_of(results: Cube) -> list[Measure]:
    """In the study's order, which plain zarr does not keep."""
    entries = study_file(results).get("measures", ())
    listed = [x.get("name", x.get("use")) if isinstance(x, Mapping) else x for x in entries]
    names = [x for x, variable in results.variables.items() if "replicate" in variable.dims]
    if set(listed) >= set(names) - {"status"}:
        names = [name for name in listed if name in names]
    measures = []
    for name in (name for name in names if name != "status"):
        dims, _, attributes = results.variables[name]
        use, aim = attributes.get("use", name), _aim(name, attributes)
        if "term" in dims or (use in _TERM_PREFIXES and "term" in results.coords):
            prefix = _TERM_PREFIXES.get(use, f"{name}_")
            terms = enumerate(results.labels("term"))
            measures += [Measure(f"{prefix}{term}", name, j, use, aim) for j, term in terms]
        else:
            measures.append(Measure(name, name, None, use, aim))
    return measures


def _aim(name: str, attributes: Mapping[str, Any]) -> Aim:
    # xarray hands attributes on to whatever is computed from a variable, such as its logarithm,
    # and the target is not that of the result.
    if attributes.get("target_of", name) != name:
        return Aim()
    stored = Aim(attributes.get("better", "neither"), attributes.get("target"))
    return AIMS.get(attributes.get("use", name), stored)


def pick(what: str, names: Names, known: Sequence[str]) -> list[str]:
    """The names asked for, in that order; all if None. One text may list several, with commas."""
    if names is None:
        return list(known)
    picked = []
    for text in [names] if isinstance(names, str) else names:
        for name in [text] if text in known else map(str.strip, str(text).split(",")):
            alike = [x for x in known if x == name] or [
                x for x in known if x.lower() == name.lower()
            ]
            if len(alike) != 1:
                raise unknown(what, name, known)
            picked += alike
    return list(dict.fromkeys(picked))


def with_baseline(methods: Names, baseline: str | None) -> Names:
    """A baseline is among the methods, whether or not it is listed."""
    if methods is None or baseline is None:
        return methods
    return [*([methods] if isinstance(methods, str) else methods), baseline]


def pick_one(what: str, name: str | None, known: Sequence[str]) -> int:
    """The place of a name; the first if None."""
    picked = pick(what, known[0] if name is None else name, known)
    if len(picked) > 1:
        raise InputError(f"{name!r} is more than one {what}; choose one")
    return known.index(picked[0])


def find_level(levels: Sequence[Any], wanted: Any) -> int | None:
    """The place of a level, given as itself or as typed: ".5" is 0.5, and "TRUE" is True."""
    if wanted in levels:
        return levels.index(wanted)
    texts = [str(level).lower() for level in levels]
    if (text := str(wanted).strip().lower()) in texts:
        return texts.index(text)
    try:
        return levels.index(float(text))
    except ValueError:
        return None


def restrict(results: Cube, where: Where) -> dict[str, list[int]]:
    """The places of the levels that `where` keeps, for every factor."""
    factors = factors_of(results)
    kept = {name: list(range(len(levels))) for name, levels in factors.items()}
    for key, given in (where or {}).items():
        name = list(factors)[pick_one("factor", key, list(factors))] if factors else None
        if name is None:
            raise InputError(f"the study has no factors, so no {key!r}; remove the filter")
        if isinstance(given, str) and given not in factors[name]:
            given = given.split(",")
        places = set()
        for wanted in np.atleast_1d(np.asarray(given, object)):
            place = find_level(factors[name], wanted)
            if place is None:
                levels = ", ".join(map(str, factors[name]))
                raise InputError(f"{name} has no level {wanted!r}; choose from {levels}")
            places.add(place)
        kept[name] = sorted(places)
    return kept
