"""The time and memory that a plan would take, and refusing one that takes too much."""

from typing import NamedTuple

from mdpsolve.numerics.staged.tiling import held_cells
from mdpsolve.numerics.threads import thread_count
from mdpsolve.spec.memory import PROGRAM_BYTES, gigabytes, limit
from mdpsolve.spec.rules.builder import BlockBuilder
from mdpsolve.spec.rules.graph import FormulaGraph
from mdpsolve.spec.rules.staging.cuts import Cut, Quantities
from mdpsolve.spec.rules.staging.planner import StagePlan
from mdpsolve.support.errors import TooLarge
from mdpsolve.support.names import first_few

# The values, a solver's work space, the policy, and where a state enters the chain.
_BYTES_A_STATE = 80
# A value and a code, a value and a state, or a probability and a column.
_BYTES_A_CELL = 12
# On one core, for one backup or to set up: about a quarter of an hour.
MAX_NANOSECONDS = 1e12
# Cells and entries are numbered in 32 bits.
_MAX_COUNT = 2**32 - 3


class Needs(NamedTuple):
    memory: float
    # Nanoseconds on one core, for one run of the chain and to build it.
    run: float
    set_up: float


def needs_of(plan: StagePlan, form: BlockBuilder) -> Needs:
    cuts = _cuts(plan)
    held = held_cells([cut.axes for cut in cuts], 0, len(plan.moves) - 1, {}, thread_count())
    tables = _BYTES_A_CELL * sum(move.sample.entries for move in plan.moves if move.sample)
    memory = PROGRAM_BYTES + (_BYTES_A_STATE + form.solving.horizon) * len(form.states)
    memory += _BYTES_A_CELL * (held + cuts[0].cells + cuts[-1].cells)
    return Needs(
        memory + tables + max((move.memory for move in plan.moves), default=0),
        sum(move.cost for move in plan.moves) + 3 * (cuts[0].cells + cuts[-1].cells),
        sum(move.set_up for move in plan.moves),
    )


def _cuts(plan: StagePlan) -> list[Cut]:
    return [*(move.outlook.cut for move in plan.moves), plan.cut]


def refusal(plan: StagePlan, form: BlockBuilder) -> TooLarge | None:
    needs, entries = (
        needs_of(plan, form),
        [move.sample.entries for move in plan.moves if move.sample],
    )
    if needs.memory > limit() or max([plan.cut.cells, *entries]) > _MAX_COUNT:
        need = f"{gigabytes(needs.memory)} of memory; there are {gigabytes(limit())}"
    elif (slowest := max(needs.run, needs.set_up)) > MAX_NANOSECONDS:
        minutes, most = slowest / 6e10, MAX_NANOSECONDS / 6e10
        need = f"about {minutes:,.0f} minutes for one sweep; the limit is {most:.0f}"
    else:
        return None
    cause = f"the model is too large: even in stages, its {len(form.states):,} states need {need}"
    largest = max(plan.moves, key=lambda move: move.cost + move.set_up, default=None)
    if largest is None:
        return TooLarge(cause, "use fewer or smaller variables", form.source.file, form.line)
    before, after = largest.outlook.cut, largest.after
    axes = [
        *(largest.rows or before.axes),
        *(each for each in before.undecided if each not in after.undecided),
    ]
    parts = [f"{_name(largest.outlook.graph, axis)} ({axis.size:,})" for axis in axes]
    left = largest.outlook.graph.below(
        [*after.terms, *largest.outlook.positions], {r for a in after.axes for r in a.values}
    )
    names = {ref: name for name, ref in form.dynamics.drawn.items()}
    parts += [
        f"the draw {names[draw]}"
        for draw in largest.outlook.draws
        if draw in names and draw not in left
    ]
    cause += f". Its largest stage takes every combination of {first_few(parts, len(parts), 12)}"
    fix = "use fewer or smaller variables, decisions or draws, or tie fewer of them together"
    return TooLarge(cause, fix, form.source.file, form.line)


def _name(graph: FormulaGraph, axis: Quantities) -> str:
    """An axis, by the variables and decisions that it comes from."""
    steps = graph.steps
    names = sorted(
        {steps[given].data.lstrip("#") for ref in axis.values for given in steps[ref].givens}
    )
    return " with ".join(names) or "earlier draws"
