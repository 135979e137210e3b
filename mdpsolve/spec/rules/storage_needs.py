"""The memory that each way of holding a rule spec would take."""

from copy import copy

from mdpsolve.model.model import Model
from mdpsolve.model.transitions import Storage, StorageNeeds
from mdpsolve.numerics.communicator import Size
from mdpsolve.spec.rules.builder import BlockBuilder
from mdpsolve.spec.rules.staging.transitions import StagedRules
from mdpsolve.spec.rules.storage import unstored
from mdpsolve.support.errors import InputError, TooLarge


def storage_needs(form: BlockBuilder, model: Model, size: Size) -> StorageNeeds:
    """Given the model that was made of the form, and the size of one step."""
    transitions = chosen = model.implicit
    matrix = form.solving.bytes_for(*size)
    if form.storage is not Storage.AUTO:
        free = copy(form)
        free.storage = Storage.AUTO
        try:
            chosen = unstored(free)
        except TooLarge:
            chosen = None
    auto = Storage.STAGED if isinstance(chosen, StagedRules) else Storage.MATRIX
    planned = next((each for each in (transitions, chosen) if isinstance(each, StagedRules)), None)
    if form.is_timed and not planned:
        return StorageNeeds(auto, matrix)
    try:
        needs = (planned or StagedRules(form)).needs
    except InputError:
        return StorageNeeds(auto, matrix)
    return StorageNeeds(auto, matrix, needs.memory, needs.set_up / 1e9, needs.run / 1e9)
