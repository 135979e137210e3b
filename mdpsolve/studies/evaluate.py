"""What a given policy earns, and what it loses against the optimum."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdpsolve.core.rows import Floats, Integers, owners
from mdpsolve.errors import InputError, Unfinished
from mdpsolve.model import Model, posed_model
from mdpsolve.planners.evaluation import policy_values
from mdpsolve.planners.solve import solve
from mdpsolve.policies.stated import PolicyLike, as_policy, is_optimal
from mdpsolve.policy import Policy
from mdpsolve.solution import Interrupted, Solution, Status
from mdpsolve.studies.occupancy import long_run_shares
from mdpsolve.studies.results import differences, headline


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A policy's own `solution`, beside the `optimum` (None where the model has none)."""

    policy: Policy
    solution: Solution
    optimum: Solution | None
    # Each quantity's expected value for each pair.
    quantities: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def values(self) -> Floats:
        return self.solution.values

    @property
    def q(self) -> Floats:
        return self.solution.q

    @property
    def error_bound(self) -> float:
        return self.solution.error_bound

    @property
    def start_value(self) -> float | None:
        return self.solution.start_value

    @property
    def gain(self) -> float | None:
        return self.solution.gain

    @property
    def status(self) -> Status:
        """Converged only if the optimum did too."""
        mine = self.solution.status
        return self.optimum.status if self.optimum and mine == Status.CONVERGED else mine

    @cached_property
    def losses(self) -> Floats | None:
        """How much worse than the optimum each state's value, or gain, is."""
        if self.optimum is None:
            return None
        gaps = differences(self.optimum.proven, self.solution.proven)
        return np.maximum(self.solution.model.sign * gaps, 0.0)

    @property
    def policy_loss(self) -> float | None:
        """The loss at the start if there is one, else the most in any state."""
        start = self.solution.model.start
        if self.losses is None:
            return None
        if start is None:
            return float(self.losses.max())
        return float(start[start > 0] @ self.losses[start > 0])

    @property
    def optimal_value(self) -> float | None:
        return headline(self.optimum) if self.optimum else None

    @property
    def shares(self) -> Floats:
        """The long-run share of time in each state; if the policy has stages, that of its steps."""
        return self._shares[0]

    @property
    def means(self) -> dict[str, float]:
        """Each quantity's mean per step, by those shares. It counts as 0 in a terminal state."""
        return {
            formula: float(self._shares[1] @ by_pair)
            for formula, by_pair in self.quantities.items()
        }

    @cached_property
    def _shares(self) -> tuple[Floats, Floats]:
        model = self.solution.model
        if self.policy.stages is not None:
            return _shares_of_steps(model, self.policy.stages)
        by_state = long_run_shares(model, self.policy)
        return by_state, by_state[model.rows.pair_state()] * self.policy.chance


def evaluate(
    model: Model,
    policy: PolicyLike | None = None,
    method: str = "linear",
    tol: float | None = None,
    *,
    rules: Sequence[str] = (),
    means: Sequence[str] = (),
    optimum: Solution | None = None,
    **options: Any,
) -> Evaluation:
    """Value a policy, or `rules` such as "order = 12 - stock", by `linear` or `iterative`.

    A policy is a file, a mapping from states to an action or to probabilities of actions, an
    array of action indices by state (or by step and state), an array of probabilities by state
    and action, a Solution, "uniform" or "optimal". `means` are formulas to average over time.
    The other options are those of `solve`.
    """
    posed_model(model)
    if means and model.rules is None:
        raise InputError("a mean needs a rule spec, whose variables it can use", file=model.file)
    quantities = {formula: model.rules.mean(formula) for formula in means if model.rules}
    if is_optimal(policy, rules):
        optimum = optimum or solve(model, tol=tol, **options)
        policy = optimum
    acting = as_policy(model, policy, rules)
    solution = None
    try:
        solution = policy_values(model, acting, method, tol, **options)
        optimum = optimum or solve(model, tol=tol, **options)
    except Interrupted as interruption:
        raise Unfinished(Evaluation(acting, solution or interruption.solution, None)) from None
    except InputError as refusal:
        if solution is None:
            raise
        note = f"there is no optimum to compare with: {refusal.faults[0].cause}"
        solution = replace(solution, notes=(*solution.notes, note))
    return Evaluation(acting, solution, optimum, quantities)


def _shares_of_steps(model: Model, stages: Integers) -> tuple[Floats, Floats]:
    """The share of the horizon's steps that is spent in each state, and on each pair."""
    rows, count = model.rows, len(model.states)
    chances = np.full(count, 1 / count) if model.start is None else model.start
    by_state, by_pair = np.zeros(count), np.zeros(rows.pair_count)
    pair_of_entry = owners(rows.first_entry)
    for pairs in stages:
        taken = np.zeros(rows.pair_count)
        taken[pairs[pairs >= 0]] = chances[pairs >= 0]
        by_state += chances
        by_pair += taken
        arrivals = np.bincount(rows.successor, taken[pair_of_entry] * rows.probability, count)
        chances = arrivals + np.where(pairs < 0, chances, 0.0)
    return by_state / len(stages), by_pair / len(stages)
