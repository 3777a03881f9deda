"""The report: its findings, its figures, and how it shows in a browser."""

import base64
import functools
import html
import os
import re
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import psutil
import pytest

import discrimlab
from discrimlab.pipeline.analysis.options import read_plots
from discrimlab.pipeline.analysis.source import Source
from discrimlab.pipeline.store.writer import open_writer
from discrimlab.workflows.catalogue import built_in_studies, load_study
from discrimlab.workflows.figures import side_by_side, style
from discrimlab.workflows.report import papers, performance
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.report.failures import failures
from discrimlab.workflows.report.findings import findings
from tests.browser import faults_in
from tests.runs import contents, wait_for
from tests.studies import small_study

MARKUP, FORMULA, TEX = "<b>a_1 & 50%</b>", "=1+1", r"_$\oops^$"


def run(study, path, **options):
    discrimlab.run(study, path, progress=False, **options)
    return path


def start_only(study, path):
    """Ask a run for a study, and stop before anything is computed."""
    with open_writer(path, load_study(study), ()) as writer:
        writer.begin()


def read(page):
    source = page.read_text("utf-8")
    images = re.findall(r'<figure id="(.*?)">\s*<img [^>]*base64,(.*?)"', source)
    words = re.sub(r"<style>.*?</style>|<[^>]*>", " ", source, flags=re.S)
    return SimpleNamespace(
        path=page,
        source=source,
        text=" ".join(html.unescape(words).split()),
        headings=re.findall("<h2>(.*?)</h2>", source),
        figures={name: base64.b64decode(image).decode() for name, image in images},
    )


def texts_of(svg):
    return {x.text for x in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")}


@pytest.fixture(scope="module")
def collinearity(tmp_path_factory):
    return run("collinearity", tmp_path_factory.mktemp("collinearity"), replicates=1000)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A report with every section, on methods with awkward names."""
    names = {MARKUP: "ldf", FORMULA: "llr", TEX: "rlr"}
    plot = {"source": "Figure <1>", "measures": ["actual_error"]}
    study = small_study(
        title="<script>alert(1)</script>",
        methods=[{"name": name, "use": use} for name, use in names.items()],
        measures=["actual_error"],
        anova=True,
        published={
            "figures": [
                {"source": "Table 1", "method": MARKUP, "measure": "actual_error", "value": 0.3}
            ],
            "plots": [
                plot | {"x": "distance", "panels": "training_size"},
                plot | {"kind": "histogram", "where": {"distance": 1, "training_size": 50}},
                plot | {"x": "prior"},
            ],
        },
    )
    return read(discrimlab.report(run(study, tmp_path_factory.mktemp("full")), pdf=True))


@pytest.fixture(scope="module")
def one_cell(tmp_path_factory):
    study = small_study(factors={"distance": 2, "training_size": 50}, measures=["actual_error"])
    return run(study, tmp_path_factory.mktemp("one_cell"))


def test_the_findings_on_collinearity_are_those_of_the_reference(collinearity):
    text = " ".join(findings(Evidence(Source(collinearity))))
    gain = float(re.search(r"bldf beats ldf by ([\d.]+)", text)[1])
    assert gain == pytest.approx(0.00177, abs=0.00012)  # four errors at this size
    assert re.search(r"the worse in \d \(all at collinearity = 1.25", text)
    assert re.findall(r"(\w+) breaks down at (.*?):", text) == [("pclr", "collinearity = 1.25")]
    assert "apparent error" not in text
    assert "heavy tail makes the mean and SD of squared error unreliable" in text


def test_an_interaction_plot_draws_the_means_and_their_errors(collinearity):
    results = discrimlab.open_results(collinearity, chunked=False)
    errors = results["actual_error"].where((results["status"] == 1).all("method")).loc["rlr"]
    others = ["distance", "training_size"]
    mean = errors.mean("replicate").mean(others).values
    variances = errors.var("replicate", ddof=1) / errors.count("replicate")
    mcse = np.sqrt(variances.sum(others).values) / 12
    with style.styled():
        axes = next(performance.interactions(Evidence(Source(collinearity)))).draw().axes[0]
    np.testing.assert_allclose(axes.lines[3].get_ydata(), mean)
    band = np.unique(axes.collections[3].get_paths()[0].vertices[:, 1])
    np.testing.assert_allclose(band, np.sort(np.r_[mean - 1.96 * mcse, mean + 1.96 * mcse]))


def test_the_map_puts_each_leader_in_the_tile_of_its_cell(collinearity):
    summary = discrimlab.summarize(collinearity, measures="actual_error")
    cells = summary.groupby(["collinearity", "distance", "training_size"])
    leaders = summary.loc[cells["mean"].idxmin(), "method"].tolist()
    with style.styled():
        axes = next(performance.best_method(Evidence(Source(collinearity)))).draw().axes[0]
    tiles = [x for x in axes.texts if x.get_text() in leaders]
    tiles.sort(key=lambda x: (int(x.get_position()[1] / 0.34), x.get_position()[0]))
    assert len(set(leaders)) > 1
    assert [tile.get_text() for tile in tiles] == leaders


def test_the_thesis_figures_and_anovas_are_all_made(collinearity):
    evidence = Evidence(Source(collinearity))
    with style.styled():
        blocks = [*papers.anovas(evidence), *papers.published(evidence)]
    kinds = [x.name.split("-")[0] for x in blocks if isinstance(x, style.Chart)]
    assert kinds == ["anova"] * 4 + ["published"] + ["redrawn"] * 5


def test_filters_may_leave_out_all_published_figures(collinearity):
    evidence = Evidence(Source(collinearity, methods="pclr"))
    assert "published" not in " ".join(findings(evidence))


@pytest.mark.parametrize("name", built_in_studies())
def test_a_built_in_study_has_what_its_plots_name(name):
    study = load_study(name)
    for plot in read_plots(study.file.model_dump()):
        assert set(plot.measures) <= set(study.measures)
        assert set(plot.methods or ()) <= set(study.methods)
        assert {plot.x, plot.panels, *plot.where} <= {None, *study.factors}


def test_the_sections_come_in_order(full):
    assert full.headings == [
        *("Findings", "Design", "Best method", "Interactions", "Paired differences"),
        *("Nested-loop plot", "Distributions", "Failed fits", "ANOVA"),
        *("Published against reproduced", "Tables"),
    ]
    assert "with seed 1" in full.text
    assert f"discrimlab {discrimlab.__version__}" in full.text
    assert f"numpy {np.__version__}" in full.text
    assert "0 of 1 published figure" in full.text
    assert "Figure <1> is not redrawn: this report has no factor prior" in full.text


def test_the_page_stands_alone_and_each_figure_is_saved(full):
    assert not re.search(r"<script|url\(|@import|https?:", full.source)
    assert all(x.startswith("data:") for x in re.findall(r'src="(.{5})', full.source))
    links = re.findall(r'href="([^#d].*?)"', full.source)
    saved = {str(x.relative_to(full.path.parent)) for x in full.path.parent.glob("*-figures/*")}
    assert set(links) == saved
    assert len(saved) == 2 * len(full.figures) == 22
    for name, svg in full.figures.items():
        stem = full.path.parent / "report-figures" / name
        assert stem.with_suffix(".svg").read_text("utf-8") == svg
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert b"/Type3" not in stem.with_suffix(".pdf").read_bytes()


def test_the_page_is_the_same_on_any_number_of_cores_and_old_pdfs_go(
    one_cell, tmp_path, monkeypatch
):
    made = {}
    for spare in (0, 2):
        monkeypatch.setattr(side_by_side, "_spare_cores", lambda spare=spare: spare)
        discrimlab.report(one_cell, tmp_path / str(spare), pdf=bool(spare))
        discrimlab.report(one_cell, tmp_path / str(spare))
        made[spare] = contents(tmp_path / str(spare))
    assert made[0] == made[2]
    assert {path.suffix for path in made[2]} == {".html", ".svg"}


def test_a_job_that_a_fork_loses_is_done_again(monkeypatch):
    monkeypatch.setattr(side_by_side, "_spare_cores", lambda: 2)
    parent = os.getpid()

    def job(number):
        return number if os.getpid() == parent else os._exit(1)

    with side_by_side.begun([functools.partial(job, number) for number in range(5)]) as finish:
        wait_for(lambda: sum(x.status() == "zombie" for x in psutil.Process().children()) >= 2)
        assert finish() == [0, 1, 2, 3, 4]


def test_names_stay_text(full):
    assert "<b>a_1" not in full.source
    assert f"{MARKUP} is Fisher's linear discriminant function" in full.text
    assert full.text.startswith("<script>alert(1)</script>")
    for name in ("interaction-actual_error", "nested-loop-actual_error", "distributions"):
        assert {MARKUP, FORMULA, TEX} <= texts_of(full.figures[name])


def test_a_method_keeps_its_colour(full, collinearity):
    used = {name: set(re.findall("#[0-9a-f]{6}", svg)) for name, svg in full.figures.items()}
    first, second, third = (pen.colour for pen in style.pens_for("abc"))
    assert {first, second, third} <= used["interaction-actual_error"]
    assert {first, second, third} & used["difference-actual_error"] == {second, third}
    assert {first, second, third} & used["published"] == {first}
    pens = Evidence(Source(collinearity, methods="pclr,bldf", measures="actual_error")).pens
    assert [x.colour for x in pens.values()] == [style.pens_for("abcde")[k].colour for k in (4, 1)]


def test_unequal_failures_bring_the_figures_on_common_replicates(full):
    results = discrimlab.open_results(full.path.parent, chunked=False)
    ok, errors = results["status"] == 1, results["actual_error"].loc[MARKUP]
    table = full.text.split("on common replicates and on each method's own fits")[1]
    row = re.search(re.escape(MARKUP) + r" (\S+) \S+ (\S+) (\S+) \S+ 1,200", table)
    assert float(row[3]) == pytest.approx(errors.mean().item(), abs=5e-5)
    common = errors.where(ok.all("method"))
    assert float(row[1]) == pytest.approx(common.mean("replicate").mean().item(), abs=5e-5)
    assert int(row[2].replace(",", "")) == common.count()
    assert f"{int((~ok).sum()):,} of 3,600 fits failed (separated)" in full.text
    assert "the ranking by mean actual error is the same, overall and in every cell" in full.text


def test_the_cells_whose_ranking_depends_on_the_policy_are_listed(tmp_path):
    factors = {"distance": [2, 2.5, 3], "training_size": [24, 30, 36, 42]}
    results = discrimlab.open_results(run(small_study(replicates=40, factors=factors), tmp_path))
    errors = results["actual_error"].compute()
    both = errors, errors.where(errors.notnull().all("method"))
    own, common = (x.mean("replicate").values.argsort(axis=0) for x in both)
    is_compared = (errors.count("replicate") >= 20).all("method").values
    changed = np.argwhere((own != common).any(axis=0) & is_compared)
    evidence = Evidence(Source(tmp_path, measures="actual_error"))
    with style.styled():
        (table,) = [x for x in failures(evidence) if "depends on" in getattr(x, "title", "")]
    levels = [[str(x[i]) for x, i in zip(factors.values(), cell)] for cell in changed]
    assert [row[:2] for row in table.rows] == levels != []
    assert re.search(f"it changes .*in {len(levels)} of the 12 cells", " ".join(findings(evidence)))


def test_a_browser_finds_no_fault_but_those_planted(full, tmp_path):
    texts = "".join(f'<text x="{x}" y="20">{x} faults</text>' for x in (0, 9, 190))
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="200" height="30">{texts}</svg>'
    image = f'<img src="data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}">'
    page = tmp_path / "with-a-bad-figure.html"
    page.write_text(full.source.replace("</main>", f'<p id="bad">{image}</p></main>'), "utf-8")
    only = ['bad has "9 faults" over "0 faults"', 'bad clips "190 faults"']
    assert faults_in(page, tmp_path) == only


def test_a_half_finished_run_is_averaged_over_comparable_cells(tmp_path):
    study = small_study(methods=["ldf", "bldf"], measures=["actual_error"], anova=True)
    start_only(study, tmp_path)
    nothing = read(discrimlab.report(tmp_path))
    assert "unfinished: 0 of 2,400 fits" in nothing.text
    assert not nothing.figures
    run(study | {"exclude": [{"distance": 3, "training_size": 50}]}, tmp_path)
    start_only(study, tmp_path)
    half = read(discrimlab.report(tmp_path))
    assert "unfinished: 1,800 of 2,400 fits" in half.text
    assert "pending" in half.text
    assert "ANOVA 1 cannot be made" in half.text
    assert "no result" in texts_of(half.figures["best-actual_error"])
    assert not any("no values" in texts_of(svg) for svg in half.figures.values())
    at_distance_1 = discrimlab.summarize(tmp_path, where={"distance": 1})["mean"]
    drawn = Evidence(Source(tmp_path)).margin(["training_size"])["mean"]
    np.testing.assert_allclose(drawn.ravel(), at_distance_1)


def test_a_slope_that_leads_is_ranked_by_its_distance_from_one(tmp_path):
    """The ridge has the best AUC and the worst slopes."""
    methods = ["ldf", {"name": "ridge", "use": "bldf", "k": 10}]
    study = small_study(methods=methods, measures=["calibration_slope", "auc"])
    study["population"] = {"kind": "gaussian-groups", "predictors": 5}
    page = read(discrimlab.report(run(study, tmp_path / "run")))
    slopes = discrimlab.open_results(tmp_path / "run")["calibration_slope"].values[0]
    rmsd = np.sqrt((np.log(np.maximum(slopes, 0.01)) ** 2).mean(axis=-1)).mean()
    winner, figure = re.search(r"(\w+) has the \w+ .*?, ([\d.]+)", page.text).groups()
    assert (winner, float(figure)) == ("ldf", pytest.approx(rmsd, abs=5e-4))
    assert "ridge has the highest mean auc" in page.text
    drawn = {"interaction-calibration_slope", "interaction-calibration_slope-rmsd"}
    assert drawn <= set(page.figures)


def test_a_method_with_nothing_left_is_shown_as_such(tmp_path):
    study = small_study(replicates=20, factors={"distance": 12, "training_size": 20})
    page = read(discrimlab.report(run(study, tmp_path), baseline="llr", measures="actual_error"))
    assert "llr none 0 20 (100%)" in page.text
    assert "too few values to rank llr and rlr by mean actual error" in page.text
    assert "No method shares a value of actual_error with llr" in page.text


def test_figures_show_the_leading_methods_of_very_many(tmp_path):
    methods = ["ldf", {"use": "bldf", "k": [10.0**-i for i in range(14)]}]
    study = small_study(replicates=20, methods=methods, measures=["actual_error"])
    evidence = Evidence(Source(run(study, tmp_path)))
    assert len({pen.colour for pen in evidence.pens.values()}) == style.MOST_METHODS
    assert {0, 1, 2} <= set(evidence.pens)


def test_the_command_prints_the_findings_and_replaces_its_own_files(cli, one_cell, tmp_path):
    settings = dict(matplotlib.rcParams)
    printed = cli("report", one_cell, "--out", "paper/sim.html").out
    assert "rlr has the lowest mean actual error" in printed
    assert printed.endswith("paper/sim.html\n")
    folder = tmp_path / "paper" / "sim-figures"
    shutil.copy(folder / "difference-actual_error.svg", folder / "difference-edited.svg")
    cli("report", one_cell, "--out", "paper/sim.html", "--method", "ldf")
    assert {x.stem for x in folder.iterdir()} == {"overall", "distributions", "difference-edited"}
    assert "Paired differences" not in read(folder.with_name("sim.html")).headings
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "report.pdf"], "ending in .html"),
        (["--out", "taken/report.html"], "cannot write in"),
        (["--baseline", "lfd"], "ldf"),
        (["--failures", "drop"], "drop-fit"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, one_cell, tmp_path, options, message):
    (tmp_path / "taken").touch()
    assert message in cli("report", one_cell, *options, status=2).err
    assert not list(one_cell.glob("report*"))


@pytest.mark.stress
@pytest.mark.parametrize("name", built_in_studies())
def test_the_report_of_a_built_in_study_shows_cleanly(name, tmp_path):
    page = discrimlab.report(run(name, tmp_path / "run", replicates=200))
    assert "is not redrawn" not in read(page).text
    assert faults_in(page, tmp_path) == []
