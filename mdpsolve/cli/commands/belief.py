import click

from mdpsolve.cli import options
from mdpsolve.cli.job import CommandJob, job_options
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
@job_options(outputs=options.unplotted_output_options)
def command(history: tuple[str, ...], method: str, job: CommandJob) -> None:
    """Show the belief after a history, and the best action there.

    MODEL has observations.
    """
    steps = ",".join(history)
    with job.loaded("solving") as (model, meter):
        found = job.run(
            belief, model, steps, method=method, on_iteration=meter.iteration, strict=False
        )
    job.finish(BeliefReport(found), found.solution.status if found.solution else "")
