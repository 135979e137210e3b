"""What is to be learned and how: the user's settings, and defaults for the rest.

No default depends on the size of the rewards, so scaling them all scales the estimates.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf, log
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpsolve.model.criteria import Criterion
from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.numerics.arrays import Floats
from mdpsolve.numerics.graphs import Graph
from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.environment import environment_of, table_draws
from mdpsolve.solvers.learning.features import MAX_WEIGHTS, Basis, basis_of
from mdpsolve.solvers.learning.methods import LearningMethod, misfit, named
from mdpsolve.solvers.learning.options import (
    MAX_EPISODE_STEPS,
    OPTIMIZERS,
    LearnerOptions,
    check_options,
)
from mdpsolve.solvers.learning.records import Draws, Environment, UpdateRule
from mdpsolve.solvers.learning.schedules import Schedule, schedule
from mdpsolve.support.errors import InputError

if TYPE_CHECKING:
    from mdpsolve.solvers.learning.batch import Approximator

_FAINTEST_TRACE = 1e-4
_RECORDED_AT_ONCE = 1 << 17
# Importance ratios die out over many more steps than this, and a greedy policy may never end.
_OFF_POLICY_SPAN = 6
# What a whole episode is discounted by, to break a tie between idling and collecting.
_IMPATIENCE = Schedule(0.03, 0.003)


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnerSettings:
    """All that runs with different seeds share."""

    model: Model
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
        if self.alpha or not self._targets_drift or progress > 0.65:
            return 1.0
        return 0.7 if self.rule.update == at.MC_CONTROL else 0.85

    def _default_alpha(self, progress: float, episode_length: float) -> Schedule:
        """C/n. An estimate that builds on others must forget its early targets, the more so the
        further rewards have to travel. C falls during the run, to average out the noise."""
        rule = self.rule
        if rule.span == rule.episode_steps and rule.update != at.MC_OFF_POLICY_CONTROL:
            return Schedule(1.0, 1.0, 1.0)
        travel = min(_foresight(rule.discount), episode_length, 1000)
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
    if name is None:
        name = "td" if policy else "r-learning" if (model.criterion == "average") else "q-learning"
        name = "least-squares" if "approximator" in options else name
    method = named(name, policy is not None)
    if refusal := misfit(name, method, model):
        raise refusal
    check_options(
        model, name, policy is not None, options | ({"behaviour": 1} if behaviour else {})
    )
    exploring_starts = name == "monte-carlo-es"
    env = environment_of(model, exploring_starts)
    if model.question.criterion.must_end and _has_free_loop(model, env):
        cause = "with --until, idling for ever is worth inf, and no sampled step can show that"
        raise InputError(cause, "add a --discount, or give every step a cost", model.file)
    target, acting = _policies(model, name, policy, behaviour)
    softmax = "temperature" in options or options.get("exploration") == "softmax"
    way = at.SOFTMAX if softmax else at.EPSILON_GREEDY
    if acting is not None or method.update == at.ACTOR_CRITIC:
        way = at.BY_PROBABILITY
    steps, episodes = options.get("steps"), options.get("episodes")
    if steps is None and episodes is None:
        steps = int(np.clip(500 * env.first_pair[-1], 1_000_000, 20_000_000))
    longest = options.get("episode_steps") or _episode_steps(model, env, policy is not None)
    fading = model.discount * options.get("lambda", 0.0)
    # Whoever sets these asks for the textbook's rule, and for its fixed point.
    textbook = "alpha" in options or (method.on_policy and {"epsilon", "temperature"} & {*options})
    wary = policy is None and method.update != at.RECORD and not textbook
    rule = UpdateRule(
        update=method.update,
        acting=way,
        discount=model.discount,
        average=(model.criterion == "average"),
        episode_steps=int(longest),
        span=_span(
            method,
            name == "monte-carlo-off-policy" and _endless(model, env, target),
            int(longest),
        ),
        exploring_starts=exploring_starts,
        weighted=options.get("importance") != "ordinary",
        fading=float(fading),
        trace_steps=_trace_steps(fading),
        reach=100.0 * min(_foresight(model.discount), steps or options["episodes"] * longest),
        relative="temperature" not in options,
        can_idle=wary and _has_free_loop(model, env),
    )
    basis = _basis(model, method, env, policy is not None, options)
    # A step size is a share of the error, except on features whose sizes are the user's.
    most_alpha = inf if basis and basis.names else 1.0
    return LearnerSettings(
        model=model,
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


def _has_free_loop(model: Model, env: Environment) -> bool:
    if model.criterion != Criterion.TOTAL:
        return False
    free = (model.rows.reward == 0) & ~model.rows.by_pair(env.ends)
    return bool(free.any() and Graph(model.rows).end_components(free).total)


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
        pair = int(missed.argmax()) % model.rows.pair_count
        state = model.states[int(model.rows.pair_state()[pair])]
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


def _foresight(discount: float) -> float:
    return 1 / (1 - discount) if discount < 1 else inf


def _episode_steps(model: Model, env: Environment, predicting: bool) -> int:
    """Long enough to cross the model and to exhaust the discount; short enough to escape loops."""
    if model.horizon is not None:
        return model.horizon
    if env.ends[model.rows.successor].all():
        return 1
    crossing = 10 * len(model.states) if model.discount == 1 or env.ends.any() else 0
    if model.discount < 1:
        return min(max(ceil(7 * _foresight(model.discount)), crossing, 20), 1_000_000)
    return min(max(100_000 if predicting else 1000, crossing), 1_000_000)


def _endless(model: Model, env: Environment, target: Floats | None) -> bool:
    """Whether the policy to be valued never ends from some state, and so has no whole returns."""
    if target is None or model.horizon is not None:
        return False
    return not Graph(model.rows).can_reach(env.ends, target > 0).all()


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
        raise InputError(cause, "give fewer --features")
    return basis
