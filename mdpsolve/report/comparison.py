"""Methods side by side."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpsolve.model.solution import Solution, Status
from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, Blocks, DataTable, Note, Page, Role
from mdpsolve.report.numbers import bound_text, score_text, seconds_text
from mdpsolve.report.plots import Canvas, label
from mdpsolve.report.text import counted
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.studies.compare import Comparison, MethodRun
from mdpsolve.studies.results import headline

if TYPE_CHECKING:
    from mdpsolve.studies.learn import Learning


class ComparisonReport(NamedTuple):
    """Any learners come after the methods, and have no say in whether those agree."""

    comparison: Comparison
    learnings: Sequence[Learning] = ()

    def blocks(self, page: Page) -> Blocks:
        model, runs, agree, time_limit = self.comparison
        yield from captions.heading(model, draw=self.draw)
        columns = columns_of([_cells(run) for run in runs])
        yield DataTable(columns, list(columns)[1:])
        yield BREAK
        legend = "distance: from the best answer. off: states with an action proven not optimal."
        if model.observations is not None:
            legend = "lower and upper: bounds on the optimal value at the start."
        yield Note.aside(legend)
        short = [run for run in runs if run.status != Status.CONVERGED]
        for run in short:
            yield Note.caution(f"* {run.method}: {'; '.join(run.notes)}")
        if any(run.status == Status.NOT_CONVERGED for run in short):
            limit = f"Each method had {seconds_text(time_limit)}; --time-limit changes that."
            yield Note.aside(limit)
        if agree and not any(run.error_bound < inf for run in runs):
            yield Note.caution("No method has a bound to compare by.")
        elif agree:
            yield Note("The methods agree within their bounds.", Role.GOOD)
        else:
            yield Note("The methods disagree by more than their bounds allow.", Role.BAD)
        if self.learnings:
            yield from self._learner_blocks()

    def _learner_blocks(self) -> Blocks:
        records = list(map(_learner_record, self.learnings))
        columns = {
            "learner": [each["method"] for each in records],
            "time": [seconds_text(each["seconds"]) for each in records],
        }
        for key in ("value_error", "policy_loss", "regret"):
            columns[key.replace("_", " ")] = [score_text(each[key]) for each in records]
        yield BREAK
        yield DataTable(columns, list(columns)[1:])
        yield BREAK
        steps, seed = counted(records[0]["steps"], "step"), self.learnings[0].runs[0].seed
        yield Note.aside(f"Each learner had {steps}, default settings and seed {seed}.")

    def _records(self) -> list[dict[str, Any]]:
        return [
            {
                "method": run.method,
                "status": run.status,
                **_work(run),
                captions.headline_key(self.comparison.model): run.start_value,
                "distance": run.distance,
                "suboptimal_states": run.suboptimal_states,
                **dict(zip(("lower_bound", "upper_bound"), run.bounds or (), strict=False)),
            }
            for run in self.comparison.results
        ] + list(map(_learner_record, self.learnings))

    def document(self) -> dict[str, Any]:
        question = captions.question_fields(self.comparison.model)
        return {"agree": self.comparison.agree, **question, "results": self._records()}

    def sheet(self) -> list[Columns]:
        return [columns_of(self._records())]

    def draw(self, figure: Canvas) -> None:
        figure.set_size_inches(10, 4.2)
        figure.suptitle(label(captions.title(self.comparison.model)))
        by_iteration, by_time = figure.subplots(1, 2, sharey=True)
        for run in self.comparison.results:
            known = [each for each in run.history if 0 < each.error_bound < inf]
            points = [(each.iteration, each.seconds, each.error_bound) for each in known]
            if run.iterations and run.seconds and 0 < run.error_bound < inf:
                points.append((run.iterations, run.seconds, run.error_bound))
            if points:
                iterations, seconds, bounds = zip(*points, strict=True)
                style: Any = {"marker": "o", "markevery": [-1]}
                by_iteration.loglog(iterations, bounds, label=run.method, **style)
                by_time.loglog(seconds, bounds, **style)
        for solution, name in ((each.solution, each.settings.name) for each in self.learnings):
            by_time.loglog(solution.seconds, solution.error_bound, "x", label=name)
        by_iteration.set(xlabel="iterations", ylabel="error bound")
        by_time.set_xlabel("seconds")
        figure.legend(loc="outside right upper")


def _work(run: MethodRun | Solution) -> dict[str, Any]:
    return {"seconds": run.seconds, "iterations": run.iterations, "error_bound": run.error_bound}


def _learner_record(learning: Learning) -> dict[str, Any]:
    return {
        "method": learning.settings.name,
        "status": "diverged" if learning.diverged else "learned",
        **_work(learning.solution),
        captions.headline_key(learning.settings.model): headline(learning.solution),
        **learning.runs[0].scores[-1]._asdict(),
    }


def _cells(run: MethodRun) -> dict[str, str]:
    cells = {
        "method": run.method + " *" * (run.status != Status.CONVERGED),
        "time": "-" if run.seconds is None else seconds_text(run.seconds),
        "iterations": "-" if run.iterations is None else f"{run.iterations:,}",
    }
    if run.bounds:
        from mdpsolve.report.beliefs import bounds_texts

        return cells | dict(zip(("lower", "upper"), bounds_texts(*run.bounds), strict=True))
    return cells | {
        "bound": bound_text(run.error_bound),
        "distance": "-" if run.distance is None else f"{run.distance:.2g}",
        "off": "-" if run.suboptimal_states is None else f"{run.suboptimal_states:,}",
    }
