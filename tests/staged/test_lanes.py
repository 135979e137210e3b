"""A formula that is computed in lanes has the values that the graph gives it."""

import numpy as np
import pytest

from mdpsolve.numerics.jit import expect_work
from mdpsolve.numerics.staged.assembler import Expression
from mdpsolve.numerics.staged.computed import Body, ComputedStage
from mdpsolve.numerics.staged.schedule import TileSchedule
from mdpsolve.numerics.staged.stage import Axis, Preference
from mdpsolve.spec.formula import Origin
from mdpsolve.spec.rules import graph as graphs
from mdpsolve.spec.rules.domains import Listed, Points, Range
from mdpsolve.spec.rules.keys import Keys, name_code
from mdpsolve.spec.rules.staging import lowering
from mdpsolve.spec.rules.staging.operations import Builder, Placing

WHOLE = np.array([-7.0, -2, -1, 0, 1, 2, 3, 10, np.nan])
REAL = np.array([*WHOLE, -2.5, -0.3, 1e-300, 0.1, 0.5, 1.5, 2.5, 800, 1e200, np.inf, -np.inf])
UNARY = ["negative", "abs", "round", "floor", "ceil", "nearest half", "not", "number", "barrier"]
UNARY += ["sqrt", "exp", "log", "sin", "cos"]
BINARY = ["+", "-", "*", "/", "**", "min", "max", "==", "!=", "<", "<=", ">", ">=", "weigh"]


def both_ways(monkeypatch, make, values):
    """For every pair of values: the first depends on both axes, so that it is no table."""
    monkeypatch.setattr(lowering, "MAX_TABLE", 0)
    expect_work(np.inf)
    graph, axes = graphs.FormulaGraph(), [Axis(len(values)), Axis(len(values))]
    build, x, y = Builder(graph), graph.given("x"), graph.given("y")
    for ref in (x, y):
        graph.steps[ref] = graph[ref]._replace(may_fail=True)
    root = make(build, build("min", x, build("if", build("==", 1, build("weigh", 0, y)), 0, x)), y)
    lowered = lowering.Lowering(graph, {x: axes[:1], y: axes[1:]}, [root])
    assert root in lowered.computed
    leaves = {
        ref: Expression(None, (), [axis], values) for ref, axis in zip((x, y), axes, strict=True)
    }
    stage = ComputedStage((axes, []), [], None, Body(*lowered.nodes(leaves, axes)), None, 1.0, 0.0)
    found = TileSchedule([stage], [axes, []], np.zeros(1)).run({}, Preference()).values
    (wanted,) = graph.compute([root], {x: values[:, None], y: values})
    np.testing.assert_allclose(found, np.broadcast_to(wanted, (len(values),) * 2).ravel(), 4e-16)


@pytest.mark.parametrize("operation", UNARY)
def test_operations_on_one_value(monkeypatch, operation):
    values = np.append(REAL, [name_code("idle")] * (operation == "number"))
    both_ways(monkeypatch, lambda build, x, _: build(operation, x), values)


@pytest.mark.parametrize("operation", [*BINARY, "//", "%"])
def test_operations_on_two(monkeypatch, operation):
    """The compiler leaves // and % to whole numbers alone."""
    values = REAL if operation in BINARY else WHOLE
    both_ways(monkeypatch, lambda build, x, y: build(operation, x, y), values)


def test_operations_on_three(monkeypatch):
    both_ways(monkeypatch, lambda build, x, y: build("if", x, y, 5), REAL)
    both_ways(monkeypatch, lambda build, x, y: build("onto", x, y, 3e14), REAL)


@pytest.mark.parametrize("operation", ["index", "in"])
def test_look_ups(monkeypatch, operation):
    entries = np.full((3, 4), np.nan if operation == "index" else 0.0)
    entries[:2, :3], entries[2] = np.arange(6).reshape(2, 3), np.nan
    lookup = graphs.Lookup(Keys([2, -1]), Keys([10, 0.5, name_code("idle")]), entries)

    def make(build, x, y):
        return build.graph.add(operation, [x, y], Origin(""), lookup)

    both_ways(monkeypatch, make, np.append(REAL, name_code("idle")))


@pytest.mark.parametrize(
    "domain",
    [Range(-2, 2), Listed({"a": "idle", "3": 3, "half": 0.5}), Points(np.array([1.0]))]
    + [Points(np.array(points)) for points in ([-2, 0, 0.1, 0.7, 3], [2.5, -7, 1, 0])],
    ids=str,
)
def test_placing_in_a_domain(monkeypatch, domain):
    """Either of two points may come first, so what is compared is the mean position."""

    def mean_position(build, x, _):
        if not isinstance(domain, Points):
            return build("position", x, data=Placing(domain))
        one, other, share = (build("position", x, data=Placing(domain, at)) for at in range(3))
        mean = build("+", build("*", build("-", 1, share), one), build("weigh", share, other))
        return build("round", build("*", mean, 1e9))

    both_ways(monkeypatch, mean_position, np.append(REAL, [name_code("idle"), 3 + 1e-15]))
