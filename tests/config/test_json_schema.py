"""The JSON Schema, as the `jsonschema` library reads it."""

from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from oracles import config
from ruamel.yaml import YAML

import biasvar
from biasvar._config.json_schema import json_schema

SCHEMA = json_schema()
VALIDATOR = Draft202012Validator(SCHEMA)
CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))
SWEEP = {"sweep": {"seed": [1, 2]}}


def keywords(schema):
    for keyword, value in schema.items():
        yield keyword
        if keyword in ("properties", "$defs"):
            value = list(value.values())
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, dict) and keyword != "default":
                yield from keywords(part)


def test_the_schema_has_only_standard_keywords():
    Draft202012Validator.check_schema(SCHEMA)
    annotations = {"$schema", "$defs", "title", "description", "default", "else"}
    assert set(keywords(SCHEMA)) - annotations <= Draft202012Validator.VALIDATORS.keys()


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_example_is_valid_as_written_and_as_stored(path):
    VALIDATOR.validate(YAML(typ="safe").load(path))
    VALIDATOR.validate(biasvar.Experiment.from_file(path).to_dict())


@pytest.mark.parametrize(
    "changes",
    [
        {"title": 2024},
        {"replicates": 1e5},
        {"design": {"n": 9, "dim": 5, "low": -1}, "sweep": {"design.kind": ["gaussian", "uniform"]}},
    ],
)
def test_what_biasvar_takes_is_valid(changes):
    biasvar.Experiment(config(**changes))
    VALIDATOR.validate(config(**changes))


@pytest.mark.parametrize("sweep", [{}, SWEEP])
@pytest.mark.parametrize(
    "changes",
    [
        {"noise": {"sigma": -1}},
        {"noise": {"sigma": 1, "rho": 1}},
        {"noise": {"sigm": 1}},
        {"replicates": 1},
        {"replicates": 10**13},
        {"checks": {"false_alarm": 1}},
        {"design": {"kind": "gaussian", "n": 0}},
        {"design": {"kind": "gausian", "n": 9}},
        {"features": {"kind": "polynomial", "degree": 101}},
        {"estimators": {"it": {"kind": "ridge", "alpha": [1, -1]}}},
        {"estimators": {"it": {"kind": "ridge", "alpah": 1}}},
    ],
    ids=str,
)
def test_what_biasvar_refuses_is_invalid(changes, sweep):
    assert VALIDATOR.is_valid(config(**sweep))
    with pytest.raises(biasvar.InputError):
        biasvar.Experiment(config(**changes, **sweep))
    assert not VALIDATOR.is_valid(config(**changes, **sweep))


def test_only_a_sweep_excuses_a_missing_key():
    incomplete = config(design={"kind": "gaussian", "dim": 5})
    assert not VALIDATOR.is_valid(incomplete)
    assert VALIDATOR.is_valid(incomplete | {"sweep": {"design.n": [10, 20]}})
