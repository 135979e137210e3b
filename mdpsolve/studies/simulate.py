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
from mdpsolve.numerics.arrays import Floats, Integers, as_floats
from mdpsolve.policies.stated import PolicyLike, as_policy, is_optimal
from mdpsolve.solvers.mdp import policy_values
from mdpsolve.studies.criteria import design_for
from mdpsolve.studies.episodes import NEGLIGIBLE, Episodes, runner_for
from mdpsolve.studies.results import headline, student_t
from mdpsolve.studies.solve import MethodOptions, SolveOptions, solve
from mdpsolve.support.errors import Unfinished, check_keywords, whole_number

if TYPE_CHECKING:
    from mdpsolve.solvers.pomdp.solution import BeliefSolution

MAX_EPISODES = 100_000_000
QUANTILES = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0)
# Enough episodes to hide NumPy's cost for each call, and few enough to stay in the cache.
_AT_ONCE = 1 << 14


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Each episode's return in the user's units, its length, and how it ended.

    Under average reward a return is the mean reward per step, after `warm_up` uncounted steps.
    An ending is a terminal state, HORIZON, IDLE (in a state that it can never leave, and that
    pays nothing), DEAD_END (where no action is allowed) or CUT_SHORT. `exact` is the policy's
    value, by calculation.

    In continuous time a step is an event or a step with its duration, and a mean is for each unit
    of time. `times` has the time that each episode's counted steps took.
    """

    solution: Solution | BeliefSolution
    start: Floats
    seed: int
    steps: int
    warm_up: int
    returns: Floats
    lengths: Integers
    endings: Integers
    times: Floats | None = None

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
    design = design_for(model.question.criterion, NEGLIGIBLE, model.timing is not None)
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
    generator = np.random.default_rng(seed)
    runner = runner_for(model)(model, acting, generator, follow)
    starts = generator.choice(len(initial), episodes, p=initial)
    parts: list[Episodes] = []

    def report(worth: float) -> None:
        on_progress(len(parts) * _AT_ONCE + int(worth), episodes)

    def so_far() -> Simulation:
        totals, lengths, endings, times = map(np.concatenate, zip(*parts, strict=True))
        drawn = model.sign * totals + 0.0, lengths, endings, times if model.timing else None
        return Simulation(solution, initial, seed, steps, warm_up, *drawn)

    try:
        for done in range(0, episodes, _AT_ONCE):
            some = starts[done : done + _AT_ONCE]
            parts.append(runner.run(some, warm_up, steps, report))
    except KeyboardInterrupt as interruption:
        raise Unfinished(so_far()) if parts else interruption from None
    return so_far()
