"""Make and grow runs under fire: `python -m tests.crashing FOLDER KILLS SEED`.

Each attempt is a fork of this process, which spares it the imports. A kill comes a random time
after a random one of the driver's file operations, so it lands in the thick of the work whatever
the machine's speed. FOLDER/kills has a line for each.
"""

import itertools
import json
import os
import random
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from discrimlab.cluster import driver
from discrimlab.cluster.placement import Placement
from discrimlab.kernels.engine.compiling import Tier
from discrimlab.pipeline.pilot import try_cell
from discrimlab.workflows.catalogue import load_study
from tests.runs import FIRST, GROWN, seem_slow, small_blocks, wait_for

# Whom to kill, and the workers of that attempt. None computes in the driver.
PLANS = [("driver", None), ("worker", 2), ("driver", 2), ("driver", None), ("all", 2)]
PLANS += [("driver", None), ("nursery", 1), ("driver", None)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(whom, log, delay):
    time.sleep(delay)
    me = psutil.Process()
    family, nursery = me.children(recursive=True), me.children()
    workers = [each for each in family if each not in nursery]
    victims = {"driver": [me], "all": [*family, me], "nursery": nursery, "worker": workers[:1]}
    if victims[whom]:
        with open(log, "a") as file:
            print(json.dumps([whom, [(x.pid, x.create_time()) for x in family]]), file=file)
    for victim in victims[whom]:
        with suppress(psutil.NoSuchProcess):
            victim.kill()


def arm(whom, run, log, rng, has_workers):
    """Operations before any worker exists are spared more often when there will be workers."""
    at_work = whom in ("worker", "nursery") or (has_workers and rng.random() < 0.8)
    moments = rng.sample(range(16 if at_work else 150), 3 if whom == "worker" else 1)
    delays = {moment: rng.uniform(0, 0.02 if at_work else 0.002) for moment in moments}
    counter = itertools.count()

    def hook(event, arguments):
        if event in ("open", "os.rename", "os.remove", "os.mkdir"):
            paths = " ".join(map(str, arguments[:2]))
            counts = "/c." in paths or ".part" in paths if at_work else str(run) in paths
            if counts and (event == "os.rename" or not at_work):
                delay = delays.get(next(counter))
                if delay is not None:
                    threading.Thread(target=kill, args=(whom, log, delay), daemon=True).start()

    sys.addaudithook(hook)


def attempt(study, run, log, rng, whom, workers):
    """Returns whether the run was finished."""
    seed, slow = rng.random(), rng.random() < 0.5
    if not (pid := os.fork()):
        try:
            if slow:
                seem_slow(setattr, 0.8 / study.replicates)
            if whom:
                arm(whom, run, log, random.Random(seed), bool(workers))
            driver.drive(study, run, Placement(workers), show_progress=False)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL), f"{run} failed after a kill"
    return status == 0


def main(folder, kills, seed):
    import distributed  # noqa: F401

    small_blocks(setattr)
    driver.given_cores = lambda: 1
    rng, log, plans = random.Random(seed), folder / "kills", itertools.cycle(PLANS)
    studies = [load_study(FIRST), load_study(GROWN)]
    try_cell(studies[1], studies[1].cells[0], Tier.GENERAL, 0)
    log.touch()

    def made():
        return [json.loads(line) for line in log.read_text().splitlines()]

    for number in itertools.count():
        for study in studies:
            run, finished = folder / f"run-{number}", False
            while not finished:
                plan = next(plans) if len(made()) < kills else (None, None)
                finished = attempt(study, run, log, rng, *plan)
        if len(made()) >= kills:
            break
    for pid, born in (each for _, family in made() for each in family):
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            wait_for(lambda p=process, born=born: p.create_time() != born or not is_alive(p), 60)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
