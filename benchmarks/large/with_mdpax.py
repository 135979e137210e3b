"""Two models of this folder, solved by mdpax in double precision.

    python with_mdpax.py perishable life=3 lead=1

A function has its spec's name and params, and returns what `expect` would hold.
"""

import json
import sys

import jax
from mdpax.problems.perishable_inventory.de_moor_single_product import (
    DeMoorSingleProductPerishable,
)
from mdpax.problems.perishable_inventory.hendrix_two_product import HendrixTwoProductPerishable
from mdpax.solvers.relative_value_iteration import RelativeValueIteration
from mdpax.solvers.value_iteration import ValueIteration

# mdpax stops on the span, and the midpoint of the bounds is within half of that.
SPAN = 2e-6
MAX_ITERATIONS = 100_000


def last_change(solver):
    """The values, and the midpoint of their change in the last backup."""
    backup, change = solver._update_values, None

    def watched(*arguments):
        nonlocal change
        new = backup(*arguments)
        change = new - solver.values
        return new

    solver._update_values = watched
    state = solver.solve(MAX_ITERATIONS)
    print(f"  {state.info.iteration} backups", file=sys.stderr)
    return state.values, (change.min() + change.max()) / 2


def perishable(life=5, lead=2, most=10, waste=7.0, discount=0.99):
    problem = DeMoorSingleProductPerishable(
        max_useful_life=life,
        lead_time=lead,
        max_order_quantity=most,
        wastage_cost=waste,
        issue_policy="fifo",
        # Under 1e-12 lies beyond, as in the spec. The default of 100 would only slow mdpax down.
        max_demand=38,
    )
    values, change = last_change(ValueIteration(problem, gamma=discount, epsilon=SPAN, verbose=0))
    return {"start_value": -(values[0] + discount / (1 - discount) * change)}


def two_products(life=3, most_a=20, most_b=4, mean_a=7.0, mean_b=3.0):
    """mdpax drops demands beyond life * (largest order + 2), so the means must be well below."""
    problem = HendrixTwoProductPerishable(
        max_useful_life=life,
        max_order_quantity_a=most_a,
        max_order_quantity_b=most_b,
        demand_poisson_mean_a=float(mean_a),
        demand_poisson_mean_b=float(mean_b),
    )
    return {"gain": last_change(RelativeValueIteration(problem, epsilon=SPAN, verbose=0))[1]}


if __name__ == "__main__":
    # A solver sets this too, but only after its problem has worked out the probabilities.
    jax.config.update("jax_enable_x64", True)
    name, *settings = sys.argv[1:]
    params = {key: json.loads(value) for key, value in (each.split("=") for each in settings)}
    print(json.dumps({key: float(value) for key, value in globals()[name](**params).items()}))
