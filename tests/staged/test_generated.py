"""In stages, a rule spec has the answers that its matrix gives."""

import collections
import os

import numpy as np
import pytest

import mdpsolve
from mdpsolve.numerics.staged import computed, schedule, table, tiling
from mdpsolve.numerics.staged.lanes import WIDTH, Op
from mdpsolve.solvers import mdp
from mdpsolve.spec.rules.staging import ends, lowering, planner, tabulation
from tests.staged.generated import CRITERIA, generated

COUNT = int(os.environ.get("MDPSOLVE_EXAMPLES", "20"))
# What large models meet, brought down to the size of these.
STYLES = {
    "tables": {},
    "tiled": {
        (tiling, "TILE_CELLS"): 6,
        (tabulation, "_SAMPLE"): 16,
        (tabulation, "_BLOCK"): 200,
        (ends, "MIN_STATES_A_TURN"): 2,
        (planner, "_CALL"): 0,
    },
    "computed": {
        (planner, "MIN_COMPUTED"): 0,
        (tabulation, "_NANOSECONDS_AN_OUTCOME"): 1e6,
        (lowering, "MAX_TABLE"): 8,
        (computed, "_MAX_LANES"): 4,
        (computed, "_MANY_OPTIONS"): 5,
        (tiling, "TILE_CELLS"): 20,
        (ends, "MIN_STATES_A_TURN"): 2,
    },
}


_TABLES = {(kind, run) for kind in ("choice", "draw") for run in ("run", "cell")}
# The rarer functions have a test of their own.
_RARE = {Op.SIN, Op.COS, Op.EXP}
MET = {
    "tables": {*_TABLES, "transposed"},
    "tiled": {"tiles", "clock"},
    "computed": {"tiles", "clock", *Op} - _RARE,
}


def in_style(monkeypatch, style):
    for (module, name), value in STYLES[style].items():
        monkeypatch.setattr(module, name, value)


def named(model, table, marked):
    states = table.lists.pair_state()[marked].tolist()
    return set(zip(states, model.actions.take(table.action[marked]), strict=True))


def agree(found, known, slack):
    finite = np.isfinite(known)
    assert np.array_equal(found[~finite], known[~finite])
    assert np.all(abs(found[finite] - known[finite]) <= np.broadcast_to(slack, len(known))[finite])


def compare(spec, monkeypatch, method="auto", tol=1e-8):
    """Gives the staged model, or None if its states have different gains."""
    stored, staged = (mdpsolve.load(spec, storage=each) for each in ("matrix", "staged"))
    known = mdpsolve.solve(stored, tol=tol / 10)
    if (
        known.gains is not None
        and np.ptp(known.gains[np.isfinite(known.gains)] if np.isfinite(known.gains).any() else [0])
        > 1e-9
    ):
        agree(mdpsolve.solve(staged).gains, known.gains, 2e-6)
        return None
    with monkeypatch.context() as patch:
        patch.setattr("mdpsolve.operators.stepwise.StepwiseOperator", None)
        found = mdpsolve.solve(staged, method, tol=tol)
        everything = np.arange(len(stored.states))
        ours, may_tie = found.pair_table(everything), found.may_tie
        earned = mdp.policy_values(staged, found.chosen, tol=tol)
    agree(found.proven, known.proven, found.error_bounds + known.error_bounds)
    agree(
        earned.proven,
        known.proven,
        earned.error_bounds + 2 * found.error_bound + known.error_bounds,
    )
    theirs = known.pair_table(everything)
    assert np.array_equal(ours.first_pair, theirs.first_pair)
    assert staged.actions.take(ours.action) == stored.actions.take(theirs.action)
    assert np.array_equal(may_tie, np.diff(ours.lists.keep(ours.tied).first_pair) > 1)
    if known.gains is None:
        agree(ours.q, theirs.q, ours.error_bounds + theirs.error_bounds)
        assert named(staged, ours, ours.tied) == named(stored, theirs, theirs.tied)
    elif not (may_tie.any() or known.may_tie.any()):
        # A bias is centred to a millionth of its range.
        size = abs(known.values).max(initial=0, where=np.isfinite(known.values))
        agree(found.values, known.values, max(1e-4, 1e-6 * size))
    return staged


def kinds_in(model):
    """The kinds of stage that a model's backup runs, and the operations of computed ones."""
    chain = model.implicit.staging()
    kinds = {"clock"} if len(chain.phases(0)) > 1 else set()
    pending = list(schedule.TileSchedule(chain.stages, chain.cuts, np.zeros(0))._nodes)
    while pending:
        node = pending.pop()
        pending += node.body
        if node.tiles:
            kinds.add("tiles")
        elif isinstance(node.call, table._TransposingPass):
            kinds.add("transposed")
        elif isinstance(stage := node.call._stage, table.TableStage):
            kinds.add(
                (
                    "choice" if stage.chooses else "draw",
                    "run" if node.call._walk.run >= 8 else "cell",
                )
            )
        else:
            kinds |= set(map(Op, node.call._program.instructions[::WIDTH]))
    return kinds


@pytest.mark.parametrize("style", STYLES)
def test_staged_and_stored_answers_agree(style, monkeypatch):
    in_style(monkeypatch, style)
    met = collections.Counter()
    for seed in range(COUNT):
        for criterion in CRITERIA:
            spec = generated(seed + 1000 * list(STYLES).index(style), criterion)
            try:
                model = compare(spec, monkeypatch)
            except Exception as error:
                error.add_note(f"seed {seed}, {criterion}: {spec}")
                raise
            met.update(kinds_in(model) if model else ())
    assert MET[style] <= met.keys()
