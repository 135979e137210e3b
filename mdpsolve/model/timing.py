"""How long the steps of a process in continuous time take, and what is paid meanwhile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers, Mask, owners
from mdpsolve.numerics.rows import Rows


class TimedDraws(NamedTuple):
    """One step of each of some pairs, with costs negated."""

    successor: Integers
    reward: Floats
    duration: Floats
    reward_rate: Floats


class Timing(NamedTuple):
    """The rows say where each step leads, and what it pays once. This says the rest.

    If `exponential`, the arrays have an item for each pair. It waits for the first of its events,
    whose rates have this total, and its reward is paid then. With a total of 0 it waits for ever,
    and its one entry stays put. Otherwise they have an item for each entry, which takes this
    duration, and the reward is paid as the step begins.

    The process's `rounding` covers these numbers too.
    """

    exponential: bool
    rate_or_duration: Floats
    # Paid for each unit of time, with costs negated; and the error that cancelling left in it.
    reward_rate: Floats
    reward_rate_error: Floats

    @classmethod
    def of(cls, exponential: bool, *arrays: Floats) -> Timing:
        """Zeros take no memory."""
        held = (each if each.any() else np.broadcast_to(0.0, len(each)) for each in arrays)
        return cls(exponential, *held)

    @classmethod
    def joined(cls, parts: Sequence[Timing]) -> Timing:
        arrays = zip(*(part[1:] for part in parts), strict=True)
        return cls.of(parts[0].exponential, *map(np.concatenate, arrays))

    def moved(self, old_first_entry: Integers, origin: Integers, first_entry: Integers) -> Timing:
        """That of other rows, whose entries were these. One that was -1 takes a time of 1."""
        if self.exponential:
            pair = np.append(owners(old_first_entry).astype(np.int64), -1)
            origin = pair[origin[first_entry[:-1]]]
        arrays = zip(self[1:], (1.0, 0.0, 0.0), strict=True)
        return self.of(self.exponential, *(np.append(each, new)[origin] for each, new in arrays))

    def of_pair(self, rows: Rows, pair: int) -> Timing:
        at = slice(pair, pair + 1) if self.exponential else rows.entries_of(pair)
        return Timing(self.exponential, *(each[at] for each in self[1:]))

    def scaled(self, factor: float) -> Timing:
        """With the reward rates times a factor."""
        paid, error = factor * self.reward_rate + 0.0, abs(factor) * self.reward_rate_error
        return self.of(self.exponential, self.rate_or_duration, paid, error)

    def mean_durations(self, rows: Rows) -> Floats:
        """Each pair's; infinite where it waits for ever."""
        if not self.exponential:
            return entry_sums(rows, rows.probability * self.rate_or_duration)
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / self.rate_or_duration

    def endless(self, rows: Rows) -> Mask:
        """The pairs that wait for ever."""
        if self.exponential:
            return np.equal(self.rate_or_duration, 0)
        return np.zeros(rows.pair_count, np.bool_)


def entry_sums(rows: Rows, numbers: Floats) -> Floats:
    """For each pair, the sum of its entries' numbers."""
    return np.add.reduceat(numbers, rows.first_entry[:-1].astype(np.int64))


def waits(rates: Floats, generator: np.random.Generator) -> Floats:
    """An exponential time at each of these rates; infinite at a rate of 0."""
    times = np.full(len(rates), np.inf)
    np.divide(generator.standard_exponential(len(rates)), rates, out=times, where=rates > 0)
    return times
