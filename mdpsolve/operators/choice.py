"""Which operator a model gets."""

from mdpsolve.model.model import Model
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.operators.stored import StoredOperator


def operator_of(
    model: Model, comm: Communicator = SERIAL, in_stages: bool = False
) -> BellmanOperator:
    """One of several ranks passes its share of the model, or the whole if it is `in_stages`."""
    model.require_equal_steps("this", "solve, evaluate or simulate the model")
    if in_stages:
        from mdpsolve.operators.staged import StagedOperator

        return StagedOperator(model, comm)
    if model.implicit:
        from mdpsolve.operators.stepwise import StepwiseOperator

        return StepwiseOperator(model)
    if comm is SERIAL:
        return StoredOperator(model.rows, model.discount, model.rounding)
    from mdpsolve.operators.distributed import DistributedOperator

    return DistributedOperator(model.rows, model.discount, model.rounding, comm)
