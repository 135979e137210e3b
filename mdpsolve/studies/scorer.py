"""Scoring a learner against the exact answer."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np

from mdpsolve.model.pair_values import PairValues
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Interrupted, Solution, Status
from mdpsolve.numerics.arrays import Mask, owners
from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.learner import Estimates, Learner
from mdpsolve.solvers.learning.settings import LearnerSettings
from mdpsolve.solvers.mdp import policy_values
from mdpsolve.solvers.occupancy import long_run_shares
from mdpsolve.solvers.run import LimitOptions
from mdpsolve.studies.evaluate import Evaluation
from mdpsolve.studies.results import differences
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import InputError

# One thread, so that not even a score's last digit depends on how many there are.
_EXACTLY: LimitOptions = {"threads": 1, "strict": False}
# An estimate this many times the largest true value and reward has diverged.
_RUNAWAY = 20


class Score(NamedTuple):
    """A run so far, in the user's units. NaN is what cannot be said.

    `value_error` is the root mean square over the states that were visited. `regret` sums, over
    all steps, how much worse than the best action the one taken is.
    """

    steps: int
    episodes: int
    value_error: float
    policy_loss: float
    mean_return: float
    reward_per_step: float
    regret: float


class Scorer:
    """Knows the `exact` answer (the optimum, or a given policy's values), which learners do not."""

    def __init__(self, settings: LearnerSettings, target: Policy | None) -> None:
        self.settings, self._target, model = settings, target, settings.model
        try:
            exact = policy_values(model, target, **_EXACTLY) if target else solve(model, **_EXACTLY)
            optimum = None if target else exact
            with suppress(InputError):  # a policy can have values where the model has no optimum
                optimum = optimum or solve(model, **_EXACTLY)
        except Interrupted:
            raise KeyboardInterrupt from None
        self.exact, self.optimum = exact, optimum
        self._values, self._gaps = settings.task.truth(exact, optimum, target)

    def score(self, learner: Learner, estimates: Estimates) -> Score:
        sign, (_, sums, _, _, visits) = self.settings.model.sign, learner.walk
        visited = self.visited(learner)
        errors = differences(estimates.values[visited], self._values[visited])
        has_gain, taken = self.settings.task.has_gain, visits > 0
        if has_gain and len(errors):
            errors -= errors.mean()  # only differences between relative values mean anything
        earns = learner.episodes and not has_gain
        return Score(
            learner.steps,
            learner.episodes,
            float(np.hypot.reduce(errors, initial=0.0)) / max(len(errors), 1) ** 0.5,
            self._loss(estimates),
            float(sign * sums[at.EARNED] / learner.episodes) if earns else nan,
            float(sign * sums[at.PAID] / max(learner.steps, 1)),
            nan if self._gaps is None else float(np.sum(visits[taken] * self._gaps[taken])),
        )

    def is_runaway(self, learner: Learner, estimates: Estimates) -> bool:
        """Whether shared weights have grown beyond all reason, if too slowly to stop the loop."""
        settings, exact = self.settings, self._values[np.isfinite(self._values)]
        if not (settings.approximator or (settings.basis and settings.basis.shared)):
            return False
        values = estimates.values[self.visited(learner)]
        # A policy that explores may really be worth far less than the best one.
        sizes = values if settings.method.on_policy else np.abs(values)
        scale = np.abs(exact).max(initial=learner.walk.sums[at.LARGEST])
        return len(exact) == len(self._values) and bool(np.any(sizes > _RUNAWAY * scale))

    def visited(self, learner: Learner) -> Mask:
        first_pair, taken = self.settings.env.first_pair, learner.walk.visits > 0
        return np.bincount(owners(first_pair)[taken], minlength=len(first_pair) - 1) > 0

    def _loss(self, estimates: Estimates) -> float:
        model, earned = self.settings.model, self.exact
        policy = self._greedy(estimates)
        if self.settings.target is None:
            try:
                earned = policy_values(model, policy, **_EXACTLY)
            except InputError:  # it loops on rewards that cancel, and has no total
                return nan
        evaluation = Evaluation(policy, earned, self.optimum)
        loss, bound = evaluation.policy_loss, evaluation.policy_loss_error_bound
        if loss is None or self.optimum is None:
            return nan
        if loss > bound:
            return loss
        return 0.0 if earned.status == self.optimum.status == Status.CONVERGED else nan

    def _greedy(self, estimates: Estimates) -> Policy:
        return Policy.of_pairs(self.settings.model, self.settings.task.greedy(estimates.preference))

    def solution(self, learner: Learner, estimates: Estimates, seconds: float) -> Solution:
        """What was learned. Its bound is its distance from the exact answer, plus that one's."""
        model, rows = self.settings.model, self.settings.model.rows
        values, gains = estimates.values[: rows.state_count], None
        policy = self._greedy(estimates)
        q = estimates.preference[: rows.pair_count] + (0.0 if estimates.has_q else nan)
        if self.settings.task.has_gain:
            level = float(np.sum(long_run_shares(model, self._target or policy) * values))
            values, q = values - level, q - level
            gains = np.full(len(values), model.sign * learner.walk.sums[at.GAIN])
        learned = Solution(
            model=model,
            method=self.settings.name,
            status=Status.NOT_CONVERGED if learner.diverged else Status.TRUNCATED,
            values=model.sign * values + 0.0,
            chosen=policy,
            error_bounds=np.full(len(values), np.inf),
            iterations=learner.steps,
            seconds=seconds,
            pair_values=partial(PairValues, model.sign * q + 0.0, policy.probability > 0),
            gains=gains,
        )
        distances = np.abs(differences(learned.proven, self.exact.proven))
        bounds = (distances + self.exact.error_bounds) * (1 + 1e-15)
        return replace(learned, error_bounds=np.where(np.isnan(bounds), np.inf, bounds))
