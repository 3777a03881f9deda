"""`discrimlab.open_results`."""

import logging
import os
from pathlib import Path

import xarray as xr

from discrimlab.pipeline.store.dataset import to_dataset
from discrimlab.pipeline.store.reader import StoredRun, WholeRun


def open_results(
    run: str | os.PathLike[str], *, chunked: bool = True, everything: bool = False
) -> xr.Dataset:
    """Open a run's results lazily, after checking them against its records.

    Parameters
    ----------
    run
        The run's folder. It may be unfinished, or still running.
    chunked
        Whether the variables are Dask arrays. Without Dask, reading cell by cell is quicker.
    everything
        Also show the cells, methods, measures and replicates that the run holds but its latest
        study no longer asks for.

    Returns
    -------
    xarray.Dataset
        A variable for each measure, and `status`, over `method`, the factors and `replicate`.
        A measure is NaN where the fit failed or is pending. Choose a method with
        `results.sel(method="ldf")`.
    """
    stored = (WholeRun if everything else StoredRun)(Path(run).expanduser())
    stored.verify()
    results = to_dataset(stored, chunked)
    done, total = results.attrs["fits_done"], results.attrs["fits_total"]
    if done < total:
        logging.getLogger("discrimlab").warning(
            f"The results are partial: {done:,} of {total:,} fits are done."
        )
    return results
