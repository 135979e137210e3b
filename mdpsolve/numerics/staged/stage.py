"""What every kind of stage shares.

A step of a model is a chain of stages, and each makes one draw or some decisions. The quantities
that are live between two stages are a *cut*. A function of them is a dense array, with an axis for
each group of quantities. A backup runs the chain backwards: a stage reads the array of the cut
after it, its *source*, and writes that of the cut before it, its *target*. It *touches* the axes
that only the target has, and *carries* those that both have.

In these arrays +inf marks a result that is undefined, and -inf one that is ruled out. Their sum is
NaN, which no comparison prefers. So an action that is ruled out need not be defined.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Floats, Indices

Offsets = NDArray[np.uint64]
NO_CODES: Indices = np.zeros(0, np.uint32)


class Axis:
    """Equal only to itself."""

    def __init__(self, size: int) -> None:
        self.size = size


# A number for each of some axes: how many of its positions, how far apart, or the first of them.
ByAxis = Mapping[Any, int]


class Buffer(NamedTuple):
    """A cut's array. Before the last decision, `codes` has the decisions that earn each value."""

    values: Floats
    codes: Indices


class Frame(NamedTuple):
    """A tile of a stage's target, with its axes in their order in memory, and the two strides."""

    extents: ByAxis
    target: ByAxis
    source: ByAxis
    threads: int


class Preference(NamedTuple):
    """Of the options within `margin` of the best, take the earliest, or else the `latest`."""

    margin: float = 0.0
    latest: bool = False


class TileView(NamedTuple):
    """Where a tile begins on each axis that is tiled. The buffers begin there too."""

    starts: ByAxis
    target: Buffer
    source: Buffer
    preference: Preference


class Pass(Protocol):
    """A stage, made ready for tiles of one frame. A tile's jobs are independent."""

    jobs: int

    def __call__(self, first: int, stop: int, thread: int, tile: TileView) -> None: ...


class Stage(ABC):
    before: Sequence[Axis]
    after: Sequence[Axis]
    # Whether it takes a maximum, and so writes codes.
    chooses: bool
    # About the nanoseconds that it takes for each cell of its target.
    cost: float
    # The relative error that it adds to each term of its result.
    rounding: float
    # Whether it is quick only if the axes that it carries come last in memory.
    runs_along_carried = False

    @property
    @abstractmethod
    def peak(self) -> float:
        """At least the mean of the positive rewards that it has paid any allowed cell, and 0."""

    @abstractmethod
    def unpaid(self) -> Self:
        """The same stage without its rewards."""

    @abstractmethod
    def bind(self, frame: Frame) -> Pass: ...


def packed(extents: ByAxis) -> dict[Axis, int]:
    """The strides of an array whose last axis changes fastest."""
    strides, stride = {}, 1
    for axis, extent in reversed(list(extents.items())):
        strides[axis], stride = stride, stride * extent
    return strides


def whole(axes: Sequence[Axis]) -> dict[Axis, int]:
    return {axis: axis.size for axis in axes}


def offsets(extents: ByAxis, strides: ByAxis) -> Offsets:
    """Where each cell of a box is. An axis without a stride does not move it."""
    result = np.zeros(1, np.int64)
    for axis, extent in extents.items():
        result = np.add.outer(result, np.arange(extent) * strides.get(axis, 0)).ravel()
    return result.view(np.uint64)


def offset(starts: ByAxis, strides: ByAxis) -> int:
    return sum(start * strides.get(axis, 0) for axis, start in starts.items())
