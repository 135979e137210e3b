"""The optimality equations as one linear program (Puterman, sections 6.9 and 8.8).

    minimise the sum of V    subject to    V(s) >= r(s, a) + discount * P(s, a) V

HiGHS solves it to about 1e-7, and policy iteration goes on from there.
"""

from functools import partial

import numpy as np

from mdpsolve.model.solution import Stop
from mdpsolve.numerics.threads import abandonable
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.solvers.methods.policy_iteration import PolicyIteration
from mdpsolve.solvers.run import Run


class LinearProgram(PolicyIteration):
    def begin(self, state: Iterate, run: Run) -> None:
        from scipy import optimize, sparse

        operator, values = state.operator, state.values
        if not operator.size.pairs:
            return
        pair_state, fixed = operator.pairs.pair_state(), operator.terminal
        own = sparse.eye_array(len(values), format="csr")[pair_state]
        matrix = operator.discount * operator.require_matrix().as_scipy() - own
        scale = max(np.abs(operator.reward).max(), np.abs(values[fixed]).max(initial=0.0)) or 1.0
        bounds = np.where(fixed[:, None], values[:, None] / scale, [-np.inf, np.inf])
        cost, matrix, bounds = state.program(np.ones(len(values)), matrix, bounds)
        limit = {"time_limit": min(run.seconds_left, 1e9)}
        given = (cost, matrix, -operator.reward / scale)
        try:
            # HiGHS looks at the clock only between its phases.
            call = partial(optimize.linprog, *given, bounds=bounds, options=limit)
            result = abandonable(call, run.seconds_left)
        except TimeoutError:
            return
        except KeyboardInterrupt:
            run.end(Stop.INTERRUPTED)
            return
        if result.status == 0 and result.x is not None:
            values[~fixed] = scale * result.x[: len(values)][~fixed]
        elif not run.expired():
            run.notes.append(
                "the linear program was too ill-conditioned; policy iteration solved it"
            )
