"""What is asked of a process. Whether a question makes sense is checked here, and only here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from mdpsolve.model.criteria import (
    Criterion,
    OptimalityCriterion,
    Total,
    criterion_of,
    takes_a_horizon,
)
from mdpsolve.support.errors import InputError, option, suggest


class Objective(StrEnum):
    MAXIMIZE = "maximize"
    MINIMIZE = "minimize"

    @classmethod
    def of(cls, name: str) -> Objective:
        if name not in list(cls):
            raise InputError(f"there is no objective '{name}'", suggest(name, cls))
        return cls(name)

    @property
    def sign(self) -> float:
        """The factor between stored rewards and the user's numbers, either way."""
        return 1.0 if self == Objective.MAXIMIZE else -1.0


@dataclass(frozen=True)
class Question:
    criterion: OptimalityCriterion = field(default_factory=Total)
    objective: Objective = Objective.MAXIMIZE
    # What the values are the probability of, or where totals stop, as the user put it.
    probability_of: str = ""
    until: str = ""
    # Whether `until` built rows that would be wrong on changing to total reward, or from it.
    tied_to_criterion: bool = False
    # The terminal states that `until` turned into loops. Their one pair is no action of theirs.
    stranded: tuple[int, ...] = ()
    # The name of the spec's `time`, which fixes the horizon.
    time: str = ""
    # What a file leaves open, and a solve needs: a "discount", an "objective", or a "reward" out of
    # `reward_names`.
    unstated: frozenset[str] = frozenset()
    reward_names: Sequence[str] = ()

    def posed(self, discount: float | None, horizon: int | None, name: str | None) -> Question:
        """This question under another discount, horizon or criterion."""
        if discount is None and horizon is None and name is None:
            return self
        self._check_time(horizon, name)
        check_goal(discount, name, reach=bool(self.probability_of), until=bool(self.until))
        criterion = criterion_of(discount, horizon, name, self.criterion)
        totals = {isinstance(each, Total) for each in (criterion, self.criterion)}
        if self.tied_to_criterion and len(totals) > 1:
            asked = option("until", self.until)
            cause = f"{asked} was asked under the {self.criterion.name} criterion"
            raise InputError(cause, "load the file again with the new question")
        return replace(self, criterion=criterion, unstated=self.unstated - {"discount"})

    def _check_time(self, horizon: int | None, name: str | None) -> None:
        steps, unfit = self.criterion.stages, None
        if name in list(Criterion) and not takes_a_horizon(name):
            unfit = option("criterion", name)
        if horizon not in (None, steps):
            unfit = option("horizon", horizon)
        if self.time and unfit:
            cause = f"{unfit} contradicts 'time', which sets a horizon of {steps:,} steps"
            raise InputError(cause, f"drop it, or change the values of {self.time} in the spec")

    def options(self) -> dict[str, Any]:
        """The parts that are stated, as options of `Model.from_pairs`."""
        options = {"objective": self.objective, **self.criterion.options()}
        return {key: value for key, value in options.items() if key not in self.unstated}

    def gap(self, file: str | None) -> InputError | None:
        """Why it cannot be answered as it is, if its file leaves it open."""
        if not self.unstated:
            return None
        if "reward" in self.unstated and not self.reward_names:
            reach = option("reach", "STATE")
            fix = f"add a column 'reward' or 'cost', or ask for a chance with {reach}"
            return InputError("the table has no rewards or costs", fix, file)
        causes = []
        if "reward" in self.unstated:
            causes.append(f"has several rewards ({', '.join(self.reward_names)})")
        if parts := [part for part in ("objective", "discount") if part in self.unstated]:
            causes.append(f"states no {' and no '.join(parts)}")
        criteria = {"discount": "D", "horizon": "N", "criterion": "average", "until": "LABEL"}
        ways = {
            "reward": option("reward", "NAME"),
            "objective": option("objective", "maximize or minimize", "--maximize or --minimize"),
            "discount": ", ".join(option(*each) for each in criteria.items())
            + f" or {option('reach', 'LABEL')}",
        }
        fixes = "; and ".join(fix for part, fix in ways.items() if part in self.unstated)
        return InputError(f"the model {' and '.join(causes)}", f"give {fixes}", file)


def check_goal(discount: float | None, criterion: str | None, *, reach: bool, until: bool) -> None:
    """Refuse a discount or criterion under which `reach` or `until` would mean something else."""
    unfit = None
    if criterion in (Criterion.AVERAGE, Criterion.DISCOUNTED):
        unfit = option("criterion", criterion)
    if discount is not None and discount != 1:
        unfit = option("discount")
    if reach and unfit:
        raise InputError(
            f"{option('reach')} asks for a probability, and takes no {unfit}", "drop it"
        )
    if until and criterion == Criterion.AVERAGE:
        raise InputError(f"{option('until')} asks for a total, not an average", "drop one of them")
