from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mdpsolve import InputError, Model, convert, load
from tests.formats.helpers import DRN, POMDP, dense, loaded, values

CASES = Path("tests/cases")
SPECS = [
    *(
        path
        for folder in ("table", "grid", "average")
        for path in sorted(CASES.glob(f"{folder}/*"))
    ),
    CASES / "rules/gambler.yaml",
]
SUFFIXES = [".yaml", ".json", ".csv", ".mdp", ".umb", ".npz"]
ODD_NAMES = ["no", "010", "=1+1", 'say "a, b"', "a: b # c", "café 🎲", "<<", "rest", "to", "[x]"]


def again(model, path):
    convert(model, path)
    if path.suffix != ".csv":
        return load(path)
    if model.criterion == "average":
        return load(path, criterion="average")
    return load(path, discount=model.discount, horizon=model.horizon)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_values_survive_or_the_format_refuses(tmp_path, spec, suffix):
    model, path = load(spec), tmp_path / f"copy{suffix}"
    has_final = model.final_value is not None and model.final_value.any()
    if (suffix == ".mdp" and (model.horizon or model.criterion == "average")) or (
        suffix == ".csv" and has_final
    ):
        with pytest.raises(InputError, match="cannot hold"):
            convert(model, path)
        assert not list(tmp_path.iterdir())
        return
    before, after = values(model), values(again(model, path))
    if suffix == ".mdp":
        after = dict(zip(before, after.values(), strict=False))
    assert {name: after[name] for name in before} == pytest.approx(before, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".umb", ".npz"])
def test_everything_about_a_table_survives(tmp_path, suffix):
    count = len(ODD_NAMES)
    chances = np.random.default_rng(1).dirichlet(np.ones(count), (2, count))
    model = Model.from_arrays(
        chances,
        np.arange(2.0 * count).reshape(count, 2) / 7,
        horizon=3,
        discount=0.7,
        objective="minimize",
        states=ODD_NAMES,
        actions=["on", "1e3"],
        start=chances[0, 0],
        terminal={2: -1.5, 4: 0},
        final_reward=[1, 2, 0, 3, 0, 4, 5, 6, 7, 8],
    )
    model = replace(model, name="A: b", description="two\nlines\x7f\u2028.")
    copy = again(model, tmp_path / f"copy{suffix}")
    assert (list(copy.states), list(copy.actions)) == (ODD_NAMES, ["on", "1e3"])
    for field in ("name", "description", "horizon", "discount", "objective"):
        assert getattr(copy, field) == getattr(model, field)
    for field in ("start", "terminal_value", "final_value"):
        assert getattr(copy, field) == pytest.approx(getattr(model, field), rel=1e-15)
    for ours, theirs in zip(dense(model), dense(copy), strict=True):
        assert theirs == pytest.approx(ours, rel=1e-15)


def test_names_stay_text_in_csv(tmp_path):
    count = len(ODD_NAMES)
    model = Model.from_arrays([np.eye(count)], np.arange(count), discount=0.5, states=ODD_NAMES)
    assert list(again(model, tmp_path / "m.csv").states) == ODD_NAMES
    assert "\n=" not in (tmp_path / "m.csv").read_text()


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".csv", ".npz"])
def test_each_outcome_keeps_its_reward(tmp_path, suffix):
    spec = (
        "discount: 0.5\ntransitions: {s: {bet: [{to: s, prob: 0.5, cost: 3}, {to: s, prob: 0.5}]}}"
    )
    copy = again(loaded(tmp_path, "bet.yaml", spec), tmp_path / f"copy{suffix}")
    assert sorted(copy.sign * copy.outcomes().reward) == [0, 3]


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".pomdp", ".npz"])
def test_observations_survive(tmp_path, suffix):
    model = loaded(tmp_path, "m.pomdp", POMDP)
    copy = again(model, tmp_path / f"copy{suffix}")
    assert list(copy.observations.names) == ["quiet", "loud"]
    assert np.array_equal(copy.observations.probability, model.observations.probability)
    assert np.array_equal(copy.start, model.start)
    assert all(map(np.allclose, dense(model), dense(copy)))


@pytest.mark.parametrize("suffix", [".csv", ".mdp", ".umb"])
def test_observations_are_never_dropped_unasked(tmp_path, suffix):
    model = loaded(tmp_path, "m.pomdp", POMDP)
    with pytest.raises(InputError, match="cannot hold observations"):
        convert(model, tmp_path / f"copy{suffix}")
    convert(load(tmp_path / "m.pomdp", fully_observable=True), tmp_path / f"copy{suffix}")


@pytest.mark.parametrize("suffix", [".umb", ".npz"])
def test_an_open_question_and_labels_survive(tmp_path, suffix, as_options):
    path = tmp_path / f"copy{suffix}"
    convert(loaded(tmp_path, "m.drn", DRN, reward="time"), path)
    assert "no objective and no discount" in str(load(path).unposed)
    asked = load(path, objective="minimize", until="done")
    assert values(asked) == values(again(asked, path)) == {"0": 1, "1": 0, "2": np.inf}
    with pytest.raises(InputError, match="--until"):
        convert(asked, tmp_path / "copy.yaml")


def test_what_a_format_leaves_out_is_said(tmp_path, caplog, as_options):
    caplog.set_level("INFO", "mdpsolve")
    model = loaded(tmp_path, "m.drn", DRN, reward="time", objective="minimize", discount=0.5)
    convert(model, tmp_path / "m.csv")
    assert "leaves out the start and the labels" in caplog.text
    assert "solve it with --discount 0.5" in caplog.text


def test_an_unknown_extension_lists_the_known(tmp_path):
    with pytest.raises(InputError, match=r"\.umb"):
        convert(SPECS[0], tmp_path / "m.drn")


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
@pytest.mark.parametrize("action", ["move", "null"])
def test_expecting_no_action_survives(tmp_path, suffix, action):
    text = f"discount: 0.5\nterminal: [b]\ntransitions: {{a: {{{action}: b}}}}\n"
    model = loaded(tmp_path, "m.yaml", text + "expect: {policy: {b: ~}}")
    assert again(model, tmp_path / f"again{suffix}").expect.policy == {1: -1}
