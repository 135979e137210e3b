from functools import partial
from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import finish, so_far
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import working
from mdpsolve.report.evaluation import EvaluationReport
from mdpsolve.studies.evaluate import evaluate


@click.command(
    epilog=options.example(
        "mdpsolve evaluate specs/gridworld.yaml --policy uniform",
        "mdpsolve evaluate specs/inventory.yaml --rule 'order = max(0, 12 - stock)' --mean stock",
    )
)
@options.policy_options
@click.option(
    "--method",
    type=click.Choice(["linear", "iterative"]),
    default="linear",
    help="One linear solve (the default), or repeated sweeps.",
)
@click.option(
    "--mean",
    "means",
    multiple=True,
    metavar="FORMULA",
    help="Show this quantity's long-run mean. Repeatable.",
)
@click.option("--shares", is_flag=True, help="Show the long-run share of time in each state.")
@options.view_options
@options.model_options
@options.limit_options
@options.output_options
def command(
    choice: options.PolicyChoice,
    method: str,
    means: tuple[str, ...],
    shares: bool,
    view: options.View,
    source: options.ModelSource,
    limits: dict[str, Any],
    output: Output,
) -> None:
    """Value a given policy against the optimum.

    A policy file is YAML, JSON or CSV, and maps each state to an action, or to probabilities of
    actions. The JSON and CSV of `solve` are policy files.
    """
    with working("loading") as meter:
        model = source.load(rules=choice.rules)
        shown = view.of(model)
        meter.say("evaluating")
        limits.update(rules=choice.rules, means=means, on_iteration=meter.iteration, strict=False)
        study = partial(evaluate, model, choice.policy, method, shares=shares, **limits)
        evaluation, interrupted = so_far(study)
        shown.update(tol=limits["tol"])
        report = EvaluationReport(evaluation, choice.description, **shown)
    output.emit(report)
    finish(evaluation.status, interrupted=interrupted)
