"""Reading Cassandra's .mdp and .pomdp files: a stream of tokens, in which lines mean nothing."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from mdpsolve.formats.assembly import assembled
from mdpsolve.formats.overlay import ANY, MAX_CELLS, Overlay
from mdpsolve.model.matrices import Matrix, PairArrays
from mdpsolve.model.model import Model
from mdpsolve.model.process import Observations
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, is_one, pointers
from mdpsolve.support.errors import Fault, InputError, suggest
from mdpsolve.support.files import read_text
from mdpsolve.support.names import ListedNames, Names, NumberedNames

_PREAMBLE = ("discount", "values", "states", "actions", "observations")
_AXES = {
    "t": ("actions", "states", "states"),
    "o": ("actions", "states", "observations"),
    "r": ("actions", "states", "states", "observations"),
}
_OBJECTIVES = {"reward": "maximize", "cost": "minimize"}
# Enough to show a pattern, and few enough for one screen.
_MAX_FAULTS = 10
# pomdp-solve takes only one start state in an MDP, so any other start hides in such a comment.
OWN_COMMENT = "# for mdpsolve only, "


def read_cassandra(path: str) -> Model:
    """A POMDP if the file declares observations, else an MDP."""
    return _Parser(read_text(path, 1 << 28)).model()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = re.sub(rf"{OWN_COMMENT}|#[^\r\n]*", "", text).replace(":", " : ")
        self.tokens = self.text.split()
        self.count = len(self.tokens)
        self.tokens += [""] * 3  # so that looking ahead never runs off the end
        self.at = 0
        self.names: dict[str, Names] = {}
        self.known: dict[str, dict[str, int]] = {}
        self.options: dict[str, Any] = {}
        self.tables: dict[str, Overlay] = {}

    def line(self, token: int) -> int:
        seen, number = 0, 1
        for number, line in enumerate(self.text.splitlines(), 1):  # noqa: B007
            if (seen := seen + len(line.split())) > token:
                break
        return number

    def error(self, cause: str, fix: str = "", token: int | None = None) -> InputError:
        return InputError(cause, fix, line=self.line(self.at if token is None else token))

    def unexpected(self, wanted: str, fix: str = "") -> InputError:
        if token := self.tokens[self.at]:
            return self.error(f"expected {wanted}, but found '{token[:60]}'", fix)
        return self.error(f"expected {wanted}, but the file ends", "check that it is complete")

    def model(self) -> Model:
        tokens, stated = self.tokens, set()
        while self.at < self.count:
            keyword = tokens[self.at].lower()
            if keyword in _AXES and tokens[self.at + 1] == ":":
                self.entry(keyword)
                continue
            if not self.begins_statement(self.at) or keyword not in (*_PREAMBLE, "start"):
                near = suggest(keyword, [*_PREAMBLE, "start", "T", "O", "R"])
                fix = near if tokens[self.at + 1] == ":" else "check the entry before this"
                raise self.unexpected("a keyword and ':'", fix)
            if keyword in stated:
                raise self.error(f"'{keyword}' is given twice", "keep one")
            stated.add(keyword)
            if keyword == "start":
                self.start()
            else:
                self.at += 2
                self.preamble(keyword)
        return self.finish()

    def begins_statement(self, at: int) -> bool:
        first, second, third = self.tokens[at : at + 3]
        chooses = second.lower() in ("include", "exclude") and third == ":"
        return second == ":" or not first or (chooses and first.lower() == "start")

    def words(self) -> list[str]:
        """The tokens up to the next statement."""
        first = self.at
        while not self.begins_statement(self.at):
            self.at += 1
        return self.tokens[first : self.at]

    def numbers(self, count: int) -> list[float]:
        first = self.at
        try:
            numbers = list(map(float, self.tokens[first : first + count]))
        except ValueError:
            return [self.number(position, count) for position in range(1, count + 1)]
        self.at += count
        return numbers

    def number(self, position: int, count: int) -> float:
        """The next number, whose sign may stand apart from it."""
        length = 2 if self.tokens[self.at] in ("+", "-") else 1
        if not _is_number(text := "".join(self.tokens[self.at : self.at + length])):
            raise self.unexpected("a number" if count == 1 else f"number {position} of {count}")
        self.at += length
        return float(text)

    def preamble(self, keyword: str) -> None:
        if keyword == "discount":
            self.options["discount"] = discount = self.numbers(1)[0]
            if not 0 <= discount <= 1:
                raise self.error(f"the discount is {discount}", "give one from 0 to 1", self.at - 1)
        elif keyword == "values":
            if (kind := self.tokens[self.at].lower().removesuffix("s")) not in _OBJECTIVES:
                raise self.unexpected("'reward' or 'cost'")
            self.options["objective"] = _OBJECTIVES[kind]
            self.at += 1
        elif self.tables:
            raise self.error(f"'{keyword}' comes after T, O or R", "move it up", self.at - 1)
        else:
            self.declare(keyword)

    def declare(self, kind: str) -> None:
        first, words = self.at - 1, self.words()
        if len(words) == 1 and words[0].isdecimal():
            count = int(words[0][:19])
            self.names[kind], self.known[kind] = NumberedNames(min(count, 2**62)), {"*": ANY}
        else:
            count, self.names[kind] = len(words), ListedNames(words)
            self.known[kind] = {word: index for index, word in enumerate(words)} | {"*": ANY}
            if len(self.known[kind]) != count + 1:
                raise self.error(f"two {kind} share a name, or one is '*'", "rename it", first)
        if not count:
            raise self.error(f"there are no {kind}", "give their number or their names", first)
        if np.prod([float(len(names)) for names in self.names.values()]) > MAX_CELLS:
            cause = f"{' x '.join(self.names)} is over this format's limit of {MAX_CELLS:,}"
            raise self.error(cause, "store a model of this size as .npz", first)

    def declared(self, kind: str) -> Names:
        if kind not in self.names:
            raise self.error(f"'{kind}' is not declared", f"put '{kind}: ...' at the top")
        return self.names[kind]

    def index(self, kind: str, at: int) -> int:
        """A name's position. Named things may also go by their numbers."""
        token, known = self.tokens[at], self.known[kind]
        if token not in known:
            if not (token.isdecimal() and len(token) < 19 and int(token) < len(self.names[kind])):
                self.at = at
                raise self.unexpected(f"one of the {kind}", suggest(token, self.names[kind]))
            known[token] = int(token)
        return known[token]

    def start(self) -> None:
        count = len(self.declared("states"))
        mode = self.tokens[self.at + 1].lower()
        self.at += 2 if mode == ":" else 3
        first, words = self.at, self.words()
        one_state = len(words) == 1 and words[0].isdecimal() and (count > 1 or words == ["0"])
        named = all(word in self.known["states"] for word in words) and len(words) != count
        # Only in lower case is this surely the keyword, and `Nan` is a name like any other.
        is_name = len(words) == 1 and words[0] in self.known["states"] and words != ["uniform"]
        is_name = is_name and words[0][0].isalpha()
        if mode == ":" and not (one_state or named or is_name) and all(map(_is_number, words)):
            self.at = first
            probabilities = np.array(self.numbers(count))
            if not (probabilities.min() >= 0 and is_one(probabilities.sum())):
                cause = (
                    f"the start's probabilities are negative or sum to {probabilities.sum():.9g}"
                )
                raise self.error(cause, "make them sum to 1", first)
        elif (not is_name and [word.lower() for word in words] == ["uniform"]) or "*" in words:
            probabilities = np.ones(count)
        else:
            probabilities = np.zeros(count)
            probabilities[[self.index("states", at) for at in range(first, self.at)]] = 1.0
            probabilities = 1 - probabilities if mode == "exclude" else probabilities
        if not probabilities.any():
            raise self.error("the start has no state", "name one", first - 1)
        self.options["start"] = probabilities / probabilities.sum()

    def table(self, keyword: str) -> Overlay:
        if keyword not in self.tables:
            axes = _AXES[keyword]
            if keyword == "r" and "observations" not in self.names:
                axes = axes[:3]
            self.tables[keyword] = Overlay([len(self.declared(kind)) for kind in axes])
        return self.tables[keyword]

    def entry(self, keyword: str) -> None:
        """One T, O or R statement: a cell, a row or a matrix."""
        tokens, began, table = self.tokens, self.at, self.table(keyword)
        at, place = began + 1, []
        for kind in _AXES[keyword][: len(table.shape)]:
            if tokens[at] != ":":
                break
            position = self.known[kind].get(tokens[at + 1])
            place.append(self.index(kind, at + 1) if position is None else position)
            at += 2
        if keyword == "r" and len(table.shape) == 3 and tokens[at] == ":" and tokens[at + 1] == "*":
            at += 2  # an MDP written as if it had observations
        self.at = at
        rest = table.shape[len(place) :]
        if not rest:
            table.set(place, self.numbers(1)[0], began)
        elif len(rest) > 2:
            raise self.unexpected("':' and a state")
        else:
            self.block(keyword, table, place, began)

    def block(self, keyword: str, table: Overlay, place: list[int], began: int) -> None:
        rest = table.shape[len(place) :]
        word = "" if keyword == "r" else self.tokens[self.at].lower()
        table.set(place + [ANY] * len(rest), 1 / rest[-1] if word == "uniform" else 0.0, began)
        if word == "uniform":
            self.at += 1
        elif word == "identity" and rest == (rest[-1], rest[-1]):
            self.at += 1
            table.fill(place, [np.arange(rest[0])] * 2, np.ones(rest[0]), began)
        else:
            if word == "reset" and keyword == "t" and len(rest) == 1:
                self.at += 1
                values = self.options.get("start", np.full(rest, 1 / rest[0]))
            else:
                values = np.reshape(self.numbers(int(np.prod(rest))), rest)
            cells = np.nonzero(values)
            table.fill(place, cells, values[cells], began)

    def distributions(self, keyword: str) -> tuple[list[Integers], Floats]:
        """The cells of T or O that are not 0, once every row is seen to sum to 1."""
        table = self.table(keyword)
        cells, probability = table.nonzero()
        action_count, state_count = table.shape[:2]
        row = cells[0] * state_count + cells[1]
        sums = np.bincount(row, probability, action_count * state_count)
        wrong = ~is_one(sums)
        wrong[row[probability < 0]] = True
        faults = []
        for index in np.flatnonzero(wrong)[:_MAX_FAULTS].tolist():
            action, state = divmod(index, state_count)
            least = probability[row == index].min(initial=0.0)
            cause = f"holds {least:.9g}" if least < 0 else f"sums to {sums[index]:.9g}, not 1"
            name = f"{self.names['actions'][action]} : {self.names['states'][state]}"
            token = table.last_source([action, state])
            line = None if token is None else self.line(token)
            fix = "make it a distribution; a later entry replaces only the cells that it names"
            faults.append(Fault(f"the row '{keyword.upper()}: {name}' {cause}", fix, line=line))
        if faults:
            raise InputError.of(faults)
        return cells, probability / sums[row]

    def finish(self) -> Model:
        (action, state, successor), probability = self.distributions("t")
        action_count, state_count = self.table("t").shape[:2]
        order = np.argsort(state, kind="stable")
        cells = [action[order], state[order], successor[order]]
        pair = cells[1] * action_count + cells[0]
        shape = (state_count * action_count, state_count)
        matrix = Matrix(pointers(np.bincount(pair)), cells[2], probability[order], shape)
        observations = None
        if "observations" in self.names:
            seen, likelihood = self.distributions("o")
            observations = Observations(self.names["observations"], np.zeros(self.table("o").shape))
            observations.probability[tuple(seen)] = likelihood
            self.options.setdefault("start", np.full(state_count, 1 / state_count))
        paid, reward_error = self.rewards(cells, observations)
        reward = paid[matrix.indptr[:-1]]
        by_outcome = None if np.array_equal(paid, reward[pair]) else paid
        pairs = PairArrays(
            *np.divmod(np.arange(shape[0]), action_count),
            matrix,
            reward if by_outcome is None else np.zeros(shape[0]),
            by_outcome,
            np.maximum.reduceat(reward_error, matrix.indptr[:-1].astype(np.int64)),
        )
        names = {kind: self.names[kind] for kind in ("states", "actions")}
        return replace(assembled(pairs, None, **names, **self.options), observations=observations)

    def rewards(self, cells: list[Integers], seen: Observations | None) -> tuple[Floats, Floats]:
        """Each transition's reward, averaged over what is observed, and its rounding."""
        table = self.table("r")
        ruling_out = np.inf if self.options.get("objective") == "minimize" else -np.inf
        if (token := table.first_infinite(ruling_out)) is not None:
            fix = f"give a finite number, or {ruling_out} to rule the action out"
            raise self.error("a reward is not finite", fix, token)
        if seen is None:
            return table.at(cells), np.zeros(len(cells[0]))
        if not table.varies_along(3):
            return table.at([*cells, np.zeros_like(cells[0])]), np.zeros(len(cells[0]))
        mean, size = np.zeros(len(cells[0])), np.zeros(len(cells[0]))
        for observation in range(len(seen.names)):
            probability = seen.probability[cells[0], cells[2], observation]
            where = np.flatnonzero(probability)
            paid = table.at([*(axis[where] for axis in cells), np.full(len(where), observation)])
            mean[where] += probability[where] * paid
            size[where] += probability[where] * np.abs(paid)
        return mean, (2 * len(seen.names) + 4) * ROUNDOFF * size


def _is_number(token: str) -> bool:
    try:
        float(token)
    except ValueError:
        return False
    return True
