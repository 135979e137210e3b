"""The process y' = mu + rho y + sigma e, with e standard normal, as a Markov chain on a grid."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats
from mdpsolve.spec.formula import Origin
from mdpsolve.spec.rules.continuous import between, normal_sides
from mdpsolve.spec.rules.draws import MIN_CHANCE, Distribution, Probabilities
from mdpsolve.spec.rules.keys import Keys

MAX_POINTS = 2_000


class Autoregression(Distribution):
    """The argument is one of the `points`. Each has a column of `probability`."""

    def __init__(self, points: Floats, probability: Floats) -> None:
        self.points, self.values = points, points[:, None]
        self.probability = probability * (probability > MIN_CHANCE)
        # A probability's roundings grow with the grid, however few of its points can follow.
        fewest = int(np.count_nonzero(self.probability, axis=0).min())
        self.error_a_value = (32 + 4 * len(points) / fewest) * ROUNDOFF
        self._keys = Keys(points)

    def table(self, *arguments: Floats) -> Probabilities:
        return self.values, self.probability[:, self._keys.nearest(arguments[0])]

    def fault(self, *arguments: float) -> tuple[str, str]:
        return "the value is not on the process's grid", ""


def chain_of(
    method: str, origin: Origin, arguments: list[Any], options: dict[str, Any]
) -> Autoregression:
    """By Tauchen's or Rouwenhorst's method."""
    mu, reach = options.get("mu", Fraction(0)), options.get("n_std", Fraction(3))
    if not all(isinstance(each, Fraction) for each in [*arguments, mu, reach]):
        raise origin.error(f"{method} takes finite constants", "give numbers or params")
    count, rho, sigma = arguments
    if count % 1 or not 2 <= count <= MAX_POINTS:
        fix = f"write {method}(n, rho, sigma), with n from 2 to {MAX_POINTS:,}"
        raise origin.error(f"{float(count):g} is no number of points", fix)
    if abs(float(rho)) >= 1 or sigma <= 0 or reach <= 0:
        fix = "give rho between -1 and 1, and " + "n_std and " * ("n_std" in options)
        raise origin.error("this is no stationary process", f"{fix}sigma above 0")
    # In units of sigma, about the long-run mean.
    deviations = float(reach) if method == "tauchen" else math.sqrt(count - 1)
    half_step = deviations / math.sqrt(1 - rho**2) / int(count - 1)
    scores = half_step * np.arange(1 - int(count), int(count), 2)
    with np.errstate(all="ignore"):
        points = float(mu) / float(1 - rho) + float(sigma) * scores
        if method == "rouwenhorst":
            return Autoregression(points, _rouwenhorst(int(count), rho))
        edges = np.concatenate([[-np.inf], scores[:-1] / 2 + scores[1:] / 2, [np.inf]])
        return Autoregression(
            points, between(*normal_sides(edges[:, None], float(rho) * scores, 1.0))
        )


def _rouwenhorst(count: int, rho: Fraction) -> Floats:
    """The position counts which of count - 1 switches are on. Each flips independently."""
    flip, stay = float((1 - rho) / 2), float((1 + rho) / 2)
    # For each number of switches, the distribution of how many of them stay as they are.
    staying = [np.ones(1)]
    for _ in range(count - 1):
        staying.append(np.convolve(staying[-1], [flip, stay]))
    columns = [np.convolve(on, off[::-1]) for on, off in zip(staying, staying[::-1], strict=True)]
    return np.stack(columns, axis=1)
