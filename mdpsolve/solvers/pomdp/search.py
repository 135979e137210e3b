"""Heuristic search over beliefs, for discounted reward.

Each round settles both bounds on the points so far, and then makes points of the edges that are
most to blame for the gap at the start. The work is done on all beliefs at once, as matrix products.

    V(b) = max over a of [ b . r(a) + discount * sum over o of P(o | b, a) V(b after a and o) ]

The idea is that of HSVI (Smith and Simmons, 2004) and SARSOP (Kurniawati, Hsu and Lee, 2008).
"""

import numpy as np

from mdpsolve.numerics.arrays import Floats
from mdpsolve.solvers.pomdp.blame import FAINT, traced_links, traced_splits, worst
from mdpsolve.solvers.pomdp.budget import Budget
from mdpsolve.solvers.pomdp.controller import NO_NODE, Controller
from mdpsolve.solvers.pomdp.graph import NO_POINT, BeliefGraph
from mdpsolve.solvers.pomdp.informed import blind_values, informed_bounds
from mdpsolve.solvers.pomdp.lower import Lower, proven
from mdpsolve.solvers.pomdp.process import HiddenProcess
from mdpsolve.solvers.pomdp.upper import Upper

# About 2 GB.
MAX_CELLS = 100_000_000

# Each trace adds at most this share of the points in a round, or a few.
_GROWTH, _MIN_GROWTH = 0.08, 4
# The trace along links follows the upper bound's actions in one round of this many.
_OPTIMISTIC_TURN = 4
# Every split is renewed in one round of this many, since that is slow.
_THOROUGH_TURN = 5
# Work on this many cells costs less than choosing among them.
_FEW_CELLS = 100_000
# The work that a round's sweeps may take, and what one call to NumPy counts as.
_CELLS_A_ROUND, _CELLS_A_CALL = 2_000_000, 1_000
_MIN_SWEEPS, _MAX_SWEEPS, _MAX_TRACE_SWEEPS = 6, 100, 20
# The bounds are settled to this share of the gap.
_PRECISION = 0.01
# Twice the longest turn above, so that each kind of round has had its try.
_MAX_IDLE_ROUNDS = 10


def search(process: HiddenProcess, budget: Budget) -> tuple[Controller, float]:
    """The best controller found, and an upper bound at the start."""
    state = _BeliefSearch(process, budget)
    idle_rounds, last_gap, last_size = 0, np.inf, 0
    with budget.interruptible():
        while True:
            before = state.estimate
            state.settle()
            size, gap = int(state.graph.expanded.sum()), state.upper_bound - state.estimate
            # A proof takes many sweeps, so it waits for a plan that the next will hardly beat.
            unproven, rise = state.estimate - state.lower_bound, state.estimate - before
            worth_proving = unproven > max(_PRECISION * gap, rise / _PRECISION)
            if worth_proving or budget.is_close(state.estimate, state.upper_bound):
                state.prove()
            budget.count((state.upper_bound - state.lower_bound) / 2)
            if budget.note or budget.is_close(state.lower_bound, state.upper_bound):
                break
            idle = size == last_size and gap > last_gap - 4 * process.allowance
            idle_rounds, last_gap, last_size = (idle_rounds + 1) * idle, gap, size
            if idle_rounds > _MAX_IDLE_ROUNDS:
                budget.stop("the search can make no more progress: rounding holds the bounds apart")
            elif state.graph.cells > MAX_CELLS:
                budget.stop("the search has reached its limit of memory")
            if budget.note:
                break
            state.extend()
        if not budget.note and state.graph.cells <= _FEW_CELLS:
            # The gap is already close enough, but narrowing it costs next to nothing.
            state.upper.settle(_MAX_SWEEPS, state.precision)
    state.prove()
    return state.controller, state.upper_bound


class _BeliefSearch:
    def __init__(self, process: HiddenProcess, budget: Budget) -> None:
        self.process, self.budget, self.graph = process, budget, BeliefGraph(process)
        graph, precision = self.graph, 1e-7 * process.magnitude
        ceiling = np.full_like(process.reward.T, process.magnitude * (1 + 1e-9))
        self.upper = Upper(graph, informed_bounds(process, ceiling, precision, budget.is_half_over))
        blind = blind_values(process, precision, budget.is_half_over)
        self.lower = Lower(graph, blind)
        # Until a plan is proven, repeat the action that is the best at the start.
        best = [int((blind @ process.start).argmax())]
        successor = np.where(process.seen[best].any(axis=1), 0, NO_NODE)
        self.controller = Controller(process.offered[best], successor, blind[best])
        few = process.seen.size * process.state_count <= _FEW_CELLS
        graph.expand(np.arange(process.state_count if few else 0))
        self.upper.grow()
        self.estimate, self._unproven = self.lower_bound, False
        self._weight: Floats = np.zeros((0, process.action_count))

    @property
    def upper_bound(self) -> float:
        return float(self.upper.q[self.graph.root].max()) + self.process.allowance

    @property
    def lower_bound(self) -> float:
        return self.process.at_start(self.controller.vectors[0])

    @property
    def precision(self) -> float:
        return _PRECISION * max(self.upper_bound - self.estimate, 0.0)

    @property
    def _sweeps(self) -> int:
        calls = len(self.graph.pools) * self.process.action_count
        affordable = _CELLS_A_ROUND // (self.graph.cells + _CELLS_A_CALL * calls)
        return min(max(affordable, _MIN_SWEEPS), _MAX_SWEEPS)

    def settle(self) -> None:
        """Sweep both bounds, until they hardly change or have had their turn."""
        self.upper.settle(self._sweeps, self.precision)
        self._plan = self.lower.improve(self._sweeps, self.precision)
        self.estimate, self._unproven = float(self.lower.q[self.graph.root].max()), True

    def prove(self) -> None:
        """Evaluate the latest plan, and keep it if it is the best so far."""
        if self._unproven:
            found = proven(self.graph, self._plan, self.precision / 10, self.budget.is_overdue)
            if self.process.at_start(found.vectors[0]) > self.lower_bound:
                self.controller = found
            self._unproven = False

    def extend(self) -> None:
        """Split the edges that matter afresh, and add the points that promise the most."""
        graph, upper, lower, rounds = self.graph, self.upper, self.lower, self.budget.run.iterations
        sweeps = min(self._sweeps, _MAX_TRACE_SWEEPS)
        self._weight = weight = traced_splits(upper, self._weight, sweeps)
        visits = traced_links(graph, lower.q if rounds % _OPTIMISTIC_TURN else upper.q, rounds + 1)
        known = np.where(graph.expanded[:, None], lower.q, lower.by_corner()[:, None])
        # The bound soon turns to actions whose splits are stale, so all are renewed now and then.
        due = not rounds % _THOROUGH_TURN and self.budget.has_time_for(_THOROUGH_TURN)
        thorough = due or graph.cells <= _FEW_CELLS
        for_splits, for_links = [], []
        for pool, worth in zip(graph.pools, lower.worth, strict=True):
            edges, loose = pool.edges, pool.edges.link == NO_POINT
            reaching = loose * weight.ravel()[edges.pair]
            drawn_on = reaching * edges.belief.sum(axis=1) > FAINT
            upper.split(pool, np.flatnonzero(loose if thorough else drawn_on))
            bounds = upper.mixed(pool, upper.q)
            best = np.arange(len(edges)), bounds.argmax(axis=1)
            for_splits.append(reaching * (upper.mixed(pool, known)[best] - worth))
            for_links.append(loose * visits.ravel()[edges.pair] * (bounds[best] - worth))
        for_corners = (weight * (upper.q - known)).sum(axis=1) * ~graph.expanded
        most = max(_MIN_GROWTH, int(_GROWTH * graph.expanded.sum()))
        marked = worst([*for_splits, for_corners], most)
        marked |= worst([*for_links, 0 * for_corners], most)
        *by_pool, corners = np.split(marked, np.cumsum([len(pool.edges) for pool in graph.pools]))
        for pool, rows in zip(graph.pools, map(np.flatnonzero, by_pool), strict=True):
            if len(rows):
                upper.link(pool, rows, graph.add(pool, pool.edges.belief[rows]))
        known_edges = [len(pool.edges) for pool in graph.pools]
        graph.expand(np.flatnonzero(corners))
        upper.grow()
        for pool, first in zip(graph.pools, known_edges, strict=True):
            upper.split(pool, np.arange(first, len(pool.edges)))
