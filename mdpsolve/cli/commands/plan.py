import click

from mdpsolve.cli import options
from mdpsolve.cli.job import CommandJob, job_options
from mdpsolve.report.plan import PlanReport
from mdpsolve.studies.plan import plan


@click.command(epilog=options.example("mdpsolve plan specs/gridworld.yaml"))
@options.start_option
@options.count_option("--steps", "Follow it this far, even round a loop.")
@options.method_option()
@job_options()
def command(start: str | None, steps: int | None, method: str, job: CommandJob) -> None:
    """Show the sequence of actions from the start.

    Where outcomes are random, it follows the likeliest, and says how likely that route is.
    """
    with job.loaded("solving") as (model, meter):
        route = job.run(
            plan, model, start, steps, method=method, on_iteration=meter.iteration, strict=False
        )
    job.finish(PlanReport(route), route.solution.status)
