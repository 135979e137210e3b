"""The learners by name, and what each can be asked."""

from typing import NamedTuple

from mdpsolve.solvers.learning import records as at
from mdpsolve.support.errors import InputError, option, suggest


class LearningMethod(NamedTuple):
    """An update rule, and the options that it takes beyond those that all do."""

    update: int
    options: tuple[str, ...]

    @property
    def uses_returns(self) -> bool:
        return self.update in (at.MC_CONTROL, at.MC_OFF_POLICY_CONTROL, at.MC_PREDICTION)

    @property
    def on_policy(self) -> bool:
        """Whether it learns the Q-values of the policy that explores."""
        return self.update in (at.SARSA, at.EXPECTED_SARSA, at.MC_CONTROL)


_TABULAR = ("alpha", "initial")
_EXPLORING = (*_TABULAR, "epsilon", "exploration", "temperature")
_BATCH = LearningMethod(at.RECORD, ("behaviour", "features", "approximator", "optimizer"))

CONTROL = {
    "q-learning": LearningMethod(at.Q_LEARNING, (*_EXPLORING, "behaviour", "features")),
    "sarsa": LearningMethod(at.SARSA, (*_EXPLORING, "lambda", "features")),
    "expected-sarsa": LearningMethod(at.EXPECTED_SARSA, (*_EXPLORING, "features")),
    "monte-carlo": LearningMethod(at.MC_CONTROL, _EXPLORING),
    "monte-carlo-es": LearningMethod(at.MC_CONTROL, _TABULAR),
    "monte-carlo-off-policy": LearningMethod(at.MC_OFF_POLICY_CONTROL, (*_EXPLORING, "behaviour")),
    "actor-critic": LearningMethod(at.ACTOR_CRITIC, (*_TABULAR, "actor_alpha")),
    "r-learning": LearningMethod(at.R_LEARNING, (*_EXPLORING, "behaviour")),
    "least-squares": _BATCH,
}
PREDICTION = {
    "td": LearningMethod(at.TD, (*_TABULAR, "lambda", "behaviour", "features")),
    "monte-carlo": LearningMethod(at.MC_PREDICTION, _TABULAR),
    "monte-carlo-off-policy": LearningMethod(
        at.MC_PREDICTION, (*_TABULAR, "behaviour", "importance")
    ),
    "least-squares": _BATCH,
}


def named(name: str, predicting: bool) -> LearningMethod:
    methods = PREDICTION if predicting else CONTROL
    if name in methods:
        return methods[name]
    if name in PREDICTION:
        raise InputError(
            f"{name} estimates the values of a given policy", f"add {option('policy')}"
        )
    if name in CONTROL:
        fix = f"drop {option('policy')}, or use one of: {', '.join(methods)}"
        raise InputError(f"{name} finds a policy of its own", fix)
    raise InputError(f"there is no learner '{name}'", suggest(name, methods))
