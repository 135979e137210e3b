"""What people, courses and other tools call the columns of a model or a log."""

import re
from dataclasses import replace

from mdpsolve.support.csvfile import ENDED, Table


def _names(listed: str) -> tuple[str, ...]:
    names = listed.split(", ")
    return *names, *(f"{name}s" for name in names if len(name) > 3)


# In each, an earlier name is preferred.
_USUAL = {
    "from": _names(
        "from, state, source, from state, state from, current state, source state, start state, "
        "origin, id state from, state id, src, s, s t, s0, s1"
    ),
    "action": _names("action, id action, action id, act, decision, control, choice, a, a t"),
    "to": _names(
        "to, next state, next, target, to state, state to, state next, new state, target state, "
        "end state, successor, successor state, destination, id state to, next state id, dest, "
        "dst, state', s', s\N{RIGHT SINGLE QUOTATION MARK}, s\N{PRIME}, sp, s prime, s next, "
        "next s, s t+1, s {t+1}, ns, s2, s1"
    ),
    "prob": _names(
        "prob, probability, p, probabilities, transition probability, transition prob, "
        "trans prob, proba, chance, pr, t(s,a,s')"
    ),
    "reward": _names("reward, immediate reward, expected reward, rew, r, r t, r t+1"),
    "cost": _names("cost, immediate cost, expected cost"),
    "episode": _names("episode, episode id, episode number, eps id, ep, trajectory, traj id"),
    "truncated": _names("truncated, is truncated, truncations, timeouts"),
}
# A log's observations are its states, if it also has the next ones.
_OBSERVED = _names("observation, obs")
_NEXT_OBSERVED = _names("next observation, next obs, new obs, obs next")
# As in `Cost (EUR)` and `P(s'|s,a)`. A share or a rate is not the thing itself.
_REMARK = re.compile(r"\s*[(\[](?!.*\b(per|rate)\b)[^%/]*[)\]]$", re.IGNORECASE)

# The names that mark a row as the header. A short one may as well be a state's.
HEADER_NAMES = [name for names in (*_USUAL.values(), ENDED) for name in names if len(name) > 2]


def with_usual_names(table: Table) -> Table:
    """This table, in which `from`, `action`, `to` and so on find their columns by any name."""
    bare = replace(table, header=[_REMARK.sub("", name) for name in table.header])

    def column(*names: str) -> int | None:
        return bare.find(*names) if (found := table.find(*names)) is None else found

    roles = {role: column(*names) for role, names in _USUAL.items()}
    if roles["from"] is None and roles["to"] is None and column(*_NEXT_OBSERVED) is not None:
        roles["from"], roles["to"] = column(*_OBSERVED), column(*_NEXT_OBSERVED)
    if roles["to"] == roles["from"]:
        roles["to"] = None
    # Beside a plain `reward` or `cost`, a column that only may be the other is not taken for it.
    plain = {word: table.find(word, f"{word}s") for word in ("reward", "cost")}
    if set(plain.values()) != {None}:
        roles |= plain
    return replace(table, roles=roles)
