"""What `fit --hidden-states` found."""

from typing import Any, NamedTuple

import numpy as np

from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, Blocks, DataTable, Note, Page, Role
from mdpsolve.report.text import counted
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.solvers.pomdp.fitting import HiddenFit

# With fewer, a probability is not known even to one digit.
_FEW_STEPS = 10


class HiddenFitReport(NamedTuple):
    fit: HiddenFit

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
        cells: dict[str, Any] = {"state": str, "action": str, "count": "{:,.1f}".format}
        cells[word] = "{:.4g}".format
        shown = records[: page.shown(len(records))]
        columns = {key: [text(record[key]) for record in shown] for key, text in cells.items()}
        yield DataTable(columns, ["count", word])
        yield from page.rest(len(records), "pair")
        yield BREAK
        yield from captions.cautions(self._cautions())
        size = f"{counted(round(counts.sum()), 'step')} in {counted(episodes, 'episode')}"
        rounds = counted(len(history), "round")
        yield Note(f"{size}; log-likelihood {history[-1]:.2f} after {rounds}", Role.FAINT)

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
