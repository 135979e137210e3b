"""The returns of simulated episodes."""

from collections.abc import Iterator
from math import floor, isfinite, log10
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.solution import Solution
from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, Blocks, DataTable, Facts, Note, Page
from mdpsolve.report.captions import is_average
from mdpsolve.report.numbers import ESTIMATE, Precision, percent_text
from mdpsolve.report.plots import Canvas, label
from mdpsolve.report.text import counted, listed
from mdpsolve.report.writers import CHUNK, Columns, chunks
from mdpsolve.studies.episodes import CUT_SHORT, DEAD_END, HORIZON, IDLE, NEGLIGIBLE
from mdpsolve.studies.simulate import Simulation

_ENDINGS = {HORIZON: "horizon", CUT_SHORT: "cut-short", IDLE: "idle", DEAD_END: "dead-end"}
_QUANTILE_NAMES = {0.0: "least", 0.5: "median", 1.0: "most"}
# More distinct returns than this read better as a histogram.
_MAX_BARS = 30


class SimulationReport(NamedTuple):
    simulation: Simulation
    subject: str

    @property
    def _quantity(self) -> str:
        model = self.simulation.solution.model
        if is_average(model):
            return f"{captions.reward_word(model)} {captions.per(model)}"
        return "total cost" if model.sign < 0 and model.pays else "return"

    def _endings(self) -> tuple[dict[str, int], dict[str, int]]:
        """How many episodes end in each way, and in each terminal state, commonest first."""
        codes, counts = np.unique(self.simulation.endings, return_counts=True)
        ways = {name: int(counts[codes == code].sum()) for code, name in _ENDINGS.items()}
        if not ways["dead-end"]:
            del ways["dead-end"]
        order = np.argsort(-counts, kind="stable")
        order = order[codes[order] >= 0]
        names = self.simulation.solution.model.states.take(codes[order])
        by_state = dict(zip(names, counts[order].tolist(), strict=True))
        return {"terminal": sum(by_state.values()), **ways}, by_state

    def _cautions(self, cut_short: int) -> list[str]:
        run, model = self.simulation, self.simulation.solution.model
        cautions = []
        if model.start is None and np.count_nonzero(run.start) > 1:
            cautions.append("the model has no start, so episodes begin in any state, equally often")
        weight = model.discount**run.steps
        if run.times is not None:
            weights = model.discount ** run.times[run.endings == CUT_SHORT]
            cut_short, weight = int(np.sum(weights > NEGLIGIBLE)), weights.max(initial=0.0)
        if cut_short and not is_average(model) and weight > 1.01 * NEGLIGIBLE:
            later = f", which still weighs {weight:.2g}" if weight < 1 else ""
            cautions.append(
                f"{counted(cut_short, 'episode')} had not ended after {run.steps:,} steps. The "
                f"mean, its interval and the quantiles leave out what would follow{later}; "
                "--steps allows more"
            )
        return cautions

    def _calculated(self) -> dict[str, str]:
        """The policy's value, which is called exact only if it is proven."""
        solution, value = self.simulation.from_start, self.simulation.exact
        if solution is None or value is None:
            return {}
        precision = Precision.of_start(solution)
        return {"Estimate" if precision.bound is None else "Exact": precision.text(value)}

    def blocks(self, page: Page) -> Blocks:
        run, model = self.simulation, self.simulation.solution.model
        yield from captions.heading(model, self.subject, self.draw)
        facts = {f"Mean {self._quantity}": _mean_text(run)}
        if not isinstance(run.solution, Solution):
            from mdpsolve.report.beliefs import value_text

            facts["Exact"] = value_text(run.solution)
        facts |= self._calculated()
        if run.deviation is not None:
            facts["Standard deviation"] = f"{float(f'{run.deviation:.4g}'):.12g}"
        ways, by_state = self._endings()
        words = {
            "horizon": "at the horizon",
            "cut-short": f"stopped after {counted(run.steps, 'step')}",
            "idle": "idle for ever",
            "dead-end": "in a dead end",
        }
        if run.times is not None and run.lengths.max() < run.steps:
            words["cut-short"] = "stopped once the discount left nothing that counts"
        episodes = len(run.returns)
        ends = (f"{percent_text(n / episodes)} in {name}" for name, n in by_state.items())
        parts = [listed(ends, len(by_state))] * bool(by_state)
        parts += [f"{percent_text(ways[k] / episodes)} {words[k]}" for k in words if ways.get(k)]
        facts["Endings"] = ", ".join(parts)
        if np.ptp(run.lengths):
            facts["Steps"] = f"{run.lengths.mean():,.1f} on average, {run.lengths.max():,} at most"
        if run.times is not None:
            mean, most = Precision(digits=4).texts([run.times.mean(), run.times.max()])
            facts["Time"] = f"{mean} on average, {most} at most"
        yield Facts(facts)
        yield BREAK
        names = [_QUANTILE_NAMES.get(level, f"{level:.0%}") for level in run.quantiles]
        texts = ESTIMATE.texts(list(run.quantiles.values()))
        if not page.fits(Note("  ".join(texts))):
            texts = Precision(digits=4).texts(list(run.quantiles.values()))
        yield DataTable({name: [text] for name, text in zip(names, texts, strict=True)}, names)
        yield BREAK
        yield from captions.cautions(self._cautions(ways["cut-short"]))
        warm_up = f", each after up to {counted(run.warm_up, 'uncounted step')}" * bool(run.warm_up)
        yield Note.aside(f"{counted(episodes, 'episode')}{warm_up}, seed {run.seed}")

    def document(self) -> dict[str, Any]:
        run, (ways, by_state) = self.simulation, self._endings()
        bounds = () if isinstance(run.solution, Solution) else ("lower_bound", "upper_bound")
        return {
            **captions.question_fields(run.solution.model),
            "status": run.solution.status,
            "episodes": len(run.returns),
            "steps": run.steps,
            "warm_up": run.warm_up,
            "seed": run.seed,
            "mean": run.mean,
            "confidence": 0.95,
            "confidence_interval": run.interval,
            "standard_deviation": run.deviation,
            "quantiles": {f"{level:g}": value for level, value in run.quantiles.items()},
            "exact": run.exact,
            **{key: getattr(run.solution, key) for key in bounds},
            "error_bound": run.solution.error_bound,
            "mean_steps": run.lengths.mean(),
            **({} if run.times is None else {"mean_time": run.times.mean()}),
            "endings": ways,
            "terminal_states": by_state,
            "notes": self._cautions(ways["cut-short"]),
        }

    def sheet(self) -> Iterator[Columns]:
        run = self.simulation
        for episodes in chunks(np.arange(len(run.returns)), CHUNK):
            codes = run.endings[episodes]
            names = iter(run.solution.model.states.take(codes[codes >= 0]))
            yield {
                "episode": episodes + 1,
                "return": run.returns[episodes],
                "steps": run.lengths[episodes],
                **({} if run.times is None else {"time": run.times[episodes]}),
                "ending": [_ENDINGS.get(code, "terminal") for code in codes.tolist()],
                "terminal_state": [next(names) if code >= 0 else "" for code in codes.tolist()],
            }

    def draw(self, figure: Canvas) -> None:
        run, axes = self.simulation, figure.subplots()
        finite = run.returns[np.isfinite(run.returns)]
        values, counts = np.unique(finite, return_counts=True)
        if len(values) <= _MAX_BARS or np.ptp(values) < 1e-9 * np.abs(values).max():
            axes.vlines(values, 0, counts, linewidth=8, alpha=0.7)
        else:
            bins = min(int(len(run.returns) ** 0.5), 60)
            axes.hist(finite, bins, alpha=0.7, edgecolor="white", linewidth=0.5)
        axes.axvline(run.mean, color="C1", label=f"mean {ESTIMATE.text(run.mean)}")
        exact = run.exact
        if exact is not None and isfinite(exact):
            ((name, text),) = self._calculated().items()
            axes.axvline(exact, color="black", linestyle=":", label=f"{name.lower()} {text}")
        heading = label(captions.title(run.solution.model, self.subject))
        unseen = len(run.returns) - len(finite)
        left_out = f" (not drawn: {unseen:,} infinite)" * bool(unseen)
        axes.set(xlabel=self._quantity + left_out, ylabel="episodes", title=heading, ylim=(0, None))
        axes.legend()


def _mean_text(run: Simulation) -> str:
    """The mean and its interval, to the second digit of the interval's half width."""
    if run.interval is None or (half := run.interval[1] - run.mean) <= 1e-9 * abs(run.mean):
        return ESTIMATE.text(run.mean)
    place = Precision(10.0 ** (floor(log10(half)) - 1) / 2.5, digits=12)
    mean, low, high = place.texts([run.mean, *run.interval])
    return f"{mean} (95% confidence interval {low} to {high})"
