"""From a program to a model, in two steps: binding its params, then building its rows."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpsolve.model.criteria import (
    Criterion,
    OptimalityCriterion,
    Total,
    criterion_of,
    takes_a_horizon,
)
from mdpsolve.model.model import Model
from mdpsolve.model.question import Objective, Question
from mdpsolve.model.transitions import Storage, StorageNeeds
from mdpsolve.numerics.arrays import Mask
from mdpsolve.numerics.communicator import Size
from mdpsolve.spec import exact
from mdpsolve.spec.expect import AsWritten, read_expect
from mdpsolve.spec.form import Form, Part
from mdpsolve.spec.memory import Solving, telling_of_shortage
from mdpsolve.spec.named_tables import named_table
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.params import bind_params
from mdpsolve.spec.program import FORM_KEYS, NULLS, Program, read_program
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import InputError, blaming
from mdpsolve.support.files import FilePath, collector_paused
from mdpsolve.support.names import first_few

if TYPE_CHECKING:
    from mdpsolve.spec.records import Records

_CONTINUOUS = frozenset(["events", "duration", "reward_rate"])

_log = logging.getLogger("mdpsolve")


class Draft(NamedTuple):
    """A bound and checked program, whose rows are yet to be built: whole, or by `form.part`.

    `shared` holds the fields of the model that do not depend on its rows.
    """

    form: Form
    shared: dict[str, Any]
    expect: Node | None = None
    as_written: AsWritten | None = None

    def prepare(self, storage: Storage, *posing: Any) -> None:
        """Say how it is to be held, and what `Model.posed` will be given. Both bear on its room."""
        with blaming(self.form.source.file):
            asked = self.shared["question"].posed(*posing).criterion
        self.form.solving = Solving(
            asked.needs_graph, asked.horizon or 0, asked.needs_matrix, asked.discount
        )
        self.form.storage = storage

    def model(self, part: Part | None = None, used: Mask | None = None) -> Model:
        """The model, with rows that are built now unless they are given, as to `form.whole`."""
        form = self.form
        source, fields = (
            form.source,
            (form.whole(part, used) if part else form.built()) | self.shared,
        )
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
    storage: Storage = Storage.AUTO,
) -> Model:
    """The model in a YAML or JSON spec. A param set to text is read as YAML."""
    posed = discount is not None or horizon is not None or criterion is not None
    with collector_paused(), telling_of_shortage(os.fspath(path)):
        draft = open_spec(path, params or {}, posed)
        draft.prepare(storage, discount, horizon, criterion)
        model = draft.model().posed(discount, horizon, criterion)
    if model.final_value is not None and not (posed or model.question.criterion.is_staged):
        _log.info("%s: the final value counts only where there is a horizon", model.file)
    return model


def open_spec(path: FilePath, params: Mapping[str, Any], posed: bool) -> Draft:
    """Bind a spec's params, and check all that can be checked without its rows.

    `posed` says that the caller has a discount, horizon or criterion for it.
    """
    program = read_program(path).with_params(params)
    source = program.source.copy()
    with source.noting():
        return _draft(source, program, posed)
    raise source.failure()


def read_transitions(path: FilePath) -> Model:
    """The model in a CSV table of transitions. States that are never left are terminal."""
    from mdpsolve.spec.records import check_spelling, read_csv_records

    source = Source(os.fspath(path))
    with collector_paused(), telling_of_shortage(source.file), source.noting():
        records = read_csv_records(source, source.file)
        check_spelling(records)
        acting = set(records.coded["state"][0])
        ends = [name for name in records.coded["to"][0] if name not in acting]
        terminal = Node([Node(end, None) for end in ends], None)
        table = _table(source, {"terminal": terminal}, records)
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


def _draft(source: Source, program: Program, posed: bool) -> Draft:
    fields = program.fields
    forms = [key for key in FORM_KEYS if key in fields]
    bind_params(source, program.params)
    shared: dict[str, Any] = {}
    criterion: OptimalityCriterion = Total()
    with source.noting():
        criterion = _criterion(source, _beside_time(source, fields), posed or "time" in fields)
    if len(forms) != 1:
        cause = f"the spec has {' and '.join(forms) or 'no transitions, grid or variables'}"
        line = fields[forms[0]].key_line if forms else None
        raise source.error(cause, "give exactly one of transitions, grid and variables", line)
    form = _form(source, forms[0], fields)
    if form.time:
        criterion = criterion_of(criterion.discount, len(form.time.steps))
    if form.is_timed and criterion.is_staged and "horizon" in fields:
        cause = "a horizon counts steps of equal length, but this model is in continuous time"
        source.fault(cause, "use a discount, total or average reward", fields["horizon"].key_line)
    with source.noting():
        start = fields.get("start")
        absent = start and start.value in NULLS and start.value not in form.states
        shared["start"] = form.start(None if absent else start)
    if "final_reward" in fields:
        with source.noting():
            shared["final_value"] = source.sign * form.final_value(fields["final_reward"]) + 0.0
    in_csv = forms[0] == "transitions" and named_table(source, fields[forms[0]])
    unstated = frozenset(["reward"] if in_csv and not source.pays_anything else [])
    overridden = program.params is not program.declared
    as_written = cache(partial(_as_written, program)) if overridden else None
    if node := fields.get("expect"):
        # Read now too, so that its faults are reported with the rest, before any rows are built.
        expect = read_expect(source, node, form.states, form.actions, as_written)
        if expect.start_value is not None and shared.get("start", ()) is None:
            line = source.mapping(node, "expect")["start_value"].line
            source.fault("start_value is expected, but there is no start", "add start", line)
    for key in ("name", "description"):
        if key in fields:
            shared[key] = source.text(fields[key], key).strip()
    source.check()
    shared |= _identity(source, criterion, unstated) | {"params": exact.plain(source.params)}
    if forms[0] == "variables":
        shared["storage_needs"] = partial(_storage_needs, form)
    if form.time:
        shared["question"] = replace(shared["question"], time=form.time.name)
    return Draft(form, shared, fields.get("expect"), as_written)


def _storage_needs(form: Any, model: Model, size: Size) -> StorageNeeds:
    from mdpsolve.spec.rules.storage_needs import storage_needs

    return storage_needs(form, model, size)


def _beside_time(source: Source, fields: Mapping[str, Node]) -> Mapping[str, Node]:
    """The fields that can stand beside `time`, if it is one of them. The others are faults."""
    if "time" not in fields:
        return fields
    unfit = dict.fromkeys(_CONTINUOUS, "is for continuous time")
    unfit["horizon"] = "also sets the number of steps"
    if (node := fields.get("criterion")) and not takes_a_horizon(str(node.value).lower()):
        unfit["criterion"] = "is not finite"
    for key in fields.keys() & unfit.keys():
        cause = f"'time' sets a horizon of equal steps, but '{key}' {unfit[key]}"
        source.fault(cause, "keep one of them", fields[key].key_line)
    return {key: node for key, node in fields.items() if key not in ("horizon", "criterion")}


def _as_written(program: Program) -> Form | None:
    """The spec's form under its own params; None if it works only with others."""
    fields = {key: node for key, node in program.fields.items() if key != "expect"}
    try:
        return open_spec(replace(program, fields=fields, params=program.declared), {}, True).form
    except InputError:
        return None


def _form(source: Source, key: str, fields: Mapping[str, Node]) -> Form:
    if key == "grid":
        from mdpsolve.spec.grid import Grid

        return Grid(source, fields)
    if key == "variables":
        from mdpsolve.spec.rules.form import RuleForm
        from mdpsolve.spec.rules.storage import unstored

        if fields.keys() & _CONTINUOUS and "time" not in fields:
            from mdpsolve.spec.rules.timed import timed_form

            rules = timed_form(source, fields)
        else:
            rules = RuleForm(source, fields)
        rules.unstored = unstored
        return rules
    from mdpsolve.spec.records import read_records

    return _table(source, fields, source.once(key, lambda: read_records(source, fields[key])))


def _table(source: Source, fields: Mapping[str, Node], records: Records) -> Form:
    if records.timing or "reward_rate" in fields:
        from mdpsolve.spec.timed_table import TimedTableForm

        return TimedTableForm(source, fields, records)
    from mdpsolve.spec.table import TableForm

    return TableForm(source, fields, records)


def _criterion(source: Source, fields: Mapping[str, Node], posed: bool) -> OptimalityCriterion:
    """What `criterion_of` makes of the spec's keys, with each fault at the line of its key."""

    def checked(node: Node, **parts: Any) -> OptimalityCriterion:
        try:
            return criterion_of(**parts)
        except InputError as error:
            cause, fix = error.faults[0][:2]
            fix = fix or "remove it: discount and horizon decide every criterion but average"
            raise source.error(cause, fix, node.line) from None

    stated: dict[str, Any] = {}
    for key in ("discount", "horizon"):
        if node := fields.get(key):
            with source.noting():
                number = source.number(node, f"the {key}")
                value = int(number) if number.denominator == 1 else float(number)
                # As floats, these would pass for another criterion, or for a valid discount.
                if key == "discount" and (number != value == 1 or number < value == 0):
                    cause = f"the {key} is {exact.to_decimal(number):.20g}"
                    fix = "give one from 0 to 1 - 1e-16, or exactly 1"
                    raise source.error(cause, fix, node.line)
                checked(node, **{key: value})
                stated[key] = value
    given = fields.keys() & {"discount", "horizon"}
    if not (node := fields.get("criterion")) or len(stated) < len(given):
        if not given and not posed:
            fix = "add discount (1 for total reward), horizon or 'criterion: average'"
            source.fault("the spec has no discount", fix, None)
        return criterion_of(**stated)
    name = source.text(node, "the criterion").lower()
    if posed and not given and name in (Criterion.DISCOUNTED, Criterion.FINITE):
        return Total()  # the caller has the discount or horizon
    return checked(node, name=name, **stated)
