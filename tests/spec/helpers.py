"""Specs from text, and models as plain dictionaries."""

import tempfile
import textwrap
from pathlib import Path

import pytest

from mdpsolve.spec.reader import read_spec
from mdpsolve.support.errors import InputError

ROOT = Path(__file__).parents[2]


def load(text, files=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"spec.yaml": textwrap.dedent(text), **(files or {})}.items():
            Path(folder, name).write_bytes(content.encode())
        return read_spec(Path(folder, "spec.yaml"), **options)


def refusal(text, files=None, **options):
    with pytest.raises(InputError) as caught:
        load(text, files, **options)
    return caught.value


def assert_says(error, *words):
    text = "\n".join(f"line {fault.line}: {fault.cause}\n{fault.fix}" for fault in error.faults)
    assert [word for word in words if word not in text] == [], text


def choices(model):
    """{(state, action): (reward in the user's units, {next state: probability})}"""
    rows, states, result = model.rows, list(model.states), {}
    actions = model.actions.take(model.pair_action)
    for pair, state in enumerate(rows.pair_state()):
        entries, outcomes = rows.entries_of(pair), {}
        for to, chance in zip(rows.successor[entries], rows.probability[entries], strict=True):
            assert chance > 0
            outcomes[states[to]] = outcomes.get(states[to], 0) + float(chance)
        result[states[state], actions[pair]] = model.sign * float(rows.reward[pair]), outcomes
    return result


def assert_same_choices(found, wanted):
    assert list(found) == list(wanted)
    for pair, (reward, outcomes) in wanted.items():
        assert found[pair][0] == pytest.approx(float(reward), rel=1e-12, abs=1e-12), pair
        assert found[pair][1] == pytest.approx({s: float(p) for s, p in outcomes.items()}), pair
