"""A given policy, beside the optimum."""

from typing import Any

import numpy as np

from mdpsolve.model.solution import Status
from mdpsolve.model.transitions import ActionLists
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.report.blocks import Blocks, Page
from mdpsolve.report.captions import is_average
from mdpsolve.report.numbers import ESTIMATE, Precision, bound_text, percent_text
from mdpsolve.report.solution import SolutionReport
from mdpsolve.report.text import listed
from mdpsolve.studies.evaluate import Evaluation

# Shares cost another linear solve, which a larger model pays for only when asked.
_MAX_STATES_FOR_SHARES = 10_000


class EvaluationReport(SolutionReport):
    marks_best = False
    q_heading = "Q-values (* where the policy takes the action)"

    def __init__(
        self, evaluation: Evaluation, subject: str, states: Integers | None = None, **options: Any
    ) -> None:
        super().__init__(evaluation.solution, states, **options)
        self.evaluation, self.subject = evaluation, subject
        self.policy, self.random = evaluation.policy, evaluation.policy.is_random
        wanted = evaluation.shares_asked or is_average(self.model)
        cheap = len(self.model.states) <= _MAX_STATES_FOR_SHARES and not self.staged
        self.occupancy = evaluation.occupancy_at_hand() if wanted or cheap else None
        self.shares = self.occupancy.shares.values if self.occupancy else None
        self.shows_shares = wanted and self.occupancy is not None
        self.optimum_precision = self.loss_precision = ESTIMATE
        if optimum := evaluation.optimum:
            self.optimum_precision = Precision.of_start(optimum, options.get("tol"))
            if optimum.status == self.solution.status == Status.CONVERGED:
                self.loss_precision = Precision(evaluation.loss_error_bounds)
        # A column has no place for the bound that an unproven loss would need.
        self.losses = None if self.loss_precision.bound is None else evaluation.losses

    def marked(self, states: Integers) -> ActionLists:
        if not self.random:
            return super().marked(states)
        lists, chance = self.policy.chances(states, self.step or 0)
        return lists.keep(chance > 0)

    def needs_list(self) -> bool:
        uneven = self.random and not self.policy.is_uniform
        return super().needs_list() or self.shows_shares or uneven

    def more_numbers(self, states: Integers) -> dict[str, list[str]]:
        columns, losses = {}, self.losses
        if losses is not None and (not is_average(self.model) or (losses != losses[0]).any()):
            columns["loss"] = self.loss_precision.at(states).texts(losses[states])
        if self.occupancy and self.shows_shares:
            shares, bounds = self.occupancy.shares.values, self.occupancy.error_bounds
            columns["share of time"] = list(map(_share_text, shares[states], bounds[states]))
        return columns

    def action_cells(self, states: Integers) -> dict[str, list[str]]:
        if not self.random:
            return super().action_cells(states)
        return {"actions": [self._mixture(state) for state in states]}

    def _mixture(self, state: int) -> str:
        if self.dead[state]:
            return "none allowed"
        if self.actions[state] < 0:
            return "-"
        lists, chance = self.policy.chances(np.array([state]), self.step or 0)
        if len(chance) > 2 and not np.ptp(chance):
            return f"all {len(chance):,} equally"
        words = self.model.actions.take(lists.action[chance > 0])
        if len(words) > 1:
            chances = map(percent_text, chance[chance > 0])
            words = list(map(" ".join, zip(words, chances, strict=True)))
        return listed(words, len(words), 3)

    def regions(self, page: Page) -> Blocks:
        return iter(()) if self.random else super().regions(page)

    def facts(self) -> dict[str, str]:
        facts, evaluation = super().facts(), self.evaluation
        if (best := evaluation.optimal_value) is not None:
            estimate = self.optimum_precision.bound is None
            facts["Optimum"] = self.optimum_precision.text(best) + " (estimate)" * estimate
        if evaluation.losses is not None:
            facts["Loss"] = self._loss_text(evaluation.losses, best)
        if self.shows_shares or evaluation.solved_means:
            for formula, mean in evaluation.means.items():
                precision = Precision(evaluation.mean_error_bounds[formula], relative=True)
                facts[f"Mean of {formula}"] = precision.text(mean)
            if self.model.start is None and self.model.terminal.any():
                facts["Start"] = "any state that is not terminal, equally often"
            if self.staged:
                facts["Time"] = "shares and means are those of the horizon's steps"
            elif self.model.horizon:
                facts["Time"] = "shares and means are those of the long run, beyond the horizon"
            ended = 0.0 if self.shares is None else self.shares[self.actions < 0].sum()
            if evaluation.quantities and ended > 0:
                facts["Ended"] = f"{percent_text(ended)} of the time, where a quantity counts as 0"
        return facts

    def _loss_text(self, losses: Floats, best: float | None) -> str:
        evaluation, bounds = self.evaluation, self.evaluation.loss_error_bounds
        proven, worst = self.loss_precision.bound is not None, evaluation.worst_state
        if proven and np.all(losses <= bounds):
            return "0 in every state, to within the bounds"
        most = self.loss_precision.at([worst]).text(losses[worst])
        if not proven or most == "0":
            limit = float(np.max(losses + bounds))
            return f"at most {bound_text(limit)} in any state" if limit < np.inf else "not known"
        where, loss = f"up to {most}, in {self.model.states[worst]}", evaluation.policy_loss
        if best is None or loss is None:
            return where
        text = Precision(evaluation.policy_loss_error_bound).text(loss)
        if not 0 < float(text) < abs(best) < np.inf:
            return text + f"; {where}" * (most != text)
        doubt = evaluation.policy_loss_error_bound * (1 + loss / abs(best)) / abs(best)
        part = Precision(100 * doubt, relative=True, digits=3).text(100 * loss / abs(best))
        return f"{text} ({part}%)" + f"; {where}" * (most != text)

    def policy_fields(self) -> dict[str, Any]:
        evaluation, listing = self.evaluation, self.listing
        fields: dict[str, Any] = {
            "status": evaluation.status,
            "policy": listing.by_action(self.policy.chances, positive=True)
            if self.random
            else listing.actions(self.solution.policy),
            "policy_loss": evaluation.policy_loss,
        }
        if evaluation.optimum and evaluation.losses is not None:
            key = "optimal_gain" if is_average(self.model) else "optimal_start_value"
            fields[key] = evaluation.optimal_value
            fields["loss_error_bound"] = evaluation.optimum.error_bound + evaluation.error_bound
            fields["losses"] = listing.numbers(evaluation.losses)
        if self.occupancy:
            fields["shares"] = listing.numbers(self.occupancy.shares.values)
            fields["shares_error_bound"] = self.occupancy.shares.error_bound
        if (self.occupancy and evaluation.quantities) or evaluation.solved_means:
            fields["means"] = evaluation.means
            fields["mean_error_bounds"] = evaluation.mean_error_bounds
        return fields

    def policy_columns(self, states: Integers) -> dict[str, Any]:
        if self.random:
            columns = self.listing.action_matrix("p:", states, self.policy.chances)
        else:
            columns = self.listing.action_columns(self.solution.policy[states])
        numbers = {"loss": self.losses, "share": self.shares}
        return columns | {name: each[states] for name, each in numbers.items() if each is not None}


def _share_text(share: float, bound: float) -> str:
    known = Precision(max(bound, 4e-10), relative=True, digits=12).text(share)
    return percent_text(float(known))
