"""Users' formulas over a model that is already built."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.model import Model
from mdpsolve.model.process import Means
from mdpsolve.model.timing import TimedDraws
from mdpsolve.numerics.arrays import Floats, Indices, Integers
from mdpsolve.spec import exact
from mdpsolve.spec.formula import Origin, parse
from mdpsolve.spec.params import from_plain, names_in
from mdpsolve.spec.rules.clock import Clock
from mdpsolve.spec.rules.compiler import Compiler
from mdpsolve.spec.rules.domains import Combinations
from mdpsolve.spec.rules.dynamics import Dynamics
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Term
from mdpsolve.spec.rules.mean import Mean
from mdpsolve.spec.rules.members import Member, families_among
from mdpsolve.spec.rules.space import ALWAYS, BLOCK, Pairs, finite_values, in_state, known_values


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
        return compiled_term(formula, self.dynamics.graph, self.declared, self.listed)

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


def compiled_term(
    formula: str, graph: FormulaGraph, declared: Mapping[str, Any], listed: Collection[str]
) -> Term:
    """A user's formula for a number, which may use all that the spec's reward may."""
    compiler = Compiler(parse(Origin(formula)), graph, declared, listed)
    return compiler.term(compiler.result(), True)


class StateFormulas:
    """Formulas over some states' columns and labels, the params and a rule spec's `let`.

    A state's own name, such as r0c3, is true in that state.
    """

    def __init__(self, model: Model) -> None:
        from mdpsolve.spec.rules.implicit import ImplicitRules

        self.model, self.graph = model, FormulaGraph()
        self.declared = {name: from_plain(value) for name, value in model.params.items()}
        self.listed = dict.fromkeys(names_in(list(self.declared.values())))
        self._clock: Clock | None = None
        self._columns: dict[Ref, Floats] = {}
        self._terms: dict[tuple[str, str], Term] = {}
        self._which: Integers = np.zeros(0, int)
        self.known: dict[Ref, Floats] = {}
        columns: dict[str, NDArray[Any]] = dict(model.labels)
        if isinstance(model.rules, CompiledRules) and isinstance(model.states, Combinations):
            self._take_up(model.rules.dynamics.graph, model.rules.declared, model.rules.listed)
        elif isinstance(model.implicit, ImplicitRules):
            form = model.implicit.form
            self._take_up(form.graph, form.scope.compiled, form.source.listed)
            self._clock = form.clock
        else:
            columns |= model.states.columns
            self.declared |= families_among(model.states.columns)
        for name, column in columns.items():
            self._give(name, column)

    def _take_up(
        self, graph: FormulaGraph, declared: Mapping[str, Any], listed: Collection[str]
    ) -> None:
        self.graph, self._clock = graph, Clock(graph)
        self.declared |= declared
        self.listed |= dict.fromkeys(listed)

    def look_at(self, which: Integers, step: int) -> None:
        """From now on, formulas are of these states at this step."""
        states, moment = self.model.states, self._clock.at(step) if self._clock else ALWAYS
        self._which, self.place = which, partial(in_state, states, which, when=moment.when)
        self.known = {ref: column[which] for ref, column in self._columns.items()}
        if self._clock and isinstance(states, Combinations):
            self.known |= {**known_values(self.graph, states, which), **moment.known}

    def _give(self, name: str, column: NDArray[Any]) -> None:
        graph, kinds = self.graph, None
        if column.dtype.kind in "UO":
            texts, positions = np.unique(column, return_inverse=True)
            items = [exact.atom(str(text)) for text in texts]
            self.listed |= dict.fromkeys(names_in(items))
            kinds, column = graph.kinds_of(items), np.array([*map(graph.encode, items)])[positions]
        ref = self.declared[name] = graph.given(name, kinds)
        self._columns[ref] = column.astype(float)
        self.known[ref] = self._columns[ref][self._which]

    def _compiled(self, text: str, rule: Member | None) -> Term:
        member = rule.name if rule and "[" in rule.name else ""
        formula, indices = parse(Origin(text, member=member)), dict(rule.indices) if rule else {}
        for name in formula.names:
            free = not any(name in each for each in (self.declared, self.listed, indices))
            if free and (state := self.model.states.find(name)) is not None:
                self._give(name, np.arange(len(self.model.states)) == state)
        compiler = Compiler(formula, self.graph, self.declared | indices, self.listed)
        return compiler.term(compiler.result(), rule is None)

    def __call__(self, text: str, rule: Member | None = None) -> Floats:
        """A number in each state or, as the `rule` for a decision, perhaps a name."""
        if (key := (text, rule.name if rule else "")) not in self._terms:
            self._terms[key] = self._compiled(text, rule)
        step = self.graph[(term := self._terms[key]).ref]
        if step.draws or step.givens - self.known.keys():
            fix = "use only what a state fixes: its variables, and params"
            raise term.origin.error("this depends on a decision or a draw", fix)
        return finite_values(self.graph, term, self.known, len(self._which), self.place)


def over_states(model: Model, formula: str, step: int = 0) -> Floats:
    """A formula's value in each state. True is 1."""
    if formula in model.labels:
        return model.labels[formula].astype(float)
    formulas = StateFormulas(model)
    formulas.look_at(np.arange(len(model.states)), step)
    return formulas(formula).copy()
