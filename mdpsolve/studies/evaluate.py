"""What a given policy earns, and what it loses against the optimum."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from time import perf_counter
from typing import Unpack

import numpy as np

from mdpsolve.model.model import Model, observed_model
from mdpsolve.model.policy import Policy
from mdpsolve.model.process import Means
from mdpsolve.model.solution import Interrupted, NotConverged, Solution, Status, Stop, mean_bound
from mdpsolve.numerics.arrays import Floats
from mdpsolve.policies.stated import PolicyLike, as_policy, is_optimal
from mdpsolve.solvers.mdp import policy_values
from mdpsolve.solvers.occupancy import Occupancy
from mdpsolve.solvers.run import LimitOptions
from mdpsolve.studies.means import FollowedPolicy, has_staged_means, staged_mean
from mdpsolve.studies.results import OfSolution, differences, headline, if_interrupted
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import (
    InputError,
    TooLarge,
    Unfinished,
    blaming,
    check_keywords,
    option,
)

_NO_SHARES = "no bound could be proven for the shares of time, so shares and means are left out"
# The most transitions of a policy that are built for shares that nobody asked for.
_MAX_UNASKED_ENTRIES = 5e6


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A policy's own `solution`, beside the `optimum` (None where the model has none)."""

    policy: Policy
    solution: Solution
    optimum: Solution | None
    # Each quantity's expected value for each pair that `occupancy` has.
    quantities: Mapping[str, Means] = field(default_factory=dict)
    shares_asked: bool = False
    # None unless it was asked for, and proven.
    occupancy: Occupancy | None = None
    # When the time limit ends, by `perf_counter`.
    deadline: float = inf
    # The model's rounding, where it is not that of the rows that `occupancy` came from.
    rounding: float = 0.0
    # Each mean and its bound, if they were found without the shares.
    solved_means: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    values = OfSolution[Floats]()
    q = OfSolution[Floats]()
    error_bound = OfSolution[float]()
    start_value = OfSolution[float | None]()
    gain = OfSolution[float | None]()
    gains = OfSolution[Floats | None]()

    def __repr__(self) -> str:
        loss = "" if self.policy_loss is None else f", policy loss {self.policy_loss:.3g}"
        return f"<Evaluation: {self.status}{loss}>"

    @property
    def status(self) -> Status:
        """Converged only if the optimum did too, and any shares that were asked for are proven."""
        if self.shares_asked and self.occupancy is None:
            return Status.NOT_CONVERGED
        mine = self.solution.status
        return self.optimum.status if self.optimum and mine == Status.CONVERGED else mine

    @cached_property
    def losses(self) -> Floats | None:
        """How much worse than the optimum each state's value, or gain, is."""
        if self.optimum is None:
            return None
        gaps = differences(self.optimum.proven, self.solution.proven)
        return np.maximum(self.solution.model.sign * gaps, 0.0)

    @cached_property
    def loss_error_bounds(self) -> Floats:
        """The bound of each state's loss."""
        if self.optimum is None:
            return np.full(len(self.values), inf)
        return self.optimum.error_bounds + self.solution.error_bounds

    @property
    def policy_loss(self) -> float | None:
        """The loss at the start if there is one, else the most in any state."""
        start = self.solution.model.start
        if self.losses is None:
            return None
        if start is None:
            return float(self.losses[self.worst_state])
        return float(start[start > 0] @ self.losses[start > 0])

    @property
    def worst_state(self) -> int:
        """Where the loss is greatest. One that its bound proves comes before one that may be 0."""
        assert self.losses is not None
        proven = self.losses > self.loss_error_bounds
        return int(np.argmax(np.where(proven, self.losses, 0.0) if proven.any() else self.losses))

    @property
    def policy_loss_error_bound(self) -> float:
        """The bound of `policy_loss`: that of the start, else that of `worst_state`."""
        start = self.solution.model.start
        if self.losses is None:
            return inf
        if start is None:
            return float(self.loss_error_bounds[self.worst_state])
        return mean_bound(start, self.losses, self.loss_error_bounds)

    @property
    def optimal_value(self) -> float | None:
        return headline(self.optimum) if self.optimum else None

    @property
    def shares(self) -> Floats:
        """The long-run share of time in each state; if the policy has stages, that of its steps."""
        return self._proven.shares.values

    @property
    def shares_error_bound(self) -> float:
        """The most that the errors of all the shares add up to."""
        return self._proven.shares.error_bound

    @property
    def means(self) -> dict[str, float]:
        """Each quantity's mean over time, by those shares. It counts as 0 in a terminal state."""
        return {formula: mean for formula, (mean, _) in self._means.items()}

    @property
    def mean_error_bounds(self) -> dict[str, float]:
        return {formula: bound for formula, (_, bound) in self._means.items()}

    def occupancy_at_hand(self) -> Occupancy | None:
        """The one that was asked for, or else one that is quick to prove within the time limit."""
        if self.shares_asked:
            return self.occupancy
        if (model := self.solution.model).implicit:
            states, pairs, entries = model.size
            taken = pairs if self.policy.is_random or self.policy.staged else states
            if model.time or taken * entries > _MAX_UNASKED_ENTRIES * pairs:
                return None
        try:
            return self._chain.occupancy(False, lambda: perf_counter() > self.deadline)
        except TooLarge:
            return None

    @property
    def _chain(self) -> FollowedPolicy:
        return FollowedPolicy.of(self.solution.model, self.policy, "finding the shares of time")

    @cached_property
    def _means(self) -> dict[str, tuple[float, float]]:
        rounding = max(self.solution.model.rounding, self.rounding)
        means = {key: self._proven.mean(each, rounding) for key, each in self.quantities.items()}
        return {**means, **self.solved_means}

    @cached_property
    def _proven(self) -> Occupancy:
        found = self.occupancy
        if not self.shares_asked:
            found = self._chain.occupancy(True, lambda: False)
        if found is None:
            noted = _noted(self.solution, _NO_SHARES)
            raise NotConverged(replace(noted, status=Status.NOT_CONVERGED))
        return found


def evaluate(
    model: Model,
    policy: PolicyLike | None = None,
    method: str = "linear",
    tol: float | None = None,
    *,
    rules: Sequence[str] = (),
    means: Sequence[str] = (),
    shares: bool = False,
    optimum: Solution | None = None,
    **options: Unpack[LimitOptions],
) -> Evaluation:
    """Value a policy, or `rules` such as "order = 12 - stock", by `linear` or `iterative`.

    A policy is a file, a mapping from states to an action or to probabilities of actions, an
    array of action indices by state (or by step and state), an array of probabilities by state
    and action, a Solution, "uniform" or "optimal". `means` are formulas to average over time.
    With those or `shares`, the occupancy is found at once, within the time limit, and counts
    towards the status. The other options are those of `solve`.
    """
    check_keywords("evaluate", options, LimitOptions)
    observed_model(model)
    what = option("shares") if shares else option("means", flag="--mean")
    if (means or shares) and model.time:
        with blaming(model.file):
            model.stored(what)
    if means and not (model.rules or model.implicit):
        raise InputError("a mean needs a rule spec, whose variables it can use", file=model.file)
    # A fault in a formula is met before any long work.
    quantities = {formula: model.rules.mean(formula) for formula in means if model.rules}
    if means and model.implicit:
        from mdpsolve.spec.rules.followed import check_formulas

        check_formulas(model, means)
    began, limit = perf_counter(), options.get("time_limit")

    def remaining() -> LimitOptions:
        """The options, with one time limit for all the work together."""
        if limit is None or not limit > 0:
            return options
        return {**options, "time_limit": max(began + limit - perf_counter(), 0.0)}

    if is_optimal(policy, rules):
        optimum = optimum or solve(model, tol=tol, **remaining())
        policy = optimum
    acting = as_policy(model, policy, rules)
    solution, chain = None, None
    if means or shares:
        try:
            chain = FollowedPolicy.of(model, acting, what)
        except TooLarge:
            if shares or not has_staged_means(model, acting):
                raise
    if chain and model.implicit and (own := chain.model.rules):
        quantities = {formula: own.mean(formula) for formula in means}
    try:
        solution = policy_values(model, acting, method, tol, **remaining())
        optimum = optimum or solve(model, tol=tol, **remaining())
    except Interrupted as interruption:
        so_far = Evaluation(acting, solution or interruption.solution, None, deadline=-inf)
        raise Unfinished(so_far) from None
    except InputError as refusal:
        if solution is None:
            raise
        cause = refusal.faults[0].cause
        solution = _noted(solution, f"there is no optimum to compare with: {cause}")
    deadline = inf if limit is None else began + limit
    evaluation = Evaluation(acting, solution, optimum, quantities, bool(chain), deadline=deadline)
    with if_interrupted(lambda: evaluation):
        if not chain:
            return _with_solved_means(evaluation, means, remaining) if means else evaluation
        found = chain.occupancy(True, lambda: perf_counter() > deadline)
    if found is None:
        late = [Stop.TIME.value] * (perf_counter() > deadline)
        solution = _noted(solution, *late, _NO_SHARES)
        if options.get("strict", True):
            raise NotConverged(replace(solution, status=Status.NOT_CONVERGED))
    return replace(evaluation, solution=solution, occupancy=found, rounding=chain.model.rounding)


def _with_solved_means(
    evaluation: Evaluation, formulas: Sequence[str], limits: Callable[[], LimitOptions]
) -> Evaluation:
    solution, means = evaluation.solution, {}
    for formula in formulas:
        found = staged_mean(solution.model, evaluation.policy, formula, limits())
        means[formula] = found.mean, found.error_bound
        if not found.converged:
            note = f"the mean of {formula} has a wider bound than was asked for"
            solution = replace(_noted(solution, note), status=Status.NOT_CONVERGED)
    solution.or_raise(limits().get("strict", True))
    return replace(evaluation, solution=solution, solved_means=means)


def _noted(solution: Solution, *notes: str) -> Solution:
    return replace(solution, notes=tuple(dict.fromkeys([*solution.notes, *notes])))
