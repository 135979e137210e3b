"""The maximum-likelihood model of a log: each outcome's frequency and mean reward."""

import json
import os
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from mdpsolve.formats.assembly import assembled
from mdpsolve.formats.loading import convert
from mdpsolve.formats.tables import write_yaml
from mdpsolve.model.matrices import Matrix, PairArrays
from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.question import Objective
from mdpsolve.numerics.arrays import Integers, pointers
from mdpsolve.operators.choice import operator_of
from mdpsolve.solvers.learning.criteria import require_criterion, task_of
from mdpsolve.solvers.learning.logs import Log, read_log
from mdpsolve.support.errors import InputError, blaming, option
from mdpsolve.support.files import FilePath, replacing

# With fewer steps than this, a probability's standard error can be over 0.09.
RARE = 30


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model, and how many steps of the log stand behind each of its pairs."""

    log: Log
    model: Model
    counts: Integers
    rare: int = RARE

    def __repr__(self) -> str:
        return f"<Fit to {self.counts.sum():,} steps: {len(self.model.states):,} states>"

    @property
    def frequencies(self) -> Policy:
        """The policy that takes each action as often as the log does."""
        state = operator_of(self.model).pairs.pair_state()
        shares = self.counts / np.bincount(state, self.counts)[state]
        return Policy.of_probabilities(self.model, shares)

    @property
    def rare_pairs(self) -> Integers:
        """The pairs seen fewer than `rare` times, the rarest first."""
        order = np.argsort(self.counts, kind="stable")
        return order[self.counts[order] < self.rare]

    @property
    def dead_ends(self) -> Integers:
        """The states where the log only breaks off. The model has to take them as terminal."""
        return np.flatnonzero(operator_of(self.model).terminal & ~self.log.terminal)

    def names_of(self, pairs: Integers) -> tuple[list[str], list[str]]:
        """These pairs' states and actions."""
        model = self.model
        states = model.states.take(operator_of(model).pairs.pair_state()[pairs])
        return states, model.actions.take(model.pair_action[pairs])

    def write(self, file: BinaryIO) -> None:
        """A YAML spec, which ends with the counts as comments."""
        write_yaml(self.model, file)
        names = (map(json.dumps, each) for each in self.names_of(np.arange(len(self.counts))))
        file.write(b"\n# The steps seen of each state and action:\n")
        for count, state, action in zip(self.counts.tolist(), *names, strict=True):
            file.write(f"# {state} {action}: {count}{' (rare)' * (count < self.rare)}\n".encode())

    def save(self, path: FilePath) -> None:
        """In the format of the extension. Only YAML holds the counts."""
        if not os.fspath(path).lower().endswith((".yaml", ".yml")):
            convert(self.model, path)
            return
        with blaming(os.fspath(path)), replacing(path) as file:
            self.write(file)


def fit_seen(
    log: FilePath, discount: float | None, horizon: int | None, criterion: str | None
) -> Fit:
    """The model of a log that names its states."""
    require_criterion(discount, horizon, criterion)
    steps = read_log(log)
    state_count, action_count = len(steps.states), len(steps.actions)
    pairs, pair, counts = np.unique(
        steps.state * action_count + steps.action, return_inverse=True, return_counts=True
    )
    outcomes, example, outcome, seen = np.unique(
        pair * state_count + steps.successor, True, True, True
    )
    owner, successor = np.divmod(outcomes, state_count)
    # Averaging differences from one example keeps a reward that never varies exact.
    base = steps.reward[example]
    with np.errstate(over="ignore", invalid="ignore"):  # refused below, as not finite
        reward = base + np.bincount(outcome, steps.reward - base[outcome]) / seen
    shape = (len(pairs), state_count)
    matrix = Matrix(pointers(np.bincount(owner)), successor, seen / counts[owner], shape)
    starts = np.bincount(steps.state[steps.begins], minlength=state_count)
    with blaming(steps.file):
        model = assembled(
            PairArrays(*np.divmod(pairs, action_count), matrix, np.zeros(len(pairs)), reward),
            discount=discount,
            horizon=horizon,
            criterion=criterion,
            objective=Objective.MINIMIZE if steps.is_cost else Objective.MAXIMIZE,
            states=steps.states,
            actions=steps.actions,
            start=starts / starts.sum(),
        )
    if task_of(model).has_gain and (stuck := operator_of(model).terminal).any():
        row = int(np.argmax(stuck[steps.successor]))
        name = steps.states[steps.successor[row]]
        cause = f"average reward needs a process that goes on, but the log never leaves '{name}'"
        fix = f"remove the steps that lead there, or give a {option('discount')}"
        raise InputError(cause, fix, steps.file, int(steps.lines[row]))
    about = f"Fitted to {len(pair):,} logged steps."
    return Fit(steps, replace(model, description=about, file=steps.file), counts)
