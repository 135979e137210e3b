"""What to believe, and what to do, after some actions and observations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.solution import Interrupted
from mdpsolve.numerics.arrays import Floats, owners
from mdpsolve.solvers.pomdp.solution import BeliefSolution
from mdpsolve.studies.solve import MethodOptions, solve
from mdpsolve.support.errors import InputError, Unfinished
from mdpsolve.support.names import Names

History = Sequence[tuple[str, str]]


class Belief(NamedTuple):
    """Each state's probability after a history, and that of its observations, given its actions.

    `solution` has this belief as its start; it is None once the horizon is reached.
    """

    model: Model
    history: History
    probabilities: Floats
    likelihood: float
    solution: BeliefSolution | None = None

    def __repr__(self) -> str:
        return f"<Belief after {len(self.history):,} steps: best action {self.action}>"

    @property
    def action(self) -> str | None:
        """The best action now."""
        return self.model.actions[self.solution.start_action] if self.solution else None


def belief(model: Model, history: str | History = (), **options: Unpack[MethodOptions]) -> Belief:
    """The belief after a history, and the best action there. The options are those of `solve`.

    A history is pairs of an action and an observation, or text: "listen:hear-left,listen:...".
    """
    found = updated(model, history)
    if len(found.history) == model.horizon:
        return found
    left = model.horizon and model.horizon - len(found.history)
    onward = replace(model, start=found.probabilities).posed(horizon=left)
    try:
        solution: Any = solve(onward, **options)
    except Interrupted as interruption:
        solution = interruption.solution
        raise Unfinished(found._replace(solution=solution)) from None
    return found._replace(solution=solution)


def updated(model: Model, history: str | History) -> Belief:
    """The belief after a history, by Bayes' rule, without solving."""
    if (observations := posed_model(model).observations) is None:
        raise InputError("the model has no observations, so its state is known", file=model.file)
    steps: list[tuple[str, str]] = []
    for step in [history] if isinstance(history, str) else history:
        is_text = isinstance(step, str)
        steps += _parsed(str(step), model.actions) if is_text else [(str(step[0]), str(step[1]))]
    if len(steps) > (model.horizon or np.inf):
        raise InputError(f"the history has {len(steps)} steps, but the horizon is {model.horizon}")
    rows, (names, seen) = model.rows, observations
    pair, going = owners(rows.first_entry), ~rows.terminal()
    source, taken = rows.pair_state()[pair], model.pair_action[pair]
    # In logarithms: a state that 500 observations have all but ruled out can still come back.
    with np.errstate(divide="ignore"):
        weights, moves = np.log(model.start_or_anywhere()), np.log(rows.probability)
        for number, (action, observation) in enumerate(steps, 1):
            position = model.actions.require(action, "action")
            if not (own := taken == position).any():
                raise InputError(f"no state has the action '{action}'")
            arrivals, probabilities = np.full(len(going), -np.inf), seen[position] * going[:, None]
            np.logaddexp.at(arrivals, rows.successor[own], weights[source[own]] + moves[own])
            weights = arrivals + np.log(probabilities[:, names.require(observation, "observation")])
            if weights.max() == -np.inf:
                possible = names.some(probabilities[arrivals > -np.inf].any(axis=0), 12)
                cause = f"{observation} cannot follow {action}"
                raise InputError(
                    f"step {number} of the history is impossible: {cause}",
                    f"it can be followed by: {possible or 'the end of the episode only'}",
                )
    scaled = np.exp(weights - weights.max())
    return Belief(model, steps, scaled / scaled.sum(), float(np.exp(weights).sum()))


def _parsed(text: str, actions: Names) -> History:
    steps = []
    for step in filter(None, map(str.strip, text.split(","))):
        # A name may hold a colon itself.
        cuts = [
            (step[:at].strip(), step[at + 1 :].strip()) for at, c in enumerate(step) if c == ":"
        ]
        if not cuts:
            fix = "write ACTION:OBSERVATION, with commas between the steps"
            raise InputError(f"the step '{step}' of the history has no observation", fix)
        steps.append(next((cut for cut in cuts if cut[0] in actions), cuts[0]))
    return steps
