"""The `let` names that a family's key uses, which are worked out before anything is declared."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from mdpsolve.spec.evaluate import Evaluator
from mdpsolve.spec.formula import Formula, Origin
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.params import circular
from mdpsolve.spec.rules.families import Key
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import InputError


def constants_for(
    key: Key, source: Source, fields: Mapping[str, Node], sections: Iterable[str]
) -> dict[str, Any]:
    """The values of the declared names in a key, or the errors of using them there."""
    # Only a plain `let` has a definition that may be constant.
    declared = {
        text.partition("[")[0].strip(): node if section == "let" and "[" not in text else None
        for section in sections
        if section in fields and isinstance(entries := fields[section].value, dict)
        for text, node in entries.items()
    }
    known: dict[str, Any] = {}
    formulas: dict[str, Formula] = {}
    pending = list(key.formula.names)
    while pending:
        if (name := pending.pop()) not in declared or name in formulas or name in source.params:
            continue
        if (node := declared[name]) is None:
            cause = f"a family's domain can use only params and constant let names, unlike '{name}'"
            fix = "give it fixed ends; a member's formula may hold a condition"
            known[name] = key.origin.error(cause, fix)
        else:
            text = source.formula_text(node, name)
            formulas[name] = source.parse(Origin(text, source.file, node.line))
            pending += formulas[name].names
    try:
        order = list(TopologicalSorter({n: f.names for n, f in formulas.items()}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise circular(source, cycle, formulas[cycle[0]].origin.line) from None
    for name in filter(formulas.__contains__, order):
        try:
            known[name] = Evaluator(formulas[name], source.params | known, source.listed).result()
        except InputError as error:
            known[name] = error
    return known
