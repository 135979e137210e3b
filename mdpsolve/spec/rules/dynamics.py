"""Where a rule spec's pairs lead, and what they pay."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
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


@dataclass(frozen=True, eq=False)
class Dynamics:
    graph: FormulaGraph
    states: Combinations
    # Each variable's next value.
    next: Mapping[str, Term]
    reward: Term
    # The values that messages show as drawn.
    drawn: Mapping[str, Ref]

    @cached_property
    def groups(self) -> list[tuple[list[str], Summation]]:
        """Sets of variables that share no draw, and so move independently. Certain ones first."""
        groups: list[tuple[list[str], frozenset[Ref]]] = []
        for name, term in self.next.items():
            draws = self.graph[term.ref].draws
            tied = [group for group in groups if group[1] & draws or group[1] == draws]
            names = [each for group in tied for each in group[0]]
            groups = [group for group in groups if group not in tied]
            groups.append(([*names, name], draws.union(*(group[1] for group in tied))))
        groups.sort(key=lambda group: bool(group[1]))
        return [
            (names, Summation(self.graph, [self.next[name].ref for name in names]))
            for names, _ in groups
        ]

    def factors(self, pairs: Pairs) -> list[Factor]:
        return [self._factor(names, summation, pairs) for names, summation in self.groups]

    def _factor(self, names: list[str], summation: Summation, pairs: Pairs) -> Factor:
        start, case = summation.cases(pairs.known, len(pairs.state))
        parts, error = [], 0.0
        for sheet in summation.outcomes(start):
            code, probability = self._codes(names, sheet)
            error = max(error, sheet.error + (len(probability) + 4 * len(names)) * ROUNDOFF)
            if len(probability) > 1 and summation.draws:
                (code,), probability = merged([code], 1, probability)
            shape = len(probability), sheet.cases
            code, probability = np.broadcast_to(code, shape), np.broadcast_to(probability, shape)
            possible = probability > MIN_CHANCE
            kept = np.flatnonzero(possible.T)
            parts.append(
                (possible.sum(axis=0), code.T.ravel().take(kept), probability.T.ravel().take(kept))
            )
        counts, code, probability = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumsum(counts) - counts
        if case is not None:
            starts, counts = starts.take(case), counts.take(case)
        return Factor(starts, counts, code, probability, error)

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

    def rows(
        self, pairs: Pairs, factors: list[Factor], actions: Combinations
    ) -> tuple[Integers, Integers, Floats]:
        """Each pair's number of entries, and the entries' successors and probabilities."""
        code, probability, counts = _product(factors)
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
        return counts, successor, probability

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
        witness = self._witness([term], pairs, int(fine.argmin()), actions, invalid)
        raise self.graph.explain(term, *witness)

    def _witness(
        self,
        terms: list[Term],
        pairs: Pairs,
        pair: int,
        actions: Combinations,
        wrong: Callable[[Sheet], Mask],
    ) -> tuple[Values, str]:
        """One wrong outcome of a pair: its givens and draws, and those in words."""
        graph = self.graph
        known = {ref: values[pair : pair + 1] for ref, values in pairs.known.items()}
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
        place = f"in state {self.states[int(pairs.state[pair])]}"
        if actions.domains:
            place += f", action {actions[int(pairs.action[pair])]}"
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

        known, place = self._witness(terms, pairs, pair, actions, stateless)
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

    def sample(
        self, known: Values, count: int, generator: np.random.Generator
    ) -> tuple[Integers, Floats]:
        """A next state and a reward for each pair."""
        roots = [self.reward.ref, *(term.ref for term in self.next.values())]
        reward, *values = self.graph.compute(
            roots, known, lambda step, inputs: step.data.sample(inputs, generator.random(count))
        )
        code = np.zeros(count)
        for name, value in zip(self.next, values, strict=True):
            position, other, share = self.states.domains[name].place(value)
            if other is not None and share is not None:
                position = np.where(generator.random(count) < share, other, position)
            code += position * self.states.strides[name]
        return self.states.index_of(code.astype(np.int64)), np.broadcast_to(reward, count)


def _product(factors: list[Factor]) -> tuple[Floats, Floats, Integers]:
    """Each pair's combinations of the factors' outcomes: codes, probabilities and counts."""
    first, *others = factors
    at = ranges(first.starts, first.counts)
    code, probability, counts = first.code.take(at), first.probability.take(at), first.counts
    for factor in others:
        starts, widths = factor.starts, factor.counts
        if len(code) > len(counts):
            starts, widths = np.repeat(starts, counts), np.repeat(widths, counts)
        at = ranges(starts, widths)
        code, probability = np.repeat(code, widths), np.repeat(probability, widths)
        code += factor.code.take(at)
        probability *= factor.probability.take(at)
        counts = counts * factor.counts
    return code, probability, counts
