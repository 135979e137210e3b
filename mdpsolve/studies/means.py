"""A policy's shares of time and means, from no more of the model's rows than they need."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Status
from mdpsolve.model.transitions import Storage
from mdpsolve.solvers.mdp import policy_values
from mdpsolve.solvers.occupancy import MAX_SHARES_ERROR, Occupancy, occupancy
from mdpsolve.solvers.run import LimitOptions
from mdpsolve.studies.results import headline
from mdpsolve.support.activity import doing


class FollowedPolicy(NamedTuple):
    """A policy, in a stored model that has at least the pairs that it takes."""

    model: Model
    policy: Policy

    @classmethod
    def of(cls, model: Model, policy: Policy, what: str) -> "FollowedPolicy":
        """`what` needs it, and is refused if it does not fit."""
        if not model.implicit:
            return cls(model, policy)
        from mdpsolve.spec.rules.followed import followed

        return cls(*followed(model, policy, what))

    def occupancy(self, patient: bool, expired: Callable[[], bool]) -> Occupancy | None:
        with doing("finding the shares of time"):
            return occupancy(self.model, self.policy, patient, expired)


class SolvedMean(NamedTuple):
    mean: float
    error_bound: float
    converged: bool


def has_staged_means(model: Model, policy: Policy) -> bool:
    """A long run that ends has no gain, and a dead end earns nothing that the rules say."""
    if model.storage is not Storage.STAGED or model.timing or policy.is_random:
        return False
    if not policy.staged and model.terminal.any():
        return False
    return not model.dead_ends(0, policy.actions_at(0)).any()


def staged_mean(model: Model, policy: Policy, formula: str, limits: LimitOptions) -> SolvedMean:
    """Without any rows: a quantity's mean is the policy's value in a model that earns it."""
    from mdpsolve.spec.rules.followed import earning

    steps = len(policy.choices) if policy.staged else None
    paying = replace(earning(model, formula, steps), start=model.start_or_anywhere())
    acting = Policy.of_actions(paying, policy.choices if steps else policy.actions_at(0))
    limits = limits | {"relative": False, "strict": False}
    with doing(f"finding the mean of {formula}"):
        solution = policy_values(paying, acting, **limits)
    total = headline(solution)
    assert total is not None
    mean, bound = total / (steps or 1), solution.start_error_bound / (steps or 1)
    # No bound is a small share of a mean of 0.
    converged = solution.status == Status.CONVERGED or bound <= MAX_SHARES_ERROR
    return SolvedMean(mean, bound + float(np.spacing(abs(mean))), converged)
