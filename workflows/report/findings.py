"""The findings, computed from a run's figures."""

import math
from collections.abc import Iterator

import numpy as np

from discrimlab.pipeline.analysis.comparison import LEVEL, Comparison
from discrimlab.pipeline.analysis.estimates import Estimates, error_name
from discrimlab.pipeline.analysis.moments import ROUNDING
from discrimlab.pipeline.analysis.source import Array
from discrimlab.workflows.figures.panels import View, spoken
from discrimlab.workflows.figures.style import NEUTRAL
from discrimlab.workflows.layouts import rankings, wording
from discrimlab.workflows.layouts.published import own_columns, verdict_sentences
from discrimlab.workflows.layouts.wording import counted, listed, names_of, percent
from discrimlab.workflows.report.evidence import Evidence
from discrimlab.workflows.tables import estimate

# A method breaks down at the levels where it trails the best by half of the best's figure and
# by four errors. At the worst of them it must also be worse than at every other level, and trail
# four times as far.
_SHARE_OF_BEST, _ERRORS, _TIMES_ELSEWHERE = 0.5, 4, 4
_MOST_BREAKDOWNS = 3
_MOST_TERMS = 3
_MOST_RIVALS = 3


def findings(evidence: Evidence) -> list[str]:
    """Each is a few sentences on one matter."""
    matters = [_progress(evidence), iter(wording.remarks(evidence.source))]
    if evidence.ranked:
        first, *others = evidence.ranked
        matters += [_ranking(evidence, first), _margins(evidence, first)]
        matters += [_exceptions(evidence, first), _breakdowns(evidence, first)]
        matters += [_ranking(evidence, view) for view in others]
    else:
        matters += [_figures(evidence, view) for view in evidence.views[:_MOST_TERMS]]
    matters += [_failures(evidence), _policy_effects(evidence), _published(evidence)]
    return [text for sentences in matters if (text := " ".join(sentences))]


def _quoted(estimates: Estimates, statistic: str, place: wording.Place) -> str:
    value, error = (float(estimates[x][place]) for x in (statistic, error_name(statistic)))
    return str(estimate(value, error))


def _order(evidence: Evidence, view: View) -> list[int]:
    """The methods that have a grand average, best first."""
    loss = evidence.source.measures[view.measure].sign * evidence.grand[view.statistic][0]
    order = np.argsort(loss[view.measure], kind="stable").tolist()
    return [k for k in order if np.isfinite(loss[view.measure, k])]


def _progress(evidence: Evidence) -> Iterator[str]:
    counts = evidence.source.counts
    done, pending = int(counts["done"].sum()), int(counts["pending"].sum())
    if pending:
        yield f"The run is unfinished: {done:,} of {done + pending:,} fits are done."
        if done and (untouched := int((counts["done"].sum(axis=1) == 0).sum())):
            yield (f"Averages leave out {counted(untouched, 'cell')} with no fit yet.")


def _heavy_tail(evidence: Evidence, view: View) -> Iterator[str]:
    marked = evidence.heavy_cells(view.measure, view.statistic)
    if marked.any():
        cells = int(marked.any(axis=1).sum())
        where = f" in {counted(cells, 'cell')}" if len(marked) > 1 else ""
        what = view.label if view.statistic == "rmsd" else f"mean and SD of {spoken(view.name)}"
        names = names_of(evidence.source, marked.any(axis=0))
        yield f"A heavy tail makes the {what} unreliable for {names}{where}."


def _ranking(evidence: Evidence, view: View) -> Iterator[str]:
    source, grand, j = evidence.source, evidence.grand, view.measure
    if view.statistic == "median":
        yield from _heavy_tail(evidence, view)
        yield "So medians are compared."
    if order := _order(evidence, view):
        values = grand[view.statistic][0, j]
        tied = [k for k in order if abs(values[k] - values[order[0]]) <= ROUNDING * abs(values[k])]
        figures = {k: _quoted(grand, view.statistic, (0, j, k)) for k in order}
        rest = [f"{source.methods[k]} at {figures[k]}" for k in order if k not in tied]
        cells = int((evidence.cells["used"][:, j] > 0).any(axis=1).sum())
        over = f"averaged over {cells:,} cells" if cells > 1 else ""
        on = "on the replicates that the methods have in common" if evidence.is_narrowed(j) else ""
        opening = listed([x for x in (over, on) if x]).capitalize()
        end = "lowest" if source.measures[j].sign > 0 else "highest"
        claim = f"{'share' if len(tied) > 1 else 'has'} the {end}"
        yield (
            (f"{opening}, " if opening else "")
            + listed([source.methods[k] for k in tied])
            + f" {claim if len(order) > 1 else 'has the only'} {view.label}, {figures[order[0]]}"
            + (f", followed by {listed(rest, most=5)}." if rest else ".")
        )
        for k in tied:
            yield from _failures_of(grand, (0, j, k))
    if missing := [name for k, name in enumerate(source.methods) if k not in order]:
        where = " in some cell" if len(source.asked) > 1 else ""
        yield f"There are too few values{where} to rank {listed(missing)} by {view.label}."
    if view.statistic == "rmsd":
        yield from rankings.target_sentences(evidence.own, j)
        yield from _heavy_tail(evidence, view)


def _failures_of(estimates: Estimates, place: wording.Place) -> Iterator[str]:
    if share := wording.failed_share(estimates, place):
        yield f"{estimates.source.methods[place[2]]} failed in {percent(share)} of its fits."


def _margins(evidence: Evidence, view: View) -> Iterator[str]:
    """The leader against its rivals, and each method's share of the best sets."""
    source, order = evidence.source, _order(evidence, view)
    if order:
        comparison = evidence.comparison(view, order[0])
        unranked = [k for k in range(len(source.methods)) if k not in order]
        rivals = [k for k in [*order[1:2], evidence.baseline, *unranked] if k != order[0]]
        for rival in list(dict.fromkeys(rivals))[:_MOST_RIVALS]:
            yield from _margin(comparison, rival, view)
    sets = evidence.layout(evidence.varied).shown
    best = sets["best"][:, view.measure]
    if len(source.asked) > 1 and best.any():
        counts = [(int(best[:, k].sum()), name) for k, name in enumerate(source.methods)]
        (most, name), *rest = sorted(counts, key=lambda item: -item[0])
        others = listed([f"{x} in {count:,}" for count, x in rest if count][:4])
        by = "By the mean, " if view.statistic == "median" else ""
        cells = counted(int(best.any(axis=1).sum()), "cell")
        yield f"{by}{name} is in the best set in {most:,} of {cells}{others and f', {others}'}."
        yield from rankings.failures_of_the_best(sets, view.measure)


def _margin(comparison: Comparison, rival: int, view: View) -> Iterator[str]:
    source, gaps, place = comparison.source, comparison.by([]), (0, 0, rival)
    leader, other = source.methods[comparison.baseline], source.methods[rival]
    verdict, sign = gaps["verdict"][place], source.measures[0].sign
    if verdict == "same":
        yield f"{leader} and {other} give the same {spoken(view.name)} wherever both have one."
    if verdict not in ("better", "worse", "unclear") or np.isnan(gaps["low"][place]):
        return
    error = float(gaps["mcse"][place])
    lead, *ends = (sign * float(gaps[name][place]) for name in ("difference", "low", "high"))
    # The leader by the median, or on the replicates of all, may trail on the replicates of a pair.
    ahead, behind = (leader, other) if lead >= 0 else (other, leader)
    low, high = sorted(end if lead >= 0 else -end for end in ends)
    size, start, end = (estimate(x, error).text for x in (abs(lead), low, high))
    margin = f"by {size} in {_paired_in(comparison, view)} ({LEVEL:.0%} interval {start} to {end})"
    if verdict == "unclear":
        yield f"Paired, {ahead} leads {behind} {margin}, which could be Monte Carlo error."
    else:
        yield f"Paired, {'however, ' if lead < 0 else ''}{ahead} beats {behind} {margin}."
    if lead < 0:
        yield from _failures_of(gaps, place)
    if len(source.asked) > 1:
        yield _tally(comparison.by(None), leader, rival)


def _paired_in(comparison: Comparison, view: View) -> str:
    """The figure whose differences a comparison holds."""
    statistic = "mean_log" if comparison.log else comparison.source.measures[0].ranked_by
    return view._replace(statistic=statistic).label


def _tally(gaps: Estimates, leader: str, rival: int) -> str:
    wins, losses = (gaps["verdict"][:, 0, rival] == word for word in ("worse", "better"))
    cells = counted(int(wins.sum()), "cell") if wins.any() else "no cell"
    text = f"{leader} is clearly the better of the two in {cells}"
    text += f" and the worse in {int(losses.sum()) or 'none'}"
    places = gaps.groups.places[losses]
    shared = {
        name: gaps.source.factors[name][places[0, i]]
        for i, name in enumerate(gaps.groups.by if len(places) else ())
        if len(set(places[:, i])) == 1 < len(gaps.source.factors[name])
    }
    where = f" ({'all at' if len(places) > 1 else 'at'} {wording.cell_name(shared)})"
    return f"{text}{where if shared else ''}."


def _at(averages: Estimates, groups: Array) -> str:
    name = averages.groups.by[0]
    return f"{name} = {listed([wording.level(averages.groups.labels[name][i]) for i in groups])}"


def _exceptions(evidence: Evidence, view: View) -> Iterator[str]:
    """The levels at which another method clearly beats the leader."""
    order, places = _order(evidence, view), []
    if len(order) < 2:
        return
    comparison = evidence.comparison(view, order[0])
    sign = evidence.source.measures[view.measure].sign
    for factor in evidence.by_influence:
        gaps = comparison.by([factor])
        ahead = gaps["verdict"][:, 0] == "better"
        winner = np.where(ahead, sign * gaps["difference"][:, 0], np.inf).argmin(axis=1)
        for k in dict.fromkeys(winner[ahead.any(axis=1)].tolist()):
            groups = np.flatnonzero(ahead.any(axis=1) & (winner == k))
            place = f"{evidence.source.methods[k]} at {_at(gaps, groups)}"
            if failed := gaps["failed"][groups, 0, k].sum():
                share = percent(failed / gaps["done"][groups, 0, k].sum())
                place += f" (where {share} of its fits failed)"
            places.append(place)
    if places:
        more = f"; and in {counted(len(places) - 4, 'more place')}" if len(places) > 4 else ""
        leader = evidence.source.methods[order[0]]
        yield (
            f"Paired, in {_paired_in(comparison, view)}, {leader} is beaten "
            f"by {'; by '.join(places[:4])}{more}."
        )


def _breakdowns(evidence: Evidence, view: View) -> Iterator[str]:
    found: dict[int, tuple[float, str]] = {}
    for factor in evidence.varied:
        for k, size, sentence in _breakdowns_in(evidence.margin([factor]), view):
            found[k] = max(found.get(k, (0.0, "")), (size, sentence))
    yield from (sentence for _, sentence in sorted(found.values(), reverse=True)[:_MOST_BREAKDOWNS])


def _breakdowns_in(averages: Estimates, view: View) -> Iterator[tuple[int, float, str]]:
    source, j = averages.source, view.measure
    loss = source.measures[j].sign * averages[view.statistic][:, j]
    errors, levels = averages[error_name(view.statistic)][:, j], np.arange(len(loss))
    loss = np.where(np.isfinite(loss), loss, np.nan)
    leaders = np.nan_to_num(loss, nan=np.inf).argmin(axis=1)
    best = loss[levels, leaders][:, None]
    gaps, reach = loss - best, _ERRORS * np.hypot(errors, errors[levels, leaders][:, None])
    broken = (gaps > _SHARE_OF_BEST * np.abs(best)) & (gaps > reach)
    for k in np.flatnonzero(broken.any(axis=0)).tolist():
        bad = np.flatnonzero(broken[:, k])
        worst = int(bad[gaps[bad, k].argmax()])
        elsewhere = np.fmax.reduce(np.delete(gaps[:, k], bad), initial=np.nan)
        is_its_worst = loss[worst, k] > np.fmax.reduce(np.delete(loss[:, k], bad), initial=np.nan)
        if not (is_its_worst and gaps[worst, k] > _TIMES_ELSEWHERE * elsewhere):
            continue
        own, top = (_quoted(averages, view.statistic, (worst, j, x)) for x in (k, leaders[worst]))
        (level,) = averages.groups.labels_of(worst).values()
        figure = f"reaches {own} at {wording.level(level)}" if len(bad) > 1 else f"there is {own}"
        otherwise = f"within {_rounded_up(elsewhere):g} of the best" if elsewhere else "the best"
        sentences = (
            f"{source.methods[k]} breaks down at {_at(averages, bad)}: its {view.label} {figure}, "
            f"against {top} for {source.methods[leaders[worst]]}. "
            f"At the other levels it is {otherwise}."
        )
        yield k, float(gaps[worst, k]), sentences


def _rounded_up(bound: float) -> float:
    """To two digits, so that it is still a bound."""
    unit = 10.0 ** (math.floor(math.log10(bound)) - 1)
    return math.ceil(bound / unit) * unit


def _figures(evidence: Evidence, view: View) -> Iterator[str]:
    """For a measure that ranks nothing, or a study of one method."""
    source, grand, j = evidence.source, evidence.grand, view.measure
    names = {k: x.name if x == NEUTRAL else source.methods[k] for k, x in view.pens.items()}

    def of_each(*statistics: str) -> str:
        figures = [
            " to ".join(_quoted(grand, x, (0, j, k)) for x in statistics) + f" for {name}"
            for k, name in names.items()
            if np.isfinite(grand[statistics[0]][0, j, k])
        ]
        return listed(figures, most=6)

    truth = source.truth[:, j]
    true = f", whose true value is {truth[0]:zg}," if (truth == truth[0]).all() else ""
    over = ", averaged over the cells" if len(source.asked) > 1 else ""
    if evidence.is_narrowed(j):
        over += ", on the replicates that the methods have in common"
    if figures := of_each(view.statistic):
        yield f"The {view.label}{true} is {figures}{over}."
    if view.statistic == "median" and (figures := of_each("q1", "q3")):
        yield f"Its middle half runs from {figures}."
    yield from _heavy_tail(evidence, view)
    if view.statistic == "rmsd":
        yield from rankings.target_sentences(evidence.own, j)
    elif not evidence.is_heavy(j) and (figures := of_each("sd")):
        yield f"Its SD is {figures}."


def _failures(evidence: Evidence) -> Iterator[str]:
    source, counts = evidence.source, evidence.source.counts
    failed, done = counts["failures"], counts["done"]
    if not failed.any():
        yield from [f"None of the {int(done.sum()):,} fits failed."] * bool(done.any())
        return
    shares = failed / np.maximum(done, 1)
    overall = failed.sum(axis=0) / np.maximum(done.sum(axis=0), 1)
    by_share: dict[str, list[str]] = {}
    for k in np.argsort(-overall, kind="stable")[: np.count_nonzero(overall)]:
        by_share.setdefault(percent(overall[k]), []).append(source.methods[k])
    causes = [x.replace("_", " ") for x in source.statuses if counts[x].any()]
    rates = [f"{share} for {listed(names, most=4)}" for share, names in by_share.items()]
    rates = rates[:4] + ["fewer for the rest"] * (len(rates) > 4)
    yield f"{failed.sum():,} of {done.sum():,} fits failed ({listed(causes)}): {'; '.join(rates)}."
    if len(source.asked) > 1:
        cell = int(shares.max(axis=1).argmax())
        place = wording.cell_name(evidence.cells.groups.labels_of(cell))
        names = names_of(source, shares[cell] == shares.max(), most=4)
        yield f"The share reaches {percent(shares.max())} for {names} at {place}."
    if empty := int(((counts["kept"] == 0) & (done > 0)).any(axis=1).sum()):
        where = f"In {counted(empty, 'cell')} a" if len(source.asked) > 1 else "A"
        so = ", so no replicate is common to all methods" if len(source.methods) > 1 else ""
        yield f"{where} method has no fit left{so}."
    yield wording.policy_sentence(source)


def _policy_effects(evidence: Evidence) -> Iterator[str]:
    source, views = evidence.source, evidence.ranked
    if not views and len(source.methods) > 1:  # the policy may have left nothing to rank
        signed = [(j, x.ranked_by) for j, x in enumerate(source.measures) if x.sign]
        views = [evidence.view(j, statistic) for j, statistic in signed[:1]]
    for view in views:
        common, other = evidence.cells.only(view.measure), evidence.under_another_policy(view)
        if sentence := rankings.policy_effect(common, other, view.statistic, view.label):
            yield sentence


def _published(evidence: Evidence) -> Iterator[str]:
    if evidence.verdicts is None:
        return
    if own_columns(evidence.source, evidence.verdicts)["simulated"].notna().any():
        yield from verdict_sentences(evidence.source, evidence.verdicts)[:-1]
