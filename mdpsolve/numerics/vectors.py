"""Eight numbers in a register, for kernels that keep sums there over a loop.

The compiler vectorises an innermost loop by itself, but then keeps the sums in memory. Each
function's body says what it does; `teach_numba` gives it that meaning in vector instructions.
"""

from functools import cache
from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import Floats

VECTOR = 8


def repeated(number: float) -> Floats:
    return np.full(VECTOR, number)


def loaded(array: Floats, index: int) -> Floats:
    return np.array(array[index : index + VECTOR])


def larger(one: Floats, other: Floats) -> Floats:
    """The other, where one is NaN."""
    return np.where(one > other, one, other)


def largest(vector: Floats) -> float:
    """It must hold no NaN."""
    return float(vector.max())


def plus_scaled(total: Floats, scale: float, array: Floats, index: int) -> Floats:
    """The product may or may not be rounded before it is added."""
    return total + scale * loaded(array, index)


def store(array: Floats, index: int, vector: Floats) -> None:
    array[index : index + VECTOR] = vector


@cache
def teach_numba() -> None:
    from llvmlite import ir
    from numba import types
    from numba.extending import lower_builtin, models, register_model, type_callable

    class Vector(types.Type):  # type: ignore[misc]
        pass

    vector, machine = Vector("vector"), ir.VectorType(ir.DoubleType(), VECTOR)
    register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, machine))

    def broadcast(builder: Any, number: Any) -> Any:
        first = builder.insert_element(machine(ir.Undefined), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR)(None))

    def address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
        data = context.make_array(kind)(context, builder, array).data
        return builder.bitcast(builder.gep(data, [index]), machine.as_pointer())

    def lower_loaded(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.load(address(context, builder, call.args[-2], *args[-2:]), align=8)

    def maximum(builder: Any, one: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", one, other), one, other)

    def lower_largest(context: Any, builder: Any, call: Any, args: Any) -> Any:
        (most,), numbers = args, ir.VectorType(ir.IntType(32), VECTOR)
        for apart in (4, 2, 1):
            partners = numbers([lane ^ apart for lane in range(VECTOR)])
            most = maximum(builder, most, builder.shuffle_vector(most, most, partners))
        return builder.extract_element(most, ir.IntType(32)(0))

    def lower_plus_scaled(context: Any, builder: Any, call: Any, args: Any) -> Any:
        scale, items = broadcast(builder, args[1]), lower_loaded(context, builder, call, args)
        product = builder.fmul(scale, items, flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    def lower_store(context: Any, builder: Any, call: Any, args: Any) -> Any:
        builder.store(args[2], address(context, builder, call.args[0], *args[:2]), align=8)
        return context.get_dummy_value()

    type_callable(repeated)(lambda _: lambda number: vector)
    type_callable(plus_scaled)(lambda _: lambda total, scale, array, index: vector)
    type_callable(loaded)(lambda _: lambda array, index: vector)
    type_callable(larger)(lambda _: lambda one, other: vector)
    type_callable(largest)(lambda _: lambda given: types.float64)
    type_callable(store)(lambda _: lambda array, index, given: types.none)
    lower_builtin(repeated, types.float64)(lambda _, builder, __, args: broadcast(builder, *args))
    lower_builtin(plus_scaled, vector, types.float64, types.Array, types.uint64)(lower_plus_scaled)
    lower_builtin(loaded, types.Array, types.uint64)(lower_loaded)
    lower_builtin(larger, vector, vector)(lambda _, builder, __, args: maximum(builder, *args))
    lower_builtin(largest, vector)(lower_largest)
    lower_builtin(store, types.Array, types.uint64, vector)(lower_store)
