"""A file of JSON lines that is only appended to. Each line carries its own checksum."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import google_crc32c

from discrimlab.pipeline.store import durable


def encode(entry: Any) -> bytes:
    return json.dumps(entry, separators=(",", ":")).encode()


def _line(body: bytes) -> bytes:
    return b'["%08x",%s]\n' % (google_crc32c.value(body), body)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.missing = self.altered = self._torn = False
        """What `read` found. A last line that is cut short is no damage: a crash leaves one."""

    def read(self) -> Iterator[bytes]:
        """The JSON of each sound line."""
        try:
            with open(self.path, "rb") as file:
                for line in file:
                    if line == _line(line[12:-2]):
                        yield line[12:-2]
                    elif line.endswith(b"\n"):
                        self.altered = True
                    else:
                        self._torn = True
        except (FileNotFoundError, NotADirectoryError):
            self.missing = True

    @property
    def needs_rewriting(self) -> bool:
        """Before anything is appended, since a torn line would swallow the next.

        Appending to a file that has a hard link would also change it under its other name.
        """
        return self.missing or self.altered or self._torn or self.path.stat().st_nlink > 1

    def rewrite(self, bodies: Iterable[bytes], scratch: Path) -> None:
        durable.write(scratch, map(_line, bodies))
        scratch.replace(self.path)
        durable.sync_folder(self.path.parent)
        self.missing = self.altered = self._torn = False

    def append(self, bodies: Iterable[bytes]) -> None:
        durable.write(self.path, map(_line, bodies), "ab")
