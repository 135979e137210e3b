"""The transitions of a rule spec in continuous time, whose stages are those of its reduction."""

from functools import cached_property
from typing import Any

import numpy as np

from mdpsolve.model.implicit import Reduction, StepRows
from mdpsolve.model.reduction import steps_of, uniform_rows
from mdpsolve.model.timing import TimedDraws
from mdpsolve.model.transitions import Stored
from mdpsolve.numerics.arrays import Integers
from mdpsolve.spec.rules.dynamics import PairEntries
from mdpsolve.spec.rules.space import Pairs
from mdpsolve.spec.rules.staging.chain import Outline
from mdpsolve.spec.rules.staging.step import StepFormulas
from mdpsolve.spec.rules.staging.transitions import StagedRules
from mdpsolve.spec.rules.staging.uniformised import Uniformised
from mdpsolve.spec.rules.timed import TimedForm
from mdpsolve.support.errors import NeedsMatrix

# A solve takes about as long as this many backups, most of it in sweeps of a policy.
_USUAL_BACKUPS = 100


class _TimedRules(StagedRules):
    form: TimedForm

    @property
    def backups(self) -> int:
        return _USUAL_BACKUPS

    def _entries(self, pairs: Pairs) -> PairEntries:
        return self.form.steps(pairs, []).entries


class TimedStagedRules(_TimedRules):
    """The `TimedImplicit` of a model. Its rows are those of the steps as stated."""

    _last: tuple[float, "_ReducedRules"] | None = None

    def _reduced(self, discount: float) -> "_ReducedRules":
        if not self._last or self._last[0] != discount:
            self._last = discount, _ReducedRules(self.form, discount)
        return self._last[1]

    def reduction(self, discount: float) -> Reduction:
        rules = self._reduced(discount)
        made = rules.uniformised
        return Reduction(rules, made.discount, made.tick, made.rounding)

    @property
    def _outline(self) -> Outline:
        """That for the question that it was loaded with."""
        return self._reduced(self.form.solving.discount or 1.0)._outline

    def draw_timed(
        self, states: Integers, actions: Integers, generator: np.random.Generator
    ) -> TimedDraws:
        form = self.form
        return form.draw_timed(form.choices.taking(states, actions, form.clock.at(0)), generator)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_last": None}


class _ReducedRules(_TimedRules):
    """Its stages are uniformised, and so are a policy's rows. Other rows only explain faults."""

    def __init__(self, form: TimedForm, discount: float) -> None:
        super().__init__(form)
        self._discount = discount

    @cached_property
    def uniformised(self) -> Uniformised:
        return Uniformised(self.form, self._discount)

    def _formulas(self) -> StepFormulas:
        return self.uniformised.step

    def built(self, states: Integers, step: int, actions: Integers | None = None) -> StepRows:
        stored, rounding, _, timing = super().built(states, step, actions)
        if timing and not timing.mean_durations(stored.rows).all():
            raise NeedsMatrix("a step that takes no time")
        return StepRows(stored, rounding, timing=timing)

    def rows_taking(self, actions: Integers, step: int) -> StepRows:
        stored, rounding, _, timing = built = super().rows_taking(actions, step)
        if not timing or not stored.rows.pair_count:
            return built
        rows, leak, duration, rounding = steps_of(stored.rows, timing, self._discount, rounding)
        discount, tick = self.uniformised.discount, self.uniformised.tick
        # Only a pair that waits for ever can seem quicker than a tick, and it stays put anyway.
        scale = np.minimum((1 - discount) / leak if len(leak) else tick / duration, 1.0)
        rows = uniform_rows(rows, scale, scale if len(leak) else 1 / duration, discount)
        return StepRows(Stored(rows, stored.pair_action), 3 * rounding)
