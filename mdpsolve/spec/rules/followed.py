"""What a policy's shares of time and means need of a rule spec whose rows are not stored."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace

import numpy as np

from mdpsolve.model.criteria import criterion_of
from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.transitions import ActionLists
from mdpsolve.numerics.arrays import pointers, sorted_distinct
from mdpsolve.spec.memory import Solving, ensure_fits
from mdpsolve.spec.rules.builder import BlockBuilder, PerState, Wanted
from mdpsolve.spec.rules.graph import Term
from mdpsolve.spec.rules.implicit import ImplicitRules
from mdpsolve.spec.rules.queries import compiled_term
from mdpsolve.support.activity import doing
from mdpsolve.support.errors import TooLarge

# Shares of time take an analysis of the graph, as those criteria do.
_FINDING_SHARES = Solving(undiscounted=True)


def followed(model: Model, policy: Policy, what: str) -> tuple[Model, Policy]:
    """The stored model of only those pairs that the policy ever takes, and the policy in that.

    `what` needs them, and is refused if they do not fit.
    """
    if model.time or policy.even:
        return (stored := model.stored(what)), policy.at_step(0, stored)
    form, lists, size = _form(model), _taken(model, policy), model.size
    width, pairs = size.entries / max(size.pairs, 1), len(lists.action)
    try:
        ensure_fits(size.states, pairs, pairs * width, model.file, form.line, _FINDING_SHARES)
    except TooLarge as error:
        cause, fix, file, line = error.faults[0]
        cause = f"{what} needs the policy's matrix, and for that {cause}"
        raise TooLarge(cause, fix, file, line) from None
    # Each pair is built as if it were a state's only one, and so is each terminal state.
    places = np.maximum(np.diff(lists.first_pair), 1)
    states, actions = np.repeat(np.arange(size.states), places), np.full(places.sum(), -1)
    actions[np.repeat(~lists.terminal(), places)] = lists.action
    with doing("building the policy's matrix"):
        part = form.rows_of(Wanted(states, 0, actions), PerState(entries=width))
    rows = part.rows._replace(first_pair=part.rows.first_pair[pointers(places)])
    every_action = np.ones(len(model.actions), bool)
    own = replace(model, **form.whole(part._replace(rows=rows), every_action))
    if policy.staged:
        return own, Policy.of_actions(own, policy.choices)
    return own, policy.at_step(0, own)


def _taken(model: Model, policy: Policy) -> ActionLists:
    if policy.support:
        return policy.support
    count, width = len(model.states), np.int64(len(model.actions))
    found, before = [], np.full(count, -1)
    for step in range(len(policy.choices) if policy.staged else 1):
        changed = np.flatnonzero((actions := policy.actions_at(step)) != before)
        found.append(changed * width + actions[changed])
        before = actions
    states, actions = np.divmod(sorted_distinct(np.concatenate(found)), width)
    return ActionLists(pointers(np.bincount(states, minlength=count)), actions)


def earning(model: Model, formula: str, steps: int | None) -> Model:
    """The staged model that earns this quantity and nothing else: in these steps, or on average."""
    from mdpsolve.spec.rules.staging.transitions import StagedRules

    form, criterion = copy(_form(model)), criterion_of(1, steps, None if steps else "average")
    form.dynamics = replace(form.dynamics, reward=_term(form, formula))
    nothing = np.zeros(len(model.states))
    process = replace(model, transitions=StagedRules(form), terminal_value=nothing)
    return replace(process, final_value=None).asking(criterion=criterion)


def check_formulas(model: Model, formulas: Iterable[str]) -> None:
    for formula in formulas:
        _term(_form(model), formula)


def _term(form: BlockBuilder, formula: str) -> Term:
    return compiled_term(formula, form.graph, form.scope.compiled, form.source.listed)


def _form(model: Model) -> BlockBuilder:
    assert isinstance(model.implicit, ImplicitRules)
    return model.implicit.form
