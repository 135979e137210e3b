"""A rule spec's events. Each has rules of its own, so that their draws never multiply.

An event whose rate uses draws happens, with each of their outcomes, at that outcome's rate times
its probability. So a rate such as `arrive * (size <= room)` lets only the batches that fit arrive.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.rules.dynamics import Dynamics
from mdpsolve.spec.rules.graph import Ref, Term, Values
from mdpsolve.spec.rules.mean import Mean
from mdpsolve.spec.rules.members import Member
from mdpsolve.spec.rules.queries import CompiledRules
from mdpsolve.spec.rules.scope import Scope
from mdpsolve.spec.rules.space import BLOCK, Pairs
from mdpsolve.spec.rules.summation import Summation
from mdpsolve.support.errors import InputError

# The tag of a rate that uses draws.
RATE = "the rate"


class Event(NamedTuple):
    """`dynamics` says where it leads and what it pays, and counts only where `rate` is above 0."""

    rate: Term
    dynamics: Dynamics
    # Its reward times its rate, and 0 where that is.
    flow: Term


def read_events(scope: Scope, node: Node, still: Dynamics) -> list[Event]:
    """The events under a key. In `still`, every variable stays as it is. Faults are noted."""
    source, events = scope.source, []
    # A family's members share their faults, which are told of the first.
    faulty: set[Node] = set()
    for member in scope.members(source.mapping(node, "events")):
        if member.node not in faulty:
            try:
                events.append(_event(scope.within(member), member, still))
            except InputError as error:
                faulty.add(member.node)
                source.note(error.faults)
    return events


def _event(scope: Scope, member: Member, still: Dynamics) -> Event:
    source, graph, what = scope.source, scope.graph, f"the event {member.name}"
    fields = source.fields(member.node, ("rate", "next", "reward"), what)
    if "rate" not in fields:
        fix = "add rate: how often it happens in a unit of time"
        raise source.error(f"{what} has no rate", fix, member.node.key_line)
    rate = scope.term(fields["rate"], f"the rate of {member.name}")
    nothing = Term(still.reward.ref, rate.origin)
    step = graph[rate.ref]
    if step.operation == "constant" and step.data == 0:
        # It never happens, so its rules may name members that do not exist.
        return Event(rate, replace(still, event=member.name), nothing)
    reward = scope.term(fields["reward"], "reward") if "reward" in fields else nothing
    following = scope.next_terms(fields.get("next"))
    happens = graph.add(">", [rate.ref, nothing.ref], rate.origin)

    def if_it_happens(term: Term, otherwise: Ref) -> Term:
        inputs = [happens, term.ref, otherwise]
        return Term(graph.add("if", inputs, term.origin), term.origin)

    flow = nothing
    if reward is not nothing:
        product = graph.add("*", [rate.ref, reward.ref], reward.origin)
        flow = if_it_happens(Term(product, reward.origin), nothing.ref)
    if step.draws:
        following = {
            name: term if term.ref == stays.ref else if_it_happens(term, stays.ref)
            for name, term in following.items()
            for stays in [still.next[name]]
        }
    tags = {RATE: rate} if step.draws else {}
    dynamics = replace(still, next=following, reward=reward, tags=tags, event=member.name)
    return Event(rate, dynamics, flow)


@dataclass(frozen=True, eq=False)
class EventRules(CompiledRules):
    """The `Rules` of a model with events. Its own `dynamics` leave the state as it is."""

    events: Sequence[Event]

    def draw(self, pairs: Integers, generator: np.random.Generator) -> tuple[Integers, Floats]:
        successor, reward = np.empty(len(pairs), np.int64), np.zeros(len(pairs))
        for first in range(0, len(pairs), BLOCK):
            some = slice(first, first + BLOCK)
            drawn = draw_events(self.events, self._pairs(pairs[some]), generator)
            successor[some], reward[some], _ = drawn
        return successor, self.sign * reward + 0.0


def draw_events(
    events: Sequence[Event], pairs: Pairs, generator: np.random.Generator
) -> tuple[Integers, Floats, Floats]:
    """Where each pair's next event leads, and what it pays as stated; and the total rate."""
    count, graph = len(pairs.state), events[0].dynamics.graph
    rates = np.array([Mean(graph, event.rate.ref)(pairs.known, count).value for event in events])
    successor, reward = pairs.state.astype(np.int64), np.zeros(count)
    chosen = _pick(rates, generator)
    for number in np.flatnonzero(np.bincount(chosen)[: len(events)]).tolist():
        at, event = np.flatnonzero(chosen == number), events[number]
        known = pairs.changed(itemgetter(at)).known
        known |= _draws_of_rate(event, known, len(at), generator)
        successor[at], reward[at] = event.dynamics.sample(known, len(at), generator)
    return successor, reward, rates.sum(axis=0)


def _pick(weights: Floats, generator: np.random.Generator) -> Integers:
    """A row for each column, by its weight; one past the last if they are all 0."""
    running = np.cumsum(weights, axis=0)
    marks = generator.random(weights.shape[1]) * running[-1]
    picked: Integers = np.count_nonzero(running <= marks, axis=0)
    return picked


def _draws_of_rate(
    event: Event, known: Values, count: int, generator: np.random.Generator
) -> dict[Ref, Floats]:
    """The draws that an event's rate uses, given that it has happened."""
    graph = event.dynamics.graph
    if not (draws := sorted(graph[event.rate.ref].draws)):
        return {}
    summation = Summation(graph, [event.rate.ref, *draws])
    start, case = summation.cases(known, count)
    case = np.arange(count) if case is None else case
    found, done = {draw: np.empty(count) for draw in draws}, 0
    for sheet in summation.outcomes(start):
        at = np.flatnonzero((done <= case) & (case < done + sheet.cases))
        shape, column = (len(sheet.probability), sheet.cases), case[at] - done
        weights = np.where(
            sheet.probability > 0, sheet.probability * sheet.values[event.rate.ref], 0
        )
        row = _pick(np.broadcast_to(weights, shape)[:, column], generator)
        for draw in draws:
            found[draw][at] = np.broadcast_to(sheet.values[draw], shape)[row, column]
        done += sheet.cases
    return found
