from typing import Any

from mdpsolve.cli import options
from mdpsolve.cli.job import CommandJob, job_options
from mdpsolve.report.beliefs import BeliefReport
from mdpsolve.studies.belief import belief


@options.command("mdpsolve belief specs/tiger.yaml --history listen:hear-left,listen:hear-left")
@options.list_option(
    "--history",
    "ACTION:OBSERVATION,...",
    "What was done and seen, first step first.  [default: nothing yet]",
)
@options.method_option(help="As for solve.")
@job_options(outputs=options.unplotted_output_options)
def command(history: tuple[str, ...], job: CommandJob, **run: Any) -> None:
    """Show the belief after a history, and the best action there.

    MODEL has observations.
    """
    steps = ",".join(history)
    with job.loaded("solving") as (model, meter):
        found = job.run(belief, model, steps, on_iteration=meter.iteration, strict=False, **run)
    job.finish(BeliefReport(found), found.solution.status if found.solution else "")
