"""Seeded models in continuous time, each as a spec and written out; and their answers, found apart.

Written out, a model is {(state, action): [Outcome, ...]}. A state that has no pair is terminal.
"""

import random
from decimal import Decimal, localcontext
from fractions import Fraction as F
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

END_VALUE = 3
QUESTIONS = {
    "discounted": {"discount": 0.9},
    "total": {"discount": 1},
    "average": {"criterion": "average"},
}


class Outcome(NamedTuple):
    """`weight` is a rate if there is no `duration`, and otherwise a probability."""

    to: str
    weight: F
    reward: F
    reward_rate: F
    duration: F | None = None


def _frame(size, ends):
    spec = {"variables": {"n": f"0..{size}", "m": "0..1"}, "decisions": {"a": "0..2"}}
    if ends:
        spec |= {"terminal": "n == 0 and m == 0", "terminal_reward": END_VALUE}
    cases = product(range(size + 1), range(2), range(3))
    acting = [(n, m, a) for n, m, a in cases if n or m or not ends]
    return spec | {"start": {"n": 1, "m": 1}}, acting


def _name(n, m):
    return f"n={n} m={m}"


def with_events(seed, size, ends, stiff=1):
    """Batches arrive, a family of servers works, a mode switches, and everything may be reset."""
    pick = random.Random(seed).randint
    arrive, serve, switch, fee, wage, hold = (F(pick(1, 40), 10) for _ in range(6))
    switch *= stiff
    spec, acting = _frame(size, ends)
    spec |= {
        "random": {"batch": {1: 0.5, 2: 0.3, 3: 0.2}, "bonus": {0: 0.25, 4: 0.75}},
        "events": {
            "arrival": {
                "rate": f"{arrive} * (n + batch <= {size}) * (1 + m * batch)",
                "next": {"n": "n + batch"},
                "reward": f"{fee} * batch - 1",
            },
            "service[k in 1..2]": {
                "rate": f"{serve} * k if a >= k and n > 0 else 0",
                "next": {"n": "max(n - batch, 0) if k == 2 else n - 1"},
                "reward": "bonus - 2 * k",
            },
            "switch": {"rate": f"{switch} * (1 + m * a)", "next": {"m": "1 - m"}},
            "tip": {"rate": "m", "reward": "a - 1"},
            "reset": {"rate": "0.05", "next": {"n": 0, "m": 0}},
        },
        "reward_rate": f"-{hold} * min(n, 9) - {wage} * a * bonus",
    }
    batches = {1: F(1, 2), 2: F(3, 10), 3: F(1, 5)}
    model = {}
    for n, m, a in acting:
        rows = [(n, 1 - m, switch * (1 + m * a), 0), (n, m, m, a - 1), (0, 0, F(1, 20), 0)]
        for batch, chance in batches.items():
            if n + batch <= size:
                rows.append((n + batch, m, chance * arrive * (1 + m * batch), fee * batch - 1))
            for k in range(1, a + 1) if n else ():
                rows.append(
                    (max(n - batch, 0) if k == 2 else n - 1, m, chance * serve * k, 3 - 2 * k)
                )
        paid = -hold * min(n, 9) - wage * a * 3
        model[_name(n, m), f"a={a}"] = [
            Outcome(_name(*r[:2]), F(r[2]), F(r[3]), paid) for r in rows
        ]
    return spec, model


def with_durations(seed, size, ends, stiff=1, instant=False):
    """A job's length sets the duration, the arrivals meanwhile, the reward and the reward rate."""
    pick = random.Random(seed).randint
    base, fee, wage, hold = (F(pick(1, 40), 10) for _ in range(4))
    quick = "0" if instant else f"{base / stiff}"
    spec, acting = _frame(size, ends)
    spec |= {
        "random": {
            "job": {0: 0.5, 1: 0.3, 3: 0.2},
            "reset": {0: 0.95, 1: 0.05},
            "u": {0: 0.5, 1: 0.5},
        },
        "duration": f"{quick} if a == 2 and n > 0 else {base} * job * (1 + a) + m",
        "next": {
            "n": f"0 if reset else n - 1 if a == 2 and n > 0 else clip(n + job - a, 0, {size})",
            "m": "0 if reset else u",
        },
        "reward": f"{fee} * job * u - {wage} * a * a",
        "reward_rate": f"-{hold} * (min(n, 9) + job) * (1 + u)",
    }
    jobs = {0: F(1, 2), 1: F(3, 10), 3: F(1, 5)}
    model = {}
    for n, m, a in acting:
        outcomes = model[_name(n, m), f"a={a}"] = []
        for (job, chance), reset, u in product(jobs.items(), range(2), range(2)):
            hurried = a == 2 and n > 0
            to = (n - 1 if hurried else min(max(n + job - a, 0), size), u)
            outcomes.append(
                Outcome(
                    _name(*((0, 0) if reset else to)),
                    chance * F(1 if reset else 19, 40),
                    fee * job * u - wage * a * a,
                    -hold * (min(n, 9) + job) * (1 + u),
                    F(quick) if hurried else base * job * (1 + a) + m,
                )
            )
    return spec, model


def as_table(model, ends):
    records = [
        {"from": state, "action": action, "to": each.to, "reward": str(each.reward)}
        | {"reward_rate": str(each.reward_rate)}
        | {"rate" if each.duration is None else "prob": str(each.weight)}
        | ({} if each.duration is None else {"duration": str(each.duration)})
        for (state, action), outcomes in model.items()
        for each in outcomes
    ]
    end = {"terminal": [_name(0, 0)], "rewards": {_name(0, 0): END_VALUE}} if ends else {}
    return {"transitions": records, "start": _name(1, 1), **end}


def steps(model, discount):
    """For each pair, in 60 digits: all that its step pays, its mean time, and its weights."""

    def number(fraction):
        return Decimal(fraction.numerator) / fraction.denominator

    found, decays = {}, {}
    with localcontext(prec=60):
        force = -Decimal(str(discount)).ln()
        for pair, outcomes in model.items():
            total, paid, time, weights = number(sum(each.weight for each in outcomes)), 0, 0, {}
            for each in outcomes:
                chance, reward, rate = number(each.weight) / total, *map(number, each[2:4])
                length = 1 / total if each.duration is None else number(each.duration)
                if each.duration is None:
                    kept = total / (total + force)
                    reward *= kept
                else:
                    kept = decays[length] = decays.get(length) or (-force * length).exp()
                paid += chance * (reward + rate * ((1 - kept) / force if force else length))
                time += chance * length
                weights[each.to] = weights.get(each.to, 0) + chance * kept
            found[pair] = paid, time, weights
    return found


def by_occupancies(steps, start, average):
    """The best start value or gain, from a linear program over how often each pair is taken."""
    row = {state: at for at, state in enumerate(dict.fromkeys(state for state, _ in steps))}
    flow, paid = sparse.lil_array((len(row) + 1, len(steps))), []
    for column, ((state, _), (reward, time, weights)) in enumerate(steps.items()):
        flow[row[state], column] += 1
        flow[len(row), column] = float(time) * average
        for to, weight in weights.items():
            if to in row:
                flow[row[to], column] -= float(weight)
            else:
                reward += weight * END_VALUE
        paid.append(float(reward))
    source = np.zeros(len(row) + 1)
    source[len(row) if average else row[start]] = 1
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return -linprog(-np.array(paid), A_eq=flow, b_eq=source, options=tight).fun


def policy_values(steps, policy, average):
    """Values (or a bias that is 0 in the first state), the gain, and Q-values, in 60 digits."""
    states = list(policy)
    column, size = {state: at for at, state in enumerate(states)}, len(states)
    with localcontext(prec=60):
        matrix = [[Decimal(0)] * (size + 2) for _ in range(size + 1)]
        matrix[size][0 if average else size] = Decimal(1)
        for state, row in zip(states, matrix, strict=False):
            row[column[state]] += 1
            for action, share in policy[state].items():
                reward, time, weights = steps[state, action]
                row[size] += share * time
                row[-1] += share * reward
                for to, weight in weights.items():
                    row[column.get(to, -1)] -= share * weight * (1 if to in column else -END_VALUE)
        for at in range(size + 1):
            matrix[at:] = sorted(matrix[at:], key=lambda row: -abs(row[at]))
            pivot = matrix[at] = [each / matrix[at][at] for each in matrix[at]]
            for other, row in enumerate(matrix):
                if other != at:
                    matrix[other] = [a - row[at] * b for a, b in zip(row, pivot, strict=True)]
        values, gain = {state: matrix[column[state]][-1] for state in states}, matrix[size][-1]
        q = {
            pair: paid
            - gain * time
            + sum(w * values.get(to, END_VALUE) for to, w in weights.items())
            for pair, (paid, time, weights) in steps.items()
        }
    return values, gain, q


def optimum(steps, average):
    """By policy iteration. Every policy of these models ends, or has one closed class."""
    policy = {state: {action: 1} for state, action in steps}
    while True:
        values, gain, q = policy_values(steps, policy, average)
        better = [pair for pair in q if q[pair] - values[pair[0]] > Decimal("1e-25")]
        if not better:
            return values, gain, q
        policy |= {state: {action: 1} for state, action in sorted(better, key=q.get)}
