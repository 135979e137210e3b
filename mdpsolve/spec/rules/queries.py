"""Users' formulas over a model that is already built."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.model import Model
from mdpsolve.model.process import Means, TimedDraws
from mdpsolve.numerics.arrays import Floats, Indices, Integers, Mask
from mdpsolve.spec import exact
from mdpsolve.spec.formula import Origin, parse
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.params import from_plain, names_in
from mdpsolve.spec.rules.compiler import Compiler
from mdpsolve.spec.rules.domains import Combinations, Domain, Listed, Points
from mdpsolve.spec.rules.dynamics import Dynamics
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Term
from mdpsolve.spec.rules.mean import Mean
from mdpsolve.spec.rules.members import Member, families_among
from mdpsolve.spec.rules.space import BLOCK, Pairs, finite_values, in_state, known_values
from mdpsolve.support.errors import InputError

_RULE = re.compile(r"\s*(\w+(?:\[[^=]*\])?)\s*=(?!=)(.*)", re.DOTALL)
_log = logging.getLogger("mdpsolve")


@dataclass(frozen=True, eq=False)
class CompiledRules:
    """The `Rules` of a model."""

    dynamics: Dynamics
    actions: Combinations
    first_pair: Indices
    pair_action: Integers
    declared: Mapping[str, Any]
    listed: Collection[str]
    sign: int
    # The pairs of dead ends, which stay put whatever the rules say.
    stuck: Integers

    def _pairs(self, pairs: Integers) -> Pairs:
        graph = self.dynamics.graph
        state = np.searchsorted(self.first_pair, pairs.astype(np.uint32), "right") - 1
        action = self.pair_action.take(pairs)
        known = known_values(graph, self.dynamics.states, state)
        return Pairs(state, action, known | known_values(graph, self.actions, action))

    def draw(self, pairs: Integers, generator: np.random.Generator) -> tuple[Integers, Floats]:
        successor, reward = np.empty(len(pairs), np.int64), np.empty(len(pairs))
        moving = np.arange(len(pairs))
        if len(self.stuck):
            stuck = np.isin(pairs, self.stuck)
            successor[stuck], reward[stuck] = self._pairs(pairs[stuck]).state, -self.sign * np.inf
            moving = moving[~stuck]
        for first in range(0, len(moving), BLOCK):
            some = moving[first : first + BLOCK]
            known = self._pairs(pairs[some]).known
            successor[some], reward[some] = self.dynamics.sample(known, len(some), generator)
        return successor, self.sign * reward + 0.0

    def draw_timed(self, pairs: Integers, generator: np.random.Generator) -> TimedDraws:
        return TimedDraws(*self.draw(pairs, generator), np.ones(len(pairs)), np.zeros(len(pairs)))

    def mean(self, formula: str) -> Means:
        return self._means(self._term(formula))

    def _term(self, formula: str) -> Term:
        compiler = Compiler(parse(Origin(formula)), self.dynamics.graph, self.declared, self.listed)
        return compiler.term(compiler.result(), True)

    def _means(self, term: Term) -> Means:
        graph, count = self.dynamics.graph, len(self.pair_action)
        mean, rounding = Mean(graph, term.ref), 0.0
        value, noise = np.empty(count), np.zeros(count)
        for first in range(0, count, BLOCK):
            pairs = self._pairs(np.arange(first, min(first + BLOCK, count)))
            block = self.dynamics.means(mean, term, pairs, self.actions)
            value[first : first + BLOCK], rounding = block.value, max(rounding, block.rounding)
            if len(block.noise):
                noise[first : first + BLOCK] = block.noise
        return Means(value, rounding, noise)


class _StateFormulas:
    """Formulas over some states' columns and labels, the params and a rule spec's `let`.

    A state's own name, such as r0c3, is true in that state.
    """

    def __init__(self, model: Model, which: Integers) -> None:
        self.model, self.which = model, which
        self.place = partial(in_state, model.states, which)
        self.declared = {name: from_plain(value) for name, value in model.params.items()}
        self.listed = dict.fromkeys(names_in(list(self.declared.values())))
        self.known: dict[Ref, Floats] = {}
        columns: dict[str, NDArray[Any]] = dict(model.labels)
        if isinstance(model.rules, CompiledRules) and isinstance(model.states, Combinations):
            self.graph = model.rules.dynamics.graph
            self.declared |= model.rules.declared
            self.listed |= dict.fromkeys(model.rules.listed)
            self.known = known_values(self.graph, model.states, which)
        else:
            self.graph = FormulaGraph()
            columns |= model.states.columns
            self.declared |= families_among(model.states.columns)
        for name, column in columns.items():
            self._give(name, column[which])

    def _give(self, name: str, column: NDArray[Any]) -> None:
        graph, kinds = self.graph, None
        if column.dtype.kind in "UO":
            texts, positions = np.unique(column, return_inverse=True)
            items = [exact.atom(str(text)) for text in texts]
            self.listed |= dict.fromkeys(names_in(items))
            kinds, column = graph.kinds_of(items), np.array([*map(graph.encode, items)])[positions]
        ref = self.declared[name] = graph.given(name, kinds)
        self.known[ref] = column.astype(float)

    def __call__(self, text: str, rule: Member | None = None) -> Floats:
        """A number in each state or, as the `rule` for a decision, perhaps a name."""
        member = rule.name if rule and "[" in rule.name else ""
        graph, formula = self.graph, parse(Origin(text, member=member))
        indices = dict(rule.indices) if rule else {}
        for name in formula.names:
            free = not any(name in each for each in (self.declared, self.listed, indices))
            if free and (state := self.model.states.find(name)) is not None:
                self._give(name, self.which == state)
        compiler = Compiler(formula, graph, self.declared | indices, self.listed)
        term = compiler.term(compiler.result(), rule is None)
        step = graph[term.ref]
        if step.draws or step.givens - self.known.keys():
            fix = "use only what a state fixes: its variables, and params"
            raise term.origin.error("this depends on a decision or a draw", fix)
        return finite_values(graph, term, self.known, len(self.which), self.place)


def over_states(model: Model, formula: str) -> Floats:
    """A formula's value in each state. True is 1."""
    if formula in model.labels:
        return model.labels[formula].astype(float)
    return _StateFormulas(model, np.arange(len(model.states)))(formula).copy()


def pairs_by_rule(model: Model, rules: Sequence[str]) -> Integers:
    """The pair that rules such as 'order = 12 - stock' choose in each state; -1 if terminal.

    Where actions are plain names, the one decision is `action`. A rule may use those before it.
    """
    acting = np.flatnonzero(~model.rows.terminal())
    formulas, actions = _StateFormulas(model, acting), model.actions
    if not isinstance(actions, Combinations):
        actions = Combinations({"action": Listed({name: exact.atom(name) for name in actions})})
        formulas.listed |= dict.fromkeys(model.actions)
    pair_state, positions = model.rows.pair_state(), actions.positions(np.arange(len(actions)))
    fits = np.ones(model.rows.pair_count, bool)
    decided: dict[str, Floats] = {}
    for rule in _by_decision(rules, actions.domains, formulas):
        name, text = rule.name, str(rule.node.value)
        domain, wanted = actions.domains[name], np.full(len(model.states), np.nan)
        values = decided[name] = _on_grid(name, domain, formulas(text, rule))
        formulas.known[formulas.graph.given(name)] = values
        with np.errstate(all="ignore"):
            wanted[acting] = domain.place(values).position
        fits &= positions[name][model.pair_action] == wanted[pair_state]
    counts = np.bincount(pair_state[fits], minlength=len(model.states))[acting]
    if not counts.all():
        at, graph = int(counts.argmin()), formulas.graph
        chosen = " ".join(f"{n}={graph.show(v[at].item())}" for n, v in decided.items())
        choices = model.actions.take(model.pair_action[model.rows.pairs_of(acting[at])])
        shown = choices if len(choices) <= 6 else [*choices[:2], "...", choices[-1]]
        cause = f"the rule chooses {chosen} {formulas.place(at)}, which is not allowed"
        raise InputError(cause, f"keep it to that state's actions: {', '.join(shown)}")
    if counts.max() > 1:
        undecided = " or ".join([name for name in actions.domains if name not in decided][:10])
        raise InputError(f"no rule decides {undecided}", "give a rule for each decision")
    pairs = np.full(len(model.states), -1)
    pairs[acting] = np.flatnonzero(fits)
    return pairs


def _by_decision(
    rules: Sequence[str], decisions: Collection[str], formulas: _StateFormulas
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


def _on_grid(name: str, domain: Domain, values: Floats) -> Floats:
    """A decision cannot be split, so one between a grid's points takes the nearest."""
    if not isinstance(domain, Points):
        return values
    points = domain.keys.sorted
    between: Mask = (domain.keys.find(values) < 0) & (values > points[0]) & (values < points[-1])
    if between.any():
        _log.info("the rule for %s falls between its grid's points: the nearest is taken", name)
    return np.where(between, points.take(domain.keys.nearest(values)), values)
