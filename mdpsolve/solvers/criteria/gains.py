"""The best mean reward inside each end component, by relative values (Puterman, section 8.5).

In an end component every state has the same best gain g, and with d = T V - V for any V,

    min(d)  <=  the greedy policy's gain  <=  g  <=  max(d)

These are Odoni's bounds. All components are solved at once, each as a run of consecutive states.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices, Integers, Mask, owners, pointers
from mdpsolve.numerics.components import strong_components
from mdpsolve.numerics.quotient import renumber
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.converge import converge, refine
from mdpsolve.solvers.criteria.base import Problem
from mdpsolve.solvers.iterate import Check, Iterate, StoppingRule
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.tolerance import Tolerance

# Padding, in rounding errors: more than `RoundingRule` lets a residual be.
_PADDING = 10
# A look ahead of 100,000 steps crosses most models, and a Krylov method still copes with it.
_SLIGHT_DISCOUNT = 1e-5


class RelativeIterate(Iterate):
    """Residuals are measured from their group's gain, taken as the middle of their range.

    One large residual would drag that middle far off, and a Newton step divides the error by the
    damping. So it is kept within the best bounds on the gain so far.
    """

    contracts = False
    # Half steps make every chain aperiodic (Schweitzer's transformation).
    relaxation = 0.5
    # A policy with several closed classes has no relative values, so its system must be damped.
    damping = 1e-6

    def __init__(self, operator: BellmanOperator, values: Floats, groups: Integers) -> None:
        """Group k holds the states groups[k]:groups[k+1]."""
        super().__init__(operator, values)
        self.groups, self._anchors = groups, groups[:-1]
        self.lows = self.highs = self._middles = np.zeros(1)
        self._floor, self._ceiling = np.full(1, -np.inf), np.full(1, np.inf)

    def sibling(self, operator: BellmanOperator, values: Floats) -> Self:
        twin = type(self)(operator, values, self.groups)
        twin.choice[:] = self.choice
        return twin

    @property
    def gains(self) -> Floats:
        return np.broadcast_to(self._by_state(self._middles), len(self.values)).copy()

    @property
    def min_residual(self) -> float:
        return float(self.lows.min())

    def back_up(self, margin: float = 0.0) -> None:
        super().back_up(margin)
        self.centre(0.0)
        low, high = (self.lows - self._middles).min(), (self.highs - self._middles).max()
        self.backup = self.backup._replace(low=float(low), high=float(high))
        self.highs = self.highs + margin
        self.up_to_constant = True

    def back_up_componentwise(self, floor: float, escape_losses: bool = True) -> float:
        # The gain rests on the states that recur, so their values must be the ones near 0.
        component = strong_components(self.operator.require_matrix().follow(self.choice)).of_state
        order = np.lexsort((-self.values, component, owners(self.groups)))
        self._anchors = order[self.groups[:-1]]
        self.values -= self._by_state(self.values[self._anchors])
        return super().back_up_componentwise(floor, escape_losses)

    def escape_losses(self, before: Indices, noise: Floats) -> bool:
        """As in Haviv and Puterman's policy iteration for communicating models (1991)."""
        graph, taken = self.operator.graph, self.operator.pairs.taken(self.choice)
        classes = graph.end_components(taken)
        members, group = classes.of_state >= 0, owners(self.groups)
        number, count = classes.of_state[members], classes.total
        # A closed class's gain lies between its least and greatest residual.
        least, most = np.full(count, np.inf), np.full(count, -np.inf)
        surest = np.full(len(self.groups), -np.inf)
        np.minimum.at(least, number, (self.residual - noise)[members])
        np.maximum.at(most, number, (self.residual + noise)[members])
        np.maximum.at(surest, group[members], least[number])
        kept = members.copy()
        kept[members] = most[number] >= surest[group[members]]
        return not np.array_equal(kept, members) and self.lead_to(kept, before)

    def centre(self, noise: Floats | float) -> None:
        sure = not np.ndim(noise)
        starts, residual = self.groups[:-1], self.residual
        self.lows = np.minimum.reduceat(residual if sure else residual + noise, starts)
        self.highs = np.maximum.reduceat(residual if sure else residual - noise, starts)
        slack = self.backup.rounding_error if sure else 0.0
        least = self.lows if sure else np.minimum.reduceat(residual - noise, starts)
        most = self.highs if sure else np.maximum.reduceat(residual + noise, starts)
        self._floor = np.maximum(self._floor, least - slack)
        self._ceiling = np.minimum(self._ceiling, most + slack)
        self._middles = np.clip((self.lows + self.highs) / 2, self._floor, self._ceiling)
        self.residual -= self._by_state(self._middles)

    def warm_start(self, solve: Callable[[Iterate, StoppingRule], object], target: float) -> bool:
        """Solve under a slight discount, whose values are nearly relative values (section 8.2).

        Newton steps are monotone there, and so are not drawn to and fro between closed classes.
        """
        operator = self.operator.with_discount(1 - _SLIGHT_DISCOUNT)
        solve(Iterate(operator, self.values), _NearlyRelative(target))
        self.anchor(self.values)
        self.operator.restart()
        return True

    def anchor(self, step: Floats) -> bool:
        step -= self._by_state(step[self._anchors])
        return True

    def program(self, cost: Floats, matrix: Any, bounds: Floats) -> tuple[Floats, Any, Floats]:
        """Each group gains a variable g, and the least are sought with g + V >= r + P V."""
        from scipy import sparse

        count = len(self.groups) - 1
        group = self.operator.pairs.by_pair(owners(self.groups))
        bounds[self._anchors] = 0.0
        return (
            np.append(0 * cost, np.ones(count)),
            sparse.hstack([matrix, -sparse.eye_array(count, format="csr")[group]]),
            np.vstack([bounds, np.tile([-np.inf, np.inf], (count, 1))]),
        )

    def _by_state(self, by_group: Floats) -> Floats:
        """One group's number is left to broadcast."""
        return np.repeat(by_group, np.diff(self.groups)) if len(by_group) > 1 else by_group


class _NearlyRelative:
    """Asks for residuals well below what the discount itself adds to them."""

    def __init__(self, target: float) -> None:
        self._target = target

    def check(self, state: Iterate) -> Check:
        state.up_to_constant = True
        state.back_up()
        backup = state.backup
        target = max(self._target, 0.1 * _SLIGHT_DISCOUNT * (backup.most - backup.least))
        return Check(np.inf, (backup.high - backup.low) / 2, target, 2 * backup.rounding_error)


class GainRule:
    """Asks that each group's range of gains be within a `share` of the tolerance."""

    def __init__(self, tolerance: Tolerance, share: float) -> None:
        self._margin, self._tolerance, self._share = 0.0, tolerance, share

    def check(self, state: Iterate) -> Check:
        assert isinstance(state, RelativeIterate)
        state.back_up(self._margin)
        rounding = state.backup.rounding_error
        radius = float((state.highs - state.lows).max()) / 2
        sizes = np.maximum(np.maximum(state.lows, -state.highs), 0.0)
        # A policy may leave every group but the best, so only that surely sets the scale.
        target = self._share * self._tolerance.target(float(sizes[state.lows.argmax()]))
        if self._tolerance.relative:
            target *= float(sizes.min())
        # A tenth of the tolerance is spent on preferring earlier actions among near ties.
        self._margin = 0.1 * target
        return Check(radius + rounding, radius, target - rounding, 2 * rounding)


class SignRule:
    """Asks only whether each group's gain is positive or negative."""

    def check(self, state: Iterate) -> Check:
        assert isinstance(state, RelativeIterate)
        state.back_up()
        floor = 2 * state.backup.rounding_error
        known = np.all(np.maximum(state.lows, -state.highs) > floor)
        return Check(np.inf, state.backup.high, np.inf if known else -1.0, floor)


class Gains(NamedTuple):
    """Each group's gain is between `low` and `high`, and the `taken` pairs earn at least `low`."""

    low: Floats
    high: Floats
    relative_values: Floats
    taken: Mask


def best_gains(
    problem: Problem,
    group: Integers,
    inside: Mask,
    rule: StoppingRule,
    suffice: Callable[[Floats, Floats], bool],
) -> Gains:
    """Solve all groups (numbered from 0; -1 for other states), by their inside pairs.

    If the bounds that `rule` leaves do not `suffice`, the sharpest are found.
    """
    operator, values = problem.operator, problem.values
    tolerance, run = problem.tolerance, problem.run
    matrix, members = operator.require_matrix(), np.flatnonzero(group >= 0)
    order = members[np.argsort(group[members], kind="stable")]
    inner, old_pair = operator, np.flatnonzero(inside)
    if not (inside.all() and np.array_equal(order, np.arange(len(values)))):
        rows, pairs = renumber(matrix.keep(inside), order)
        inner, old_pair = operator.with_matrix(rows), old_pair[pairs]
    groups = pointers(np.bincount(group[members])).astype(np.int64)
    state = RelativeIterate(inner, values[order], groups)
    converge(state, problem.method, rule, run)
    choice, (low, high) = state.choice, _odoni_bounds(state, state.values, state.choice)
    if not run.stop.cut_short and (not (enough := suffice(low, high)) or inner.is_small):
        before, choice = state.values.copy(), choice.copy()
        refine(state, tolerance, run, needed=not enough)
        refined = _odoni_bounds(state, state.values, state.choice)
        if not (run.stop.cut_short or enough or suffice(*refined)):
            refined = _padded_bounds(state, tolerance, run)
        # Each group keeps the policy and values that go with its better lower bound.
        better = np.repeat(refined[0] >= low - (refined[1] - refined[0]) / 100, np.diff(groups))
        choice = np.where(better, state.choice, choice)
        np.copyto(state.values, before, where=~better)
        low, high = np.where(better[groups[:-1]], refined[0], low), np.minimum(high, refined[1])
    relative_values, taken = np.zeros(len(values)), np.zeros(len(inside), np.bool_)
    relative_values[order], taken[old_pair[inner.pairs.chosen_pairs(choice)]] = state.values, True
    return Gains(low, high, relative_values, taken)


def _odoni_bounds(state: RelativeIterate, values: Floats, choice: Indices) -> tuple[Floats, Floats]:
    pairs, starts = state.operator.pairs, state.groups[:-1]
    advantage, error = state.operator.advantages(values)
    chosen = pairs.chosen_pairs(choice)
    low = np.minimum.reduceat(advantage[chosen] - error[chosen], starts)
    return low, np.maximum.reduceat(advantage + error, pairs.first_pair[starts].astype(np.int64))


def _padded_bounds(state: RelativeIterate, tolerance: Tolerance, run: Run) -> tuple[Floats, Floats]:
    """Bounds to which each state adds its rounding only as often as it is visited.

    Taking the advantages under any values as the rewards changes no policy's gain. So with each
    advantage raised by its rounding error, the best gain is an upper bound; and its own relative
    values are small, whatever these are. Their rounding is covered by solving once more, with the
    rewards padded. Likewise from below, which also gives the policy.
    """
    advantage, error = state.operator.advantages(state.values)
    bounds = []
    for way in (1, -1):
        operator = state.operator.with_rewards(advantage + 2 * way * error)
        rough = state.sibling(operator, np.zeros(len(state.values)))
        refine(rough, tolerance, run.auxiliary(), needed=True)
        padding = operator.advantages(rough.values)[1] + 2 * operator.granularity(rough.values)
        padded = operator.with_rewards(operator.reward + _PADDING * way * padding)
        twin = rough.sibling(padded, rough.values)
        refine(twin, tolerance, run.auxiliary(), needed=True)
        bounds.append(_odoni_bounds(rough, twin.values, twin.choice))
    state.choice[:] = twin.choice
    return bounds[1][0], bounds[0][1]
