from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import finish, so_far
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import working
from mdpsolve.report.beliefs import BeliefReport
from mdpsolve.studies.belief import belief


@click.command(
    epilog=options.example(
        "mdpsolve belief specs/tiger.yaml --history listen:hear-left,listen:hear-left"
    )
)
@click.option(
    "--history",
    multiple=True,
    metavar="ACTION:OBSERVATION,...",
    help="What was done and seen, first step first.  [default: nothing yet]",
)
@options.method_option(help="As for solve.")
@options.model_options
@options.limit_options
@options.unplotted_output_options
def command(
    history: tuple[str, ...],
    method: str,
    source: options.ModelSource,
    limits: dict[str, Any],
    output: Output,
) -> None:
    """Show the belief after a history, and the best action there.

    MODEL has observations.
    """
    steps = ",".join(history)
    with working("loading") as meter:
        model = source.load()
        meter.say("solving")
        limits.update(method=method, on_iteration=meter.iteration, strict=False)
        found, interrupted = so_far(lambda: belief(model, steps, **limits))
    output.emit(BeliefReport(found))
    finish(found.solution.status if found.solution else "", interrupted=interrupted)
