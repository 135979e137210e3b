"""How each criterion is put to a learner: its episodes, and the truth that estimates aim at."""

from math import ceil, inf
from typing import ClassVar

import numpy as np

from mdpsolve.model.criteria import Average, Discounted, Finite, Total
from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Solution
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.numerics.graphs import Graph
from mdpsolve.operators.choice import operator_of
from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.environment import environment_of, unrolled
from mdpsolve.solvers.learning.methods import LearningMethod
from mdpsolve.solvers.learning.records import Environment
from mdpsolve.support.errors import InputError, option

# A default episode is cut here, so that even a huge model gets fresh starts.
_MAX_DEFAULT_STEPS = 1_000_000
# After this many effective horizons, a reward weighs under e^-7, or 0.1%.
_HORIZONS = 7
# An exploring walk is allowed this many steps for each state, to find its way to an end.
_STEPS_A_STATE = 10


def effective_horizon(discount: float) -> float:
    """The sum of all powers of the discount."""
    return 1 / (1 - discount) if discount < 1 else inf


def require_criterion(discount: float | None, horizon: int | None, criterion: str | None) -> None:
    """A model that is fitted to a log has only these to say what is to be optimised."""
    if discount is None and horizon is None and criterion in (None, "discounted"):
        fix = f"give {option('discount')}, {option('horizon')} or {option('criterion')}"
        raise InputError("a log states no discount", fix)


class LearningTask:
    """A model as a task for learners. What no subclass overrides suits discounted reward."""

    default_method: ClassVar[str] = "q-learning"
    # Whether values are relative to a gain, which is estimated with them.
    has_gain: ClassVar[bool] = False

    def __init__(self, model: Model) -> None:
        self.model, self.operator = model, operator_of(model)
        self.stages = model.question.criterion.stages

    def misfit(self, name: str, method: LearningMethod) -> InputError | None:
        """Why a method cannot answer the question, if it cannot."""
        if method.update != at.R_LEARNING:
            return None
        fix = f"use q-learning, or {option('criterion', 'average')} if the process never ends"
        return InputError("r-learning is for average reward", fix, self.model.file)

    def check_features(self) -> None:
        """Refuse estimates that are a function of the state alone, if those cannot be right."""

    def environment(self, exploring_starts: bool) -> Environment:
        return environment_of(self.model, exploring_starts)

    def episode_steps(self, env: Environment, predicting: bool) -> int:
        """Long enough to cross the model and exhaust the discount; short enough to escape loops."""
        if env.ends[self.operator.require_matrix().successor].all():
            return 1
        crossing = _STEPS_A_STATE * len(env.ends)
        if env.discount < 1:
            fading = max(ceil(_HORIZONS * effective_horizon(env.discount)), 20)
            enough = max(fading, crossing) if env.ends.any() else fading
        else:
            # A given policy is worth waiting for; a greedy one may be stuck in a loop.
            enough = max(100_000 if predicting else 1000, crossing)
        return min(enough, _MAX_DEFAULT_STEPS)

    def has_free_loop(self, env: Environment) -> bool:
        """Whether idling for ever at no cost can tie with a policy that collects."""
        return False

    def is_endless(self, env: Environment, target: Floats) -> bool:
        """Whether this policy never ends from some state, and so has no whole returns."""
        return not Graph(self.operator.require_matrix()).can_reach(env.ends, target > 0).all()

    def greedy(self, preference: Floats) -> Integers:
        """The pairs with the highest preference, as `Policy.of_pairs` takes them."""
        return self.operator.pairs.best_pairs(preference)

    def truth(
        self, exact: Solution, optimum: Solution | None, target: Policy | None
    ) -> tuple[Floats, Floats | None]:
        """The `exact` values and each pair's action gap, by the environment's states and pairs."""
        values = self.model.sign * exact.values
        if optimum is None:
            return values, None
        q = self.model.sign * optimum.q
        best = self.operator.pairs.best_of_state(q)
        return values, np.subtract(best, q, out=np.zeros(len(q)), where=~optimum.tied & (best != q))


class _TotalTask(LearningTask):
    def environment(self, exploring_starts: bool) -> Environment:
        env = super().environment(exploring_starts)
        if self.model.question.criterion.must_end and self.has_free_loop(env):
            raise InputError(
                f"with {option('until')}, idling for ever is worth inf, and no sampled step can "
                "show that",
                f"add a {option('discount')}, or give every step a cost",
                self.model.file,
            )
        return env

    def has_free_loop(self, env: Environment) -> bool:
        operator = self.operator
        free = (operator.reward == 0) & ~operator.pairs.by_pair(env.ends)
        return bool(free.any() and Graph(operator.require_matrix()).end_components(free).total)


class _AverageTask(LearningTask):
    default_method, has_gain = "r-learning", True

    def misfit(self, name: str, method: LearningMethod) -> InputError | None:
        if not method.uses_returns and method.update != at.RECORD:
            return None
        cause = f"{name} estimates returns, which average reward does not have"
        fix = f"use r-learning or td, or give a {option('discount')}"
        return InputError(cause, fix, self.model.file)


class _FiniteTask(LearningTask):
    """The environment has a copy of each state for each step."""

    def check_features(self) -> None:
        cause = "with a horizon, values depend on the step, which features do not see"
        raise InputError(cause, "use a tabular learner, or make time a variable", self.model.file)

    def environment(self, exploring_starts: bool) -> Environment:
        env = super().environment(exploring_starts)
        return unrolled(env, self.model, self.stages, exploring_starts)

    def episode_steps(self, env: Environment, predicting: bool) -> int:
        return self.stages

    def is_endless(self, env: Environment, target: Floats) -> bool:
        return False

    def greedy(self, preference: Floats) -> Integers:
        return np.array(list(map(super().greedy, preference.reshape(self.stages, -1))))

    def truth(
        self, exact: Solution, optimum: Solution | None, target: Policy | None
    ) -> tuple[Floats, Floats | None]:
        """By backward induction, since a solution keeps only the first step's values."""
        values, gaps = self._by_step(None)
        return values if target is None else self._by_step(target)[0], gaps

    def _by_step(self, policy: Policy | None) -> tuple[Floats, Floats]:
        pairs, state = self.operator.pairs, self.operator.pairs.pair_state()
        values = np.tile(self.model.terminal_value, (self.stages + 1, 1))
        values[-1], gaps = self.model.values_at_horizon(), np.empty((self.stages, len(state)))
        for step in reversed(range(self.stages)):
            q = self.operator.action_values(values[step + 1], np.zeros(pairs.state_count))[0]
            if policy is None:
                values[step, state] = pairs.best_of_state(q)
            else:
                earned = policy.probability_at(step) * q
                values[step] += np.bincount(state, earned, pairs.state_count)
            gaps[step] = values[step, state] - q
        return values.ravel(), gaps.ravel()


def task_of(model: Model) -> LearningTask:
    tasks = {
        Discounted: LearningTask,
        Total: _TotalTask,
        Average: _AverageTask,
        Finite: _FiniteTask,
    }
    return tasks[type(model.question.criterion)](model)


def discount_for_log(model: Model) -> float:
    """A log's returns are sums to the end of an episode, which only a discount can weigh."""
    if model.unposed or not isinstance(model.question.criterion, Discounted | Total):
        raise InputError("--log needs a model with a discount", "drop the model", model.file)
    return model.discount
