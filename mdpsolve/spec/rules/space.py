"""A rule spec's states, and the actions allowed in each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers, Mask, ranges, sorted_distinct
from mdpsolve.spec.memory import ensure_fits
from mdpsolve.spec.rules.declared import LARGEST_WHOLE, Bounds, Options, Stated
from mdpsolve.spec.rules.domains import WHOLE_TOLERANCE, Combinations, Domain, Points, Range
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Term, Values
from mdpsolve.support.errors import InputError, TooLarge
from mdpsolve.support.names import Names, first_few

BLOCK = 1 << 15
MAX_COMBINATIONS = 2**31 - 2


class Moment(NamedTuple):
    """The time's value, as an array of no dimensions, and the words that open a message's place."""

    known: Values
    when: str


ALWAYS = Moment({}, "")
# The steps at which some formulas may differ, each with the states that act then.
Occasions = Callable[[list[Term]], Iterable[tuple[Moment, Mask]]]


class Pairs(NamedTuple):
    """Each pair's state and action, and the values that formulas see. All share a time."""

    state: Integers
    action: Integers
    known: dict[Ref, Floats]
    when: str = ""

    def changed(self, change: Callable[..., np.ndarray]) -> Pairs:
        known = {ref: change(each) if each.ndim else each for ref, each in self.known.items()}
        return Pairs(change(self.state), change(self.action), known, self.when)

    def at(self, moment: Moment) -> Pairs:
        return self._replace(known={**self.known, **moment.known}, when=moment.when)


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
        case = {ref: each[at] if each.ndim else each for ref, each in known.items()}
        raise graph.explain(term, case, place(at))
    return values


def by_state(
    graph: FormulaGraph,
    term: Term,
    states: Combinations,
    which: Integers,
    barring: float = np.nan,
    moment: Moment = ALWAYS,
) -> Floats:
    """A formula of the variables, in these states."""
    result = np.empty(len(which))
    for first in range(0, len(which), BLOCK):
        some = which[first : first + BLOCK]
        known = {**known_values(graph, states, some), **moment.known}
        place = partial(in_state, states, some, when=moment.when)
        result[first : first + BLOCK] = finite_values(graph, term, known, len(some), place, barring)
    return result


def in_state(states: Names, which: Integers, at: int, when: str = "") -> str:
    return f"{when}in state {states[int(which[at])]}"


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
        try:
            ensure_fits(min(count, 1e300), 0, 0, file, line)
        except TooLarge as error:
            parts = [f"{name} ({domain.size:,})" for name, domain in domains.items()]
            cause = f"{error.faults[0].cause}. They are every combination of "
            fix = "use fewer or smaller variables"
            raise TooLarge(cause + first_few(parts, len(parts), 12), fix, file, line) from None
        return states
    if count > MAX_COMBINATIONS:
        cause = f"the variables have {min(count, 1e300):.3g} combinations for 'where' to test"
        raise InputError(cause, f"keep them under {MAX_COMBINATIONS:,}", file, line)
    # The last variables' combinations are listed once, and the others' broadcast against them.
    width = max(stride for stride in states.strides.values() if stride <= BLOCK)
    inner = known_values(graph, states, np.arange(width))
    inner = {ref: each for ref, each in inner.items() if states.strides[graph[ref].data] < width}
    kept, total, size = [], 0, 4 * BLOCK // width * width
    for first in range(0, count, size):
        starts = np.arange(first, min(first + size, count), width)
        known = {ref: each[:, None] for ref, each in known_values(graph, states, starts).items()}
        (values,) = graph.compute([where.ref], known | inner)
        if not np.isfinite(values).all():
            by_state(graph, where, states, np.arange(first, min(first + size, count)))
        kept.append(first + np.flatnonzero(np.broadcast_to(values != 0, (len(starts), width))))
        total += len(kept[-1])
        if not first % (64 * size):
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
        occasions: Occasions,
        stated: Mapping[str, Stated],
        conditions: list[Term],
        file: str,
        line: int | None,
    ) -> None:
        self.graph, self.states, self.stated, self.conditions = graph, states, stated, conditions
        self.file, self.line, self._occasions = file, line, occasions
        self.actions = Combinations({})
        # The most values that each decision has in any one state.
        self.most_values: dict[str, int] = {}
        for name, domain in stated.items():
            widest, most = (
                (domain, domain.size) if isinstance(domain, Domain) else self._widest(domain)
            )
            self.most_values[name] = most
            self.actions = Combinations(self.actions.domains | {name: widest})
            if (count := self.actions.all_count) > MAX_COMBINATIONS:
                cause = f"the model is too large: the decisions have {count:,} combinations or more"
                raise InputError(cause, f"keep them under {MAX_COMBINATIONS:,}", file, line)

    def contexts(self, terms: list[Term]) -> Iterator[Pairs]:
        """All that these formulas can see: the states and, if they use any, earlier decisions."""
        givens = {self.graph[ref].data for term in terms for ref in self.graph[term.ref].givens}
        decided = not givens.isdisjoint(self.actions.domains)
        size = max(1, BLOCK // (len(terms) * (len(self.actions) if decided else 1)))
        earlier = [self.stated[name] for name in self.actions.domains if decided]
        used = [term for each in earlier if not isinstance(each, Domain) for term in each]
        seen = givens | {
            self.graph[ref].data for term in used for ref in self.graph[term.ref].givens
        }
        for moment, acting in self._occasions(terms + used):
            states = self.states.examples(acting, seen)
            for first in range(0, len(states), size):
                yield (self.candidates if decided else self._undecided)(
                    states[first : first + size], moment
                )

    def _widest(self, domain: Bounds | Options) -> tuple[Domain, int]:
        if isinstance(domain, Options):
            contexts = self.contexts(domain)
            found = [sorted_distinct(self._options(domain, pairs)) for pairs in contexts]
            points = sorted_distinct(np.concatenate(found))
            apart = np.diff(points, prepend=-np.inf) > 1e-12 * abs(points).max(initial=0)
            return Points(points[apart]) if len(points) else Range(0, 0), len(domain)
        least, most, span = np.inf, -np.inf, 0.0
        for pairs in self.contexts(list(domain)):
            low, high = self._bounds(domain, pairs)
            least = min(least, low[low <= high].min(initial=np.inf))
            most = max(most, high[low <= high].max(initial=-np.inf))
            span = max(span, (high - low).max(initial=0))
        if least <= most and max(-least, most) > LARGEST_WHOLE:
            raise domain.high.origin.error("the range is too large", "keep its ends within 4e15")
        return Range(int(least), int(most)) if least <= most else Range(0, 0), int(span) + 1

    def _values(self, term: Term, pairs: Pairs, decided: bool = False) -> Floats:
        def place(at: int) -> str:
            action = f", action {self.actions[int(pairs.action[at])]}" if decided else ""
            return in_state(self.states, pairs.state, at, pairs.when) + action

        return finite_values(self.graph, term, pairs.known, len(pairs.state), place)

    def _bounds(self, bounds: Bounds, pairs: Pairs) -> tuple[Floats, Floats]:
        low, high = (self._values(term, pairs) for term in bounds)
        return np.ceil(low - WHOLE_TOLERANCE), np.floor(high + WHOLE_TOLERANCE)

    def _options(self, options: Options, pairs: Pairs) -> Floats:
        return np.stack([self._values(term, pairs) for term in options], axis=1)

    def _undecided(self, states: Integers, moment: Moment) -> Pairs:
        known = known_values(self.graph, self.states, states)
        return Pairs(states, np.zeros(len(states), np.int64), known).at(moment)

    def candidates(self, states: Integers, moment: Moment = ALWAYS) -> Pairs:
        """Each combination of decisions in these states, allowed or not."""
        pairs = self._undecided(states, moment)
        for name, domain in self.actions.domains.items():
            counts, position = self._positions(self.stated[name], domain, pairs)
            pairs = pairs.changed(partial(np.repeat, repeats=counts))
            pairs = self._deciding(pairs, name, position)
        return pairs

    def _deciding(self, pairs: Pairs, name: str, position: Integers) -> Pairs:
        domain = self.actions.domains[name]
        known = pairs.known | {self.graph.given(name): domain.values(position)}
        return pairs._replace(action=pairs.action * domain.size + position, known=known)

    def taking(self, states: Integers, actions: Integers, moment: Moment) -> Pairs:
        """The pairs of these states and actions, which are taken to be allowed."""
        pairs = self._undecided(states, moment)
        known = pairs.known | known_values(self.graph, self.actions, actions)
        return pairs._replace(action=actions, known=known)

    def permitted(self, states: Integers, actions: Integers, moment: Moment) -> Integers:
        """The positions at which a state's action is among its `allowed` candidates."""
        pairs, left = self._undecided(states, moment), np.arange(len(states))
        for name, position in self.actions.positions(actions).items():
            fits = self._holds(self.stated[name], self.actions.domains[name], pairs, position[left])
            left, pairs = left[fits], pairs.changed(partial(np.compress, fits))
            pairs = self._deciding(pairs, name, position[left])
        for condition in self.conditions:
            fits = self._values(condition, pairs, bool(self.stated)) != 0
            left, pairs = left[fits], pairs.changed(partial(np.compress, fits))
        return left

    def _holds(self, stated: Stated, domain: Domain, pairs: Pairs, position: Integers) -> Mask:
        """Whether each position is among those of `_positions`."""
        if isinstance(stated, Options) and isinstance(domain, Points):
            nearest = domain.keys.nearest(self._options(stated, pairs))
            return np.asarray((nearest == position[:, None]).any(axis=1))
        if isinstance(stated, Bounds):
            (low, high), value = self._bounds(stated, pairs), domain.values(position)
            return (low <= value) & (value <= high)
        return np.ones(len(position), bool)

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
