"""UMB and DRN."""

import gzip
from fractions import Fraction

import numpy as np
import pytest

from mdpsolve import InputError, convert, load, solve
from mdpsolve.formats import assembly
from tests.formats.helpers import DRN, dense, loaded, umb_bytes, values


def umb(tmp_path, data, **options):
    (tmp_path / "m.umb").write_bytes(data)
    return load(tmp_path / "m.umb", **options)


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:xz"])
def test_umb_labels_go_by_alias_and_absent_rewards_are_zero(tmp_path, mode):
    model = umb(tmp_path, umb_bytes(mode=mode), objective="minimize", until="Goal")
    assert solve(model).start_value == pytest.approx(4)


def test_umb_rewards_on_states_choices_and_branches_add_up(tmp_path):
    files = {
        "annotations/rewards/time/choices/values.bin": np.array([10.0, 20, 30]),
        "annotations/rewards/time/branches/values.bin": np.array([0.0, 400, 0, 0]),
    }
    model = umb(tmp_path, umb_bytes(files))
    assert model.rows.reward.tolist() == [111, 21, 30]
    assert model.outcomes().reward.tolist() == [11, 411, 21, 30]


def test_umb_absent_pointers_are_the_identity_and_a_chain_needs_no_objective(tmp_path):
    files = dict.fromkeys(["state-to-choices.bin", "choice-to-branches.bin"])
    files |= {
        "branch-to-target.bin": np.array([1, 1], "<u8"),
        "branch-to-probability.bin": np.ones(2),
    }
    data = umb_bytes(files, {"#players": 0, "#choices": 2, "#branches": 2})
    assert values(umb(tmp_path, data, until="Goal")) == pytest.approx({"0": 1, "1": 0})


@pytest.mark.parametrize("bits", [128, 256])
def test_umb_rationals(tmp_path, bits):
    terms = [2, 3, 1, 3, 1, 1, 1, 1]
    files = {"branch-to-probability.bin": b"".join(n.to_bytes(bits // 16, "little") for n in terms)}
    system = {"branch-probability-type": {"type": "rational", "size": bits}}
    assert umb(tmp_path, umb_bytes(files, system)).rows.probability.tolist() == [2 / 3, 1 / 3, 1, 1]


def test_umb_repeated_action_names_are_told_apart(tmp_path):
    files = {
        "actions/choices/values.bin": np.array([1, 1, 0], "<u4"),
        "actions/choices/string-mapping.bin": np.array([0, 0, 2], "<u8"),
        "actions/choices/strings.bin": b"go",
    }
    model = umb(tmp_path, umb_bytes(files, {"#choice-actions": 2}))
    assert [model.actions[action] for action in model.pair_action] == ["go", "go#2", "unnamed"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "version 2"),
        ({"system": {"time": "stochastic"}}, "continuous time"),
        ({"system": {"#players": 2}}, "several players"),
        ({"system": {"#observations": 2}}, "observations"),
        ({"system": {"branch-probability-type": {"type": "double-interval"}}}, "intervals"),
        ({"system": {"branch-probability-type": {"type": "double", "size": 32}}}, "unknown type"),
        ({"system": {"#states": 4_000_000_000}}, "too small"),
        ({"files": {"extra.bin": np.zeros(30_000_000, "u1")}}, "too many for this model"),
        ({"system": {"#branches": 5}}, "choice-to-branches.bin"),
        ({"transition_system": {}}, "lacks 'time'"),
        ({"files": {"index.json": None}}, "no index.json"),
        ({"files": {"branch-to-target.bin": np.array([0, 2**32, 0, 1], "<u8")}}, "out of range"),
        ({"files": {"branch-to-probability.bin": np.ones(4)}}, "sum to 2"),
    ],
)
def test_umb_refusals(tmp_path, change, message):
    with pytest.raises(InputError, match=f"m.umb: .*{message}"):
        umb(tmp_path, umb_bytes(**change))


def test_umb_cut_between_two_files_is_not_read_as_absent_files(tmp_path):
    data = umb_bytes()
    cut = data.index(b"annotations/rewards/time/states")
    for damaged in (data[:cut], data[:cut] + b"?" + data[cut + 1 :], gzip.compress(data)[:-4]):
        with pytest.raises(InputError, match="truncated or corrupt"):
            umb(tmp_path, damaged)


@pytest.mark.parametrize("suffix", [".umb", ".npz"])
def test_an_archive_past_the_limit_is_refused(tmp_path, monkeypatch, suffix):
    convert(umb(tmp_path, umb_bytes()), tmp_path / f"big{suffix}")
    monkeypatch.setattr(assembly, "MAX_UNPACKED_BYTES", 500)
    with pytest.raises(InputError, match="unpacks to"):
        load(tmp_path / f"big{suffix}")


def test_storm_and_umbi_read_what_we_write(tmp_path):
    stormpy, umbi = pytest.importorskip("stormpy"), pytest.importorskip("umbi")
    path = str(tmp_path / "world.umb")
    model = load("tests/cases/grid/four-by-three.yaml")
    convert(model, path)
    ats = umbi.ats.read(path)
    assert (ats.num_states, list(ats.choice_action_to_name)) == (12, list(model.actions))
    theirs = stormpy.build_model_from_umb(path)
    reaching = load("tests/cases/grid/four-by-three.yaml", reach="r0c3,r1c3", horizon=6)
    for query, ours in (('Pmax=? [F<=6 "terminal"]', reaching), ("Rmax=? [C<=500]", model)):
        result = stormpy.model_checking(theirs, stormpy.parse_properties(query)[0])
        assert [result.get_value(state) for state in range(11)] == pytest.approx(solve(ours).values)


def test_drn_reads_as_worked_by_hand(tmp_path):
    model = loaded(tmp_path, "m.drn", DRN.replace("\n", "\r\n"), reward="time")
    assert list(model.actions) == ["walk", "walk#2", "drive", "rest"]
    assert {name: holds.tolist() for name, holds in model.labels.items()} == {
        "init": [True, False, False],
        "at home": [True, False, False],
        "done": [False, True, False],
    }
    chances, rewards = dense(model)
    assert chances[:3, 0].tolist() == [[2 / 3, 1 / 3, 0], [0, 0, 1], [0, 1, 0]]
    assert rewards[0].tolist() == [1.5, 1, 1, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MDP", "CTMC", "continuous time"),
        ("@parameters\n", "@parameters\np", "parameters"),
        ("2/3", "[0.5, 0.7]", "line 14: .*intervals"),
        ("2/3", "2/0", "line 14: cannot read"),
        ("[0, 4]", "[4]", "line 16: there are 1 rewards"),
        ("state 1", "state 7", "expected state 1"),
        ("\t\t2 : 1\nstate", "\t\t3 : 1\nstate", "out of range"),
        (DRN[DRN.index("state 2") :], "", "@nr_states is 3, but the file holds 2"),
        (DRN[DRN.index("@nr_states") :], "@nr_states\n1\n@model\nstate 0", "no action"),
        (DRN[DRN.index("@model") :], "", "no '@model'"),
    ],
)
def test_drn_refusals(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, "m.drn", DRN.replace(old, new, 1))


def test_what_is_left_open_is_named_until_it_is_given(tmp_path):
    def lacks(**options):
        return str(loaded(tmp_path, "m.drn", DRN, **options).unposed)

    assert "several rewards (time, fuel) and states no objective and no discount" in lacks()
    assert "states no objective\n" in lacks(reward="fuel", until="done")
    assert "states no discount\n" in lacks(reward="fuel", objective="minimize")
    assert lacks(reach="done") == lacks(reward="time", objective="maximize", horizon=2) == "None"
    with pytest.raises(InputError, match="several rewards"):
        convert(tmp_path / "m.drn", tmp_path / "m.npz")
    with pytest.raises(InputError, match="did you mean 'fuel'"):
        lacks(reward="feul")


STEPS = {"reward": "steps", "until": "finished"}
DISAGREE = {"objective": "maximize", "reach": "finished and not agree"}
PUBLISHED = [
    ("umb/consensus-2-16.umb", {"objective": "minimize", **STEPS}, 3072),
    ("umb/consensus-2-16.umb", {"objective": "maximize", **STEPS}, 3267),
    ("umb/consensus-2-16.umb", DISAGREE, 0.015624999941792339),
    ("umb/consensus-4-4.umb", {"objective": "minimize", **STEPS}, 768),
    ("umb/consensus-4-4.umb", DISAGREE, 0.15607306398806395),
    ("umb/consensus-6-2.umb", {"objective": "minimize", **STEPS}, 432),
    (
        "umb/csma-3-2.umb",
        {"objective": "minimize", "reach": "all_delivered", "avoid": "collision_max_backoff"},
        0.43496662487687193,
    ),
    (
        "umb/csma-4-2.umb",
        {"objective": "maximize", "reward": "time", "until": "all_delivered"},
        142.2121690974855,
    ),
    ("umb/firewire-36.umb", {"objective": "maximize", "reward": "time", "until": "done"}, 365),
    ("drn/two_dice.drn", {"objective": "minimize", "reach": "two"}, Fraction(1, 36)),
    ("drn/two_dice.drn", {"objective": "minimize", "until": "done"}, Fraction(22, 3)),
]


@pytest.mark.parametrize(("file", "options", "answer"), PUBLISHED)
def test_published_answers(public_models, file, options, answer):
    solution = solve(load(public_models / file, **options), tol=1e-6, relative=True)
    assert solution.relative_error_bound <= 1e-6
    slack = 2**-52  # the published number is rounded too
    assert solution.start_value == pytest.approx(
        float(answer), rel=solution.relative_error_bound + slack, abs=0
    )


def test_published_cassandra_mdp(public_models):
    assert 15.7891 <= solve(load(public_models / "cassandra/test12.mdp")).start_value <= 15.7898


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("umb/robot.umb", "intervals"),
        ("drn/imdp-tiny-01.drn", "intervals"),
        ("umb/polling2.umb", "continuous time"),
        ("drn/parametric-die.drn", "parameters"),
        ("cassandra/paint.POMDP", "sums to 2"),
    ],
)
def test_published_refusals(public_models, file, reason):
    with pytest.raises(InputError, match=reason):
        load(public_models / file)
