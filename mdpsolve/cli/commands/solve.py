from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import tell
from mdpsolve.cli.job import CommandJob, job_options
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import working
from mdpsolve.formats.loading import load
from mdpsolve.model.model import Model
from mdpsolve.model.solution import Interrupted, Solution, Stop
from mdpsolve.model.transitions import Storage
from mdpsolve.parallel.launch import led_ranks
from mdpsolve.report.captions import trace_line
from mdpsolve.report.solution import SolutionReport
from mdpsolve.report.writers import Report
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import InputError


@options.command(
    "mdpsolve solve specs/gridworld.yaml --q",
    "mdpsolve solve specs/inventory.yaml --set price=9 -o policy.csv",
)
@options.method_option()
@click.option(
    "--sweeps",
    type=options.whole,
    metavar="K",
    help="Show the values after exactly K sweeps of the textbook method.",
)
@click.option("--trace", is_flag=True, help="Write a line for each iteration to standard error.")
@click.option(
    "--epsilon",
    type=float,
    metavar="E",
    help="Find the best policy that acts at random with chance E.",
)
@options.checkpoint_option
@options.view_options
@job_options()
def command(
    trace: bool, epsilon: float | None, view: options.View, job: CommandJob, **run: Any
) -> None:
    """Find the values and an optimal policy.

    MODEL is a YAML spec, a model file, or - for standard input.
    """
    loader: Callable[..., Model] = load
    if ranks := led_ranks():
        from mdpsolve.parallel.model import distributed, load_distributed

        # Softening a model takes all its rows.
        loader = load_distributed if epsilon is None else load
    with working("loading", bar=not trace) as meter:
        model = job.source.load(read=loader)
        report = _reporter(model, view, job.output, job.limits["tol"])
        if epsilon is not None:
            from mdpsolve.model.softening import softened

            model = softened(model, epsilon)
        if ranks:
            model = distributed(model, view.q)
        meter.say("solving")
        watch = (lambda progress: tell(trace_line(progress))) if trace else meter.iteration
        try:
            solution = solve(model, on_iteration=watch, strict=False, **run, **job.limits)
            _find_ties(solution)
        except Interrupted as interruption:
            solution, job.interrupted = interruption.solution, True
    job.finish(report(solution), solution.status)


def _find_ties(solution: Solution) -> None:
    """In stages that takes two more backups, and Ctrl-C must not cost the answer."""
    if solution.storage is Storage.STAGED and solution.ties_are_worth_listing:
        try:
            _ = solution.may_tie
        except KeyboardInterrupt:
            notes = (*solution.notes, "interrupted in the search for ties")
            raise Interrupted(replace(solution, stop=Stop.INTERRUPTED, notes=notes)) from None


def _reporter(
    model: Model, view: options.View, output: Output, tol: float | None
) -> Callable[[Any], Report]:
    """How this model's solution will be shown. What cannot be is refused before solving."""
    as_alpha = output.format == "table" and (output.file or "").lower().endswith(".alpha")
    if model.observations is None:
        if as_alpha:
            raise InputError("only a model with observations has alpha vectors", file=output.file)
        return partial(SolutionReport, tol=tol, **view.of(model))
    from mdpsolve.report.beliefs import PolicyReport, two_states

    if any(view):
        cause = "--q, --state, --where and --step do not apply where states are hidden"
        raise InputError(cause, "to look at one belief, run: mdpsolve belief")
    if output.plot:
        two_states(model)
    return lambda solution: PolicyReport(solution, as_alpha)
