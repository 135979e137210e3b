"""From steps of a formula graph to an expression for `numerics/staged/lanes.py`.

A step that depends on few enough cells becomes a table, worked out by the graph itself.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from mdpsolve.numerics.arrays import Floats
from mdpsolve.numerics.staged.assembler import MAX_TABLE, Expression, constant, spanning
from mdpsolve.numerics.staged.lanes import Op
from mdpsolve.numerics.staged.stage import Axis
from mdpsolve.spec.rules.domains import Domain, Listed, Points, Range
from mdpsolve.spec.rules.graph import FormulaGraph, Lookup, Ref, Step
from mdpsolve.spec.rules.keys import MIN_CODE, Keys
from mdpsolve.spec.rules.staging.cuts import cells_of

_NAMESAKES = (
    *(Op.MIN, Op.MAX, Op.ABS, Op.ROUND, Op.FLOOR, Op.SQRT, Op.EXP, Op.LOG, Op.SIN, Op.COS),
    *(Op.IF, Op.ONTO, Op.BARRIER, Op.DEFINED, Op.WEIGH),
)
_SAME = {
    "+": Op.ADD,
    "-": Op.SUBTRACT,
    "*": Op.MULTIPLY,
    "/": Op.DIVIDE,
    "**": Op.POWER,
    "%": Op.MODULO,
    "<": Op.LESS,
    "<=": Op.AT_MOST,
    "==": Op.EQUAL,
    "note": Op.NOTE_PEAK,
    **{op.name.lower(): op for op in _NAMESAKES},
}
_DERIVED = {">", ">=", "!=", "not", "negative", "complement", "ceil", "//", "nearest half"}
_SPECIAL = {"number", "undefined", "position", "index", "in", "len", "read"}
# These have work to do in every backup, however few cells they depend on.
_NEVER_TABLES = ("read", "note")
_BUCKETS_A_POINT = 8


class Lowering:
    """`leaves` has a table for each given. `axes` has all theirs, in the order for new tables."""

    def __init__(
        self, graph: FormulaGraph, leaves: Mapping[Ref, Sequence[Axis]], roots: Sequence[Ref]
    ) -> None:
        self._graph, self._roots = graph, roots
        self.support = {ref: frozenset(axes) for ref, axes in leaves.items()}
        tables = set(leaves)
        for ref in graph.below(roots, leaves):
            step = graph[ref]
            axes = frozenset[Axis]().union(*(self.support[each] for each in step.inputs))
            self.support[ref], small = axes, len(axes) < 2 or cells_of(axes) <= MAX_TABLE
            if small and step.operation not in _NEVER_TABLES and tables.issuperset(step.inputs):
                tables.add(ref)
        self.computed = graph.below(roots, tables)
        needed = {*roots, *(each for ref in self.computed for each in graph[ref].inputs)}
        self.tabled = sorted(needed & tables)
        self._node, self._placed = cache(self._new_node), cache(self._new_placed)

    @property
    def is_possible(self) -> bool:
        known = {*_SAME, *_DERIVED, *_SPECIAL}
        return all(self._graph[ref].operation in known for ref in self.computed)

    def table(
        self, ref: Ref, leaves: Mapping[Ref, Expression], order: Sequence[Axis]
    ) -> Expression:
        axes = [axis for axis in order if axis in self.support[ref]]
        known = {r: spanning(each, axes) for r, each in leaves.items() if {*each.axes} <= {*axes}}
        (values,) = self._graph.compute([ref], known)
        return Expression(None, (), axes, np.broadcast_to(values, [axis.size for axis in axes]))

    def nodes(self, leaves: Mapping[Ref, Expression], order: Sequence[Axis]) -> list[Expression]:
        nodes = {ref: self.table(ref, leaves, order) for ref in self.tabled}
        for ref in self.computed:
            step = self._graph[ref]
            nodes[ref] = self._lowered(step, *(nodes[each] for each in step.inputs))
        # The caches are part of a cycle, and would hold the tables until that is collected.
        self._node.cache_clear()
        self._placed.cache_clear()
        return [nodes[root] for root in self._roots]

    def _new_node(self, op: Op | None, *inputs: Expression | float) -> Expression:
        if op is None:
            return constant(*inputs)  # type: ignore[arg-type]
        return Expression(
            op,
            [each if isinstance(each, Expression) else self._node(None, each) for each in inputs],
        )

    def _lowered(self, step: Step, *inputs: Expression) -> Expression:
        node, operation = self._node, step.operation
        if operation == "read":
            return Expression(Op.READ_SCATTERED, inputs, step.data)
        first, last = inputs[0], inputs[-1]
        match operation:
            case "+" if last.op is None and not last.table.any():
                return first
            case ">" | ">=":
                return node(_SAME[operation.replace(">", "<")], last, first)
            case "!=":
                return node(Op.SUBTRACT, 1, node(Op.EQUAL, first, last))
            case "not":
                return node(Op.EQUAL, first, 0)
            case "negative" | "complement":
                return node(Op.SUBTRACT, float(operation == "complement"), first)
            case "ceil":
                return node(Op.SUBTRACT, 0, node(Op.FLOOR, node(Op.SUBTRACT, 0, first)))
            case "//":
                return node(Op.FLOOR, node(Op.DIVIDE, first, last))
            case "nearest half":
                return node(Op.MULTIPLY, node(Op.ROUND, node(Op.ADD, first, first)), 0.5)
            case "number":
                size = node(Op.ABS, first)
                plain = node(Op.MAX, node(Op.LESS, size, MIN_CODE), node(Op.EQUAL, size, np.inf))
                return node(Op.IF, plain, first, np.nan)
            case "undefined":
                return node(None, np.nan)
            case "position":
                return self._placed(step.data.domain, first)[int(step.data.field)]
            case _ if isinstance(lookup := step.data, Lookup):
                rows, columns = lookup.entries.shape
                row = self._found(lookup.tables, first, rows - 1)
                cell = node(
                    Op.SCALE_AND_ADD, row, columns, self._found(lookup.keys, last, columns - 1)
                )
                entry = _taken(lookup.entries.ravel(), cell)
                return node(Op.IF, node(Op.EQUAL, last, last), entry, 0)
        return node(_SAME[operation], *inputs)

    def _below(self, table: Floats, value: Expression) -> Expression:
        """How many of a sorted table's numbers are below the value. Even buckets give a guess."""
        node, count = self._node, _BUCKETS_A_POINT * len(table)
        low, width = table[0], max((table[-1] / 2 - table[0] / 2) / count * 2, 1e-300)
        bucket = node(Op.MULTIPLY, node(Op.SUBTRACT, value, low), 1 / width)
        bucket = node(Op.MIN, node(Op.MAX, bucket, 0), count - 1)
        guess = _taken(table.searchsorted(low + width * (np.arange(count) + 0.5)), bucket)
        return Expression(Op.LOCATE, [value, guess], table=table)

    def _is_near(
        self, keys: Keys, at: Expression, point: Expression, value: Expression
    ) -> Expression:
        node, slack = self._node, keys.slack
        allowed = slack[0] if slack.min() == slack.max() else _taken(slack, at)
        return node(Op.AT_MOST, node(Op.ABS, node(Op.SUBTRACT, value, point)), allowed)

    def _found(self, keys: Keys, value: Expression, missing: float) -> Expression:
        """As `Keys.find`."""
        node = self._node
        if not len(keys.order):
            return node(None, missing)
        nearest = self._below(keys.borders, value) if len(keys.borders) else node(None, 0)
        found = self._is_near(keys, nearest, _taken(keys.sorted, nearest), value)
        return node(Op.IF, found, _as_given(keys, nearest), missing)

    def _new_placed(self, domain: Domain, value: Expression) -> tuple[Expression, ...]:
        """As `domain.place`."""
        node = self._node
        if isinstance(domain, Range):
            return (node(Op.POSITION, value, domain.low, domain.size),)
        assert isinstance(domain, Listed | Points)
        keys = domain.keys
        if isinstance(domain, Listed) or domain.size == 1:
            found = self._found(keys, value, np.nan)
            return found, found, node(Op.SUBTRACT, found, found)
        lower = self._below(keys.sorted[1:], value)
        lower = node(Op.MIN, lower, domain.size - 2)
        upper = node(Op.ADD, lower, 1)
        below, above = _taken(keys.sorted, lower), _taken(keys.sorted, upper)
        share = node(Op.DIVIDE, node(Op.SUBTRACT, value, below), node(Op.SUBTRACT, above, below))
        share = node(Op.IF, self._is_near(keys, lower, below, value), 0, share)
        share = node(Op.IF, self._is_near(keys, upper, above, value), 1, share)
        # A value on the upper point must have that as its position, and one outside none.
        outside = node(Op.MAX, node(Op.LESS, share, 0), node(Op.LESS, 1, share))
        share = node(Op.IF, outside, np.nan, share)
        whole = node(Op.FLOOR, share)
        position = _as_given(keys, node(Op.ADD, lower, whole))
        return position, _as_given(keys, upper), node(Op.SUBTRACT, share, whole)


def _as_given(keys: Keys, rank: Expression) -> Expression:
    """From a position among the sorted keys to one among them as they were given."""
    return rank if (np.diff(keys.order) > 0).all() else _taken(keys.order, rank)


def _taken(table: np.ndarray, position: Expression) -> Expression:
    return Expression(Op.TAKE, [position], table=table.astype(float))
