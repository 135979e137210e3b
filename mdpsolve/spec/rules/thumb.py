"""Rules of thumb, such as 'order = 12 - stock', as the action that they choose in each state."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import action_type
from mdpsolve.model.transitions import listed_in_chunks
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.spec import exact
from mdpsolve.spec.formula import Origin
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.rules.domains import Combinations, Domain, Listed, Points
from mdpsolve.spec.rules.members import Member, families_among
from mdpsolve.spec.rules.queries import StateFormulas
from mdpsolve.support.errors import InputError

_RULE = re.compile(r"\s*(\w+(?:\[[^=]*\])?)\s*=(?!=)(.*)", re.DOTALL)
_log = logging.getLogger("mdpsolve")


def actions_by_rule(model: Model, rules: Sequence[str]) -> Integers:
    """By state or, under `time`, by step and state; -1 if terminal.

    Where actions are plain names, the one decision is `action`. A rule may use those before it.
    """
    follower = _Follower(model, rules)
    if not model.time:
        return follower.actions_at(0)
    return np.stack(list(map(follower.actions_at, range(len(model.time.steps)))))


class _Follower:
    def __init__(self, model: Model, rules: Sequence[str]) -> None:
        self.model, self.formulas, actions = model, StateFormulas(model), model.actions
        if not isinstance(actions, Combinations):
            actions = Combinations({"action": Listed({name: exact.atom(name) for name in actions})})
            self.formulas.listed |= dict.fromkeys(model.actions)
        self.actions, self._rounded = actions, set[str]()
        self.rules = _by_decision(rules, actions.domains, self.formulas)

    def actions_at(self, step: int) -> Integers:
        model, formulas, domains = self.model, self.formulas, self.actions.domains
        acting = np.flatnonzero(~model.transitions.terminal_at(step))
        chosen = np.full(len(model.states), -1, action_type(model))
        if not len(acting):
            return chosen
        formulas.look_at(acting, step)
        decided, wanted = dict[str, Floats](), dict[str, Floats]()
        for rule in self.rules:
            name, values = rule.name, formulas(str(rule.node.value), rule)
            values = decided[name] = self._on_grid(name, domains[name], values)
            formulas.known[formulas.graph.given(name)] = values
            with np.errstate(all="ignore"):
                wanted[name] = domains[name].place(values).position
        fitting = self._stated if len(wanted) == len(domains) else self._completed
        actions, counts = fitting(acting, step, wanted)
        if not counts.all():
            at, graph = int(counts.argmin()), formulas.graph
            values_text = " ".join(f"{n}={graph.show(v[at].item())}" for n, v in decided.items())
            offered = model.transitions.actions_in(acting[at : at + 1], step).action
            choices = model.actions.take(offered)
            shown = choices if len(choices) <= 6 else [*choices[:2], "...", choices[-1]]
            cause = f"the rule chooses {values_text} {formulas.place(at)}, which is not allowed"
            raise InputError(cause, f"keep it to that state's actions: {', '.join(shown)}")
        if counts.max() > 1:
            undecided = " or ".join([name for name in domains if name not in decided][:10])
            raise InputError(f"no rule decides {undecided}", "give a rule for each decision")
        chosen[acting] = actions
        return chosen

    def _stated(
        self, states: Integers, step: int, wanted: Mapping[str, Floats]
    ) -> tuple[Integers, Integers]:
        """Given each decision's position: each state's action, and how many allowed ones fit."""
        code = sum((at * self.actions.strides[name] for name, at in wanted.items()), 0.0 * states)
        actions = self.actions.index_of(np.nan_to_num(code).astype(np.int64))
        actions = np.where(np.isnan(code), -1, actions)
        return actions, self.model.transitions.allows(states, actions, step).astype(np.int64)

    def _completed(
        self, states: Integers, step: int, wanted: Mapping[str, Floats]
    ) -> tuple[Integers, Integers]:
        """Likewise, where some decisions are left to what is allowed."""
        actions, counts = np.zeros((2, len(states)), np.int64)
        for some, lists in listed_in_chunks(self.model.transitions, states, step):
            positions, fits = self.actions.positions(lists.action), np.ones(len(lists.action), bool)
            for name, position in wanted.items():
                fits &= positions[name] == lists.by_pair(position[some])
            fitting = lists.keep(fits)
            actions[some], counts[some] = fitting.firsts(), np.diff(fitting.first_pair)
        return actions, counts

    def _on_grid(self, name: str, domain: Domain, values: Floats) -> Floats:
        """A decision cannot be split, so one between a grid's points takes the nearest."""
        if not isinstance(domain, Points):
            return values
        points = domain.keys.sorted
        between: Mask = (
            (domain.keys.find(values) < 0) & (values > points[0]) & (values < points[-1])
        )
        if between.any() and name not in self._rounded:
            self._rounded.add(name)
            _log.info("the rule for %s falls between its grid's points: the nearest is taken", name)
        return np.where(between, points.take(domain.keys.nearest(values)), values)


def _by_decision(
    rules: Sequence[str], decisions: Collection[str], formulas: StateFormulas
) -> list[Member]:
    from mdpsolve.spec.rules.families import Covered, covered_by, narrowest

    keys, declared = list[Covered](), families_among(decisions) | formulas.declared
    for rule in rules:
        if not (found := _RULE.fullmatch(rule)):
            example = f"{next(iter(decisions), 'decision')} = formula"
            raise Origin(rule).error("this is not a rule", f"write '{example}'")
        if any(found[1] == each.key.text for each in keys):
            raise Origin(rule).error(f"'{found[1]}' has two rules", "keep one")
        key, value = Origin(found[1]), Node(found[2].strip(), None)
        keys.append(covered_by(key, value, decisions, "decision", declared, formulas.listed, {}))
    return list(narrowest(keys))
