"""`discrimlab.run`."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from discrimlab.cluster.driver import drive
from discrimlab.cluster.placement import Placement
from discrimlab.cluster.slurm.profile import ProfileSource, load_profile
from discrimlab.pipeline.store.reader import StoredRun
from discrimlab.workflows.catalogue import StudySource, default_folder, find_study_file, load_study

if TYPE_CHECKING:
    import xarray as xr


def run(
    study: StudySource,
    out: str | os.PathLike[str] | None = None,
    *,
    replicates: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    slurm: ProfileSource | None = None,
    scheduler: str | None = None,
    client: Any = None,
    device: str = "cpu",
    recompute: str | Collection[str] = (),
    progress: bool = True,
) -> "xr.Dataset":
    """Run a study, or whatever its run still lacks, and return the results.

    Parameters
    ----------
    study
        A built-in name, a TOML file, or a dictionary with the keys of one.
    out
        The run's folder. The default is runs/NAME.
    replicates, seed
        Replace the study's own.
    workers
        The number of cores. The default is all usable ones.
    slurm
        A SLURM profile, as a TOML file or a dictionary. Workers then run as SLURM jobs.
    scheduler, client
        A Dask scheduler's address, or a client, to compute on instead.
    device
        Where the kernels run.
    recompute
        Methods or measures whose stored results are to be replaced.
    progress
        Whether to show progress on stderr.

    Returns
    -------
    xarray.Dataset
        As from `open_results`.
    """
    from discrimlab.pipeline.store.dataset import to_dataset

    loaded = load_study(study, replicates=replicates, seed=seed)
    path = default_folder(loaded) if out is None else Path(out).expanduser()
    profile = None if slurm is None else load_profile(slurm)
    placement = Placement(workers, scheduler, client, profile, device)
    placement.check(path)
    names = [recompute] if isinstance(recompute, str) else recompute
    drive(loaded, path, placement, names, progress, find_study_file(study))
    return to_dataset(StoredRun(path))
