"""The keywords that a study passes on to `solve`."""

from __future__ import annotations

from numpy.typing import ArrayLike

from mdpsolve.solvers.run import LimitOptions
from mdpsolve.support.files import FilePath


class MethodOptions(LimitOptions, total=False):
    """Those that also apply to a given policy, and to hidden states."""

    method: str
    tol: float | None


class SolveOptions(MethodOptions, total=False):
    sweeps: int | None
    initial: ArrayLike | None
    checkpoint: FilePath | None
