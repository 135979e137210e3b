"""A rule spec's states, and the actions allowed in each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers, Mask, ranges, sorted_distinct
from mdpsolve.spec.memory import ensure_fits
from mdpsolve.spec.rules.declared import LARGEST_WHOLE, Bounds, Options, Stated
from mdpsolve.spec.rules.domains import WHOLE_TOLERANCE, Combinations, Domain, Points, Range
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Term, Values
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import Names

BLOCK = 1 << 15
MAX_COMBINATIONS = 2**31 - 2


class Pairs(NamedTuple):
    """Each pair's state and action, and the values that formulas see."""

    state: Integers
    action: Integers
    known: dict[Ref, Floats]

    def changed(self, change: Callable[..., np.ndarray]) -> Pairs:
        known = {ref: change(values) for ref, values in self.known.items()}
        return Pairs(change(self.state), change(self.action), known)


def known_values(graph: FormulaGraph, names: Combinations, indices: Integers) -> dict[Ref, Floats]:
    return {graph.given(name): values for name, values in names.values(indices).items()}


def finite_values(
    graph: FormulaGraph,
    term: Term,
    known: Values,
    count: int,
    place: Callable[[int], str],
    barring: float = np.nan,
) -> Floats:
    """A formula without draws, for each of `count` cases. `place` describes a case."""
    values = np.broadcast_to(graph.compute([term.ref], known)[0], count)
    if not (valid := graph.valid(term, values, barring)).all():
        at = int(valid.argmin())
        raise graph.explain(term, {ref: each[at] for ref, each in known.items()}, place(at))
    return values


def by_state(
    graph: FormulaGraph, term: Term, states: Combinations, which: Integers, barring: float = np.nan
) -> Floats:
    """A formula of the variables, in these states."""
    result = np.empty(len(which))
    for first in range(0, len(which), BLOCK):
        some = which[first : first + BLOCK]
        known, place = known_values(graph, states, some), partial(in_state, states, some)
        result[first : first + BLOCK] = finite_values(graph, term, known, len(some), place, barring)
    return result


def in_state(states: Names, which: Integers, at: int) -> str:
    return f"in state {states[int(which[at])]}"


def list_states(
    graph: FormulaGraph,
    domains: Mapping[str, Domain],
    where: Term | None,
    file: str,
    line: int | None,
) -> Combinations:
    states = Combinations(domains)
    count = states.all_count
    if where is None:
        ensure_fits(min(count, 1e300), 0, 0, file, line)
        return states
    if count > MAX_COMBINATIONS:
        cause = f"the variables have {min(count, 1e300):.3g} combinations for 'where' to test"
        raise InputError(cause, f"keep them under {MAX_COMBINATIONS:,}", file, line)
    kept, total = [], 0
    for first in range(0, count, BLOCK):
        some = np.arange(first, min(first + BLOCK, count))
        kept.append(some[by_state(graph, where, states, some) != 0])
        total += len(kept[-1])
        if first % (256 * BLOCK) == 0:
            ensure_fits(total, 0, 0, file, line)
    if not total:
        raise where.origin.error("no state meets this condition", "loosen it")
    return Combinations(domains, np.concatenate(kept))


class Choices:
    """`actions` has every combination of the values that each decision takes in some state."""

    def __init__(
        self,
        graph: FormulaGraph,
        states: Combinations,
        acting: Mask,
        stated: Mapping[str, Stated],
        conditions: list[Term],
        file: str,
        line: int | None,
    ) -> None:
        self.graph, self.states, self.stated, self.conditions = graph, states, stated, conditions
        self.file, self.line = file, line
        self.actions = Combinations({})
        for name, domain in stated.items():
            widest = domain if isinstance(domain, Domain) else self._widest(domain, acting)
            self.actions = Combinations(self.actions.domains | {name: widest})
            if (count := self.actions.all_count) > MAX_COMBINATIONS:
                cause = f"the model is too large: the decisions have {count:,} combinations"
                raise InputError(cause, f"keep them under {MAX_COMBINATIONS:,}", file, line)

    def _contexts(self, terms: list[Term], acting: Mask) -> Iterator[Pairs]:
        """All that these formulas can see: the states and, if they use any, earlier decisions."""
        givens = {self.graph[ref].data for term in terms for ref in self.graph[term.ref].givens}
        decided = not givens.isdisjoint(self.actions.domains)
        size = max(1, BLOCK // (len(terms) * (len(self.actions) if decided else 1)))
        for first in range(0, len(acting), size):
            some = first + np.flatnonzero(acting[first : first + size])
            yield self.candidates(some) if decided else self._undecided(some)

    def _widest(self, domain: Bounds | Options, acting: Mask) -> Domain:
        if isinstance(domain, Options):
            contexts = self._contexts(domain, acting)
            found = [sorted_distinct(self._options(domain, pairs)) for pairs in contexts]
            points = sorted_distinct(np.concatenate(found))
            apart = np.diff(points, prepend=-np.inf) > 1e-12 * abs(points).max(initial=0)
            return Points(points[apart]) if len(points) else Range(0, 0)
        least, most = np.inf, -np.inf
        for pairs in self._contexts(list(domain), acting):
            low, high = self._bounds(domain, pairs)
            least = min(least, low[low <= high].min(initial=np.inf))
            most = max(most, high[low <= high].max(initial=-np.inf))
        if least <= most and max(-least, most) > LARGEST_WHOLE:
            raise domain.high.origin.error("the range is too large", "keep its ends within 4e15")
        return Range(int(least), int(most)) if least <= most else Range(0, 0)

    def _values(self, term: Term, pairs: Pairs, decided: bool = False) -> Floats:
        def place(at: int) -> str:
            action = f", action {self.actions[int(pairs.action[at])]}" if decided else ""
            return in_state(self.states, pairs.state, at) + action

        return finite_values(self.graph, term, pairs.known, len(pairs.state), place)

    def _bounds(self, bounds: Bounds, pairs: Pairs) -> tuple[Floats, Floats]:
        low, high = (self._values(term, pairs) for term in bounds)
        return np.ceil(low - WHOLE_TOLERANCE), np.floor(high + WHOLE_TOLERANCE)

    def _options(self, options: Options, pairs: Pairs) -> Floats:
        return np.stack([self._values(term, pairs) for term in options], axis=1)

    def _undecided(self, states: Integers) -> Pairs:
        known = known_values(self.graph, self.states, states)
        return Pairs(states, np.zeros(len(states), np.int64), known)

    def candidates(self, states: Integers) -> Pairs:
        """Each combination of decisions in these states, allowed or not."""
        pairs = self._undecided(states)
        for name, domain in self.actions.domains.items():
            counts, position = self._positions(self.stated[name], domain, pairs)
            pairs = pairs.changed(partial(np.repeat, repeats=counts))
            known = pairs.known | {self.graph.given(name): domain.values(position)}
            pairs = Pairs(pairs.state, pairs.action * domain.size + position, known)
        return pairs

    def _positions(self, stated: Stated, domain: Domain, pairs: Pairs) -> tuple[Integers, Integers]:
        """How many values a decision has after each pair, and their positions in its domain."""
        count = len(pairs.state)
        if isinstance(stated, Options) and isinstance(domain, Points):
            nearest = np.sort(domain.keys.nearest(self._options(stated, pairs)), axis=1)
            new = np.diff(nearest, axis=1, prepend=-1) > 0
            return np.count_nonzero(new, axis=1), nearest[new]
        firsts, counts = np.zeros(count, np.int64), np.full(count, domain.size)
        if isinstance(stated, Bounds) and isinstance(domain, Range):
            low, high = self._bounds(stated, pairs)
            counts = np.where(low <= high, high - low + 1, 0).astype(np.int64)
            firsts = np.where(low <= high, low - domain.low, 0).astype(np.int64)
        total = int(counts.sum())
        # Listing a pair takes several times the room of storing it.
        ensure_fits(len(self.states), 4 * total, total, self.file, self.line)
        return counts, ranges(firsts, counts)

    def allowed(self, pairs: Pairs) -> Pairs:
        for condition in self.conditions:
            kept = self._values(condition, pairs, bool(self.stated)) != 0
            pairs = pairs if kept.all() else pairs.changed(partial(np.compress, kept))
        return pairs
