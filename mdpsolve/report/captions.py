"""The blocks that open and close a report."""

from collections.abc import Iterable, Iterator
from typing import Any

from mdpsolve.model.criteria import Criterion
from mdpsolve.model.model import Model
from mdpsolve.model.question import Objective
from mdpsolve.model.solution import Progress, Result, Solution, Status
from mdpsolve.model.transitions import Storage
from mdpsolve.report.blocks import BREAK, Blocks, Heading, Note, Picture
from mdpsolve.report.numbers import are_uneven, bound_text, seconds_text
from mdpsolve.report.plots import Drawing
from mdpsolve.report.text import counted

# Beside a bound this large, the digits of better known states need explaining.
_COARSE_BOUND = 1e-5


def title(model: Model, subject: str = "") -> str:
    name = model.name or model.file or "model"
    return f"{name}: {subject}" if subject else name


def reward_word(model: Model) -> str:
    return "reward" if model.objective == Objective.MAXIMIZE else "cost"


def is_average(model: Model) -> bool:
    return model.criterion == Criterion.AVERAGE


def per(model: Model) -> str:
    """What a gain or a discount is for."""
    return "per unit of time" if model.timing else "per step"


def headline_key(model: Model) -> str:
    return headline_name(model).replace(" ", "_")


def headline_name(model: Model) -> str:
    return "gain" if is_average(model) else "start value"


def question(model: Model) -> str:
    """What is optimised, in words."""
    word = "total" if model.discount == 1 else "discounted"
    amount = f"{'average' if is_average(model) else word} {reward_word(model)}"
    if model.question.probability_of:
        amount = f"the chance of {model.question.probability_of}"
    elif not model.pays:
        amount = f"{word} value"
    if model.question.until:
        amount += f" until {model.question.until}"
    if is_average(model):
        amount += f" {per(model)}"
    if model.horizon is not None:
        within = "within" if model.question.probability_of else "over"
        amount += f" {within} {counted(model.horizon, 'step')}"
    if time := model.time:
        amount += f", {time.name} {time.label(0)} to {time.label(-1)}"
    unit = f" {per(model)}" if model.timing else ""
    discount = f" (discount {model.discount:.12g}{unit})" if model.discount < 1 else ""
    return f"{model.objective} {amount}{discount}"


def heading(model: Model, subject: str = "", draw: Drawing | None = None) -> Blocks:
    size = f"{counted(len(model.states), 'state')}, {counted(len(model.actions), 'action')}"
    if model.observations is not None:
        size += f", {counted(len(model.observations.names), 'observation')}"
    yield Heading(title(model, subject), level=1)
    yield Note.aside(f"{size}; {question(model)}")
    yield BREAK
    if draw:
        yield Picture(draw)


def cautions(notes: Iterable[str], stop: str = ".") -> Iterator[Note]:
    return (Note.caution(f"Note: {note}{stop}") for note in notes)


def closing(solution: Solution) -> Blocks:
    """The solver's notes, and one line of method, iterations, bound and time."""
    yield from cautions(solution.notes, stop="")
    if solution.status != Status.CONVERGED:
        state = "Truncated" if solution.status == Status.TRUNCATED else "Not converged"
        yield Note.caution(f"{state}: the values are estimates.")
    bound = f"error bound {bound_text(solution.error_bound)}"
    if solution.error_bound > _COARSE_BOUND and are_uneven(bounds := solution.error_bounds):
        bound += f" (by state, from {bound_text(bounds[bounds > 0].min())})"
    if solution.relative_error_bound is not None:
        bound = f"relative error bound {bound_text(solution.relative_error_bound)}"
    yield work_done(solution, bound)


def work_done(result: Result, bound: str) -> Note:
    work = counted(result.iterations, "iteration")
    method = result.method + ", in stages" * (result.storage is Storage.STAGED)
    return Note.aside(f"{method}: {work}, {bound}, {seconds_text(result.seconds)}")


def trace_line(progress: Progress) -> str:
    return (
        f"iteration {progress.iteration:>4}  change {progress.change:<9.3g}  "
        f"bound {bound_text(progress.error_bound):<8} switched {progress.switched:<6} "
        f"{seconds_text(progress.seconds)}"
    )


def question_fields(model: Model) -> dict[str, Any]:
    """The JSON keys that say what was asked."""
    fields: dict[str, Any] = {"criterion": model.criterion, "objective": model.objective}
    if not is_average(model):
        fields["discount"] = model.discount
    if model.timing:
        fields["timing"] = "rates" if model.timing.exponential else "durations"
    if model.time:
        fields["time"] = model.time.name
    return fields if model.horizon is None else {**fields, "horizon": model.horizon}


def answer_fields(result: Result, **bounds: float) -> dict[str, Any]:
    """The JSON keys of the question and of how well it was answered. A Solution has its bounds."""
    if isinstance(result, Solution):
        bounds["error_bound"] = result.error_bound
        if result.relative_error_bound is not None:
            bounds["relative_error_bound"] = result.relative_error_bound
    fields = question_fields(result.model)
    fields.update(storage=result.storage, method=result.method, status=result.status, **bounds)
    fields.update(iterations=result.iterations, seconds=result.seconds)
    return {**fields, "notes": result.notes} if result.notes else fields
