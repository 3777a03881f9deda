"""The `discrimlab` command.

Each module in `commands` is one subcommand: its docstring is the help, ORDER is its place in the
list, and it has `add_arguments(parser)` and `main(arguments)`. They import what is slow to load
inside `main`, so that `--help` is instant.
"""

import argparse
import atexit
import gc
import importlib
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import discrimlab
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.memory import is_out_of_memory, out_of_memory_message
from discrimlab.pipeline.streams import forgiving_streams
from discrimlab.workflows import commands

# Python's last collection, over all that Numba and Dask have loaded, would add to every command.
atexit.register(gc.freeze)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="discrimlab", description=discrimlab.__doc__)
    parser.add_argument("--version", action="version", version=discrimlab.__version__)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    modules = {
        found.name: importlib.import_module(f"{commands.__name__}.{found.name}")
        for found in pkgutil.iter_modules(commands.__path__)
        if not found.name.startswith("_")
    }
    for name, module in sorted(modules.items(), key=lambda item: item[1].ORDER):
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.set_defaults(main=module.main)
    parser.set_defaults(main=lambda _: parser.print_help())
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 bad input, 130 interrupted, 1 anything else."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with forgiving_streams():
            return _status_of(argv)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _status_of(argv: Sequence[str] | None) -> int:
    try:
        arguments = _parser().parse_args(argv)
        if getattr(arguments, "format", "table") != "table" and not sys.stdout.isatty():
            _write_utf8()
        arguments.main(arguments)
        sys.stdout.flush()
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except UnicodeEncodeError as error:  # in a file's name, or in what another program is sent
        text = error.object[error.start : error.end]
        return _fail(f"error: {text!r} cannot be written in {error.encoding}; set PYTHONUTF8=1", 1)
    except KeyboardInterrupt as interrupt:
        return _fail(" ".join(["interrupted.", *getattr(interrupt, "__notes__", ())]), 130)
    except Exception as error:
        if is_out_of_memory(error):
            # Libraries that were left half started would print tracebacks as Python exits.
            atexit.register(setattr, sys, "unraisablehook", lambda _: None)
            return _fail(f"error: {out_of_memory_message(error)}", 1)
        if not isinstance(error, RunError | OSError):
            raise
        return _fail(f"error: {error}", 1)
    return 0


def _write_utf8() -> None:
    """Output for a file or another program keeps every character, whatever the locale."""
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(encoding="utf-8")


def _fail(message: str, status: int) -> int:
    print(f"discrimlab: {message}", file=sys.stderr)
    return status
