"""Estimating a model from a log: with its states seen, or hidden."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, overload

from mdpsolve.solvers.learning.fitting import RARE, Fit, fit_seen
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.files import FilePath

if TYPE_CHECKING:
    from mdpsolve.solvers.pomdp.fitting import HiddenFit


@overload
def fit(
    log: FilePath,
    *,
    discount: float | None = ...,
    horizon: int | None = ...,
    criterion: str | None = ...,
    rare: int = ...,
    hidden_states: None = ...,
    seed: int = ...,
) -> Fit: ...
@overload
def fit(
    log: FilePath,
    *,
    discount: float | None = ...,
    horizon: int | None = ...,
    hidden_states: int,
    seed: int = ...,
) -> HiddenFit: ...
def fit(
    log: FilePath,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    criterion: str | None = None,
    rare: int = RARE,
    hidden_states: int | None = None,
    seed: int = 0,
) -> Fit | HiddenFit:
    """Estimate a model from a CSV log of `episode, from, action, reward, to[, terminated]`.

    With `hidden_states`, the log has an `observation` in place of `from` and `to`, and the model
    is a POMDP. That fit is a local optimum: another `seed` may find a better one.
    """
    if hidden_states is None:
        return replace(fit_seen(log, discount, horizon, criterion), rare=rare)
    if criterion is not None:
        cause = f"{option('hidden_states')} takes no {option('criterion')}"
        raise InputError(cause, f"give {option('discount')} or {option('horizon')}")
    from mdpsolve.solvers.pomdp.fitting import fit_hidden

    return fit_hidden(log, hidden_states, seed=seed, discount=discount, horizon=horizon)
