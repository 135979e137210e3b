"""The keywords of a run, and which of them go together."""

from __future__ import annotations

from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any, TypedDict

from mdpsolve.solvers.learning.features import FeaturesLike
from mdpsolve.solvers.learning.methods import CONTROL, PREDICTION
from mdpsolve.solvers.learning.schedules import ScheduleLike
from mdpsolve.support.errors import InputError, option, suggest, whole_number

if TYPE_CHECKING:  # it imports SciPy, which only least squares needs
    from mdpsolve.solvers.learning.batch import Approximator

MAX_STEPS = 10**15
MAX_EPISODE_STEPS = 10_000_000
EXPLORATIONS = ("epsilon-greedy", "softmax")
IMPORTANCES = ("weighted", "ordinary")
OPTIMIZERS = ("l-bfgs", "gradient")


class LearnerOptions(TypedDict, total=False):
    """The keywords of `learn` that shape one run. None means the default."""

    steps: int | None
    episodes: int | None
    episode_steps: int | None
    epsilon: ScheduleLike | None
    exploration: str | None
    temperature: ScheduleLike | None
    alpha: ScheduleLike | None
    actor_alpha: ScheduleLike | None
    lambda_: float | None
    initial: float | None
    importance: str | None
    features: FeaturesLike | None
    approximator: Approximator | None
    optimizer: str | None


def check_options(name: str, predicting: bool, options: dict[str, Any]) -> None:
    methods = PREDICTION if predicting else CONTROL
    budgets = {"steps": MAX_STEPS, "episodes": MAX_STEPS, "episode_steps": MAX_EPISODE_STEPS}
    trace = options.get("lambda", 0)
    if not (isinstance(trace, Real) and 0 <= float(trace) <= 1):
        raise InputError(f"lambda is {trace}", "give a number from 0 to 1")
    if not (isinstance(initial := options.get("initial", 0), Real) and isfinite(initial)):
        raise InputError(f"initial is {initial}", "give a finite number")
    if not trace:
        options = {key: value for key, value in options.items() if key != "lambda"}
    for key, value in options.items():
        if key in budgets:
            whole_number(key, value, 1, budgets[key])
        elif key not in methods[name].options:
            takers = [each for each, method in methods.items() if key in method.options]
            fix = f"drop it, or use {' or '.join(takers)}" if takers else "drop it"
            task = f" with {option('policy')}" * predicting
            raise InputError(f"{name}{task} takes no {option(key)}", fix)
    choices = {"exploration": EXPLORATIONS, "importance": IMPORTANCES, "optimizer": OPTIMIZERS}
    for key, known in choices.items():
        if (value := options.get(key, known[0])) not in known:
            raise InputError(f"there is no {key} '{value}'", suggest(str(value), known))
    named_ways = {*options, options.get("exploration")}
    for first, others in [
        ("behaviour", ("epsilon", "temperature", "exploration", "lambda")),
        ("epsilon", ("temperature", "softmax")),
        ("temperature", ("epsilon-greedy",)),
        ("features", ("initial", "approximator", "optimizer")),
    ]:
        if first in named_ways and (clash := [each for each in others if each in named_ways]):
            raise InputError(f"{first} and {clash[0]} do not go together", "drop one")
