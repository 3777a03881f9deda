"""Things that happen inside fits and that the user should hear of once, such as a traceback."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

IN_LOGGED_JOB = "DISCRIMLAB_LOG_IS_IN_RUN"
"""Set in the environment of a job whose output goes to a file in the run."""


def output_is_kept() -> bool:
    return IN_LOGGED_JOB in os.environ


@dataclass(frozen=True)
class Notice:
    text: str
    count: int = 1
    replicate: int | None = None
    """The first replicate that it happened in, if it is worth replaying."""
    method: str = ""
    cell: str = ""
    is_timeout: bool = False
    message: str = ""
    """The end of `text`, if users' code wrote it. It may quote cases, so no run keeps it."""

    def without_message(self) -> "Notice":
        return replace(self, text=self.text.removesuffix(self.message), message="")


@dataclass
class Notices:
    """The first notice under each key, with the count of all."""

    by_key: dict[str, Notice] = field(default_factory=dict)

    def add(self, key: str, notice: Notice) -> bool:
        """Returns whether the key is new."""
        first = self.by_key.get(key)
        self.by_key[key] = replace(first, count=first.count + notice.count) if first else notice
        return first is None


Reporter = Callable[[str, Notice], object]

_Listener = tuple[Notices, dict[int, str], str]
_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(notices: Notices, methods: Mapping[str, object], cell: str = "") -> Iterator[None]:
    """Steps that are recorded in this block will report to `notices`, whenever they run."""
    token = _listener.set((notices, {id(method): name for name, method in methods.items()}, cell))
    try:
        yield
    finally:
        _listener.reset(token)


def reporter(method: object = None) -> Reporter:
    """For a step that is being recorded: one of this method, or else of the population."""
    notices, names, cell = _listener.get() or (Notices(), {}, "")
    name = names.get(id(method), "")

    def report(key: str, notice: Notice) -> None:
        notices.add(f"{name}: {key}", replace(notice, method=name, cell=cell))

    return report
