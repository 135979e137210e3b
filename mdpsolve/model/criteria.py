"""The optimality criteria: what is made of a stream of rewards r_0, r_1, ... (Puterman, 5.1).

    Discounted    E[ sum of discount^t r_t ]
    Total         E[ sum of r_t ]
    Finite        E[ sum of discount^t r_t for t < horizon, plus the final value ]
    Average       the limit of E[ sum of r_t for t < n ] / n, called the gain

How each is solved is in the module of the same name in `solvers/criteria`.
"""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from mdpsolve.model.process import Process
from mdpsolve.numerics.arrays import Floats
from mdpsolve.support.errors import InputError, option, suggest

MAX_STEPS = 10_000_000


class Criterion(StrEnum):
    """A criterion's name."""

    DISCOUNTED = "discounted"
    TOTAL = "total"
    FINITE = "finite"
    AVERAGE = "average"


def takes_a_horizon(name: str) -> bool:
    return name == Criterion.FINITE


@dataclass(frozen=True)
class OptimalityCriterion:
    """Made by `criterion_of`, which checks that the parts go together."""

    name: ClassVar[Criterion]
    # What a user must give to get it.
    requirement: ClassVar[str]
    # Whether solving starts with an analysis of the whole graph.
    needs_graph: ClassVar[bool] = False
    # Whether there is no solving it without that.
    needs_matrix: ClassVar[bool] = False
    # Whether `must_end` has a meaning.
    can_require_end: ClassVar[bool] = False
    # Whether the answer is a reward for each step or unit of time, not a sum.
    is_per_step: ClassVar[bool] = False
    # Whether a policy has a stage for each step, after the last of which the final value counts.
    is_staged: ClassVar[bool] = False

    discount: float = 1.0
    horizon: int | None = None
    # Whether never ending counts as an infinite total, whatever it earns.
    must_end: bool = False

    @property
    def stages(self) -> int:
        """The steps at which the best action may differ."""
        return self.horizon or 1

    @property
    def idling_is_ending(self) -> bool:
        """Whether idling for ever at no reward is the same as ending with nothing."""
        return True

    def prefers_endless(self, process: Process, sign: float) -> bool:
        """Whether `must_end` makes never ending the best outcome, and not the worst.

        Its total has the sign of the user's numbers, or is inf if all are 0. With both signs it is
        the worst, so that the best policy is the best of those that surely end.
        """
        if not self.must_end:
            return False
        reward = process.rows.reward[process.rows.reward > -np.inf]
        return bool(reward.min(initial=0.0) >= 0 and (sign > 0 or reward.any()))

    def options(self) -> dict[str, Any]:
        """The keywords of `load`, and keys of a spec, that ask for it."""
        return {"discount": self.discount}

    def options_text(self) -> str:
        """The same, as a message names them."""
        return " ".join(option(*each) for each in self.options().items())

    def identity(self) -> tuple[float, int | None, bool, bool]:
        """What tells it from others in a checkpoint."""
        return self.discount, self.horizon, self.name == Criterion.AVERAGE, bool(self.must_end)

    def end_values(self, process: Process) -> Floats:
        """What each state is worth once nothing more is done."""
        return process.terminal_value.copy()

    def check(self, process: Process) -> None:
        """Refuse a process that it does not fit."""


class Discounted(OptimalityCriterion):
    name, requirement = Criterion.DISCOUNTED, "a discount below 1 and no horizon"

    def check(self, process: Process) -> None:
        if process.timing and not self.discount:
            cause = "a discount of 0 has no meaning in continuous time"
            raise InputError(cause, "give the weight of a reward one unit of time later, above 0")


class Total(OptimalityCriterion):
    name, requirement = Criterion.TOTAL, "a discount of 1 and no horizon"
    needs_graph = needs_matrix = can_require_end = True

    @property
    def idling_is_ending(self) -> bool:
        return not self.must_end


class Finite(OptimalityCriterion):
    name, requirement = Criterion.FINITE, "a horizon"
    is_staged = True
    idling_is_ending = False
    horizon: int

    def options(self) -> dict[str, Any]:
        return {"discount": self.discount, "horizon": self.horizon}

    def end_values(self, process: Process) -> Floats:
        return process.values_at_horizon()

    def check(self, process: Process) -> None:
        process.require_equal_steps("a horizon", "use a discount, total or average reward")


class Average(OptimalityCriterion):
    name, requirement = Criterion.AVERAGE, "no discount or horizon"
    needs_graph = is_per_step = True
    idling_is_ending = False

    def options(self) -> dict[str, Any]:
        return {"criterion": self.name}

    def check(self, process: Process) -> None:
        if (terminal := process.terminal).any():
            state = process.states[int(terminal.argmax())]
            raise InputError(
                f"average reward needs a process that never ends, but {state} is terminal",
                "give it an action (to itself, or back to the start), or use total reward",
            )


def criterion_of(
    discount: Any = None,
    horizon: Any = None,
    name: str | None = None,
    before: OptimalityCriterion | None = None,
) -> OptimalityCriterion:
    """The criterion that these ask for. What they leave open is as it was `before`."""
    before = before or Total()
    if name is not None and name not in list(Criterion):
        raise InputError(f"there is no criterion '{name}'", suggest(name, Criterion))
    if discount is None:
        discount = 1.0 if name in (Criterion.TOTAL, Criterion.AVERAGE) else before.discount
    if horizon is None and name in (None, Criterion.FINITE):
        horizon = before.horizon
    # A number comes out of a .npz file as an array.
    if isinstance(discount, np.ndarray) and not discount.ndim:
        discount = discount.item()
    if not (isinstance(discount, Real) and 0 <= float(discount) <= 1):
        raise InputError(f"the discount is {discount!r}", "give a number from 0 to 1")
    if horizon is not None and not (
        isinstance(horizon, Integral) and 1 <= int(horizon) <= MAX_STEPS
    ):
        fix = f"give a whole number of steps from 1 to {MAX_STEPS:,}"
        raise InputError(f"the horizon is {horizon}", fix)
    if name == Criterion.AVERAGE:
        if horizon is not None or discount != 1:
            raise InputError("average reward takes no discount or horizon", "drop it")
        return Average()
    found: OptimalityCriterion = Total(must_end=before.must_end)
    if horizon is not None:
        found = Finite(float(discount), int(horizon))
    elif discount != 1:
        found = Discounted(float(discount))
    if name not in (None, found.name):
        wanted = next(each for each in (Discounted, Total, Finite) if each.name == name)
        raise InputError(f"the {name} criterion needs {wanted.requirement}")
    return found


def stated_criterion(discount: Any, horizon: Any, name: str | None) -> OptimalityCriterion:
    """Likewise, where nothing was stated before, and so total reward is not taken for granted."""
    if discount is None and horizon is None and name in (None, Criterion.DISCOUNTED):
        raise InputError("no discount is given", "pass discount=, horizon= or criterion=")
    return criterion_of(discount, horizon, name)
