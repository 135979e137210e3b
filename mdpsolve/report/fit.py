"""What a log shows, and what it shows too rarely to trust."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Integers
from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, Blocks, DataTable, Facts, Note, Page
from mdpsolve.report.numbers import ESTIMATE
from mdpsolve.report.states import Listing
from mdpsolve.report.text import counted, listed
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.solvers.learning.fitting import Fit
from mdpsolve.solvers.learning.replay import LogValues

if TYPE_CHECKING:
    from mdpsolve.solvers.pomdp.fitting import HiddenFit

# With fewer, a probability is not known even to one digit.
_FEW_STEPS = 10


def _named(fit: Fit, states: Integers) -> str:
    return listed(fit.model.states.take(states[:10]), len(states), 10)


def _log_notes(fit: Fit, stands_in: bool = True) -> list[str]:
    notes = []
    ends = np.flatnonzero(fit.log.terminal)
    if len(ends) and not fit.log.ends_stated:
        notes.append(f"taken as terminal, as the log never leaves them: {_named(fit, ends)}")
    if stands_in and len(dead_ends := fit.dead_ends):
        where = _named(fit, dead_ends)
        notes.append(f"nothing is known of where the log breaks off, so 0 stands in for: {where}")
    return notes


def _size(fit: Fit) -> dict[str, int]:
    return {"steps": len(fit.log.state), "episodes": int(fit.log.begins.sum())}


def _size_text(steps: int, episodes: int) -> str:
    return f"{counted(steps, 'step')} in {counted(episodes, 'episode')}"


class FitReport(NamedTuple):
    fit: Fit

    def _untried(self) -> int:
        rows = self.fit.model.rows
        return int((~rows.terminal()).sum()) * len(self.fit.model.actions) - rows.pair_count

    def _columns(self, pairs: Integers) -> dict[str, list[Any]]:
        states, actions = self.fit.names_of(pairs)
        return {"state": states, "action": actions, "count": self.fit.counts[pairs].tolist()}

    def notes(self) -> list[str]:
        fit, notes = self.fit, _log_notes(self.fit)
        if rare := len(fit.rare_pairs):
            share = f"{rare:,} of {counted(len(fit.counts), 'pair')}"
            notes.append(f"too rare to trust, seen under {fit.rare:,} times: {share}")
        if untried := self._untried():
            notes.append(f"never tried, and so left out of the model: {counted(untried, 'pair')}")
        if len(jumps := fit.log.jumps()):
            notes.append(
                f"the step on line {fit.log.lines[jumps[0]]} does not follow on the one before; "
                "if rows are out of order, the model's start is wrong"
            )
        return notes

    def blocks(self, page: Page) -> Blocks:
        fit, rare = self.fit, self.fit.rare_pairs
        yield from captions.heading(fit.model, "fitted model")
        if len(shown := rare[: page.shown(len(rare))]):
            columns = self._columns(shown)
            columns["seen"] = list(map(str, columns.pop("count")))
            yield DataTable(columns, ["seen"])
            left = len(rare) - len(shown)
            yield Note(f"... {left:,} more: --all prints them" * bool(left))
            yield BREAK
        seen = f"{len(fit.counts):,}, seen {fit.counts.min():,} to {fit.counts.max():,} times"
        yield Facts({"Log": _size_text(**_size(fit)), "Pairs": seen})
        yield from captions.cautions(self.notes())

    def document(self) -> dict[str, Any]:
        fit, model, rare = self.fit, self.fit.model, self._columns(self.fit.rare_pairs)
        counts: dict[str, dict[str, int]] = {}
        for state, action, count, _ in zip(*self.sheet()[0].values(), strict=True):
            counts.setdefault(state, {})[action] = count
        return {
            **captions.question_fields(model),
            **_size(fit),
            "terminal": model.states.take(np.flatnonzero(fit.log.terminal)),
            "dead_ends": model.states.take(fit.dead_ends),
            "counts": counts,
            "rare": [dict(zip(rare, row, strict=True)) for row in zip(*rare.values(), strict=True)],
            "untried": self._untried(),
            "notes": self.notes(),
        }

    def sheet(self) -> list[Columns]:
        counts = self.fit.counts
        return [{**self._columns(np.arange(len(counts))), "rare": counts < self.fit.rare}]


class LogValuesReport(NamedTuple):
    learned: LogValues

    def _notes(self) -> list[str]:
        fit, method, _, _, left_out = self.learned
        notes = _log_notes(fit, stands_in=method == "td")
        cut = f"left out, as the log breaks off first: {counted(left_out, 'return')}"
        return notes + [cut] * bool(left_out)

    def blocks(self, page: Page) -> Blocks:
        fit, method, values, samples, _ = self.learned
        yield from captions.heading(fit.model, f"the log's own policy, by batch {method}")
        shown = page.shown(len(values))
        texts = [text.replace("nan", "-") for text in ESTIMATE.texts(values[:shown])]
        counts = [f"{each:,}" for each in samples[:shown]]
        numbers = {"value (estimate)": texts, "steps" if method == "td" else "returns": counts}
        table = DataTable({"state": fit.model.states[:shown], **numbers}, numbers)
        yield from page.sample(table, len(values), "state")
        yield Facts({"Log": _size_text(**_size(fit))})
        yield from captions.cautions(self._notes())

    def document(self) -> dict[str, Any]:
        fit, method, values, samples, _ = self.learned
        listing = Listing(fit.model, np.arange(len(values)))
        return {
            **captions.question_fields(fit.model),
            "method": method,
            "status": "learned",
            **_size(fit),
            "values": listing.numbers(values),
            "policy": listing.by_action(fit.frequencies.chances),
            "policy_loss": None,
            "samples": dict(zip(fit.model.states, samples.tolist(), strict=True)),
            "notes": self._notes(),
        }

    def sheet(self) -> list[Columns]:
        fit, _, values, samples, _ = self.learned
        known = [None if np.isnan(value) else value for value in values.tolist()]
        return [{"state": fit.model.states[:], "value": known, "samples": samples}]


class HiddenFitReport(NamedTuple):
    fit: "HiddenFit"

    def _records(self) -> list[dict[str, Any]]:
        model, word = self.fit.model, captions.reward_word(self.fit.model)
        reward = model.sign * model.rows.reward.reshape(self.fit.counts.shape) + 0.0
        return [
            {
                "state": model.states[state],
                "action": model.actions[action],
                "count": float(count),
                word: float(reward[state, action]),
            }
            for (state, action), count in np.ndenumerate(self.fit.counts)
        ]

    def _cautions(self) -> list[str]:
        cautions = ["the likelihood was still rising at the end"] * (not self.fit.converged)
        if rare := np.count_nonzero(self.fit.counts < _FEW_STEPS):
            cautions.append(f"{counted(int(rare), 'pair')} had under {_FEW_STEPS} steps to go on")
        return cautions

    def blocks(self, page: Page) -> Blocks:
        model, history, _, counts, episodes = self.fit
        yield from captions.heading(model, "fitted")
        records, word = self._records(), captions.reward_word(model)
        columns = columns_of(records[: page.shown(len(records))])
        columns["count"] = [f"{count:,.1f}" for count in columns["count"]]
        columns[word] = [f"{reward:.4g}" for reward in columns[word]]
        yield from page.sample(DataTable(columns, ["count", word]), len(records), "pair")
        yield from captions.cautions(self._cautions())
        size, rounds = _size_text(round(counts.sum()), episodes), counted(len(history), "round")
        yield Note.aside(f"{size}; log-likelihood {history[-1]:.2f} after {rounds}")

    def document(self) -> dict[str, Any]:
        _, history, converged, counts, episodes = self.fit
        return {
            "hidden_states": len(counts),
            "steps": round(counts.sum()),
            "episodes": episodes,
            "converged": converged,
            "log_likelihood": history[-1],
            "log_likelihoods": history,
            "pairs": self._records(),
            "notes": self._cautions(),
        }

    def sheet(self) -> list[Columns]:
        return [columns_of(self._records())]
