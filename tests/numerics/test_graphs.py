import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mdpsolve.numerics.arrays import as_indices
from mdpsolve.numerics.components import strong_components
from mdpsolve.numerics.linear import solve_chain
from mdpsolve.numerics.rows import Chain


def random_chain(seed, size, width):
    generator = np.random.default_rng(seed)
    matrix = sparse.csr_array(
        generator.random((size, size)) * (generator.random((size, size)) < width / size)
    )
    pointer = as_indices(matrix.indptr)
    return matrix, Chain(pointer[:-1], pointer[1:], as_indices(matrix.indices), matrix.data)


@given(st.integers(0, 999), st.integers(1, 60), st.floats(0.5, 3))
def test_components_are_scipys_and_lead_only_downstream(seed, size, width):
    matrix, chain = random_chain(seed, size, width)
    ours = strong_components(chain).of_state
    theirs = connected_components(matrix, connection="strong")[1]
    assert np.array_equal(ours[:, None] == ours, theirs[:, None] == theirs)
    source, target = matrix.nonzero()
    assert (ours[source] >= ours[target]).all()


@given(st.integers(0, 999), st.sampled_from([1, 5, 40, 300]), st.floats(0.5, 6))
def test_a_chain_is_solved_as_lapack_solves_it(seed, size, width):
    matrix, chain = random_chain(seed, size, width)
    leak, rhs = np.full(size, 1e-3), np.random.default_rng(seed).normal(size=size)
    dense = 0.9 * matrix.toarray()
    truth = np.linalg.solve(np.diag(leak + dense.sum(axis=1)) - dense, rhs)
    solved = solve_chain(chain, 0.9, leak, rhs)
    assert solved.done
    assert np.abs(solved.solution - truth).max() <= 1e-9 * np.abs(truth).max()
