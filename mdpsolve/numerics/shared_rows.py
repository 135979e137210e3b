"""Finding the pairs whose rows are equal.

Where many actions lead to the same situation (a stock level after ordering, a sum saved), a
backup needs each distinct row only once.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Indices, pointers
from mdpsolve.numerics.jit import helper, kernel, prefetch, unsigned
from mdpsolve.numerics.rows import Chain, Rows
from mdpsolve.numerics.threads import Span, split, together

# With fewer pairs or entries, looking costs more than it could save.
_MIN_PAIRS_A_STATE, _MIN_ENTRIES = 8, 20_000
# 200 MB of distinct rows.
_MAX_ENTRIES = 1 << 24
# A row that is not found this soon is stored again, which is only a little slower.
_MAX_PROBES = 6
# The search is given up if this many states, and as many pairs, have shown next to no repeats.
_TRIAL_STATES, _TRIAL_PAIRS = 64, 4096


class SharedRows(NamedTuple):
    """The distinct rows, a range of them for each thread, and which of them each pair has."""

    distinct: Chain
    spans: list[Span]
    row_of_pair: Indices


def shared_rows(rows: Rows) -> SharedRows | None:
    """The rows that pairs share, or None once it is clear that too few do."""
    if rows.pair_count < _MIN_PAIRS_A_STATE * rows.state_count or rows.entry_count < _MIN_ENTRIES:
        return None
    spans = split(rows.first_entry)
    room = min(rows.pair_count // (3 * len(spans)), 4 * rows.state_count)
    entry_room = min(rows.entry_count // (3 * len(spans)), _MAX_ENTRIES)
    row_of_pair = np.empty(rows.pair_count, np.uint32)
    begin, end, follower = np.zeros((3, room * len(spans)), np.uint32)
    size = entry_room * len(spans)
    distinct = Chain(begin, end, np.empty(size, np.uint32), np.empty(size))
    tables = np.zeros((len(spans), 2 << room.bit_length()), np.uint32)
    given = (rows, distinct, follower, row_of_pair, room, entry_room)
    match: Callable[..., bool] = _match
    calls = [partial(match, *span, part, tables[part], *given) for part, span in enumerate(spans)]
    if not all(together(calls)):
        return None
    return SharedRows(distinct, split(pointers(end - begin)), row_of_pair)


@kernel
def _match(
    first: int,
    stop: int,
    part: int,
    table: Indices,
    rows: Rows,
    distinct: Chain,
    follower: Indices,
    row_of_pair: Indices,
    room: int,
    entry_room: int,
) -> bool:
    """Copy the distinct rows of a range of pairs into this part's room, if they fit."""
    _, first_entry, successor, probability, _, _ = rows
    fresh, place = part * room, part * entry_room
    last = fresh
    trial = first + max(_TRIAL_STATES * len(row_of_pair) // len(rows.first_pair), _TRIAL_PAIRS)
    for pair in range(unsigned(first), unsigned(stop)):
        begin, end = unsigned(first_entry[pair]), unsigned(first_entry[pair + unsigned(1)])
        if pair == trial and fresh - part * room > 0.99 * (trial - first):
            return False
        for entry in range(begin + unsigned(512), end + unsigned(512), 8):
            prefetch(probability, entry)
            prefetch(successor, entry)
        # Neighbouring states tend to list their rows in the same order, so guess before hashing.
        number, probe, key = int(follower[unsigned(last)]), 0, 0
        while not (part * room <= number < fresh and _equal(rows, begin, end, distinct, number)):
            if probe == 0:
                middle = unsigned((begin + end) >> 1)
                key = successor[begin] * 40_503 + successor[middle] * 69_069
                key += int((probability[begin] + 0.618 * probability[middle]) * 1e12)
            slot = ((key ^ (key >> 17)) + probe) & (len(table) - 1)
            number, probe = int(table[slot]) - 1, probe + 1
            if number < 0 or probe > _MAX_PROBES:
                if fresh == (part + 1) * room or place + int(end - begin) > (part + 1) * entry_room:
                    return False
                number, table[slot], distinct.begin[fresh] = fresh, fresh + 1, place
                for entry in range(begin, end):
                    distinct.successor[place] = successor[entry]
                    distinct.probability[place] = probability[entry]
                    place += 1
                distinct.end[fresh] = place
                fresh += 1
                break
        if probe:
            follower[last] = number
        row_of_pair[pair] = last = number
    return True


@helper
def _equal(rows: Rows, begin: int, end: int, distinct: Chain, number: int) -> bool:
    other = unsigned(distinct.begin[unsigned(number)])
    differs = unsigned(distinct.end[unsigned(number)]) - other != end - begin
    for offset in range(unsigned(0) if differs else unsigned(end - begin)):
        differs |= rows.successor[begin + offset] != distinct.successor[other + offset]
        differs |= rows.probability[begin + offset] != distinct.probability[other + offset]
    return not differs
