"""A policy, from whichever way the user states one."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.labels import LabelAxis, arranged, holds_labels
from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Solution
from mdpsolve.model.transitions import Stored
from mdpsolve.policies.entries import Entries, of_stages
from mdpsolve.policies.files import mapped_entries, read_policy
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.files import FilePath

PolicyLike = Policy | Solution | FilePath | Mapping[Any, Any] | Sequence[Any] | NDArray[Any]


def is_optimal(policy: PolicyLike | None, rules: Sequence[str], by_default: bool = False) -> bool:
    """Whether the policy asked for is the optimal one."""
    if rules or policy is None:
        return by_default and not rules
    return isinstance(policy, str) and policy == "optimal"


def as_policy(model: Model, policy: PolicyLike | None, rules: Sequence[str] = ()) -> Policy:
    """Check a policy, in any of the forms that `evaluate` lists, against its model."""
    if (policy is None) == (not rules):
        cause = "both a policy and a rule are given" if rules else "no policy is given"
        either = option("policy", flag="--policy FILE|uniform|optimal")
        raise InputError(cause, f"give either {either} or {option('rules', flag='--rule')}")
    if policy is None:
        from mdpsolve.spec.rules.thumb import actions_by_rule

        listed = [rules] if isinstance(rules, str) else rules
        return Policy.of_actions(model, actions_by_rule(model, listed))
    if isinstance(policy, Solution):
        return _of_solution(model, policy)
    if isinstance(policy, Policy):
        return _of_policy(model, policy)
    if isinstance(policy, str) and policy == "uniform":
        return Policy.uniform(model)
    if isinstance(policy, str | os.PathLike):
        return read_policy(model, policy)
    if isinstance(policy, Mapping):
        return mapped_entries(model, policy).policy()
    return _of_array(model, _unlabelled(model, policy) if holds_labels(policy) else policy)


def _unlabelled(model: Model, given: Any) -> NDArray[Any]:
    """A pandas policy in the model's order: by state, by step and state, or by state and action."""
    states, actions = LabelAxis("state", model.states), LabelAxis("action", model.actions)
    plain = np.array(np.asarray(given).tolist())
    staged = plain.shape == (model.horizon, len(model.states)) and plain.dtype.kind in "iu"
    axes = [states] if plain.ndim == 1 or staged else [states, actions]
    if staged and hasattr(given, "sort_index"):
        given = given.sort_index()
    return np.array(np.asarray(arranged(given, "the policy", *axes)).tolist())


def _of_policy(model: Model, policy: Policy) -> Policy:
    """A policy has no names, so that of another model must have the same shape."""
    other, theirs = (
        InputError("the policy is that of another model", "pass its Solution instead"),
        policy.transitions,
    )
    if theirs is model.transitions:
        return policy
    if isinstance(theirs, Stored) and not model.implicit:
        if len(policy.probability) != model.rows.pair_count:
            raise other
        return policy
    if policy.even:
        return Policy.uniform(model)
    if (count := len(model.states)) != policy.choices.shape[-1]:
        raise other
    if policy.is_random:
        lists, chance = policy.chances(np.arange(count))
        return Entries(model, lists.pair_state(), lists.action, chance).policy()
    return _of_array(model, policy.actions_at(slice(None) if policy.staged else 0))


def _of_solution(model: Model, solution: Solution) -> Policy:
    """That of another model goes by names, so that it can be tried under other params."""
    solved = solution.model
    if solved.transitions is model.transitions and solved.horizon == model.horizon:
        return solution.chosen
    states, names = solved.states[:], np.array([*solved.actions, ""], object)
    steps = [solution.policy] if solution.stages is None else solution.stages
    tables = [Entries.named(model, states, names[actions].tolist()) for actions in steps]
    return tables[0].policy() if solution.stages is None else of_stages(tables)


def _of_array(model: Model, given: Any) -> Policy:
    count = len(model.states)
    fix = (
        f"give {count:,} action indices, or {count:,} rows of {len(model.actions):,} probabilities"
    )
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError("the policy's rows differ in length", fix) from None
    whole, everywhere = array.dtype.kind in "iu", np.arange(count)
    if array.shape == (count,) and array.dtype.kind == "U":
        return Entries.named(model, model.states[:], array.tolist()).policy()
    if array.shape == (count,) and whole:
        return Entries(model, everywhere, array).policy()
    if array.shape == (model.horizon, count) and whole:
        return of_stages([Entries(model, everywhere, actions) for actions in array])
    if array.shape == (count, len(model.actions)) and array.dtype.kind in "iufb":
        states, actions = np.nonzero(array)
        return Entries(model, states, actions, array[states, actions].astype(float)).policy()
    raise InputError(f"the policy is an array of {array.dtype} with the shape {array.shape}", fix)
