"""One writer at a time, here or on another machine."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from discrimlab import RunError
from discrimlab.cluster.backlog import Backlog
from discrimlab.kernels.engine.compiling import Tier
from discrimlab.pipeline.store import lock
from discrimlab.pipeline.store.staging import stage
from discrimlab.pipeline.store.writer import open_writer
from discrimlab.pipeline.task import Task, run_task
from discrimlab.workflows.catalogue import load_study
from tests.runs import FIRST, assert_holds, run, simulated, write_toml
from tests.studies import small_study

pytestmark = pytest.mark.usefixtures("in_process")


def leave_lock(path, **fields):
    """As another process would have left it."""
    held = lock.Lock(path)
    held.report(**fields)
    held.take()
    return held


def test_a_second_run_is_refused_and_told_who_holds_it(tmp_path, cli):
    write_toml(tmp_path / "study.toml", FIRST)
    with open_writer(tmp_path / "run", load_study(FIRST)) as writer:
        assert "starting" in cli("status", "run").out
        writer.begin()
        error = cli("run", "study.toml", "--out", "run", status=1).err
        assert f"being written by process {os.getpid()} on {os.uname().nodename}" in error
        facts = json.loads(cli("status", "run", "--json").out)
        assert (facts["running"], facts["holder"]["pid"]) == (True, os.getpid())
        assert writer.staging.is_dir()
        shutil.copytree(tmp_path / "run", tmp_path / "copy")
        cli("run", "study.toml", "--out", "copy")
    cli("run", "study.toml", "--out", "run")


def test_a_dead_holder_on_this_machine_needs_no_wait(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    leave_lock(tmp_path, pid=ended.pid)
    monkeypatch.setattr(lock, "_beats", None)
    assert lock.holder(tmp_path) is None
    run(FIRST, tmp_path)


def test_a_holder_on_another_machine_is_judged_by_its_beats(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "SECONDS_BETWEEN_BEATS", 0.01)
    other, stopped = (
        leave_lock(tmp_path, host="node7", machine="node7", job="81"),
        threading.Event(),
    )
    beating = threading.Thread(target=other.beat_until, args=[stopped], daemon=True)
    beating.start()
    try:
        with pytest.raises(RunError, match="on node7 in SLURM job 81"):
            run(FIRST, tmp_path)
    finally:
        stopped.set()
        beating.join()
    monkeypatch.setattr(lock, "SECONDS_UNTIL_DEAD", 0.1)
    run(FIRST, tmp_path)
    with pytest.raises(RunError, match="this process has stopped writing"):
        other.check()


def test_of_many_that_find_a_dead_holder_one_wins(tmp_path):
    def contend(path):
        start.wait()
        try:
            winners.append(leave_lock(path))
        except RunError:
            losers.append(path)

    for number in range(20):
        (path := tmp_path / str(number)).mkdir()
        leave_lock(path, folder="elsewhere", inode=0)
        start, winners, losers = threading.Barrier(6), [], []
        threads = [threading.Thread(target=contend, args=[path]) for _ in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert (len(winners), len(losers)) == (1, 5)
        winners[0].check()


def test_a_replaced_driver_and_its_workers_can_do_no_harm(tmp_path):
    def outlive_a_second_run():
        with open_writer(tmp_path, study) as old:
            old.begin()
            jobs, _ = Backlog(old).take(100)
            shared = (study.seed, study.methods, study.measures, old.manifest.fingerprints)
            task = Task(*shared, "cpu", Tier.GENERAL, old.staging, jobs, [], 100)
            staged = [outcome.staged for outcome in run_task(task).outcomes]
            shutil.rmtree(tmp_path / lock.NAME)  # it was taken for dead
            run(small_study(), tmp_path)
            with pytest.raises(RunError, match="cannot see"):
                run_task(task)
            with pytest.raises(FileNotFoundError):  # a worker that was past that check
                stage(old.staging, jobs[0].files, {}, simulated(FIRST)[0][1], shared[3])
            old.commit(staged)

    study = load_study(FIRST)
    with pytest.raises(RunError, match="this process has stopped writing"):
        outlive_a_second_run()
    assert_holds(tmp_path, simulated(small_study()))


def test_a_read_only_run_can_be_read_and_resumes_once_it_is_writable(tmp_path, cli, monkeypatch):
    def refuse(path, *_, **__):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)

    write_toml(tmp_path / "study.toml", FIRST)
    cli("run", "study.toml", "--out", "run", "--replicates", 50)
    (tmp_path / "run").chmod(0o500)
    with monkeypatch.context() as patch:
        if os.geteuid() == 0:  # who is not bound by permissions
            patch.setattr(Path, "mkdir", refuse)
        error = cli("run", "study.toml", "--out", "run", status=1).err
        assert "cannot write to run: Permission denied" in error
        assert "make the folder writable" in error
        cli("status", "run", "--verify")
    (tmp_path / "run").chmod(0o700)
    cli("run", "study.toml", "--out", "run")
    assert_holds(tmp_path / "run", simulated(FIRST))
