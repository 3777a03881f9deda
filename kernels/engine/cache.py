"""Where compiled kernels are kept between processes.

Numba's own cache misses an edit to a callee, and runs a damaged file as it finds it. Here the
folder is named after all the kernel sources and the processor, and each file carries a checksum.
Machine code is loaded only from a folder and files that no other user can write to.
"""

import atexit
import fcntl
import hashlib
import logging
import os
import shutil
import stat
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite

from discrimlab.kernels.engine.native import processor

_CHECKSUM_BYTES = 32


def is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


@dataclass(frozen=True)
class Cache:
    """A folder of named byte strings, which any number of processes may fill at once."""

    folder: Path
    is_lasting: bool = True

    def has(self, name: str) -> bool:
        return os.path.exists(self.folder / name)

    def read(self, name: str) -> bytes | None:
        """What was kept under this name, or None if it is missing, damaged or open to others."""
        with suppress(OSError), open(self.folder / name, "rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
            if is_private(os.fstat(file.fileno())) and checksum == _checksum(name, content):
                return zlib.decompress(content)
        return None

    def get(self, name: str, make: Callable[[], bytes], wait: bool = True) -> bytes | None:
        """Read it, or else make and keep it. Without `wait`, None if another process makes it."""
        if (content := self.read(name)) is not None:
            return content
        with self._lock(name, wait) as is_ours:
            if is_ours and (content := self.read(name)) is None:
                self._write(name, content := make())
        return content

    @contextmanager
    def _lock(self, name: str, wait: bool) -> Iterator[bool]:
        """The lock only spares work, so a file system that has no locks does without."""
        with ExitStack() as stack:
            is_ours = True
            try:
                lock = stack.enter_context(open(self.folder / f"{name}.lock", "w"))
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except OSError as error:
                is_ours = not isinstance(error, BlockingIOError)
            yield is_ours

    def _write(self, name: str, content: bytes) -> None:
        scratch, packed = self.folder / uuid.uuid4().hex, zlib.compress(content, 1)
        try:
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(_checksum(name, packed) + packed)
            scratch.replace(self.folder / name)
        except OSError as error:
            _say_not_kept(self.folder, error.strerror)
            with suppress(OSError):
                scratch.unlink()


@cache
def _say_not_kept(folder: Path, cause: str | None) -> None:
    logging.getLogger("discrimlab").warning(
        f"Compiled kernels cannot be kept in {folder} ({cause}), so every command compiles them "
        "again. Set DISCRIMLAB_CACHE to a folder that only you can write to."
    )


def cache_root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("DISCRIMLAB_CACHE") or Path(home, "discrimlab"))


def _usual_folder() -> Path:
    digest = hashlib.sha256(repr((llvmlite.__version__, processor(), os.getuid())).encode())
    for source in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return cache_root().absolute() / digest.hexdigest()[:20]


@cache
def kernel_cache() -> Cache:
    """This user's cache. Where that cannot be used, it is one that ends with this process."""
    folder = _usual_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if is_private(folder.lstat()):  # a symbolic link is open to all
            with tempfile.TemporaryFile(buffering=0, dir=folder) as trial:
                trial.write(b"Is there room?")
            return Cache(folder)
        _say_not_kept(folder, "other users can write to it")
    except OSError as error:
        _say_not_kept(folder, error.strerror)
    temporary = tempfile.mkdtemp(prefix="discrimlab-")
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    return Cache(Path(temporary), is_lasting=False)
