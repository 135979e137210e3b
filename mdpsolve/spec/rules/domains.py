"""The values that a variable or decision can take, and the names of their combinations."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Floats, Integers, Item, Mask, distinct, sorted_distinct
from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import TRUTHS
from mdpsolve.spec.rules.keys import Keys, name_code
from mdpsolve.support.names import Names, by_family, decimals_of

# A value this close to a whole number is that number.
WHOLE_TOLERANCE = 1e-9
# The one action of a spec without decisions.
NO_DECISION = "step"


class Placed(NamedTuple):
    """Positions in a domain, NaN if outside it. A `share` of a value may lie at `other`."""

    position: Floats
    other: Floats | None = None
    share: Floats | None = None


class Domain(ABC):
    size: int
    # Its values that are not numbers.
    names: Sequence[str] = ()
    # Whether all its numbers are whole.
    whole = True

    @abstractmethod
    def values(self, positions: Integers) -> Floats:
        """As formulas see them."""

    @abstractmethod
    def place(self, values: Floats) -> Placed: ...

    @abstractmethod
    def labels(self, positions: Integers) -> list[str]: ...

    def column(self, positions: Integers) -> NDArray[Any]:
        return self.values(positions)

    def find(self, label: str) -> int | None:
        """The position of a value, however it is spelt."""
        value = exact.atom(label)
        code = name_code(value) if isinstance(value, str) else float(value)
        placed = self.place(np.array([code]))
        return None if np.isnan(placed.position[0]) or placed.share else int(placed.position[0])

    def __str__(self) -> str:
        if self.size <= 8:
            return f"[{', '.join(self.labels(np.arange(self.size)))}]"
        return "[{}, {}, ..., {}]".format(*self.labels(np.array([0, 1, self.size - 1])))


class Range(Domain):
    def __init__(self, low: int, high: int) -> None:
        self.low, self.size = low, high - low + 1

    def values(self, positions: Integers) -> Floats:
        return positions.astype(np.float64) + self.low

    def column(self, positions: Integers) -> NDArray[Any]:
        return positions.astype(np.int64) + self.low

    def labels(self, positions: Integers) -> list[str]:
        return list(map(str, self.column(positions).tolist()))

    def place(self, values: Floats) -> Placed:
        whole = np.rint(values)
        position = whole - self.low
        ends = position.min(), position.max()
        if ends[0] >= 0 and ends[1] < self.size and np.array_equal(whole, values):
            return Placed(position)
        near = abs(values - whole) <= WHOLE_TOLERANCE
        return Placed(np.where(near & (position >= 0) & (position < self.size), position, np.nan))

    def __str__(self) -> str:
        return f"{self.low}..{self.low + self.size - 1}"


class Listed(Domain):
    """Names or numbers, each with its label."""

    def __init__(self, labelled: Mapping[str, Fraction | str]) -> None:
        self._labels, items = list(labelled), list(labelled.values())
        self._positions = {label: position for position, label in enumerate(labelled)}
        self.size, self.names = len(items), [item for item in items if isinstance(item, str)]
        self._values = np.array([name_code(v) if isinstance(v, str) else v for v in items], float)
        self.keys, self.whole = Keys(self._values), not (self._values % 1).any()
        worded = self.names or labelled.keys() <= TRUTHS.keys()
        self._column = np.array(self._labels if worded else exact.plain(items))

    def values(self, positions: Integers) -> Floats:
        return self._values.take(positions)

    def column(self, positions: Integers) -> NDArray[Any]:
        return self._column.take(positions)

    def labels(self, positions: Integers) -> list[str]:
        return [self._labels[position] for position in positions.tolist()]

    def place(self, values: Floats) -> Placed:
        found = self.keys.find(values)
        return Placed(np.where(found < 0, np.nan, found))

    def find(self, label: str) -> int | None:
        return self._positions[label] if label in self._positions else super().find(label)


class Points(Domain):
    """A real-valued grid. A value between two points is split between them.

    `typed` holds the points that the spec gives as decimals, which are never shown rounded.
    """

    def __init__(
        self, points: Floats, typed: Set[float] = frozenset(), in_full: bool = False
    ) -> None:
        self.typed, self._in_full = typed, in_full
        self.points, self.size, self.keys = points, len(points), Keys(points)
        self.whole = not (points % 1).any()

    def values(self, positions: Integers) -> Floats:
        return self.points.take(positions)

    def _fewest_decimals(self, label: Callable[[float, int], str]) -> int:
        """The fewest that tell the points apart."""
        points = self.keys.sorted
        # Only points closer than a step of the last decimal can print alike.
        gaps = np.diff(points)
        for decimals in range(340):
            close = np.flatnonzero(gaps <= 2 * 10.0**-decimals)
            if all(label(points[at], decimals) != label(points[at + 1], decimals) for at in close):
                break
        return decimals

    @cached_property
    def _coarsest(self) -> int:
        return self._fewest_decimals(_rounded)

    @cached_property
    def _decimals(self) -> int:
        if self._in_full:
            return max(12 - math.ceil(math.log10(np.abs(self.points).max() or 1.0)), 0)
        return self._fewest_decimals(self._label)

    @cached_property
    def _zero(self) -> float:
        """The point that is 0 up to rounding, if there is one."""
        at = int(self.keys.find(np.array(0.0)))
        return 0.0 if at < 0 else float(self.points[at])

    def _label(self, point: float, decimals: int) -> str:
        if point in self.typed:
            return np.format_float_positional(point + 0.0, trim="-")
        return "0" if point == self._zero else _rounded(point, max(decimals, decimals_of(point)))

    def labels(self, positions: Integers) -> list[str]:
        return [self._label(point, self._decimals) for point in self.values(positions).tolist()]

    def find(self, label: str) -> int | None:
        """A point may be rounded to any number of decimals that tells the grid's points apart."""
        if (found := super().find(label)) is not None or isinstance(exact.atom(label), str):
            return found
        # Rounding may have taken a label past the midpoint to its neighbour.
        nearest = self.keys.nearest(np.array(float(label))) + np.arange(-1, 2)
        near = sorted_distinct(self.keys.order.take(nearest, mode="clip"))
        if label in (labels := self.labels(near)):
            return int(near[labels.index(label)])
        decimals = max(self._coarsest, min(-int(Decimal(label).as_tuple().exponent), 340))
        fitting = [
            at for at in near.tolist() if float(_rounded(self.points[at], decimals)) == float(label)
        ]
        return int(fitting[0]) if len(fitting) == 1 else None

    def place(self, values: Floats) -> Placed:
        found = self.keys.find(values)
        if found.min() >= 0:
            return Placed(found.astype(float))
        points, order = self.keys.sorted, self.keys.order
        between = (found < 0) & (values > points[0]) & (values < points[-1])
        position = np.where(found < 0, np.nan, found)
        if not between.any():
            return Placed(position)
        upper = np.searchsorted(points, values).clip(1, self.size - 1)
        below, above = points.take(upper - 1), points.take(upper)
        # The smaller share is the one to compute: the other, 1 minus it, then keeps its digits.
        nearer_below = values - below <= above - values
        share = np.minimum(values - below, above - values) / (above - below)
        return Placed(
            np.where(between, order.take(upper - nearer_below), position),
            np.where(between, order.take(upper - ~nearer_below), position),
            np.where(between, share, 0.0),
        )


def _rounded(point: float, decimals: int) -> str:
    text = f"{point:z.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def evenly_spaced(low: Fraction, high: Fraction, count: int) -> Floats:
    """Each point is the float nearest its exact value, wherever whole floats can see to that."""
    scale, steps = math.lcm(low.denominator, high.denominator), max(count - 1, 1)
    if scale * steps * (abs(low) + abs(high) + 1) >= 2**52:
        return np.linspace(float(low), float(high), count)
    numerators = int(low * scale * steps) + int((high - low) * scale) * np.arange(count)
    return numerators / float(scale * steps)


class Combinations(Names):
    """`a=1 b=2`, with the first name slowest. `codes` picks some of all the combinations."""

    def __init__(self, domains: Mapping[str, Domain], codes: Integers | None = None) -> None:
        self.domains, self.codes = dict(domains), codes
        self.strides: dict[str, int] = {}
        self.all_count = 1
        for name, domain in reversed(self.domains.items()):
            self.strides[name] = self.all_count
            self.all_count *= domain.size

    def __len__(self) -> int:
        return self.all_count if self.codes is None else len(self.codes)

    def positions(self, indices: Integers) -> dict[str, Integers]:
        """Each name's position in its domain."""
        left = (indices if self.codes is None else self.codes.take(indices)).astype(np.int64)
        positions: dict[str, Integers] = {}
        for name in self.domains:
            positions[name] = left // self.strides[name]
            left = left - positions[name] * self.strides[name]
        return positions

    def values(self, indices: Integers) -> dict[str, Floats]:
        return {name: self.domains[name].values(at) for name, at in self.positions(indices).items()}

    def by_position(self, name: str, items: NDArray[Item]) -> NDArray[Item]:
        """For each combination, the item at its position in this name's domain."""
        stride = self.strides[name]
        if self.codes is not None:
            return items.take(self.codes // stride % len(items))
        return np.tile(np.repeat(items, stride), self.all_count // (stride * len(items)))

    def examples(self, among: Mask, names: Set[str]) -> Integers:
        """Enough of the marked combinations to show all that those have of these names."""
        if self.codes is not None or not among.all():
            return np.flatnonzero(among)
        found = np.zeros(1, np.int64)
        for name, domain in self.domains.items():
            if name in names:
                found = np.add.outer(found, self.strides[name] * np.arange(domain.size)).ravel()
        return found

    def index_of(self, codes: Integers) -> Integers:
        """The combinations with these codes; -1 for those that were not picked."""
        if self.codes is None:
            return codes
        found = np.searchsorted(self.codes, codes)
        return np.where(self.codes.take(found, mode="clip") == codes, found, -1)

    def take(self, indices: Integers) -> list[str]:
        if not self.domains:
            return [NO_DECISION] * len(indices)
        return list(map(" ".join, zip(*self._parts(indices, named=True).values(), strict=True)))

    def labels(self, indices: Integers) -> Mapping[str, list[str]]:
        return self._parts(indices, named=False)

    def _parts(self, indices: Integers, named: bool) -> dict[str, list[str]]:
        parts = {}
        for name, positions in self.positions(indices).items():
            examples, which = distinct([positions], len(positions))
            labels = self.domains[name].labels(positions[examples])
            texts = [f"{name}={label}" for label in labels] if named else labels
            parts[name] = np.array(texts, object).take(which).tolist()
        return parts

    def find(self, name: str) -> int | None:
        if not self.domains:
            return 0 if name == NO_DECISION else None
        if not (labels := self._labels_in(name)):
            return None
        code = 0
        for key, label in labels.items():
            if (position := self.domains[key].find(label)) is None:
                return None
            code += position * self.strides[key]
        index = int(self.index_of(np.array(code)))
        return None if index < 0 else index

    @cached_property
    def _separator(self) -> re.Pattern[str]:
        names = map(re.escape, {**self.domains, **self._families})
        return re.compile(rf"(?:^|,? +)({'|'.join(names)}) ?= ?")

    @cached_property
    def _families(self) -> dict[str, list[str]]:
        return {name: each for name, each in by_family(self.domains).items() if each != [name]}

    def _labels_in(self, name: str) -> dict[str, str]:
        """Each variable's value as typed; none unless each is given once. x=3,0 gives a family."""
        before, *parts = self._separator.split(name)
        given: list[tuple[str, str]] = []
        for key, text in zip(parts[::2], parts[1::2], strict=True):
            members = self._families.get(key, [key])
            texts = re.split(", ?", text) if key in self._families else [text]
            if len(texts) != len(members):
                return {}
            given += zip(members, texts, strict=True)
        labels = dict(given)
        return labels if not before and len(labels) == len(self.domains) == len(given) else {}

    def in_full(self) -> Names:
        grids = {
            n: Points(d.points, d.typed, True)
            for n, d in self.domains.items()
            if isinstance(d, Points)
        }
        return Combinations(self.domains | grids, self.codes)

    def suggestion(self, name: str) -> str:
        labels = self._labels_in(name) if self.domains else {}
        for key, label in labels.items():
            domain, value = self.domains[key], exact.atom(label)
            if isinstance(domain, Points) and isinstance(value, Fraction):
                nearest = domain.keys.nearest(np.array([float(value)]))
                (labels[key],) = domain.labels(domain.keys.order[nearest])
        near = " ".join(map("=".join, labels.items()))
        return f"the nearest is '{near}'" if near in self else super().suggestion(name)

    @cached_property
    def columns(self) -> Mapping[str, NDArray[Any]]:
        return {name: self.column(name) for name in self.domains}

    @property
    def variables(self) -> list[str]:
        return list(self.domains)

    def column(self, name: str) -> NDArray[Any]:
        domain = self.domains[name]
        if domain.size > len(self):
            return domain.column(self.positions(np.arange(len(self)))[name])
        return self.by_position(name, domain.column(np.arange(domain.size)))
