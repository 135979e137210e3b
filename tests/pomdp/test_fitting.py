import numpy as np
import pytest

from mdpsolve import InputError, convert, load
from mdpsolve.solvers.pomdp.fitting import fit_hidden
from mdpsolve.solvers.pomdp.logs import read_hidden_log
from mdpsolve.studies.solve import solve
from tests.formats.helpers import dense
from tests.pomdp.helpers import MOVES, REWARDS, SEEN, write_log


@pytest.mark.parametrize("noise", [0.0, 2.0])
def test_a_two_state_model_is_recovered_and_the_likelihood_never_falls(tmp_path, noise):
    found = fit_hidden(write_log(tmp_path / "log.csv", 30_000, noise), 2, discount=0.9)
    assert found.converged and np.diff(found.log_likelihoods).min() > -1e-7
    convert(found.model, tmp_path / "fitted.yaml")
    model = load(tmp_path / "fitted.yaml")
    moves, rewards = dense(model)
    order = [model.observations.names.find(name) for name in ("o0", "o1")]
    assert moves == pytest.approx(MOVES, abs=0.03)
    assert model.observations.probability[:, :, order] == pytest.approx(SEEN, abs=0.03)
    assert rewards == pytest.approx(REWARDS, abs=0.15)
    assert found.counts.sum() == pytest.approx(30_000)
    assert solve(model).gap <= 1e-3


def test_episodes_that_end_give_a_terminal_state(tmp_path):
    model = fit_hidden(write_log(tmp_path / "log.csv", 20_000, ending=0.2), 2, discount=0.9).model
    assert model.rows.terminal().tolist() == [False, False, True]
    assert dense(model)[0][:, :2, 2] == pytest.approx(np.array([[0, 0.2], [0, 0.2]]), abs=0.02)
    assert model.start == pytest.approx([1, 0, 0], abs=0.02)


def test_one_hidden_state_gives_the_frequencies(tmp_path):
    (tmp_path / "log.csv").write_text("Action;Observation;Cost\ngo;x;1\ngo;x;1\ngo;x;1\ngo;y;5\n")
    found = fit_hidden(tmp_path / "log.csv", 1, horizon=3)
    assert found.model.observations.probability.ravel() == pytest.approx([0.75, 0.25])
    assert found.log_likelihoods[-1] == pytest.approx(2 * np.log(0.75**3 * 0.25))
    assert solve(found.model).start_value == pytest.approx(6)


def test_interleaved_episodes_are_kept_apart(tmp_path):
    (tmp_path / "log.csv").write_text(
        "episode,action,observation,reward\nb,p,x,1\na,p,x,2\nb,p,x,3"
    )
    log = read_hidden_log(tmp_path / "log.csv")
    assert (log.reward.tolist(), log.begins.tolist()) == ([1, 3, 2], [True, False, True])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("action,reward\ngo,1", "no column 'observation'"),
        ("action,observation,reward\n", "no steps"),
        ("action,observation,reward\ngo,x,1\ngo,,1", "line 3: 'observation' is empty"),
        ("action,observation,reward,cost\ngo,x,1,1", "rewards and costs"),
        ("action,observation,reward,terminated\ngo,x,1,soon", "line 2: .*soon"),
    ],
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        fit_hidden(tmp_path / "log.csv", 2, discount=0.9)
