"""The table form. Its sums are taken in 100-digit decimals, and only their results are rounded."""

from collections.abc import Mapping
from decimal import Context, Decimal, localcontext
from functools import partial
from typing import Any, SupportsIndex

import numpy as np

from mdpsolve.model.process import Outcomes
from mdpsolve.numerics.arrays import Floats, Integers, Mask, is_one, pointers
from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import finite
from mdpsolve.spec.form import Form, Part, RowBlock, joined
from mdpsolve.spec.formula import Origin
from mdpsolve.spec.named_tables import named_table
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.observations import read_observations
from mdpsolve.spec.payoffs import Decimals, Payoffs
from mdpsolve.spec.records import FAULTY, Records, check_spelling
from mdpsolve.spec.ruled_out import fatal_states, stored_outcomes, without_ruled_out
from mdpsolve.spec.source import (
    ANY,
    REST_TOLERANCE,
    Source,
    endless_gain,
    negative_probability,
    wrong_sum,
)
from mdpsolve.support.errors import Fault, InputError
from mdpsolve.support.names import ListedNames, Names, look_alikes, typed_apart

_ZERO, _ONE, _NAN = Decimal(0), Decimal(1), Decimal("nan")
# Reads a plain number at once. A formula is NaN to it, and a number near the limit infinite.
_LITERAL = Context(prec=100, Emin=-400, Emax=300, traps=[]).create_decimal
# Terms that cancel to this share of their size differ only by the last of the 100 digits.
_CANCELLED = Decimal("1e-90")


class TableForm(Form):
    """Outcomes are sorted by pair. `order` gives each one's record, and `firsts` each pair's."""

    builds_in_parts = False

    def __init__(self, source: Source, fields: Mapping[str, Node], records: Records) -> None:
        self.source, self.records = source, records
        self._name_everything(fields)
        state = self._positions("state", self.states, "state")
        action = self._positions("action", self.actions, "action")
        to = self._positions("to", self.states, "state")
        self.order = np.lexsort((action, state))
        state, action, self.to = state[self.order], action[self.order], to[self.order]
        self.firsts = _run_starts(state, action)
        self.widths = np.diff(self.firsts, append=len(state))
        self.pair_state, self.pair_action = state[self.firsts], action[self.firsts]
        known = self.pair_state[self.pair_state >= 0]
        self.pair_counts = np.bincount(known, minlength=len(self.states))
        self.terminal_value = np.zeros(len(self.states))
        self._has_infinity = False
        with localcontext(exact.DIGITS):
            self.probability, self.totals = self._probabilities()
            self.paid = np.full(len(state), _ZERO)
            if any(records.reward):
                self.paid = self._decimals(records.reward, {"": _ZERO}, pays=True)
            if "rewards" in fields:
                self._add_rewards(fields["rewards"])
        if records.diverted:
            # Only now, as rewards go by the next state that the record names.
            to[records.diverted] = self.states.index(records.terminal[-1])
            self.to = to[self.order]
        # The outcomes that rule their pairs out. In sums they count as 0.
        self.barring = np.zeros(len(state), bool)
        if self._has_infinity:
            infinite = np.fromiter(map(Decimal.is_infinite, self.paid), bool, len(state))
            self.paid[infinite], self.barring = _ZERO, infinite & (self.probability > 0)
        self.fatal = fatal_states(self.terminal_value)
        self.by_outcome = np.any(self.paid != np.repeat(self.paid[self.firsts], self.widths))
        self.observations = None
        if "observations" in fields:
            with source.noting():
                arrivals = action[self.probability > 0], self.to[self.probability > 0]
                self._check_same_actions(fields["observations"].key_line)
                self.observations = read_observations(self, fields["observations"], arrivals)

    def _fault(self, cause: str, fix: str, line: int | None) -> None:
        self.source.note([Fault(cause, fix, self.records.file, line)])

    def _name_everything(self, fields: Mapping[str, Node]) -> None:
        source, records = self.source, self.records
        states, actions, terminal = (
            source.names(fields[key], kind) if key in fields else {}
            for key, kind in [("states", "state"), ("actions", "action"), ("terminal", "state")]
        )
        terminal |= {name: None for name in records.terminal if name not in terminal}
        if states and records.diverted:
            states.setdefault(records.terminal[-1])
        with source.noting():
            check_spelling(records, states | terminal)
        sources, codes = records.coded["state"]
        # Each acting state's first record.
        acting = dict(zip(sources, np.unique(codes, return_index=True)[1].tolist(), strict=True))
        keyed = {state: line for (state, action), line in records.key_lines.items() if not action}
        keyed = {state: line for state, line in keyed.items() if state not in terminal}
        self.states = ListedNames(states or dict.fromkeys([*keyed, *sources, *terminal]))
        self.actions = ListedNames(actions or records.coded["action"][0])
        if not records.state:
            raise InputError("there are no transitions", "give at least one", records.file)
        if ANY in self.states or ANY in self.actions:
            fix = 'list each one: "*" works only in rewards and observations'
            raise InputError('"*" cannot name a state or action', fix, records.file)
        self.terminal = np.zeros(len(self.states), bool)
        for name, line in terminal.items():
            with source.noting():
                self.terminal[source.position(name, self.states, "state", line)] = True
            if name in acting:
                fix = "remove its actions, or take it out of terminal"
                first = records.line[acting[name]]
                self._fault(f"the terminal state '{name}' has actions", fix, first)
        with_keys = {state for state, action in records.key_lines if action}
        for name, line in (states | keyed).items():
            if name not in acting and name not in terminal and name not in with_keys:
                fix = "give it one, or list it under terminal"
                source.fault(f"the state '{name}' has no action", fix, line)

    def _positions(self, column: str, names: Names, kind: str) -> Integers:
        """Each record's state or action. Unknown ones are noted, and numbered below 0."""
        distinct, codes = self.records.coded[column]
        found = [names.find(name) for name in distinct]
        for code in [code for code, position in enumerate(found) if position is None]:
            name, record = distinct[code], int(np.argmax(codes == code))
            fix, line = self.source.suggest(name, names), self.records.line[record]
            if column == "to":
                fix = f"{fix} (a new state needs actions, or a place under terminal)".lstrip()
            else:
                action = name if kind == "action" else ""
                line = self.records.key_lines.get((self.records.state[record], action), line)
            self._fault(f"there is no {kind} '{name}'", fix, line)
            found[code] = -1 - code
        return np.array(found, np.int64)[codes]

    def _decimal(self, text: str, line: int | None, file: str, pays: bool) -> Decimal:
        """A number, or NaN once its fault is noted. A payoff's infinity may rule an action out."""
        if (number := _LITERAL(text)).is_finite():
            return number
        source, origin = self.source, Origin(text, file, line)
        with source.noting():
            value = source.evaluated(origin)
            if not (pays and isinstance(value, float)):
                return exact.to_decimal(finite(value, origin))
            if source.sign * value > 0:
                raise origin.error(*endless_gain(source.sign))
            self._has_infinity = True
            return Decimal(value)
        return _NAN

    def _decimals(self, texts: list[str], words: Mapping[str, Decimal], pays: bool) -> Decimals:
        """A column of the records, in sorted order."""
        values = np.fromiter(map(_LITERAL, texts), object, len(texts))
        others = np.flatnonzero(~np.fromiter(map(Decimal.is_finite, values), bool, len(texts)))
        known = {FAULTY: _NAN, **words}
        for record in others.tolist():
            if (text := texts[record]) not in known:
                line = self.records.line[record]
                known[text] = self._decimal(text, line, self.records.file, pays)
            values[record] = known[text]
        return values[self.order]

    def _pair(self, pair: SupportsIndex) -> tuple[str, int | None]:
        """What a message calls a pair, and its line."""
        records, record = self.records, self.order[self.firsts[pair]]
        state, action = records.state[record], records.action[record]
        line = records.key_lines.get((state, action), records.line[record])
        return f"'{action}' in '{state}'", line

    def _probabilities(self) -> tuple[Floats, Floats]:
        """Each outcome's probability as stated, and each pair's sum of them."""
        texts = self.records.prob
        stated = self.stated = self._decimals(texts, {"": _ONE, "rest": _ZERO}, pays=False)
        pair_of = np.repeat(np.arange(len(self.firsts)), self.widths)
        if "rest" in texts:
            rests = np.flatnonzero(np.array([text == "rest" for text in texts])[self.order])
            left = _ONE - np.add.reduceat(stated, self.firsts)[pair_of[rests]]
            stated[rests] = np.where(left.astype(float) > REST_TOLERANCE, left, np.array(_ZERO))
            for pair in np.flatnonzero(np.bincount(pair_of[rests]) > 1):
                what, line = self._pair(pair)
                self._fault(f"{what} has more than one 'rest'", "keep one", line)
                stated[self.firsts[pair]] = _NAN
        probability = stated.astype(float)
        self.exact_totals = np.add.reduceat(stated, self.firsts)
        totals = self.exact_totals.astype(float)
        for at in np.flatnonzero(probability < 0):
            line = self.records.line[self.order[at]]
            self._fault(*negative_probability(self._pair(pair_of[at])[0], probability[at]), line)
        # A sum that is NaN has had its fault noted.
        for pair in np.flatnonzero(~is_one(totals) & ~np.isnan(totals)):
            what, line = self._pair(pair)
            cause, fix = wrong_sum(what, probability[self.firsts[pair] :][: self.widths[pair]])
            action = self.records.action[self.order[self.firsts[pair]]]
            for both in [names for names in look_alikes(self.actions) if action in names]:
                fix = f"{typed_apart('action', *both)}: spell them alike"
            self._fault(cause, fix, line)
        return probability, totals

    def _payoffs(self) -> Payoffs:
        pairs = list(zip(self.pair_state.tolist(), self.pair_action.tolist(), strict=True))
        shape = self.states, self.actions, self.terminal, pairs, self.widths, self.to
        return Payoffs(self.source, *shape, partial(self._decimal, pays=True))

    def _add_rewards(self, node: Node) -> None:
        source = self.source
        if named := named_table(source, node):
            from mdpsolve.spec.reward_tables import read_reward_table, reward_tree

            table = source.once("rewards", lambda: read_reward_table(source, named))
            acting = int(np.count_nonzero(~self.terminal))
            tree = reward_tree(source, table, self.states, self.actions, acting)
            with source.inside(table.file):
                paid, values = self._payoffs().read(tree, padded=True)
        else:
            paid, values = self._payoffs().read(node)
        self.paid = self.paid + paid
        for state, value in values.items():
            self.terminal_value[state] = source.sign * float(value) + 0.0

    def _check_same_actions(self, line: int | None) -> None:
        if self.barring.any() or self.fatal is not None:
            cause = "with observations, no reward or cost can be infinite"
            self.source.fault(cause, "give a finite one: hidden states share their actions", line)
        counts, used = self.pair_counts, set(self.pair_action.tolist())
        for state in np.flatnonzero((counts < len(used)) & (counts > 0)).tolist():
            lacking = max(used - set(self.pair_action[self.pair_state == state].tolist()))
            if lacking >= 0:
                cause = f"the state '{self.states[state]}' has no action '{self.actions[lacking]}'"
                fix = "with observations, give all states the same actions"
                self.source.fault(cause, fix, line)

    def _mean_rewards(self) -> Floats:
        means = self.paid[self.firsts]
        if self.by_outcome:
            with localcontext(exact.DIGITS):
                terms = self.stated * self.paid
                sums = np.add.reduceat(terms, self.firsts)
                sums[abs(sums) <= np.add.reduceat(abs(terms), self.firsts) * _CANCELLED] = _ZERO
                means = sums / self.exact_totals
        mean: Floats = means.astype(float)
        if len(wrong := np.flatnonzero(~np.isfinite(mean))):
            what, line = self._pair(wrong[0])
            fix = exact.TOO_LARGE[1]
            raise InputError(f"the reward of {what} is too large", fix, self.records.file, line)
        barred = np.logical_or.reduceat(self.barring, self.firsts)
        return np.where(barred, -np.inf, self.source.sign * mean + 0.0)

    def part(self, first: int, stop: int) -> Part:
        pair_count = len(self.firsts)
        pair_of = np.repeat(np.arange(pair_count), self.widths)
        kept = np.flatnonzero(self.probability > 0)
        kept = kept[np.argsort((pair_of * len(self.states) + self.to)[kept], kind="stable")]
        starts = _run_starts(pair_of[kept], self.to[kept])
        probability = self.probability[kept]
        if len(starts) < len(kept):
            with localcontext(exact.DIGITS):
                probability = np.add.reduceat(self.stated[kept], starts).astype(float)
        pair_of, successor = pair_of[kept[starts]], self.to[kept[starts]]
        block = RowBlock(
            self.pair_counts,
            self.pair_action,
            self._mean_rewards(),
            np.bincount(pair_of, minlength=pair_count),
            successor,
            probability / self.totals[pair_of],
        )
        rows, action, *_ = joined([without_ruled_out(block, 0, self.fatal)], 0, 0, 0)
        inside = (first <= (state := rows.pair_state())) & (state < stop)
        rows = rows if inside.all() else rows.keep(inside)
        rows = rows._replace(first_pair=rows.first_pair[first : stop + 1])
        return Part(rows, action[inside])

    def whole(self, part: Part, used: Mask | None = None) -> dict[str, Any]:
        fields = super().whole(part) | {"observations": self.observations}
        if self.by_outcome:
            kept = self.probability > 0
            probability = self.probability / np.repeat(self.totals, self.widths)
            paid = np.where(self.barring, -np.inf, self.source.sign * self.paid.astype(float) + 0.0)
            outcomes = Outcomes(
                pointers(np.add.reduceat(kept.astype(np.int64), self.firsts)),
                self.to[kept].astype(np.uint32),
                probability[kept],
                paid[kept],
            )
            stored = stored_outcomes(self.pair_counts, outcomes, self.fatal)
            fields["unmerged"] = partial(Outcomes, *stored)
        return fields

    def start(self, node: Node | None) -> Floats | None:
        if node is None and self.observations:
            return ~self.terminal / np.count_nonzero(~self.terminal)
        return super().start(node)


def _run_starts(major: Integers, minor: Integers) -> Integers:
    changed = (major[1:] != major[:-1]) | (minor[1:] != minor[:-1])
    return np.flatnonzero(np.concatenate([[True], changed]))
