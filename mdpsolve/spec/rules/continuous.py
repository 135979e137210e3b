"""Continuous distributions, made discrete by rounding or by slices of equal probability."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Mask
from mdpsolve.spec.rules.draws import TAIL, Family, Probabilities, lumped

# Beyond this many points, SciPy's speed repays the time to import it.
_FEW_POINTS = 500_000
# Under a tenth of TAIL lies beyond this many standard deviations.
_FAR = 7.4


class Curve(NamedTuple):
    """What each way needs to know. Every function takes the draw's arguments last."""

    needs: str
    sound: Callable[..., Any]
    # Where all but a trace of the probability lies.
    ends: Callable[..., tuple[Any, Any]]
    # The probabilities of falling below and above a point, each accurate where it is small.
    sides: Callable[..., Probabilities]
    slice_means: Callable[..., Any]
    # As in Family.
    usual: tuple[float, ...] = (1, 1)


def _erfc(points: Floats) -> Any:
    if points.size <= _FEW_POINTS:
        return np.vectorize(math.erfc, otypes=[float])(points)
    from scipy.special import erfc

    return erfc(points)


def normal_sides(point: Floats, mean: Floats | float, sd: Floats | float) -> Probabilities:
    score = (point - mean) / np.maximum(sd, 1e-300) / math.sqrt(2)
    tail = _erfc(abs(score)) / 2
    return np.where(score < 0, tail, 1 - tail), np.where(score < 0, 1 - tail, tail)


def _normal_cuts(count: int) -> Floats:
    inner = np.array([NormalDist().inv_cdf(at / count) for at in range(1, count)])
    return np.concatenate([[-np.inf], (inner - inner[::-1]) / 2, [np.inf]])[:, None]


def _normal_means(count: int, mean: Floats, sd: Floats) -> Any:
    density = np.exp(-(_normal_cuts(count) ** 2) / 2) / math.sqrt(2 * math.pi)
    return mean - sd * count * np.diff(density, axis=0)


def _lognormal_means(count: int, mu: Floats, sigma: Floats) -> Any:
    shares = between(*normal_sides(_normal_cuts(count), sigma, 1.0))
    return count * np.exp(mu + sigma**2 / 2) * shares


def _gamma_end(shape: Floats, scale: Floats) -> tuple[Any, Any]:
    from scipy.special import gammainccinv

    return 0.0, gammainccinv(shape, TAIL / 10) * scale


def _gamma_sides(point: Floats, shape: Floats, scale: Floats | float) -> Probabilities:
    from scipy.special import gammainc, gammaincc

    scaled = np.maximum(point, 0) / scale
    return gammainc(shape, scaled), gammaincc(shape, scaled)


def _gamma_means(count: int, shape: Floats, scale: Floats) -> Any:
    from scipy.special import gammaincinv

    cuts = gammaincinv(shape, np.arange(count + 1)[:, None] / count)
    return count * shape * scale * between(*_gamma_sides(cuts, shape + 1, 1.0))


def _weibull_end(shape: Floats | float, scale: Floats) -> tuple[Any, Any]:
    return 0.0, scale * math.log(10 / TAIL) ** (1 / shape)


def _weibull_sides(point: Floats, shape: Floats | float, scale: Floats) -> Probabilities:
    hazard = (np.maximum(point, 0) / scale) ** shape
    return -np.expm1(-hazard), np.exp(-hazard)


def _weibull_means(count: int, shape: Floats, scale: Floats) -> Any:
    from scipy.special import gamma

    hazards = -np.log1p(-np.arange(count + 1)[:, None] / count)
    shares = between(*_gamma_sides(hazards, 1 + 1 / shape, 1.0))
    return count * scale * gamma(1 + 1 / shape) * shares


def _beta_sides(point: Floats, a: Floats, b: Floats) -> tuple[Any, Any]:
    from scipy.special import betainc

    point = point.clip(0, 1)
    return betainc(a, b, point), betainc(b, a, 1 - point)


def _beta_means(count: int, a: Floats, b: Floats) -> Any:
    from scipy.special import betainc, betaincinv

    # A cut near 1 is known only by its distance from 1.
    shares = np.arange(count + 1)[:, None] / count
    cuts, distances = betaincinv(a, b, shares), betaincinv(b, a, shares[::-1])
    below, above, low = betainc(a + 1, b, cuts), betainc(b, a + 1, distances), cuts < 0.5
    means = between(np.where(low, below, 1 - above), np.where(low, 1 - below, above))
    return np.minimum(count * a / (a + b) * means, 1)


def _triangle_below(point: Floats, low: Floats, mode: Floats, high: Floats) -> Any:
    rise, fall = point.clip(low, mode) - low, point.clip(mode, high) - mode
    left = np.where(rise > 0, rise * rise / (mode - low), 0)
    right = np.where(fall > 0, fall * (2 - fall / (high - mode)), 0)
    return (left + right) / (high - low)


def _triangle_sides(point: Floats, low: Floats, mode: Floats, high: Floats) -> Probabilities:
    return _triangle_below(point, low, mode, high), _triangle_below(-point, -high, -mode, -low)


def _triangle_means(count: int, low: Floats, mode: Floats, high: Floats) -> Any:
    """From the integral of the quantile function, on a base from 0 to 1."""
    shares, peak = np.arange(count + 1)[:, None] / count, (mode - low) / (high - low)
    before, after = np.minimum(shares, peak), np.maximum(shares, peak)
    roots = np.sqrt(peak * before**3) + np.sqrt((1 - peak) * (1 - after) ** 3)
    return low + (high - low) * count * np.diff(after + roots * 2 / 3, axis=0)


def between(below: Floats, above: Floats) -> Floats:
    """The probability between each two neighbouring points, from the smaller side's digits."""
    return np.where(below[1:] <= 0.5, np.diff(below, axis=0), -np.diff(above, axis=0))


CURVES = {
    "normal": Curve(
        "a standard deviation of 0 or more",
        lambda mean, sd: sd >= 0,
        lambda mean, sd: (mean - _FAR * sd, mean + _FAR * sd),
        normal_sides,
        _normal_means,
    ),
    "lognormal": Curve(
        "a sigma of 0 or more",
        lambda mu, sigma: sigma >= 0,
        lambda mu, sigma: (0.0, np.exp(mu + _FAR * sigma)),
        lambda point, mu, sigma: normal_sides(np.log(np.maximum(point, 0)), mu, sigma),
        _lognormal_means,
    ),
    "gamma": Curve(
        "a shape and a scale above 0",
        lambda shape, scale: (shape > 0) & (scale > 0),
        _gamma_end,
        _gamma_sides,
        _gamma_means,
    ),
    "weibull": Curve(
        "a shape and a scale above 0",
        lambda shape, scale: (shape > 0) & (scale > 0),
        _weibull_end,
        _weibull_sides,
        _weibull_means,
    ),
    "exponential": Curve(
        "a mean above 0",
        lambda mean: mean > 0,
        lambda mean: _weibull_end(1.0, mean),
        lambda point, mean: _weibull_sides(point, 1.0, mean),
        lambda count, mean: _weibull_means(count, np.ones(1), mean),
        (1,),
    ),
    "beta": Curve(
        "an a and a b above 0",
        lambda a, b: (a > 0) & (b > 0),
        lambda a, b: (0.0, 1.0),
        _beta_sides,
        _beta_means,
    ),
    "triangular": Curve(
        "lo below hi, and a mode from lo to hi",
        lambda low, mode, high: (low <= mode) & (mode <= high) & (low < high),
        lambda low, mode, high: (low, high),
        _triangle_sides,
        _triangle_means,
        (0, 0, 1),
    ),
}


class Continuous(Family):
    """The nearest integer's exact probability or, given `slices`, each slice's mean."""

    error_a_value = 32 * ROUNDOFF

    def __init__(self, function: str, slices: int | None) -> None:
        self.function, self.slices, self.needs = function, slices, CURVES[function].needs
        self.usual = CURVES[function].usual
        self.written = len(self.usual)

    def sound(self, *arguments: Floats) -> Mask:
        result: Mask = CURVES[self.function].sound(*arguments)
        return result

    def span(self, *arguments: Floats) -> tuple[Any, Any]:
        if self.slices:
            return 0, self.slices - 1
        low, high = CURVES[self.function].ends(*arguments)
        return np.floor(low), np.ceil(high)

    def fill(self, numbers: Floats, *arguments: Floats) -> Probabilities:
        curve = CURVES[self.function]
        if self.slices:
            means = curve.slice_means(self.slices, *arguments)
            return means, np.full_like(numbers, 1 / self.slices)
        edges = np.concatenate([numbers[:1] - np.inf, numbers[:-1] + 0.5, numbers[:1] + np.inf])
        probability = lumped(between(*curve.sides(edges, *arguments)))
        if self.function == "normal":
            probability = lumped(probability[::-1])[::-1]
        return numbers, probability
