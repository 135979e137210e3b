"""The options that commands share. Each group reaches a command as one argument."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from math import inf
from typing import Any, NamedTuple

import click
import numpy as np
from click import option

from mdpsolve.cli.output import Output, check_target, recheck_targets
from mdpsolve.formats.loading import load
from mdpsolve.model.criteria import Criterion
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Integers
from mdpsolve.numerics.threads import limit_threads
from mdpsolve.solvers.methods.table import METHODS
from mdpsolve.studies.settings import Loader, number
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import note_inputs

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

PATH = click.Path(allow_dash=True, readable=False)
CRITERION = click.Choice([each.value for each in Criterion])
FORMAT = click.Choice(["table", "json", "csv"], case_sensitive=False)


def positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < inf:
            return float(text)
    raise ValueError(f"'{text}' is not a number above 0")


def fraction(text: str) -> float:
    """Such as 0.9, 9/10 or 90%."""
    with suppress(ValueError):
        return float(text)
    return float(number("--discount", text))


def whole(text: str, least: int = 0) -> int:
    """Such as 1000, or 1e6."""
    with suppress(ValueError):
        value = int(text) if str(text).isdecimal() else float(text)
        if value >= least and value % 1 == 0:
            return int(value)
    raise ValueError(f"'{text}' is not a whole number from {least} up")


def count(text: str) -> int:
    return whole(text, 1)


def command(*examples: str) -> Callable[[Command], click.Command]:
    """Make a command whose help ends with these examples."""
    return click.command(epilog="\n  ".join(["\b\nExample:", *examples]))


def count_option(name: str, about: str) -> Decorator:
    return option(name, type=count, metavar="N", help=about)


def list_option(name: str, metavar: str, about: str, keyword: str = "") -> Decorator:
    """An option that may be repeated. `keyword` renames it for the command."""
    return option(name, keyword or name[2:], multiple=True, metavar=metavar, help=about)


def seed_option(about: str) -> Decorator:
    return option("--seed", type=whole, default=0, metavar="N", help=about)


def _group(name: str, make: Callable[..., Any], *members: Decorator) -> Decorator:
    """A decorator that adds these parameters, and passes what `make` makes of them as `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def grouped(**given: Any) -> None:
            made = make(**{each.name: given.pop(each.name) for each in reversed(parameters)})
            command(**given, **{name: made})

        # click lists a function's parameters last first.
        for member in reversed(members):
            member(grouped)
        parameters = vars(grouped)["__click_params__"][-len(members) :]
        return grouped

    return decorate


class ModelSource(NamedTuple):
    """The model files named on the command line, and how to read them."""

    paths: Sequence[str]
    settings: Mapping[str, str]
    options: Mapping[str, Any]

    def load(
        self, path: str | None = None, rules: Sequence[str] = (), read: Callable[..., Model] = load
    ) -> Model:
        model = Loader(path or self.paths[0], self.options, rules, read).load(self.settings)
        recheck_targets()
        return model


def _source(
    model: str | Sequence[str], settings: Sequence[str], maximize: bool, minimize: bool, **rest: Any
) -> ModelSource:
    if maximize and minimize:
        raise InputError("--maximize and --minimize are both given", "keep one")
    rest["objective"] = "maximize" if maximize else "minimize" if minimize else None
    values: dict[str, str] = {}
    for setting in settings:
        name, _, value = (part.strip() for part in setting.partition("="))
        if not name or not value:
            raise InputError(f"--set {setting} gives no name and value", "write --set NAME=VALUE")
        if name in values:
            raise InputError(f"--set gives {name} twice", "keep one")
        values[name] = value
    rest |= {key: list(rest[key]) or None for key in ("reach", "avoid", "until")}
    source = ModelSource([model] if isinstance(model, str) else model, values, rest)
    note_inputs(source.paths)
    return source


def _model_options(argument: Decorator, setting: str, about: str) -> Decorator:
    return _group(
        "source",
        _source,
        argument,
        list_option("--set", setting, about, keyword="settings"),
        option("--discount", type=fraction, metavar="D", help="Use this discount, from 0 to 1."),
        option("--horizon", type=count, metavar="STEPS", help="Stop after this many steps."),
        option("--criterion", type=CRITERION, help="Use this criterion."),
        list_option("--reach", "LABEL", "Ask for the chance of reaching these states."),
        list_option("--avoid", "LABEL", "With --reach: without passing through these."),
        list_option("--until", "LABEL", "Ask for the total reward until these states."),
        option("--maximize", is_flag=True, help="Maximize, where the file does not say."),
        option("--minimize", is_flag=True, help="Minimize, where the file does not say."),
        option("--reward", metavar="NAME", help="Which of the file's rewards to use."),
        option("--fully-observable", is_flag=True, help="Treat a POMDP's states as seen."),
        option(
            "--storage",
            type=click.Choice(["auto", "matrix", "staged"], case_sensitive=False),
            help="How to hold a rule spec.  [default: auto, the quicker that fits]",
        ),
    )


_SET = "NAME=VALUE", "Override a param. Repeatable."
_ONE_MODEL = click.argument("model", type=PATH)
model_options = _model_options(_ONE_MODEL, *_SET)
models_options = _model_options(click.argument("model", type=PATH, nargs=-1, required=True), *_SET)
swept_model_options = _model_options(
    _ONE_MODEL, "NAME=VALUES", "A,B,C or lo..hi or linspace(lo, hi, n). Several give the product."
)


def _limits(threads: int | None, **limits: Any) -> dict[str, Any]:
    # The threads are those of the whole command: loading, and all its jobs together.
    click.get_current_context().with_resource(limit_threads(threads))
    return limits


limit_options = _group(
    "limits",
    _limits,
    option(
        "--tol",
        type=positive,
        metavar="T",
        help="The error bound to reach.  [default: 1e-6; with observations, 1e-3]",
    ),
    option("--relative", is_flag=True, help="Make --tol relative to each state's own value."),
    count_option("--max-iterations", "Stop after this many iterations."),
    option("--time-limit", type=positive, metavar="SECONDS", help="Stop after this long."),
    count_option("--threads", "Use this many.  [default: every core]"),
)


all_option = option("--all", "everything", is_flag=True, help="Print every row of a long table.")
_OUTPUT = (
    option("--format", type=FORMAT, help="[default: by the extension of -o, else table]"),
    option("-o", "--output", "file", type=PATH, metavar="FILE", help="Write to this file."),
    all_option,
)
_PLOT = option("--plot", type=PATH, metavar="FILE", help="Also draw a PNG, SVG or PDF picture.")
output_options = _group("output", Output.checked, *_OUTPUT, _PLOT)
unplotted_output_options = _group("output", Output.checked, *_OUTPUT)


class PolicyChoice(NamedTuple):
    """The policy to follow."""

    policy: str | None
    rules: Sequence[str]

    @property
    def description(self) -> str:
        if self.rules:
            return "; ".join(self.rules)
        policy = self.policy or "optimal"
        return f"the {policy} policy" if policy in ("optimal", "uniform") else f"policy {policy}"


rule_option = list_option(
    "--rule",
    "'DECISION = FORMULA'",
    "Follow a rule of thumb. Repeatable, once for each decision.",
    keyword="rules",
)
policy_options = _group(
    "choice",
    PolicyChoice,
    option("--policy", type=PATH, metavar="FILE|uniform|optimal", help="The policy to follow."),
    rule_option,
)


class View(NamedTuple):
    """Which parts of a solution to show."""

    names: Sequence[str]
    where: str | None
    q: bool
    step: str | None

    def of(self, model: Model) -> dict[str, Any]:
        """The keywords of a SolutionReport."""
        step = None if self.step is None else model.step_of(self.step)
        return {"states": self._states(model, step or 0), "q": self.q, "step": step}

    def _states(self, model: Model, step: int) -> Integers | None:
        named = [model.states.require(name, "state") for name in self.names]
        states = np.array(list(dict.fromkeys(named))) if named else None
        if self.where is None:
            return states
        from mdpsolve.spec.rules.queries import over_states

        met = over_states(model, self.where, step) != 0
        states = np.flatnonzero(met) if states is None else states[met[states]]
        if not len(states):
            raise InputError(f"no state meets --where '{self.where}'", file=model.file)
        return states


view_options = _group(
    "view",
    View,
    option("--q", is_flag=True, help="Show Q-values too."),
    list_option("--state", "NAME", "Show only this. Repeatable.", keyword="names"),
    option("--where", metavar="FORMULA", help="Show only the states that meet this condition."),
    option("--step", metavar="K", help="Show the policy of step K, or at this value of time."),
)


def _methods(_context: object, _parameter: object, begun: str) -> Iterable[str]:
    return [method for method in METHODS if method.startswith(begun)]


def method_option(**settings: Any) -> Decorator:
    about = f"One of: {', '.join(METHODS)}; or vi, pi, qvi."
    about += " With observations: auto, qmdp or fast-informed-bound."
    settings = {"default": "auto", "help": about, **settings}
    return option("--method", metavar="NAME", shell_complete=_methods, **settings)


jobs_option = option(
    "--jobs", "-j", type=count, metavar="N", help="Run this many at once.  [default: every core]"
)
checkpoint_option = option(
    "--checkpoint",
    type=PATH,
    metavar="FILE",
    callback=lambda _context, _parameter, path: check_target(path),
    help="Save progress here now and then, and resume from it if it exists.",
)
start_option = option("--start", metavar="STATE", help="Start here.")
