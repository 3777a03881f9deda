"""Write a commented starter into this folder."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from discrimlab.pipeline.errors import InputError, unknown

ORDER = 80

_TEMPLATES = Path(__file__).parent.parent / "templates" / "init"


def _names() -> list[str]:
    return sorted(path.name for path in _TEMPLATES.iterdir())


def add_arguments(parser: ArgumentParser) -> None:
    choices = f"{', '.join(_names())} (default: study)"
    parser.add_argument("template", metavar="TEMPLATE", nargs="?", default="study", help=choices)


def main(arguments: Namespace) -> None:
    if arguments.template not in _names():
        raise unknown("template", arguments.template, _names())
    sources = sorted(path for path in (_TEMPLATES / arguments.template).iterdir() if path.is_file())
    for source in sources:
        if Path(source.name).exists() or Path(source.name).is_symlink():
            raise InputError(f"{source.name} exists already; move it, or use another folder")
    for source in sources:
        Path(source.name).write_bytes(source.read_bytes())
        print(f"Wrote {source.name}")
    # Each TOML file opens with a comment that says how to use it.
    study = next(path for path in sources if path.suffix == ".toml")
    opening = study.read_text(encoding="utf-8").split("\n\n")[0]
    print("\n" + "\n".join(line[2:] for line in opening.splitlines()))
