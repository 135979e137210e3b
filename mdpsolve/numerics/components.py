"""Strongly connected components (Tarjan, 1972), and orders that keep neighbours together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Indices, Mask
from mdpsolve.numerics.jit import kernel, unsigned
from mdpsolve.numerics.rows import Chain, Rows

_DONE = 2**32 - 1
# Enough entries for a steady median. A prime, to avoid models' periods.
_SAMPLE = 1009
# Reordering copies the rows, which pays only if they are thin.
_MAX_ENTRIES_REORDERED = 1 << 25


class Components(NamedTuple):
    """Component c holds states[first[c]:first[c+1]] and leads only to lower c."""

    of_state: Indices
    first: Indices
    states: Indices


def all_moves(rows: Rows) -> Chain:
    """The graph of every move that any action can make."""
    pointer = rows.first_entry[rows.first_pair]
    return Chain(pointer[:-1], pointer[1:], rows.successor, rows.probability)


def strong_components(graph: Chain, downstream_first: bool = False) -> Components:
    """Each component's states rise, or else come after their successors as far as cycles allow."""
    size = len(graph.begin)
    of_state, states = np.empty(size, np.uint32), np.empty(size, np.uint32)
    first, rank = np.empty(size + 1, np.uint32), np.zeros(size, np.uint32)
    path, order = np.empty(3 * size, np.uint32), np.empty(size, np.uint32)
    count = _tarjan(graph, rank, path, states, order, of_state, first)
    order = order if downstream_first else np.arange(size, dtype=np.uint32)
    _group(order, of_state, first[:count].copy(), states)
    return Components(of_state, first[: count + 1], states)


@kernel
def _tarjan(
    graph: Chain,
    rank: Indices,
    path: Indices,
    stack: Indices,
    order: Indices,
    of_state: Indices,
    first: Indices,
) -> int:
    """Tarjan's search, with `path` for recursion. `order` lists the states as it leaves them."""
    begin, end, successor, _ = graph
    count, height, finished, left = 0, 0, 0, 0
    for root in range(len(begin)):
        if rank[root]:
            continue
        state, entry, depth = unsigned(root), unsigned(begin[root]), 0
        stack[0], height = root, 1
        rank[state] = low = 1
        while True:
            if entry < end[state]:
                target = successor[entry]
                entry += unsigned(1)
                if rank[target]:
                    low = min(low, rank[target])
                    continue
                path[depth], path[depth + 1], path[depth + 2] = state, entry, low
                depth += 3
                state, entry = unsigned(target), unsigned(begin[target])
                stack[height] = target
                height += 1
                rank[state] = low = height
                continue
            order[left] = state
            left += 1
            if low == rank[state]:
                for place in range(low - 1, height):
                    rank[stack[place]], of_state[stack[place]] = _DONE, count
                first[count] = finished
                finished += height - low + 1
                count, height = count + 1, low - 1
            if depth == 0:
                break
            depth -= 3
            state, entry = unsigned(path[depth]), unsigned(path[depth + 1])
            low = min(low, path[depth + 2])
    first[count] = finished
    return count


@kernel
def _group(order: Indices, of_state: Indices, place: Indices, states: Indices) -> None:
    for index in range(len(order)):
        state = order[index]
        states[place[of_state[state]]] = state
        place[of_state[state]] += 1


def closer_order(rows: Rows) -> Indices | None:
    """A breadth-first order of the states, if it brings neighbours much closer than they are."""
    size = rows.state_count
    if rows.entry_count > min(_MAX_ENTRIES_REORDERED, 64 * size):
        return None
    graph = all_moves(rows)
    entries = np.linspace(0, rows.entry_count - 1, _SAMPLE).astype(np.uint32)
    sources, targets = np.searchsorted(graph.end, entries, "right"), rows.successor[entries]

    def usual_jump(position: NDArray[np.int64]) -> float:
        jumps = np.abs(position[sources] - position[targets])
        return float(np.median(jumps[jumps > 0])) if jumps.any() else 0.0

    position = np.arange(size)
    if (before := usual_jump(position)) < size / 16:
        return None
    order = np.empty(size, np.uint32)
    _visit(graph, int(sources[_SAMPLE // 2]), np.zeros(size, np.bool_), order)
    position[order] = np.arange(size)
    return order if usual_jump(position) < before / 4 else None


@kernel
def _visit(graph: Chain, root: int, seen: Mask, order: Indices) -> None:
    """All states by their distance from `root`; then those that it cannot reach, likewise."""
    begin, end, successor, _ = graph
    order[0], seen[root] = root, True
    count, unseen = 1, 0
    for place in range(len(order)):
        if place == count:
            while seen[unseen]:
                unseen += 1
            order[count], seen[unseen] = unseen, True
            count += 1
        for entry in range(begin[order[place]], end[order[place]]):
            if not seen[successor[entry]]:
                order[count], seen[successor[entry]] = successor[entry], True
                count += 1
