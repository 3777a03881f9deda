"""Job scripts, and what can be found wrong with them before one is submitted."""

import importlib.util
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from discrimlab.cluster.local import ONE_THREAD
from discrimlab.cluster.slurm import control
from discrimlab.cluster.slurm.folder import JobFolder, Role
from discrimlab.cluster.slurm.profile import Profile
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.notices import IN_LOGGED_JOB

_MODULES = {"driver": "driver_job", "worker": "worker"}
# Unlike `set -e`, this lets pass what fails inside `module` or a sourced file.
_STOP_ON_FAILURE = """\
setup_failed() {
    (( ${#BASH_SOURCE[@]} > 2 )) && return
    echo "discrimlab: error: a setup line of the profile failed with status $1: $2" >&2
    [[ ${discrimlab_private-} ]] && rm -rf "$discrimlab_private"
    exit 1
}
trap 'setup_failed $? "$BASH_COMMAND"' ERR"""
# sbatch --test-only says this of nodes that are down for now. The job would wait for them.
_PASSING_REFUSALS = ("Required node not available", "Required partition not available")


@dataclass(frozen=True)
class JobScript:
    options: list[list[str]]
    body: list[str]

    def __str__(self) -> str:
        header = [f"#SBATCH {shlex.join(words)}" for words in self.options]
        return "\n".join(["#!/usr/bin/env bash", *header, "", *self.body, ""])

    @property
    def sbatch(self) -> list[str]:
        """The options are repeated here, since SBATCH_* variables override those in a script."""
        return ["sbatch", "--parsable", *(word for words in self.options for word in words)]

    def submit(self) -> str:
        return control.call(*self.sbatch, script=str(self)).split()[-1].partition(";")[0]


def program(role: Role, argument: Path) -> list[str]:
    # -P keeps the user's own files, such as a random.py, from shadowing libraries.
    return [sys.executable, "-P", "-m", f"{__package__}.{_MODULES[role]}", str(argument)]


def job_script(
    role: Role, profile: Profile, folder: JobFolder, argument: Path, key: str = "KEY"
) -> JobScript:
    """`key` unlocks the submission of a driver."""
    log = Path(str(folder.logs).replace("%", "%%"), folder.log(role, "%j").name)
    options = [
        [f"--job-name={folder.name(role)}"],
        [f"--output={log}"],
        ["--open-mode=append"],
        ["--requeue" if role == "driver" else "--no-requeue"],  # the driver replaces workers
        *profile.options(),
    ]
    setup = [_STOP_ON_FAILURE, *profile.setup, "trap - ERR", ""] if profile.setup else []
    variables = " ".join(f"{name}={x}" for name, x in (ONE_THREAD | {IN_LOGGED_JOB: "1"}).items())
    command = f"exec {shlex.join(program(role, argument))}"
    if role == "driver":
        if setup:
            setup.insert(0, f"discrimlab_private={shlex.quote(str(folder.private))}")
        # Unlike an argument, a here-document is shown by neither `ps` nor `set -x`.
        command += f" <<'END'\n{key}\nEND"
    return JobScript(options, [*setup, f"export {variables}", command])


def dry_run(profile: Profile, run: Path, detached: bool) -> str:
    folder, scripts = JobFolder.of(run), []
    folder.check()
    if detached:
        driver = job_script("driver", profile, folder, folder.submission)
        scripts.append(f"# The driver's job:\n{driver}")
    if workers := profile.jobs - detached:
        worker = job_script("worker", profile, folder, folder.private / "keys-XXXXXXXX")
        scripts.append(f"# Worker jobs, up to {workers} at a time:\n{worker}")
    return "\n".join(scripts)


def check_submission(profile: Profile, folder: JobFolder) -> None:
    """Refuse what SLURM would refuse, or leave pending for ever, and a run that has a driver."""
    control.require_slurm()
    folder.check()
    if profile.dashboard and not importlib.util.find_spec("bokeh"):
        raise InputError("the dashboard needs bokeh; install it, or remove the key dashboard")
    refuse_second_driver(folder)
    script = job_script("worker", profile, folder, folder.private)
    parsed = subprocess.run(
        ["bash", "-n"], input="\n".join(profile.setup), capture_output=True, text=True
    )
    if parsed.returncode:
        raise InputError(f"the profile's setup is not valid: {control.one_line(parsed.stderr)}")
    try:
        control.call(*script.sbatch, "--test-only", script=str(script))
    except control.SlurmError as refusal:
        if not any(text in str(refusal) for text in _PASSING_REFUSALS):
            asked = " ".join(map(shlex.join, profile.options()))
            lines = [f"SLURM refuses the profile's job ({refusal}); change the profile."]
            raise InputError(
                "\n".join([*lines, f"It asks for {asked}", *_offers(profile)])
            ) from None


def _offers(profile: Profile) -> list[str]:
    layout = "--format=Partition %R has nodes with %c cores and %m MB of memory; time limit: %l"
    layout += "; GPUs: %G" if profile.gpus else ""
    try:
        return control.call("sinfo", "--noheader", "--exact", layout).splitlines()[:20]
    except control.SlurmError:
        return []


def refuse_second_driver(folder: JobFolder) -> None:
    for job in control.live_jobs([folder.name("driver")]):
        raise RunError(
            f"{folder.run} is submitted already, as job {job.id} ({job.state.lower()}); "
            "wait for it, or end it with `discrimlab cancel`"
        )
