"""What a learner learned, and how it scored."""

from collections.abc import Sequence
from math import isnan
from typing import Any

import numpy as np

from mdpsolve.model.policy import Policy
from mdpsolve.model.transitions import ActionLists
from mdpsolve.numerics.arrays import Integers
from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, Blocks, DataTable, Facts, Note, Page, Role
from mdpsolve.report.captions import is_average
from mdpsolve.report.numbers import ESTIMATE, Precision, score_text, seconds_text
from mdpsolve.report.plots import Canvas, label
from mdpsolve.report.solution import SolutionReport
from mdpsolve.report.text import counted
from mdpsolve.report.writers import columns_of
from mdpsolve.solvers.learning import records as at
from mdpsolve.studies.learn import Learning, mean_and_margin
from mdpsolve.studies.results import headline
from mdpsolve.studies.scorer import Score
from mdpsolve.support.errors import InputError

DIVERGENCE = "diverged: the estimates grew without bound; try a smaller --alpha, or other features"
# The name of each score, and what follows its number.
SCORES = {
    "value_error": ("Value error", " (root mean square over the states visited)"),
    "policy_loss": ("Policy loss", ""),
    "mean_return": ("Return earned", " an episode, while learning"),
    "reward_per_step": ("Reward per step", ", while learning"),
    "regret": ("Regret", " in all"),
}


class LearningReport(SolutionReport):
    """The first seed's estimates, and all the seeds' scores."""

    marks_best, others_heading = False, "or"

    def __init__(self, learning: Learning, states: Integers | None = None, **view: Any) -> None:
        super().__init__(learning.solution, states, **view)
        if self.q and not learning.learned.has_q:
            raise InputError(f"{learning.settings.name} learns no Q-values here", "drop --q")
        self.learning, self.subject = learning, f"learned by {learning.settings.name}"
        target = learning.settings.target
        self._target = None
        if target is not None:
            self._target = Policy.of_probabilities(self.model, target[: self.model.rows.pair_count])

    def marked(self, states: Integers) -> ActionLists:
        if self._target is None:
            return super().marked(states)
        lists, chance = self._target.chances(states)
        return lists.keep(chance > 0)

    def more_numbers(self, states: Integers) -> dict[str, list[str]]:
        exact = self.learning.exact
        precision = ESTIMATE if is_average(self.model) else Precision.of(exact)
        name = "planned (estimate)" if precision.bound is None else "exact"
        return {name: precision.at(states).texts(exact.values[states])}

    def blocks(self, page: Page) -> Blocks:
        learning, runs = self.learning, self.learning.runs
        yield from captions.heading(self.model, self.subject, self.draw)
        yield from self._sections(page)
        yield from self._weight_table(page)
        yield Facts(self.facts())
        yield from captions.cautions(self._notes())
        if learning.diverged:
            count = sum(run.diverged for run in runs)
            yield Note(f"Diverged in {count:,} of {counted(len(runs), 'run')}.", Role.BAD)
        steps, episodes = runs[0].scores[-1][:2]
        cut = f" ({runs[0].cut_short:,} cut short)" * bool(runs[0].cut_short)
        work = f"{counted(steps, 'step')}, {counted(episodes, 'episode')}{cut}"
        yield Note.aside(f"{work}, seed {runs[0].seed}, {seconds_text(runs[0].seconds)}")
        if len(runs) > 1:
            over = f"Scores are means over seeds {runs[0].seed} to {runs[-1].seed}"
            yield Note.aside(f"{over}, with 95% confidence intervals.")

    def facts(self) -> dict[str, str]:
        facts, exact = super().facts(), self.learning.exact
        name = captions.headline_name(self.model).capitalize()
        if name in facts and (truth := headline(exact)) is not None:
            precision = Precision.of_start(exact)
            word = "planned, also an estimate" if precision.bound is None else "exact"
            facts[name] += f" (estimate; {word}: {precision.text(truth)})"
        episodic = self.learning.settings.env.ends.any()
        for key, (name, remark) in SCORES.items():
            mean, margin = mean_and_margin(self.learning.scores(key))
            if not isnan(mean) and not (key == "reward_per_step" and episodic):
                spread = "" if margin is None else f" +/- {score_text(margin, 2)}"
                if self.model.sign < 0:
                    name = name.replace("Reward", "Cost").replace("Return earned", "Cost paid")
                facts[name] = f"{score_text(mean)}{spread}{remark}"
        return facts

    def _notes(self) -> list[str]:
        settings, notes = self.learning.settings, list(self.learning.exact.notes)
        if unvisited := self.learning.runs[0].unvisited:
            notes.append(f"{counted(unvisited, 'state')} never visited")
        steady = settings.rule.acting == at.EPSILON_GREEDY and settings.explore.is_constant
        if settings.method.on_policy and steady and (epsilon := settings.explore.first):
            notes.append(
                f"at a constant epsilon, {settings.name} approaches the answer of "
                f"`solve --epsilon {epsilon:g}`, not the optimum that it is scored against"
            )
        return notes

    def _weights(self) -> dict[str, dict[str, float]]:
        """Each formula's weight, by action or for the value."""
        basis, weights = self.learning.settings.basis, self.learning.learned.weights
        if basis is None or not basis.names or weights is None:
            return {}
        owners: Sequence[str] = self.model.actions if self.learning.learned.has_q else ["value"]
        rows = zip(owners, weights.tolist(), strict=True)
        return {owner: dict(zip(basis.names, row, strict=True)) for owner, row in rows}

    def _weight_table(self, page: Page) -> Blocks:
        if weights := self._weights():
            owners = list(weights)[: page.shown(len(weights))]
            columns = columns_of([weights[owner] for owner in owners])
            numbers = {name: ESTIMATE.texts(each) for name, each in columns.items()}
            yield DataTable({"weights for": owners, **numbers}, numbers)
            yield BREAK

    def policy_fields(self) -> dict[str, Any]:
        if self._target and self._target.is_random:
            return {"policy": self.listing.by_action(self._target.chances, positive=True)}
        return {"policy": self.listing.actions(self.solution.policy)}

    def policy_columns(self, states: Integers) -> dict[str, Any]:
        actions = self.listing.action_columns(self.solution.policy[states])
        return {**actions, "exact": self.learning.exact.values[states]}

    def document(self) -> dict[str, Any]:
        learning, fields = self.learning, super().document()
        first = learning.runs[0]
        summary: dict[str, Any] = {
            "status": "diverged" if learning.diverged else "learned",
            "seed": first.seed,
            "steps": first.scores[-1].steps,
            "episodes": first.scores[-1].episodes,
            **{key: learning.mean(key) for key in SCORES},
        }
        if len(learning.runs) > 1:
            summary["intervals"] = {key: learning.interval(key) for key in SCORES}
        if weights := self._weights():
            fields["weights"] = weights
        runs = [
            {"seed": run.seed, **run.scores[-1]._asdict(), "cut_short": run.cut_short}
            | {"unvisited": run.unvisited, "diverged": run.diverged}
            for run in learning.runs
        ]
        return summary | fields | summary | {"runs": runs, "notes": self._notes()}

    def draw(self, figure: Canvas) -> None:
        runs = self.learning.runs
        length = min(len(run.scores) for run in runs)
        # By field, run and point.
        table = np.array([run.scores[:length] for run in runs], float).transpose(2, 0, 1)
        field = dict(zip(Score._fields, table, strict=True))
        per = "steps" if is_average(self.model) else "episodes"
        earned = field["reward_per_step" if is_average(self.model) else "mean_return"] * field[per]
        done = np.diff(field[per], prepend=0)
        lately = np.diff(np.nan_to_num(earned), prepend=0) / np.where(done, done, np.nan)
        panels = {
            "value error": field["value_error"],
            "policy loss": field["policy_loss"],
            f"{captions.reward_word(self.model)} per {per[:-1]}, while learning": lately,
            "regret so far": field["regret"],
        }
        figure.set_size_inches(9, 6)
        figure.suptitle(label(captions.title(self.model, self.subject)))
        steps, places = field["steps"].mean(axis=0), figure.subplots(2, 2, sharex=True)
        for place, (name, numbers) in zip(places.flat, panels.items(), strict=True):
            mean, margin = np.array(list(map(mean_and_margin, numbers.T)), float).T
            mean[~np.isfinite(mean)] = np.nan
            place.plot(steps, mean, marker=".")
            place.fill_between(steps, mean - margin, mean + margin, alpha=0.25)
            place.set_title(name + " (infinite in the gaps)" * bool(np.isinf(numbers).any()))
            if name == "value error" and np.all(mean > 0):
                place.set_yscale("log")
        for place in places[1]:
            place.set_xlabel("steps")
