"""A model as a chain of stages, and the two things that are asked of it.

A *backup* gives each state's best Q-value. A *look ahead* gives the Q-values of some given pairs,
from the first cut after the decisions. Both work on discount * (V - origin), so that what is common
to all the values adds no rounding.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices, Integers, Mask
from mdpsolve.numerics.communicator import Communicator
from mdpsolve.numerics.jit import kernel
from mdpsolve.numerics.staged.probe import Probe
from mdpsolve.numerics.staged.schedule import TileSchedule, aligned
from mdpsolve.numerics.staged.stage import Buffer, ByAxis, Preference, Stage
from mdpsolve.numerics.staged.tiling import Layout, cells
from mdpsolve.numerics.threads import share, thread_count

# In place of the state that a cell of the last cut leads to: none, or one that is worth -inf.
NOWHERE, DOOMED = 2**32 - 1, 2**32 - 2


class Phase(NamedTuple):
    """The states that the chain serves in one run: those of one time, or one turn of a clock."""

    starts: ByAxis
    states: Indices
    # Each state's cell of the first cut and, if there are any, the rewards that it alone decides.
    cell: Indices
    reward: Floats
    # The state that each cell of the last cut stands for.
    landing: Indices

    def holds(self, states: Integers) -> Mask:
        """Which of these states are its own."""
        own, states = self.states, states.astype(np.uint32)
        return own.searchsorted(states, "right") > own.searchsorted(states)

    def keeping(self, kept: Mask) -> "Phase":
        """With those of its states that this mask of all states marks."""
        own = kept[self.states]
        reward = self.reward[own] if len(self.reward) else self.reward
        return self._replace(states=self.states[own], cell=self.cell[own], reward=reward)


class Route(NamedTuple):
    """Some pairs' rewards so far, and their cells in the cut after the decisions.

    If the decisions share a stage with the draws, it is a cut before this `stage` instead.
    """

    reward: Floats
    cell: Integers
    stage: Stage | None = None


class Staging(Protocol):
    stages: list[Stage]
    # The greatest reward of a state alone.
    peak: float
    # If a clock goes round and round through all its turns, their number.
    period: int
    codes_are_actions: bool
    # About the nanoseconds that a backup takes, and a sweep of one policy.
    backup_cost: float
    sweep_cost: float

    @property
    def cuts(self) -> Sequence[Layout]: ...

    def fatal_at(self, step: int) -> Mask | None:
        """The terminal states that are worth -inf, which no phase has."""

    def phases(self, step: int) -> Sequence[Phase]:
        """Each after those that it leads to, as far as that can be."""

    def actions(self, states: Integers, codes: Integers, step: int) -> Integers:
        """The actions that a backup's codes stand for."""

    def route(self, phase: Phase, states: Integers, actions: Integers, paid: bool) -> Route: ...


class Shift(NamedTuple):
    origin: float
    discount: float


class Collected(NamedTuple):
    """Of the finite results: the range of their residuals, and their own."""

    low: float
    high: float
    least: float
    most: float
    switched: int
    infinite: int


LookAhead = Callable[[Floats, Shift], Floats]


class Engine:
    """Owns the arrays that a chain runs in."""

    def __init__(self, staging: Staging, comm: Communicator) -> None:
        self._staging, self._comm = staging, comm
        self._source = aligned(cells(staging.cuts[-1], {}))
        self._decided = sum(stage.chooses for stage in staging.stages)
        self._whole: TileSchedule | None = None
        self._after_decisions: dict[bool, TileSchedule] = {}
        self._followed: dict[tuple[object, ...], tuple[Phase, Integers, Route]] = {}
        # The largest finite |discount * (V - origin)| of the last run.
        self.reach = 0.0

    def back_up(self, phase: Phase, values: Floats, shift: Shift, preference: Preference) -> Buffer:
        if self._whole is None:
            given = self._staging.stages, self._staging.cuts, self._source
            self._whole = TileSchedule(*given, comm=self._comm)
        self._land(phase, values, shift)
        return self._whole.run(phase.starts, preference)

    def release(self) -> None:
        """Free the arrays that only a backup needs, until the next."""
        self._whole = None

    def looking_ahead(self, phase: Phase, states: Integers, actions: Integers) -> LookAhead:
        """To the Q-values of these pairs."""
        return self._along(self._staging.route(phase, states, actions, True), phase, True)

    def following(self, phase: Phase, actions: Integers, paid: bool) -> LookAhead:
        """To those of an action for each of the phase's states; without any reward, unless `paid`.

        It holds until the next is asked for, as only the routes that differ are worked out again.
        """
        key = paid, int(phase.states[0]) if len(phase.states) else 0
        known, taken, route = self._followed.get(key, (None, actions, None))
        changed = np.flatnonzero(actions != taken) if known is phase else None
        if route is None or changed is None or (route.stage and len(changed)):
            route = self._staging.route(phase, phase.states, actions, paid)
        elif len(changed):
            new = self._staging.route(phase, phase.states[changed], actions[changed], paid)
            route.cell[changed], route.reward[changed if paid else []] = new.cell, new.reward
        self._followed[key] = phase, actions, route
        return self._along(route, phase, paid)

    def _along(self, route: Route, phase: Phase, paid: bool) -> LookAhead:
        if route.stage:
            cuts = [route.stage.before, self._staging.cuts[-1]]
            schedule = TileSchedule([route.stage], cuts, self._source)
            in_order = np.array_equal(route.cell, np.arange(cells(cuts[0], {}), dtype=np.uint32))

            def values_at(starts: ByAxis) -> Floats:
                found = schedule.run(starts, Preference()).values
                return found[: len(route.cell)] if in_order else found.take(route.cell)
        else:
            values_at = Probe(self._draws(paid), route.cell).values

        def look_ahead(values: Floats, shift: Shift) -> Floats:
            self._land(phase, values, shift)
            found = values_at(phase.starts)
            with np.errstate(invalid="ignore"):
                return np.add(found, route.reward, out=found) if paid else found

        return look_ahead

    def _draws(self, paid: bool) -> TileSchedule:
        if paid not in self._after_decisions:
            stages = [
                each if paid else each.unpaid() for each in self._staging.stages[self._decided :]
            ]
            cuts = self._staging.cuts[self._decided :]
            self._after_decisions[paid] = TileSchedule(stages, cuts, self._source, visited=True)
        return self._after_decisions[paid]

    def _land(self, phase: Phase, values: Floats, shift: Shift) -> None:
        reaches = [0.0]

        def work(first: int, stop: int, _: int) -> None:
            reaches.append(_land(first, stop, phase.landing, values, *shift, self._source))

        share(work, 0, len(self._source), len(self._source), thread_count())
        self.reach = max(reaches)


def dooming(landing: Indices, doomed: Mask) -> Indices:
    """With these states marked as worth -inf."""
    return np.where(np.append(doomed, False).take(landing, mode="clip"), np.uint32(DOOMED), landing)


def collect(
    phase: Phase, found: Buffer, values: Floats, shift: Shift, result: Buffer, as_residual: bool
) -> Collected:
    """Write a backup's T V - V, or else T V, and its codes, into the phase's states of `result`."""
    parts = [Collected(np.inf, -np.inf, np.inf, -np.inf, 0, 0)]

    def work(first: int, stop: int, _: int) -> None:
        given = phase.states, phase.cell, phase.reward, found, values, *shift, result, as_residual
        parts.append(Collected(*_collect(first, stop, *given)))

    share(work, 0, len(phase.states), 3 * len(phase.states), thread_count())
    return combined(parts)


def combined(parts: Sequence[Collected]) -> Collected:
    low, high, least, most, switched, infinite = zip(*parts, strict=True)
    return Collected(min(low), max(high), min(least), max(most), sum(switched), sum(infinite))


@kernel
def _land(
    first: int,
    stop: int,
    landing: Indices,
    values: Floats,
    origin: float,
    discount: float,
    source: Floats,
) -> float:
    reach = 0.0
    for cell in range(first, stop):
        state = landing[cell]
        if state >= DOOMED:
            source[cell] = -np.inf if state == DOOMED else np.inf
            continue
        value = discount * (values[state] - origin) if discount else 0.0
        source[cell] = value
        if reach < abs(value) < np.inf:
            reach = abs(value)
    return reach


@kernel
def _collect(
    first: int,
    stop: int,
    states: Indices,
    cell: Indices,
    reward: Floats,
    found: Buffer,
    values: Floats,
    origin: float,
    discount: float,
    result: Buffer,
    as_residual: bool,
) -> tuple[float, float, float, float, int, int]:
    low, high, least, most, switched, infinite = np.inf, -np.inf, np.inf, -np.inf, 0, 0
    for at in range(first, stop):
        state, best = states[at], found.values[cell[at]] + (reward[at] if len(reward) else 0.0)
        best = best if best > -np.inf else -np.inf
        code = found.codes[cell[at]] if len(found.codes) else 0
        switched += code != result.codes[state]
        value = best + discount * origin
        residual = best - (values[state] - origin) - (1 - discount) * origin
        result.values[state], result.codes[state] = residual if as_residual else value, code
        if abs(best) == np.inf:
            infinite += 1
            continue
        least, most = min(least, value), max(most, value)
        if abs(residual) < np.inf:
            low, high = min(low, residual), max(high, residual)
    return low, high, least, most, switched, infinite
