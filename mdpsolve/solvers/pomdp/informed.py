"""Quick bounds: as if each state were told one step late, and as if nothing were observed.

    Q(s, a) = r(s, a) + discount * sum over o of max over b of sum over s' of
              P(s', o | s, a) Q(s', b)

The first is the fast informed bound, above. The second is the value of a blind policy. See
Hauskrecht, Value-Function Approximations for Partially Observable Markov Decision Processes (2000).
"""

from collections.abc import Callable

import numpy as np

from mdpsolve.numerics.arrays import Floats
from mdpsolve.solvers.pomdp.process import HiddenProcess, chunks


def informed_backup(process: HiddenProcess, bounds: Floats) -> Floats:
    """Upper bounds by state and action, from those of one step later."""
    result = np.empty((process.state_count, process.action_count))
    for action, (moves, seen) in enumerate(zip(process.moves, process.seen, strict=True)):
        later = np.zeros(process.state_count)
        for some in chunks(process.observation_count, bounds.size):
            weighted = bounds[:, :, None] * seen[:, None, some]
            arrivals = (moves @ weighted.reshape(len(bounds), -1)).reshape(weighted.shape)
            later += arrivals.max(axis=1).sum(axis=1)
        result[:, action] = process.reward[action] + process.discount * later
    result += process.allowance
    return result


def hastened(process: HiddenProcess, bounds: Floats, backed_up: Floats) -> Floats:
    """Backed-up upper bounds, with any fall that all of them share carried on to its end."""
    fall = min(float((backed_up - bounds).max()) + 4 * process.allowance, 0.0)
    return backed_up + (0.0 if process.leaks else process.beyond(fall))


def informed_bounds(
    process: HiddenProcess, bounds: Floats, precision: float, must_stop: Callable[[], bool]
) -> Floats:
    """Lower these upper bounds to within `precision` of the fast informed bound."""
    while not must_stop():
        before, bounds = bounds, hastened(process, bounds, informed_backup(process, bounds))
        if process.beyond(float((before - bounds).max()) - 4 * process.allowance) <= precision:
            break
    return bounds


def blind_values(process: HiddenProcess, precision: float, must_stop: Callable[[], bool]) -> Floats:
    """Lower bounds, by action and state, on what repeating that action for ever earns."""
    values, going = process.reward, process.seen.sum(axis=2)
    if isinstance(process.moves[0], np.ndarray):
        # Sweeps alone are slow at a discount near 1. They still prove the answer.
        staying = process.discount * np.array(process.moves) * going[:, None, :]
        values = np.linalg.solve(np.eye(process.state_count) - staying, values[..., None])[..., 0]
    while True:
        before, values = values, repeated(process, going * values)
        changes = values - before
        if process.is_settled(changes, precision) or must_stop():
            sure: Floats = values + np.array([[process.floor(row)] for row in changes])
            return sure


def repeated(process: HiddenProcess, arrivals: Floats) -> Floats:
    return np.array([process.values_before(*each) for each in enumerate(arrivals)])
