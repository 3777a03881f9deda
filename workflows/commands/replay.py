"""Draw one replicate again, and show each method's fit of it."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from discrimlab.pipeline.errors import InputError
from discrimlab.workflows.commands._analysis import add_format, add_list, add_run
from discrimlab.workflows.tables import DATA_FORMATS, render

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

ORDER = 50


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser, failures=False)
    add_list(
        parser, "--cell", "LEVELS", "a level of each factor, as in distance=4,training_size=50"
    )
    add = parser.add_argument
    add("--replicate", metavar="R", type=int, required=True, help="counted from 0")
    add_list(parser, "--method", "NAMES", "fit only these methods")
    add("--csv", metavar="FILE", type=Path, help="write the training set here")
    add("--study", metavar="FILE", help="run the code of this study, as it is now")
    add("--stored-code", action="store_true", help="run the run's copy of the code; trust it first")
    add_format(parser)


def main(arguments: Namespace) -> None:
    from discrimlab.workflows.replaying import replay

    cell = ",".join(arguments.cell or ())
    replayed = replay(
        arguments.run,
        cell,
        arguments.replicate,
        arguments.method,
        study=arguments.study,
        stored_code=arguments.stored_code,
    )
    if arguments.csv:
        _write_training_set(replayed, arguments.csv.expanduser(), Path(arguments.run).expanduser())
    for method, message in zip(replayed["method"].values, replayed["message"].values):
        if message:
            print(f"Method {method}:\n{message}\n", file=sys.stderr)
    fits = _fits(replayed)
    if arguments.format in DATA_FORMATS:
        print(render(fits, arguments.format))
        return
    ones, where = int(replayed["y"].sum()), replayed.attrs["cell"]
    title = (
        f"Replicate {arguments.replicate}{f' of {where}' * bool(where)}: "
        f"{replayed.sizes['case']:,} cases, {ones:,} with y = 1"
    )
    notes = ["`stored` compares with the result in the run."]
    if arguments.csv:
        notes.append(f"The training set is in {arguments.csv}.")
    if changed := [text for text in dict.fromkeys(fits.pop("changed")) if text]:
        names = dict.fromkeys(name for text in changed for name in text.split("; "))
        notes.append(f"Changed since the run: {'; '.join(names)}.")
    across = fits.astype(object).set_index("method").T.reset_index(names="")
    print(render(across, arguments.format, title, notes))


def _fits(replayed: "xr.Dataset") -> "pd.DataFrame":
    import pandas as pd

    columns = {"method": replayed["method"].values}
    for name, variable in replayed.drop_vars(["X", "y", "message"]).data_vars.items():
        if "term" in variable.dims:
            prefix = "" if name == "coefficients" else f"{name} "
            terms = (f"{prefix}{term}" for term in variable["term"].values)
            columns |= dict(zip(terms, variable.values.T))
        else:
            columns[str(name)] = variable.values
    return pd.DataFrame(columns)


def _write_training_set(replayed: "xr.Dataset", path: Path, run: Path) -> None:
    from discrimlab.workflows.saving import whole_file

    frame = replayed["X"].to_pandas().assign(y=replayed["y"].values)
    try:
        with whole_file(path, run) as file:
            file.write(f"{render(frame, 'csv')}\n".encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another file") from None
