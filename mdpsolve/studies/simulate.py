"""Running a policy, all episodes at once, with the rewards really drawn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite, sqrt
from typing import TYPE_CHECKING, Unpack

import numpy as np

from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Solution
from mdpsolve.numerics.arrays import Floats, Integers, as_floats, owners, pointers
from mdpsolve.numerics.sampling import Sampler
from mdpsolve.policies.stated import PolicyLike, as_policy, is_optimal
from mdpsolve.solvers.mdp import policy_values
from mdpsolve.studies.criteria import design_for
from mdpsolve.studies.results import headline, student_t
from mdpsolve.studies.solve import MethodOptions, SolveOptions, solve
from mdpsolve.support.errors import Unfinished, check_keywords, whole_number

if TYPE_CHECKING:
    from mdpsolve.solvers.pomdp.solution import BeliefSolution

MAX_EPISODES = 100_000_000
QUANTILES = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0)
# How an episode ends, where that is not in a terminal state.
HORIZON, CUT_SHORT, IDLE, DEAD_END = -1, -2, -3, -4
# A discounted episode runs until later rewards weigh this little.
NEGLIGIBLE = 1e-9

# Enough episodes to hide NumPy's cost for each call, and few enough to stay in the cache.
_AT_ONCE = 1 << 14

# The next states and the rewards, drawn for these pairs.
Stepper = Callable[[Integers, np.random.Generator], tuple[Integers, Floats]]
# The pairs to take, from the episodes' numbers, their states and the step.
Chooser = Callable[[Integers, Integers, int, np.random.Generator], Integers]


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Each episode's return in the user's units, its length, and how it ended.

    Under average reward a return is the mean reward per step, after `warm_up` uncounted steps.
    An ending is a terminal state, HORIZON, IDLE (in a state that it can never leave, and that
    pays nothing), DEAD_END (where no action is allowed) or CUT_SHORT. `exact` is the policy's
    value, by calculation.
    """

    solution: Solution | BeliefSolution
    start: Floats
    seed: int
    steps: int
    warm_up: int
    returns: Floats
    lengths: Integers
    endings: Integers

    def __repr__(self) -> str:
        return f"<Simulation of {len(self.returns):,} episodes: mean {self.mean:.6g}>"

    @property
    def exact(self) -> float | None:
        solution = self.from_start
        return None if solution is None else headline(solution)

    @property
    def from_start(self) -> Solution | None:
        """The solution, with the start that the episodes had."""
        if not isinstance(self.solution, Solution):
            return None
        return replace(self.solution, model=replace(self.solution.model, start=self.start))

    @cached_property
    def mean(self) -> float:
        return float(self.returns.mean())

    @cached_property
    def deviation(self) -> float | None:
        known = len(self.returns) > 1 and isfinite(self.mean)
        return float(self.returns.std(ddof=1)) if known else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of the mean, by Student's t."""
        if self.deviation is None:
            return None
        half = student_t(len(self.returns) - 1) * self.deviation / sqrt(len(self.returns))
        return self.mean - half, self.mean + half

    @property
    def quantiles(self) -> dict[float, float]:
        """Returns that really happened, never a blend of two."""
        found = np.quantile(self.returns, QUANTILES, method="inverted_cdf")
        return dict(zip(QUANTILES, found.tolist(), strict=True))


def simulate(
    model: Model,
    policy: PolicyLike | None = None,
    *,
    rules: Sequence[str] = (),
    episodes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    start: str | None = None,
    on_progress: Callable[[int, int], None] = lambda *_: None,
    **options: Unpack[MethodOptions],
) -> Simulation:
    """Run a policy (by default the optimal one) for `episodes` of at most `steps` steps.

    Without a start, episodes begin in any state that is not terminal. The other options are
    those of `solve`.
    """
    check_keywords("simulate", options, SolveOptions)
    posed_model(model)
    design = design_for(model.question.criterion, NEGLIGIBLE)
    episodes = design.episodes if episodes is None else episodes
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    steps = whole_number("steps", design.steps if steps is None else steps, 1)
    steps, seed = min(steps, model.horizon or steps), whole_number("seed", seed, 0)
    if start is None:
        initial = model.start_or_anywhere()
    else:
        initial = as_floats(np.arange(len(model.states)) == model.states.require(start, "state"))
    follow = None
    if is_optimal(policy, rules, by_default=True):
        # A policy for hidden states is made for its start.
        solution = solve(replace(model, start=initial) if model.observations else model, **options)
        if isinstance(solution, Solution):
            acting = solution.chosen
        else:
            from mdpsolve.solvers.pomdp.following import Follower

            acting, follow = Policy.uniform(model), Follower(solution)
    else:
        acting = as_policy(model, policy, rules)
        solution = policy_values(model, acting, **options)
    warm_up = steps // 5 if design.per_step else 0
    runner = _Runner(model, acting, np.random.default_rng(seed), follow)
    starts = runner.generator.choice(len(initial), episodes, p=initial)
    parts: list[tuple[Floats, Integers, Integers]] = []

    def report(worth: float) -> None:
        on_progress(len(parts) * _AT_ONCE + int(worth), episodes)

    def so_far() -> Simulation:
        totals, lengths, endings = map(np.concatenate, zip(*parts, strict=True))
        returns = model.sign * totals / (steps if design.per_step else 1) + 0.0
        return Simulation(solution, initial, seed, steps, warm_up, returns, lengths, endings)

    try:
        for done in range(0, episodes, _AT_ONCE):
            some = starts[done : done + _AT_ONCE]
            parts.append(runner.run(some, warm_up, steps, report))
    except KeyboardInterrupt as interruption:
        raise Unfinished(so_far()) if parts else interruption from None
    return so_far()


class _Runner:
    def __init__(
        self, model: Model, policy: Policy, generator: np.random.Generator, follow: Chooser | None
    ) -> None:
        self.model, self.generator, self._policy = model, generator, policy
        self._choose = follow or self._by_policy
        used = policy.probability > 0
        self._used = np.flatnonzero(used)
        self._choices = Sampler(pointers(used)[model.rows.first_pair], policy.probability[used])
        self._terminal, self._dead = model.rows.terminal(), model.dead_ends()
        self._stops = self._terminal
        if model.rules:
            self._step: Stepper = model.rules.draw
            return
        outcomes = model.outcomes()
        sampler = Sampler(outcomes.first_entry, outcomes.probability)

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
    ) -> tuple[Floats, Integers, Integers]:
        """The total reward, length and ending of an episode from each of these states.

        `report` is told now and then how many episodes' worth of work is done.
        """
        model, count = self.model, len(states)
        totals, lengths = np.zeros(count), np.full(count, steps)
        endings = np.full(count, HORIZON if steps == model.horizon else CUT_SHORT)
        alive, earned, weight = np.arange(count), np.zeros(count), 1.0
        # Warm-ups differ in length, or a periodic model's episodes would all share one phase.
        lead = self.generator.integers(warm_up // 2, warm_up + 1, count) if warm_up else 0
        for step in range(warm_up):
            moved, _ = self._step(self._choose(alive, states, 0, self.generator), self.generator)
            states = np.where(step < lead, moved, states)
        # A dead end does no harm once the horizon leaves no step to take.
        stops = self._stops | self._dead
        can_stop = stops.any()
        for step in range(steps + 1):
            if not step % 256:
                report(count - len(alive) * (1 - step / steps))
            stops = self._stops if step == model.horizon else stops
            if can_stop and (stopped := stops[states]).any():
                ended, last = alive[stopped], states[stopped].astype(np.int64)
                totals[ended] = earned[stopped] + weight * model.terminal_value[last]
                lengths[ended] = step
                endings[ended] = np.where(self._terminal[last], last, IDLE)
                if step != model.horizon:
                    doomed = ended[self._dead[last]]
                    totals[doomed], endings[doomed] = -np.inf, DEAD_END
                alive, states, earned = alive[~stopped], states[~stopped], earned[~stopped]
            if step == steps or not len(alive):
                break
            pairs = self._choose(alive, states, step, self.generator)
            states, rewards = self._step(pairs, self.generator)
            earned += weight * rewards
            weight *= model.discount
        if steps == model.horizon and model.final_value is not None:
            earned += weight * model.final_value[states]
        totals[alive] = earned
        return totals, lengths, endings

    def _by_policy(
        self, _: Integers, states: Integers, step: int, generator: np.random.Generator
    ) -> Integers:
        if self._policy.staged:
            # No episode is in a terminal state here, so `pairs_at` would only be slower.
            first, choices = self._policy.index.first_pair, self._policy.choices[step]
            pairs: Integers = np.add(first.take(states), choices.take(states), dtype=np.int64)
            return pairs
        return self._used[self._choices.draw(states, generator)]
