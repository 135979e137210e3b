"""A formula's expected value. Each term of a sum is averaged over its own draws alone."""

import numpy as np

from mdpsolve.model.process import Means
from mdpsolve.numerics.arrays import NOTHING, ROUNDOFF, Floats, denoised
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Step, Values
from mdpsolve.spec.rules.summation import Summation


class Mean:
    def __init__(self, graph: FormulaGraph, root: Ref) -> None:
        self.graph, self.root = graph, root
        # Steps whose mean follows from their inputs' means, and the terms beneath those.
        linear: set[Ref] = set()
        terms: set[Ref] = set()
        pending = [root]
        while pending:
            ref = pending.pop()
            if not self._is_linear(graph[ref]):
                terms.add(ref)
            elif ref not in linear:
                linear.add(ref)
                pending.extend(graph[ref].inputs)
        self.linear = sorted(linear)
        self.certain = sorted(ref for ref in terms if not graph[ref].draws)
        self.random = [Summation(graph, [ref]) for ref in sorted(terms) if graph[ref].draws]

    def _is_linear(self, step: Step) -> bool:
        draws = [self.graph[each].draws for each in step.inputs]
        match step.operation:
            case _ if not step.draws:
                return False
            case "*" if all(draws) and step.may_be_infinite:
                return False  # a mean would hide the factor's sign, and its zeros
            case "*":
                return draws[0].isdisjoint(draws[1])
            case "/":
                return not draws[1]
            case "if":
                return not draws[0]
        return step.operation in ("+", "-", "negative")

    def __call__(self, known: Values, count: int) -> Means:
        """NaN where the formula is undefined for an outcome that can happen."""
        graph = self.graph
        mean = dict(zip(self.certain, graph.compute(self.certain, known), strict=True))
        if not self.random:
            return Means(np.broadcast_to(mean[self.root], count), ROUNDOFF, NOTHING)
        # What each mean would be if no terms cancelled.
        size = {ref: abs(value) for ref, value in mean.items()}
        error = (len(self.linear) + len(self.certain)) * ROUNDOFF
        with np.errstate(all="ignore"):
            for summation in self.random:
                (ref,) = summation.roots
                mean[ref], size[ref], term_error = _average(summation, known, count)
                error += term_error
            for ref in self.linear:
                step = graph[ref]
                mean[ref] = graph.run(step, [mean[each] for each in step.inputs])
                adding = step._replace(operation=step.operation.replace("-", "+"))
                size[ref] = abs(graph.run(adding, [size[each] for each in step.inputs]))
            value, noise = denoised(mean[self.root], size[self.root], error)
            if (endless := np.isinf(size[self.root])).any():
                value = np.where(endless & np.isfinite(value), np.nan, value)
                noise = np.where(endless, 0.0, noise)
        return Means(np.broadcast_to(value, count), error, np.broadcast_to(noise, count))


def _average(summation: Summation, known: Values, count: int) -> tuple[Floats, Floats, float]:
    start, case = summation.cases(known, count)
    parts, error = [], 0.0
    for sheet in summation.outcomes(start):
        terms = sheet.values[summation.roots[0]] * sheet.probability
        if not (possible := sheet.probability > 0).all():
            terms = np.where(possible, terms, 0.0)
        parts.append(np.broadcast_to([terms.sum(axis=0), abs(terms).sum(axis=0)], (2, sheet.cases)))
        error = max(error, sheet.error + (len(terms) + 1) * ROUNDOFF)
    both = np.concatenate(parts, axis=1)
    mean, size = both if case is None else both.take(case, axis=1)
    return mean, size, error
