"""Solve Markov decision processes, with a proven error bound on every answer."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "Approximator": "solvers.learning.batch",
    "BeliefSolution": "solvers.pomdp.solution",
    "Criterion": "model.criteria",
    "Diverged": "studies.learn",
    "InputError": "support.errors",
    "Interrupted": "model.solution",
    "Model": "model.model",
    "NotConverged": "model.solution",
    "Objective": "model.question",
    "Policy": "model.policy",
    "Solution": "model.solution",
    "Status": "model.solution",
    "Unfinished": "support.errors",
    "batch": "studies.batch",
    "belief": "studies.belief",
    "check": "studies.check",
    "compare": "studies.compare",
    "convert": "formats.loading",
    "evaluate": "studies.evaluate",
    "fit": "studies.fit",
    "learn": "studies.learn",
    "learn_from_log": "solvers.learning.replay",
    "load": "formats.loading",
    "plan": "studies.plan",
    "simulate": "studies.simulate",
    "softened": "model.softening",
    "solve": "studies.solve",
    "sweep": "studies.sweep",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mdpsolve' has no attribute {name!r}")
    return getattr(import_module(f"mdpsolve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
