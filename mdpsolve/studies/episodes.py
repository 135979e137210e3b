"""Episodes of a policy, all at once, with the rewards and times really drawn."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from math import inf, log
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.timing import TimedDraws, waits
from mdpsolve.numerics.arrays import NOTHING, Floats, Integers, Mask, owners, pointers
from mdpsolve.numerics.sampling import Sampler

# How an episode ends, where that is not in a terminal state.
HORIZON, CUT_SHORT, IDLE, DEAD_END = -1, -2, -3, -4
# A discounted episode runs until later rewards weigh this little.
NEGLIGIBLE = 1e-9

# The next states and the rewards, drawn for these pairs.
Stepper = Callable[[Integers, np.random.Generator], tuple[Integers, Floats]]
# The pairs to take, from the episodes' numbers, their states and the step.
Chooser = Callable[[Integers, Integers, int, np.random.Generator], Integers]


class Episodes(NamedTuple):
    """Each one's return with costs negated, its steps, and how it ended; and its time, if timed."""

    returns: Floats
    lengths: Integers
    endings: Integers
    times: Floats


class EpisodeRunner:
    def __init__(
        self, model: Model, policy: Policy, generator: np.random.Generator, follow: Chooser | None
    ) -> None:
        self.model, self.generator, self._policy = model, generator, policy
        self._prepare(follow)

    def _prepare(self, follow: Chooser | None) -> None:
        model, policy = self.model, self._policy
        self._choose = follow or self._by_policy
        used = policy.probability > 0
        self._used = np.flatnonzero(used)
        self._choices = Sampler(pointers(used)[model.rows.first_pair], policy.probability[used])
        self._terminal, self._dead = model.terminal, model.dead_ends()
        self._stops = self._terminal
        if model.rules:
            self._step: Stepper = model.rules.draw
            return
        outcomes = self._outcomes = model.outcomes()
        sampler = self._sampler = Sampler(outcomes.first_entry, outcomes.probability)

        def step(pairs: Integers, generator: np.random.Generator) -> tuple[Integers, Floats]:
            entries = sampler.draw(pairs, generator)
            return outcomes.successor[entries], outcomes.reward[entries]

        self._step = step
        if model.question.criterion.idling_is_ending:
            pair = owners(outcomes.first_entry)
            state = model.rows.pair_state()[pair]
            stirs = used[pair] & ((outcomes.successor != state) | (outcomes.reward != 0))
            self._stops = np.ones_like(self._terminal)
            self._stops[state[stirs]] = False

    def run(
        self, states: Integers, warm_up: int, steps: int, report: Callable[[float], None]
    ) -> Episodes:
        """An episode from each of these states.

        `report` is told now and then how many episodes' worth of work is done.
        """
        model, count = self.model, len(states)
        totals, lengths = np.zeros(count), np.full(count, steps)
        endings = np.full(count, HORIZON if steps == model.horizon else CUT_SHORT)
        alive, earned, weight = np.arange(count), np.zeros(count), 1.0
        # Warm-ups differ in length, or a periodic model's episodes would all share one phase.
        lead = self.generator.integers(warm_up // 2, warm_up + 1, count) if warm_up else 0
        for step in range(warm_up):
            moved, _ = self._advance(alive, states, 0)
            states = np.where(step < lead, moved, states)
        for step in range(steps + 1):
            if not step % 256:
                report(count - len(alive) * (1 - step / steps))
            if (found := self._stopping(states, step)) is not None:
                stopped, how = found
                ended, last = alive[stopped], states[stopped]
                totals[ended] = earned[stopped] + weight * model.terminal_value_at(step)[last]
                lengths[ended], endings[ended] = step, how
                totals[ended[how == DEAD_END]] = -np.inf
                alive, states, earned = alive[~stopped], states[~stopped], earned[~stopped]
            if step == steps or not len(alive):
                break
            states, rewards = self._advance(alive, states, step)
            earned += weight * rewards
            weight *= model.discount
        if steps == model.horizon and model.final_value is not None:
            earned += weight * model.final_value[states]
        totals[alive] = earned
        per_step = model.question.criterion.is_per_step
        return Episodes(totals / (steps if per_step else 1), lengths, endings, NOTHING)

    @cached_property
    def _halts(self) -> Mask | None:
        halts = self._stops | self._dead
        return halts if halts.any() else None

    def _stopping(self, states: Integers, step: int) -> tuple[Mask, Integers] | None:
        """Which episodes end in these states, if any do, and how each of those ends."""
        # A dead end does no harm once the horizon leaves no step to take.
        halts = self._stops if step == self.model.horizon else self._halts
        if halts is None or not (stopped := halts[states]).any():
            return None
        last = states[stopped].astype(np.int64)
        how = np.where(self._dead[last], DEAD_END, IDLE) if halts is self._halts else IDLE
        return stopped, np.where(self._terminal[last], last, how)

    def _advance(self, episodes: Integers, states: Integers, step: int) -> tuple[Integers, Floats]:
        """Each one's next state and reward."""
        return self._step(self._choose(episodes, states, step, self.generator), self.generator)

    def _by_policy(
        self, _: Integers, states: Integers, step: int, generator: np.random.Generator
    ) -> Integers:
        if self._policy.staged:
            # No episode is in a terminal state here, so `pairs_at` would only be slower.
            first, choices = self._policy.index.first_pair, self._policy.choices[step]
            pairs: Integers = np.add(first.take(states), choices.take(states), dtype=np.int64)
            return pairs
        return self._used[self._choices.draw(states, generator)]


class ImplicitRunner(EpisodeRunner):
    """Where there are no rows to number the pairs, it goes by states and actions."""

    def _prepare(self, follow: Chooser | None) -> None:
        assert self.model.implicit
        self._implicit = self.model.implicit

    def _stopping(self, states: Integers, step: int) -> tuple[Mask, Integers] | None:
        terminal = stopped = self._implicit.terminal_at(step)[states]
        if self._implicit.may_rule_out and step != self.model.horizon:
            taken = self._policy.actions_at(step, states)
            stopped = terminal | self._implicit.dead_ends(states, step, taken)
        return (stopped, np.where(terminal, states, DEAD_END)[stopped]) if stopped.any() else None

    def _advance(self, episodes: Integers, states: Integers, step: int) -> tuple[Integers, Floats]:
        actions = self._policy.drawn(states, step, self.generator)
        return self._implicit.draw(states, actions, step, self.generator)


class TimedRunner(EpisodeRunner):
    """In continuous time, where each episode has a clock of its own."""

    def _prepare(self, follow: Chooser | None) -> None:
        super()._prepare(follow)
        model, policy = self.model, self._policy
        assert model.timing
        self._timing = model.timing
        if model.implicit:
            return
        # A state that only loops may still earn its reward rate.
        earning = self._timing.reward_rate != 0
        if not self._timing.exponential:
            earning = np.logical_or.reduceat(earning, model.rows.first_entry[:-1].astype(np.int64))
        self._stops[model.rows.pair_state()[earning & (policy.probability > 0)]] = False

    def run(
        self, states: Integers, warm_up: int, steps: int, report: Callable[[float], None]
    ) -> Episodes:
        """An episode also ends once what follows is negligible, or nothing more can happen."""
        model, count, force = self.model, len(states), -log(self.model.discount)
        averaging = model.question.criterion.is_per_step
        found = Episodes(
            np.zeros(count), np.zeros(count, int), np.full(count, CUT_SHORT), np.zeros(count)
        )
        totals, lengths, endings, clock = found
        lead = self.generator.integers(warm_up // 2, warm_up + 1, count)
        alive, step = np.arange(count), 0
        while len(alive):
            if not step % 256:
                report(count - len(alive) * max(1 - step / (steps + warm_up), 0))
            weight = np.exp(-force * clock[alive])
            stopped, how = self._stopping(states, 0) or (np.zeros(len(alive), np.bool_), alive[:0])
            ended = alive[stopped]
            totals[ended] += weight[stopped] * model.terminal_value[states[stopped]]
            endings[ended], totals[ended[how == DEAD_END]] = how, -inf
            # A mean over time needs some time.
            more = (lengths[alive] < steps) | (averaging & (clock[alive] == 0))
            going = ~stopped & more & (weight > NEGLIGIBLE)
            alive, states, weight = alive[going], states[going], weight[going]
            if not len(alive):
                break
            states, once, time, rate = self._timed_step(alive, states)
            if (endless := time == inf).any():
                ended, paid = alive[endless], rate[endless]
                if averaging:
                    totals[ended] = paid
                elif force:
                    totals[ended] += weight[endless] * paid / force
                else:
                    totals[ended] += np.where(paid == 0, 0.0, np.copysign(inf, paid))
                endings[ended] = IDLE
                alive, states, weight, once, time, rate = (
                    each[~endless] for each in (alive, states, weight, once, time, rate)
                )
            if self._timing.exponential:
                once = once * np.exp(-force * time)
            span = -np.expm1(-force * time) / force if force else time
            counts = step >= lead[alive]
            totals[alive] += np.where(counts, weight * (once + rate * span), 0.0)
            clock[alive] += counts * time
            lengths[alive] += counts
            step += 1
        if averaging:
            np.divide(totals, clock, out=totals, where=endings == CUT_SHORT)
        return found

    def _timed_step(self, episodes: Integers, states: Integers) -> TimedDraws:
        timing, generator = self._timing, self.generator
        pairs = self._by_policy(episodes, states, 0, generator)
        if timing.exponential:
            time = waits(timing.rate_or_duration[pairs], generator)
            return TimedDraws(*self._step(pairs, generator), time, timing.reward_rate[pairs])
        if self.model.rules:
            return self.model.rules.draw_timed(pairs, generator)
        entries = self._sampler.draw(pairs, generator)
        paid = self._outcomes.reward, timing.rate_or_duration, timing.reward_rate
        return TimedDraws(self._outcomes.successor[entries], *(each[entries] for each in paid))


class ImplicitTimedRunner(TimedRunner, ImplicitRunner):
    def _timed_step(self, episodes: Integers, states: Integers) -> TimedDraws:
        actions = self._policy.drawn(states, 0, self.generator)
        return self.model.timed_implicit.draw_timed(states, actions, self.generator)


def runner_for(model: Model) -> type[EpisodeRunner]:
    if model.timing:
        return ImplicitTimedRunner if model.implicit else TimedRunner
    return ImplicitRunner if model.implicit else EpisodeRunner
