"""The three orders of indices that `from_arrays` takes."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.sparse import csr_array

from mdpsolve import InputError, Model, load, solve

AXES = {"action-first": (0, 1, 2), "state-first": (1, 0, 2), "action-last": (1, 2, 0)}


def arrays(actions, states=4):
    rng = np.random.default_rng(actions)
    P = rng.dirichlet(np.ones(states), (actions, states))
    R, values = rng.normal(size=P.shape), np.zeros(states)
    for _ in range(60):
        values = (P * (R + 0.5 * values)).sum(axis=2).max(axis=0)
    return P, R, values


@pytest.mark.parametrize("layout", AXES)
@pytest.mark.parametrize("actions", [1, 3, 4])
@pytest.mark.parametrize("held", [np.asarray, np.ndarray.tolist, lambda a: [*map(csr_array, a)]])
def test_each_layout(layout, actions, held):
    P, R, values = arrays(actions)
    for rewards in (held(R.transpose(AXES[layout])), (P * R).sum(axis=2).T):
        given = held(P.transpose(AXES[layout]))
        model = Model.from_arrays(given, rewards, layout=layout, discount=0.5)
        assert solve(model, tol=1e-10).values == approx(values)


@pytest.mark.parametrize("layout", AXES)
def test_labels_are_followed(layout):
    P, R, values = arrays(3)
    names = {"actions": list("xyz"), "states": list("abcd")}
    _, index, columns = (names["states" if axis else "actions"] for axis in AXES[layout])
    P, R = (
        [pd.DataFrame(each, index, columns).iloc[::-1, ::-1] for each in a.transpose(AXES[layout])]
        for a in (P, R)
    )
    model = Model.from_arrays(P, R, layout=layout, discount=0.5, **names)
    assert solve(model, tol=1e-10).values == approx(values)


@pytest.mark.parametrize("layout", AXES)
def test_an_archive_tells_its_layout_by_shape(layout, tmp_path):
    P, R, values = arrays(3)
    np.savez(tmp_path / "m.npz", P=P.transpose(AXES[layout]), R=R.transpose(AXES[layout]))
    assert solve(load(tmp_path / "m.npz", discount=0.5), tol=1e-10).values == approx(values)


def test_a_wrong_layout_is_refused():
    P, R, _ = arrays(3)
    for layout, said in [("matlab", "no layout 'matlab'"), ("action-last", "not one square")]:
        with pytest.raises(InputError, match=said):
            Model.from_arrays(P, R, layout=layout, discount=0.5)
    with pytest.raises(InputError, match=r"R\[state, action, next state\] \(4, 3, 4\)"):
        Model.from_arrays(P.swapaxes(0, 1), R, layout="state-first", discount=0.5)
