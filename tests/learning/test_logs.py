"""Fitting a log, and learning from one."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdpsolve import InputError, evaluate, fit, learn_from_log, load, solve

HEADER = "episode,from,action,reward,to"
LOG = f"{HEADER}\n1,A,go,0,B\n1,B,go,0,end\n2,B,go,1,end\n3,B,go,2,A\n3,A,quit,5,end\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return tmp_path / "log.csv"

    return saved


def random_episodes(seed):
    generator, steps = np.random.default_rng(seed), []
    for episode in range(generator.integers(1, 12)):
        state = generator.integers(4)
        while state < 4:
            action, reward, to = generator.integers([2, 9, 6]).tolist()
            steps.append((episode, f"s{state}", f"a{action}", reward - 4, f"s{to}"))
            state = to
    return steps


def text_of(steps):
    return "\n".join([HEADER, *(",".join(map(str, step)) for step in steps)])


def by_name(learned):
    return dict(zip(learned.fit.model.states, learned.values.tolist(), strict=True))


def test_the_fitted_spec_has_the_logs_frequencies_and_counts(saved, tmp_path):
    fitted = fit(saved(LOG), discount=0.5, rare=2)
    assert fitted.counts.tolist() == [1, 1, 3]
    assert fitted.names_of(fitted.rare_pairs) == (["A", "A"], ["go", "quit"])
    fitted.save(tmp_path / "fitted.yaml")
    assert '# "B" "go": 3\n' in (tmp_path / "fitted.yaml").read_text()
    solution = solve(load(tmp_path / "fitted.yaml"))
    assert solution.values == pytest.approx([5, 1 + 0.5 * 5 / 3, 0])
    assert solution.model.start == pytest.approx([1 / 3, 2 / 3, 0])


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 1.0]))
def test_batch_td_is_where_replaying_settles_and_the_fitted_models_value(saved, seed, discount):
    steps, values = random_episodes(seed), defaultdict(float)
    counts = {state: sum(step[1] == state for step in steps) for _, state, *_ in steps}
    for _ in range(600):
        changes = defaultdict(float)
        for _, state, _, reward, to in steps:
            changes[state] += reward + discount * values[to] - values[state]
        for state, change in changes.items():
            values[state] += change / counts[state]
    learned = learn_from_log(saved(text_of(steps)), "td", discount=discount)
    assert by_name(learned) == pytest.approx(dict(values), abs=1e-5)
    exact = evaluate(learned.fit.model, learned.fit.frequencies)
    assert learned.values == pytest.approx(exact.values, abs=1e-9)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 1.0]))
def test_batch_monte_carlo_is_the_mean_return_from_first_visits(saved, seed, discount):
    steps, returns = random_episodes(seed), defaultdict(dict)
    for place, (episode, state, *_) in enumerate(steps):
        later = [step[3] for step in steps[place:] if step[0] == episode]
        returns[state].setdefault(episode, np.polyval(later[::-1], discount))
    values = by_name(learn_from_log(saved(text_of(steps)), "monte-carlo", discount=discount))
    for state, by_episode in returns.items():
        assert values[state] == pytest.approx(np.mean(list(by_episode.values())))


def test_an_episode_cut_short_has_not_ended(saved):
    log = saved(f"{HEADER},terminated\n1,A,go,1,B,0\n1,B,go,4,T,1\n2,A,go,3,B,0\n3,C,go,0,D,0\n")
    assert by_name(learn_from_log(log, "td", discount=1))["A"] == pytest.approx(2 + 4)
    returns = learn_from_log(log, "monte-carlo", discount=1)
    assert (by_name(returns)["A"], returns.left_out) == (5, 2)
    assert np.isnan(by_name(returns)["C"])
    assert returns.fit.model.states.take(returns.fit.dead_ends) == ["D"]


@pytest.mark.parametrize("last", ["A", "", "end"])
def test_a_step_can_end_an_episode_in_a_state_that_others_leave(saved, last):
    log = saved(f"{HEADER},terminated\n1,end,go,1,A,FALSE\n1,A,go,2,{last},TRUE\n")
    assert solve(fit(log, discount=1).model).values == pytest.approx([3, 2, 0])


def test_costs_are_minimised(saved):
    model = fit(saved(LOG.replace("reward", "cost")), discount=0.5).model
    assert model.actions[solve(model).policy[0]] == "go"


def test_average_reward(saved):
    log = saved("from,action,reward,to\nA,go,1,B\nB,go,5,A\nA,go,1,B\n")
    assert solve(fit(log, criterion="average").model).gain == pytest.approx(3)
    with pytest.raises(InputError, match="never leaves 'end'"):
        fit(saved(LOG), criterion="average")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy log\r\n\r\n" + LOG.replace(",", ";").replace("\n", "\r\n"),
        LOG.replace(HEADER, "Episode,State,Action,Reward,Next State"),
        f"{HEADER}\n1,A,go,0,B\n2,B,go,1,end\n3,B,go,2,A\n1,B,go,0,end\n3,A,quit,5,end\n",
        "\n".join(line.partition(",")[2] for line in LOG.splitlines()),
    ],
)
def test_other_ways_of_saving_the_same_log(saved, text):
    values = by_name(learn_from_log(saved(text), "monte-carlo", discount=1))
    assert values == pytest.approx({"A": 2.5, "B": 8 / 3, "end": 0})


def test_awkward_names_survive_the_spec(saved, tmp_path):
    fitted = fit(saved(f'{HEADER}\n1,"a\nb: [x]",no,1,010\n1,010,# c,2,é\n'), discount=1)
    fitted.save(tmp_path / "fitted.yaml")
    assert list(load(tmp_path / "fitted.yaml").states) == ["a\nb: [x]", "010", "é"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no steps"),
        (LOG.replace("reward", "score"), "no column 'reward'"),
        (LOG.replace("2,B,go,1", "2,B,go,x"), "line 4"),
        (LOG.replace("2,B,go", "2,B,"), "line 4: 'action' is empty"),
        (f"{HEADER},terminated\n1,A,go,1,B,maybe", "line 2"),
        (LOG.replace("3,A,quit", "3,B,quit"), "line 6: this step is from 'B'"),
        (f"{HEADER}\n1,A,go,1,A", "every episode is cut short"),
    ],
)
def test_bad_logs(saved, text, message):
    with pytest.raises(InputError, match=message):
        learn_from_log(saved(text), "monte-carlo", discount=0.9)


def test_a_data_frames_spellings_are_read(saved):
    fitted = fit(
        saved("state,action,reward,next,is_terminal\n0,a,1,1.0,0\n1,a,2,0.0,1\n"), discount=1
    )
    assert list(fitted.model.states) == ["0", "1", "end"]
    assert solve(fitted.model).start_value == pytest.approx(3)


def test_a_hidden_fit_reads_ends_and_episodes_as_any_log_does(saved):
    rows = "".join(f"{at // 3},go,x,1,{at % 3 == 2}\n" for at in range(12))
    fitted = fit(saved("episode_id,action,obs,reward,done\n" + rows), discount=0.9, hidden_states=1)
    assert (fitted.episodes, list(fitted.model.states)) == (4, ["hidden-1", "end"])
