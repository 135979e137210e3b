"""A way of acting in a process."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mdpsolve.model.process import AnyProcess, Process
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, as_floats, denoised, pointers
from mdpsolve.numerics.pairs import PairIndex
from mdpsolve.numerics.rows import Rows


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A choice in each state, counted among that state's pairs; or one for each step and state.

    A policy that draws its action has a `mixture`, and its choices are the likeliest.
    """

    index: PairIndex
    choices: Integers
    mixture: Floats | None = None

    @classmethod
    def of_pairs(cls, process: Process, pairs: Integers) -> Self:
        """Take this pair in each state (-1 if terminal), or in each step and state."""
        first = process.rows.first_pair[:-1].astype(np.int64)
        return cls(process.rows, np.maximum(pairs - first, 0).astype(np.uint32))

    @classmethod
    def of_probabilities(cls, process: Process, probability: Floats) -> Self:
        """Take each pair with this probability in its state."""
        likeliest = cls.of_pairs(process, process.rows.best_pairs(probability))
        return replace(likeliest, mixture=probability)

    @classmethod
    def uniform(cls, process: Process) -> Self:
        """Take each of a state's actions equally often."""
        counts = np.diff(process.rows.first_pair)
        return cls.of_probabilities(process, 1.0 / np.repeat(counts, counts))

    def __repr__(self) -> str:
        steps = f", {len(self.choices):,} steps" * self.staged
        return f"<Policy: {self.index.state_count:,} states{steps}>"

    @property
    def staged(self) -> bool:
        """Whether it has choices for each step of a horizon, first step first."""
        return self.choices.ndim == 2

    @cached_property
    def pairs(self) -> Integers:
        """The chosen pair of each state at the first step; -1 if terminal."""
        return self.pairs_at(0)

    @cached_property
    def probability(self) -> Floats:
        """That of taking each pair in its state, at the first step."""
        return self.probability_at(0)

    def pairs_at(self, step: int | slice, states: Integers | slice = slice(None)) -> Integers:
        """The chosen pair of these states at a step, counted from 0; -1 if terminal."""
        first, stop = self.index.first_pair[:-1][states], self.index.first_pair[1:][states]
        choices = self.choices[step, states] if self.staged else self.choices[states]
        pairs = np.add(first, choices, dtype=np.int64)
        pairs[..., first == stop] = -1
        return pairs

    def probability_at(self, step: int) -> Floats:
        if self.mixture is not None:
            return self.mixture
        choices = self.choices[step] if self.staged else self.choices
        return self.index.taken(choices).astype(np.float64)

    def chain(self, process: AnyProcess) -> AnyProcess:
        """The process whose one pair in each state is the first step's mix of pairs."""
        used, acting = self.probability > 0, ~process.rows.terminal()
        rows, weight = process.rows.keep(used), self.probability[used]
        followed = replace(process, rows=rows, pair_action=process.pair_action[self.pairs[acting]])
        if (mixed := int(np.diff(rows.first_pair).max())) <= 1:
            return followed
        state, terms = rows.pair_state(), weight * rows.reward
        mean, size, error = (
            as_floats(np.bincount(state, each, len(acting)))[acting]
            for each in (terms, np.abs(terms), weight * rows.reward_errors())
        )
        rounding = process.rounding + (2 * mixed + 4) * ROUNDOFF
        reward, noise = denoised(mean, size, rounding)
        mixture = Rows(
            pointers(acting),
            rows.first_entry[rows.first_pair[np.append(acting, True)]],
            rows.successor,
            rows.probability * np.repeat(weight, np.diff(rows.first_entry)),
            reward,
        )
        return replace(
            followed, rows=mixture.with_rewards(reward, noise + error), rounding=rounding
        )
