"""Choosing the order of the stages, as in variable elimination: a beam search by estimated cost.

A move makes the next decision, all the decisions, one draw or nothing, and touches some axes. It
settles whatever follows from those, and leaves new axes for the quantities that are still needed.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from mdpsolve.numerics.staged.table import cell_cost
from mdpsolve.spec.rules.graph import Ref
from mdpsolve.spec.rules.staging.computing import Computation, Unsuitable, can_write_out
from mdpsolve.spec.rules.staging.cuts import Cut, Outlook, Quantities, Support, cells_of
from mdpsolve.spec.rules.staging.operations import Split
from mdpsolve.spec.rules.staging.step import StepFormulas
from mdpsolve.spec.rules.staging.tabulation import Lister, Tabulation

_BEAM = 3
# A pass for a term that ties many axes costs as much as a draw with this many values.
_TYING = 20
# For one draw or decision, the most sets of axes to try: the smallest, and then the largest.
_SMALLEST, _LARGEST = 6, 2
# Nanoseconds: to call a stage, write a cell, and fill one of the last cut.
_CALL, _CELL, _LANDING = 10_000, 0.4, 3.0
# The most nanoseconds spent on listing only to be sure of sizes: in all, and for a cell of a cut.
_MAX_TO_VERIFY, _TO_VERIFY_A_CELL = 2e8, 0.1
# Tables beyond this size cost in proportion to it, since memory counts too.
_MODEST_BYTES = 5e8
# A stage with fewer outcomes than this is always a table.
MIN_COMPUTED = 20_000
# The share of a computed stage's work that is left once its ceilings are known.
_PRUNED = 0.3
# Even a sample of a table would be slow with more options than this in a row.
_MAX_TABLED_OPTIONS = 1 << 18
# No computed stage takes fewer nanoseconds for an outcome.
_LEAST_LANE = 0.8


class Move(NamedTuple):
    outlook: Outlook
    after: Cut
    # The axes that it touches, the context included.
    rows: tuple[Quantities, ...]
    way: Lister | Computation
    sample: Tabulation | None
    # Nanoseconds for a backup, and to set it up.
    cost: float
    set_up: float = 0.0
    # The most bytes that it takes to set up.
    memory: float = 0.0


class StagePlan(NamedTuple):
    cut: Cut
    moves: tuple[Move, ...] = ()
    cost: float = 0.0


class Planner:
    """The chain will run about `runs` times in all. A context that `recurs` is a variable."""

    def __init__(
        self, step: StepFormulas, context: Quantities | None, recurs: bool, runs: float
    ) -> None:
        self._step, self._context, self._recurs, self._runs = step, context, recurs, runs
        self._outlooks: dict[Cut, Outlook] = {}
        self._listers: dict[tuple[object, ...], Lister] = {}
        self._widths: dict[Ref, float] = {}

    def outlook(self, cut: Cut) -> Outlook:
        if cut not in self._outlooks:
            positions = list(self._step.positions.values())
            self._outlooks[cut] = Outlook(self._step.graph, cut, positions, self._context)
        return self._outlooks[cut]

    def best(self, cut: Cut, is_first: bool) -> StagePlan:
        """The cheapest way on from a cut, with its samples replaced while that costs little."""
        budget = _MAX_TO_VERIFY
        while True:
            plan = self._search(cut, is_first)
            ways = (move.way for move in plan.moves[:-1] if isinstance(move.way, Lister))
            doubtful = next((way for way in ways if not way.known.is_exact), None)
            if doubtful is None or (budget := budget - doubtful.known.nanoseconds) < 0:
                return plan
            doubtful.list_whole()

    def _search(self, cut: Cut, is_first: bool) -> StagePlan:
        levels = {self._level(cut): [StagePlan(cut)]}
        finished = []
        while levels:
            beam = sorted(levels.pop(level := max(levels)), key=self._promise)[:_BEAM]
            # A move that makes no draw or decision stays on its level, and gets a place there.
            for plan in self._with_merges(beam):
                if self._is_finished(plan.cut):
                    finished.append(plan._replace(cost=plan.cost + _LANDING * plan.cut.cells))
                for move in self._moves(self.outlook(plan.cut), is_first and not plan.moves):
                    reached = levels.setdefault(self._level(move.after), [])
                    _offer(reached, self._extended(plan, move))
            levels.pop(level, None)
        if not finished:
            raise self._step.too_large("a decision has too many values for its formulas")
        return min(finished, key=lambda plan: plan.cost)

    def _with_merges(self, beam: list[StagePlan]) -> Iterator[StagePlan]:
        for plan in beam:
            yield plan
            while merges := [self._extended(plan, m) for m in self._merges(self.outlook(plan.cut))]:
                merged = min(merges, key=self._promise)
                outlook = self.outlook(plan.cut)
                needed = not (outlook.pending or self._is_finished(plan.cut))
                if not needed and self._promise(merged) > self._promise(plan):
                    break
                yield (plan := merged)

    def _cost(self, move: Move) -> float:
        return (move.cost + move.set_up / self._runs) * max(1, move.memory / _MODEST_BYTES)

    def _extended(self, plan: StagePlan, move: Move) -> StagePlan:
        return StagePlan(move.after, (*plan.moves, move), plan.cost + self._cost(move))

    def _level(self, cut: Cut) -> int:
        return len(self.outlook(cut).pending)

    def _promise(self, plan: StagePlan) -> float:
        """Its cost, if each stage to come were to leave the cut's size as it is."""
        cut, outlook = plan.cut, self.outlook(plan.cut)
        widths = [self._widths.get(draw, 8) for draw in outlook.draws]
        # A term that ties many axes together takes a pass of its own, or spoils another.
        supports = (outlook.support[term] for term in cut.terms)
        spans = [
            [a for a in each if isinstance(a, Quantities)]
            for each in supports
            if each.isdisjoint(outlook.pending)
        ]
        widths += [_TYING] * any(cells_of(axes) >= MIN_COMPUTED for axes in spans)
        widths += [2 * options.size for options in cut.undecided]
        return plan.cost + cut.cells * (_LANDING + sum(_CELL + 0.15 * each for each in widths))

    def _is_finished(self, cut: Cut) -> bool:
        return not (cut.terms or self.outlook(cut).pending or self._timed(self.outlook(cut)))

    def _timed(self, outlook: Outlook) -> list[Ref]:
        """The next positions that still depend on time."""
        timed = (ref for ref in outlook.positions if self._context in outlook.support[ref])
        return [] if self._recurs else list(timed)

    def _merges(self, outlook: Outlook) -> Iterator[Move]:
        """Moves that only work out formulas, and so shrink the cut or settle some of them."""
        cut, support, timed = outlook.cut, outlook.support, self._timed(outlook)
        sets = {support[ref] for ref in outlook.steps if len(support[ref]) > 1}
        sets |= {support[ref] for ref in (*cut.terms, *timed)}
        sets = {each for each in sets if each.isdisjoint(outlook.pending)}
        for known in self._some_of(outlook, sets | {frozenset().union(*sets)} if sets else sets):
            for move in self._ways(outlook, known, not cut.undecided):
                settles = len(move.after.terms) < len(cut.terms)
                settles |= len(self._timed(self.outlook(move.after))) < len(timed)
                if settles or move.after.cells < 0.8 * cut.cells:
                    yield move

    def _moves(self, outlook: Outlook, is_first: bool) -> Iterator[Move]:
        cut, support = outlook.cut, outlook.support
        sources: list[Support] = [frozenset(cut.undecided[:n]) for n in {1, len(cut.undecided)}]
        if not cut.undecided:
            ready = (d for d in outlook.draws if support[d] & outlook.pending == {d})
            sources = [frozenset([draw]) for draw in ready]
        for made in sources:
            # Where a decision's options are numbered, their values must follow at once.
            needs = [each.value for each in self._step.decisions if each.options in made]
            needs += [each for each in made if isinstance(each, Ref)]
            base = made | outlook.support_of(ref for ref in needs if ref in support)
            following = (support[ref] for ref in outlook.steps if support[ref] & made)
            sets = {base | each for each in following if each & outlook.pending <= made}
            widest = base.union(*sets)
            sets = {base, widest} | (sets if len(made) == 1 else set())
            for known in self._some_of(outlook, sets):
                last = known == widest and made >= set(cut.undecided)
                yield from self._ways(outlook, self._with_splits(outlook, known), last)
        listed = outlook.draws and all(can_write_out(outlook, draw) for draw in outlook.draws)
        if listed and (is_first or not cut.undecided) and self._is_few(outlook):
            yield from self._computed(outlook, frozenset([*outlook.known, *outlook.pending]), None)

    def _is_few(self, outlook: Outlook) -> bool:
        """Whether the draws may have few joint outcomes. One of many values may guard the rest."""
        widths = [outlook.graph[draw].data.width() for draw in outlook.draws]
        return len(widths) <= 5 or max(widths) > 2

    def _some_of(self, outlook: Outlook, sets: set[Support]) -> list[Support]:
        def key(known: Support) -> tuple[int, list[bool]]:
            axes = [axis for axis in outlook.known if axis in known]
            return cells_of(axes), [axis not in known for axis in outlook.known]

        ordered = sorted(sets, key=key)
        return ordered[:_SMALLEST] + ordered[_SMALLEST:][-_LARGEST:]

    def _with_splits(self, outlook: Outlook, known: Support) -> Support:
        """A draw's stage also splits the real values that it leads to between grid points."""
        for draw in outlook.draws if not outlook.cut.undecided else ():
            if isinstance(outlook.graph[draw].data, Split) and outlook.support[draw] - known == {
                draw
            }:
                known |= {draw}
        return known

    def _ways(self, outlook: Outlook, known: Support, may_compute: bool) -> Iterator[Move]:
        if cells_of(each for each in outlook.cut.undecided if each in known) > _MAX_TABLED_OPTIONS:
            yield from self._computed(outlook, known, None) if may_compute else ()
            return
        yield (tabled := self._tabled(outlook, known))
        sample = tabled.sample
        assert sample
        least = _LEAST_LANE * outlook.cut.cells * sample.outcomes / cells_of(tabled.rows)
        if may_compute and sample.outcomes >= MIN_COMPUTED and self._cost(tabled) > least:
            draws = [draw for draw in outlook.draws if draw in known]
            turning = next((draw for draw in draws if not can_write_out(outlook, draw)), None)
            yield from self._computed(outlook, known, turning)

    def _tabled(self, outlook: Outlook, known: Support) -> Move:
        cut, (terms, live) = outlook.cut, outlook.settled_by(known)
        rows = tuple(axis for axis in outlook.known if axis in known)
        options = {each: self._step.code_strides[each] for each in cut.undecided if each in known}
        if (key := (known, bool(cut.undecided), *terms, None, *live)) not in self._listers:
            awaited, choosing = outlook.awaited_by(live, known), options if cut.undecided else None
            self._listers[key] = Lister(outlook.graph, rows, choosing, terms, awaited)
        # It may have been made for a cut that has these axes in another order.
        rows = tuple((lister := self._listers[key]).rows)
        # Beside a large cut, listing a small table costs nothing, and a wrong guess much.
        cheap = lister.known.nanoseconds <= min(_TO_VERIFY_A_CELL * cut.cells, _MAX_TO_VERIFY / 8)
        if cheap and not lister.known.is_exact and all(axis.is_exact for axis in rows):
            lister.list_whole()
        sample = lister.known
        carried = [axis for axis in cut.axes if axis not in known]
        width = sample.entries / cells_of(rows)
        self._widths |= {
            draw: sample.outcomes / cells_of(rows) for draw in outlook.draws if draw in known
        }
        after = _after(cut, [*carried, *sample.axes], known, terms)
        cost = _CALL + cut.cells * cell_cost(width, cells_of(carried), bool(cut.undecided))
        return Move(outlook, after, rows, lister, sample, cost, sample.nanoseconds, sample.memory)

    def _computed(self, outlook: Outlook, known: Support, turning: Ref | None) -> Iterator[Move]:
        with suppress(Unsuitable):
            cut, way = outlook.cut, Computation(self._step, outlook, known, turning)
            cost = cut.cells * (_CELL + way.lane_cost * way.turn_count)
            if cut.undecided and way.turn_count > 1000 and (self._recurs or not self._context):
                cost *= _PRUNED
            yield Move(
                outlook, _after(cut, way.axes, known, way.terms), (), way, None, _CALL + cost
            )


def _after(cut: Cut, axes: Sequence[Quantities], known: Support, settled: Sequence[Ref]) -> Cut:
    undecided = tuple(each for each in cut.undecided if each not in known)
    return Cut(tuple(axes), undecided, tuple(each for each in cut.terms if each not in settled))


def _offer(plans: list[StagePlan], plan: StagePlan) -> None:
    """Of plans that leave the same quantities on the same axes, only the cheapest is kept."""

    def state(cut: Cut) -> tuple[object, ...]:
        return {frozenset(axis.values) for axis in cut.axes}, cut.undecided, cut.terms

    rival = next((each for each in plans if state(each.cut) == state(plan.cut)), None)
    if rival is None or plan.cost < rival.cost:
        plans[:] = [*(each for each in plans if each is not rival), plan]
