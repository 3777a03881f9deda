"""Run a study on SLURM, with nothing left running here."""

import shlex
from argparse import ArgumentParser, Namespace

from discrimlab.workflows.commands._running import add_study_arguments, study_and_folder

ORDER = 15


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser, needs_slurm=True)


def main(arguments: Namespace) -> None:
    from discrimlab.cluster.placement import Placement
    from discrimlab.cluster.slurm.detached import submit
    from discrimlab.cluster.slurm.profile import load_profile
    from discrimlab.cluster.slurm.scripts import dry_run
    from discrimlab.workflows.catalogue import find_study_file

    study, path = study_and_folder(arguments)
    profile = load_profile(arguments.slurm)
    placement = Placement(slurm=profile, device=arguments.device)
    if arguments.dry_run:
        print(dry_run(profile, path, detached=True), end="")
        return
    placement.check(path)
    study_file, run = find_study_file(arguments.study), shlex.quote(str(path))
    job = submit(study, path, profile, placement.device, arguments.recompute, study_file)
    if job is None:
        print(f"The run is complete, so nothing was submitted.\n    discrimlab summary {run}")
    else:
        print(f"Submitted job {job}. You can log out.")
        print(f"    discrimlab status {run} --watch\n    discrimlab cancel {run}")
