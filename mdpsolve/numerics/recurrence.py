"""Where a Markov chain spends its time in the long run."""

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Mask, as_floats, as_indices, owners
from mdpsolve.numerics.censoring import Moves
from mdpsolve.numerics.components import all_moves, strong_components
from mdpsolve.numerics.rows import Chain, Rows
from mdpsolve.numerics.stationary import Effort, Shares, stationary


class Recurrence:
    """The closed classes of rows that have at most one pair for each state."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._source = rows, owners(rows.first_entry[rows.first_pair])
        self._class_of = strong_components(all_moves(rows)).of_state
        origin = self._class_of[self._source]
        open_classes = np.zeros(rows.state_count, np.bool_)
        open_classes[origin[origin != self._class_of[rows.successor]]] = True
        self.recurrent: Mask = ~open_classes[self._class_of]

    def class_means(self, numbers: Floats, effort: Effort) -> Floats:
        """For each recurrent state, an estimate of the long-run mean of `numbers` in its class."""
        shares = self._within(self.recurrent, 0.0, effort).values
        return as_floats(np.bincount(self._class_of, shares * numbers)[self._class_of])

    def shares(self, start: Floats, rounding: float, effort: Effort) -> tuple[Shares, Mask]:
        """The long-run share of time in each state, and the states where it is truly above 0.

        Each probability, the start's too, may be off by `rounding` of itself.
        """
        reached = self._reached(start)
        kept = reached & self.recurrent
        effort = effort._replace(goal=effort.goal / 2)
        within = self._within(kept, rounding, effort)
        if not np.ptp(self._class_of[kept]):
            return within, kept
        ending = self._endings(start, reached, rounding, effort)
        relative = (1 + within.relative) * (1 + ending.relative) - 1 + 4 * ROUNDOFF
        absolute = (within.absolute + ending.absolute) * (2 + relative)
        return Shares(within.values * ending.values, relative, absolute), kept

    def _reached(self, start: Floats) -> Mask:
        """With a move from every state to every start, they are the starts' component."""
        rows, size = self._rows, len(start)
        if start.all():
            return np.ones(size, np.bool_)
        pointer = rows.first_entry[rows.first_pair]
        successor = np.insert(rows.successor, pointer[1:].astype(np.int64), size)
        successor = np.append(successor, as_indices(np.flatnonzero(start)))
        pointer = as_indices(np.append(pointer + np.arange(size + 1), len(successor)))
        graph = Chain(pointer[:-1], pointer[1:], successor, rows.probability)
        component = strong_components(graph).of_state
        return np.asarray(component[:-1] == component[-1])

    def _within(self, closed: Mask, rounding: float, effort: Effort) -> Shares:
        """The stationary distribution of each class of these states."""
        number = as_indices(np.cumsum(closed) - closed)
        class_of = as_indices(np.unique(self._class_of[closed], return_inverse=True)[1])
        moves = Moves(*self._moves_from(closed, number), class_of)
        found, values = stationary(moves, rounding, effort), np.zeros(len(closed))
        values[closed] = found.values
        return found._replace(values=values)

    def _endings(self, start: Floats, reached: Mask, rounding: float, effort: Effort) -> Shares:
        """For each state, the probability of ending in its class.

        Make each class one state, from which the chain starts again. It then visits them in
        proportion to these probabilities.
        """
        passing, closed = reached & ~self.recurrent, reached & self.recurrent
        count, number = int(passing.sum()), as_indices(np.cumsum(passing) - passing)
        ends = count + np.unique(self._class_of[closed], return_inverse=True)[1]
        number[closed], again = ends, int(ends.max()) + 1
        source, target, rate = self._moves_from(passing, number)
        starts, classes = np.flatnonzero(start), np.arange(count, again)
        moves = Moves(
            as_indices(np.concatenate([source, classes, np.full(len(starts), again)])),
            as_indices(np.concatenate([target, np.full(len(classes), again), number[starts]])),
            np.concatenate([rate, np.ones(len(classes)), start[starts]]),
            np.zeros(again + 1, np.uint32),
        )

        def probabilities(visits: Shares) -> Shares:
            total, values = float(visits.values[classes].sum()), np.zeros(len(start))
            if not total > 0:
                return Shares(values)
            values[closed] = visits.values[ends] / total
            if visits.relative > 0.01:
                return Shares(values)
            relative = 2.1 * visits.relative + len(classes) * ROUNDOFF
            return Shares(values, relative, 2.1 * visits.absolute / total)

        return stationary(moves, rounding, effort, probabilities)

    def _moves_from(self, states: Mask, number: Indices) -> tuple[Indices, Indices, Floats]:
        source, target = self._source, self._rows.successor
        kept = states[source] & (source != target)
        return number[source[kept]], number[target[kept]], self._rows.probability[kept]
