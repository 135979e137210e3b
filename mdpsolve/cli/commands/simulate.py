from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import finish, so_far
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import working
from mdpsolve.report.simulation import SimulationReport
from mdpsolve.studies.simulate import simulate


@click.command(
    epilog=options.example("mdpsolve simulate specs/gridworld.yaml --episodes 10000 --seed 1")
)
@options.policy_options
@click.option(
    "--episodes",
    type=options.count,
    metavar="N",
    help="[default: 1000, or 100 under average reward]",
)
@click.option(
    "--steps",
    type=options.count,
    metavar="N",
    help="Cut an episode short after this many.  [default: by the criterion]",
)
@click.option("--seed", type=options.whole, default=0, metavar="N", help="[default: 0]")
@options.start_option
@options.model_options
@options.limit_options
@options.output_options
def command(
    choice: options.PolicyChoice,
    source: options.ModelSource,
    limits: dict[str, Any],
    output: Output,
    **run: Any,
) -> None:
    """Run a policy, and show the spread of returns.

    The policy is the optimal one, unless --policy or --rule gives another.
    """
    with working("loading") as meter:
        model = source.load(rules=choice.rules)
        meter.say("simulating")
        run.update(rules=choice.rules, on_progress=meter.count, strict=False)
        simulation, interrupted = so_far(lambda: simulate(model, choice.policy, **run, **limits))
    output.emit(SimulationReport(simulation, choice.description))
    finish(simulation.solution.status, interrupted=interrupted)
