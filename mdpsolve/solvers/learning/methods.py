"""The learners by name, and the options that each can be given."""

from __future__ import annotations

from contextlib import suppress
from math import inf, isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.features import FeaturesLike
from mdpsolve.support.csvfile import plain_number
from mdpsolve.support.errors import InputError, option, suggest, whole_number

if TYPE_CHECKING:  # it imports SciPy, which only least squares needs
    from mdpsolve.solvers.learning.batch import Approximator

ScheduleLike = float | str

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


class LearningMethod(NamedTuple):
    """An update rule, and the options that it takes beyond those that all do."""

    update: int
    options: tuple[str, ...]
    exploring_starts: bool = False

    @property
    def uses_returns(self) -> bool:
        return self.update in (at.MC_CONTROL, at.MC_OFF_POLICY_CONTROL, at.MC_PREDICTION)

    @property
    def on_policy(self) -> bool:
        """Whether it learns the Q-values of the policy that explores."""
        return self.update in (at.SARSA, at.EXPECTED_SARSA, at.MC_CONTROL)


_TABULAR = ("alpha", "initial")
_EXPLORING = (*_TABULAR, "epsilon", "exploration", "temperature")
_BATCH = LearningMethod(at.RECORD, ("behaviour", "features", "approximator", "optimizer"))

CONTROL = {
    "q-learning": LearningMethod(at.Q_LEARNING, (*_EXPLORING, "behaviour", "features")),
    "sarsa": LearningMethod(at.SARSA, (*_EXPLORING, "lambda", "features")),
    "expected-sarsa": LearningMethod(at.EXPECTED_SARSA, (*_EXPLORING, "features")),
    "monte-carlo": LearningMethod(at.MC_CONTROL, _EXPLORING),
    "monte-carlo-es": LearningMethod(at.MC_CONTROL, _TABULAR, exploring_starts=True),
    "monte-carlo-off-policy": LearningMethod(at.MC_OFF_POLICY_CONTROL, (*_EXPLORING, "behaviour")),
    "actor-critic": LearningMethod(at.ACTOR_CRITIC, (*_TABULAR, "actor_alpha")),
    "r-learning": LearningMethod(at.R_LEARNING, (*_EXPLORING, "behaviour")),
    "least-squares": _BATCH,
}
PREDICTION = {
    "td": LearningMethod(at.TD, (*_TABULAR, "lambda", "behaviour", "features")),
    "monte-carlo": LearningMethod(at.MC_PREDICTION, _TABULAR),
    "monte-carlo-off-policy": LearningMethod(
        at.MC_PREDICTION, (*_TABULAR, "behaviour", "importance")
    ),
    "least-squares": _BATCH,
}


def named(name: str, predicting: bool) -> LearningMethod:
    methods = PREDICTION if predicting else CONTROL
    if name in methods:
        return methods[name]
    if name in PREDICTION:
        fix = f"add {option('policy')}"
        raise InputError(f"{name} estimates the values of a given policy", fix)
    if name in CONTROL:
        fix = f"drop {option('policy')}, or use one of: {', '.join(methods)}"
        raise InputError(f"{name} finds a policy of its own", fix)
    raise InputError(f"there is no learner '{name}'", suggest(name, methods))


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


class Schedule(NamedTuple):
    """A level that goes from `first` to `last` over the run, but is at most patience / visits."""

    first: float
    last: float
    patience: float = inf

    def level(self, progress: float) -> float:
        """By equal factors, or by equal amounts where an end is 0."""
        if self.first and self.last:
            return float(self.first * (self.last / self.first) ** progress)
        return self.first + (self.last - self.first) * progress

    @property
    def is_constant(self) -> bool:
        return self.first == self.last and self.patience == inf


def schedule(given: ScheduleLike, name: str, most: float = 1.0) -> Schedule:
    """Read `0.1`, `1..0.05` or `10/n`."""
    text = str(given).replace(" ", "").lower()
    with suppress(ValueError):
        if text.endswith("/n"):
            if 0 < (patience := float(text[:-2])) < inf:
                return Schedule(1.0, 1.0, patience)
        else:
            ends = [plain_number(part) for part in text.split("..", 1)]
            if all(0 <= end <= most and end < inf for end in ends) and "..." not in text:
                return Schedule(ends[0], ends[-1])
    within = f"from 0 to {most:g}" if most < inf else "from 0 up"
    fix = f"give a number {within}, FIRST..LAST to move over the run, or C/n to fall with visits"
    raise InputError(f"{name} is {given}", fix)
