"""A route from the start."""

from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.solution import Status
from mdpsolve.report import captions
from mdpsolve.report.blocks import Blocks, DataTable, Facts, Page
from mdpsolve.report.numbers import ESTIMATE, Precision, percent_text
from mdpsolve.report.plots import Canvas
from mdpsolve.report.solution import SolutionReport
from mdpsolve.report.text import counted
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.studies.plan import Ending, Plan
from mdpsolve.studies.results import headline


class PlanReport(NamedTuple):
    plan: Plan

    def _records(self, count: int | None = None) -> list[dict[str, Any]]:
        model, durations = self.plan.solution.model, self.plan.durations
        times = model.time.values if model.time else None
        return [
            {
                "step": number,
                **({"time": times[number - 1]} if times else {}),
                "state": model.states[step.state],
                "action": step.action,
                captions.reward_word(model): step.reward,
                "to": model.states[step.successor],
                "probability": step.probability,
                **({"duration": durations[number - 1]} if durations else {}),
            }
            for number, step in enumerate(self.plan.steps[:count], 1)
        ]

    def blocks(self, page: Page) -> Blocks:
        plan, solution = self.plan, self.plan.solution
        model, word = solution.model, captions.reward_word(solution.model)
        sure = plan.probability > 1 - 1e-12
        best = "best route" if solution.status == Status.CONVERGED else "route found so far"
        yield from captions.heading(model, best if sure else "likeliest route", self.draw)
        if plan.steps:
            columns = columns_of(self._records(page.shown(len(plan.steps))))
            chances = list(map(percent_text, columns.pop("probability")))
            for key in columns.keys() & {word, "duration"}:
                columns[key] = ESTIMATE.texts(columns[key])
            cells = {key: list(map(str, each)) for key, each in columns.items()}
            if time := model.time:
                labels = list(map(time.label, range(len(cells.pop("time")))))
                del cells["step"]
                # The space keeps the time apart from a column of the same name.
                cells = {time.name + " " * (time.name in [*cells, "chance"]): labels} | cells
            cells |= {} if sure else {"chance": chances}
            table = DataTable(cells, ["step", word, "duration", "chance"])
            yield from page.sample(table, len(plan.steps), "step")
        facts = {"Route": f"{counted(len(plan.steps), 'step')}, {self._ending()}"}
        if not sure:
            facts["Chance"] = f"{percent_text(plan.probability)} that events follow it exactly"
        if plan.ending in (Ending.TERMINAL, Ending.HORIZON, Ending.DEAD_END, Ending.IDLE):
            facts["Total"] = ESTIMATE.text(plan.total) + " along it" * (not sure)
        if (mean := headline(solution)) is not None:
            value = Precision.of_start(solution).text(mean) + " over all routes" * (not sure)
            facts[captions.headline_name(model).capitalize()] = value
        yield Facts(facts)
        yield from captions.closing(solution)

    def _ending(self) -> str:
        plan = self.plan
        last = plan.steps[-1].successor if plan.steps else plan.start
        if plan.ending == Ending.LOOP:
            again = [step.state for step in plan.steps].index(last) + 1
            return f"then again from step {again} (--steps follows it further)"
        return {
            Ending.TERMINAL: f"ending in {plan.solution.model.states[last]}",
            Ending.DEAD_END: f"to {plan.solution.model.states[last]}, where no action is allowed",
            Ending.IDLE: "after which nothing more happens",
            Ending.HORIZON: "to the horizon",
            Ending.CUT_SHORT: "and not yet at an end",
        }[plan.ending]

    def document(self) -> dict[str, Any]:
        plan = self.plan
        return {
            **captions.answer_fields(plan.solution),
            "start": plan.solution.model.states[plan.start],
            "start_value": plan.solution.start_value,
            "ending": plan.ending,
            "probability": plan.probability,
            "total": plan.total,
            "actions": [step.action for step in plan.steps],
            "steps": self._records(),
        }

    def sheet(self) -> list[Columns]:
        return [columns_of(self._records()) or {"step": [], "state": [], "action": []}]

    def draw(self, figure: Canvas) -> None:
        SolutionReport(self.plan.solution).draw(figure)
        if layout := self.plan.solution.model.layout:
            route = [self.plan.start, *(step.successor for step in self.plan.steps)]
            # The state to which exits lead is not on the map.
            cells = np.argwhere(layout.state >= 0)
            rows, columns = cells[[state for state in route if state < len(cells)]].T
            figure.axes[0].plot(columns, rows, color="C0", linewidth=8, alpha=0.35)
