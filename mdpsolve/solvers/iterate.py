"""The state of an iteration: values on their way to the solution of V = T V.

A backup is judged in one of two ways. *Normwise*, one rounding bound covers all states, which is
quick. *Componentwise*, each state has its own, and a residual within it counts as zero. Methods
only ever solve for a correction from the residual, so this is iterative refinement (Higham,
Accuracy and Stability of Numerical Algorithms, chapter 12): the noise of a huge value is never
passed on to the small ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mdpsolve.numerics.arrays import NOTHING, Floats, Indices, Mask
from mdpsolve.numerics.components import Components
from mdpsolve.numerics.jit import kernel
from mdpsolve.operators.base import Backup, BellmanOperator

# A corrected value is off by a rounding or two, and so is each of its neighbours.
_ROUNDINGS = 2.0


class Check(NamedTuple):
    """A backup, judged: the bound that it proves, and the size of its residual beside two marks."""

    bound: float
    residual: float
    target: float
    # A residual this small may be rounding alone.
    floor: float


class StoppingRule(Protocol):
    def check(self, state: Iterate) -> Check:
        """Back up the values, and judge the result."""


class Iterate:
    """Owns `values`, whose terminal entries never change. A backup sets the other fields.

    This is the discounted case. Other criteria override what differs for them.
    """

    # Whether T is a contraction, which draws a constant residual d to the value d / (1 - discount).
    contracts = True
    # The share of T V - V that value iteration adds.
    relaxation = 1.0
    # The damping that policy iteration starts with.
    damping = 0.0
    # Whether later backups soon put right the errors of an inexact solve.
    self_correcting = True

    def __init__(
        self, operator: BellmanOperator, values: Floats, components: Components | None = None
    ) -> None:
        """`components`, if known, are those of the operator's graph or of one with more pairs."""
        operator.restart()
        self.operator, self.values, self.components = operator, values, components
        self.residual, self.spare = np.zeros(len(values)), np.empty(len(values))
        self.choice = np.zeros(len(values), np.uint32)
        self.backup = Backup(0.0, 0.0, 0.0, 0.0, 0, 0.0)
        # Whether the stopping rule is blind to a constant added to all the values.
        self.up_to_constant = False
        # So far, in sweeps of one policy's rows.
        self.work = 0.0

    def sibling(self, operator: BellmanOperator, values: Floats) -> Self:
        """An iterate of the same kind, for some of these pairs under other rewards."""
        return type(self)(operator, values, self.components)

    @property
    def backup_work(self) -> float:
        return self.operator.backup_work

    @property
    def gains(self) -> Floats:
        """What is taken off each state's rewards; empty if nothing is."""
        return NOTHING

    @property
    def min_residual(self) -> float:
        """The minimum of T V - V over states, before any gains are taken off."""
        return self.backup.low

    def back_up(self, margin: float = 0.0) -> None:
        """Make `choice` greedy to within `margin`, and `residual` its T V - V."""
        given = (self.values, self.residual, self.choice, margin)
        self.backup = self.operator.back_up(*given, as_residual=True)
        self.work += self.backup_work

    def back_up_componentwise(self, floor: float, escape_losses: bool = True) -> float:
        """Likewise, but drop each residual that is within `floor` or its own rounding error.

        A choice changes only for a pair that is better by more than that. Returns the largest
        residual left, as a multiple of its threshold.
        """
        operator, comm, noise = self.operator, self.operator.comm, self.spare
        advantage, error = operator.advantages(self.values)
        threshold = np.maximum(error + _ROUNDINGS * operator.granularity(self.values), floor)
        before = self.choice.copy()
        _choose(operator.pairs.first_pair, advantage, threshold, self.choice)
        advantage, threshold = np.append(advantage, 0.0), np.append(threshold, floor)

        def take_chosen() -> None:
            chosen = operator.pairs.chosen_pairs(self.choice)
            self.residual[:], noise[:] = advantage[chosen], threshold[chosen]

        take_chosen()
        if escape_losses and self.escape_losses(before, noise):
            take_chosen()
        switched = int(np.count_nonzero(self.choice != before))
        operator.restart()
        self.centre(noise)
        self.residual[np.abs(self.residual) <= noise] = 0.0
        fall, high, depth, most, ratio, rounding = comm.max(
            -float(self.residual.min()),
            float(self.residual.max()),
            -float(self.values.min()),
            float(self.values.max()),
            largest_ratio(self.residual, noise),
            float(noise.max()),
        )
        self.backup = Backup(-fall, high, -depth, most, int(comm.sum(switched)[0]), rounding)
        self.up_to_constant, self.work = False, self.work + 4 * self.backup_work
        return ratio

    def escape_losses(self, before: Indices, noise: Floats) -> bool:
        """Lead `choice` out of each closed class that is surely a loss. Returns whether any is.

        Values that are too high make such a class look best, and would fall only by its loss at a
        time, which may be nothing beside the price of leaving.
        """
        return False

    def lead_to(self, goal: Mask, before: Indices) -> bool:
        """Change `choice` where it never gets to `goal`: back to `before`, if that does."""
        greedy, graph, pairs = self.choice.copy(), self.operator.graph, self.operator.pairs
        self.choice[:] = graph.ending(greedy, goal, pairs.taken(before))
        self.choice[:] = graph.ending(self.choice, goal, np.ones(pairs.pair_count, np.bool_))
        return not np.array_equal(greedy, self.choice)

    def centre(self, noise: Floats | float) -> None:
        """Take any gains off the residuals, each of which may be off by its `noise`."""

    def choose(self, choice: Indices) -> None:
        """Put other pairs in the place of the greedy ones, with their residuals."""
        advantage = np.append(self.operator.advantages(self.values)[0], 0.0)
        self.choice[:], self.residual[:] = (
            choice,
            advantage[self.operator.pairs.chosen_pairs(choice)],
        )
        self.operator.restart()

    def warm_start(self, solve: Callable[[Iterate, StoppingRule], object], target: float) -> bool:
        """Move rough values nearer by solving an easier problem, if there is one."""
        return False

    def prepare_policy(self, rough: bool) -> None:
        """Make `choice` fit to be solved for. `rough` says that the values are a first guess."""

    def anchor(self, step: Floats) -> bool:
        """Take out of a step the constants that the optimality equation leaves free, if any."""
        return False

    def program(self, cost: Floats, matrix: Any, bounds: Floats) -> tuple[Floats, Any, Floats]:
        """The linear program of this criterion, given that of V >= T V."""
        return cost, matrix, bounds

    def final_choice(self) -> Indices:
        """The greedy choice, as a policy that can be proven to earn the values."""
        return self.choice.copy()


@kernel
def _choose(first_pair: Indices, advantage: Floats, noise: Floats, choice: Indices) -> None:
    """Take the pair whose advantage is surely greatest, if it is surely above the held pair's."""
    for state in range(len(choice)):
        first, stop = int(first_pair[state]), int(first_pair[state + 1])
        best = held = first + int(choice[state])
        for pair in range(first, stop):
            if advantage[pair] - noise[pair] > advantage[best] - noise[best]:
                best = pair
        if best != held and advantage[best] - noise[best] > advantage[held] + noise[held]:
            choice[state] = best - first


@kernel
def largest_ratio(sizes: Floats, scales: Floats) -> float:
    """The largest |size / scale|, where 0 / 0 counts as 0."""
    largest = 0.0
    for index in range(len(sizes)):
        size, scale = abs(sizes[index]), abs(scales[index])
        if size > largest * scale:
            largest = size / scale if scale > 0 else np.inf
    return largest
