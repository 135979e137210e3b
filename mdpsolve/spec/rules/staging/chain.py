"""A rule spec's chain of stages: planned from samples, and then built."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.numerics.jit import expect_work
from mdpsolve.numerics.staged.assembler import Expression
from mdpsolve.numerics.staged.engine import Phase, Route, dooming
from mdpsolve.numerics.staged.stage import Axis, Stage, packed, whole
from mdpsolve.numerics.staged.table import TableStage
from mdpsolve.numerics.staged.tiling import layouts
from mdpsolve.numerics.threads import share, thread_count
from mdpsolve.spec.rules.clock import Terminals
from mdpsolve.spec.rules.graph import Ref
from mdpsolve.spec.rules.space import BLOCK, known_values
from mdpsolve.spec.rules.staging.computing import Computation
from mdpsolve.spec.rules.staging.cuts import Quantities, cells_of
from mdpsolve.spec.rules.staging.ends import Ends, backwards, clock_of
from mdpsolve.spec.rules.staging.planner import Move, Planner, StagePlan
from mdpsolve.spec.rules.staging.step import StepFormulas
from mdpsolve.spec.rules.staging.tabulation import Lister

# Nanoseconds for each state, to take its value into the chain and out again.
_AT_ENDS = 4.0


class Outline(NamedTuple):
    """All that is known before any large table is built."""

    step: StepFormulas
    ends: Ends
    planner: Planner
    plan: StagePlan
    context: Quantities | None
    # The turns of the clock, or just 0; and the length of its cycle, if that is all of them.
    turns: list[int]
    period: int
    has_clock: bool


def outlined(
    step: StepFormulas, restricted: Sequence[str], time: Quantities | None, backups: int
) -> Outline:
    """`restricted` are the variables that `where` uses. About `backups` will be taken."""
    expect_work(np.inf)
    clock = None if time else clock_of(step, restricted)
    turns, period = backwards(clock[1]) if clock else ([0], 0)
    context = step.variable_axis([clock[0]]) if clock else time
    ends = Ends(step, restricted, context, clock and clock[0])
    # Sweeping a clock's turns in order does the work of as many backups.
    planner = Planner(step, context, bool(clock), max(backups, 6 * len(turns)))
    plan = planner.best(ends.first, True)
    return Outline(step, ends, planner, plan, context, turns, period, bool(clock))


class StageChain:
    """The `Staging` of a rule spec."""

    def __init__(
        self, outline: Outline, terminals: Terminals, check: Callable[[StagePlan], None]
    ) -> None:
        """Each plan is put to the `check` before anything large is built for it."""
        self._terminals, self._check = terminals, check
        self.codes_are_actions = outline.step.codes_are_actions
        self._outline, self._step, self.period = outline, outline.step, outline.period
        self.stages: list[Stage] = []
        # The terms that are still to come after the decisions, and any stage that makes all.
        self._later_terms: Sequence[Ref] = outline.ends.first.terms
        self._finishing: Computation | None = None
        moves = list(outline.plan.moves)
        while moves:
            moves = self._build(moves[0], moves[1:])
        cuts = layouts(outline.ends.first.axes, self.stages)
        self.cuts = cast(list[Sequence[Quantities]], cuts)
        acting = ~terminals.at(0).mask | terminals.vary
        self._phases = outline.ends.phases(self.cuts[0], self.cuts[-1], acting, outline.turns)
        self.backup_cost, self.sweep_cost = self._costs()
        self.peak = max(
            float(p.reward.max(initial=0, where=p.reward < np.inf)) for p in self._phases
        )

    def _build(self, move: Move, rest: list[Move]) -> list[Move]:
        """Add a move's stage, and give the moves after it."""
        outline, cut = self._outline, move.outlook.cut
        if isinstance(move.way, Lister) and not move.way.known.is_exact:
            move.way.list_whole()
            if rest:
                # The plan rested on a sample. It may be better to go another way after all.
                self._check(plan := outline.planner.best(cut, not self.stages))
                return list(plan.moves)
        if cut.undecided:
            self._later_terms = move.after.terms
        if isinstance(move.way, Computation):
            self._finishing = move.way if move.way.finishes else None
            timed = outline.context and not outline.has_clock
            self.stages.append(
                move.way.stage(None if timed else [*filter(None, [outline.context])])
            )
            return rest
        found = move.way.known
        given = found.table, bool(cut.undecided), found.rounding, found.peak
        self.stages.append(TableStage(cut.axes, move.rows, found.axes, *given))
        return rest

    def _costs(self) -> tuple[float, float]:
        costs = [stage.cost * cells_of(stage.before) for stage in self.stages]
        sweep = sum(costs[sum(stage.chooses for stage in self.stages) :])
        if self._finishing:
            sweep = costs[-1] / self._finishing.turn_count
        at_ends, turns = _AT_ENDS * cells_of(self.cuts[0]), len(self._phases)
        return turns * (sum(costs) + at_ends), turns * (sweep + at_ends)

    def phases(self, step: int) -> Sequence[Phase]:
        phases, terminals = self._phases, self._terminals
        if (time := self._outline.context) and not self._outline.has_clock:
            phases = [phases[0]._replace(starts={time: step})]
        if terminals.vary:
            phases = [phase.keeping(~terminals.at(step).mask) for phase in phases]
        if (fatal := self.fatal_at(step + 1)) is not None:
            phases = [phase._replace(landing=dooming(phase.landing, fatal)) for phase in phases]
        return phases

    def fatal_at(self, step: int) -> Mask | None:
        return self._terminals.at(step).fatal

    def _known(self, states: Integers, step: int) -> dict[Ref, Floats]:
        known, context = (
            known_values(self._step.graph, self._step.states, states),
            self._outline.context,
        )
        return (
            {ref: each[step] for ref, each in context.values.items()} | known if context else known
        )

    def actions(self, states: Integers, codes: Integers, step: int) -> Integers:
        if self._step.codes_are_actions:
            return codes
        decisions, strides = self._step.decisions, self._step.actions.strides
        actions = np.empty(len(states), np.uint32)
        for first in range(0, len(states), BLOCK):
            some = slice(first, first + BLOCK)
            known = self._known(states[some], step)
            for options, stride in self._step.code_strides.items():
                known |= {
                    r: v.take(codes[some] // stride % options.size)
                    for r, v in options.values.items()
                }
            positions = self._step.graph.compute([each.position for each in decisions], known)
            total = sum(p * strides[d.name] for d, p in zip(decisions, positions, strict=True))
            actions[some] = np.nan_to_num(total)
        return actions

    def _decided(self, phase: Phase, states: Integers, actions: Integers) -> dict[Ref, Floats]:
        step, values = next(iter(phase.starts.values()), 0), self._step.actions.values(actions)
        return self._known(states, step) | {d.value: values[d.name] for d in self._step.decisions}

    @cached_property
    def _paid_at_once(self) -> Ref:
        """The rewards of the state and of the decisions' stages."""
        later = self._outline.ends.first.terms if self._finishing else self._later_terms
        rewards = self._step.build.barriers_and_rewards(
            [t for t in self._step.terms if t not in later]
        )[1]
        return self._step.build.total(rewards)

    def route(self, phase: Phase, states: Integers, actions: Integers, paid: bool) -> Route:
        layout = [] if self._finishing else self.cuts[sum(stage.chooses for stage in self.stages)]
        refs, strides = [ref for axis in layout for ref in axis.values], packed(whole(layout))
        roots = [*refs, *[self._paid_at_once] * paid]
        kind: Any = np.uint32 if cells_of(layout) <= 2**32 else np.uint64
        reward, cell = np.empty(len(states) * paid), np.zeros(len(states), kind)

        def work(first: int, stop: int, _: int) -> None:
            for begin in range(first, stop, BLOCK):
                some = slice(begin, min(begin + BLOCK, stop))
                found = self._step.graph.compute(
                    roots, self._decided(phase, states[some], actions[some])
                )
                values = dict(zip(refs, found, strict=False))
                for axis in layout:
                    cell[some] += (axis.find(values) * strides[axis]).astype(kind)
                if paid:
                    reward[some] = found[-1]

        if roots:
            share(work, 0, len(states), 100 * len(states), thread_count())
        if not self._finishing:
            return Route(reward, cell)
        if states is phase.states:
            return Route(reward, phase.cell, self._following(phase, actions, paid))
        pairs = Axis(len(states))
        known = self._decided(phase, states, actions)
        leaves = {
            r: Expression(None, (), [pairs], np.broadcast_to(v, pairs.size))
            for r, v in known.items()
        }
        return Route(
            reward, np.arange(pairs.size), self._finishing.following([pairs], leaves, paid)
        )

    def _following(self, phase: Phase, actions: Integers, paid: bool) -> Stage:
        """The stage of a policy, whose decisions are tables over the first cut."""
        assert self._finishing
        layout, context = self.cuts[0], self._outline.context
        axes = [*filter(None, [context]), *layout]
        leaves = {
            r: Expression(None, (), [axis], v) for axis in axes for r, v in axis.values.items()
        }
        taken = np.zeros([axis.size for axis in layout], np.uint32)
        taken.ravel()[phase.cell] = actions
        for decision, values in zip(
            self._step.decisions, self._step.actions.values(taken).values(), strict=True
        ):
            leaves[decision.value] = Expression(None, (), layout, values)
        return self._finishing.following(layout, leaves, paid)
