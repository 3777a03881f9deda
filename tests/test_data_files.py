"""CSV files as people save them, and the population that is made of one."""

import json
import pickle
import unicodedata

import numpy as np
import pytest

from discrimlab.pipeline.data.cases import Selection, read_data
from discrimlab.pipeline.errors import InputError
from discrimlab.pipeline.simulation import training_sets
from discrimlab.pipeline.study import make_study
from tests.csv_files import SAVED, as_csv
from tests.runs import write_toml
from tests.samples import groups

CLEAN = "dose,age,état\n0.5,61,guéri\n-1.25,48,malade\n2.125,1055,malade\n3e-2,70,guéri\n"
X = [[0.5, 61], [-1.25, 48], [2.125, 1055], [0.03, 70]]


@pytest.fixture
def read(tmp_path):
    def read(text, label="état", **selection):
        (tmp_path / "d.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_data(tmp_path / "d.csv", Selection(label=label, **selection))

    return read


@pytest.mark.parametrize(
    "text",
    [
        *(save(CLEAN) for save in SAVED.values()),
        CLEAN.replace("guéri", unicodedata.normalize("NFD", " GUÉRI"), 1),
        CLEAN.replace("1055", '"1,055"').replace("-1", "\N{MINUS SIGN}1"),
        SAVED["decimal commas"](CLEAN).replace("1055", "1.055"),
        "Trial of état, 2024\n" + CLEAN,
    ],
)
def test_a_file_as_it_is_really_saved_gives_the_clean_data(read, text):
    data = read(text)
    assert (data.X.tolist(), data.y.tolist()) == (X, [0, 1, 1, 0])
    assert [name.lower() for name in data.predictors] == ["dose", "age"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("48", "", "row 3, column age: the value is missing"),
        ("48", "NA", "row 3, column age: the value is missing"),
        ("48", "inf", "row 3, column age: 'inf' is not a number"),
        ("48", "1e999", "row 3, column age: 1e999 is too large"),
        ("48", "<50", "row 3, column age: '<50' is not a number"),
        ("48", '"4,8"', "row 3, column age: this has a decimal comma, but 0.5 in row 2"),
        ("48", "4,8", "row 3: there are 4 values for 3 column names"),
        ("48", '"48', "a quotation mark after row 2 has no partner"),
        ("48,malade", "48", "row 3, column état: the label is missing"),
        ("70,guéri", "70,guéri\n\n1,2,mort", "row 7, column état: 'mort' is a third class"),
        ("malade", "guéri", "état is guéri in every row"),
        ("état", "etat", "unknown column 'état'; did you mean 'etat'"),
        ("age", "Dose", "two columns are named 'dose'"),
        ("dose", "", "column 1 has no name"),
        ("dose,", "1,2,malade\ndose,", "row 1 holds numbers above the column names in row 2"),
    ],
)
def test_a_fault_is_named_by_row_and_column(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,sex,y\n1,f,0\n2,m,1", "row 2, column sex: the column holds text, such as 'f'"),
        ("x,c,y\n1,7,0\n2,7.0,1", "column c is 7 in every row"),
        ("x,copy,y\n1,1.0,0\n2,2,1", "column copy repeats x"),
        ("x;y\n1.250;0\n2.500;1", "row 2, column x: 1.250 could have decimals or thousands"),
        ("x,y\n", "no rows below its header"),
        ("", "has no columns"),
        ("x,y\n1,é".encode("cp1252"), "is not UTF-8 text; save it as CSV UTF-8"),
    ],
)
def test_a_file_that_will_not_do_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "y")


def test_choices_of_columns_and_of_the_decimal_mark(read):
    text = "id;x;note;y\n1;1.250;a;0\n2;2.500;;1"
    assert read(text, "y", predictors=["X"], decimal="point").X.tolist() == [[1.25], [2.5]]
    assert read(text, "y", drop=["id", "note"], decimal="comma").X.tolist() == [[1250], [2500]]
    with pytest.raises(InputError, match="y is the label"):
        read(text, "y", predictors=["x", "y"])


@pytest.mark.parametrize(
    ("first", "second", "asked", "positive"),
    [
        ("1", "0.0", None, "1"),
        ("10", "9", None, "10"),
        ("TRUE", "false", None, "TRUE"),
        ("case", "control", None, "case"),
        ("-", "+", None, "+"),
        ("benign", "malignant", None, "malignant"),
        ("benign", "malignant", "Benign", "benign"),
        ("1", "2", 1, "1"),
    ],
)
def test_the_positive_class(read, first, second, asked, positive):
    data = read(f"x,y\n1,{first}\n2,{second}", "y", positive=asked)
    assert data.classes[1] == positive
    assert data.y.tolist() == [first == positive, second == positive]


def cell_of(folder, text, **parameters):
    (folder / "d.csv").write_bytes(text.encode())
    population = {"kind": "from-data", "data": "d.csv", "label": "y", "training_size": 200}
    values = {"methods": ["ldf"], "population": population | parameters}
    return make_study("study", values, folder).cells[0]


def moments(X, y):
    means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    within = X - means[y.astype(int)]
    return means, within.T @ within / (len(y) - 2)


def test_from_data_draws_cases_like_the_files(tmp_path):
    X, y = groups(1, share=0.3)
    means, covariance = moments(X, y)
    cell = pickle.loads(pickle.dumps(cell_of(tmp_path, as_csv(X, y))))
    drawn, labels = training_sets(cell, 1, range(500))
    assert labels.mean() == 0.3
    drawn_means, drawn_covariance = moments(drawn.reshape(-1, 5), labels.ravel())
    sd = np.sqrt(np.diag(covariance))
    assert np.abs((drawn_means - means) / sd).max() < 4 / np.sqrt(labels.sum())
    errors = (drawn_covariance - covariance) / np.outer(sd, sd)
    assert np.abs(errors).max() < 4 * np.sqrt(2 / labels.size)

    gap = means[1] - means[0]
    slopes = np.linalg.solve(covariance, gap)
    np.testing.assert_allclose(cell.population.true_coefficients()[1:], slopes)
    further = cell_of(tmp_path, as_csv(X, y), distance=3).population.true_coefficients()
    np.testing.assert_allclose(further[1:], slopes * 3 / np.sqrt(slopes @ gap))


def test_from_data_depends_on_the_cases_and_not_on_how_they_are_saved(tmp_path):
    X, y = groups(2)
    content = cell_of(tmp_path, as_csv(X, y)).content()
    for save in SAVED.values():
        assert cell_of(tmp_path, save(as_csv(X[::-1], y[::-1]))).content() == content
    assert cell_of(tmp_path, as_csv(X[1:], y[1:])).content() != content


def test_a_run_keeps_the_estimates_and_none_of_the_cases(cli, tmp_path):
    X, y = groups(2)
    (tmp_path / "d.csv").write_text(as_csv(X, y))
    cli("fit", "d.csv", "--label", "y", "--methods", "ldf", "--save-study", "s.toml")
    cli("run", "s.toml", "--replicates", 8)
    kept = b"".join(path.read_bytes() for path in tmp_path.glob("runs/**/*") if path.is_file())
    assert not any(
        repr(x).encode() in kept or np.float64(x).tobytes() in kept for x in X[0].tolist()
    )
    (estimates,) = tmp_path.glob("runs/s/sources/*/from-data.json")
    assert json.loads(estimates.read_text())["mean1"] == pytest.approx(X[y == 1].mean(axis=0))
    (tmp_path / "d.csv").unlink()
    assert "same" in cli("replay", "runs/s", "--cell", "training_size=60", "--replicate", 3).out


def test_from_data_refuses_what_has_no_covariance(tmp_path):
    X, y = groups(3)
    with pytest.raises(InputError, match="6 cases are too few"):
        cell_of(tmp_path, as_csv(X[:6], np.arange(6) % 2))
    with pytest.raises(InputError, match="unknown key 'covariance'"):
        cell_of(tmp_path, as_csv(X, y), covariance="ar1")
    X[:, 4] = X[:, 0] - X[:, 2] + y
    with pytest.raises(InputError, match="singular, through x1, x3, x5"):
        cell_of(tmp_path, as_csv(X, y))


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("code", ["7", "250.1"])
@pytest.mark.parametrize("drop", [None, ["code"]])
def test_thousands_beside_hundreds_are_never_taken_for_decimals(read, separator, code, drop):
    rows = [["code", "income", "y"], [code, "819", "0"], ["8", "1.013", "1"], ["9", "2.160", "1"]]
    text = "\n".join(map(separator.join, rows))
    with pytest.raises(InputError, match=r"row 3, column income: 1\.013 could have decimals or th"):
        read(text, "y", drop=drop)
    assert read(text, "y", drop=["code"], decimal="comma").X[:, 0].tolist() == [819, 1013, 2160]


def test_a_dropped_column_does_not_settle_the_decimal_mark(read):
    with pytest.raises(InputError, match="could have decimals or thousands"):
        read("code;income;y\n250.1;1.819;0\n401.9;1.013;1\n", "y", drop=["code"])


@pytest.mark.parametrize("digits", [17, 15])
@pytest.mark.parametrize("total", [1, 0, 1e6])
def test_a_column_that_is_constant_but_for_rounding_is_refused(read, total, digits):
    X, y = groups(3, p=3)
    X[:, 2] = X[:, 0] * total + X[:, 1] + (total - X[:, 0] * total - X[:, 1])
    X[:, 2] += 0 if total else (X[:, 0] + 0.1) - X[:, 0] - 0.1
    X = np.array([[float(f"{x:.{digits}g}") for x in row] for row in X])
    with pytest.raises(InputError, match=r"column x3 is \S+ in every row"):
        read(as_csv(X, y), "y")


def test_a_real_column_may_be_tiny(read):
    X, y = groups(3, p=2)
    X = np.column_stack([X, X[:, 0] > 0]) * 1e-100
    assert read(as_csv(X, y), "y").X.tolist() == X.tolist()


@pytest.mark.parametrize(
    ("given", "positive"), [({}, "healthy"), ({"positive": "disease"}, "disease")]
)
def test_a_run_names_its_positive_class_wherever_it_is_shown(cli, tmp_path, given, positive):
    (tmp_path / "d.csv").write_text(as_csv(*groups(5), ["disease", "healthy"]))
    population = {"kind": "from-data", "data": "d.csv", "label": "y", "training_size": 40}
    study = {"replicates": 40, "methods": ["ldf", "llr"], "measures": ["sensitivity"]}
    write_toml("s.toml", study | {"population": population | given})
    said = f"The positive class (y = 1) is y = {positive}, against"
    assert said in cli("run", "s.toml").out
    for command in ("summary", "compare"):
        assert said in cli(command, "runs/s").out
        assert said in cli(command, "runs/s", "--format", "csv").err
    cli("report", "runs/s")
    assert said in (tmp_path / "runs/s/report.html").read_text()
