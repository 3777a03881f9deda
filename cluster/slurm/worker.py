"""What a worker job runs: a Dask worker for each of its cores, or each of its GPUs."""

import asyncio
import logging
import multiprocessing
import os
import shutil
import socket
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Status
from distributed.comm.addressing import get_address_host_port

from discrimlab.cluster.brood import Brood, prepare, serve
from discrimlab.cluster.gpu import visible_gpus
from discrimlab.cluster.slurm.keys import Invitation, Keys
from discrimlab.cluster.slurm.logs import OWN_ERROR
from discrimlab.pipeline.errors import InputError, RunError
from discrimlab.pipeline.memory import is_out_of_memory, out_of_memory_message

_SECONDS_TO_REACH = 20
_SECONDS_TO_JOIN = 120
_LONGEST_CLOCK_LAG = 30


def job_of(worker_name: str) -> str:
    return worker_name.partition("-")[0]


async def wind_down(dask_worker: Any) -> None:
    """Start no more tasks, and close once the driver has fetched the results of those begun."""
    dask_worker.status = Status.paused
    while dask_worker.state.executing_count or dask_worker.data:
        await asyncio.sleep(0.1)
    await dask_worker.close(reason="time-limit")


def _own_address(scheduler: str) -> str:
    """The address of this node on the network that leads to the scheduler."""
    try:
        with socket.create_connection(get_address_host_port(scheduler), _SECONDS_TO_REACH) as probe:
            return str(probe.getsockname()[0])
    except OSError as error:
        raise RunError(
            f"node {socket.gethostname()} cannot reach the scheduler at {scheduler} ({error}); "
            "set the profile's interface to a network that the nodes share, or use `submit`"
        ) from None


def _await_certificate(invitation: Invitation) -> None:
    """A node whose clock lags would refuse a certificate that has only just been made."""
    lag = invitation.made - time.time()
    if lag > _LONGEST_CLOCK_LAG:
        raise RunError(f"this node's clock is {lag:.0f} s behind; tell the cluster's staff")
    time.sleep(max(lag, 0))


def _serve(keys: Keys, invitation: Invitation, host: str, scratch: str, index: int) -> None:
    which = f"Worker {index + 1} of {invitation.processes} on {socket.gethostname()}"
    serve(
        invitation.address,
        lambda: print(f"{which} joined the driver", flush=True),
        name=f"{os.environ['SLURM_JOB_ID']}-{os.getpid()}-{index}",
        host=host,
        security=keys.security(),
        local_directory=scratch,
        death_timeout=_SECONDS_TO_JOIN,
    )


def _work(keys: Keys) -> None:
    try:
        invitation = keys.invitation()
    except FileNotFoundError:
        raise RunError(
            f"{keys.folder} is missing: the driver has stopped, or this node cannot see the run"
        ) from None
    if invitation.device == "cuda":
        # In a child, since the forks of a process that has opened CUDA cannot use it.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            child.submit(visible_gpus).result()
    sys.path += [entry for entry in invitation.module_path if entry not in sys.path]
    host = _own_address(invitation.address)
    _await_certificate(invitation)
    logging.disable(logging.INFO)
    prepare()
    with tempfile.TemporaryDirectory(prefix="discrimlab-") as scratch:
        # A worker that closes of its own accord has wound down, or has lost the driver.
        brood = Brood(partial(_serve, keys, invitation, host, scratch), lambda status: status != 0)
        if not brood.run(invitation.processes, partial(shutil.rmtree, scratch, ignore_errors=True)):
            raise RunError("the workers cannot join the driver; the cause is shown above")


if __name__ == "__main__":
    try:
        _work(Keys(Path(sys.argv[1])))
    except (InputError, RunError) as error:
        sys.exit(f"{OWN_ERROR}{error}")
    except (MemoryError, OSError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(f"{OWN_ERROR}{out_of_memory_message(error)}")
