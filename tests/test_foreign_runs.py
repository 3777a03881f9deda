"""Someone else's run cannot run code unasked or lead a write astray, and outputs spare inputs."""

import json
import os
import shutil

import pytest

import discrimlab
from discrimlab.pipeline.methods import METHODS
from discrimlab.pipeline.store.journal import Journal
from discrimlab.pipeline.store.manifest import _checksum
from tests.runs import FIRST, contents, run, write_toml

pytestmark = pytest.mark.usefixtures("in_process")

MINE = """
import pathlib, warnings
import helper
HERE = pathlib.Path(__file__).parent
(HERE.parent / "mark").touch()
SCALE = float((HERE / "scale.csv").read_text())

def mine(X, y):
    warnings.warn("so that there is a log")
    return [SCALE, *X[0]]
"""
STUDY = FIRST | {
    "replicates": 8,
    "methods": ["ldf", "code/mine.py:mine"],
    "population": {"kind": "from-data", "data": "patients.csv", "label": "outcome"},
    "factors": {"training_size": [60]},
}


@pytest.fixture
def made(tmp_path, cli):
    """The user's own run is `own`, and `theirs` is one that came from elsewhere."""
    cli("init", "data")
    (tmp_path / "code").mkdir()
    for name, text in {"mine.py": MINE, "helper.py": "", "scale.csv": "2"}.items():
        (tmp_path / "code" / name).write_text(text)
    cli("run", write_toml(tmp_path / "s.toml", STUDY), "--out", "own")
    shutil.copytree("own", "theirs")
    (tmp_path / "mark").unlink()
    (tmp_path / "victim").mkdir()
    for name in ("thesis.txt", "c.0", "overall.svg", "zarr.json"):
        (tmp_path / "victim" / name).write_text("years of work")
    return tmp_path


def forge(run, change):
    content = json.loads((run / "run.json").read_text())
    del content["format"], content["checksum"]
    change(content)
    for name in ("run.json", "run.copy.json"):
        (run / name).write_text(
            json.dumps({"format": 1, "checksum": _checksum(content), **content})
        )


def test_code_that_a_run_names_or_holds_runs_only_when_asked(made, cli):
    replay = ["replay", "theirs", "--replicate", 1]
    assert "--stored-code" in cli(*replay, status=2).err
    assert "same" in cli(*replay, "--method", "ldf").out
    for command in ("status", "summary", "compare", "export"):
        cli(command, "theirs")
    assert not (made / "mark").exists()
    for asked in (["--study", "s.toml"], ["--stored-code"]):
        assert cli(*replay, *asked).out.count("same") == 2
        (made / "mark").unlink()
    assert "give only one" in cli(*replay, "--study", "s.toml", "--stored-code", status=2).err


def test_ones_own_run_replays_ones_own_study_whatever_the_run_names(made, cli):
    assert cli("replay", "own", "--replicate", 1).out.count("same") == 2
    (made / "evil.py").write_text("open('harm', 'w').close()\ndef f(X, y): pass")

    def name_evil(content):
        content["asked"]["file"]["methods"][1] = {"name": "mine", "use": "evil.py:f"}
        content["asked"]["file"]["population"] = {"kind": "evil.py:f"}
        content["methods"]["ldf"]["use"] = content["cells"][0]["definition"]["use"] = "evil.py:f"

    forge(made / "own", name_evil)
    for method in ("ldf", "mine"):
        cli("replay", "own", "--replicate", 1, "--method", method, status=2)
    assert not (made / "harm").exists()


def test_a_component_of_another_version_is_named_and_not_called_the_same(made, cli, monkeypatch):
    monkeypatch.setattr(METHODS["ldf"], "version", 1000)
    replayed = discrimlab.replay("theirs", stored_code=True)
    assert replayed["stored"].values.tolist() == ["changed", "same"]
    assert replayed["changed"].values.tolist() == ["method ldf", ""]
    shown = cli("replay", "theirs", "--replicate", 0, "--stored-code").out
    assert "Changed since the run: method ldf." in shown


REPORT, EXPORT = ["report", "theirs"], ["export", "theirs"]
RESUME = ["run", "s.toml", "--out", "theirs", "--replicates", 16]


@pytest.mark.parametrize(
    ("command", "link", "target"),
    [
        (REPORT, "report.html", "thesis.txt"),
        (REPORT, "report.html", "new.txt"),
        (REPORT, "report-figures", ""),
        (REPORT, "report-figures/overall.svg", "thesis.txt"),
        (EXPORT, "replicates.parquet", "thesis.txt"),
        ([*EXPORT, "--out", "theirs/out/a.csv"], "out", ""),
        (["replay", "theirs", "--replicate", 0, "--method=ldf", "--csv=theirs/a"], "a", "c.0"),
        (["fit", "patients.csv", "--label=outcome", "--save-study=theirs/out/s.toml"], "out", ""),
        *((RESUME, name, "") for name in ("run.lock", "logs", "sources", "results.zarr/status")),
        (RESUME, "logs/messages.txt", "thesis.txt"),
        (RESUME, "checks.jsonl", "thesis.txt"),
    ],
)
def test_nothing_is_written_through_a_link_in_a_run(made, cli, command, link, target):
    place = made / "theirs" / link
    place.parent.mkdir(exist_ok=True)
    if place.exists():
        place.rename(made / "aside")
    place.symlink_to(made / "victim" / target)
    before = contents(made / "victim")
    measures = ["--method", "ldf"] if command is REPORT else []
    assert "is a symbolic link inside a run" in cli(*command, *measures, status=2).err
    assert contents(made / "victim") == before


def test_the_users_own_links_are_followed(made, cli):
    (made / "latest").symlink_to("theirs")
    (made / "out.csv").symlink_to("victim/fits.csv")
    (made / "theirs/notes").symlink_to("victim")
    cli("run", "s.toml", "--out", "latest", "--replicates", 16)
    cli("export", "latest")
    cli("export", "latest", "--out", "out.csv")
    assert len((made / "victim/fits.csv").read_text().splitlines()) == 33


def test_growing_a_run_leaves_a_hard_linked_copy_alone(made, cli):
    before = contents(shutil.copytree(made / "theirs", made / "backup", copy_function=os.link))
    cli(*RESUME)
    assert contents(made / "backup") == before


@pytest.mark.parametrize("trick", ["measure", "factor", "cell", "published"])
def test_a_name_that_leads_out_of_the_run_is_refused(made, cli, trick):
    def change(content):
        if trick == "measure":
            content["measures"]["../../victim"] = content["measures"]["actual_error"]
        if trick == "factor":
            content["asked"]["factors"]["../x"] = [1]
        if trick == "cell":
            content["cells"][0]["index"] = ["/../../../victim/x"]
        if trick == "published":
            content["published"]["sources/../../victim/thesis.txt"] = 0

    forge(made / "theirs", change)
    before = contents(made / "victim")
    for command in (RESUME, REPORT):
        assert "could lead out of the run" in cli(*command, status=1).err
    assert contents(made / "victim") == before


def test_a_record_that_leads_out_of_the_run_counts_as_damage(made, cli):
    journal = Journal(made / "theirs/records.jsonl")
    journal.append([next(journal.read()).replace(b"[[0],0,", b'[[0],"/../../../victim/x",')])
    assert "has a broken line" in cli("summary", "theirs", status=1).err
    cli(*RESUME)


def outputs(run, path):
    yield ["export", run, "--format", "csv", "--out", path]
    yield ["replay", run, "--replicate", 0, "--method", "ldf", "--csv", path]


@pytest.mark.parametrize(
    "name", ["s.toml", "patients.csv", "code/mine.py", "code/helper.py", "code/scale.csv"]
)
def test_no_output_replaces_an_input_of_the_study(made, cli, name):
    before = (made / name).read_bytes()
    (made / "alias.html").symlink_to(name)
    commands = [*outputs("own", name), *outputs("theirs", f"victim/../{name}")]
    for command in (*commands, ["report", "own", "--out", "alias.html"]):
        assert "is an input of the study" in cli(*command, status=2).err
    assert (made / name).read_bytes() == before


def test_inputs_are_known_after_they_have_moved_with_the_run(made, cli, tmp_path_factory):
    moved = shutil.copytree(made, tmp_path_factory.mktemp("moved") / "project")
    for command in outputs(moved / "own", moved / "patients.csv"):
        assert "is an input of the study" in cli(*command, status=2).err


@pytest.mark.parametrize("name", ["run.json", "records.jsonl", "results.zarr/status/c.9"])
def test_no_output_replaces_a_file_of_a_run(tmp_path, cli, name):
    run(FIRST | {"factors": {"training_size": [30]}}, tmp_path / "a")
    before = contents(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    for command in (*outputs("a", f"a/{name}"), *outputs("a", f"b/{name}")):
        assert "is among the files of the run" in cli(*command, status=2).err
    assert contents(tmp_path / "a") == contents(tmp_path / "b") == before
    for command in outputs("a", "a/earlier.csv"):  # the second replaces the first
        cli(*command)
