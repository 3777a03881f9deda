"""Replace all the files of a run that depend on its layout, as if in one step.

The new files are first made complete in the folder `run.swap`. While that folder has the results,
readers take everything from there. Moving the results out of it is the last step.
"""

import os
import shutil
from pathlib import Path

from discrimlab.pipeline.store import durable, parts
from discrimlab.pipeline.store.layout import RESULTS

FOLDER = "run.swap"


def folder_in_force(run: Path) -> Path:
    """The folder from which to read the manifest, the records, the results and the parts."""
    return run / FOLDER if (run / FOLDER / RESULTS).exists() else run


def state(run: Path) -> tuple[Path, int | None]:
    """This changes when a swap begins and when it ends."""
    folder = folder_in_force(run)
    try:
        return folder, (folder / RESULTS).stat().st_ino
    except OSError:
        return folder, None


def begin(run: Path, complete: Path) -> None:
    for folder, _, _ in os.walk(complete):
        durable.sync_folder(Path(folder))
    os.rename(complete, run / FOLDER)
    durable.sync_folder(run)


def finish(run: Path) -> None:
    """Complete any swap that has begun. It can be repeated after a crash."""
    new = run / FOLDER
    if (new / RESULTS).exists():
        for name in (RESULTS, parts.FOLDER):
            if (run / name).exists():
                shutil.rmtree(run / name)
        for path in (*new.glob("*.json*"), *(new / parts.FOLDER).glob("*.part")):
            durable.replace(run / path.relative_to(new), path.read_bytes(), new / "scratch")
        durable.sync_folder(run)
        os.rename(new / RESULTS, run / RESULTS)
        durable.sync_folder(run)
    if new.exists():
        shutil.rmtree(new)
