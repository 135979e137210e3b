from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.job import CommandJob, job_options
from mdpsolve.report.evaluation import EvaluationReport
from mdpsolve.studies.evaluate import evaluate


@options.command(
    "mdpsolve evaluate specs/gridworld.yaml --policy uniform",
    "mdpsolve evaluate specs/inventory.yaml --rule 'order = max(0, 12 - stock)' --mean stock",
)
@options.policy_options
@click.option(
    "--method",
    type=click.Choice(["linear", "iterative"]),
    default="linear",
    help="One linear solve (the default), or repeated sweeps.",
)
@options.list_option(
    "--mean", "FORMULA", "Show this quantity's long-run mean. Repeatable.", keyword="means"
)
@click.option("--shares", is_flag=True, help="Show the long-run share of time in each state.")
@options.view_options
@job_options()
def command(choice: options.PolicyChoice, view: options.View, job: CommandJob, **run: Any) -> None:
    """Value a given policy against the optimum.

    A policy file is YAML, JSON or CSV, and maps each state to an action, or to probabilities of
    actions. The JSON and CSV of `solve` are policy files.
    """
    with job.loaded("evaluating", choice.rules) as (model, meter):
        shown = view.of(model)
        run.update(rules=choice.rules, on_iteration=meter.iteration, strict=False)
        evaluation = job.run(evaluate, model, choice.policy, **run)
        report = EvaluationReport(evaluation, choice.description, tol=job.limits["tol"], **shown)
    job.finish(report, evaluation.status)
