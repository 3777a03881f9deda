"""Run a study, or resume it."""

from argparse import ArgumentParser, Namespace

from discrimlab.workflows.commands._running import add_study_arguments, study_and_folder

ORDER = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser, needs_slurm=False)
    add = parser.add_argument
    add("--scheduler", metavar="ADDRESS", help="compute on a running Dask scheduler")
    add("--workers", metavar="N", type=int, help="cores to use here (default: all usable ones)")


def main(arguments: Namespace) -> None:
    try:
        _run(arguments)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("Finished work is kept; repeat the same command to resume.")
        raise


def _run(arguments: Namespace) -> None:
    from discrimlab.cluster.driver import drive
    from discrimlab.cluster.placement import Placement
    from discrimlab.cluster.slurm.profile import load_profile
    from discrimlab.cluster.slurm.scripts import dry_run
    from discrimlab.workflows.catalogue import find_study_file

    study, path = study_and_folder(arguments)
    profile = None if arguments.slurm is None else load_profile(arguments.slurm)
    placement = Placement(arguments.workers, arguments.scheduler, None, profile, arguments.device)
    if profile and arguments.dry_run:
        print(dry_run(profile, path, detached=False), end="")
        return
    placement.check(path)
    drive(study, path, placement, arguments.recompute, study_file=find_study_file(arguments.study))

    from discrimlab.workflows.overview import overview

    print(overview(path))
