"""The values of a given policy."""

from typing import Unpack

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Solution
from mdpsolve.solvers.mdp import solve_mdp
from mdpsolve.solvers.run import LimitOptions, Limits


def policy_values(
    model: Model,
    policy: Policy,
    method: str = "linear",
    tol: float | None = None,
    **options: Unpack[LimitOptions],
) -> Solution:
    """A policy's values, and the Q-values of following it after any first action."""
    limits = Limits(tol, **options)
    return solve_mdp(model, method, limits, policy=policy).or_raise(limits.strict)
