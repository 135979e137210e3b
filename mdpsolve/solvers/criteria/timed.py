"""Continuous time: solve an ordinary model of `model/reduction.py`, and map its answer back.

Under average reward a step that takes no time cannot be uniformised. So it is lent a short time,
and is paid a guess g of its state's gain for it. The gains G(g) that result are then a contraction
of g, whose fixed point is the true gain. If the time lent is at most k times the real time,

    |G(g) - gain|  <=  k * max |G(g) - g|
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from time import perf_counter

import numpy as np

from mdpsolve.model import reduction
from mdpsolve.model.criteria import Average, Discounted, Total
from mdpsolve.model.model import Model
from mdpsolve.model.pair_values import PairValues
from mdpsolve.model.policy import Policy
from mdpsolve.model.question import Objective
from mdpsolve.model.reduction import Untimed
from mdpsolve.model.solution import Progress, Solution, Status, Stop
from mdpsolve.numerics.arrays import Floats, Mask, as_floats, as_indices
from mdpsolve.numerics.recurrence import Recurrence
from mdpsolve.numerics.stationary import Effort
from mdpsolve.operators.choice import operator_of
from mdpsolve.solvers.run import Checkpointer, Limits
from mdpsolve.solvers.ties import Lookahead
from mdpsolve.solvers.tolerance import Answer, Tolerance

# The k above. Each round gains three digits, and a smaller k would make the model stiffer.
_LENT_SHARE = 1e-3


@dataclass
class TimedSolve:
    """`solve` is `solve_mdp`. The limits hold for all its calls together."""

    solve: Callable[..., Solution]
    model: Model
    method: str
    limits: Limits
    checkpointer: Checkpointer | None

    def __post_init__(self) -> None:
        self._began, self._iterations = perf_counter(), 0

    def answer(self, policy: Policy | None, initial: Floats | None) -> Solution:
        """`initial` is in the user's units, as are all values here."""
        model, count = self.model, len(self.model.states)
        criterion = model.question.criterion
        if isinstance(criterion, Discounted):
            found = self._solved(reduction.discounted(model, policy), initial)
        elif isinstance(criterion, Average):
            found = self._average(reduction.embedded(model, policy), initial)
        else:
            found = self._solved(reduction.embedded(model, policy), initial)
        values, errors = found.values[:count], found.error_bounds[:count]
        gains = None if found.gains is None else found.gains[:count]
        chosen = policy or Policy.of_pairs(model, found.pairs[:count])
        later = Answer(model.sign * values, as_indices(chosen.choices), errors)
        average = (None, None) if gains is None else (model.sign * gains, lambda: found.tied)
        return replace(
            found,
            model=model,
            iterations=self._iterations,
            seconds=perf_counter() - self._began,
            values=values,
            gains=gains,
            error_bounds=errors,
            chosen=chosen,
            pair_values=_TimedLookahead(model, later, chosen, *average),
        )

    def _solved(self, untimed: Untimed, initial: Floats | None, share: float = 1.0) -> Solution:
        """To this `share` of the tolerance."""
        limits, done = self._remaining(), self._iterations
        if limits.tol is not None:
            limits = replace(limits, tol=share * limits.tol)
        if limits.max_iterations is not None:
            limits = replace(limits, max_iterations=max(limits.max_iterations - done, 0))
        if watch := limits.on_iteration:

            def counting_on(progress: Progress) -> None:
                seconds = perf_counter() - self._began
                watch(progress._replace(iteration=done + progress.iteration, seconds=seconds))

            limits = replace(limits, on_iteration=counting_on)
        if initial is not None:
            initial = np.pad(initial, (0, len(untimed.model.states) - len(initial)))
        given = {"policy": untimed.policy, "initial": initial, "checkpointer": self.checkpointer}
        found = self.solve(untimed.model, self.method, limits, **given)
        self._iterations += found.iterations
        return found

    def _remaining(self) -> Limits:
        if (limit := self.limits.time_limit) is None:
            return self.limits
        return replace(self.limits, time_limit=max(self._began + limit - perf_counter(), 0.0))

    def _auxiliary(self, model: Model, reward: Floats, kept: Mask | None = None) -> Solution:
        """The optimum of these pairs under other rewards, which are maximised."""
        matrix = operator_of(model).with_rewards(reward, kept).require_matrix()
        actions = model.pair_action if kept is None else model.pair_action[kept]
        other = model.with_rows(matrix, actions)
        limits = Limits(time_limit=self._remaining().time_limit, threads=self.limits.threads)
        return self.solve(other.asking(objective=Objective.MAXIMIZE), "auto", limits)

    def _uniform(
        self, steps: Untimed, duration: Floats, bias: Floats | None, share: float = 1.0
    ) -> Solution:
        uniform, tick = reduction.per_unit_of_time(steps, duration)
        found = self._solved(uniform, None if bias is None else bias / tick, share)
        return replace(found, values=tick * found.values)

    def _average(self, steps: Untimed, bias: Floats | None) -> Solution:
        if steps.duration.all():
            return self._uniform(steps, steps.duration, bias)
        model, instant = steps.model, steps.duration == 0
        operator = operator_of(model)
        # The most steps that a policy can expect to take in no time, one after another.
        run = self._auxiliary(model.asking(criterion=Total()), np.ones(len(instant)), instant)
        most = float(np.max(run.values + run.error_bounds))
        shortest = float(steps.duration[~instant].min())
        lent = _LENT_SHARE * shortest / (most if most < inf else 1.0)
        ratio = 1.01 * most * lent / shortest
        duration, guess = np.where(instant, lent, steps.duration), np.zeros(len(model.states))
        best, last_change = None, inf
        while True:
            paid = lent * instant * operator.pairs.by_pair(model.sign * guess)
            error = operator.reward_error + 2 * model.rounding * np.abs(paid)
            matrix = operator.require_matrix().with_rewards(operator.reward + paid, error)
            lending = steps._replace(model=model.with_rows(matrix))
            found = self._uniform(lending, duration, bias, 1 - 10 * _LENT_SHARE)
            finite = np.isfinite(found.proven)
            gains = np.where(finite, found.proven, 0.0)
            change = float(np.abs(gains - guess).max())
            slack = ratio * (change + found.error_bound) if ratio < inf else inf
            bounded = replace(found, error_bounds=found.error_bounds + np.where(finite, slack, 0.0))
            best = bounded if best is None or bounded.error_bound <= best.error_bound else best
            if found.stop.cut_short or not 2 * found.error_bound < change < last_change / 2:
                return self._judged(self._centred(best, instant), found.stop)
            guess, bias, last_change = gains, found.values, change

    def _centred(self, found: Solution, instant: Mask) -> Solution:
        """With the bias that has a mean of 0 over real time, and not over the time lent too."""
        if found.stop.cut_short:
            return found
        chain, policy = found.chosen.chain(found.model), found.chosen
        real = as_floats(np.bincount(policy.index.pair_state(), policy.probability * ~instant))
        bias = np.where(np.isfinite(found.values), found.values, 0.0)
        classes = Recurrence(operator_of(chain).require_matrix())
        total, time = (classes.class_means(each, Effort()) for each in (real * bias, real))
        means = np.divide(total, time, out=np.zeros(len(real)), where=classes.recurrent)
        return replace(found, values=found.values - self._auxiliary(chain, means).proven)

    def _judged(self, found: Solution, stop: Stop) -> Solution:
        """With the status that its wider bounds earn."""
        answer = Answer(found.proven, as_indices(found.chosen.choices), found.error_bounds)
        tolerance = Tolerance(self.limits.tol, self.limits.relative)
        if self.limits.relative:
            found = replace(found, relative_error_bound=answer.relative_error())
        # A gain that cancels to 0 has no size of its own, and was judged by that of its terms.
        cancelled = found.status == Status.CONVERGED and not stop.cut_short
        sizes = np.where(cancelled & (answer.sizes() == 0), np.inf, answer.sizes())
        if tolerance.error_ratio(answer, sizes) <= 1:
            return replace(found, status=Status.CONVERGED, stop=stop, notes=())
        note = (Stop.STALLED if stop is Stop.REACHED else stop).value
        return replace(found, status=Status.NOT_CONVERGED, stop=stop, notes=(note,))


@dataclass(frozen=True)
class _TimedLookahead:
    """The Q-values of the steps as stated, and not of the uniformised ones."""

    model: Model
    # With costs negated. Under average reward the errors are those of the gains.
    later: Answer
    policy: Policy
    gains: Floats | None
    # Under average reward, what ranks the actions: the uniformised model's look ahead.
    ranking: Callable[[], Mask] | None

    def __call__(self) -> PairValues:
        model, (values, choice, errors, _) = self.model, self.later
        assert model.timing
        operator = operator_of(plain := reduction.leaking(model))
        by_pair, rate = self.policy.index.by_pair, model.timing.reward_rate
        endless = model.timing.endless(operator.require_matrix()) & (operator.reward > -inf)
        if self.ranking and self.gains is not None:
            gains = by_pair(np.where(np.isfinite(self.gains), self.gains, 0.0))
            q = operator.action_values(values, np.zeros(len(values)))[0]
            q -= gains * reduction.embedded(model).duration
            if endless.any():
                waiting = reduction.endless_q(rate, gains, by_pair(errors), by_pair(values))
                q[endless] = waiting[endless]
            return PairValues(model.sign * q + 0.0, self.ranking()[: len(q)])
        more = (0, operator.size.states - len(values))
        later = Answer(np.pad(values, more), choice, np.pad(errors, more))
        q, tied, bounds = Lookahead(operator, later, self.policy, 1.0)()
        if endless.any():
            # Its stand-in loops, and so looks ahead to the state's other actions.
            forever = operator.reward
            if model.discount == 1:
                forever = np.where(rate == 0, 0.0, np.copysign(inf, rate))
            if (criterion := model.question.criterion).must_end:
                forever = np.full(
                    len(q), inf if criterion.prefers_endless(plain, model.sign) else -inf
                )
            q = np.where(endless, forever, q)
            exact = np.where(
                np.isfinite(q), operator.rounding * np.abs(q) + operator.reward_error, 0
            )
            bounds = np.where(endless, exact, bounds)
            may_be_best = (q + exact >= by_pair(values - errors)) | (self.policy.probability > 0)
            tied = np.where(endless, may_be_best, tied)
        return PairValues(model.sign * q + 0.0, tied, bounds)
