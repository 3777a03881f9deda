"""Make a method, measure or population of the code that a study names."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from discrimlab.pipeline.component import Component, validate
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.measures.base import Measure
from discrimlab.pipeline.methods.base import Method
from discrimlab.pipeline.populations.base import Population
from discrimlab.pipeline.user import measures, rules
from discrimlab.pipeline.user.base import Bound, profile_of
from discrimlab.pipeline.user.code import Code, find_code
from discrimlab.pipeline.user.methods import PythonMethod
from discrimlab.pipeline.user.populations import UserPopulation, probe
from discrimlab.pipeline.user.process import ask
from discrimlab.pipeline.user.profiles import examine_estimator


def _split(code: Code, parameters: Mapping[str, Any], *ours: str) -> tuple[dict[str, Any], Bound]:
    """The keys that are this package's, and the code with the others."""
    theirs = {key: value for key, value in parameters.items() if key not in ours}
    return {key: parameters[key] for key in ours if key in parameters}, Bound.of(code, theirs)


def _made(kind: type[Component], ours: Mapping[str, Any], bound: Bound) -> Any:
    return validate(kind, {**ours, "bound": bound}, bound.code.name)


def method(use: Any, parameters: Mapping[str, Any], folder: Path) -> Method:
    code = find_code(use, folder)
    profile = profile_of(code)
    if profile.is_estimator:
        ours, bound = _split(code, parameters, "timeout")
        profile.check(bound.described, "", ())
        linear, log_odds = ask(code.name, examine_estimator, code, bound.pickled)
        return _made(PythonMethod, ours | {"linear": linear, "log_odds": log_odds}, bound)
    if profile.positional[:1] == ("eigenvalues",):
        ours, bound = _split(code, parameters, "standardize", "intercept")
        profile.check(bound.described, "eigenvalues rotated", list(rules.SUPPLIED))
        return _made(rules.UserRule, ours, bound)
    ours, bound = _split(code, parameters, "timeout", "linear", "log_odds")
    profile.check(bound.described, "X y", ["rng"])
    return _made(PythonMethod, ours, bound)


def _function(use: Any, folder: Path) -> Code:
    code = find_code(use, folder)
    if profile_of(code).is_estimator:
        raise InputError(f"{code.name} is a classifier; list it under methods")
    return code


def measure(use: Any, parameters: Mapping[str, Any], folder: Path) -> Measure:
    code, keys = _function(use, folder), ["timeout", "better"]
    profile = profile_of(code)
    if not ("target" in profile.named or profile.takes_more_names):  # else it is the function's
        keys.append("target")
    ours, bound = _split(code, parameters, *keys)
    profile.check(bound.described, "", [*measures.SUPPLIED, "rng"])
    if "target" in ours:
        # It changes no stored value, so it stays in the study file, where the analysis reads it.
        _check_target(ours.pop("target"), has_direction="better" in ours)
    if "better" in ours:
        ours["direction"] = ours.pop("better")
        if ours["direction"] not in ("lower", "higher", "neither"):
            raise InputError('better should be "lower", "higher" or "neither"')
    return _made(measures.UserMeasure, ours, bound)


def _check_target(target: Any, has_direction: bool) -> None:
    if isinstance(target, bool) or not isinstance(target, int | float) or not math.isfinite(target):
        raise InputError(f"target = {target!r:.60} should be a number")
    if has_direction:
        raise InputError("with a target, the nearer value is the better one; remove `better`")


def population(use: Any, parameters: Mapping[str, Any], folder: Path) -> Population:
    ours, bound = _split(_function(use, folder), parameters, "timeout", "test_size")
    bound.profile.check(bound.described, "n", ["rng"])
    return _made(UserPopulation, ours | {"found": probe(bound)}, bound)


def takes_list(use: Any, parameter: str, folder: Path) -> bool:
    try:
        return parameter in profile_of(find_code(use, folder)).lists
    except InputError:  # making the method reports it, with the method's name
        return False
