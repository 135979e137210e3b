import zipfile

import numpy as np
import pytest
import scipy.sparse

from mdpsolve import InputError, Model, convert, load
from tests.formats.helpers import dense

P = np.random.default_rng(0).dirichlet(np.ones(3), (2, 3))
R = np.arange(6.0).reshape(3, 2)
BY_PAIR = {"state": [2, 2, 1, 1, 0, 0], "action": [1, 0] * 3, "rewards": R.ravel()[::-1]}
ROWS = P.swapaxes(0, 1).reshape(6, 3)[::-1]
CSR = scipy.sparse.csr_array(ROWS)
SPARSE = {"indptr": CSR.indptr, "indices": CSR.indices, "data": CSR.data, "shape": CSR.shape}


def saved(tmp_path, **arrays):
    np.savez_compressed(tmp_path / "m.npz", **arrays)
    return load(tmp_path / "m.npz")


@pytest.mark.parametrize(
    "arrays",
    [
        {"P": P, "R": R},
        {"transitions": P.swapaxes(0, 1), "rewards": R},
        {"P": P.swapaxes(0, 1), "R": np.repeat(R[:, :, None], 3, axis=2)},
        {"transitions": ROWS, **BY_PAIR},
        {**SPARSE, **BY_PAIR},
    ],
)
def test_every_layout_gives_the_same_model(tmp_path, arrays):
    model = saved(tmp_path, discount=0.9, **arrays)
    assert (model.discount, model.unposed) == (0.9, None)
    assert all(map(np.allclose, dense(model), (P, R)))


def test_as_many_states_as_actions_needs_a_layout(tmp_path):
    square = np.random.default_rng(0).dirichlet(np.ones(2), (2, 2))
    with pytest.raises(InputError, match="layout"):
        saved(tmp_path, P=square, R=np.ones(2))
    model = saved(tmp_path, P=square, R=np.ones(2), layout="state-first")
    assert np.allclose(dense(model)[0], square.swapaxes(0, 1))
    assert "no discount" in str(model.unposed)


def test_a_pair_with_no_outcomes_is_ruled_out_by_its_outcomes_rewards(tmp_path):
    moves, rewards = P.copy(), np.ones(P.shape)
    moves[1, 0], rewards[1, 0] = 0.0, -np.inf
    model = saved(tmp_path, P=moves, R=rewards)
    assert model.pair_action.tolist() == [0, 0, 1, 0, 1]


def test_minus_infinity_rules_an_action_out(tmp_path):
    model = saved(tmp_path, P=P, R=np.where(R == 2, -np.inf, R))
    assert model.pair_action.tolist() == [0, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"P": P, "R": R, "states": np.array([{}, 1, 2], object)}, "pickles"),
        ({"P": P, "R": R, "format_version": 2, "novel": 1}, "newer"),
        ({"P": P, "R": R, "discont": 0.9}, "did you mean 'discount'"),
        ({"P": P, "R": R, "discount": "high"}, "give numbers"),
        ({"P": P, "R": R, "states": [b"one long name", b"b", b"one long name"]}, "same name"),
        ({"P": P}, "no array 'rewards'"),
        ({"P": 2 * P, "R": R}, "sum to 2"),
        ({**SPARSE, **BY_PAIR, "data": CSR.data[1:]}, "lengths"),
        ({**SPARSE, **BY_PAIR, "indptr": CSR.indptr[::-1]}, "pointers"),
        ({**SPARSE, **BY_PAIR, "shape": (6, 10**12)}, "no action"),
        ({"P": P, "R": R, "observation_probability": np.ones((2, 3, 2))}, "sum to 1"),
    ],
)
def test_refusals(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        saved(tmp_path, **arrays)


def test_the_written_file_can_be_mapped_and_opens_in_scipy(tmp_path):
    convert(Model.from_arrays(P, R, discount=0.9), tmp_path / "m.npz")
    with zipfile.ZipFile(tmp_path / "m.npz") as archive:
        assert {member.compress_type for member in archive.infolist()} == {zipfile.ZIP_STORED}
    assert np.allclose(scipy.sparse.load_npz(tmp_path / "m.npz").toarray(), ROWS[::-1])


def test_a_changed_byte_is_noticed(tmp_path):
    path = tmp_path / "m.npz"
    convert(Model.from_arrays(P, R, discount=0.9), path)
    path.write_bytes(path.read_bytes().replace(np.float64(5).tobytes(), np.float64(6).tobytes()))
    with pytest.raises(InputError, match="corrupt"):
        load(path)
