"""Ordinary shapes of model, each of any size and under any criterion.

A shape takes a rough number of states, and gives (P, R) for `Model.from_arrays`.
"""

import numpy as np
import scipy.sparse as sp

from mdpsolve import Model


def moves(*outcomes):
    """One action's matrix, from (next state by state, probability) outcomes."""
    size = len(outcomes[0][0])
    probabilities = np.concatenate([np.broadcast_to(p, size) for _, p in outcomes])
    sources = np.tile(np.arange(size), len(outcomes))
    targets = np.concatenate([to for to, _ in outcomes])
    return sp.csr_array((probabilities, (sources, targets)), shape=(size, size))


def ring(size, seed=0):
    """Short random hops around a circle: many pockets that are all but closed."""
    rng, here = np.random.default_rng(seed), np.arange(size)
    hops = [
        [((here + rng.integers(-3, 4, size)) % size, p) for p in (0.125, 0.125, 0.25, 0.5)]
        for _ in range(3)
    ]
    return [moves(*each) for each in hops], rng.integers(0, 100, (size, 3)).astype(float)


def _steered(shape, aim):
    """A matrix for each direction on a lattice. With probability 1 - `aim`, any is taken."""
    place = np.indices(shape).reshape(len(shape), -1)
    steps = [sign * axis for axis in np.eye(len(shape), dtype=int)[:, :, None] for sign in (-1, 1)]
    beside = [np.ravel_multi_index(place + step, shape, mode="clip") for step in steps]
    slip = (1 - aim) / len(beside)
    return [
        moves(*((to, aim * (way == wanted) + slip) for way, to in enumerate(beside)))
        for wanted in range(len(beside))
    ]


def lattice(size, seed=0, dimensions=2):
    """A walk that can be steered, over random rewards."""
    matrices = _steered((round(size ** (1 / dimensions)),) * dimensions, 0.6)
    rewards = np.random.default_rng(seed).random((matrices[0].shape[0], 1))
    return matrices, rewards + np.zeros(len(matrices))


def cycle(size, seed=0):
    """One or two steps on, for certain: nothing ever mixes."""
    here = np.arange(size)
    matrices = [moves(((here + step) % size, 1.0)) for step in (1, 2)]
    return matrices, np.random.default_rng(seed).random((size, 2))


def birth_death(size, seed=0):
    """One long queue with three speeds of service."""
    here = np.arange(size)
    up, down = np.minimum(here + 1, size - 1), np.maximum(here - 1, 0)
    matrices = [moves((up, 0.3), (down, p), (here, 0.7 - p)) for p in (0.2, 0.35, 0.5)]
    return matrices, -(here[:, None] + np.array([0, 5, 30.0]))


def seasons(size, seed=0):
    """Trading through a year that repeats: the chain has period 365."""
    stock = max(size // 365, 3)
    day, held = divmod(np.arange(365 * stock), stock)
    price, tomorrow = 10 + 5 * np.sin(day / 58), (day + 1) % 365 * stock
    matrices = [
        moves(*((tomorrow + np.clip(held + trade + e, 0, stock - 1), 1 / 3) for e in (-1, 0, 1)))
        for trade in (-2, 0, 2)
    ]
    return matrices, np.column_stack([price * np.minimum(held, 2), 0 * price, -2.1 * price])


def scattered(size, seed=0):
    """Three successors anywhere: it mixes at once, and elimination would fill in."""
    rng = np.random.default_rng(seed)
    matrices = [
        moves(*((rng.integers(size, size=size), p) for p in (0.2, 0.3, 0.5))) for _ in range(3)
    ]
    return matrices, rng.normal(size=(size, 3))


def islands(size, seed=0):
    """Twenty well-mixed regions in a row. A ferry seldom runs, and never back over the middle."""
    rng, width = np.random.default_rng(seed), size // 20
    island = np.arange(20 * width) // width

    def within(which):
        return which * width + rng.integers(width, size=len(island))

    back = np.where(island % 10 == 0, island, island - 1)
    matrices = [
        moves((within(island), 0.5), (within(island), 0.499), (within(to), 0.001))
        for to in (island, np.minimum(island + 1, 19), back)
    ]
    return matrices, rng.random((len(island), 3)) + rng.random(20)[island, None]


def tree(size, seed=0):
    """Up to the parent or down to a child, with slips. The leaves pay most."""
    here = np.arange(size)
    ways = [np.maximum(here - 1, 0) // 2]
    ways += [np.where(2 * here + side < size, 2 * here + side, here) for side in (1, 2)]
    matrices = [
        moves(*((to, 0.7 if way == wanted else 0.15) for way, to in enumerate(ways)))
        for wanted in range(3)
    ]
    return matrices, np.random.default_rng(seed).random((size, 3)) * np.log2(here + 2)[:, None]


def wear(size, seed=0):
    """A machine wears by small random steps, and is run, patched or replaced."""
    here = np.arange(size)
    on = [np.minimum(here + step, size - 1) for step in range(4)]
    matrices = [
        moves(*zip(on, (0.4, 0.3, 0.2, 0.1), strict=True)),
        moves((np.maximum(here - 10, 0), 0.5), (here, 0.5)),
        moves((0 * here, 1.0)),
    ]
    output = 1 - (here / size) ** 2
    return matrices, np.column_stack([output, output - 5, np.full(size, -size / 20)])


def minefield(size, seed=0):
    """A steered walk in which a few cells cost up to a million times as much as the rest."""
    matrices, rng = _steered((round(size**0.5),) * 2, 0.9), np.random.default_rng(seed)
    count = matrices[0].shape[0]
    mines = (rng.random(count) < 0.01) * 10 ** rng.uniform(0, 6, count)
    return matrices, (rng.random(count) - mines)[:, None] + np.zeros(4)


# Each shape, and the larger of the two sizes at which it is timed.
SHAPES = {
    "ring": (ring, 30_000),
    "lattice": (lattice, 90_000),
    "cycle": (cycle, 100_000),
    "birth-death": (birth_death, 100_000),
    "seasons": (seasons, 109_500),
    "scattered": (scattered, 100_000),
    "islands": (islands, 50_000),
    "tree": (tree, 100_000),
    "wear": (wear, 100_000),
    "minefield": (minefield, 40_000),
}
QUESTIONS = ("0.9", "0.99999", "average", "total")


def with_exits(matrices, rewards, spacing=1000):
    """The shape as a shortest-path problem: all steps cost, and one state in `spacing` ends it."""
    size = len(rewards)
    exits = np.arange(size) % spacing == 0
    staying, leaving = sp.diags_array(1.0 - exits), sp.csr_array(exits[:, None] * 1.0)
    last = sp.csr_array(([1.0], ([0], [size])), shape=(1, size + 1))
    matrices = [sp.vstack([sp.hstack([staying @ each, leaving]), last], "csr") for each in matrices]
    return matrices, np.vstack([rewards - rewards.max() - 1, np.zeros(len(matrices))])


def posed(matrices, rewards, question):
    """The model under a discount, "average" or "total"."""
    if question == "total":
        ending = with_exits(matrices, rewards)
        return Model.from_arrays(*ending, discount=1, terminal=[len(rewards)])
    if question == "average":
        return Model.from_arrays(matrices, rewards, criterion="average")
    return Model.from_arrays(matrices, rewards, discount=float(question))
