"""How each solver is given a workload, and asked for its values.

`load` imports a solver and its kernels. The constructor builds the solver's own model, and `solve`
returns a function that fetches the answer. Only those two are timed.
"""

from importlib import import_module
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchmarks import workloads

HORIZON = 200


class Answer(NamedTuple):
    values: np.ndarray
    # Each state's pair number, for a solver that reports no gain.
    choice: np.ndarray | None = None


class Mdpsolve:
    name = "mdpsolve"

    @classmethod
    def load(cls):
        import mdpsolve
        from mdpsolve.numerics.jit import expect_work

        expect_work(np.inf)
        for pairs in workloads.shuffled(workloads.queue(110)), workloads.inventory(300, 40, 8.0):
            for criterion in "discounted", "average", "finite":
                mdpsolve.solve(cls(pairs, criterion).model)

    @staticmethod
    def methods(criterion):
        return ["auto", "vi", "pi", "mpi"] if criterion == "discounted" else ["auto"]

    def __init__(self, pairs, criterion):
        import mdpsolve

        posed = {
            "discounted": {"discount": pairs.discount},
            "finite": {"discount": pairs.discount, "horizon": HORIZON},
            "average": {"criterion": "average"},
        }
        self.model, self.run = (
            mdpsolve.Model.from_pairs(*pairs[:4], **posed[criterion]),
            mdpsolve.solve,
        )

    def solve(self, method, tol):
        solution = self.run(self.model, method, tol)
        return lambda: Answer(solution.proven)


class QuantEcon:
    name = "QuantEcon"

    @classmethod
    def load(cls):
        for method in "mpi", "pi", "vi", "induction":
            cls(workloads.random(50), "discounted").solve(method, 1e-6)

    @staticmethod
    def methods(criterion):
        return {"discounted": ["mpi", "pi", "vi"], "finite": ["induction"], "average": []}[
            criterion
        ]

    def __init__(self, pairs, criterion):
        from quantecon.markov import DiscreteDP

        state, action, transitions, rewards, discount = pairs
        self.model = DiscreteDP(rewards, transitions, discount, state, action)

    def solve(self, method, tol):
        if method == "induction":
            from quantecon.markov import backward_induction

            stages, _ = backward_induction(self.model, HORIZON)
            return lambda: Answer(stages[0])
        # Its values are within epsilon / 2 of the truth.
        result = self.model.solve(method, epsilon=2 * tol, max_iter=10**9)
        return lambda: Answer(result.v)


class MDPSolver:
    name = "MDPSolver"

    @classmethod
    def load(cls):
        """It has nothing to compile, and its threads must not start before the fork."""
        import_module("mdpsolver")

    @staticmethod
    def methods(criterion):
        return [] if criterion == "finite" else ["mpi", "vi", "pi"]

    def __init__(self, pairs, criterion):
        import mdpsolver

        matrix = pairs.transitions
        first_pair = np.searchsorted(pairs.state, np.arange(matrix.shape[1] + 1)).tolist()
        first_entry = matrix.indptr.tolist()

        def grouped(items, pointer):
            return [items[begin:end] for begin, end in pairwise(pointer)]

        self.criterion, self.model = criterion, mdpsolver.model()
        self.model.mdp(
            discount=pairs.discount,
            rewards=grouped(pairs.rewards.tolist(), first_pair),
            tranMatProbs=grouped(grouped(matrix.data.tolist(), first_entry), first_pair),
            tranMatColumns=grouped(grouped(matrix.indices.tolist(), first_entry), first_pair),
        )

    def solve(self, method, tol):
        self.model.solve(method, tol, criterion=self.criterion, makeFinalCheck=False)
        return lambda: Answer(
            np.array(self.model.getValueVector()), np.array(self.model.getPolicy())
        )


CONTENDERS = (Mdpsolve, QuantEcon, MDPSolver)
