"""What is to be learned and how: the user's settings, and defaults for the rest.

No default depends on the size of the rewards, so scaling them all scales the estimates.
"""

from functools import cached_property
from math import ceil, inf, log
from typing import Any

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.numerics.arrays import Floats
from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.criteria import effective_horizon, task_of
from mdpsolve.solvers.learning.environment import table_draws
from mdpsolve.solvers.learning.features import MAX_WEIGHTS, Basis, basis_of
from mdpsolve.solvers.learning.methods import (
    MAX_EPISODE_STEPS,
    OPTIMIZERS,
    LearnerOptions,
    Schedule,
    check_options,
    named,
    schedule,
)
from mdpsolve.support.errors import InputError, option

# A trace below this is dropped, so that a step updates few weights.
_FAINTEST_TRACE = 1e-4
# Least squares takes in this many steps at a time: a few MB, and little overhead for each call.
_RECORDED_AT_ONCE = 1 << 17
# Importance ratios die out over many more steps than this, and a greedy policy may never end.
_OFF_POLICY_SPAN = 6
# What a whole episode is discounted by, to break a tie between idling and collecting.
_IMPATIENCE = Schedule(0.03, 0.003)


class LearnerSettings:
    """All that runs with different seeds share.

    `policy` is the one to be valued; without one, the task is to find the best.
    """

    def __init__(
        self,
        model: Model,
        name: str | None,
        policy: Policy | None,
        behaviour: Policy | None,
        given: LearnerOptions,
    ) -> None:
        if unknown := given.keys() - LearnerOptions.__annotations__.keys():
            raise TypeError(f"unexpected option {unknown.pop()!r}")
        options: dict[str, Any] = {
            key.rstrip("_"): value for key, value in given.items() if value is not None
        }
        self.model, self.task, self.predicting = model, task_of(model), policy is not None
        if name is None:
            name = "td" if policy else self.task.default_method
            name = "least-squares" if "approximator" in options else name
        self.name, self.method = name, named(name, self.predicting)
        if refusal := self.task.misfit(name, self.method):
            raise refusal
        check_options(name, self.predicting, options | ({"behaviour": 1} if behaviour else {}))
        if "features" in options or self.method.update == at.RECORD:
            self.task.check_features()

        self.env = self.task.environment(self.method.exploring_starts)
        self.target, self.behaviour = _policies(model, name, policy, behaviour)
        self.steps, self.episodes = (
            int(options[key]) if key in options else None for key in ("steps", "episodes")
        )
        if self.steps is None and self.episodes is None:
            # About 500 visits to each pair, within what takes a few seconds.
            self.steps = int(np.clip(500 * self.env.first_pair[-1], 1_000_000, 20_000_000))
        self.rule, self.basis = self._first_rule(options), self._basis(options)
        # None for a rule spec, where each run keeps a stock of its own.
        self.draws = None if model.rules else table_draws(model)
        self.explore = self._explore(options)
        # A step size is a share of the error, except on features whose sizes are the user's.
        most = inf if self.basis and self.basis.names else 1.0
        self.alpha = schedule(options["alpha"], "alpha", most) if "alpha" in options else None
        self.actor_alpha = schedule(options.get("actor_alpha", "0.002..0.1"), "actor-alpha", inf)
        self.initial = model.sign * float(options.get("initial", 0.0)) + 0.0
        self.approximator = given.get("approximator")
        self.optimizer = given.get("optimizer") or OPTIMIZERS[0]

    def _first_rule(self, options: dict[str, Any]) -> at.UpdateRule:
        task, method, env, discount = self.task, self.method, self.env, self.model.discount
        softmax = "temperature" in options or options.get("exploration") == "softmax"
        way = at.SOFTMAX if softmax else at.EPSILON_GREEDY
        if self.behaviour is not None or method.update == at.ACTOR_CRITIC:
            way = at.BY_PROBABILITY
        longest = int(options.get("episode_steps") or task.episode_steps(env, self.predicting))
        most_steps = self.steps or options["episodes"] * longest
        fading = discount * options.get("lambda", 0.0)
        # Whoever sets these asks for the textbook's rule, and for its fixed point.
        textbook = {"alpha", "epsilon", "temperature"} if method.on_policy else {"alpha"}
        wary = not self.predicting and method.update != at.RECORD and textbook.isdisjoint(options)
        return at.UpdateRule(
            update=method.update,
            acting=way,
            discount=discount,
            average=task.has_gain,
            episode_steps=longest,
            span=self._span(longest),
            exploring_starts=method.exploring_starts,
            weighted=options.get("importance") != "ordinary",
            fading=float(fading),
            trace_steps=_trace_steps(fading),
            reach=100.0 * min(effective_horizon(discount), most_steps),
            relative="temperature" not in options,
            can_idle=wary and task.has_free_loop(env),
        )

    def _span(self, episode_steps: int) -> int:
        if self.method.update == at.RECORD:
            return _RECORDED_AT_ONCE
        if self.name == "monte-carlo-off-policy" and (
            self.target is None or self.task.is_endless(self.env, self.target)
        ):
            return min(_OFF_POLICY_SPAN, episode_steps)
        return episode_steps if self.method.uses_returns else 0

    def _basis(self, options: dict[str, Any]) -> Basis | None:
        batch = self.method.update == at.RECORD
        default = "one-hot" if batch and "approximator" not in options else None
        if (features := options.get("features", default)) is None:
            return None
        basis = basis_of(self.model, features, ~self.env.ends, "alpha" not in options)
        weights = basis.features.width * (1 if self.predicting else len(self.model.actions))
        if weights > (most := 10_000 if batch else MAX_WEIGHTS):
            cause = f"the features need {weights:,} weights, over this method's limit of {most:,}"
            raise InputError(cause, f"give fewer {option('features')}")
        return basis

    def _explore(self, options: dict[str, Any]) -> Schedule:
        if self.rule.acting == at.BY_PROBABILITY or self.rule.exploring_starts:
            return Schedule(0.0, 0.0)
        if self.rule.acting == at.SOFTMAX:
            default = "2..0.02" if self.method.on_policy else "2..0.2"
            return schedule(options.get("temperature", default), "temperature", inf)
        default = "0.5..0.01" if self.method.on_policy else "1..0.1"
        if self.basis and self.basis.shared:
            default = "0.3..0.01"  # straying far from the greedy policy invites divergence
        return schedule(options.get("epsilon", default), "epsilon")

    def rule_at(self, progress: float, episode_length: float) -> at.UpdateRule:
        """The rule this far through the run, given the mean length of its episodes so far."""
        alpha = self.alpha or self._default_alpha(progress, episode_length)
        impatience = _IMPATIENCE.level(progress) / episode_length if self.rule.can_idle else 0.0
        return self.rule._replace(
            discount=self.rule.discount - impatience,
            explore=self.explore.level(progress),
            explore_patience=self.explore.patience,
            alpha=alpha.level(progress),
            alpha_patience=alpha.patience,
            actor_alpha=self.actor_alpha.level(progress),
        )

    @property
    def _targets_drift(self) -> bool:
        """Whether what is being estimated changes as the policy improves."""
        return not self.predicting and self.rule.update not in (at.Q_LEARNING, at.R_LEARNING)

    def visits_kept(self, progress: float) -> float:
        """The share of each count that outlives a stage, so that step sizes keep up with drift."""
        # The last third of a run keeps its counts whole, to average out the noise.
        if self.alpha or not self._targets_drift or progress > 0.65:
            return 1.0
        return 0.7 if self.rule.update == at.MC_CONTROL else 0.85

    def _default_alpha(self, progress: float, episode_length: float) -> Schedule:
        """C/n. An estimate that builds on others must forget its early targets, the more so the
        further rewards have to travel. C falls during the run, to average out the noise."""
        rule = self.rule
        if rule.span == rule.episode_steps and rule.update != at.MC_OFF_POLICY_CONTROL:
            return Schedule(1.0, 1.0, 1.0)
        travel = min(effective_horizon(rule.discount), episode_length, 1000)
        level, extra = (0.5, 4 + 0.7 * travel) if self._targets_drift else (1.0, 10 + 2 * travel)
        if self.basis and self.basis.shared:
            level = 0.1 if rule.update == at.Q_LEARNING else 0.3
            level *= 1 if self.basis.features.replacing else max(1 - rule.fading, 1 / travel)
        level /= self.greatest_ratio if rule.update == at.TD else 1
        return Schedule(level, level, 1 + (1 - 1 / travel) * (1 + extra * (1 - progress) ** 2))

    @cached_property
    def greatest_ratio(self) -> float:
        if self.target is None or self.behaviour is None:
            return 1.0
        taken = self.target > 0
        return float((self.target[taken] / self.behaviour[taken]).max())


def _policies(
    model: Model, name: str, policy: Policy | None, behaviour: Policy | None
) -> tuple[Floats | None, Floats | None]:
    """By pair, the probabilities of the target and the behaviour policy, where those are fixed."""
    if behaviour is None and policy is None and name == "least-squares":
        behaviour = Policy.uniform(model)
    target = None if policy is None else _by_step(model, policy)
    if behaviour is None and target is not None and name == "monte-carlo-off-policy":
        return target, 0.8 * target + 0.2 * _by_step(model, Policy.uniform(model))
    if behaviour is None:
        return target, target
    acting = _by_step(model, behaviour)
    if target is not None and (missed := (target > 0) & (acting == 0)).any():
        pair = int(missed.argmax()) % len(model.pair_action)
        state = model.states[int(behaviour.index.pair_state()[pair])]
        cause = (
            f"the behaviour never takes {model.actions[int(model.pair_action[pair])]} in {state}, "
            "so it cannot show what the policy earns there"
        )
        raise InputError(cause, "give it some chance of each of the policy's actions")
    return target, acting


def _by_step(model: Model, policy: Policy) -> Floats:
    steps = range(model.question.criterion.stages)
    return np.concatenate([policy.probability_at(step) for step in steps])


def _trace_steps(fading: float) -> int:
    if fading in (0, 1):
        return MAX_EPISODE_STEPS if fading else 0
    return min(ceil(log(_FAINTEST_TRACE) / log(fading)), MAX_EPISODE_STEPS)
