"""A run that outgrows its layout is copied into that of a fresh run, and loses nothing by it."""

import os

import numpy as np
import pytest

import discrimlab
from discrimlab.pipeline.store import layout, swap
from discrimlab.pipeline.store.manifest import read_manifest
from discrimlab.pipeline.store.status import run_status
from tests.runs import (
    FIRST,
    GROWN,
    assert_holds,
    contents,
    fits_computed,
    interrupt,
    keep_layouts,
    run,
    seem_slow,
    simulated,
)
from tests.studies import assert_same_bits

pytestmark = pytest.mark.usefixtures("in_process")

PILOT = FIRST | {"measures": ["actual_error", "coefficients"]}
LARGE = PILOT | {"replicates": 20_000, "methods": ["ldf", "llr", "rlr"]}


def test_a_grown_pilot_has_the_files_of_a_fresh_run(tmp_path):
    run(PILOT, tmp_path / "grown")
    for name in ("grown", "fresh"):
        run(LARGE, tmp_path / name)
    assert contents(tmp_path / "grown/results.zarr") == contents(tmp_path / "fresh/results.zarr")
    assert fits_computed(tmp_path / "grown") == [800, 120_000 - 800]


def test_a_small_addition_copies_nothing(tmp_path):
    run(GROWN, tmp_path)
    before = swap.state(tmp_path)
    run(GROWN | {"replicates": 9000, "methods": [*GROWN["methods"], "ols"]}, tmp_path)
    assert swap.state(tmp_path) == before


def test_results_that_were_opened_before_can_still_be_read(tmp_path):
    expected = run(PILOT, tmp_path).load()
    opened = discrimlab.open_results(tmp_path, chunked=False)
    for replicates in (5000, 40_000):
        before = read_manifest(tmp_path).layout
        run(PILOT | {"replicates": replicates}, tmp_path)
        assert read_manifest(tmp_path).layout != before
        assert_same_bits(opened.copy().load(), expected)


def test_what_the_study_no_longer_asks_for_is_kept(tmp_path):
    expected = run(PILOT, tmp_path).load()
    other = {"methods": ["rlr"], "measures": ["apparent_error"], "replicates": 5000}
    run(PILOT | other | {"factors": {"distance": [1], "training_size": [30]}}, tmp_path)
    assert_same_bits(run(PILOT, tmp_path), expected)
    assert fits_computed(tmp_path)[-1] == 0


@pytest.mark.parametrize("largest_block", [2048, 65_536])
def test_work_beyond_a_gap_is_kept(tmp_path, monkeypatch, largest_block):
    with monkeypatch.context() as patch:
        keep_layouts(patch.setattr)
        run(PILOT, tmp_path)
        seem_slow(patch.setattr, 4e-4)
        interrupt(LARGE, tmp_path, commits=33)
    assert list((tmp_path / "parts").iterdir())
    (tmp_path / "results.zarr/status/c.0.0.0.0").unlink()  # 8,192 replicates of two methods
    assert (tmp_path / "results.zarr/status/c.0.0.0.1").exists()
    done = run_status(tmp_path).facts["done"] - 2 * 8192
    monkeypatch.setattr(layout, "_LARGEST_BLOCK", largest_block)
    run(LARGE, tmp_path)
    assert read_manifest(tmp_path).layout.chunk == 2048
    assert fits_computed(tmp_path)[-1] == 120_000 - done
    assert_holds(tmp_path, simulated(LARGE))


def test_a_run_reads_whole_when_the_driver_dies_with_no_results_in_place(tmp_path, monkeypatch):
    expected, rename = run(PILOT, tmp_path).load(), os.rename

    def die_at_the_last_step(source, target):
        if target == tmp_path / "results.zarr":
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", die_at_the_last_step)
        with pytest.raises(KeyboardInterrupt):
            run(LARGE, tmp_path)
    assert not (tmp_path / "results.zarr").exists()
    assert run_status(tmp_path, verify=True).facts["complete"]
    opened = discrimlab.open_results(tmp_path, chunked=False)
    assert_same_bits(opened.copy().load(), expected)
    assert np.count_nonzero(run(LARGE, tmp_path)["status"]) == 120_000
    assert_same_bits(opened.load(), expected)
