"""The design of a study, in words for the methods section of a paper."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import discrimlab
from discrimlab.pipeline.analysis.comparison import LEVEL
from discrimlab.pipeline.analysis.options import read_published
from discrimlab.pipeline.analysis.source import Source
from discrimlab.pipeline.data.population import FromData
from discrimlab.pipeline.measures import MEASURES
from discrimlab.pipeline.methods import METHODS
from discrimlab.pipeline.populations import POPULATIONS
from discrimlab.pipeline.store.manifest import read_manifest
from discrimlab.workflows.figures.panels import spoken
from discrimlab.workflows.figures.style import shortened
from discrimlab.workflows.layouts import rankings, wording
from discrimlab.workflows.layouts.wording import counted, listed

_MOST_LISTED = 30


def design(source: Source) -> dict[str, str]:
    """Paragraphs by their headings."""
    manifest = read_manifest(Path(source.whole.attrs["path"]))
    # A Dataset may have gained names of its own since it was opened.
    methods = {x: manifest.methods[x] for x in source.methods if x in manifest.methods}
    stored = [x.variable for x in source.measures if x.variable in manifest.measures]
    measures = {name: manifest.measures[name].definition for name in stored}
    paragraphs = {
        "Aims": _aims(source),
        "Data": _data(source),
        "Methods": _methods(methods),
        "Measures": (
            _defined(f"“{spoken(x).capitalize()}”", y, MEASURES) for x, y in measures.items()
        ),
        "Analysis": _analysis(source),
        "Computing": _computing(source),
    }
    texts = {heading: " ".join(filter(None, each)) for heading, each in paragraphs.items()}
    return {heading: text for heading, text in texts.items() if text}


def _aims(source: Source) -> Iterator[str]:
    verb = "compares" if len(source.methods) > 1 else "evaluates"
    variables = [spoken(x) for x in dict.fromkeys(m.variable for m in source.measures)]
    methods = counted(len(source.methods), "method")
    yield f"This simulation study {verb} {methods} of classification by {listed(variables)}."
    yield " ".join(source.file.get("description", "").split())
    if citation(source):
        yield f"It builds on: {citation(source)}"


def citation(source: Source) -> str:
    return " ".join(read_published(source.file).citation.split())


def _meaning(use: Any, known: Mapping[str, type]) -> str:
    """The first sentence of a built-in component's description, to follow the word "is"."""
    if use not in known:
        return "defined by the study's own code"
    sentence = re.split(r"\.(?:\s|$)", str(known[use].__doc__).replace("`", ""))[0]
    starts_with_a_name = sentence.split()[0].endswith("'s")
    return sentence if starts_with_a_name else sentence[0].lower() + sentence[1:]


def _settings(values: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        if not isinstance(value, list):
            return shortened(value if isinstance(value, str) else json.dumps(value), 70)
        items = [*value[:3], "…", value[-1]] if len(value) > 10 else value
        return f"[{', '.join(map(text, items))}]"

    hidden = ("use", "kind", "version")  # a key with a space is a fingerprint of a user's code
    shown = [f"{x} = {text(y)}" for x, y in values.items() if x not in hidden and " " not in x]
    return listed(shown, _MOST_LISTED)


def _defined(name: str, definition: Mapping[str, Any], known: Mapping[str, type]) -> str:
    settings = _settings(definition)
    return f"{name} is {_meaning(definition['use'], known)}{f' ({settings})' * bool(settings)}."


def _data(source: Source) -> Iterator[str]:
    population = source.file["population"]
    known = POPULATIONS | {FromData.use: FromData}
    if (kind := population.get("kind")) in known:
        yield f"Training sets came from the population “{kind}”: {_meaning(kind, known)}."
    elif kind:
        yield f"Training sets were drawn by the function {kind}."
    if settings := _settings(population):
        yield f"Its settings were {settings}."
    yield from wording.remarks(source)
    cells, crossed = len(source.asked), math.prod(source.shape)
    if source.factors:
        factors = [f"{spoken(name)} ({_levels(source, name)})" for name in source.factors]
        verb = "s were" if len(factors) > 1 else " was"
        yield f"The factor{verb} {listed(factors, _MOST_LISTED)}."
        excluded = f", after the exclusion of {crossed - cells:,}" * (cells < crossed)
        yield f"This gave {counted(cells, 'cell')}{excluded}."
    if any(len(levels) < source.whole.sizes.get(x, 1) for x, levels in source.factors.items()):
        yield "The run has further levels, which this report leaves out."
    where = "Each cell" if cells > 1 else "The study"
    yield f"{where} has {replicates(source)}."
    if len(source.methods) > 1:
        yield "Within a replicate, every method was fitted to the same training set."


def replicates(source: Source) -> str:
    return f"{wording.span(source.asked)} replicate{'s' * bool(source.asked.max() > 1)}"


def _levels(source: Source, factor: str) -> str:
    given = source.file.get("factors", {}).get(factor)
    texts = []
    for level in source.factors[factor]:
        value = given.get(level) if isinstance(given, Mapping) else None
        settings = value if isinstance(value, Mapping) else {factor: value}
        texts.append(
            wording.level(level) if value is None else f"{level}, with {_settings(settings)}"
        )
    if isinstance(given, Mapping):
        return "; ".join(texts[:_MOST_LISTED] + ["…"] * (len(texts) > _MOST_LISTED))
    is_long = len(texts) > _MOST_LISTED
    return (
        f"{len(texts):,} levels from {texts[0]} to {texts[-1]}"
        if is_long
        else listed(texts, _MOST_LISTED)
    )


def _methods(definitions: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    by_use: dict[tuple[str, str | None], list[str]] = {}
    for name, definition in definitions.items():
        key = (definition["use"], None if definition["use"] in METHODS else name)
        by_use.setdefault(key, []).append(name)
    for first, *others in by_use.values():
        yield _defined(first, definitions[first], METHODS)
        if variants := [_variant(name, definitions[name]) for name in others]:
            yield f"It was also run as {listed(variants, _MOST_LISTED)}."


def _variant(name: str, definition: Mapping[str, Any]) -> str:
    settings = _settings(definition) or "the defaults"
    return name if settings.replace(" ", "") in name else f"{name} ({settings})"


def _analysis(source: Source) -> Iterator[str]:
    yield wording.policy_sentence(source)
    yield "Each figure is followed by its Monte Carlo standard error in parentheses."
    if len(source.asked) > 1:
        yield "Averages give each cell the same weight."
    if len(source.methods) > 1:
        yield (
            "Methods were compared by paired differences on their common replicates, with "
            f"{LEVEL:.0%} intervals that hold for all methods together (Šidák's bound)."
        )
    if len(source.methods) > 1 and any(measure.sign for measure in source.measures):
        yield f"The best set holds {rankings.best_set_rule(source)}."
        yield "Its tests use Hotelling's simultaneous bound."


def _computing(source: Source) -> Iterator[str]:
    attributes = source.whole.attrs
    yield f"Random numbers came from the Philox generator, with seed {attributes['seed']}."
    versions = dict(json.loads(attributes.get("provenance", "{}")).get("versions", {}))
    if own := versions.pop("discrimlab", None):
        others = listed([f"{name} {version}" for name, version in versions.items()], _MOST_LISTED)
        yield f"The simulation was run with discrimlab {own}, on {others}."
    if own != discrimlab.__version__:
        yield f"This report was made with discrimlab {discrimlab.__version__}."
