"""Asking a model for the probability of reaching a label, or for the total until then."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain

import numpy as np

from mdpsolve.formats.encoding import notice
from mdpsolve.formats.rewiring import AddedPairs, rewired
from mdpsolve.model.criteria import Total, criterion_of
from mdpsolve.model.model import Model
from mdpsolve.model.question import Objective, Question
from mdpsolve.numerics.arrays import Mask
from mdpsolve.support.errors import InputError, blaming, option, suggest

_CONNECTIVE = re.compile(r"([(),]|(?<![\w.-])(?:and|or|not)(?![\w.-]))")
_BARE = re.compile(r"""['"]?[\w.-]+['"]?""")


def asked(
    model: Model,
    objective: Objective | None,
    until: Sequence[str],
    reach: Sequence[str],
    avoid: Sequence[str],
) -> Model:
    """The model under the options of `load` that have these names."""
    with blaming(model.file):
        if reach or until:
            model = model.stored(option("reach" if reach else "until"))
        if reach:
            avoided = _states(model, avoid, option("avoid")) if avoid else None
            target, goal = _states(model, reach, option("reach")), f"reaching {' or '.join(reach)}"
            model = reaching(model, target, avoided, objective or Objective.MAXIMIZE)
            return model.asking(probability_of=goal + f" before {' or '.join(avoid)}" * bool(avoid))
        if objective is not None:
            model = with_objective(model, objective).asking(
                unstated=model.question.unstated - {"objective"}
            )
        if not until:
            return model
        target = _states(model, until, option("until"))
        total = model.question.criterion.can_require_end
        ended = (totalling_until if total else stopping_at)(model, target)
        # A total turns the other terminal states into loops, and forgets what they were worth.
        others = model.rows.terminal() & ~target
        final = 0.0 if model.final_value is None else model.final_value
        lossy = bool(np.any(others & ((model.terminal_value != 0) | (final != 0))))
        return ended.asking(until=" or ".join(until), tied_to_criterion=lossy or not total)


def _states(model: Model, texts: Sequence[str], keyword: str) -> Mask:
    masks = [_meant(model, text, keyword) for text in texts]
    for text, mask in zip(texts, masks, strict=True):
        if not mask.any():
            notice(f"{keyword}: no state meets '{text}'")
    return reduce(np.logical_or, masks)


def _meant(model: Model, text: str, keyword: str) -> Mask:
    """The states meant by a name, by names joined with commas, and, or and not, or by a formula."""
    if (named := _named(model, text.strip())) is not None:
        return named
    from mdpsolve.spec.rules.queries import over_states

    pieces = [piece.strip() for piece in _CONNECTIVE.split(text)]
    names = {name: _named(model, name) for name in pieces[::2] if name}
    unknown = [name for name, states in names.items() if states is None]
    if any(not _BARE.fullmatch(name) or _is_declared(model, name) for name in unknown):
        return np.not_equal(over_states(model, text), 0)
    if unknown:
        fix = suggest(unknown[0], chain(model.labels, model.states))
        raise InputError(f"{keyword}: there is no label or state '{unknown[0]}'", fix)
    # Names such as 15 or all-done would mean something else in a formula.
    words = {name: f"label{number}" for number, name in enumerate(names)} | {",": "or"}
    labels = {words[name]: states for name, states in names.items() if states is not None}
    plain = replace(model, labels=labels, params={}, rules=None)
    try:
        return np.not_equal(over_states(plain, " ".join(words.get(p, p) for p in pieces)), 0)
    except InputError:
        fix = "join labels and states with and, or, not and brackets"
        raise InputError(f"{keyword}: '{text}' is not a condition", fix) from None


def _named(model: Model, name: str) -> Mask | None:
    for spelling in (name, name.strip("'\"")):
        if spelling in model.labels:
            return model.labels[spelling]
        if (state := model.states.find(spelling)) is not None:
            return np.equal(np.arange(len(model.states)), state)
    return None


def _is_declared(model: Model, name: str) -> bool:
    """Whether a formula may know this word: a rule spec has names of its own."""
    known = {*model.states.variables, *model.params, "true", "false"}
    return name in known or (model.rules is not None and name.isidentifier())


def with_objective(model: Model, objective: Objective) -> Model:
    """The model whose numbers, as its file states them, are maximised or minimised."""
    if objective == model.objective:
        return model
    model = model.stored("turning the objective round")
    # What is ruled out stays so.
    dead = model.rows.reward == -np.inf
    turned = rewired(model, np.ones(len(dead), bool), -1.0)
    return turned.with_rows(
        turned.rows._replace(reward=np.where(dead, -np.inf, turned.rows.reward)),
        question=replace(model.question, objective=objective),
        terminal_value=0.0 - model.terminal_value,
        final_value=None if model.final_value is None else 0.0 - model.final_value,
    )


def reaching(model: Model, target: Mask, avoided: Mask | None, objective: Objective) -> Model:
    """The model whose values are the probability of reaching a target before any avoided state."""
    ended = target if avoided is None else target | avoided
    # A dead end is only a place from which nothing is reached.
    unpaid = rewired(model, model.rows.by_pair(~(ended | model.dead_ends())), 0.0)
    return replace(
        unpaid,
        question=Question(criterion_of(1.0, model.horizon), objective),
        terminal_value=np.where(target, 1.0 if objective == Objective.MAXIMIZE else -1.0, 0.0),
        final_value=None,
    )


def stopping_at(model: Model, target: Mask) -> Model:
    """The model that ends at a target, where nothing more is earned."""
    stopped = rewired(model, model.rows.by_pair(~target))
    return replace(stopped, terminal_value=np.where(target, 0.0, model.terminal_value))


def totalling_until(model: Model, target: Mask) -> Model:
    """The model whose values are the total until a target, and infinite where it may be missed."""
    if model.observations is not None:
        seen = f"treat the states as seen with {option('fully_observable')}"
        fix = f"add {option('discount')} or {option('horizon')}, or {seen}"
        raise InputError("a model with observations cannot be solved for total reward", fix)
    dead_ends = np.flatnonzero(model.rows.terminal() & ~target)
    loops = AddedPairs(dead_ends, dead_ends, np.zeros(len(dead_ends)))
    model = rewired(model, model.rows.by_pair(~target), moves=loops)
    return replace(model, terminal_value=np.zeros(len(target))).asking(
        criterion=Total(must_end=True), stranded=tuple(dead_ends.tolist())
    )
