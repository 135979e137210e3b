"""A rule spec's `time`, and which states are terminal when."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mdpsolve.model.criteria import MAX_STEPS
from mdpsolve.numerics.arrays import Floats, Mask
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.ruled_out import fatal_states
from mdpsolve.spec.rules.declared import Stated
from mdpsolve.spec.rules.domains import Combinations, Domain
from mdpsolve.spec.rules.graph import FormulaGraph, Term
from mdpsolve.spec.rules.scope import NAME_THE_TIME, Scope
from mdpsolve.spec.rules.space import ALWAYS, Moment, by_state


class Clock(NamedTuple):
    """Without a `domain` there is no time, and every step is like the first."""

    graph: FormulaGraph
    name: str = ""
    domain: Domain | None = None

    @property
    def steps(self) -> int:
        return self.domain.size if self.domain else 1

    def at(self, step: int) -> Moment:
        if not self.domain:
            return ALWAYS
        position = np.array([step])
        known = {self.graph.given(self.name): self.domain.values(position).reshape(())}
        return Moment(known, f"at {self.name}={self.domain.labels(position)[0]}, ")

    def moves(self, terms: Iterable[Term | None]) -> bool:
        """Whether any of these formulas uses the time."""
        if not self.domain:
            return False
        ref = self.graph.given(self.name)
        return any(term and ref in self.graph[term.ref].givens for term in terms)


def read_clock(scope: Scope, domains: Mapping[str, Stated], node: Node | None) -> Clock:
    if node is None:
        return Clock(scope.graph)
    names, error = list(scope.sections["time"]), scope.source.error
    if len(names) != 1 or "[" in names[0]:
        raise error("'time' takes one name", NAME_THE_TIME, node.key_line)
    domain = domains[names[0]]
    assert isinstance(domain, Domain)
    if domain.size > MAX_STEPS:
        raise error(f"'time' has {domain.size:,} steps", f"keep it to {MAX_STEPS:,}", node.key_line)
    return Clock(scope.graph, names[0], domain)


class TerminalStates(NamedTuple):
    """As a form's `terminal`, `terminal_value` and `fatal`, at one step."""

    mask: Mask
    value: Floats
    fatal: Mask | None


class Terminals:
    def __init__(
        self,
        clock: Clock,
        states: Combinations,
        condition: Term | None,
        reward: Term | None,
        sign: int,
    ) -> None:
        self._clock, self._states, self._sign = clock, states, sign
        self._condition, self._reward = condition, reward
        self.vary = clock.moves([condition, reward])
        self._recent: dict[int, TerminalStates] = {}
        self.may_be_fatal = bool(reward and clock.graph[reward.ref].may_be_infinite)
        if not self.vary:
            self.may_be_fatal = self.at(0).fatal is not None
        if condition and not clock.moves([condition]) and self.at(0).mask.all():
            raise condition.origin.error("every state is terminal", "narrow the condition")

    def at(self, step: int) -> TerminalStates:
        """The horizon has no time of its own, and goes by the last step's."""
        step = min(step, self._clock.steps - 1) if self.vary else 0
        if (found := (recent := self._recent).get(step)) is None:
            found = self._found(self._clock.at(step) if self.vary else ALWAYS)
            # A step's rows need two. The dictionary is replaced whole, as threads share it.
            self._recent = {at: each for at, each in recent.items() if abs(at - step) == 1} | {
                step: found
            }
        return found

    def _found(self, moment: Moment) -> TerminalStates:
        graph, states, count = self._clock.graph, self._states, len(self._states)
        mask, value = np.zeros(count, bool), np.zeros(count)
        if self._condition:
            mask = by_state(graph, self._condition, states, np.arange(count), moment=moment) != 0
        if self._reward:
            ends, barring = np.flatnonzero(mask), -self._sign * np.inf
            stated = by_state(graph, self._reward, states, ends, barring, moment)
            value[ends] = self._sign * stated + 0.0
        return TerminalStates(mask, value, fatal_states(value))

    def fatal_around(self, step: int) -> tuple[Mask | None, Mask | None]:
        """The fatal states of a step and of the next: both, or neither."""
        if not self.may_be_fatal:
            return None, None
        return self.at(step).value == -np.inf, self.at(step + 1).value == -np.inf

    def occasions(self, terms: list[Term]) -> Iterator[tuple[Moment, Mask]]:
        """The steps at which these formulas may differ, each with the states that act then."""
        clock = self._clock
        for step in range(clock.steps if clock.moves([*terms, self._condition]) else 1):
            yield clock.at(step), ~self.at(step).mask
