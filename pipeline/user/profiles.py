"""What a piece of users' code is and what it takes. The child finds out, so the driver is safe."""

import inspect
import pickle
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from discrimlab.pipeline.errors import InputError, unknown
from discrimlab.pipeline.user import blame, estimators
from discrimlab.pipeline.user.code import Code
from discrimlab.pipeline.user.fingerprints import Fingerprint


@dataclass(frozen=True)
class Profile:
    fingerprint: str
    place: str
    is_estimator: bool
    positional: tuple[str, ...]
    """The parameters that can be given by position."""
    named: tuple[str, ...]
    """All but *args and **kwargs."""
    required: frozenset[str]
    """Those with no default, apart from the generator that a population is given for sharing."""
    lists: frozenset[str]
    """Those whose default or annotation is a sequence."""
    takes_more_positions: bool = False
    takes_more_names: bool = False

    def check(self, given: Mapping[str, Any], first: str, supplied: Collection[str]) -> None:
        """`first` lists what is passed by position, and `supplied` what may be passed by name."""
        count = len(first.split())
        if len(self.positional) < count and not self.takes_more_positions:
            raise InputError(f"{self.place} must take ({', '.join(first.split())}) first")
        taken = {*self.positional[:count], *supplied}
        free = [name for name in self.named if name not in taken]
        for name in given:
            if name in taken or not (name in free or self.takes_more_names):
                raise InputError(f"{self.place}: {unknown('parameter', name, free)}")
        for name in free:
            if name in self.required and name not in given:
                others = f", or take only {', '.join(supplied)}" if len(supplied) > 1 else ""
                raise InputError(f"{self.place} needs {name}; give it a value{others}")


def find_profile(code: Code) -> Profile:
    with code.loaded() as target:
        fingerprint = code.fingerprint or Fingerprint(target).digest
        place, is_estimator = blame.where_defined(target), estimators.is_estimator(target)
        if is_estimator and not isinstance(target, type):
            defaults = target.get_params() if hasattr(target, "get_params") else {}
            lists = frozenset(k for k, v in defaults.items() if isinstance(v, list | tuple))
            return Profile(fingerprint, place, True, (), tuple(defaults), frozenset(), lists)
        if not callable(target):
            raise InputError(f"{code.name} is {target!r:.40}, and not a function or a classifier")
        every = inspect.signature(target).parameters.values()
    kinds = {each.kind for each in every}
    named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return Profile(
        fingerprint,
        place,
        is_estimator,
        tuple(each.name for each in named if each.kind != each.KEYWORD_ONLY),
        tuple(each.name for each in named),
        frozenset(each.name for each in named if each.default is each.empty) - {"shared_rng"},
        frozenset(each.name for each in named if _is_sequence(each)),
        inspect.Parameter.VAR_POSITIONAL in kinds,
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


def _is_sequence(parameter: inspect.Parameter) -> bool:
    annotation = str(parameter.annotation).lower()
    declared = any(word in annotation for word in ("list", "tuple", "sequence", "array"))
    return declared or isinstance(parameter.default, list | tuple)


def examine_estimator(code: Code, parameters: bytes) -> tuple[bool, bool]:
    with code.loaded() as target:
        return estimators.examine(target, pickle.loads(parameters))
