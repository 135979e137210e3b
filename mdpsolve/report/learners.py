"""Learners beside the planners."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, Block, DataTable, Note, Page, Picture, Role
from mdpsolve.report.comparison import ComparisonReport
from mdpsolve.report.learning import SCORES, score_text, status_of
from mdpsolve.report.numbers import seconds_text
from mdpsolve.report.text import counted
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.studies.compare import Comparison
from mdpsolve.studies.learn import Learning
from mdpsolve.studies.results import headline

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class WithLearners(NamedTuple):
    """A comparison's report, and then the learners. They have no say in whether methods agree."""

    comparison: Comparison
    learnings: list[Learning]

    def blocks(self, page: Page) -> Iterator[Block]:
        for block in ComparisonReport(self.comparison).blocks(page):
            yield Picture(self.draw) if isinstance(block, Picture) else block
        records = self._records()
        columns = {
            "learner": [each["method"] for each in records],
            "time": [seconds_text(each["seconds"]) for each in records],
        }
        for key in ("value_error", "policy_loss", "regret"):
            columns[SCORES[key].lower()] = [score_text(each[key]) for each in records]
        yield BREAK
        yield DataTable(columns, list(columns)[1:])
        yield BREAK
        steps, seed = counted(records[0]["steps"], "step"), self.learnings[0].runs[0].seed
        yield Note(f"Each learner had {steps}, default settings and seed {seed}.", Role.FAINT)

    def _records(self) -> list[dict[str, Any]]:
        return [
            {
                "method": each.settings.name,
                "status": status_of(each),
                "seconds": each.solution.seconds,
                "iterations": each.solution.iterations,
                "error_bound": each.solution.error_bound,
                captions.headline_key(each.settings.model): headline(each.solution),
                **each.runs[0].scores[-1]._asdict(),
            }
            for each in self.learnings
        ]

    def document(self) -> dict[str, Any]:
        fields = ComparisonReport(self.comparison).document()
        return fields | {"results": [*fields["results"], *self._records()]}

    def sheet(self) -> list[Columns]:
        return [columns_of(self.document()["results"])]

    def draw(self, figure: Figure) -> None:
        ComparisonReport(self.comparison).draw(figure)
        by_time = figure.axes[-1]
        for each in self.learnings:
            place = (each.solution.seconds, each.solution.error_bound)
            by_time.loglog(*place, "x", label=each.settings.name)
        for legend in list(figure.legends):
            legend.remove()
        figure.legend(loc="outside right upper")
