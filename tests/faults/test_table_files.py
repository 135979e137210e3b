"""Models and logs in tables as other tools and courses write them."""

from pathlib import Path

import numpy as np
import pytest

from mdpsolve import InputError, fit, load, solve
from mdpsolve.support.names import by_value

INPUTS = Path(__file__).with_name("inputs")


@pytest.fixture
def saved(tmp_path):
    """Write files such as m_csv, which is m.csv, and give the path of the first."""

    def saved(**texts):
        paths = [tmp_path / name.replace("_", ".") for name in texts]
        for path, text in zip(paths, texts.values(), strict=True):
            path.write_text(text, "utf-8")
        return paths[0]

    return saved


def values(path, **options):
    model = load(path, **options)
    return dict(zip(model.states, solve(model, tol=1e-10).values.tolist(), strict=True))


def test_rewards_in_a_second_file():
    assert list(values(INPUTS / "two-files.yaml").values()) == pytest.approx([70 / 9, 20])


def test_a_done_column():
    found = values(INPUTS / "done-column.csv", discount=0.9)
    assert found == pytest.approx({"0": 8, "1": 10, "2": 10, "end": 0})


def test_idstate_columns():
    first = 0.8875 / 0.145
    found = values(INPUTS / "idstate-columns.csv", discount=0.9)
    assert found == pytest.approx({"0": first, "1": 0.9 * first - 0.25})


def test_a_log_of_s_a_r_sp():
    found = solve(fit(INPUTS / "sars-log.csv", discount=0.9).model, tol=1e-10).values
    first = 0.45 * 4 / (1 - 0.45 - 0.45 * 0.9)
    assert found == pytest.approx([first, 4 + 0.9 * first])


@pytest.mark.parametrize(
    "header",
    [
        "s;a;s';r",
        "S;A;S_prime;R",
        "s1;a;s2;r",
        "s0;a;s1;r",
        "s_t;a_t;s_t+1;r_t+1",
        "CurrentState;Decision;NewState;Immediate reward",
        "State (s);Action (a);Next state (s');R(s,a,s')",
        "origin;control;destination;Reward [EUR]",
        "observations;actions;next_observations;rewards",
    ],
)
def test_the_usual_other_names_do_for_models_and_logs(saved, header):
    path = saved(m_csv=f"A title\n{header}\ns;a;r;1\nr;a;s;4\n")
    assert values(path, discount=0.5) == pytest.approx({"s": 4, "r": 6})
    assert solve(fit(path, discount=0.5).model).values == pytest.approx([4, 6])


@pytest.mark.parametrize("name", ["P(s'|s,a)", "T(s,a,s')", "Transition probability", "Pr"])
def test_other_names_of_the_probability(saved, name):
    path = saved(m_csv=f"s;a;sp;{name};r\nx;go;x;0.5;3\nx;go;y;0.5;0\n")
    assert values(path, discount=0.5)["x"] == pytest.approx(2)


def test_a_short_name_yields_to_a_plain_one_and_a_rate_is_no_reward(saved):
    path = saved(m_csv="s,from,action,to,r,cost\nz,x,go,x,7,1\n")
    assert values(path, discount=0.5) == pytest.approx({"x": 2})
    with pytest.raises(InputError, match="per hour"):
        values(saved(m_csv="from,action,to,Cost (per hour)\nx,go,x,1\n"), discount=0.5)


def test_a_gymnasium_table_keeps_its_terminal_states(saved):
    rows = "0,go,0.25,1,1,True\n0,go,0.75,2,0,True\n1,go,1,1,0,True\n2,go,1,2,0.0,True\n"
    path = saved(m_csv="state,action,prob,next_state,reward,done\n" + rows)
    assert values(path, discount=0.9) == pytest.approx({"0": 0.25, "1": 0, "2": 0})
    assert values(path, reach="1")["0"] == pytest.approx(0.25)


def test_done_in_a_spec_needs_no_terminal_list_and_pays_by_the_named_next_state(saved):
    rows = "from,action,to,done\nEnd,go,b,yes\nb,go,End,no\nc,go,,yes\nd,go,won,yes\n"
    spec = "discount: 0.5\ntransitions: m.csv\nrewards: {End: {go: {b: 6}}, c: 1, won: 8}"
    found = values(saved(m_yaml=spec, m_csv=rows))
    assert found == pytest.approx({"End": 6, "b": 3, "c": 1, "d": 4, "won": 8, "end#2": 0})


MOVES = "from,action,to\n0,0,0\n0,1,1\n1,0,1\n1,1,2\n"
SPEC = "discount: 0.5\nterminal: [2]\ntransitions: m.csv\nrewards: r.csv"


@pytest.mark.parametrize(
    "rewards",
    [
        "state,action,reward\n0,0,1\n0,1,0.5\n1,0,2\n1,1,5\n",
        "Pay\n\nA;S;R;note\n0;0.0;1;low\n1;0.0;0,5;\n0;1.0;2;\n1;1.0;5;high\n",
        "s,a,sp,amount\n0,0,,1\n0,1,1,1/2\n1,0,1,2\n1,1,2,5\n",
        "state,1,0,note\n0,0.5,1,low\n1,5,2,\n2,0,0,over\n",
        ",0,1\n0,1,0.5\n1,2,5\n",
        "1,0.5\n2,5\n",
        "1;0,5\n2;5\n0;0\n",
    ],
)
def test_rewards_by_state_and_action(saved, rewards):
    found = values(saved(m_yaml=SPEC, m_csv=MOVES, r_csv=rewards))
    assert found == pytest.approx({"0": 3, "1": 5, "2": 0})


@pytest.mark.parametrize(
    "rewards", ["place,R\n0,1\n1,2\n2,8\n", "1\n2\n8\n", "1,2,8", "R\n1\n2\n8"]
)
def test_rewards_by_state(saved, rewards):
    found = values(saved(m_yaml=SPEC, m_csv=MOVES, r_csv=rewards))
    assert found == pytest.approx({"0": 4, "1": 6, "2": 8})


def test_costs_by_action(saved):
    spec = SPEC.replace("rewards", "costs")
    found = values(saved(m_yaml=spec, m_csv=MOVES, r_csv="action,cost\n0,3\n1,4\n"))
    assert found == pytest.approx({"0": 6, "1": 4, "2": 0})


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        ("state,reward\n0,1\n7,2\n", r"r\.csv, line 3: there is no state '7'"),
        ("state,reward\n0,1\n0,2\n", r"r\.csv, line 3: .* twice"),
        ("state,0,wait\n0,1,2\n", "no action 'wait'"),
        ("state,0,1\n2,1,0\n", r"r\.csv, line 2: the terminal state"),
        ("state,reward\n0,\n1,\n", "'reward' is empty"),
        ("state,cost\n0,1\n", "mixes rewards and costs"),
        ("state,low,high\n0,1,2\n", "no column holds the rewards"),
        ("state,reward\n0,(5)\n", "negative"),
        ("1\n2\n3\n4\n", "a row for each state"),
        ("1,2,3\n4,5,6\n", "a column for each action"),
    ],
)
def test_faults_in_a_file_of_rewards(saved, rewards, message):
    with pytest.raises(InputError, match=message):
        load(saved(m_yaml=SPEC, m_csv=MOVES, r_csv=rewards))


def test_thousands_of_rewards_agree_with_a_linear_solve(saved):
    generator, count = np.random.default_rng(0), 2000
    to, reward = generator.integers(count, size=count), generator.normal(size=count)
    moves = "s,a,sp\n" + "".join(f"{state},go,{to[state]}\n" for state in range(count))
    spec = "discount: 0.5\ntransitions: m.csv\nrewards: r.csv"
    found = values(saved(m_yaml=spec, m_csv=moves, r_csv="\n".join(map(str, reward))))
    wanted = np.linalg.solve(np.eye(count) - 0.5 * np.eye(count)[to], reward)
    assert list(found.values()) == pytest.approx(wanted, abs=1e-8)


def test_a_whole_number_in_scientific_notation_is_the_same_name():
    assert by_value(["1", "20"], ["1E+00", "2.0e+01"]) == [["1", "20"], ["1", "20"]]
    assert by_value(["1E+00", "1.5E+00"]) == [["1E+00", "1.5E+00"]]
