"""The best epsilon-soft policy is the optimum of a model in which the exploring is built in.

    P'(s, a) = (1 - epsilon) P(s, a) + epsilon * mean over b of P(s, b)

and likewise for the rewards. See Sutton and Barto, Reinforcement Learning (2018), section 5.4.
"""

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import MAX_ENTRIES, ROUNDOFF, denoised, pointers, ranges
from mdpsolve.numerics.rows import Rows
from mdpsolve.support.errors import InputError, option


def softened(model: Model, epsilon: float) -> Model:
    """The model in which, with probability `epsilon`, a random action replaces the chosen one."""
    if not 0 <= epsilon <= 1:
        raise InputError(f"epsilon is {epsilon}", "give a number from 0 to 1")
    if model.observations is not None:
        fix = f"add {option('fully_observable', True, '--fully-observable')}"
        raise InputError(f"{option('epsilon')} needs states that are observed", fix)
    model.require_equal_steps(
        option("epsilon"), "drop it, or evaluate a policy that draws its action"
    )
    model = model.stored(option("epsilon"))
    rows = model.rows
    if not epsilon or not rows.pair_count:
        return model
    acting, choices = ~rows.terminal(), np.diff(rows.first_pair)
    state, own = rows.pair_state(), np.diff(rows.first_entry).astype(np.int64)
    share = epsilon / choices[state]
    by_state = rows.first_entry[rows.first_pair[np.append(acting, True)]]
    spread = np.repeat(share, own) * rows.probability
    # One row for each state that acts: where its random actions lead.
    unpaid = np.zeros(acting.sum())
    mixed = Rows(pointers(acting), by_state, rows.successor, spread, unpaid).merged()
    row = mixed.first_pair[state]
    added = np.diff(mixed.first_entry)[row].astype(np.int64)
    own *= epsilon < 1
    if (total := int((own + added).sum())) > MAX_ENTRIES:
        cause = f"with {option('epsilon')} the model has {total:,} transitions, too many to hold"
        raise InputError(cause)
    first_entry = pointers(own + added).astype(np.int64)
    successor, probability = np.empty(total, np.uint32), np.empty(total)
    places = ranges(first_entry[:-1] + own, added)
    sources = ranges(mixed.first_entry[row], added)
    successor[places], probability[places] = mixed.successor[sources], mixed.probability[sources]
    if epsilon < 1:
        places = ranges(first_entry[:-1], own)
        successor[places], probability[places] = rows.successor, (1 - epsilon) * rows.probability

    dead = rows.reward == -np.inf
    paid = np.where(dead, 0.0, rows.reward)
    reward, size, error = (
        (1 - epsilon) * each + np.bincount(state, share * each)[state]
        for each in (paid, np.abs(paid), rows.reward_errors())
    )
    # 1 - epsilon magnifies the rounding of epsilon itself.
    terms = int(np.diff(by_state).max()) + 8 + (1 / (1 - epsilon) if epsilon < 1 else 0)
    rounding = model.rounding + terms * ROUNDOFF
    reward, noise = denoised(reward, size, rounding)
    reward[dead] = -np.inf
    soft = Rows.of(rows.first_pair, first_entry, successor, probability, reward)
    return model.with_rows(
        soft.with_rewards(reward, error + noise),
        name=f"{model.name or model.file or 'model'}, acting at random with chance {epsilon:g}",
        rounding=rounding,
        rules=None,
        unmerged=None,
        expect=None,
    )
