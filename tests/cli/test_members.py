"""Members of families, wherever their names are shown, typed or read back."""

from pathlib import Path

import pytest

# Each part fails at its own rate, whatever is done. A repair pays off in the step after.
PARTS = """
discount: 0.5
variables:
  down[i in -1..1]: 0..1
decisions:
  fix[i in -1..1]: 0..down[i]
random:
  fails[i in -1..1]: bernoulli((i + 2) / 10)
next:
  down[i]: max(down[i] - fix[i], fails[i])
cost: sum(down) + sum(fix[i] * (i + 1) ** 3 / 10 for i in -1..1)
start: {down: 1}
expect:
  policy:
    down[-1]=1 down[0]=1 down[1]=1: fix[-1]=1 fix[0]=1 fix[1]=0
    down=0,1,1: fix=0,1,0
"""


def test_the_terminal_has_a_column_for_each_family(run):
    lines = [line.split() for line in run("solve", PARTS).stdout.splitlines()]
    assert ["down[-1..1]", "value", "action"] in lines
    assert [line[-1] for line in lines if line[:3] == ["1", "0", "1"]] == ["fix=1,0,0"]
    run("batch", PARTS)


@pytest.mark.parametrize("file", ["policy.csv", "policy.json", "columns.csv"])
def test_a_saved_policy_is_read_back(run, run_json, file):
    best = run_json("solve", PARTS)["start_value"]
    run("solve", PARTS, "-o", file)
    if file == "columns.csv":
        rows = [line.split(",") for line in Path(file).read_text("utf-8-sig").splitlines()]
        kept = [at for at, name in enumerate(rows[0]) if name.endswith("]")]
        assert len(kept) == 6
        Path(file).write_text("\n".join(",".join(row[at] for at in kept) for row in rows))
    assert run_json("evaluate", PARTS, "--policy", file)["start_value"] == pytest.approx(best)


def test_rules_and_means(run_json):
    rules = "--rule", "fix[i] = down[i] >= 1", "--rule", "fix[1] = 0"
    best = run_json("solve", PARTS)["start_value"]
    assert run_json("evaluate", PARTS, *rules)["start_value"] == pytest.approx(best)
    found = run_json("evaluate", PARTS, "--rule", "fix = 0", "--mean", "sum(down)")
    assert found["means"]["sum(down)"] == pytest.approx(3)


@pytest.mark.parametrize("state", ["down[-1]=1 down[0]=0 down[1]=1", "down=1,0,1"])
def test_a_state_is_picked_by_name(run_json, state):
    found = run_json("solve", PARTS, "--state", state)
    assert list(found["values"]) == ["down[-1]=1 down[0]=0 down[1]=1"]


@pytest.mark.parametrize("goal", ["sum(down) == 0", "not any(down)", "down=0,0,0"])
def test_a_goal_over_a_family(run_json, goal):
    values = run_json("solve", PARTS.partition("expect")[0], "--until", goal)["values"]
    assert [name for name, value in values.items() if not value] == [
        "down[-1]=0 down[0]=0 down[1]=0"
    ]


def test_a_plot_of_many_decisions(run):
    pytest.importorskip("matplotlib")
    spec = PARTS.partition("expect")[0].replace("decisions:", "decisions:\n  a[i in 1..20]: [0]")
    run("solve", spec, "--plot", "parts.svg")
    drawn = Path("parts.svg").read_text()
    assert "<!-- fix[0] -->" in drawn
    assert "<!-- a[20] -->" not in drawn
