"""How a rate, such as epsilon or the step size, changes during a run."""

from contextlib import suppress
from math import inf
from typing import NamedTuple

from mdpsolve.support.csvfile import plain_number
from mdpsolve.support.errors import InputError

ScheduleLike = float | str


class Schedule(NamedTuple):
    """A level that goes from `first` to `last` over the run, but is at most patience / visits."""

    first: float
    last: float
    patience: float = inf

    def level(self, progress: float) -> float:
        """By equal factors, or by equal amounts where an end is 0."""
        if self.first and self.last:
            return float(self.first * (self.last / self.first) ** progress)
        return self.first + (self.last - self.first) * progress

    @property
    def is_constant(self) -> bool:
        return self.first == self.last and self.patience == inf


def schedule(given: ScheduleLike, name: str, most: float = 1.0) -> Schedule:
    """Read `0.1`, `1..0.05` or `10/n`."""
    text = str(given).replace(" ", "").lower()
    with suppress(ValueError):
        if text.endswith("/n"):
            if 0 < (patience := float(text[:-2])) < inf:
                return Schedule(1.0, 1.0, patience)
        else:
            ends = [plain_number(part) for part in text.split("..", 1)]
            if all(0 <= end <= most and end < inf for end in ends) and "..." not in text:
                return Schedule(ends[0], ends[-1])
    within = f"from 0 to {most:g}" if most < inf else "from 0 up"
    fix = f"give a number {within}, FIRST..LAST to move over the run, or C/n to fall with visits"
    raise InputError(f"{name} is {given}", fix)
