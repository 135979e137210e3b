"""The Bellman backup, (TV)(s) = max over a of r + discount * sum of p * V(s').

Values are measured from an origin, normally V(s) itself:

    TV(s) - V(s) = max of r + discount * sum of p * (V(s') - V(s)) - (1 - discount) * V(s)

Rounding is then in proportion to the differences between neighbours, not to the values, and a
probability of 1 - 1e-20 that was stored as 1 does no harm.
"""

from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import NOTHING, ROUNDOFF, Floats, Indices, Mask
from mdpsolve.numerics.components import Components
from mdpsolve.numerics.graphs import Sources
from mdpsolve.numerics.jit import helper, kernel, prefetch, unsigned
from mdpsolve.numerics.rows import Chain, Rows

_PLAIN, _ALL_ZERO, _SHARED, _GAPS = range(4)
# Far enough ahead to hide a read from memory, and near enough to be still in the cache.
_ROWS_AHEAD, _ENTRIES_AHEAD = 8, 384
# Past this many entries of a row, the processor has caught on by itself.
_MAX_PREFETCHED = 32
# From this size on, a linear solve is quicker than more sweeps.
_LARGE_COMPONENT = 2000
_NONE = np.zeros(0, np.uint32)


class Shortcuts(NamedTuple):
    """Ways to back up a pair without reading its row. An empty array turns its way off."""

    # Pairs with equal rows share one mean of the values.
    shared_row: Indices = _NONE
    shared_mean: Floats = NOTHING
    # Action elimination: where a state's gap is above `safe`, only its row in `chosen` is read.
    gaps: Floats = NOTHING
    movement: float = 0.0
    safe: float = 0.0
    chosen: Chain = Chain(_NONE, _NONE, _NONE, NOTHING)
    # All values are 0.
    all_zero: bool = False


class Job(NamedTuple):
    """Back up `values` into `result`: as TV - V if `as_residual`, else as TV.

    A later pair displaces an earlier one as the `choice` only if better by more than `margin`.
    """

    values: Floats
    discount: float
    as_residual: bool
    margin: float
    result: Floats
    choice: Indices


@helper
def _mean(
    first: int, stop: int, successor: Indices, probability: Floats, values: Floats, origin: float
) -> float:
    # Most rows are short, and written out they take two thirds of the time of a loop.
    entry, end, one = unsigned(first), unsigned(stop), unsigned(1)
    total: float = probability[entry] * (values[successor[entry]] - origin)
    if entry + one < end:
        entry += one
        total += probability[entry] * (values[successor[entry]] - origin)
        if entry + one < end:
            entry += one
            total += probability[entry] * (values[successor[entry]] - origin)
            if entry + one < end:
                entry += one
                total += probability[entry] * (values[successor[entry]] - origin)
                for later in range(entry + one, end):
                    total += probability[later] * (values[successor[later]] - origin)
    return total


@helper
def _prefetch_row(first: int, stop: int, successor: Indices, probability: Floats) -> None:
    """Rows that are not read end to end take the processor by surprise."""
    for entry in range(first, min(stop, first + _MAX_PREFETCHED) + 7, 8):
        prefetch(probability, entry)
        prefetch(successor, entry)


@helper
def _read_ahead(first: int, stop: int, successor: Indices, probability: Floats) -> None:
    """Even end to end, the processor fetches too little by itself: this nearly halves a sweep."""
    entry, end = unsigned(first + _ENTRIES_AHEAD), unsigned(stop + _ENTRIES_AHEAD)
    while True:
        prefetch(probability, entry)
        prefetch(successor, entry)
        entry += unsigned(8)
        if entry >= end:
            break


@kernel
def back_up(
    first: int, stop: int, rows: Rows, shortcuts: Shortcuts, job: Job
) -> tuple[float, float, float, float, int]:
    """Back up a range of states.

    Returns the least change of a chosen pair, the greatest of any pair, the least and greatest
    new value, and the number of choices switched.
    """
    # Each call is compiled by itself, without the branches that it never takes.
    if shortcuts.all_zero:
        return _back_up(_ALL_ZERO, first, stop, rows, shortcuts, job)
    if len(shortcuts.shared_row):
        return _back_up(_SHARED, first, stop, rows, shortcuts, job)
    if len(shortcuts.gaps):
        return _back_up(_GAPS, first, stop, rows, shortcuts, job)
    return _back_up(_PLAIN, first, stop, rows, shortcuts, job)


@helper
def _back_up(
    way: int, first: int, stop: int, rows: Rows, shortcuts: Shortcuts, job: Job
) -> tuple[float, float, float, float, int]:
    first_pair, first_entry, successor, probability, reward, _ = rows
    shared_row, shared_mean, gaps, movement, safe, chosen, _ = shortcuts
    scattered = len(chosen.successor) == len(successor)
    values, discount, as_residual, margin, result, choice = job
    low, high, least, most, switched = np.inf, -np.inf, np.inf, -np.inf, 0
    one = unsigned(1)
    for state in range(unsigned(first), unsigned(stop)):
        value = values[state]
        origin = value if as_residual else 0.0
        begin, end = unsigned(first_pair[state]), unsigned(first_pair[state + one])
        if begin == end:
            result[state] = value - origin
            least, most = min(least, value), max(most, value)
            continue
        # A gain is a Q-value less `base`.
        base = discount * origin
        best, second, taken, taken_pair, pair = -np.inf, -np.inf, -np.inf, begin, begin
        settled = way == _GAPS and gaps[state] > safe
        if settled:
            ahead = state + unsigned(_ROWS_AHEAD)
            if scattered and ahead < unsigned(stop):
                _prefetch_row(chosen.begin[ahead], chosen.end[ahead], successor, probability)
            row, row_end = chosen.begin[state], chosen.end[state]
            if not scattered:
                _read_ahead(row, row_end, chosen.successor, chosen.probability)
            mean = _mean(row, row_end, chosen.successor, chosen.probability, values, origin)
            taken_pair, pair = begin + unsigned(choice[state]), end
            best = taken = reward[taken_pair] + discount * mean
        while pair < end:
            if way == _ALL_ZERO:
                gain = reward[pair]
            elif way == _SHARED:
                gain = reward[pair] + (shared_mean[shared_row[pair]] - base)
            else:
                row, row_end = first_entry[pair], first_entry[pair + one]
                _read_ahead(row, row_end, successor, probability)
                mean = _mean(row, row_end, successor, probability, values, origin)
                gain = reward[pair] + discount * mean
            if way == _GAPS:
                second = max(second, min(best, gain))
            if way != _SHARED or gain > best:
                best = max(best, gain)
                if gain > taken + margin:
                    taken, taken_pair = gain, pair
            pair += one
        if way == _GAPS and not settled:
            gaps[state] = taken - second + movement
        decay = (1.0 - discount) * origin
        result[state] = taken - decay
        low = min(low, taken - decay - (value - origin))
        high = max(high, best - decay - (value - origin))
        least, most = min(least, taken + base), max(most, taken + base)
        switched += choice[state] != taken_pair - begin
        choice[state] = taken_pair - begin
    return low, high, least, most, switched


@kernel
def apply_chain(
    first: int,
    stop: int,
    chain: Chain,
    values: Floats,
    discount: float,
    origin: float,
    scattered: bool,
    result: Floats,
    total: Floats,
) -> tuple[float, float]:
    """Set `result` to discount * P (values - origin), add it to any `total`; return its range."""
    begin, end, successor, probability = chain
    low, high = np.inf, -np.inf
    for row in range(unsigned(first), unsigned(stop)):
        ahead = unsigned(row + _ROWS_AHEAD)
        if scattered and ahead < unsigned(stop):
            _prefetch_row(begin[ahead], end[ahead], successor, probability)
        if not scattered:
            _read_ahead(begin[row], end[row], successor, probability)
        mean = 0.0
        if begin[row] < end[row]:
            mean = discount * _mean(begin[row], end[row], successor, probability, values, origin)
        result[row] = mean
        if len(total):
            total[row] += mean
        low, high = min(low, mean), max(high, mean)
    return low, high


@kernel
def back_up_in_place(
    backwards: bool, rows: Rows, values: Floats, discount: float, gains: Floats
) -> None:
    """A Gauss-Seidel sweep, with each state's rewards less its gain if there are `gains`."""
    last = len(rows.first_pair) - 2
    for place in range(last + 1):
        state = unsigned(last - place if backwards else place)
        _update(state, rows, values, discount, gains[state] if len(gains) else 0.0, False)


@kernel
def back_up_outwards(
    rows: Rows,
    sources: Sources,
    values: Floats,
    discount: float,
    goal: float,
    order: Indices,
    listed: Mask,
    told: Mask,
    count: int,
) -> tuple[float, int]:
    """Sweep the first `count` states of `order` in place; return the largest change and the count.

    A state that is terminal, or changes by more than `goal`, adds those that lead to it.
    """
    first_source, source_pair, pair_state = sources
    largest, place = 0.0, 0
    while place < count:
        state = unsigned(order[place])
        place += 1
        change = abs(_update(state, rows, values, discount, 0.0, True))
        largest = max(largest, change)
        ends = rows.first_pair[state] == rows.first_pair[state + unsigned(1)]
        if not told[state] and (change > goal or ends):
            told[state] = True
            for index in range(first_source[state], first_source[state + 1]):
                source = pair_state[source_pair[index]]
                if not listed[source]:
                    order[count], listed[source] = source, True
                    count += 1
    return largest, count


@kernel
def back_up_components(
    first: int,
    rows: Rows,
    components: Components,
    values: Floats,
    discount: float,
    reduction: float,
    most_if_large: int,
) -> int:
    """Sweep each component in place until its changes fall by `reduction`.

    Returns the first component where that is slow, or else the number of components.
    """
    _, first_state, states = components
    for number in range(first, len(first_state) - 1):
        begin, end = unsigned(first_state[number]), unsigned(first_state[number + 1])
        sweeps, goal, allowance = 0, 0.0, 0.0
        while True:
            largest = 0.0
            for place in range(begin, end):
                state = unsigned(states[place])
                largest = max(largest, abs(_update(state, rows, values, discount, 0.0, False)))
            if sweeps == 0:
                goal, allowance = reduction * largest, 4 * largest
            sweeps, allowance = sweeps + 1, 0.75 * allowance
            if largest <= goal + 4 * ROUNDOFF * abs(values[states[begin]]):
                break
            if not largest <= allowance or (
                sweeps >= most_if_large and end - begin > _LARGE_COMPONENT
            ):
                return number
    return len(first_state) - 1


@helper
def _update(
    state: int, rows: Rows, values: Floats, discount: float, gain: float, stay: bool
) -> float:
    """Back up one state in place. With `stay`, a pair that surely stays put is taken for ever."""
    first_pair, first_entry, successor, probability, reward, _ = rows
    value, best, one = values[state], -np.inf, unsigned(1)
    toll = (1.0 - discount) * value + gain
    pair, end = unsigned(first_pair[state]), unsigned(first_pair[state + one])
    while pair < end:
        row, row_end = first_entry[pair], first_entry[pair + one]
        mean = _mean(row, row_end, successor, probability, values, value)
        change = reward[pair] + discount * mean - toll
        if stay and row_end == row + one and successor[row] == state:
            change /= 1.0 - discount
        best = max(best, change)
        pair += one
    change = best if best > -np.inf else 0.0
    values[state] = value + change
    return change


@kernel
def advantages(
    first: int,
    stop: int,
    rows: Rows,
    values: Floats,
    discount: float,
    rounding: float,
    advantage: Floats,
    error: Floats,
) -> None:
    """Each pair's Q(s, a) - V(s), and how far rounding may have moved it.

    `rounding` is the relative error of the rows' own numbers.
    """
    first_pair, first_entry, successor, probability, reward, _ = rows
    discount_error = 2 * ROUNDOFF * discount if discount < 1 else 0.0
    for state in range(first, stop):
        value = values[state]
        decay = (1.0 - discount) * value
        for pair in range(first_pair[state], first_pair[unsigned(state + 1)]):
            row, row_end = first_entry[pair], first_entry[unsigned(pair + 1)]
            _read_ahead(row, row_end, successor, probability)
            mean = _mean(row, row_end, successor, probability, values, value)
            distance, width = 0.0, 0.0
            for entry in range(row, row_end):
                distance += probability[entry] * abs(values[successor[entry]] - value)
                width += 1.0
            advantage[pair] = reward[pair] + discount * mean - decay
            size = abs(reward[pair]) + discount * distance + abs(decay)
            error[pair] = (rounding + (width + 6) * ROUNDOFF) * size
            error[pair] += discount_error * (abs(value) + distance)


@kernel
def moving_sizes(
    first: int, stop: int, rows: Rows, values: Floats, discount: float, sizes: Floats
) -> None:
    """The sum of |coefficient * value| over the values in each pair's Q(s, a) - V(s)."""
    first_pair, first_entry, successor, probability, _, _ = rows
    for state in range(first, stop):
        own = abs(values[state])
        for pair in range(first_pair[state], first_pair[unsigned(state + 1)]):
            total = 0.0
            for entry in range(first_entry[pair], first_entry[unsigned(pair + 1)]):
                if successor[entry] != state:
                    total += probability[entry] * (own + abs(values[successor[entry]]))
            sizes[pair] = discount * total + (1.0 - discount) * own
