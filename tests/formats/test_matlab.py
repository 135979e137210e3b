"""MAT-files with the MDPtoolbox's variables."""

import struct

import numpy as np
import pytest
from pytest import approx
from scipy.io import savemat
from scipy.sparse import csc_array, eye_array

from mdpsolve import InputError, load, solve
from tests.formats.helpers import dense


def cells(matrices):
    array = np.empty((1, len(matrices)), object)
    for at, matrix in enumerate(matrices):
        array[0, at] = matrix
    return array


def saved(tmp_path, compressed=False, **variables):
    savemat(tmp_path / "m.mat", variables, do_compression=compressed)
    return tmp_path / "m.mat"


HELD = {
    "array": lambda by_action: np.dstack(by_action),
    "sparse": lambda by_action: cells([csc_array(each) for each in by_action]),
    "mixed": lambda by_action: cells([by_action[0], *map(csc_array, by_action[1:])]).T,
    "by pair": lambda by_action: by_action[:, :, 0].T,
    "by pair, sparse": lambda by_action: csc_array(by_action[:, :, 0].T),
    "by state": lambda by_action: by_action[0, :, 0],
    "matrix": lambda by_action: by_action[0],
}


@pytest.mark.parametrize(
    ("actions", "p", "r"),
    [
        (3, "array", "array"),
        (2, "array", "sparse"),
        (3, "sparse", "by pair"),
        (2, "mixed", "by pair, sparse"),
        (2, "sparse", "by state"),
        (1, "matrix", "matrix"),
    ],
)
def test_each_form(tmp_path, actions, p, r):
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(3), (actions, 3)), rng.normal(size=(actions, 3, 3))
    path = saved(tmp_path, actions == 2, P=HELD[p](P), R=HELD[r](R), discount=0.9, note="text")
    paid = R[:1, :, :1] if r == "by state" else R[:, :, :1] if "pair" in r else R
    transitions, rewards = dense(model := load(path))
    assert transitions == approx(P) and rewards == approx((P * paid).sum(axis=2).T)
    assert (model.discount, model.objective) == (0.9, "maximize")


def test_thousands_of_states_and_no_discount(tmp_path):
    count = 5000
    onward = eye_array(count, k=1) + eye_array(count, k=1 - count)
    rewards = np.tile(np.array([1, 2], np.uint8), (count, 1))
    model = load(saved(tmp_path, P=cells([eye_array(count), onward]), R=rewards))
    assert "discount" in str(model.unposed)
    assert solve(model.posed(discount=0.5)).values == approx(np.full(count, 4))


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"T": np.eye(2), "R": np.ones(2)}, "no variable P, only T"),
        ({"P": np.ones((2, 3, 3)) / 3, "R": np.ones((3, 2))}, "P is 2 x 3 x 3"),
        ({"P": np.ones((3, 3, 2)) / 3, "R": np.ones((2, 3))}, "R is 2 x 3, and P 3 x 3 x 2"),
        ({"P": cells([np.eye(2), np.eye(3)]), "R": np.ones(2)}, "2 x 2 and 3 x 3"),
        ({"P": np.eye(2), "R": {"field": 1}}, "R does not hold real numbers"),
        ({"P": np.eye(2), "R": np.ones(2), "discount": [0.5, 0.9]}, "discount is 1 x 2"),
        ({"P": np.ones((2, 2)), "R": np.ones(2)}, "sum to 2"),
    ],
)
def test_wrong_variables(tmp_path, variables, said):
    with pytest.raises(InputError, match=said):
        load(saved(tmp_path, **variables))


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: b"MATLAB 7.3" + data[10:], "version 7.3"),
        (lambda data: b"# Created by Octave 9\n", "Octave's text"),
        (lambda data: b"", "damaged"),
        (lambda data: data[:200], "damaged"),
        # The type of P's numbers, and then its size.
        (lambda data: data[:176] + struct.pack("i", 40_000) + data[180:], "damaged"),
        (
            lambda data: data[:160] + struct.pack("2i", 90_000, 90_000) + data[168:],
            "over the limit",
        ),
    ],
)
def test_unreadable_files(tmp_path, damage, said):
    path = saved(tmp_path, P=np.eye(2), R=np.ones(2))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"m\.mat: .*{said}"):
        load(path)
