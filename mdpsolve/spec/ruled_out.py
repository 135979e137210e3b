"""What a reward of -inf does to the rows that a spec builds: see `Rows.without_ruled_out`."""

import numpy as np

from mdpsolve.model.process import Outcomes
from mdpsolve.numerics.arrays import Floats, Integers, Mask, owners, pointers
from mdpsolve.numerics.rows import Rows
from mdpsolve.spec.form import RowBlock


def fatal_states(terminal_value: Floats) -> Mask | None:
    """The terminal states that are worth -inf, if there are any."""
    fatal: Mask = terminal_value == -np.inf
    return fatal if fatal.any() else None


def without_ruled_out(
    block: RowBlock, states: Integers | int, fatal: Mask | None, fatal_next: Mask | None = None
) -> RowBlock:
    """The stored form of a block, given its states or the first of a range of them.

    Terminal values are stored finite. So a `fatal` state becomes a dead end, and every pair that
    may lead to one is ruled out, as it must be even on the last step before a horizon.
    `fatal_next` has those of the next step, if they are others.
    """
    if not isinstance(states, np.ndarray):
        states = states + np.arange(len(block.pair_counts))
    if fatal is not None:
        block = _with_fatal_pairs(block, fatal[states], fatal if fatal_next is None else fatal_next)
    if block.reward.min(initial=0.0) > -np.inf:
        return block
    ends = pointers(block.pair_counts), pointers(block.entry_counts)
    rows = Rows.of(*ends, block.successor, block.probability, block.reward)
    rows, kept = rows._replace(reward_error=block.reward_error).without_ruled_out()
    # The rows number their own states from 0, and their successors as the whole model does.
    staying = rows.first_entry[:-1][rows.reward == -np.inf]
    rows.successor[staying] = states[rows.successor[staying]]
    return RowBlock(
        np.diff(rows.first_pair),
        block.action[kept],
        rows.reward,
        np.diff(rows.first_entry),
        rows.successor,
        rows.probability,
        rows.reward_error,
    )


def _with_fatal_pairs(block: RowBlock, own: Mask, fatal: Mask) -> RowBlock:
    reward, errors = block.reward.copy(), block.reward_error
    reward[owners(pointers(block.entry_counts))[fatal[block.successor]]] = -np.inf
    at = pointers(block.pair_counts)[:-1][own].astype(np.int64)
    return block._replace(
        pair_counts=block.pair_counts + own,
        action=np.insert(block.action, at, 0),
        reward=np.insert(reward, at, -np.inf),
        entry_counts=np.insert(block.entry_counts, at, 0),
        reward_error=np.insert(errors, at, 0.0) if len(errors) else errors,
    )


def stored_outcomes(pair_counts: Integers, outcomes: Outcomes, fatal: Mask | None) -> Outcomes:
    """The outcomes of the pairs that `without_ruled_out` keeps, given those of every pair."""
    first_entry, successor, probability, paid = outcomes
    worst = np.minimum.reduceat(paid, first_entry[:-1].astype(np.int64))
    if fatal is None and worst.min() > -np.inf:
        return outcomes
    block = RowBlock(
        pair_counts, np.zeros(len(worst), int), worst, np.diff(first_entry), successor, probability
    )
    kept = without_ruled_out(block, 0, fatal)
    # The outcomes' rewards take the same route as their probabilities.
    paid = without_ruled_out(block._replace(probability=paid), 0, fatal).probability
    paid[np.repeat(kept.reward == -np.inf, kept.entry_counts)] = -np.inf
    return Outcomes(
        pointers(kept.entry_counts), kept.successor.astype(np.uint32), kept.probability, paid
    )
