from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import finish, so_far
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import working
from mdpsolve.report.plan import PlanReport
from mdpsolve.studies.plan import plan


@click.command(epilog=options.example("mdpsolve plan specs/gridworld.yaml"))
@options.start_option
@click.option(
    "--steps", type=options.count, metavar="N", help="Follow it this far, even round a loop."
)
@options.method_option()
@options.model_options
@options.limit_options
@options.output_options
def command(
    start: str | None,
    steps: int | None,
    method: str,
    source: options.ModelSource,
    limits: dict[str, Any],
    output: Output,
) -> None:
    """Show the sequence of actions from the start.

    Where outcomes are random, it follows the likeliest, and says how likely that route is.
    """
    with working("loading") as meter:
        model = source.load()
        meter.say("solving")
        limits.update(method=method, on_iteration=meter.iteration, strict=False)
        route, interrupted = so_far(lambda: plan(model, start, steps, **limits))
    output.emit(PlanReport(route))
    finish(route.solution.status, interrupted=interrupted)
