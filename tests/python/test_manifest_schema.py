"""The JSON Schema of ophost.yaml, against the builder's keys and the repository's manifests."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import ophost

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "daemon/builder/ophost.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
FOLDERS = ["bench", "client", "examples", "plugins", "tests"]
STRANGE = {"zzzzzzzzzzzzzzzzzzzz": 1}


def in_op(**keys):
    return {"code": "x", "ops": {"f": {"inputs": {"x": "int8[]"}, **keys}}}


# For each of the schema's maps, a manifest with an unknown key there.
PLACES = {
    "plugin": STRANGE,
    "sima": {"code": "x", "func_name": "f", "datatype": "int8", **STRANGE},
    "piece": {"kernels": [{"text": "", **STRANGE}]},
    "target": in_op(targets={"x86-64": STRANGE}),
    "op": in_op(**STRANGE),
    "input": in_op(inputs={"x": STRANGE}),
    "output": in_op(outputs={"y": STRANGE}),
    "devices": in_op(devices=STRANGE),
    "cpu": in_op(devices={"cpu": STRANGE}),
    "device": in_op(devices={"cuda": STRANGE}),
    "example": in_op(examples=[STRANGE]),
    "values": in_op(examples=[{"inputs": {"x": STRANGE}}]),
    "tolerance": in_op(examples=[{"tolerance": STRANGE}]),
}


def test_every_map_with_fixed_keys_is_compared():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert {name for name, part in SCHEMA["definitions"].items() if "properties" in part} == set(
        PLACES
    )
    # The builder checks inputs and outputs in one place, and all devices in another. It also checks
    # the names in an example, which are the op's own.
    sources = "".join(path.read_text() for path in (ROOT / "daemon/builder").glob("manifest*.c"))
    assert sources.count("oph_yaml_check_keys(") == len(PLACES) - 2 + 1


@pytest.mark.parametrize("name", PLACES)
def test_it_has_the_keys_that_the_builder_has(host, name):
    with pytest.raises(ophost.BuildError, match="the keys here are ") as refusal:
        host.define(PLACES[name])
    keys = str(refusal.value).partition("the keys here are ")[2].split(", ")
    assert sorted(SCHEMA["definitions"][name]["properties"]) == sorted(keys)
    assert not VALIDATOR.is_valid(PLACES[name])


def manifests():
    for folder in FOLDERS:
        for path in (ROOT / folder).rglob("ophost.yaml"):
            yield path, path.read_text()
    for path in (ROOT / "tests/fuzz/seeds").glob("*.yaml"):
        yield path, path.read_text()
    for page in (ROOT / "docs").glob("*.md"):
        for text in re.findall(r"```yaml\n# \S+/ophost.yaml\n(.*?)```", page.read_text(), re.S):
            yield page, text
    path = ROOT / "examples/kubernetes/plugin.yaml"
    yield path, yaml.safe_load(path.read_text())["data"]["ophost.yaml"]


def test_every_manifest_in_the_repository_is_valid():
    found = list(manifests())
    assert len(found) > 40
    errors = [
        f"{path}: {error.json_path}: {error.message}"
        for path, text in found
        for error in VALIDATOR.iter_errors(yaml.safe_load(text))
    ]
    assert errors == []
