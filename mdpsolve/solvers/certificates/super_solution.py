"""A bound on each value's own error, which needs no discount.

If T U <= U, then U is a super-solution, and no policy earns more than U. If a policy's own operator
does not lower L, then L is a sub-solution, and the policy earns at least L. That holds under a
discount, and at discount 1 once every loop loses reward (Bertsekas and Tsitsiklis, An Analysis of
Stochastic Shortest Path Problems, 1991).

Write A for the advantages under V. Then U = V + above and L = V - below will do if

    above >= A + discount * P above     for every pair
    below >= -A + discount * P below    for the policy's pairs

and both cover the errors of the terminal values. The second also shows that the policy is proper,
since a loop that loses reward would lower L. So |V - V*| <= max(above, below) in each state.

`above` and `below` are values of the same process under the rewards A and -A, padded by their
rounding errors and a margin. The margin lets a rough solution pass. The inequalities are then
checked pair by pair, so nothing rests on how that solution was found.
"""

import math

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Mask
from mdpsolve.solvers.iterate import Check, Iterate, StoppingRule
from mdpsolve.solvers.loop import iterate
from mdpsolve.solvers.methods.auto import Auto
from mdpsolve.solvers.methods.policy_iteration import PolicyIteration
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.stopping import ResidualRule, RoundingRule
from mdpsolve.solvers.tolerance import Answer, Tolerance, largest_finite

# A solution that takes longer than this will be too large to be of use.
_MAX_ITERATIONS = 200
# The padding grows at each attempt; where it works at all, the second is enough.
_MAX_ATTEMPTS = 4


def certify(state: Iterate, choice: Indices, margin: Floats | None, run: Run) -> Answer:
    """Bounds for the iterate's values. The margin is by state; None asks for the sharpest.

    They are infinite if no proof is found.
    """
    operator, values = state.operator, state.values
    pairs, comm = operator.pairs, operator.comm
    advantage, error = operator.advantages(values)
    # Where a policy can linger for free, a solution may grow without end.
    lingers = comm.max(not operator.reward.all())[0] and not run.stop.cut_short
    useless = (largest_finite(values, comm) or 1.0) if lingers else math.inf
    search = _Search(state, margin, useless, run)

    def answer(errors: Floats, certified: Mask) -> Answer:
        return Answer(values, pairs.first_choice(certified, choice), errors + 0.0, certified)

    # One `error` is for the advantage's rounding, and one for that of this sum.
    if not (upper := search.super_solution(advantage + 2 * error, None)):
        return Answer(values, choice)
    above, deficit, taken = upper[0], 2 * error - advantage, pairs.taken(choice)
    if margin is not None:
        # A margin wider than the advantages often covers both sides at once.
        certified = search.surplus(deficit, above)[0] <= 0
        if certified[taken].all():
            return answer(above, certified)
    candidates = [taken]
    if operator.is_small and not run.stop.cut_short:
        # Covering every tied pair leaves the caller free to choose among them.
        width = 2 * error + pairs.by_pair(8 * ROUNDOFF * np.abs(values) + 2 * np.abs(above))
        width += operator.granularity(values) + operator.granularity(above) / ROUNDOFF
        # A pair with a far larger error would pass that on to its state.
        width = np.minimum(width, 1e3 * pairs.best_of_state(np.where(taken, width, 0.0)))
        candidates.insert(0, taken | (error - advantage <= width))
    for wanted in candidates:
        if lower := search.super_solution(deficit, wanted):
            return answer(np.maximum(above, lower[0]), lower[1])
    return Answer(values, choice)


class _Search:
    """Finds h with h >= excess + discount * P h. It gives up once h is `useless` in size."""

    def __init__(self, state: Iterate, margin: Floats | None, useless: float, run: Run) -> None:
        self._state, self._operator = state, state.operator
        self._margin, self._useless, self._run = margin, useless, run
        self._rule: StoppingRule = (
            RoundingRule(0.0) if margin is None else ResidualRule(Tolerance(1.0), 0.5, margin)
        )

    def check(self, state: Iterate) -> Check:
        check = self._rule.check(state)
        # Any residual meets an infinite target, which ends the search.
        return check._replace(target=math.inf) if state.backup.magnitude > self._useless else check

    def surplus(self, excess: Floats, h: Floats) -> tuple[Floats, Floats]:
        """The most that each pair's side may exceed h, and rounding's part in that."""
        surplus, error = self._operator.with_rewards(excess).advantages(h)
        surplus += error
        return surplus, error

    def super_solution(self, excess: Floats, wanted: Mask | None) -> tuple[Floats, Mask] | None:
        """An h that holds for the wanted pairs, or all, and the pairs for which it does."""
        operator, margin = self._operator, self._margin
        padded = excess if margin is None else excess + operator.pairs.by_pair(margin)
        h = operator.terminal_errors(self._state.values)
        for _ in range(_MAX_ATTEMPTS):
            state = self._state.sibling(operator.with_rewards(padded, wanted), h)
            method = PolicyIteration(rough=False) if margin is None else Auto(rough=False)
            iterate(state, method, self, auxiliary := self._run.auxiliary(_MAX_ITERATIONS))
            surplus, error = self.surplus(excess, h)
            holds = surplus <= 0
            if not operator.comm.max(not (holds if wanted is None else holds[wanted]).all())[0]:
                return h, holds
            if auxiliary.stop.cut_short or state.backup.magnitude > self._useless:
                break
            # h has rounding of its own, which the iteration cannot remove.
            padded = padded + 4 * (error + 4 * operator.granularity(h) + np.maximum(surplus, 0.0))
        return None
