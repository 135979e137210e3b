"""From a spec to a model: the keys that every form shares."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from mdpsolve.model.criteria import MAX_STEPS, Criterion, OptimalityCriterion, Total, criterion_of
from mdpsolve.model.model import Model
from mdpsolve.model.question import Objective, Question
from mdpsolve.numerics.arrays import Mask
from mdpsolve.spec import exact
from mdpsolve.spec.expect import AsWritten, read_expect
from mdpsolve.spec.form import Form, Part
from mdpsolve.spec.memory import Solving, telling_of_shortage
from mdpsolve.spec.nodes import Node, read_yaml
from mdpsolve.spec.params import read_params
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import Fault, InputError, blaming, suggest
from mdpsolve.support.files import FilePath, collector_paused
from mdpsolve.support.names import first_few

VERSION = 1
COMMON_KEYS = (
    *("discount", "horizon", "criterion", "final_reward", "start", "params", "expect"),
    *("name", "description", "version"),
)
FORM_KEYS = {
    "variables": (
        *("variables", "where", "decisions", "allowed", "random", "let", "next", "reward"),
        *("terminal", "terminal_reward"),
    ),
    "grid": ("grid",),
    "transitions": ("transitions", "states", "actions", "terminal", "rewards", "observations"),
}

_NULLS = ("null", "~")
# Here `null` can be a name.
_NAMING_KEYS = ("start", "terminal", "name", "description")
_log = logging.getLogger("mdpsolve")


@dataclass(frozen=True, eq=False)
class Draft:
    """A checked spec whose rows are yet to be built: whole, or by `form.part`.

    `shared` holds the fields of the model that do not depend on its rows.
    """

    form: Form
    shared: dict[str, Any]
    expect: Node | None = None
    as_written: AsWritten | None = None

    def model(self, part: Part | None = None, used: Mask | None = None) -> Model:
        """The model, with rows that are built now unless they are given, as to `form.whole`."""
        part = part or self.form.part(0, len(self.form.states))
        source, fields = self.form.source, self.form.whole(part, used) | self.shared
        if self.expect:
            names = fields["states"], fields["actions"]
            fields["expect"] = read_expect(source, self.expect, *names, self.as_written)
            source.check()
        return Model(**fields)


def read_spec(
    path: FilePath,
    *,
    params: Mapping[str, Any] | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    criterion: str | None = None,
) -> Model:
    """The model in a YAML or JSON spec. A param set to text is read as YAML."""
    posed = discount is not None or horizon is not None or criterion is not None
    with collector_paused(), telling_of_shortage(os.fspath(path)):
        draft = open_spec(path, params or {}, posed)
        with blaming(draft.form.source.file):
            question = draft.shared["question"].posed(discount, horizon, criterion)
        draft.form.solving = Solving(
            question.criterion.needs_graph, question.criterion.horizon or 0
        )
        model = replace(draft.model(), question=question)
    if model.final_value is not None and model.horizon is None and not posed:
        _log.info("%s: the final value counts only where there is a horizon", model.file)
    return model


def open_spec(path: FilePath, params: Mapping[str, Any], posed: bool) -> Draft:
    """Check a spec. `posed` says that the caller has a discount, horizon or criterion for it."""
    source = Source(os.fspath(path))
    duplicates: list[Fault] = []
    root = read_yaml(path, duplicates)
    source.note(duplicates)
    with source.noting():
        draft = _draft(source, root, params, posed)
    source.check()
    return draft


def read_transitions(path: FilePath) -> Model:
    """The model in a CSV table of transitions. States that are never left are terminal."""
    from mdpsolve.spec.records import check_spelling, read_csv_records
    from mdpsolve.spec.table import Table

    source = Source(os.fspath(path))
    with collector_paused(), telling_of_shortage(source.file), source.noting():
        records = read_csv_records(source, source.file)
        check_spelling(records)
        acting = set(records.coded["state"][0])
        ends = [name for name in records.coded["to"][0] if name not in acting]
        table = Table(source, {"terminal": Node([Node(end, None) for end in ends], None)}, records)
    source.check()
    if ends:
        shown = first_few(ends, len(ends), 10)
        _log.info("%s: taken as terminal, as they have no actions: %s", source.file, shown)
    unstated = frozenset(["discount"] if source.pays_anything else ["discount", "reward"])
    return Draft(table, _identity(source, Total(), unstated)).model()


def _identity(
    source: Source, criterion: OptimalityCriterion, unstated: frozenset[str]
) -> dict[str, Any]:
    objective = Objective.MAXIMIZE if source.sign > 0 else Objective.MINIMIZE
    return {"file": source.file, "question": Question(criterion, objective, unstated=unstated)}


def _draft(source: Source, root: Node, params: Mapping[str, Any], posed: bool) -> Draft:
    if not root.value:
        raise source.error("the spec is empty", "start from an example: mdpsolve init", None)
    typed = source.mapping(root, "a spec")
    if "version" in typed and source.number(typed["version"], "version") != VERSION:
        cause = f"this release reads specs of version {VERSION} only"
        raise source.error(cause, "upgrade mdpsolve", typed["version"].line)
    forms = [key for key in FORM_KEYS if key in typed]
    known = [*COMMON_KEYS, *(key for form in forms or FORM_KEYS for key in FORM_KEYS[form])]
    fields = {
        key: node
        for key, node in source.fields(root, known, "a spec").items()
        if key in forms or not _is_blank(key, node)
    }
    read_params(source, fields.get("params"), params)
    shared: dict[str, Any] = {}
    asked: dict[str, Any] = {}
    unstated: frozenset[str] = frozenset()
    with source.noting():
        asked = _question(source, fields, posed)
    if len(forms) != 1:
        cause = f"the spec has {' and '.join(forms) or 'no transitions, grid or variables'}"
        line = typed[forms[0]].key_line if forms else None
        raise source.error(cause, "give exactly one of transitions, grid and variables", line)
    form = _form(source, forms[0], fields)
    with source.noting():
        start = fields.get("start")
        absent = start and start.value in _NULLS and start.value not in form.states
        shared["start"] = form.start(None if absent else start)
    if "final_reward" in fields:
        with source.noting():
            shared["final_value"] = source.sign * form.final_value(fields["final_reward"]) + 0.0
    if (
        forms[0] == "transitions"
        and isinstance(fields[forms[0]].value, str)
        and not source.pays_anything
    ):
        unstated = frozenset(["reward"])
    as_written = cache(partial(_as_written, source.file, typed)) if params else None
    if "expect" in fields:
        _check_expect(form, fields["expect"], shared, as_written)
    shared |= {
        key: source.text(fields[key], key).strip() for key in _NAMING_KEYS[2:] if key in fields
    }
    source.check()
    shared |= _identity(source, criterion_of(**asked), unstated) | {
        "params": exact.plain(source.params)
    }
    return Draft(form, shared, fields.get("expect"), as_written)


def _as_written(file: str, typed: Mapping[str, Node]) -> Form | None:
    """The spec's form under its own params; None if it works only with others."""
    root = Node({key: node for key, node in typed.items() if key != "expect"}, None)
    try:
        return _draft(Source(file), root, {}, posed=True).form
    except InputError:
        return None


def _is_blank(key: str, node: Node) -> bool:
    return not node.value or (node.value in _NULLS and key not in _NAMING_KEYS)


def _form(source: Source, key: str, fields: Mapping[str, Node]) -> Form:
    if key == "grid":
        from mdpsolve.spec.grid import Grid

        return Grid(source, fields)
    if key == "variables":
        from mdpsolve.spec.rules.form import RuleForm

        return RuleForm(source, fields)
    from mdpsolve.spec.records import read_records
    from mdpsolve.spec.table import Table

    return Table(source, fields, read_records(source, fields[key]))


def _question(source: Source, fields: Mapping[str, Node], posed: bool) -> dict[str, Any]:
    """The model's discount, horizon and criterion."""
    question: dict[str, Any] = {}
    if node := fields.get("discount"):
        discount = source.number(node, "the discount")
        question["discount"] = float(discount)
        if not 0 <= discount <= 1 or (discount < 1 and float(discount) == 1):
            cause = f"the discount is {exact.to_decimal(discount):.20g}"
            source.fault(cause, "give one from 0 to 1 - 1e-16, or exactly 1", node.line)
    if node := fields.get("horizon"):
        horizon = source.number(node, "the horizon")
        question["horizon"] = int(horizon)
        if horizon.denominator != 1 or not 1 <= horizon <= MAX_STEPS:
            fix = f"give a whole number of steps from 1 to {MAX_STEPS:,}"
            source.fault(f"the horizon is {exact.show(horizon)}", fix, node.line)
    if not (node := fields.get("criterion")):
        if not question and not posed:
            fix = "add discount (1 for total reward), horizon or 'criterion: average'"
            source.fault("the spec has no discount", fix, None)
        return question
    word = source.text(node, "the criterion").lower()
    if word not in list(Criterion):
        raise source.error(f"there is no criterion '{word}'", suggest(word, Criterion), node.line)
    if word == Criterion.AVERAGE:
        if question:
            cause = f"average reward takes no {' or '.join(question)}"
            raise source.error(cause, "remove one of them", node.line)
        return {"name": word}
    implied = Criterion.DISCOUNTED if question.get("discount", 1) < 1 else Criterion.TOTAL
    if word != (Criterion.FINITE if "horizon" in question else implied) and (question or not posed):
        fix = "remove it: discount and horizon decide every criterion but average"
        raise source.error(f"the criterion '{word}' does not fit the spec", fix, node.line)
    return question


def _check_expect(
    form: Form, node: Node, shared: Mapping[str, Any], as_written: AsWritten | None
) -> None:
    """Report its faults with the rest, before any rows are built."""
    expect = read_expect(form.source, node, form.states, form.actions, as_written)
    if expect.start_value is not None and shared.get("start", ()) is None:
        line = form.source.mapping(node, "expect")["start_value"].line
        form.source.fault("start_value is expected, but there is no start", "add start", line)
