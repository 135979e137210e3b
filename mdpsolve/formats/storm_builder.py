"""Having Storm build a PRISM or JANI model, and export it as UMB. It runs in its own process."""

import re
from collections.abc import Mapping
from fractions import Fraction
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.support.errors import InputError, suggest

Constant = bool | Fraction

_SOLVED = ("mdp", "dtmc", "lts")
_OUT_OF_BOUNDS = "out_of_bounds"
_PLACE = re.compile(r"(?:Parsing error at |parse error at line |\bline )(\d+)")


class UndefinedConstants(Exception):
    """Its arguments are their names."""


class Built(NamedTuple):
    """What the UMB file does not give: each variable's value by state, and the constants."""

    variables: dict[str, NDArray[Any]]
    constants: dict[str, bool | int | float]


def build(source: str, given: Mapping[str, Constant], out: str) -> Built:
    try:
        storm = import_module("stormpy")
    except ImportError as error:
        cause = f"PRISM and JANI models need stormpy ({error})"
        raise InputError(cause, "pip install stormpy") from None
    if int(storm.__version__.split(".")[0]) < 2:
        cause = f"stormpy is version {storm.__version__}, and 2 or later is needed"
        raise InputError(cause, "pip install --upgrade stormpy")
    is_jani = source.endswith(".jani")
    try:
        program = _instantiated(storm, _parsed(storm, source, is_jani), given)
        model = _explored(storm, program)
        options = storm.io.UmbExportOptions()
        options.compression = storm.io.CompressionMode.NO_COMPRESSION
        storm.io.export_to_umb(model, out, options=options)
        # JANI's transient variables are labels and rewards, not parts of the state.
        transient = {*model.labeling.get_labels(), *model.reward_models} if is_jani else set()
        return Built(_variables(model.state_valuations, transient), _constants(program, given))
    except (RuntimeError, storm.exceptions.StormError) as error:
        raise _refusal(str(error), source) from None


def _parsed(storm: Any, source: str, is_jani: bool) -> Any:
    if is_jani:
        # The file's properties are not used, so those that Storm lacks must not stop it.
        program = storm.parse_jani_model(source, property_filter=[])[0]
    else:
        # Simplifying would drop the variables that never change.
        program = storm.parse_prism_program(source, prism_compatibility=True, simplify=False)
    try:
        kind = program.model_type.name.lower()
    except ValueError:  # stormpy has no names for these
        kind = "pta or smg"
    if kind not in _SOLVED:
        cause = f"the model's type is {kind}, which is not read"
        raise InputError(cause, "give an mdp or a dtmc")
    return program


def _instantiated(storm: Any, program: Any, given: Mapping[str, Constant]) -> Any:
    declared = {constant.name: constant for constant in program.constants}
    undefined = [name for name, constant in declared.items() if not constant.defined]
    values: dict[str, Any] = {}
    for name, value in given.items():
        if name not in declared:
            raise InputError(f"there is no constant '{name}' to set", suggest(name, undefined))
        if name not in undefined:
            cause = f"the constant '{name}' already has a value"
            raise InputError(cause, "remove its value in the file, so that it can be set")
        variable = declared[name].expression_variable
        boolean, whole = variable.has_boolean_type(), variable.has_integer_type()
        if boolean != isinstance(value, bool) or (
            whole and (value % 1 or abs(int(value)) >= 2**63)
        ):
            wanted = "true or false" if boolean else "a whole number" if whole else "a number"
            raise InputError(f"the constant '{name}' is set to {value}", f"give {wanted}")
        values[name] = value if boolean else int(value) if whole else storm.Rational(str(value))
    if missing := [name for name in undefined if name not in given]:
        raise UndefinedConstants(*missing)
    return storm.instantiate_constants(program, values)[0]


def _explored(storm: Any, program: Any) -> Any:
    """Storm's own checks refuse 0.7 + 0.2 + 0.1, so they serve only to explain a fault.

    Unchecked, a value beyond a variable's bounds would wrap around, unless it has its own state.
    """
    options = storm.BuilderOptions()
    options.set_build_all_reward_models()
    options.set_build_all_labels()
    options.set_build_choice_labels()
    options.set_build_state_valuations()
    options.set_add_out_of_bounds_state()
    model = storm.build_model(program, options=options)
    if _OUT_OF_BOUNDS not in model.labeling.get_labels():
        return model
    del model
    options = storm.BuilderOptions()
    options.set_exploration_checks()
    try:
        storm.build_model(program, options=options)
    except RuntimeError as error:
        if "out-of-bounds" in str(error):
            raise
    raise InputError("an update takes a variable out of its bounds", "widen them, or add a guard")


def _variables(valuations: Any, skipped: set[str]) -> dict[str, NDArray[Any]]:
    """Numbers in the order of their declarations, and then booleans."""
    found: dict[str, NDArray[Any]] = {}
    listed = [each for each in valuations.get_all_variables() if each.name not in skipped]
    for variable in sorted(listed, key=lambda each: (each.has_boolean_type(), each.offset)):
        if variable.has_boolean_type():
            column = np.zeros(valuations.get_number_of_entities(), bool)
            column[list(valuations.get_boolean_values(variable))] = True
        elif variable.has_integer_type():
            column = np.array(valuations.get_int64_values(variable))
        else:
            continue
        # Storm adds variables of its own, such as the location of an automaton that has only one.
        if not variable.name.startswith("_") or column.min() < column.max():
            found[variable.name] = column
    return found


def _constants(program: Any, given: Mapping[str, Constant]) -> dict[str, bool | int | float]:
    """stormpy shows the definitions of PRISM's constants, but not those of JANI's."""
    values: dict[str, Any] = dict(given)
    for constant in program.constants:
        if constant.name not in given and (formula := getattr(constant, "definition", None)):
            boolean = formula.has_boolean_type()
            values[constant.name] = (
                formula.evaluate_as_bool() if boolean else formula.evaluate_as_double()
            )
    return {
        name: value if isinstance(value, bool) else int(value) if value % 1 == 0 else float(value)
        for name, value in values.items()
    }


def _refusal(message: str, source: str) -> InputError:
    place = _PLACE.search(message)
    text = re.sub(r"^(\w+Exception: |\[json\S+\] )|\n\s*\^\s*$", "", message).replace(
        source, "the file"
    )
    text = " ".join(re.sub(r"^Error in the file, line \d+: ", "", text).split())[:500]
    return InputError(f"Storm: {text}", "correct the model", line=int(place[1]) if place else None)
