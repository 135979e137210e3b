"""One run of the sampling loop: its memory, its random numbers and its schedule."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices, owners
from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.course import Course
from mdpsolve.solvers.learning.features import no_features
from mdpsolve.solvers.learning.loop import advance
from mdpsolve.solvers.learning.records import Kept, Memory, Rule, Scene, Walk
from mdpsolve.solvers.learning.settings import MAX_STEPS
from mdpsolve.solvers.learning.world import Stock

if TYPE_CHECKING:
    from mdpsolve.solvers.learning.batch import Batch

# Schedules move, and curves have a point, this many times in a run.
STAGES = 100

_STEPS_AT_ONCE = 1 << 16


class Estimates(NamedTuple):
    """In stored units. `liking` ranks each state's pairs, and is the Q-values where `has_q`."""

    values: Floats
    liking: Floats
    has_q: bool
    weights: Floats | None


class Learner:
    def __init__(self, course: Course, seed: int) -> None:
        self.course, self.rule = course, course.rule_at(0.0, 1.0)
        self.diverged = False
        # NumPy makes the random numbers, so interpreted and compiled runs use the very same.
        self._generator = np.random.Generator(np.random.SFC64(seed))
        model, world, span = course.model, course.world, course.rule.span
        self._stock = model.rules and Stock(model.rules, model.rows.pair_count, self._generator)
        self.batch: Batch | None = None
        if course.rule.update == at.RECORD:
            from mdpsolve.solvers.learning import batch

            self.batch = batch.Batch(course)
        self._basis = None if self.batch else course.basis
        self._features = self._basis.features if self._basis else no_features()
        self.memory = self._blank_memory()
        whole, real = np.zeros((3, span), np.int64), np.zeros((2, span))
        self._kept = Kept(whole[0], whole[1], whole[2], real[0], real[1], np.zeros(span, bool))
        self.walk = Walk(
            np.zeros(at.TRACED + 1, np.int64),
            np.zeros(at.SURPRISE + 1),
            self._fresh_luck(),
            np.zeros(len(world.ends), np.int64),
            np.zeros(world.first_pair[-1], np.int64),
        )
        self.walk.tally[at.PAIR], self.walk.sums[at.LARGEST] = -1, abs(course.initial)

    def _fresh_luck(self) -> Indices:
        return self._generator.bit_generator.random_raw(_STEPS_AT_ONCE).view(np.uint32)

    def _blank_memory(self) -> Memory:
        course, width, update = self.course, self._features.width, self.course.rule.update
        counts = np.diff(course.world.first_pair)
        estimate = np.full(counts.sum() if update < at.TD else len(counts), course.initial)
        blocks = len(course.model.actions) if update < at.TD else 1
        weight = np.zeros(width * blocks) if width else estimate
        off_policy = course.target is not None and course.target is not course.behaviour
        traced = len(weight) * bool(course.rule.trace_steps)
        return Memory(
            estimate=estimate,
            weight=weight,
            seen=np.zeros(len(weight)),
            block=course.model.pair_action.astype(np.int64) * width,
            chance=1 / np.repeat(counts, counts) if course.behaviour is None else course.behaviour,
            target=course.target if off_policy and course.target is not None else np.zeros(0),
            preference=np.zeros(counts.sum() * (update == at.ACTOR_CRITIC)),
            stirred=np.zeros(counts.sum() * course.rule.can_idle, bool),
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
        course = self.course
        for stage in range(1, STAGES + 1):
            steps, episodes = (
                MAX_STEPS if budget is None else -(-budget * stage // STAGES)
                for budget in (course.steps, course.episodes)
            )
            length = self.steps / self.episodes if self.episodes else course.rule.episode_steps
            progress = (stage - 1) / (STAGES - 1)
            self.rule = course.rule_at(progress, length)
            if (kept := course.visits_kept(progress)) < 1:
                self.memory.seen[:] *= kept
            while not stopped() and self.advance(self.rule, steps, episodes):
                pass
            yield stage
            if self.diverged or stopped():
                return

    def advance(self, rule: Rule, until_step: int, until_episode: int = MAX_STEPS) -> bool:
        """Run the loop until it returns, and give it what it needs. Whether it has more to do."""
        course, stock, (tally, _, luck, _, _) = self.course, self._stock, self.walk
        draws = stock.draws if stock else course.draws
        assert draws is not None
        scene = Scene(course.world, draws, self._features, rule, self.memory, self._kept, self.walk)
        pause = advance(scene, until_step, until_episode, course.steps or MAX_STEPS)
        if pause == at.OUT_OF_LUCK:
            luck[:] = self._fresh_luck()
            tally[at.LUCK] = 0
        elif pause == at.OUT_OF_DRAWS and stock:
            stock.replenish(int(tally[at.LOW]))
            tally[at.LOW] = 0
        if self.batch and (pause == at.ARRIVED or tally[at.KEPT] == rule.span):
            self.batch.add(self._kept, int(tally[at.KEPT]))
            tally[at.KEPT] = 0
        self.diverged = pause == at.DIVERGED
        return pause not in (at.ARRIVED, at.DIVERGED)

    def estimates(self) -> Estimates:
        world, memory, basis = self.course.world, self.memory, self._basis
        by_pair, numbers, weights = self.rule.update < at.TD, memory.estimate, None
        if self.batch:
            numbers, weights, self.diverged = self.batch.fitted()
            by_pair = self.course.target is None
        elif basis:
            states = owners(world.first_pair) if by_pair else np.arange(len(numbers))
            weights, blocks = memory.weight, memory.block if by_pair else 0
            numbers = basis.combined(weights, states.astype(np.int64), blocks)
        liking = memory.preference if self.course.target is None else self.course.target
        if by_pair:
            liking = np.where(np.repeat(world.ends, np.diff(world.first_pair)), 0.0, numbers)
            numbers = self._of_states(liking)
        return Estimates(np.where(world.ends, world.end_value, numbers), liking, by_pair, weights)

    def _of_states(self, q: Floats) -> Floats:
        """The best Q-value; for an on-policy learner, the mean under the policy that explores."""
        rule, counts = self.rule, np.diff(self.course.world.first_pair)
        acting = counts > 0
        first, values = self.course.world.first_pair[:-1][acting], np.zeros(len(counts))
        values[acting] = np.maximum.reduceat(q, first)
        if self.course.method.on_policy and rule.acting == at.SOFTMAX:
            values[acting] = np.add.reduceat(q * self.memory.chance, first)
        elif self.course.method.on_policy:
            visits = np.maximum(self.walk.arrivals[acting], 1)
            epsilon = np.minimum(rule.explore, rule.explore_patience / visits)
            mean = np.add.reduceat(q, first) / counts[acting]
            values[acting] += epsilon * (mean - values[acting])
        return values
