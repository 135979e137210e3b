"""The Bellman operator of an implicit model, which builds and holds one step's rows at a time."""

from typing import Any, Self

import numpy as np

from mdpsolve.model.implicit import StepRows
from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy, action_type
from mdpsolve.model.transitions import Stored
from mdpsolve.numerics.arrays import Indices, Integers, Mask
from mdpsolve.numerics.rows import Rows
from mdpsolve.operators.base import BellmanOperator, reward_sizes
from mdpsolve.operators.stored import StoredOperator


class StepwiseOperator(StoredOperator):
    """It begins at the last step, as backward induction does. `unsigned` is for `without_signs`."""

    def __init__(self, model: Model, unsigned: bool = False) -> None:
        assert model.implicit
        self._model, self._implicit, self._unsigned = model, model.implicit, unsigned
        self._build = model.implicit.stepper(np.arange(len(model.states)))
        self._step: int | None = len(model.time.steps) - 1 if model.time else 0
        self._built = self._build(self._step)
        super().__init__(self._rows_in(self._built), model.discount, self._built.rounding)
        self._label(self, self._built, self._step)

    def at_step(self, step: int) -> Self:
        if not self._model.time or step == self._step:
            return self
        if not (lasting := self._built.lasting):
            # Let go of one step's rows before building the next.
            nothing = Rows.of(np.zeros(len(self._model.states) + 1), [0], [], [], [])
            self._built = StepRows(Stored(nothing, np.zeros(0, np.int32)), 0.0)
            self._step, self.pair_action = None, None
            self.hold(nothing, 0.0)
        self._built = built = self._build(step)
        self.hold(self._rows_in(built), built.rounding, same_moves=lasting)
        self._label(self, built, step)
        self._step = step
        return self

    def _rows_in(self, built: StepRows) -> Rows:
        rows = built.stored.rows
        if self._unsigned:
            return rows.with_rewards(
                reward_sizes(rows.reward, rows.reward_errors(), built.rounding)
            )
        return rows

    def _label(self, operator: BellmanOperator, built: StepRows, step: int) -> None:
        """Give an operator what its rows do not say."""
        operator.pair_action = built.stored.pair_action
        if self._implicit.terminals_vary:
            values = self._implicit.terminal_value_at(step)
            operator.terminal_values = np.abs(values) if self._unsigned else values

    @property
    def may_have_dead_ends(self) -> bool:
        return self._implicit.may_rule_out if self._model.time else super().may_have_dead_ends

    @property
    def choice_type(self) -> np.dtype[Any]:
        return action_type(self._model)

    def recorded(self, choice: Indices) -> Integers:
        actions = self._built.stored.actions_of(self.pairs.chosen_pairs(choice))
        return actions.astype(self.choice_type)

    def following(self, policy: Policy, step: int) -> StoredOperator:
        if policy.is_random:
            model = self._model.of_step(step, self.at_step(step)._built)
            chain = policy.at_step(step, model).chain(model)
            built = StepRows(Stored(chain.rows, chain.pair_action), chain.rounding)
        else:
            built = self._implicit.rows_taking(policy.actions_at(step), step)
        operator = StoredOperator(self._rows_in(built), self.discount, built.rounding)
        self._label(operator, built, step)
        return operator

    def without_signs(self, kept: Mask | None) -> BellmanOperator:
        return StepwiseOperator(self._model, True) if kept is None else super().without_signs(kept)
