"""Standard output and error that cannot stop the work, or turn a fit that prints into a failure."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_PLAIN_PUNCTUATION = str.maketrans({"“": '"', "”": '"', "…": "...", "±": "+/-"})


class ForgivingStream:
    """Escapes what the terminal cannot show, and drops the text once it cannot be written.

    `forgiven` is the kind of OSError after which text is dropped. Any other is raised.
    """

    def __init__(self, stream: TextIO, forgiven: type[OSError]) -> None:
        self._stream, self._forgiven = stream, forgiven
        self.is_lost = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiving():
            try:
                self._stream.write(text)
            except UnicodeEncodeError:
                plain, encoding = text.translate(_PLAIN_PUNCTUATION), self._stream.encoding
                self._stream.write(plain.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except self._forgiven:
            # Otherwise Python would try the buffered text again when it exits, and complain.
            self.is_lost = True
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def forgiving_streams(on_stdout: type[OSError] = BrokenPipeError) -> Iterator[None]:
    """A reader may leave early, as `head` does, but results on a full disk are an error."""
    with (
        redirect_stdout(ForgivingStream(sys.stdout, on_stdout)),
        redirect_stderr(ForgivingStream(sys.stderr, OSError)),
    ):
        yield
