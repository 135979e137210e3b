"""What every criterion's solver is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpsolve.model.criteria import OptimalityCriterion
from mdpsolve.model.policy import Policy
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.methods.table import MethodEntry
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.tolerance import Answer, Tolerance
from mdpsolve.support.names import Names

QValues = Callable[[BellmanOperator], Floats]


class Naming(NamedTuple):
    """What a message needs to speak of an operator's states, pairs and values as the user does."""

    states: Names
    actions: Names
    pair_action: Integers
    sign: float


class Problem(NamedTuple):
    operator: BellmanOperator
    criterion: OptimalityCriterion
    # The values to start from, which the solver takes over. Those of terminal states are final.
    values: Floats
    method: MethodEntry
    tolerance: Tolerance
    run: Run
    naming: Naming
    # Stop after exactly this many rounds of the textbook method.
    sweeps: int | None = None
    # Value this policy, whose operator differs from step to step, instead of finding the best.
    policy: Policy | None = None
    # As the criterion says of the whole model, of which the operator may hold only one policy.
    prefers_endless: bool = False


class Found(NamedTuple):
    """`answer` has the proven numbers, and `later` the values that the Q-values look ahead to."""

    answer: Answer
    later: Answer
    # Under average reward, where the proven numbers are gains.
    bias: Floats | None = None
    # Under a horizon, as `recorded` for each step; or for the last that was taken, if cut short.
    stage_choices: Integers | None = None
    # Other Q-values to show, in the place of that look ahead.
    q_values: QValues | None = None


class CriterionSolver(ABC):
    def first_values(self, ends: Floats, terminal: Mask, guess: Floats) -> Floats:
        """The values to start from, given what ending is worth and the user's guess."""
        return np.where(terminal, ends, guess)

    @abstractmethod
    def solve(self, problem: Problem) -> Found:
        """The best answer within the problem's limits."""
