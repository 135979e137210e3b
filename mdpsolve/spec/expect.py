"""A spec's known answers."""

from collections.abc import Callable, Iterator

from mdpsolve.model.model import Expectation
from mdpsolve.spec.form import Form
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import Source
from mdpsolve.support.names import Names

KEYS = ("tolerance", "values", "policy", "start_value", "gain")

_NO_ACTION = ("null", "~", "")

# Gives the form that the spec has without overridden params, if it has one.
AsWritten = Callable[[], Form | None]


def read_expect(
    source: Source, node: Node, states: Names, actions: Names, as_written: AsWritten | None
) -> Expectation:
    """Where params were overridden, a name that the spec has `as_written` may be gone."""
    fields = source.fields(node, KEYS, "expect")

    def number(node: Node) -> float:
        with source.noting():
            return float(source.extended_number(node, "an expected value"))
        return 0.0

    def is_gone(name: str, names: Names, kind: str) -> bool:
        if as_written is None or name in names:
            return False
        return (form := as_written()) is None or name in getattr(form, kind)

    def by_state(key: str) -> Iterator[tuple[int, Node]]:
        for name, value in source.mapping(fields.get(key), key).items():
            if is_gone(name, states, "states"):
                continue
            with source.noting():
                yield source.position(name, states, "state", value.key_line), value

    policy: dict[int, int | frozenset[int]] = {}
    for state, choice in by_state("policy"):
        if choice.value in _NO_ACTION and choice.value not in actions:
            policy[state] = -1
            continue
        with source.noting():
            named = source.names(choice, "action").items()
            if any(is_gone(name, actions, "actions") for name, _ in named):
                continue
            chosen = [source.position(name, actions, "action", line) for name, line in named]
            policy[state] = frozenset(chosen) if isinstance(choice.value, list) else chosen[0]
    tolerance = number(fields["tolerance"]) if "tolerance" in fields else 1e-6
    if tolerance < 0:
        source.fault("the tolerance is negative", "give 0 or more", fields["tolerance"].line)
    return Expectation(
        tolerance,
        {state: number(value) for state, value in by_state("values")},
        policy,
        *(number(fields[key]) if key in fields else None for key in ("start_value", "gain")),
    )
