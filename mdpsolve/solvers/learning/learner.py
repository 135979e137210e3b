"""One run of the sampling loop: its memory, its random numbers and its schedule."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices, owners
from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.environment import Stock
from mdpsolve.solvers.learning.loop import advance
from mdpsolve.solvers.learning.methods import MAX_STEPS
from mdpsolve.solvers.learning.records import Features, Kept, Memory, Scene, UpdateRule, Walk
from mdpsolve.solvers.learning.settings import LearnerSettings

if TYPE_CHECKING:  # it imports SciPy, which only least squares needs
    from mdpsolve.solvers.learning.batch import Batch

# Schedules move, and curves have a point, this many times in a run.
STAGES = 100

# The random buffer holds this many steps: few refills, and it stays in the processor's cache.
_STEPS_AT_ONCE = 1 << 16
_NO_FEATURES = Features(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), 0, True)


class Estimates(NamedTuple):
    """In stored units. `preference` ranks each state's pairs, and is the Q-values where `has_q`."""

    values: Floats
    preference: Floats
    has_q: bool
    weights: Floats | None


class Learner:
    def __init__(self, settings: LearnerSettings, seed: int) -> None:
        self.settings, self.rule = settings, settings.rule_at(0.0, 1.0)
        self.diverged = False
        # NumPy makes the random numbers, so interpreted and compiled runs use the very same.
        self._generator = np.random.Generator(np.random.SFC64(seed))
        model, env, span = settings.model, settings.env, settings.rule.span
        self._stock = model.rules and Stock(model.rules, len(model.pair_action), self._generator)
        self.batch: Batch | None = None
        if settings.rule.update == at.RECORD:
            from mdpsolve.solvers.learning import batch

            self.batch = batch.Batch(model, env, not settings.predicting)
        self._basis = None if self.batch else settings.basis
        self._features = self._basis.features if self._basis else _NO_FEATURES
        self.memory = self._blank_memory()
        whole, real = np.zeros((3, span), np.int64), np.zeros((2, span))
        self._kept = Kept(whole[0], whole[1], whole[2], real[0], real[1], np.zeros(span, bool))
        self.walk = Walk(
            np.zeros(at.TRACED + 1, np.int64),
            np.zeros(at.SURPRISE + 1),
            self._fresh_randoms(),
            np.zeros(len(env.ends), np.int64),
            np.zeros(env.first_pair[-1], np.int64),
        )
        self.walk.tally[at.PAIR], self.walk.sums[at.LARGEST] = -1, abs(settings.initial)

    def _fresh_randoms(self) -> Indices:
        return self._generator.bit_generator.random_raw(_STEPS_AT_ONCE).view(np.uint32)

    def _blank_memory(self) -> Memory:
        settings, width, update = self.settings, self._features.width, self.settings.rule.update
        counts = np.diff(settings.env.first_pair)
        estimate = np.full(counts.sum() if update < at.TD else len(counts), settings.initial)
        blocks = len(settings.model.actions) if update < at.TD else 1
        weight = np.zeros(width * blocks) if width else estimate
        target, behaviour = settings.target, settings.behaviour
        traced = len(weight) * bool(settings.rule.trace_steps)
        return Memory(
            estimate=estimate,
            weight=weight,
            seen=np.zeros(len(weight)),
            block=settings.model.pair_action.astype(np.int64) * width,
            probability=1 / np.repeat(counts, counts) if behaviour is None else behaviour,
            target=np.zeros(0) if target is None or target is behaviour else target,
            preference=np.zeros(counts.sum() * (update == at.ACTOR_CRITIC)),
            stirred=np.zeros(counts.sum() * settings.rule.can_idle, bool),
            trace=np.zeros(traced),
            traced=np.zeros(traced, np.int64),
            mark=np.zeros(len(weight), np.int64),
        )

    @property
    def steps(self) -> int:
        return int(self.walk.tally[at.STEPS])

    @property
    def episodes(self) -> int:
        return int(self.walk.tally[at.EPISODES])

    def stages(self, stopped: Callable[[], bool] = lambda: False) -> Iterator[int]:
        """Learn until a budget runs out, giving the number of each stage as it ends."""
        settings = self.settings
        for stage in range(1, STAGES + 1):
            steps, episodes = (
                MAX_STEPS if budget is None else -(-budget * stage // STAGES)
                for budget in (settings.steps, settings.episodes)
            )
            length = self.steps / self.episodes if self.episodes else settings.rule.episode_steps
            progress = (stage - 1) / (STAGES - 1)
            self.rule = settings.rule_at(progress, length)
            if (kept := settings.visits_kept(progress)) < 1:
                self.memory.seen[:] *= kept
            while not stopped() and self.advance(self.rule, steps, episodes):
                pass
            yield stage
            if self.diverged or stopped():
                return

    def advance(self, rule: UpdateRule, until_step: int, until_episode: int = MAX_STEPS) -> bool:
        """Run the loop until it returns, and give it what it needs. Whether it has more to do."""
        settings, stock, (tally, _, random_buffer, _, _) = self.settings, self._stock, self.walk
        draws = stock.draws if stock else settings.draws
        assert draws is not None
        scene = Scene(settings.env, draws, self._features, rule, self.memory, self._kept, self.walk)
        pause = advance(scene, until_step, until_episode, settings.steps or MAX_STEPS)
        if pause == at.OUT_OF_RANDOMS:
            random_buffer[:] = self._fresh_randoms()
            tally[at.RANDOMS_USED] = 0
        elif pause == at.OUT_OF_DRAWS and stock:
            stock.replenish(int(tally[at.LOW]))
            tally[at.LOW] = 0
        if self.batch and (pause == at.ARRIVED or tally[at.KEPT] == rule.span):
            self.batch.add(self._kept, int(tally[at.KEPT]))
            tally[at.KEPT] = 0
        self.diverged = pause == at.DIVERGED
        return pause not in (at.ARRIVED, at.DIVERGED)

    def estimates(self) -> Estimates:
        settings, env, memory, basis = self.settings, self.settings.env, self.memory, self._basis
        by_pair = not settings.predicting if self.batch else self.rule.update < at.TD
        numbers, weights = memory.estimate, None
        if self.batch and settings.basis:
            numbers, weights, self.diverged = self.batch.linear(settings.basis.features)
        elif self.batch:
            assert settings.approximator is not None
            fitted = self.batch.iterated(settings.approximator, settings.optimizer, self.rule.reach)
            numbers, weights, self.diverged = fitted
        elif basis:
            states = owners(env.first_pair) if by_pair else np.arange(len(numbers))
            weights, blocks = memory.weight, memory.block if by_pair else 0
            numbers = basis.combined(weights, states.astype(np.int64), blocks)
        preference = memory.preference if settings.target is None else settings.target
        if by_pair:
            preference = np.where(np.repeat(env.ends, np.diff(env.first_pair)), 0.0, numbers)
            numbers = self._of_states(preference)
        return Estimates(np.where(env.ends, env.end_value, numbers), preference, by_pair, weights)

    def _of_states(self, q: Floats) -> Floats:
        """The best Q-value; for an on-policy learner, the mean under the policy that explores."""
        rule, counts = self.rule, np.diff(self.settings.env.first_pair)
        acting = counts > 0
        first, values = self.settings.env.first_pair[:-1][acting], np.zeros(len(counts))
        values[acting] = np.maximum.reduceat(q, first)
        if self.settings.method.on_policy and rule.acting == at.SOFTMAX:
            values[acting] = np.add.reduceat(q * self.memory.probability, first)
        elif self.settings.method.on_policy:
            visits = np.maximum(self.walk.arrivals[acting], 1)
            epsilon = np.minimum(rule.explore, rule.explore_patience / visits)
            mean = np.add.reduceat(q, first) / counts[acting]
            values[acting] += epsilon * (mean - values[acting])
        return values
