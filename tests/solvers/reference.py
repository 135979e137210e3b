"""Plain policy iteration on SciPy's sparse LU, for models as a matrix for each action."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu


def chain_of(matrices, policy):
    return sum(sparse.diags_array(1.0 * (policy == a)) @ each for a, each in enumerate(matrices))


def solved(matrix, rhs):
    return splu(sparse.csc_array(matrix)).solve(rhs)


def values_of(matrices, rewards, policy, discount, ends=()):
    chain, size = discount * chain_of(matrices, policy), len(policy)
    acting = ~np.isin(np.arange(size), ends)
    system = sparse.eye_array(size) - sparse.diags_array(1.0 * acting) @ chain
    return solved(system, acting * rewards[np.arange(size), policy])


def improved(q, policy, noise):
    held = q[np.arange(len(policy)), policy]
    return np.where(q.max(axis=1) > held + noise, q.argmax(axis=1), policy)


def optimal_values(matrices, rewards, policy, discount, ends=()):
    while True:
        values = values_of(matrices, rewards, policy, discount, ends)
        q = rewards + discount * np.column_stack([each @ values for each in matrices])
        better = improved(q, policy, 1e-13 * np.abs(values) + 1e-12)
        if (better == policy).all():
            return values
        policy = better


def gains_of(matrices, rewards, policy):
    """Each state's gain, and relative values that are 0 in one state of each closed class."""
    chain, size = sparse.csr_array(chain_of(matrices, policy)), len(policy)
    chain.eliminate_zeros()
    component = connected_components(chain, connection="strong")[1]
    source, target = (component[each] for each in chain.nonzero())
    closed = ~np.isin(component, source[source != target])
    _, first, number = np.unique(component[closed], return_index=True, return_inverse=True)
    system, paid = sparse.eye_array(size, format="csr") - chain, rewards[np.arange(size), policy]
    # In each class, the unknown of its first state is the class's gain.
    others = np.ones(len(number))
    others[first] = 0
    gain_columns = sparse.csr_array(
        (np.ones(len(number)), (np.arange(len(number)), first[number])), (len(number),) * 2
    )
    inner = system[closed][:, closed] @ sparse.diags_array(others) + gain_columns
    unknown, gains, values = solved(inner, paid[closed]), np.zeros(size), np.zeros(size)
    gains[closed], values[closed] = unknown[first[number]], unknown * others
    if not closed.all():
        passing = system[~closed][:, ~closed]
        gains[~closed] = solved(passing, chain[~closed] @ gains)
        values[~closed] = solved(passing, (paid - gains + chain @ values)[~closed])
    return gains, values


def optimal_gains(matrices, rewards, policy):
    """Howard's multichain policy iteration."""
    for _ in range(100):
        gains, values = gains_of(matrices, rewards, policy)
        ahead = np.column_stack([each @ gains for each in matrices])
        better = improved(ahead, policy, 1e-8)
        if (better == policy).all():
            q = rewards + np.column_stack([each @ values for each in matrices])
            q[ahead < gains[:, None] - 1e-8] = -np.inf
            better = improved(q, policy, 1e-7 + 1e-10 * np.abs(values))
        if (better == policy).all():
            return gains
        policy = better
    raise AssertionError("the reference did not settle")
