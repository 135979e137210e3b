"""A sweep's values, and the points where the policy changes."""

from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.solution import Status
from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, Blocks, DataTable, Facts, Heading, Note, Page, Picture
from mdpsolve.report.captions import is_average
from mdpsolve.report.numbers import ESTIMATE, Precision, bound_text, value_text
from mdpsolve.report.plots import Canvas, label
from mdpsolve.report.text import counted, listed
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.studies.sweep import Sweep
from mdpsolve.studies.sweep_points import Point
from mdpsolve.support.csvfile import plain_number

# Longer lists would crowd out the plot, or the table.
_MAX_IN_LEGEND = 12
_MAX_CHANGES = 20


class SweepReport(NamedTuple):
    sweep: Sweep

    @property
    def _quantity(self) -> str:
        model = self.sweep.model
        if all(point.from_start for point in self.sweep.points):
            return captions.headline_name(model)
        return "mean gain" if is_average(model) else "mean value"

    def _setting(self, point: Point, names: list[str]) -> str:
        return ", ".join(f"{name}={value_text(point.params[name])}" for name in names)

    def blocks(self, page: Page) -> Blocks:
        model, names, points = self.sweep
        yield Heading(captions.title(model, f"sweep of {', '.join(names)}"), level=1)
        yield Picture(self.draw)
        yield BREAK
        short = sum(point.status != Status.CONVERGED for point in points)
        bound = max(point.error_bound for point in points)
        spaced = np.linspace(0, len(points) - 1, page.shown(len(points))).round()
        shown = [points[int(at)] for at in spaced]
        precision = ESTIMATE if short else _precision(shown)
        # The space keeps a param apart from a column of the same name.
        columns = {f"{name} ": [value_text(each.params[name]) for each in shown] for name in names}
        columns[self._quantity] = precision.texts([point.value for point in shown])
        if priced := points[0].rule_value is not None:
            columns["rule"] = precision.texts([point.rule_value or 0.0 for point in shown])
            columns["loss"] = precision.texts([point.rule_loss or 0.0 for point in shown])
        compared = len(shown) == len(points) and any(map(_has_changed, points))
        words = {"policy": list(map(_verdict, shown))} if compared else {}
        yield from page.sample(DataTable(columns | words, columns), len(points), "point")
        yield from self._changes(page)
        if priced and not short:
            best = min(points, key=lambda point: point.rule_loss or 0.0)
            loss = _precision([best]).text(best.rule_loss or 0.0)
            yield Note(f"The rule loses least, {loss}, at {self._setting(best, names)}.")
        if self._quantity.startswith("mean"):
            yield Note.aside("With no start in the spec, the mean is over all states.")
        if short:
            warning = f"{counted(short, 'point')} did not converge: the values are estimates."
            yield Note.caution(warning)
        yield Note.aside(f"{counted(len(points), 'point')}, error bound {bound_text(bound)}")

    def _changes(self, page: Page) -> Blocks:
        model, names, points = self.sweep
        changes = [(each, each.change) for each in points if each.change and each.change.states]
        if len(points) == 1:
            return
        if model.horizon is not None and any(len(p.policy) != model.horizon for p in points):
            yield Note.aside("Policies are compared at their first step.")
        if apart := sum(not each.change.share_states for each in points if each.change):
            where = counted(apart, "point")
            yield Note.aside(f"At {where}, no state is left to compare the policy in.")
        proven = all(point.status == Status.CONVERGED for point in points)
        policy = "The optimal policy" if proven else "The policy found"
        if not changes:
            same, unproven = "is the same at every point", "shows no change that the bounds prove"
            yield Note(f"{policy} {same if proven else unproven}." * (not apart))
            return
        yield Heading(f"{policy} changes", level=3)
        shown = changes if page.everything else changes[:_MAX_CHANGES]
        facts = {}
        for point, (since, count, examples, _) in shown:
            old = points[since].params
            steps = [
                f"{name} {value_text(old[name])}"
                + f" to {value_text(point.params[name])}" * (old[name] != point.params[name])
                for name in names
            ]
            switches = (f"{state}: {was} {page.arrow} {now}" for state, was, now in examples)
            facts[", ".join(steps)] = listed(switches, count, 1)
        yield Facts(facts)
        if left := len(changes) - len(shown):
            yield Note.aside(f"... and at {counted(left, 'more point')}: --all lists them")
        yield BREAK

    def _numbers(self, point: Point) -> dict[str, Any]:
        key = captions.headline_key(self.sweep.model)
        numbers: dict[str, Any] = {key: point.value}
        if not point.from_start:
            numbers = {key: None, "mean_value": point.value}
        if point.rule_value is not None:
            numbers.update(rule_value=point.rule_value, policy_loss=point.rule_loss)
        numbers.update(error_bound=point.error_bound, status=point.status)
        return numbers | {"changed_states": point.change.states if point.change else None}

    def document(self) -> dict[str, Any]:
        return {"names": self.sweep.names, "results": map(self._record, self.sweep.points)}

    def _record(self, point: Point) -> dict[str, Any]:
        examples = point.change.examples if point.change else []
        return {
            "params": point.params,
            **self._numbers(point),
            "policy_changed": _has_changed(point),
            "compared_with": point.change.since if point.change else None,
            "changes": [{"state": state, "from": old, "to": new} for state, old, new in examples],
        }

    def sheet(self) -> list[Columns]:
        points = self.sweep.points
        numbers = columns_of([self._numbers(point) for point in points])
        params = columns_of([point.params for point in points])
        params = {f"params.{k}" if k in numbers else k: each for k, each in params.items()}
        return [params | numbers]

    def draw(self, figure: Canvas) -> None:
        model, names, points = self.sweep
        axes = figure.subplots()
        across = max(names[::-1], key=lambda name: len({str(each.params[name]) for each in points}))
        numeric = np.isfinite([plain_number(str(point.params[across])) for point in points]).all()
        place = plain_number if numeric else label
        curves: dict[str, list[Point]] = {}
        for point in points:
            others = self._setting(point, [name for name in names if name != across])
            curves.setdefault(others, []).append(point)
        for others, curve in curves.items():
            x = np.array([place(str(point.params[across])) for point in curve])
            values = np.array([point.value for point in curve])
            (line,) = axes.plot(x, values, ".-", label=label(others or "optimum"))
            if curve[0].rule_value is not None:
                priced = [point.rule_value or 0.0 for point in curve]
                axes.plot(x, priced, ".--", color=line.get_color(), label=label(f"rule {others}"))
            changed = list(map(_has_changed, curve))
            if len(curves) == 1 and any(changed):
                style: Any = {"color": "C3", "fillstyle": "none", "label": "the policy has changed"}
                axes.plot(x[changed], values[changed], "o", markersize=9, **style)
        axes.set(xlabel=label(across), ylabel=self._quantity, title=label(captions.title(model)))
        if len(curves) <= _MAX_IN_LEGEND:
            axes.legend()


def _precision(points: list[Point]) -> Precision:
    bounds = [p.error_bound if p.value_error_bound is None else p.value_error_bound for p in points]
    return Precision(np.array(bounds))


def _has_changed(point: Point) -> bool:
    return bool(point.change and point.change.states)


def _verdict(point: Point) -> str:
    if point.change is None or not point.change.share_states:
        return ""
    if point.change.states:
        return f"changes in {counted(point.change.states, 'state')}"
    return "same" if point.status == Status.CONVERGED else ""
