"""The rules form: from its keys to rows, a bounded block of states at a time."""

from collections.abc import Collection, Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask, as_floats, sorted_distinct
from mdpsolve.numerics.threads import Span, spread, thread_count
from mdpsolve.spec.form import Form, Part, RowBlock, joined
from mdpsolve.spec.memory import ensure_fits, fitting
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.ruled_out import fatal_states, without_ruled_out
from mdpsolve.spec.rules.declared import DomainReader
from mdpsolve.spec.rules.domains import Combinations, Domain
from mdpsolve.spec.rules.dynamics import Dynamics, entry_counts
from mdpsolve.spec.rules.graph import Ref, Term
from mdpsolve.spec.rules.mean import Mean
from mdpsolve.spec.rules.queries import CompiledRules
from mdpsolve.spec.rules.scope import Scope
from mdpsolve.spec.rules.space import BLOCK, Choices, Pairs, by_state, list_states
from mdpsolve.spec.rules.start import start_weights
from mdpsolve.spec.rules.summation import MAX_OUTCOMES
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import first_few

# Beyond these, building would take many minutes: actions to test, and outcomes to sum.
MAX_CANDIDATES = 2e10
MAX_SUMMED = 1e11

# A block's working arrays stay within some megabytes for each thread.
_BLOCK_ENTRIES = 1 << 19
# Enough for a rough size, at a small part of the cost of building.
_SAMPLED_STATES = 64
_SAMPLED_PAIRS = 128
# Multiples of the golden ratio spread evenly, in step with no variable's stride.
_GOLDEN = 0.6180339887498949


class RuleForm(Form):
    states: Combinations
    actions: Combinations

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
        where, terminal, terminal_reward = (
            self._optional(key, variables) for key in ("where", "terminal", "terminal_reward")
        )
        allowed = self._optional("allowed", variables + decisions)
        reward = self._optional("reward", None)
        following = scope.next_terms(fields.get("next"), reader.moves)
        if terminal_reward and "terminal" not in fields:
            fix = "add a terminal condition; the value at a horizon is final_reward"
            source.fault("no state is terminal to earn this", fix, terminal_reward.origin.line)
        for at, name in enumerate(decisions):
            if not isinstance(domain := reader.domains.get(name), Domain | None):
                for term in domain:
                    self._restrict(term, f"the domain of {name}", variables + decisions[:at])
        for term in reader.conditions:
            self._restrict(term, "a decision's domain", variables + decisions)
        source.check()

        domains = {name: d for name in variables if isinstance(d := reader.domains[name], Domain)}
        self.states = list_states(graph, domains, where, source.file, self.line)
        self.terminal = np.zeros(len(self.states), bool)
        if terminal:
            self.terminal = self._everywhere(terminal) != 0
            if self.terminal.all():
                raise terminal.origin.error("every state is terminal", "narrow the condition")
        self.terminal_value = np.zeros(len(self.states))
        # What rules an action out, in the spec's own units.
        self.barring = -source.sign * np.inf
        if terminal_reward:
            ends = np.flatnonzero(self.terminal)
            values = by_state(graph, terminal_reward, self.states, ends, self.barring)
            self.terminal_value[ends] = source.sign * values + 0.0
            self.fatal = fatal_states(self.terminal_value)
        stated = {name: reader.domains[name] for name in decisions}
        conditions = reader.conditions + ([allowed] if allowed else [])
        choosing = fields.get("allowed") or fields.get("decisions") or fields["variables"]
        self.choice_line = choosing.key_line
        self.choices = Choices(
            graph, self.states, ~self.terminal, stated, conditions, source.file, self.choice_line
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
            f"the decision '{name}'"
            for ref in sorted(step.givens)
            if (name := self.graph[ref].data) not in known
        ]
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

    def _estimate(self, acting: Integers) -> tuple[float, float, float]:
        """The candidates, pairs and entries for each state that acts.

        They come from a sample, so that a model that cannot fit is refused before it is built.
        """
        fractions = np.arange(1, _SAMPLED_PAIRS + 1) * _GOLDEN % 1
        count = min(_SAMPLED_STATES, len(acting), max(1, 32 * BLOCK // len(self.actions)))
        sampled = np.sort(acting[(fractions[:count] * len(acting)).astype(int)])
        candidates = self.choices.candidates(sampled)
        pairs = self.choices.allowed(candidates)
        found, width, share = len(pairs.state), 1.0, 1.0
        if found:
            self._limit_summing(acting, len(candidates.state) / count, found / count)
            some = pairs.changed(itemgetter(sorted_distinct((fractions * found).astype(int))))
            possible = self._possible(some)
            if share := possible.mean():
                width = self._mean_width(some.changed(itemgetter(possible)))
        kept = share * found / count
        size = len(candidates.state) / count, kept, kept * width
        tested, pair_total, entry_total = (each * len(acting) for each in size)
        ensure_fits(len(acting), pair_total, entry_total, self.source.file, self.line, self.solving)
        if tested > MAX_CANDIDATES:
            cause = f"there are about {tested:.3g} actions for 'allowed' to test"
            raise self.source.error(cause, "bound the decisions' ranges", self.choice_line)
        return size

    def _possible(self, pairs: Pairs) -> Mask:
        """The pairs that no reward rules out."""
        possible = np.ones(len(pairs.state), bool)
        for term in self._payoffs():
            if self.graph[term.ref].may_be_infinite:
                mean = Mean(self.graph, term.ref)(pairs.known, len(possible))
                possible &= mean.value != self.barring
        return possible

    def _payoffs(self) -> list[Term]:
        return [self.dynamics.reward]

    def _mean_width(self, pairs: Pairs) -> float:
        return float(entry_counts(self.dynamics.factors(pairs)).mean())

    def _moves(self) -> list[Dynamics]:
        return [self.dynamics]

    def _limit_summing(self, acting: Integers, candidates: float, pairs: float) -> None:
        """Neighbouring states share work, so the estimate comes from a block of them."""
        if pairs * len(acting) * MAX_OUTCOMES <= MAX_SUMMED:
            return
        some = acting[len(acting) // 2 :][: max(1, int(BLOCK / candidates))]
        block = self.choices.allowed(self.choices.candidates(some))
        if not (count := len(block.state)):
            return
        moving = [summation for each in self._moves() for _, summation in each.groups]
        paying = [each for term in self._payoffs() for each in Mean(self.graph, term.ref).random]
        for each in moving + paying:
            total = each.work(block.known, count) / count * pairs * len(acting)
            if total > MAX_SUMMED:
                cause = f"about {total:.2g} outcomes must be summed; the limit is {MAX_SUMMED:.0g}"
                fix = "use fewer states, narrower draws, or coarser units"
                raise self.graph[each.draws[-1]].origin.error(cause, fix)

    def marks(self, fractions: Floats) -> Integers:
        # A state from each of many equal runs stands for its run, by its number of pairs.
        most = max(32 * BLOCK // len(self.actions), 4 * len(fractions))
        runs = np.linspace(0, len(self.states), min(len(self.states), most, BLOCK // 8) + 1)
        within = np.arange(1, len(runs)) * _GOLDEN % 1
        sampled = (runs[:-1] + within * np.diff(runs)).astype(np.int64)
        owners = self.choices.allowed(self.choices.candidates(sampled[~self.terminal[sampled]]))
        before = np.append(0, np.searchsorted(owners.state, sampled, "right"))
        work = before + np.arange(len(runs))
        return np.array(np.interp(fractions * work[-1], work, runs), np.int64)

    def part(self, first: int, stop: int) -> Part:
        acting = first + np.flatnonzero(~self.terminal[first:stop])
        candidates, pairs, entries = self._estimate(acting) if len(acting) else (1, 1, 1)
        states = max(1, int(min(BLOCK / max(candidates, 1), _BLOCK_ENTRIES / max(entries, 1))))
        errors = [4 * ROUNDOFF]
        spans = [(begin, min(begin + states, stop)) for begin in range(first, stop, states)]
        pairs, entries = pairs * len(acting), entries * len(acting)
        with fitting((stop - first, pairs, entries), self.source.file, self.line, self.solving):
            blocks = self._blocks(spans, errors)
            part = joined(blocks, stop - first, int(1.2 * pairs), int(1.2 * entries))
        return part._replace(rounding=max(errors))

    def _blocks(self, spans: list[Span], errors: list[float]) -> Iterator[RowBlock]:
        """Each span's block, a thread for each. Their rounding goes to `errors`."""
        mean, threads = Mean(self.graph, self.dynamics.reward.ref), thread_count()
        pairs = entries = 0

        def attempt(first: int, stop: int) -> RowBlock | InputError:
            # Raised in order below, so that the fault reported does not depend on timing.
            try:
                return self._block(first, stop, mean, errors)
            except InputError as error:
                return error

        for at in range(0, len(spans), threads):
            for block in spread(attempt, spans[at : at + threads]):
                if isinstance(block, InputError):
                    raise block
                pairs, entries = pairs + len(block.reward), entries + len(block.successor)
                states = spans[-1][1] - spans[0][0]
                ensure_fits(states, pairs, entries, self.source.file, self.line, self.solving)
                yield block

    def _pairs(self, first: int, stop: int) -> tuple[Pairs, Integers]:
        """These states' pairs, and how many each state has."""
        source, acts = self.source, ~self.terminal[first:stop]
        pairs = self.choices.allowed(self.choices.candidates(first + np.flatnonzero(acts)))
        pair_counts = np.bincount(pairs.state - first, minlength=len(acts))
        if (stuck := acts & (pair_counts == 0)).any():
            cause = f"the state {self.states[first + int(stuck.argmax())]} has no action"
            fix = "allow one, make the state terminal, or rule it out with 'where'"
            raise source.error(cause, fix, self.choice_line)
        return pairs, pair_counts

    def _block(self, first: int, stop: int, mean: Mean, errors: list[float]) -> RowBlock:
        dynamics, source = self.dynamics, self.source
        pairs, pair_counts = self._pairs(first, stop)
        counts = np.zeros(len(pairs.state), np.int64)
        block = RowBlock(pair_counts, pairs.action, np.zeros(0), counts, counts[:0], np.zeros(0))
        if len(counts):
            means = dynamics.means(mean, dynamics.reward, pairs, self.actions, self.barring)
            errors.append(means.rounding)
            block = block._replace(reward=source.sign * means.value + 0.0, reward_error=means.noise)
        # A pair that is ruled out need not lead anywhere.
        if (possible := block.reward > -np.inf).any():
            pairs = pairs if possible.all() else pairs.changed(itemgetter(possible))
            factors = dynamics.factors(pairs)
            ensure_fits(len(self.states), 0, entry_counts(factors).sum(), source.file, self.line)
            errors.append(sum(each.error for each in factors))
            counts[possible], successor, probability, _ = dynamics.rows(
                pairs, factors, self.actions
            )
            block = block._replace(successor=successor, probability=probability)
        return without_ruled_out(block, first, self.fatal)

    def whole(self, part: Part, used: Mask | None = None) -> dict[str, Any]:
        fields = super().whole(part)
        if used is None:
            used = np.zeros(len(self.actions), bool)
            used[part.pair_action] = True
        if not used.all():
            actions = fields["actions"] = Combinations(self.actions.domains, np.flatnonzero(used))
            fields["pair_action"] = actions.index_of(fields["pair_action"]).astype(np.int32)
        return fields | {
            "rules": CompiledRules(
                self.dynamics,
                fields["actions"],
                fields["rows"].first_pair,
                fields["pair_action"],
                self.scope.compiled,
                self.source.listed,
                self.source.sign,
                np.flatnonzero(fields["rows"].reward == -np.inf),
            )
        }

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
