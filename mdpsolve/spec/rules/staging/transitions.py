"""A rule spec's transitions as a chain of stages, and whether that is the way to hold them."""

from functools import cached_property
from typing import Any

import numpy as np

from mdpsolve.spec.rules.implicit import ImplicitRules
from mdpsolve.spec.rules.staging.chain import Outline, StageChain, outlined
from mdpsolve.spec.rules.staging.costs import Needs, needs_of, refusal
from mdpsolve.spec.rules.staging.cuts import Quantities
from mdpsolve.spec.rules.staging.planner import StagePlan
from mdpsolve.spec.rules.staging.step import StepFormulas

# Without a horizon, about how many backups a solve in stages takes.
_USUAL_BACKUPS = 60


class StagedRules(ImplicitRules):
    is_staged = True

    def _formulas(self) -> StepFormulas:
        form, dynamics = self.form, self.form.dynamics
        following = {name: term.ref for name, term in dynamics.next.items()}
        # Planning adds steps of its own, which the spec's graph has no use for.
        graph = form.graph.copied()
        return StepFormulas(graph, form.choices, following, dynamics.reward.ref, form.source.sign)

    @cached_property
    def _outline(self) -> Outline:
        form, clock, step = self.form, self.form.clock, self._formulas()
        time = None
        if clock.domain:
            time = Quantities(
                {step.graph.given(clock.name): clock.domain.values(np.arange(clock.steps))}
            )
        return outlined(step, form.restricted, time, self.backups)

    @property
    def backups(self) -> int:
        return self.form.solving.horizon or _USUAL_BACKUPS

    @property
    def needs(self) -> Needs:
        """For one backup of all the states."""
        needs = needs_of(self._outline.plan, self.form)
        return needs._replace(run=needs.run * len(self._outline.turns))

    def check(self, plan: StagePlan | None = None) -> None:
        """Refuse a plan that is too large; by default, the first."""
        if error := refusal(plan or self._outline.plan, self.form):
            raise error

    @cached_property
    def _chain(self) -> StageChain:
        self.check()
        return StageChain(self._outline, self.form.terminals, self.check)

    def staging(self) -> StageChain:
        return self._chain

    def __getstate__(self) -> dict[str, Any]:
        """Another process plans for itself, which is quicker than being sent the tables."""
        return {key: each for key, each in vars(self).items() if key not in ("_outline", "_chain")}
