"""Shares of time lie within their bounds of exact answers."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from mdpsolve import Model, Policy, evaluate
from mdpsolve.numerics import stationary
from mdpsolve.solvers.occupancy import occupancy
from tests.studies.samples import loaded


def chain(moves, **options):
    size = moves.shape[0]
    states, zeros = np.arange(size), np.zeros(size, int)
    return Model.from_pairs(states, zeros, moves, zeros, **{"discount": 0.5, **options})


def found(model, patient=True):
    return occupancy(model, Policy.uniform(model), patient, lambda: False)


def assert_proven(model, truth, slack=1e-12):
    shares = found(model)
    assert np.all(np.abs(shares.shares.values - truth) <= shares.error_bounds + slack * truth)


def metropolis(energy, one, other):
    """A reversible chain on these edges, whose law is proportional to exp(-energy)."""
    source, target, size = np.append(one, other), np.append(other, one), len(energy)
    rate = np.exp(np.minimum(energy[source] - energy[target], 0)) / 2 / np.bincount(source).max()
    moves = sparse.csr_array((rate, (source, target)), (size, size))
    return moves + sparse.diags_array(1 - moves.sum(axis=1))


@pytest.fixture
def no_elimination(monkeypatch):
    monkeypatch.setattr(stationary, "eliminated", lambda *_: None)


@pytest.mark.parametrize("lowest", [0, 1700, 4999])
def test_weights_beyond_the_range_of_floats(lowest):
    at = np.arange(5000)
    energy = np.abs(at - lowest) * 1.0
    assert_proven(chain(metropolis(energy, at[1:], at[:-1])), softmax(-energy))


def test_a_shuffled_rugged_lattice():
    generator = np.random.default_rng(0)
    cells = generator.permutation(70 * 70).reshape(70, 70)
    one, other = np.append(cells[1:], cells[:, 1:]), np.append(cells[:-1], cells[:, :-1])
    energy = generator.integers(0, 80, cells.size) * 1.0
    assert_proven(chain(metropolis(energy, one, other)), softmax(-energy))


def test_a_well_connected_chain_is_proven_by_its_residual(no_elimination):
    generator, at = np.random.default_rng(1), np.arange(20_000)
    energy = generator.random(len(at))
    other = np.concatenate([np.roll(at, 1), generator.permutation(at), generator.permutation(at)])
    assert_proven(chain(metropolis(energy, np.tile(at, 3), other)), softmax(-energy))


@pytest.mark.parametrize("height", [2, 8, 14, 20, 40])
def test_an_iterated_answer_is_right_or_refused(no_elimination, height):
    at = np.arange(41)
    energy = height * (1 - np.abs(at - 20) / 20) + at / 20
    model = chain(metropolis(energy, at[1:], at[:-1]))
    if height <= 2 or found(model):
        assert_proven(model, softmax(-energy))
    assert height < 40 or found(model) is None


def test_wells_too_deep_for_floats_are_right_or_refused():
    at = np.arange(2001)
    energy = 1000.0 - np.abs(at - 1000) + (at > 1000)
    model = chain(metropolis(energy, at[1:], at[:-1]))
    if found(model):
        assert_proven(model, softmax(-energy))


@pytest.mark.parametrize("iterated", [False, True])
def test_gamblers_ruin_into_two_classes(request, iterated):
    """One end is a cycle of two states, and the last state is never reached."""
    if iterated:
        request.getfixturevalue("no_elimination")
    top = 30 if iterated else 2000
    moves = sparse.lil_array((top + 3, top + 3))
    for at in range(1, top):
        moves[at, at - 1] = moves[at, at + 1] = 0.5
    moves[0, 0] = moves[top, top + 1] = moves[top + 1, top] = moves[top + 2, top + 2] = 1
    truth, wins = np.zeros(top + 3), 0.75 * 7 / top
    truth[[0, top, top + 1]] = 1 - wins, wins / 2, wins / 2
    assert_proven(chain(moves, start={7: 0.75, 0: 0.25}), truth)


def test_the_shares_of_a_horizon():
    model = chain(np.array([[0.75, 0.25], [0, 1]]), horizon=40, start=0)
    evaluation = evaluate(model, "optimal", shares=True)
    truth = sum(Fraction(3, 4) ** step for step in range(40)) / 40
    assert abs(Fraction(evaluation.shares[0]) - truth) <= evaluation.shares_error_bound < 1e-12


def test_the_time_limit_ends_an_elimination():
    at, looks = np.arange(50), iter([False])
    model = chain(metropolis(at * 1.0, at[1:], at[:-1]))
    assert occupancy(model, Policy.uniform(model), True, lambda: next(looks, True)) is None


@pytest.mark.parametrize("question", [{}, {"until": "x == 1", "discount": 0.5}])
def test_a_mean_whose_terms_cancel_is_within_its_bound(tmp_path, question):
    spec = """
    discount: 0.5
    start: {x: 0}
    variables: {x: 0..1}
    random: {demand: 'binomial(50, 0.1)'}
    next: {x: x}
    reward: demand
    """
    truths = {"demand - 5": 0, "demand - 5 + 2**-50": 2**-50, "demand - 5 + 2**-30": 2**-30}
    found = evaluate(loaded(tmp_path, spec, **question), "uniform", means=list(truths))
    for formula, truth in truths.items():
        assert abs(found.means[formula] - truth) <= found.mean_error_bounds[formula] < 1e-10
