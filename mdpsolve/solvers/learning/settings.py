"""What is to be learned and how: the user's settings, and defaults for the rest.

No default depends on the size of the rewards, so scaling them all scales the estimates.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf, log
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.numerics.arrays import Floats
from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.criteria import LearningTask, effective_horizon, task_of
from mdpsolve.solvers.learning.environment import table_draws
from mdpsolve.solvers.learning.features import MAX_WEIGHTS, Basis, basis_of
from mdpsolve.solvers.learning.methods import LearningMethod, named
from mdpsolve.solvers.learning.options import (
    MAX_EPISODE_STEPS,
    OPTIMIZERS,
    LearnerOptions,
    check_options,
)
from mdpsolve.solvers.learning.records import Draws, Environment, UpdateRule
from mdpsolve.solvers.learning.schedules import Schedule, schedule
from mdpsolve.support.errors import InputError, option

if TYPE_CHECKING:  # it imports SciPy, which only least squares needs
    from mdpsolve.solvers.learning.batch import Approximator

# A trace below this is dropped, so that a step updates few weights.
_FAINTEST_TRACE = 1e-4
# Least squares takes in this many steps at a time: a few MB, and little overhead for each call.
_RECORDED_AT_ONCE = 1 << 17
# Importance ratios die out over many more steps than this, and a greedy policy may never end.
_OFF_POLICY_SPAN = 6
# What a whole episode is discounted by, to break a tie between idling and collecting.
_IMPATIENCE = Schedule(0.03, 0.003)


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnerSettings:
    """All that runs with different seeds share."""

    model: Model
    task: LearningTask
    name: str
    method: LearningMethod
    env: Environment
    # None for a rule spec, where each run keeps a stock of its own.
    draws: Draws | None
    rule: UpdateRule
    steps: int | None
    episodes: int | None
    explore: Schedule
    alpha: Schedule | None
    actor_alpha: Schedule
    initial: float
    # By pair: the probabilities of the target and the behaviour policy, if they are fixed.
    target: Floats | None
    behaviour: Floats | None
    basis: Basis | None
    approximator: Approximator | None
    optimizer: str

    def rule_at(self, progress: float, episode_length: float) -> UpdateRule:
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
        return self.target is None and self.rule.update not in (at.Q_LEARNING, at.R_LEARNING)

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


def settings_of(
    model: Model,
    name: str | None,
    policy: Policy | None,
    behaviour: Policy | None,
    given: LearnerOptions,
) -> LearnerSettings:
    """`policy` is the one to be valued; without one, the task is to find the best."""
    if unknown := given.keys() - LearnerOptions.__annotations__.keys():
        raise TypeError(f"unexpected option {unknown.pop()!r}")
    options: dict[str, Any] = {
        key.rstrip("_"): value for key, value in given.items() if value is not None
    }
    task = task_of(model)
    if name is None:
        name = "td" if policy else task.default_method
        name = "least-squares" if "approximator" in options else name
    method = named(name, policy is not None)
    if refusal := task.misfit(name, method):
        raise refusal
    check_options(name, policy is not None, options | ({"behaviour": 1} if behaviour else {}))
    if "features" in options or method.update == at.RECORD:
        task.check_features()
    exploring_starts = name == "monte-carlo-es"
    env = task.environment(exploring_starts)
    target, acting = _policies(model, name, policy, behaviour)
    softmax = "temperature" in options or options.get("exploration") == "softmax"
    way = at.SOFTMAX if softmax else at.EPSILON_GREEDY
    if acting is not None or method.update == at.ACTOR_CRITIC:
        way = at.BY_PROBABILITY
    steps, episodes = options.get("steps"), options.get("episodes")
    if steps is None and episodes is None:
        # About 500 visits to each pair, within what takes a few seconds.
        steps = int(np.clip(500 * env.first_pair[-1], 1_000_000, 20_000_000))
    longest = int(options.get("episode_steps") or task.episode_steps(env, policy is not None))
    endless = (
        name == "monte-carlo-off-policy" and target is not None and task.is_endless(env, target)
    )
    fading = model.discount * options.get("lambda", 0.0)
    # Whoever sets these asks for the textbook's rule, and for its fixed point.
    textbook = "alpha" in options or (method.on_policy and {"epsilon", "temperature"} & {*options})
    wary = policy is None and method.update != at.RECORD and not textbook
    rule = UpdateRule(
        update=method.update,
        acting=way,
        discount=model.discount,
        average=task.has_gain,
        episode_steps=longest,
        span=_span(method, endless, longest),
        exploring_starts=exploring_starts,
        weighted=options.get("importance") != "ordinary",
        fading=float(fading),
        trace_steps=_trace_steps(fading),
        reach=100.0
        * min(effective_horizon(model.discount), steps or options["episodes"] * longest),
        relative="temperature" not in options,
        can_idle=wary and task.has_free_loop(env),
    )
    basis = _basis(model, method, env, policy is not None, options)
    # A step size is a share of the error, except on features whose sizes are the user's.
    most_alpha = inf if basis and basis.names else 1.0
    return LearnerSettings(
        model=model,
        task=task,
        name=name,
        method=method,
        env=env,
        draws=None if model.rules else table_draws(model),
        rule=rule,
        steps=steps and int(steps),
        episodes=episodes and int(episodes),
        explore=_explore(method, rule, bool(basis and basis.shared), options),
        alpha=schedule(options["alpha"], "alpha", most_alpha) if "alpha" in options else None,
        actor_alpha=schedule(options.get("actor_alpha", "0.002..0.1"), "actor-alpha", inf),
        initial=model.sign * float(options.get("initial", 0.0)) + 0.0,
        target=target,
        behaviour=acting,
        basis=basis,
        approximator=options.get("approximator"),
        optimizer=options.get("optimizer", OPTIMIZERS[0]),
    )


def _policies(
    model: Model, name: str, policy: Policy | None, behaviour: Policy | None
) -> tuple[Floats | None, Floats | None]:
    """The probabilities of the target and the behaviour policy, where those are fixed."""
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
    return np.concatenate(
        [policy.probability_at(step) for step in range(model.question.criterion.stages)]
    )


def _span(method: LearningMethod, endless: bool, episode_steps: int) -> int:
    if method.update == at.RECORD:
        return _RECORDED_AT_ONCE
    if endless or method.update == at.MC_OFF_POLICY_CONTROL:
        return min(_OFF_POLICY_SPAN, episode_steps)
    return episode_steps if method.uses_returns else 0


def _trace_steps(fading: float) -> int:
    if fading in (0, 1):
        return MAX_EPISODE_STEPS if fading else 0
    return min(ceil(log(_FAINTEST_TRACE) / log(fading)), MAX_EPISODE_STEPS)


def _explore(
    method: LearningMethod, rule: UpdateRule, shared: bool, options: dict[str, Any]
) -> Schedule:
    if rule.acting == at.BY_PROBABILITY or rule.exploring_starts:
        return Schedule(0.0, 0.0)
    if rule.acting == at.SOFTMAX:
        default = "2..0.02" if method.on_policy else "2..0.2"
        return schedule(options.get("temperature", default), "temperature", inf)
    default = "0.5..0.01" if method.on_policy else "1..0.1"
    # With shared weights, straying far from the greedy policy invites divergence.
    return schedule(options.get("epsilon", "0.3..0.01" if shared else default), "epsilon")


def _basis(
    model: Model,
    method: LearningMethod,
    env: Environment,
    predicting: bool,
    options: dict[str, Any],
) -> Basis | None:
    default = "one-hot" if method.update == at.RECORD and "approximator" not in options else None
    if (features := options.get("features", default)) is None:
        return None
    basis = basis_of(model, features, ~env.ends, "alpha" not in options)
    weights = basis.features.width * (1 if predicting else len(model.actions))
    if weights > (most := 10_000 if method.update == at.RECORD else MAX_WEIGHTS):
        cause = f"the features need {weights:,} weights, over this method's limit of {most:,}"
        raise InputError(cause, f"give fewer {option('features')}")
    return basis
