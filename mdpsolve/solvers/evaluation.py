"""The values of a given policy: those of the model in which it is the only one."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack, cast

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Solution
from mdpsolve.numerics.arrays import ROUNDOFF, Integers, as_floats, denoised, pointers
from mdpsolve.numerics.rows import Rows
from mdpsolve.solvers.solve import Options, attempt, operator_of, released
from mdpsolve.solvers.ties import Lookahead
from mdpsolve.support.errors import InputError, suggest

# With one action in each state, policy iteration is a single linear solve.
_METHODS = {"linear": "policy-iteration", "iterative": "value-iteration"}


def policy_values(
    model: Model,
    policy: Policy,
    method: str = "linear",
    tol: float | None = None,
    **options: Unpack[Options],
) -> Solution:
    """A policy's values, and the Q-values of following it after any first action."""
    if method not in _METHODS:
        raise InputError(f"there is no method '{method}' of evaluation", suggest(method, _METHODS))
    stages = policy.stages
    if stages is not None and len(stages) != model.horizon:
        raise InputError(f"the policy has {len(stages)} steps, but the horizon is {model.horizon}")
    pairs = model.rows.best_pairs(policy.chance)
    followed = model if stages is not None else following(model, policy, pairs)
    planner = _METHODS[method] if model.horizon is None else "auto"
    solution, stop = attempt(followed, planner, tol, options, stages)
    lookahead = cast(Lookahead, solution.pair_values)
    solution = replace(
        solution,
        model=model,
        method=method,
        pairs=pairs,
        pair_values=replace(lookahead, operator=operator_of(model), chosen_pairs=pairs),
        stage_choices=None
        if stages is None
        else np.maximum(stages - model.rows.first_pair[:-1].astype(np.int64), 0),
    )
    return released(solution, stop, options)


def following(model: Model, policy: Policy, pairs: Integers) -> Model:
    """The model whose one pair in each state is the policy's mix of pairs."""
    used = policy.chance > 0
    rows, chance = model.rows.keep(used), policy.chance[used]
    acting = ~model.rows.terminal()
    if not np.array_equal(rows.terminal(), ~acting):
        name = model.states[int(np.argmax(rows.terminal() & acting))]
        raise InputError(f"the policy has no action for state {name}")
    followed = replace(model, rows=rows, pair_action=model.pair_action[pairs[acting]])
    mixed = int(np.diff(rows.first_pair).max())
    if mixed <= 1:
        return followed
    state, terms = rows.pair_state(), chance * rows.reward
    mean, size, error = (
        as_floats(np.bincount(state, each, len(acting)))[acting]
        for each in (terms, np.abs(terms), chance * rows.reward_errors())
    )
    rounding = model.rounding + (2 * mixed + 4) * ROUNDOFF
    reward, noise = denoised(mean, size, rounding)
    mixture = Rows(
        pointers(acting),
        rows.first_entry[rows.first_pair[np.append(acting, True)]],
        rows.successor,
        rows.probability * np.repeat(chance, np.diff(rows.first_entry)),
        reward,
    )
    return replace(followed, rows=mixture.with_rewards(reward, noise + error), rounding=rounding)
