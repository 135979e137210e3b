"""Inputs that could be misread in silence, or met with a misleading hint, through the commands."""

import json
import shutil
from math import inf, log
from pathlib import Path

import pytest
from click.testing import CliRunner

from mdpsolve import load
from mdpsolve.cli.main import program
from mdpsolve.spec import memory
from tests.spec.helpers import choices

HEAD = "discount: 0.5\n"
COLUMNS = "from,action,to,prob,reward"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("inputs"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run(command, code, **files):
    """A keyword such as m_csv is the text of the file m.csv."""
    for name, text in files.items():
        Path(name.replace("_", ".")).write_text(text, "utf-8")
    result = CliRunner(catch_exceptions=False).invoke(program, command.split())
    assert result.exit_code == code, result.output
    return result


def answer(command, **files):
    return json.loads(run(f"{command} --format json", 0, **files).stdout)


def refusal(command, **files):
    result = run(command, 2, **files)
    return result.stdout + result.stderr


def test_typed_prices_are_shown_whole():
    assert answer("solve prices.yaml")["policy"]["stock=3"] == "price=4.49"
    assert "4.49" in run("solve prices.yaml", 0).stdout


@pytest.mark.parametrize(
    ("domain", "labels"),
    [
        (
            "points([3.14159265358979, 1e-20, 1234567.891])",
            "3.14159265358979 0.00000000000000000001 1234567.891",
        ),
        ("points([1/3, 2000/3, 1/30000])", "0.3333 666.7 0.00003333"),
        ("linspace(0, 12.375, 4)", "0 4.125 8.25 12.375"),
        ("points([1 + 1/30000, 1 + 2/30000])", "1 1.0001"),
        ("points([0.15 - 1/3e7, 0.15 + 1/3e7])", "0.14999997 0.15000003"),
    ],
)
def test_real_values_keep_their_digits(domain, labels):
    values = answer("solve m.yaml", m_yaml=f"{HEAD}variables:\n  x: {domain}")["values"]
    assert list(values) == [f"x={label}" for label in labels.split()]


def test_a_rounded_value_names_its_point_if_the_grid_is_that_coarse():
    spec = f"""{HEAD}variables:\n  x: linspace(0, 1, 4)\ndecisions:\n  p: points([1.49, 2.5, 4.49])
reward: x * p\nstart: x=0.7
expect: {{start_value: 2 * 4.49 * 2/3, values: {{x=0.33: 2 * 4.49 / 3}}, policy: {{x=1: p=4}}}}"""
    run("batch m.yaml", 0, m_yaml=spec)
    assert "x=0.3333" in run("solve m.yaml --state x=0.3", 0).stdout
    assert "the nearest is 'x=0.3333'" in refusal("solve m.yaml --state x=0.34")


def test_the_decimal_mark_is_settled_for_the_whole_file():
    found = answer("solve thousands.csv --discount 0.9")
    assert (found["values"]["new"], found["policy"]["new"]) == (pytest.approx(750 / 0.55), "sell")
    values = answer("solve comma-header.yaml")["values"]
    assert values == pytest.approx({"t=18": 16 / 3, "t=18.5": 4, "t=19": 0})


@pytest.mark.parametrize(
    ("state", "chance", "paid", "value"),
    [
        ("a", "0.5", "1,500", 1500),
        ("a", "0,5", "1,500", 1.5),
        ("a", "0,5", "1.234.567", 1234567),
        ("0,1", "0.5", "1.500", 1.5),
        ("a", "1/2", "1.5000", 1.5),
    ],
)
def test_other_columns_settle_a_number(state, chance, paid, value):
    table = COLUMNS.replace(",", ";") + f"\n{state};go;end;{chance};{paid}" * 2
    assert answer("solve m.csv --discount 0.5", m_csv=table)["values"][state] == pytest.approx(
        value
    )


def test_a_name_only_casts_doubt_on_a_number():
    table = "from;action;to;reward\n0,1;go;end;1.500"
    assert "may be 1500 or 1.500" in refusal("solve m.csv --discount 0.5", m_csv=table)


def test_whole_numbers_with_and_without_a_point_are_one_state():
    values = answer("solve float-names.csv --discount 0.5")["values"]
    assert values == pytest.approx({"0": 2.8, "1": 4.4})


def test_names_that_differ_in_case_are_refused():
    assert "'S2' and 's2'" in refusal("solve letter-case.csv --discount 0.9")


@pytest.mark.parametrize(
    ("one", "other"), [("B", "b"), ("7", "07"), ("s1", "s01"), ("1.5", "1.50")]
)
def test_look_alikes_make_no_new_state_in_any_file(one, other):
    rows = f"from,action,to,reward\na,go,{other},1\n{one},go,a,1\n"
    nested = f"{HEAD}transitions: {{a: {{go: {one}}}, {one}: {{go: a}}, {other}: {{stay: a}}}}"
    table = f"{HEAD}params: {{p: p.csv}}\nvariables: {{x: p}}"
    for message in [
        refusal("solve m.csv --discount 0.5", m_csv=rows),
        refusal("fit m.csv --discount 0.5"),
        refusal("solve m.yaml", m_yaml=nested),
        refusal("solve m.yaml", m_yaml=table, p_csv=f"key,value\n{one},1\n{other},2"),
    ]:
        assert other in message
        assert "differ only" in message or "given twice" in message
    spec = f"{HEAD}transitions: {{{one}: {{go: {one}, stay: {one}}}}}"
    policy = f"state,action\n{other},go"
    assert "no state" in refusal("evaluate m.yaml --policy p.csv", m_yaml=spec, p_csv=policy)


def test_a_slip_in_an_action_is_named_as_the_cause():
    table = f"{COLUMNS}\na,go,a,0.5,1\na,Go,b,0.5,1"
    assert "'go' and 'Go' differ only" in refusal("solve m.csv --discount 0.5", m_csv=table)


def test_look_alikes_that_are_meant_stay_apart():
    table = "from,action,to,reward\nAa,mate,aa,1\naa,mate,aa,2\n"
    values = answer("solve m.csv --discount 0.5", m_csv=table)["values"]
    assert values == pytest.approx({"Aa": 3, "aa": 4})
    spec = f"{HEAD}terminal: [AA]\ntransitions: {{Aa: {{mate: AA}}}}"
    assert list(answer("solve m.yaml", m_yaml=spec)["values"]) == ["Aa", "AA"]


@pytest.mark.parametrize("name", ["Total", "TOTAL:", "Grand total", "Sum"])
def test_a_total_row_is_no_state(name):
    spec = f"{HEAD}params: {{p: p.csv}}\nvariables: {{x: p}}\nreward: p[x]"
    rows = f"from,action,to,reward\na,go,b,1\nb,go,a,2\n{name},-,-,3\n"
    for message in [
        refusal("solve m.yaml", m_yaml=spec, p_csv=f"shop,sales\na,1\nb,2\n{name},3\n"),
        refusal("solve m.csv --discount 0.5", m_csv=rows),
        refusal("fit m.csv --discount 0.5"),
    ]:
        assert f"line 4: the row '{name}' looks like a total" in message


def test_a_key_may_be_called_total():
    spec = f"{HEAD}params: {{p: p.csv}}\nvariables: {{x: p}}\nreward: p[x]"
    found = answer("solve m.yaml", m_yaml=spec, p_csv="damage,bill\nminor,1\nmajor,5\ntotal,20\n")
    assert found["values"]["x=total"] == pytest.approx(40)


def test_rates_and_durations_count():
    assert answer("solve rates.csv --criterion average")["gain"] == pytest.approx(200 / 201)
    assert answer("solve durations.csv --criterion average")["gain"] == pytest.approx(26 / 15)


def test_a_column_that_would_change_the_model_is_refused():
    assert "'duration' would change" in refusal("fit durations.csv --criterion average")
    for name in ("Holding time (h)", "failureRate", "discount_factor"):
        table = f"{COLUMNS},{name}\na,go,a,1,1,0.5"
        assert "would change" in refusal("solve m.csv --discount 0.5", m_csv=table)
    table = f"{COLUMNS},strategy id\na,go,a,1,1,0.5"
    assert answer("solve m.csv --discount 0.5", m_csv=table)["values"] == pytest.approx({"a": 2})


def test_a_table_without_rewards_answers_only_reach():
    assert "no rewards" in refusal("solve moves.csv --discount 0.5")
    assert "no rewards" in refusal("solve m.yaml", m_yaml=HEAD + "transitions: moves.csv")
    run("solve m.yaml", 0, m_yaml=HEAD + "transitions: moves.csv\nrewards: 0")
    table = "from,action,to,prob\na,go,won,0.25\na,go,lost,0.75"
    assert answer("solve m.csv --reach won", m_csv=table)["values"]["a"] == pytest.approx(0.25)


def test_a_defined_digit_is_an_ordinary_cell():
    assert answer("solve digit-map.yaml")["start_value"] == pytest.approx(0.7)
    spec = HEAD + "grid: {map: S 10 1, cells: {10: {reward: -1}}}"
    assert "'terminal: true' or" in refusal("solve m.yaml", m_yaml=spec)


def test_digits_in_a_row_show_both_readings():
    message = refusal("solve compact-map.yaml")
    assert "'S . . 10'" in message
    assert "'S . . 1 0'" in message


def test_set_excuses_only_the_names_that_it_removes():
    assert "no state 'hme'" in refusal("batch misspelt-expect.yaml --set pay=1")
    spec = HEAD + "params: {n: 3}\nvariables: {x: 0..n}\ndecisions: {a: 0..n}\nreward: a\nexpect:\n"
    run("batch m.yaml --set n=2", 0, m_yaml=spec + "  values: {x=3: 6}\n  policy: {x=0: a=3}")
    assert "no action 'b=3'" in refusal(
        "batch m.yaml --set n=2", m_yaml=spec + "  policy: {x=0: b=3}"
    )


def test_gymnasium_settings_are_read_as_in_specs():
    pytest.importorskip("gymnasium")
    solve = "solve gym:FrozenLake-v1 --discount 0.5"
    assert "give true or false" in refusal(f"{solve} --set is_slippery=flase")
    for setting in ("is_slippery=No", "success_rate=100%", "success_rate=3/3", "success_rate=1e0"):
        assert answer(f"{solve} --set {setting}")["start_value"] == pytest.approx(0.5**5)


@pytest.mark.parametrize(
    "line",
    [
        "reward: erf(x)",
        "reward: log10(x)",
        "random: {d: 'beta_binomial(2, 1, 1)'}",
        "random: {d: 'dirichlet(2, 2)'}",
    ],
)
def test_a_different_thing_is_not_suggested(line):
    message = refusal("solve m.yaml", m_yaml=f"{HEAD}variables: {{x: 0..1}}\n{line}")
    assert "use one of" in message
    assert "did you mean" not in message


def test_a_distribution_as_a_param_is_not_sent_to_random():
    message = refusal("solve m.yaml", m_yaml=HEAD + "params: {p: poisson(3)}\nvariables: {x: 0..1}")
    assert "sweep" in message
    assert "random" not in message


def test_the_size_estimate_counts_what_the_criterion_needs(monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 130e6)
    run("check m.yaml", 0, m_yaml=HEAD + "variables: {x: 1..100000}")
    for question in ("--criterion average", "--discount 1", "--horizon 1000"):
        message = refusal(f"solve m.yaml {question} --storage matrix")
        assert "100,000 states and about 100,000 transitions need" in message
        assert "there are 0.13 GB" in message


def test_running_out_of_memory_gives_figures(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("mdpsolve.spec.rules.builder.joined", exhausted)
    message = refusal("solve m.yaml", m_yaml=HEAD + "variables: {x: 1..100000}")
    assert "100,000 states and about 100,000 transitions need 0.11 GB" in message


def test_zero_wealth_is_a_dead_end():
    run("check zero-wealth.yaml", 0)
    found = choices(load("zero-wealth.yaml"))
    assert found.pop(("w=0", "c=0")) == (-inf, {"w=0": 1})
    assert found == {
        (f"w={w}", f"c={c}"): (pytest.approx(log(c)), {f"w={w - c}": 1})
        for w in range(1, 5)
        for c in range(1, w + 1)
    }
