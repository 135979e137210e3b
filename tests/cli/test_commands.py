import csv
import io
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pytest import approx

from mdpsolve.cli.main import program
from tests.studies.samples import BET, CORRIDOR, MACHINE, RACING, REPAIR, SHOP, TWO, hostile, saved

COMMANDS = [
    ["solve", "--q"],
    ["evaluate", "--policy", "uniform"],
    ["evaluate", "--policy", "optimal", "--shares"],
    ["compare", "--method", "vi"],
    ["simulate", "--episodes", "20", "--steps", "30"],
    ["plan"],
    ["check"],
    ["batch"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
@pytest.mark.parametrize("spec", [RACING, MACHINE, REPAIR, SHOP, CORRIDOR], ids=range(5))
def test_each_command_in_each_format(run, run_json, command, spec):
    name, *options = command
    table = run(name, spec, *options, charset="ascii").stdout
    assert 0 < max(map(len, table.splitlines())) <= 80
    assert "\\u" not in table
    assert run_json(name, spec, *options)["schema"] == 1
    header, *rows = csv.reader(io.StringIO(run(name, spec, *options, "--format", "csv").stdout))
    assert {len(row) for row in rows} == {len(header)}


@pytest.mark.parametrize("name", program.list_commands(None))
def test_each_help_has_an_example(run, name):
    assert f"mdpsolve {name}" in run(name, None, "--help").stdout.split("Example:")[1]


def test_evaluate_states_the_loss_and_the_means(run):
    output = run(
        "evaluate", SHOP, "--rule", "order = max(0, S - stock)", "--set", "S=4", "--mean", "stock"
    )
    lines = [line.split() for line in output.stdout.splitlines()]
    assert ["Optimum", "5"] in lines
    assert " 1 (20%)" in output.stdout
    assert ["Mean", "of", "stock", "3"] in lines


def test_check_shows_a_state_as_compiled(run_json):
    (result,) = run_json("check", SHOP, "--state", "stock=1")["results"]
    assert (result["states"], result["pairs"]) == (7, 28)
    assert result["compiled"]["stock=1"]["order=2"] == {
        "reward": approx(2.25),
        "outcomes": approx({"stock=1": 0.5, "stock=3": 0.5}),
    }


def test_check_goes_on_after_a_bad_file(run, tmp_path):
    result = run("check", "discount: 2", saved(tmp_path, RACING, "good.yaml").name, code=2)
    assert "good.yaml: valid" in result.stdout
    assert "model.yaml" in result.stderr


def test_batch_writes_junit_and_exits_with_the_highest_code(run, tmp_path):
    saved(tmp_path, RACING, "fine.yaml")
    saved(tmp_path, hostile() + "expect: {values: {'<b>': 7}}", "wrong <&>.yaml")
    run("batch", None, ".", code=1)
    saved(tmp_path, 'discount: "\\e"', "broken.yaml")
    run("batch", None, ".", "--junit", "out.xml", "--jobs", "2", code=2)
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "the value of <b> is 2, not 7" in suite.find("testcase/failure").text
    run(
        "batch", None, "fine.yaml", "broken.yaml", "--method", "vi", "--max-iterations", "1", code=3
    )


def test_sweep(run, run_json):
    assert (
        "p 0.5 to 0.75  table: pass → bet"
        in run("sweep", BET, "--set", "p=linspace(0, 1, 5)").stdout
    )
    results = run_json("sweep", BET, "--set", "p=0.5,0.75")["results"]
    assert [(each["params"], each["start_value"], each["policy_changed"]) for each in results] == [
        ({"p": 0.5}, approx(1), False),
        ({"p": 0.75}, approx(5), True),
    ]
    assert run("sweep", BET, "--set", "p=0,1", "--format", "csv").stdout.startswith(
        "p,start_value,"
    )


def test_simulate_owns_up_to_episodes_cut_short(run, run_json):
    assert "1,000 episodes had not ended" in run("simulate", CORRIDOR, "--steps", "2").stdout
    answer = run_json("simulate", CORRIDOR)
    assert (answer["mean"], answer["terminal_states"], answer["notes"]) == (7, {"r0c2": 1000}, [])


def test_convert_keeps_the_values(run, run_json):
    run("convert", RACING, "racing.npz")
    assert run_json("solve", None, "racing.npz")["start_value"] == approx(15.5)


def test_init_copies_an_example_with_its_tables(run, tmp_path):
    assert "gridworld" in run("init").stdout
    run("init", None, "commute")
    run("batch", None, "commute.yaml")
    Path("commute.yaml").write_text("mine")
    run("init", None, "commute", code=2)
    assert Path("commute.yaml").read_text() == "mine"


def test_schema(run):
    assert '"transitions"' in run("schema").stdout


@pytest.mark.parametrize(
    ("command", "spec", "options"),
    [
        ("solve", CORRIDOR, []),
        ("solve", SHOP, []),
        ("solve", TWO, []),
        ("compare", RACING, ["--method", "vi"]),
        ("sweep", BET, ["--set", "p=0.1,0.9"]),
        ("simulate", RACING, []),
        ("plan", CORRIDOR, []),
    ],
    ids=range(7),
)
def test_plots(run, command, spec, options):
    run(command, spec, *options, "--plot", "picture.svg")
    assert ElementTree.parse("picture.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize(("file", "magic"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_a_plot_reads_no_name_as_mathematics(run, file, magic):
    run("solve", hostile().replace("$x$", "$\\frac{$"), "--plot", file)
    assert Path(file).read_bytes().startswith(magic)


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("slove", [], "did you mean 'solve'"),
        ("solve", ["--method", "value-iteraton"], "did you mean 'value-iteration'"),
        ("solve", ["--state", "col"], "did you mean 'cool'"),
        ("solve", ["--set", "price"], "NAME=VALUE"),
        ("solve", ["--tol", "0"], "--tol"),
        ("solve", ["--tol", "nan"], "tol"),
        ("solve", ["--step", "2"], "no horizon"),
        ("solve", ["--maximize", "--minimize"], "keep one"),
        ("solve", ["-o", "absent/out.json"], "no folder"),
        ("solve", ["-o", "model.yaml"], "overwrite an input"),
        ("solve", ["--plot", "out.gif"], "PNG, SVG or PDF"),
        ("evaluate", [], "no policy"),
        ("evaluate", ["--policy", "unifrom"], "uniform"),
        ("evaluate", ["--policy", "uniform", "--mean", "x"], "rule spec"),
        ("sweep", [], "nothing to sweep"),
        ("convert", ["model.yaml"], "overwrite an input"),
    ],
)
def test_bad_usage(run, command, options, words):
    result = run(command, RACING, *options, code=2)
    assert words in result.stderr
    assert not result.stdout
    assert Path("model.yaml").read_text() == RACING


def test_a_plan_reports_the_value_of_the_whole_start(run_json):
    spec = "discount: 0.5\nvariables:\n  x: points([0, 1])\nreward: x\nstart: {x: 0.4}"
    assert run_json("plan", spec)["start_value"] == pytest.approx(0.8)
    assert run_json("plan", spec, "--start", "x=1")["start_value"] == pytest.approx(2)


def test_a_state_between_points_is_told_the_nearest(run):
    spec = "discount: 0.5\nvariables:\n  k: linspace(0.01, 0.5, 100)"
    assert "'k=0.09909'" in run("solve", spec, "--state", "k=0.1", code=2).stderr


def test_the_heading_says_what_is_reached(run):
    spec = "discount: 0.5\nterminal: [b, c]\ntransitions: {a: {go: {b: 0.5, c: 0.5}}}"
    assert "the chance of reaching b or c" in run("solve", spec, "--reach=b", "--reach=c").stdout
