"""Write a run's fits to a file for other programs."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pyarrow.csv
import pyarrow.parquet

from discrimlab.pipeline.analysis.replicates import fit_tables
from discrimlab.pipeline.analysis.source import Source
from discrimlab.workflows.saving import whole_file
from discrimlab.workflows.tables.data import inert

STDOUT = Path("-")


def export(source: Source, out: Path, format: str) -> int:
    """Returns the number of rows."""
    if out == STDOUT:
        with suppress(BrokenPipeError):  # the reader has seen enough, as `head` soon has
            return _write(source, sys.stdout.buffer, format)
        return 0
    with whole_file(out, Path(source.whole.attrs["path"])) as file:
        return _write(source, file, format)


def _write(source: Source, file: IO[bytes], format: str) -> int:
    labels: dict[str, list[Any]] = source.factors | {"method": source.methods}
    if format == "csv":
        labels = {name: [inert(label) for label in given] for name, given in labels.items()}
    tables = fit_tables(source, labels)
    first = next(tables)
    writer = pyarrow.csv.CSVWriter if format == "csv" else pyarrow.parquet.ParquetWriter
    with writer(file, first.schema) as opened:
        opened.write_table(first)
        rows = len(first)
        for table in tables:
            opened.write_table(table)
            rows += len(table)
    return int(rows)
