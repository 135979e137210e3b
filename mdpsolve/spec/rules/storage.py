"""Whether a rule spec is held as its matrix or as a chain of stages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mdpsolve.model.transitions import Storage
from mdpsolve.spec.rules.builder import BlockBuilder, PerState
from mdpsolve.support.errors import TooLarge

if TYPE_CHECKING:
    from mdpsolve.spec.rules.implicit import ImplicitRules
    from mdpsolve.spec.rules.staging.transitions import StagedRules

# Nanoseconds on one core. For the matrix: to build it, by candidate and by outcome; to build a step
# at all; and for an entry in a backup, of which a stored solve needs fewer.
_CANDIDATE, _ENTRY, _STEP, _STORED_BACKUP, _STORED_BACKUPS = 30, 25, 4e5, 1.0, 10
# In continuous time rows are built an event at a time and then reduced, and chains mix slowly.
_TIMED = 5
# Planning and loading kernels take about this long, so a matrix that is quicker needs no rival.
_START_OF_STAGES = 8e8
# Beyond this much, memory counts as time does.
_MODEST_BYTES = 2e9


def unstored(form: BlockBuilder) -> ImplicitRules | None:
    """The form's transitions, unless its rows are to be built now."""
    as_matrix = None
    if form.time:
        from mdpsolve.spec.rules.implicit import ImplicitRules

        as_matrix = ImplicitRules(form)
    forced = form.storage is Storage.STAGED
    if form.storage is Storage.MATRIX:
        return as_matrix
    storable = None if forced else form.storable
    matrix_time = _matrix_time(form, storable) if isinstance(storable, PerState) else float("inf")
    if matrix_time < _START_OF_STAGES or (
        form.solving.needs_matrix and isinstance(storable, PerState)
    ):
        return as_matrix
    staged = _staged(form)
    try:
        staged.check()
    except TooLarge:
        if isinstance(storable, PerState):
            return as_matrix
        raise
    needs = staged.needs
    staged_time = _START_OF_STAGES + needs.set_up + needs.run * staged.backups
    return staged if staged_time * _crowding(needs.memory) < matrix_time else as_matrix


def _staged(form: BlockBuilder) -> StagedRules:
    if form.is_timed:
        from mdpsolve.spec.rules.staging.timed import TimedStagedRules

        return TimedStagedRules(form)
    from mdpsolve.spec.rules.staging.transitions import StagedRules

    return StagedRules(form)


def _crowding(memory: float) -> float:
    return max(1.0, memory / _MODEST_BYTES)


def _matrix_time(form: BlockBuilder, each: PerState) -> float:
    candidates, pairs, entries = (len(form.states) * count for count in each)
    building = _STEP + _CANDIDATE * candidates + _ENTRY * max(entries, form.summed)
    backups = form.solving.horizon or _STORED_BACKUPS
    total = building * form.clock.steps + _STORED_BACKUP * entries * backups
    total *= _crowding(form.solving.bytes_for(len(form.states), pairs, entries))
    return total * (_TIMED if form.is_timed else 1)
