import sys

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import Exit, complain
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import working
from mdpsolve.report.summary import SummaryReport
from mdpsolve.studies.batch import model_files
from mdpsolve.studies.check import Summary, check
from mdpsolve.support.errors import InputError


@options.command("mdpsolve check specs/inventory.yaml --state stock=3")
@options.list_option(
    "--state",
    "NAME",
    "Show this state's actions and outcomes as compiled. Repeatable.",
    keyword="states",
)
@click.option(
    "--step", metavar="TIME", help="With --state and time: at this value.  [default: first]"
)
@options.models_options
@options.unplotted_output_options
def command(
    states: tuple[str, ...], step: str | None, source: options.ModelSource, output: Output
) -> None:
    """Validate and summarise models, without solving.

    Each MODEL is a file, or a folder to search.
    """
    results: dict[str, Summary | InputError] = {}
    with working("checking") as meter:
        for path in model_files(source.paths):
            meter.say(f"checking {path}")
            try:
                results[path] = check(source.load(path), states, step=step)
            except InputError as error:
                results[path] = error
    errors = [each for each in results.values() if isinstance(each, InputError)]
    for each in errors:
        complain(each)
    output.emit(SummaryReport(results))
    sys.exit(Exit.BAD_INPUT if errors else Exit.DONE)
