"""Each spec of benchmarks/large, made small, has the same answer in stages as in a matrix."""

import numpy as np
import pytest

import mdpsolve
from tests.spec.helpers import ROOT

SMALL = {
    "airline": {"seats": 2, "periods": 6},
    "battery": {"capacity": 12, "power": 3, "hours": 30},
    "dual_sourcing": {"slow": 3, "most": 3, "room": 10, "backlog": 5, "mean": 2},
    "fishery": {"ages": 3, "points": 6, "efforts": 4},
    "life_cycle": {"points": 25},
    "machines": {"count": 4},
    "perishable": {"life": 2, "lead": 3, "most": 3},
    "platelets": {"life": 3, "most": 4},
    "savings": {"points": 30},
    "two_assets": {"cash_points": 7, "fund_points": 6, "incomes": 3},
    "two_products": {"life": 2, "most_a": 3, "most_b": 2},
    "wards": {"count": 3, "beds": 3, "most": 1},
}


@pytest.mark.parametrize("name", SMALL)
def test_stages_agree_with_the_matrix(name):
    path = ROOT / "benchmarks" / "large" / f"{name}.yaml"
    models = [mdpsolve.load(path, params=SMALL[name], storage=s) for s in ("staged", "matrix")]
    staged, stored = (mdpsolve.solve(model, tol=1e-6) for model in models)
    assert (staged.storage, stored.storage) == ("staged", "matrix")
    bound = staged.error_bound + stored.error_bound
    assert bound <= 2e-6
    if stored.gain is None:
        assert np.abs(staged.values - stored.values).max() <= bound
    else:
        assert abs(staged.gain - stored.gain) <= bound
