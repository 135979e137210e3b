"""Batch TD(0) and batch Monte Carlo: the values of whatever policy made a log."""

from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.numerics.jit import kernel
from mdpsolve.solvers.learning.fitting import Fit, fit_seen
from mdpsolve.solvers.mdp import policy_values
from mdpsolve.support.errors import InputError, option, suggest
from mdpsolve.support.files import FilePath

METHODS = ("td", "monte-carlo")
# A return counts as whole once what is missing from it weighs this little.
_NEGLIGIBLE = 1e-6


class LogValues(NamedTuple):
    """A value for each of `fit.model.states`, NaN where the log gives none, and the number of steps
    or returns behind it. `left_out` counts the first visits whose return was cut short."""

    fit: Fit
    method: str
    values: Floats
    samples: Integers
    left_out: int = 0

    def __repr__(self) -> str:
        return f"<LogValues by {self.method}: {len(self.values):,} states>"


def learn_from_log(log: FilePath, method: str = "td", *, discount: float | None) -> LogValues:
    """Replay a log until the estimates settle.

    Batch TD(0) settles where its errors sum to 0 in every state. Those are the Bellman equations
    of the fitted model under the log's frequencies, so they are solved rather than iterated.
    """
    if method not in METHODS:
        raise InputError(f"'{method}' does not learn from a log", suggest(method, METHODS))
    if discount is None:
        raise InputError("a log states no discount", f"give {option('discount')}")
    fitted = fit_seen(log, discount, horizon=None, criterion=None)
    if method == "monte-carlo":
        return _mean_returns(fitted)
    values = policy_values(fitted.model, fitted.frequencies, strict=False).values
    return LogValues(fitted, method, values, np.bincount(fitted.log.state, minlength=len(values)))


def _mean_returns(fitted: Fit) -> LogValues:
    log, size = fitted.log, len(fitted.model.states)
    if len(jumps := log.jumps()):
        name = log.states[log.state[jumps[0]]]
        cause = f"this step is from '{name}', where the one before did not lead"
        fix = f"list all of each episode's steps in order, or use {option('method', 'td')}"
        raise InputError(cause, fix, log.file, int(log.lines[jumps[0]]))
    returns, missing = np.empty((2, len(log.state)))
    last, ended = np.append(log.begins[1:], True), log.terminal[log.successor]
    _sum_back(log.reward, last, ended, fitted.model.discount, returns, missing)
    first_visits = np.unique(np.cumsum(log.begins) * size + log.state, return_index=True)[1]
    whole = first_visits[missing[first_visits] <= _NEGLIGIBLE]
    if not len(whole):
        cause = "every episode is cut short, so the log holds no whole return"
        fix = f"use {option('method', 'td')}, or add a `terminated` column"
        raise InputError(cause, fix, log.file)
    samples = np.bincount(log.state[whole], minlength=size)
    values = np.where(log.terminal, 0.0, np.nan)
    totals = np.bincount(log.state[whole], returns[whole], size)
    np.divide(totals, samples, out=values, where=samples > 0)
    return LogValues(fitted, "monte-carlo", values, samples, len(first_visits) - len(whole))


@kernel
def _sum_back(
    reward: Floats, last: Mask, ended: Mask, discount: float, returns: Floats, missing: Floats
) -> None:
    """Each step's return as far as it is logged, and the weight of what would have followed."""
    total, rest = 0.0, 0.0
    for step in range(len(reward) - 1, -1, -1):
        if last[step]:
            total, rest = 0.0, 0.0 if ended[step] else 1.0
        total, rest = reward[step] + discount * total, discount * rest
        returns[step], missing[step] = total, rest
