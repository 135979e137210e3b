import sys
from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import tell
from mdpsolve.cli.output import Output, check_target
from mdpsolve.cli.progress import working
from mdpsolve.report.fit import FitReport, HiddenFitReport
from mdpsolve.report.terminal import Screen
from mdpsolve.solvers.learning.fitting import RARE, Fit
from mdpsolve.studies.fit import fit


@options.command("mdpsolve fit steps.csv --discount 0.9 -o fitted.yaml")
@click.argument("log", type=options.PATH)
@click.option("-o", "--output", "spec", type=options.PATH, metavar="SPEC", help="Write it here.")
@click.option("--discount", type=float, metavar="D", help="The model's discount, from 0 to 1.")
@click.option("--horizon", type=options.count, metavar="STEPS", help="The model's horizon.")
@click.option("--criterion", type=options.CRITERION)
@click.option(
    "--rare",
    type=options.whole,
    default=RARE,
    metavar="N",
    help=f"Report the pairs seen fewer times.  [default: {RARE}]",
)
@options.count_option(
    "--hidden-states", "Fit a POMDP, to a log of episode, action, observation and reward."
)
@options.seed_option("With --hidden-states.")
@click.option("--format", type=options.FORMAT, help="The format of the report.")
@options.all_option
def command(
    log: str, spec: str | None, format: str | None, everything: bool, **settings: Any
) -> None:
    """Estimate a model from logged steps.

    LOG is a CSV file of episode, from, action, reward, to and, optionally, terminated. Without
    -o or --format, the spec goes to standard output and the report to standard error.
    """
    spec = None if spec == "-" else spec
    check_target(spec)
    with working("fitting"):
        fitted = fit(log, **settings)
        if spec is not None:
            fitted.save(spec)
    report = FitReport(fitted) if isinstance(fitted, Fit) else HiddenFitReport(fitted)
    if spec is None and format is None:
        fitted.write(sys.stdout.buffer)
        sys.stdout.buffer.flush()
        screen = Screen(unicode=False, everything=everything)
        tell("\n".join(screen.lines(report.blocks(screen))))
    else:
        Output.checked(format, None, everything).emit(report)
