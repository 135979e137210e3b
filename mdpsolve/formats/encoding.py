"""Fitting a model to a format that holds less: an equivalent, a notice or a refusal."""

import logging
from collections.abc import Collection
from dataclasses import replace
from enum import StrEnum

import numpy as np

from mdpsolve.formats.rewiring import AddedPairs, rewired
from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.process import Observations
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.names import ListedNames, Names, NumberedNames, made_distinct

notice = logging.getLogger("mdpsolve").info


class Feature(StrEnum):
    """What a format may have no place for."""

    OBSERVATIONS = "observations"
    HORIZON = "a horizon"
    AVERAGE = "average reward"
    FINAL = "final rewards"
    MUST_END = "the duty to reach the {until} label"
    # For formats whose tools cannot solve with infinite rewards.
    DEAD_ENDS = "the infinite value of state {state}, where every action is ruled out"
    START = "the start"
    LABELS = "the labels"
    EXPECT = "the known answers"
    SPREAD = "the spread of a step's reward around its mean"


def check_held(
    model: Model, suffix: str, lacks: Collection[Feature], may_omit: Collection[str] = ()
) -> None:
    """Refuse a format that would change the values, and say what else it leaves out.

    `may_omit` names the parts of the question that a file of this format can leave open.
    """
    model.require_equal_steps(f"writing a {suffix} file", "keep it as a spec or a table")
    if not model.question.unstated <= set(may_omit):
        posed_model(model)
    criterion, final = model.question.criterion, model.final_value
    essential = {
        Feature.OBSERVATIONS: model.observations,
        Feature.HORIZON: model.horizon,
        Feature.AVERAGE: criterion.is_per_step,
        Feature.FINAL: criterion.is_staged and final is not None and final.any(),
        # Where every step costs something, never ending is infinite by itself.
        Feature.MUST_END: criterion.must_end
        and (model.sign * model.rows.reward).min(initial=1.0) <= 0,
    }
    for feature in lacks:
        if essential.get(feature):
            what = feature.format(until=option("until"))
            raise InputError(f"a {suffix} file cannot hold {what}", "convert to .npz")
    lesser = {
        Feature.START: model.start is not None,
        Feature.LABELS: set(model.labels) - {"init"},
        Feature.EXPECT: model.expect,
        Feature.SPREAD: model.unmerged or model.rules,
    }
    # No format holds a rule spec's draws.
    unheld = dict.fromkeys([*lacks, Feature.SPREAD] if model.rules else lacks)
    if left_out := [feature for feature in unheld if lesser.get(feature)]:
        notice(f"the {suffix} file leaves out {' and '.join(left_out)}; the values are the same")
    if Feature.DEAD_ENDS in lacks and len(pairs := np.flatnonzero(model.rows.reward == -np.inf)):
        what = Feature.DEAD_ENDS.format(state=model.states[int(model.rows.pair_state()[pairs[0]])])
        fix = "convert to .npz, or give that state an action with a finite reward"
        raise InputError(f"a {suffix} file cannot hold {what}", fix)


def without_terminals(model: Model) -> Model:
    """An equivalent model in which every state has an action.

    A terminal state idles for nothing. If it has a value, it first earns that on a move to an
    extra state, `end`. Where there are observations, an extra one says that the episode is over.
    """
    if not model.rows.terminal().any():
        return model
    if model.terminal_value.any():
        model = _with_end(model)
    ended, value = model.rows.terminal(), model.terminal_value
    state = np.flatnonzero(ended)
    moves = AddedPairs(state, np.where(value[state] != 0, len(value) - 1, state), value[state])
    observations, counts_final = model.observations, model.question.criterion.is_staged
    if observations is not None:
        seen = np.pad(observations.probability, [(0, 0), (0, 0), (0, 1)])
        seen[:, state] = np.arange(seen.shape[2]) == seen.shape[2] - 1
        observations = Observations(_with_name(observations.names, "end"), seen)
    return replace(
        rewired(model, np.ones(model.rows.pair_count, bool), moves=moves),
        terminal_value=np.zeros(len(value)),
        final_value=model.values_at_horizon() if counts_final else None,
        observations=observations,
        expect=model.expect,
    )


def _with_end(model: Model) -> Model:
    first_pair, seen = model.rows.first_pair, model.observations
    return model.with_rows(
        model.rows._replace(first_pair=np.append(first_pair, first_pair[-1])),
        states=_with_name(model.states, "end"),
        terminal_value=np.append(model.terminal_value, 0.0),
        final_value=None if model.final_value is None else np.append(model.final_value, 0.0),
        start=None if model.start is None else np.append(model.start, 0.0),
        labels={name: np.append(holds, False) for name, holds in model.labels.items()},
        observations=seen
        and Observations(seen.names, np.pad(seen.probability, [(0, 0), (0, 1), (0, 0)])),
        layout=None,
    )


def _with_name(names: Names, extra: str) -> Names:
    if isinstance(names, NumberedNames):
        return NumberedNames(len(names) + 1)
    return ListedNames(made_distinct([*names, extra], "_"))


def tell_of_end(model: Model, encoded: Model) -> None:
    """Say so, if `without_terminals` added a state."""
    if len(encoded.states) > len(model.states):
        notice(f"terminal states earn their values on a move to a new state, {encoded.states[-1]}")
