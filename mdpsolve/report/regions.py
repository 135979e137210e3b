"""A rule spec's policy as a person would put it: ranges of one variable, or a table of two."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.model import Model
from mdpsolve.model.solution import Solution
from mdpsolve.numerics.arrays import Integers, sorted_distinct
from mdpsolve.report.blocks import Blocks, Cases, CrossTable, Heading, Page
from mdpsolve.report.numbers import value_text
from mdpsolve.support.names import by_family, family_heading

TERMINAL, ABSENT, DEAD_END = -1, -2, -3
NO_ACTION = {TERMINAL: "end", DEAD_END: "none allowed"}
# A shorter run in step with the variable may be a coincidence.
_SHORTEST_SLOPE = 4
# The actions of every step and state are held at once: 40 MB at most.
_MAX_STEP_CELLS = 5_000_000


def _decisions_text(model: Model, action: int) -> str:
    """An action's decisions, without their names."""
    decisions = model.actions.columns.values()
    return ",".join(value_text(each[action]) for each in decisions) or model.actions[action]


class VariableAxis(NamedTuple):
    """A variable's values in their order, and the position among them of each state."""

    name: str
    values: NDArray[Any]
    position: Integers
    # Whether its values follow one another, even if they are not numbers.
    ordered: bool = False

    @classmethod
    def of(cls, name: str, column: NDArray[Any]) -> Self:
        if column.dtype.kind in "iuf":
            values = sorted_distinct(column)
            wide = values.astype(np.int64) if values.dtype.kind == "i" else values
            return cls(name, wide, values.searchsorted(column))
        values, first, position = np.unique(column, return_index=True, return_inverse=True)
        order = np.argsort(first)
        return cls(name, values[order], np.argsort(order)[position])

    def around(self, states: Integers) -> Self:
        """The stretch that these states span, gaps included, and their positions in it."""
        position = self.position[states]
        first, last = position.min(), position.max()
        return self._replace(values=self.values[first : last + 1], position=position - first)

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind in "iuf"

    def span(self, first: int, last: int, dash: str = " to ") -> str:
        if first == last or not (self.numeric or self.ordered):
            return ", ".join(map(value_text, self.values[first : last + 1]))
        return f"{value_text(self.values[first])}{dash}{value_text(self.values[last])}"


class Slice(NamedTuple):
    """States that differ in one or two variables. `fixed` is the condition that cut them out."""

    states: Integers
    axes: list[VariableAxis]
    fixed: str

    @classmethod
    def of(cls, model: Model, states: Integers) -> Self | None:
        """Hold all but the two widest variables at the start's values, or at a middle state's."""
        if model.layout or len(states) < 2:
            return None

        # One column at a time, as all of them can take more memory than the solve did.
        def whole(name: str) -> NDArray[Any]:
            column = model.states.column(name)
            is_short = column.dtype.kind == "i" and -(2**15) <= column.min() <= column.max() < 2**15
            return column.astype(np.int16) if is_short else column

        conditions = []
        widths = {
            name: len(sorted_distinct(whole(name)[states])) for name in model.states.variables
        }
        free = [name for name, width in widths.items() if width > 1]
        if len(free) > 2:
            live = states[~model.terminal[states]]
            anchor = live[len(live) // 2] if len(live) else states[0]
            if model.start is not None and model.start[states].any():
                anchor = states[model.start[states].argmax()]
            for name in sorted(free, key=lambda name: -widths[name])[2:]:
                column = whole(name)
                conditions.append(f"{name} == {value_text(column[anchor])}")
                states = states[column[states] == column[anchor]]
                free.remove(name)
        axes = [VariableAxis.of(name, whole(name)).around(states) for name in free]
        return cls(states, axes, " and ".join(conditions)) if axes else None

    def spread(self, numbers: NDArray[Any], absent: float) -> NDArray[Any]:
        """Numbers by state, laid out over the axes."""
        laid_out = np.full([len(axis.values) for axis in self.axes], absent, numbers.dtype)
        laid_out[tuple(axis.position for axis in self.axes)] = numbers[self.states]
        return laid_out


def policy_over(
    part: Slice, solution: Solution, step: int | None
) -> tuple[list[VariableAxis], Integers]:
    """The actions over a slice's axes. With one variable, a horizon's steps are another axis."""
    model, horizon = solution.model, solution.model.horizon or 1
    by_step = len(part.axes) == 1 and horizon * len(model.states) <= _MAX_STEP_CELLS
    if by_step and step is None and solution.chosen.staged:
        name, values = "step", np.arange(1, horizon + 1)
        if model.time:
            name, values = model.time.name, np.array(model.time.values)
            if values.dtype.kind in "iuf" and (np.diff(values) < 0).any():
                values = np.array(list(map(model.time.label, range(horizon))))
        steps = VariableAxis(name, values, np.arange(horizon), ordered=True)
        stages = [part.spread(shown_actions(solution, at), ABSENT) for at in range(horizon)]
        return [steps, *part.axes], np.stack(stages)
    return part.axes, part.spread(shown_actions(solution, step or 0), ABSENT)


def shown_actions(solution: Solution, step: int) -> Integers:
    """Each state's action at a step, or TERMINAL, or DEAD_END."""
    actions = solution.actions_at(step)
    return np.where(solution.model.dead_ends(step, actions), np.int32(DEAD_END), actions)


def policy_blocks(part: Slice, solution: Solution, step: int | None, page: Page) -> Blocks:
    model, (axes, actions) = solution.model, policy_over(part, solution, step)
    heading = "Policy"
    if len(axes) > 1 and (decisions := by_family(model.actions.columns).values()):
        heading += f": {', '.join(map(family_heading, decisions))}"
    if part.fixed:
        heading += f", where {part.fixed} (--where picks another slice)"
    yield Heading(heading)
    if len(axes) == 2:
        yield _matrix(model, axes, actions, page)
    else:
        cases = _ranges(model, axes[0], actions)
        yield Cases(cases, page.shown(len(cases)))
        yield from page.rest(len(cases), "range")


def _ranges(model: Model, axis: VariableAxis, actions: Integers) -> list[tuple[str, str]]:
    """A case for each run of one action, or of a decision that moves in step with the variable."""
    slopes = _slopes(model, axis, actions)
    run_ends = _run_ends(actions)
    cases, first = [], 0
    while first < len(actions):
        last, action = int(run_ends[first]), int(actions[first])
        text = NO_ACTION.get(action, "") if action < 0 else _spoken(model, action)
        for ends, offsets, sign in slopes:
            if action >= 0 and ends[first] >= max(first + _SHORTEST_SLOPE - 1, last + 1):
                last = int(ends[first])
                # Its last state may as well begin a run of one action.
                last -= bool(run_ends[last] > last + 1)
                (decision,) = model.actions.columns
                text = f"{decision} {_line(axis.name, sign, offsets[first])}"
        if action != ABSENT:
            cases.append((f"{axis.name} {axis.span(first, last)}", text))
        first = last + 1
    return cases


def _spoken(model: Model, action: int) -> str:
    columns = model.actions.columns
    parts = [
        f"{family_heading(members)} {','.join(value_text(columns[m][action]) for m in members)}"
        for members in by_family(columns).values()
    ]
    return ", ".join(parts) or model.actions[action]


def _slopes(model: Model, axis: VariableAxis, actions: Integers) -> list[tuple[Integers, Any, int]]:
    """For decision = offset + variable and offset - variable: where each run ends, and offsets."""
    decisions = list(model.actions.columns.values())
    if len(decisions) != 1 or not axis.numeric or decisions[0].dtype.kind not in "iuf":
        return []
    chosen = np.where(actions < 0, np.nan, decisions[0][actions])
    if (chosen.round(6) != chosen)[actions >= 0].any():
        return []  # on such a grid, an offset says less than the values do
    offsets = {sign: chosen - sign * axis.values.astype(float) for sign in (1, -1)}
    return [(_run_ends(each), each, sign) for sign, each in offsets.items()]


def _line(variable: str, sign: int, offset: float) -> str:
    if sign < 0:
        return f"{offset + 0.0:.12g} - {variable}"
    return f"{variable} {'+' if offset > 0 else '-'} {abs(offset):.12g}" if offset else variable


def _run_ends(items: NDArray[Any]) -> Integers:
    """For each item, the position of the last in its run of equal ones."""
    lasts = np.append(np.flatnonzero(items[1:] != items[:-1]), len(items) - 1)
    return np.repeat(lasts, np.diff(lasts, prepend=-1))


def _matrix(model: Model, axes: list[VariableAxis], actions: Integers, page: Page) -> CrossTable:
    """A table of actions over two axes, in which equal neighbouring rows and columns are merged."""
    down, across = axes
    rows, columns = _bands(down, actions), _bands(across, actions.T)
    texts = {TERMINAL: page.glyphs("·"), ABSENT: "", DEAD_END: "none"}
    return CrossTable(
        down.name,
        list(rows.values()),
        across.name,
        list(columns.values()),
        actions[np.ix_(list(rows), list(columns))],
        lambda action: texts[action] if action < 0 else _decisions_text(model, action),
    )


def _bands(axis: VariableAxis, actions: Integers) -> dict[int, str]:
    """Where each band of equal rows begins, and its label. Bands must save many rows."""
    firsts = [0, *(np.flatnonzero((actions[1:] != actions[:-1]).any(axis=1)) + 1).tolist()]
    if not (axis.numeric or axis.ordered) or len(actions) <= 12 or len(firsts) > 0.7 * len(actions):
        firsts = list(range(len(actions)))
    stops = [*firsts[1:], len(actions)]
    return {at: axis.span(at, stop - 1, "..") for at, stop in zip(firsts, stops, strict=True)}
