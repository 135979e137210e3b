"""The textbook distributions over whole numbers."""

from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Mask
from mdpsolve.spec.rules.draws import TAIL, Family, Probabilities, lumped


def _from_ratios(numbers: Floats, mode: Floats, ratio: Floats) -> Floats:
    """Probabilities from P(k) / P(k - 1). Working outward from the mode, nothing overflows."""
    weight = np.cumprod(np.where(numbers > mode, ratio, 1), axis=0)
    weight[:-1] *= np.cumprod(np.where(numbers <= mode, 1 / ratio, 1)[:0:-1], axis=0)[::-1]
    result: Floats = weight / weight.sum(axis=0)
    return result


def _whole(values: Floats) -> Mask:
    result: Mask = abs(values - np.rint(values)) <= 1e-9
    return result


class Poisson(Family):
    function, needs, usual, written = "poisson", "a mean of 0 or more", (0,), 1

    def sound(self, *arguments: Floats) -> Mask:
        return arguments[0] >= 0

    def span(self, *arguments: Floats) -> tuple[Any, Any]:
        (mean,) = arguments
        spread = np.sqrt(mean)
        return np.floor(np.maximum(mean - 38 * spread, 0)), np.ceil(mean + 12 * spread + 40)

    def fill(self, numbers: Floats, *arguments: Floats) -> Probabilities:
        (mean,) = arguments
        return numbers, lumped(_from_ratios(numbers, np.floor(mean), mean / numbers))


class Binomial(Family):
    """Takes n, p and 1 - p, which keeps its digits where p is a constant near 1."""

    function, needs, usual = "binomial", "a whole n of 0 or more, and p from 0 to 1", (0, 0, 1)

    def sound(self, *arguments: Floats) -> Mask:
        trials, success, failure = arguments
        return _whole(trials) & (trials >= 0) & (success >= 0) & (failure >= 0)

    def span(self, *arguments: Floats) -> tuple[Any, Any]:
        trials, success, failure = arguments
        mean, reach = trials * success, 38 * np.sqrt(trials * success * failure) + 250
        return np.floor(np.maximum(mean - reach, 0)), np.rint(np.minimum(mean + reach, trials))

    def fill(self, numbers: Floats, *arguments: Floats) -> Probabilities:
        trials, success, failure = np.rint(arguments[0]), *arguments[1:]
        ratio = np.where(numbers > trials, 0, (trials - numbers + 1) * success / numbers / failure)
        mode = np.minimum(np.floor((trials + 1) * success), trials)
        return numbers, _from_ratios(numbers, mode, ratio)


class NegativeBinomial(Family):
    """The failures before the nth success. Takes n, p and 1 - p."""

    function, usual = "negative_binomial", (0, 1, 0)
    needs = "an n of 0 or more, and a p above 0 and at most 1"
    error_a_value = 12 * ROUNDOFF

    def sound(self, *arguments: Floats) -> Mask:
        wanted, success, failure = arguments
        return (wanted >= 0) & (success > 0) & (failure >= 0)

    def span(self, *arguments: Floats) -> tuple[Any, Any]:
        wanted, success, failure = arguments
        mean, spread = wanted * failure / success, np.sqrt(wanted * failure) / success
        # By Bernstein's inequality, under exp(-70) lies above.
        high = mean + 12 * spread + 70 / success
        return np.floor(np.maximum(mean - 38 * spread, 0)), np.ceil(high)

    def fill(self, numbers: Floats, *arguments: Floats) -> Probabilities:
        wanted, success, failure = arguments
        mode = np.floor(np.maximum(wanted - 1, 0) * failure / success)
        ratio = (numbers - 1 + wanted) * failure / numbers
        return numbers, lumped(_from_ratios(numbers, mode, ratio))


class Hypergeometric(Family):
    """The good ones among those taken, without replacement."""

    function, usual, written = "hypergeometric", (0, 0, 0), 3
    needs = "three whole numbers of 0 or more, and take at most good + bad"
    error_a_value = 12 * ROUNDOFF

    def sound(self, *arguments: Floats) -> Mask:
        good, bad, taken = counts = np.rint(arguments)
        whole = np.all(_whole(np.array(arguments)) & (counts >= 0), axis=0)
        result: Mask = whole & (taken <= good + bad)
        return result

    def span(self, *arguments: Floats) -> tuple[Any, Any]:
        good, bad, taken = np.rint(arguments)
        mean = taken * good / np.maximum(good + bad, 1)
        reach = 38 * np.sqrt(mean) + 250
        low = np.floor(np.maximum(mean - reach, np.maximum(taken - bad, 0)))
        return low, np.ceil(np.minimum(mean + reach, np.minimum(good, taken)))

    def fill(self, numbers: Floats, *arguments: Floats) -> Probabilities:
        good, bad, taken = np.rint(arguments)
        ways = np.maximum(good - numbers + 1, 0) * np.maximum(taken - numbers + 1, 0)
        mode = np.floor((taken + 1) * (good + 1) / (good + bad + 2))
        return numbers, _from_ratios(numbers, mode, ways / (numbers * (bad - taken + numbers)))


class Geometric(Family):
    """Takes p and 1 - p."""

    function, needs, usual, written = "geometric", "a p above 0, and at most 1", (1, 0), 1

    def sound(self, *arguments: Floats) -> Mask:
        return (arguments[0] > 0) & (arguments[1] >= 0)

    def span(self, *arguments: Floats) -> tuple[Any, Any]:
        return 0, np.ceil(np.log(TAIL) / np.log1p(-arguments[0])) + 1

    def fill(self, numbers: Floats, *arguments: Floats) -> Probabilities:
        success, failure = arguments
        probability = failure**numbers
        probability[:-1] *= success
        return numbers, lumped(probability)


class Uniform(Family):
    function, needs, usual = "uniform", "two whole numbers, the lower first", (0, 0)

    def sound(self, *arguments: Floats) -> Mask:
        low, high = arguments
        return _whole(low) & _whole(high) & (np.rint(low) <= np.rint(high))

    def span(self, *arguments: Floats) -> tuple[Any, Any]:
        return np.rint(arguments[0]), np.rint(arguments[1])

    def fill(self, numbers: Floats, *arguments: Floats) -> Probabilities:
        low, high = self.span(*arguments)
        return numbers, (numbers <= high) / (high - low + 1)


COUNTS: dict[str, type[Family]] = {
    "poisson": Poisson,
    "binomial": Binomial,
    "negative_binomial": NegativeBinomial,
    "hypergeometric": Hypergeometric,
    "geometric": Geometric,
    "uniform": Uniform,
}
