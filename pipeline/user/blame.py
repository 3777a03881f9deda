"""Say where in the user's code something went wrong."""

import contextlib
import dis
import functools
import importlib
import inspect
import itertools
import traceback
from pathlib import Path
from typing import Any

from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.notices import Notice

_PIPELINE = Path(__file__).parent.parent
_OURS = (str(_PIPELINE), str(_PIPELINE.with_name("kernels")), "<frozen importlib")
_ON_THE_WAY = {module.__file__ for module in (contextlib, functools, importlib)}
_LONGEST = 4000


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    others = (frame for frame in frames if not frame.filename.startswith(_OURS))
    return list(itertools.dropwhile(lambda frame: frame.filename in _ON_THE_WAY, others))


def kind_and_place(error: BaseException) -> str:
    """The same for two errors that are worth showing only once."""
    lines = [line for _, line in traceback.walk_tb(error.__traceback__)]
    return f"{type(error).__name__} {lines[:12]}"


def notice_of(error: BaseException, replicate: int) -> Notice:
    """The traceback as Python would print it, without this package's own frames."""
    if _is_ours(error):
        return Notice(str(error), replicate=replicate)
    frames = traceback.StackSummary.from_list(_frames(error)).format()
    message = _message(error)
    text = "".join(["Traceback (most recent call last):\n", *frames, type(error).__name__, message])
    return Notice(text, replicate=replicate, message="" if _is_about_files(error) else message)


def _is_ours(error: BaseException) -> bool:
    return isinstance(error, InputError) and not _frames(error)


def _is_about_files(error: BaseException) -> bool:
    """Such a message says what a machine lacks. Any other may quote cases."""
    return isinstance(error, ImportError | OSError)


def _message(error: BaseException) -> str:
    """All that Python prints after the error's type."""
    printed = "".join(traceback.format_exception_only(error))
    return printed.partition(type(error).__name__)[2][:_LONGEST].rstrip()


def at_their_line(error: BaseException, may_be_kept: bool = False) -> str:
    """The error, with the last line that ran in the file where the user's code was entered."""
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    if may_be_kept and not (_is_ours(error) or _is_about_files(error)):
        message = type(error).__name__
    frames = _frames(error)
    theirs = [frame for frame in frames if frame.filename == frames[0].filename]
    if not theirs or "site-packages" in theirs[0].filename:
        return message[:_LONGEST]
    last = theirs[-1]
    shown = f"\n    {last.line}" if last.line else ""
    return f"{Path(last.filename).name}, line {last.lineno}: {message[:_LONGEST]}{shown}"


def where_defined(function: Any, returning: bool = False) -> str:
    """The line of the function's `def`, or if asked of its only `return`, and its name."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return str(getattr(function, "__name__", type(function).__name__))
    returns = {
        step.positions.lineno or 0
        for step in dis.get_instructions(code)
        if step.opname in ("RETURN_VALUE", "RETURN_CONST") and step.positions
    }
    line = max(returns) if returning and len(returns) == 1 else code.co_firstlineno
    return f"{Path(code.co_filename).name}, line {line}: {code.co_name}"
