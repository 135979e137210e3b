"""The answer to a POMDP, and the belief after a history."""

from collections.abc import Iterator
from itertools import groupby
from math import ceil, floor, log10
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.solution import Status
from mdpsolve.numerics.arrays import Mask
from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, MAX_ROWS, Blocks, DataTable, Facts, Page, Verbatim
from mdpsolve.report.numbers import DIGITS, ESTIMATE, Precision, bound_text
from mdpsolve.report.plots import Canvas, label
from mdpsolve.report.text import counted, listed
from mdpsolve.report.writers import Columns
from mdpsolve.solvers.pomdp.controller import NO_NODE, Controller
from mdpsolve.solvers.pomdp.following import possible_observations
from mdpsolve.solvers.pomdp.solution import BeliefSolution
from mdpsolve.studies.belief import Belief
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import Names

# More would not read as one sentence.
_MAX_CLAUSES = 4


class PolicyReport(NamedTuple):
    """With `as_alpha`, the only block is pomdp-solve's .alpha file."""

    solution: BeliefSolution
    as_alpha: bool = False

    def blocks(self, page: Page) -> Blocks:
        solution, model, controller = self.solution, self.solution.model, self.solution.controller
        if self.as_alpha:
            yield Verbatim(_alpha_lines(solution))
            return
        drawable = np.count_nonzero(~model.rows.terminal()) == 2
        yield from captions.heading(model, draw=self.draw if drawable else None)
        facts = {
            "Start value": value_text(solution),
            "Policy": model.actions[solution.start_action],
        }
        if controller is None or (len(controller.action) > MAX_ROWS and not page.everything):
            facts["Policy"] += (
                f" first, then by {counted(len(solution.vectors), 'alpha vector')}: "
                "-o FILE.json or -o FILE.alpha saves them"
            )
            yield Facts(facts)
        else:
            possible = possible_observations(model, controller)
            yield Facts(facts | {"Policy": _opening(model, controller, possible)})
            yield BREAK
            yield DataTable(_nodes(model, controller, possible, page), ["node"])
        yield from _closing(solution)

    def document(self) -> dict[str, Any]:
        solution, model, controller = self.solution, self.solution.model, self.solution.controller
        names = list(_observations(model))
        vectors = (
            {"action": model.actions[action], "values": vector}
            for action, vector in zip(solution.vector_actions, solution.vectors, strict=True)
        )
        nodes = controller and (
            {
                "action": model.actions[action],
                "next": {names[seen]: node for seen, node in enumerate(row) if node != NO_NODE},
            }
            for action, row in zip(controller.action, controller.successor.tolist(), strict=True)
        )
        return {
            **_answer_fields(solution),
            "start_value": solution.start_value,
            "start_action": model.actions[solution.start_action],
            "states": model.states,
            "start_belief": model.start_or_anywhere(),
            "alpha_vectors": vectors,
            "controller": nodes,
        }

    def sheet(self) -> list[Columns]:
        solution, model = self.solution, self.solution.model
        values = {f"value {name}": solution.vectors[:, at] for at, name in enumerate(model.states)}
        return [{"action": model.actions.take(solution.vector_actions), **values}]

    def draw(self, figure: Canvas) -> None:
        solution, model, axes = self.solution, self.solution.model, figure.subplots()
        first, second = two_states(model)
        chance = np.linspace(0, 1, 1001)
        lines = solution.vectors[:, [first, second]] @ np.array([1 - chance, chance])
        best = (model.sign * lines).argmax(axis=0)
        value, action = lines[best, np.arange(len(chance))], solution.vector_actions[best]
        axes.plot(chance, lines[np.unique(best)].T, color="0.85", linewidth=0.7)
        for each in np.unique(action).tolist():
            curve = np.where(action == each, value, np.nan)
            axes.plot(chance, curve, linewidth=3, label=f" {label(model.actions[each])}")
        start = model.start_or_anywhere()
        if not start[model.rows.terminal()].any():
            axes.plot(start[second], solution.start_value, "o", color="black", label=" start")
        margin = 0.25 * np.ptp(value) or 1.0
        axes.set(xlim=(0, 1), ylim=(value.min() - margin, value.max() + margin))
        axes.set_xlabel(label(f"chance of {model.states[second]}"))
        axes.set(ylabel="value" if model.sign > 0 else "cost", title=label(captions.title(model)))
        axes.legend()


def two_states(model: Model) -> list[int]:
    """The states between which value over belief is drawn."""
    hidden: list[int] = np.flatnonzero(~model.rows.terminal()).tolist()
    if len(hidden) != 2:
        cause = f"value over belief is drawn for two states, and this model has {len(hidden):,}"
        raise InputError(cause, "drop --plot", model.file)
    return hidden


class BeliefReport(NamedTuple):
    belief: Belief

    def blocks(self, page: Page) -> Blocks:
        model, history, chances, likelihood, solution = self.belief
        yield from captions.heading(model, f"after {counted(len(history), 'step')}")
        states = np.flatnonzero(chances)
        states = states[np.argsort(-chances[states], kind="stable")]
        shown = states[: page.shown(len(states))]
        columns = {"state": model.states.take(shown), "belief": ESTIMATE.texts(chances[shown])}
        yield from page.sample(DataTable(columns), len(states), "state")
        facts = {"Best action": self.belief.action or "none: the horizon is reached"}
        facts |= {"Value": value_text(solution)} if solution else {}
        facts |= {"Chance of these observations": ESTIMATE.text(likelihood)} if history else {}
        yield Facts(facts)
        if solution:
            yield from _closing(solution)

    def document(self) -> dict[str, Any]:
        model, history, chances, likelihood, solution = self.belief
        return {
            "history": [{"action": action, "observation": seen} for action, seen in history],
            "likelihood": likelihood,
            "belief": dict(zip(model.states, chances.tolist(), strict=True)),
            "action": self.belief.action,
            **({"value": solution.start_value, **_answer_fields(solution)} if solution else {}),
        }

    def sheet(self) -> list[Columns]:
        chances: Any = self.belief.probabilities
        return [{"state": list(self.belief.model.states), "belief": chances}]


def bounds_texts(lower: float, upper: float) -> list[str]:
    """Bounds rounded outwards, to six digits."""
    decimals = DIGITS - 1 - floor(log10(max(abs(lower), abs(upper), 1e-200)))
    ends = floor(lower * 10.0**decimals), ceil(upper * 10.0**decimals)
    return [f"{end / 10.0**decimals:.{max(decimals, 0) * any(ends)}f}" for end in ends]


def value_text(solution: BeliefSolution) -> str:
    """The digits of the value that its bounds support, and the bounds if they show a gap."""
    between = "between {} and {}".format(*bounds_texts(solution.lower_bound, solution.upper_bound))
    if solution.status != Status.CONVERGED:
        return between
    value = Precision(solution.error_bound).text(solution.start_value)
    return value if solution.gap <= 1e-6 * abs(solution.start_value) else f"{value} ({between})"


def _answer_fields(solution: BeliefSolution) -> dict[str, Any]:
    bounds = {"lower_bound": solution.lower_bound, "upper_bound": solution.upper_bound}
    return captions.answer_fields(solution, **bounds, error_bound=solution.error_bound)


def _closing(solution: BeliefSolution) -> Blocks:
    yield BREAK
    yield from captions.cautions(solution.notes, stop="")
    yield captions.work_done(solution, f"gap {bound_text(solution.gap)}")


def _observations(model: Model) -> Names:
    assert model.observations is not None
    return model.observations.names


def _nodes(
    model: Model, controller: Controller, possible: Mask, page: Page
) -> dict[str, list[str]]:
    """The nodes that a run can meet, numbered from 1."""
    met = np.union1d([0], controller.successor[possible])
    number = {node: str(position) for position, node in enumerate(met.tolist(), 1)}
    names, arrow, moves = _observations(model), page.arrow, []
    for node in met:
        by_target: dict[int, list[str]] = {}
        for seen in np.flatnonzero(possible[node]).tolist():
            by_target.setdefault(controller.successor[node, seen], []).append(names[seen])
        most = len(names) if page.everything else 4
        words = [listed(seen, len(seen), most) for seen in by_target.values()]
        both = zip(words if len(words) > 1 else ["always"], by_target, strict=False)
        texts = [f"{when} {arrow} {number[to]}" for when, to in both]
        moves.append("; ".join(texts) or "the end")
    actions = model.actions.take(controller.action[met])
    return {"node": list(number.values()), "action": actions, "next node": moves}


def _alpha_lines(solution: BeliefSolution) -> Iterator[str]:
    """Vectors over the states of the converted .pomdp file, whose extra one is worth nothing."""
    from mdpsolve.formats.encoding import without_terminals

    model = solution.model
    extra = len(without_terminals(model).states) - len(model.states)
    # That format maximises, so it holds costs negated.
    vectors = np.pad(model.sign * solution.vectors + 0.0, [(0, 0), (0, extra)])
    for action, vector in zip(solution.vector_actions, vectors, strict=True):
        yield from (str(action), " ".join(map(repr, vector.tolist())), "")


def _opening(model: Model, controller: Controller, possible: Mask) -> str:
    """The first action, and the shortest runs of observations after which another is taken."""
    first, names = controller.action[0], _observations(model)
    # None stands for a step whose observation makes no difference.
    runs: dict[int, list[str | None]] = {0: []}
    clauses, waiting = [model.actions[first]], [0]
    for node in waiting:
        tells = len(set(controller.successor[node, possible[node]].tolist())) > 1
        for seen in np.flatnonzero(possible[node]).tolist():
            if (later := int(controller.successor[node, seen])) not in runs:
                runs[later] = [*runs[node], names[seen] if tells else None]
                if (action := controller.action[later]) == first:
                    waiting.append(later)
                else:
                    clauses.append(f"after {_run_text(runs[later])}, {model.actions[action]}")
    if len(clauses) == 1:
        return f"always {clauses[0]}"
    return "; ".join(clauses[: _MAX_CLAUSES + 1]) + "; ..." * (len(clauses) > _MAX_CLAUSES + 1)


def _run_text(observations: list[str | None]) -> str:
    repeats = ((name, len(list(same))) for name, same in groupby(observations))
    words = {1: "", 2: " twice"}
    return " then ".join(
        counted(count, "step") if name is None else name + words.get(count, f" {count} times")
        for name, count in repeats
    )
