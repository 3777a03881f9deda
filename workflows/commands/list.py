"""List the built-in studies, populations, methods and measures."""

import shutil
import textwrap
from argparse import ArgumentParser, Namespace

from discrimlab.pipeline.aims import AIMS, LOWER, Aim

ORDER = 90


def add_arguments(parser: ArgumentParser) -> None:
    pass


def main(arguments: Namespace) -> None:
    from discrimlab.pipeline.data.population import KEYS, FromData
    from discrimlab.pipeline.measures import MEASURES
    from discrimlab.pipeline.methods import METHODS
    from discrimlab.pipeline.populations import POPULATIONS
    from discrimlab.pipeline.study import read_study_file
    from discrimlab.workflows.catalogue import built_in_studies

    studies = {}
    for name, path in built_in_studies().items():
        file = read_study_file(path)
        citation = file.get("published", {}).get("citation")
        studies[name] = f"{file['title']}. {file['description']}"
        studies[name] += f" Source: {citation}" if citation else ""
    _section("Studies", studies)
    for title, known in (
        ("Populations", POPULATIONS | {FromData.use: FromData}),
        ("Methods", METHODS),
        ("Measures", MEASURES),
    ):
        entries = {}
        for name, component in known.items():
            parameters = ", ".join(KEYS if component is FromData else component.model_fields)
            entries[name] = str(component.__doc__).splitlines()[0]
            if known is MEASURES:
                entries[name] += _aim(AIMS.get(name, LOWER))
            entries[name] += f" Parameters: {parameters}." if parameters else ""
        print()
        _section(title, entries)


def _aim(aim: Aim) -> str:
    if aim.target is not None:
        return f" Nearer to {aim.target:g} is better."
    return "" if aim.better == "neither" else f" {aim.better.capitalize()} is better."


def _section(title: str, entries: dict[str, str]) -> None:
    print(title)
    width, indent = min(shutil.get_terminal_size().columns, 110), max(map(len, entries)) + 4
    for name, text in entries.items():
        first, rest = f"  {name}".ljust(indent), " " * indent
        print(
            textwrap.fill(
                " ".join(text.split()), width, initial_indent=first, subsequent_indent=rest
            )
        )
