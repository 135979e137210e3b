"""Every shipped spec and case, as the reader, the schema and other processes see it."""

import json
import pickle
import subprocess
import sys
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
import yaml

from mdpsolve.spec.program import COMMON_KEYS, FORM_KEYS
from mdpsolve.spec.reader import open_spec, read_spec
from mdpsolve.support.errors import InputError
from tests.spec.helpers import ROOT

INVALID = sorted(ROOT.glob("tests/cases/invalid/*.yaml"))
VALID = sorted({*ROOT.glob("specs/*.yaml"), *ROOT.glob("tests/cases/*/*.yaml")} - {*INVALID})
SCHEMA = json.loads(files("mdpsolve.spec").joinpath("schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)


@pytest.mark.parametrize("path", INVALID, ids=lambda path: path.stem)
def test_invalid_cases_are_refused_as_their_first_lines_say(path):
    with pytest.raises(InputError) as caught:
        read_spec(path)
    message = str(caught.value).replace(str(path), "")
    for word in path.read_text().splitlines()[0].split(": ")[1].split(", "):
        assert word in message


@pytest.mark.parametrize("path", VALID, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_examples_fit_the_schema_and_survive_pickling(path):
    VALIDATOR.validate(json.loads(json.dumps(yaml.safe_load(path.read_text()))))
    model = read_spec(path)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.expect == model.expect
    assert [copy.states.find(name) for name in model.states] == list(range(len(model.states)))
    if model.rules:
        assert copy.rules.mean("1 + 1").value[0] == 2


def test_the_schema_knows_each_key_and_no_other():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    keys = {*COMMON_KEYS, *(key for form in FORM_KEYS.values() for key in form)}
    assert set(SCHEMA["properties"]) == keys | {key.replace("reward", "cost") for key in keys}
    assert not VALIDATOR.is_valid({"gamma": 0.9, "transitions": {"a": {"go": "a"}}})
    assert not VALIDATOR.is_valid({"discount": 1, "grid": {"map": "S1", "noise": 0}})


@pytest.mark.parametrize("name", ["racing", "cliff", "gambler", "blackjack"])
def test_parts_add_up_to_the_whole(name):
    form = open_spec(ROOT / f"specs/{name}.yaml", {}, posed=False).form
    count = len(form.states)
    whole = form.part(0, count)
    parts = [form.part(*span) for span in [(0, 1), (1, 1), (1, count // 2), (count // 2, count)]]
    for field in [
        lambda part: np.diff(part.rows.first_pair),
        lambda part: np.diff(part.rows.first_entry),
        lambda part: part.rows.successor,
        lambda part: part.rows.probability,
        lambda part: part.rows.reward,
        lambda part: part.pair_action,
    ]:
        assert np.concatenate(list(map(field, parts))).tolist() == field(whole).tolist()


def test_small_specs_import_neither_numba_nor_scipy():
    code = (
        "import sys; from mdpsolve.spec.reader import read_spec\n"
        "for name in 'racing', 'gridworld', 'inventory': read_spec(f'specs/{name}.yaml')\n"
        "assert len(read_spec('-').states) == 1 and not {'numba', 'scipy'} & set(sys.modules)"
    )
    spec = b"{discount: 1, transitions: {a: {go: a}}}"
    subprocess.run([sys.executable, "-c", code], input=spec, cwd=ROOT, check=True)
