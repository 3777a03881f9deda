"""`summary`, `compare`, `anova`, `export` and the table that ends a run, on real runs."""

import io
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import discrimlab
from discrimlab.pipeline.store.writer import open_writer
from discrimlab.workflows.catalogue import load_study
from discrimlab.workflows.overview import overview
from discrimlab.workflows.tables import FORMATS, estimate
from tests.studies import small_study

NAMES = ["<b>a_1 & 50%</b>", "=1+1", r"\input{x} $|#^~", '[*]"é,β"']
SIX_FACTORS = {
    "covariance": ["equicorrelated", "ar1"],
    "collinearity": [0, 0.5],
    "distance": [1, 2],
    "training_size": [30, 50],
    "predictors": [5],
    "test_size": [100, 200],
}
SIZES = {
    "small": {"training_size": 30, "distance": 1},
    "=big": {"training_size": 50, "distance": 2},
}
STUDIES = {
    "plain": small_study(),
    "names": small_study(
        methods=[{"name": name, "use": "bldf", "k": k} for k, name in enumerate(NAMES)]
    ),
    "coefficients": small_study(measures=["coefficients", "standard_errors", "squared_error"]),
    "targets": small_study(measures=["calibration_slope", "calibration_intercept"]),
    "one cell": small_study(factors={"distance": 2, "training_size": 50}),
    "one fit": small_study(replicates=1),
    "empty cell": small_study(factors={"distance": [1, 12], "training_size": [30, 50]}),
    "six factors": small_study(
        replicates=20, population={"kind": "gaussian-groups"}, factors=SIX_FACTORS
    ),
    "excluded": small_study(exclude=[{"distance": 3, "training_size": 30}]),
    "together": small_study(factors={"size": SIZES}),
    "precision": small_study(
        replicates=5000,
        factors={"distance": [1, 3], "training_size": 100},
        precision={"measure": "actual_error", "mcse": 0.0003},
    ),
    "half": small_study(factors={"distance": [1], "training_size": [30, 50]}),
}
UNBALANCED = {"one cell", "one fit", "empty cell", "excluded", "half"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, study in STUDIES.items():
        discrimlab.run(study, folder / name, progress=False)
    discrimlab.run("collinearity", folder / "thesis", replicates=200, progress=False)
    with open_writer(folder / "half", load_study(small_study(replicates=400)), ()) as grown:
        grown.begin()
    return folder


def tidy(cli, *arguments):
    return pd.read_csv(io.StringIO(cli(*arguments, "--format", "csv").out))


def test_the_csv_is_tidy_and_holds_the_stored_figures(cli, runs):
    frame = tidy(cli, "summary", runs / "plain")
    columns = "distance training_size method measure mean mcse sd median used failed"
    assert list(frame.columns[:10]) == columns.split()
    assert len(frame) == 4 * 3 * 2
    results = discrimlab.open_results(runs / "plain").load()
    for row in frame.itertuples():
        place = {"method": row.method, "distance": row.distance, "training_size": row.training_size}
        kept = results[row.measure].sel(place).to_series().dropna()
        assert (row.used, row.failed) == (len(kept), 300 - len(kept))
        assert (row.mean, row.mcse, row.median) == pytest.approx(
            (kept.mean(), kept.sem(), kept.median())
        )
    records = json.loads(cli("summary", runs / "plain", "--format", "json").out)
    assert [x["mean"] for x in records] == pytest.approx(frame["mean"].tolist())


@pytest.mark.parametrize("name", STUDIES)
def test_every_kind_of_run_gives_clean_tables(cli, runs, name):
    texts = [overview(runs / name)]
    for format in ("table", "json"):
        texts += [cli(x, runs / name, "--format", format).out for x in ("summary", "compare")]
    texts.append(cli("summary", runs / name, "--average", "all").out)
    texts.append(cli("anova", runs / name, status=2 * (name in UNBALANCED)).out)
    for text in texts:
        assert not re.search(r"\b(nan|NaN|inf|None)\b", text)
    done = int(discrimlab.open_results(runs / name).attrs["fits_done"])
    assert f"Wrote {done:,} fits" in cli("export", runs / name, "--out", "fits.parquet").out


def test_each_coefficient_is_a_measure_with_its_truth(cli, runs):
    frame = tidy(cli, "summary", runs / "coefficients", "--measure", "coefficients")
    assert list(frame["measure"].unique()) == [f"b{j}" for j in range(6)]
    slope = frame.query("measure == 'b1'")
    np.testing.assert_allclose(abs(slope["true"]), slope["distance"] / 2)
    assert slope.groupby("method")["coverage"].count().to_dict() == {"ldf": 0, "llr": 4, "rlr": 0}
    text = cli("summary", runs / "coefficients").out
    assert "Coverage of the 95% Wald interval" in text
    assert "standard_errors is not defined for ldf and rlr." in text


def test_a_heavy_tail_is_marked_and_brings_the_median_and_mean_log(cli, runs):
    text = cli("summary", runs / "thesis", "--measure", "squared_error").out
    assert re.search(r"\d\)†", text)
    assert "Median of squared_error" in text
    assert "Mean log of squared_error" in text
    assert "†" not in cli("summary", runs / "thesis", "--measure", "actual_error").out


def test_drop_fit_also_shows_common_replicates_and_where_the_ranking_changes(cli, runs):
    arguments = "summary", runs / "thesis", "--measure", "squared_error"
    text = cli(*arguments, "--failures", "drop-fit").out
    assert "on common replicates" in text
    assert "The ranking by mean of squared_error depends on the policy" in text
    assert "common replicates" not in cli(*arguments).out
    assert "the replicates that the methods have in common" in overview(runs / "plain")
    assert "ranking by mean of actual_error" in overview(runs / "thesis")


def test_empty_pending_and_excluded_cells_are_told_apart(cli, runs):
    assert re.search(r"^12 +30 .* none +none ", cli("summary", runs / "empty cell").out, re.M)
    assert re.search(r"^3 +30 +pending +pending", cli("summary", runs / "half").out, re.M)
    assert "Averages leave out 2 cells" in overview(runs / "half")
    half = tidy(cli, "summary", runs / "half")
    assert (half.eval("used + failed + pending") == 400).all()
    assert len(tidy(cli, "summary", runs / "excluded")) == 3 * 3 * 2


def test_cells_that_stopped_at_a_precision_are_complete(cli, runs):
    frame = tidy(cli, "summary", runs / "precision", "--measure", "actual_error")
    assert frame.eval("used + failed").nunique() == 2
    assert (frame["pending"] == 0).all()
    assert (frame["mcse"] <= 0.0003).all()


def test_rows_and_columns_can_be_chosen(cli, runs):
    options = "--measure actual_error --rows method --columns distance --format markdown"
    lines = cli("summary", runs / "plain", *options.split()).out.splitlines()
    assert "averaged over training_size" in lines[0]
    assert lines[2] == "| method | distance = 1 | distance = 3 | fits used | best set failed |"
    frame = discrimlab.summarize(runs / "plain", "drop-replicate", by="distance")
    row = frame.query("method == 'llr'").iloc[2]
    assert str(estimate(row["mean"], row["mcse"])) in lines[5].split("|")[3]


def test_a_narrow_terminal_gets_concise_errors_and_then_parts(cli, runs, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    for width, parts in ((140, 1), (90, 2)):
        monkeypatch.setenv("COLUMNS", str(width))
        text = cli("summary", runs / "thesis", "--measure", "actual_error").out
        assert max(map(len, text.splitlines())) <= width
        assert re.search(r"0\.3\d+\(\d+\)", text)
        assert text.partition("Failed")[0].count("training_size") == parts


def test_the_thesis_run_ends_beside_its_published_figures(cli, runs):
    text = overview(runs / "thesis")
    assert re.search(r"published +0\.1509 +0\.1488 +0\.1561 +0\.1532", text)
    assert max(map(len, text.partition("Monte Carlo")[0].splitlines())) <= 80
    frame = tidy(cli, "summary", runs / "thesis", "--published").query("statistic == 'mean'")
    assert frame["verdict"].tolist() == ["agrees"] * 4
    # The spread of LDF's grand mean over runs of 100 replicates is 0.0002.
    assert frame["paper_se"][0] == pytest.approx(0.0002, abs=0.00005)


def test_the_anovas_of_the_thesis_are_pooled_unless_the_command_says_otherwise(cli, runs):
    declared = tidy(cli, "anova", runs / "thesis")
    corrected = tidy(cli, "anova", runs / "thesis", "--test", "corrected")
    assert (set(declared["test"]), set(corrected["test"])) == ({"pooled"}, {"corrected"})
    assert corrected["ss"].equals(declared["ss"])
    assert set(tidy(cli, "anova", runs / "thesis", "--contrast", "pclr")["test"]) == {"corrected"}


def test_compare_finds_that_bldf_beats_ldf(cli, runs):
    row = tidy(cli, "compare", runs / "thesis", "--average", "all").iloc[3]
    assert (row["method"], row["measure"], row["verdict"]) == ("bldf", "actual_error", "better")
    assert abs(row["difference"] + 0.00177) < 4 * row["mcse"]


@pytest.mark.parametrize(("name", "read"), [("a.parquet", pd.read_parquet), ("a.csv", pd.read_csv)])
def test_export_writes_every_stored_value(cli, runs, name, read):
    cli("export", runs / "plain", "--out", name)
    keys = ["method", "distance", "training_size", "replicate"]
    frame = read(name).astype({"method": str}).set_index(keys).sort_index()
    stored = discrimlab.open_results(runs / "plain").to_dataframe(keys).sort_index()
    np.testing.assert_allclose(frame["actual_error"], stored["actual_error"], rtol=1e-14)
    assert ((frame["status"] == "separated").values == frame["actual_error"].isna().values).all()


@pytest.mark.parametrize("command", ["summary", "compare", "anova"])
def test_names_stay_text(cli, runs, command):
    text = {format: cli(command, runs / "names", "--format", format).out for format in FORMATS}
    assert all(name in text["table"] for name in NAMES)
    assert r"\<b\>a_1 \& 50%\</b\>" in text["markdown"]
    assert r"\\input{x} \$\|\#^\~" in text["markdown"]
    if command != "anova":
        assert {row["method"] for row in json.loads(text["json"])} == set(NAMES)
        written = pd.read_csv(io.StringIO(text["csv"]))["method"].unique()
        assert list(written) == [NAMES[0], "'=1+1", *NAMES[2:]]


def test_exported_names_are_no_formulas(cli, runs):
    for name, column, expected in (("names", "method", "'=1+1"), ("together", "size", "'=big")):
        cli("export", runs / name, "--out", "a.csv")
        assert expected in set(pd.read_csv("a.csv")[column])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(cli, runs, tmp_path):
    tables = [
        cli(command, runs / name, "--format", "latex").out
        for name in ("names", "thesis", "six factors", "coefficients")
        for command in ("summary", "compare", "anova")
    ]
    tables.append(cli("summary", runs / "thesis", "--published", "--format", "latex").out)
    body = "\n\\clearpage\n".join(tables)
    # This \makebox complains of a table that is too wide, where LaTeX's lets it overhang.
    document = (
        r"\documentclass{article}\usepackage{booktabs}\textwidth=468pt"
        r"\renewcommand{\makebox}[2][]{\hbox to\linewidth{\hfil#2\hfil}}\begin{document}" + body
    )
    (tmp_path / "a.tex").write_text(document + "\n\\end{document}\n")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", input="")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall("Overfull.*|Float too large.*", done.stdout)
    assert r"\textless{}b\textgreater{}a\_1 \& 50\%\textless{}/b\textgreater{}" in body
    assert r"\textbf{" in body
    assert "training\\_size & ldf & bldf & llr & rlr & pclr & fits used" in tables[3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("summary --failures drop", "drop-fit"),
        ("summary --failures replace:lda", "did you mean 'ldf'"),
        ("summary --where distance=7", "choose from 1, 3"),
        ("summary --where distance", "FACTOR=LEVELS"),
        ("summary --by distanse", "did you mean 'distance'"),
        ("summary --rows distance --columns distance", "keep one"),
        ("summary --statistic bias", "coefficients"),
        ("summary --published", "no published figures"),
        ("compare --method ldf", "only one method"),
        ("compare --baseline qda", "unknown method"),
        ("anova --transform cube", "unknown transform"),
        ("export --out fits.xlsx", ".parquet or .csv"),
    ],
)
def test_bad_options_get_one_line(cli, runs, arguments, message):
    printed = cli(*arguments.split(), runs / "plain", status=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
