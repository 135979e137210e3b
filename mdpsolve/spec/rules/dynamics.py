"""Where a rule spec's pairs lead, and what they pay."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mdpsolve.model.process import Means
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask, ranges
from mdpsolve.spec.rules.domains import Combinations
from mdpsolve.spec.rules.draws import MIN_CHANCE
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Term, Values
from mdpsolve.spec.rules.mean import Mean
from mdpsolve.spec.rules.space import Pairs
from mdpsolve.spec.rules.summation import Sheet, Summation, merged
from mdpsolve.support.errors import InputError


class Factor(NamedTuple):
    """The outcomes of some variables: `counts` of them from `starts`, for each pair.

    A `code` is those variables' share of the next state's code, or NaN outside their domains.
    """

    starts: Integers
    counts: Integers
    code: Floats
    probability: Floats
    error: float
    # Each outcome's value of the tags that are tied to these variables.
    tags: Mapping[str, Floats] = {}


class PairEntries(NamedTuple):
    """Each pair's number of entries; and the entries' successors, probabilities and tags."""

    counts: Integers
    successor: Integers
    probability: Floats
    tags: Mapping[str, Floats]


@dataclass(frozen=True, eq=False)
class Dynamics:
    graph: FormulaGraph
    states: Combinations
    # Each variable's next value.
    next: Mapping[str, Term]
    reward: Term
    # The values that messages show as drawn.
    drawn: Mapping[str, Ref]
    # Formulas with draws whose value each entry keeps, under names that no variable has.
    tags: Mapping[str, Term] = field(default_factory=dict)
    # The event that these are the rules of, for messages.
    event: str = ""

    @cached_property
    def groups(self) -> list[tuple[list[str], Summation]]:
        """Sets of variables that share no draw, and so move independently. Certain ones first."""
        groups: list[tuple[list[str], frozenset[Ref]]] = []
        terms = {**self.next, **self.tags}
        for name, term in terms.items():
            draws = self.graph[term.ref].draws
            tied = [group for group in groups if group[1] & draws or group[1] == draws]
            names = [each for group in tied for each in group[0]]
            groups = [group for group in groups if group not in tied]
            groups.append(([*names, name], draws.union(*(group[1] for group in tied))))
        groups.sort(key=lambda group: bool(group[1]))
        return [
            (names, Summation(self.graph, [terms[name].ref for name in names]))
            for names, _ in groups
        ]

    def factors(self, pairs: Pairs) -> list[Factor]:
        return [self._factor(names, summation, pairs) for names, summation in self.groups]

    def _factor(self, names: list[str], summation: Summation, pairs: Pairs) -> Factor:
        start, case = summation.cases(pairs.known, len(pairs.state))
        tagged = [name for name in names if name in self.tags]
        names = [name for name in names if name not in self.tags]
        parts, error = [], 0.0
        for sheet in summation.outcomes(start):
            code, probability = self._codes(names, sheet)
            error = max(error, sheet.error + (len(probability) + 4 * len(names)) * ROUNDOFF)
            columns = [code]
            for name in tagged:
                # Values that are split between two points repeat the sheet's outcomes.
                tag = np.broadcast_arrays(sheet.values[self.tags[name].ref], sheet.probability)[0]
                columns.append(np.tile(tag, (len(code) // len(tag), 1)))
            if len(probability) > 1 and summation.draws:
                columns, probability = merged(columns, len(columns), probability)
            shape = len(probability), sheet.cases
            columns = [np.broadcast_to(each, shape) for each in (probability, *columns)]
            possible = columns[0] > MIN_CHANCE
            kept = np.flatnonzero(possible.T)
            parts.append((possible.sum(axis=0), *(each.T.ravel().take(kept) for each in columns)))
        counts, probability, code, *tags = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumsum(counts) - counts
        if case is not None:
            starts, counts = starts.take(case), counts.take(case)
        return Factor(
            starts, counts, code, probability, error, dict(zip(tagged, tags, strict=True))
        )

    def _codes(self, names: list[str], sheet: Sheet) -> tuple[Floats, Floats]:
        """Codes and probabilities. A value split between two points doubles the outcomes."""
        code, probability = np.zeros((1, 1)), sheet.probability
        for name in names:
            domain, stride = self.states.domains[name], self.states.strides[name]
            with np.errstate(all="ignore"):
                position, other, share = domain.place(sheet.values[self.next[name].ref])
            if other is None or share is None:
                code = code + position * stride
                continue
            shape = np.broadcast_shapes(code.shape, probability.shape, share.shape)
            code, probability = (
                np.stack([np.broadcast_to(each, shape) for each in halves])
                for halves in [
                    (code + position * stride, code + other * stride),
                    (probability * (1 - share), probability * share),
                ]
            )
        code, probability = np.broadcast_arrays(code, probability)
        return code.reshape(-1, code.shape[-1]), probability.reshape(-1, code.shape[-1])

    def rows(self, pairs: Pairs, factors: list[Factor], actions: Combinations) -> PairEntries:
        code, probability, counts, tags = _product(factors)
        if (lost := np.isnan(code)).any():
            code = np.where(lost, 0, code)
        successor = self.states.index_of(code.astype(np.int64))
        if self.states.codes is not None:
            lost |= successor < 0
        if lost.any():
            pair = int(np.searchsorted(np.cumsum(counts), lost.argmax(), "right"))
            raise self._lost(pairs, pair, actions)
        if len(factors) > 1 and probability.min() <= MIN_CHANCE:
            kept = probability > MIN_CHANCE
            counts = np.add.reduceat(kept, np.cumsum(counts) - counts, dtype=np.int64)
            successor, probability = successor[kept], probability[kept]
            tags = {name: values[kept] for name, values in tags.items()}
        return PairEntries(counts, successor, probability, tags)

    def means(
        self, mean: Mean, term: Term, pairs: Pairs, actions: Combinations, barring: float = np.nan
    ) -> Means:
        """Finite means, but for `barring`, the infinity that rules a pair out."""
        valid = partial(self.graph.valid, term, barring=barring)

        def invalid(sheet: Sheet) -> Mask:
            return ~valid(sheet.values[term.ref]) & (sheet.probability > 0)

        means = mean(pairs.known, len(pairs.state))
        if (fine := valid(means.value)).all():
            return means
        witness = self.witness([term], pairs, int(fine.argmin()), actions, invalid)
        raise self.graph.explain(term, *witness)

    def witness(
        self,
        terms: list[Term],
        pairs: Pairs,
        pair: int,
        actions: Combinations,
        wrong: Callable[[Sheet], Mask],
    ) -> tuple[Values, str]:
        """One wrong outcome of a pair: its givens and draws, and those in words."""
        graph = self.graph
        known = pairs.changed(itemgetter(slice(pair, pair + 1))).known
        summation = Summation(graph, [term.ref for term in terms])
        sheet = next(summation.outcomes(summation.cases(known, 1)[0], traced=True))
        row = int(wrong(sheet).argmax())
        for draw in summation.draws:
            known[draw] = np.broadcast_to(sheet.values[draw], sheet.probability.shape)[row]
        shown = [
            f"{name}={graph.show(value)}"
            for name, ref in self.drawn.items()
            if graph[ref].draws <= known.keys()
            and not np.isnan(value := graph.compute([ref], known)[0].item())
        ]
        place = f"{pairs.when}in state {self.states[int(pairs.state[pair])]}"
        if actions.domains:
            place += f", action {actions[int(pairs.action[pair])]}"
        place += f", event {self.event}" * bool(self.event)
        return known, place + f", draw {' '.join(shown)}" * bool(shown)

    def _lost(self, pairs: Pairs, pair: int, actions: Combinations) -> InputError:
        """Why a pair leads to something that is no state."""
        graph, states, terms = self.graph, self.states, list(self.next.values())

        def stateless(sheet: Sheet) -> Mask:
            code, probability = self._codes(list(self.next), sheet)
            lost = np.isnan(code) | (states.index_of(np.nan_to_num(code).astype(np.int64)) < 0)
            return np.asarray(
                (lost & (probability > 0)).reshape(-1, len(sheet.probability)).any(axis=0)
            )

        known, place = self.witness(terms, pairs, pair, actions, stateless)
        values = graph.compute([term.ref for term in terms], known)
        shown = [graph.show(value.item()) for value in values]
        for (name, term), value, text in zip(self.next.items(), values, shown, strict=True):
            if not np.isfinite(value).all():
                return graph.explain(term, known, place)
            if np.isnan((domain := states.domains[name]).place(value.reshape(1)).position[0]):
                cause = f"the next {name} is {text}, outside {domain}, {place}"
                fix = "widen the domain, limit the value with clip or round, or rule the action out"
                return term.origin.error(cause, fix)
        state = " ".join(map("{}={}".format, self.next, shown))
        cause = f"the next state, {state}, lies at or beside one that 'where' rules out, {place}"
        moved = next((term for term in terms if term.origin.line), terms[0]).origin
        return InputError(cause, "loosen 'where', or rule the action out", moved.file, moved.line)

    def sampled(
        self, roots: list[Ref], known: Values, count: int, generator: np.random.Generator
    ) -> list[Floats]:
        """The roots' values, with each draw that is not `known` made once for each pair."""
        return self.graph.compute(
            roots, known, lambda step, inputs: step.data.sample(inputs, generator.random(count))
        )

    def sample(
        self, known: Values, count: int, generator: np.random.Generator
    ) -> tuple[Integers, Floats]:
        """A next state and a reward for each pair."""
        roots = [self.reward.ref, *(term.ref for term in self.next.values())]
        reward, *values = self.sampled(roots, known, count, generator)
        code = np.zeros(count)
        for name, value in zip(self.next, values, strict=True):
            position, other, share = self.states.domains[name].place(value)
            if other is not None and share is not None:
                position = np.where(generator.random(count) < share, other, position)
            code += position * self.states.strides[name]
        return self.states.index_of(code.astype(np.int64)), np.broadcast_to(reward, count)


def _product(factors: list[Factor]) -> tuple[Floats, Floats, Integers, dict[str, Floats]]:
    """Each pair's combinations of the factors' outcomes: codes, probabilities, counts and tags."""
    first, *others = factors
    at = ranges(first.starts, first.counts)
    code, probability, counts = first.code.take(at), first.probability.take(at), first.counts
    tags = {name: values.take(at) for name, values in first.tags.items()}
    for factor in others:
        starts, widths = factor.starts, factor.counts
        if len(code) > len(counts):
            starts, widths = np.repeat(starts, counts), np.repeat(widths, counts)
        at = ranges(starts, widths)
        code, probability = np.repeat(code, widths), np.repeat(probability, widths)
        code += factor.code.take(at)
        probability *= factor.probability.take(at)
        tags = {name: np.repeat(values, widths) for name, values in tags.items()}
        tags |= {name: values.take(at) for name, values in factor.tags.items()}
        counts = counts * factor.counts
    return code, probability, counts, tags


def entry_counts(factors: list[Factor]) -> Floats:
    """Each pair's number of entries, at most."""
    result: Floats = np.prod([factor.counts for factor in factors], axis=0, dtype=float)
    return result
