"""Where a policy spends its time."""

from __future__ import annotations

import numpy as np

from mdpsolve.core.recurrence import Recurrence
from mdpsolve.core.rows import Floats
from mdpsolve.model import Model
from mdpsolve.planners.evaluation import following
from mdpsolve.policy import Policy


def long_run_shares(model: Model, policy: Policy) -> Floats:
    """The long-run share of time in each state, from the start (or from any state equally)."""
    size = len(model.states)
    start = np.full(size, 1 / size) if model.start is None else model.start
    followed = following(model, policy, model.rows.best_pairs(policy.chance))
    return Recurrence(followed.rows).shares(start)
