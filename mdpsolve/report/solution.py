"""Values and a policy."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mdpsolve.model.criteria import Criterion
from mdpsolve.model.pair_values import PairTable
from mdpsolve.model.solution import Solution, Status
from mdpsolve.model.transitions import ActionLists
from mdpsolve.numerics.arrays import Floats, Integers, Mask, pointers, sorted_distinct
from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, MAX_ROWS, Blocks, DataTable, Facts, Heading, Note, Page
from mdpsolve.report.captions import is_average
from mdpsolve.report.numbers import ESTIMATE, Precision, are_uneven
from mdpsolve.report.plots import Canvas
from mdpsolve.report.states import Listing
from mdpsolve.report.text import counted, listed
from mdpsolve.report.writers import Columns, chunks

# Q-values this close, relatively, differ only by the order in which their terms were added.
_SAME_Q = 1e-13


class SolutionReport:
    """A solution in all states, or in some. With a horizon, tables show the policy of `step`.

    That counts from 0. Actions and Q-values are asked for by state, and only for those shown.
    """

    subject, q_heading, others_heading = "", "Q-values", "tied with"
    # Whether the marked actions are the best ones, and not those that some policy takes.
    marks_best = True

    def __init__(
        self,
        solution: Solution,
        states: Integers | None = None,
        *,
        q: bool = False,
        tol: float | None = None,
        step: int | None = None,
    ) -> None:
        self.solution, self.model, self.q, self.step = solution, solution.model, q, step
        self.whole = states is None
        self.states = np.arange(len(self.model.states)) if states is None else states
        self.listing = Listing(self.model, self.states)
        self.precision = Precision.of(solution, tol)
        self.start_precision = Precision.of_start(solution, tol)
        # The bound covers gains, not the bias.
        self.value_precision = ESTIMATE if is_average(self.model) else self.precision
        self.actions = solution.actions_at(step) if step else solution.policy
        differ = solution.gains is not None and solution.gains.min() < solution.gains.max()
        self.gains = solution.gains if differ else None
        self.staged = solution.chosen.staged
        # Whether a tied action may be a worse choice than the chosen one, by idling.
        self.singles_out = self.marks_best and self.model.criterion == Criterion.TOTAL

    @cached_property
    def dead(self) -> Mask:
        return self.model.dead_ends(self.step or 0, self.actions)

    @cached_property
    def can_act(self) -> Mask:
        """At the first step, which is that of the Q-values."""
        first = self.solution.policy
        return (first >= 0) & ~(self.model.dead_ends(0, first) if self.step else self.dead)

    @property
    def shows_ties(self) -> bool:
        """Whether they mean much."""
        known = self.solution.status != Status.NOT_CONVERGED and not self.step
        return self.marks_best and known and self.solution.ties_are_worth_listing

    def marked(self, states: Integers) -> ActionLists:
        """The actions that tables show in these states: the chosen ones, and any ties."""
        if self.shows_ties:
            return self.solution.tied_actions(states)
        actions = self.actions[states]
        return ActionLists(pointers(actions >= 0), actions[actions >= 0])

    def starred(self, states: Integers, table: PairTable) -> Mask:
        """The pairs whose Q-values stand out. A sweep's Q is one step behind the policy."""
        if self.solution.status != Status.TRUNCATED or not self.marks_best:
            return self.marked(states).find(table.lists.pair_state(), table.action) >= 0
        q = self.model.sign * table.q
        return np.isclose(q, table.lists.best_of_state(q), rtol=_SAME_Q, atol=0.0)

    def _q_of(self, states: Integers) -> tuple[ActionLists, Floats]:
        table = self.solution.pair_table(states)
        return table.lists, table.q

    def blocks(self, page: Page) -> Blocks:
        yield from captions.heading(self.model, self.subject, self.draw)
        yield from self._sections(page)
        yield Facts(self.facts())
        yield from captions.closing(self.solution)

    def facts(self) -> dict[str, str]:
        facts, solution = {}, self.solution
        if solution.gain is not None:
            where = "" if self.gains is None else " from the start"
            gain = self.start_precision.text(solution.gain)
            facts["Gain"] = f"{gain} {captions.per(self.model)}{where}"
        elif solution.start_value is not None and not is_average(self.model):
            facts["Start value"] = self.start_precision.text(solution.start_value)
        if len(self.states) > MAX_ROWS:
            shown = solution.values[self.states]
            at = self.states[[shown.argmin(), shown.argmax()]]
            ends = " to ".join(self.value_precision.at(at).texts(solution.values[at]))
            average = is_average(self.model)
            facts["Range of bias" if average else "Range"] = ends + " (estimate)" * average
        if self.staged:
            name = self.model.step_name
            facts["Values"] = f"at {name(0)}" if self.model.time else "at the first step"
            if self.step is not None or self.model.layout or len(self.model.states.variables) > 1:
                facts["Policy"] = f"at {name(self.step or 0)}; --step picks another"
        return facts

    def _sections(self, page: Page) -> Blocks:
        average, tiled, q_grid = is_average(self.model), False, None
        if (layout := self.model.layout) and self.whole:
            from mdpsolve.report.grid import GridDrawing

            values, precision = self.solution.values, self.value_precision
            marked = self.marked(self.states)
            drawing = GridDrawing(
                self.model, layout, values, self.actions, marked, self.singles_out
            )
            tiled = page.fits(grid := drawing.with_values(precision))
            yield grid if tiled else drawing.arrows_alone()
            if tiled and average:
                yield Note.aside("The numbers are the bias, an estimate.")
            elif tiled and drawing.has_brackets():
                yield Note.aside("In brackets: tied moves, which may only idle.")
            yield BREAK
            if tiled and self.q:
                table = self.solution.pair_table(self.states)
                starred = drawing.marking(table.lists.keep(self.starred(self.states, table)))
                q_grid = starred.with_q(table, precision.within(table.error_bounds), precision)
        if not tiled or self.needs_list():
            yield from page.sample(self._state_list(page), len(self.states), "state")
        if self.q and self.can_act[self.states].any():
            source = ", estimated from the bias" * average
            if q_grid and page.fits(q_grid):
                yield Heading("Q-values" + source, level=3)
                yield q_grid
            else:
                yield Heading(self.q_heading + source, level=3)
                yield from self._q_list(page)
            yield BREAK
        if not layout and self.model.states.variables:
            yield from self.regions(page)
            yield BREAK

    def needs_list(self) -> bool:
        """Whether there is more to say of each state than a grid's boxes hold."""
        return self.gains is not None

    def _state_list(self, page: Page) -> DataTable:
        states = self.states[: page.shown(len(self.states))]
        numbers = {}
        if self.gains is not None:
            numbers["gain"] = self.precision.at(states).texts(self.gains[states])
        name = "bias" if is_average(self.model) else "value"
        name += " (estimate)" * (self.value_precision.bound is None)
        numbers[name] = self.value_precision.at(states).texts(self.solution.values[states])
        numbers.update(self.more_numbers(states))
        words = {key: cells for key, cells in self.action_cells(states).items() if any(cells)}
        return DataTable({**self.listing.shown_columns(states), **numbers, **words}, numbers)

    def more_numbers(self, states: Integers) -> dict[str, list[str]]:
        """Further columns for the list of states."""
        return {}

    def action_cells(self, states: Integers) -> dict[str, list[str]]:
        listing = self.listing._replace(brief=True)
        names = listing.action_names(self.actions[states], none="-")
        dead = self.dead[states].tolist()
        cells = {"action": ["none allowed" if d else n for n, d in zip(names, dead, strict=True)]}
        others = listing.other_actions(self.marked(states), self.actions[states])
        cells[self.others_heading] = [listed(each, len(each), 2) if each else "" for each in others]
        if self.staged and self.step is None and not self.model.states.variables:
            cells["later steps"] = [self._later(state) for state in states.tolist()]
        return cells

    def _later(self, state: int) -> str:
        """Where a state's action changes as the steps go by."""
        assert self.solution.chosen.staged
        actions = self.solution.actions_at(slice(None), np.array([state]))[:, 0]
        steps = np.flatnonzero(actions[1:] != actions[:-1]) + 1
        changes = (f"{self.model.actions[actions[at]]} from step {at + 1}" for at in steps)
        return listed(changes, len(steps), 2)

    def _q_list(self, page: Page) -> Blocks:
        """A column for each action where that fits, else a row for each pair."""
        states = self.states[self.can_act[self.states]]
        shown = states[: page.shown(len(states))]
        found, names = self.solution.pair_table(shown), self.model.states.take(shown)
        texts = self.value_precision.within(found.error_bounds).texts(found.q)
        owners, starred = found.lists.pair_state().tolist(), self.starred(shown, found).tolist()
        actions = self.listing.action_names(found.action)
        if len(set(actions)) <= page.max_columns and "state" not in actions:
            used = self.model.actions.take(sorted_distinct(found.action))
            wide = {name: [""] * len(shown) for name in used}
            chosen = {name: [False] * len(shown) for name in used}
            for row, action, text, star in zip(owners, actions, texts, starred, strict=True):
                wide[action][row], chosen[action][row] = text, star
            if page.fits(table := DataTable({"state": names, **wide}, wide, chosen)):
                yield from page.sample(table, len(states), "state")
                return
        count = len(texts) if not self.whole else page.shown(len(texts))
        long = {
            "state": [names[row] for row in owners[:count]],
            "action": actions[:count],
            "Q": texts[:count],
        }
        rest = self.model.transitions.count_pairs(states[len(shown) :], 0)
        yield DataTable(long, ["Q"], {"Q": starred[:count]})
        if rest is None or rest + len(texts) > count:
            more = "many" if rest is None else f"{rest + len(texts) - count:,}"
            yield Note.aside(f"... {more} more: see --state, --all and -o FILE.csv")

    def regions(self, page: Page) -> Blocks:
        """The policy over a rule spec's variables."""
        from mdpsolve.report.regions import Slice, policy_blocks

        if (part := Slice.of(self.model, self.states)) is None:
            return
        yield from policy_blocks(part, self.solution, self.step, page)
        cut = self.shows_ties and page.shown(len(self.states)) < len(self.states)
        if cut and (tied := int(self.solution.may_tie[self.states].sum())):
            yield Note.aside(f"Other actions tie in {counted(tied, 'state')}: see --all.")

    def document(self) -> dict[str, Any]:
        solution, listing = self.solution, self.listing
        fields = captions.answer_fields(solution)
        fields["start_value"] = solution.start_value
        if is_average(self.model):
            fields["gain"] = solution.gain
        if self.gains is not None:
            fields["gains"] = listing.numbers(self.gains)
        fields["values"] = listing.numbers(solution.values)
        if are_uneven(solution.error_bounds):
            fields["error_bounds"] = listing.numbers(solution.error_bounds)
        fields.update(self.policy_fields())
        if self.q:
            fields["q"] = listing.by_action(self._q_of)
        if self.staged:
            steps = range(self.model.horizon or 0)
            if self.model.time:
                fields["times"] = self.model.time.values
            fields["stages"] = (listing.actions(solution.actions_at(step)) for step in steps)
        return fields

    def policy_fields(self) -> dict[str, Any]:
        policy = self.listing.actions(self.solution.policy)
        ties = self.listing.ties(self.solution) if self.solution.ties_are_worth_listing else None
        return {"policy": policy, "ties": ties}

    def sheet(self) -> Iterator[Columns]:
        solution, listing = self.solution, self.listing
        later = [
            f"step {step + 1}" for step in range(1, len(solution.chosen.choices) * self.staged)
        ]
        if later and self.model.time:
            later = [f"step {name}" for name in self.model.time.steps[1:]]
        by_action = self.q + solution.chosen.is_random
        size = listing.chunk_size(len(later) + by_action * len(self.model.actions))
        for states in chunks(self.states, size):
            columns = listing.key_columns(states)
            if solution.gains is not None:
                columns["gain"] = solution.gains[states]
            columns["value"] = solution.values[states]
            columns.update(self.policy_columns(states))
            if later:
                names = listing.action_names(solution.actions_at(slice(1, None), states))
                columns.update(zip(later, names, strict=True))
            if self.q:
                columns.update(listing.action_matrix("q:", states, self._q_of))
            yield columns

    def policy_columns(self, states: Integers) -> dict[str, Any]:
        actions = self.solution.policy[states]
        if not self.solution.ties_are_worth_listing:
            return self.listing.action_columns(actions)
        ties = self.listing.other_actions(self.solution.tied_actions(states), actions)
        return {**self.listing.action_columns(actions), "ties": list(map(", ".join, ties))}

    def draw(self, figure: Canvas) -> None:
        from mdpsolve.report.pictures import draw_solution

        draw_solution(figure, self.solution, self.states, self.step, self._arrows)

    def _arrows(self, states: Integers) -> tuple[ActionLists, Floats]:
        """The actions to draw on a grid, and the opacity of each."""
        marked = self.marked(states)
        marked = marked.keep(marked.by_pair(~self.dead[states]))
        faint = self.singles_out & (marked.action != marked.by_pair(self.actions[states]))
        return marked, np.where(faint, 0.35, 1.0)
