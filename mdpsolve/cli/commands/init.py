import os
from itertools import takewhile
from pathlib import Path

import click

from mdpsolve.cli.exits import tell
from mdpsolve.report.blocks import Facts
from mdpsolve.report.terminal import Screen
from mdpsolve.support.errors import InputError, suggest
from mdpsolve.support.files import read_text, replacing

_PACKAGE = Path(__file__).parents[2]


def _examples() -> dict[str, Path]:
    # A wheel carries the examples inside the package; a checkout has them beside it.
    packaged = _PACKAGE / "examples"
    folder = packaged if packaged.is_dir() else _PACKAGE.parent / "specs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _names(_context: object, _parameter: object, begun: str) -> list[str]:
    return [name for name in _examples() if name.startswith(begun)]


@click.command(epilog="\b\nExample:\n  mdpsolve init inventory -o shop.yaml")
@click.argument("name", required=False, shell_complete=_names)
@click.option(
    "-o",
    "--output",
    type=click.Path(allow_dash=True),
    metavar="FILE",
    help="Write to this file, or - for standard output.  [default: NAME.yaml]",
)
def command(name: str | None, output: str | None) -> None:
    """Start a spec from a commented example.

    Without NAME, list the examples. An existing file is never overwritten.
    """
    examples = _examples()
    if name is None:
        about = Facts({each: _about(path) for each, path in examples.items()})
        click.echo("\n".join(Screen().lines([about])))
        return
    name = name.removesuffix(".yaml")
    if name not in examples:
        fix = f"{suggest(name, examples)} (`mdpsolve init` lists them, and -o names your copy)"
        raise InputError(f"there is no example '{name}'", fix)
    example, target = examples[name], output or f"{name}.yaml"
    if target == "-":
        click.echo(example.read_bytes(), nl=False)
        return
    copies, text = {Path(target): example}, read_text(example)
    for table in example.parent.rglob("*.csv"):
        place = table.relative_to(example.parent)
        if place.as_posix() in text:
            copies[Path(target).parent / place] = table
    for path, original in copies.items():
        if os.path.lexists(path) and (
            original is example or read_text(path) != read_text(original)
        ):
            fix = "remove it, or choose another place with -o"
            raise InputError("it is already there", fix, str(path))
    for path, original in copies.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(original.read_bytes())
    tell(f"wrote {', '.join(map(str, copies))}; next: mdpsolve solve {target}")


def _about(example: Path) -> str:
    """The comment that an example opens with."""
    opening = takewhile(lambda line: line.startswith("#"), read_text(example).splitlines())
    return " ".join(line.lstrip("# ") for line in opening) or example.name
