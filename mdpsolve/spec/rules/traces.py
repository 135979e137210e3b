"""Keeping traces of rounding out of the operations that would magnify them.

In float64, 0.3 - 0.1 >= 0.2 is false and floor(0.29 * 100) is 28. So before a value is compared,
rounded or taken near a pole, it is moved onto the mark if rounding alone can have put it off.
How far that is follows from its size: what it would be if none of its terms cancelled.
"""

from mdpsolve.spec.formula import Origin
from mdpsolve.spec.rules.graph import FormulaGraph, Kinds, Ref


class Traces:
    """Adds steps to a graph, for a formula. Whole numbers and names need none."""

    def __init__(self, graph: FormulaGraph, origin: Origin) -> None:
        self._graph, self._origin = graph, origin

    def beside(self, value: Ref, mark: Ref) -> Ref:
        """The value, or the mark where the two differ by a trace."""
        steps = self._graph[value], self._graph[mark]
        if all(step.exact for step in steps) or any(step.kinds.codes for step in steps):
            return value
        size = self._add("+", self._size(value), self._size(mark))
        return self._add("onto", value, mark, size)

    def beside_half(self, value: Ref) -> Ref:
        """For rounding, which jumps at whole numbers or at halves."""
        if self._graph[value].exact:
            return value
        return self._add("onto", value, self._add("nearest half", value), self._size(value))

    def beside_zero(self, value: Ref) -> Ref:
        size = self._size(value)
        if self._graph[size].operation == "abs":
            return value  # nothing in it cancels
        return self._add("onto", value, self._constant(0.0), size)

    def _add(self, operation: str, *inputs: Ref) -> Ref:
        return self._graph.add(operation, inputs, self._origin)

    def _constant(self, value: float) -> Ref:
        return self._graph.add("constant", [], self._origin, value, Kinds(whole=value.is_integer()))

    def _size(self, value: Ref) -> Ref:
        sizes = self._graph.sizes
        for ref in self._graph.below([value], sizes):
            sizes[ref] = self._from_inputs(ref)
        return sizes[value]

    def _from_inputs(self, ref: Ref) -> Ref:
        step = self._graph[ref]
        inputs, sizes = step.inputs, [self._graph.sizes[each] for each in step.inputs]
        match step.operation:
            case _ if step.exact:
                pass
            case "+" | "-":
                return self._add("+", *sizes)
            case "sin" | "cos":
                return self._add("+", self._add("abs", ref), *sizes)
            case "complement":
                return self._add("+", self._constant(1.0), *sizes)
            case "*":
                return self._add("*", *sizes)
            case "/":
                return self._add("/", sizes[0], self._add("abs", inputs[1]))
            case "negative" | "abs" | "number" | "onto":
                return sizes[0]
            case "min" | "max":
                first_counts = self._add("<" if step.operation == "min" else ">", *inputs)
                return self._add("if", first_counts, *sizes)
            case "if":
                return self._add("if", inputs[0], *sizes[1:])
        return self._add("abs", ref)
