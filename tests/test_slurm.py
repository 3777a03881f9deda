"""Runs on a real SLURM. After each test its queue must be empty, and no key may be left."""

import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

import discrimlab
from discrimlab.cluster.slurm.keys import Keys
from tests import own_code
from tests.runs import contents
from tests.slurm import call, job_field, private_slurm, queue, unshare, wait_for
from tests.studies import assert_same_bits

DISCRIMLAB = [sys.executable, "-m", "discrimlab"]
AWKWARD = """it's "a" 100%j $HOME #1;"""
STUDY = """
replicates = 600
methods = ["ldf", "llr", { name = "paced", use = "methods.py:paced" }]
population = { kind = "gaussian-groups", covariance = "dipillo", collinearity = 0.01 }
factors = { distance = [1, 3], training_size = [30, 50] }
"""
# While the file named by BRAKE exists, the study takes minutes and next to no CPU.
METHODS = """
import os, time

def paced(X, y):
    if os.path.exists(os.environ.get("BRAKE", "")):
        time.sleep(0.1)
    return [0.0, *(X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))]
"""
OWN_STUDY = """
replicates = 24
methods = [
    "own_code.py:rlr",
    "own_code.py:noise",
    "sklearn.discriminant_analysis:LinearDiscriminantAnalysis",
    { name = "raises", use = "own_code.py:misbehaves", how = "raises" },
    { name = "exits", use = "own_code.py:misbehaves", how = "exits" },
]
measures = ["actual_error", { name = "mine", use = "own_code.py:squared_error" }]
population = { kind = "own_code.py:shifted_normals", training_size = 40 }
factors = { shift = [1, 2] }
"""


def write_study(folder):
    (folder / "study.toml").write_text(STUDY)
    (folder / "methods.py").write_text(METHODS)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def slurm():
    with private_slurm():
        yield


@pytest.fixture(scope="module")
def local_results(slurm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    return discrimlab.run(write_study(folder), folder / "run", progress=False).load()


@pytest.fixture(autouse=True)
def nothing_left(local_results, tmp_path):
    write_study(tmp_path)
    yield
    left = queue()
    call("scancel", "--partition=debug")
    wait_for(lambda: not queue())
    assert left == []
    assert list(tmp_path.rglob("*.pem")) == []


@pytest.fixture
def profile(tmp_path):
    def write(**keys):
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        (tmp_path / "slurm.toml").write_text("\n".join(lines))
        return ["study.toml", "--slurm", "slurm.toml"]

    return write


@pytest.fixture
def brake(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAKE", str(tmp_path / "brake"))
    (tmp_path / "brake").touch()
    return tmp_path / "brake"


@pytest.fixture
def start(tmp_path):
    """Start a command in the background."""
    started = []

    def begin(*arguments, stderr=None):
        words = [*DISCRIMLAB, *arguments]
        started.append(subprocess.Popen(words, cwd=tmp_path, stderr=stderr, process_group=0))
        return started[-1]

    yield begin
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def status(cli):
    return lambda run="runs/study": json.loads(cli("status", run, "--json").out)


def joined_jobs(run):
    logs = Path(run).glob("logs/*.log")
    return sorted(log.stem.split("-")[1] for log in logs if "joined" in log.read_text())


def assert_complete(run, expected):
    results = discrimlab.open_results(run)
    assert results.sizes == expected.sizes
    assert_same_bits(results, expected)


def test_attached_run_equals_a_local_one_and_goes_on_locally(
    command, cli, profile, tmp_path, local_results
):
    hostile = {"SBATCH_PARTITION": "none", "SBATCH_JOB_NAME": "x", "SQUEUE_PARTITION": "none"}
    arguments = profile(partition="debug", jobs=3, memory="1GB", setup=["echo set up"])
    (tmp_path / "random.py").write_text("")
    script = [Path(sys.executable).with_name("discrimlab"), "run", *arguments]
    done = subprocess.run(
        [*script, "--out", AWKWARD, "--replicates", "200"],
        cwd=tmp_path,
        env=os.environ | hostile,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (log,) = (tmp_path / AWKWARD / "logs").glob("*.log")  # so little work is worth only one job
    assert log.read_text().startswith("set up\n")
    assert_complete(tmp_path / AWKWARD, local_results.isel(replicate=slice(200)))
    cli("run", "study.toml", "--out", AWKWARD)
    assert_complete(tmp_path / AWKWARD, local_results)


def test_python_finishes_a_local_run_on_slurm_from_any_thread(tmp_path, local_results):
    def paced(X, y):  # as in a notebook, it is in no file that a node could import
        return [0.0, *(X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))]

    study, run = tomllib.loads(STUDY) | {"methods": ["ldf", "llr", paced]}, tmp_path / "run"
    discrimlab.run(study, run, replicates=100, progress=False)
    with ThreadPoolExecutor() as threads:
        threads.submit(discrimlab.run, study, run, slurm={"cores": 2}, progress=False).result()
    assert len(joined_jobs(run)) == 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_complete(run, local_results)


def test_detached_run_is_the_study_as_submitted(cli, profile, status, tmp_path, local_results):
    arguments = [*profile(jobs=2, extra=["--hold"]), "--out", AWKWARD]
    assert "Submitted job" in cli("submit", *arguments).out
    (job,) = status(AWKWARD)["jobs"]
    assert (job["role"], job["state"]) == ("driver", "pending")
    shown = cli("status", AWKWARD).out
    assert ("JobHeld" in shown, "queued" in shown, "resume" in shown) == (True, True, False)
    for again in ("submit", "run"):
        assert f"already, as job {job['id']}" in cli(again, *arguments, status=1).err
    assert queue() == [job["id"]]

    (tmp_path / "study.toml").write_text("seed = 2\n" + STUDY)
    (tmp_path / "methods.py").unlink()
    call("scontrol", "release", job["id"])
    assert "complete" in cli("status", AWKWARD, "--watch").out
    assert job_field(job["id"], "JobState") == "COMPLETED"
    assert joined_jobs(AWKWARD) == [job["id"]]  # it computed on its own core
    assert_complete(tmp_path / AWKWARD, local_results)
    write_study(tmp_path)
    assert "nothing was submitted" in cli("submit", *arguments).out


LEAKY = """
def leaky(X, y, names: list):
    print(names)
    return [float(names[0]) if X[0, 0] > 1 else 0, *X[0]]
"""


def test_a_submitted_run_never_shows_the_cases(cli, profile, tmp_path):
    def kept():
        return b"".join(contents(tmp_path / "runs").values())

    (tmp_path / "methods.py").write_text(LEAKY)
    method = '{ use = "methods.py:leaky", names = ["Ann Example"] }]'
    (tmp_path / "study.toml").write_text(re.sub(r"\{ name.*\]", method, STUDY))
    job = cli("submit", *profile(extra=["--hold"]), "--replicates", 20).out.split()[2].rstrip(".")
    assert b"Ann Example" not in kept()
    call("scontrol", "release", job)
    cli("status", "runs/study", "--watch")
    assert b"ValueError" in kept()
    assert b"Ann Example" not in kept()
    assert not (tmp_path / "runs/study/run.slurm").exists()


def test_scancel_removes_what_the_job_needed(cli, profile, brake, tmp_path):
    job = cli("submit", *profile()).out.split()[2].rstrip(".")
    wait_for(lambda: joined_jobs("runs/study"))
    call("scancel", job)
    wait_for(lambda: not queue())
    assert not (tmp_path / "runs/study/run.slurm").exists()


def test_a_change_that_no_fingerprint_sees_is_refused_by_submit_and_by_its_job(
    cli, profile, tmp_path
):
    (tmp_path / "methods.py").write_text(METHODS.replace("[0.0,", "[float(open('b0').read()),"))
    (tmp_path / "b0").write_text("0")
    cli("run", "study.toml", "--replicates", 20)
    job = cli("submit", *profile(extra=["--hold"])).out.split()[2].rstrip(".")
    (tmp_path / "b0").write_text("1")
    call("scontrol", "release", job)
    assert "method paced has changed" in cli("status", "runs/study", "--watch", status=1).out
    assert not (tmp_path / "runs/study/run.slurm").exists()
    assert "method paced has changed" in cli("submit", *profile(), status=2).err


def test_cancelled_worker_is_replaced_and_strangers_are_kept_out(
    start, profile, brake, tmp_path, local_results
):
    run = tmp_path / "runs/study"
    driver = start("run", *profile(jobs=2))
    wait_for(lambda: len(joined_jobs(run)) == 2)
    assert_closed_to_strangers(run, driver.pid)
    victim, other = queue("--sort=i")
    call("scancel", victim)
    wait_for(lambda: len(joined_jobs(run)) == 3)
    assert len(queue()) == 2
    assert other in queue()
    brake.unlink()
    assert driver.wait(180) == 0
    assert_complete(run, local_results)


def assert_closed_to_strangers(run, driver):
    (folder,) = run.glob("run.slurm/keys-*")
    for path in (folder.parent, folder, *folder.iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0

    address, own = Keys(folder).invitation().address, Keys(folder).security()
    with Client(address, security=own, set_as_default=False) as client:
        workers = client.run(os.getpid)
        assert client.submit(abs, -3).result(120) == 3
    assert all(each.startswith("tls://127.") for each in (address, *workers))
    for pid in (driver, *workers.values()):
        sockets = psutil.Process(pid).net_connections()
        assert all(each.laddr.ip.startswith("127.") for each in sockets)

    # This client trusts the scheduler, so it is the scheduler that has to refuse.
    stranger = Security.temporary()
    stranger.tls_ca_file = own.tls_ca_file
    for where, security in ((address, stranger), (address.replace("tls", "tcp"), None)):
        with pytest.raises(OSError, match=r"Timed out|closed|SSL"):
            Client(where, security=security, timeout=1, set_as_default=False)


def test_cancel_ends_one_run_and_submit_resumes_it(
    cli, profile, status, brake, tmp_path, local_results
):
    cli("submit", *profile(extra=["--hold"]), "--out", "other/study")
    bystander = queue()
    cli("submit", *profile(jobs=2))
    wait_for(lambda: len(joined_jobs("runs/study")) == 2)
    jobs = [(job["role"], job["state"]) for job in status()["jobs"]]
    assert jobs == [("driver", "running"), ("worker", "running")]
    shutil.copytree("other/study", "copy/study")
    assert "no jobs" in cli("cancel", "copy/study").out

    assert "Cancelled jobs" in cli("cancel", "runs/study").out
    assert queue() == bystander
    assert (status()["complete"], status()["last_error"]) == (False, None)
    brake.unlink()
    cli("submit", *profile(jobs=2))
    cli("status", "runs/study", "--watch")
    assert_complete(tmp_path / "runs/study", local_results)
    shutil.rmtree("other")
    cli("cancel", "other/study")
    wait_for(lambda: not queue())


@pytest.fixture
def terminal():
    """A terminal to write to, and a function that returns all that it has shown so far."""
    screen, device = os.openpty()
    shown = bytearray()

    def read():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return shown.decode()

    yield device, read
    os.close(device)
    os.close(screen)


@pytest.mark.parametrize(
    "ending", ["ctrl-c", "cancel", pytest.param("hang-up", marks=pytest.mark.stress)]
)
def test_waiting_run_says_why_and_leaves_no_job_when_ended(start, cli, profile, terminal, ending):
    device, shown = terminal
    driver = start("run", *profile(extra=["--begin=now+1hour"]), stderr=device)
    wait_for(lambda: "1 pending (BeginTime)" in shown())
    if ending == "cancel":
        cli("cancel", "runs/study")
    else:
        os.killpg(driver.pid, signal.SIGINT if ending == "ctrl-c" else signal.SIGHUP)
    wait_for(lambda: shown() and driver.poll() is not None)
    assert driver.returncode == 130
    assert "Traceback" not in shown()


@pytest.mark.parametrize("cores", [1, 2])
def test_run_in_a_users_own_job_uses_its_cores(brake, cli, tmp_path, cores):
    if cores > len(os.sched_getaffinity(0)):
        pytest.skip("the machine has too few cores")
    marks = tmp_path / "marks"
    marks.mkdir()
    # Each process notes the time of each of its fits.
    note = f"with open(f'{marks}/{{os.getpid()}}', 'a') as f: print(time.time(), file=f)\n        "
    (tmp_path / "methods.py").write_text(METHODS.replace("time.sleep", note + "time.sleep"))
    script = shlex.join([*DISCRIMLAB, "run", "study.toml", "--replicates", str(20 * cores)])
    job = call("sbatch", "--parsable", f"-c{cores}", f"--chdir={tmp_path}", "--wrap", script)
    wait_for(lambda: not queue())
    assert job_field(job, "JobState") == "COMPLETED"
    starts = [list(map(float, path.read_text().split())) for path in marks.iterdir()]
    moments = [moment for own in starts for moment in own]
    at_once = max(sum(any(0 <= t - x < 0.1 for x in own) for own in starts) for t in moments)
    assert at_once == cores


@pytest.mark.parametrize("how", ["run", "submit"])
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"partition": "nowhere"}, "invalid partition specified: nowhere"),
        ({"memory": "1TB"}, "4 cores and 16384 MB of memory"),
        ({"cores": 64}, "--cpus-per-task=64"),
        ({"gpus": 3}, "--gres=gpu:3"),
        ({"extra": ["--nonsense"]}, "unrecognized option '--nonsense'"),
        ({"setup": ["if true"]}, "syntax error"),
    ],
)
def test_impossible_job_is_refused_before_a_run_is_made(cli, profile, tmp_path, how, keys, cause):
    assert cause in cli(how, *profile(**keys), status=2).err
    assert not (tmp_path / "runs").exists()


def broken_setup(fault, folder):
    """Setup lines that cause the fault, and what the error must then say."""
    if fault == "setup":
        return ["true", "ls /no/such/module"], ["No such file", "failed with status 2: ls /no/"]
    if fault == "import":
        (folder / "broken").mkdir()
        (folder / "broken/llvmlite.py").write_text("raise ImportError('libfoo.so is missing')")
        line = f"export PYTHONPATH={shlex.quote(str(folder / 'broken'))}:$PYTHONPATH"
        return [line], ["ImportError: libfoo.so is missing"]
    isolate = f'exec env ISOLATED=1 {shlex.join(unshare("--net"))} bash "$0"'
    line = f"[[ $ISOLATED || $SLURM_JOB_NAME == *-driver-* ]] || {isolate}"
    return [line], ["cannot reach the scheduler at tls://127.", "interface"]


def assert_failed_soon(job):
    assert job_field(job, "JobState") == "FAILED"
    began = time.mktime(time.strptime(job_field(job, "StartTime"), "%Y-%m-%dT%H:%M:%S"))
    assert time.time() - began < 60


@pytest.mark.parametrize("fault", ["setup", "import", "network"])
def test_worker_that_cannot_start_stops_the_run(cli, profile, status, tmp_path, fault):
    setup, causes = broken_setup(fault, tmp_path)
    error = cli("run", *profile(setup=setup), status=1).err
    (log,) = (tmp_path / "runs/study/logs").glob("*.log")  # it was not submitted again
    assert_failed_soon(log.stem.split("-")[1])
    for cause in (*causes, log.name):
        assert cause in error
        assert cause in status()["last_error"]


@pytest.mark.parametrize("fault", ["setup", "import", "network"])
def test_detached_run_that_cannot_start_says_why(cli, profile, brake, tmp_path, fault):
    setup, causes = broken_setup(fault, tmp_path)
    job = cli("submit", *profile(jobs=2, setup=setup)).out.split()[2].rstrip(".")
    shown = cli("status", "runs/study", "--watch", status=1).out
    assert_failed_soon(job)
    for cause in causes:
        assert cause in shown
    assert not (tmp_path / "runs/study/run.slurm").exists()


def test_job_gets_its_gpus_and_says_so_if_it_cannot_use_them(cli, profile, tmp_path):
    setup = ["echo $CUDA_VISIBLE_DEVICES on $SLURM_CPUS_ON_NODE", "export CUDA_VISIBLE_DEVICES="]
    error = cli("run", *profile(gpus=2, setup=setup), "--device", "cuda", status=1).err
    assert "0,1 on 2" in error
    assert "cuda" in error.splitlines()[-1].lower()
    assert "Traceback" not in error


@pytest.mark.parametrize("how", ["run", "submit"])
def test_folder_that_the_nodes_cannot_see(profile, tmp_path, how):
    # The folder is a mount that only these commands have, like a login node's own /tmp.
    (tmp_path / "runs").mkdir()
    lines = ["mount -t tmpfs none runs", shlex.join([*DISCRIMLAB, how, *profile()])]
    lines += [shlex.join([*DISCRIMLAB, "status", "runs/study", "--watch"])] * (how == "submit")
    words = [*unshare("--mount"), "bash", "-ec", "\n".join(lines)]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert done.returncode == 1
    assert f"cannot see or write {tmp_path}/runs/study" in done.stdout + done.stderr
    assert_failed_soon(queue("--states=all", "--sort=i")[-1])


@pytest.mark.stress
def test_run_outlives_the_time_limits_of_driver_and_workers(
    cli, profile, brake, tmp_path, local_results
):
    run = tmp_path / "runs/study"
    job = cli("submit", *profile(jobs=2, walltime="00:01:00")).out.split()[2].rstrip(".")
    wait_for(lambda: job_field(job, "Restarts") == "1" and len(joined_jobs(run)) == 3, 400)
    brake.unlink()
    cli("status", run, "--watch")
    assert "goes back into the queue" in (run / f"logs/driver-{job}.log").read_text()
    assert_complete(run, local_results)


@pytest.mark.stress
def test_worker_job_leaves_before_its_time_limit(start, profile, brake, tmp_path, local_results):
    run = tmp_path / "runs/study"
    driver = start("run", *profile(walltime="00:01:00"))
    first, _ = wait_for(lambda: len(jobs := joined_jobs(run)) == 2 and jobs, 300)
    assert job_field(first, "JobState") == "COMPLETED"
    assert job_field(first, "RunTime") <= "00:01:00"
    brake.unlink()
    assert driver.wait(180) == 0
    assert_complete(run, local_results)


@pytest.mark.stress
def test_driver_that_makes_no_progress_is_not_requeued(cli, profile, brake, tmp_path):
    # Trials and the pilot are over by the time that the keys exist and the worker has joined.
    stall = "if 'joined' in open(glob.glob('runs/study/logs/driver*')[0]).read(): time.sleep(600)"
    methods = METHODS.replace(
        "time.sleep(0.1)", f"time.sleep(0.1)\n    if 'SLURM_JOB_ID' in os.environ:\n        {stall}"
    )
    (tmp_path / "methods.py").write_text("import glob" + methods)
    (tmp_path / "study.toml").write_text(STUDY.replace('"ldf", "llr", ', ""))
    job = cli("submit", *profile(walltime="00:01:00")).out.split()[2].rstrip(".")
    assert "no work done" in cli("status", "runs/study", "--watch", status=1).out
    assert (job_field(job, "JobState"), job_field(job, "Restarts")) == ("FAILED", "0")


@pytest.mark.stress
@pytest.mark.parametrize("how", ["pre-empted", "killed"])
def test_driver_job_comes_back(cli, profile, status, brake, tmp_path, local_results, how):
    job = cli("submit", *profile(jobs=2)).out.split()[2].rstrip(".")
    wait_for(lambda: len(joined_jobs("runs/study")) == 2)
    if how == "pre-empted":
        call("scontrol", "requeue", job)
    else:
        call("scancel", "--full", "--signal=KILL", job)
    wait_for(lambda: job not in queue("--states=running,completing"))
    brake.unlink()
    if how == "killed":
        cli("submit", *profile(jobs=2))
    cli("status", "runs/study", "--watch")
    assert_complete(tmp_path / "runs/study", local_results)


@pytest.mark.stress
def test_jobs_that_the_work_no_longer_needs_are_released(start, profile, brake, tmp_path):
    driver = start("run", *profile(jobs=6, cores=2), "--replicates", "300")
    wait_for(lambda: len(queue("--states=pending")) >= 3 and queue("--states=running"))
    wait_for(lambda: not queue("--states=pending"))
    assert driver.poll() is None
    assert driver.wait(180) == 0
    assert len(joined_jobs(tmp_path / "runs/study")) == 2  # the node has room for no more


@pytest.mark.stress
def test_nodes_of_two_types_share_a_run_and_each_compile_once(
    start, profile, brake, tmp_path, local_results, monkeypatch
):
    run = tmp_path / "runs/study"
    setup = [
        f"export DISCRIMLAB_CACHE={shlex.quote(str(tmp_path / 'cache'))}",
        "if (( SLURM_JOB_ID % 2 )); then export NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=; fi",
    ]
    driver = start("run", *profile(jobs=2, cores=2, setup=setup))
    wait_for(lambda: len({path.parents[1] for path in tmp_path.glob("cache/*/*/ready")}) == 2, 400)
    brake.unlink()
    assert driver.wait(400) == 0
    assert len(list(tmp_path.glob("cache/*"))) == 2
    assert_complete(run, local_results)


@pytest.mark.stress
@pytest.mark.parametrize("how", ["run", "submit"])
def test_every_kind_of_users_code_gives_its_local_results(cli, profile, tmp_path, caplog, how):
    shutil.copy(own_code.__file__, tmp_path)
    (tmp_path / "study.toml").write_text(OWN_STUDY)
    expected = discrimlab.run("study.toml", "local", progress=False).load()
    caplog.clear()
    cli(how, *profile(cores=2))
    (tmp_path / "own_code.py").unlink()
    cli("status", "runs/study", "--watch")
    assert_complete(tmp_path / "runs/study", expected)
    logged = "".join(log.read_text() for log in tmp_path.glob("runs/study/logs/driver-*.log"))
    assert (caplog.text + logged).count("\nValueError") == 1


@pytest.mark.stress
def test_worker_that_the_driver_cannot_reach_stops_the_run(cli, profile, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{deaf.getsockname()[1]}"
        (tmp_path / "sitecustomize.py").write_text(
            "from functools import partialmethod\nfrom distributed import Worker\n"
            f"Worker.__init__ = partialmethod(Worker.__init__, contact_address={address!r})"
        )
        setup = [f"export PYTHONPATH={shlex.quote(str(tmp_path))}:$PYTHONPATH"]
        error = cli("run", *profile(setup=setup), status=1).err
    assert "cannot reach the worker" in error
    assert address in error
