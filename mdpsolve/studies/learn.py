"""Learning from sampled steps, over several seeds, scored against the exact answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite, sqrt
from time import perf_counter
from typing import NamedTuple, Unpack

import numpy as np

from mdpsolve.model.model import Model, observed_model
from mdpsolve.model.solution import Solution
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.numerics.jit import expect_work
from mdpsolve.numerics.threads import thread_count
from mdpsolve.parallel.executor import Executor, Lost, Threads, executor_for
from mdpsolve.parallel.launch import led_ranks
from mdpsolve.policies.stated import PolicyLike, as_policy, is_optimal
from mdpsolve.solvers.learning import records as at
from mdpsolve.solvers.learning.criteria import task_of
from mdpsolve.solvers.learning.learner import STAGES, Learner
from mdpsolve.solvers.learning.methods import CONTROL, LearnerOptions
from mdpsolve.solvers.learning.settings import LearnerSettings
from mdpsolve.studies.results import OfSolution, student_t
from mdpsolve.studies.scorer import Score, Scorer
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import InputError, Unfinished, blaming, whole_number

MAX_RUNS = 100_000

# A step of the sampling loop is as much work as this many entries of a backup.
_WORK_A_STEP = 20


class Learned(NamedTuple):
    """`weights` are in the user's units: a row for each action, or one where states are valued."""

    solution: Solution
    has_q: bool
    visits: Integers
    weights: Floats | None


class SeedRun(NamedTuple):
    """One seed's scores, the last of them final. Only the first seed keeps what it `learned`."""

    seed: int
    scores: list[Score]
    cut_short: int
    unvisited: int
    diverged: bool
    seconds: float
    learned: Learned | None


@dataclass(frozen=True, eq=False, repr=False)
class Learning:
    """The first seed's estimates, and scores that are means over all the seeds."""

    settings: LearnerSettings
    exact: Solution
    learned: Learned
    runs: list[SeedRun]

    values = OfSolution[Floats]()
    policy = OfSolution[Integers]()

    def __repr__(self) -> str:
        state = "diverged" if self.diverged else f"policy loss {self.policy_loss:.3g}"
        return f"<Learning by {self.settings.name}: {state}>"

    @property
    def solution(self) -> Solution:
        """The estimates in the form of a solution, which `evaluate` and `simulate` take."""
        return self.learned.solution

    @property
    def diverged(self) -> bool:
        return any(run.diverged for run in self.runs)

    @property
    def policy_loss(self) -> float:
        return self.mean("policy_loss")

    @property
    def value_error(self) -> float:
        return self.mean("value_error")

    def scores(self, name: str) -> Floats:
        """One field of each run's final Score."""
        return np.array([getattr(run.scores[-1], name) for run in self.runs], float)

    def mean(self, name: str) -> float:
        return mean_and_margin(self.scores(name))[0]

    def interval(self, name: str) -> tuple[float, float] | None:
        """The 95% confidence interval of that mean."""
        mean, margin = mean_and_margin(self.scores(name))
        return None if margin is None else (mean - margin, mean + margin)


class Diverged(RuntimeError):
    """The estimates grew without bound. `learning` holds them as they were when that showed."""

    def __init__(self, learning: Learning) -> None:
        super().__init__(f"{learning.settings.name} diverged")
        self.learning = learning


def mean_and_margin(numbers: Floats) -> tuple[float, float | None]:
    """The mean, and half the width of its 95% confidence interval."""
    with np.errstate(all="ignore"):
        mean = float(numbers.mean())
        if len(numbers) < 2 or not isfinite(mean):
            return mean, None
        return mean, student_t(len(numbers) - 1) * float(numbers.std(ddof=1)) / sqrt(len(numbers))


def learn(
    model: Model,
    method: str | None = None,
    *,
    policy: PolicyLike | None = None,
    rules: Sequence[str] = (),
    behaviour: PolicyLike | None = None,
    seed: int = 0,
    runs: int = 1,
    curves: bool = False,
    threads: int | None = None,
    jobs: int | Executor | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    strict: bool = True,
    **options: Unpack[LearnerOptions],
) -> Learning:
    """Learn the best policy or, given `policy` or `rules`, that policy's values.

    The runs have the seeds `seed`, `seed + 1`, ..., and share out `threads`, unless `jobs` asks
    for processes. With `curves`, each is scored along the way too. Raises Diverged unless
    `strict=False`, and on Ctrl-C Unfinished, whose `result` is the Learning so far.
    """
    seed, runs = whole_number("seed", seed, 0, 2**63), whole_number("runs", runs, 1, MAX_RUNS)
    threads = None if threads is None else whole_number("threads", threads, 1, 4096)
    model = _learnable(observed_model(model))
    policy, behaviour = (
        solve(model) if is_optimal(each, ()) else each for each in (policy, behaviour)
    )
    target = as_policy(model, policy, rules) if policy is not None or rules else None
    acting = None if behaviour is None else as_policy(model, behaviour)
    settings = LearnerSettings(model, method, target, acting, options)
    scorer = Scorer(settings, target)
    expect_work(_WORK_A_STEP * runs * (settings.steps or 10 * (settings.episodes or 0)))
    if jobs is None and runs > 1 and led_ranks():
        jobs = runs
    watch = _Watch(runs * STAGES, on_progress if jobs is None else None)
    shared = Threads(min(threads or thread_count(), runs), watch.stop)
    job = partial(_run, scorer, watch, curves, seed)
    finished = []
    for run in executor_for(shared if jobs is None else jobs).map(job, range(seed, seed + runs)):
        if isinstance(run, Lost):
            raise InputError(f"a run was lost: {run.cause}")
        finished += [run] if run else []
    learned = finished[0].learned
    assert learned is not None
    learned = learned._replace(solution=replace(learned.solution, model=model))
    learning = Learning(settings, scorer.exact, learned, finished)
    if watch.stopped:
        raise Unfinished(learning)
    if strict and learning.diverged:
        raise Diverged(learning)
    return learning


def _learnable(model: Model) -> Model:
    with blaming(model.file):
        model.require_equal_steps("learning", "solve, evaluate or simulate it")
        return model.stored("learning")


def compare_learners(
    model: Model,
    steps: int | None = None,
    seed: int = 0,
    on_method: Callable[[str], None] = lambda _: None,
) -> list[Learning]:
    """Every tabular learner that fits the model, with its default settings."""
    model = _learnable(model)
    learnings, task = [], task_of(model)
    for name, method in CONTROL.items():
        if method.update != at.RECORD and not task.misfit(name, method):
            on_method(name)
            learnings.append(learn(model, name, steps=steps, seed=seed, strict=False))
    return learnings


@dataclass
class _Watch:
    """Through this, runs on threads tell of their progress and hear of Ctrl-C."""

    total: int
    on_progress: Callable[[int, int], None] | None
    done: int = 0
    stopped: bool = False

    def stop(self) -> None:
        self.stopped = True

    def tick(self) -> None:
        self.done += 1
        if self.on_progress:
            self.on_progress(self.done, self.total)


def _run(scorer: Scorer, watch: _Watch, curves: bool, first_seed: int, seed: int) -> SeedRun | None:
    if watch.stopped and seed != first_seed:
        return None
    settings, scores = scorer.settings, []
    learner = Learner(settings, seed)
    learner.advance(learner.rule, 0)  # loads the kernel, which is no part of a run's time
    every = 10 if learner.batch else 2
    began = perf_counter()
    with np.errstate(over="ignore", invalid="ignore"):
        for stage in learner.stages(lambda: watch.stopped):
            watch.tick()
            if curves and stage % every == 0 and stage < STAGES and not learner.diverged:
                paused = perf_counter()
                scores.append(scorer.score(learner, learner.estimates()))
                began += perf_counter() - paused
        estimates = learner.estimates()
        seconds = perf_counter() - began
        learner.diverged |= scorer.is_runaway(learner, estimates)
        scores.append(scorer.score(learner, estimates))
        learned = None
        if seed == first_seed:
            solution = scorer.solution(learner, estimates, seconds)
            weights, basis = estimates.weights, settings.basis
            if weights is not None and basis:
                rows = settings.model.sign * weights.reshape(-1, basis.features.width) + 0.0
                weights = rows if basis.back is None else rows @ basis.back.T
            learned = Learned(solution, estimates.has_q, learner.walk.visits, weights)
    size = len(settings.model.states)
    met = (scorer.visited(learner) | settings.env.ends)[: size * settings.task.stages]
    unvisited = int(np.count_nonzero(~met.reshape(-1, size).any(axis=0)))
    cut_short = int(learner.walk.tally[at.CUT])
    return SeedRun(seed, scores, cut_short, unvisited, learner.diverged, seconds, learned)
