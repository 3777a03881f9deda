"""Each kind of computed sentence, against plain NumPy on seeded random parts of a real run."""

import itertools
import re
import warnings
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

import discrimlab
from discrimlab.kernels.status import NAMES, OK, PENDING
from discrimlab.pipeline.analysis.source import Source
from discrimlab.pipeline.analysis.summary import estimate_cells
from discrimlab.workflows.layouts.pivot import Pivot
from discrimlab.workflows.layouts.summary import SummaryLayout
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.report.findings import findings
from tests.results import results_of
from tests.studies import small_study

FACTORS = {"collinearity": [0.01, 1.25], "distance": [1, 2, 3, 12], "training_size": [30, 50]}
SIGNS = {"actual_error": 1, "hit_rate": -1, "squared_error": 1, "calibration_slope": 1}
PARTS = {
    "NUMBER": r"-?[\d.]+(?:e[+-]\d+)?",
    "FIGURE": r"-?[\d.]+(?:e[+-]\d+)? \([^)]+\)",
    "COUNT": r"[\d,]+",
    "NAMES": r"\w+(?:, \w+)*(?: and \w+)?",
    "WHAT": r"(?:mean log|mean|median|RMSD)(?: of)? (?:[a-z]+[ _](?:error|rate|slope))",
    "SHARE": r"(?:over )?[\d.]+%",
}
KINDS = {}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    study = small_study(
        methods=["ldf", "bldf", "llr", "rlr", "pclr", {"name": "twin", "use": "ldf"}],
        measures=[*SIGNS, "apparent_error"],
        population={"kind": "gaussian-groups", "covariance": "dipillo"},
        factors=FACTORS,
    )
    return discrimlab.run(study, tmp_path_factory.mktemp("run"), progress=False).load()


def random_study(results, seed):
    """Some methods, measures, levels and replicates, with a policy. A few are unfinished."""
    random = np.random.default_rng(seed)

    def some(items, fewest, most):
        size = random.integers(fewest, most + 1)
        return [items[i] for i in random.choice(len(items), size, replace=False)]

    chosen = {
        name: sorted(some(levels, 1, 3 - (len(levels) == 2))) for name, levels in FACTORS.items()
    }
    methods = some(results["method"].values.tolist(), 2, 4)
    part = results[[*some([*SIGNS, "apparent_error"], 1, 3), "status"]]
    part = part.sel({**chosen, "method": methods}).isel(replicate=slice(random.choice([40, 300])))
    part = part.copy(deep=True).assign_attrs(study="{}")
    if "calibration_slope" in part and random.random() < 0.5:
        part["calibration_slope"].values[0, ..., :2] = np.nan  # as a constant score gives
    if random.random() < 0.2:
        part["status"].values[:, 0, 0, 0, random.choice([0, 20]) :] = PENDING
    return part, str(random.choice(["drop-fit", "drop-replicate", f"replace:{methods[0]}"]))


class Stored:
    """What the sentences may say, from the stored values. Arrays are (method, cell, replicate)."""

    def __init__(self, results, policy):
        self.results, self.policy, self.methods = results, policy, results["method"].values.tolist()
        self.cells = [
            dict(zip(FACTORS, x)) for x in itertools.product(*(results[x].values for x in FACTORS))
        ]
        self.status = self.read("status")
        self.failed, self.done = (
            (self.status != OK) & (self.status != PENDING),
            self.status != PENDING,
        )

    def read(self, name):
        return self.results[name].values.reshape(len(self.methods), len(self.cells), -1)

    def own(self, measure, policy=None):
        values, ok, policy = self.read(measure), self.status == OK, policy or self.policy
        if measure == "calibration_slope":
            values = np.nan_to_num(values, nan=1000)
        values = np.where(ok.all(axis=0) if policy == "drop-replicate" else ok, values, np.nan)
        return np.where(self.failed, values[0], values) if "replace" in policy else values

    def common(self, measure, policy=None):
        values = self.own(measure, policy)
        count = np.isfinite(values).sum(axis=-1, keepdims=True)
        compared = (count >= 30) | (2 * count >= count.max(axis=0))
        compared &= (0.9 * count[:, None] > count).sum(axis=0) < 2
        return np.where(compared & ~(np.isnan(values) & compared).any(axis=0), values, np.nan)

    def alternative(self, measure):
        is_replacing = "replace" in self.policy and (self.failed & (self.status[0] == OK)).any()
        return (self.common if is_replacing else self.own)(measure, "drop-fit")

    def about(self, what):
        """The statistic and the measure that some words name."""
        found = re.fullmatch(r"(mean log|mean|median|RMSD)(?: of)? (.*)", what)
        self.statistic, self.measure = found[1], found[2].replace(" ", "_")
        self.sign = SIGNS.get(self.measure)

    def by_cell(self, values):
        if self.statistic == "RMSD":
            return np.sqrt(np.nanmean(np.log(np.maximum(values, 0.01)) ** 2, axis=-1))
        if self.statistic == "SD":
            return np.nanstd(values, axis=-1, ddof=1)
        return (np.nanmedian if self.statistic == "median" else np.nanmean)(values, axis=-1)

    def overall(self, values, cells=True):
        occupied = np.isfinite(values).any(axis=(0, 2)) & cells
        return dict(zip(self.methods, self.by_cell(values)[:, occupied].mean(axis=1)))

    def at(self, factor, level):
        return np.array([cell[factor] == float(level) for cell in self.cells])

    def lead(self, ahead, behind, cells=True):
        """The paired lead of one method over another, and the ends of its interval."""
        values = self.own(self.measure)[[self.methods.index(x) for x in (ahead, behind)]]
        values = values[:, np.isfinite(values).any(axis=(0, 2)) & cells]
        values = np.where(np.isnan(values).any(axis=0), np.nan, values)
        if self.statistic == "RMSD":
            roots = self.by_cell(values)[..., None]
            values = np.log(np.maximum(values, 0.01)) ** 2 / (2 * roots) + roots / 2
        values = np.log(values) if self.statistic == "mean log" else values
        gaps = self.sign * (values[1] - values[0])
        count = np.isfinite(gaps).sum(axis=-1)
        variances = np.nanvar(gaps, axis=-1, ddof=1) / count
        freedom = variances.sum() ** 2 / (variances**2 / (count - 1)).sum()
        t = stats.t.ppf((1 + 0.95 ** (1 / (len(self.methods) - 1))) / 2, freedom)
        lead, reach = np.nanmean(gaps, axis=-1).mean(), t * np.sqrt(variances.sum()) / len(count)
        return lead, lead - reach, lead + reach

    def swaps(self):
        """Whether the order changes overall, and the number of cells in which it does."""

        def differ(one, other):
            before, after = (np.subtract.outer(x, x).round(12) for x in (one, other))
            return bool((before * after < 0).any())

        both = self.common(self.measure), self.alternative(self.measure)
        overall = differ(*(list(self.overall(x).values()) for x in both))
        return overall, sum(map(differ, *(self.by_cell(x).T for x in both)))

    def checkable(self):
        both = self.common(self.measure), self.alternative(self.measure)
        return [np.isfinite(self.by_cell(x)) for x in both]

    def named(self, marks):
        return [name for name, is_marked in zip(self.methods, marks) if is_marked]


def kind(pattern):
    def register(check):
        KINDS[check] = re.sub("|".join(PARTS), lambda x: f"({PARTS[x[0]]})", pattern)
        return check

    return register


def names(text):
    return re.split(", | and ", text)


def count(text):
    return 0 if text in (None, "no", "none") else int(text.replace(",", ""))


def shows(text, value):
    """Whether a printed number, or the first of a figure's two, is the value rounded."""
    printed = Decimal(text.split()[0])
    exponent = (printed if "." in text.split()[0] else printed.normalize()).as_tuple().exponent
    return abs(float(printed) - value) <= 0.5001 * 10.0**exponent


def shows_share(text, share):
    return 0.999 < share < 1 if text.startswith("over") else shows(text[:-1], 100 * share)


@kind(
    r"(?:Averaged over COUNT cells)?(?: and )?(?:[oO]n the replicates that the methods have in "
    r"(common))?(?:, )?NAMES (?:has|share) the (lowest|highest|only) WHAT, FIGURE"
    r"(?:, followed by (.*))?"
)
def ranking(stored, cells, common, leaders, end, what, figure, rest):
    stored.about(what)
    values, own = stored.common(stored.measure), stored.own(stored.measure)
    said = dict.fromkeys(names(leaders), figure)
    said |= dict(re.findall(rf"(\w+) at ({PARTS['FIGURE']})", rest or ""))
    figures = {name: x for name, x in stored.overall(values).items() if np.isfinite(x)}
    assert list(said) == sorted(figures, key=lambda name: stored.sign * figures[name])
    assert all(shows(said[name], figures[name]) for name in said)
    assert end == ("only" if len(said) == 1 else "lowest" if stored.sign == 1 else "highest")
    assert (count(cells) or 1) == np.isfinite(values).any(axis=(0, 2)).sum()
    assert bool(common) == (np.isnan(values) != np.isnan(own)).any()
    stored.leader = names(leaders)[0]


@kind(r"There are too few values(?: in some cell)? to rank NAMES by WHAT")
def unranked(stored, methods, what):
    stored.about(what)
    figures = stored.overall(stored.common(stored.measure))
    assert names(methods) == stored.named(np.isnan(list(figures.values())))


@kind(r"(\w+) failed in SHARE of its fits")
def failures_of_the_leader(stored, method, share):
    k = stored.methods.index(method)
    assert shows_share(share, stored.failed[k].sum() / stored.done[k].sum())


@kind(r"A heavy tail makes the mean and SD of (.*) unreliable for NAMES(?: in COUNT cells?)?")
def heavy_tail(stored, measure, methods, cells):
    both = [x(measure.replace(" ", "_")) for x in (stored.own, stored.common)]
    frames = [discrimlab.summarize(results_of(x, cell=range(len(stored.cells)))) for x in both]
    marked = (frames[0]["heavy_tail"] | frames[1]["heavy_tail"]).values.reshape(
        len(stored.cells), -1
    )
    assert names(methods) == stored.named(marked.any(axis=0))
    assert (count(cells) or 1) == marked.any(axis=1).sum()


@kind(r"Slopes (raised to 0.01|set to 1,000 for a constant score): (.*)")
def slopes_that_were_set(stored, how, text):
    slopes = stored.own("calibration_slope")
    totals = (slopes < 0.01 if "raised" in how else slopes == 1000).sum(axis=(1, 2))
    said = {name: count(x) for x, name in re.findall(r"([\d,]+) of (\w+)", text)}
    assert said == {name: x for name, x in zip(stored.methods, totals) if x}


@kind(
    r"Paired, (however, )?(\w+) (beats|leads) (\w+) by NUMBER in WHAT \(95% interval NUMBER to "
    r"NUMBER\)(?:, which could be Monte Carlo error)?"
)
def margin(stored, however, ahead, verb, behind, lead, what, low, high):
    stored.about(what)
    true = stored.lead(ahead, behind)
    assert true[0] >= 0
    assert all(map(shows, (lead, low, high), true))
    assert (verb == "beats") == (true[1] > 0)
    assert bool(however) == (verb == "beats" and behind == stored.leader)
    stored.rival = behind if ahead == stored.leader else ahead


@kind(r"(\w+) and (\w+) give the same (.*) wherever both have one")
def same(stored, one, other, measure):
    values = dict(zip(stored.methods, stored.own(measure.replace(" ", "_"))))
    assert np.nanmax(abs(values[one] - values[other])) < 1e-12


@kind(
    r"(\w+) is clearly the better of the two in (no|\d+) cells? and the worse in (none|\d+)"
    r"(?: \((?:all )?at (.*)\))?"
)
def tally(stored, leader, wins, losses, place):
    leads = np.array([stored.lead(leader, stored.rival, x) for x in np.eye(len(stored.cells)) > 0])
    assert (count(wins), count(losses)) == ((leads[:, 1] > 0).sum(), (leads[:, 2] < 0).sum())
    for factor, level in re.findall(r"(\w+) = ([\d.]+)", place or ""):
        assert stored.at(factor, level)[leads[:, 2] < 0].all()


@kind(r"(?:By the mean, )?(\w+) is in the best set in COUNT of COUNT cells?(?:, (.*))?")
def best_sets(stored, method, most, cells, rest):
    best = discrimlab.summarize(stored.results, stored.policy, measures=stored.measure).query(
        "best"
    )
    said = {name: count(x) for name, x in re.findall(r"(\w+) in (\d+)", rest or "")}
    assert said | {method: count(most)} == Counter(best["method"])
    assert count(cells) == len(best.groupby(list(FACTORS)))


@kind(r"Within a best set, the share of failed fits reaches (.*)")
def failures_in_best_sets(stored, text):
    frame = discrimlab.summarize(stored.results, stored.policy, measures=stored.measure)
    best = frame["best"].values.reshape(len(stored.cells), -1).T
    shares = np.where(best, stored.failed.sum(axis=-1) / stored.done.sum(axis=-1), 0).max(axis=1)
    said = re.findall(rf"({PARTS['SHARE']}) for (\w+)", text)
    assert [name for _, name in said] == stored.named(shares)
    assert all(map(shows_share, [share for share, _ in said], shares[shares > 0]))


@kind(r"Paired, in WHAT, (\w+) is beaten by (.*)")
def exceptions(stored, what, leader, text):
    stored.about(what)
    pattern = r"(\w+) at (\w+) = ([\d., and]*\d)(?: \(where (.*?) of its fits failed\))?"
    assert re.match(pattern, text)
    for rival, factor, levels, share in re.findall(pattern, text):
        cells, k = [stored.at(factor, x) for x in names(levels)], stored.methods.index(rival)
        assert all(stored.lead(leader, rival, x)[2] < 0 for x in cells)
        failed, done = (x[k, np.any(cells, axis=0)].sum() for x in (stored.failed, stored.done))
        assert shows_share(share, failed / done) if failed else not share


@kind(
    r"(\w+) breaks down at (\w+) = (.*?): its WHAT (?:there is|reaches) FIGURE(?: at NUMBER)?, "
    r"against FIGURE for (\w+)"
)
def breakdown(stored, method, factor, levels, what, own, worst, top, leader):
    stored.about(what)
    values = stored.common(stored.measure)
    # Levels are compared over the combinations of the other factors that they all have.
    filled = (
        np.isfinite(values).any(axis=(0, 2)).reshape([stored.results.sizes[x] for x in FACTORS])
    )
    filled = np.moveaxis(filled, axis := list(FACTORS).index(factor), 0)
    shared = filled[filled.any(axis=(1, 2))].all(axis=0, keepdims=True)
    shared = np.moveaxis(np.broadcast_to(shared | ~shared.any(), filled.shape), 0, axis).ravel()
    at = {
        x: stored.overall(values, stored.at(factor, x) & shared)
        for x in stored.results[factor].values
    }
    figures = at[float(worst or levels)]
    assert shows(own, figures[method])
    assert shows(top, figures[leader])
    losses = {x: stored.sign * np.array(list(y.values())) for x, y in at.items()}
    gaps = {x: y[stored.methods.index(method)] - np.nanmin(y) for x, y in losses.items()}
    assert all(gaps.pop(float(x)) > 0 for x in names(levels))
    stored.elsewhere = np.nanmax(list(gaps.values()))


@kind(r"At the other levels it is (?:within NUMBER of )?the best")
def elsewhere(stored, bound):
    assert stored.elsewhere <= float(bound or 0) <= 1.1 * stored.elsewhere


@kind(r"(?:The WHAT|Its (SD)) is (.*?)(?:, averaged over the cells)?(?:, on the replicates .*)?")
def figures(stored, what, sd, text):
    if what:
        stored.about(what)
    stored.statistic = sd or stored.statistic
    true = stored.overall(stored.common(stored.measure))
    said = re.findall(rf"({PARTS['FIGURE']}) for (all methods|\w+)", text)
    assert said
    for figure, name in said:
        assert shows(figure, true.get(name, np.nanmax(list(true.values()))))


@kind(r"(?:None|COUNT) of (?:the )?COUNT fits failed(?: \((.*?)\): (.*))?")
def failures(stored, failed, done, causes, rates):
    assert (count(failed), count(done)) == (stored.failed.sum(), stored.done.sum())
    stored_causes = {NAMES[code].replace("_", " ") for code in stored.status[stored.failed]}
    assert set(names(causes) if causes else ()) == stored_causes
    said = re.findall(rf"({PARTS['SHARE']}) for ({PARTS['NAMES']})", rates or "")
    said = {name: share for share, listed in said for name in names(listed)}
    assert set(said) == set(stored.named(stored.failed.any(axis=(1, 2))))
    for name, share in said.items():
        failures_of_the_leader(stored, name, share)


@kind(r"The share reaches SHARE for NAMES at (.*)")
def worst_cell(stored, share, methods, place):
    shares = stored.failed.sum(axis=-1) / stored.done.sum(axis=-1)
    (cell,) = np.flatnonzero(np.all([stored.at(*x.split(" = ")) for x in place.split(", ")], 0))
    assert shows_share(share, np.nanmax(shares))
    assert names(methods) == stored.named(shares[:, cell] == np.nanmax(shares))


@kind(r"(?:In COUNT cells? a|A) method has no fit left, so no replicate is common to all methods")
def nothing_left(stored, cells):
    values = stored.own(next(iter(stored.results)))
    empty = np.isnan(values).all(axis=-1) & stored.done.any(axis=-1)
    assert (count(cells) or 1) == empty.any(axis=0).sum()


@kind(
    r"The ranking by WHAT depends on the policy for failed fits: on .* it changes"
    r"( overall)?(?: and)?(?: in COUNT of the COUNT cells)?"
)
def ranking_changes(stored, what, overall, cells, total):
    stored.about(what)
    expected = (bool(overall), count(cells)) if len(stored.cells) > 1 else (True, 1)
    assert stored.swaps() == expected
    assert count(total) in (0, len(stored.cells))


@kind(
    r"On .* the ranking by WHAT is the same(?:, overall and in every cell)?"
    r"(?:, but it cannot be checked for NAMES(?: in COUNT cells?)?)?"
)
def ranking_stays(stored, what, methods, cells):
    stored.about(what)
    one, other = stored.checkable()
    assert stored.swaps() == (False, 0)
    assert ((one & other).sum(axis=0) > 1).any()
    assert (names(methods) if methods else []) == stored.named((one != other).any(axis=1))
    assert count(cells) in (0, (one != other).any(axis=0).sum())


@kind(r"Too few fits are left to tell whether the ranking by WHAT depends on the policy")
def ranking_unknown(stored, what):
    stored.about(what)
    assert np.logical_and(*stored.checkable()).sum(axis=0).max() < 2


@kind(r"The methods that can be ranked by WHAT have fits in the same replicates")
def ranking_on_one_sample(stored, what):
    stored.about(what)
    has_value = np.isfinite(stored.own(stored.measure))
    assert (~has_value.any(axis=-1) | (has_value == has_value.any(axis=0)).all(axis=-1)).all()


@kind(r"The run is unfinished: COUNT of COUNT fits are done")
def progress(stored, done, total):
    assert (count(done), count(total)) == (stored.done.sum(), stored.done.size)


@kind(r"Averages leave out COUNT cells? with no fit yet")
def untouched(stored, cells):
    assert count(cells) == (~stored.done.any(axis=(0, 2))).sum()


@kind(r"A (?:failed fit|replicate) .* \((.*)\)")
def policy(stored, name):
    assert name == stored.policy


DEFINITIONS = (
    "So medians are compared",
    "RMSD is the root mean squared distance of log(slope) from 0, which is a slope of 1",
)
ON_THE_POLICY = (ranking_changes, ranking_stays, ranking_unknown, ranking_on_one_sample)


def check(stored, sentence):
    """Returns the kind of the sentence. One that is of no known kind is broken."""
    for kind, pattern in KINDS.items():
        if found := re.fullmatch(pattern, sentence):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # of cells with no value
                kind(stored, *found.groups())
            return kind
    raise AssertionError("no such kind of sentence")


def test_every_sentence_is_true_of_the_stored_numbers(results):
    seen = Counter()
    for seed in range(150):
        part, policy = random_study(results, seed)
        stored, source, kinds = Stored(part, policy), Source(part, policy), Counter()
        sentences = re.split(r"\.(?: |$)", " ".join(findings(Evidence(source))))[:-1]
        tables = SummaryLayout(estimate_cells(source), Pivot(list(FACTORS))).tables()
        notes = [
            note[:-1] for x in tables for note in x.notes if re.search("ranking|ranked by", note)
        ]
        for sentence in (x for x in [*sentences, *notes] if x not in DEFINITIONS):
            try:
                kinds[check(stored, sentence)] += 1
            except AssertionError as error:
                error.add_note(f"seed {seed}: {sentence}")
                raise
        if stored.failed.any() and (ranked := len(SIGNS.keys() & set(part))):
            assert len(notes) == ranked, seed
            assert sum(kinds[x] for x in ON_THE_POLICY) > ranked, seed
        seen += kinds
    print({kind.__name__: number for kind, number in seen.items()})
    assert set(seen) == set(KINDS)


def findings_of(results, *options, **choices):
    return " ".join(findings(Evidence(Source(results, *options, **choices))))


@pytest.mark.parametrize("policy", ["drop-fit", "drop-replicate"])
def test_a_change_in_the_ranking_by_a_later_measure_is_told(policy):
    steady = np.random.default_rng(1).normal([[1], [2]], 0.1, (2, 200))
    steady[1, :100] = np.nan
    results = results_of(steady)
    results["risk"] = results["loss"].copy(data=steady + np.outer([1, 0], np.arange(200) < 100) * 9)
    text = findings_of(results, policy)
    assert "The ranking by mean risk depends on the policy" in text
    assert "the ranking by mean loss is the same" in text


@pytest.mark.parametrize("policy", ["drop-fit", "drop-replicate"])
def test_no_ranking_is_called_the_same_on_no_replicates(results, policy):
    where = {"collinearity": 0.01, "distance": 12, "training_size": 30}
    text = findings_of(results, policy, where, ["ldf", "bldf", "llr"], "actual_error")
    assert "is the same" not in text
    assert "no replicate is common to all methods" in text


def test_a_tail_in_one_cell_names_its_method_and_no_lead_is_negative():
    """`a` leads by the median, and `b` by the mean. The tail is too small to show in an average."""
    random = np.random.default_rng(2)
    values = random.lognormal(
        [[[0], [8]], [[0], [8.2]]], [[[0.1], [1]], [[0.1], [0.1]]], (2, 2, 999)
    )
    values[0, 0, 0] = 100
    text = findings_of(results_of(values, x=[1, 2]))
    assert "unreliable for a in 1 cell" in text
    lead = re.search(r"a beats b by ([\d.]+) in mean log loss", text)[1]
    assert shows(lead, np.log(values[1] / values[0]).mean())
