"""A way of acting in a model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Policy:
    """The chance of taking each pair in its state.

    With a horizon, `stages` may give the pair taken at each step in each state (-1 if terminal),
    first step first; `chance` is then the first step's.
    """

    chance: Floats
    stages: Integers | None = None

    @classmethod
    def of_pairs(cls, model: Model, pairs: Integers) -> Self:
        """Take this pair in each state (-1 if terminal), or in each step and state."""
        first = pairs if pairs.ndim == 1 else pairs[0]
        chance = np.zeros(model.rows.pair_count)
        chance[first[first >= 0]] = 1.0
        return cls(chance, None if pairs.ndim == 1 else pairs)

    @classmethod
    def uniform(cls, model: Model) -> Self:
        """Take each of a state's actions equally often."""
        counts = np.diff(model.rows.first_pair)
        return cls(1.0 / np.repeat(counts, counts))
