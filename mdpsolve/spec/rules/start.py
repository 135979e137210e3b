"""A start that is given as values by variable."""

from collections.abc import Iterator

import numpy as np

from mdpsolve.numerics.arrays import Floats
from mdpsolve.spec import exact
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.rules.domains import Combinations, Domain
from mdpsolve.spec.rules.members import Members
from mdpsolve.spec.rules.scope import Scope


def start_weights(scope: Scope, states: Combinations, values: dict[str, Node]) -> Floats:
    """Each state's weight. A variable that is left out is uniform."""
    weight = np.ones(len(states))
    keyed: dict[str, Node] = {}
    for key, node in values.items():
        family = scope.compiled.get(key)
        keyed.update(_spread(scope, family, node) if isinstance(family, Members) else [(key, node)])
    for member in scope.assigned(keyed, states.domains, "variable"):
        weights = _weights(scope.within(member), states.domains[member.name])
        weight *= states.by_position(member.name, weights)
    return weight


def _spread(scope: Scope, family: Members, node: Node) -> Iterator[tuple[str, Node]]:
    """The keys and values that a family's one value, list or mapping stands for."""
    source, given, top = scope.source, node.value, family.name in scope
    if isinstance(given, str) and exact.is_table(table := scope.compiled.get(given)):
        given = _as_node(table, node.line).value
    if isinstance(given, str):
        yield from [(family.name, node)] if top else [(name, node) for name in family.names()]
        return
    if isinstance(given, list) and len(given) != len(family.items):
        cause = f"the start of {family.name} lists {len(given)} values, for {len(family.items)}"
        raise source.error(f"{cause} members", "give one for each, or one for all", node.line)
    keys = list(family.items) if isinstance(given, list) else list(map(exact.atom, given))
    for key, value in zip(keys, given if isinstance(given, list) else given.values(), strict=True):
        if (item := family.items.get(key)) is None:
            cause = f"there is no member {family.name_at(key)}"
            raise source.error(cause, family.known, value.line)
        yield from _spread(scope, item, value) if isinstance(item, Members) else [(item, value)]


def _as_node(value: exact.Constant, line: int | None) -> Node:
    if isinstance(value, dict):
        return Node({str(exact.plain(k)): _as_node(item, line) for k, item in value.items()}, line)
    return Node([_as_node(v, line) for v in value] if isinstance(value, list) else str(value), line)


def _weights(scope: Scope, domain: Domain) -> Floats:
    source, (name, node, *_) = scope.source, scope.member
    text, weights = source.text(node, f"the start of {name}"), np.zeros(domain.size)
    if text in domain.names:
        weights[domain.find(text)] = 1
        return weights
    step = scope.graph[scope.term(node, name, numeric=False).ref]
    value = step.data if step.operation == "constant" else np.nan
    with np.errstate(all="ignore"):
        position, other, share = domain.place(np.array([value]))
    if np.isnan(position[0]):
        cause = f"the start of {name}, {text}, is not a constant in {domain}"
        raise source.error(cause, "give one of its values", node.line)
    weights[int(position[0])] = 1
    if other is not None and share is not None:
        weights[[int(position[0]), int(other[0])]] = 1 - share[0], share[0]
    return weights
