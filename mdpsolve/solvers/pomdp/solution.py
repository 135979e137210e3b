"""The answer to a POMDP."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from mdpsolve.model.per_state import probabilities_of
from mdpsolve.model.solution import Result
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.operators.choice import operator_of
from mdpsolve.solvers.pomdp.controller import Controller


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeliefSolution(Result):
    """Bounds on the optimal value at the start belief, and a policy, in the user's units.

    Each row of `vectors` holds a value for each state, and has an action in `vector_actions`.
    The policy takes the action of the row that is best for the belief; under a horizon, these are
    the first step's rows. `controller` is a policy that needs no belief. Both surely earn the
    lower bound (of costs, the upper one). The quick methods have no controller, and their vectors
    are optimistic: their policy promises nothing.
    """

    lower_bound: float
    upper_bound: float
    vectors: Floats
    # Positions in `model.actions`.
    vector_actions: Integers
    controller: Controller | None

    def __repr__(self) -> str:
        bounds = f"{self.lower_bound:.6g} to {self.upper_bound:.6g}"
        return f"<BeliefSolution by {self.method}: {self.status}, {bounds}>"

    @property
    def start_value(self) -> float:
        return (self.lower_bound + self.upper_bound) / 2

    @property
    def gap(self) -> float:
        return self.upper_bound - self.lower_bound

    @property
    def error_bound(self) -> float:
        """How far `start_value` can be from the optimal value."""
        value = self.start_value
        return max(self.upper_bound - value, value - self.lower_bound)

    @property
    def start_action(self) -> int:
        if self.controller is not None:
            return int(self.controller.action[0])
        return self.action_at(self.model.start_or_anywhere())

    def action_at(self, belief: ArrayLike) -> int:
        """The policy's action for a belief, as a position in `model.actions`."""
        weights = probabilities_of(operator_of(self.model).require_matrix(), belief, "belief")
        return int(self.vector_actions[(self.model.sign * (self.vectors @ weights)).argmax()])
