"""The rows of one pair in each state, kept close together while the choice lasts."""

from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Indices
from mdpsolve.numerics.jit import kernel, prefetch, unsigned
from mdpsolve.numerics.rows import Chain, Rows

# 100 MB. Larger chains are out of the cache anyway, so a copy would gain little.
_MAX_COPIED_ENTRIES = 1 << 23
# As in `backup`.
_STATES_AHEAD, _MAX_PREFETCHED = 8, 32


class Held(NamedTuple):
    """Each state's held pair, by its number in the state, and its row."""

    choice: Indices
    chain: Chain
    # Whether the chain holds copies of the rows, or points into the model's own.
    copies: bool


def make_slots(rows: Rows) -> tuple[Indices, int]:
    """Pointers that leave each state room for its widest row, and the widest of all."""
    slots = np.empty(rows.state_count + 1, np.uint32)
    return slots, _make_slots(rows.first_pair, rows.first_entry, slots)


def room_to_hold(rows: Rows, slots: Indices) -> Held:
    """With nothing held yet. Rows that would take too much memory are not copied, only found."""
    size, count = int(slots[-1]), rows.state_count
    ends = np.zeros(count, np.uint32)
    if copies := size <= min(_MAX_COPIED_ENTRIES, rows.entry_count - 1):
        chain = Chain(slots[:-1], ends, np.empty(size, np.uint32), np.empty(size))
    else:
        chain = Chain(np.zeros(count, np.uint32), ends, rows.successor, rows.probability)
    return Held(np.full(count, 2**32 - 1, np.uint32), chain, copies)


@kernel
def hold_rows(first: int, stop: int, rows: Rows, choice: Indices, held: Held) -> None:
    """Bring `held` up to date, in a range of states."""
    first_pair, first_entry, successor, probability, _, _ = rows
    held_choice, (begin, end, held_successor, held_probability), copying = held
    for state in range(unsigned(first), unsigned(stop)):
        ahead = unsigned(state + _STATES_AHEAD)
        if copying and ahead < unsigned(stop) and choice[ahead] != held_choice[ahead]:
            soon = first_entry[first_pair[ahead] + choice[ahead]]
            width = begin[ahead] - begin[ahead - 1]
            for entry in range(soon, soon + min(width, _MAX_PREFETCHED) + 7, 8):
                prefetch(probability, entry)
                prefetch(successor, entry)
        if choice[state] != held_choice[state]:
            held_choice[state], pair = choice[state], first_pair[state] + choice[state]
            row = row_end = first_entry[pair]
            if pair < first_pair[unsigned(state + 1)]:
                row_end = first_entry[unsigned(pair + 1)]
            if copying:
                place = unsigned(begin[state])
                for entry in range(row, row_end):
                    held_successor[place] = successor[entry]
                    held_probability[place] = probability[entry]
                    place += unsigned(1)
                end[state] = place
            else:
                begin[state], end[state] = row, row_end


@kernel
def _make_slots(first_pair: Indices, first_entry: Indices, slots: Indices) -> int:
    widest = total = pair = unsigned(0)
    one, slots[0] = unsigned(1), 0
    for state in range(unsigned(len(slots) - 1)):
        own, end = unsigned(0), unsigned(first_pair[state + one])
        while pair < end:
            own = max(own, unsigned(first_entry[pair + one] - first_entry[pair]))
            pair += one
        total += own
        slots[state + one], widest = total, max(widest, own)
    return widest
