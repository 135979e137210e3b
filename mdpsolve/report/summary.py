"""What `check` found."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.transitions import StorageNeeds
from mdpsolve.numerics.arrays import Floats, Mask
from mdpsolve.report import captions
from mdpsolve.report.blocks import BREAK, Blocks, DataTable, Facts, Heading, Note, Page
from mdpsolve.report.numbers import ESTIMATE
from mdpsolve.report.text import counted, listed
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.spec.memory import gigabytes
from mdpsolve.studies.check import Choice, Summary, timing_of
from mdpsolve.studies.survey import Survey
from mdpsolve.support.errors import InputError

# The outcomes shown of each action, so that several actions fit on a screen.
_LIKELIEST = 8


class SummaryReport(NamedTuple):
    """For each file, its summary or why it has none."""

    results: Mapping[str, Summary | InputError]

    def _summaries(self) -> dict[str, Summary]:
        return {file: each for file, each in self.results.items() if isinstance(each, Summary)}

    def blocks(self, page: Page) -> Blocks:
        for number, (file, summary) in enumerate(self._summaries().items()):
            yield from [BREAK] * bool(number)
            yield Heading(f"{file}: valid", level=1)
            yield Facts(_facts(summary))
            for state, choices in summary.choices.items():
                yield BREAK
                yield from _state_blocks(summary.model, state, summary.step, choices, page)

    def document(self) -> dict[str, Any]:
        results = []
        for file, result in self.results.items():
            record = _record(file, result)
            if isinstance(result, InputError):
                record["errors"] = [fault._asdict() for fault in result.faults]
            else:
                record["labels"] = {k: mask.sum() for k, mask in result.model.labels.items()}
                record["compiled"] = _compiled(result)
            results.append(record)
        return {"valid": all(record["valid"] for record in results), "results": results}

    def sheet(self) -> list[Columns]:
        outcomes = [
            {"file": file, "from": state, "action": action, "to": to, "prob": chance}
            | {
                key: each[to] if isinstance(each, dict) else each
                for key, each in choice.items()
                if key != "outcomes"
            }
            for file, summary in self._summaries().items()
            for state, choices in _compiled(summary).items()
            for action, choice in choices.items()
            for to, chance in choice["outcomes"].items()
        ]
        return [columns_of(outcomes or [_record(*each) for each in self.results.items()])]


def _record(file: str, result: Summary | InputError) -> dict[str, Any]:
    if isinstance(result, InputError):
        return {"file": file, "valid": False, "error": str(result)}
    model, visited = result.model, result.survey.visited
    return {
        "file": file,
        "valid": True,
        **({"unposed": str(model.unposed)} if model.unposed else captions.question_fields(model)),
        "states": len(model.states),
        "terminal_states": result.terminal_states,
        "actions": len(model.actions),
        "pairs": result.survey.pairs,
        "transitions": result.survey.transitions,
        **({"sampled_states": visited} if visited < len(model.states) else {}),
        **({} if result.survey.complete else {"checked_states": visited}),
        **_storage_fields(model, result.survey.needs),
        **({"observations": len(model.observations.names)} if model.observations else {}),
    }


def _storage_fields(model: Model, needs: StorageNeeds | None) -> dict[str, Any]:
    if not needs:
        return {}
    sizes = {"matrix_bytes": needs.matrix, "staged_bytes": needs.staged}
    rounded = {key: each and round(each) for key, each in sizes.items()}
    return {"storage": model.storage, "auto_storage": needs.auto, **rounded}


def _memory_text(needs: StorageNeeds) -> str:
    sizes = {"as a matrix": needs.matrix, "in stages": needs.staged}
    known = ", ".join(f"{gigabytes(size)} {way}" for way, size in sizes.items() if size)
    return f"about {known}; auto takes {needs.auto}"


def _compiled(summary: Summary) -> dict[str, dict[str, dict[str, Any]]]:
    model = summary.model
    return {
        model.states[state]: {
            choice.action: _choice_fields(model, state, choice) for choice in choices
        }
        for state, choices in summary.choices.items()
    }


def _choice_fields(model: Model, state: int, choice: Choice) -> dict[str, Any]:
    names, word = model.states.take(choice.successors), captions.reward_word(model)
    outcomes = dict(zip(names, choice.probabilities.tolist(), strict=True))
    fields = {word: choice.reward, "outcomes": outcomes}
    if model.timing:
        times, fields[f"{word}_rate"] = timing_of(model, state, choice)
        fields[_time_word(model)] = dict(zip(names, times.tolist(), strict=True))
    return fields


def _time_word(model: Model) -> str:
    return "rate" if model.timing and model.timing.exponential else "duration"


def _span(numbers: Floats) -> str:
    return " to ".join(dict.fromkeys(ESTIMATE.texts([numbers.min() + 0.0, numbers.max() + 0.0])))


def _timing_facts(model: Model, found: Survey) -> dict[str, str]:
    if not (timing := model.timing) or not found.time_range:
        return {}
    times = _span(np.array(found.time_range))
    facts = (
        {"Rates": f"{times} events per unit of time"}
        if timing.exponential
        else {"Durations": times}
    )
    if found.reward_rate_range and any(found.reward_rate_range):
        paid = _span(np.array(found.reward_rate_range))
        facts[f"{captions.reward_word(model).title()} rates"] = f"{paid} per unit of time"
    return facts


def _facts(summary: Summary) -> dict[str, str]:
    model, found = summary.model, summary.survey
    sampled = found.visited < len(model.states)

    def some(names: Sequence[str]) -> str:
        return f"{len(names):,}: {listed(names[:4], len(names))}"

    facts = {"Name": model.name, "About": " ".join(model.description.split())}
    facts["Question"] = captions.question(model)
    if model.unposed:
        cause, fix, *_ = model.unposed.faults[0]
        facts["Question"] = f"none yet, as {cause}; {fix}"
    if time := model.time:
        facts["Time"] = f"{time.name}, from {time.label(0)} to {time.label(-1)}"
    facts["States"] = some(model.states)
    if summary.terminal_states:
        facts["Terminal"] = _some_of(model, model.terminal) + _at_first(model)
    if (dead := found.dead_ends).any():
        facts["Dead ends"] = _some_of(model, dead)
    facts["Actions"] = some(model.actions)
    facts["Observations"] = some(model.observations.names) if model.observations else ""
    about = "about " * sampled
    facts["Transitions"] = (
        f"{about}{found.transitions:,}, in {about}{counted(found.pairs, 'state-action pair')}"
    ) + ", over all steps" * bool(model.time)
    if found.needs:
        facts["Memory"] = _memory_text(found.needs)
    if sampled:
        sample = f"a sample of {counted(found.visited, 'state')}"
        facts["Checked"] = f"{sample}; solving checks the rest"
        if found.complete:
            facts["Checked"] = (
                f"every state; the counts are estimates, and the range is of {sample}"
            )
    if summary.reward_range:
        ends = _span(np.array(summary.reward_range))
        each = "an event" if _time_word(model) == "rate" else "a step"
        facts[f"{captions.reward_word(model).title()}s"] = f"{ends} {each}, on average"
    facts |= _timing_facts(model, found)
    if model.start is not None:
        facts["Start"] = _some_of(model, model.start > 0).removeprefix("1: ")
    labels = (f"{name} ({mask.sum():,})" for name, mask in model.labels.items())
    facts["Labels"] = listed(labels, len(model.labels), 30)
    params = (
        f"{k} = {v:.12g}" if isinstance(v, int | float) else k for k, v in model.params.items()
    )
    facts["Params"] = listed(params, len(model.params), 30)
    return {name: text for name, text in facts.items() if text}


def _at_first(model: Model) -> str:
    varying = model.implicit and model.implicit.terminals_vary
    return f" (at {model.step_name(0)})" if varying else ""


def _some_of(model: Model, chosen: Mask) -> str:
    return f"{np.count_nonzero(chosen):,}: {model.states.some(chosen, 4)}"


def _state_blocks(model: Model, state: int, step: int, choices: list[Choice], page: Page) -> Blocks:
    name, word = model.states[state], captions.reward_word(model)
    name += f" at {model.step_name(step)}" if model.time else ""
    if not choices:
        value = ESTIMATE.text(model.sign * model.terminal_value_at(step)[state])
        yield Heading(f"{name} is terminal, with the value {value}")
        return
    if np.isinf(choices[0].reward):
        yield Heading(f"{name} is a dead end: every action is ruled out")
        return
    yield Heading(f"{name} has {counted(len(choices), 'action')}")
    records = []
    for choice in choices[: page.shown(len(choices))]:
        action, reward, successors, chances = choice
        lead = {"action": action, f"mean {word}": ESTIMATE.text(reward)}
        columns = {"probability": chances}
        if model.timing:
            columns[_time_word(model)], paid = timing_of(model, state, choice)
            lead[f"{word} rate"] = ESTIMATE.text(paid)
        order = np.argsort(-chances, kind="stable")
        shown = len(order) if page.everything or len(order) <= _LIKELIEST + 1 else _LIKELIEST
        order, rest = np.sort(order[:shown]), order[shown:]
        outcomes: list[Any] = [(model.states[successors[at]], [at]) for at in order]
        if len(rest):
            outcomes.append((Note.aside(f"{len(rest):,} others (see --all)"), rest))
        for to, some in outcomes:
            numbers = {key: each[some].sum() for key, each in columns.items()}
            if "duration" in columns:
                numbers["duration"] = np.average(columns["duration"][some], weights=chances[some])
            records.append({**lead, "to": to} | {k: ESTIMATE.text(n) for k, n in numbers.items()})
            lead = dict.fromkeys(lead, "")
    yield DataTable(columns_of(records), [f"mean {word}", f"{word} rate"])
    yield from page.rest(len(choices), "action")
