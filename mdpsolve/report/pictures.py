"""Pictures of values and a policy: on a grid, over one or two variables, or state by state."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mdpsolve.model.model import Model
from mdpsolve.model.process import Layout
from mdpsolve.model.solution import Solution
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.report.captions import is_average, title
from mdpsolve.report.numbers import Precision, outsized, usual_range, value_text
from mdpsolve.report.plots import label
from mdpsolve.report.regions import NO_ACTION, Slice, VariableAxis, policy_over, shown_actions
from mdpsolve.report.states import NumbersOf
from mdpsolve.spec.gridmoves import EXIT, STEPS
from mdpsolve.spec.gridnames import jumps_of

# Each move's direction, along a row and down a column.
_MOVES = {name: np.array(step[::-1]) / np.hypot(*step) for name, step in STEPS.items()}
_JUMP_ARROW = {"arrowstyle": "->", "connectionstyle": "arc3,rad=0.3", "linestyle": "--"}
# Beyond these limits, numbers, arrows, names and curves would run into each other.
_MAX_NUMBERED_SIDE, _MAX_ARROWS_A_SIDE = 16, 40
_MAX_NAMED, _FEW_NAMED = 40, 6
_MAX_CURVES = 4
_MAX_PANELS, _MAX_PANELS_A_ROW = 12, 4


class _Panel(NamedTuple):
    """A quantity over one or two axes. If it is no number, `names` are those of its levels."""

    heading: str
    axes: list[VariableAxis]
    levels: Floats
    names: Sequence[str] = ()


def draw_solution(
    figure: Figure, solution: Solution, states: Integers, step: int | None, arrows_of: NumbersOf
) -> None:
    """On a grid, `arrows_of` gives the actions to draw, and the opacity of each."""
    model = solution.model
    values = np.where(np.isfinite(solution.values), solution.values, np.nan)
    name = "bias (estimate)" if is_average(model) else "value"
    part = Slice.of(model, states)
    figure.suptitle(label(title(model) + (f", where {part.fixed}" if part and part.fixed else "")))
    if model.layout:
        _grid(figure, solution, model.layout, values, arrows_of, name)
    elif part is None:
        actions = shown_actions(solution, step or 0)
        _by_state(figure.subplots(), model, states, solution.values, actions, name)
    else:
        axes, actions = policy_over(part, solution, step)
        value = _Panel(name, part.axes, part.spread(values, np.nan))
        decisions = list(_decisions(model, axes, actions))
        if len(decisions) >= _MAX_PANELS:
            decisions.sort(key=_is_flat)
        panels = [value, *decisions][:_MAX_PANELS]
        rows = -(-len(panels) // _MAX_PANELS_A_ROW)
        columns = -(-len(panels) // rows)
        figure.set_size_inches(4.8 * columns, 4.2 * rows)
        for at, panel in enumerate(panels, 1):
            place = figure.add_subplot(rows, columns, at)
            place.set_title(panel.heading)
            few_curves = not panel.names and min(panel.levels.shape) <= _MAX_CURVES
            draw = _curves if len(panel.axes) == 1 or few_curves else _heat_map
            draw(place, panel, panel is value)


def _grid(
    figure: Figure,
    solution: Solution,
    layout: Layout,
    values: Floats,
    arrows_of: NumbersOf,
    name: str,
) -> None:
    model, axes, cells = solution.model, figure.subplots(), layout.state
    height, width = cells.shape
    figure.set_size_inches(8, np.clip(6.6 * height / width + 0.7, 2.5, 7.5))
    low, high = usual_range(values[solution.policy >= 0])
    margin = (high - low) / 4 or 1.0
    shades = colormaps["RdYlGn" if model.sign > 0 else "RdYlGn_r"](np.linspace(0.12, 0.88, 256))
    image = axes.imshow(
        np.where(cells >= 0, values[cells], np.nan),
        cmap=ListedColormap(shades).with_extremes(bad="0.35"),
        vmin=max(low - margin, np.nanmin(values, initial=low)),
        vmax=min(high + margin, np.nanmax(values, initial=high)),
    )
    clipped = bool(((values < low - margin) | (values > high + margin)).any())
    figure.colorbar(image, label=name, shrink=0.8, extend="both" if clipped else "neither")
    axes.set_axis_off()
    numbered = max(height, width) <= _MAX_NUMBERED_SIDE
    stride = -(-max(height, width) // _MAX_ARROWS_A_SIDE)
    texts = Precision.of(solution)._replace(digits=4).texts(solution.values) if numbered else []
    style: Any = {"ha": "center", "va": "center", "size": min(11, 85 / max(height, width))}
    gaps = dict.fromkeys(["shrinkA", "shrinkB"], style["size"])
    arrows, jumps = [], jumps_of(model.states)
    drawn, opacity = arrows_of(np.arange(len(model.states)))
    for row in range(stride // 2, height, stride):
        for column in range(stride // 2, width, stride):
            if (state := cells[row, column]) < 0:
                if numbered and (symbol := str(layout.symbol[row, column])) != "#":
                    axes.text(column, row, label(symbol), color="white", **style)
                continue
            if numbered:
                axes.text(column, row, texts[state], **style)
            pairs, names = drawn.pairs_of(state), model.actions.take(drawn.of(state))
            if pairs and (target := jumps.get(str(layout.symbol[row, column]))) is not None:
                down, across = np.argwhere(cells == target)[0]
                axes.annotate("", (across, down), (column, row), arrowprops=_JUMP_ARROW | gaps)
            elif names == [EXIT]:
                axes.text(column, row + 0.3 * numbered, EXIT if numbered else "*", **style)
            else:
                moves = zip(names, opacity[pairs], strict=True)
                arrows += [(column, row, *_MOVES[name], alpha) for name, alpha in moves]
    if arrows:
        x, y, dx, dy, alpha = np.array(arrows).T
        out, length = (0.26, 0.2) if numbered else (0.0, 0.5 * stride)
        axes.quiver(
            *(x + out * dx, y + out * dy, length * dx, length * dy),
            color=[(0, 0, 0, each) for each in alpha],
            angles="xy",
            scale_units="xy",
            scale=1,
            units="xy",
            width=0.028 if numbered else 0.07 * stride,
            headlength=4,
            headwidth=4,
            headaxislength=4,
        )


def _by_state(
    axes: Axes, model: Model, states: Integers, values: Floats, actions: Integers, name: str
) -> None:
    if len(states) > _MAX_NAMED:
        axes.plot(states, values[states], linewidth=1)
        axes.set(xlabel="state, by position", ylabel=name)
        _squeeze(axes, "y", values[states])
        return
    bars = axes.barh(range(len(states)), np.nan_to_num(values[states], posinf=0, neginf=0))
    words = [
        (f"{values[state]}; " if np.isinf(values[state]) else "")
        + (NO_ACTION.get(actions[state]) or label(model.actions[actions[state]]))
        for state in states
    ]
    axes.bar_label(bars, words, padding=4)
    axes.set_yticks(range(len(states)), list(map(label, model.states.take(states))))
    axes.invert_yaxis()
    _squeeze(axes, "x", values[states])
    axes.margins(x=0.15)
    axes.set_xlabel(f"{name}, and the action chosen")


def _curves(place: Axes, panel: _Panel, is_value: bool) -> None:
    """A curve over the longer axis, for each value of the other."""
    axes, levels = panel.axes, panel.levels.reshape(len(panel.levels), -1)
    if len(axes) == 2 and levels.shape[0] < levels.shape[1]:
        axes, levels = axes[::-1], levels.T
    x = _places(place.xaxis, axes[0])
    style = "default" if is_value or (x % 1).any() else "steps-mid"
    curves = place.plot(x, levels, marker="." if len(x) <= 40 else "", drawstyle=style)
    if len(axes) == 2:
        names = [label(f"{axes[1].name} = {value_text(each)}") for each in axes[1].values]
        place.legend(curves, names)
    _tick(place.yaxis, levels, panel.names)
    if is_value:
        _squeeze(place, "y", levels)


def _heat_map(place: Axes, panel: _Panel, is_value: bool) -> None:
    y, x = _places(place.yaxis, panel.axes[0]), _places(place.xaxis, panel.axes[1])
    style: Any = {"cmap": "viridis" if is_value else "coolwarm"}
    if panel.names:
        shades = colormaps["coolwarm"](np.linspace(0.15, 0.85, len(panel.names)))
        style = {"cmap": ListedColormap(shades), "vmin": -0.5, "vmax": len(shades) - 0.5}
    extend = "neither"
    if is_value and outsized(panel.levels[np.isfinite(panel.levels)]).any():
        style["vmin"], style["vmax"] = usual_range(panel.levels)
        extend = "both"
    mesh = place.pcolormesh(x, y, panel.levels, shading="nearest", rasterized=True, **style)
    _tick(place.figure.colorbar(mesh, extend=extend).ax.yaxis, panel.levels, panel.names)


def _squeeze(place: Axes, side: str, values: Floats) -> None:
    """If some values are huge, give most of the `side` axis to the others."""
    known = values[np.isfinite(values)]
    if not (huge := outsized(known)).any():
        return
    usual, extremes = known[~huge], [known[huge].min(), known[huge].max()]
    reach = np.abs(usual).max()
    decades = np.log10(np.abs(extremes).max()) - np.log10(reach)
    getattr(place, f"set_{side}scale")("symlog", linthresh=reach, linscale=2 * decades)
    ticks = np.array(MaxNLocator(4).tick_values(min(usual.min(), 0), max(usual.max(), 0)))
    ticks = np.unique([*ticks[np.abs(ticks) <= reach], *extremes])
    getattr(place, f"set_{side}ticks")(ticks, [f"{tick:.3g}" for tick in ticks])


def _decisions(model: Model, axes: list[VariableAxis], actions: Integers) -> Iterator[_Panel]:
    for name, column in (model.actions.columns or {"action": np.array(model.actions[:])}).items():
        domain = VariableAxis.of(name, column)
        levels = (column if domain.numeric else domain.position)[np.maximum(actions, 0)]
        yield _Panel(label(name), axes, np.where(actions < 0, np.nan, levels), _names(domain))


def _is_flat(panel: _Panel) -> bool:
    return len(np.unique(panel.levels[~np.isnan(panel.levels)])) < 2


def _names(axis: VariableAxis) -> list[str]:
    return [] if axis.numeric else [label(value_text(each)) for each in axis.values]


def _places(ruler: Any, axis: VariableAxis) -> Floats:
    """Label a plot's axis by a variable, and say where its values lie."""
    ruler.set_label_text(label(axis.name))
    places = axis.values.astype(float) if axis.numeric else np.arange(float(len(axis.values)))
    _tick(ruler, places, _names(axis))
    return places


def _tick(ruler: Any, levels: Floats, names: Sequence[str]) -> None:
    if names:
        stride = 1 if len(names) <= _MAX_NAMED else -(-len(names) // _FEW_NAMED)
        ruler.set_ticks(range(0, len(names), stride), names[::stride])
    elif not np.nansum(levels % 1):
        ruler.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
