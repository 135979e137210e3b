"""The rules form: reading its keys, and making its model."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpsolve.model.transitions import Stored
from mdpsolve.numerics.arrays import Floats, Mask, as_floats
from mdpsolve.spec.form import Part
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.rules.builder import BlockBuilder
from mdpsolve.spec.rules.clock import Terminals, read_clock
from mdpsolve.spec.rules.declared import DomainReader
from mdpsolve.spec.rules.domains import Combinations, Domain
from mdpsolve.spec.rules.dynamics import Dynamics
from mdpsolve.spec.rules.graph import Ref, Term
from mdpsolve.spec.rules.queries import CompiledRules
from mdpsolve.spec.rules.scope import Scope
from mdpsolve.spec.rules.space import Choices, by_state, list_states
from mdpsolve.spec.rules.start import start_weights
from mdpsolve.spec.source import Source
from mdpsolve.support.names import first_few

if TYPE_CHECKING:
    from mdpsolve.spec.rules.implicit import ImplicitRules


class RuleForm(BlockBuilder):
    # The choice of storage, which knows every kind of rules form, and so is set by the reader.
    unstored: "Callable[[BlockBuilder], ImplicitRules | None]"

    def __init__(self, source: Source, fields: Mapping[str, Node]) -> None:
        self.source, self.fields, self.line = source, fields, fields["variables"].key_line
        scope = self.scope = Scope(source, fields)
        graph = self.graph = scope.graph
        reader = DomainReader(scope)
        for name in scope:
            scope.compile(name, reader.read)
        variables, decisions = (list(scope.sections[key]) for key in ("variables", "decisions"))
        if not variables:
            source.check()
            raise source.error("there are no variables", "add one, as in 'x: 0..9'", self.line)
        seen = [*scope.sections["time"], *variables]
        where = self._optional("where", variables)
        terminal, terminal_reward = (
            self._optional(key, seen) for key in ("terminal", "terminal_reward")
        )
        allowed = self._optional("allowed", seen + decisions)
        reward = self._optional("reward", None)
        following = scope.next_terms(fields.get("next"), reader.moves)
        if terminal_reward and "terminal" not in fields:
            fix = "add a terminal condition; the value at a horizon is final_reward"
            source.fault("no state is terminal to earn this", fix, terminal_reward.origin.line)
        for at, name in enumerate(decisions):
            if not isinstance(domain := reader.domains.get(name), Domain | None):
                for term in domain:
                    self._restrict(term, f"the domain of {name}", seen + decisions[:at])
        for term in reader.conditions:
            self._restrict(term, "a decision's domain", seen + decisions)
        source.check()

        domains = {name: d for name in variables if isinstance(d := reader.domains[name], Domain)}
        self.states = list_states(graph, domains, where, source.file, self.line)
        self.clock = read_clock(scope, reader.domains, fields.get("time"))
        if domain := self.clock.domain:
            from mdpsolve.model.implicit import Timeline

            self.time = Timeline(self.clock.name, Combinations({self.clock.name: domain}))
        used = {graph[ref].data for ref in graph[where.ref].givens} if where else set()
        self.restricted = [name for name in variables if name in used]
        self.barring = -source.sign * np.inf
        self.terminals = Terminals(self.clock, self.states, terminal, terminal_reward, source.sign)
        # Under `time`, these are what the horizon meets.
        self.terminal, self.terminal_value, self.fatal = self.terminals.at(self.clock.steps - 1)
        stated = {name: reader.domains[name] for name in decisions}
        conditions = reader.conditions + ([allowed] if allowed else [])
        choosing = fields.get("allowed") or fields.get("decisions") or fields["variables"]
        self.choice_line = choosing.key_line
        self.choices = Choices(
            graph,
            self.states,
            self.terminals.occasions,
            stated,
            conditions,
            source.file,
            self.choice_line,
        )
        self.actions = self.choices.actions
        drawn = {
            name: ref
            for name in scope.sections["random"]
            if isinstance(ref := scope[name], Ref) and graph[ref].draws
        }
        reward = reward or scope.term(Node("0", None), "reward")
        self.dynamics = Dynamics(graph, self.states, following, reward, drawn)

    def _optional(self, key: str, known: Collection[str] | None) -> Term | None:
        """The formula under a key, which may use only the `known` names, if those are given."""
        if key in self.fields:
            with self.source.noting():
                term = self.scope.term(self.fields[key], key)
                return term if known is None else self._restrict(term, key, known)
        return None

    def _restrict(self, term: Term, what: str, known: Collection[str]) -> Term:
        step = self.graph[term.ref]
        unknown = [
            name for ref in sorted(step.givens) if (name := self.graph[ref].data) not in known
        ]
        if unknown and unknown[0] in self.scope.sections["time"]:
            cause = f"{what} cannot use the time '{unknown[0]}', as it belongs to no step"
            raise term.origin.error(
                cause, f"use only params and {first_few(known, len(known), 20)}"
            )
        unknown = [f"the decision '{name}'" for name in unknown]
        if step.draws:
            unknown.append(f"the draw '{self.graph[min(step.draws)].origin.text}'")
        if unknown:
            cause = f"{what} cannot use {unknown[0]}, which is not yet known there"
            raise term.origin.error(
                cause, f"use only params and {first_few(known, len(known), 20)}"
            )
        return term

    def _everywhere(self, term: Term) -> Floats:
        return by_state(self.graph, term, self.states, np.arange(len(self.states)))

    def whole(self, part: Part, used: Mask | None = None) -> dict[str, Any]:
        fields = super().whole(part)
        if used is None:
            used = np.zeros(len(self.actions), bool)
            used[part.pair_action] = True
        if not used.all():
            actions = fields["actions"] = Combinations(self.actions.domains, np.flatnonzero(used))
            renumbered = actions.index_of(part.pair_action).astype(np.int32)
            fields["transitions"] = Stored(part.rows, renumbered)
        return fields | {
            "rules": CompiledRules(
                self.dynamics,
                fields["actions"],
                part.rows.first_pair,
                fields["transitions"].pair_action,
                self.scope.compiled,
                self.source.listed,
                self.source.sign,
                np.flatnonzero(part.rows.reward == -np.inf),
            )
        }

    @cached_property
    def _unstored(self) -> "ImplicitRules | None":
        return self.unstored(self)

    @property
    def is_implicit(self) -> bool:
        return self._unstored is not None

    def built(self) -> dict[str, Any]:
        if not (implicit := self._unstored):
            return self.whole(self.part(0, len(self.states)))
        fields = {"transitions": implicit, "states": self.states, "actions": self.actions}
        return fields | {"terminal_value": implicit.terminal_value_at(0), "time": self.time}

    def start(self, node: Node | None) -> Floats | None:
        if node is None or (isinstance(node.value, str) and node.value in self.states):
            return super().start(node)
        # A lone variable's value needs no name.
        named = f"{next(iter(self.states.domains))}={node.value}"
        if isinstance(node.value, str) and named in self.states:
            return super().start(Node(named, node.line))
        if not isinstance(node.value, dict):
            condition = self._of_state(node, "start")
            if not self.graph[condition.ref].givens and str(node.value).lower() != "true":
                example = ", ".join(f"{name}: ..." for name in self.states.domains)
                raise condition.origin.error("start names no variable", f"write {{{example}}}")
            weight = as_floats(self._everywhere(condition) != 0)
        elif any("=" in key for key in node.value):
            return super().start(node)
        else:
            weight = start_weights(self.scope, self.states, node.value)
        if not weight.any():
            raise self.source.error("no state meets start", "name one that exists", node.line)
        return as_floats(weight / weight.sum())

    def _of_state(self, node: Node, what: str) -> Term:
        return self._restrict(self.scope.term(node, what), what, list(self.states.domains))

    def final_value(self, node: Node) -> Floats:
        if isinstance(node.value, dict):
            return super().final_value(node)
        values, acting = np.zeros(len(self.states)), np.flatnonzero(~self.terminal)
        term = self._of_state(node, "the final value")
        values[acting] = by_state(self.graph, term, self.states, acting)
        return values
