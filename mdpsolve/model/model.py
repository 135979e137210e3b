"""A Markov decision process, however it was stated."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from mdpsolve.model.names import ListedNames, Names, NumberedNames
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Integers, Mask, as_floats
from mdpsolve.numerics.rows import Rows
from mdpsolve.support.errors import InputError, suggest

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from mdpsolve.model.matrices import Matrix

MAX_STEPS = 10_000_000
_HOW_TO_STATE = {
    "reward": "--reward NAME",
    "objective": "--maximize or --minimize",
    "discount": "--discount D, --horizon N, --criterion average, --until LABEL or --reach LABEL",
}


class Criterion(StrEnum):
    DISCOUNTED = "discounted"
    TOTAL = "total"
    FINITE = "finite"
    AVERAGE = "average"


class Objective(StrEnum):
    MAXIMIZE = "maximize"
    MINIMIZE = "minimize"


class Outcomes(NamedTuple):
    """Each pair's outcomes before they were merged, with their own rewards (costs negated)."""

    first_entry: Indices
    successor: Indices
    probability: Floats
    reward: Floats


class Means(NamedTuple):
    """A mean for each pair, right to a relative `rounding` and, where terms cancel, to `noise`."""

    value: Floats
    rounding: float
    noise: Floats


class Rules(Protocol):
    """What a rule spec can answer beyond its compiled rows."""

    def draw(self, pairs: Integers, generator: np.random.Generator) -> tuple[Integers, Floats]:
        """A next state and a reward (costs negated) for each of these pairs, drawn afresh."""

    def mean(self, formula: str) -> Means:
        """The expected value of a formula for each pair."""


class Observations(NamedTuple):
    """What makes a model a POMDP: probability[action, arrival state, observation]."""

    names: Names
    probability: Floats


class Layout(NamedTuple):
    """A grid's map: each cell's symbol as typed, and its state (-1 for a wall or a goto cell)."""

    symbol: NDArray[np.str_]
    state: NDArray[np.int32]


class Expectation(NamedTuple):
    """A spec's known answers. A policy entry is the chosen action, or all the optimal ones."""

    tolerance: float
    values: Mapping[int, float]
    policy: Mapping[int, int | frozenset[int]]
    start_value: float | None = None
    gain: float | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """States, actions, sparse transitions and rewards, and the question asked of them.

    Every reward in here is to be maximised: a model of costs holds them negated, and `sign`
    turns them back. `terminal_value` and `final_value` have an entry for each state; the first is
    0 but in terminal states. `pair_action` gives each pair's position in `actions`, and rises
    within a state.
    """

    rows: Rows
    pair_action: NDArray[np.int32]
    states: Names
    actions: Names
    terminal_value: Floats
    discount: float = 1.0
    horizon: int | None = None
    average: bool = False
    objective: Objective = Objective.MAXIMIZE
    final_value: Floats | None = None
    start: Floats | None = None
    # Never ending counts as an infinite total, in the user's units, not as the sum of rewards.
    must_end: bool = False
    # For reports: what the values are the chance of, or where totals stop, as the user put it.
    chance_of: str = ""
    until: str = ""
    # Whether `until` built rows that would be wrong on changing to total reward, or from it.
    tied_to_criterion: bool = False
    # How far a stored probability or reward may be from the stated one, relative to its size.
    rounding: float = 4 * ROUNDOFF
    # What its file leaves open, and a solve needs: a "discount", an "objective", or a "reward"
    # out of `reward_names`.
    unstated: frozenset[str] = frozenset()
    reward_names: Sequence[str] = ()

    name: str = ""
    description: str = ""
    file: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Mask] = field(default_factory=dict)
    expect: Expectation | None = None
    layout: Layout | None = None
    observations: Observations | None = None
    rules: Rules | None = None
    # Builds the unmerged outcomes, where a reward depends on the outcome. Planners never call it.
    unmerged: Callable[[], Outcomes] | None = None

    def __post_init__(self) -> None:
        # As a number comes out of a .npz file.
        if isinstance(self.discount, np.ndarray) and not self.discount.ndim:
            object.__setattr__(self, "discount", self.discount.item())
        if not (isinstance(self.discount, Real) and 0 <= self.discount <= 1):
            raise InputError(
                f"the discount is {self.discount!r}", "give a number from 0 to 1", self.file
            )
        if self.horizon is not None and not (
            isinstance(self.horizon, int | np.integer) and 1 <= self.horizon <= MAX_STEPS
        ):
            fix = f"give a whole number of steps from 1 to {MAX_STEPS:,}"
            raise InputError(f"the horizon is {self.horizon}", fix, self.file)
        if self.average and (self.horizon is not None or self.discount != 1):
            raise InputError("average reward takes no discount or horizon", "drop it", self.file)
        object.__setattr__(self, "discount", float(self.discount))

    def __repr__(self) -> str:
        return (
            f"<Model {self.name or self.file or ''}: {self.criterion}, {len(self.states):,} "
            f"states, {len(self.actions):,} actions, {self.rows.entry_count:,} transitions>"
        )

    @property
    def criterion(self) -> Criterion:
        if self.average:
            return Criterion.AVERAGE
        if self.horizon is not None:
            return Criterion.FINITE
        return Criterion.DISCOUNTED if self.discount < 1 else Criterion.TOTAL

    @property
    def reward_noise(self) -> float:
        """The most that any reward may be off because its terms cancelled."""
        return float(self.rows.reward_error.max(initial=0.0))

    @property
    def sign(self) -> float:
        """The factor between stored rewards and the user's numbers, either way."""
        return 1.0 if self.objective == Objective.MAXIMIZE else -1.0

    @property
    def unposed(self) -> InputError | None:
        """Why the model cannot be solved as it is, if its file leaves the question open."""
        if not self.unstated:
            return None
        if "reward" in self.unstated and not self.reward_names:
            fix = "add a column 'reward' or 'cost', or ask for a chance with --reach STATE"
            return InputError("the table has no rewards or costs", fix, self.file)
        causes = []
        if "reward" in self.unstated:
            causes.append(f"has several rewards ({', '.join(self.reward_names)})")
        if parts := [part for part in ("objective", "discount") if part in self.unstated]:
            causes.append(f"states no {' and no '.join(parts)}")
        fixes = "; and ".join(fix for part, fix in _HOW_TO_STATE.items() if part in self.unstated)
        return InputError(f"the model {' and '.join(causes)}", f"give {fixes}", self.file)

    def start_or_anywhere(self) -> Floats:
        """The chance of starting in each state: as stated, else alike in all that act."""
        if self.start is not None:
            return self.start
        weights = ~self.rows.terminal() | (self.rows.pair_count == 0)
        return as_floats(weights / weights.sum())

    def dead_ends(self) -> Mask:
        """The states in which every action is ruled out."""
        dead = np.zeros(self.rows.state_count, np.bool_)
        pairs = np.flatnonzero(self.rows.reward == -np.inf)
        dead[np.searchsorted(self.rows.first_pair, pairs, "right") - 1] = True
        return dead

    def values_at_horizon(self) -> Floats:
        """What each state is worth when no step is left."""
        final = 0.0 if self.final_value is None else self.final_value
        return np.where(self.rows.terminal(), self.terminal_value, final)

    def actions_of(self, pairs: Integers) -> Integers:
        """Each pair's action; -1 for -1, which stands for the pair of a terminal state."""
        if not self.rows.pair_count:
            return np.full(pairs.shape, -1, np.int32)
        return np.where(pairs < 0, np.int32(-1), self.pair_action[pairs])

    def outcomes(self) -> Outcomes:
        """The table to draw steps from. A rule spec draws with `rules.draw` instead."""
        if self.unmerged:
            return self.unmerged()
        rows = self.rows
        reward = np.repeat(rows.reward, np.diff(rows.first_entry))
        return Outcomes(rows.first_entry, rows.successor, rows.probability, reward)

    def posed(
        self,
        discount: float | None = None,
        horizon: int | None = None,
        criterion: str | None = None,
    ) -> Model:
        """The same process under another discount, horizon or criterion."""
        if discount is None and horizon is None and criterion is None:
            return self
        if criterion is not None and criterion not in list(Criterion):
            raise InputError(f"there is no criterion '{criterion}'", suggest(criterion, Criterion))
        check_question(discount, criterion, reach=bool(self.chance_of), until=bool(self.until))
        if discount is None:
            undiscounted = criterion in (Criterion.TOTAL, Criterion.AVERAGE)
            discount = 1.0 if undiscounted else self.discount
        if horizon is None and criterion in (None, Criterion.FINITE):
            horizon = self.horizon
        average = criterion == Criterion.AVERAGE
        model = replace(
            self,
            discount=discount,
            horizon=horizon,
            average=average,
            must_end=self.must_end and discount == 1 and horizon is None and not average,
            unstated=self.unstated - {"discount"},
        )
        if criterion is not None and model.criterion != criterion:
            needs = {
                "discounted": "a discount below 1 and no horizon",
                "total": "a discount of 1 and no horizon",
                "finite": "a horizon",
            }
            raise InputError(f"the {criterion} criterion needs {needs[criterion]}", file=self.file)
        totals = [each.criterion == Criterion.TOTAL for each in (self, model)]
        if self.tied_to_criterion and totals[0] != totals[1]:
            cause = f"--until {self.until} was asked under the {self.criterion} criterion"
            raise InputError(cause, "load the file again with the new question", self.file)
        return model

    @classmethod
    def from_pairs(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        transitions: Any,
        rewards: ArrayLike,
        *,
        discount: float | None = None,
        horizon: int | None = None,
        criterion: str | None = None,
        objective: str = Objective.MAXIMIZE,
        states: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        start: Mapping[Any, float] | ArrayLike | None = None,
        terminal: Mapping[Any, float | None] | ArrayLike | None = None,
        final_reward: ArrayLike | None = None,
    ) -> Model:
        """A model with one row of `transitions` (sparse or dense) for each allowed pair.

        `terminal` lists the states that have no pairs, or maps them to their values. With
        `objective="minimize"` the rewards are costs. A reward of minus infinity (a cost of
        infinity) rules its action out. Arrays that are already in the stored form are shared, not
        copied: leave them unchanged while the model is in use. pandas labels are followed.
        """
        from mdpsolve.model import labels, per_state
        from mdpsolve.model import matrices as arrays

        given = {"state": state, "action": action, "transitions": transitions, "rewards": rewards}
        named: dict[str, Any] = {"states": states, "actions": actions, "start": start}
        named |= {"terminal": terminal, "final_reward": final_reward}
        state, action, transitions, rewards = labels.of_pairs(given, named)
        states, actions, start, terminal, final_reward = named.values()
        if discount is None and horizon is None and criterion in (None, Criterion.DISCOUNTED):
            raise InputError("no discount is given", "pass discount=, horizon= or criterion=")
        if objective not in list(Objective):
            raise InputError(f"there is no objective '{objective}'", suggest(objective, Objective))
        sign = 1.0 if objective == Objective.MAXIMIZE else -1.0
        rows, pair_action = arrays.ordered_rows(state, action, transitions, rewards)
        action_count = int(pair_action.max(initial=0)) + 1
        rows, pair_action, rounding = arrays.allowed_rows(rows, pair_action, sign)
        state_names = _names(states, rows.state_count, "states")
        if isinstance(start, str | Mapping):
            start = {
                state_names.require(state, "state") if isinstance(state, str) else state: chance
                for state, chance in ({start: 1.0} if isinstance(start, str) else start).items()
            }
        return cls(
            rows=rows,
            pair_action=pair_action,
            states=state_names,
            actions=_names(
                actions, max(action_count, 0 if actions is None else len(actions)), "actions"
            ),
            terminal_value=per_state.terminal_values(
                rows, per_state.terminal_numbers(terminal, state_names), sign
            ),
            objective=Objective(objective),
            final_value=None
            if final_reward is None
            else sign * per_state.by_state(rows, final_reward, "final_reward"),
            start=None if start is None else per_state.chances_of(rows, start, "start"),
            rounding=rounding,
        ).posed(discount, horizon, criterion)

    @classmethod
    def from_arrays(cls, transitions: Any, rewards: Any, **options: Any) -> Model:
        """A model from P[action, state, next state], dense or as a list of sparse matrices.

        `rewards` is R[state], R[state, action] or R[action, state, next state]. The options are
        those of `from_pairs`.
        """
        from mdpsolve.model import labels, per_state, stacking

        transitions, rewards = labels.of_arrays(transitions, rewards, options)
        sign = -1.0 if options.get("objective") == Objective.MINIMIZE else 1.0
        terminal = per_state.terminal_numbers(options.pop("terminal", None), options.get("states"))
        stacked = stacking.stacked_pairs(transitions, rewards, sign, terminal)
        model = cls.from_pairs(*stacked.pairs, terminal=stacked.terminal, **options)
        return with_outcomes(model, stacked.pairs[:3], stacked.entry_reward, stacked.reward_error)

    @classmethod
    def from_gymnasium(cls, env: Any, **options: Any) -> Model:
        """The model behind a Gymnasium environment that lists its transitions in `P`."""
        from mdpsolve.formats.gym import read_environment

        return read_environment(env, **options)


def check_question(
    discount: float | None, criterion: str | None, *, reach: bool, until: bool
) -> None:
    """Refuse a discount or criterion under which `reach` or `until` would mean something else."""
    if reach and discount is not None and discount != 1:
        raise InputError("--reach asks for a probability, and takes no --discount", "drop it")
    if reach and criterion in (Criterion.AVERAGE, Criterion.DISCOUNTED):
        cause = f"--reach asks for a probability, and takes no --criterion {criterion}"
        raise InputError(cause, "drop it")
    if until and criterion == Criterion.AVERAGE:
        raise InputError("--until asks for a total, not an average", "drop one of them")


def with_outcomes(
    model: Model,
    pairs: tuple[Integers, Integers, Matrix],
    paid: Floats | None,
    error: Floats | float,
) -> Model:
    """A model made from these pairs, given what each entry pays and each mean reward's error."""
    if np.any(error):
        kept = np.broadcast_to(error, len(pairs[0]))[_origins(model, *pairs[:2])]
        rows = model.rows
        kept[rows.reward == -np.inf] = 0.0
        model = replace(model, rows=rows.with_rewards(rows.reward, kept))
    if paid is None:
        return model
    return replace(model, unmerged=partial(_outcomes, model, *pairs, model.sign * paid))


def _origins(model: Model, state: Integers, action: Integers) -> Integers:
    """Where each of the model's pairs is among those it was made from."""
    width = np.int64(len(model.actions))
    given = state.astype(np.int64) * width + action.astype(np.int64)
    order = np.argsort(given, kind="stable")
    return order[np.searchsorted(given[order], model.rows.pair_state() * width + model.pair_action)]


def _outcomes(
    model: Model, state: Integers, action: Integers, matrix: Matrix, paid: Floats
) -> Outcomes:
    from mdpsolve.model.matrices import outcome_rows

    rows, paid = outcome_rows(model.rows, matrix, paid, _origins(model, state, action))
    return Outcomes(*rows[1:4], paid)


def posed_model(model: object) -> Model:
    """The model, once it is seen to be one, with a whole question to answer."""
    if not isinstance(model, Model):
        raise InputError(f"a {type(model).__name__} is not a Model", "pass mdpsolve.load(path)")
    if refusal := model.unposed:
        raise refusal
    return model


def _names(given: Sequence[str] | None, count: int, kind: str) -> Names:
    if given is None:
        return NumberedNames(count)
    names = given if isinstance(given, Names) else ListedNames(map(str, given))
    if len(names) != count or (names is not given and len(set(names)) != count):
        raise InputError(f"{kind} must be {count:,} different names")
    return names
