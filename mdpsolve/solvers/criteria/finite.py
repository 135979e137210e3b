"""A finite horizon, by backward induction (Puterman, section 4.5): V_t = T V_{t+1}.

Each step's error is the discounted error of the next, plus its own rounding. That is first added up
for all states at once. Where the result is too wide for some state, or values can be -inf, it is
added up for each state by itself, at three times the cost.
"""

import math

import numpy as np

from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Stop
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask
from mdpsolve.operators.base import MAX_VALUE, TOO_LARGE, BellmanOperator
from mdpsolve.solvers.criteria.base import CriterionSolver, Found, Problem
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.solvers.methods.value_iteration import QIteration
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.tolerance import FINE, Answer, largest_finite
from mdpsolve.support.errors import InputError

MAX_STAGE_BYTES = 1 << 32
# A job of this many entries in all, counting a step's overhead as a thousand, takes a moment.
_QUICK_JOB, _STEP_OVERHEAD = 2e6, 1000


class FiniteSolver(CriterionSolver):
    def first_values(self, ends: Floats, terminal: Mask, guess: Floats) -> Floats:
        """Backward induction has no use for a guess."""
        return ends

    def solve(self, problem: Problem) -> Found:
        operator, final_values, horizon = problem.operator, problem.values, problem.criterion.stages
        tolerance, run = problem.tolerance, problem.run
        if (problem.sweeps or 0) > horizon:
            raise InputError(f"the horizon allows only {horizon} sweeps", "ask for fewer")
        choices = _room_for_choices(operator, horizon)
        if not operator.has_pairs:
            return _induct(_Normwise(operator, final_values), choices, problem.policy, run)
        if not (operator.may_have_dead_ends or tolerance.relative):
            state = _Normwise(operator, final_values.copy(), problem.method.make is QIteration)
            found = _induct(state, choices, problem.policy, run)
            quick = horizon * (operator.size.entries + _STEP_OVERHEAD) <= _QUICK_JOB
            fine = not quick or tolerance.coarseness(found.answer) <= FINE
            if run.stop.cut_short or (fine and tolerance.suffices(found.answer, at_rounding=True)):
                return found
            # The user counts the horizon's steps, however often they are taken.
            again = run.auxiliary()
            again.checkpointer = run.checkpointer
            sharp = _induct(
                _Componentwise(operator, final_values), choices.copy(), problem.policy, again
            )
            return found if again.stop.cut_short else sharp
        return _induct(_Componentwise(operator, final_values), choices, problem.policy, run)


class _Normwise(Iterate):
    """One bound for all states."""

    def __init__(self, operator: BellmanOperator, values: Floats, exhaustive: bool = False) -> None:
        super().__init__(operator, values)
        operator.restart(exhaustive)
        self.bound: Floats | float = operator.rounding * largest_finite(values, operator.comm)
        # Earlier actions are preferred among those that rounding cannot tell apart.
        self.margin = 0.0

    def step(self, operator: BellmanOperator) -> None:
        given = (self.values, self.spare, self.choice, self.margin)
        self.backup = backup = operator.back_up(*given, as_residual=False)
        self.values, self.spare = self.spare, self.values
        carried = operator.discount * self.bound * (1 + 4 * ROUNDOFF)
        self.bound = carried + backup.rounding_error + self.margin
        self.margin = backup.rounding_error / 4
        if (ends := operator.terminal_values) is not None:
            np.copyto(self.values, ends, where=operator.terminal)
            self.bound += largest_finite(operator.terminal_errors(ends))

    def answer(self) -> Answer:
        errors = np.atleast_1d(self.bound)
        lasting = self.operator.terminal_values is None
        if not np.ndim(self.bound) and lasting and self.operator.has_terminals:
            ends = self.operator.terminal_errors(self.values)
            errors = np.where(self.operator.terminal, ends, errors + largest_finite(ends))
        if not self.operator.has_pairs and (lost := self.values == -np.inf).any():
            errors = np.where(lost, 0.0, errors)
        return Answer(self.values, self.choice, errors)


class _Componentwise(_Normwise):
    """A bound for each state, from the pairs that may be its best."""

    def __init__(self, operator: BellmanOperator, values: Floats) -> None:
        super().__init__(operator, values)
        self.bound = operator.rounding * np.abs(values)

    def step(self, operator: BellmanOperator) -> None:
        pairs, acting, errors = operator.pairs, ~operator.terminal, np.array(self.bound)
        q, error = operator.action_values(self.values, errors)
        starts = pairs.first_pair[:-1][acting].astype(np.int64)
        # The first pair that rounding cannot tell from the surest, unless it is much less sure.
        low = q - error
        surest = pairs.best_of_state(low)
        slack = pairs.best_of_state(np.where(low == surest, error, 0.0)) / 4
        self.choice = pairs.first_choice(low >= surest - slack, self.choice)
        chosen = starts + self.choice[acting]
        with np.errstate(invalid="ignore"):
            above = np.nan_to_num(np.maximum.reduceat(q + error, starts) - q[chosen], nan=0.0)
        values = self.values.copy()
        values[acting], errors[acting] = q[chosen], np.maximum(above, error[chosen])
        if (ends := operator.terminal_values) is not None:
            values[~acting], errors[~acting] = (
                ends[~acting],
                operator.terminal_errors(ends)[~acting],
            )
        if largest_finite(values, operator.comm) > MAX_VALUE:
            raise InputError(*TOO_LARGE)
        self.values, self.spare, self.bound = values, self.values, errors * (1 + 4 * ROUNDOFF)


def _induct(state: _Normwise, choices: Integers, policy: Policy | None, run: Run) -> Found:
    """Work back from the state's values, following the policy if there is one."""
    operator, step, checkpointer = state.operator, len(choices), run.checkpointer
    later = state.answer()
    if saved := checkpointer and checkpointer.resume(state):
        step, state.margin = saved["step"], saved["margin"]
        # States that are terminal at another step than this have saved values too.
        state.values[: len(saved["values"])] = saved["values"]
        # A rank saves the bounds of its own states alone.
        by_state = np.resize(saved["bound"], len(state.values))
        state.bound = by_state if np.ndim(state.bound) else saved["bound"]
        choices[step:, : saved["choices"].shape[1]] = saved["choices"]

    def save(now: bool) -> None:
        # The last step is always taken afresh: it leaves the values that Q-values come from.
        if checkpointer and step:
            more = {"step": step, "bound": state.bound, "margin": state.margin}
            checkpointer.save(state, now, **more, choices=choices[step:])

    try:
        while step and not (stop := run.limit_met()):
            if step == 1:
                later = state.answer()
            taken = operator.following(policy, step - 1) if policy else operator.at_step(step - 1)
            state.step(taken)
            choices[step - 1] = taken.recorded(state.choice)
            step -= 1
            bound = math.inf if step else float(np.max(state.bound))
            run.count(bound, state.backup.largest_residual, state.backup.switched)
            save(now=False)
        save(now=True)
        run.end(stop if step and stop else Stop.REACHED)
    except KeyboardInterrupt:
        run.end(Stop.INTERRUPTED)
    if step:
        previous = Answer(state.spare if step < len(choices) else state.values, state.choice)
        last = choices[step].copy() if step < len(choices) else np.zeros_like(choices[0])
        return Found(Answer(state.values, state.choice), previous, stage_choices=last)
    return Found(state.answer(), later, stage_choices=choices)


def _room_for_choices(operator: BellmanOperator, horizon: int) -> Integers:
    count, dtype = len(operator.terminal), operator.choice_type
    if (size := horizon * count * dtype.itemsize) > MAX_STAGE_BYTES:
        raise InputError(
            f"a policy for each of {horizon:,} steps and {count:,} states takes "
            f"{size / 2**30:,.0f} GB, over the limit of {MAX_STAGE_BYTES >> 30} GB",
            "shorten the horizon, or use a discount or average reward in its place",
        )
    return np.empty((horizon, count), dtype)
