from typing import Any

from mdpsolve.cli import options
from mdpsolve.cli.job import CommandJob, job_options
from mdpsolve.report.simulation import SimulationReport
from mdpsolve.studies.simulate import simulate


@options.command("mdpsolve simulate specs/gridworld.yaml --episodes 10000 --seed 1")
@options.policy_options
@options.count_option("--episodes", "[default: 1000, or 100 under average reward]")
@options.count_option(
    "--steps", "Cut an episode short after this many.  [default: by the criterion]"
)
@options.seed_option("[default: 0]")
@options.start_option
@job_options()
def command(choice: options.PolicyChoice, job: CommandJob, **run: Any) -> None:
    """Run a policy, and show the spread of returns.

    The policy is the optimal one, unless --policy or --rule gives another. In continuous time,
    --steps counts events, or steps with their durations.
    """
    with job.loaded("simulating", choice.rules) as (model, meter):
        run.update(rules=choice.rules, on_progress=meter.count, strict=False)
        simulation = job.run(simulate, model, choice.policy, **run)
    job.finish(SimulationReport(simulation, choice.description), simulation.solution.status)
