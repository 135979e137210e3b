"""The points of a sweep, and their place in a checkpoint."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.solution import Status
from mdpsolve.numerics.arrays import Integers
from mdpsolve.support.files import FilePath
from mdpsolve.support.names import ListedNames, Names

# The fields of a point that are no part of its JSON record.
_KEPT_APART = ("params", "states", "actions", "policy", "change", "ties", "steps")


class Change(NamedTuple):
    """How the policy differs from that of point `since`: in how many states, and in which."""

    since: int
    states: int
    examples: list[tuple[str, str, str]]
    share_states: bool


@dataclass(frozen=True, eq=False, repr=False)
class Point:
    """The answer at one setting. `value` is the start value or gain, else the states' mean."""

    params: dict[str, Any]
    status: Status
    error_bound: float
    value: float
    from_start: bool
    states: Names
    actions: Names
    # The action by step and state: the first step alone if there is no horizon, or a vast one.
    policy: Integers
    rule_value: float | None = None
    rule_loss: float | None = None
    change: Change | None = None
    # The bound of `value`, `rule_value` and `rule_loss`. `error_bound` covers every state.
    value_error_bound: float | None = None
    # The first step's ties: state * len(actions) + action, for those that were not chosen.
    ties: Integers | None = None
    # Under `time`, the name of each step.
    steps: Names | None = None

    def __repr__(self) -> str:
        return f"<Point {self.params}: {self.status}, value {self.value:.6g}>"


class PointStore:
    """Keeps the points that have converged, by position. `model` is the first point's."""

    def __init__(
        self,
        path: FilePath,
        model: Model,
        settings: Sequence[dict[str, Any]],
        question: Mapping[str, Any],
    ) -> None:
        from mdpsolve.parallel.checkpoint import Checkpoint, checksums_of, identity

        start = None if model.start is None else model.start.tobytes()
        first = identity(model, [checksums_of(model)]), start, dict(model.params)
        self._file = Checkpoint(path, ("sweep", first, settings, sorted(question.items())))
        self._model, self._arrays = model, self._file.found
        self._steps = model.time.steps if model.time else ListedNames([])
        self._records: dict[str, Any] = self._unpacked("points") or {}
        self.found = {int(at): self._point(at, settings[int(at)]) for at in self._records}
        if self.found:
            notice = "resuming from %s, which has %d of %d points"
            logging.getLogger("mdpsolve").info(notice, path, len(self.found), len(settings))

    def add(self, position: int, point: Point) -> None:
        if point.status == Status.CONVERGED:
            self._records[str(position)] = {
                name: each for name, each in vars(point).items() if name not in _KEPT_APART
            }
            kind = np.min_scalar_type(-len(point.actions))
            self._arrays[f"{position}.policy"] = point.policy.astype(kind)
            if point.ties is not None and len(point.ties):
                self._arrays[f"{position}.ties"] = point.ties
            for name in ("states", "actions"):
                if not same_names(names := getattr(point, name), getattr(self._model, name)):
                    self._arrays[f"{position}.{name}"] = _packed(names.in_full()[:])
            if point.steps and not same_names(point.steps, self._steps):
                self._arrays[f"{position}.steps"] = _packed(point.steps[:])
        if self._file.due:
            self.save()

    def save(self) -> None:
        self._file.save(self._arrays | {"points": _packed(self._records)})

    def _point(self, at: str, setting: dict[str, Any]) -> Point:
        ties = self._arrays.get(f"{at}.ties")
        fields = self._records[at] | {"status": Status.CONVERGED, "ties": ties}
        for name in ("states", "actions"):
            own = self._unpacked(f"{at}.{name}")
            fields[name] = getattr(self._model, name) if own is None else ListedNames(own)
        own = self._unpacked(f"{at}.steps")
        fields["steps"] = (self._steps or None) if own is None else ListedNames(own)
        return Point(setting, policy=self._arrays[f"{at}.policy"].astype(np.int32), **fields)

    def _unpacked(self, key: str) -> Any:
        return json.loads(self._arrays[key].tobytes()) if key in self._arrays else None


def _packed(document: object) -> Integers:
    return np.frombuffer(json.dumps(document).encode(), np.uint8)


def same_names(first: Names, second: Names) -> bool:
    if first is second:
        return True
    if len(first) != len(second) or first.columns.keys() != second.columns.keys():
        return False
    if not first.columns:
        return first[:] == second[:]
    return all(np.array_equal(each, second.columns[name]) for name, each in first.columns.items())
