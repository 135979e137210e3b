"""The rows of any of a rule spec's states at any step, built a bounded block at a time."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask, scattered, sorted_distinct
from mdpsolve.numerics.threads import spread, thread_count
from mdpsolve.spec.form import Form, Part, RowBlock, joined
from mdpsolve.spec.memory import ensure_fits, fitting
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.ruled_out import without_ruled_out
from mdpsolve.spec.rules.clock import Clock, Terminals
from mdpsolve.spec.rules.domains import Combinations, Domain
from mdpsolve.spec.rules.dynamics import Dynamics, entry_counts
from mdpsolve.spec.rules.graph import FormulaGraph, Term
from mdpsolve.spec.rules.mean import Mean
from mdpsolve.spec.rules.scope import Scope
from mdpsolve.spec.rules.space import BLOCK, Choices, Pairs
from mdpsolve.spec.rules.summation import MAX_OUTCOMES
from mdpsolve.support.errors import InputError, TooLarge

# Beyond these, building would take many minutes: actions to test, and outcomes to sum.
MAX_CANDIDATES = 2e10
MAX_SUMMED = 1e11

# A block's working arrays stay within some megabytes for each thread.
_BLOCK_ENTRIES = 1 << 19
# Enough for a rough size, at a small part of the cost of building.
_MANY_DRAWS = 4
_SAMPLED_STATES, _MAX_SAMPLED_CANDIDATES = 64, 2_000_000
_SAMPLED_PAIRS, _FEW_PAIRS, _MANY_ENTRIES = 128, 8, 2000


class PerState(NamedTuple):
    """About how many actions to test, pairs and entries there are for each state that acts."""

    candidates: float = 1.0
    pairs: float = 1.0
    entries: float = 1.0

    def of_one_pair(self) -> "PerState":
        return PerState(entries=self.entries / (self.pairs or 1))


class Wanted(NamedTuple):
    """Some rising states at a step: with all their actions, or with one each (-1 if terminal)."""

    states: Integers
    step: int = 0
    actions: Integers | None = None

    def cut(self, first: int, stop: int) -> "Wanted":
        actions = None if self.actions is None else self.actions[first:stop]
        return Wanted(self.states[first:stop], self.step, actions)


class BlockBuilder(Form):
    """The half of the rules form that builds. The other half reads these fields from the spec."""

    fields: Mapping[str, Node]
    scope: Scope
    graph: FormulaGraph
    states: Combinations
    actions: Combinations
    clock: Clock
    terminals: Terminals
    choices: Choices
    dynamics: Dynamics
    # About the work of building, in outcomes of one draw, by the last estimate of rows to store.
    summed = 0.0
    # The variables that `where` uses.
    restricted: list[str]
    # What rules an action out, in the spec's own units.
    barring: float
    # The lines to blame for the model's size, and for a state's actions.
    line: int | None
    choice_line: int | None

    def acting(self, states: Integers, step: int) -> Integers:
        """Those of these states that are not terminal."""
        return states[~self.terminals.at(step).mask[states]]

    @cached_property
    def storable(self) -> PerState | TooLarge:
        """The size of the first step's rows, or why they cannot be stored."""
        try:
            return self.estimate(self.acting(np.arange(len(self.states)), 0))
        except TooLarge as refusal:
            return refusal

    def estimate(self, acting: Integers, step: int = 0, to_store: bool = True) -> PerState:
        """From a sample, so that rows that are too many `to_store` are refused at once."""
        if not len(acting):
            return PerState()
        # Listing even one state's candidates can take long.
        fixed = [each.size for each in self.choices.stated.values() if isinstance(each, Domain)]
        if math.prod(fixed) > _MAX_SAMPLED_CANDIDATES:
            self._limit_testing(math.prod(fixed) * len(acting))
        fractions = scattered(1, _SAMPLED_PAIRS + 1)
        count = min(_SAMPLED_STATES, len(acting), max(1, 32 * BLOCK // len(self.actions)))
        sampled = np.sort(acting[(fractions[:count] * len(acting)).astype(int)])
        candidates = self.choices.candidates(sampled, self.clock.at(step))
        pairs = self.choices.allowed(candidates)
        found, width, share = len(pairs.state), 1.0, 1.0
        if found:
            if to_store:
                self._limit_summing(acting, step, len(candidates.state) / count, found / count)
            # Where pairs have very many outcomes, a few must do.
            for taken in (_FEW_PAIRS, _SAMPLED_PAIRS)[found * len(acting) < count * BLOCK :]:
                chosen = sorted_distinct((fractions[:taken] * found).astype(int))
                possible = self.possible(some := pairs.changed(itemgetter(chosen)))
                if share := possible.mean():
                    width = self._mean_width(some.changed(itemgetter(possible)))
                if width > _MANY_ENTRIES:
                    break
        kept = share * found / count
        size = PerState(len(candidates.state) / count, kept, kept * width)
        if not to_store:
            return size
        tested, pair_total, entry_total = (each * len(acting) for each in size)
        ensure_fits(len(acting), pair_total, entry_total, self.source.file, self.line, self.solving)
        self._limit_testing(tested)
        return size

    def _limit_testing(self, tested: float) -> None:
        if tested > MAX_CANDIDATES:
            cause = f"there are about {tested:.3g} actions for 'allowed' to test"
            raise TooLarge(cause, "bound the decisions' ranges", self.source.file, self.choice_line)

    @property
    def may_bar(self) -> bool:
        """Whether a reward may rule an action out."""
        return any(self.graph[term.ref].may_be_infinite for term in self.payoffs())

    def possible(self, pairs: Pairs) -> Mask:
        """The pairs that no reward rules out."""
        possible = np.ones(len(pairs.state), bool)
        for term in self.payoffs():
            if self.graph[term.ref].may_be_infinite:
                mean = Mean(self.graph, term.ref)(pairs.known, len(possible))
                possible &= mean.value != self.barring
        return possible

    def payoffs(self) -> list[Term]:
        return [self.dynamics.reward]

    def _mean_width(self, pairs: Pairs) -> float:
        return float(entry_counts(self.dynamics.factors(pairs)).mean())

    def _moves(self) -> list[Dynamics]:
        return [self.dynamics]

    def _limit_summing(self, acting: Integers, step: int, candidates: float, pairs: float) -> None:
        """Neighbouring states share work, so the estimate comes from a block of them."""
        if pairs * len(acting) * MAX_OUTCOMES <= MAX_SUMMED:
            return
        some = acting[len(acting) // 2 :][: max(1, int(BLOCK / candidates))]
        block = self.choices.allowed(self.choices.candidates(some, self.clock.at(step)))
        if not (count := len(block.state)):
            return
        moving = [summation for each in self._moves() for _, summation in each.groups]
        paying = [each for term in self.payoffs() for each in Mean(self.graph, term.ref).random]
        self.summed = 0.0
        for each in moving + paying:
            total = each.work(block.known, count) / count * pairs * len(acting)
            # Between draws, outcomes are sorted and merged, padded to the widest case's number.
            self.summed += total * min(len(each.draws), _MANY_DRAWS) ** 2
            if total > MAX_SUMMED:
                cause = f"about {total:.2g} outcomes must be summed; the limit is {MAX_SUMMED:.0g}"
                fix = "use fewer states, narrower draws, or coarser units"
                raise TooLarge.of(self.graph[each.draws[-1]].origin.error(cause, fix).faults)

    def marks(self, fractions: Floats) -> Integers:
        # A state from each of many equal runs stands for its run, by its number of pairs.
        most = max(32 * BLOCK // len(self.actions), 4 * len(fractions))
        runs = np.linspace(0, len(self.states), min(len(self.states), most, BLOCK // 8) + 1)
        within = scattered(1, len(runs))
        sampled = (runs[:-1] + within * np.diff(runs)).astype(np.int64)
        owners = self.choices.allowed(self.choices.candidates(sampled[~self.terminal[sampled]]))
        before = np.append(0, np.searchsorted(owners.state, sampled, "right"))
        work = before + np.arange(len(runs))
        return np.array(np.interp(fractions * work[-1], work, runs), np.int64)

    def part(self, first: int, stop: int) -> Part:
        each = self.storable if stop - first == len(self.states) else None
        if isinstance(each, TooLarge):
            raise each
        return self.rows_of(Wanted(np.arange(first, stop, dtype=np.int64)), each)

    def rows_of(self, wanted: Wanted, each: PerState | None = None) -> Part:
        """Their states count from 0. Without `each`, their size is estimated and checked first."""
        acting, count = self.acting(wanted.states, wanted.step), len(wanted.states)
        each = each or self.estimate(acting, wanted.step)
        if wanted.actions is not None:
            each = each.of_one_pair()
        errors, size = [4 * ROUNDOFF], self.block_size(each)
        pairs, entries = each.pairs * len(acting), each.entries * len(acting)
        with fitting((count, pairs, entries), self.source.file, self.line, self.solving):
            blocks = self._blocks(wanted, size, errors)
            part = joined(blocks, count, int(1.2 * pairs), int(1.2 * entries))
        return part._replace(rounding=max(errors))

    def block_size(self, each: PerState) -> int:
        """How many states to build at a time."""
        return max(
            1, int(min(BLOCK / max(each.candidates, 1), _BLOCK_ENTRIES / max(each.entries, 1)))
        )

    def _blocks(self, wanted: Wanted, size: int, errors: list[float]) -> Iterator[RowBlock]:
        """Blocks of this many states, a thread for each. Their rounding goes to `errors`."""
        mean, threads = Mean(self.graph, self.dynamics.reward.ref), thread_count()
        states, pairs, entries = len(wanted.states), 0, 0
        spans = [(first, first + size) for first in range(0, states, size)]

        def attempt(first: int, stop: int) -> RowBlock | InputError:
            # Raised in order below, so that the fault reported does not depend on timing.
            try:
                return self._block(wanted.cut(first, stop), mean, errors)
            except InputError as error:
                return error

        for at in range(0, len(spans), threads):
            for block in spread(attempt, spans[at : at + threads]):
                if isinstance(block, InputError):
                    raise block
                pairs, entries = pairs + len(block.reward), entries + len(block.successor)
                ensure_fits(states, pairs, entries, self.source.file, self.line, self.solving)
                yield block

    def pairs_of(self, wanted: Wanted) -> tuple[Pairs, Integers]:
        """The pairs of a block, ruled out or not, and how many each state has."""
        states, step, actions = wanted
        moment, acts = self.clock.at(step), ~self.terminals.at(step).mask[states]
        if actions is not None:
            return self.choices.taking(states[acts], actions[acts], moment), acts.astype(np.int64)
        pairs = self.choices.allowed(self.choices.candidates(states[acts], moment))
        pair_counts = np.diff(np.searchsorted(pairs.state, states, "right"), prepend=0)
        if (stuck := acts & (pair_counts == 0)).any():
            cause = (
                f"{moment.when}the state {self.states[int(states[stuck.argmax()])]} has no action"
            )
            fix = "allow one, make the state terminal, or rule it out with 'where'"
            raise self.source.error(cause, fix, self.choice_line)
        return pairs, pair_counts

    def _block(self, wanted: Wanted, mean: Mean, errors: list[float]) -> RowBlock:
        dynamics, source = self.dynamics, self.source
        pairs, pair_counts = self.pairs_of(wanted)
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
        return without_ruled_out(block, wanted.states, *self.terminals.fatal_around(wanted.step))
