"""Fitting hidden states to a log, by Baum-Welch with actions.

Each round finds the expected counts of hidden moves by the forward-backward algorithm, and makes
them the new probabilities. See Rabiner, A Tutorial on Hidden Markov Models (1989).

A step's reward is evidence too. It is sorted into one of a few classes for its action, and the
class, with whether the episode ended, counts as something that the state it left gave out.
"""

from __future__ import annotations

from dataclasses import replace
from math import log
from typing import BinaryIO, NamedTuple

import numpy as np

from mdpsolve.formats.loading import convert
from mdpsolve.formats.tables import write_yaml
from mdpsolve.model.model import Model
from mdpsolve.model.process import Observations
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.numerics.jit import expect_work, kernel
from mdpsolve.solvers.pomdp.logs import HiddenLog, read_hidden_log
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.files import FilePath
from mdpsolve.support.names import ListedNames

MAX_HIDDEN_STATES = 200

# 800 MB for one table.
_MAX_CELLS = 100_000_000
# Enough to tell rewards apart, and few enough that each class is seen often.
_REWARD_CLASSES = 12
# Each of several first guesses gets a few rounds on the log's first steps; the best goes on.
_GUESSES, _TRIAL_ROUNDS, _TRIAL_STEPS = 8, 25, 20_000
_MAX_ROUNDS = 2_000
# A round that adds less than this to the log-likelihood of a step is the last.
_MIN_IMPROVEMENT = 1e-8
# Baum-Welch shrinks what never happens towards 0, but never to 0.
_MIN_PROBABILITY = 1e-9


class HiddenFit(NamedTuple):
    """The fitted model, and the log-likelihood of the log in each round.

    `counts[state, action]` is the number of steps that the fit puts down to that pair.
    """

    model: Model
    log_likelihoods: list[float]
    converged: bool
    counts: Floats
    episodes: int

    def __repr__(self) -> str:
        return f"<HiddenFit to {self.episodes:,} episodes: {len(self.counts)} hidden states>"

    def write(self, file: BinaryIO) -> None:
        """A YAML spec."""
        write_yaml(self.model, file)

    def save(self, path: FilePath) -> None:
        """In the format of the extension."""
        convert(self.model, path)


class _Tables(NamedTuple):
    """Chances, or expected counts of the same events."""

    start: Floats
    # By action, state and next state.
    moves: Floats
    # By action, next state and observation.
    seen: Floats
    # By action, state and class of step.
    given: Floats


class _Steps(NamedTuple):
    action: Integers
    observation: Integers
    kind: Integers
    reward: Floats
    begins: Mask


class _Scratch(NamedTuple):
    # By step and state, and each step's probability given those before it.
    beliefs: Floats
    scales: Floats
    # By state: the probability of the episode's later steps, over their scales.
    later: Floats
    arriving: Floats


def fit_hidden(
    path: FilePath,
    hidden_states: int,
    *,
    seed: int = 0,
    discount: float | None = None,
    horizon: int | None = None,
) -> HiddenFit:
    """The likeliest model found with this many hidden states, which are named by rising reward."""
    logged = read_hidden_log(path)
    if not 1 <= hidden_states <= MAX_HIDDEN_STATES or seed < 0:
        fix = f"give 1 to {MAX_HIDDEN_STATES} hidden states, and a seed from 0 up"
        raise InputError("the hidden states or the seed are out of range", fix)
    if discount is None and horizon is None:
        fix = f"give {option('discount')} or {option('horizon')}"
        raise InputError("no discount is given", fix)
    action_count, count = len(logged.actions), len(logged.action)
    widths = (hidden_states, len(logged.observations) + 1, 2 * _REWARD_CLASSES)
    if hidden_states * max(action_count * sum(widths), count) > _MAX_CELLS:
        fix = "use fewer hidden states, actions, observations or steps"
        raise InputError(f"the fit needs a table of over {_MAX_CELLS:,} numbers", fix)
    ended = logged.observation == len(logged.observations)
    kind = 2 * _reward_classes(logged) + ended
    data = _Steps(logged.action, logged.observation, kind, logged.reward, logged.begins)
    expect_work(_GUESSES * _TRIAL_ROUNDS * count * hidden_states**2 * 10)
    generator = np.random.default_rng(seed)
    opening = _Steps._make(column[:_TRIAL_STEPS] for column in data)
    trials = [
        _climb(opening, _guess(generator, action_count, widths), _TRIAL_ROUNDS)
        for _ in range(_GUESSES)
    ]
    best, _ = max(trials, key=lambda trial: trial[1][-1])
    # What the first steps never show must stay possible.
    widened = _normalised(_Tables(*(table + 1e-3 for table in best)))
    probabilities, history = _climb(data, widened, _MAX_ROUNDS)
    counts, paid, _ = _expected(data, probabilities)
    visits = counts.given.sum(axis=2)
    overall = paid.sum(axis=1, keepdims=True) / visits.sum(axis=1, keepdims=True)
    reward = np.repeat(overall, hidden_states, axis=1)
    np.divide(paid, visits, out=reward, where=visits > _MIN_PROBABILITY)
    order = np.argsort(reward.mean(axis=0), kind="stable")
    model = _model(logged, probabilities, reward, order, discount, horizon)
    converged = len(history) < _MAX_ROUNDS
    return HiddenFit(model, history, converged, visits.T[order], int(logged.begins.sum()))


def _reward_classes(logged: HiddenLog) -> Integers:
    """Each action's rewards by value where they have few, and else by quantile."""
    classes = np.empty(len(logged.reward), np.int64)
    for action in range(len(logged.actions)):
        rewards = logged.reward[own := logged.action == action]
        if len(tops := np.unique(rewards)) > _REWARD_CLASSES:
            levels = np.linspace(0, 1, _REWARD_CLASSES + 1)[1:]
            tops = np.quantile(rewards, levels, method="higher")
        classes[own] = np.searchsorted(tops, rewards)
    return classes


def _guess(generator: np.random.Generator, action_count: int, widths: tuple[int, ...]) -> _Tables:
    count = widths[0]
    moves, seen, given = (generator.gamma(2, size=(action_count, count, w)) for w in widths)
    # States that last are the easiest to find, and the likeliest to be there.
    sticky = moves + generator.uniform(0, 8 * count) * np.eye(count)
    return _normalised(_Tables(np.ones(count), sticky, seen, given))


def _normalised(counts: _Tables) -> _Tables:
    """Chances in proportion to the counts. The last observation, nothing, is no evidence."""
    tables = counts._replace(seen=counts.seen[..., :-1])
    start, moves, seen, given = (_shares(table + 1e-200) for table in tables)
    return _Tables(start, moves, np.pad(seen, [(0, 0), (0, 0), (0, 1)], constant_values=1.0), given)


def _climb(data: _Steps, probabilities: _Tables, rounds: int) -> tuple[_Tables, list[float]]:
    history: list[float] = []
    while True:
        counts, _, likelihood = _expected(data, probabilities)
        gain = likelihood - history[-1] if history else np.inf
        history.append(likelihood)
        if len(history) == rounds or gain < _MIN_IMPROVEMENT * len(data.action):
            return probabilities, history
        probabilities = _normalised(counts)


def _expected(data: _Steps, probabilities: _Tables) -> tuple[_Tables, Floats, float]:
    """Expected counts, the rewards put down to each action and state, and the log-likelihood."""
    counts = _Tables(*map(np.zeros_like, probabilities))
    paid = np.zeros(probabilities.given.shape[:2])
    flat, flat_counts = (_Tables(*map(np.ravel, each)) for each in (probabilities, counts))
    steps, count = len(data.action), len(probabilities.start)
    scratch = _Scratch(*map(np.ones, [(steps + 1) * count, steps, count, count]))
    return counts, paid, _forward_backward(data, flat, scratch, flat_counts, paid.ravel())


@kernel
def _forward_backward(
    data: _Steps, probabilities: _Tables, scratch: _Scratch, counts: _Tables, paid: Floats
) -> float:
    action, observation, kind, reward, begins = data
    start, moves, seen, given = probabilities
    count, likelihood = len(start), 0.0
    observation_count, kind_count = len(seen) // len(paid), len(given) // len(paid)
    beliefs, scales, later, arriving = scratch
    for step in range(len(action)):
        now, row, total = step * count, action[step] * count, 0.0
        for state in range(count):
            if begins[step]:
                beliefs[now + state] = start[state]
            beliefs[now + count + state] = 0.0
        for state in range(count):
            weight = beliefs[now + state] * given[(row + state) * kind_count + kind[step]]
            for to in range(count):
                beliefs[now + count + to] += weight * moves[(row + state) * count + to]
        for to in range(count):
            beliefs[now + count + to] *= seen[(row + to) * observation_count + observation[step]]
            total += beliefs[now + count + to]
        scales[step] = total = max(total, 1e-300)
        likelihood += log(total)
        for to in range(count):
            beliefs[now + count + to] /= total

    for step in range(len(action) - 1, -1, -1):
        now, row = step * count, action[step] * count
        for to in range(count):
            cell = (row + to) * observation_count + observation[step]
            arriving[to] = seen[cell] * later[to] / scales[step]
        for state in range(count):
            cell = (row + state) * kind_count + kind[step]
            onward = 0.0
            for to in range(count):
                path = given[cell] * moves[(row + state) * count + to] * arriving[to]
                onward += path
                share = beliefs[now + state] * path
                counts.moves[(row + state) * count + to] += share
                counts.seen[(row + to) * observation_count + observation[step]] += share
            share = beliefs[now + state] * onward
            counts.given[cell] += share
            paid[row + state] += share * reward[step]
            later[state] = 1.0 if begins[step] else onward
            if begins[step]:
                counts.start[state] += share
    return likelihood


def _model(
    logged: HiddenLog,
    probabilities: _Tables,
    reward: Floats,
    order: Integers,
    discount: float | None,
    horizon: int | None,
) -> Model:
    count = len(order)
    ending = probabilities.given[:, order, 1::2].sum(axis=2, keepdims=True)
    going_on = (1 - ending) * probabilities.moves[:, order][:, :, order]
    moves = np.concatenate([going_on, ending], axis=2)
    size = count + bool(ending.max() > _MIN_PROBABILITY)

    def padded(table: Floats, axis: int) -> Floats:
        """With room for the terminal state, if episodes end."""
        return np.insert(table, [count] * (size - count), 0.0, axis)

    model = Model.from_arrays(
        padded(_tidied(moves[..., :size]), 1),
        padded(reward.T[order], 0),
        objective="minimize" if logged.is_cost else "maximize",
        states=[*(f"hidden-{number}" for number in range(1, count + 1)), "end"][:size],
        actions=logged.actions,
        start=padded(_tidied(probabilities.start[order]), 0),
        terminal=range(count, size),
        discount=discount,
        horizon=horizon,
    )
    seen = padded(_tidied(probabilities.seen[:, order, :-1]), 1)
    observations = Observations(ListedNames(logged.observations), seen)
    return replace(model, observations=observations, file=logged.file)


def _tidied(probabilities: Floats) -> Floats:
    """Without the traces that the rounds leave of what never happens."""
    return _shares(np.where(probabilities > _MIN_PROBABILITY, probabilities, 0.0))


def _shares(table: Floats) -> Floats:
    shares: Floats = table / table.sum(axis=-1, keepdims=True)
    return shares
