"""Tables whose outcomes have rates in place of probabilities, or have durations."""

from collections.abc import Mapping
from decimal import Decimal, localcontext
from typing import SupportsIndex

import numpy as np

from mdpsolve.model.timing import Timing
from mdpsolve.numerics.arrays import Floats, Mask
from mdpsolve.spec import exact
from mdpsolve.spec.form import Part, RowBlock, joined
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.payoffs import Decimals
from mdpsolve.spec.records import Records
from mdpsolve.spec.source import Source
from mdpsolve.spec.table import TableForm
from mdpsolve.spec.timing import NO_TIME, negative, stored_timed, timeless, timeless_loop
from mdpsolve.support.errors import InputError

_ZERO = Decimal(0)


class TimedTableForm(TableForm):
    """Each outcome is an entry of its own, as two with one next state may differ in time."""

    is_timed = True

    def __init__(self, source: Source, fields: Mapping[str, Node], records: Records) -> None:
        count = len(records.state)
        self.texts = {
            key: [*each, *[""] * (count - len(each))] for key, each in records.timing.items()
        }
        # What is kept tells one program from another.
        source.kept["timing"] = sorted(self.texts.items()), None
        self.exponential = "rate" in self.texts
        self._check_columns(source, fields, records)
        super().__init__(source, fields, records)
        self.pair_of = np.repeat(np.arange(len(self.firsts)), self.widths)
        with localcontext(exact.DIGITS):
            if not self.exponential:
                self.rate_or_duration = self._times("duration").astype(float)
            rates = self._reward_rates(fields.get("reward_rate")).astype(float)
        self.barring |= np.isinf(rates) & (self.probability > 0)
        self.reward_rate = source.sign * np.where(np.isinf(rates), 0.0, rates) + 0.0
        if self.exponential:
            waiting = self.firsts[endless := self.rate_or_duration == 0]
            self.to[waiting], self.paid[waiting] = self.pair_state[endless], _ZERO

    def _check_columns(self, source: Source, fields: Mapping[str, Node], records: Records) -> None:
        def error(cause: str, fix: str, texts: list[str]) -> InputError:
            first = next((at for at, text in enumerate(texts) if text), 0)
            return InputError(cause, fix, records.file, next(iter(records.line[first:]), None))

        if not self.texts.keys() & {"rate", "duration"}:
            if node := fields.get("reward_rate"):
                raise source.error(*NO_TIME, node.key_line)
            raise error(*NO_TIME, self.texts["reward_rate"])
        if self.exponential and "duration" in self.texts:
            cause = "the table has both rates and durations"
            raise error(cause, "keep one: rates fix how long a step takes", self.texts["duration"])
        if self.exponential and any(records.prob):
            cause = "the table has both rates and probabilities"
            fix = "write every outcome as {to: ..., rate: ...}, or in a file keep only that column"
            raise error(cause, fix, records.prob)
        if node := fields.get("observations"):
            cause = "hidden states need steps of equal length, but the table has rates or durations"
            raise source.error(cause, "remove one or the other", node.key_line)

    def _place(self, outcome: SupportsIndex) -> tuple[str, int | None]:
        records, record = self.records, self.order[outcome]
        place = f"for '{records.action[record]}' in '{records.state[record]}'"
        return f"{place}, to '{records.to[record]}'", records.line[record]

    def _times(self, key: str) -> Decimals:
        """The rates or the durations. None may be missing or negative."""
        texts = self.texts[key]
        values = self._decimals(texts, {"": _ZERO}, pays=False)
        for at in np.flatnonzero(np.array([not text for text in texts])[self.order]).tolist():
            place, line = self._place(at)
            self._fault(f"there is no {key} {place}", "give one for every outcome", line)
        for at in np.flatnonzero(values.astype(float) < 0).tolist():
            place, line = self._place(at)
            self._fault(*negative(key, float(values[at]), place), line)
        return values

    def _probabilities(self) -> tuple[Floats, Floats]:
        if not self.exponential:
            return super()._probabilities()
        self.stated = self._times("rate")
        self.rate_or_duration = np.add.reduceat(self.stated, self.firsts).astype(float)
        self.stated[self.firsts[self.rate_or_duration == 0]] = Decimal(1)
        self.exact_totals = np.add.reduceat(self.stated, self.firsts)
        return self.stated.astype(float), self.exact_totals.astype(float)

    def _reward_rates(self, node: Node | None) -> Decimals:
        """Each outcome's: its own, on top of what the spec's key gives it."""
        rates = np.full(len(self.order), _ZERO)
        if texts := self.texts.get("reward_rate"):
            rates = self._decimals(texts, {"": _ZERO}, pays=True)
            if self.exponential:
                rates = self._shared(rates, np.array(list(map(bool, texts)))[self.order])
        if node is None:
            return rates
        if isinstance(node.value, dict):
            acting = {}
            for name, below in node.value.items():
                if (state := self.states.find(name)) is not None and self.terminal[state]:
                    cause = f"no time is spent in the terminal state '{name}'"
                    self.source.fault(cause, "give its value under rewards or costs", below.line)
                else:
                    acting[name] = below
            node = Node(acting, node.line)
        # With rates it is paid before the next state is known.
        summed: Decimals = rates + self._payoffs().read(node, 2 if self.exponential else 3)[0]
        return summed

    def _shared(self, rates: Decimals, given: Mask) -> Decimals:
        """With rates, a pair has one reward rate, which any of its outcomes may state."""
        by_pair = np.full(len(self.firsts), _ZERO)
        pairs, first = np.unique(self.pair_of[given], return_index=True)
        by_pair[pairs] = rates[given][first]
        shared: Decimals = by_pair[self.pair_of]
        for at in np.flatnonzero(given & (abs(shared.astype(float) - rates.astype(float)) > 0)):
            cause = f"{self._pair(self.pair_of[at])[0]} has two reward or cost rates"
            fix = "it is paid while waiting for any outcome: repeat one value, or state it once"
            self._fault(cause, fix, self._place(at)[1])
        return shared

    def part(self, first: int, stop: int) -> Part:
        assert (first, stop) == (0, len(self.states)), "such a table is built whole"
        kept = self.probability > 0
        items = self.firsts if self.exponential else kept
        times = self.rate_or_duration if self.exponential else self.rate_or_duration[kept]
        block = RowBlock(
            self.pair_counts,
            self.pair_action,
            self._mean_rewards(),
            np.bincount(self.pair_of[kept], minlength=len(self.firsts)),
            self.to[kept],
            (self.probability / self.totals[self.pair_of])[kept],
            timing=Timing(self.exponential, times, self.reward_rate[items], np.zeros(len(times))),
        )
        part = joined([stored_timed(block, 0, self.fatal)], 0, 0, 0)
        assert part.timing
        if (pair := timeless_loop(part.rows, part.timing)) is not None:
            state, action = part.rows.pair_state()[pair], part.pair_action[pair]
            what, line = self._pair(
                np.argmax((self.pair_state == state) & (self.pair_action == action))
            )
            raise InputError(*timeless(f"for {what}"), self.records.file, line)
        return part
