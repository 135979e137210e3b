"""Cells and columns of CSV files that have more than one reading."""

from pathlib import Path

import pytest

from mdpsolve import InputError, fit, load, solve


@pytest.fixture
def saved(tmp_path):
    def saved(*rows):
        (tmp_path / "m.csv").write_text("\n".join(rows), "utf-8")
        return tmp_path / "m.csv"

    return saved


def values(path):
    return solve(load(path, discount=0.5), tol=1e-9).values.tolist()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("comma-names", "'2' and '2,0' differ only"),
        ("semicolon-thousands", "may be 1500 or 1.500"),
        ("date-reward", "line 2: '2024-01-15' .* a date"),
        ("mixed-decimals", "may be 1500 or 1.500"),
        ("cost-eur", r"'Cost \(EUR\)' would change the model"),
        ("gamma-column", "'gamma' would change the model"),
    ],
)
def test_a_doubtful_file_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        values(Path(__file__).with_name("inputs") / f"{name}.csv")


@pytest.mark.parametrize(("one", "other"), [("2", "2,00"), ("2.5", "2,5"), ("2,5", "2,50")])
def test_a_number_spelt_twice_makes_no_new_state(saved, one, other):
    with pytest.raises(InputError, match="differ only"):
        values(saved("from;action;to;reward", f"1;go;{other};0,5", f"{one};go;1;2"))


def test_cells_of_a_grid_stay_apart(saved):
    rows = "from;action;to;reward", "1,0;go;1,1;1", "1,1;go;1,10;2"
    assert values(saved(*rows)) == pytest.approx([2, 2, 0])


@pytest.mark.parametrize("separator", ";\t|")
def test_a_point_before_three_digits_needs_another_number_to_settle_it(saved, separator):
    def table(other):
        text = f"from action to reward\na go end 1.500\nb go end {other}"
        return saved(text.replace(" ", separator))

    assert max(values(table("0.5"))) == pytest.approx(1.5)
    assert max(values(table("0,5"))) == pytest.approx(1500)
    with pytest.raises(InputError, match=r"may be 1500 or 1\.500"):
        values(table("800"))


@pytest.mark.parametrize(
    "cell",
    ["10-20", "1.5 - 2.5", "-5--2", "5%-9%", "2024-01", "15/1/2024", "01/02", "12:30", "1-2-24"],
)
def test_dates_times_and_ranges_are_no_numbers(saved, cell):
    path = saved("state,action,next state,reward", f"a,go,a,{cell}")
    for read in (values, lambda path: fit(path, discount=0.5)):
        with pytest.raises(InputError, match="a date, a time or a range"):
            read(path)


def test_fractions_complements_and_exponents_are_numbers(saved):
    rows = "from,action,to,prob,reward", "0-9,go,b,1-0.25,4e-1", "0-9,go,b,1/4,-2/5"
    assert values(saved(*rows)) == pytest.approx([0.2, 0])


@pytest.mark.parametrize("name", ["unit_costs", "Reward 2", "Probability (%)", "\u03b3", "Penalty"])
def test_a_column_that_would_change_the_model_is_refused(saved, name):
    with pytest.raises(InputError, match="would change the model"):
        values(saved(f"from,action,to,reward,{name}", "a,go,a,1,3"))


def test_a_log_may_keep_a_running_total_but_not_costs_too(saved):
    head = "state,action,next state,reward,"
    fit(saved(head + "total reward", "a,go,a,1,1"), discount=0.5)
    with pytest.raises(InputError, match="would change the model"):
        fit(saved(head + "Cost (EUR)", "a,go,a,1,1"), discount=0.5)
