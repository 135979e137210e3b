"""Rules in continuous time as ordinary rules, which can be planned like any others.

This is the uniformisation of `model/reduction.py`, made of formulas in place of rows. Every step
takes one tick. In it a `Race` is drawn: one of the pair's moves happens, or else nothing does.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from math import inf, log

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats
from mdpsolve.spec.rules.domains import Combinations
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Term
from mdpsolve.spec.rules.space import BLOCK, known_values
from mdpsolve.spec.rules.staging.operations import Builder, Race
from mdpsolve.spec.rules.staging.step import StepFormulas
from mdpsolve.spec.rules.summation import Summation
from mdpsolve.spec.rules.timed import DurationForm, EventForm, TimedForm
from mdpsolve.support.errors import NeedsMatrix

# Rates are added up before their maximum is taken, while they have this few cases together.
_MAX_JOINT_CASES = 1 << 18
# A chance that would underflow is held at this, so that what can happen still can.
_MIN_CHANCE = 1e-200
_LARGEST = float(np.finfo(float).max)


class _OverDraws:
    """A formula's mean over its draws, or else its greatest value: a function of `inputs`."""

    def __init__(self, graph: FormulaGraph, root: Ref, greatest: bool) -> None:
        self._summation, self._root, self._greatest = Summation(graph, [root]), root, greatest
        self.inputs = self._summation.live[0]
        # The greatest relative error of a mean so far.
        self.rounding = 0.0

    def __call__(self, *inputs: Floats) -> Floats:
        shape = np.broadcast_shapes(*(each.shape for each in inputs))
        flat = (np.broadcast_to(each, shape).ravel() for each in inputs)
        known, parts = dict(zip(self.inputs, flat, strict=True)), []
        start, case = self._summation.cases(known, int(np.prod(shape)))
        for sheet in self._summation.outcomes(start):
            values = np.where(sheet.probability > 0, sheet.values[self._root], 0.0)
            found = values.max(axis=0) if self._greatest else (values * sheet.probability).sum(0)
            parts.append(np.broadcast_to(found, sheet.cases))
            self.rounding = max(self.rounding, sheet.error + (len(values) + 1) * ROUNDOFF)
        joined = np.concatenate(parts)
        return (joined if case is None else joined.take(case)).reshape(shape)


class Uniformised:
    """`step` has the timed rules' values under `self.discount`, or else their gains.

    Its bias, times `tick`, is theirs. A pair with a fault, or that takes no time, is undefined.
    """

    def __init__(self, form: TimedForm, discount: float) -> None:
        self._form, self._graph, self._force = form, form.graph.copied(), -log(discount)
        self._build, self._means = Builder(self._graph), list[_OverDraws]()
        self._factors: list[Ref] = []
        self.discount, self.tick = 1.0, 1.0
        if isinstance(form, EventForm):
            chances, moves, reward = self._of_events(form)
        else:
            assert isinstance(form, DurationForm)
            chances, moves, reward = self._of_duration(form)
        self.rounding = 3 * (sum(m.rounding for m in self._means) + (len(moves) + 16) * ROUNDOFF)
        if 1 - self.discount > self._force:
            # Solvers allow for a rounding of the stated discount over one unit of time, no more.
            self.rounding += 2 * ROUNDOFF / self._force
        choices = copy(form.choices)
        choices.conditions = [*choices.conditions, *self._not_ruled_out()]
        following = self._following(self._race(chances), moves)
        self.step = StepFormulas(
            self._graph, choices, following, reward, form.source.sign, self._factors
        )

    def _of_events(self, form: EventForm) -> tuple[list[Ref], list[Mapping[str, Ref]], Ref]:
        """An event whose rate uses draws is tried at their greatest rate, and then thinned."""
        build, graph = self._build, self._graph
        rates, moves = [], list[Mapping[str, Ref]]()
        for event in form.events:
            if build.number_of(event.rate.ref) == 0:
                continue
            rate = self._checked(event.rate.ref, ">=")
            # A rate that is sound in every case need not be checked at every backup.
            faulty = self._over_draws(build("barrier", build("==", rate, rate)), greatest=True)
            if not any(each.any() for each in self._values([faulty])):
                rate = event.rate.ref
            rates.append(greatest := self._over_draws(rate, greatest=True))
            move = {name: term.ref for name, term in event.dynamics.next.items()}
            if graph[rate].draws:
                move = self._following(self._race([build("/", rate, greatest)]), [move])
            moves.append(move)
        total = self._most_of_sum(rates) * (1 + 4 * (len(rates) + 2) * ROUNDOFF)
        if total == inf:
            raise NeedsMatrix("a rate of this size")
        paid = build.total([form.reward_rate.ref, *(event.flow.ref for event in form.events)])
        if self._force:
            span = self._leak(self._force / (total + self._force)) / self._force
            self.tick, paid = span / self.discount, build("*", paid, span)
        elif total:
            self.tick = 1 / total
        return [build("*", rate, self.tick) for rate in rates], moves, paid

    def _of_duration(self, form: DurationForm) -> tuple[list[Ref], list[Mapping[str, Ref]], Ref]:
        """A step's `length` is its duration or, under a discount, what that takes off 1."""
        build, graph, force = self._build, self._graph, self._force
        move = {name: term.ref for name, term in form.dynamics.next.items()}
        length = self._checked(form.duration.ref, ">=")
        length = self._lost(build("*", length, force)) if force else length
        mean, draws = self._checked(self._over_draws(length), ">"), graph[length].draws
        least = min(float(each.min(initial=inf, where=each > 0)) for each in self._values([mean]))
        least = 1.0 if least == inf else least * (1 - 4 * ROUNDOFF)
        if force:
            tied = any(draws & graph[ref].draws for ref in move.values())
            # A draw that takes no time then has a weight of 1, and its chance must not exceed 1.
            leak = self._leak(least / (1 + least) if tied else least)
            scale, span = build("/", leak, mean), leak / force
            kept = build("/", build("-", 1, length if tied else mean), self.discount)
            chance = build("*", scale, kept)
        else:
            self.tick, scale, span = least, build("/", 1, mean), 1.0
            chance = build("/", least, mean)
        earned = form.reward_rate.ref
        if draws & graph[earned].draws:
            earned = build("*", earned, build("/", length, mean))
        self._factors.append(scale)
        paid = build("+", build("*", form.dynamics.reward.ref, scale), build("*", earned, span))
        return [build("max", chance, _MIN_CHANCE)], [move], paid

    def _leak(self, most: float) -> float:
        """Set the discount, and give what it lacks of 1: exactly, and no more than `most`."""
        if most < 8 * ROUNDOFF:
            raise NeedsMatrix("a step this short, under a discount this near 1,")
        self.discount = float(np.nextafter(1 - min(most, 0.5), 1))
        return 1 - self.discount

    def _lost(self, decay: Ref) -> Ref:
        """1 - exp(-decay) to full precision, by Kahan's method, from functions that lanes have."""
        build = self._build
        kept = build("exp", build("negative", decay))
        lost = build("-", 1, kept)
        mended = build("/", build("*", lost, decay), build("negative", build("log", kept)))
        mended = build("if", build("==", kept, 1), decay, mended)
        return build("if", build(">", decay, 1), lost, mended)

    def _checked(self, ref: Ref, to_zero: str) -> Ref:
        """Undefined unless it is finite, and stands so to 0."""
        build = self._build
        sound = build("min", build(to_zero, ref, 0), build("<=", ref, _LARGEST))
        return build("if", sound, ref, np.nan)

    def _over_draws(self, ref: Ref, greatest: bool = False) -> Ref:
        if not self._graph[ref].draws:
            return ref
        function = _OverDraws(self._graph, ref, greatest)
        self._means += [function] * (not greatest)
        return self._build("over draws", *function.inputs, data=function)

    def _not_ruled_out(self) -> Iterator[Term]:
        """A pair that one payoff rules out need have no other, nor take any time."""
        for ref, origin in self._form.payoffs():
            if self._graph[ref].may_be_infinite:
                mean = self._over_draws(self._infinite_terms(ref))
                yield Term(self._build("!=", mean, self._form.barring), origin)

    def _infinite_terms(self, ref: Ref) -> Ref:
        """A sum without the terms that are always finite, so that it ties fewer axes together."""
        step = self._graph[ref]
        if not step.may_be_infinite:
            return self._build.constant(0)
        if step.operation not in ("+", "-", "negative"):
            return ref
        return self._build(step.operation, *map(self._infinite_terms, step.inputs))

    def _race(self, chances: Sequence[Ref]) -> Ref:
        chances = chances or [self._build.constant(0)]
        return self._build("draw", *chances, data=Race(len(chances)))

    def _following(self, race: Ref, moves: Sequence[Mapping[str, Ref]]) -> dict[str, Ref]:
        build = self._build
        still = {name: self._graph.given(name) for name in self._form.states.domains}
        following = dict(still)
        for number, move in enumerate(moves):
            for name, ref in move.items():
                if ref != still[name]:
                    following[name] = build("if", build("==", race, number), ref, following[name])
        if following == still:
            # Something must depend on the race, for its faults to show.
            name, ref = next(iter(still.items()))
            following[name] = build("if", race, ref, ref)
        return following

    def _most_of_sum(self, rates: Sequence[Ref]) -> float:
        """At least the greatest total rate. Rates that share a given seldom peak together."""
        groups: list[list[Ref]] = []
        for rate in rates:
            own, joined = self._graph[rate].givens, [rate]
            for group in list(groups):
                theirs = self._givens(group)
                count = self._cases(own | theirs).all_count
                if own & theirs and (count <= _MAX_JOINT_CASES or own == theirs):
                    groups.remove(group)
                    own, joined = own | theirs, group + joined
            groups.append(joined)
        with np.errstate(over="ignore"):
            return sum(max(float(each.max()) for each in self._values(group)) for group in groups)

    def _givens(self, refs: Sequence[Ref]) -> frozenset[Ref]:
        return frozenset[Ref]().union(*(self._graph[ref].givens for ref in refs))

    def _cases(self, givens: frozenset[Ref]) -> Combinations:
        names = [self._graph[ref].data for ref in sorted(givens)]
        domains = self._form.states.domains | self._form.actions.domains
        return Combinations({name: domains[name] for name in names})

    def _values(self, refs: Sequence[Ref]) -> Iterator[Floats]:
        """In blocks, their sum for each pair and perhaps other cases. Undefined counts as 0."""
        form, cases = self._form, self._cases(self._givens(refs))
        if (count := cases.all_count) <= max(len(form.states), _MAX_JOINT_CASES):
            blocks = (
                known_values(self._graph, cases, np.arange(first, min(first + BLOCK, count)))
                for first in range(0, count, BLOCK)
            )
        else:
            used = [Term(ref, self._graph[ref].origin) for ref in self._givens(refs)]
            blocks = (pairs.known for pairs in form.choices.contexts(used) if len(pairs.state))
        yield np.zeros(1)
        for known in blocks:
            yield np.asarray(sum(map(np.nan_to_num, self._graph.compute(refs, known))))
