"""Making, growing, reading and moving a run."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.core.buffer.cpu import Buffer

import discrimlab
from discrimlab import InputError
from discrimlab.pipeline.measures import MEASURES
from discrimlab.pipeline.methods import METHODS
from discrimlab.pipeline.store import space
from discrimlab.pipeline.store.growth import manifest_for
from discrimlab.pipeline.store.metadata import metadata_files
from discrimlab.pipeline.store.parts import read_part
from discrimlab.workflows.catalogue import load_study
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
    small_blocks,
    write_toml,
)
from tests.studies import assert_same_bits, small_study

pytestmark = pytest.mark.usefixtures("in_process")


def test_plain_xarray_opens_the_results(tmp_path):
    study = small_study(measures=["actual_error", "coefficients"])
    run(study, tmp_path)
    assert_holds(tmp_path, simulated(study))
    plain = xr.open_zarr(tmp_path / "results.zarr")
    assert plain["actual_error"].dims == ("method", "distance", "training_size", "replicate")
    assert plain["coefficients"].dims == (*plain["status"].dims, "term")
    assert plain["status"].dtype == np.int8
    flags = dict(zip(plain["status"].flag_meanings.split(), plain["status"].flag_values))
    assert (flags["pending"], flags["ok"]) == (0, 1)
    assert (plain["status"] == flags["separated"]).any()
    assert (plain["actual_error"].isnull() == (plain["status"] != flags["ok"])).all()


def test_zarr_would_write_the_same_metadata():
    factors = {
        "intercept": [1.5, 2],
        "training_size": list(range(30, 300)),
        "name": {"größe": {}},
        "fixed_predictors": [False, True],
    }
    population = {"kind": "logistic", "predictors": 2}
    study = small_study(population=population, factors=factors, measures=["coefficients"])
    ours, theirs = metadata_files(manifest_for(load_study(study))), {}
    store = {name: Buffer.from_bytes(content) for name, content in ours.items()}
    group = zarr.open_group(store, mode="r")
    copy = zarr.create_group(theirs, attributes=dict(group.attrs))
    for name, array in group.arrays():
        made = copy.create_array(
            name,
            shape=array.shape,
            dtype=array.dtype,
            fill_value=array.fill_value,
            chunks=array.chunks,
            shards=array.shards,
            compressors=[zarr.codecs.Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "." if array.shards else "/"},
            dimension_names=array.metadata.dimension_names,
            attributes=dict(array.attrs),
            config={"write_empty_chunks": True},
        )
        if not array.shards:
            made[:] = array[:]
    with pytest.warns(UserWarning, match="Consolidated"):
        zarr.consolidate_metadata(theirs)
    assert ours.keys() == theirs.keys()
    for name, content in ours.items():
        read = json.loads if name.endswith(".json") else bytes
        assert read(content) == read(theirs[name].to_bytes())
    assert {name: group[name][:].tolist() for name in factors} == {
        name: list(levels) for name, levels in factors.items()
    }


@pytest.mark.parametrize("layouts", [small_blocks, keep_layouts])
def test_a_run_grown_in_four_ways_equals_a_fresh_one_and_computes_only_what_is_new(
    tmp_path, monkeypatch, layouts
):
    layouts(monkeypatch.setattr)
    steps = [FIRST]
    for key in ("measures", "replicates", "factors", "methods"):
        steps.append(steps[-1] | {key: GROWN[key]})
    for study in [*steps, GROWN]:
        grown = run(study, tmp_path / "grown")
    # A new measure needs the fits again, since they are not kept.
    new = [2 * 2 * 200, 2 * 2 * 200, 2 * 2 * 8100, 2 * 2 * 8300, 4 * 8300, 0]
    assert fits_computed(tmp_path / "grown") == new
    assert_same_bits(grown, run(GROWN, tmp_path / "fresh"))
    assert_holds(tmp_path / "grown", simulated(GROWN))


def test_a_run_grows_in_all_ways_at_once_by_parts(tmp_path, monkeypatch):
    keep_layouts(monkeypatch.setattr)
    run(FIRST, tmp_path)
    seem_slow(monkeypatch.setattr, 2e-4)
    run(GROWN, tmp_path)
    assert fits_computed(tmp_path)[1] == 4 * 3 * 8300
    assert_holds(tmp_path, simulated(GROWN))


def test_levels_may_grow_from_whole_numbers_and_names(tmp_path):
    first = FIRST | {"factors": {"distance": [3], "size": {"small": {"training_size": 30}}}}
    sizes = {"große, weite": {"training_size": 50}, "small": {"training_size": 30}}
    second = FIRST | {"factors": {"distance": [2.5, 3], "size": sizes}}
    run(first, tmp_path)
    run(second, tmp_path)
    assert fits_computed(tmp_path) == [400, 1200]
    assert_holds(tmp_path, simulated(second))


@pytest.mark.stress
def test_coefficients_may_outgrow_their_files(tmp_path):
    population = {"kind": "gaussian-groups", "training_size": 60}
    for predictors in ([2], [2, 7]):
        factors = {"predictors": predictors}
        study = small_study(population=population, factors=factors, measures=["coefficients"])
        run(study, tmp_path)
    assert_holds(tmp_path, simulated(study))


def test_taking_things_out_deletes_nothing(tmp_path):
    whole = small_study()
    expected = run(whole, tmp_path).load()
    less = run(FIRST, tmp_path)
    assert dict(less.sizes) == {"method": 2, "distance": 1, "training_size": 2, "replicate": 200}
    assert_same_bits(less, expected.isel(replicate=slice(200)))
    assert_same_bits(expected, discrimlab.open_results(tmp_path, everything=True))
    run(whole, tmp_path)
    assert fits_computed(tmp_path)[1:] == [0, 0]
    assert_holds(tmp_path, simulated(whole))


def test_order_and_company_change_no_bits(tmp_path):
    study = small_study(methods=["ldf", "bldf", "llr", "rlr", "pclr"])
    expected = run(study, tmp_path / "all").load()
    turned = {"training_size": [50, 30], "distance": [3, 1]}
    for number, methods in enumerate([study["methods"][::-1], *([x] for x in study["methods"])]):
        other = study | {"methods": methods, "factors": turned}
        assert_same_bits(run(other, tmp_path / str(number)), expected)


def with_k(k):
    return FIRST | {"methods": ["ldf", {"name": "mine", "use": "bldf", "k": k}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2}, "seed was 1 and is now 2; use --out"),
        ({"population": FIRST["population"] | {"collinearity": 0.5}}, "was 0.01 and is now 0.5"),
        (
            {
                "population": FIRST["population"] | {"collinearity": 0.5},
                "factors": {"distance": [2], "training_size": [40]},
            },
            "was 0.01 and is now 0.5",
        ),
        ({"factors": {"training_size": [30]}}, "factors are distance, training_size"),
        (with_k(2.0), "mine has changed: k was 1 and is now 2; use --recompute mine"),
        ({"measures": [{"name": "actual_error", "use": "apparent_error"}]}, "--recompute actual"),
    ],
)
def test_a_changed_definition_is_refused_and_changes_nothing(tmp_path, change, message):
    run(with_k(1.0), tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        run(with_k(1.0) | change, tmp_path)
    assert contents(tmp_path) == before


def sized(distance, **population):
    factors = {"distance": [distance]} | population.pop("factors", {})
    return FIRST | {"population": {"kind": "gaussian-groups", **population}, "factors": factors}


def small(**level):
    return {"size": {"small": level}}


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({"training_size": 30}, {"training_size": 50}, "training_size was 30 and is now 50"),
        ({"epv": 3}, {"epv": 5}, "epv was 3 and is now 5"),
        ({"epv": 3}, {"training_size": 50}, "training_size was 30 and is now 50"),
        ({"factors": small(training_size=30)}, {"factors": small(training_size=50)}, "was 30"),
        ({"factors": small(epv=3, prior=0.4)}, {"factors": small(epv=3)}, "prior was 0.4"),
    ],
)
def test_a_changed_size_is_refused_although_every_cell_is_new(tmp_path, before, after, message):
    run(sized(1, **before), tmp_path)
    with pytest.raises(InputError, match=message):
        run(sized(2, **after), tmp_path)
    run(sized(2, **before), tmp_path)


def test_a_size_may_follow_from_new_levels(tmp_path):
    for prior in (0.5, 0.25):
        run(sized(prior, epv=3, factors={"prior": [prior]}), tmp_path / "epv")
        run(sized(prior, factors={"training_size": [int(20 / prior)]}), tmp_path / "size")
    assert fits_computed(tmp_path / "epv") == fits_computed(tmp_path / "size") == [400, 400]


def test_one_message_names_all_that_changed(tmp_path):
    run(FIRST | {"methods": [{"name": name, "use": "ldf"} for name in ("a b", "c")]}, tmp_path)
    with pytest.raises(InputError, match="use --recompute 'a b' --recompute c to replace"):
        run(FIRST | {"methods": [{"name": name, "use": "llr"} for name in ("a b", "c")]}, tmp_path)


def test_a_new_version_of_a_method_is_refused(tmp_path, monkeypatch):
    run(FIRST, tmp_path)
    monkeypatch.setattr(METHODS["llr"], "version", 1000)
    with pytest.raises(InputError, match=r"llr has changed: version was \d+ and is now 1000"):
        run(FIRST, tmp_path)


def test_resampled_errors_of_the_first_release_are_said_to_flatter(tmp_path, monkeypatch, cli):
    study = FIRST | {"measures": ["cross_validated_error"], "replicates": 8}
    with monkeypatch.context() as patch:
        patch.setattr(MEASURES["cross_validated_error"], "version", 1)
        run(study, "run")
    assert "flatters" in cli("summary", "run").out
    run(study, "run", recompute="cross_validated_error")
    assert "flatters" not in cli("summary", "run").out


def test_recompute_replaces_one_method_and_resumes(tmp_path, monkeypatch):
    run(with_k(1.0), tmp_path)
    seem_slow(monkeypatch.setattr, 0.002)
    interrupt(with_k(2.0), tmp_path, 1, recompute="mine")
    halfway = xr.open_zarr(tmp_path / "results.zarr")["actual_error"].count("replicate")
    assert halfway.values.tolist() == [[[200, 200]], [[200, 0]]]  # none of the old results shows
    run(with_k(2.0), tmp_path, recompute="mine")
    run(with_k(2.0), tmp_path, recompute="actual_error")
    assert fits_computed(tmp_path) == [800, 200, 200, 800]
    assert_holds(tmp_path, simulated(with_k(2.0)))
    with pytest.raises(InputError, match="did you mean 'mine'"):
        run(with_k(2.0), tmp_path, recompute="mien")


def test_an_unfinished_run_reads_as_partial(tmp_path, monkeypatch, caplog, cli):
    seem_slow(monkeypatch.setattr, 0.002)
    interrupt(FIRST, tmp_path / "run", 1)
    results = discrimlab.open_results(tmp_path / "run")
    assert "partial: 400 of 800 fits" in caplog.text
    assert (results["status"] == 0).sum() == 400
    facts = json.loads(cli("status", "run", "--json").out)
    assert (facts["complete"], facts["done"], facts["total"]) == (False, 400, 800)
    assert "stopped, 400 of 800 fits (50%)" in cli("status", "run").out


def test_parts_are_kept_across_an_interruption(tmp_path, monkeypatch, cli):
    seem_slow(monkeypatch.setattr, 0.02)
    interrupt(FIRST, tmp_path / "run", 3)
    (done,) = fits_computed(tmp_path / "run")
    assert 0 < done < 400
    assert len(list(tmp_path.glob("run/parts/*"))) == 3
    assert json.loads(cli("status", "run", "--json").out)["done"] == done
    run(FIRST, tmp_path / "run")
    assert fits_computed(tmp_path / "run") == [done, 800 - done]
    assert_holds(tmp_path / "run", simulated(FIRST))


@pytest.mark.parametrize("before", [None, FIRST | {"measures": ["coefficients"], "replicates": 30}])
def test_every_fit_that_status_counts_can_be_read(tmp_path, monkeypatch, cli, before):
    study = FIRST | {"measures": ["actual_error", "coefficients"]}
    whole = run(study, tmp_path / "whole").load()
    if before:
        run(before, tmp_path / "run")
    seem_slow(monkeypatch.setattr, 0.02)
    interrupt(study, tmp_path / "run", 3)
    middle = sorted(tmp_path.glob("run/parts/*"), key=lambda path: read_part(path)[0].low)[1]
    middle.unlink()
    done = json.loads(cli("status", "run", "--json").out)["done"]
    summary = discrimlab.summarize(tmp_path / "run", measures="actual_error")
    assert 0 < done == summary["used"].sum() + summary["failed"].sum()
    results = discrimlab.open_results(tmp_path / "run")
    run(study, tmp_path / "run")  # which deletes the parts
    assert results.attrs["fits_done"] == np.count_nonzero(results["status"]) == done
    assert_same_bits(results[study["measures"]], whole.where(results["status"] != 0))


def test_a_run_can_be_moved_and_copied_and_keeps_its_provenance(tmp_path):
    run(FIRST, tmp_path / "a")
    moved = (tmp_path / "a").rename(tmp_path / "it's moved [1] ü")
    shutil.copytree(moved, tmp_path / "copy")
    before = contents(moved)
    results = run(small_study(), tmp_path / "copy")
    assert contents(moved) == before
    assert_holds(moved, simulated(FIRST))
    assert_holds(tmp_path / "copy", simulated(small_study()))
    provenance = json.loads(results.attrs["provenance"])
    assert provenance["versions"]["numpy"] == np.__version__
    assert provenance["cpu"]
    invocations = [(x["replicates"], x["outcome"]) for x in provenance["invocations"]]
    assert invocations == [(200, "complete"), (300, "complete")]
    assert json.loads(results.attrs["study"])["methods"] == small_study()["methods"]


@pytest.mark.parametrize("out", ["notes", "notes/todo.txt", "notes/todo.txt/run", "other"])
def test_a_folder_that_holds_something_else_is_refused(cli, tmp_path, out):
    for name in ("notes/todo.txt", "other/run.json"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    assert "is not a run" in cli("run", "collinearity", "--out", out, status=2).err
    assert "is not a run" in cli("status", out, status=2).err
    assert contents(tmp_path) == before


def test_what_the_disk_cannot_hold_is_refused(cli, tmp_path, monkeypatch):
    write_toml(tmp_path / "study.toml", FIRST)
    monkeypatch.setattr(space, "free_bytes", lambda _: 1_000_000)
    error = cli("run", "study.toml", "--replicates", 100_000_000, status=1).err
    assert "needs 3.6" in error
    assert "1 MB free" in error
    assert not (tmp_path / "runs").exists()
    cli("run", "study.toml")


@pytest.fixture
def format_1(tmp_path):
    """Made by the first release, and never to be made again."""
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "run"


def test_a_run_of_format_1_still_opens(format_1, cli):
    assert "complete, 1,200 of 1,200 fits" in cli("status", "run", "--verify").out
    results = discrimlab.open_results(format_1)
    plain = xr.open_zarr(format_1 / "results.zarr")
    assert_same_bits(results, plain)
    summary = discrimlab.summarize(results).set_index(["measure", "method", "training_size"])
    expected = plain["actual_error"].sel({"method": "llr", "training_size": 30}).values
    row = summary.loc["actual_error", "llr", 30]
    assert row["mean"] == pytest.approx(np.nanmean(expected), rel=1e-12)
    assert row["failed"] == np.isnan(expected).sum() > 0
    assert "rlr" in cli("summary", "run").out


def test_a_later_format_is_refused(format_1, cli):
    manifest = format_1 / "run.json"
    manifest.write_text(manifest.read_text().replace('{"format": 1', '{"format": 2'))
    assert "has format 2; upgrade" in cli("status", "run", status=2).err
    assert "upgrade" in cli("run", "collinearity", "--out", "run", status=2).err
