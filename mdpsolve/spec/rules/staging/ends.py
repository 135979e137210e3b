"""The two ends of a chain: where each state enters it, and the state at which each cell lands."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import NOTHING, Floats, Indices, Integers, Mask, distinct
from mdpsolve.numerics.staged.engine import NOWHERE, Phase
from mdpsolve.numerics.staged.stage import Axis, ByAxis, offsets, packed, whole
from mdpsolve.spec.rules.domains import Combinations
from mdpsolve.spec.rules.staging.cuts import Cut, Outlook, Quantities, over
from mdpsolve.spec.rules.staging.step import StepFormulas

# Where `where` keeps less than this share of some variables' combinations, they share an axis.
_SPARSE = 0.3
# A clock is worth a run of the chain for each of its turns, if each has this many states.
MIN_STATES_A_TURN = 4000


def clock_of(step: StepFormulas, restricted: Sequence[str]) -> tuple[str, Integers] | None:
    """The largest variable that moves by itself for certain, and its next positions."""
    found = None
    for name, ref in step.positions.items():
        domain, given = step.states.domains[name], step.graph.given(name)
        alone = step.graph[ref].givens == {given} and not step.graph[ref].draws
        worthwhile = 1 < domain.size <= len(step.states) / MIN_STATES_A_TURN
        if alone and worthwhile and name not in restricted:
            (moved,) = step.graph.compute([ref], {given: domain.values(np.arange(domain.size))})
            moves = (moved != np.arange(domain.size)).any() and not np.isnan(moved).any()
            if moves and (found is None or domain.size > len(found[1])):
                found = name, moved.astype(np.int64)
    return found


def backwards(following: Integers) -> tuple[list[int], int]:
    """A clock's turns, each after its next if that can be; and their number, if they go round."""
    order: dict[int, None] = {}
    for turn in range(len(following)):
        path: dict[int, None] = {}
        while turn not in order and turn not in path:
            path[turn], turn = None, int(following[turn])
        order |= dict.fromkeys(reversed(path))
    turns = list(order)
    is_cycle = all(
        following[turn] == before for before, turn in zip(np.roll(turns, 1), turns, strict=True)
    )
    return turns, len(turns) * is_cycle


class Ends:
    """`restricted` are the variables that `where` uses. A `clock` is the context's variable."""

    def __init__(
        self,
        step: StepFormulas,
        restricted: Sequence[str],
        context: Quantities | None,
        clock: str | None,
    ) -> None:
        self._step, self._context, self._clock = step, context, clock
        graph, states = step.graph, step.states
        variables = {graph.given(name) for name in states.domains}
        # What a state alone pays is added last, and keeps no axis alive.
        self._own = [t for t in step.terms if graph[t].givens <= variables and not graph[t].draws]
        self._axes = {name: step.variable_axis([name]) for name in states.domains if name != clock}
        self._joint: tuple[Quantities, Integers] | None = None
        if len(states) < _SPARSE * states.all_count:
            codes = self._among(restricted)
            examples, which = distinct([codes], len(codes))
            some = Combinations(
                {name: states.domains[name] for name in restricted}, codes[examples]
            )
            self._joint = step.variable_axis(restricted, some), which
            self._axes = {name: a for name, a in self._axes.items() if name not in restricted}
        self._all = [*(self._joint[:1] if self._joint else ()), *self._axes.values()]
        terms = tuple(each for each in step.terms if each not in self._own)
        cut = Cut(tuple(self._all), tuple(each.options for each in step.decisions), terms)
        outlook = Outlook(graph, cut, list(step.positions.values()), context)
        needed = outlook.support_of([*terms, *outlook.positions])
        self.first = cut._replace(axes=tuple(axis for axis in self._all if axis in needed))

    def _among(self, names: Sequence[str]) -> Integers:
        """Each state's number among the combinations of these variables."""
        states = self._step.states
        some = Combinations({name: states.domains[name] for name in names})
        return self._by_state(some.strides)

    def _by_state(self, strides: Mapping[str, int]) -> Integers:
        """For each state, the sum of its variables' positions times these."""
        states = self._step.states
        if states.codes is None:
            axes = {name: Axis(d.size) for name, d in states.domains.items()}
            by_axis = {axes[name]: stride for name, stride in strides.items()}
            return offsets(whole(list(axes.values())), by_axis).view(np.int64)
        total = np.zeros(len(states), np.int64)
        for name, stride in strides.items():
            total += states.codes // states.strides[name] % states.domains[name].size * stride
        return total

    def _cells(self, layout: Sequence[Quantities]) -> Indices:
        strides = packed(whole(layout))
        by_name = {name: strides[axis] for name, axis in self._axes.items() if axis in strides}
        if self._clock and self._context in strides:
            by_name[self._clock] = strides[self._context]
        cell = self._by_state(by_name)
        if self._joint and self._joint[0] in strides:
            cell += self._joint[1] * strides[self._joint[0]]
        return cell.astype(np.uint32)

    def _rewards(self) -> Floats:
        if not self._own:
            return NOTHING
        worth, graph = self._step.build.worth(self._own), self._step.graph
        known = [*self._all, *[self._context] * bool(self._clock)]
        axes = [axis for axis in known if axis and not graph[worth].givens.isdisjoint(axis.values)]
        (values,) = graph.compute([worth], over(axes))
        return np.broadcast_to(values, [axis.size for axis in axes]).take(self._cells(axes))

    def _landing(self, layout: Sequence[Quantities], turn: int) -> Indices:
        step, known = self._step, over(layout)
        if self._clock and self._context:
            known |= {ref: values[turn] for ref, values in self._context.values.items()}
        positions = step.graph.compute(list(step.positions.values()), known)
        code: Any = np.zeros(())
        # The small arrays go first, so that few sums are as large as the cut.
        for name, position in sorted(
            zip(step.positions, positions, strict=True), key=lambda each: each[1].size
        ):
            code = code + position * step.states.strides[name]
        code = np.broadcast_to(code, [axis.size for axis in layout]).ravel()
        lost = np.isnan(code)
        if step.states.codes is not None:
            code = step.states.index_of(np.where(lost, -1, code).astype(np.int64))
            lost = code < 0
        return (np.where(lost, NOWHERE, code) if lost.any() else code).astype(np.uint32)

    def phases(
        self,
        first: Sequence[Quantities],
        last: Sequence[Quantities],
        acting: Mask,
        turns: Sequence[int],
    ) -> list[Phase]:
        """One for each of the clock's turns, given the layouts of the first and last cuts."""
        cell, reward = self._cells(first), self._rewards()
        turn_of = self._by_state({self._clock: 1}) if self._clock else 0
        phases = []
        for turn in turns:
            states = np.flatnonzero(acting & (turn_of == turn)).astype(np.uint32)
            own = slice(None) if len(states) == len(acting) else states
            starts: ByAxis = {self._context: turn} if self._context else {}
            paid = reward[own] if len(reward) else reward
            phases.append(Phase(starts, states, cell[own], paid, self._landing(last, turn)))
        return phases
