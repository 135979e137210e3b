"""How accurate each value has to be, and whether an answer is."""

import math
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Mask
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.iterate import largest_ratio

DEFAULT = 1e-6
# Where it costs little, bounds are made this much finer than that, for the sake of ties and digits.
FINE = 1e-3
# Values within this factor of each other have much the same rounding.
_ALIKE = 100
# A cost this many times every ordinary reward is a penalty, and does not set the model's scale.
_PENALTY = 1e6
# Enough rewards to find their lower quartile. A prime, to avoid models' periods.
_SAMPLE = 211


class Answer(NamedTuple):
    """Values and choices, with a proven bound on each value's error, or one for them all."""

    values: Floats
    choice: Indices
    errors: Floats = np.full(1, math.inf)
    # Other pairs that a policy may take, and still earn the values.
    certified: Mask | None = None

    def usable(self, operator: BellmanOperator) -> Mask:
        """The pairs that a policy may take."""
        return operator.pairs.taken(self.choice) if self.certified is None else self.certified

    def magnitude(self, comm: Communicator = SERIAL) -> float:
        """The largest finite |value|."""
        return largest_finite(self.values, comm)

    def sizes(self) -> Floats:
        """The least that each true value can be in size."""
        sizes: Floats = np.abs(self.values) - np.minimum(self.errors, 1e308)
        return np.maximum(sizes, 0.0, out=sizes)

    def relative_error(self) -> float:
        """The largest error, as a share of its true value."""
        return largest_ratio(np.broadcast_to(self.errors, len(self.values)).copy(), self.sizes())


class Tolerance(NamedTuple):
    """What the user asked of the bounds. By default, values are measured against `scale`."""

    tol: float | None = None
    relative: bool = False
    scale: float = 1.0
    comm: Communicator = SERIAL

    def target(self, magnitude: float) -> float:
        """The bound to aim for, where the largest finite |value| is `magnitude`."""
        if self.tol is not None:
            return self.tol
        return DEFAULT if self.relative else DEFAULT * min(self.scale, max(magnitude, 0.0))

    def resolution(self, values: Floats) -> float:
        """An error too small to matter in any state: a rounding of the tolerance's own scale."""
        if self.relative:
            return ROUNDOFF * float(np.abs(values).min(where=values != 0, initial=1e300))
        magnitude = largest_finite(values, self.comm)
        return ROUNDOFF * min(self.scale, magnitude, self.target(magnitude) / DEFAULT)

    def error_ratio(self, answer: Answer, sizes: Floats | None = None) -> float:
        """The largest bound, as a multiple of what its state is allowed.

        Given the states' own `sizes`, the default tolerance also allows a share of those.
        """
        if self.relative:
            return answer.relative_error() / self.target(0.0)
        magnitude = answer.magnitude(self.comm) if self.tol is None else 0.0
        errors, allowed = answer.errors, np.full(1, self.target(magnitude))
        if sizes is not None and self.tol is None:
            allowed = np.maximum(allowed, DEFAULT * np.minimum(sizes, 1e308))
        else:
            errors = errors.max(keepdims=True)
        errors = np.broadcast_to(errors, len(allowed)).copy()
        return self.comm.max(largest_ratio(errors, allowed))[0]

    def coarseness(self, answer: Answer) -> float:
        """The error ratio under the default tolerance, where each state has its own size."""
        default = self if self.relative else self._replace(tol=None)
        return default.error_ratio(answer, answer.sizes())

    def suffices(self, answer: Answer, at_rounding: bool) -> bool:
        """Whether one bound for all states will do, so that none needs a bound of its own."""
        if self.error_ratio(answer) <= 1:
            return True
        sizes = answer.sizes()
        least = float(sizes.min(where=answer.errors >= answer.errors.max(), initial=math.inf))
        alike = answer.magnitude(self.comm) <= -_ALIKE * self.comm.max(-least)[0]
        return at_rounding and alike and self.error_ratio(answer, sizes) <= 1

    def best_of(self, *answers: Answer) -> Answer:
        """The first that meets the tolerance, or else the nearest to the default one."""
        met = (each for each in answers if self.error_ratio(each, each.sizes()) <= 1)
        return next(met, None) or min(answers, key=self.coarseness)


def largest_finite(numbers: Floats, comm: Communicator = SERIAL) -> float:
    largest = max(float(numbers.max(initial=0.0)), -float(numbers.min(initial=0.0)))
    if largest == math.inf:
        largest = float(np.abs(numbers).max(initial=0.0, where=np.isfinite(numbers)))
    return comm.max(largest)[0]


def natural_scale(operator: BellmanOperator, final_values: Floats) -> float:
    """1, or the largest ordinary reward where those are tiny and all others are penalties.

    Without the penalties the values would be tiny too, and so would the default tolerance.
    """
    comm, reward = operator.comm, operator.reward
    sample = np.abs(reward[:: len(reward) // _SAMPLE + 1])
    sample = np.sort(sample[sample > 0])
    if not comm.max(not len(sample) or sample[len(sample) // 4] < 1e-2)[0]:
        return 1.0
    paid = np.concatenate([reward[reward != 0], final_values[final_values != 0]])
    costly = paid <= -1
    ordinary, mildest = comm.max(
        float(np.abs(paid[~costly]).max(initial=0.0)), float(paid[costly].max(initial=-math.inf))
    )
    return min(ordinary, 1.0) if 0 < ordinary * _PENALTY <= -mildest < math.inf else 1.0
