"""A stage as one formula, which is computed afresh at every backup.

Its decisions, or one draw of any kind, are its turns. A draw among a few listed values is written
out instead, as a sum with a term for each, in which the branches not taken have vanished.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, SUM_TOLERANCE, Floats, as_floats, distinct
from mdpsolve.numerics.staged.assembler import MAX_TABLE, Expression
from mdpsolve.numerics.staged.computed import Body, ComputedStage
from mdpsolve.numerics.staged.stage import Axis
from mdpsolve.spec.rules.domains import Range
from mdpsolve.spec.rules.draws import Categorical
from mdpsolve.spec.rules.graph import Lookup, Ref
from mdpsolve.spec.rules.staging.cuts import Outlook, Quantities, Support, cells_of, over
from mdpsolve.spec.rules.staging.lowering import Lowering
from mdpsolve.spec.rules.staging.operations import Builder, Placing, Race, Split
from mdpsolve.spec.rules.staging.step import StepFormulas
from mdpsolve.spec.source import REST_TOLERANCE

MAX_BRANCHES = 256
# The most cells of a draw's table.
_MAX_LISTED = 1 << 24
# Nanoseconds for each lane: of a plain operation, of one that searches a table, and of others.
_PLAIN, _SEARCH = 0.08, 3.0
_SLOW = {"exp": 6.0, "log": 6.0, "sin": 10.0, "cos": 10.0, "**": 15.0, "%": 5.0, "/": 0.3}
_SLOW["read"] = 0.5


class Unsuitable(Exception):
    """The stage cannot be computed in lanes."""


def can_write_out(outlook: Outlook, draw: Ref) -> bool:
    return isinstance(outlook.graph[draw].data, Categorical | Split)


class Computation:
    """The stage that settles all that follows from `known`. A `turning` draw is its turns."""

    def __init__(
        self, step: StepFormulas, outlook: Outlook, known: Support, turning: Ref | None
    ) -> None:
        cut, self._step, self._outlook, self._turning = outlook.cut, step, outlook, turning
        self.terms, live = outlook.settled_by(known)
        # With no draw left, a policy's values are worked out by this stage too, from the states.
        self.finishes = bool(cut.undecided and outlook.draws and known >= outlook.pending)
        if self.finishes:
            live = sorted(each for each in set(outlook.positions) if self._varies(each))
            self.terms, known = list(cut.terms), frozenset([*outlook.known, *outlook.pending])
        givens = [*outlook.axis_of, *filter(None, [turning])]
        self._graph = outlook.graph.starting_from(givens, [*self.terms, *live])
        self._build, self._branches = Builder(self._graph), 0
        self._leaves: dict[Ref, Sequence[Axis]] = {
            ref: [axis] for ref, axis in outlook.axis_of.items()
        }
        self._turns: list[Axis] = [*cut.undecided]
        self._drawn: dict[Ref, Floats] = {}
        self._rounding = 0.0
        if turning:
            self._add_turns(turning)
        made, self.axes = self._made(live), [axis for axis in cut.axes if axis not in known]
        kept = {next(iter(outlook.support[ref])) for ref in live if ref not in made}
        self.axes += [axis for axis in (*cut.axes, *cut.undecided) if axis in kept]
        self.axes += made.values()
        self._roots = self._body(made)
        self._lowering = Lowering(self._graph, self._leaves, list(self._roots.values()))
        if not self._lowering.is_possible:
            raise Unsuitable
        self.turn_count = cells_of(self._turns)
        self.lane_cost = 4 * _PLAIN + sum(map(self._cost, self._lowering.computed))

    def _cost(self, ref: Ref) -> float:
        """For each lane and turn. What is the same in all turns is computed once."""
        step = self._graph[ref]
        searches = isinstance(step.data, Lookup) or (
            isinstance(step.data, Placing) and not isinstance(step.data.domain, Range)
        )
        cost = _SEARCH if searches else _SLOW.get(step.operation, _PLAIN)
        turns = step.operation == "read" or not self._lowering.support[ref].isdisjoint(self._turns)
        return cost if turns else cost / self.turn_count

    def _varies(self, ref: Ref) -> bool:
        return not self._outlook.support[ref] <= {self._outlook.context}

    def _axes_under(self, refs: Sequence[Ref]) -> list[Quantities]:
        support, outlook = self._outlook.support_of(refs), self._outlook
        return [axis for axis in (*outlook.known, *outlook.cut.undecided) if axis in support]

    def _add_turns(self, draw: Ref) -> None:
        """The draw's values and probabilities, for each case of its arguments."""
        step = self._outlook.graph[draw]
        axes = self._axes_under(step.inputs)
        if cells_of(axes) > MAX_TABLE:
            raise Unsuitable
        shape = [axis.listed for axis in axes]
        inputs = self._outlook.graph.compute(step.inputs, over(axes))
        arguments = [np.broadcast_to(each, shape).ravel() for each in inputs]
        examples, case = distinct(arguments, len(arguments[0]))
        arguments = [each.take(examples) for each in arguments]
        if cells_of(axes) * step.data.width(*arguments) > _MAX_LISTED:
            raise Unsuitable
        values, probability, _ = np.broadcast_arrays(*step.data.probabilities(*arguments), examples)
        self._turns, self._probability = [Axis(len(values))], self._graph.given("#probability")
        self._case, self._drawn = (
            case.reshape(shape),
            {draw: values, self._probability: probability},
        )
        self._leaves |= dict.fromkeys(self._drawn, (*axes, *self._turns))
        self._rounding = (step.data.error_a_value + 2 * ROUNDOFF) * (len(values) + 1)

    def _made(self, live: Sequence[Ref]) -> dict[Ref, Quantities]:
        """A new axis for each live quantity that does not follow from one axis that is kept."""
        sizes = {ref: self._step.states.domains[n].size for n, ref in self._step.positions.items()}
        self._ranked: dict[Ref, Expression] = {}
        made, kept = {}, set()
        for axis in (
            () if self.finishes else (*self._outlook.cut.axes, *self._outlook.cut.undecided)
        ):
            own = [ref for ref in live if self._outlook.support[ref] == {axis}]
            if math.prod(sizes.get(ref, math.inf) for ref in own) >= axis.size:
                kept.add(frozenset([axis]))
        for ref in live:
            if self._outlook.support[ref] in kept:
                continue
            if ref in sizes:
                made[ref] = Quantities({ref: np.arange(float(sizes[ref]))})
            else:
                made[ref] = self._listed(ref)
        return made

    def _listed(self, ref: Ref) -> Quantities:
        """The axis of a quantity's distinct values, which must depend on few cells."""
        if self._graph[ref].draws:
            raise Unsuitable
        lowering = Lowering(self._graph, self._leaves, [ref])
        if cells_of(axes := lowering.support[ref]) > 4 * MAX_TABLE:
            raise Unsuitable
        if not all(axis.is_exact for axis in axes if isinstance(axis, Quantities)):
            raise Unsuitable
        node = lowering.table(ref, self._leaf_nodes(), self._order())
        examples, rank = distinct([node.table.ravel()], node.table.size)
        given = self._graph.given(f"#rank {ref}")
        self._ranked[given] = Expression(
            None, (), node.axes, as_floats(rank).reshape(node.table.shape)
        )
        self._leaves[given] = list(node.axes)
        return Quantities({ref: node.table.ravel().take(examples)})

    def _body(self, made: Mapping[Ref, Quantities]) -> dict[str, Ref]:
        graph, build = self._graph, self._build
        ranks = [graph.given(f"#rank {ref}") for ref in made]
        places = [
            rank if rank in self._ranked else ref for ref, rank in zip(made, ranks, strict=True)
        ]
        read = graph.add("read", places, graph[Ref(0)].origin, tuple(made.values()))
        barriers, rewards = build.barriers_and_rewards(self.terms)
        certain = [ref for ref in rewards if not graph[ref].draws]
        paid = [build.defined(build.total(certain))] * bool(certain)
        for ref in rewards:
            if graph[ref].draws:
                self._branches = 0
                paid.append(self._expected(build("note", build.defined(ref), data=np.positive)))
        self._branches = 0
        roots = {"later": self._expected(read)}
        roots |= {"reward": build.total(paid)} if paid else {}
        roots |= {"barrier": build.total(barriers)} if barriers else {}
        return roots | ({"probability": self._probability} if self._turning else {})

    def _expected(self, root: Ref) -> Ref:
        build, step = self._build, self._graph[root]
        if not step.draws:
            self._branches += 1
            if self._branches > MAX_BRANCHES:
                raise Unsuitable
            self._rounding += 8 * ROUNDOFF
            return root
        # A race goes first, as each of its moves has only its own draws.
        ready = (each for each in step.draws if len(self._graph[each].draws) == 1)
        draw = min(
            [each for each in ready if isinstance(self._graph[each].data, Race)] or step.draws
        )
        values, weights, total, sound = self._outcomes(draw)
        branches = [self._expected(*build.substituted([root], {draw: each})) for each in values]
        mean = build.total([build("weigh", *each) for each in zip(weights, branches, strict=True)])
        mean = mean if total is None else build("*", mean, build("/", 1, total))
        unsound: Ref | float = np.inf
        if build.number_of(sound) != 1 and not self._always_counts(draw, root):
            unsound = self._expected(*build.substituted([root], {draw: build.constant(np.nan)}))
        return build("if", build("==", build("barrier", sound), 0), mean, unsound)

    def _always_counts(self, draw: Ref, root: Ref) -> bool:
        """Whether the root needs the draw, whichever branches are taken."""
        needing = {draw}
        for ref in self._graph.below([root]):
            needs = [each in needing for each in self._graph[ref].inputs]
            if needs[0] or all(needs[1:]) if self._graph[ref].operation == "if" else any(needs):
                needing.add(ref)
        return root in needing

    def _outcomes(self, draw: Ref) -> tuple[list[Ref], list[Ref], Ref | None, Ref]:
        """A draw's values, their weights, any sum to divide those by, and whether all is sound."""
        build, step = self._build, self._graph[draw]
        if isinstance(step.data, Split):
            parts = [Placing(step.data.points, field) for field in range(3)]
            position, other, share = (build("position", *step.inputs, data=each) for each in parts)
            return [position, other], [build("-", 1, share), share], None, build(">=", share, 0)
        values, weights = list(map(build.constant, step.data.values.ravel())), list(step.inputs)
        if isinstance(step.data, Race):
            taken = build.total(weights)
            left = build("max", build("-", 1, taken), 0)
            return values, [*weights, left], None, build(">=", taken, 0)
        if len(weights) < len(values):
            left = build("complement", build.total(weights))
            weights.append(build("*", left, build(">", left, REST_TOLERANCE)))
        least = reduce(lambda one, other: build("min", one, other), weights)
        total = build.total(weights := [build("max", each, 0) for each in weights])
        sums_to_one = build("<=", build("abs", build("-", total, 1)), SUM_TOLERANCE + 1e-15)
        return (
            values,
            weights,
            total,
            build("min", build(">=", least, -REST_TOLERANCE), sums_to_one),
        )

    def _order(self) -> list[Axis]:
        return [*self._outlook.known, *self._turns]

    def _leaf_nodes(self) -> dict[Ref, Expression]:
        nodes = {
            r: Expression(None, (), [a], a.values[r]) for r, a in self._outlook.axis_of.items()
        }
        for ref, table in self._drawn.items():
            nodes[ref] = Expression(None, (), self._leaves[ref], table.T.take(self._case, axis=0))
        return nodes | self._ranked

    def stage(self, recurs: Sequence[Axis] | None) -> ComputedStage:
        cut, nodes = self._outlook.cut, self._lowering.nodes(self._leaf_nodes(), self._order())
        body = Body(**dict(zip(self._roots, nodes, strict=True)))
        strides = self._step.code_strides if cut.undecided else None
        cost, rounding = self.lane_cost * self.turn_count, self._rounding + 4 * ROUNDOFF
        return ComputedStage(
            (cut.axes, self.axes), self._turns, strides, body, recurs, cost, rounding
        )

    def following(
        self, before: Sequence[Axis], leaves: Mapping[Ref, Expression], paid: bool
    ) -> ComputedStage:
        """The stage that `finishes`, for decisions that are given as tables, like the variables."""
        roots = {
            key: ref
            for key, ref in self._roots.items()
            if key == "later" or (paid and key == "reward")
        }
        axes = {ref: node.axes for ref, node in leaves.items()}
        lowering = Lowering(self._graph, axes, list(roots.values()))
        nodes = lowering.nodes(leaves, [*filter(None, [self._outlook.context]), *before])
        body = Body(**dict(zip(roots, nodes, strict=True)))
        return ComputedStage((before, self.axes), [], None, body, None, self.lane_cost, 0.0)
