"""Tiny models in exact fractions, solved by trying every policy."""

from fractions import Fraction
from itertools import product
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from mdpsolve.model.model import Model


class Exact(NamedTuple):
    """pairs[state] lists (reward, {next state: probability}); `ends` maps terminal states."""

    pairs: list
    ends: dict

    def model(self, **options):
        listed = [(s, a, *pair) for s, own in enumerate(self.pairs) for a, pair in enumerate(own)]
        matrix = [[float(row.get(t, 0)) for t in range(len(self.pairs))] for *_, row in listed]
        state, action, reward, _ = zip(*listed, strict=True)
        terminal = {state: float(value) for state, value in self.ends.items()}
        rewards = np.array(reward, float)
        return Model.from_pairs(state, action, matrix, rewards, terminal=terminal, **options)

    def policies(self):
        return product(*(range(len(own) or 1) for own in self.pairs))

    def chain(self, policy):
        """Rewards and rows, in which a terminal state stays put for nothing."""
        taken = [own[policy[s]] if own else (0, {s: 1}) for s, own in enumerate(self.pairs)]
        return [Fraction(reward) for reward, _ in taken], [row for _, row in taken]


@st.composite
def exact_models(draw, terminals=True, wild=False):
    """With ties, free loops and both signs. `wild` mixes scales within one model."""
    acting = draw(st.integers(1, 4))
    size = acting + (draw(st.integers(0, 2)) if terminals else 0)
    scales = st.sampled_from([Fraction(1, 10**9), Fraction(1, 10), 1, 10**9])
    scale = scales if wild else st.just(draw(scales))
    signs = draw(
        st.sampled_from([[0, 0, -1, -3, 1, 2], [0, -1, -2, -7], [0, 0, 0, 1], [-1, -2, 1]])
    )
    numbers = st.builds(lambda a, b: a * b, st.sampled_from(signs), scale)
    weights = st.dictionaries(st.integers(0, size - 1), st.integers(1, 9), min_size=1, max_size=3)
    rows = weights.map(lambda w: {t: Fraction(n, sum(w.values())) for t, n in w.items()})
    pairs = [
        draw(st.lists(st.tuples(numbers, rows), min_size=1, max_size=3)) for _ in range(acting)
    ]
    ends = {state: draw(st.integers(-3, 3)) * draw(scale) for state in range(acting, size)}
    return Exact(pairs + [[] for _ in ends], ends)


def solve_linear(matrix, rhs):
    rows = [[*map(Fraction, row), Fraction(b)] for row, b in zip(matrix, rhs, strict=True)]
    for i in range(len(rows)):
        pivot = next(k for k in range(i, len(rows)) if rows[k][i])
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [x / rows[i][i] for x in rows[i]]
        for k, row in enumerate(rows):
            if k != i and row[i]:
                rows[k] = [x - row[i] * y for x, y in zip(row, rows[i], strict=True)]
    return [row[-1] for row in rows]


def passage(rewards, rows, fixed, discount=1):
    """x = rewards + discount * P x, but for the states in `fixed`."""
    size = range(len(rows))
    matrix = [
        [(s == t) - (0 if s in fixed else discount * rows[s].get(t, 0)) for t in size] for s in size
    ]
    return solve_linear(matrix, [fixed.get(s, rewards[s]) for s in size])


def reachable(rows):
    reach = [{s} for s in range(len(rows))]
    for _ in rows:
        reach = [own.union(*(rows[t] for t in own)) for own in reach]
    return reach


def closed_classes(rows):
    """Each closed class's stationary distribution."""
    reach = reachable(rows)
    for members in {
        frozenset(own) for s, own in enumerate(reach) if all(s in reach[t] for t in own)
    }:
        order = sorted(members)
        balance = [[rows[s].get(t, 0) - (s == t) for s in order] for t in order[1:]]
        shares = solve_linear([[1] * len(order), *balance], [1] + [0] * len(balance))
        yield dict(zip(order, shares, strict=True))


def long_run_means(numbers, rows):
    fixed = {}
    for shares in closed_classes(rows):
        fixed |= dict.fromkeys(shares, sum(share * numbers[s] for s, share in shares.items()))
    return passage([0] * len(rows), rows, fixed)


def gains(exact, policy):
    return long_run_means(*exact.chain(policy))


def bias(exact, policy):
    rewards, rows = exact.chain(policy)
    excess = [r - g for r, g in zip(rewards, gains(exact, policy), strict=True)]
    relative = passage(excess, rows, {min(shares): 0 for shares in closed_classes(rows)})
    return [h - mean for h, mean in zip(relative, long_run_means(relative, rows), strict=True)]


def discounted(exact, policy, discount):
    return passage(*exact.chain(policy), exact.ends, discount)


def total(exact, policy):
    """nan where the sum has no limit, or mixes inf with -inf."""
    rewards, rows = exact.chain(policy)
    fixed, endless = {}, {}
    for shares in closed_classes(rows):
        mean = sum(share * rewards[s] for s, share in shares.items())
        fixed |= {s: exact.ends.get(s, 0) for s in shares}
        if any(rewards[s] for s in shares):
            endless[min(shares)] = inf if mean > 0 else -inf if mean < 0 else nan
    values = passage(rewards, rows, fixed)
    return [
        value + sum(endless[t] for t in own if t in endless)
        for value, own in zip(values, reachable(rows), strict=True)
    ]


def best(exact, value_of):
    """The best value of each state over all policies, and whether any was undefined."""
    table = [value_of(exact, policy) for policy in exact.policies()]
    columns = [[x for x in column if not isnan(x)] for column in zip(*table, strict=True)]
    undefined = any(len(column) < len(table) for column in columns)
    return [max(column, default=nan) for column in columns], undefined


def induction(exact, horizon, discount, stages=None):
    values = [exact.ends.get(s, 0) for s in range(len(exact.pairs))]
    for step in reversed(range(horizon)):
        q = [
            [r + discount * sum(p * values[t] for t, p in row.items()) for r, row in own]
            for own in exact.pairs
        ]
        values = [
            values[s] if not own else max(own) if stages is None else own[stages[step][s]]
            for s, own in enumerate(q)
        ]
    return values


def assert_within(found, truth, bounds):
    bounds = bounds if np.ndim(bounds) else [bounds] * len(truth)
    for value, true, bound in zip(found, truth, bounds, strict=True):
        if bound == inf:
            continue
        if abs(true) == inf or abs(value) == inf:
            assert value == true
        else:
            assert abs(Fraction(value) - Fraction(true)) <= Fraction(bound), (value, float(true))
