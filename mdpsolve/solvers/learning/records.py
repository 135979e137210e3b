"""What the sampling loop reads and writes. With a horizon, a state is a step and a state."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Floats, Indices, Mask

Counts = NDArray[np.int64]

# Update rules. Those before TD estimate Q-values, and the rest the values of states.
Q_LEARNING, SARSA, EXPECTED_SARSA, R_LEARNING, MC_CONTROL, MC_OFF_POLICY_CONTROL = range(6)
TD, ACTOR_CRITIC, MC_PREDICTION, RECORD = range(6, 10)
# Ways of choosing an action.
EPSILON_GREEDY, SOFTMAX, BY_PROBABILITY = range(3)
# Why the loop returned.
ARRIVED, OUT_OF_RANDOMS, OUT_OF_DRAWS, RECORDED, DIVERGED = range(5)
# Places in `Walk.tally` and `Walk.sums`.
STATE, PAIR, AGE, STEPS, EPISODES, CUT, RANDOMS_USED, LOW, KEPT, FLUSHES, TRACED = range(11)
WORTH, EARNING, EARNED, PAID, LARGEST, RATIO, GAIN, SURPRISE = range(8)


class Environment(NamedTuple):
    """What a learner is told: each state's actions, and where episodes start and end."""

    discount: float
    first_pair: Counts
    ends: Mask
    end_value: Floats
    starts: Counts
    # The probability of each start or an earlier one.
    start_reached: Floats
    # With a horizon, the states and pairs of one step; else 0.
    step_states: int
    step_pairs: int


class Draws(NamedTuple):
    """Each pair's outcomes begin[p]:end[p], with the probability of each or an earlier one.

    Without `reached` they are a stock of draws instead, each used once. A pair that is down to
    `spare` of them is listed in `low`.
    """

    begin: Counts
    end: Counts
    reached: Floats
    successor: Indices
    reward: Floats
    spare: Counts
    low: Counts


class Features(NamedTuple):
    """State s has the features column[first[s]:first[s+1]], and each action `width` weights."""

    first: Counts
    column: Counts
    value: Floats
    width: int
    # Whether a trace is replaced, as suits features that are on or off, or accumulates.
    replacing: bool


class UpdateRule(NamedTuple):
    """How to act and learn for now. A rate is the least of its level and patience / visits."""

    update: int
    acting: int
    discount: float
    average: bool
    episode_steps: int
    # Monte Carlo and RECORD keep this many steps before they use them; other rules none.
    span: int
    exploring_starts: bool
    weighted: bool
    # What a trace keeps of itself each step, and for how many steps; 0 without traces.
    fading: float
    trace_steps: int
    # An error this many times the largest reward shows divergence.
    reach: float
    # Whether the temperature is a share of the spread of a state's Q-values.
    relative: bool
    # Whether a greedy policy could idle for ever at no cost, and so tie with one that collects.
    can_idle: bool
    explore: float = 0.0
    explore_patience: float = np.inf
    alpha: float = 0.0
    alpha_patience: float = np.inf
    actor_alpha: float = 0.0


class Memory(NamedTuple):
    """What has been learned. Without features, `weight` is `estimate` itself."""

    estimate: Floats
    weight: Floats
    # How often each weight was updated, by its feature's square or its importance ratio.
    seen: Floats
    # By pair: its first weight, its probability of being taken, that under the policy to be valued
    # (empty if the two are the same), and the actor's preference for it.
    block: Counts
    probability: Floats
    target: Floats
    preference: Floats
    # By pair, if the policy can idle: whether it has been seen to do anything else.
    stirred: Mask
    # The weights in `traced` have a trace, and `mark` is the step on which it lapses.
    # Monte Carlo marks an estimate with the last episode that visited it.
    trace: Floats
    traced: Counts
    mark: Counts


class Kept(NamedTuple):
    """The steps that are not yet learned from."""

    state: Counts
    pair: Counts
    successor: Counts
    reward: Floats
    ratio: Floats
    is_first: Mask


class Walk(NamedTuple):
    """Where the loop stands, and the random 32-bit numbers that it has yet to use."""

    tally: Counts
    sums: Floats
    random_buffer: Indices
    arrivals: Counts
    visits: Counts


class Scene(NamedTuple):
    env: Environment
    draws: Draws
    features: Features
    rule: UpdateRule
    memory: Memory
    kept: Kept
    walk: Walk
