"""The one sampling loop, and the update rules that it feeds.

A turn of the loop draws a step, looks at the state that it reaches (choosing the next action, and
estimating what lies ahead), and updates. Only an episode that ended has its end's value ahead of
it: one that is cut short has the estimate of the state where it stopped.

    estimate += alpha * (reward + discount * ahead - estimate)

`ahead` is the best Q-value of the next state in Q-learning, that of the next action in SARSA, their
mean in expected SARSA, the next state's value in TD, and the rest of the return in Monte Carlo.
See Sutton and Barto, Reinforcement Learning: An Introduction (2018), chapters 5, 6, 12 and 13.
"""

from math import exp

from mdpsolve.numerics.arrays import Floats
from mdpsolve.numerics.jit import helper, kernel, unsigned
from mdpsolve.solvers.learning import records as at

_GRAIN = 2.0**-32
# The processor guesses its way through a scan of this many outcomes faster than it halves them.
_SHORT_ROW = 4
# The gain moves this much more slowly than the values that are relative to it.
_GAIN_PACE = 0.1
# The actor measures an error against the mean size of about this many recent ones.
_RECENT = 1000


@kernel
def advance(scene: at.Scene, until_step: int, until_episode: int, last_step: int) -> int:
    """Act and learn up to that step or episode, or until something is needed; say which."""
    env, draws, features, rule, _, _, _ = scene
    plain = rule.span == 0 and rule.trace_steps == 0 and features.width == 0
    plain = plain and env.step_pairs == 0 and len(draws.reached) > 0 and not rule.can_idle
    if plain and rule.acting == at.EPSILON_GREEDY and rule.update == at.Q_LEARNING:
        # The same loop, but the compiler drops from this copy all that the defaults do not use.
        return _loop(scene, until_step, until_episode, last_step)
    return _loop(scene, until_step, until_episode, last_step)


@helper
def _loop(scene: at.Scene, until_step: int, until_episode: int, last_step: int) -> int:
    env, _, _, rule, memory, _, (tally, sums, random_buffer, arrivals, visits) = scene
    state, pair, age, steps = tally[at.STATE], tally[at.PAIR], tally[at.AGE], tally[at.STEPS]
    used, pause = tally[at.RANDOMS_USED], at.ARRIVED
    while pause == at.ARRIVED and steps < until_step and tally[at.EPISODES] < until_episode:
        if used + 2 > len(random_buffer):
            pause = at.OUT_OF_RANDOMS
            break
        where = random_buffer[unsigned(used)] * _GRAIN
        which = random_buffer[unsigned(used + 1)] * _GRAIN
        used += 2
        if pair < 0:
            reached = env.starts[_search(env.start_reached, 0, len(env.starts), where)]
            reward, age, sums[at.WORTH], sums[at.EARNING] = 0.0, 0, 1.0, 0.0
        else:
            reached, reward, pause = _draw(scene, pair, where)
            steps, age = steps + 1, age + 1
            visits[unsigned(pair)] += 1
            sums[at.PAID] += reward
            sums[at.EARNING] += sums[at.WORTH] * reward
            sums[at.WORTH] *= env.discount
            sums[at.LARGEST] = max(sums[at.LARGEST], abs(reward))
        ended = env.ends[unsigned(reached)]
        chosen, ahead, ratio = -1, 0.0, 1.0
        if ended:
            ahead = env.end_value[unsigned(reached)]
            sums[at.PAID] += ahead
            sums[at.EARNING] += sums[at.WORTH] * ahead
            sums[at.LARGEST] = max(sums[at.LARGEST], abs(ahead))
        else:
            arrivals[unsigned(reached)] += 1
            explore = _rate(rule.explore, rule.explore_patience, arrivals[unsigned(reached)])
            if rule.exploring_starts and pair < 0:
                explore = 1.0
            chosen, ahead, ratio = _look(scene, reached, explore, which)
        over = ended or age == rule.episode_steps
        if pair >= 0 and rule.can_idle:
            # Until a pair does more than stay put for nothing, it is taken to be worth nothing.
            memory.stirred[pair] |= reached != state or reward != 0
        if pair >= 0 and rule.span:
            _keep(scene, state, pair, reached, reward)
            if rule.update == at.RECORD:
                if tally[at.KEPT] == rule.span and pause == at.ARRIVED:
                    pause = at.RECORDED
            elif over or steps == last_step or tally[at.KEPT] == rule.span:
                _learn_returns(scene, ahead)
        elif pair >= 0:
            if rule.can_idle and not memory.stirred[pair]:
                ahead = 0.0
            target = reward - sums[at.GAIN] + rule.discount * ahead
            if not _learn_step(scene, state, pair, target, steps):
                pause = at.DIVERGED
        if rule.trace_steps and over:
            _drop_traces(memory, tally)
        if over:
            tally[at.EPISODES] += 1
            tally[at.CUT] += not ended
            sums[at.EARNED] += sums[at.EARNING]
            chosen = -1
        state, pair, sums[at.RATIO] = reached, chosen, ratio
    tally[at.STATE], tally[at.PAIR], tally[at.AGE], tally[at.STEPS] = state, pair, age, steps
    tally[at.RANDOMS_USED] = used
    return pause


@helper
def _rate(level: float, patience: float, count: float) -> float:
    return patience / count if level * count > patience else level


@helper
def _search(reached: Floats, first: int, stop: int, uniform: float) -> int:
    """The first item whose cumulative probability is above `uniform`."""
    width = stop - first
    while width > _SHORT_ROW:
        half = width >> 1
        first += half * (reached[unsigned(first + half - 1)] <= uniform)
        width -= half
    while first < stop - 1 and reached[unsigned(first)] <= uniform:
        first += 1
    return first


@helper
def _draw(scene: at.Scene, pair: int, uniform: float) -> tuple[int, float, int]:
    """The next state, the reward, and whether that was the pair's last draw."""
    env, draws, tally = scene.env, scene.draws, scene.walk.tally
    later, pause = 0, at.ARRIVED
    if env.step_pairs:
        later = (pair // env.step_pairs + 1) * env.step_states
        pair %= env.step_pairs
    entry, stop = draws.begin[unsigned(pair)], draws.end[unsigned(pair)]
    if len(draws.reached):
        entry = _search(draws.reached, entry, stop, uniform)
    else:
        draws.begin[pair] = entry + 1
        if stop - entry - 1 == draws.spare[pair]:
            draws.low[tally[at.LOW]] = pair
            tally[at.LOW] += 1
        if entry + 1 == stop:
            pause = at.OUT_OF_DRAWS
    return later + draws.successor[unsigned(entry)], draws.reward[unsigned(entry)], pause


@helper
def _look(scene: at.Scene, state: int, explore: float, uniform: float) -> tuple[int, float, float]:
    """The pair to take, the rule's estimate of the state, and the pair's importance ratio."""
    env, _, features, rule, memory, _, _ = scene
    first, stop = env.first_pair[unsigned(state)], env.first_pair[unsigned(state + 1)]
    q, probability, update = memory.estimate, memory.probability, rule.update
    if update >= at.TD:
        chosen = _pick(probability, first, stop, uniform)
        ratio = memory.target[chosen] / probability[chosen] if len(memory.target) else 1.0
        return chosen, _combine(features, memory, state, 0) if features.width else q[state], ratio
    if features.width:
        for pair in range(first, stop):
            q[pair] = _combine(features, memory, state, memory.block[pair])
    chosen, best, ties = _greedy(q, first, stop)
    if rule.acting == at.EPSILON_GREEDY:
        if uniform < explore:
            chosen = min(first + int(uniform / explore * (stop - first)), stop - 1)
        elif ties > 1:
            for _ in range(min(int((uniform - explore) / (1 - explore) * ties), ties - 1)):
                chosen += 1
                while q[chosen] != best:
                    chosen += 1
        if update in (at.EXPECTED_SARSA, at.MC_OFF_POLICY_CONTROL):
            for pair in range(first, stop):
                greedy = (1 - explore) / ties * (q[pair] == best)
                probability[pair] = explore / (stop - first) + greedy
    else:
        if rule.acting == at.SOFTMAX:
            _soften(q, probability, first, stop, explore, rule.relative)
        chosen = _pick(probability, first, stop, uniform)
    if update in (at.SARSA, at.MC_CONTROL):
        return chosen, q[unsigned(chosen)], 1.0
    if update == at.EXPECTED_SARSA:
        mean = 0.0
        for pair in range(first, stop):
            mean += probability[pair] * q[pair]
        return chosen, mean, 1.0
    return chosen, best, 1 / probability[chosen] if update == at.MC_OFF_POLICY_CONTROL else 1.0


@helper
def _greedy(q: Floats, first: int, stop: int) -> tuple[int, float, int]:
    """The first best pair, its estimate, and how many pairs share it."""
    chosen, best, ties = first, q[unsigned(first)], 1
    for pair in range(first + 1, stop):
        value = q[unsigned(pair)]
        better = value > best
        ties = 1 if better else ties + (value == best)
        chosen, best = pair if better else chosen, value if better else best
    return chosen, best, ties


@helper
def _pick(probability: Floats, first: int, stop: int, uniform: float) -> int:
    """A pair by its probability; never one without any, though their sum may fall short of 1."""
    chosen = first
    for pair in range(first, stop):
        share = probability[unsigned(pair)]
        chosen = pair if (uniform >= 0) & (share > 0) else chosen
        uniform -= share
    return chosen


@helper
def _soften(
    preference: Floats,
    probability: Floats,
    first: int,
    stop: int,
    temperature: float,
    relative: bool,
) -> None:
    best = worst = preference[first]
    for pair in range(first + 1, stop):
        best, worst = max(best, preference[pair]), min(worst, preference[pair])
    temperature = max(temperature * (best - worst) if relative else temperature, 1e-300)
    total = 0.0
    for pair in range(first, stop):
        probability[pair] = (
            exp((preference[pair] - best) / temperature) if preference[pair] < best else 1.0
        )
        total += probability[pair]
    for pair in range(first, stop):
        probability[pair] /= total


@helper
def _combine(features: at.Features, memory: at.Memory, state: int, block: int) -> float:
    total = 0.0
    for entry in range(features.first[state], features.first[state + 1]):
        weight = memory.weight[unsigned(block + features.column[unsigned(entry)])]
        total += weight * features.value[unsigned(entry)]
    return total


@helper
def _learn_step(scene: at.Scene, state: int, pair: int, target: float, steps: int) -> bool:
    """Move the estimate of a pair, or of its state, towards `target`. False on divergence."""
    env, _, features, rule, memory, _, walk = scene
    tally, sums, by_pair = walk.tally, walk.sums, rule.update < at.TD
    block, begin, end = pair if by_pair else state, 0, 1
    if features.width:
        block = memory.block[pair] if by_pair else 0
        begin, end = features.first[state], features.first[state + 1]
        error = target - _combine(features, memory, state, block)
    else:
        error = target - memory.estimate[unsigned(block)]
    if not abs(error) <= rule.reach * sums[at.LARGEST]:
        return False
    error *= sums[at.RATIO]
    first, stop = env.first_pair[unsigned(state)], env.first_pair[unsigned(state + 1)]
    if rule.average and (
        rule.update != at.R_LEARNING
        or memory.estimate[pair] == _greedy(memory.estimate, first, stop)[1]
    ):
        sums[at.GAIN] += _rate(_GAIN_PACE * rule.alpha, rule.alpha_patience, steps) * error
    for entry in range(begin, end):
        cell, size = unsigned(block), 1.0
        if features.width:
            cell, size = unsigned(block + features.column[entry]), features.value[entry]
        memory.seen[cell] += size * size
        stride = _rate(rule.alpha, rule.alpha_patience, memory.seen[cell]) * size
        if not rule.trace_steps:
            memory.weight[cell] += stride * error
            continue
        if not memory.mark[cell]:
            memory.traced[tally[at.TRACED]], memory.trace[cell] = cell, 0.0
            tally[at.TRACED] += 1
        memory.mark[cell] = steps + rule.trace_steps
        memory.trace[cell] = stride if features.replacing else memory.trace[cell] + stride
    if rule.trace_steps:
        _follow_traces(scene, error, steps)
    if rule.update == at.ACTOR_CRITIC and error:
        sums[at.SURPRISE] += (abs(error) - sums[at.SURPRISE]) / min(steps, _RECENT)
        push = rule.actor_alpha * error / max(sums[at.SURPRISE], rule.actor_alpha * abs(error))
        for other in range(first, stop):
            memory.preference[other] += push * ((other == pair) - memory.probability[other])
        _soften(memory.preference, memory.probability, first, stop, 1.0, False)
    return True


@helper
def _follow_traces(scene: at.Scene, error: float, steps: int) -> None:
    rule, memory, tally = scene.rule, scene.memory, scene.walk.tally
    live = 0
    for place in range(tally[at.TRACED]):
        cell = unsigned(memory.traced[unsigned(place)])
        memory.weight[cell] += memory.trace[cell] * error
        memory.trace[cell] *= rule.fading
        if memory.mark[cell] > steps:
            memory.traced[unsigned(live)] = cell
            live += 1
        else:
            memory.mark[cell] = 0
    tally[at.TRACED] = live


@helper
def _drop_traces(memory: at.Memory, tally: at.Counts) -> None:
    for place in range(tally[at.TRACED]):
        memory.mark[memory.traced[place]] = 0
    tally[at.TRACED] = 0


@helper
def _keep(scene: at.Scene, state: int, pair: int, successor: int, reward: float) -> None:
    _, _, _, rule, memory, kept, walk = scene
    place, cell = unsigned(walk.tally[at.KEPT]), unsigned(pair if rule.update < at.TD else state)
    kept.state[place], kept.pair[place], kept.successor[place] = state, pair, successor
    kept.reward[place], kept.ratio[place] = reward, walk.sums[at.RATIO]
    kept.is_first[place] = memory.mark[cell] <= walk.tally[at.FLUSHES]
    memory.mark[cell] = walk.tally[at.FLUSHES] + 1
    walk.tally[at.KEPT] += 1


@helper
def _learn_returns(scene: at.Scene, ahead: float) -> None:
    """Monte Carlo: move estimates towards the returns of the kept steps, last step first."""
    env, _, _, rule, memory, kept, (tally, _, _, _, _) = scene
    estimate, count, total, ratio = memory.estimate, memory.seen, ahead, 1.0
    off_policy_control = rule.update == at.MC_OFF_POLICY_CONTROL
    for place in range(tally[at.KEPT] - 1, -1, -1):
        state, pair = kept.state[unsigned(place)], kept.pair[unsigned(place)]
        cell = unsigned(pair if rule.update < at.TD else state)
        total = kept.reward[unsigned(place)] + rule.discount * total
        # A Q-value takes its own action as given, so only later actions are reweighted.
        if not off_policy_control:
            ratio *= kept.ratio[unsigned(place)]
        share, sample = (ratio, total) if rule.weighted else (1.0, ratio * total)
        if rule.can_idle and not memory.stirred[pair]:
            sample = 0.0
        if share > 0 and (off_policy_control or kept.is_first[unsigned(place)]):
            count[cell] += share
            rate = _rate(rule.alpha, rule.alpha_patience, count[cell] / share)
            estimate[cell] += rate * (sample - estimate[cell])
        if off_policy_control:
            if _greedy(estimate, env.first_pair[state], env.first_pair[state + 1])[0] != pair:
                break
            ratio *= kept.ratio[place]
    tally[at.KEPT] = 0
    tally[at.FLUSHES] += 1
