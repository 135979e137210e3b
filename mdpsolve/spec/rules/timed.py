"""Rules in continuous time: with `events`, or with a `duration` for each step."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from dataclasses import fields as dataclass_fields
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.process import Means
from mdpsolve.model.timing import TimedDraws, Timing, waits
from mdpsolve.numerics.arrays import NOTHING, ROUNDOFF, Floats, Integers, Mask, denoised, ranges
from mdpsolve.spec.form import Part, RowBlock
from mdpsolve.spec.memory import ensure_fits
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.rules.builder import PerState, Wanted
from mdpsolve.spec.rules.draws import MIN_CHANCE
from mdpsolve.spec.rules.dynamics import Dynamics, PairEntries, entry_counts
from mdpsolve.spec.rules.events import RATE, EventRules, draw_events, read_events
from mdpsolve.spec.rules.form import RuleForm
from mdpsolve.spec.rules.graph import Term
from mdpsolve.spec.rules.mean import Mean
from mdpsolve.spec.rules.queries import CompiledRules
from mdpsolve.spec.rules.space import Pairs
from mdpsolve.spec.source import Source
from mdpsolve.spec.timing import (
    NO_TIME,
    TimedSolving,
    negative,
    stored_timed,
    timeless,
    timeless_loop,
)

_DURATION, _REWARD_RATE = "the duration", "the reward rate"


def timed_form(source: Source, fields: Mapping[str, Node]) -> RuleForm:
    if "events" in fields:
        return EventForm(source, fields)
    if "duration" not in fields:
        raise source.error(*NO_TIME, fields["reward_rate"].key_line)
    return DurationForm(source, fields)


class _Steps(NamedTuple):
    """Some pairs' entries, the mean reward of each one's step, and their timing."""

    entries: PairEntries
    reward: Floats
    reward_error: Floats
    timing: Timing


class TimedForm(RuleForm):
    is_timed = True
    exponential: bool

    def __init__(self, source: Source, fields: Mapping[str, Node]) -> None:
        super().__init__(source, fields)
        self.zero = self.scope.term(Node("0", None), "0")
        self.reward_rate = self._optional("reward_rate", None) or self.zero

    @abstractmethod
    def steps(self, pairs: Pairs, errors: list[float]) -> _Steps:
        """For pairs that are not ruled out, with rewards as the spec states them."""

    @abstractmethod
    def _rules(self, shared: dict[str, Any]) -> CompiledRules:
        """The model's rules, from the fields of the plain ones."""

    @abstractmethod
    def draw_timed(self, pairs: Pairs, generator: np.random.Generator) -> TimedDraws:
        """A step for each of these pairs, which are not ruled out."""

    def estimate(self, acting: Integers, step: int = 0, to_store: bool = True) -> PerState:
        self.solving = TimedSolving(*self.solving)
        return super().estimate(acting, step, to_store)

    def built(self) -> dict[str, Any]:
        return {"timing": Timing(self.exponential, NOTHING, NOTHING, NOTHING)} | super().built()

    def _block(self, wanted: Wanted, mean: Mean, errors: list[float]) -> RowBlock:
        pairs, pair_counts = self.pairs_of(wanted)
        count, sign = len(pairs.state), self.source.sign
        counts, reward, noise = np.zeros(count, np.int64), np.full(count, -np.inf), np.zeros(count)
        block = RowBlock(pair_counts, pairs.action, reward, counts, counts[:0], NOTHING, noise)
        timing = Timing(self.exponential, NOTHING, NOTHING, NOTHING)
        # A pair that is ruled out need not lead anywhere, or take any time.
        if count and (possible := self.possible(pairs)).any():
            some = pairs if possible.all() else pairs.changed(itemgetter(possible))
            entries, paid, noise[possible], timing = self.steps(some, errors)
            counts[possible], reward[possible] = entries.counts, sign * paid + 0.0
            block = block._replace(successor=entries.successor, probability=entries.probability)
        if self.exponential:
            arrays = np.zeros((3, count))
            arrays[:, counts > 0] = timing[1:]
            timing = Timing(True, *arrays)
        return stored_timed(block._replace(timing=timing.scaled(sign)), wanted.states, self.fatal)

    def _means(self, dynamics: Dynamics, term: Term, pairs: Pairs) -> Means:
        means = dynamics.means(Mean(self.graph, term.ref), term, pairs, self.actions)
        return means._replace(noise=means.noise if len(means.noise) else np.zeros(len(pairs.state)))

    def _times(self, dynamics: Dynamics, term: Term, what: str, pairs: Pairs) -> Means:
        """The means of a rate or a duration, which is never negative."""
        graph, means = self.graph, self._means(dynamics, term, pairs)
        least = means.value
        if graph[term.ref].draws:
            least = Mean(graph, self._below_zero[term.ref])(pairs.known, len(least)).value
        if least.min() < 0:
            known, place = dynamics.witness(
                [term],
                pairs,
                int(np.argmax(least < 0)),
                self.actions,
                lambda sheet: (sheet.values[term.ref] < 0) & (sheet.probability > 0),
            )
            value = graph.compute([term.ref], known)[0].item()
            raise term.origin.error(*negative(what, value, place))
        return means

    def _watch_signs(self, terms: list[Term]) -> None:
        """The graph gains its steps now, as threads share it later."""
        self._below_zero = {
            term.ref: self.graph.add("min", [term.ref, self.zero.ref], term.origin)
            for term in terms
        }

    def _entries(self, dynamics: Dynamics, pairs: Pairs) -> tuple[PairEntries, float]:
        """With the relative error of their probabilities."""
        factors = dynamics.factors(pairs)
        ensure_fits(len(self.states), 0, entry_counts(factors).sum(), self.source.file, self.line)
        return dynamics.rows(pairs, factors, self.actions), sum(each.error for each in factors)

    def whole(self, part: Part, used: Mask | None = None) -> dict[str, Any]:
        whole = super().whole(part, used)
        plain = whole["rules"]
        shared = {each.name: getattr(plain, each.name) for each in dataclass_fields(plain)}
        return whole | {"rules": self._rules(shared)}


class EventForm(TimedForm):
    """`events` has the rules. Under `dynamics` nothing moves."""

    exponential = True

    def __init__(self, source: Source, fields: Mapping[str, Node]) -> None:
        node = fields["events"]
        for key, fix in {
            "next": "move it into the events",
            "reward": "move it into an event, or make it a reward_rate or cost_rate",
            "duration": "remove it: the rates fix how long a step takes",
        }.items():
            if key in fields:
                what = "reward or cost" if key == "reward" else key
                source.fault(
                    f"a spec with events has no {what} of its own", fix, fields[key].key_line
                )
        super().__init__(source, fields)
        for name, term in self.dynamics.next.items():
            if self.graph[term.ref].draws:
                cause = f"{name} moves by itself at each step, which has no meaning among events"
                source.fault(
                    cause, "give it a plain grid, and an event that moves it", node.key_line
                )
        self.events = read_events(self.scope, node, self.dynamics)
        source.check()
        if not self.events:
            raise source.error("there are no events", "add one, with a rate", node.key_line)
        # An event's key may be the first that says cost.
        self.barring = -source.sign * np.inf
        self._watch_signs([event.rate for event in self.events])

    def payoffs(self) -> list[Term]:
        return [self.reward_rate, *(event.flow for event in self.events)]

    def _moves(self) -> list[Dynamics]:
        return [event.dynamics for event in self.events]

    def _mean_width(self, pairs: Pairs) -> float:
        width = 0.0
        for event in self.events:
            if (on := self._times(event.dynamics, event.rate, "rate", pairs).value > 0).any():
                width += entry_counts(event.dynamics.factors(pairs.changed(itemgetter(on)))).sum()
        return max(float(width) / len(pairs.state), 1.0)

    def steps(self, pairs: Pairs, errors: list[float]) -> _Steps:
        count = len(pairs.state)
        paid, size, noise = np.zeros((3, count))
        counts, parts, error = np.zeros(count, np.int64), [], 0.0
        for event in self.events:
            rate = self._times(event.dynamics, event.rate, "rate", pairs).value
            if not len(at := np.flatnonzero(rate > 0)):
                continue
            some = pairs if len(at) == count else pairs.changed(itemgetter(at))
            entries, own_error = self._entries(event.dynamics, some)
            widths, successor = entries.counts, entries.successor
            if entries.tags:
                weight = entries.probability * entries.tags[RATE]
                widths = np.add.reduceat(weight > 0, np.cumsum(widths) - widths, dtype=np.int64)
                successor, weight = successor[weight > 0], weight[weight > 0]
            else:
                weight = entries.probability * np.repeat(rate[at], widths)
            parts.append((at, counts[at], widths, successor, weight))
            counts[at] += widths
            error = max(error, own_error)
            if event.flow.ref != self.zero.ref:
                flow = self._means(event.dynamics, event.flow, some)
                paid[at] += flow.value
                size[at] += np.abs(flow.value)
                noise[at] += flow.noise
                error = max(error, flow.rounding)
        # Where nothing can happen, one entry stays put.
        endless = counts == 0
        counts += endless
        starts = np.cumsum(counts) - counts
        successor, weight = np.repeat(pairs.state, counts), np.ones(counts.sum())
        for at, before, widths, successors, weights in parts:
            places = ranges(starts[at] + before, widths)
            successor[places], weight[places] = successors, weights
        with np.errstate(over="ignore"):
            total = np.add.reduceat(weight, starts)
        if not np.isfinite(total + size).all():
            cause, line = "the rates are too large for float64", self.fields["events"].key_line
            raise self.source.error(cause, "use a shorter unit of time", line)
        error = 2 * (error + (int(counts.max()) + len(self.events) + 4) * ROUNDOFF)
        paid, cancelled = denoised(paid, size, error)
        earning = self._means(self.dynamics, self.reward_rate, pairs)
        errors += [error, earning.rounding]
        probability = np.maximum(weight / np.repeat(total, counts), MIN_CHANCE)
        timing = Timing(True, np.where(endless, 0.0, total), earning.value, earning.noise)
        entries = PairEntries(counts, successor, probability, {})
        return _Steps(entries, paid / total, (noise + cancelled) / total, timing)

    def draw_timed(self, pairs: Pairs, generator: np.random.Generator) -> TimedDraws:
        successor, reward, total = draw_events(self.events, pairs, generator)
        earning, sign = self._means(self.dynamics, self.reward_rate, pairs).value, self.source.sign
        return TimedDraws(successor, sign * reward, waits(total, generator), sign * earning)

    def _rules(self, shared: dict[str, Any]) -> CompiledRules:
        return EventRules(**shared, events=self.events)


class DurationForm(TimedForm):
    exponential = False

    def __init__(self, source: Source, fields: Mapping[str, Node]) -> None:
        super().__init__(source, fields)
        self.duration = self._optional("duration", None) or self.zero
        source.check()
        draws = self.graph[self.duration.ref].draws
        tags = {_DURATION: self.duration} if draws else {}
        # Unless it shares a draw with the duration, a reward rate's mean is all that counts.
        if draws & self.graph[self.reward_rate.ref].draws:
            tags[_REWARD_RATE] = self.reward_rate
        self.dynamics = replace(self.dynamics, tags=tags)
        self._watch_signs([self.duration])

    def payoffs(self) -> list[Term]:
        return [self.dynamics.reward, self.reward_rate]

    def steps(self, pairs: Pairs, errors: list[float]) -> _Steps:
        dynamics = self.dynamics
        duration = self._times(dynamics, self.duration, "duration", pairs)
        reward, earning = (self._means(dynamics, term, pairs) for term in self.payoffs())
        entries, error = self._entries(dynamics, pairs)
        errors += [error, reward.rounding, earning.rounding]
        by_pair = duration.value, earning.value, earning.noise * (_REWARD_RATE not in entries.tags)
        arrays = (
            entries.tags[name] if name in entries.tags else np.repeat(values, entries.counts)
            for name, values in zip((_DURATION, _REWARD_RATE, ""), by_pair, strict=True)
        )
        return _Steps(entries, reward.value, reward.noise, Timing(False, *arrays))

    def whole(self, part: Part, used: Mask | None = None) -> dict[str, Any]:
        if part.timing and (pair := timeless_loop(part.rows, part.timing)) is not None:
            place = f"in state {self.states[int(part.rows.pair_state()[pair])]}"
            if self.actions.domains:
                place += f", action {self.actions[int(part.pair_action[pair])]}"
            raise self.duration.origin.error(*timeless(place))
        return super().whole(part, used)

    def draw_timed(self, pairs: Pairs, generator: np.random.Generator) -> TimedDraws:
        given = self.dynamics, self.duration, self.reward_rate, self.source.sign
        return _draw_steps(*given, pairs, generator)

    def _rules(self, shared: dict[str, Any]) -> CompiledRules:
        return _DurationRules(**shared, duration=self.duration, reward_rate=self.reward_rate)


def _draw_steps(
    dynamics: Dynamics,
    duration: Term,
    reward_rate: Term,
    sign: int,
    pairs: Pairs,
    generator: np.random.Generator,
) -> TimedDraws:
    count, roots = len(pairs.state), [duration.ref, reward_rate.ref]
    draws = sorted({draw for ref in roots for draw in dynamics.graph[ref].draws})
    time, rate, *values = dynamics.sampled(roots + draws, pairs.known, count, generator)
    known = pairs.known | dict(zip(draws, values, strict=True))
    successor, reward = dynamics.sample(known, count, generator)
    time, rate = np.broadcast_to(time, count), np.broadcast_to(rate, count)
    return TimedDraws(successor, sign * reward, time, sign * rate)


@dataclass(frozen=True, eq=False)
class _DurationRules(CompiledRules):
    duration: Term
    reward_rate: Term

    def draw_timed(self, pairs: Integers, generator: np.random.Generator) -> TimedDraws:
        given = self.dynamics, self.duration, self.reward_rate, self.sign
        return _draw_steps(*given, self._pairs(pairs), generator)

    def mean(self, formula: str) -> Means:
        graph, term = self.dynamics.graph, self._term(formula)
        if not graph[term.ref].draws & graph[self.duration.ref].draws:
            return self._means(term)
        product = graph.add("*", [term.ref, self.duration.ref], term.origin)
        total, time = self._means(Term(product, term.origin)), self._means(self.duration)
        share = np.divide(1.0, time.value, out=np.zeros(len(time.value)), where=time.value > 0)
        value = total.value * share
        noise = (total.noise + np.abs(value) * time.noise) * share
        return Means(value, total.rounding + time.rounding + 2 * ROUNDOFF, noise)
